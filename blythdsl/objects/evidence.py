"""What stands behind a fact or a result."""

from __future__ import annotations

from enum import IntEnum


class Evidence(IntEnum):
    """In rising strength, so that a conclusion has the `min` of what it rests on."""

    SAMPLED = 1
    """Random or quasi-random draws, with a standard error."""
    SEARCHED = 2
    """A search that covered every jump, end and scale that the formulas show, and met no cap."""
    COMPUTED = 3
    """A converged computation with a checked error, whose convergence the formulas show."""
    PROVED = 4
    """Exact arithmetic, algebra, interval bounds or a theorem."""

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def supports_a_theorem(self) -> bool:
        return self >= Evidence.COMPUTED
