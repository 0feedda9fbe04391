"""The supremum of a function over a product of axes, at most three of them not listed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.search.axes import Axes, Axis
from blythdsl.search.breaks import Edge
from blythdsl.search.edges import Plane
from blythdsl.search.lines import Curve, along
from blythdsl.search.planes import Tops, ascended, climbed, grid_of
from blythdsl.search.suprema import (
    Supremum,
    line_supremum,
    searched_line,
)

# A limit on effort. A search that meets it claims no supremum.
_MOST_TURNS = 8


class Region(Protocol):
    """Where a function is to be searched, and what its formulas show of it."""

    @property
    def axes(self) -> Axes:
        """Coarse enough for a grid."""

    def line(self, column: int, through: Floats) -> Axis:
        """One axis through a point, with the function's seeds, breaks and ends on it."""

    def edges(self, through: Floats, free: Sequence[int]) -> tuple[list[Edge], str]:
        """Those in a plane, and why they are not all, if they are not."""

    def peaks_are_smooth(self, through: Floats) -> bool:
        """Whether no peak lies on an edge. A search of three axes follows none."""


@dataclass
class _Rivals:
    """The suprema of the parts of a search. One that fails matters until another is enough."""

    enough: float
    found: list[Supremum] = field(default_factory=list)
    failure: Unverified | None = None

    @property
    def done(self) -> bool:
        return any(each.exceeds(self.enough) for each in self.found)

    @property
    def floor(self) -> float:
        return max((each.value - each.error for each in self.found), default=-np.inf)

    def run(self, searches: Iterable[Callable[[], Supremum | None]]) -> None:
        for search in () if self.done else searches:
            try:
                self.found += filter(None, [search()])
            except Unverified as failure:
                self.failure = self.failure or failure
            if self.done:
                break

    def best(self) -> Supremum:
        """Of those that tie, one that is attained, with an error that covers the others."""
        if self.done:
            return next(each for each in self.found if each.exceeds(self.enough))
        if self.failure:
            raise self.failure
        floor = self.floor
        ties = [each for each in self.found if each.value + each.error >= floor]
        least = min(each.error for each in ties)
        best = max(ties, key=lambda s: (s.attained and s.error <= 8 * least, s.value - s.error))
        ceiling = max(each.value + each.error for each in ties)
        return replace(best, error=max(best.error, ceiling - best.value))


def supremum(surface: Curve, region: Region, enough: float = np.inf) -> Supremum:
    """Search every slice, but stop at a value that exceeds `enough`."""
    free, slices = region.axes.free, region.axes.slices
    if not free:
        values, errors = surface(slices)
        top = np.nanargmax(values)
        error = (values + errors).max() - values[top] if np.isfinite(values[top]) else 0.0
        return Supremum(values[top], error, slices[top], 0 * slices[top], slices[top])
    search, rivals = _Search(surface, region, free, enough), _Rivals(enough)
    if len(free) == 1:
        rivals.run(partial(search.on_line, through, free[0]) for through in slices)
    else:
        within = search.on_plane if len(free) == 2 else search.in_box
        rivals.run(partial(within, through) for through in slices)
    return rivals.best()


