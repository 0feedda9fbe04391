"""Searching for the zeros of divisors, and the peaks of terms, that have no closed form.

The grid is only a sample: `hidden` checks the finished panels by bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from blythdsl.analysis.solving import calls_in
from blythdsl.formula import Formula
from blythdsl.formula.program import Program
from blythdsl.formula.scaling import Scaling
from blythdsl.integration.cuts import by_item, in_order
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.roots import find_roots
from blythdsl.numerics.section_search import section_search

# A limit on effort: each needs two series. An integral with more is refused.
MOST_POLES = 16
_SHARES = np.linspace(0, 1, 24, endpoint=False)[:, None, None]
_REACHES = 2.0 ** np.arange(-40, 80, 0.5)[:, None]
# A zero that is bracketed this tightly, for its size, can be the point of a series.
_SHARP = 1e-12
# Rounding hides a double zero over 1e-8 of its size, and a triple one over this much.
_MULTIPLE = 1e-5
# Such a zero is usually at a number that the program wrote. The multiples of 1 / 1200 are all the
# hundredths, twelfths and sixteenths; at any of them in the bracket the divisor is 0 within its
# rounding. Any other multiple zero is blurred: its verdict is measured, not derived.
_WRITTEN = 1200

Zeros = tuple[Indices, Floats, Floats]
"""Each zero's item, and two ends between which it lies."""


