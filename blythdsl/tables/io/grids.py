"""Rows of text cells, as in a CSV file or a worksheet, and the one table below their header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.tables.codes import Codes
from blythdsl.tables.columns import Frame, Origin
from blythdsl.tables.io.cells import TextCells, tidy
from blythdsl.tables.io.doubts import could_be_a_value
from blythdsl.tables.io.headers import TOP_ROWS, Header, Row, extent, find_header, is_number
from blythdsl.tables.io.judged import Judged
from blythdsl.tables.io.options import USUAL_MISSING, Options

_FOOTNOTE = re.compile(r"[*©†]|\w[\w ]*: |(source|notes?|generated|exported|copyright) ", re.I)
# One cell like 12.5 or 0,25 shows which mark a file uses for decimals.
_CLEAR_DECIMAL = r"^ *-?(?:[0-9]+[{0}](?:[0-9]{{1,2}}|[0-9]{{4,}})|(?:0|[0-9]{{4,}})[{0}][0-9]+) *$"
# $5.00, -3% and (1,200) are data; ($000) is a unit.
_AMOUNT = re.compile(r"(?!\W*000\W*$)\W*\d[\d.,\s]*\W*|[-+\u2212](?:\d.*|(?i:inf))|Inf|inf")
_NO_ANSWER = re.compile(r"(?i)refused|unknown|missing|don.t know|dk|n\.?[ad]\.?|bl?[lo]q|none")
_ROWS_GLANCED_AT = 1000
_MOST_DESCRIPTIONS = 3


@dataclass(frozen=True, eq=False)
class Grid:
    """Text cells, with each row's line and its number of cells as written.

    `pointed` has the places, from 1, of a worksheet's columns that hold fractions as numbers.
    """

    cells: pl.DataFrame
    lines: Codes
    sizes: Codes
    pointed: frozenset[int] = frozenset()

    def __getitem__(self, rows: slice) -> Grid:
        return Grid(self.cells[rows], self.lines[rows], self.sizes[rows], self.pointed)

    def without(self, rows: Codes) -> Grid:
        if not len(rows):
            return self
        kept = np.ones(len(self.lines), bool)
        kept[rows] = False
        return Grid(self.cells.filter(kept), self.lines[kept], self.sizes[kept], self.pointed)

    def without_blanks(self) -> Grid:
        return self.without(self.where(lambda _, cells: _is_blank(cells)))

    def where(self, test: Callable[[int, pl.Series], pl.Series], width: int | None = None) -> Codes:
        """The rows whose every cell passes. Each column is tried only on the rows still left."""
        first, *others = self.columns(width or self.cells.width)
        rows = test(0, first).arg_true()
        for place, cells in enumerate(others, 1):
            if not len(rows):
                break
            rows = rows.filter(test(place, cells.gather(rows)))
        return rows.to_numpy()

    def columns(self, width: int) -> list[pl.Series]:
        empty = pl.Series(dtype=pl.String).clear(len(self.lines) * (width > self.cells.width))
        return [*self.cells.get_columns()[:width], *[empty] * (width - self.cells.width)]

    def header(self, context: Context, file: str, options: Options) -> Header:
        return find_header(context, file, self.rows(0, TOP_ROWS), self.lines.tolist(), options)

    def rows(self, first: int, count: int) -> list[Row]:
        part = self[first : first + count]
        return [
            [cell or "" for cell in row[:size]]
            for row, size in zip(part.cells.iter_rows(), part.sizes.tolist(), strict=True)
        ]


def _is_blank(cells: pl.Series) -> pl.Series:
    # Spaces sort before "!" or after "~", so most columns need no trimming.
    if ((cells < "!") | (cells > "~")).any():
        return cells.str.strip_chars().fill_null("") == ""
    return cells.is_null()


def frame_of(context: Context, header: Header, grid: Grid, options: Options) -> Frame:
    """The table in the rows below a header."""
    blanks = grid.where(lambda _, cells: _is_blank(cells))
    if len(header.cells) == 1:
        blanks = _spacers(blanks, len(grid.lines) - len(blanks))
    after_gap = np.unique(blanks - np.arange(len(blanks)))
    grid = grid.without(blanks)
    grid = grid[: max(len(grid.lines) - options.footer, 0)]
    # Files that were joined end to end repeat their header.
    names, repeats = header.cells, np.empty(0, int)
    if len(names) > 1:
        repeats = grid.where(lambda i, c: c == names[i] if names[i] else _is_blank(c), len(names))
    if options.totals != "keep":
        _refuse_second_table(header, grid, after_gap, repeats, options)
    for line in grid.lines[repeats[:1]]:
        context.note(
            f"{header.file}: the header comes again on line {line}; all rows are one table"
        )
    grid = grid.without(repeats)
    _refuse_ragged(header, grid)
    if options.totals != "keep" and not header.is_saved:
        _refuse_footnote(header, grid)
        count = _description_rows(grid, options)
        for line in grid.lines[:count]:
            context.note(f"{header.file}: line {line} describes the columns, and was skipped")
        grid = grid[count:]
    options = replace(options, usual_decimal=_usual_decimal(grid, options))
    columns = _named(context, header, grid, options)
    return Frame(columns, len(grid.lines), Origin(None, header.file, grid.lines))


def _spacers(blanks: Codes, values: int) -> Codes:
    """In a lone column, a blank among the values is a missing one, unless all are spaced so."""
    above = blanks - np.arange(len(blanks))
    inner = (above > 0) & (above < values)
    is_spaced = values > 2 and len(np.unique(above[inner])) == values - 1
    return blanks if is_spaced else blanks[~inner]


def _usual_decimal(grid: Grid, options: Options) -> str | None:
    if options.separator == "," or not len(grid.lines):
        return None
    cells = pl.concat(grid.cells.head(_ROWS_GLANCED_AT).get_columns())
    marks = [mark for mark in ".," if cells.str.contains(_CLEAR_DECIMAL.format(mark)).any()]
    return marks[0] if len(marks) == 1 else None


def _number_places(rows: list[Row], options: Options) -> set[int]:
    """The columns in which these rows have numbers and no text."""
    cells = [(i, x) for row in rows for i, x in enumerate(row) if x.strip() not in options.blanks]
    return {i for i, cell in cells} - {i for i, cell in cells if not re.search(r"^\W*\d", cell)}


def _names_over(row: Row, numeric: set[int], options: Options) -> list[str]:
    """The row's cells in columns of numbers, if all are words and it has no number itself."""
    cells = [row[i].strip() for i in numeric if i < len(row) and row[i].strip(" -")]
    is_data = any(map(is_number, row)) or any(
        cell in (*options.blanks, *USUAL_MISSING)
        or (could_be_a_value(cell) and cell != "%")
        or _AMOUNT.fullmatch(cell)
        or _NO_ANSWER.fullmatch(cell)
        for cell in cells
    )
    return [] if is_data else cells


