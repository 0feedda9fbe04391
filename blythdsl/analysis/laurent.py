"""Laurent series with a bounded remainder, by Taylor arithmetic on intervals.

Near a point p a formula is h^order q(h), with h = x - p and q(0) not 0. The Taylor coefficients
of q are bounded at p, and all over each of several radii about it, so that Lagrange's form bounds
the remainder (Moore, Kearfott and Cloud, "Introduction to Interval Analysis", section 9.3).
Dividing by h shifts the coefficients: if g(0) = 0, coefficient j of g(h) / h at any h is a mean
of coefficient j + 1 of g between 0 and h. A value at p that is 0 within its rounding counts as 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np

from blythdsl.analysis import bounds
from blythdsl.analysis.bounds import SMOOTH, Bounds
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.intervals import enclose, enclosures
from blythdsl.analysis.solving import separated
from blythdsl.formula.build import exp, log, rebuilt, var
from blythdsl.formula.nodes import Formula
from blythdsl.numerics import outward
from blythdsl.numerics.arrays import Floats

# Each order of cancellation uses up one term.
_TERMS, _FEWEST_TERMS = 10, 4
_ARGUMENT = var("an argument")


@dataclass(frozen=True, eq=False)
class Laurent:
    """`low` and `high` have a row for each coefficient, and a column for each radius, from 0.

    A column is `valid` if q is proved smooth within that radius.
    """

    order: int
    low: Floats
    high: Floats
    valid: Any

    def __len__(self) -> int:
        return len(self.low)

    def row(self, index: Any) -> Bounds:
        return Bounds(self.low[index], self.high[index])

    def __mul__(self, other: Laurent) -> Laurent:
        rows = np.arange(min(len(self), len(other)))
        lag = rows - rows[:, None]
        terms = bounds.multiply(self.row((rows, None)), other.row(lag))
        ends = (np.where(lag[..., None] >= 0, end, 0.0) for end in (terms.low, terms.high))
        return Laurent(self.order + other.order, *outward.total(*ends), self.valid & other.valid)

    def normalised(self) -> Laurent | None:
        vanishing = (self.low[:, 0] <= 0) & (self.high[:, 0] >= 0)
        first = int(np.argmin(np.append(vanishing, False)))
        if len(self) - first < _FEWEST_TERMS or not self.valid[0]:
            return None
        return Laurent(self.order + first, self.low[first:], self.high[first:], self.valid)


class LaurentSeries:
    """The series of formulas in one variable about one point. The first of the `radii` is 0."""

    def __init__(self, x: Formula, point: float, radii: Floats) -> None:
        self.x, self.point, self.radii = x, point, radii
        self._step = self._line(Bounds(-radii, radii), 1.0)
        self._known: dict[Formula, Laurent | None] = {}

    def of(self, node: Formula) -> Laurent | None:
        """None if there is no such series, as at a kink, a branch point or an essential pole."""
        if node not in self._known:
            with np.errstate(all="ignore"):
                found = self._of(node)
            self._known[node] = None if found is None else found.normalised()
        return self._known[node]

    def _of(self, node: Formula) -> Laurent | None:
        if not node.depends_on(self.x):
            return self._line(enclose(node, {}), 0.0)
        if node is self.x and self.point == 0:
            return replace(self._line(Bounds.at(1.0), 0.0), order=1)
        if node is self.x:
            return self._line(bounds.add(Bounds.at(self.point), self._step.row(0)), 1.0)
        if node.op == "pow" and node.args[1].depends_on(self.x):
            return self.of(exp(node.args[1] * log(node.args[0])))
        moving, _ = separated(node, self.x)
        combines = node.op in ("add", "mul")
        parts = [self.of(arg) for arg in (node.args if combines else moving)]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts) or not (combines or len(parts) == 1):
            return None
        if node.op == "mul" and len(known) == 2 and len(moving) == 1:
            factor, series = known if node.args[1] is moving[0] else known[::-1]
            found = bounds.multiply(factor.row(0), series.row(slice(None)))
            return Laurent(series.order, found.low, found.high, series.valid & factor.valid)
        if combines:
            return self._sum(known) if node.op == "add" else reduce(Laurent.__mul__, known)
        function = rebuilt(node, tuple(_ARGUMENT if a is moving[0] else a for a in node.args))
        (inner,) = known
        if node.op == "pow" and node.args[1].is_constant and node.args[1].value % 1 == 0:
            return self._composed(function, inner, inner.order * int(node.args[1].value))
        return None if inner.order < 0 else self._composed(function, self._lowered(inner, 0), 0)

    def _line(self, value: Bounds, slope: float) -> Laurent:
        low, high = np.zeros((2, _TERMS, len(self.radii)))
        low[0], high[0], low[1], high[1] = value.low, value.high, slope, slope
        return Laurent(0, low, high, np.full(len(self.radii), np.all(value.regularity == SMOOTH)))

    def _lowered(self, series: Laurent, order: int) -> Laurent:
        """The same function as h^order times a series that may start with zeros."""
        for _ in range(series.order - order):
            series = series * self._step
        return Laurent(order, series.low, series.high, series.valid)

    def _sum(self, parts: list[Laurent]) -> Laurent:
        order, count = min(part.order for part in parts), min(map(len, parts))
        parts = [self._lowered(part, order) for part in parts]
        lows, highs = [part.low[:count] for part in parts], [part.high[:count] for part in parts]
        valid = np.all([part.valid for part in parts], axis=0)
        return Laurent(order, *outward.total(np.array(lows), np.array(highs)), valid)

    def _composed(self, function: Formula, inner: Laurent, order: int) -> Laurent | None:
        """The function's own Taylor series at the inner value, by Horner's rule in the rest."""
        terms = _taylor_terms(function)[: len(inner)]
        if len(terms) < len(inner):
            return None
        found = enclosures(terms, {_ARGUMENT.value: (inner.low[0], inner.high[0])})
        constant = (np.arange(len(inner)) == 0)[:, None]
        low, high = (np.where(constant, 0.0, end) for end in (inner.low, inner.high))
        rest = Laurent(0, low, high, inner.valid & (found[function].regularity == SMOOTH))
        if (low[1] * high[1] > 0).all() and not (low[2:].any() or high[2:].any()):
            return _of_a_line(order, [found[term].spread(low[0].shape) for term in terms], rest)
        result = self._line(Bounds.at(0.0), 0.0)
        for term in reversed(terms):
            result = result * rest
            result.low[0], result.high[0] = found[term].low, found[term].high
        return Laurent(order, result.low, result.high, result.valid)


def _of_a_line(order: int, terms: list[Bounds], line: Laurent) -> Laurent:
    """Of a linear argument, each coefficient is the function's own times a power of the slope."""
    powers = np.arange(len(terms))[:, None]
    below, above = outward.power(abs(np.array([line.low[1], line.high[1]]))[:, None], powers)
    factors = (
        Bounds(np.array([term.low for term in terms]), np.array([term.high for term in terms])),
        Bounds(below.min(axis=0), above.max(axis=0)),
        Bounds.at(np.sign(line.low[1]) ** powers),
    )
    found = reduce(bounds.multiply, factors)
    return Laurent(order, found.low, found.high, line.valid)


@cache
def _taylor_terms(function: Formula) -> list[Formula]:
    """Its derivatives over their factorials, as far as they have formulas."""
    slopes = [function]
    while len(slopes) < _TERMS and (slope := derivative(slopes[-1], _ARGUMENT)) is not None:
        slopes.append(slope)
    return [slope * Fraction(1, math.factorial(n)) for n, slope in enumerate(slopes)]
