"""The result of `bounds`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from blythdsl.errors import NoAnswer
from blythdsl.objects import Block, Deferred, Facts, Picture, Record
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON
from blythdsl.sets import Empty, Extreme, Linear, OverSelf, Piece, Set, lower_quantity
from blythdsl.tables import Table
from blythdsl_projections.bounds.extremes import best_of, greatest_in
from blythdsl_projections.bounds.statistics import statistic_ends
from blythdsl_projections.bounds.totals import (
    AtTotal,
    ends_over_totals,
    note_held_total,
    over_totals,
)
from blythdsl_projections.explain.fit import optimal_value
from blythdsl_projections.explain.side_by_side import distribution_pictures
from blythdsl_projections.explain.unions import over_pieces
from blythdsl_projections.solvers.open_totals import turns_on_total
from blythdsl_projections.solvers.projection import is_feasible


def bounds_of(context: Context, table: Table, over: Set, quantity: OverSelf) -> Record:
    at = over_totals(context, over, table)
    pieces = [*at]
    tried = over_pieces(
        context, pieces, lambda each: _ends(context, table, each, at[each], quantity)
    )
    if not (found := [(piece, ends) for piece, ends in tried if ends]):
        raise NoAnswer(
            f"`{quantity.source}` has no value on `{over.name}`: its condition has probability 0 "
            "in every member"
        )
    least = best_of([ends[0] for _, ends in found])
    most = best_of([ends[1] for _, ends in found])
    is_local = "local" in (least.optimum, most.optimum)
    low = optimal_value(0.0 - least.value, least.error, least.backend, is_local=is_local)
    high = optimal_value(most.value, most.error, most.backend, is_local=is_local)
    attained = [table.reweighted(end.probs * end.total, end.probs_error) for end in (least, most)]
    blocks: list[Block] = [
        f"The range of `{quantity.source}` over `{over.name}`.",
        Facts([("lower", low), ("upper", high)]),
    ]
    if is_local:
        blocks.append("The problem is not convex: these are local extremes.")
    return Record(
        "range",
        {
            "lower": low,
            "upper": high,
            "optimum": "local" if is_local else "global",
            "at_lower": Deferred(partial(_given, attained[0])),
            "at_upper": Deferred(partial(_given, attained[1])),
        },
        blocks,
        partial(_pictures, {over.name: pieces}, table, attained),
        most.backend,
    )


def _ends(
    context: Context, table: Table, piece: Piece, at: AtTotal, quantity: OverSelf
) -> list[Extreme]:
    """The greatest values of minus the quantity, and of the quantity; none if it is undefined."""
    target, constant = lower_quantity(context, quantity, table, piece)
    factor, offset = 1.0, float(target.offset) + constant
    if target.degree != 0:
        note_held_total(context, piece)
    if piece.totals and target.degree is not None and not turns_on_total(piece):
        # The quantity is then monotone in the total, so the two ends of that are enough.
        totals = piece.totals[1:] if target.degree else [piece.total]
        fixed = (replace(at(total), totals=None, in_weights=False) for total in totals)
        found = [_ends(context, table, each, at, quantity) for each in fixed]
        return [best_of(same_end) for same_end in zip(*found, strict=True)]
    if piece.totals:
        ends, offset = ends_over_totals(piece, at, target), constant
    elif isinstance(target, Linear):
        ends, factor = _mean_ends(context, piece, target), float(target.factor)
    else:
        ends = statistic_ends(context, piece, target)
    return [
        replace(
            end,
            value=factor * end.value + sign * offset,
            error=factor * end.error + 2 * EPSILON * (abs(offset) + abs(constant)),
            total=end.total if piece.totals else piece.total,
        )
        for sign, end in zip((-1, 1), ends, strict=False)
    ]


def _mean_ends(context: Context, piece: Piece, mean: Linear) -> list[Extreme]:
    try:
        return [greatest_in(context, piece, sign * mean.values, mean.per) for sign in (-1, 1)]
    except Empty:
        if mean.per is None or not is_feasible(context, piece.opened()):
            raise
        return []


def _given(table: Table, context: Context) -> Table:
    return table


def _pictures(
    sets: dict[str, Sequence[Piece]], base: Table, attained: Sequence[Table], context: Context
) -> list[Picture]:
    shown = dict(zip(("base", "at the lower", "at the upper"), (base, *attained), strict=True))
    return distribution_pictures(context, sets, shown)
