"""The action that minimises a posterior integral, for a loss with no special form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.formula import ZERO
from blythdsl.numerics import Flags, Indices
from blythdsl.objects import Product
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.analysis.losses import NUDGE
from blythdsl_risks.analysis.minimisers import TIE
from blythdsl_risks.bayes.branching import ActionRanges, BranchAndBound
from blythdsl_risks.bayes.descent import Descent, Starts
from blythdsl_risks.bayes.minima import NARROW, Minima, SearchStatus
from blythdsl_risks.bayes.posteriors import NO_DIGITS, Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss

# One standard deviation either side of the middle, were the posterior normal.
_BODY = np.array([0.16, 0.84])
# An action's neighbours lie these shares of the posterior's spread away.
_NEIGHBOURS = np.array([-1e-2, -1e-4, 1e-4, 1e-2])
# Farther than this many spreads from the posterior, rounding may leave an integral no digits.
_NEAR = 4.0**6
# A loss with a smaller error is ranked by its value, so that no doubt shifts a rule's jumps.
# A periodic loss is not: its dips tie exactly.
_TRUSTED = 1e-11
# Losses below this share of the posterior's mass are no longer kept apart.
_UNDERFLOW = 1e-250
# One loss beats another only by this many times their errors, which are estimates and not bounds.
_CLEARLY = 4


class ActionSearch(Descent):
    """A descent from the right starts: any under a convex loss, and else all that bounds leave."""

    def __init__(self, form: ScalarLoss, posteriors: Posteriors) -> None:
        super().__init__(form, posteriors)
        self.count = len(posteriors)
        middle = form.target(self.nodes.quantiles([form.level]))[:, 0]
        spread = np.ptp(form.target(self.nodes.quantiles(_BODY)), axis=1) / 2
        self._middle = middle = self._interior(middle, spread, form.closed)
        self._step = np.where(spread > 0, spread, 1e-3 * abs(middle) + (middle == 0))
        if form.whole:
            self._step = np.ceil(self._step)

    def best(self) -> Minima:
        best = self._local() if self.form.unimodal else self._global()
        best.refuse(self.nodes.empty, SearchStatus.IMPOSSIBLE)
        if self.form.whole:
            self._check_steps(best)
        best.refuse(
            (self.unsure != "") & (best.status != SearchStatus.FOUND),
            SearchStatus.UNSURE,
            self.unsure,
        )
        return best

    def _check_steps(self, best: Minima) -> None:
        """A whole action stands if the loss clearly falls to it and rises from it, or ties.

        In a tie the first is taken. Otherwise the error reaches to where the slope has a sign.
        """
        items = np.flatnonzero(best.status == SearchStatus.FOUND)
        at, (low, high) = best.at[items] + [[-1], [0]], self.form.bounds
        inside, item = (low <= at) & (at < high), np.tile(items, (2, 1))
        slopes, errors = np.zeros((2, *at.shape))
        slopes[inside], errors[inside] = self.slopes(at[inside], item[inside], at[inside])
        unclear = (slopes * [[-1], [1]] < errors) & np.isfinite(slopes)
        rows = np.flatnonzero(unclear.any(axis=0))
        items, unclear, slopes = items[rows], unclear[:, rows], slopes[:, rows]
        doubt = np.where(unclear, errors[:, rows] + abs(slopes), 0).max(axis=0)
        loss = self.losses(best.at[items], items)[0]
        is_tie = doubt <= np.fmax(NARROW * (slopes[1] - slopes[0]), TIE * abs(loss))
        best.at[items[is_tie & unclear[0] & ~unclear[1]]] -= 1
        best.error[items[~is_tie]] = 1
        best.error[:] = self.confirmed(best)

    def _interior(self, at: Floats, spread: Floats, closed: tuple[bool, bool]) -> Floats:
        """A first action, off any open end of the domain."""
        low, high = self.form.bounds
        at = np.where(np.isnan(at), np.clip(0.0, low, high), at)
        inset = np.fmin(np.where(spread > 0, spread, 1.0), (high - low) / 2)
        at = np.where((at == low) & (not closed[0]), low + inset, at)
        return np.where((at == high) & (not closed[1]), high - inset, at)

    def _local(self) -> Minima:
        """Under a convex loss, downhill from any action of finite loss."""
        best, items = Minima.none(self.count, SearchStatus.INFINITE), np.arange(self.count)
        middle, values = self._middle, self.losses(self._middle, items)[0]
        stuck = (values == np.inf) & np.isin(middle, self.form.bounds) & (not self.form.whole)
        if stuck.any():
            # A loss such as log regret is infinite at a closed end, and finite inside.
            middle = np.where(stuck, self._interior(middle, self._step, (False, False)), middle)
            values[stuck] = self.losses(middle[stuck], items[stuck])[0]
        finite = np.isfinite(values)
        starts = Starts(items[finite], middle[finite], self._step[finite])
        best.put(finite, self.descend(starts, np.ones(finite.sum(), bool)))
        self._recover(best, items[~finite])
        best.refuse(values == -np.inf, SearchStatus.UNBOUNDED)
        return best

    def _recover(self, best: Minima, lost: Indices) -> None:
        """With an improper posterior, the loss may be finite only at its limit towards an end."""
        if not len(lost):
            return
        limits = np.r_[self.form.anchored(self.posteriors.ends()).ravel(), self.form.bounds]
        item, at = self._distinct(lost, np.tile(np.r_[limits, -1, 0, 1], (len(lost), 1)))
        values = self.losses(at, item)[0]
        rows = _lowest(item, values)
        starts = Starts(item[rows], at[rows], self._step[item[rows]])
        best.put(starts.item, self.descend(starts, ~self.alone(starts.at, starts.item)))
        best.refuse(item[values == -np.inf], SearchStatus.UNBOUNDED)

    def _global(self) -> Minima:
        """The least of the ends of the stretches that bounds leave, and of the dips in them."""
        self.scale = self.nodes.log_mass.copy()
        branching = BranchAndBound(
            self.form, self.posteriors, self.nodes, self._middle, self._step, self._ceiling
        )
        branching.trouble[self.posteriors.blurred()] = NO_DIGITS
        left = branching.run(np.flatnonzero(~self.nodes.empty & (branching.trouble == "")))
        item, at, sides = _ends_of(left)
        values, errors = self.losses(at, item)
        finite = np.isfinite(values)
        # The end of a stretch beside a break stands for the limit there.
        shared = np.bincount(sides.ravel(), minlength=len(at)) > 1
        single = np.isin(np.arange(len(at)), sides[0, left.low == left.high])
        margin = ~shared * (not self.form.whole) * 2 * NUDGE * (abs(at) + self._step[item])
        margin[np.isin(at, self.form.bounds)] = 0
        outermost = (at == branching.ends[0, item]) | (at == branching.ends[1, item])
        passing = (shared & ~single) | (outermost & ~np.isin(at, self.form.bounds))
        dips = self._dips(left[finite[sides].all(axis=0)])
        ends = Minima.found(at, margin).taken(finite)
        best = self._least(
            item[finite], ends, np.array([values, errors])[:, finite], passing[finite], dips
        )
        self._recover(best, np.setdiff1d(np.flatnonzero(branching.trouble == ""), item[finite]))
        best.refuse(item[values == -np.inf], SearchStatus.UNBOUNDED)
        near = abs(at - self._middle[item]) < _NEAR * self._step[item]
        rows = np.flatnonzero(np.isnan(values) & near)
        doubted = item[rows[branching.bounds.is_valued(item[rows], at[rows])]]
        best.refuse(doubted[self.unsure[doubted] != ""], SearchStatus.UNSURE)
        if self.posteriors.spread and not self.form.whole:
            top = np.full(self.count, -np.inf)
            np.fmax.at(top, item, values - errors)
            level = np.bincount(item, values + errors < top[item], self.count) == 0
            best.refuse(level & np.isfinite(top) & ~branching.dropped, SearchStatus.INDIFFERENT)
        remote = outermost & ~np.isin(at, self.form.bounds) & (not self.form.waves)
        self._refuse_ties(best, item[remote], at[remote], (values - errors)[remote])
        self.unsure = np.where(branching.trouble == "", self.unsure, branching.trouble)
        return best

    def _refuse_ties(self, best: Minima, item: Indices, remote: Floats, limits: Floats) -> None:
        """An action no better than the limit at an open end is only rounding, unless the loss is
        level out there, so that the limit is reached."""
        name = self.form.theta.value
        ranges = [Product(part.domains).box()[name] for part in self.posteriors.joint.components]
        boxes = {self.form.a.value: (remote, remote), name: (np.min(ranges), np.max(ranges))}
        level = enclose(self.form.loss, boxes).is_continuous
        level = level & (self.form.slope is not None and enclose(self.form.slope, boxes).is_zero)
        asked = (best.status[item] == SearchStatus.FOUND) & ~level
        item = item[asked]
        values, errors = self.losses(best.at[item], item)
        tied = item[(values + errors >= limits[asked]) | (abs(values) < _UNDERFLOW)]
        self.unsure[tied] = "its loss cannot be told from the limit at an end of the actions"
        best.refuse(tied, SearchStatus.UNSURE)

    def _dips(self, left: ActionRanges) -> tuple[Indices, Minima]:
        """The local minima of the stretches whose slope turns upward, with their items."""
        stepped = self.form.slope is ZERO and not self.form.whole and not self.posteriors.spread
        left = left[(left.high - left.low > self.form.whole) & (not stepped)]
        step = self._step[left.item]
        if self.form.whole:
            left = replace(left, high=left.high - 1)
        elif self.form.slope is None or self.form.jumps is None:
            # Differences must not reach across a break.
            step = np.minimum(step, left.high - left.low)
            left = replace(left, low=left.low + step / 128, high=left.high - step / 128)
        item, at, sides = _ends_of(left)
        steps = np.zeros(len(at))
        steps[sides] = step
        falling, rising = self.slopes(at, item, steps)[0][sides]
        rows = np.flatnonzero(
            (falling < 0) & ((rising > 0) | ((rising == 0) & self.form.shape.kinked))
        )
        starts = Starts(left.item[rows], left.high[rows], step[rows])
        found = Minima.found(*np.zeros((2, len(rows))))
        bracket = (each[rows] for each in (left.low, left.high, falling, rising))
        self.close_in(found, starts, np.arange(len(rows)), *bracket)
        return starts.item, found

    def _least(
        self,
        item: Indices,
        ends: Minima,
        losses: Floats,
        passing: Flags,
        dips: tuple[Indices, Minima],
    ) -> Minima:
        """Each item's best candidate. From one that is no dip or break, the way leads downhill."""
        item, found = np.r_[item, dips[0]], Minima.joined([ends, dips[1]])
        passing = np.r_[passing, np.zeros(len(dips[0]), bool)]
        values, errors = np.c_[losses, self.losses(dips[1].at, dips[0])]
        # In a tie, a dip or an exact break goes first, and then the action nearest the posterior.
        distance = abs(found.at - self._middle[item])
        handicap = 8 * passing + 4 * (found.error > 0) + distance / (distance + self._step[item])
        handicap[len(ends.at) :] -= 4 * (dips[1].error > 0)
        trusted = (errors <= _TRUSTED * abs(values)) & (not self.form.waves)
        doubt = np.where(trusted, 16 * EPSILON * abs(values), errors)
        rows = _lowest(item, values + (1 + handicap) * doubt)
        best = Minima.none(self.count, SearchStatus.INFINITE)
        best.put(item[rows], found.taken(rows))
        rows = rows[passing[rows]]
        starts = Starts(item[rows], found.at[rows], self._step[item[rows]] / 16)
        starts = replace(starts, step=np.ceil(starts.step)) if self.form.whole else starts
        lower = self.descend(starts, ~self.alone(starts.at, starts.item))
        reached, blur = self.losses(np.where(np.isnan(lower.at), starts.at, lower.at), starts.item)
        better = ~(reached - _CLEARLY * blur > (values + _CLEARLY * errors)[rows])
        best.put(starts.item[better], lower.taken(better))
        best.refuse(dips[0][dips[1].status == SearchStatus.UNSURE], SearchStatus.UNSURE)
        return best

    def confirm(self, best: Minima) -> None:
        """Check each action against its neighbours, and widen its error where the loss is level."""
        if self.form.unimodal and self.form.shape.kinked and self.posteriors.spread:
            best.error[:] = self.confirmed(best)
        items = np.flatnonzero(best.status == SearchStatus.FOUND)
        offsets = np.r_[0, _NEIGHBOURS][:, None] * self._step[items]
        offsets = np.sign(offsets) * np.ceil(abs(offsets)) if self.form.whole else offsets
        at = self.form.inside(best.at[items] + offsets)
        values, errors = (v.reshape(at.shape) for v in self.losses(at.ravel(), np.tile(items, 5)))
        allowed = (at != self.form.bounds[0]) | self.form.closed[0]
        allowed &= (at != self.form.bounds[1]) | self.form.closed[1]
        bar = values[0] - _CLEARLY * errors[0] - TIE * abs(values[0])
        bar[values[0] == np.inf] = np.inf
        beaten = items[((values + _CLEARLY * errors < bar) & allowed).any(axis=0)]
        best.detail[beaten] = "an action beside the one that the search found is better"
        best.refuse(beaten, SearchStatus.UNSURE)

    def _ceiling(self, at: Floats, item: Indices) -> Floats:
        values, errors = self.losses(at, item)
        return values + errors

    def _distinct(self, items: Indices, actions: Floats) -> tuple[Indices, Floats]:
        actions = np.sort(self.form.inside(actions), axis=1)
        keep = np.diff(actions, axis=1, prepend=-np.inf) > 0
        for end, closed in zip(self.form.bounds, self.form.closed, strict=True):
            keep &= closed | (actions != end)
        return np.broadcast_to(items[:, None], keep.shape)[keep], actions[keep]


def _lowest(item: Indices, values: Floats) -> Indices:
    """The row of each item's least value, if it has a finite one."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[np.lexsort((values[rows], item[rows]))]
    return rows[np.unique(item[rows], return_index=True)[1]]


def _ends_of(stretches: ActionRanges) -> tuple[Indices, Floats, Indices]:
    """The distinct ends with their items, and each stretch's two places among them."""
    ends = np.c_[np.tile(stretches.item, 2), np.r_[stretches.low, stretches.high]]
    distinct, which = np.unique(ends, axis=0, return_inverse=True)
    return distinct[:, 0].astype(np.intp), distinct[:, 1], which.reshape(2, -1)
