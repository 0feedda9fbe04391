"""The range of a mean over a polyhedron on very many rows, to the digits that a message needs.

A linear program on a few rows gives prices, and one pass finds the rows that would improve it.
"""

from __future__ import annotations

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.sets import LinearSystem, Multipliers, Piece, Tilt, spread
from blythdsl_projections.solvers.cells import on_rows

_FIRST_ROWS = 500
_ROUNDS = 12
# Ten times the solver's own tolerance, in units of a row's spread.
_MISS = 1e-6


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
        if few is None or (found := _solved(few, values[rows], scale)) is None:
            return None
        best, prices = found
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


def _solved(piece: Piece, values: Floats, scale: float) -> tuple[float, Multipliers] | None:
    from scipy.optimize import linprog

    system = LinearSystem(piece)
    rows, equal = system.rows, system.equal
    result = linprog(
        (values[0] - values) / scale,
        rows[~equal],
        np.zeros(np.count_nonzero(~equal)),
        np.vstack([np.ones(len(values)), rows[equal]]),
        np.append(1.0, np.zeros(np.count_nonzero(equal))),
    )
    if result.status != 0:
        return None
    levels = rows @ result.x
    if np.where(equal, np.abs(levels), levels).max(initial=0) > _MISS:
        return None
    marginals = np.zeros(len(rows))
    marginals[~equal], marginals[equal] = result.ineqlin.marginals, result.eqlin.marginals[1:]
    return float(values @ result.x), system.by_constraint(-scale * marginals)
