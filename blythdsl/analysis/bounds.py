"""Interval arithmetic on arrays: each operation of a formula, from bounds to bounds.

The rules are those of Moore, Kearfott and Cloud, "Introduction to Interval Analysis" (2009).
`Regularity` plays the part of the decorations in IEEE 1788.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial, reduce
from typing import Any

import numpy as np

from blythdsl.formula.elementary import ELEMENTARY, SIGMOIDS, UNARY
from blythdsl.numerics import outward
from blythdsl.numerics.log_tails import LOG_TAILS, LogTail


class Regularity(IntEnum):
    """What is proved of a formula all over a box. Each level from VALUED on implies the last."""

    UNDEFINED = 0
    """It has a value nowhere."""
    UNKNOWN = 1
    VALUED = 2
    """It has a value everywhere, perhaps an infinite one."""
    FINITE = 3
    CONTINUOUS = 4
    SMOOTH = 5


UNDEFINED, UNKNOWN, VALUED, FINITE, CONTINUOUS, SMOOTH = map(np.int64, Regularity)


@dataclass(frozen=True, eq=False)
class Bounds:
    """Wherever a formula has a value in a box, it lies from `low` to `high`.

    The fields are arrays that broadcast together, with an element for each box. `nonzero` says
    what a bound of 0 cannot: that exp(x) comes near 0 and never reaches it.
    """

    low: Any
    high: Any
    regularity: Any = SMOOTH
    nonzero: Any = False

    @classmethod
    def between(cls, low: Any, high: Any) -> Bounds:
        """Of a variable. An infinite end is approached, and not reached."""
        return cls(np.asarray(low, float), np.asarray(high, float))

    @classmethod
    def at(cls, value: Any) -> Bounds:
        """Of a number that is known exactly. It may be infinite or undefined."""
        if isinstance(value, int | float) and math.isfinite(value):
            value = np.float64(value)
            return cls(value, value)
        value = np.asarray(value, float)
        regularity = np.where(np.isfinite(value), SMOOTH, np.where(value == value, VALUED, 0))
        return cls(np.fmax(value, -np.inf), np.fmin(value, np.inf), regularity)

    @property
    def excludes_zero(self) -> Any:
        return self.nonzero | (self.low > 0) | (self.high < 0)

    @property
    def sign(self) -> Any:
        """1 or -1 where every value has that sign, and 0 where that is not shown."""
        return ((self.low >= 0) * 1 - (self.high <= 0)) * self.excludes_zero

    @property
    def is_undefined(self) -> Any:
        return self.regularity == UNDEFINED

    @property
    def is_valued(self) -> Any:
        return self.regularity >= VALUED

    @property
    def is_finite(self) -> Any:
        return self.regularity >= FINITE

    @property
    def is_continuous(self) -> Any:
        return self.regularity >= CONTINUOUS

    @property
    def is_zero(self) -> Any:
        return (self.low == 0) & (self.high == 0) & (self.regularity >= VALUED)

    @property
    def is_true(self) -> Any:
        return self.excludes_zero & (self.regularity >= VALUED)

    def __neg__(self) -> Bounds:
        return Bounds(-self.high, -self.low, self.regularity, self.nonzero)

    def spread(self, shape: tuple[int, ...]) -> Bounds:
        """With every field an array of this shape."""
        parts = (self.low, self.high, self.regularity, self.nonzero)
        return Bounds(*(np.broadcast_to(part, shape) for part in parts))

    def of(self, chosen: Any) -> Bounds:
        """Some of the boxes, of bounds that are spread."""
        parts = (self.low, self.high, self.regularity, self.nonzero)
        return Bounds(*(part[chosen] for part in parts))

    def capped(self, where: Any, regularity: Any) -> Bounds:
        """With no more than this regularity in some boxes."""
        if not np.count_nonzero(where):
            return self
        ceiling = np.where(where, regularity, SMOOTH)
        return Bounds(self.low, self.high, np.minimum(self.regularity, ceiling), self.nonzero)

    @property
    def ends(self) -> tuple[float, float]:
        """`low` and `high`, over one box. They need not be tight."""
        return float(self.low), float(self.high)

    @property
    def is_regular(self) -> bool:
        """Whether the formula is proved to have a finite value at each point of one box."""
        return bool(self.regularity >= FINITE)

    @property
    def is_positive(self) -> bool:
        """Whether it is proved finite and above zero there. `Product.decide` can show more."""
        return bool((self.sign > 0) & (self.regularity >= FINITE))


ANYTHING = Bounds(np.float64(-np.inf), np.float64(np.inf), UNKNOWN)


def _weakest(a: Bounds, b: Bounds) -> Any:
    return np.minimum(a.regularity, b.regularity)


def _stacked(*ends: Any) -> Any:
    """As the rows of one array. On few boxes, the number of NumPy's calls is the whole cost."""
    rows = np.empty((len(ends), *np.broadcast(*ends).shape))
    for row, end in enumerate(ends):
        rows[row] = end
    return rows


