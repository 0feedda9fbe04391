"""Posing the projection onto one piece, with nearly dependent lines restated first."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.errors import NoAnswer
from blythdsl.objects.context import Context, Solved
from blythdsl.sets import Empty, ForwardProblem, Linear, Multipliers, Never, Piece, Solution, verify
from blythdsl_projections.solvers.dependence import Reduction, as_written, reductions, restated


def solve_piece(
    context: Context, piece: Piece, near: Multipliers | None = None, *, any_member: bool = False
) -> Solved[Solution]:
    """The verified projection onto one piece. Raises `Empty` if there is none."""
    if piece.of(Never):
        raise Empty
    if found := reductions(piece):
        for line in piece.of(Linear):
            line.require_values()
        return _solve_restated(context, piece, found)
    return context.solve(ForwardProblem(piece, near, any_member))


def _solve_restated(context: Context, piece: Piece, found: list[Reduction]) -> Solved[Solution]:
    def within(slack: float) -> Solved[Solution]:
        try:
            return context.solve(ForwardProblem(restated(piece, found, slack)))
        except Empty as failure:
            raise Empty(as_written(failure.proof, found)) from None

    # Rounding alone can put a target at the edge of its range just outside it.
    for slack in (0, 1, 4):
        try:
            solved = within(slack)
            break
        except NoAnswer:
            if slack == 4:
                raise
    # What the rounding of the targets does to the answer shows when they are given more room.
    answer, looser = solved.answer, within(2 * slack + 2).answer
    moved = float(np.abs(answer.probs - looser.probs).sum())
    answer = replace(
        answer,
        multipliers=as_written(answer.multipliers, found),
        faces=tuple(as_written(face, found) for face in answer.faces),
        error=answer.error + 2 * moved + sum(each.error for each in found),
        blur=2 * abs(answer.kl - looser.kl),
        residual=max(answer.residual, verify(piece, answer.probs)),
    )
    return replace(solved, answer=answer)


def is_feasible(context: Context, piece: Piece) -> bool:
    """Whether some distribution on the rows of positive weight is in the piece."""
    try:
        solve_piece(context, piece, any_member=True)
    except Empty:
        return False
    return True
