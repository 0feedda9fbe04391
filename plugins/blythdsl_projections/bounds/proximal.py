"""A member of a set that has curved sides, at which a mean is stationary: by entropic steps.

Where the optimum lies on a smooth side and not at a corner, the greatest mean under the views'
tangents jumps from corner to corner, and no descent settles. The proximal point method charges
each step its relative entropy from the last point q. The p that maximises
s mean(values) - I(p, q) is the projection of q exp(s values), and p = q only at a stationary point.

That p is optimal means (r - p) @ (log(p / q) - s values) >= 0 for every r under the tangents. So no
such r has a mean above that of p by more than max log(p / q) / s, which is the gap.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Piece, Solution
from blythdsl_projections.nonlinear.descent import Descent
from blythdsl_projections.nonlinear.objective import Candidate, Objective, Solver
from blythdsl_projections.solvers.projection import solve_piece

# Values of s, for values with a range of 1. A long step empties rows sooner, but may overshoot.
_STRENGTHS = (3.0, 10.0, 1.0, 30.0)
# A row that one step has emptied may be wanted by the next.
_LEAST_WEIGHT = 1e-30
# In the values' range: the widest gap that is an answer.
_WIDEST_GAP = 1e-8


@dataclass(frozen=True)
class _ProximalStep(Objective[Solution]):
    context: Context
    costs: Floats
    strength: float
    still = 1e-13

    def cost(self, points: Floats) -> float:
        return float(points[0] @ self.costs)

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[Solution] | None, at: Floats | None
    ) -> Candidate[Solution]:
        assert at is not None
        last = np.maximum(at[0], _LEAST_WEIGHT)
        tilted = last * np.exp(-self.strength * self.costs)
        piece = replace(pieces[0], base=tilted / tilted.sum())
        found = solve_piece(self.context, piece, near.result.multipliers if near else None).answer
        slopes = {index: each / self.strength for index, each in found.multipliers.items()}
        points, gap = found.probs[None], abs(np.log(found.probs / last).max()) / self.strength
        return Candidate(self.cost(points), points, [slopes], found, cost_error=gap)


def stationary_member(
    context: Context, piece: Piece, costs: Floats, start: Floats
) -> Candidate[Solution] | None:
    """For costs from 0 to 1, to be made least. Its `cost_error` is the gap."""
    for strength in _STRENGTHS:
        found = Descent(Solver(_ProximalStep(context, costs, strength)), [piece]).run(start[None])
        if found and found.cost_error <= _WIDEST_GAP:
            return found
    return None
