"""Where a function of the parameters jumps or has a kink, and the points just beside each place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Change, Switch, SwitchSearch
from blythdsl.formula import Formula, apply, compare, var
from blythdsl.formula.program import evaluate_with_ties
from blythdsl.numerics.arrays import Indices
from blythdsl.numerics.roots import find_roots
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.objects.points import Points

# A limit on effort. A search that meets it claims no supremum.
MOST_BREAKS = 2_000_000
# Twice the distance, for its size, at which a comparison still takes two inputs to be equal.
MARGIN = 64 * EPSILON
# On an axis of whole numbers, a place that was solved for in floats is whole if it is this near.
_WHOLE = 1e-6
_WIDENINGS = 10
_ITEMS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Breaks:
    """Sorted places, each with the nearest points that lie clearly `below` and `above` it.

    `rises` has two rows: how much higher the function is at each place, and above it, than below
    it, as far as that is known beforehand.
    """

    below: Floats = field(default_factory=lambda: np.empty(0))
    at: Floats = field(default_factory=lambda: np.empty(0))
    above: Floats = field(default_factory=lambda: np.empty(0))
    rises: Floats = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def after(cls, wholes: Floats) -> Breaks:
        """Between whole numbers, a break is only a cut."""
        cuts = np.unique(wholes)
        return cls(cuts, cuts, cuts + 1, np.zeros((2, len(cuts))))

    def __len__(self) -> int:
        return len(self.at)

    @cached_property
    def cuts(self) -> Floats:
        """The first float of each piece. What lies between a break's sides is a piece too."""
        return np.sort(np.r_[np.nextafter(self.below, np.inf), self.above])

    def are_clear(self, places: Floats) -> Any:
        """Noise would rank the sorted places that all but touch a break. The two ends stay."""
        margins = 1000 * (self.above - self.below)
        starts, stops = np.sort(self.at - margins), np.sort(self.at + margins)
        clear = np.searchsorted(starts, places) == np.searchsorted(stops, places)
        clear[[0, -1]] = True
        return clear

    def risen(self, places: Floats) -> Floats:
        """The sum of the rises up to each place. Less that, the function is continuous."""
        totals = np.r_[0.0, np.cumsum(self.rises[1])]
        passed = np.searchsorted(self.above, places, "right")
        entered = np.searchsorted(self.below, places, "left") > passed
        return np.asarray(totals[passed] + entered * np.r_[self.rises[0], 0.0][passed])


@dataclass(frozen=True, eq=False)
class Crossings:
    """Where some parallel lines meet an edge: on which line, and in which of its cases."""

    line: Indices
    case: Indices
    below: Floats
    at: Floats
    above: Floats
    complete: bool