def select(chosen: Any, a: Bounds, b: Bounds) -> Bounds:
    """The first in the chosen boxes, and the second in the others."""
    return Bounds(
        np.where(chosen, a.low, b.low),
        np.where(chosen, a.high, b.high),
        np.where(chosen, a.regularity, b.regularity),
        np.where(chosen, a.nonzero, b.nonzero),
    )


def add(a: Bounds, b: Bounds) -> Bounds:
    ends = _stacked(a.low, -a.high, b.low, -b.high)
    low, high = outward.sum_below(ends[:2], ends[2:])
    nonzero = np.logical_or(a.nonzero, b.nonzero)
    if np.count_nonzero(nonzero):
        nonzero = nonzero & ((ends[:2] >= 0) & (ends[2:] >= 0)).any(axis=0)
    total = Bounds(low, -high, _weakest(a, b), nonzero)
    if not np.count_nonzero(infinite := (a.regularity == VALUED) & (b.regularity == VALUED)):
        return total
    return total.capped(infinite & np.isinf(low) & np.isinf(high), UNKNOWN)


def _corners(operation: Callable[[Any, Any], outward.Pair], a: Bounds, b: Bounds) -> outward.Pair:
    """The range of an operation that is monotone in each argument."""
    ends = _stacked(a.low, a.high, b.low, b.high)
    # A datum has one end, which halves the work on a long likelihood.
    left = ends[:1] if a.low is a.high else ends[:2]
    right = ends[3:] if b.low is b.high else ends[2:]
    lows, highs = operation(left[:, None], right[None])
    return lows.min(axis=(0, 1)), highs.max(axis=(0, 1))


def multiply(a: Bounds, b: Bounds) -> Bounds:
    nonzero = a.excludes_zero & b.excludes_zero
    return Bounds(*_corners(outward.product, a, b), _weakest(a, b), nonzero)


def divide(a: Bounds, b: Bounds) -> Bounds:
    if not np.count_nonzero(~((b.low > 0) | (b.high < 0)) | (b.regularity < FINITE)):
        return Bounds(*_corners(outward.quotient, a, b), _weakest(a, b), a.excludes_zero)
    # The sign of a zero picks the infinity that is approached. At 0 itself, 1 / 0 is inf.
    signed = replace(b, low=b.low + 0.0, high=np.where(b.high == 0, -0.0, b.high))
    low, high = _corners(outward.quotient, a, signed)
    astride = (b.low < 0) & ((b.high > 0) | ~b.excludes_zero) | ((b.low == 0) & (b.high == 0))
    ratio = Bounds(
        np.where(astride, -np.inf, low),
        np.where(astride, np.inf, high),
        _weakest(a, b),
        a.excludes_zero & (b.regularity >= FINITE),
    )
    ratio = ratio.capped(~b.excludes_zero, np.where(a.excludes_zero, VALUED, UNKNOWN))
    return ratio.capped((a.regularity == VALUED) & (b.regularity == VALUED), UNKNOWN)


def absolute(a: Bounds) -> Bounds:
    low = np.maximum(np.maximum(a.low, -a.high), 0.0) + 0.0
    size = Bounds(low, np.maximum(-a.low, a.high) + 0.0, a.regularity, a.nonzero)
    return size.capped((a.low < 0) & (a.high > 0), CONTINUOUS)


def whole_power(base: Bounds, exponent: float) -> Bounds:
    if exponent < 0:
        return divide(Bounds.at(1.0), whole_power(base, -exponent))
    if exponent % 2 == 0:
        base = replace(absolute(base), regularity=base.regularity)
    ends = _stacked(base.low, base.high)
    below, above = outward.power(abs(ends), exponent)
    low = np.where(ends[0] < 0, -above[0], below[0])
    high = np.where(ends[1] < 0, -below[1], above[1])
    return Bounds(low, high, base.regularity, base.excludes_zero)


