"""Operations on numbers and on arrays of them, which keep errors and range.

An error is carried by moving each operand to the ends of its range. The work is done in doubles,
and again by `wide_arithmetic` if they underflow or overflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import Formula, apply, compare, evaluate_formula, var
from blythdsl.formula.chances import complemented, logarithm
from blythdsl.formula.elementary import UNARY
from blythdsl.formula.scalars import TooManyDigits, ordered, plus, raised, times, to_float, unary
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import SMALLEST_NORMAL, Wide
from blythdsl.objects.approximations import SMALLEST, Approximation, central, is_wide, wide_parts
from blythdsl.objects.wide_arithmetic import on_wide

_MAY_UNDERFLOW = frozenset({"exp", "*", "/", "^"})
_MAY_OVERFLOW = _MAY_UNDERFLOW | {"+", "-", "expm1"}

COMPARATORS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">=": "ge", ">": "gt"}
_NODE_NAMES = {"+": "add", "*": "mul", "^": "pow"}


def formula_of(op: str, operands: Sequence[Formula]) -> Formula:
    """An operator of the language, or a built-in function, applied to formulas."""
    if op in COMPARATORS:
        return compare(COMPARATORS[op], *operands)
    if op in ("+", "-"):
        return complemented(operands[0] + operands[1] if op == "+" else operands[0] - operands[1])
    if op == "log":
        return logarithm(operands[0])
    if op == "/":
        return operands[0] / operands[1]
    return apply(_NODE_NAMES.get(op, op), *operands)


def _quotient(top: Any, bottom: Any) -> Any:
    if bottom == 0:
        return math.nan if top == 0 or top != top else math.inf * (1 if top > 0 else -1)
    if isinstance(top, Fraction) and isinstance(bottom, Fraction):
        return times(top, 1 / bottom)
    with np.errstate(all="ignore"):
        return float(np.divide(to_float(top), to_float(bottom)))


_ON_SCALARS: dict[str, Callable[..., Any]] = {
    **{name: partial(unary, name) for name in UNARY},
    "+": plus,
    "-": lambda left, right: plus(left, -right),
    "*": times,
    "/": _quotient,
    "^": raised,
    "<": lambda left, right: ordered("lt", left, right),
    "<=": lambda left, right: ordered("le", left, right),
    ">": lambda left, right: ordered("lt", right, left),
    ">=": lambda left, right: ordered("le", right, left),
    "==": lambda left, right: ordered("eq", left, right),
    "!=": lambda left, right: ordered("ne", left, right),
    "not": lambda number: number == 0,
    "and": lambda left, right: left != 0 and right != 0,
    "or": lambda left, right: left != 0 or right != 0,
    "missing": lambda number: number != number,
    "min": lambda *numbers: math.nan if any(n != n for n in numbers) else min(numbers),
    "max": lambda *numbers: math.nan if any(n != n for n in numbers) else max(numbers),
}


def on_scalars(op: str, operands: Sequence[Any]) -> Any:
    """Exact operands give an exact result where there is one, and an `Approximation` elsewhere."""
    if op == "*" and any(operand is False for operand in operands):
        return 0
    estimates = [operand for operand in operands if isinstance(operand, Approximation)]
    if estimates:
        _refuse_poles(op, operands)
    numbers = [Fraction(n) if isinstance(n, int) else plain_float(central(n)) for n in operands]
    if any(map(is_wide, operands)) and not _is_exact(op, numbers):
        return on_wide(op, operands)
    try:
        result = _ON_SCALARS[op](*numbers)
    except TooManyDigits:
        return _long_power(*numbers) if op == "^" else on_wide(op, operands)
    if op == "^" and isinstance(result, float) and _is_exact(op, numbers) and numbers[0]:
        return _long_power(*numbers)
    if isinstance(result, bool):
        return result
    if not estimates and isinstance(result, Fraction):
        return result.numerator if result.denominator == 1 else result
    result = to_float(result)
    if not SMALLEST_NORMAL <= abs(result) < math.inf and _left_range(op, operands, result):
        return on_wide(op, operands)
    if not math.isfinite(result):
        return Approximation(result, 0.0) if estimates else result
    error = 0.0 if _is_unrounded(op, numbers, result) else EPSILON * abs(result)
    error *= 2 if op == "log" else 1
    for index, operand in enumerate(operands):
        if nearby := _nearby(op, operand, numbers[index]):
            error += _change(op, numbers, index, nearby, result)
    return Approximation(result, error)


def _long_power(base: Fraction, exponent: Fraction) -> Any:
    """A whole power that has too many digits to keep. Its base must not be rounded first."""
    size = on_scalars("exp", [on_scalars("*", [exponent, on_scalars("log", [abs(base)])])])
    return on_scalars("*", [-1, size]) if base < 0 and exponent % 2 else size


def _is_unrounded(op: str, numbers: Sequence[Any], result: float) -> bool:
    """So that a count such as `ceil(c) + 1` stays exact."""
    if op in ("floor", "ceil", "sign"):
        return True
    return op in ("+", "-", "*", "abs", "min", "max") and all(
        abs(n) < 2**53 and n == int(n) for n in (result, *numbers)
    )


def _is_exact(op: str, numbers: Sequence[Any]) -> bool:
    """Whether the arithmetic of fractions does this at any size."""
    if not all(isinstance(number, Fraction) for number in numbers):
        return False
    if op == "^":
        return bool(numbers[1].denominator == 1)
    return op not in UNARY or op in ("abs", "sign", "floor", "ceil", "log")


def _left_range(op: str, operands: Sequence[Any], result: Any) -> bool:
    """Whether a result is 0, subnormal or infinite though no operand is a cause of that."""
    if op not in _MAY_OVERFLOW:
        return False
    size = np.abs(result)
    lost = (size == np.inf) | ((size < SMALLEST_NORMAL) & (op in _MAY_UNDERFLOW))
    for operand in operands if lost.any() else ():
        size = abs(central(operand)) + (operand.error if isinstance(operand, Approximation) else 0)
        lost = lost & (size > 0) & (size < math.inf)
    return bool(lost.any())


def _refuse_poles(op: str, operands: Sequence[Any]) -> None:
    """No error can be given for a result whose operand may lie on either side of a pole."""
    if op not in ("/", "log", "log1p", "^"):
        return
    operand = operands[-1 if op == "/" else 0]
    if not isinstance(operand, Approximation):
        return
    pole = -1.0 if op == "log1p" else 0.0
    if not np.any(abs(operand.value - pole) <= operand.error):
        return
    value, error = operand.wide
    covered = (abs(value - Wide.of(pole)).compared(error) <= 0) & (error.mantissa > 0)
    what = "the divisor" if op == "/" else f"the argument of `{op}`"
    if op == "^":
        # A root is bounded near 0, so it has an honest error unless its argument is negative.
        power = wide_parts(operands[1])[0].floats
        covered = covered & ((power < 0) | ((power != np.floor(power)) & (value.mantissa < 0)))
        what = "the base of this power or root"
    if covered.any():
        first = int(np.argmax(covered)) if error.mantissa.ndim else ()
        underflowed = error[first].floats < 1e-300 and pole == 0
        raise Unverified(
            f"{what} cannot be told from {pole:g}: it is {value[first].decimal():.2g} "
            f"with an error of {error[first].decimal():.1g}",
            hint="it went through a table's cell, a parameter or a computed rule, which hold only "
            "doubles; compute its logarithm there"
            if underflowed and not operand.extended
            else "if it is a difference of nearly equal numbers, compute it directly, "
            "as with `.P[x > t]` for `1 - .cdf(t)`",
        )


def _nearby(op: str, operand: Any, number: Any) -> tuple[float, ...]:
    """The ends of the range that an operand's true value may have; none if it is exact."""
    if isinstance(operand, Approximation):
        step = float(operand.error) if math.isfinite(number) else 0.0
    else:
        # An exact number is rounded on its way into a float, unless its logarithm is taken.
        step = SMALLEST if op != "log" and float(number) != number else 0.0
    if not step > 0:
        return ()
    centre = float(number)
    step = max(step, EPSILON * abs(centre))
    return centre + step, centre - step


