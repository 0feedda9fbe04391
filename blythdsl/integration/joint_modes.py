"""Finding the modes that the outer rule of a nested integral missed, by bounds on the joint weight.

Over a box, the inner integral is at most the weight's bound times the inner volume. A box is
cleared when that is not far above the inner integrals that were seen beside it, or is negligible.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from blythdsl.analysis.intervals import Boxes, enclose, has_bounds
from blythdsl.analysis.magnitudes import SumOfLogs
from blythdsl.analysis.solving import solutions
from blythdsl.analysis.steepness import bump_centres, is_rough, steep_logs
from blythdsl.formula import ONE, Formula, apply, walk
from blythdsl.formula.scaling import log_terms
from blythdsl.integration.cuts import MOST_CENTRES
from blythdsl.integration.ends import Ledger
from blythdsl.integration.hidden import FAR, FINEST, Missed
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.quadrature import Totals
from blythdsl.numerics.subdivision import Cells, points_within
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import Integers, Stretch
from blythdsl.objects.measures import Component

# In logs. A lower mode is as wide as the ripples around it, which the quadrature follows.
_PROMINENT = 8.0
# In logs: below the rounding of the total; and the narrowest that a found mode is taken to be.
_NEGLIGIBLE, _NARROWEST = 35.0, 20.0
_NODES_IN_A_CELL, _PIECES = 12, 4
# Limits on effort, for each item. One that meets them is refused.
_MOST_ROUNDS, _MOST_BOXES = 60, 60_000


class Margin(Protocol):
    """The log of the weight's inner integral, as a function of the outer coordinate."""

    seen: list[tuple[Indices, Floats, Floats]]
    """The items, places and values of each call so far."""

    def marginal(self, item: int, places: Floats) -> Floats: ...


class JointModes:
    def __init__(self, component: Component) -> None:
        self.domains = component.domains
        self.xs = [x for x, _ in self.domains]
        terms, gates = log_terms(component.density)
        self._logs = SumOfLogs(terms, self.xs)
        self._support = apply("and", ONE, *gates, *(d.contains(x) for x, d in self.domains))

    @classmethod
    def needed_for(cls, component: Component, tied: Formula) -> JointModes | None:
        """If the `tied` part of the weight oscillates, or has bumps whose centres are not cut."""
        x, *inner = (name for name, _ in component.domains)
        if not all(has_bounds(component.density, name) for name in (x, *inner)):
            return None
        logs = steep_logs(tied, x)
        places = [solutions(gap, x, branchings=0) for gap in bump_centres(logs, x)]
        solved = all(
            found is not None and not any(p.depends_on(y) for p in found for y in inner)
            for found in places
        )
        if solved and len(places) < MOST_CENTRES and not any(is_rough(n, x) for n in walk(*logs)):
            return None
        return cls(component) if all(isinstance(d, Stretch) for _, d in component.domains) else None

    def missed(self, margin: Margin, batch: Batch, totals: Totals, ledger: Ledger) -> Missed:
        seen = [np.concatenate(part) for part in zip(*margin.seen, strict=True)]
        masses, found = totals.top[0] + np.log(totals.size[0]), []
        failed = ledger.verdicts.status[0] | totals.infinite[0] | totals.undefined[0]
        for item in np.flatnonzero(np.isfinite(masses) & (failed == 0)).tolist():
            mine = (seen[0] == item) & ~np.isnan(seen[2])
            values = batch[np.array([item])].values
            fixed = {x.value: (v, v) for x, v in values.items() if v.dtype.kind not in "OUT"}
            search = _Search(self, fixed, partial(margin.marginal, item))
            places, cleared = search.run(seen[1][mine], seen[2][mine], masses[item])
            left = np.full(int(not cleared), item)
            found.append(Missed(np.full(len(places), item), places, left, left[:0]))
        return Missed.joined(found)

    def ceiling(self, boxes: Boxes, *, quick: bool) -> Any:
        outside = enclose(self._support, boxes).is_zero
        return np.where(outside, -np.inf, self._logs.over(boxes, quick=quick)[1])


