"""Where tables come from: lists, files and other tables."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import (
    as_flag,
    as_float,
    as_kind,
    as_text,
    as_whole,
)
from blythdsl.tables import Listing, Table, stacked


def table(context: Context, /, **columns: Any) -> Table:
    """A table from lists of equal length: `table(a = 1..3, b = ["u", "v", "w"])`.

    Each row has weight 1. Fields: `.rows`, `.columns`, `.probs`, `.weights`.
    """
    cells = {name: Listing.column(name, value) for name, value in columns.items()}
    return Table.of(cells).with_source(*cells.values())


def read(
    context: Context,
    /,
    path: Any,
    *,
    separator: Any = None,
    decimal: Any = None,
    thousands: Any = None,
    percent: Any = False,
    unit: Any = (),
    missing: Any = None,
    labels: Any = (),
    ignore_case: Any = False,
    skip: Any = None,
    footer: Any = 0,
    totals: Any = None,
    encoding: Any = None,
    sheet: Any = None,
    dates: Any = None,
    real: Any = (),
) -> Table:
    """A table from one local file: CSV, TSV, xlsx, Parquet, Stata, SPSS or SAS.

    The separator, the header and the columns' types are found from the file. A doubtful cell is
    an error that names the option to use: `separator`, `decimal`, `thousands`, `percent`, `unit`,
    `dates`, `missing`, `real`, `labels`, `ignore_case`, `skip`, `footer`, `totals`, `encoding` or
    `sheet`.
    """
    from blythdsl.tables.io.reading import read_table

    def text(value: Any, name: str) -> str | None:
        return None if value is None else as_text(value, f"`{name}`")

    return read_table(
        context,
        as_text(path, "the path of `read`"),
        separator=text(separator, "separator"),
        decimal=text(decimal, "decimal"),
        thousands=text(thousands, "thousands"),
        percent=as_flag(percent, "percent"),
        unit=tuple(_texts(names, "unit") for names in (unit if type(unit) is tuple else [unit])),
        missing=None if missing is None else tuple(map(_cell_text, flattened(missing))),
        labels=_texts(labels, "labels"),
        ignore_case=as_flag(ignore_case, "ignore_case"),
        skip=None if skip is None else as_whole(skip, "`skip`", least=0),
        footer=as_whole(footer, "`footer`", least=0),
        totals=text(totals, "totals"),
        encoding=text(encoding, "encoding"),
        dates=text(dates, "dates"),
        real=tuple(as_float(item, "each item of `real`") for item in flattened(real)),
        sheet=sheet if sheet is None or isinstance(sheet, str) else as_whole(sheet, "`sheet`", 1),
    )


def _texts(value: Any, name: str) -> tuple[str, ...]:
    return tuple(as_text(item, f"`{name}`") for item in flattened(value))


def _cell_text(value: Any) -> str:
    if isinstance(value, int | float | Fraction):
        return f"{float(value):.15g}"
    return as_text(value, "each item of `missing`")


def stack(context: Context, /, tables: Any, *more: Any) -> Table:
    """The rows of several tables, one after another, with their weights: `stack([a, b])`.

    The tables must have the same columns, in any order.
    """
    parts = [as_kind(part, Table, "each item of `stack`") for part in flattened((tables, *more))]
    if not parts:
        raise ProgramError("`stack` needs at least one table")
    return stacked(context, parts)
