"""On many rows the verifier reads the columns once, and must still refuse each kind of fault."""

import numpy as np
import pytest

from blythdsl.errors import Span, Unverified
from blythdsl.sets import ForwardProblem, Linear, Origin, Piece, Solution

ROWS = 60_000
RANDOM = np.random.default_rng(11)
MATRIX, SLOPES = RANDOM.normal(size=(6, ROWS)), RANDOM.normal(size=6) / 5
TILTED = np.exp(SLOPES @ MATRIX) / np.exp(SLOPES @ MATRIX).sum()
TARGETS = MATRIX @ TILTED


def verified(columns, targets=TARGETS, slopes=SLOPES):
    origin = Origin(0, None, "a mean", Span(1, 1, 1, 1))
    lines = tuple(Linear(origin, "E[x]", x, m, m) for x, m in zip(columns, targets, strict=True))
    # In another order than the lines', which a backend is free to choose.
    multipliers = {index: slopes[index, None] for index in reversed(range(6))}
    problem = ForwardProblem(Piece(np.full(ROWS, 1 / ROWS), ROWS, lines))
    return problem.verified(None, Solution(TILTED, multipliers))


@pytest.mark.parametrize("columns", [MATRIX, [row.copy() for row in MATRIX]])
def test_only_the_tilt_that_meets_the_targets_passes(columns):
    assert verified(columns).kl == pytest.approx(TILTED @ np.log(ROWS * TILTED), abs=1e-13)
    with pytest.raises(Unverified, match="miss"):
        verified(columns, targets=TARGETS + 1e-9 * np.eye(6)[4])
    with pytest.raises(Unverified, match="duality gap"):
        verified(columns, slopes=SLOPES + 1e-3)
