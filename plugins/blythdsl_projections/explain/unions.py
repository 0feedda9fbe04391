"""A query on a union, piece by piece. If every piece is empty, the error says why."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from blythdsl.objects.context import Context, Solved
from blythdsl.sets import Empty, Multipliers, Piece, Solution
from blythdsl_projections.explain.clashes import explain_empty
from blythdsl_projections.solvers.projection import solve_piece

T = TypeVar("T")


def over_pieces(
    context: Context, pieces: Sequence[Piece], work: Callable[[Piece], T], *, all_rows: bool = True
) -> list[tuple[Piece, T]]:
    """The work's result on each piece that is not empty.

    With `all_rows`, rows of weight 0 may gain mass, so they are not blamed for an empty set.
    """
    found, proofs = [], []
    for piece in pieces:
        try:
            found.append((piece, work(piece)))
        except Empty as failure:
            proofs.append(failure.proof)
            if len(pieces) > 1 and piece.totals and _has_other_totals(piece, all_rows):
                raise explain_empty(context, [piece.opened() if all_rows else piece]) from None
    if found:
        return found
    if all_rows:
        raise explain_empty(context, [piece.opened() for piece in pieces])
    raise explain_empty(context, pieces, proofs)


def _has_other_totals(piece: Piece, all_rows: bool) -> bool:
    """Then the piece is not empty, and a union's answer might lie in it."""
    from blythdsl_projections.solvers.open_totals import totals_with_members

    return totals_with_members(piece.opened() if all_rows else piece) is not None


def closest_of(found: Sequence[tuple[Piece, Solved[Solution]]]) -> tuple[Piece, Solved[Solution]]:
    """The least divergence. It is proved to be the least only if each piece's is."""
    piece, best = min(found, key=lambda each: each[1].answer.kl)
    if any(solved.answer.optimum == "local" for _, solved in found):
        best = replace(best, answer=replace(best.answer, optimum="local"))
    return piece, best


def projected(
    context: Context, pieces: Sequence[Piece], near: Multipliers | None = None
) -> tuple[Piece, Solved[Solution]]:
    """The forward projection onto a union."""
    return closest_of(
        over_pieces(
            context, pieces, lambda piece: solve_piece(context, piece, near), all_rows=False
        )
    )
