"""The teeth of a staircase in a function with no bounds, such as the cost of whole packs.

There may be no end of them, so only those are visited that lie where the function comes within a
tooth's height of its best.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Switch
from blythdsl.formula import evaluate_formula
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points
from blythdsl.search.breaks import Breaks, Edge, breaks_of, merged
from blythdsl.search.lines import MOST_ADDED, Line
from blythdsl.search.screening import with_breaks

# A gap that may matter is halved until it has no more steps than this.
_FEW = 2


def with_teeth(line: Line, stairs: Sequence[Switch], name: str) -> Line:
    """The line, cut at each step of the stairs that may hold its greatest value."""
    if not stairs or not np.isfinite(np.nanmax(line.values)):
        return line
    teeth = _Teeth(stairs, name, np.zeros(len(stairs)))
    line = line.grown(teeth.halves, MOST_ADDED)
    if line.capped:
        return line
    gaps = np.flatnonzero(teeth.hopeful(line) & teeth.counts(line).any(axis=0)).tolist()
    found = [teeth.within(line, gap, stairs) for gap in gaps]
    below, at, above = np.hstack([np.empty((3, 0)), *([b.below, b.at, b.above] for b in found)])
    breaks = Breaks.after(at) if line.whole else merged(below, at, above)[0]
    line = line if line.whole else line.kept(breaks.are_clear(line.places))
    return with_breaks(line, breaks, lambda line, guesses, margins: np.ones(len(guesses), bool))


@dataclass(frozen=True, eq=False)
class _Teeth:
    """`heights` has the greatest jump that each staircase was seen to make beside a best value."""

    stairs: Sequence[Switch]
    name: str
    heights: Floats

    def counts(self, line: Line) -> Floats:
        """The steps of each staircase in each gap, its ends included."""
        levels = np.array([evaluate_formula(s.gap, {self.name: line.places}) for s in self.stairs])
        low, high = np.sort([levels[:, :-1], levels[:, 1:]], axis=0)
        return np.asarray(np.nan_to_num(np.floor(high) - np.ceil(low) + 1))

    def within(self, line: Line, gap: int, stairs: Sequence[Switch]) -> Breaks:
        edges = [*map(Edge, stairs)]
        return breaks_of(edges, self.name, line.places[gap : gap + 2], Points(), line.whole)[0]

    def hopeful(self, line: Line) -> Any:
        """Either end of a gap may lie at a tooth's foot, and the curve may turn between them."""
        values = np.nan_to_num(line.values, nan=-np.inf)
        left, right = values[:-1], values[1:]
        turn = np.nan_to_num(abs(left - right), posinf=0)
        return np.maximum(left, right) + turn + 2 * self.heights.sum() >= values.max()

    def halves(self, line: Line) -> Floats:
        counts, best = self.counts(line), np.nanargmax(line.values)
        for index, own in enumerate(counts):
            if len(few := np.flatnonzero((own > 0) & (own <= _FEW))):
                steps = self.within(line, few[abs(few - best).argmin()], [self.stairs[index]])
                jumps = line.curve(steps.above[:1])[0] - line.curve(steps.below[:1])[0]
                self.heights[index] = abs(jumps[np.isfinite(jumps)]).max(
                    initial=self.heights[index]
                )
        middles = line.places[1:] / 2 + line.places[:-1] / 2
        return np.asarray(middles[self.hopeful(line) & (counts > _FEW).any(axis=0)])
