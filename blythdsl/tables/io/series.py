"""A table's columns as Polars series, ready to be written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blythdsl.formula.labels import label_of
from blythdsl.tables.codes import Coded
from blythdsl.tables.columns import Column, Content, Stacked, Taken
from blythdsl.tables.dates import holds_dates, moments
from blythdsl.tables.io.cells import TextCells
from blythdsl.tables.io.judged import Judged
from blythdsl.tables.io.numerals import may_mark_thousands
from blythdsl.tables.io.options import Options

# A spreadsheet runs a cell that starts like this, unless the cell is a number or only signs.
_FORMULA, _HARMLESS = r"\s*[=+\-@]", r"(?i)^\s*[+\-@]([\d.,]+(e[-+]?\d+)?%?|inf|[+\-]*)\s*$"


def _of_rows(column: Column, of: Callable[[Column], pl.Series | None]) -> pl.Series | None:
    """The series that `of` makes of the columns that these rows were taken from."""
    if isinstance(column, Taken):
        whole = _of_rows(column.whole, of)
        return None if whole is None else whole.gather(column.rows)
    if not isinstance(column, Stacked):
        return of(column)
    parts = [each for part in column.parts if (each := _of_rows(part, of)) is not None]
    are_alike = len(parts) == len(column.parts) and len({each.dtype for each in parts}) == 1
    return pl.concat(parts) if are_alike else None


def may_group_by_points(column: Column) -> bool:
    """Whether its cells come from a file in which a point could mark thousands."""
    if isinstance(column, Taken):
        return may_group_by_points(column.whole)
    if isinstance(column, Stacked):
        return any(map(may_group_by_points, column.parts))
    return isinstance(column, TextCells) and may_mark_thousands(column.options)


def _of_content(content: Content) -> pl.Series:
    if not isinstance(content, Coded):
        return pl.Series(np.ascontiguousarray(content), nan_to_null=True)
    levels = [
        x if x is None else str(x if isinstance(x, str) else label_of(x)) for x in content.levels
    ]
    return pl.Series(levels, dtype=pl.String).gather(np.ascontiguousarray(content.codes))


def _are_whole(numbers: NDArray[Any]) -> bool:
    known = (part[~np.isnan(part)] for part in (numbers[:100], numbers))
    return all(((np.abs(part) <= 2**53) & (part == np.rint(part))).all() for part in known)


def _stored_type(column: Column) -> pl.Series | None:
    if isinstance(column, TextCells):
        content = column.content
        is_whole = isinstance(content, np.ndarray) and content.dtype == float
        is_whole = is_whole and not column.cells.str.contains("[.,eE%iI]").any()
        series = _of_content(content)
        if column.cells.str.contains("(?i)^ *(true|false) *$").any() and series.dtype.is_float():
            return series.cast(pl.Boolean)
        return series.cast(pl.Int64) if is_whole and _are_whole(np.asarray(content)) else series
    if not isinstance(column, Judged):
        return None
    if isinstance(column.cells, pl.Series) and column.from_file and column.options.are_usual:
        return column.cells
    return with_typed_dates(column.content) if getattr(column, "is_temporal", False) else None


def typed(column: Column) -> pl.Series:
    """With the type that it had in its file."""
    series = _of_rows(column, _stored_type)
    return _of_content(column.content) if series is None else series


def with_typed_dates(content: Content) -> pl.Series:
    """Dates, and times in whole seconds with no zone, as such; any others as text."""
    if isinstance(content, Coded) and holds_dates(content):
        found = moments(content.levels)
        labels = (x if ok else None for x, ok in zip(found.labels(), found.known, strict=True))
        is_simple = np.isnan(found.offsets).all() and not (found.clock[found.known] % 10**6).any()
        if is_simple and tuple(labels) == content.levels:
            stamps = pl.Series(found.clock.view("datetime64[us]")).gather(content.codes)
            return stamps.cast(pl.Date) if found.are_days else stamps
    return _of_content(content)


def plainly_typed(column: Column) -> pl.Series:
    """In the few types that every program has. Long ids are text, to keep their digits."""
    series = with_typed_dates(column.content)
    if series.dtype.is_integer():
        is_long = ((series.cast(pl.Float64).abs()) >= 2**53).any()
        return series.cast(pl.String if is_long else pl.Int64)
    return series


def needs_exact_text(column: Column, cells: pl.Series) -> bool:
    """Whether `read` would take these labels for something else, as it would "NA" or "1.50"."""
    content = column.content
    if not isinstance(content, Coded) or content.doubts or cells.dtype != pl.String:
        return False
    again = TextCells(cells, Options(separator=",")).content
    if not isinstance(again, Coded):
        return any(isinstance(level, str) for level in content.levels)
    return bool(again.doubts) or not _of_content(again).equals(cells)


def guarded(cells: pl.Series, *, exact: bool = False) -> pl.Series:
    """Text with an apostrophe before each cell that a spreadsheet would run as a formula."""
    # Each such cell sorts before "A", and comparing is far quicker than searching.
    start = f"^'*{_FORMULA}" if exact else f"^{_FORMULA}"
    if (
        not cells.filter((cells < "0") | ((cells >= "=") & (cells < "A")) | (cells > "~"))
        .str.contains(start)
        .any()
    ):
        return cells
    is_formula = cells.str.contains(start) & ~cells.str.contains(_HARMLESS)
    return ("'" + (cells if exact else cells.str.strip_chars_start())).zip_with(is_formula, cells)


def _as_read(column: Column) -> pl.Series | None:
    if not isinstance(column, TextCells) or (cells := column.as_read()) is None:
        return None
    return guarded(cells) if column.plain_numbers is None else cells


def as_text(column: Column) -> tuple[pl.Series, bool]:
    """For a text file: the cells as they were read where possible, and whether they are exact."""
    if (read := _of_rows(column, _as_read)) is not None:
        return read, False
    content = column.content
    series = _of_content(content)
    if isinstance(content, Coded):
        exact = needs_exact_text(column, series)
        return guarded(series, exact=exact), exact
    if series.dtype.is_float() and _are_whole(content):
        return series.cast(pl.Int64), False
    return series, False
