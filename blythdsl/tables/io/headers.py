"""The header among the first rows of a text file or a worksheet, below any titles."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.tables.io.options import USUAL_MISSING, Options

Row: TypeAlias = list[str]

TOP_ROWS = 400
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?%?\s*")


@dataclass(frozen=True)
class Header:
    """In a file that `save` wrote, `exact` names the columns whose text is to be left as it is."""

    file: str
    cells: Row
    line: int
    is_saved: bool = False
    exact: frozenset[str] = frozenset()


def extent(row: Row) -> int:
    """The number of cells up to the last that holds something."""
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _could_be_names(row: Row) -> bool:
    return not any(is_number(cell) or cell.strip() in USUAL_MISSING for cell in row)


def _header_place(rows: list[Row], lines: list[int]) -> int:
    """The place of the header among the first rows, none of them blank. Titles come before it."""
    usual = Counter(map(extent, rows)).most_common()
    width = max(usual, key=lambda pair: (pair[0] > 1 and 2 * pair[1] >= usual[0][1], pair[::-1]))[0]
    for place, row in enumerate(rows[:-1]):
        filled, below = sum(1 for cell in row if cell.strip()), rows[place + 1 : place + 3]
        set_apart = lines[place + 1] > lines[place] + 1
        is_title = (
            (filled == 1 and extent(row) < width)
            or _is_comment(rows[place:], width)
            or (extent(row) < width and any(_heads(rows[i:]) for i in range(place + 1, place + 6)))
            or (2 * extent(row) <= width and any(map(_names_years, rows[place + 1 : place + 6])))
            or (_heads(below) and (set_apart or _is_dated_title(row, below[0])))
        )
        if not is_title:
            return place
    return len(rows) - 1


def _is_comment(rows: list[Row], width: int) -> bool:
    """Whether a first row that starts with # stands above the header. "#1001" may be an order."""
    count = next((i for i, row in enumerate(rows) if not row[0].startswith("#")), len(rows))
    if count == 0 or _heads(rows[count : count + 2]):
        return count > 0
    if count == 1:
        return False
    is_id = re.match(r"#\S", rows[1][0]) and extent(rows[1]) == width
    return not is_id or _heads(rows[1:3])


def _names_years(row: Row) -> bool:
    """Whether names are followed by a run of years, as in a table with a column for each."""
    cells = [cell.strip() for cell in row[: extent(row)]]
    count = next((i for i, cell in enumerate(cells) if is_number(cell)), 0)
    if not count or not re.fullmatch(r"(19|20)\d\d", cells[count]):
        return False
    years = range(int(cells[count]), int(cells[count]) + len(cells) - count)
    return len(years) > 1 and cells[count:] == list(map(str, years))


def _is_dated_title(row: Row, below: Row) -> bool:
    """As "Survey, 2024" is, above a row of words."""
    return any(map(is_number, row[1:])) and all(cell.strip()[:1].isalpha() for cell in below)


def _heads(rows: Sequence[Row]) -> bool:
    """Whether the first row is all names and the second has a number."""
    if len(rows) < 2 or not any(map(is_number, rows[1])):
        return False
    pairs = zip(rows[0], rows[1], strict=False)
    unnamed = [below for name, below in pairs if below.strip() and not name.strip()]
    return _could_be_names(rows[0]) and unnamed in ([], rows[1][:1])


def find_header(
    context: Context, file: str, rows: list[Row], lines: list[int], options: Options
) -> Header:
    """`rows` are the first `TOP_ROWS` that are not blank, on those `lines` of the file."""
    if not rows:
        raise ProgramError(f"{file} has no rows" + (" below `skip`" if options.skip else ""))
    place = _header_place(rows, lines) if options.skip is None else 0
    cells, line = rows[place], lines[place]
    if options.skip is None and all(is_number(cell) for cell in cells if cell.strip()):
        raise ProgramError(
            f"{file} seems to have no header: line {line} holds only numbers",
            hint=f"add a line of column names; if these are the names, give `read` the option "
            f"`skip = {line - 1}`",
        )
    if place:
        context.note(f"{file}: the header is on line {line}; the lines above it were skipped")
    return Header(file, cells, line)
