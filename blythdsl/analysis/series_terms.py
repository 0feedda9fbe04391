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
from blythdsl.formula.program import Program

Coefficient: TypeAlias = "int | Fraction | float | Formula"

NOT_FINITE = 2
# Floats that agree this well are one number and its rounding: about 200 operations' worth.
_SAME_FLOAT = 4e-14
# A running error is of first order, so a sign counts only this many errors from 0.
_CLEAR = 64
# In bits. Exact coefficients can double in length with each term.
_LONGEST_FRACTION = 400


class Undecided(Exception):
    """The series cannot tell. More terms may help."""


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


def signs(program: Program, values: Mapping[Formula, Any]) -> list[Any]:
    """Each output's sign: 0 within rounding error of zero; twice the sign for an infinity."""
    trace = program.run(values)
    rounded = {
        name: ROUNDING * abs(values[name]) for name in program.inputs if values[name].dtype == float
    }
    found = []
    with np.errstate(all="ignore"):
        for value, error in zip(program.values(trace), program.errors(trace, rounded), strict=True):
            sign = np.where(abs(value) <= _CLEAR * error, 0.0, np.sign(value))
            beyond = np.where(value < 0, -NOT_FINITE, NOT_FINITE)
            found.append(np.where(np.isfinite(value), sign, beyond))
    return found


class Signs:
    """Decides signs at one value of the parameters, and remembers what was asked.

    A conclusion drawn from the answers holds for all parameters that give the same answers.
    """

    def __init__(self, values: Mapping[Formula, Any]) -> None:
        self.values = values
        self.answers: dict[Formula, int] = {}
        self.signed: set[Formula] = set()

    def _answer(self, formula: Formula) -> int:
        if formula not in self.answers:
            self.answers[formula] = int(signs(Program([formula]), self.values)[0])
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
