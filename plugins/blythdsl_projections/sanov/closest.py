"""The sample of size n in a convex piece that is closest to p, by integer programming.

The cost n I(k / n, p) is a sum of convex functions of the counts, so it is linear in each count's
steps. Only steps near the projection can matter, by the Pythagorean inequality.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, eye_array, hstack

from blythdsl.objects.numbers import Floats
from blythdsl_projections.sanov.lattice import Counts, Lattice
from blythdsl_projections.sanov.multinomial import deviance, window

MOST_STEPS = 30_000
NODES = 200
ROUNDS = 12
INFEASIBLE = 2
# HiGHS drops a coefficient below 1e-9, refuses one above 1e15, and has absolute tolerances.
SMALLEST, LARGEST_WHOLE = 1e-8, 1e6


@dataclass(frozen=True)
class Bracket:
    """The least I over some samples lies between these. Both are inf if there are no samples."""

    low: float
    high: float


def sample_rate(counts: Counts, probs: Floats) -> float:
    n = int(counts.sum())
    return float(deviance(counts, n * probs).sum()) / n


def lattice_rate(lattice: Lattice, probs: Floats, tilted: Floats, rate: float) -> Bracket:
    if lattice.is_plainly_empty:
        return Bracket(math.inf, math.inf)
    n, depth = lattice.n, 3.0
    found = Bracket(rate, math.inf)
    cuts = _cuts(lattice, tilted)
    for _ in range(ROUNDS):
        least, most = window(tilted, n, depth)
        outside = rate + depth / n if least.any() or (most[tilted > 0] < n).any() else math.inf
        least, most = np.maximum(least, lattice.least), np.minimum(most, lattice.most)
        if np.maximum(most - least, 0).sum() > MOST_STEPS:
            break
        counts, floor = _solved(lattice, probs, least, most, cuts)
        found = Bracket(max(found.low, min(floor, outside)), found.high)
        if counts is not None and not lattice.contains(counts[None])[0]:
            if not (more := _cuts(lattice, counts / n)):
                break
            cuts += more
            continue
        if counts is not None:
            found = Bracket(found.low, min(found.high, sample_rate(counts, probs)))
            if found.low > found.high + 1e-9:  # This sample refutes a bound that HiGHS gave.
                return Bracket(rate, found.high)
        if floor < outside or outside == math.inf:
            break
        depth = min(n * (found.high - rate) + 1e-3, 8 * depth)
    return found


def _cuts(lattice: Lattice, probs: Floats) -> list[LinearConstraint]:
    """Half-spaces that hold the balls, and touch or exclude these probabilities."""
    cuts = []
    for ball in lattice.balls:
        if ball.excess(probs) > -1e-9:
            slope, bound = ball.half_space(ball.witness((1 - 1e-6) * probs + 1e-6 * ball.centre))
            cuts.append(LinearConstraint(slope, -np.inf, lattice.n * bound))
    return cuts


def _solved(
    lattice: Lattice, probs: Floats, least: Counts, most: Counts, cuts: list[LinearConstraint]
) -> tuple[Counts | None, float]:
    """The best counts found between the limits, and a bound below their I."""
    n, size, widths = lattice.n, len(probs), most - least
    if (widths < 0).any():
        return None, math.inf
    owners = np.repeat(np.arange(size), widths)
    ks = least[owners] + np.arange(len(owners)) - np.repeat(np.cumsum(widths) - widths, widths)
    costs = deviance(ks + 1, n * probs[owners]) - deviance(ks, n * probs[owners])
    ranges = [(np.ones(size), n, n), *((t.scores, t.low, t.high) for t in lattice.totals)]
    ranges += [(cut.A[0], cut.lb[0], cut.ub[0]) for cut in cuts]
    # The variables are each count's rise above its least value, then the steps that make it up.
    rows = np.array([row for row, _, _ in ranges])
    low, high = np.array([ends for _, *ends in ranges], float).T - rows @ least
    rows, low, high = _scaled(rows, low, high, widths)
    steps = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (size, len(owners)))
    result = milp(
        np.r_[np.zeros(size), costs],
        integrality=np.r_[np.ones(size), np.zeros(len(owners))],
        bounds=Bounds(0, np.r_[widths, np.ones(len(owners))]),
        constraints=[
            LinearConstraint(
                hstack([csr_array(rows), csr_array((len(rows), len(owners)))]), low, high
            ),
            LinearConstraint(hstack([eye_array(size), -steps]), 0, 0),
        ],
        options={"node_limit": NODES, "mip_rel_gap": 0.0},
    )
    # SciPy gives this status to a model that HiGHS refused, too.
    if result.status == INFEASIBLE and "model error" not in result.message.lower():
        return None, math.inf
    if result.x is None or result.mip_dual_bound is None:
        return None, 0.0
    # HiGHS closes its gap to 1e-6.
    floor = float(deviance(least, n * probs).sum() + result.mip_dual_bound - 1e-6) / n
    return least + np.rint(result.x[:size]).astype(np.int64), floor


def _scaled(rows: Floats, low: Floats, high: Floats, widths: Counts) -> tuple[Floats, ...]:
    """Rows in the solver's range, whatever their units, which admit every sample that they did."""
    sizes = np.abs(rows).max(axis=1)
    sizes[(sizes == 0) | ((rows == np.rint(rows)).all(axis=1) & (sizes <= LARGEST_WHOLE))] = 1
    rows = rows / sizes[:, None]
    dropped = np.where(np.abs(rows) < SMALLEST, rows, 0.0)
    reach = np.abs(dropped) @ widths
    return rows - dropped, low / sizes - reach, high / sizes + reach