def _change(
    op: str, numbers: Sequence[Any], index: int, nearby: Sequence[float], result: float
) -> float:
    """How far the result moves with one operand."""
    if op in ("sin", "cos") and max(nearby) - min(nearby) > 1:
        return 1 + abs(result)
    moved = [to_float(_ON_SCALARS[op](*numbers[:index], n, *numbers[index + 1 :])) for n in nearby]
    return max((abs(each - result) for each in moved if each == each), default=0.0)


def plain_float(number: Any) -> Any:
    return number if isinstance(number, Fraction) else float(number)


def on_arrays(op: str, operands: Sequence[Any]) -> Any:
    """The operands are arrays, estimates or plain values, and at least one is a list."""
    _refuse_poles(op, operands)
    if any(map(is_wide, operands)):
        return on_wide(op, operands)
    names = [str(index) for index in range(len(operands))]
    formula = formula_of(op, [var(name) for name in names])
    values = {
        name: to_float(o) if type(o) in (int, Fraction) else central(o)
        for name, o in zip(names, operands, strict=True)
    }
    if formula.op in ("lt", "le") and any(np.any(v != v) for v in values.values()):
        raise ProgramError("`undefined` has no order", hint="test for it first, with `missing`")
    result = evaluate_formula(formula, values)
    if op in ("==", "!="):
        undefined = np.logical_and(*(np.asarray(v != v) for v in values.values()))
        return np.where(undefined, op == "==", result)
    if formula.is_condition:
        return result
    if _left_range(op, operands, result):
        return on_wide(op, operands)
    estimates = {n: o for n, o in zip(names, operands, strict=True) if isinstance(o, Approximation)}
    if not estimates:
        return result
    with np.errstate(invalid="ignore"):
        error = EPSILON * np.abs(result)
        for name, estimate in estimates.items():
            step = np.maximum(estimate.error, EPSILON * np.abs(estimate.value))
            step = np.where(np.equal(estimate.error, 0), 0.0, step)
            up, down = (
                np.abs(evaluate_formula(formula, {**values, name: estimate.value + s}) - result)
                for s in (step, -step)
            )
            error = error + np.nan_to_num(np.fmax(up, down), posinf=np.inf)
    error = np.where(np.isfinite(result), error, 0.0)
    return Approximation(result, error)
