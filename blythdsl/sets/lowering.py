"""Applying a set to a table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from blythdsl.errors import ProgramError, Span, located
from blythdsl.formula import Formula, walk
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Measure
from blythdsl.objects.sizes import check_cells
from blythdsl.sets.binder import Binder
from blythdsl.sets.centring import centred
from blythdsl.sets.claims import Claim, on_measure
from blythdsl.sets.clauses import Clause, all_of, alternatives
from blythdsl.sets.constraints import (
    Constraint,
    Linear,
    Never,
    Origin,
    Piece,
    RowBound,
    Single,
    View,
)
from blythdsl.sets.entries import Relation, Same
from blythdsl.sets.implied_total import ImpliedTotal, Stated
from blythdsl.sets.margins import Targets, margin_of, row_bounds, targets_of, unit_of
from blythdsl.sets.quantities import Expectation, Quantity, RowValues
from blythdsl.sets.ranges import Range, affine, summed
from blythdsl.sets.simplify import simplified
from blythdsl.sets.total_weight import TotalWeight, is_in_weights, of_sample, total_weight
from blythdsl.sets.written import Line, OverSelf, Set, Unknown, check_union
from blythdsl.tables.table import Table


def lower(
    context: Context,
    lines: Set,
    table: Table,
    *,
    strict: bool = True,
    draws: int | None = None,
    lazy: bool = False,
) -> tuple[Piece, ...]:
    """The set on the rows of the table, as a union of pieces.

    Unless `strict`, shares need not sum to 1 nor totals agree, so one target can be moved alone.
    With `draws`, the members are samples of that size. With `lazy`, a piece of means alone may
    leave its missing values for `Linear.extent` to report, which spares a pass over its columns.
    """
    table.require_weight()
    if draws or not (table.frame.origin.designs and strict):
        pieces = _lowered_set(context, lines, table, strict, draws, lazy=lazy)
        return _noted(context, pieces) if strict else pieces
    # Each replicate of a sample meets the same set, on the same cells with other weights.
    key = lower, lines.name
    last, pieces = table.frame.groupings.get(key, (None, ()))
    if last is lines and table.copies is not None:
        return tuple(_for_replicate(piece, table) for piece in pieces)
    pieces = _lowered_set(context, lines, table, strict)
    if lines.is_fixed(context) and all(piece.total_by or not piece.in_weights for piece in pieces):
        table.frame.groupings[key] = lines, pieces
    return _noted(context, pieces) if table.copies is None else pieces


def lower_at(
    context: Context, lines: Set, table: Table, total: float | None = None
) -> tuple[Piece, ...]:
    """As `lower`, for a query that ranges over the `totals`: such pieces take this one."""
    table.require_weight()
    return _lowered_set(context, lines, table, True, total=total)


def _noted(context: Context, pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    for piece in pieces:
        if piece.totals:
            taken = f"{'the middle' if piece.total_by else 'that of the base'}, {piece.total:.10g}"
            context.note(f"{piece.totals}, and {taken}, is taken; `total[1] == n` chooses another")
    return pieces


def _for_replicate(piece: Piece, table: Table) -> Piece:
    total = piece.total if piece.total_by else table.total_weight
    lines = (
        replace(line, unit=unit_of(line.text, table, total)) if isinstance(line, RowBound) else line
        for line in piece.constraints
    )
    found = replace(piece, base=table.probs, total=total, constraints=tuple(lines))
    vars(found)["fusions"] = piece.fusions
    return found


def _stated(context: Context, lines: Set, unknown: Unknown, strict: bool) -> list[list[Stated]]:
    read = cache(partial(_read, context, unknown, strict))
    pieces: list[list[Stated]] = []
    for group in lines.pieces:
        pieces += all_of(read(*each) for each in enumerate(group))
        check_union(len(pieces))
    return pieces


def lower_on(context: Context, lines: Set, base: Measure) -> tuple[tuple[Constraint, ...], ...]:
    """The set on the space of a measure, as a union of intersections."""

    def lowered(origin: Origin, clause: Clause | Targets) -> Constraint:
        with located(origin.span):
            return on_measure(origin, clause) if isinstance(clause, Range) else _false(origin)

    pieces = _stated(context, lines, Unknown(base), strict=True)
    return tuple(tuple(lowered(*each) for each in stated) for stated in pieces)


def _lowered_set(
    context: Context,
    lines: Set,
    table: Table,
    strict: bool,
    draws: int | None = None,
    total: float | None = None,
    lazy: bool = False,
) -> tuple[Piece, ...]:
    pieces = _stated(context, lines, Unknown(table), strict)
    check_cells(len(pieces), table.rows, "pieces of a union")
    check_cells(len(_computed_terms(pieces)), table.rows, "computed quantities of a set")
    rows = RowValues(table)
    totals = [
        of_sample(each, table, draws) if draws else total_weight(each, table) for each in pieces
    ]
    totals = [each._replace(value=total) if each.band and total else each for each in totals]
    return tuple(_piece(*each, rows, strict, lazy) for each in zip(pieces, totals, strict=True))


def _computed_terms(pieces: Sequence[Sequence[Stated]]) -> set[Quantity]:
    """Each of these needs an array of its own, as the mean of a plain column does not."""
    ranges = {c.quantity for stated in pieces for _, c in stated if isinstance(c, Range)}
    return {
        each
        for each in (node.value for node in walk(*ranges) if node.op == "term")
        if not (each.given is None and each.formulas and all(f.op == "var" for f in each.formulas))
    }


def lower_quantity(
    context: Context, expression: OverSelf, table: Table, piece: Piece
) -> tuple[Linear | View, float]:
    """A quantity of a piece's members, as a constraint with both ends open plus a constant."""
    origin, written = _open(context, expression, table)
    parts, constant = affine(written.quantity)
    written = replace(written, quantity=summed(parts))
    found = Binder(RowValues(table), piece.total).constraint(origin, written)
    if not isinstance(found, Linear | View):
        raise ProgramError(found.text)
    if not math.isfinite(constant):
        raise ProgramError(f"`{expression.source}` is not finite")
    (found,) = centred([found])
    assert isinstance(found, Linear | View)
    return found, float(constant)


