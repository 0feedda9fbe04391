"""The local maxima of a cheap function, for a solver that proposes. Nothing here is verified."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.search.axes import Axes, Axis
from blythdsl.search.lines import Curve, Line, along, polished, summits
from blythdsl.search.planes import climbed, grid_of

_MOST_ON_A_PLANE = 60
# A wall whose value is within this share of the floor is reported too: it may become a peak.
_NEARLY = 1e-3
# A peak this near to a wall, as a share of the range, has reached it.
_AT_A_WALL = 1e-12


def peaks(
    surface: Curve, axes: Axes, floor: float, walls: Sequence[Floats], hints: Floats | None = None
) -> tuple[Floats, Floats]:
    """The local maxima over bounded axes and their values, exact for those that reach `floor`.

    `walls` holds each axis's ends and the places on it where the function is not smooth. `hints`
    are more places to sample, where only one axis is not listed.
    """
    if not axes.free:
        return axes.slices, surface(axes.slices)[0]
    points, values = [], []
    for through in axes.slices:
        curve, (first, *others) = along(surface, through, *axes.free), axes.free
        if others:
            grid = axes[first].places, axes[others[0]].places
            tops = climbed(curve, grid, curve(grid_of(*grid)), floor, _MOST_ON_A_PLANE)
            places, heights = tops.places, tops.values
        else:
            places, heights = _on_line(curve, axes[first], floor, walls[first], hints)
        points.append(np.tile(through, (len(places), 1)))
        points[-1][:, axes.free] = places
        values.append(heights)
    return np.concatenate(points), np.concatenate(values)


def _on_line(
    curve: Curve, axis: Axis, floor: float, walls: Floats, hints: Floats | None
) -> tuple[Floats, Floats]:
    line = Line.sampled(curve, axis.places, axis.kind == "whole")
    line = line if hints is None else line.extended(hints)
    line = polished(line, min(floor, np.nanmax(line.values)))
    if not np.isfinite(line.values).all():
        broken = line.places[~np.isfinite(line.values), None]
        return broken, np.full(len(broken), np.inf)
    high = np.isin(line.places, walls) & (line.values >= floor - _NEARLY * abs(floor))
    tops = line.kept(np.r_[np.flatnonzero(high), summits(line)])
    nearest = walls[np.abs(tops.places[:, None] - walls).argmin(axis=1)]
    reached = np.abs(nearest - tops.places) <= _AT_A_WALL * np.ptp(walls)
    places, first_seen = np.unique(np.where(reached, nearest, tops.places), return_index=True)
    return places[:, None], tops.values[first_seen]
