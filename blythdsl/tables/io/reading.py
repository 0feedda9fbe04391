"""`read`: one local file to a table."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.objects.context import Context
from blythdsl.tables.columns import Frame, Origin
from blythdsl.tables.io.judged import Judged
from blythdsl.tables.io.options import Options
from blythdsl.tables.io.paths import refuse_address
from blythdsl.tables.io.totals import is_total, summary_rows
from blythdsl.tables.spelling import column_meant
from blythdsl.tables.table import Table

_LARGEST_FILE = 2_000_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_STATISTICS = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
_TEXT_OPTIONS = ("separator", "decimal", "thousands", "percent", "unit", "skip", "footer", "sheet")
_OTHER = re.compile(r"\.(json|zip|gz|bz2|xz|zst|rds|rda|rdata|feather|pkl|pdf)")


def read_table(context: Context, name: str, **given: Any) -> Table:
    """One local file, with the options of `read` as Python values."""
    options = Options(**given)
    refuse_address(name)
    path = context.input_path(name)
    try:
        _require_file(name, path)
        frame = _frame(context, name, path, options)
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ProgramError(f"{name} cannot be read: {error.strerror or error}") from None
    for label in (column_meant(context, each, frame.columns) for each in options.labels):
        if isinstance(column := frame.columns.get(label), Judged):
            column.verbatim = True
        else:
            raise ProgramError(
                f"`labels` names `{label}`, but {name} has no such column",
                hint=spelling_hint(label, frame.columns),
            )
    table = Table(frame if options.totals == "keep" else _without_totals(context, frame, options))
    return table.with_source(content, options.sheet, options.skip, name="")


def _without_totals(context: Context, frame: Frame, options: Options) -> Frame:
    """The frame as it is, or with its totals dropped if the program says so; else an error."""
    columns = {name: each for name, each in frame.columns.items() if isinstance(each, Judged)}
    found, last = summary_rows(columns, frame.length), frame.length - 1
    ends = (each.part(last, last + 1) for each in columns.values() if not found and last > 0)
    closing = [word for end in ends for word in end.words(".") if is_total(word)]
    if options.totals == "drop" and (found or closing):
        return frame.taken(np.delete(np.arange(frame.length), list(found or [last])))
    if closing and frame.length == 2:
        found = {last: f'it says "{closing[0]}"'}
    hint = (
        'give `read` the option `totals = "drop"` to leave such rows out, or `totals = "keep"` if '
        "they are data"
    )
    if found:
        place = frame.origin.name(np.array([max(found)]))
        raise ProgramError(f"{place} looks like a row of totals: {found[max(found)]}", hint=hint)
    if closing:
        place = frame.origin.name(np.array([last]))
        context.note(f'{place} says "{closing[0]}" but sums nothing, and was kept; see `totals =`')
    return frame


def _require_file(name: str, path: Path) -> None:
    if path.is_file():
        if path.stat().st_size > _LARGEST_FILE:
            raise ProgramError(
                f"{name} is larger than {_LARGEST_FILE / 1e9:g} GB, the most that `read` takes",
                hint="keep only the columns that you need, or pass a frame from Python",
            )
        return
    if path.exists():
        raise ProgramError(f"{name} is {'a folder' if path.is_dir() else 'not an ordinary file'}")
    if re.search(r"[*?]", name):
        hint = 'a path is one file, not a pattern: write `stack([read("a.csv"), read("b.csv")])`'
    else:
        beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = spelling_hint(path.name, beside) or f"it was looked for in {path.parent}"
    raise ProgramError(f"there is no file {name}", hint=hint)


def _frame(context: Context, name: str, path: Path, options: Options) -> Frame:
    suffix = Path(name).suffix.lower()
    if _OTHER.fullmatch(suffix):
        raise ProgramError(
            f"`read` takes text, spreadsheet, Parquet, Stata, SPSS and SAS files, not {suffix}",
            hint="unpack or export it as one of those",
        )
    if suffix in _WORKBOOKS:
        from blythdsl.tables.io.workbooks import read_workbook

        _refuse_options(options, "a spreadsheet", "separator", "encoding")
        return read_workbook(context, name, path, options)
    if suffix not in (*_PARQUET, *_STATISTICS):
        from blythdsl.tables.io.delimited import read_delimited

        _refuse_options(options, "a text file", "sheet")
        return read_delimited(context, name, path.read_bytes(), options)
    from blythdsl.tables.io.typed import TypedCells
    from blythdsl.tables.io.typed_files import read_parquet, read_statistics

    if suffix in _PARQUET:
        _refuse_options(options, "a Parquet file", "encoding", *_TEXT_OPTIONS)
        table, labels = read_parquet(name, path), dict[str, Any]()
    else:
        _refuse_options(options, f"a {suffix} file", *_TEXT_OPTIONS)
        table, labels = read_statistics(name, path, options.encoding)
    columns = {
        each.name: TypedCells(each, options, labels=labels.get(each.name, {})) for each in table
    }
    return Frame(columns, table.height, Origin(None, name))


def _refuse_options(options: Options, kind: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) != getattr(Options(), name):
            raise ProgramError(f"the option `{name}` does not apply to {kind}")
