"""A projection as the user gets it: the fit, with its audit and its pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.objects import Block, Picture
from blythdsl.objects.context import Context, Solved
from blythdsl.objects.numbers import Floats, as_kind
from blythdsl.sets import Multipliers, Piece, Response, Set, Solution, lower
from blythdsl.tables import Codes, Table
from blythdsl_projections.explain.fit import Fit, with_targets_rounded
from blythdsl_projections.explain.unions import projected
from blythdsl_projections.solvers.together import Groups, Together


class Projection(Fit):
    @cached_property
    def row_weights(self) -> Floats:
        return self.solution.probs * self.piece.total

    def again(self, context: Context, base: Table) -> Table:
        if self.reverse:
            found = context.call("reverse_project", base, onto=self.onto)
            return as_kind(found, Table, "the reverse projection of a replicate")
        return forward_projection(
            context, base, self.onto, self.groups.codes if self.groups else None
        )

    def response(self) -> Response:
        from blythdsl_projections.explain.response import OptimalityResponse

        return OptimalityResponse(self)

    def field_names(self) -> Sequence[str]:
        return (*super().field_names(), "audit")

    def field(self, context: Context, name: str) -> Any:
        if name != "audit":
            return super().field(context, name)
        from blythdsl_projections.explain.audit import audit_table, lines_of

        return audit_table(context, lines_of(self))

    def summary(self, context: Context) -> Sequence[Block]:
        from blythdsl_projections.explain.audit import summary

        return summary(self)

    def pictures(self, context: Context) -> Sequence[Picture]:
        from blythdsl_projections.explain.drawing import pictures

        return pictures(self)


def projection_of(
    base: Table, onto: Set, piece: Piece, solved: Solved[Solution], **more: Any
) -> Projection:
    """The result for a solution whose `kl`, `residual` and `gap` are known."""
    solution = with_targets_rounded(piece, solved.answer)
    return Projection(
        base.frame,
        solution.error + base.weight_error,
        base.weight_columns,
        base=base,
        onto=onto,
        piece=piece,
        solution=solution,
        backend=solved.backend,
        **more,
    )


def forward_projection(context: Context, base: Table, onto: Set, codes: Codes | None) -> Projection:
    """`codes` gives the groups of rows that get one ratio."""
    pieces = lower(context, onto, base, lazy=codes is None)
    if codes is None:
        piece, solved = _of_sample(context, base, onto, pieces)
        return projection_of(base, onto, piece, solved, place=pieces.index(piece))
    groups = Groups(codes, base.probs)
    problems = [Together(groups, piece) for piece in pieces]
    piece, solved = projected(context, [each.piece for each in problems])
    place = [each.piece for each in problems].index(piece)
    on_rows = replace(solved, answer=problems[place].solution(solved.answer))
    grouped = problems[place], solved.answer
    return projection_of(base, onto, pieces[place], on_rows, place=place, grouped=grouped)


def _of_sample(
    context: Context, base: Table, onto: Set, pieces: Sequence[Piece]
) -> tuple[Piece, Solved[Solution]]:
    """The full sample's solution starts each of its replicates, and is that of an equal one."""
    if not base.frame.origin.designs:
        return projected(context, pieces)
    known, key = base.frame.groupings, (Projection, onto.name)
    near: Multipliers = {}
    if key in known:
        (first, solved), (piece, *others) = known[key], pieces
        is_same = not others and piece.constraints == first.constraints
        if is_same and np.array_equal(piece.base, first.base):
            return piece, solved
        near = solved.answer.multipliers
    found = projected(context, pieces, near)
    if base.copies is None and len(pieces) == 1 and pieces[0].is_polyhedron:
        known[key] = found
    return found
