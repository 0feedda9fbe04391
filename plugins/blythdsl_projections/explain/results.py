"""A projection as the user gets it: the fit, with its audit and its pictures."""

from __future__ import annotations

from collections.abc import Sequence

from blythdsl.objects import Block, Picture
from blythdsl.objects.context import Context
from blythdsl.sets import Piece, Solution
from blythdsl.tables import Table
from blythdsl_projections.explain.fit import Fit


class Projection(Fit):
    def summary(self, context: Context) -> Sequence[Block]:
        from blythdsl_projections.explain.audit import summary

        return summary(self)

    def pictures(self, context: Context) -> Sequence[Picture]:
        from blythdsl_projections.explain.drawing import pictures

        return pictures(self)


def projection_of(
    base: Table, piece: Piece, solution: Solution, backend: str, *, reverse: bool = False
) -> Projection:
    """The result for a solution whose `kl`, `residual` and `gap` are known."""
    return Projection(
        base.frame,
        solution.probs * piece.total,
        solution.error + base.weight_error,
        base.weight_columns,
        base=base,
        piece=piece,
        solution=solution,
        backend=backend,
        reverse=reverse,
    )
