"""The rows of several tables, one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.tables.columns import Frame
from blythdsl.tables.spelling import column_meant
from blythdsl.tables.table import Table

_MOST_STACKED_ROWS = 100_000_000


def stacked(context: Context, parts: Sequence[Table]) -> Table:
    """One or more tables with the same columns, as one, with their weights."""
    first = parts[0]
    parts = [_named_like(context, part, first) for part in parts]
    for place, part in enumerate(parts, 1):
        for name in sorted(set(first.columns) ^ set(part.columns)):
            has, lacks = (1, place) if name in first.columns else (place, 1)
            raise ProgramError(
                f"stacked tables need the same columns, but table {has} has `{name}` and table "
                f"{lacks} does not",
                hint="keep the shared columns with `.select[...]`, or add it with `.with[...]`",
            )
    rows = sum(part.rows for part in parts)
    if rows > _MOST_STACKED_ROWS:
        raise ProgramError(f"a stack may have at most {_MOST_STACKED_ROWS:,} rows, not {rows:,}")
    unweighted = all(part.row_weights is None for part in parts)
    whole = Table(
        Frame.stacked([part.frame for part in parts]),
        None if unweighted else np.concatenate([part.weights for part in parts]),
        max(part.weight_error for part in parts),
        frozenset().union(*(part.weight_columns for part in parts)),
    )
    return whole.with_source(*map(Table.sample_key, parts), name="")


def _named_like(context: Context, table: Table, model: Table) -> Table:
    lacking = [name for name in model.columns if name not in table.frame.columns]
    names = {
        name: name if name in model.frame.columns else column_meant(context, name, lacking)
        for name in table.columns
    }
    if not lacking or len(set(names.values())) < len(names):
        return table
    columns = {names[name]: column for name, column in table.frame.columns.items()}
    return replace(table, frame=replace(table.frame, columns=columns))