@dataclass(frozen=True)
class _Search:
    surface: Curve
    region: Region
    free: list[int]
    enough: float

    def on_line(self, through: Floats, column: int) -> Supremum:
        axis = self.region.line(column, through)
        line = searched_line(along(self.surface, through, column), axis)
        return line_supremum(line, axis, self.enough).placed(through, [column])

    def on_plane(self, through: Floats) -> Supremum:
        """Its sides, each edge within it, the pieces between those, and its far corners."""
        axes = [self.region.axes[column] for column in self.free]
        edges, unlisted = self.region.edges(through, self.free)
        plane = Plane(self.surface, self.region.axes, through, self.free, edges)
        rivals = _Rivals(self.enough)
        grid = grid_of(axes[0].places, axes[1].places)
        sampled = plane(grid)
        top = np.argmax(sampled[0] - sampled[1])
        first = Supremum(sampled[0][top], sampled[1][top], grid[top], np.zeros(2), grid[top])
        if first.exceeds(self.enough):
            return first.placed(through, self.free)
        rivals.run(self._sides(through, axes))
        rivals.run([partial(self._far_corners, plane, through, axes)])
        starts = [each.near[self.free] for each in rivals.found]
        follows = plane.searches(sampled[0], lambda: rivals.floor)
        rivals.run(partial(follow, self.enough) for follow in follows)
        if not rivals.done:
            rivals.run([partial(self._climbed, plane, sampled, np.array(starts), rivals.floor)])
        if unlisted or plane.unlisted:
            rivals.failure = Unverified(
                f"the greatest value found is {rivals.floor:.10g}, but {unlisted or plane.unlisted}"
            )
        return self._turned(rivals.best())

    def in_box(self, through: Floats) -> Supremum:
        """Three closed and bounded axes: each face, and a climb from each summit within."""
        if not self.region.peaks_are_smooth(through):
            raise Unverified(
                "the risk has jumps or ridges, which a search follows over two parameters at most",
                hint="hold one of them still with `restrict`, as in `restrict(model, b = {1})`",
            )

        def solid(places: Floats) -> tuple[Floats, Floats]:
            points = np.tile(through, (len(places), 1))
            points[:, self.free] = places
            return self.surface(points)

        axes, rivals = (
            [self.region.axes[column].places for column in self.free],
            _Rivals(self.enough),
        )
        tops = climbed(solid, axes, solid(grid_of(*axes)))
        for value, error, place, reach in zip(
            tops.values, tops.errors, tops.places, tops.reaches, strict=True
        ):
            rivals.found.append(
                Supremum(value, error, place, reach, place).placed(through, self.free)
            )
        for held, places in zip(self.free, axes, strict=True):
            face = replace(self, free=[column for column in self.free if column != held])
            ends = (
                np.where(np.arange(len(through)) == held, end, through) for end in places[[0, -1]]
            )
            rivals.run(partial(face.on_plane, point) for point in ends)
        return self._turned(rivals.best())

    def _sides(self, through: Floats, axes: list[Axis]) -> Iterator[Callable[[], Supremum]]:
        for held, column, axis in zip(self.free, self.free[::-1], axes, strict=True):
            for end in np.unique(axis.places[[0, -1]]):
                point = through.copy()
                point[held] = end
                yield partial(self.on_line, point, column)

    def _far_corners(self, plane: Plane, through: Floats, axes: list[Axis]) -> Supremum | None:
        """The highest point on the way to two open ends at once, as a start for more lines."""
        found = []
        for first, second in ((a, b) for a in axes[0].ladders for b in axes[1].ladders):
            for point in np.column_stack([first.rungs, second.rungs])[2::3]:
                try:
                    (value,), (error,) = plane(point[None])
                except Unverified:
                    break
                found.append(Supremum(value, error, point, np.zeros(2), point))
        best = max(found, key=lambda each: each.value - each.error, default=None)
        # It says only where to look, so it has no error to add to another's.
        start = best and replace(best, value=best.value - best.error, error=0.0)
        return start and replace(start, place=start.place * np.nan).placed(through, self.free)

    def _climbed(
        self, plane: Plane, sampled: tuple[Floats, Floats], starts: Floats, floor: float
    ) -> Supremum | None:
        first, second = (self.region.axes[column].places for column in self.free)
        box = np.array([[first[0], second[0]], [first[-1], second[-1]]])
        found = [climbed(plane, (first, second), sampled)]
        places, reaches = plane.starts(starts.reshape(-1, 2), box)
        if len(places):
            floor = max(floor, found[0].values[0])
            found.append(ascended(plane, Tops(places, reaches, *plane(places)), box, floor))
        rivals = _Rivals(self.enough)
        for tops in found:
            # A climb that ends on an edge has found nothing that the edge's own search has not.
            inside = ~plane.straddles(tops.places, tops.reaches / 4)
            rows = zip(
                tops.values, tops.errors, plane.rounded(tops.places), tops.reaches, strict=True
            )
            rivals.found += [
                Supremum(value, error, place, reach, place)
                for (value, error, place, reach), is_inside in zip(rows, inside, strict=True)
                if is_inside or value - 1e-9 * abs(value) > floor
            ]
        return rivals.best().placed(plane.through, self.free) if rivals.found else None

    def _turned(self, best: Supremum) -> Supremum:
        """Search along each axis through the best point in turn, until none finds more."""
        still = 0
        for turn in range(_MOST_TURNS):
            if best.exceeds(self.enough) and not np.isnan(best.place).any():
                return best
            column = self.free[turn % len(self.free)]
            found = self.on_line(best.near, column)
            higher = found.value - found.error > best.value + best.error
            if higher or np.isnan(best.place[column]):
                place = best.place.copy()
                place[column] = found.place[column]
                best = replace(found, place=place, reach=np.maximum(found.reach, best.reach))
            still = 0 if higher else still + 1
            if turn >= len(self.free) - 1 <= still:
                return best
        raise Unverified(
            f"the greatest value found is {best.value:.10g}, but the search had not settled: "
            "the values go on rising along a ridge"
        )
