"""The coefficients of asymptotic series: exact numbers, floats, or formulas in the parameters.

Formulas are built without folding, so that rounding in a cancellation stays visible to the
error bound that decides their sign.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from blythdsl.formula import scalars
from blythdsl.formula.nodes import Formula, lift
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.operations import ROUNDING
from blythdsl.formula.program import Program, Trace

Coefficient: TypeAlias = "int | Fraction | float | Formula"

NOT_FINITE = 2
# Floats that agree this well are one number and its rounding: about 200 operations' worth.
_SAME_FLOAT = 4e-14
# A running error is of first order, so a sign counts only this many errors from 0.
_CLEAR = 64
# A sum that keeps this share of its terms' size has its sign, whatever its running error.
_PLAINLY = 1e-9
# In bits. Exact coefficients can double in length with each term.
_LONGEST_FRACTION = 400


class Undecided(Exception):
    """The series cannot tell. More terms may help."""


class NoSeries(Undecided):
    """A part has no series here, so more terms would not help."""


def number(value: Fraction | float) -> Coefficient:
    """The quickest type that holds the value exactly, or a float if its digits run away."""
    if isinstance(value, Fraction):
        if value.denominator == 1:
            return value.numerator
        if value.denominator.bit_length() > _LONGEST_FRACTION and 1e-300 < abs(value) < 1e300:
            return float(value)
    elif isinstance(value, float) and not math.isfinite(value):
        raise Undecided("a coefficient is not finite")
    return value


def plus(left: Coefficient, right: Coefficient) -> Coefficient:
    if isinstance(left, Formula) or isinstance(right, Formula):
        if left == 0 or right == 0:
            return left if right == 0 else right
        return Formula("add", (lift(left), lift(right)))
    total = left + right
    return 0 if isinstance(total, float) and abs(total) <= _SAME_FLOAT * math.fabs(left) else total


def times(left: Coefficient, right: Coefficient) -> Coefficient:
    if left == 0 or right == 0:
        return 0
    if isinstance(left, Formula) or isinstance(right, Formula):
        if left == 1 or right == 1:
            return left if right == 1 else right
        return Formula("mul", (lift(left), lift(right)))
    product = left * right
    if product == 0:
        raise Undecided("a coefficient is too small to hold")
    return number(product)


def minus(left: Coefficient, right: Coefficient) -> Coefficient:
    return 0 if left is right else plus(left, times(-1, right))


def raised(base: Coefficient, exponent: Coefficient) -> Coefficient:
    if base == 1 or exponent == 1:
        return base
    if isinstance(base, Formula) or isinstance(exponent, Formula):
        return Formula("pow", (lift(base), lift(exponent)))
    small = -64 <= exponent <= 64
    power = scalars.raised(_scalar(base), _scalar(exponent) if small else float(exponent))
    if power == 0:
        raise Undecided("a coefficient is too small to hold")
    return number(power)


def _scalar(value: Fraction | float) -> scalars.Scalar:
    return Fraction(value) if isinstance(value, int) else value


def applied(function: str | Opaque, value: Coefficient) -> Coefficient:
    if isinstance(function, str):
        if isinstance(value, Formula):
            return Formula(function, (value,))
        return number(scalars.unary(function, _scalar(value)))
    if isinstance(value, Formula):
        return Formula("opaque", (value,), function)
    return number(float(function(float(value))))


def _with_errors(
    program: Program, trace: Trace, values: Mapping[Formula, Any]
) -> list[tuple[Any, Any]]:
    rounded = {
        name: ROUNDING * abs(values[name]) for name in program.inputs if values[name].dtype == float
    }
    with np.errstate(all="ignore"):
        return list(zip(program.values(trace), program.errors(trace, rounded), strict=True))


def signs(program: Program, values: Mapping[Formula, Any]) -> list[Any]:
    """Each output's sign: 0 within rounding error of zero; twice the sign for an infinity."""
    found, trace = [], program.run(values)
    with np.errstate(all="ignore"):
        for value, error in _with_errors(program, trace, values):
            sign = np.where(abs(value) <= _CLEAR * error, 0.0, np.sign(value))
            beyond = np.where(value < 0, -NOT_FINITE, NOT_FINITE)
            found.append(np.where(np.isfinite(value), sign, beyond))
    if not trace.underflowed:
        return found
    # A leading coefficient such as exp(-2k) decides an end, however small it is.
    pairs = zip(found, program.lost_signs(trace), strict=True)
    return [np.where(lost == 0, sign, np.nan_to_num(lost, nan=NOT_FINITE)) for sign, lost in pairs]


class Signs:
    """Decides signs at one value of the parameters, and remembers what was asked.

    A conclusion drawn from the answers holds for all parameters that give the same answers.
    """

    def __init__(self, values: Mapping[Formula, Any]) -> None:
        self.values = values
        self.answers: dict[Formula, int] = {}
        self.signed: set[Formula] = set()
        self._sizes: dict[Formula, tuple[float, float, float]] = {}

    def _sign(self, formula: Formula) -> int:
        """Coefficients are sums of products of earlier ones, so most need one step more."""
        value, size, doubt = self._sized(formula)
        if 1e-200 < doubt < 1e200:
            if abs(value) > _PLAINLY * doubt:
                return 1 if value > 0 else -1
            if abs(value) <= ROUNDING * size:
                return 0
        return int(signs(Program([formula]), self.values)[0])

    def _sized(self, formula: Formula) -> tuple[float, float, float]:
        """Its value; the size of its terms; and that size with the errors of the leaves in it."""
        waiting, known = [formula], self._sizes
        while waiting:
            node = waiting.pop()
            if node in known:
                continue
            if node.op not in ("add", "mul"):
                known[node] = self._leaf(node)
            elif unknown := [arg for arg in node.args if arg not in known]:
                waiting += [node, *unknown]
            else:
                columns = zip(*(known[arg] for arg in node.args), strict=True)
                value, size, doubt = map(sum if node.op == "add" else math.prod, columns)
                known[node] = value, size, doubt
        return known[formula]

    def _leaf(self, node: Formula) -> tuple[float, float, float]:
        if node.is_constant:
            value, error = scalars.to_float(node.value), 0.0
        else:
            program = Program([node])
            ((cell, slack),) = _with_errors(program, program.run(self.values), self.values)
            value, error = (
                (float(cell), float(slack)) if np.asarray(cell).dtype != object else (math.nan, 0.0)
            )
        return value, abs(value), abs(value) + error / ROUNDING

    def _answer(self, formula: Formula) -> int:
        if formula not in self.answers:
            self.answers[formula] = self._sign(formula)
        if abs(self.answers[formula]) == NOT_FINITE:
            raise Undecided("a coefficient is not finite")
        return self.answers[formula]

    def of(self, value: Coefficient) -> int:
        if not isinstance(value, Formula):
            return (value > 0) - (value < 0)
        self.signed.add(value)
        return self._answer(value)

    def is_zero(self, value: Coefficient) -> bool:
        return (self._answer(value) if isinstance(value, Formula) else value) == 0