@dataclass(frozen=True, eq=False)
class Edge:
    """A switch in the parameters, once for each row of `cases`, which gives its other variables.

    `term` is the part of the function that changes in one case, if that is known.
    """

    switch: Switch
    cases: Points = field(default_factory=Points)
    term: Formula | None = None

    @cached_property
    def _searches(self) -> dict[str, SwitchSearch]:
        return {}

    def values(self, points: Points, line: Any, case: Any) -> Points:
        return Points({**points.rows(line), **self.cases.rows(case)})

    def crossings(self, name: str, grid: Floats, others: Points, whole: bool = False) -> Crossings:
        """Along one parameter, over the range of `grid`, at each row of the `others`."""
        lines, cases = others.count, self.cases.count
        line, case = np.divmod(np.arange(lines * cases), cases)
        parts = []
        for start in range(0, len(line), _ITEMS_AT_ONCE):
            rows = slice(start, start + _ITEMS_AT_ONCE)
            values = self.values(others, line[rows], case[rows])
            item, at, error, complete = self._places(name, grid, values, MOST_BREAKS // len(line))
            parts.append((item + start, at, error, [complete]))
        item, at, error, completes = (np.concatenate(each) for each in zip(*parts, strict=True))
        line, case = line[item], case[item]
        if whole:
            at = np.where(np.abs(at - np.round(at)) <= _WHOLE, np.round(at), at)
            below, at, above = np.ceil(at) - 1, np.round(at), np.floor(at) + 1
        else:
            sizes = np.where(at == 0, np.abs(grid[grid != 0]).min(initial=1.0), np.abs(at))
            least = np.maximum(2 * error, MARGIN * sizes)
            margins = self._margins(name, at, least, self.values(others, line, case))
            below, above = at - margins, at + margins
        return Crossings(line, case, below, at, above, bool(completes.all()))

    def _places(
        self, name: str, grid: Floats, values: Points, most: int
    ) -> tuple[Indices, Floats, Floats, bool]:
        if name not in self._searches:
            self._searches[name] = SwitchSearch([self.switch], var(name))
        search = self._searches[name]
        if search.hidden and self.switch.change is not Change.STAIRS:
            return *self._sign_changes(name, grid, values), True
        found = search.run(grid[0], grid[-1], values, most)
        return found.item, found.at, found.error, bool(found.complete.all())

    def _sign_changes(
        self, name: str, grid: Floats, values: Points
    ) -> tuple[Indices, Floats, Floats]:
        """A gap with no formula, such as a p-value, changes on the model's scale: the grid's."""

        def gap(places: Any, items: Any) -> tuple[Floats, Floats]:
            found = evaluate_with_ties(self.switch.gap, {**values.rows(items), name: places})
            return found, np.zeros(np.shape(found))

        items = np.arange(values.count)
        table = np.column_stack([np.broadcast_to(gap(p, items)[0], len(items)) for p in grid])
        item, cell = np.nonzero(np.abs(np.diff(np.sign(table), axis=1)) > 0)
        ends = grid[cell], grid[cell + 1], table[item, cell], table[item, cell + 1]
        roots = find_roots(lambda places, which: gap(places, item[which]), *ends, 0.0)
        at = np.select([ends[2] == 0, ends[3] == 0], ends[:2], roots.at)
        known = np.isfinite(at)
        return item[known], at[known], 4 * MARGIN * np.abs(at[known])

    def _margins(self, name: str, at: Floats, least: Floats, values: Points) -> Floats:
        """Widen each until its ends are no longer tied with the switch."""
        gap = self.switch.gap
        if self.switch.change is Change.STAIRS:
            tied = compare("eq", apply("floor", gap), apply("ceil", gap))
        else:
            tied = compare("eq", apply("sign", gap), 0)
        margins, rows = least.copy(), np.arange(len(at))
        for _ in range(_WIDENINGS):
            if not len(rows):
                break
            sides = at[rows] + np.array([[-0.5], [0.5]]) * margins[rows]
            rows = rows[evaluate_with_ties(tied, {**values.rows(rows), name: sides}).all(0)]
            margins[rows] *= 4
        margins[rows] = least[rows]
        return margins


def merged(below: Floats, at: Floats, above: Floats) -> tuple[Breaks, Indices]:
    """Places whose margins overlap as one, the first given, and the break that each became."""
    if not len(at):
        return Breaks(), np.zeros(0, np.intp)
    order = np.argsort(below, kind="stable")
    reach = np.maximum.accumulate(above[order])
    fresh = np.r_[True, below[order][1:] >= reach[:-1]]
    firsts, index = np.flatnonzero(fresh), np.empty(len(at), np.intp)
    index[order] = np.cumsum(fresh) - 1
    sides = below[order][firsts], np.maximum.reduceat(above[order], firsts)
    places = at[np.minimum.reduceat(order, firsts)]
    return Breaks(sides[0], places, sides[1], np.zeros((2, len(places)))), index


def breaks_of(
    edges: Sequence[Edge], name: str, grid: Floats, others: Points, whole: bool
) -> tuple[Breaks, list[Edge]]:
    """Those on one line, and the edges whose places could not all be listed."""
    moving = [edge for edge in edges if name in edge.switch.gap.variables]
    # An equality must be hit exactly, so its place stands for any that it is merged with.
    moving.sort(key=lambda edge: edge.switch.change is not Change.EQUALITY)
    found = [edge.crossings(name, grid, others, whole) for edge in moving]
    unlisted = [edge for edge, each in zip(moving, found, strict=True) if not each.complete]
    below, at, above = (
        np.concatenate([[], *(getattr(each, part) for each in found)])
        for part in ("below", "at", "above")
    )
    if whole:
        return Breaks.after(np.r_[below, above - 1]), unlisted
    breaks, index = merged(below, at, above)
    terms: dict[Formula, tuple[Edge, list[Any]]] = {}
    for edge, each in zip(moving, found, strict=True):
        own, index = index[: len(each.at)], index[len(each.at) :]
        if edge.term is not None:
            terms.setdefault(edge.term, (edge, []))[1].append(own * MOST_BREAKS + each.case)
    for term, (edge, keys) in terms.items():
        which, case = np.divmod(np.unique(np.concatenate(keys)), MOST_BREAKS)
        places = np.array([breaks.below, breaks.at, breaks.above])[:, which]
        heights = evaluate_with_ties(term, edge.values(others, 0 * case, case) | {name: places})
        with np.errstate(invalid="ignore"):
            rises = np.nan_to_num(heights[1:] - heights[0], posinf=0, neginf=0)
        np.add.at(breaks.rises.T, which, rises.T)
    return breaks, unlisted