def power(base: Bounds, exponent: Bounds) -> Bounds:
    """Of a negative base there are only whole powers, of either sign."""
    if np.all(base.low > 0):
        regularity = _weakest(base, exponent)
        if np.all(regularity >= FINITE):
            return Bounds(*_corners(outward.power, base, exponent), regularity, np.True_)
    whole = np.ceil(exponent.low) <= exponent.high
    signed = (base.low < 0) & whole
    clipped = replace(base, low=np.maximum(base.low, 0.0), high=np.maximum(base.high, 0.0))
    low, high = _corners(outward.power, absolute(select(signed, base, clipped)), exponent)
    regularity = _weakest(base, exponent)
    found = Bounds(
        np.where(signed, -high, low),
        high,
        np.maximum(regularity, UNKNOWN * (whole | (base.high >= 1))),
        base.excludes_zero & (regularity >= FINITE),
    )
    at_zero = np.where(exponent.low > 0, CONTINUOUS, np.where(exponent.low == 0, FINITE, VALUED))
    found = found.capped(~base.excludes_zero, at_zero).capped(base.low < 0, UNKNOWN)
    return found.capped((base.high < 0) & (base.low > -np.inf) & ~whole, UNDEFINED)


def _rising(name: str, a: Bounds) -> Bounds:
    """A smooth, rising function, with one `centre` at which its value is exactly `pivot`."""
    ((centre, pivot),), (least, most) = ELEMENTARY[name].exact.items(), ELEMENTARY[name].limits
    ends = _stacked(a.low, a.high)
    below, above = outward.widened(UNARY[name](ends), ends == centre)
    # Rounding must not carry a value past the one that is known exactly.
    low = np.fmax(below[0], np.where(ends[0] >= centre, pivot, least))
    high = np.fmin(above[1], np.where(ends[1] <= centre, pivot, most))
    return Bounds(low, high, a.regularity, a.excludes_zero & (centre == pivot))


def _exp(a: Bounds) -> Bounds:
    finite = (a.regularity >= FINITE) | (a.low > -np.inf)
    return replace(_rising("exp", a), nonzero=finite)


def _logarithm(name: str, edge: float, a: Bounds) -> Bounds:
    """log or log1p, whose domain ends at `edge`."""
    inside = replace(a, low=np.maximum(a.low, edge), high=np.maximum(a.high, edge))
    found = _rising(name, inside)
    reached = (a.low == edge) & ~(a.excludes_zero & (edge == 0))
    found = found.capped(reached, VALUED).capped(a.low < edge, UNKNOWN)
    return found.capped((a.high < edge) | ((a.sign < 0) & (edge == 0)), UNDEFINED)


def _staircase(name: str, a: Bounds) -> Bounds:
    low, high = UNARY[name](a.low), UNARY[name](a.high)
    if name == "sign":
        low, high = np.where(a.sign > 0, 1.0, low), np.where(a.sign < 0, -1.0, high)
    return Bounds(low, high, a.regularity).capped(low != high, FINITE)


def _wave(name: str, crest: float, a: Bounds) -> Bounds:
    """sin or cos, which is 1 at `crest` and at each whole turn from it."""
    ends = _stacked(a.low, a.high)
    below, above = outward.widened(UNARY[name](ends), ends == 0)
    turns = (ends - crest) / (2 * math.pi)
    slack = outward.LIBRARY_ERROR * (1 + abs(turns))
    first, last = turns[0] - slack[0], turns[1] + slack[1]
    low = np.where(np.ceil(first - 0.5) > last - 0.5, below.min(axis=0), -1.0)
    high = np.where(np.ceil(first) > last, above.max(axis=0), 1.0)
    found = Bounds(np.fmax(low, -1.0), np.fmin(high, 1.0), a.regularity)
    return found.capped(a.regularity == VALUED, UNKNOWN)


# lgamma is convex on (0, inf), with this least value. Near its zeros only absolute errors hold.
_LGAMMA_TURN, _LGAMMA_LEAST = 1.4616321449683623, -0.1214862905358497
SPECIAL_ERROR = 1e-14


def _lgamma(a: Bounds) -> Bounds:
    ends = _stacked(a.low, a.high)
    # SciPy overflows on the least floats, where the function is -log(x).
    values = np.where(ends < 1e-300, -np.log(ends), UNARY["lgamma"](ends))
    below, above = outward.widened(values, error=SPECIAL_ERROR)
    turns = (ends[0] <= _LGAMMA_TURN) & (ends[1] >= _LGAMMA_TURN)
    low = np.where(turns, _LGAMMA_LEAST, below.min(axis=0)) - SPECIAL_ERROR
    found = Bounds(low, above.max(axis=0) + SPECIAL_ERROR, a.regularity)
    return select(a.low >= 0, found.capped(~a.excludes_zero, VALUED), ANYTHING)


