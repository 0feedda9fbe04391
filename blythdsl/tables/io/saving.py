"""`save`: a table's rows as they were read, with its weights and probabilities."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from blythdsl.errors import ProgramError
from blythdsl.formula import var
from blythdsl.objects.context import Context
from blythdsl.tables.codes import Coded
from blythdsl.tables.columns import Column, Stored
from blythdsl.tables.faults import fault, refuse_tainted
from blythdsl.tables.io import series
from blythdsl.tables.io.cells import TextCells
from blythdsl.tables.io.frames import weight_columns
from blythdsl.tables.io.paths import refuse_address, replacing
from blythdsl.tables.io.typed_files import write_statistics
from blythdsl.tables.table import Table


def save_table(context: Context, saved: Table, name: str, *, with_weights: bool = True) -> None:
    """Write a table in the format that the name's ending gives."""
    refuse_address(name)
    write = _WRITERS.get(Path(name).suffix.lower())
    if write is None:
        raise ProgramError(f"`save` writes {', '.join(_WRITERS)} files, and {name} is none of them")
    path = context.output_path(name)
    refuse_tainted(saved.frame)
    _refuse_lost_doubts(saved)
    added = weight_columns(saved) if with_weights else {}
    columns = {**saved.frame.columns, **{key: Stored(values) for key, values in added.items()}}
    with replacing(path, name) as draft:
        try:
            write(columns, draft)
        except (pl.exceptions.PolarsError, UnicodeError) as error:
            reason = str(error).partition("\n")[0]
            raise ProgramError(f"{name} cannot be written: {reason}") from None
    for usual, used in zip(("weight", "prob"), added, strict=False):
        if used != usual:
            context.note(f"the table has a column `{usual}`, so {name} has its own as `{used}`")


def _refuse_lost_doubts(table: Table) -> None:
    """1.234 from between semicolons would be a plain decimal in the saved file."""
    for name, column in table.frame.columns.items():
        if series.may_group_by_points(column) and isinstance(content := column.content, Coded):
            lost = [code for code, doubt in content.doubts.items() if doubt.is_lost_in_saving]
            if len(rows := np.flatnonzero(content.rows_at(lost))):
                raise fault(table.frame, ("doubt", var(name)), rows, content)


def _write_delimited(columns: Mapping[str, Column], path: Path, separator: str) -> None:
    texts = [series.as_text(column) for column in columns.values()]
    names = series.guarded(pl.Series(list(columns), dtype=pl.String))
    # Needless quotes around a name tell `read` that the column's text is exact.
    header = [
        '"' + name.replace('"', '""') + '"' if exact or set(name) & set(',;\t"\r\n') else name
        for name, (_, exact) in zip(names, texts, strict=True)
    ]
    table = pl.DataFrame({str(place): cells for place, (cells, _) in enumerate(texts)})
    with path.open("wb") as file:
        file.write(separator.join(header).encode() + b"\n")
        file.flush()
        worded = (
            cells
            for cells, each in zip(table, columns.values(), strict=True)
            if not _is_plain(each)
        )
        if not any(map(_has_semicolon, worded)):
            table.write_csv(file, include_header=False, separator=separator)
            return
        # Where spreadsheets cut at semicolons, what follows a bare one could be a formula.
        quoted = table.with_columns(_quoted(pl.col(pl.String), separator))
        quoted.write_csv(file, include_header=False, separator=separator, quote_style="never")


def _is_plain(column: Column) -> bool:
    return isinstance(column, TextCells) and column.plain_numbers is not None


def _has_semicolon(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.str.contains(";", literal=True).any()


def _quoted(cells: pl.Expr, separator: str) -> pl.Expr:
    inside = cells.str.replace_all('"', '""', literal=True)
    return inside.str.replace(f'(?s)^(.*[{separator};"\r\n].*)$', '"${1}"')


def _write_parquet(columns: Mapping[str, Column], path: Path) -> None:
    table = pl.DataFrame({name: series.typed(each) for name, each in columns.items()})
    with path.open("wb") as file:
        table.write_parquet(file)


def _plainly_typed(columns: Mapping[str, Column]) -> pl.DataFrame:
    return pl.DataFrame({name: series.plainly_typed(each) for name, each in columns.items()})


def _write_statistics(columns: Mapping[str, Column], path: Path) -> None:
    write_statistics(_plainly_typed(columns), path)


def _write_workbook(columns: Mapping[str, Column], path: Path) -> None:
    from blythdsl.tables.io.workbooks import write_workbook

    table = _plainly_typed(columns)
    exact = [name for name, each in columns.items() if series.needs_exact_text(each, table[name])]
    write_workbook(table, exact, path)


def _json_cells(column: Column) -> list[Any]:
    content = column.content
    if isinstance(content, Coded):
        return [cell if cell is None else str(cell) for cell in content.decoded()]
    kind = series.typed(column).dtype
    convert = int if kind.is_integer() else bool if kind == pl.Boolean else float
    return [
        convert(cell) if math.isfinite(cell) else None if cell != cell else str(cell)
        for cell in content.tolist()
    ]


def _write_json(columns: Mapping[str, Column], path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    rows = zip(*map(_json_cells, columns.values()), strict=True)
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for place, row in enumerate(rows):
            file.write(("," if place else "") + "\n" + encode(dict(zip(columns, row, strict=True))))
        file.write("\n]\n")


_WRITERS: dict[str, Callable[[Mapping[str, Column], Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".json": _write_json,
    ".xlsx": _write_workbook,
    ".dta": _write_statistics,
    ".sav": _write_statistics,
}
