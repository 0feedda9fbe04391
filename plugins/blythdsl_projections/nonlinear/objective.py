"""What the search over views asks of the quantity that it minimises."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Multipliers, Piece

T = TypeVar("T")

# A solve that fails has run every backend to its last step, which costs about this many solves.
_FAILED_SOLVE = 40


@dataclass(frozen=True, eq=False)
class Candidate(Generic[T]):
    """An optimum over some pieces, with a row of `points` for each. `result` is the objective's.

    A multiplier is d cost / d target. Unless `is_regular`, a line may bind with a multiplier of 0,
    by forcing rows to 0. The search fills in the last four fields.
    """

    cost: float
    points: Floats
    multipliers: Sequence[Multipliers]
    result: T
    is_regular: bool = True
    tangents: Sequence[Piece] = ()
    """The pieces that were solved, if tangents stood for the views."""
    movement: float = 0.0
    """How far the last step of a descent moved the points."""
    cost_error: float = 0.0
    is_global: bool = True


class Objective(Generic[T]):
    """A cost of one distribution from each piece, with a size near 1 or less.

    The defaults suit one that is solved as a general convex program.
    """

    gap = 5e-10
    """A cost this close to the lower bound is optimal: half of what `project` may leave."""
    still = 1e-10
    """A descent ends at a step this short, which is as accurate as the solver's points."""
    most_solves = 700
    is_cheap = False
    """Whether solves are cheap enough to branch on every view that has a relaxation."""
    needs_tangents = True
    """Whether an answer must have the views' multipliers, which only a descent gives."""
    least_share = 1e-3
    """The least share of a mean's interval that each of its halves keeps."""

    def cost(self, points: Floats) -> float:
        raise NotImplementedError

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[T] | None, at: Floats | None
    ) -> Candidate[T]:
        """The optimum over pieces with no views, or `Empty`. `near` is that of similar pieces.

        A cost that is not convex is replaced by its tangent at `at`.
        """
        raise NotImplementedError

    def start(self, free: Floats) -> Floats:
        """Where the first descent begins. `free` is the optimum without the views."""
        raise NotImplementedError

    def restarts(self, free: Floats, best: Floats) -> Iterable[Floats]:
        """More places to descend from, if the best that was found is not proved to be so."""
        return ()

    def unsettled(self) -> Unverified:
        """The error if nothing was found, and nothing ruled out."""
        return Unverified(
            "the search over views that are not linear did not settle",
            hint="fix the lower moments too, as in `E[x] == 1` beside `var[x] == 4`",
        )


class Solver(Generic[T]):
    """Solves for an objective, until its allowance is spent."""

    def __init__(self, objective: Objective[T]) -> None:
        self.objective, self._left = objective, objective.most_solves

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def __call__(
        self, pieces: Sequence[Piece], near: Candidate[T] | None, at: Floats | None = None
    ) -> Candidate[T]:
        if self.is_spent:
            raise Unverified("the search has run out")
        self._left -= 1
        try:
            return self.objective.solve(pieces, near, at)
        except Unverified:
            self._left -= _FAILED_SOLVE
            raise
