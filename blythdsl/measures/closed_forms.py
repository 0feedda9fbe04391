"""A family member's density, tails and quantiles as formulas that hold on the whole line."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    evaluate_formula,
    exp,
    multiply,
    opaque,
    var,
    where,
)
from blythdsl.formula.nodes import lift
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.signs import is_nonnegative
from blythdsl.formula.special import Tails
from blythdsl.measures.computed_tails import TAIL_ACCURACY, ComputedTail
from blythdsl.numerics.roots import bisect
from blythdsl.objects.domains import Integers, Stretch
from blythdsl.objects.families import Family, Law
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import EPSILON, Floats

_POINT = "the point"
# A level that a discrete cdf meets exactly must not be missed through rounding.
_TIE = 64 * EPSILON
_NEAR_A_COUNT = 1e-6
_FARTHEST = 1e300
# The ranks run from the least float to just short of overflow.
_LEAST_EXPONENT, _LAST_RANK = -1075, 2098.0
_STEPS = (-30, -8, -3, -1, 0, 1, 3, 8, 30)


def with_unknowns(law: Law) -> Law:
    """The same family, with a variable for each parameter as it was written."""
    return law.family(**{name: var(name) for name in law.written or law.parameters})


def density(law: Law, t: Formula) -> Formula:
    inside = law.support.contains(t)
    if inside is ZERO:
        return ZERO
    log_density = law.stable_log_density(t) or law.log_density(t)
    return where(law.valid, inside * exp(log_density), math.nan)


def joint_density(components: Sequence[Component]) -> Formula:
    """The sum of the components' densities, by their stable forms, and 0 outside their domains."""
    terms = []
    for each in components:
        inside = (domain.contains(x) for x, domain in each.domains)
        terms.append(multiply(*inside, each.stable_density))
    return add(*terms)


def tails(law: Law, t: Formula, may_underflow: bool = False) -> Tails:
    """The chances of being at most t, and above it."""
    if t.is_constant and abs(t.value) == math.inf:
        return (ONE, ZERO) if t.value > 0 else (ZERO, ONE)
    support = law.support
    assert isinstance(support, Stretch)
    discrete = isinstance(support, Integers)
    point = apply("floor", t) if discrete else t
    if law.family.tails:
        below, above = law.family.tails(point, **law.parameters)
    else:
        lower = ComputedTail(law.family, tuple(law.parameters), False, _edges(law), may_underflow)
        below, above = (
            opaque(tail, point, *law.parameters.values()) for tail in (lower, lower.complement)
        )

    cannot_fall_short = support.low is ZERO and support.contains(ZERO) is ONE and is_nonnegative(t)

    def everywhere(value: Formula, start: Formula) -> Formula:
        if support.high.value != math.inf:
            value = where(compare("ge", t, support.high), 1 - start, value)
        if support.low.value != -math.inf and not cannot_fall_short:
            value = where(compare("lt" if discrete else "le", t, support.low), start, value)
        return where(law.valid, value, math.nan)

    return everywhere(below, ZERO), everywhere(above, ONE)


def half_line(law: Law, event: Formula, x: Formula) -> tuple[Formula, bool] | None:
    """If the event is x <= t, or else x > t, that t and whether it is the second."""
    if event.op not in ("lt", "le") or x not in event.args:
        return None
    upper = event.args[1] is x
    t = event.args[not upper]
    if x.value in t.variables or t.has_terms:
        return None
    if isinstance(law.support, Integers):
        # A count may tie with a rounded threshold, which only the sum over its atoms settles.
        is_near = isinstance(t.value, float) and 0 < abs(t.value - np.rint(t.value)) < _NEAR_A_COUNT
        if is_near or not (t.op == "var" or t.is_constant):
            return None
        if upper == (event.op == "le"):
            t = apply("ceil", t) - 1
    return t, upper


def _edges(law: Law) -> tuple[float, ...]:
    place = law.family.location_scale
    if place is None:
        return ()
    location, scale = map(lift, place(**law.parameters))
    if not (location.is_constant and scale.is_constant):
        return ()
    return tuple(float(location.value + step * scale.value) for step in _STEPS)


def inverse_cdf(law: Law, tail: Formula, upper: Formula) -> Formula:
    """The least point with at least `tail` at or below it, or if `upper`, at most that above it."""
    search = _Quantile(law.family, tuple(law.parameters))
    quantile = opaque(search, tail, upper, *law.parameters.values())
    return where(apply("and", law.valid, compare("ge", tail, 0)), quantile, math.nan)


