"""Proving or refuting a claim all over a box, by interval bounds on ever smaller boxes.

A box is done with once its bounds show the claim; a point whose bounds deny it refutes it. Other
boxes are cut along each variable in turn. This is set inversion.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from blythdsl.analysis.bounds import Bounds, comparison
from blythdsl.analysis.intervals import Boxes, CentredForm, enclose, enclosures
from blythdsl.formula.build import var
from blythdsl.formula.nodes import Formula, walk
from blythdsl.numerics.arrays import Floats
from blythdsl.numerics.outward import TINY
from blythdsl.numerics.subdivision import (
    Cells,
    is_divisible,
    pieces_for,
    points_within,
    simplest_between,
)

Range: TypeAlias = tuple[float, float]
"""A lower and an upper end."""
Box: TypeAlias = Mapping[str, Range]
"""Closed ranges. An open end is given as the next float; a variable left out is any number."""

LINE: Range = (-math.inf, math.inf)
"""The range of all numbers."""
# Limits on effort. A claim that meets one is left open, so they decide no verdict.
_MOST_BOXES, _MOST_ROUNDS, _MOST_VARIABLES = 20_000, 24, 5
# Both corners, where a closed end may break a claim, and a point with nothing special about it.
_TRIED = (0.382, 0.0, 1.0)


@dataclass(frozen=True)
class Finding:
    """A claim is `proved`, or fails at a `counterexample`, or with neither is left open."""

    proved: bool
    counterexample: Mapping[str, float] | None = None


def decide(claim: Formula, box: Box, whole: Collection[str] = ()) -> Finding:
    """Whether a condition holds all over the box, in which some variables are `whole` numbers."""
    if enclose(claim, box).is_true:
        return Finding(proved=True)
    names = sorted(claim.variables)
    if not names:
        return Finding(False, {} if enclose(claim, {}).is_zero else None)
    if len(names) > _MOST_VARIABLES:
        return Finding(False)
    ends = np.array([box.get(name, LINE) for name in names], float).T[..., None]
    counted = np.array([name in whole for name in names])
    cells, truth = Cells(names, counted, ends, np.zeros(1, np.intp)).by_sign(), _Truth(claim, names)
    provable, spent = True, 0
    for turn in range(_MOST_ROUNDS):
        cells = truth.unproved(cells)
        if not len(cells):
            return Finding(provable)
        points = _points_in(cells)
        at_points = truth.over({n: (p, p) for n, p in zip(names, points, strict=True)})
        false, true, _ = np.broadcast_arrays(at_points.is_zero, at_points.is_true, points[0])
        if false.any():
            return Finding(False, _plainest(names, points[:, false]))
        # Where rounding hides the truth at single points, smaller boxes cannot show it.
        hopeful = true.any(axis=0) & is_divisible(*cells.ends).any(axis=0)
        provable &= bool(hopeful.all())
        pieces = pieces_for(hopeful.sum() * len(names) ** 2)
        cells, spent = cells[hopeful].cut(turn % len(names), pieces), spent + len(cells)
        if not len(cells) or spent + len(cells) > _MOST_BOXES:
            break
    return Finding(False)


def _plainest(names: list[str], points: Floats) -> dict[str, float]:
    """Of some points, which are columns, the one whose coordinates are nearest in size to 1."""
    extremeness = abs(np.log(np.where(points == 0, 1.0, abs(points)))).sum(axis=0)
    return dict(zip(names, points[:, extremeness.argmin()].tolist(), strict=True))


class _Truth:
    """A claim's bounds, with each of its comparisons judged by a centred form."""

    def __init__(self, claim: Formula, names: list[str]) -> None:
        self.claim = claim
        self._gaps = {
            node: CentredForm(node.args[0] - node.args[1], [var(name) for name in names])
            for node in _comparisons(claim)
            if not any(part.is_constant and isinstance(part.value, str) for part in walk(node))
        }

    def over(self, boxes: Boxes) -> Bounds:
        known = {n: comparison(n.op, gap.over(boxes)[0]) for n, gap in self._gaps.items()}
        return enclosures([self.claim], boxes, known)[self.claim]

    def unproved(self, cells: Cells) -> Cells:
        """A box beside 0 is also tried with 0 in it, where a tight claim may be exact."""
        beside = (abs(cells.ends) == TINY).any(axis=(0, 1))
        both = (
            cells + replace(cells, ends=np.where(abs(cells.ends) == TINY, 0.0, cells.ends))[beside]
        )
        true = np.broadcast_to(self.over(both.boxes).is_true, len(both))
        proved = true[: len(cells)].copy()
        proved[beside] |= true[len(cells) :]
        return cells[~proved]


def _comparisons(claim: Formula) -> Iterator[Formula]:
    if claim.is_comparison:
        yield claim
    elif claim.op in ("and", "or", "not"):
        for part in claim.args:
            yield from _comparisons(part)


def _points_in(cells: Cells) -> Floats:
    """For each variable, a row for each point that is tried in the boxes."""
    rows = []
    for low, high, whole in zip(*cells.ends, cells.whole, strict=True):
        points = points_within(low, high, _TRIED)
        nearby = points_within(low, high, (_TRIED[0] - 0.1, _TRIED[0] + 0.1))
        points[0] = simplest_between(*nearby)
        rows.append(np.floor(points) if whole else points)
    return np.array(rows)
