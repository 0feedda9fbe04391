"""Smaller pieces that stand for a large one: some of its rows, or the cells of its margins."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.sets import Constraint, Linear, Margin, Piece, RowBound
from blythdsl.tables import Codes, looked_up


def on_rows(piece: Piece, rows: slice | Codes) -> Piece | None:
    """The piece on some of its rows, if it has only linear constraints and margins."""
    constraints: list[Constraint] = []
    for each in piece.constraints:
        if isinstance(each, Margin):
            constraints.append(replace(each, codes=each.codes[rows].copy()))
        elif isinstance(each, Linear):
            per = None if each.per is None else each.per[rows].copy()
            constraints.append(replace(each, values=each.values[rows].copy(), per=per, view=None))
        else:
            return None
    return Piece(piece.base[rows] / piece.base[rows].sum(), piece.total, tuple(constraints))


def collapsed(piece: Piece) -> tuple[Piece, Codes] | None:
    """Rows with the same labels keep their proportions, so each cell can stand for its rows."""
    margins, rows = piece.of(Margin), len(piece.base)
    sizes = [len(margin.labels) for margin in margins]
    only_labels = all(isinstance(each, Margin | RowBound) for each in piece.constraints)
    if not (margins and only_labels) or rows < 2000 or math.prod(sizes) > 2 * rows:
        return None
    ratios = {bound: _as_ratio(bound, piece.base) for bound in piece.of(RowBound)}
    if None in ratios.values():
        return None
    (whole,) = piece.fused(math.prod(sizes))
    masses = whole.sums(piece.base)
    filled = np.flatnonzero(masses)
    if len(filled) > 0.7 * rows:
        return None
    base = masses[filled]
    fused = (piece.constraints[index] for index in whole.members)
    levels = dict(zip(fused, np.unravel_index(filled, whole.sizes), strict=True))
    constraints = [
        replace(each, codes=levels[each])
        if isinstance(each, Margin)
        else replace(each, limit=ratios[each] or 0.0, unit=base)
        if isinstance(each, RowBound)
        else each
        for each in piece.constraints
    ]
    places = np.zeros(len(masses), np.int32)
    places[filled] = np.arange(len(filled))
    return replace(piece, base=base, constraints=tuple(constraints)), looked_up(places, whole.codes)


def _as_ratio(bound: RowBound, base: Floats) -> float | None:
    if isinstance(bound.limit, np.ndarray):
        return None
    if bound.unit is base:
        return float(bound.limit)
    is_even = np.ndim(bound.unit) == 0 and base.min() == base.max()
    return float(bound.probs() / base[0]) if is_even else None