def _description_rows(grid: Grid, options: Options) -> int:
    """How many rows below the names describe the columns: Qualtrics writes two."""
    rows = grid.rows(0, 50)
    for count in range(min(_MOST_DESCRIPTIONS, len(rows) // 2), 0, -1):
        # Beside "1-2 years" and "3-5 years", "Less than a year" is one more label.
        worded = {
            i for row in rows[count:] for i, x in enumerate(row) if re.search(r"\d [A-Za-z]{3}", x)
        }
        numeric = _number_places(rows[count:], options) - worded
        if all(_describes(row, numeric, grid, options) for row in rows[:count]):
            return count
    return 0


def _describes(row: Row, numeric: set[int], grid: Grid, options: Options) -> bool:
    """Units, questions or dashes over the numbers, with no cell that its column has again."""
    words = _names_over(row, numeric, options)
    others = [cell.strip() for cell in row if cell.strip() not in words]
    # A row of data would have a label, or something that is no dash.
    is_ruled = len(row) > 1 and any(others) and not "".join(others).strip("-")
    is_ruled = is_ruled and "-" not in options.blanks
    is_bracketed = words and all(re.fullmatch(r"[(\[].*[)\]]", word) for word in words)
    if not (len(set(words)) > 1 or is_bracketed or (is_ruled and numeric)):
        return False
    columns = grid.columns(len(row))
    marked = [i for i, cell in enumerate(row) if cell.strip(" " if is_ruled else " -")]
    return not any((columns[i] == row[i]).sum() > 1 for i in marked)


def _refuse_second_table(
    header: Header, grid: Grid, after_gap: Codes, repeats: Codes, options: Options
) -> None:
    """A title over the same header, or another header after a blank line."""
    length, gaps, again = len(grid.lines), set(after_gap.tolist()), set(repeats.tolist())
    # Where most rows follow a blank line, one sets nothing apart.
    gaps = gaps if 2 * len(gaps) <= length else set()
    starts = sorted((gaps | {row - 1 for row in again}) - {-1, 0})
    above = grid.rows(0, min([50, *starts]))
    numeric, labels = (
        _number_places(above, options),
        {cell.strip() for row in above for cell in row},
    )
    names = {name.strip() for name in header.cells} - {""}
    for start in starts:
        rows = grid.rows(start, 6)
        titles = next((i for i, row in enumerate(rows) if not _is_title(row, header)), len(rows))
        if start in gaps and start + 1 in again and extent(rows[0]) == 1 and start not in again:
            titles = 1  # Between a blank line and the header, even a year is a title.
        if titles + 1 >= len(rows):
            continue
        if start + titles in again:
            # One cell may also be a last row of data with the others missing.
            is_prose = " " in rows[0][0] or _names_over(rows[0], numeric, options)
            is_new = titles > 0 and bool(is_prose or {start, start + titles} & gaps)
        else:
            cells = {cell.strip() for cell in rows[titles]}
            is_header = _names_over(rows[titles], numeric, options) and not cells & labels - {""}
            is_new = start in gaps and bool(is_header or (len(names) > 1 and cells & names))
        if is_new:
            shown = " | ".join(cell.strip() for cell in rows[0] if cell.strip())
            raise ProgramError(
                f"a second table seems to start on line {grid.lines[start]} of {header.file}: "
                f"{shown[:100]}",
                hint=f"give `read` the option `footer = {length - start + options.footer}` for the "
                f"first table, or `skip = {grid.lines[start + titles] - 1}` for the second; "
                '`totals = "keep"` takes every row as data',
            )


def _is_title(row: Row, header: Header) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return len(filled) == 1 and len(header.cells) > 1 and not is_number(filled[0])


def _refuse_footnote(header: Header, grid: Grid) -> None:
    """A spreadsheet pads a note below the data to the width of a row."""
    if len(grid.lines) < 2 or not _is_title(last := grid.rows(len(grid.lines) - 1, 1)[0], header):
        return
    named = [place for place, name in enumerate(header.cells) if name.strip()]
    note = "".join(last).strip()
    if len(named) > 1 and extent(last) <= named[0] + 1 and _FOOTNOTE.match(note):
        raise ProgramError(
            f'line {grid.lines[-1]} of {header.file} looks like a note: "{note[:100]}"',
            hint="give `read` the option `footer = 1` to leave out one last row, or "
            '`totals = "keep"` if it is data',
        )


def _refuse_ragged(header: Header, grid: Grid) -> None:
    """Only empty cells past the last name may come or go."""
    named = extent(header.cells)
    faulty = (grid.sizes < named) | (grid.sizes > grid.cells.width)
    for cells in grid.cells.get_columns()[len(header.cells) :]:
        faulty |= ~_is_blank(cells).to_numpy()
    if not faulty.any():
        return
    place = int(faulty.argmax())
    size, shown = grid.sizes[place], " | ".join(grid.rows(place, 1)[0])
    if size > named:
        hint = "a cell that holds the separator needs double quotes around it"
    else:
        hint = "complete the row; `footer = 1` leaves out one last row, such as a note"
    raise ProgramError(
        f"line {grid.lines[place]} of {header.file} has {size} cell{'s' * int(size != 1)}, but the "
        f"header on line {header.line} has {named}: {shown[:100]}{'...' * (len(shown) > 100)}",
        hint=f"{hint}. If the header is elsewhere, give `read` the number of lines above it as "
        "`skip =`; `separator =` sets the separator",
    )


def _named(context: Context, header: Header, grid: Grid, options: Options) -> dict[str, Judged]:
    file, names = header.file, [" ".join(cell.split()) for cell in tidy(header.cells)]
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    columns: dict[str, Judged] = {}
    renamed: dict[str, list[str]] = {name: [] for name in repeated}
    for place, (written, cells) in enumerate(zip(names, grid.columns(len(names)), strict=True), 1):
        if not written and _is_blank(cells).all():
            continue
        name = written or f"column_{place}"
        if written in renamed:
            name = f"{written}_{len(renamed[written]) + 1}"
        while name in columns or (name != written and name in names):
            name += "_"
        renamed.get(written, []).append(name)
        exact = header.cells[place - 1] in header.exact
        # A worksheet's own numbers have decimal points, whatever its text has.
        own = replace(options, decimal=options.decimal or ".") if place in grid.pointed else options
        columns[name] = TextCells(cells, own, verbatim=exact, exact=exact)
    for written, new in renamed.items():
        listed = " and ".join(f"`{name}`" for name in new)
        context.note(f"{file} has {len(new)} columns called `{written}`; here they are {listed}")
    return columns
