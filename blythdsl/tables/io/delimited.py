"""CSV and TSV files: text to rows of cells, which Polars cuts."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.tables.codes import Codes
from blythdsl.tables.columns import Frame
from blythdsl.tables.io.grids import Grid, frame_of
from blythdsl.tables.io.headers import TOP_ROWS, is_number
from blythdsl.tables.io.options import Options

_SEPARATORS = "\t;|,"
_SAMPLE_BYTES = 1 << 17
_MOST_COLUMNS = 100_000
_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'
# Polars takes a separator of one byte; this control character stands in for any other.
_STAND_IN = "\x1f"
_DECLARED = re.compile(rb'"?sep=([,;|:\t ])"?[\r\n]')
_SAVED_HEADER = re.compile(rb"[^\r\n]*([,\t])(?:new_)*weight\1(?:new_)*prob\n")
_CODE_FENCE = re.compile(rb"```\w*\r?\n")


def read_delimited(context: Context, file: str, given: bytes, options: Options) -> Frame:
    data = _as_utf8(file, given, options.encoding)
    if _CODE_FENCE.match(data):
        data = data.rstrip().removesuffix(b"```")
    declared = _DECLARED.match(data)
    saved = None if options.skip else _SAVED_HEADER.match(data)
    skip = options.skip or int(bool(declared))
    data = _after_lines(data, skip)
    stated = declared or saved
    separator = options.separator or (stated[1].decode() if stated else _separator(data))
    rows = _Rows.of(file, data, separator or "\t", skip + 1)
    top = rows.top()
    header = top.header(context, file, replace(options, skip=0) if saved else options)
    width = len(header.cells)
    body = rows.grid(int(np.searchsorted(rows.lines, header.line, "right")), None, width)
    if saved:
        # `save` puts needless quotes around the name of a column that holds exact text.
        names = re.findall(r'(?:^|[,\t])"([^",;\t]*)"(?=[,\t])', saved[0].decode())
        header = replace(header, exact=frozenset(names), is_saved=True)
        exact = [
            key
            for key, name in zip(body.cells.columns, header.cells, strict=False)
            if name in names
        ]
        unguarded = pl.col(exact).str.replace(r"^'('*\s*[=+\-@])", "${1}")
        body = replace(body, cells=body.cells.with_columns(unguarded))
    return frame_of(context, header, body, replace(options, separator=separator))


def _after_lines(data: bytes, count: int) -> bytes:
    ends = re.finditer(rb"\r\n|\r|\n", data)
    last = next(islice(ends, min(count - 1, len(data)), None), None) if count else None
    return data[last.end() :] if last else b"" if count else data


def _as_utf8(file: str, data: bytes, encoding: str | None) -> bytes:
    hint = (
        'save it as UTF-8, or give `read` its encoding: `encoding = "cp1252"` for a CSV from Excel '
        'on Windows, `encoding = "utf-16"` for its "Unicode text"'
    )
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        near = data[max(0, error.start - 20) : error.end + 20].decode("ascii", "replace")
        shown = "".join(c for c in near.replace("\n", " ") if c.isprintable())
        message = f'line {line} of {file} is not {encoding or "UTF-8"} text, near "{shown}"'
        raise ProgramError(message, hint=hint) from None
    except (LookupError, ValueError):
        raise ProgramError(f'"{encoding}" is not a known encoding', hint=hint) from None
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        message = f"{file} is not {encoding or 'UTF-8'} text: it has zero bytes, from line {line}"
        raise ProgramError(message, hint=hint)
    return (text.encode(errors="replace") if encoding else data).removeprefix("\ufeff".encode())


def _separator(data: bytes) -> str | None:
    """The mark that splits the most of the first rows into one number of cells, if any does."""
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    marks = [mark for mark in _SEPARATORS if mark in sample]
    scores = {mark: _agreement(sample, mark) for mark in marks}
    best = max(scores, key=scores.__getitem__, default=None)
    first_line = re.split("[\r\n]", sample.lstrip(), maxsplit=1)[0]
    return best if best and (scores[best] >= 0.3 or best in first_line) else None


def _agreement(sample: str, mark: str) -> float:
    unquoted = re.sub(r'"[^"]*"', "x", sample)
    lines = islice((line for line in re.split("[\r\n]", unquoted) if line.strip(f" {mark}")), 400)
    rows = [line.split(mark) for line in lines]
    split = [row for row in rows if len(row) > 1]
    # Under a one-word header, "1,5" is a number and not two cells.
    if not split or (split[0] is not rows[0] and all(map(is_number, split[0]))):
        return 0.0
    return float(np.bincount(list(map(len, split))).max() / len(rows))


@dataclass(frozen=True, eq=False)
class _Rows:
    """Where each row starts, its line and its number of cells. Polars would pad a short row."""

    file: str
    data: bytes
    separator: str
    starts: Codes
    lines: Codes
    sizes: Codes

    @staticmethod
    def of(file: str, data: bytes, separator: str, first_line: int) -> _Rows:
        data = data if data.endswith(b"\n") else data + b"\n"
        if separator == " " or not separator.isascii() or not _is_standard(data, ord(separator)):
            data, separator = _standardised(file, data.decode(), separator, first_line)
        text = np.frombuffer(data, np.uint8)
        ends, marks = np.flatnonzero(text == _LINE_FEED), text == ord(separator)
        lines = np.arange(first_line, first_line + len(ends))
        if b'"' in data:
            quoted = np.logical_xor.accumulate(text == _QUOTE)
            closing = ~quoted[ends]
            ends, lines = ends[closing], lines[np.r_[True, closing[:-1]]]
            marks &= ~quoted
        starts = np.r_[0, ends + 1]
        return _Rows(file, data, separator, starts, lines, 1 + _counts(marks, starts))

    def top(self) -> Grid:
        """The first rows that hold something."""
        blank = re.match(rb"[\s%s]*" % re.escape(self.separator.encode()), self.data)
        first = int(np.searchsorted(self.starts, blank.end() if blank else 0, "right")) - 1
        return self.grid(first, first + TOP_ROWS, _MOST_COLUMNS).without_blanks()

    def grid(self, first: int, stop: int | None, width: int) -> Grid:
        """Some rows. Only a few cells past `width` are cut: they may be empty."""
        sizes, lines = self.sizes[first:stop], self.lines[first:stop]
        if (most := int(sizes.max(initial=1))) > _MOST_COLUMNS:
            line = lines[sizes.argmax()]
            raise ProgramError(f"line {line} of {self.file} has more than {_MOST_COLUMNS:,} cells")
        names = [str(place) for place in range(min(most, 2 * width + 20))]
        part = memoryview(self.data)[self.starts[first] : self.starts[first + len(sizes)]]
        # A first row of our own also keeps Polars from taking the text for a compressed file.
        cells = pl.read_csv(
            b"".join([self.separator.join(f'"{name}"' for name in names).encode(), b"\n", part]),
            separator=self.separator,
            schema=dict.fromkeys(names, pl.String),
            truncate_ragged_lines=True,
        )
        grid = Grid(cells, lines, sizes)
        self._refuse_swallowed_rows(grid)
        return grid

    def _refuse_swallowed_rows(self, grid: Grid) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        tall = np.flatnonzero(np.diff(np.r_[grid.lines, grid.lines[-1:] + 3]) > 2)
        for place, row in zip(tall, grid.cells[tall].iter_rows(), strict=True):
            size = grid.sizes[place]
            for inner in (cell.split("\n")[1:-1] for cell in row if cell):
                if size > 2 and inner and all(x.count(self.separator) == size - 1 for x in inner):
                    raise _open_quote(self.file, grid.lines[place])


def _counts(marks: NDArray[np.bool_], starts: Codes) -> Codes:
    """The marks in each row. Counting in bytes is several times quicker, where rows are short."""
    kind = np.uint8 if np.diff(starts).max() < 256 else np.int32
    counts = np.empty(len(starts) - 1, np.int32)
    for first in range(0, len(counts), 4096):
        edges = starts[first : first + 4097]
        part = marks[edges[0] : edges[-1]].view(np.uint8)
        counts[first : first + 4096] = np.add.reduceat(part, edges[:-1] - edges[0], dtype=kind)
    return counts


def _is_standard(data: bytes, separator: int) -> bool:
    """Whether quotes only enclose whole cells and lines end in a line feed, as in RFC 4180."""
    text = np.frombuffer(data, np.uint8)
    if b"\r" in data and (text[np.flatnonzero(text == _RETURN) + 1] != _LINE_FEED).any():
        return False
    if b'"' not in data:
        return True
    quotes = np.flatnonzero(text == _QUOTE)
    is_edge = np.isin(np.arange(256), [separator, _QUOTE, _LINE_FEED, _RETURN])
    opened, closed = is_edge[text[quotes[::2] - 1]], is_edge[text[quotes[1::2] + 1]]
    return bool(len(opened) == len(closed) and opened.all() and closed.all())


def _standardised(file: str, text: str, separator: str, first_line: int) -> tuple[bytes, str]:
    """Text with spaces around its quotes, inch marks or old line ends, as Polars needs it."""
    mark, new_mark = re.escape(separator), separator if separator.isascii() else _STAND_IN
    start, rest = rf"(?<![^{mark}\r\n])", rf"[^{mark}\r\n]*+"
    irregular = [
        rf'{start} *+"(?P<inside>(?:[^"]++|"")*+)(?P<closed>"?)(?P<after>{rest})',
        rf'{start}(?P<bare>[^{mark}\r\n"]++"{rest})',
        r"(?P<end>\r(?!\n))",
        *([r"(?P<indent>(?<![^\r\n]) +)", " +"] if separator == " " else []),
        *([mark] if new_mark != separator else []),
    ]
    if separator == " ":
        irregular[0] = irregular[0].replace(" *+", "", 1)

    def standard(found: re.Match[str]) -> str:
        if found["inside"] is not None and not found["closed"]:
            raise _open_quote(file, first_line + len(re.findall("\r\n?|\n", text[: found.start()])))
        if found["inside"] is not None or found["bare"]:
            loose = (found["bare"] or found["after"]).replace('"', '""')
            return f'"{found["inside"] or ""}{loose}"'
        return "\n" if found["end"] else "" if found.lastgroup == "indent" else new_mark

    return re.sub("|".join(irregular), standard, text).encode(), new_mark


def _open_quote(file: str, line: int) -> ProgramError:
    return ProgramError(
        f"a quote on line {line} of {file} is not closed",
        hint='close it; inside quotes, a quote is written twice: "a 5"" pipe"',
    )
