"""Searching along the curves in a plane on which a function jumps, bends or has its own value.

A curve is followed by running along one axis and solving for the other, and then the other way
round. At each step the function is taken on the curve and just off either side of it. Where the
curve meets another, or leaves the plane, that function of one number has a break.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Change
from blythdsl.formula import Formula, apply, compare
from blythdsl.formula.program import evaluate_with_ties
from blythdsl.numerics.roots import find_roots
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points
from blythdsl.search.axes import Axes, Axis
from blythdsl.search.breaks import MARGIN, Breaks, Crossings, Edge, merged
from blythdsl.search.lines import Curve
from blythdsl.search.planes import stencil_of
from blythdsl.search.suprema import Supremum, line_supremum, searched_line

# A limit on effort. A search that meets it claims no supremum.
MOST_CROSSINGS = 60_000
# A corner's margin must exceed those of both curves, at any but the most grazing angle.
_CORNER_MARGIN = 256 * MARGIN

Follow = Callable[[float], "Supremum | None"]


def _side(edge: Edge) -> Formula:
    """What changes its value where the edge is crossed."""
    stairs = edge.switch.change is Change.STAIRS
    return apply("floor" if stairs else "sign", edge.switch.gap)


class Plane:
    """A function of two `free` axes, with its edges. `unlisted` says why some were left out."""

    def __init__(
        self,
        surface: Curve,
        axes: Axes,
        through: Floats,
        free: Sequence[int],
        edges: Sequence[Edge],
    ) -> None:
        self.surface, self.all_axes, self.through, self.free = surface, axes, through, list(free)
        self.axes, self.edges = [axes[column] for column in free], edges
        self.unlisted = ""
        self._between: list[tuple[Floats, Floats]] = []

    def rounded(self, places: Floats) -> Floats:
        return np.where([axis.kind == "whole" for axis in self.axes], np.round(places), places)

    def _full(self, places: Floats) -> Floats:
        points = np.tile(self.through, (len(places), 1))
        points[:, self.free] = self.rounded(places)
        return points

    def __call__(self, places: Floats) -> tuple[Floats, Floats]:
        return self.surface(self._full(places))

    def points(self, places: Floats) -> Points:
        return self.all_axes.points(self._full(places))

    def crossings(self, edge: Edge, solved: int, steps: Floats, grid: Floats) -> Crossings:
        """Where the edge meets the lines on which the other axis is at `steps`."""
        axis = self.axes[solved]
        others = Points(
            {n: c for n, c in self.points(_pairs(solved, steps, steps)).items() if n != axis.name}
        )
        found = edge.crossings(axis.name, grid, others, axis.kind == "whole")
        if not found.complete:
            self.unlisted = f"the jumps of the risk along {axis.name} are too many to list"
        return found

    def straddles(self, places: Floats, reaches: Floats) -> Any:
        """Whether an edge passes within reach of each place."""
        reaches = np.maximum(reaches, 16 * _CORNER_MARGIN * np.abs(places))
        points = self.points((places[:, None] + stencil_of(2) * reaches[:, None]).reshape(-1, 2))
        found = np.zeros(len(places), bool)
        for edge in self.edges:
            values = {name: column[:, None] for name, column in points.items()} | dict(edge.cases)
            sides = evaluate_with_ties(_side(edge), values).reshape(
                len(places), len(stencil_of(2)), -1
            )
            found |= (np.fmax.reduce(sides, axis=1) > np.fmin.reduce(sides, axis=1)).any(axis=1)
        return found

    def starts(self, places: Floats, box: Floats) -> tuple[Floats, Floats]:
        """Places to climb from, and first steps: these, and the best between each two edges."""
        places = places[((places >= box[0]) & (places <= box[1])).all(axis=1)]
        pairs = zip(self.axes, places.T, strict=True)
        gaps = np.column_stack([np.interp(p, a.places, np.gradient(a.places)) for a, p in pairs])
        parts = [(places, gaps / 8), *self._between]
        return np.concatenate([p for p, _ in parts]), np.concatenate([r for _, r in parts])

    def searches(self, heights: Floats, floor: Callable[[], float]) -> Iterator[Follow]:
        """One for each curve that may hold the supremum, given the function on the grid."""
        for solved, axis in enumerate(self.axes):
            moving = [edge for edge in self.edges if axis.name in edge.switch.gap.variables]
            rows = _Rows(self, solved, moving, heights)
            self._between += rows.between()
            for hope, path in rows.paths():
                if hope >= max(floor(), rows.floor):
                    yield path.supremum


def _pairs(solved: int, steps: Floats, places: Floats) -> Floats:
    return np.column_stack([places, steps] if solved == 0 else [steps, places])


def _branches(plane: Plane, edge: Edge, solved: int, steps: Floats, found: Crossings) -> Floats:
    """Which of its curves each crossing is on: a staircase's level, or else its rank."""
    if edge.switch.change is Change.STAIRS:
        points = plane.points(_pairs(solved, steps[found.line], found.at))
        values = {**points, **edge.cases.rows(found.case)}
        return np.asarray(np.round(evaluate_with_ties(edge.switch.gap, values)))
    item = found.line * edge.cases.count + found.case
    return np.asarray(np.arange(len(item)) - np.searchsorted(item, item), float)


