"""Queries that range over the total weight, where bands on counts leave it open."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import (
    TOLERANCE,
    Empty,
    Extreme,
    Linear,
    Multipliers,
    Never,
    Piece,
    Set,
    View,
    lower_at,
)
from blythdsl.tables import Table
from blythdsl_projections.bounds.extremes import greatest_ratio, verify_but_for_conditions
from blythdsl_projections.solvers.margin_extremes import GAP
from blythdsl_projections.solvers.open_totals import (
    OverTotals,
    is_linear,
    left_open,
    totals_with_members,
    turns_on_total,
)
from blythdsl_projections.solvers.projection import is_feasible

AtTotal = Callable[[float], Piece]


def over_totals(context: Context, lines: Set, table: Table) -> dict[Piece, AtTotal]:
    """The pieces of a set, and how to have each at another total."""

    def at(place: int, total: float) -> Piece:
        return lower_at(context, lines, table, total)[place]

    pieces = lower_at(context, lines, table)
    return {piece: partial(at, place) for place, piece in enumerate(pieces)}


def note_held_total(context: Context, piece: Piece) -> None:
    if piece.in_weights and not (piece.total_by or piece.totals):
        context.note(
            f"the total weight is held at the base's, {piece.total:.10g}; a line such as "
            "`total[1] == n` or `low <= total[1] <= high` frees it"
        )


def has_member(context: Context, piece: Piece, at: AtTotal) -> bool:
    if is_feasible(context, piece):
        return True
    note_held_total(context, piece)
    if not turns_on_total(piece):
        return False
    if not (ends := totals_with_members(piece)):
        return False
    if is_feasible(context, at(sum(ends) / 2)):
        return True
    raise left_open(piece, "a line that is not linear may hold at only some of them")


def ends_over_totals(piece: Piece, at: AtTotal, mean: Linear | View) -> list[Extreme]:
    """The greatest values of minus the quantity, and of the quantity."""
    if piece.of(Never):
        raise Empty
    if not (isinstance(mean, Linear) and all(map(is_linear, (mean, *piece.constraints)))):
        raise left_open(
            piece, "bounds cover them all only if the lines and the quantity are linear"
        )
    program, degree = OverTotals(piece.opened()), mean.degree or 0

    def greatest(values: Floats) -> tuple[Extreme, Multipliers]:
        centre = 0.0 if degree else float(np.median(values))
        scale = float(np.abs(values - centre).max()) or 1.0
        if (found := program.greatest((values - centre) / scale, degree)) is None:
            if program.totals() is None:
                raise Empty
            raise Unverified("the linear program for this bound found no optimum")
        verify_but_for_conditions(at(found.total), found.probs)
        value = float(found.probs @ (values - centre)) * (found.total / piece.total) ** degree
        if not (gap := abs(scale * found.bound - value)) <= GAP * scale:
            raise Unverified(f"a duality gap of {gap / scale:.1e} remains")
        error = gap + 4 * EPSILON * (abs(centre) + scale)
        return Extreme(
            found.probs, centre + value, error, "simplex", TOLERANCE, total=found.total
        ), {}

    factor, offset, per = float(mean.factor), float(mean.offset), mean.per
    values = factor * mean.values + (offset if per is None else offset * per)
    ends = [
        greatest(each) if per is None else greatest_ratio(greatest, per > 0, each, per)
        for each in (-values, values)
    ]
    return [end for end, _ in ends]
