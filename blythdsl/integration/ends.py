"""Following an integrand toward an end or a pole: its verdict, where to stop, and what is left.

The integrand is sampled on a ladder of distances. At each rung, the integral beyond it is estimated
with an error (`numerics.tails`). The panels stop at a rung where that error is small enough, and no
switch changes sign farther out. If there is none, a longer ladder or a longer series is tried.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from blythdsl.integration.behaviour import Behaviour, Kind, Place, approach, manner
from blythdsl.integration.integrand import Batch, BoundIntegrand
from blythdsl.integration.phases import OTHER_DISTANCES, Phase
from blythdsl.numerics import tails
from blythdsl.numerics.arrays import LEAST_LOG, Flags, Floats, Indices, ordered
from blythdsl.numerics.panels import Panels, Runs
from blythdsl.numerics.quadrature import NEGLIGIBLE
from blythdsl.numerics.sampling import Source
from blythdsl.objects.integrals import Integrals, Status

# The distance of each rung from the anchor doubles, or halves, this many times.
_DOUBLINGS = np.array([0, 1, 3, 6, 10, 16, 23, 33, 46, 65, 92, 130, 185, 260, 370, 520, 740])
# Numbers of rungs, which reach to 2^10, 2^16, 2^92 and 2^260 times the first distance.
_FIRST_LOOK, _SECOND_LOOK, _USUAL, _FARTHEST_MEASURED = 5, 6, 11, 14
_PANEL_EDGES = np.array([0, 2, 3, 4, 6, 8, *range(10, len(_DOUBLINGS))])[:, None]
_LAST_PLAIN_RUNG = 3
# A function with no formula sees only anchor + offset, which keeps five digits of this share.
_NEAREST_SEEN = 1e-11
# In logs. With no series, a short ladder will do only if its last two rungs have collapsed, or
# its last has gone. After one fall, a likelihood may rest on a ridge.
_COLLAPSED, _GONE = 100, 5000


class Probed(Source, Protocol):
    costly: bool
    """Whether even the weight is too dear to sample more than is needed."""
    opaque: bool
    """Whether some part of it has no formula."""


@dataclass
class Ledger:
    """What the ends add to a batch of integrals. `doubt` is the log of their own error."""

    verdicts: Integrals
    parts: list[tuple[Indices, Floats, Floats]]
    doubt: Floats
    nonnegative: Any
    slivers: Floats
    """For each item, NaN or the place of a feature that is narrower than a float's step."""
    tails: Any
    """For the lower and the upper end of each item, whether the panels stop short of infinity."""

    @classmethod
    def blank(cls, nonnegative: Sequence[bool], count: int) -> Ledger:
        verdicts = Integrals.zeros(len(nonnegative), count)
        doubt = np.full(verdicts.values.shape, -np.inf)
        slivers, tails = np.full(count, np.nan), np.zeros((2, count), bool)
        return cls(verdicts, [], doubt, np.array(nonnegative), slivers, tails)

    def rule(self, factor: Any, items: Any, status: Any, reason: str) -> None:
        verdicts = self.verdicts
        before = verdicts.status[factor, items]
        after = before | np.asarray(status, np.int8)
        # What is never negative is infinite once any part of it is, whatever the rest may be.
        either = (before == Status.PLUS_INFINITY) | (status == Status.PLUS_INFINITY)
        signed = (
            self.nonnegative[factor, None]
            if isinstance(factor, slice)
            else self.nonnegative[factor]
        )
        after = np.where(either & signed, Status.PLUS_INFINITY, after)
        earlier = verdicts.reasons[factor, items]
        both = np.where((after == Status.UNDEFINED) & (before != 0), earlier + "; and ", "")
        verdicts.reasons[factor, items] = np.where(after != before, both + reason, earlier)
        verdicts.status[factor, items] = after