class PoleSearch:
    """On a grid between the known cuts, and far beyond them if the divisor is a formula."""

    def __init__(self, x: Formula, divisors: Sequence[Formula]) -> None:
        self.x = x
        scaling = Scaling()
        self._divisors = [(Program([scaling.split(d)[0]]), calls_in(d)) for d in divisors]

    def zeros(self, batch: Batch, cuts: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Tables of the zeros that are known to all digits, and of those that rounding blurs.

        A table has more than `MOST_POLES` rows if there are too many.
        """
        found: list[Zeros] = []
        for program, opaque in self._divisors:
            grid = _grid(cuts, low, high, _REACHES[:0] if opaque else _REACHES)
            found += _Divisor(self.x, program, batch).zeros(grid)
        item, before, after = (np.concatenate(part) for part in zip(*found, strict=True))
        places, sharp = _rounded(before, after)
        return (
            by_item(item[sharp], places[sharp], batch.count, MOST_POLES),
            by_item(item[~sharp], places[~sharp], batch.count, MOST_POLES),
        )


class PeakSearch:
    """A logarithm shows the way to its peak from afar, so a coarse grid will do."""

    def __init__(self, x: Formula, humps: Sequence[Formula]) -> None:
        self.x = x
        self._humps = [Program([hump]) for hump in humps]

    def peaks(self, batch: Batch, low: Floats, high: Floats) -> Floats:
        grid = _grid(np.array([low, high]), low, high, _REACHES[::4])
        return np.vstack([self._peaks(hump, batch, grid) for hump in self._humps])

    def _peaks(self, hump: Program, batch: Batch, grid: Floats) -> Floats:
        def depth(points: Floats, at: Batch) -> Floats:
            (height,) = hump.values(hump.run({**at.values, self.x: points}))
            return -np.asarray(height)

        depths = depth(grid, batch)
        left, middle, right = depths[:-2], depths[1:-1], depths[2:]
        # A gentle hump is wide enough for any panel to see.
        steep = np.maximum(left, right) > middle + np.minimum(1, abs(middle)) + 1e-9 * abs(middle)
        row, item = np.nonzero((middle < left) & (middle <= right) & steep)
        near, before, after = partial(depth, at=batch[item]), grid[row, item], grid[row + 2, item]
        places, _ = section_search(near, before, after)
        # A pole has its own treatment, which an edge just beside it would spoil.
        blunt = abs(near(places + 1e-11 * (after - before)) - near(places)) < 0.01
        return by_item(item[blunt], places[blunt], batch.count)


def _grid(cuts: Floats, low: Floats, high: Floats, reaches: Floats) -> Floats:
    """Points between the cuts, and at many distances from them and from the ends, in order."""
    known = np.vstack([cuts, np.clip(np.zeros(len(low)), low, high)])
    known = np.sort(np.where(np.isfinite(known), known, known[-1]), axis=0)
    between = (known[:-1] + _SHARES * np.diff(known, axis=0)).reshape(-1, len(low))
    far = [known[0] - reaches, known[-1] + reaches, low + reaches, high - reaches]
    grid = np.vstack([between, known[-1], *far])
    return in_order(grid, (grid >= low) & (grid <= high))


@dataclass(frozen=True)
class _Divisor:
    x: Formula
    program: Program
    batch: Batch

    def __call__(self, points: Floats, item: Indices) -> tuple[Floats, Floats]:
        if not points.size:
            return points, points
        at = self.batch[item].including({self.x: points})
        trace = self.program.run(at.values)
        value, error = self.program.values(trace)[0], self.program.errors(trace, at.errors)[0]
        return value, error + np.zeros_like(value)

    def sure(self, points: Floats, item: Indices) -> Floats:
        """The values, with 0 where their sign is in doubt."""
        value, error = self(points, item)
        return np.where(abs(value) <= 4 * error, 0.0, value)

    def zeros(self, grid: Floats) -> list[Zeros]:
        values = np.full(grid.shape, np.nan)
        real = np.nonzero(np.isfinite(grid))
        values[real] = self.sure(grid[real], real[1])
        row, item = np.nonzero(values[:-1] * np.sign(values[1:]) < 0)
        crossings = self._crossings(item, grid[row, item], grid[row + 1, item])
        return [crossings, _hits(grid, values), *self._dips(grid, values)]

    def _crossings(self, item: Indices, before: Floats, after: Floats) -> Zeros:
        ends = self(before, item)[0], self(after, item)[0]
        roots = find_roots(lambda at, chosen: self(at, item[chosen]), before, after, *ends, 0.0)
        return item, roots.low, roots.high

    def _dips(self, grid: Floats, values: Floats) -> list[Zeros]:
        """Where the divisor turns back between grid points, it may touch zero or cross it twice."""
        left, middle, right = abs(values[:-2]), abs(values[1:-1]), abs(values[2:])
        dips = (middle > 0) & (middle < left) & (middle <= right)
        dips &= (2 * middle < np.maximum(left, right)) & (abs(np.diff(np.sign(values), 2, 0)) == 0)
        row, item = np.nonzero(dips)
        sign, before, after = np.sign(values[row, item]), grid[row, item], grid[row + 2, item]
        bottom, _ = section_search(lambda points: self(points, item)[0] * sign, before, after)
        depth = self.sure(bottom, item) * sign
        twice, blur = depth < 0, 1e-7 * np.maximum(abs(bottom), after - before)
        return [
            self._crossings(item[twice], before[twice], bottom[twice]),
            self._crossings(item[twice], bottom[twice], after[twice]),
            (item[depth == 0], (bottom - blur)[depth == 0], (bottom + blur)[depth == 0]),
        ]


def _hits(grid: Floats, values: Floats) -> Zeros:
    """Runs of grid points at which the divisor cannot be told from zero."""
    zero = np.pad(values == 0, ((1, 1), (0, 0))).T
    (item, first), (_, last) = (
        np.nonzero(zero[:, 1:] > zero[:, :-1]),
        np.nonzero(zero[:, 1:] < zero[:, :-1]),
    )
    padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.nan)
    flanked = ~np.isnan(padded[first, item] * padded[last + 1, item])
    return item[flanked], grid[first, item][flanked], grid[last - 1, item][flanked]


def _rounded(before: Floats, after: Floats) -> tuple[Floats, Any]:
    """The zeros, each at a round number if one fits, and whether each is then sharp."""
    middle = (before + after) / 2
    round_number = np.where(
        (before <= 0) & (after >= 0), 0.0, np.round(middle * _WRITTEN) / _WRITTEN
    )
    narrow = after - before <= _MULTIPLE * abs(middle)
    fits = (before <= round_number) & (round_number <= after) & (narrow | (round_number == 0))
    return np.where(fits, round_number, middle), fits | (after - before <= _SHARP * abs(middle))
