"""Linear programs over the members of every total weight that a piece's bands allow.

The unknowns are scaled weights x, their mean t, and the size u that the piece's own total has
on their scale. So the probabilities are x / (n t), and a member's total is t / u times the
piece's. Every linear line is then homogeneous in (x, t, u). Fixing u makes a total linear, and
fixing t a mean (Charnes and Cooper, 1962).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import TOLERANCE, Constraint, Linear, Margin, Never, Piece, RowBound
from blythdsl_projections.solvers.cells import collapsed

# Past so many rows, a program with a bound on each takes minutes.
MOST_ROWS = 50_000
_OPTIONS = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-10}


class Vertex(NamedTuple):
    """A member, its total weight, and a proved bound on the objective."""

    probs: Floats
    total: float
    bound: float


def left_open(piece: Piece, why: str) -> Unverified:
    return Unverified(
        f"{piece.totals}, and {why}",
        hint=f"give the total, as with the line `total[1] == {piece.total:.10g}`",
    )


def is_linear(line: Constraint) -> bool:
    """Whether it is linear in the weights, whatever their total."""
    if isinstance(line, Linear):
        return line.view is None and line.degree in ((0, 1) if line.per is None else (0,))
    return isinstance(line, Margin | RowBound)


def turns_on_total(piece: Piece) -> bool:
    """Whether the members' probabilities do, as they do not if only the total is in weights."""
    return any(
        line.degree != 0 and not (isinstance(line, Linear) and line.extent == (0, 0))
        for line in piece.constraints
    )


def totals_with_members(piece: Piece) -> tuple[float, float] | None:
    """Those that the linear lines allow. None is a proof that bands leave no such total."""
    if not piece.totals or piece.of(Never):
        return None
    cells = collapsed(piece)
    return OverTotals(cells[0] if cells else piece).totals()


class OverTotals:
    """The linear lines of a piece that has `totals`. Rows of weight 0 stay 0."""

    def __init__(self, piece: Piece) -> None:
        assert piece.totals
        self._piece, self._size = piece, len(piece.base)
        self._low, self._high = (end / piece.total for end in piece.totals[1:])
        if self._low <= 0:
            raise left_open(piece, "weights need a total that stays above 0")
        if self._size > MOST_ROWS:
            raise left_open(piece, f"all of them are covered only up to {MOST_ROWS:,} rows")
        band = np.array([[-1, self._low], [1, -self._high]])
        blocks = [sparse.hstack([sparse.csr_array((2, self._size)), sparse.csr_array(band)])]
        for line in filter(is_linear, piece.constraints):
            blocks += _rows(line, self._size)
        self._rows = sparse.vstack(blocks, format="csr")

    def greatest(self, values: Floats, degree: int) -> Vertex | None:
        """The greatest mean; or, with `degree` 1, the greatest mean times t / u."""
        return self._solved(np.r_[values / self._size, 0, 0, 0], degree, is_elastic=False)

    def totals(self) -> tuple[float, float] | None:
        """The least and the greatest total of a member. None is a proof that there is none."""
        ends = [self.greatest(np.full(self._size, sign), 1) for sign in (-1.0, 1.0)]
        if ends[0] and ends[1]:
            return ends[0].total, ends[1].total
        nearest = self._solved(np.r_[np.zeros(self._size + 2), -1], 1, is_elastic=True)
        if nearest is None or not nearest.bound < -TOLERANCE:
            raise left_open(self._piece, "whether any has a member could not be decided")
        return None

    def _solved(self, gains: Floats, degree: int, *, is_elastic: bool) -> Vertex | None:
        """A last unknown is how far each row may be missed."""
        from scipy.optimize import linprog

        size = self._size
        rows = sparse.hstack(
            [self._rows, sparse.csr_array(np.full((self._rows.shape[0], 1), -1.0))], "csr"
        )
        equal = np.zeros((2, size + 3))
        equal[0, :size], equal[0, size], equal[1, size + degree] = 1, -size, 1
        box = np.zeros((size + 3, 2))
        box[np.r_[self._piece.base > 0, True, True, is_elastic], 1] = np.inf
        # The solver's tolerances are absolute, and each row's gain is about 1 / n.
        found = linprog(
            -size * gains,
            rows,
            np.zeros(rows.shape[0]),
            equal,
            [0, 1],
            box,
            "highs-ipm",
            options=_OPTIONS,
        )
        if found.status != 0 or not found.x[size : size + 2].all():
            return None
        prices, levels = -found.ineqlin.marginals.clip(max=0) / size, -found.eqlin.marginals / size
        # Whatever the prices, they bound the gain of each member, which misses no row.
        left = np.r_[gains[:-1], 0] - prices @ rows - levels @ equal
        noise = 4 * EPSILON * (np.abs(gains) + prices @ abs(rows) + np.abs(levels) @ abs(equal))
        left = np.where(box[:, 1] > 0, left + noise, 0).clip(0)
        most_t, most_u = (self._high, 1.0) if degree else (1.0, 1 / self._low)
        slack = (size * left[:size].max() + left[size]) * most_t + left[size + 1] * most_u
        weights, (t, u, _) = found.x[:size].clip(0), found.x[size:]
        total = self._piece.total * min(max(t / u, self._low), self._high)
        return Vertex(weights / weights.sum(), total, levels[1] + slack)


def _rows(line: Constraint, size: int) -> Iterator[Any]:
    """Rows of size about 1, whose products with (x, t, u) are at most 0."""
    if isinstance(line, Linear):
        # The count or total includes the constant that was taken out of its values.
        centre = float(line.offset / line.factor)
        for values, *ends in line.rows():
            for sign, end in zip((-1, 1), map(float, ends), strict=True):
                if math.isfinite(end):
                    level = (end + centre) * (line.degree or 0)
                    row = np.r_[(values - end) / size, level, -level]
                    scale = float(np.abs(values - end).mean()) or abs(level) or 1.0
                    yield sparse.csr_array(sign * row[None] / scale)
    elif isinstance(line, Margin):
        places = line.codes, np.arange(size)
        labels = sparse.csr_array((np.full(size, 1 / size), places), (len(line.labels), size))
        for sign, shares in zip((-1, 1), line.ends, strict=True):
            closed = np.isfinite(shares)
            yield sign * _less(labels[closed], shares[closed], line)
    elif isinstance(line, RowBound):
        limits = size * np.broadcast_to(line.probs(), size)
        # No weight passes the total, so a limit that is too high to scale is none.
        closed = limits < 1 / EPSILON if line.side == "upper" else limits > 0
        rows = _less(sparse.eye_array(size, format="csr")[closed], limits[closed], line)
        yield rows if line.side == "upper" else -rows


def _less(sums: Any, limits: Floats, line: Constraint) -> Any:
    """The sums less their limits, which scale with u if the line is in weights, else with t."""
    columns = np.zeros((len(limits), 2))
    columns[:, line.degree or 0] = -limits
    return sparse.hstack([sums, sparse.csr_array(columns)])
