"""How a table shows itself: as text and as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blythdsl.objects.summaries import Block, Grid
from blythdsl.tables.columns import Content, decoded
from blythdsl.tables.rows import Rows

_ALL_ROWS_UP_TO = 25
_FIRST_ROWS = 10
_COLUMNS_SHOWN = 12
_ROWS_EXPORTED = 100_000


def _listed(content: Content) -> list[Any]:
    return [None if cell != cell else cell for cell in decoded(content).tolist()]


def table_summary(table: Rows) -> Sequence[Block]:
    shown = table.rows if table.rows <= _ALL_ROWS_UP_TO else _FIRST_ROWS
    headers = list(table.columns[:_COLUMNS_SHOWN])
    cells = [_listed(table.frame.columns[name].content[:shown]) for name in headers]
    size = f"A table of {_counted(table.rows, 'row')} and {_counted(len(table.columns), 'column')}"
    if table.row_weights is not None and table.total_weight:
        size += f", of total weight {table.total_weight:,.10g}"
        headers += ["(weight)", "(prob)"]
        cells += [table.weights[:shown].tolist(), table.probs[:shown].tolist()]
    others = table.columns[_COLUMNS_SHOWN:]
    return [
        f"{size}.",
        Grid(headers, list(zip(*cells, strict=True)), table.rows - shown),
        *([f"More columns: {', '.join(others)}."] if others else []),
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table_fields(table: Rows) -> Mapping[str, Any]:
    """The size and the names; the weights and the cells too, unless they belong in a file."""
    fields: dict[str, Any] = {"rows": table.rows, "columns": table.columns}
    if table.rows <= _ROWS_EXPORTED:
        fields["weights"] = table.weights
        if table.total_weight:
            fields["probs"] = table.probs
        fields["data"] = {
            name: tuple(np.nan if cell is None else cell for cell in _listed(column.content))
            for name, column in table.frame.columns.items()
        }
    return fields