def _beside(plane: Plane, solved: int, steps: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """The function at three rows of places, and -inf at those that lie outside the plane."""
    grid = plane.axes[solved].grid
    inside = (sides >= grid[0]) & (sides <= grid[-1])
    values, errors = np.full(sides.shape, -np.inf), np.zeros(sides.shape)
    if inside.any():
        places = _pairs(solved, np.broadcast_to(steps, sides.shape)[inside], sides[inside])
        values[inside], errors[inside] = plane(places)
    return values, errors


class _Rows:
    """The edges where they cross the grid's lines along one axis.

    An edge that the parameters alone make is always followed. Of those that outcomes make, which
    may be thousands, a curve is followed if its values on these lines come near enough to the top.
    """

    def __init__(self, plane: Plane, solved: int, edges: Sequence[Edge], heights: Floats) -> None:
        self.plane, self.solved = plane, solved
        self.grid, self.steps = plane.axes[solved].places, plane.axes[1 - solved].places
        table = heights.reshape(len(plane.axes[0].places), -1)
        self.floor = float(np.max(table) - 1e-9 * abs(np.max(table)))
        self._hopes = _grid_hopes(table.T if solved == 0 else table)
        self._found = []
        for edge in edges:
            reach = plane.axes[solved].grid if not edge.cases else self.grid
            self._found.append((edge, plane.crossings(edge, solved, self.steps, reach)))

    def _near_the_top(self, line: Any, at: Floats) -> Any:
        cell = np.minimum(np.searchsorted(self.grid, at), len(self.grid) - 1)
        return self._hopes[line, cell] >= self.floor

    def _affordable(self, count: int) -> bool:
        if count > MOST_CROSSINGS:
            self.plane.unlisted = (
                f"the outcomes make the risk jump or bend at {count:,} points of the search's "
                f"grid; over two parameters the limit is {MOST_CROSSINGS:,}"
            )
        return count <= MOST_CROSSINGS

    def paths(self) -> list[tuple[float, _Path]]:
        """Each curve with the most that it may reach, the highest first."""
        paths = []
        for edge, found in self._found:
            branches = _branches(self.plane, edge, self.solved, self.steps, found)
            keys, index = np.unique(np.c_[found.case, branches], axis=0, return_inverse=True)
            hopes = np.full(len(keys), np.inf)
            if edge.cases:
                hopes = self._curve_hopes(edge, found, index.ravel(), len(keys))
            for (case, branch), hope in zip(keys, hopes, strict=True):
                alone = Edge(edge.switch, edge.cases.rows([int(case)]))
                paths.append((float(hope), _Path(self.plane, self.solved, alone, branch)))
        return sorted(paths, key=lambda pair: -pair[0])

    def _curve_hopes(self, edge: Edge, found: Crossings, curve: Any, count: int) -> Floats:
        kink = edge.switch.change is Change.KINK
        # The grid bounds a function that only bends. It says nothing of how far one may jump.
        chosen = self._near_the_top(found.line, found.at) | (not kink)
        table = np.full((count, len(self.steps) + 2), np.nan)
        if chosen.any() and self._affordable(chosen.sum()):
            sides = np.array([found.at] if kink else [found.below, found.above])[:, chosen]
            values = _beside(self.plane, self.solved, self.steps[found.line[chosen]], sides)[0]
            table[curve[chosen], found.line[chosen] + 1] = values.max(axis=0)
        # A parabola through three even points rises above the middle one by less than this.
        lowest = np.fmin(np.fmin(table[:, :-2], table[:, 2:]), table[:, 1:-1])
        with np.errstate(invalid="ignore"):
            hopes = table[:, 1:-1] + (table[:, 1:-1] - lowest) / 2
        return np.asarray(np.fmax.reduce(hopes, axis=1, initial=-np.inf))

    def between(self) -> list[tuple[Floats, Floats]]:
        """The highest midpoints between neighbouring crossings, and the steps to climb with."""
        if not self._found:
            return []
        line, at = (np.concatenate([getattr(c, n) for _, c in self._found]) for n in ("line", "at"))
        order = np.lexsort((at, line))
        line, at = line[order], at[order]
        widths, middles = np.diff(at), (at[1:] + at[:-1]) / 2
        cells = np.interp(middles, self.grid, np.gradient(self.grid))
        # The grid itself has points in a wider piece.
        chosen = (np.diff(line) == 0) & (widths > 1e-9 * cells) & (widths < 3 * cells)
        chosen &= (middles > self.grid[0]) & (middles < self.grid[-1])
        if all(edge.switch.change is Change.KINK for edge, _ in self._found):
            chosen &= self._near_the_top(line[1:], middles)
        if not chosen.any() or not self._affordable(chosen.sum()):
            return []
        line, shares = line[1:][chosen], (widths / cells)[chosen] / 8
        places = _pairs(self.solved, self.steps[line], middles[chosen])
        reaches = _pairs(self.solved, np.gradient(self.steps)[line], cells[chosen])
        values = self.plane(places)[0]
        cell = np.minimum(np.searchsorted(self.grid, middles[chosen]), len(self.grid) - 1)
        room = (self._hopes[line, cell] - self.floor).clip(0) / 16
        kept = values + room >= max(values.max(), self.floor)
        return [(places[kept], (reaches * shares[:, None])[kept])]


def _grid_hopes(table: Floats) -> Floats:
    """About each point of a grid, its neighbours' greatest value plus their range."""
    near = np.lib.stride_tricks.sliding_window_view(np.pad(table, 1, mode="edge"), (3, 3))
    with np.errstate(invalid="ignore"):
        return np.asarray(2 * near.max(axis=(2, 3)) - near.min(axis=(2, 3)))


@dataclass(frozen=True)
class _Path:
    """One curve of an edge that has one case, as a function of the axis that is not `solved`."""

    plane: Plane
    solved: int
    edge: Edge
    branch: float

    def sides(self, steps: Floats) -> Floats:
        """The places below, on and above the curve at each step; NaN where it has none."""
        plane = self.plane
        found = plane.crossings(self.edge, self.solved, steps, plane.axes[self.solved].grid)
        own = _branches(plane, self.edge, self.solved, steps, found) == self.branch
        sides = np.full((3, len(steps)), np.nan)
        sides[:, found.line[own]] = found.below[own], found.at[own], found.above[own]
        return sides

    def __call__(self, steps: Floats) -> tuple[Floats, Floats]:
        sides = self.sides(steps)
        if self.edge.switch.change is Change.KINK:
            sides = sides[1:2]
        values, errors = _beside(self.plane, self.solved, steps, sides)
        best = values.argmax(axis=0), np.arange(len(steps))
        # A side's value stands for its limit, which may be a margin's worth of slope away.
        slack = 64 * MARGIN * np.abs(values[best]) if len(sides) > 1 else 0.0
        absent = np.isnan(sides).all(axis=0)
        return np.where(absent, np.nan, values[best]), np.nan_to_num(errors[best] + slack, posinf=0)

    def supremum(self, enough: float) -> Supremum | None:
        axis = self._axis()
        line = searched_line(self, axis)
        if not (line.values > -np.inf).any():
            return None
        found = line_supremum(line, axis, enough)
        sides = self.sides(found.near)
        values, errors = (
            each[:, 0] for each in _beside(self.plane, self.solved, found.near, sides)
        )
        on_it = values[1] + errors[1] + found.error >= values.max()
        near = _pairs(self.solved, found.near, sides[1 if on_it else values.argmax()])[0]
        if self.plane.axes[self.solved].kind == "whole":
            sides[1] = near[self.solved]
        ends = np.nan_to_num(self.sides(found.near + found.reach)[1] - sides[1])
        at_a_corner = np.isfinite(found.place) & (found.place != found.near)
        limit = self.sides(found.place)[1] if at_a_corner.all() else sides[1]
        place = _pairs(self.solved, found.place, np.where(np.isnan(limit), sides[1], limit))[0]
        reach = _pairs(self.solved, found.reach, np.abs(ends))[0]
        result = Supremum(found.value, found.error, place, reach, near)
        return result.placed(self.plane.through, self.plane.free)

    def _axis(self) -> Axis:
        """Steps on the grid's lines of both kinds, with a break at each corner."""
        plane, running = self.plane, 1 - self.solved
        axis, other = plane.axes[running], plane.axes[self.solved]
        grid, whole = axis.grid, axis.kind == "whole"
        places, corners = np.union1d(axis.places, (axis.places[1:] + axis.places[:-1]) / 2), []
        if axis.name in self.edge.switch.gap.variables:
            found = plane.crossings(self.edge, running, other.places, places).at
            gaps = np.interp(found, places, np.gradient(places))
            apart = np.abs(found[:, None] - places).min(axis=1) > gaps / 100
            places = np.union1d(places, found[apart])
            corners.append(plane.crossings(self.edge, running, other.grid[[0, -1]], grid).at)
        places = np.unique(np.round(places)) if whole else places
        for edge in plane.edges:
            if other.name not in edge.switch.gap.variables:
                corners.insert(0, plane.crossings(edge, running, other.places[:1], grid).at)
        steps = np.union1d(grid, np.concatenate([places, *corners]))
        curve = self.sides(steps)[1]
        for edge in plane.edges:
            if other.name in edge.switch.gap.variables:
                corners.append(self._meetings(edge, steps, curve))
        at = np.concatenate([[], *corners])
        if whole:
            breaks = Breaks.after(np.r_[np.floor(at), np.ceil(at) - 1])
        else:
            margins = _CORNER_MARGIN * np.where(at == 0, np.abs(grid[grid != 0]).min(), np.abs(at))
            breaks = merged(at - margins, at, at + margins)[0]
            places = places[breaks.are_clear(places)]
        present = steps[~np.isnan(curve)]
        ladders = tuple(
            replace(each, rungs=rungs)
            for each in axis.ladders
            if len(rungs := each.rungs[np.isin(each.rungs, present)]) > 1
        )
        return replace(axis, places=places, ladders=ladders, breaks=breaks)

    def _meetings(self, edge: Edge, steps: Floats, curve: Floats) -> Floats:
        """The steps at which the curve passes from one side of another edge to the other."""
        plane, gap = self.plane, edge.switch.gap

        def values(steps: Floats, curve: Floats) -> Points:
            return plane.points(_pairs(self.solved, steps, curve))

        columns = {n: c[:, None] for n, c in values(steps, curve).items()} | dict(edge.cases)
        sides = evaluate_with_ties(_side(edge), columns).reshape(len(steps), -1)
        stairs = edge.switch.change is Change.STAIRS
        with np.errstate(invalid="ignore"):
            passed = np.nan_to_num(np.abs(np.diff(sides, axis=0)))
        cell, case = np.nonzero(passed > (not stairs))
        counts = passed[cell, case].astype(int) if stairs else np.ones(len(cell), int)
        if counts.sum() > MOST_CROSSINGS:
            plane.unlisted = "the curves on which the risk jumps meet too often to list"
            return np.empty(0)
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        cell, case = np.repeat(cell, counts), np.repeat(case, counts)
        levels = stairs * (np.minimum(sides[cell, case], sides[cell + 1, case]) + 1 + within)

        def distance(places: Floats, items: Any) -> tuple[Floats, Floats]:
            at = {**values(places, self.sides(places)[1]), **edge.cases.rows(case[items])}
            return evaluate_with_ties(gap, at) - levels[items], np.zeros(len(items))

        # A step may itself lie on the other edge; but not two in a row, unless the curves are one.
        on_it = evaluate_with_ties(compare("eq", apply("sign", gap), 0), columns) > 0
        on_it = on_it.reshape(len(steps), -1)
        lone = on_it & ~np.roll(on_it, 1, axis=0) & ~np.roll(on_it, -1, axis=0)
        if not len(cell):
            return np.asarray(steps[lone.any(axis=1)])
        low, high, items = steps[cell], steps[cell + 1], np.arange(len(cell))
        ends = distance(low, items)[0], distance(high, items)[0]
        roots = find_roots(distance, low, high, *ends, 0.0).at
        return np.asarray(np.r_[steps[lone.any(axis=1)], roots[np.isfinite(roots)]])
