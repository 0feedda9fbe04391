"""Tables from Python's objects, and back: dicts of arrays, and pandas, Polars or Arrow frames."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.tables.columns import Column, Content, Frame, Origin, Taken, decoded
from blythdsl.tables.faults import refuse_tainted
from blythdsl.tables.io.arrays import Given, array_of
from blythdsl.tables.io.options import Options
from blythdsl.tables.io.totals import summary_rows
from blythdsl.tables.table import Table


def table_from(given: Any) -> Table | None:
    """The table that a Python object stands for, or None if it is something else."""
    if isinstance(given, Table):
        return given
    if isinstance(given, Mapping):
        if not given or not all(map(_is_sequence, given.values())):
            return None
        return Table.of({str(name): cells_of(name, cells) for name, cells in given.items()}, Given)
    if any(hasattr(type(given), name) for name in ("collect", "columns", "read_all")):
        return _from_frame(given)
    return None


def _is_sequence(cells: Any) -> bool:
    return isinstance(cells, list | tuple | range) or (
        hasattr(cells, "__array__") and hasattr(cells, "__len__") and getattr(cells, "ndim", 1) > 0
    )


def _library(given: Any) -> str:
    return type(given).__module__.partition(".")[0]


def is_series(given: Any) -> bool:
    kind = {"pandas": "Series", "polars": "Series", "pyarrow": "Array"}.get(_library(given))
    return kind is not None and type(given).__name__.endswith(kind)


def cells_of(name: Any, cells: Any) -> Content:
    """A list, an array or a series, as it is. NumPy would round a series' long whole numbers."""
    if not is_series(cells):
        return array_of(name, cells)
    from blythdsl.tables.io.typed import TypedCells

    return TypedCells(_computable(cells), Options(), verbatim=True, from_file=False).content


def _computable(series: Any) -> Any:
    is_arrow = _library(series) == "pyarrow" or str(series.dtype) == "string_view[pyarrow]"
    return _arrow_table({"cells": series})[0] if is_arrow else series


def map_labels(series: Any) -> list[Any] | None:
    """The labels of a pandas series that is a map, as counts are. One of rows is a list."""
    if _library(series) != "pandas" or series.dtype.kind not in "biuf":
        return None
    index = series.index
    is_tally = series.name in ("count", "proportion") or (series.name is None and any(index.names))
    if not index.is_unique or not (is_tally or index.dtype.kind in "OTUb"):
        return None
    if type(index).__name__ == "RangeIndex" and not any(index.names):
        return None
    levels = (index.get_level_values(place).to_series() for place in range(index.nlevels))
    parts = [decoded(cells_of("index", level)).tolist() for level in levels]
    if any(label is None or label != label for part in parts for label in part):
        raise ProgramError("a label of this series is missing", hint="drop it, or give it a name")
    return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))


def refuse_misaligned(inputs: Mapping[str, Any]) -> None:
    """Pandas pairs rows by their index, and a program by position. The two must agree."""
    given = {
        name if key is None else f"{name}.{key}": item
        for name, value in inputs.items()
        for key, item in (value.items() if isinstance(value, Mapping) else [(None, value)])
        if _library(item) == "pandas" and hasattr(item, "reindex_like")
    }
    frames = [item.index for item in given.values() if not is_series(item)]
    for name, series in given.items():
        if not is_series(series) or any(map(series.index.equals, frames)):
            continue
        for other, item in given.items():
            own, theirs = series.index, item.index
            is_shuffled = len(own) == len(theirs) and not own.equals(theirs)
            if is_shuffled and own.isin(theirs).all() and map_labels(series) is None:
                raise ProgramError(
                    f"the series `{name}` has the rows of `{other}` in another order",
                    hint="align it with `.reindex`, or pass `.to_numpy()` to pair them by position",
                )


def _arrow_table(given: Any) -> Any:
    """Batches as one table, with the kind of text that Arrow can compute on."""
    import pyarrow

    table = pyarrow.table(given)
    for place, field in enumerate(table.schema):
        if str(field.type) == "string_view":
            table = table.set_column(place, field.name, table[place].cast(pyarrow.large_string()))
    return table


def _from_frame(given: Any) -> Table | None:
    import narwhals

    from blythdsl.tables.io.typed import TypedCells

    index = given.index if _library(given) == "pandas" else None
    if index is not None and any(index.names):
        given = given.reset_index(drop=any(name in given.columns for name in index.names))
    try:
        native = _arrow_table(given) if _library(given) == "pyarrow" else given
        frame = narwhals.from_native(native, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise ProgramError(f"the columns of a frame need distinct names. {error}") from None
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    series = {str(name): _computable(frame.get_column(name).to_native()) for name in frame.columns}
    columns = {name: TypedCells(each, Options(), from_file=False) for name, each in series.items()}
    # pandas puts "Total" or "All" in the index, which is no column unless it has a name.
    unnamed = index is not None and not any(index.names) and index.dtype.kind in "OT"
    labels = {"index": TypedCells(index.to_series(), Options(), from_file=False)} if unnamed else {}  # type: ignore[union-attr]
    for row, sign in list(summary_rows(labels | columns, len(frame)).items())[-1:]:
        raise ProgramError(
            f"row {row + 1} of this frame looks like a row of totals: {sign}",
            hint="drop such rows; if they are data, pass the columns as a dict",
        )
    return Table(Frame(columns, len(frame), Origin(index=index)))


def weight_columns(table: Table) -> dict[str, NDArray[Any]]:
    """The weights and probabilities, under names that no column has."""
    added = {}
    probs = table.probs if table.rows else table.weights
    for name, values in (("weight", table.weights), ("prob", probs)):
        while name in table.columns:
            name = f"new_{name}"
        added[name] = values
    return added


def to_frame(table: Table, with_weights: bool = True) -> Any:
    """A pandas frame with its rows' index, and with `weight` and `prob` as `save` adds them."""
    import pandas

    refuse_tainted(table.frame)
    index, places = table.frame.origin.index, table.frame.origin.places
    index = index if index is None or places is None else index.take(places)
    cells = {name: _pandas_cells(column) for name, column in table.frame.columns.items()}
    for name in set(getattr(index, "names", ())) & cells.keys():
        if index.get_level_values(name).equals(pandas.Index(cells[name])):
            del cells[name]
    frame = pandas.DataFrame({**cells, **(weight_columns(table) if with_weights else {})})
    if "rpytools" in sys.modules:
        # R's reticulate garbles the type that pandas 3 has for text.
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), object))
    return frame if index is None else frame.set_axis(index)


def _pandas_cells(column: Column) -> Any:
    """A column that came from pandas keeps its type there."""
    whole = column.whole if isinstance(column, Taken) else column
    native = getattr(whole, "cells", None)
    if _library(native) == "pandas" and native.dtype.kind != "i":  # type: ignore[union-attr]
        cells = native.array  # type: ignore[union-attr]
        return cells.take(column.rows) if isinstance(column, Taken) else cells
    return decoded(column.content)
