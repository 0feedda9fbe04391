"""The range of a mean over a polyhedron on very many rows, to the digits that a message needs.

A linear program on a few rows gives prices, and one pass finds the rows that would improve it.
"""

from __future__ import annotations

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.sets import Piece, Tilt, spread
from blythdsl_projections.solvers.cells import on_rows
from blythdsl_projections.solvers.simplex import simplex

_FIRST_ROWS = 500
_ROUNDS = 12


def range_by_pricing(piece: Piece, values: Floats) -> Floats | None:
    """None if the piece has bounds on rows, or the first rows hold no member."""
    least, most = (_greatest(piece, sign * values) for sign in (-1, 1))
    return None if least is None or most is None else np.array([-least, most])


def _greatest(piece: Piece, values: Floats) -> float | None:
    stride, scale = len(values) // _FIRST_ROWS, spread(values)
    rows = np.flatnonzero(piece.base[::stride]) * stride
    barred = np.flatnonzero(piece.base == 0)
    for _ in range(_ROUNDS):
        few = on_rows(piece, rows) if len(rows) else None
        if few is None or (found := simplex(few, values[rows], scale)) is None:
            return None
        probs, prices = found
        best = float(values[rows] @ probs)
        scores = Tilt.of(piece, prices).scores(slice(None), len(values))
        scores += values
        scores[barred] = -np.inf
        if scores.max() - best <= 1e-7 * scale:
            return best if abs(best) > 1e-12 * scale else 0.0
        runs = scores[: _FIRST_ROWS * stride].reshape(-1, 5 * stride)
        entering = np.append(
            runs.argmax(axis=1) + np.arange(len(runs)) * 5 * stride, scores.argmax()
        )
        rows = np.union1d(rows, entering[scores[entering] > best])
    return None
