"""What brackets do to a table: choose rows, add columns, set weights, sum by label."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError, Unverified, spelling_hint
from blythdsl.formula import Formula, const, var
from blythdsl.objects import check_cells
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, flattened
from blythdsl.objects.numbers import as_formula, is_list
from blythdsl.sets import Unknown
from blythdsl.tables import Listing, Table


def where(context: Context, table: Table, bracket: Bracket) -> Table:
    """The rows where a condition holds, with their weights: `t.where[treat == 1]`."""
    condition = bracket.only_formula("age >= 18 and treat == 1")
    table.note_spellings(context, [condition])
    return table.taken(np.flatnonzero(table.holds(condition)))


def with_columns(context: Context, table: Table, bracket: Bracket) -> Table:
    """The table with columns added or replaced: `t.with[u = re74 == 0, young = age < 30]`.

    A list with one value for each row becomes a column too.
    """
    added = {}
    _check_computed(table, bracket.arguments)
    for name, value, source in zip(bracket.names, bracket.arguments, bracket.sources, strict=True):
        if name is None:
            raise ProgramError("a new column needs a name", hint=f"write `with[name = {source}]`")
        if name in added:
            raise ProgramError(f"the column `{name}` is given twice")
        added[name] = _new_column(context, table, name, value)
    return table.with_columns({**table.bracket_variables(), **added})


def _check_computed(table: Table, items: Iterable[Any]) -> None:
    count = sum(isinstance(item, Formula) and item.op != "var" for item in items)
    check_cells(count, table.rows, "computed columns")


def _new_column(context: Context, table: Table, name: str, value: Any) -> Any:
    if is_list(value):
        cells = Listing.column(name, value)
        if len(cells) != table.rows:
            raise ProgramError(
                f"`{name}` has {len(cells):,} values, but the table has {table.rows:,} rows"
            )
        return cells
    formula = as_formula(value, f"the column `{name}`")
    table.note_spellings(context, [formula])
    return formula


def select(context: Context, table: Table, bracket: Bracket) -> Table:
    """The table with only these columns, and its weights: `t.select[id, age, sex = gender]`."""
    kept = {}
    _check_computed(table, bracket.arguments)
    for name, argument in zip(bracket.names, bracket.arguments, strict=True):
        if name is not None:
            kept[name] = _new_column(context, table, name, argument)
            continue
        for item in flattened(argument):
            formula = as_formula(item, "each item of `select[...]`")
            if formula.is_constant and isinstance(formula.value, str):
                formula = const(table.column_meant(context, formula.value))
            if formula.value not in table.frame.columns:
                raise ProgramError(
                    f"`select` takes columns, and `{formula}` is not one",
                    hint=spelling_hint(str(formula.value or ""), table.columns)
                    or f"name it, as in `select[new = {formula}]`",
                )
            kept[formula.value] = var(formula.value)
    return table.with_columns(kept)


def weighted(context: Context, table: Table, bracket: Bracket) -> Table:
    """The same rows with their weights replaced: `t.weighted[pw]`, or `t.weighted[a_list]`."""
    if len(bracket.arguments) == 1 and is_list(bracket.arguments[0]):
        (source,) = bracket.sources
        listed = table.with_columns(
            {source: _new_column(context, table, source, *bracket.arguments)}
        )
        weights, aside = listed.values(listed.bracket_variables()[source]), table.weight_columns
    else:
        formula = bracket.only_formula("pw")
        weights, core = table.values(formula), formula.split_coefficient()[1]
        aside = table.weight_columns | (core.variables if core.op == "var" else frozenset())
        if table.sum_is_lost(formula, weights):
            raise Unverified(
                f"the weights `{bracket.sources[0]}` are too small for a table's cells",
                hint="subtract the largest of their logarithms, which changes no probability",
            )
    result = Table(
        table.frame, weights if table.copies is None else weights * table.copies, 0.0, aside
    )
    if table.rows and not (weights.min() >= 0 and math.isfinite(result.total_weight)):
        rows = np.flatnonzero((weights < 0) | (weights > np.finfo(float).max / table.rows))
        first = weights[rows[0]]
        raise ProgramError(
            f"a weight must be finite and not negative, but `{bracket.sources[0]}` is "
            f"{const(first)} in {table.name_rows(rows[weights[rows] == first])}"
        )
    return result


def column(context: Context, table: Table, bracket: Bracket) -> Any:
    """The values of a column, or of any expression, as a list in row order: `t.column[age]`."""
    formulas = bracket.formulas()
    _check_computed(table, formulas)
    return bracket.shaped(tuple(map(table.listed, formulas)))


def count(context: Context, table: Table | Unknown, bracket: Bracket) -> Any:
    """The total weight of each label, as a map: `t.count[a]`, or `t.count[a, b]` for pairs."""
    return table.by_label(context, bracket, in_weights=True)


def share(context: Context, table: Table | Unknown, bracket: Bracket) -> Any:
    """The probability of each label, as a map: `t.share[a]`, `t.share[a, b]`, `t.share[a | e]`."""
    return table.by_label(context, bracket, in_weights=False)


def total(context: Context, table: Table | Unknown, bracket: Bracket) -> Any:
    """The sum over the rows of weight times value: `t.total[income]`, `t.total[1 | age < 30]`."""
    return table.totals(context, bracket)
