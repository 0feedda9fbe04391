"""The language's arithmetic on single numbers: exact where it can be, and never raising.

`undefined` is NaN.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.formula.elementary import ELEMENTARY

Scalar: TypeAlias = Fraction | float
"""A number: exact if it is a fraction."""


def to_float(number: Scalar) -> float:
    """The nearest float. A number past the largest is the program's error."""
    try:
        return float(number)
    except OverflowError:
        raise ProgramError(
            "this number is too large to compute with: it is past 1.8e308",
            hint="work with its logarithm",
        ) from None


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _bounded(number: Fraction) -> Scalar:
    """Round a fraction whose digits have grown past the limit, if a float can hold it."""
    if _bits(number) <= limits.EXACT_BITS:
        return number
    if abs(number.numerator.bit_length() - number.denominator.bit_length()) < 1000:
        return float(number)
    raise too_large()


class TooManyDigits(ProgramError):
    """An exact result is too long to keep, and a double cannot hold it."""


def too_large() -> ProgramError:
    return TooManyDigits(
        f"this exact number would have more than {limits.EXACT_BITS:,} binary digits",
        hint="work with its logarithm",
    )


def plus(left: Scalar, right: Scalar) -> Scalar:
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return _bounded(left + right)
    return to_float(left) + to_float(right)


def times(left: Scalar, right: Scalar) -> Scalar:
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return _bounded(left * right)
    if (left == 0 and abs(right) == math.inf) or (right == 0 and abs(left) == math.inf):
        return Fraction(0)
    return to_float(left) * to_float(right)


def raised(base: Scalar, exponent: Scalar) -> Scalar:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and base != 0:
        if exponent.denominator == 1:
            return _whole_power(base, exponent.numerator)
        if exponent.denominator == 2 and base > 0:
            root = Fraction(math.isqrt(base.numerator), math.isqrt(base.denominator))
            if root * root == base:
                return _whole_power(root, exponent.numerator)
    if base == 0 and isinstance(base, Fraction) and exponent >= 0:
        return Fraction(exponent == 0)
    with np.errstate(all="ignore"):
        return float(np.power(to_float(base) + 0.0, to_float(exponent)))


def _whole_power(base: Fraction, exponent: int) -> Scalar:
    if (_bits(base) - 1) * abs(exponent) <= limits.EXACT_BITS:
        return base**exponent
    if exponent.bit_length() > 1000:
        raise too_large()
    size = abs(base)
    log_size = math.log1p(size - 1) if Fraction(1, 2) < size < 2 else _exact_log(size)
    if abs(log_size * exponent) > 700:
        raise too_large()
    return math.exp(log_size * exponent) * (-1 if base < 0 and exponent % 2 else 1)


def _exact_log(number: Fraction) -> float:
    return math.log(number.numerator) - math.log(number.denominator)


def unary(name: str, number: Scalar) -> Scalar:
    function = ELEMENTARY[name]
    if isinstance(number, Fraction):
        if function.rational:
            return Fraction(function.rational(number))
        if number.denominator == 1 and number.numerator in function.exact:
            return Fraction(function.exact[number.numerator])
        if name == "log1p" and -1 < number < Fraction(-1, 2):
            return unary("log", 1 + number)
        if name == "log" and number > 0:
            if Fraction(1, 2) < number < 2:
                return math.log1p(number - 1)
            if not 1e-300 < number < 1e300:
                return _exact_log(number)
    with np.errstate(all="ignore"):
        return float(function.values(to_float(number)))


def _nearest_float(number: Scalar) -> Scalar:
    return float(number) if -1e308 < number < 1e308 else number


def ordered(op: str, left: Scalar, right: Scalar) -> bool:
    """Apply lt, le, eq or ne. Fractions meet floats as floats: a cell 0.1 is a written 0.1."""
    if isinstance(left, Fraction) != isinstance(right, Fraction):
        left, right = _nearest_float(left), _nearest_float(right)
    if op in ("eq", "ne"):
        return (left == right or (left != left and right != right)) == (op == "eq")
    if left != left or right != right:
        raise ProgramError(
            "`undefined` has no order", hint="test for it first, with `== undefined`"
        )
    return left < right if op == "lt" else left <= right
