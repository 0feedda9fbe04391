"""The observations at which a computed rule takes a given value: its inverse, branch by branch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from blythdsl.formula import Opaque
from blythdsl.numerics import find_roots
from blythdsl.objects.numbers import Floats

# A crossing is located to this share of its bracket: a few roundings.
_CLOSE = 2.0**-48

Function: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""It gives values and their errors."""


@dataclass(frozen=True, eq=False)
class Crossing(Opaque):
    """Where a function passes a level for the time of this `rank`; NaN if it does not.

    A table of the function brackets the place. If the function may stay at the level for a while,
    `side` says whether that counts as above or below, which gives one end of the stay or the other.
    """

    function: Function
    x: Floats
    values: Floats
    whole: bool
    rank: int
    side: int
    name: str = "crossing"
    _known: dict[float, float] = field(default_factory=dict)

    def __call__(self, levels: Any) -> Floats:
        asked = np.ravel(levels).tolist()
        new = [each for each in dict.fromkeys(asked) if each == each and each not in self._known]
        if new:
            self._known.update(zip(new, self._places(np.array(new, float)).tolist(), strict=True))
        return np.reshape([self._known.get(each, np.nan) for each in asked], np.shape(levels))

    def _places(self, levels: Floats) -> Floats:
        gaps = self._gaps(self.values, levels[:, None])
        passed = np.cumsum(np.diff(gaps > 0, axis=1), axis=1) > self.rank
        rows = np.flatnonzero(passed.any(axis=1))
        first = passed[rows].argmax(axis=1)
        low, high = self.x[first], self.x[first + 1]

        def gap(x: Floats, items: Any) -> tuple[Floats, Floats]:
            values, errors = self.function(np.round(x) if self.whole else x)
            return self._gaps(values, levels[rows[items]]), errors * (self.side == 0)

        tolerance = 0.1 if self.whole else _CLOSE * (high - low)
        places = np.full(len(levels), np.nan)
        ends = gaps[rows, first], gaps[rows, first + 1]
        places[rows] = find_roots(gap, low, high, *ends, tolerance).at
        return places

    def _gaps(self, values: Floats, levels: Floats) -> Floats:
        return np.where(values == levels, (self.side or -1) * 1e-300, values - levels)


def crossings(function: Function, x: Floats, *, whole: bool, staying: bool) -> list[Crossing]:
    """Enough of them for every time that the function's values at `x` pass any one level."""
    values, errors = function(x)
    known = np.isfinite(values)
    x, values, errors = x[known], values[known], errors[known]
    if len(x) < 2:
        return []
    rises = np.diff(values)
    ways = np.sign(rises[abs(rises) > 4 * (errors[1:] + errors[:-1])])
    ranks = range(1 + np.count_nonzero(np.diff(ways)))
    sides = (-1, 1) if staying else (0,)
    return [Crossing(function, x, values, whole, rank, side) for rank in ranks for side in sides]
