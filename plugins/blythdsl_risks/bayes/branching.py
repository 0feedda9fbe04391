"""Branch and bound over the actions, for a loss that is not proved convex.

A stretch of actions is dropped when a lower bound on its posterior loss exceeds the least seen.
Any other is cut: first at the kinks and jumps of the posterior loss, then at the actions that suit
each node of the posterior's quadrature, which lie densely in every mode. What remains is a list of
short, smooth stretches and single actions, for a local search.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis import Change, Switch, SwitchSearch, derivative, features_of
from blythdsl.formula import Formula, const, substitute, walk
from blythdsl.numerics import Indices
from blythdsl.objects.domains import Integers
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.losses import NUDGE
from blythdsl_risks.bayes.loss_bounds import LossBounds
from blythdsl_risks.bayes.posteriors import Posteriors
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.bayes.scalar_loss import ScalarLoss

# A stretch is cut at no more places than this at a time, so that bounds can drop most of them.
_CUTS = 7
# A panel has 21 nodes for a few widths of a mode, so every fourth is under a width from the next.
_STRIDE = 4
# A stretch with no node's action in it, and wider than the posterior, is quartered this often.
_QUARTERINGS = 2
# Spreads from the middle at which actions are tried: closely at first, and out to 1e12.
_OUTWARD = 4.0 ** np.array([0, 1, 2, 3, 4, 5, 6, 8, 11, 15, 20])
# Limits on effort. An item that meets one has no answer.
_MOST_STRETCHES, _MOST_ROUNDS, _MOST_STAIRCASES = 100_000, 60, 300


@dataclass(frozen=True, eq=False)
class ActionRanges:
    """Closed stretches of actions, each of one item; `spare` counts the quarterings left."""

    item: Indices
    low: Floats
    high: Floats
    spare: Indices

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: Any) -> ActionRanges:
        return ActionRanges(*(each[rows] for each in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[ActionRanges]) -> ActionRanges:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Breaks:
    """The actions at which the posterior loss has a kink or a jump, or a wave in it turns.

    The loss's own are there under every posterior. Those that move with the parameter are
    smoothed out by a density, and recur at each atom.
    """

    def __init__(self, form: ScalarLoss, posteriors: Posteriors) -> None:
        a, theta = form.a, form.theta
        listed = Switch.all_in(form.loss, along=a)
        listed += [Switch(wave * (2 / np.pi), Change.STAIRS) for wave in form.waves]
        moving = [switch for switch in listed if switch.gap.depends_on(theta)]
        listed = [switch for switch in listed if switch not in moving]
        atoms, self.trouble = posteriors.joint.atoms(), ""
        stairs = [switch for switch in moving if switch.change is Change.STAIRS]
        copied = moving if atoms.dtype == object else stairs
        if len(atoms) * len(copied) > _MOST_STAIRCASES:
            self.trouble = "the loss has a staircase at each of too many atoms of the prior"
            copied = []
        listed += [
            Switch(substitute(switch.gap, {theta: const(atom)}), switch.change)
            for switch in copied
            for atom in atoms.tolist()
        ]
        if any(isinstance(support, Integers) for support in posteriors.joint.supports):
            listed += self._at_counts(form)
        self._search = SwitchSearch(list(dict.fromkeys(listed)), a)
        self._listed = np.zeros(0)
        if len(atoms) and atoms.dtype != object:
            search = SwitchSearch([switch for switch in moving if switch not in stairs], a)
            found = search.run(*form.bounds, {theta.value: atoms})
            self._listed = np.unique(np.r_[found.at, form.anchored(atoms).ravel()])
            if not found.complete.all():
                self.trouble = "the jumps of the loss could not all be located"

    def _at_counts(self, form: ScalarLoss) -> list[Switch]:
        """Where a break of the loss, as a place for the parameter, passes a whole number."""
        parts = [n for n in walk(form.loss) if n.depends_on(form.a) and n.depends_on(form.theta)]
        found = features_of(const(1), parts[-1:], form.theta)
        if not form.shape.continuous and any(gap.depends_on(form.a) for gap in found.switches):
            self.trouble = "the jumps of the loss have no closed form, and recur at every count"

        def is_even(place: Formula) -> bool:
            """Whether it stands alike among the counts at every whole action."""
            speed = derivative(place, form.a)
            return form.whole and speed is not None and speed.is_constant and speed.value % 1 == 0

        places = [*found.breaks, *(() if form.whole else found.centres)]
        return [Switch(p, Change.STAIRS) for p in places if p.depends_on(form.a) and not is_even(p)]

    def within(self, low: Floats, high: Floats) -> tuple[Floats, Any]:
        """A row of a few breaks for each stretch, padded with NaN; and which have too many."""
        found = self._search.run(low, high, most=_CUTS)
        first, last = (
            np.searchsorted(self._listed, low),
            np.searchsorted(self._listed, high, "right"),
        )
        own = np.searchsorted(found.item, np.arange(len(low) + 1))
        table = np.c_[_spaced(self._listed, first, last), _spaced(found.at, own[:-1], own[1:])]
        return table, ~found.complete


def _spaced(values: Floats, first: Indices, last: Indices) -> Floats:
    """A row of up to `_CUTS` values, evenly from each slice, padded with NaN."""
    counts = (last - first)[:, None]
    ranks = np.arange(_CUTS)
    picks = np.where(counts > _CUTS, (ranks + 1) * counts // (_CUTS + 1), ranks)
    padded: Floats = np.r_[values, np.nan][np.where(picks < counts, first[:, None] + picks, -1)]
    return padded


class BranchAndBound:
    """`ceiling(actions, items)` bounds the integrals from above, as shares of the mass."""

    def __init__(
        self,
        form: ScalarLoss,
        posteriors: Posteriors,
        nodes: QuadratureNodes,
        middle: Floats,
        step: Floats,
        ceiling: Callable[[Floats, Indices], Floats],
    ) -> None:
        self.form, self.middle, self.step, self.ceiling = form, middle, step, ceiling
        self.bounds = LossBounds(form, posteriors, nodes)
        self.breaks = posteriors.joint.cached(form, lambda: Breaks(form, posteriors))
        self.trouble = np.full(len(middle), self.breaks.trouble, object)
        self.dropped = np.zeros(len(middle), bool)
        likely = form.anchored(nodes.places[:, :: 1 if nodes.places.dtype == object else _STRIDE])
        self._per_node = likely.shape[-1]
        guides = self._guides_from(likely.reshape(len(middle), -1))
        self.ends = np.array([np.fmin.reduce(guides, 1), np.fmax.reduce(guides, 1)])
        # Complex numbers sort by their real parts first: here by item, and then by action.
        self._guides = (np.arange(len(middle))[:, None] + 1j * guides)[np.isfinite(guides)]

    def _guides_from(self, likely: Floats) -> Floats:
        """In order for each item: likely actions, and a ladder from them towards each end."""
        form, middle = self.form, self.middle[:, None]
        ends = [end for end, closed in zip(form.bounds, form.closed, strict=True) if closed]
        rungs = self.step[:, None] * _OUTWARD
        columns = [likely, middle, middle - rungs, middle + rungs, np.tile(ends, (len(middle), 1))]
        columns += [end + (middle - end) / _OUTWARD[1:] for end in form.bounds if np.isfinite(end)]
        columns += [np.tile(form.scales * stretch, (len(middle), 1)) for stretch in (1, 4)]
        guides = form.inside(np.concatenate(columns, axis=1))
        for end, closed in zip(form.bounds, form.closed, strict=True):
            guides[(guides == end) & (not closed)] = np.nan
        return np.sort(guides, axis=1)

    def run(self, items: Indices) -> ActionRanges:
        """The stretches that may hold the least loss of these items."""
        low, high = self.ends[:, items]
        going = ActionRanges(items, low, high, np.full(len(items), _QUARTERINGS))
        least, spent = np.full(len(self.middle), np.inf), np.zeros(len(self.middle))
        np.fmin.at(least, items, self.ceiling(self.middle[items], items))
        scales = np.tile(self.form.scales, (len(items), 1))
        going = self._cut(going, scales, apart=False)
        done, floors = [going[:0]], [np.zeros(0)]
        for _ in range(_MOST_ROUNDS):
            if not len(going):
                break
            floor = self.bounds.below(going.item, going.low, going.high)
            self._try_lowest(going, floor, least)
            kept = (floor <= least[going.item]) & (floor < np.inf)
            self.dropped[going.item[~kept]] = True
            spent += np.bincount(going.item[kept], minlength=len(spent))
            kept &= spent[going.item] <= _MOST_STRETCHES
            going, floor = going[kept], floor[kept]
            finished, parts = self._branched(going)
            done, floors, going = [*done, going[finished]], [*floors, floor[finished]], parts
        spent[going.item] = np.inf
        self.trouble[spent > _MOST_STRETCHES] = (
            f"bounds on the loss left more than {_MOST_STRETCHES:,} stretches of actions to search"
        )
        left = ActionRanges.joined(done)
        return left[(np.concatenate(floors) <= least[left.item]) & (self.trouble[left.item] == "")]

    def _try_lowest(self, going: ActionRanges, floor: Floats, least: Floats) -> None:
        """Lower `least`, in place, by one action of each item's most promising stretch."""
        order = np.lexsort((going.high - going.low, floor, going.item))
        items, first = np.unique(going.item[order], return_index=True)
        lowest = going[order[first]]
        at = self.form.inside(lowest.low / 2 + lowest.high / 2)
        np.fmin.at(least, items, self.ceiling(at, items))

    def _branched(self, going: ActionRanges) -> tuple[Any, ActionRanges]:
        """Which stretches need no more cuts, and the parts of the others."""
        width = going.high - going.low
        finished = width <= self.form.whole
        rows = np.flatnonzero(~finished)
        wide = going[rows]
        breaks, crowded = self.breaks.within(wide.low, wide.high)
        broken = ~np.isnan(breaks).all(axis=1)
        first = np.searchsorted(self._guides, wide.item + 1j * wide.low, "right")
        last = np.searchsorted(self._guides, wide.item + 1j * wide.high)
        guided = (last - first >= self._per_node) | (crowded & (last > first))
        broken &= ~guided
        loose = (width[rows] > self.step[wide.item]) & (wide.spare > 0)
        quartered = ~guided & ~broken & (crowded | loose)
        quarters = wide.low[:, None] + width[rows, None] * np.array([0.25, 0.5, 0.75])
        wide.spare[quartered & ~crowded] -= 1
        finished[rows[~(guided | broken | quartered)]] = True
        parts = [
            self._cut(wide[guided], _spaced(self._guides.imag, first, last)[guided], apart=False),
            self._cut(wide[broken], breaks[broken], apart=True),
            self._cut(wide[quartered], self.form.inside(quarters[quartered]), apart=False),
        ]
        return finished, ActionRanges.joined(parts)

    def _cut(self, whole: ActionRanges, cuts: Floats, *, apart: bool) -> ActionRanges:
        """Cut at a row of places each. If `apart`, each place is a stretch of its own."""
        low, high = whole.low[:, None], whole.high[:, None]
        cuts = np.round(cuts) if self.form.whole else cuts
        cuts = np.sort(np.where((low <= cuts) & (cuts <= high), cuts, np.nan), axis=1)
        cuts[:, 1:][cuts[:, 1:] == cuts[:, :-1]] = np.nan
        cuts = np.sort(cuts, axis=1)
        margin = 1.0 if self.form.whole else NUDGE * (abs(cuts) + self.step[whole.item, None])
        starts = np.c_[low, cuts + apart * margin]
        stops = np.fmin(np.c_[cuts - apart * margin, high], high)
        kept = starts <= stops if apart or not cuts.size else (starts < stops) | (low == high)
        if apart:
            starts, stops = np.c_[starts, cuts], np.c_[stops, cuts]
            kept = np.c_[kept, ~np.isnan(cuts)]
        row = np.nonzero(kept)[0]
        return ActionRanges(whole.item[row], starts[kept], stops[kept], whole.spare[row])