@dataclass(frozen=True)
class Approach:
    """For some items, the points `anchor + side * distance` that lead to a place."""

    place: Place
    items: Indices
    anchor: Floats
    start: Floats
    counted: bool
    upward: Flags | None = None
    """Only where it leads to both infinite ends: which of the items go to the upper one."""

    def __getitem__(self, chosen: Indices) -> Approach:
        parts = (self.items[chosen], self.anchor[chosen], self.start[chosen], self.counted)
        return Approach(self.place, *parts, None if self.upward is None else self.upward[chosen])

    def with_upper(self, upper: Approach) -> Approach:
        """Both ends in one climb. That serves where the integrand fades, and so needs no series."""
        items = np.append(self.items, upper.items)
        anchor, start = np.append(self.anchor, upper.anchor), np.append(self.start, upper.start)
        upward = np.arange(len(items)) >= len(self.items)
        return Approach(self.place, items, anchor, start, self.counted, upward)

    @property
    def side(self) -> Any:
        return self.place.side if self.upward is None else 2 * self.upward - 1

    @property
    def outward(self) -> bool:
        return self.place.point is None

    def distances(self, rungs: Any) -> Floats:
        doublings = _DOUBLINGS[rungs] * (1.0 if self.outward else -1.0)
        distances: Floats = self.start * 2.0**doublings
        return distances

    def panels(self, stop: Indices) -> Panels:
        """What covers the ladder from its start to the rung `stop`."""
        side = self.side
        if self.counted:
            doublings = np.minimum(
                np.arange(-1, _DOUBLINGS[stop].max() + 1)[:, None], _DOUBLINGS[stop]
            )
            edges = self.anchor + (side < 0) + side * self.start * 2.0**doublings * (doublings >= 0)
            return Runs.covering(self.items, *ordered(edges[:-1], edges[1:]))
        first = np.minimum(stop, _LAST_PLAIN_RUNG if self.outward else 0)
        edges = np.log(self.distances(np.clip(_PANEL_EDGES, first, stop)))
        low, high = ordered(edges[:-1], edges[1:])
        mapped = Panels.of(self.items, low, high, self.anchor, side)
        if not self.outward:
            return mapped
        reach = self.anchor + side * self.distances(first)
        return mapped + Panels.of(self.items, *ordered(self.anchor, reach))

    def point(self, index: int) -> float:
        return np.nan if self.outward else float(self.anchor[index])


