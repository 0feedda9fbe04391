"""Floats with an exponent of their own, which neither underflow nor overflow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np

SMALLEST_NORMAL = 2.0**-1022
"""Below this, a float has fewer than its full digits."""
LARGEST_EXPONENT = 2.0**44
"""A logarithm this large is rounded by about 0.002, which leaves its number three digits."""
DECIMALS = Context(prec=17, Emin=MIN_EMIN, Emax=MAX_EMAX)

_LOG_2 = math.log(2)


def _shifted(mantissa: Any, exponent: Any) -> Any:
    # Past 2^±4000 every mantissa gives 0 or inf, and `ldexp` takes only small integers.
    with np.errstate(all="ignore"):
        return np.ldexp(mantissa, np.clip(exponent, -4000, 4000).astype(np.int32))


@dataclass(frozen=True, eq=False)
class Wide:
    """`mantissa * 2^exponent`, for one number or an array. Make one with a class method.

    The mantissa's size is in [1/2, 1), unless it is 0, infinite or NaN; then the exponent is 0.
    """

    mantissa: Any
    exponent: Any

    @classmethod
    def of(cls, number: Any, exponent: Any = 0.0) -> Wide:
        """`number * 2^exponent`, for floats or one exact number of any size."""
        if isinstance(number, int | Fraction):
            shift = number.numerator.bit_length() - number.denominator.bit_length()
            number, exponent = float(number / Fraction(2) ** shift), exponent + shift
        mantissa, own = np.frexp(np.asarray(number, float))
        ordinary = np.isfinite(mantissa) & (mantissa != 0)
        return cls(*np.broadcast_arrays(mantissa, np.where(ordinary, exponent + own * 1.0, 0.0)))

    @classmethod
    def exp(cls, log: Any) -> Wide:
        """Its relative error is that of rounding `log`."""
        reach = 2 * LARGEST_EXPONENT
        log = np.where(np.isfinite(log), np.clip(log, -reach, reach), log)
        exponent = np.where(np.isfinite(log) & (abs(log) > 700), np.round(log / _LOG_2), 0.0)
        return cls.of(np.exp(log - exponent * _LOG_2), exponent)

    def __getitem__(self, index: Any) -> Wide:
        return Wide(self.mantissa[index], self.exponent[index])

    def where(self, condition: Any, otherwise: Wide) -> Wide:
        return Wide(
            np.where(condition, self.mantissa, otherwise.mantissa),
            np.where(condition, self.exponent, otherwise.exponent),
        )

    @property
    def floats(self) -> Any:
        """The nearest doubles, which may be 0 or infinite."""
        return _shifted(self.mantissa, self.exponent)

    @property
    def is_tiny(self) -> Any:
        return self.exponent < -1021

    @property
    def is_huge(self) -> Any:
        return self.exponent > 1024

    def decimal(self) -> Decimal:
        power = Context(prec=30, Emin=MIN_EMIN, Emax=MAX_EMAX).power(2, int(self.exponent))
        return DECIMALS.multiply(Decimal(float(self.mantissa)), power)

    def log(self) -> Any:
        with np.errstate(all="ignore"):
            apart = np.log(self.mantissa) + self.exponent * _LOG_2
            return np.where(self.is_tiny | self.is_huge, apart, np.log(self.floats))

    def __neg__(self) -> Wide:
        return Wide(-self.mantissa, self.exponent)

    def __abs__(self) -> Wide:
        return Wide(abs(self.mantissa), self.exponent)

    @property
    def _order(self) -> Any:
        """The exponent, but for a zero, which must not set the scale of a sum."""
        return np.where(self.mantissa == 0, -1e300, self.exponent)

    def __add__(self, other: Wide) -> Wide:
        top = np.maximum(self._order, other._order)
        mine, theirs = (_shifted(each.mantissa, each.exponent - top) for each in (self, other))
        with np.errstate(invalid="ignore"):
            return Wide.of(mine + theirs, top)

    def __sub__(self, other: Wide) -> Wide:
        return self + -other

    def sum(self) -> Wide:
        top = self._order.max()
        with np.errstate(invalid="ignore"):
            return Wide.of(_shifted(self.mantissa, self.exponent - top).sum(), top)

    def __mul__(self, other: Wide) -> Wide:
        """With the language's 0 * inf = 0."""
        left, right = self.mantissa, other.mantissa
        absorbed = ((left == 0) & np.isinf(right)) | ((right == 0) & np.isinf(left))
        with np.errstate(invalid="ignore"):
            return Wide.of(np.where(absorbed, 0.0, left * right), self.exponent + other.exponent)

    def __truediv__(self, other: Wide) -> Wide:
        with np.errstate(all="ignore"):
            quotient = np.divide(self.mantissa, other.mantissa + 0.0)
        return Wide.of(quotient, self.exponent - other.exponent)

    def __pow__(self, other: Wide) -> Wide:
        power = other.floats
        ordinary = np.isfinite(self.mantissa) & (self.mantissa != 0) & np.isfinite(other.mantissa)
        with np.errstate(all="ignore"):
            log = np.clip((other * Wide.of(abs(self).log())).floats, -1e300, 1e300)
            result = Wide.exp(log) * Wide.of(np.power(np.sign(self.mantissa), power))
            return result.where(ordinary, Wide.of(np.power(self.stand_in, other.stand_in)))

    @property
    def stand_in(self) -> Any:
        """The nearest doubles that are neither 0 nor infinite where the numbers are not."""
        return _shifted(self.mantissa, np.clip(self.exponent, -1021, 1024))

    def compared(self, other: Wide) -> Any:
        """Negative, zero or positive, like the difference; NaN if either is NaN."""
        same_infinity = np.isinf(self.mantissa) & (self.mantissa == other.mantissa)
        return np.where(same_infinity, 0.0, (self - other).mantissa)

    def larger(self, other: Wide) -> Wide:
        return self.where((self.compared(other) >= 0) | np.isnan(self.mantissa), other)
