"""The least value of a formula in one variable, by interval branch and bound.

A box is dropped if its lower bound is above a value that the formula takes, or if the formula is
monotone on it, since its least value then belongs to the next box too (Hansen and Walster, "Global
Optimization Using Interval Analysis", chapter 12). Any other box is cut until rounding hides the
slope. The boxes that are left hold every minimiser.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from blythdsl.analysis.bounds import CONTINUOUS, FINITE, SMOOTH, UNDEFINED, VALUED, Bounds
from blythdsl.analysis.intervals import CentredForm, enclose, enclosures
from blythdsl.analysis.like_terms import box_cost, stacked
from blythdsl.analysis.limits import exact_value, limit_at
from blythdsl.analysis.singularities import with_limits
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.nodes import Formula
from blythdsl.numerics.arrays import Floats
from blythdsl.numerics.outward import LARGEST, LIBRARY_ERROR, TINY
from blythdsl.numerics.subdivision import (
    ORDINARY_SHARE,
    by_sign,
    is_divisible,
    is_one_place,
    pieces_for,
    points_within,
    simplest_between,
    subdivided,
)

# Past this many boxes only the lowest few are followed, and the others are left as doubts.
_MOST_BOXES, _FOLLOWED, _MOST_ROUNDS = 4000, 32, 60
# With this many undecided boxes, the slope's centred form pays for itself.
_CROWD = 32
# A step between whole numbers is cut into so many pieces, to bound its mean slope.
_STEP_PIECES = 16
_TRIED = (ORDINARY_SHARE, 0.0, 1.0)
# Bounds on a box cannot be much tighter than those at its points.
_AS_AT_POINTS = 4.0
# A lower bound this many roundings below the least value, or this share of it, goes in its error.
_ROUNDINGS, _SHARE, _UNDERFLOW = 256, 1e-11, 1e-300


class Candidate(NamedTuple):
    """A stretch on which the least value is from `floor` to `ceiling`, taken at or beside `at`."""

    low: float
    high: float
    floor: float
    ceiling: float
    at: float
    reach: float = 0.0


@dataclass(frozen=True)
class Minimum:
    """`ties` hold the least value, the nearest to 0 first, unless a lower one lies in `doubts`.

    It is not `proved` if a limit, or the values at floats, stood in for bounds on some stretch.
    """

    ties: list[Candidate]
    doubts: list[Candidate]
    proved: bool

    @cached_property
    def best(self) -> float:
        return min(each.ceiling for each in (*self.ties, *self.doubts))


def minimum_of(
    formula: Formula,
    x: Formula,
    ends: tuple[float, float],
    closed: tuple[bool, bool] = (True, True),
    whole: bool = False,
) -> Minimum:
    """The infimum over an interval, or its `whole` numbers, wherever the formula has a value."""
    with np.errstate(all="ignore"):
        search = _Search(formula, x, ends, closed, whole)
        return search.judged(search.left_over())


class _Boxes(NamedTuple):
    """With bounds on the least value in each; `at` is where the `ceiling` was met."""

    low: Floats
    high: Floats
    floor: Floats
    ceiling: Floats
    at: Floats
    noise: Floats
    regularity: Any
    flat: Any

    def of(self, chosen: Any) -> _Boxes:
        return _Boxes(*(part[chosen] for part in self))


class _Search:
    def __init__(
        self,
        formula: Formula,
        x: Formula,
        ends: tuple[float, float],
        closed: tuple[bool, bool],
        whole: bool,
    ) -> None:
        self.formula, self.x, self.ends, self.whole = formula, x, ends, whole
        self.open = [end for end, held in zip(ends, closed, strict=True) if not held]
        self.form = CentredForm(stacked(with_limits(formula, x, *ends), x), [x])
        self.best = math.inf
        self.cost = box_cost(formula)

    @cached_property
    def _slope_form(self) -> CentredForm:
        return CentredForm(self.form.slopes[self.x.value], [self.x])

    def left_over(self) -> _Boxes:
        _, low, high = by_sign(np.array(self.ends[:1]), np.array(self.ends[1:]), self.whole)
        inside = (low < high) | ~np.isin(low, self.open)
        low, high = low[inside], high[inside]
        if not self.whole:
            # No float lies between 0 and the next, but a limit may.
            beside = np.r_[low, high][abs(np.r_[low, high]) == TINY]
            low, high = np.r_[low, np.minimum(beside, 0)], np.r_[high, np.maximum(beside, 0)]
        settled, most = [], _MOST_BOXES
        for turn in range(_MOST_ROUNDS + 1):
            boxes, done = self._judged(low, high)
            if (~done).sum() > most or turn == _MOST_ROUNDS:
                most = _FOLLOWED * (turn < _MOST_ROUNDS)
                done[np.flatnonzero(~done)[np.argsort(boxes.ceiling[~done])[most:]]] = True
            settled.append(boxes.of(done))
            if done.all():
                break
            pieces = pieces_for((~done).sum() * self.cost)
            _, low, high = subdivided(boxes.low[~done], boxes.high[~done], pieces, self.whole)
        boxes = _Boxes(*map(np.concatenate, zip(*settled, strict=True)))
        return boxes.of(np.lexsort((boxes.high, boxes.low)))

    def _judged(self, low: Floats, high: Floats) -> tuple[_Boxes, Any]:
        """The boxes that may hold a minimiser, and which of them gain nothing from a cut."""
        name = self.x.value
        values, slopes = self.form.over({name: (low, high)})
        values, slope = values.spread(low.shape), slopes.get(name, values).spread(low.shape)
        crowd = (values.low <= self.best) & (slope.sign == 0) & (values.regularity == SMOOTH)
        sign = slope.sign
        if slopes and crowd.sum() > _CROWD:
            # Where terms cancel, the slope's own bounds overshoot; its centred form's far less.
            sign[crowd] = self._slope_form.over({name: (low[crowd], high[crowd])})[0].sign
        monotone = (values.regularity >= CONTINUOUS) & (sign != 0) & bool(slopes)
        monotone &= (slope.regularity > UNDEFINED) & is_divisible(low, high)
        foot = np.where(sign > 0, low, high)
        shared = monotone & ~np.isin(foot, self.ends)
        if self.whole and shared.any():
            shared[shared] = self._falls(foot[shared], -sign[shared])
        kept = (values.regularity > UNDEFINED) & (values.low <= self.best) & ~shared
        low = np.where(monotone, np.minimum(foot, LARGEST), low)[kept]
        high = np.where(monotone, np.maximum(foot, -LARGEST), high)[kept]
        values, monotone = values.of(kept), monotone[kept]

        points = points_within(low, high, _TRIED)
        points = np.floor(points) if self.whole else points
        wanted = [self.form.formula, *self.form.slopes.values()]
        found = enclosures(wanted, {name: (points, points)})
        there, slope = (found[each].spread(points.shape) for each in (wanted[0], wanted[-1]))
        # At an open end the value counts only as a limit.
        counts = ~np.isin(points, self.open) | (values.regularity >= CONTINUOUS)
        taken = (there.regularity >= VALUED) & counts
        ceilings, widths = np.where(taken, there.high, np.inf), _widths(there)
        best = ceilings.argmin(axis=0), np.arange(len(low))
        self.best = min(self.best, ceilings.min(initial=np.inf))

        floor = np.where(low == high, np.maximum(there.low[0], values.low), values.low)
        level = ((slope.sign == 0) | (not slopes)).all(axis=0)
        blurred = level & (_widths(values) <= _AS_AT_POINTS * widths.min(axis=0))
        blurred &= (there.regularity > UNDEFINED).all(axis=0)
        done = blurred | monotone | (low == high if self.whole else ~is_divisible(low, high))
        flat = (values.low == values.high) | (np.broadcast_to(slope.is_zero, taken.shape).all(0))
        boxes = _Boxes(
            low, high, floor, ceilings[best], points[best], widths[best], values.regularity, flat
        )
        kept = floor <= self.best
        return boxes.of(kept), done[kept]

    def _falls(self, places: Floats, side: Any) -> Any:
        """Whether the formula is lower one step from each place, by bounds on its mean slope.

        Those tell apart whole numbers whose values are the same float.
        """
        cuts = places + side * np.linspace(0, 1, _STEP_PIECES + 1)[:, None]
        low, high = np.minimum(cuts[:-1], cuts[1:]), np.maximum(cuts[:-1], cuts[1:])
        # So far out that floats hold no step, the next one stands for it.
        box = np.nextafter(low, -np.inf).ravel(), np.nextafter(high, np.inf).ravel()
        values, slopes = self.form.over({self.x.value: box})
        if not slopes:
            return np.zeros(len(places), bool)
        values, slope = (each.spread((low.size,)) for each in (values, slopes[self.x.value]))
        rises = np.where(side > 0, slope.high.reshape(low.shape), -slope.low.reshape(low.shape))
        is_regular = (values.regularity >= CONTINUOUS) & (slope.regularity > UNDEFINED)
        is_inside = (places + side >= self.ends[0]) & (places + side <= self.ends[1])
        is_lower = rises.sum(axis=0) < -1e-9 * np.abs(rises).sum(axis=0)
        return is_lower & is_inside & is_regular.reshape(low.shape).all(axis=0)

    def judged(self, boxes: _Boxes) -> Minimum:
        boxes = boxes.of(boxes.floor <= self.best)
        if self.whole and (boxes.low == boxes.high).sum() > 1:
            beaten = self._falls(boxes.low, 1) | self._falls(boxes.low, -1)
            boxes = boxes.of(~beaten | (boxes.low < boxes.high))
        if not len(boxes.low):
            return Minimum([], [], proved=True)
        noise = np.nan_to_num(boxes.noise[boxes.ceiling.argmin()], posinf=0.0)
        slack = max(_ROUNDINGS * noise, _SHARE * abs(self.best), _UNDERFLOW)
        slack = slack if math.isfinite(self.best) else 0.0
        loose = ~(boxes.floor >= self.best - slack)
        found = [self._candidate(run) for run in self._runs(boxes.of(~loose), self.best + slack)]
        doubts, proved = [], True
        for run in self._runs(boxes.of(loose), -math.inf):
            whole = self._candidate(run)
            if not is_one_place(whole.low, whole.high):
                doubts.append(whole)
            elif (
                run.regularity.min() >= CONTINUOUS and np.isfinite([whole.floor, whole.high]).all()
            ):
                found.append(whole)
            elif (limits := self._about(whole, run.regularity.min() >= FINITE)) is None:
                doubts.append(whole)
            else:
                found, proved = found + limits + _best_float(run), False
        best = min((each.ceiling for each in found), default=math.inf)
        ties = [each for each in found if each.floor <= best]
        ties.sort(key=lambda each: (each.ceiling > best + slack, abs(each.at), -each.at))
        doubts = [each for each in doubts if each.floor < best]
        return Minimum(ties, doubts, proved and not doubts)

    def _runs(self, boxes: _Boxes, level: float) -> Iterator[_Boxes]:
        """Boxes that touch, or between which the formula stays as low as `level`."""
        if not len(boxes.low):
            return
        start, stop = np.maximum.accumulate(boxes.high)[:-1], boxes.low[1:]
        joined = (stop <= start) | is_one_place(start, stop)
        # Each whole number on a plateau is a minimiser in its own right.
        asked = (
            ~joined
            & ~(self.whole & (boxes.flat[1:] | boxes.flat[:-1]))
            & (level > -math.inf or not self.whole)
        )
        if asked.any():
            shares = np.array([[_TRIED[0]], [0.1]])
            points = (1 - shares) * start[asked] + shares * stop[asked]
            points = np.round(points) if self.whole else points
            between = enclose(self.form.formula, {self.x.value: (points, points)})
            joined[asked] = np.broadcast_to(between.high <= level, points.shape).all(axis=0)
        yield from map(boxes.of, np.split(np.arange(len(boxes.low)), np.flatnonzero(~joined) + 1))

    def _candidate(self, run: _Boxes) -> Candidate:
        low, high, best = float(run.low[0]), float(run.high.max()), run.ceiling.argmin()
        floor, ceiling, at = float(run.floor.min()), float(run.ceiling[best]), float(run.at[best])
        plateau = run.of(run.flat & (run.floor <= ceiling) & (run.low < run.high))
        if len(plateau.low) and not is_one_place(plateau.low[0], plateau.high[-1]):
            # Any place on it is a minimiser, and one well inside stays so when it is rounded.
            first = next(
                self._runs(plateau.of(~is_one_place(plateau.low, plateau.high)), -np.inf), plateau
            )
            start, stop = first.low[0], first.high[-1]
            margin = min(stop - start, 4 * max(min(abs(start), abs(stop)), 1.0)) / 4
            start, stop = start + margin, stop - margin
            if math.isinf(stop - start):
                start = stop = np.clip(0.0, start, stop)
            at = float(simplest_between(start, stop))
            return Candidate(low, high, floor, ceiling, math.floor(at) if self.whole else at)
        if math.isinf(low) or math.isinf(high):
            return Candidate(low, high, floor, ceiling, high if math.isinf(high) else low)
        if self.whole:
            # Two whole numbers often tie exactly. More do so only by rounding.
            tied = run.at[run.floor <= ceiling]
            if (run.high - run.low + 1)[run.floor <= ceiling].sum() < 3:
                # Bounds are wider than the rounding in them, so a clear lead is real.
                tied = run.at[run.ceiling <= ceiling + run.noise[best] / 4]
                return Candidate(low, high, floor, ceiling, float(min(tied, key=abs, default=at)))
            at = float(tied[len(tied) // 2])
            return Candidate(low, high, floor, ceiling, at, max(at - low, high - at))
        plain = float(simplest_between(low, high))
        there = enclose(self.form.formula, {self.x.value: (plain, plain)})
        if there.regularity >= VALUED and there.low <= ceiling:
            at = plain
        reach = max(at - low, high - at) + math.ulp(at) * (at % 1 != 0)
        return Candidate(low, high, floor, ceiling, at, reach * (reach > TINY))

    def _about(self, sliver: Candidate, bounded: bool) -> list[Candidate] | None:
        """At a jump, a pole or an infinite end: the value there, and the limits on each side.

        Bounds over a jump mix its two sides, whose limits the floats beside it give.
        """
        low, high = sliver.low, sliver.high
        place = high if high == math.inf else low
        values: list[float | None] = []
        if math.isfinite(place):
            place = float(simplest_between(low, high))
            if not bounded and float(f"{place:.13g}") != place:
                return None
            exact = exact_value(self.formula, self.x, place)
            value = evaluate_formula(self.formula, {self.x.value: np.array(place)})
            # An infinity may come of 0 * inf, or of overflow: the limits say if it is real.
            if place not in self.open and (exact is not None or np.isfinite(value) or self.whole):
                values.append(float(value if exact is None else exact))
        if math.isinf(place) or not (bounded or self.whole):
            sides = [1] * (place < self.ends[1]) + [-1] * (place > self.ends[0])
            sides = [side for side in sides if self._has_values(high if side > 0 else low, side)]
            values += [limit_at(self.formula, self.x, place, side) for side in sides]
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            return None
        reach = math.ulp(place) if math.isfinite(place) and place % 1 else 0.0
        errors = [LIBRARY_ERROR * abs(value) if math.isfinite(value) else 0.0 for value in known]
        return [
            Candidate(low, high, value - error, value + error, place, reach)
            for value, error in zip(known, errors, strict=True)
            if not math.isnan(value)
        ]

    def _has_values(self, edge: float, side: int) -> bool:
        beside = np.clip(edge + side * max(abs(edge) * 1e-12, TINY), -LARGEST, LARGEST)
        found = enclose(self.form.formula, {self.x.value: (beside, beside)})
        return bool(found.regularity > UNDEFINED)


def _best_float(run: _Boxes) -> list[Candidate]:
    """The least value at a float beside a jump, which is the limit from that side."""
    low, high, _, ceiling, at, noise, *_ = (part.item() for part in run.of(run.ceiling.argmin()))
    reach = float(run.high.max() - run.low[0])
    if not math.isfinite(ceiling - noise + reach):
        return []
    return [Candidate(low, high, ceiling - 2 * noise - math.ulp(ceiling), ceiling, at, reach)]


def _widths(values: Bounds) -> Floats:
    return np.where(values.low == values.high, 0.0, values.high - values.low)
