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
# A function that is flatter at a crossing than across its bracket is tried this much farther off.
_WIDENING = 8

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
    _known: dict[float, list[float]] = field(default_factory=dict)

    def with_error(self, levels: Any) -> tuple[Floats, Floats]:
        asked = np.ravel(levels).tolist()
        new = [each for each in dict.fromkeys(asked) if each == each and each not in self._known]
        if new:
            self._known.update(zip(new, self._places(np.array(new, float)).tolist(), strict=True))
        found = np.reshape([self._known.get(each, [np.nan, 0]) for each in asked], (-1, 2))
        return found[:, 0].reshape(np.shape(levels)), found[:, 1].reshape(np.shape(levels))

    def _places(self, levels: Floats) -> Floats:
        """A row for each level: its place, and the error of that."""
        gaps = self._gaps(self.values, levels[:, None])
        passed = np.cumsum(np.diff(gaps > 0, axis=1), axis=1) > self.rank
        rows = np.flatnonzero(passed.any(axis=1))
        first = passed[rows].argmax(axis=1)
        low, high = self.x[first], self.x[first + 1]

        def gap(x: Floats, items: Any) -> tuple[Floats, Floats]:
            values, errors = self.function(np.round(x) if self.whole else x)
            return self._gaps(values, levels[rows[items]]), errors * (self.side == 0)

        tolerance = 0.1 if self.whole else _CLOSE * (high - low)
        found = np.full((len(levels), 2), [np.nan, 0])
        ends = gaps[rows, first], gaps[rows, first + 1]
        roots = find_roots(gap, low, high, *ends, tolerance)
        found[rows, 0] = roots.at
        if len(rows) and not self.whole:
            rise = abs(ends[1] - ends[0])
            found[rows, 1] = roots.error + self._blur(roots.at, levels[rows], high - low, rise)
        return found

    def _blur(self, places: Floats, levels: Floats, widths: Floats, rises: Floats) -> Floats:
        """How far from each place the function's errors leave it at the level, on either side."""
        errors = self.function(places)[1]
        with np.errstate(all="ignore"):
            shares = np.minimum(np.nan_to_num(4 * errors / rises), 1)
        rows = np.flatnonzero(shares)
        while len(rows):
            beside = places[rows] + np.outer([-1, 1], (shares * widths)[rows])
            values, errors = self.function(beside)
            is_clear = (abs(values - levels[rows]) > 2 * errors).any(axis=0)
            rows = rows[~is_clear & (shares[rows] < 1)]
            shares[rows] = np.minimum(_WIDENING * shares[rows], 1)
        return shares * widths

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
