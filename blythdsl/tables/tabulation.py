"""Lists, maps and results of the language, as columns and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, as_float, as_items, is_list, plain, wrong_kind
from blythdsl.objects.values import Value
from blythdsl.tables.spelling import ByLabel
from blythdsl.tables.stacking import stacked
from blythdsl.tables.table import Table


def _cell(name: str, item: Any) -> Any:
    if isinstance(item, str | bool) or (isinstance(item, int) and 2**53 < abs(item) < 10**30):
        return item
    if is_list(item):
        raise ProgramError(f"a cell of the column `{name}` must be a number or text, not a list")
    return as_float(item, f"each cell of the column `{name}`")


class Listing(Table):
    """A table of results. Its rows are no outcomes, so it is saved with no weights."""

    @staticmethod
    def from_values(columns: Mapping[str, Sequence[Any]]) -> Listing:
        """From columns of plain values."""
        return Listing(
            Table.of(
                {name: Listing.column(name, tuple(cells)) for name, cells in columns.items()}
            ).frame
        )

    @staticmethod
    def column(name: str, value: Any) -> NDArray[Any]:
        """A list of the language, as the cells of a column."""
        cells = value.value if isinstance(value, Estimate) else value
        if isinstance(cells, np.ndarray) and cells.ndim == 1:
            return cells
        items = [_cell(name, plain(item)) for item in as_items(value, f"the column `{name}`")]
        if all(isinstance(item, float) for item in items):
            return np.array(items, float)
        return np.array(items, bool if all(isinstance(item, bool) for item in items) else object)


def tabulated(context: Context, value: Any) -> tuple[Table, bool]:
    """What `save` writes, and whether its rows have weights. A map's labels lead each row."""
    if isinstance(value, Table):
        return value, not isinstance(value, Listing)
    if isinstance(value, Value) and (records := value.records(context)) is not None:
        return Listing.from_values(records), False
    if not isinstance(value, dict):
        raise wrong_kind("what is saved", "a table, a map or an estimate", value)
    if not value:
        raise ProgramError("this map is empty, so there is nothing to save")
    if any(isinstance(item, dict | Value) for item in value.values()):
        parts = [_with_columns(context, item) for item in value.values()]
        whole = stacked(context, [table for table, _ in parts])
        counts, has_weights = [table.rows for table, _ in parts], parts[0][1]
    else:
        whole, counts, has_weights = (
            Listing.from_values({"value": [*value.values()]}),
            [1] * len(value),
            False,
        )
    labels = [label if isinstance(label, tuple) else (label,) for label in value]
    columns: dict[str, Any] = {}
    for name, cells in zip(ByLabel.names(value), zip(*labels, strict=False), strict=False):
        while name in whole.columns or name in columns:
            name = f"outer_{name}"
        columns[name] = np.repeat(Listing.column(name, tuple(cells)), counts)
    return whole.with_columns({**columns, **whole.bracket_variables()}), has_weights


def _with_columns(context: Context, item: Any) -> tuple[Table, bool]:
    if isinstance(item, dict | Value):
        return tabulated(context, item)
    return Listing.from_values({"value": [item]}), False