@dataclass
class _Search:
    """For one item. Each box is owned by the cell of outer nodes that it lies over."""

    modes: JointModes
    fixed: Boxes
    marginal: Callable[[Floats], Floats]

    def _ceiling(self, boxes: Cells, *, quick: bool = True) -> Floats:
        found = self.modes.ceiling({**self.fixed, **boxes.boxes}, quick=quick)
        return np.broadcast_to(found, len(boxes))

    def _first(self, edges: Floats) -> Cells:
        """The boxes over each cell between the edges, with each coordinate of one sign."""
        domains, names = self.modes.domains, [x.value for x in self.modes.xs]
        reach = Product(domains).box({n: (a.item(), a.item()) for n, (a, _) in self.fixed.items()})
        ranges = np.clip([reach[name] for name in names], -FAR, FAR)
        ends = np.repeat(ranges.T[..., None], len(edges) - 1, 2)
        ends[:, 0] = edges[:-1], edges[1:]
        whole = np.array([isinstance(domain, Integers) for _, domain in domains])
        return Cells(names, whole, ends, np.arange(len(edges) - 1)).by_sign()

    def run(self, places: Floats, heights: Floats, total: float) -> tuple[Floats, bool]:
        """The places of missed modes, and whether the search ended within its limits."""
        places, first = np.unique(places, return_index=True)
        starts = np.arange(0, len(places) - 1, _NODES_IN_A_CELL)
        edges, heights = np.r_[places[starts], places[-1]], heights[first]
        highest = np.maximum.reduceat(np.maximum(heights[:-1], heights[1:]), starts)
        spans, best = np.log(np.diff(edges)), np.full(len(starts), np.nan)
        boxes = self._first(edges)
        for turn in range(_MOST_ROUNDS):
            levels = np.maximum(highest + _PROMINENT, total - _NEGLIGIBLE - spans)
            for quick in (True, False):
                tops = self._ceiling(boxes, quick=quick) + _log_volumes(boxes)
                boxes = boxes[tops > levels[boxes.owner]]
                if not len(boxes):
                    return best[np.isfinite(best) & (highest + spans > total - _NEGLIGIBLE)], True
            if len(boxes) > _MOST_BOXES:
                break
            cell, ends = boxes.owner, boxes.ends
            middle = np.array([points_within(a, b, [0.5])[0] for a, b in zip(*ends, strict=True)])
            middle = np.where(boxes.whole[:, None], np.floor(middle), middle)
            promise = self._ceiling(replace(boxes, ends=np.array([middle, middle]))) + _log_volumes(
                boxes
            )
            order = np.argsort(-promise)
            tried = order[np.unique(cell[order], return_index=True)[1]]
            tried = tried[promise[tried] > levels[cell[tried]]]
            found = self.marginal(middle[0, tried]) if len(tried) else promise[tried]
            higher = found > highest[cell[tried]] + _PROMINENT / 2
            cells = cell[tried[higher]]
            best[cells], highest[cells] = middle[0, tried[higher]], found[higher]
            total = np.max(found[higher] + spans[cells] - _NARROWEST, initial=total)
            boxes = self._cut(boxes, middle, turn)
        return best[np.isfinite(best)], bool(np.isfinite(best).any())

    def _cut(self, boxes: Cells, middle: Floats, turn: int) -> Cells:
        """Each box along the coordinate that, if held at its middle, lowers the bound most."""
        count, ends = len(middle), boxes.ends
        lowered = np.empty(middle.shape)
        for row in range(count):
            held = ends.copy()
            held[:, row] = middle[row]
            bound = np.clip(self._ceiling(replace(boxes, ends=held)), -FAR, FAR)
            lowered[row] = (
                bound - np.log(_PIECES) * (row > 0) - 1e-9 * abs(bound) * (row == turn % count)
            )
        divisible = ends[1] - ends[0] > FINEST * abs(ends).min(axis=0)
        along = np.where(divisible, lowered, np.inf).argmin(axis=0)
        parts = (boxes[(along == row) & divisible[row]].cut(row, _PIECES) for row in range(count))
        return reduce(Cells.__add__, parts)


def _log_volumes(boxes: Cells) -> Any:
    """Over the inner coordinates."""
    return np.log(boxes.ends[1] - boxes.ends[0] + boxes.whole[:, None])[1:].sum(axis=0)
