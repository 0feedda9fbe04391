"""A number, or an array of them, with its absolute error and, past a double's range, exponent."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from blythdsl.errors import ProgramError, Unverified
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import LARGEST_EXPONENT, Wide

SMALLEST = math.ulp(0.0)
_DOUBLE_BITS = 1020
"""An exact number whose binary exponent is past this is not rounded to a double."""


class Extended(NamedTuple):
    """The value and error in full, with the doubles that stand for them."""

    value: Wide
    error: Wide
    doubles: tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Approximation:
    """`error` is a float or an array like `value`.

    Both are doubles, and the error is always honest: a number too small for a double is 0 with an
    error above 0, and one too large is infinite with an infinite error. `extended` then has it in
    full.
    """

    value: Any
    error: Any
    extended: Extended | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        # `replace(estimate, value=...)` must not keep the old number's exponent.
        if self.extended is not None:
            value, error = self.extended.doubles
            if value is not self.value or error is not self.error:
                object.__setattr__(self, "extended", None)

    @staticmethod
    def of(value: Wide, error: Wide) -> Approximation:
        if (value.exponent > LARGEST_EXPONENT).any():
            raise ProgramError(
                "this number is finite, but too large to compute with: "
                "it has more than 5e12 digits",
                hint="work with its logarithm",
            )
        zero, finite = Wide.of(0.0), np.isfinite(value.mantissa)
        lost = value.exponent < -LARGEST_EXPONENT
        error = Wide.of(1.0, -LARGEST_EXPONENT).larger(error).where(lost, error).where(finite, zero)
        value = zero.where(lost, value)
        rounded = value.is_tiny | error.is_tiny
        bound = np.where(value.is_huge, np.inf, error.floats + SMALLEST * rounded)
        doubles: tuple[Any, Any] = value.floats, bound
        if not np.ndim(doubles[0]):
            doubles = float(doubles[0]), float(doubles[1])
        outside = value.is_tiny | value.is_huge | error.is_huge
        outside |= error.is_tiny & (value.mantissa == 0)
        extended = Extended(value, error, doubles) if outside.any() else None
        return Approximation(*doubles, extended=extended)

    @property
    def wide(self) -> tuple[Wide, Wide]:
        """The value and the error, each with its own exponent."""
        if self.extended:
            return self.extended.value, self.extended.error
        return Wide.of(self.value), Wide.of(np.broadcast_to(self.error, np.shape(self.value)))

    def floats(self) -> Any:
        """`value`, for code that would take a number past the largest double to be infinite."""
        if self.extended and self.extended.value.is_huge.any():
            raise Unverified(
                "a number here is finite, but too large for this use: it is past 1.8e308",
                hint="change its units, or work with its logarithm",
            )
        return self.value

    def decimal(self) -> Decimal:
        """One number, whatever its size."""
        return self.wide[0].decimal()


def is_wide(number: Any) -> bool:
    """Whether a double cannot hold it."""
    if isinstance(number, Approximation):
        return number.extended is not None
    if isinstance(number, int | Fraction):
        return abs(number.numerator.bit_length() - number.denominator.bit_length()) > _DOUBLE_BITS
    return False


def central(number: Any) -> Any:
    return number.value if isinstance(number, Approximation) else number


def stand_in(number: Any) -> Any:
    """Like `central`, but never 0 or infinite for a number that is only tiny or huge."""
    if isinstance(number, Approximation) and number.extended:
        found = number.extended.value.stand_in
        return found if np.ndim(found) else float(found)
    return central(number)


def wide_parts(number: Any) -> tuple[Wide, Wide]:
    """The value and the error of any number, or array of them."""
    if isinstance(number, Approximation):
        return number.wide
    value = Wide.of(number)
    exact = not isinstance(number, int | Fraction) or (
        Fraction(float(value.mantissa)) * Fraction(2) ** int(value.exponent) == number
    )
    return value, Wide.of(0.0) if exact else abs(value) * Wide.of(EPSILON)
