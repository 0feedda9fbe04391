"""A variance whose mean is free, or a tail mean: the pivot at which its rows are exact.

For any pivot c, a row that keeps such a quantity up is weaker than its claim, and one that keeps it
down is stronger. They agree where c is the tilt's own mean, or quantile. So that tilt is the
projection if the claim pushes up. If it pushes down the set is not convex. For a variance, the
score at one pivot c then bounds the divergence of each member whose mean is m from below, by the
dual's value less k (m - c)^2, where k is the variance's slope. Such parabolas cover all the means.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.analysis import coefficients
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, Formula, add, compare, var
from blythdsl.numerics import find_roots
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Status
from blythdsl.objects.numbers import Floats
from blythdsl.sets import GAP, Empty
from blythdsl_projections.tilts.polyhedra import Optimum, nearest
from blythdsl_projections.tilts.rows import PIVOT, Pivot, Row
from blythdsl_projections.tilts.spaces import Space, TiltedLaw

# In spreads of the pivot's formula.
_SETTLED = 1e-12
_STARTS = (0.25, 0.75, 0.05, 0.95, 1e-3, 1 - 1e-3)
# Limits on effort: past them the optimum is called local.
_MOST_STEPS, _MOST_RESTARTS, _MOST_PIVOTS = 60, 6, 6000
_END = var("the end")


@dataclass(frozen=True, eq=False)
class Pivoted:
    at: float
    optimum: Optimum
    miss: float
    is_global: bool = True


class PivotSearch:
    def __init__(self, context: Context, space: Space, rows: Sequence[Row], pivot: Pivot) -> None:
        self.context, self.space, self.rows, self.pivot = context, space, rows, pivot
        self._signs = np.array([row.sign * row.has_pivot for row in rows])
        self._near: Floats | None = None
        self._spread = 1.0

    def best(self) -> Pivoted:
        free = nearest(self.context, self.space, [row for row in self.rows if not row.has_pivot])
        if free is None:
            raise Unverified(
                "on a base of infinite mass, a variance or a tail mean needs a line that fixes the "
                "mean",
                hint="add one such as `E[x] == 0`",
            )
        law, pivot = TiltedLaw(free.tilted), self.pivot
        start = self._centre(free)
        if not math.isfinite(start):
            start = law.quantile(self.context, pivot.formula, 0.5, pivot.given).value
        self._spread = self._spread_about(law, start)
        found = self._settled(self._first(start, law))
        if self._signs @ found.optimum.slopes >= 0:
            return found
        if pivot.level is not None or pivot.given is not None or not self.space.is_finite:
            return replace(found, is_global=False)
        return self._proved(found)

    def _spread_about(self, law: TiltedLaw, centre: float) -> float:
        roots = law.expect(
            self.context, [abs(self.pivot.formula - centre) ** 0.25], self.pivot.given
        )
        return float(roots.value[0] ** 4) if 0 < roots.value[0] < math.inf else 1.0

    def _centre(self, optimum: Optimum) -> float:
        law, pivot = TiltedLaw(optimum.tilted), self.pivot
        if pivot.level is None:
            return float(law.expect(self.context, [pivot.formula], pivot.given).value[0])
        return float(law.quantile(self.context, pivot.formula, pivot.level, pivot.given).value)

    def _at(self, pivot: float) -> Pivoted:
        found = nearest(self.context, self.space, [row.at(pivot) for row in self.rows], self._near)
        assert found is not None
        self._near, miss = found.slopes, self._centre(found) - pivot
        # With no slope and no mean, the limit does not turn on the pivot.
        is_idle = not (math.isfinite(miss) or (self._signs * found.slopes).any())
        return Pivoted(pivot, found, 0.0 if is_idle else miss)

    def _first(self, start: float, law: TiltedLaw) -> Pivoted:
        with suppress(Empty):
            return self._at(start)
        weaker = [
            replace(r, is_exact=False) if r.has_pivot else r
            for r in self.rows
            if r.sign > 0 or not r.has_pivot
        ]
        nearest(self.context, self.space, [row.at(start) for row in weaker])
        for level in _STARTS:
            with suppress(NoAnswer):
                return self._at(
                    law.quantile(self.context, self.pivot.formula, level, self.pivot.given).value
                )
        raise Unverified(
            "no member of this set was found; it is not convex, so that proves nothing",
            hint="a line that fixes the mean makes a variance linear",
        )

    def _settled(self, point: Pivoted) -> Pivoted:
        """By the secant method, until the miss changes sign."""
        stretch = 1.0
        for _ in range(_MOST_STEPS):
            if abs(point.miss) <= _SETTLED * self._spread + 4 * math.ulp(point.at):
                return point
            try:
                new = self._at(point.at + stretch * point.miss)
            except NoAnswer:
                stretch /= 4
                continue
            if new.miss * point.miss < 0 and abs(new.miss) > abs(point.miss) / 10:
                return self._bracketed(point, new)
            shrink = new.miss / point.miss
            point, stretch = (
                new,
                min(stretch / (1 - shrink), 8 * stretch) if shrink < 1 else 2 * stretch,
            )
        raise Unverified("the search for the centre of a variance, or of a tail, did not settle")

    def _bracketed(self, first: Pivoted, second: Pivoted) -> Pivoted:
        seen = [first, second]

        def misses(places: Floats, _: Any) -> tuple[Floats, Floats]:
            seen.append(self._at(float(places[0])))
            return np.array([seen[-1].miss]), np.array([_SETTLED * self._spread])

        ends = np.array([[first.at], [second.at], [first.miss], [second.miss]])
        find_roots(misses, ends[0], ends[1], ends[2], ends[3], _SETTLED * self._spread)
        return min(seen, key=lambda each: abs(each.miss))

    def _proved(self, best: Pivoted) -> Pivoted:
        bounds = [_Parabolas(self, best.optimum)]
        reach = self._reach(best)
        if reach is None:
            return replace(best, is_global=False)
        offsets = 2.0 ** -np.arange(24)[:, None] * (np.array(reach) - best.at)
        places = np.unique(np.r_[best.at, best.at + offsets.ravel()])
        while len(places) < _MOST_PIVOTS and len(bounds) <= 4 * _MOST_RESTARTS:
            level = best.optimum.kl - GAP * max(1.0, best.optimum.kl)
            rooms = np.max([each.room(places, level) for each in bounds], axis=0)
            if rooms.min() < 0:
                try:
                    other = self._at(float(places[rooms.argmin()]))
                    if other.optimum.kl < level:
                        best = other = self._settled(other)
                    bounds.append(_Parabolas(self, other.optimum))
                except Empty:
                    places = np.delete(places, rooms.argmin())
                    bounds.append(bounds[0])
                except Unverified:
                    break
                continue
            radii = np.sqrt(rooms)
            covered = (
                np.maximum.accumulate(places + radii)[:-1],
                np.minimum.accumulate((places - radii)[::-1])[-2::-1],
            )
            if not (gaps := covered[0] < covered[1]).any():
                is_whole = (places - radii).min() <= reach[0] and (places + radii).max() >= reach[1]
                return replace(best, is_global=is_whole)
            shares = np.array([[0.25], [0.5], [0.75]])
            places = np.unique(
                np.r_[places, (covered[0] + shares * (covered[1] - covered[0]))[:, gaps].ravel()]
            )
        return replace(best, is_global=False)

    def _reach(self, best: Pivoted) -> tuple[float, float] | None:
        """Means beyond which no member is closer: three quarters of one is within two sd."""
        formula, law = self.pivot.formula, TiltedLaw(best.optimum.tilted)
        sd = math.sqrt(law.expect(self.context, [(formula - best.at) ** 2], None).value[0])
        least = -4 / 3 * (best.optimum.kl + math.log(2)) + self.space.log_mass.value
        ends = []
        for side in (-1, 1):
            ladder = best.at + side * max(sd, self._spread) * 1.5 ** np.arange(40)
            tail = self.space.times(compare("ge", side * formula, side * _END))
            found = tail.integral(self.context).run({_END.value: ladder}, 1e-3)
            with np.errstate(divide="ignore"):
                is_thin = found.log_scale + np.log(found.sizes[0] + found.errors[0]) < least
            if not (is_thin := is_thin & (found.status[0] == Status.FINITE)).any():
                return None
            ends.append(float(ladder[is_thin.argmax()]) + 2 * side * sd)
        return ends[0], ends[1]


class _Parabolas:
    """The lower bounds that one set of slopes gives, at any pivot."""

    def __init__(self, search: PivotSearch, optimum: Optimum) -> None:
        pairs = zip(optimum.slopes.tolist(), search.rows, strict=True)
        score: Formula = add(*(t * row.formula for t, row in pairs if t))
        bend = (coefficients(score, PIVOT, 2) or [ONE])[2:]
        self._bend = max(-float(bend[0].value), 1e-300) if bend else 1e-300
        self._integral = search.space.tilted(score).integral(search.context)
        self._log_mass = float(search.space.log_mass.value)
        self._known: dict[float, float] = {}

    def room(self, places: Floats, level: float) -> Floats:
        """The square of the distance from each pivot within which the bound is above the level."""
        if fresh := [place for place in places.tolist() if place not in self._known]:
            found = self._integral.run({PIVOT.value: np.array(fresh)}, 1e-12)
            with np.errstate(all="ignore"):
                logs = found.log_scale + np.log(found.values[0] + found.errors[0])
            bounds = np.where(found.status[0] == Status.FINITE, self._log_mass - logs, -math.inf)
            self._known.update(zip(fresh, bounds.tolist(), strict=True))
        with np.errstate(over="ignore"):
            return np.array([(self._known[each] - level) / self._bend for each in places.tolist()])
