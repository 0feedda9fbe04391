"""A projection as the user gets it: the fit, with its audit and its pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from blythdsl.objects import Block, Picture
from blythdsl.objects.context import Context, Solved
from blythdsl.objects.numbers import as_kind
from blythdsl.sets import Piece, Response, Set, Solution, lower
from blythdsl.tables import Codes, Table
from blythdsl_projections.explain.fit import Fit
from blythdsl_projections.explain.unions import projected
from blythdsl_projections.solvers.together import Groups, Together


class Projection(Fit):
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

    @property
    def audit(self) -> Table:
        from blythdsl_projections.explain.audit import audit_table, lines_of

        return audit_table(lines_of(self))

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
    solution = solved.answer
    return Projection(
        base.frame,
        solution.probs * piece.total,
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
    pieces = lower(context, onto, base)
    if codes is None:
        # The full sample's multipliers start each of its replicates.
        starts, key = (
            base.frame.groupings if base.frame.origin.designs else {},
            (Projection, onto.name),
        )
        piece, solved = projected(
            context, pieces, starts.get(key, {} if base.frame.origin.designs else None)
        )
        if base.copies is None and len(pieces) == 1 and piece.is_polyhedron:
            starts[key] = solved.answer.multipliers
        return projection_of(base, onto, piece, solved, place=pieces.index(piece))
    groups = Groups(codes, base.probs)
    problems = [Together(groups, piece) for piece in pieces]
    piece, solved = projected(context, [each.piece for each in problems])
    place = [each.piece for each in problems].index(piece)
    on_rows = replace(solved, answer=problems[place].solution(solved.answer))
    grouped = problems[place], solved.answer
    return projection_of(base, onto, pieces[place], on_rows, place=place, grouped=grouped)