class Follower:
    """Climbs ladders for one batch, and enters what it finds in the ledger."""

    def __init__(
        self,
        source: Probed,
        batch: Batch,
        ledger: Ledger,
        rtol: float,
        phases: Sequence[Phase] | None,
    ) -> None:
        """`phases` is None for an integrand that oscillates and has no formula."""
        self.source, self.batch, self.ledger = source, batch, ledger
        self._phases = [
            (BoundIntegrand(phase.integrand, batch), phase.bound_only) for phase in phases or ()
        ]
        self._multiples = OTHER_DISTANCES if phases is None else ()
        self.goal = np.log(max(rtol / 100, 1e-14))

    def note_divergence(self, ladder: Approach, behaviours: Sequence[Behaviour]) -> None:
        for j, behaviour in enumerate(behaviours):
            if behaviour.kind is Kind.DIVERGENT:
                powers = None
                if not behaviour.terms[0][0].exponent:
                    numbers = behaviour.numbers(self.batch[ladder.items[:1]])[1][0]
                    powers = [float(power[0]) for power in numbers[1:]]
                how = manner(ladder.place.x, ladder.point(0), ladder.place.side, powers)
                self._diverges(j, ladder, behaviour.sign, how, "")

    def _diverges(self, factor: int, ladder: Approach, sign: int, how: str, basis: str) -> None:
        subject = "the terms go" if ladder.counted else "the integrand goes"
        reason = f"{subject} {how}{'' if sign > 0 else ', below zero'}{basis}"
        status = Status.PLUS_INFINITY if sign > 0 else Status.MINUS_INFINITY
        self.ledger.rule(factor, ladder.items, status, reason)

    def follow(self, ladder: Approach, behaviours: Sequence[Behaviour]) -> Panels:
        """The panels that reach far enough along the ladder; the rest goes into the ledger."""
        kinds = {behaviour.kind for behaviour in behaviours}
        brief = self.source.costly or all(each.collapses for each in behaviours)
        # A geometric tail often just misses the first look. Remote counts are the dearest, and
        # remote inner integrals may be all rounding.
        is_dear = ladder.counted or (ladder.outward and not ladder.place.derivable)
        looks = [_FIRST_LOOK] * brief + [_SECOND_LOOK] * (self.source.costly and is_dear)
        attempts = [(length, False) for length in (*looks, _USUAL)]
        if Kind.UNDECIDED in kinds:
            attempts.append((_FARTHEST_MEASURED, False))
            # What still rises there, but must turn, has a scale that is more remote.
            attempts += [(len(_DOUBLINGS), False)] * any(each.converges for each in behaviours)
        else:
            attempts += [(_USUAL, True)] * (Kind.POWER in kinds) + [(len(_DOUBLINGS), True)]
        panels = (Runs if ladder.counted else Panels).of([], [], [])
        for attempt, (length, deep) in enumerate(attempts, 1):
            groups: Any = [(np.arange(len(ladder.items)), behaviours)]
            if deep and Kind.POWER in kinds:
                groups = ladder.place.cases(self.batch[ladder.items], deep=True)
            unsettled = []
            for chosen, found in groups:
                known = [
                    new if new.kind is old.kind else old
                    for old, new in zip(behaviours, found, strict=True)
                ]
                done, more = self._climb(ladder[chosen], known, length, attempt == len(attempts))
                unsettled.append(chosen[~done])
                panels += more
            ladder = ladder[np.concatenate(unsettled)]
            if not len(ladder.items):
                break
        return panels

    def _rungs(
        self, source: Probed, ladder: Approach, length: int
    ) -> tuple[list[tails.Rungs], Any, Floats]:
        """Each factor along the ladder; the rungs that it is too soon to stop at; log distances."""
        distances = ladder.distances(np.arange(length)[:, None])
        distances = np.ceil(distances) if ladder.counted else distances
        usable = (distances > 1e-300) & (distances < 1e300)
        if not ladder.outward and self.source.opaque:
            usable &= distances > _NEAREST_SEEN * abs(ladder.anchor)
        distances = np.where(usable, distances, ladder.start)
        item, anchor = np.tile(ladder.items, length), np.tile(ladder.anchor, length)
        sample = source.sample(item, anchor, (ladder.side * distances).reshape(1, -1), None)

        def shaped(values: Floats) -> Floats:
            return values.reshape(distances.shape)

        spans = np.log(distances)
        weight = np.where(usable, shaped(sample.weight) + spans, np.nan)
        found = []
        for scale, value, noise in zip(sample.scales, sample.values, sample.noise, strict=True):
            logs = weight if scale is None else weight + shaped(scale)
            size, error = abs(shaped(value)), np.fmax(shaped(noise), 0)
            error[(error == np.inf) & (size < np.inf)] = np.nan
            height, ceiling = (
                np.where((logs == -np.inf) | ((top == 0) & usable), -np.inf, logs + np.log(top))
                for top in (size, size + error)
            )
            direction = spans if ladder.outward else -spans
            found.append(tails.Rungs(direction, height, np.sign(shaped(value)), ceiling))
        return found, _restless([shaped(s) for s in sample.switches], weight), spans

    def _other_phases(self, ladder: Approach, length: int) -> list[tuple[list[tails.Rungs], bool]]:
        """Each factor's rungs in other phases of an oscillation, and if they are only a bound."""
        frozen = [(self._rungs(each, ladder, length)[0], bound) for each, bound in self._phases]
        if self._multiples:
            beside = (replace(ladder, start=ladder.start * each) for each in self._multiples)
            found = [self._rungs(self.source, each, length)[0] for each in beside]
            frozen.append(([tails.highest(each) for each in zip(*found, strict=True)], False))
        return frozen

    def _climb(
        self, ladder: Approach, behaviours: Sequence[Behaviour], length: int, last: bool
    ) -> tuple[Any, Panels]:
        all_rungs, restless, spans = self._rungs(self.source, ladder, length)
        frozen = self._other_phases(ladder, length)
        columns = np.arange(len(ladder.items))
        remainders: dict[int, tails.Remainder] = {}
        trends: dict[int, tails.Trend] = {}
        score = np.where(restless, np.inf, -np.inf)
        sure = np.ones(len(columns), bool)
        for j, (behaviour, rungs) in enumerate(zip(behaviours, all_rungs, strict=True)):
            if behaviour.kind is Kind.DIVERGENT:
                continue
            has_series = behaviour.kind in (Kind.POWER, Kind.REGULAR)
            if has_series:
                # The series is not zero, so a zero is rounding's doing.
                rungs = rungs.while_clear(zeros_are_clear=False)
            remainder = self._remainder(ladder, behaviour, rungs, spans)
            sizes = np.fmax(
                rungs.ceiling, np.where(remainder.error < np.inf, remainder.height, np.nan)
            )
            for its_rungs, bound_only in frozen:
                if behaviour.kind is not Kind.ZERO and not (has_series and bound_only):
                    phase = its_rungs[j].filled_from(rungs)
                    error = self._remainder(ladder, behaviour, phase, spans).error
                    remainder = replace(remainder, error=np.maximum(remainder.error, error))
                    sizes = np.fmax(sizes, phase.ceiling)
            remainders[j] = remainder
            reference = np.fmax(np.fmax.reduce(sizes, axis=0), LEAST_LOG)
            must_reach = self.batch.is_for_nodes and ladder.outward
            left = np.fmax(remainder.error, remainder.height) if must_reach else remainder.error
            mine = np.where(remainder.error < np.inf, left - reference, np.inf)
            if behaviour.kind is Kind.UNDECIDED:
                place = ladder.place
                trend = tails.trend(rungs, place.oscillates(j), not place.derivable)
                diverges = trend.diverges & (not behaviour.converges)
                trends[j] = trend = replace(trend, diverges=diverges)
                mine = np.where(trend.converges, mine, -np.inf)
                sure &= trend.converges
                if length <= _SECOND_LOOK:
                    before, last_fall = reference - rungs.ceiling[-2:]
                    # By the second look even a lognormal tail collapses, and may yet be outgrown.
                    least = _COLLAPSED if ladder.counted or length < _SECOND_LOOK else _GONE
                    sure &= ~(np.minimum(before, last_fall) < least) | (last_fall > _GONE)
            mine[:, self.ledger.verdicts.status[j, ladder.items] == Status.UNKNOWN] = -np.inf
            hopeless = (mine == np.inf).all(axis=0)
            sure &= ~hopeless
            score = np.maximum(score, np.where(hopeless, -np.inf, mine))
        stop = np.maximum(score, self.goal).argmin(axis=0)
        done = (sure & (score[stop, columns] <= self.goal)) | last
        chosen = np.flatnonzero(done)
        if not len(chosen):
            return done, (Runs if ladder.counted else Panels).of([], [], [])
        for j in remainders:
            lost = np.flatnonzero(done & np.isnan(all_rungs[j].height[:2]).all(axis=0))
            if len(lost):
                side = int(np.broadcast_to(ladder.side, done.shape)[lost[0]])
                where = approach(ladder.place.x, ladder.point(lost[0]), side)
                reason = f"the integrand is undefined {where}"
                self.ledger.rule(j, ladder.items[lost], Status.UNKNOWN, reason)
        self._enter(ladder[chosen], remainders, (stop[chosen], chosen), restless)
        for j, trend in trends.items():
            self._enter_trend(j, ladder, trend, done, behaviours[j].reason)
        return done, ladder[chosen].panels(stop[chosen])

    def _remainder(
        self, ladder: Approach, behaviour: Behaviour, rungs: tails.Rungs, spans: Floats
    ) -> tails.Remainder:
        remainder = tails.fading(rungs)
        if behaviour.kind is Kind.FADING and (clear := rungs.while_clear()) is not rungs:
            remainder = remainder.or_better(tails.fading(clear))
        if behaviour.kind in (Kind.ZERO, Kind.FADING):
            return remainder
        if ladder.outward:
            # Powers are of |x|, not of the distance from the anchor.
            logs = np.log(ladder.place.side * ladder.anchor + np.exp(spans))
            change = logs - spans
            rungs = tails.Rungs(logs, rungs.height + change, rungs.sign, rungs.ceiling + change)
        if behaviour.terms:
            other = tails.from_series(rungs, *behaviour.numbers(self.batch[ladder.items]))
        else:
            other = tails.extrapolated(rungs)
        return remainder.or_better(tails.summed(other, rungs) if ladder.counted else other)

    def _enter(
        self, ladder: Approach, remainders: dict[int, tails.Remainder], at: Any, restless: Any
    ) -> None:
        heights = np.full((self.source.factors, len(ladder.items)), -np.inf)
        signs, errors = np.zeros_like(heights), heights.copy()
        for j, remainder in remainders.items():
            errors[j] = np.where(restless[at], np.inf, remainder.error[at])
            signs[j] = remainder.sign[at]
            heights[j] = remainder.height[at]
        self.ledger.parts.append((ladder.items, heights, signs))
        for doubt, more in zip(self.ledger.doubt, errors, strict=True):
            np.logaddexp.at(doubt, ladder.items, more)

    def _enter_trend(
        self, factor: int, ladder: Approach, trend: tails.Trend, done: Any, why: str
    ) -> None:
        self.ledger.verdicts.measured[factor, ladder.items[done]] = True
        diverges = trend.diverges & ladder.place.keeps_sign(factor)
        for sign in (1, -1):
            chosen = np.flatnonzero(done & diverges & (trend.sign == sign))
            if len(chosen):
                first, slope = ladder[chosen], float(trend.slope[chosen[0]])
                at = (first.place.x, first.point(0), first.place.side)
                how = manner(*at, [round(slope, 6), 0, 0] if slope < 50 else None)
                if not np.isfinite(slope):
                    how = f"to infinite values {approach(*at)}"
                self._diverges(factor, first, sign, how, " (numerical evidence)")
        chosen = np.flatnonzero(done & ~trend.converges & ~diverges)
        if len(chosen):
            where = approach(ladder.place.x, ladder.point(chosen[0]), ladder.place.side)
            reason = f"whether it converges {where} could not be settled{why and ': '}{why}"
            self.ledger.rule(factor, ladder.items[chosen], Status.UNKNOWN, reason)


def _restless(switches: Sequence[Floats], weight: Floats) -> Any:
    """The rungs beyond which a switch may yet change sign, where that would matter."""
    stirring = np.zeros(weight.shape, bool)
    for switch in switches:
        steps = np.diff(abs(switch), axis=0)
        stirring[:-1] |= switch[:-1] * switch[1:] < 0
        stirring[1:-1] |= (steps[:-1] < -1e-9 * abs(switch[1:-1])) & (steps[1:] > 0)
    stirring &= (weight == -np.inf) | (weight > np.fmax.reduce(weight, axis=0) - NEGLIGIBLE)
    return np.logical_or.accumulate(stirring[::-1], axis=0)[::-1]
