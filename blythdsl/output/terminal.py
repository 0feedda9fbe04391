"""Results and diagnostics as lines of text, coloured only on a terminal."""

from __future__ import annotations

import os
import shutil
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TextIO

from blythdsl.errors import Diagnostic, Span, harmless
from blythdsl.objects.digits import GRID_DIGITS, cell_text, error_text
from blythdsl.objects.estimates import ROUNDING, Estimate
from blythdsl.objects.summaries import Block, Facts, Grid, Verdict
from blythdsl.output.transcript import Result

_CODES = {"bold": "1", "faint": "2", "error": "1;31", "warning": "1;33", "note": "1;36"}
_INDENT = "  "
_WIDEST = 100
_WIDEST_SOURCE = 160


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._coloured = stream.isatty() and not os.environ.get("NO_COLOR")
        columns = shutil.get_terminal_size().columns if stream.isatty() else _WIDEST
        self._columns = max(40, min(columns, _WIDEST))
        self._previous_was_long: bool | None = None

    def _styled(self, text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self._coloured else text

    def _write(self, lines: Sequence[str]) -> None:
        long = len(lines) > 1
        if self._previous_was_long is not None and (long or self._previous_was_long):
            lines = ["", *lines]
        self._previous_was_long = long
        print("\n".join(line.rstrip() for line in lines), file=self._stream, flush=True)

    def result(self, result: Result) -> None:
        self._write(list(self.result_lines(result)))

    def result_lines(self, result: Result) -> Iterator[str]:
        name = self._styled(harmless(result.name), "bold")
        if result.pictures:
            place = f"written to {os.path.relpath(result.file)}" if result.file else "in the report"
            yield f"plot of {name}: {harmless(place)}"
            return
        blocks = list(result.blocks)
        if result.is_one_line:
            text = harmless(cell_text(result.value, quoted=True))
            yield f"{name} = {text}{self._provenance(result)}"
            del blocks[0]
        else:
            weak = not result.evidence.supports_a_theorem
            yield name + "  " + self._styled(f"({result.evidence})", "faint") if weak else name
        for block in blocks:
            yield from (_INDENT + line for line in self._block(block))

    def _provenance(self, result: Result) -> str:
        value, text = result.value, harmless(result.provenance)
        is_number = isinstance(value, Estimate) and isinstance(value.value, float)
        if is_number and value.error and value.method not in ("", ROUNDING):
            text = f"error {error_text(value)}, {text}"
        return "  " + self._styled(f"({text})", "faint") if text else ""

    def _wrapped(self, text: str) -> list[str]:
        width = self._columns - len(_INDENT)
        return textwrap.wrap(harmless(text), width, break_on_hyphens=False, break_long_words=False)

    def _block(self, block: Block) -> list[str]:
        match block:
            case str():
                return self._wrapped(block)
            case Verdict():
                return [
                    self._styled(f"verdict: {block.word}", "bold"),
                    *self._wrapped(block.reason),
                ]
            case Facts():
                rows = [(label, cell_text(value)) for label, value in block.items]
                return _aligned(rows, [False, False])
            case Grid():
                return self._grid(block)

    def _grid(self, grid: Grid) -> list[str]:
        cells = [[cell_text(cell, GRID_DIGITS) for cell in row] for row in grid.rows]
        header, *lines = _aligned([grid.headers, *cells], grid.numeric_columns)
        rest = [f"... {grid.omitted:,} more"] if grid.omitted else []
        return [self._styled(header.rstrip(), "faint"), *lines, *rest]

    def diagnostic(self, diagnostic: Diagnostic, name: str, source: str) -> None:
        severity = diagnostic.severity
        lines = [f"{self._styled(severity + ':', severity)} {harmless(diagnostic.message)}"]
        if severity != "note" and diagnostic.span:
            lines.append(f"  --> {harmless(name)}:{diagnostic.span.line}:{diagnostic.span.column}")
            lines += self._excerpt(diagnostic.span, source, severity)
        for note in diagnostic.notes:
            lines.append(f"  {self._styled('note:', 'note')} {harmless(note.message)}")
            if note.span and note.span != diagnostic.span:
                lines += self._excerpt(note.span, source, "note")
        if diagnostic.hint:
            lines.append(f"  {self._styled('hint:', 'note')} {harmless(diagnostic.hint)}")
        self._write(lines)

    def _excerpt(self, span: Span, source: str, style: str) -> list[str]:
        text = harmless("".join(source.split("\n")[span.line - 1 : span.line]))
        start = span.column - 1
        end = span.end_column - 1 if span.end_line == span.line else len(text)
        skipped = start - _WIDEST_SOURCE // 2 if start > _WIDEST_SOURCE * 3 // 4 else 0
        text, start, end = text[skipped : skipped + _WIDEST_SOURCE], start - skipped, end - skipped
        caret = self._styled("^" * max(1, _width(text[start:end])), style)
        number = f"{span.line:>4}"
        return [f"{number} | {text}", f"{' ' * len(number)} | {' ' * _width(text[:start])}{caret}"]


def _aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[str]:
    rows = [[harmless(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, to_right: bool) -> str:
        space = " " * (width - _width(cell))
        return space + cell if to_right else cell + space

    return ["  ".join(map(padded, row, widths, right)) for row in rows]
