"""Integrals and sums over one coordinate that runs between two ends.

The range is cut where the formula says (`cuts`, `poles`). Each infinite end and each side
of a pole gets a verdict from its series (`behaviour`), and panels as far as they are needed
(`ends`). The panels are refined (`numerics.quadrature`), and then cleared by interval bounds
(`hidden`). A point that the bounds find becomes a cut, and all is done again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from blythdsl.analysis.features import Features, may_vanish
from blythdsl.formula import ONE, Formula, var, walk
from blythdsl.formula.program import Program
from blythdsl.formula.signs import is_nonnegative
from blythdsl.integration.behaviour import Behaviour, Kind, Place
from blythdsl.integration.cuts import (
    Cuts,
    Slivers,
    by_item,
    by_scale,
    distinct,
    graded,
    snapped,
    sorted_within,
    with_room,
)
from blythdsl.integration.ends import Approach, Follower, Ledger, Probed
from blythdsl.integration.hidden import Check, HiddenFeatures, Missed
from blythdsl.integration.integrand import Batch, BoundIntegrand
from blythdsl.integration.phases import Phase, phases_of
from blythdsl.integration.poles import MOST_POLES, PeakSearch, PoleSearch
from blythdsl.numerics.arrays import LEAST_LOG, Floats, Indices
from blythdsl.numerics.panels import SHORTEST_RULE, Panels, Runs
from blythdsl.numerics.quadrature import Totals, integrate, may_be_rounded
from blythdsl.objects.domains import Integers, Stretch
from blythdsl.objects.integrals import TOO_LARGE, VANISHING, Integrals, Status

# A result with fewer than six digits is refused: so rough an error estimate is itself in doubt.
_LOOSEST = 1e-6
# The rounding of the weights, the exponentials and the sum, for the size of the integral.
_ROUNDING = 2e-15
# In logs: this far below the peak, a part is a millionth of the total's rounding.
_PRUNED = 50.0
# So many edges are all kept, since a factor may be 0 wherever the weight is not faint.
_FEW_EDGES = 32
# In logs: two integrals that share a scale can be this far apart and both be normal floats.
_FLOAT_RANGE = 600
# A ladder that starts nearer to a pole, for its size, has too few rungs that floats can tell apart.
_ROOM_TO_MEASURE = 1e-7
# Each attempt finds the highest missed point of every panel, so a few are enough.
_MOST_ATTEMPTS = 8
_WITHIN_A_SLIVER = np.array([[-0.5], [0.0], [0.5]])
_BLURRED = var("a blurred pole")


@dataclass(frozen=True)
class _Job:
    """One batch of integrals. `breaks` are jumps and kinks; `guides` only guide the panels."""

    source: Probed
    batch: Batch
    rtol: float
    low: Floats
    high: Floats
    breaks: Floats
    guides: Floats


class LineIntegral:
    """The prepared form. Without a weight's formula, all verdicts rest on numerical evidence."""

    def __init__(
        self,
        x: Formula,
        domain: Stretch,
        features: Features,
        weight: Formula | None,
        factors: Sequence[Formula],
        cuts: Sequence[Formula],
        hidden: HiddenFeatures,
    ) -> None:
        self.x, self.features, self._hidden = x, features, hidden
        self.counted = isinstance(domain, Integers)
        self._nonnegative = [is_nonnegative(factor) for factor in factors]
        self._has_mass = factors[0] is ONE
        self._ends = Program([domain.low, domain.high])
        self._cuts = Cuts(features, cuts, domain.formulas)
        self._search = PoleSearch(x, features.divisors) if features.divisors else None
        self._humps = PeakSearch(x, features.humps) if features.humps else None
        self._poles = list(features.poles)
        if features.opaque or features.divisors:
            self._poles = list(dict.fromkeys([domain.low, domain.high, *self._poles]))
        self._pole_places = Program(self._poles)
        self._new_place = partial(Place, x, factors=factors)
        self._weight, self._formulas = weight, (weight or ONE, *factors)
        self._phases: Sequence[Phase] | None = ()
        if features.rough:
            self._phases = phases_of(x, weight, factors, self.counted) if weight else None
        self._places: dict[tuple[Formula | None, int], Place] = {}

    @cached_property
    def _may_last(self) -> bool:
        """Whether a tail that ends in 0, by its series, may hold something past the last cut.

        A switch or a computed factor may turn to 0 only far out. And a series takes a plateau
        that is very near its threshold to be on it.
        """
        tests = [node for node in walk(*self._formulas) if node.is_comparison]
        has_plateau = any(may_vanish(side, self.x) for test in tests for side in test.args)
        return bool(self.features.switches or self.features.edges or has_plateau)

    def _place(self, point: Formula | None, side: int) -> Place:
        if (point, side) not in self._places:
            weight = None if point is _BLURRED else self._weight
            self._places[point, side] = self._new_place(point, side, weight)
        return self._places[point, side]

    def solve(
        self, source: Probed, batch: Batch, rtol: float, *checks: Check
    ) -> tuple[Integrals, Panels]:
        """The integrals, and the panels that gave them. More `checks` may find missed points."""
        checks = (self._hidden.missed, *checks) if self._hidden and not batch.is_trial else checks
        low, high = batch.table(self._ends)
        job = _Job(source, batch, rtol, low, high, *self._inner_cuts(source, batch, low, high))
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            ledger, totals = self._attempt(job)
            if not (totals and checks):
                break
            missed = Missed.joined([check(batch, totals, ledger) for check in checks])
            ledger.verdicts.measured[:, missed.searched] = True
            if not len(missed.item) or attempt == _MOST_ATTEMPTS:
                reason = f"bounds could not rule out a narrow peak or window in {self.x}"
                doubtful = np.union1d(missed.item, missed.uncleared)
                ledger.rule(slice(None), doubtful, Status.UNKNOWN, reason)
                break
            more = by_item(missed.item, missed.places, batch.count)
            job = replace(job, guides=np.vstack([job.guides, more]))
        panels = totals.panels if totals else Panels.of([], [], [])
        return self._concluded(ledger, totals, rtol), panels

    def _attempt(self, job: _Job) -> tuple[Ledger, Totals | None]:
        source, batch, low, high = job.source, job.batch, job.low, job.high
        ledger = Ledger.blank(self._nonnegative, batch.count)
        lost = np.flatnonzero(np.isnan(low) | np.isnan(high))
        if len(lost):
            ledger.rule(slice(None), lost, Status.UNKNOWN, f"an end of {self.x} is undefined")
        layout = self._runs if self.counted else self._panels
        panels = layout(job, ledger)
        if isinstance(source, BoundIntegrand) and not self.counted:
            panels = source.occupied(panels)
        totals = None
        if len(panels):
            wanted = ledger.verdicts.status == Status.FINITE
            sharp = np.vstack([job.breaks, low, high])
            jumps = not self.counted and bool(may_be_rounded(sharp).any())
            totals = integrate(
                source, panels, batch.count, job.rtol, wanted, self.features.rough, jumps
            )
        slivers = self._cuts.slivers(batch, low, high)
        if len(slivers.items):
            top = totals.top if totals else np.full(ledger.doubt.shape, LEAST_LOG)
            _doubt(slivers, source, ledger, top)
        if not self.counted:
            items, ends = self._cuts.blurred(batch, low, high)
            if len(items):
                _doubt_breaks(items, ends, source, ledger)
        return ledger, totals

    def _inner_cuts(
        self, source: Probed, batch: Batch, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """The breaks, and the places that only guide the panels."""
        breaks = self._cuts.breaks(batch)
        guides = self._cuts.landmarks(batch, partial(_cut_off, source, breaks, low, high))
        edges = self._cuts.edges(batch)
        if self._humps:
            guides = np.vstack([guides, self._humps.peaks(batch, low, high)])
        if batch.cuts is not None:
            breaks = np.vstack([breaks, batch.cuts])
        if (
            isinstance(source, BoundIntegrand)
            and source.integrand.costly_factors
            and not source.costly
            and len(edges) > _FEW_EDGES
        ):
            # The weight shows which of an opaque function's edges matter, and where it is needed.
            places = np.vstack([guides, edges, low, high])
            places = np.where(
                (places >= low) & (places <= high) & np.isfinite(places), places, np.nan
            )
            offset = np.round(places) if self.counted else places
            items = np.arange(batch.count)
            heights = source.log_weight(items, np.zeros(batch.count), offset)
            heights = np.where(heights < np.inf, heights, np.nan)
            faint = heights < np.fmax.reduce(heights, axis=0) - _PRUNED
            # A factor that ends in 0 is taken to be so past the outermost edges.
            outermost = [np.fmin.reduce(edges), np.fmax.reduce(edges)]
            edges = np.vstack([np.where(faint[len(guides) : -2], np.nan, edges), *outermost])
        return breaks, np.vstack([guides, edges])

    def _panels(self, job: _Job, ledger: Ledger) -> Panels:
        low, high = job.low, job.high
        cuts, ends = np.vstack([job.breaks, job.guides]), np.array([low, high])
        points, poles, batch = self._all_poles(job, ledger, cuts)
        poles = distinct(snapped(poles, ends[np.isfinite(ends).all(axis=1)]))
        edges = sorted_within(np.vstack([snapped(cuts, poles), poles, ends]), low, high)
        edges = with_room(edges, poles, low, high)
        follower = Follower(job.source, batch, ledger, job.rtol, self._phases)
        panels = self._outward(follower, edges, low, high)
        edges = graded(edges)
        starts, stops = edges[:-1].copy(), edges[1:].copy()
        for point, pole in zip(points, poles, strict=True):
            for side, near in ((1, edges[:-1]), (-1, edges[1:])):
                rows, items = np.nonzero((near == pole) & (edges[1:] > edges[:-1]))
                if not len(items):
                    continue
                width = (edges[1:] - edges[:-1])[rows, items]
                start = pole[items] + side * 0.4 * width
                ladder = Approach(
                    self._place(point, side), items, pole[items], abs(start - pole[items]), False
                )
                for chosen, behaviours in self._to_follow(follower, ladder):
                    (starts if side > 0 else stops)[rows[chosen], items[chosen]] = start[chosen]
                    panels += follower.follow(ladder[chosen], behaviours)
        return panels + by_scale(starts, stops, low, high)

    def _all_poles(
        self, job: _Job, ledger: Ledger, cuts: Floats
    ) -> tuple[list[Formula], Floats, Batch]:
        """The poles as formulas and as a table. One that is searched for joins the batch."""
        batch, low, high = job.batch, job.low, job.high
        poles = batch.table(self._pole_places)
        if not self._search:
            return self._poles, poles, batch
        known = np.clip(np.vstack([cuts, poles, low, high]), low, high)
        sharp, blurred = self._search.zeros(batch, known, low, high)
        for found in (sharp, blurred):
            if len(found) > MOST_POLES:
                crowded = np.flatnonzero(np.isfinite(found[-1]))
                ledger.rule(slice(None), crowded, Status.UNKNOWN, "it has too many poles")
                found[:, crowded] = np.nan
        names = [var(f"pole {index}") for index in range(len(sharp))]
        points = [*self._poles, *names, *[_BLURRED] * len(blurred)]
        batch = batch.including(dict(zip(names, sharp, strict=True)))
        return points, np.vstack([poles, sharp, blurred]), batch

    def _to_follow(
        self, follower: Follower, ladder: Approach
    ) -> Iterator[tuple[Any, Sequence[Behaviour]]]:
        """The groups of items that need more than ordinary panels there."""
        for chosen, behaviours in ladder.place.cases(follower.batch[ladder.items]):
            kinds = {behaviour.kind for behaviour in behaviours}
            follower.note_divergence(ladder[chosen], behaviours)
            if ladder.outward:
                idle = kinds == {Kind.ZERO} and not self._may_last
            else:
                idle = kinds <= {Kind.ZERO, Kind.REGULAR}
                if Kind.UNDECIDED in kinds:
                    # A sliver has no room to measure in: an ordinary panel settles, or fails.
                    chosen = chosen[
                        ladder.start[chosen] > _ROOM_TO_MEASURE * abs(ladder.anchor[chosen])
                    ]
            if not idle and len(chosen):
                yield chosen, behaviours

    def _outward(self, follower: Follower, edges: Floats, low: Floats, high: Floats) -> Panels:
        panels = (Runs if self.counted else Panels).of([], [], [])
        fading: dict[int, tuple[Approach, Sequence[Behaviour]]] = {}
        for side, end, ordered in ((-1, low, edges), (1, high, edges[::-1])):
            items = np.flatnonzero((end == side * np.inf) & (low < high))
            if not len(items):
                continue
            anchor = ordered[0, items]
            gaps = abs(ordered[:, items] - anchor)
            start = np.where(gaps > 1e-13 * abs(anchor), gaps, np.inf).min(axis=0) / 8
            start = np.where(start < np.inf, start, np.maximum(abs(anchor), 1) / 8)
            if self.counted:
                anchor, start = anchor - (side < 0), 2 ** np.ceil(np.log2(np.maximum(start, 4)))
            ladder = Approach(self._place(None, side), items, anchor, start, self.counted)
            for chosen, behaviours in self._to_follow(follower, ladder):
                follower.ledger.tails[int(side > 0), items[chosen]] = True
                if side not in fading and all(each.kind is Kind.FADING for each in behaviours):
                    fading[side] = ladder[chosen], behaviours
                else:
                    panels += follower.follow(ladder[chosen], behaviours)
        if len(fading) == 2 and fading[-1][1] == fading[1][1]:
            return panels + follower.follow(fading[-1][0].with_upper(fading[1][0]), fading[1][1])
        return sum((follower.follow(*each) for each in fading.values()), panels)

    def _runs(self, job: _Job, ledger: Ledger) -> Panels:
        batch, low, high = job.batch, np.ceil(job.low), np.floor(job.high) + 1
        breaks = np.round(np.vstack([job.breaks, batch.table(self._pole_places)]))
        # Short runs around a break are summed term by term; guides need only be roughly right.
        cuts = np.vstack([breaks - 1, breaks + 2, np.round(job.guides)])
        edges = sorted_within(np.vstack([cuts, low, high]), low, high)
        follower = Follower(job.source, batch, ledger, job.rtol, self._phases)
        runs = self._outward(follower, edges, low, high)
        # The cuts may go only where no polynomial will stand for the terms between them.
        edges[1:] = np.where(edges[-1] - edges[0] < SHORTEST_RULE, edges[-1], edges[1:])
        return runs + Runs.covering(np.arange(batch.count), edges[:-1], edges[1:])

    def _concluded(self, ledger: Ledger, totals: Totals | None, rtol: float) -> Integrals:
        shape = ledger.doubt.shape
        top = totals.top.copy() if totals else np.full(shape, LEAST_LOG)
        for items, heights, _ in ledger.parts:
            top[:, items] = np.fmax(top[:, items], np.where(heights < np.inf, heights, np.nan))
        value, error, size, noise = np.zeros((4, *shape))
        if totals:
            sums = np.array([totals.value, totals.error, totals.size, totals.noise])
            value, error, size, noise = sums * np.exp(totals.top - top)
            self._note_trouble(ledger, totals)
        for items, heights, signs in ledger.parts:
            beyond = np.nan_to_num(np.exp(heights - top[:, items]))
            value[:, items] += np.nan_to_num(signs) * beyond
            size[:, items] += beyond
        error = error + np.exp(ledger.doubt - top)
        # So far out, a float cannot hold the digits of a logarithm: only a bound is known.
        highest, bound = np.maximum(top, ledger.doubt), top[0] * self._has_mass - VANISHING
        faint = (highest < bound) & (highest > LEAST_LOG)
        # Every value was 0, and only a bound is known of a sum's tail, or of a remote one.
        unseen = (top == LEAST_LOG) & (ledger.doubt > LEAST_LOG) & (ledger.doubt < np.inf)
        unseen &= ~faint & (self.counted | (ledger.doubt < -_FLOAT_RANGE))
        unseen[0] &= not self._has_mass
        error[faint | unseen] = 0
        self._refuse_loose(ledger, error, size, noise, rtol)
        top, error[unseen] = np.where(unseen, ledger.doubt, top), 1
        top = np.where(faint, bound + _PRUNED, top)
        value[faint], error[faint], size[faint], noise[faint] = 0, 1, 1, 0
        top = np.where(ledger.verdicts.status == Status.FINITE, top, np.minimum(top, top[0]))
        scale = top.max(axis=0)
        if self._has_mass:
            # However large an expectation is, the mass must not underflow beside it.
            scale = np.where(top[0] > LEAST_LOG, np.minimum(scale, top[0] + _FLOAT_RANGE), scale)
            factor, item = np.nonzero(top - scale > _FLOAT_RANGE)
            ledger.rule(factor, item, Status.UNKNOWN, TOO_LARGE)
        shrink = np.exp(top - scale)
        error = error + noise + (_ROUNDING + 2.0**-52 * np.minimum(abs(top), 1e15)) * size
        return replace(
            ledger.verdicts,
            log_scale=scale,
            values=value * shrink,
            errors=error * shrink,
            sizes=size * shrink,
            method="summation" if self.counted else "quadrature",
        ).settled()

    def _refuse_loose(
        self, ledger: Ledger, error: Floats, size: Floats, noise: Floats, rtol: float
    ) -> None:
        def refuse(chosen: Any, reason: str) -> None:
            factor, item = np.nonzero(chosen & (ledger.verdicts.status == Status.FINITE))
            if len(item):
                ledger.rule(factor, item, Status.UNKNOWN, reason)

        loose = ~(error <= max(_LOOSEST, 10 * rtol) * size + 10 * noise)
        lost = np.isfinite(ledger.slivers) & (loose | ~size.any(axis=0))
        if lost.any():
            place = f"{self.x} = {ledger.slivers[lost.any(axis=0)][0]:.6g}"
            refuse(lost, f"a feature at {place} is narrower than the step between two floats")
        if loose.any():
            what = "sum" if self.counted else "quadrature"
            reason = f"the {what} over {self.x} did not settle to six digits"
            if self.features.rough:
                reason += "; the integrand oscillates or jumps too often"
            refuse(loose, reason)
        if self._has_mass:
            # Noise excuses an error, but a weight that is all noise cannot even show convergence.
            swamped = (noise[0] > size[0]) & (size[0] > 0) & ledger.verdicts.measured[0]
            refuse(swamped, f"the errors of its weight exceed its values, over {self.x}")

    def _note_trouble(self, ledger: Ledger, totals: Totals) -> None:
        finite = ledger.verdicts.status == Status.FINITE
        for found, status, word in (
            (totals.infinite > 0, totals.infinite, "infinite"),
            (totals.undefined & finite, np.full(finite.shape, Status.UNKNOWN), "undefined"),
        ):
            factor, item = np.nonzero(found)
            if len(item):
                place = f"{self.x} = {totals.trouble[factor[0], item[0]]:.6g}"
                reason = f"the integrand is {word} {'at' if self.counted else 'around'} {place}"
                ledger.rule(factor, item, status[factor, item], reason)


def _doubt(slivers: Slivers, source: Probed, ledger: Ledger, top: Floats) -> None:
    """No panel can hold a sliver, so what it may hold counts as error."""
    items, places, widths, is_window = slivers
    sample = source.sample(items, places, _WITHIN_A_SLIVER * widths, None)
    for j, (scale, value) in enumerate(zip(sample.scales, sample.values, strict=True)):
        logs = sample.weight + (0 if scale is None else scale) + np.log(3 * widths * abs(value))
        logs = np.where(logs < np.inf, logs, -np.inf).max(axis=0)
        np.logaddexp.at(ledger.doubt[j], items, logs)
        # A window may not even be open at any float.
        telling = (logs > top[j, items] - _PRUNED) | (is_window & (top[j, items] == LEAST_LOG))
        ledger.slivers[items[telling]] = places[telling]


def _doubt_breaks(items: Indices, ends: Floats, source: Probed, ledger: Ledger) -> None:
    """Where a break is known only to lie between two `ends`, its jump may count on either side."""
    sample = source.sample(items, ends[0], ends - ends[0], None)
    # The weight jumps only if it holds the computed function.
    weight = sample.weight if source.costly else sample.weight.max(axis=0, keepdims=True)
    for j, (scale, value) in enumerate(zip(sample.scales, sample.values, strict=True)):
        logs = weight + (0 if scale is None else scale)
        top = np.fmax(logs.max(axis=0), LEAST_LOG)
        heights = value * np.exp(logs - top)
        doubt = top + np.log(abs(heights[1] - heights[0]) * (ends[1] - ends[0]))
        np.logaddexp.at(ledger.doubt[j], items, np.where(doubt < np.inf, doubt, -np.inf))


def _cut_off(source: Probed, breaks: Floats, low: Floats, high: Floats, places: Floats) -> Floats:
    """How far places are from the range; or where the weight is 0, from the nearest break."""
    gaps = np.fmax(np.fmax(low - places, places - high), 0)
    if isinstance(source, BoundIntegrand) and source.integrand.has_gaps and not source.costly:
        is_idle = source.log_weight(np.arange(len(low)), np.zeros(len(low)), places) == -np.inf
        nearest = np.fmin.reduce(abs(breaks[:, None] - places), initial=np.inf)
        gaps = np.fmax(gaps, np.where(is_idle, nearest, 0))
    return np.where(gaps < np.inf, gaps, 0)
