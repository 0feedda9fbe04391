"""Spreadsheets: a worksheet to rows of cells, and a table to a worksheet."""

from __future__ import annotations

import datetime
import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.objects.context import Context
from blythdsl.tables.columns import Frame
from blythdsl.tables.io.grids import Grid, frame_of
from blythdsl.tables.io.headers import TOP_ROWS
from blythdsl.tables.io.options import Options

# A property of the workbook, in which `save` lists the columns that hold exact text.
_EXACT = "blythdsl text columns"
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_LONGEST_COVER = 30
# Spreadsheets count a 29 February 1900 that never was.
_FIRST_DAY = datetime.date(1900, 3, 1)


def read_workbook(context: Context, file: str, path: Path, options: Options) -> Frame:
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _sheet(book, _sheet_name(context, file, book, options.sheet))
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            exact = book.workbook_properties.custom_properties.get(_EXACT)
    except CalamineError as error:
        raise ProgramError(
            f"{file} cannot be read as a spreadsheet: {error}",
            hint="if it is a text file, end its name with .csv",
        ) from None
    grid = _grid(rows[options.skip or 0 :], 1 + (options.skip or 0), options.decimal or ".")
    top = grid.without_blanks()[:TOP_ROWS]
    is_saved = (
        exact is not None
        and top.lines[:1].tolist() == [1]
        and top.rows(0, 1)[0][-1].endswith("prob")
    )
    header = top.header(context, file, replace(options, skip=0) if is_saved else options)
    if is_saved:
        names = (name for name in header.cells if _tag(name) in (exact or "").split())
        header = replace(header, exact=frozenset(names), is_saved=True)
    body = grid[int(np.searchsorted(grid.lines, header.line, "right")) :]
    # Cells are already apart, so a comma in one may be a decimal comma.
    return frame_of(context, header, body, replace(options, separator="\t"))


def _grid(rows: Sequence[Sequence[Any]], first_line: int, decimal: str) -> Grid:
    columns = list(zip(*rows, strict=True)) or [("",) * len(rows)]
    texts = {
        str(place): [cell if type(cell) is str else _text(cell, decimal) for cell in cells]
        for place, cells in enumerate(columns)
    }
    pointed = frozenset(
        place
        for place, cells in enumerate(columns, 1)
        if any(type(cell) is float and not cell.is_integer() for cell in cells)
    )
    cells = pl.DataFrame(texts, dict.fromkeys(texts, pl.String))
    lines = np.arange(first_line, first_line + len(rows))
    return Grid(cells, lines, np.full(len(rows), len(columns)), pointed)


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _is_cover(sheet: CalamineSheet) -> bool:
    """Whether it has only a few lines of prose, as a "Read me" has."""
    if sheet.width > 1 or sheet.height > _LONGEST_COVER:
        return False
    cells = [cell for row in sheet.to_python() for cell in row]
    return all(type(cell) is str for cell in cells) and any(str(x).count(" ") > 1 for x in cells)


def _sheet_name(
    context: Context, file: str, book: CalamineWorkbook, sheet: str | int | None
) -> str:
    names = book.sheet_names
    listed = ", ".join(f'"{name}"' for name in names)
    if sheet is None:
        filled = [name for name in names if _sheet(book, name).start] or names
        if len(filled) == 1:
            return filled[0]
        chosen = next((name for name in filled if not _is_cover(_sheet(book, name))), filled[0])
        context.note(f'{file} has the sheets {listed}; "{chosen}" was read. See `sheet =`')
        return chosen
    if str(sheet) in names:
        return str(sheet)
    if isinstance(sheet, int) and sheet <= len(names):
        return names[sheet - 1]
    raise ProgramError(
        f'{file} has no sheet "{sheet}"; its sheets are {listed}',
        hint=spelling_hint(str(sheet), names),
    )


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        # A whole number of 16 digits would pass for an id.
        text = f"{cell:.16e}" if 2**53 <= abs(cell) < 1e16 else repr(cell)
        return text.removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _tag(name: str) -> str:
    """A short mark for a column's name, since a property holds few characters."""
    return f"{zlib.crc32(name.encode()):x}"


class _EveryDigit(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self)).upper()


def write_workbook(table: pl.DataFrame, exact: Collection[str], path: Path) -> None:
    """Each cell is written by its type, so no text becomes a formula or a link."""
    import xlsxwriter

    _refuse_excess(table)
    settings = {"constant_memory": True, "use_zip64": True}
    try:
        with path.open("wb") as file, xlsxwriter.Workbook(file, settings) as book:
            book.set_custom_property(_EXACT, " ".join(["-", *map(_tag, exact)]))
            sheet = book.add_worksheet()
            day, moment = (
                book.add_format({"num_format": f"yyyy-mm-dd{time}"}) for time in ("", " hh:mm:ss")
            )
            sheet.set_column(0, table.width - 1, 19 if pl.Datetime in table.dtypes else 12)
            for line, row in enumerate(chain([table.columns], table.iter_rows())):
                for place, cell in enumerate(row):
                    if isinstance(cell, bool):
                        sheet.write_boolean(line, place, cell)
                    elif isinstance(cell, int | float) and math.isfinite(cell):
                        sheet.write_number(line, place, _EveryDigit(cell))
                    elif isinstance(cell, datetime.date) and str(cell) >= str(_FIRST_DAY):
                        has_time = isinstance(cell, datetime.datetime)
                        sheet.write_datetime(line, place, cell, moment if has_time else day)
                    elif cell is not None:
                        _write_text(sheet, line, place, str(cell))
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise OSError(str(error)) from None


def _write_text(sheet: Any, line: int, place: int, text: str) -> None:
    # XlsxWriter would copy text of this form into the sheet as markup.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(line, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(line, place, text)


def _refuse_excess(table: pl.DataFrame) -> None:
    hint = "save it as .csv or .parquet"
    if table.height > _MOST_ROWS or table.width > _MOST_COLUMNS:
        raise ProgramError(
            f"a worksheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and this table "
            f"has {table.height:,} and {table.width:,}",
            hint=hint,
        )
    for cells in table.select(pl.col(pl.String)):
        for row in (cells.str.len_chars() > _LONGEST_TEXT).arg_true()[:1]:
            raise ProgramError(
                f"`{cells.name}` has more than {_LONGEST_TEXT:,} characters in row {row + 1}, the "
                "most that a worksheet's cell holds",
                hint=hint,
            )
