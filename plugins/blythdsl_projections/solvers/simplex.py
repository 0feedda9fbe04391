"""The greatest mean over a polyhedron as a sparse linear program. The caller verifies it."""

from __future__ import annotations

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.sets import LinearSystem, Multipliers, Piece

# In units of a row's spread. A point that misses a row by more is not taken for an optimum.
_MISS = 1e-6


def simplex(piece: Piece, values: Floats, scale: float) -> tuple[Floats, Multipliers] | None:
    """The probabilities and the prices, or None if no optimum is found."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, vstack

    system, size = LinearSystem(piece), len(values)
    rows, targets, equal = system.sparse()
    floor, cap = piece.box()
    box = np.empty((size, 2))
    box[:, 0], box[:, 1] = 0 if floor is None else floor, np.inf if cap is None else cap
    # In units of a row's usual probability, since the solver's tolerances are absolute.
    found = linprog(
        (values.max() - values) / scale,
        rows[~equal],
        size * targets[~equal],
        vstack([csr_array(np.ones((1, size))), rows[equal]]),
        size * np.append(1.0, targets[equal]),
        size * box,
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-10},
    )
    if found.status != 0:
        return None
    probs = (found.x / size).clip(*box.T)
    levels = rows @ probs - targets
    if np.where(equal, np.abs(levels), levels).max(initial=0) > _MISS:
        return None
    marginals = np.zeros(len(targets))
    marginals[~equal] = np.minimum(found.ineqlin.marginals, 0)
    marginals[equal] = found.eqlin.marginals[1:]
    return probs, system.by_constraint(-scale * marginals)