def _log_tail(tail: LogTail, point: Bounds, *shapes: Bounds) -> Bounds:
    low, high = tail.over(*((arg.low, arg.high) for arg in (point, *shapes)))
    inside = (point.low > tail.low) | ((point.sign > 0) | (tail.low < 0))
    inside = inside & ((point.high < tail.high) | (tail.high == np.inf))
    valid = (point.low >= tail.low) & (point.high <= tail.high)
    regularity = point.regularity
    for shape in shapes:
        valid, regularity = valid & (shape.sign > 0), np.minimum(regularity, shape.regularity)
    found = Bounds(low, high, regularity, inside & (regularity >= FINITE))
    found = found.capped(~inside, np.where(low > -np.inf, CONTINUOUS, VALUED))
    return found.capped(~valid, UNKNOWN)


def maximum(a: Bounds, b: Bounds) -> Bounds:
    nonzero = (a.sign > 0) | (b.sign > 0) | (a.excludes_zero & b.excludes_zero)
    found = Bounds(np.maximum(a.low, b.low), np.maximum(a.high, b.high), _weakest(a, b), nonzero)
    return found.capped((a.low < b.high) & (b.low < a.high), CONTINUOUS)


def _condition(true: Any, false: Any) -> Bounds:
    return Bounds(1.0 * true, 1.0 - false, np.where(true | false, SMOOTH, FINITE))


def comparison(op: str, gap: Bounds) -> Bounds:
    """lt, le, eq or ne, from the left side less the right. Only `ne` holds of no value."""
    valued, void = gap.regularity >= VALUED, gap.regularity == UNDEFINED
    if op == "lt":
        return _condition((gap.sign < 0) & valued, (gap.low >= 0) | void)
    if op == "le":
        return _condition((gap.high <= 0) & valued, (gap.sign > 0) | void)
    equal, unequal = gap.is_zero, gap.excludes_zero | void
    return _condition(equal, unequal) if op == "eq" else _condition(unequal, equal)


def _compared(op: str, a: Bounds, b: Bounds) -> Bounds:
    return comparison(op, add(a, -b))


def _both(a: Bounds, b: Bounds) -> Bounds:
    return _condition(a.is_true & b.is_true, a.is_zero | b.is_zero)


def _either(a: Bounds, b: Bounds) -> Bounds:
    return _condition(a.is_true | b.is_true, a.is_zero & b.is_zero)


def choice(test: Bounds, then: Bounds, otherwise: Bounds) -> Bounds:
    hull = Bounds(
        np.minimum(then.low, otherwise.low),
        np.maximum(then.high, otherwise.high),
        np.clip(_weakest(then, otherwise), UNKNOWN, FINITE),
        then.excludes_zero & otherwise.excludes_zero,
    )
    return select(test.is_true, then, select(test.is_zero, otherwise, hull))


def _chained(operation: Callable[[Bounds, Bounds], Bounds]) -> Callable[..., Bounds]:
    return lambda *args: reduce(operation, args)


OPERATIONS: dict[str, Callable[..., Bounds]] = {
    "add": _chained(add),
    "mul": _chained(multiply),
    "pow": power,
    "max": _chained(maximum),
    "min": _chained(lambda a, b: -maximum(-a, -b)),
    "abs": absolute,
    "exp": _exp,
    **{name: partial(_rising, name) for name in ("expm1", *SIGMOIDS)},
    "log": partial(_logarithm, "log", 0.0),
    "log1p": partial(_logarithm, "log1p", -1.0),
    "lgamma": _lgamma,
    **{name: partial(_log_tail, tail) for name, tail in LOG_TAILS.items()},
    "sin": partial(_wave, "sin", math.pi / 2),
    "cos": partial(_wave, "cos", 0.0),
    **{name: partial(_staircase, name) for name in ("sign", "floor", "ceil")},
    **{name: partial(_compared, name) for name in ("lt", "le", "eq", "ne")},
    "and": _chained(_both),
    "or": _chained(_either),
    "not": lambda a: _condition(a.is_zero, a.is_true),
    "missing": lambda a: _condition(
        np.equal(a.regularity, UNDEFINED), np.greater_equal(a.regularity, VALUED)
    ),
    "if": choice,
}