@dataclass(frozen=True)
class _Quantile(Opaque):
    """The family's own inverse where its tails confirm it, and else a search in them."""

    family: Family
    parameters: tuple[str, ...]

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.family.name}.inverse_cdf"

    @cached_property
    def _law(self) -> Law:
        return Law(self.family, {name: var(name) for name in self.parameters})

    @property
    def unrounded(self) -> Callable[..., Floats] | None:
        is_count = isinstance(self._law.support, Integers)
        return partial(self._solved, _Search.interpolated) if is_count else None

    def __call__(self, *args: Any) -> Floats:
        return self._solved(_Search.solve, *args)

    def _solved(self, solve: Callable[[_Search], Floats], *args: Any) -> Floats:
        shape = np.broadcast_shapes(*map(np.shape, args))
        tail, upper, *values = (np.broadcast_to(arg, shape).astype(float).ravel() for arg in args)
        given = dict(zip(self.parameters, values, strict=True))
        with np.errstate(all="ignore"):
            sides = tails(self._law, var(_POINT), may_underflow=True)
            return solve(_Search(self._law, sides, given, tail, upper != 0)).reshape(shape)


@dataclass(frozen=True)
class _Search:
    law: Law
    tails: Tails
    given: dict[str, Floats]
    tail: Floats
    upper: Any

    def solve(self) -> Floats:
        support = self.law.support
        assert isinstance(support, Stretch)
        discrete = isinstance(support, Integers)
        points = np.full(self.tail.shape, np.nan)
        left = np.flatnonzero(self.tail > 0)
        if self.law.family.inverse_cdf and not discrete:
            level = np.where(self.upper, 1 - self.tail, self.tail)
            points[:] = self.law.family.inverse_cdf(level, **self.given)
            left = left[~(np.abs(self._excess(points[left], left)) <= TAIL_ACCURACY / 4)]
        if len(left):
            points[left] = self._bisect(left, discrete)
        ends = np.flatnonzero(self.tail == 0)
        if len(ends):
            points[ends] = self._ends(support, ends)
        return points

    def interpolated(self) -> Floats:
        """A count's quantiles, were its distribution function linear between whole numbers."""
        points, items = self.solve(), np.arange(len(self.tail))
        at, before = self._excess(points, items), self._excess(points - 1, items)
        return np.asarray(points - at / (at - before))

    def _tail_at(self, points: Floats, items: Any) -> Floats:
        values = {name: array[items] for name, array in self.given.items()} | {_POINT: points}
        upper = self.upper[items]
        below = 0.0 if upper.all() else evaluate_formula(self.tails[0], values)
        above = evaluate_formula(self.tails[1], values) if upper.any() else 0.0
        return np.where(upper, above, below)

    def _excess(self, points: Floats, items: Any) -> Any:
        """How far past its level each point is, relative to the tail."""
        excess = self._tail_at(points, items) / self.tail[items] - 1
        return np.where(self.upper[items], -excess, excess)

    def _bisect(self, items: Any, discrete: bool) -> Floats:
        """Find each quantile's binary exponent, and then its digits."""

        def reached(points: Floats) -> Any:
            # A tail with no value is taken to be too far out to integrate.
            excess = self._excess(points, items)
            return np.where(np.isnan(excess), self.upper[items], excess >= -_TIE * discrete)

        last = np.full(len(items), _LAST_RANK)
        ranks = bisect(lambda rank: reached(_of_rank(rank)), last, -last, tolerance=1)
        high, low = bisect(reached, _of_rank(ranks[0]), _of_rank(ranks[1]), tolerance=int(discrete))
        points: Floats = np.floor(high) if discrete else high
        # That was a guess, so the two neighbours must have values.
        unknown = np.isnan(self._excess(points, items) + self._excess(low, items))
        failed = unknown | (np.abs(points) > _FARTHEST)
        return np.where(failed, np.nan, points)

    def _ends(self, support: Stretch, items: Any) -> Floats:
        values = {name: array[items] for name, array in self.given.items()}
        low, high = (evaluate_formula(end, values) for end in (support.low, support.high))
        beyond_low = self._tail_at(np.broadcast_to(low, len(items)), items) > 0
        return np.where(self.upper[items] & beyond_low, high, low)


def _of_rank(rank: Any) -> Any:
    """An increasing map onto the floats, which doubles their size with each step from 0."""
    return np.sign(rank) * np.exp2(abs(rank) + _LEAST_EXPONENT)