def lower_quantity_on(context: Context, expression: OverSelf, base: Measure) -> Claim:
    """As `lower_quantity`, on the space of a measure."""
    found = on_measure(*_open(context, expression, base))
    if not isinstance(found, Claim):
        raise ProgramError(f"`{expression.source}` has no bounds on a family, but a mean has")
    return found


def _open(context: Context, expression: OverSelf, base: Table | Measure) -> tuple[Origin, Range]:
    quantity = expression.value(context, Unknown(base))
    if not (isinstance(quantity, Formula) and quantity.has_terms):
        raise ProgramError(
            f"`{expression.source}` must be one number that depends on the distribution",
            hint="write it as in a set: `E[x]`, `P[x > 0]`",
        )
    origin = Origin(-1, None, expression.source, Span(0, 0, 0, 0))
    return origin, Range(quantity, -math.inf, math.inf)


def _read(
    context: Context, unknown: Unknown, strict: bool, index: int, line: Line
) -> list[list[Stated]]:
    origin = Origin(index, line.label, line.expression.source, line.span)
    descending = ">=" in origin.source and "<=" not in origin.source
    with located(line.span):
        return [
            [(origin, clause) for clause in _with_targets(clauses, strict)]
            for clauses in alternatives(
                line.expression.value(context, unknown), descending=descending
            )
        ]


def _with_targets(clauses: Sequence[Clause], strict: bool) -> Iterator[Clause | Targets]:
    """Join the two sides of a band on a margin."""
    groups: dict[object, list[Clause]] = {}
    for place, clause in enumerate(clauses):
        key: object = place
        if isinstance(clause, Relation) and clause.entries.formulas:
            key = (clause.entries.name, clause.entries.formulas, clause.entries.given)
        groups.setdefault(key, []).append(clause)
    for key, group in groups.items():
        if isinstance(key, int):
            yield group[0]
            continue
        targets = targets_of([each for each in group if isinstance(each, Relation)])
        if strict:
            targets.check_sum()
        yield from [targets] if targets.entries.given is None else targets.ranges()


def _piece(
    stated: Sequence[Stated], weight: TotalWeight, rows: RowValues, strict: bool, lazy: bool
) -> Piece:
    table, (total, total_by, clashes, band) = rows.table, weight
    binder = Binder(rows, total, lazy and all(_is_a_mean(clause) for _, clause in stated))
    constraints: list[Constraint] = [*clashes] if strict else []
    for origin, clause in stated:
        with located(origin.span):
            constraints += _lowered(origin, clause, binder)
    in_weights = any(is_in_weights(clause) for _, clause in stated)
    lines = simplified(centred(constraints))
    rates = ImpliedTotal(stated, table).rates if total_by and not band else dict
    return Piece(table.probs, float(total), lines, total_by, in_weights, band, rates)


def _is_a_mean(clause: Clause | Targets) -> bool:
    return isinstance(clause, Range) and isinstance(clause.quantity.value, Expectation)


def _lowered(origin: Origin, clause: Clause | Targets, binder: Binder) -> Sequence[Constraint]:
    if isinstance(clause, Range):
        found = binder.constraint(origin, clause)
        if isinstance(found, View) and (found.low, found.high) == (-math.inf, math.inf):
            return []
        return [found]
    if isinstance(clause, Targets):
        return [margin_of(origin, clause, binder.table, binder.total)]
    if isinstance(clause, Relation):
        return [*row_bounds(origin, clause, binder.table, binder.total)]
    if isinstance(clause, Same):
        return [Single(origin, "self", clause.table.probs)]
    return [_false(origin)]


def _false(origin: Origin) -> Never:
    return Never(origin, "this line is false whatever the distribution")
