"""A column of text cells from a file, and what it holds: numbers, truth values, dates or labels."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blythdsl.tables.codes import Coded, Codes, code_type, looked_up
from blythdsl.tables.columns import Content, read_only
from blythdsl.tables.formulas import TRUTH_VALUES
from blythdsl.tables.io import numerals
from blythdsl.tables.io.doubts import number_doubts, percent_doubts, point_doubts, unit_doubts
from blythdsl.tables.io.judged import Judged
from blythdsl.tables.io.units import unlike_units, without_units

_PADDED_CODE, _LONG_ID = r"^[+-]?0[0-9]", r"^[+-]?[0-9]{16,}$"
# No program writes a number so, with neither a point nor a sign.
_LETTERED_CODE = r"^(?:0|[0-9]{2,})[eE][0-9]+$"
_LOCAL = r"^\W*\d+(?:[,'\u2019\s]\d|\.\d+[.,-])|^\s*\(|^(?:\pL+\.?,? )?\s*\d\d?[-/]\d\d?[-/]"
_ROWS_GLANCED_AT = 100


@dataclass(eq=False)
class TextCells(Judged):
    """Cells as the file has them. `exact` text, which `save` marked, is not even trimmed."""

    cells: pl.Series
    exact: bool = False

    def words(self, pattern: str) -> list[str]:
        # Digits and signs sort before letters, and comparing is far quicker than searching.
        cells = self.cells
        lettered = cells.filter((cells >= "A") | (cells < "+"))
        return _tidied(lettered.filter(lettered.str.contains(pattern)).unique()).to_list()

    def figures(self) -> NDArray[Any] | None:
        content = self.content
        if not isinstance(content, Coded) or not (
            content.doubts and self.cells.str.contains(r"[\p{Sc}%,]").any()
        ):
            return super().figures()
        # A total shows in $1,200 and 12% too, before an option says how to read them.
        amounts = self.cells.str.replace_all(r"[\p{Sc}%\s]|,([0-9]{3})", "${1}")
        return Judged.figures(TextCells(amounts, self.options))

    def distinct(self) -> int:
        return self.cells.n_unique()

    @property
    def content(self) -> Content:
        """Small whole numbers, such as a survey's codes, are kept as bytes between uses."""
        kept = self._kept
        is_narrow = isinstance(kept, np.ndarray) and kept.dtype == np.uint8
        return read_only(np.asarray(kept, float)) if is_narrow else kept

    @cached_property
    def _kept(self) -> Content:
        if not self.verbatim and (numbers := self._numbers()) is not None:
            return self.without_listed(numbers)
        written = self.cells.drop_nulls().unique()
        labels = (
            _without(written, [""])
            if self.exact
            else _without(_tidied(written), self.options.blanks)
        )
        levels = labels.unique().sort(nulls_last=True).drop_nulls()
        places = np.r_[_places(labels, levels), len(levels)].astype(code_type(len(levels) + 1))
        gaps = [None] * (labels.has_nulls() or self.cells.has_nulls())
        coded = Coded(looked_up(places, _places(self.cells, written)), (*levels.to_list(), *gaps))
        return coded if self.verbatim else self._interpreted(coded, levels)

    @cached_property
    def plain_numbers(self) -> NDArray[Any] | None:
        """The cells as numbers, if each is empty or is written as a program would write it."""
        if not self.options.has_plain_numbers:
            return None
        small = None if self.cells.has_nulls() else _parsed(self.cells, pl.UInt8)
        return _parsed(self.cells) if small is None else small

    def _numbers(self) -> NDArray[Any] | None:
        """The column as numbers, unless a cell is none or a float would spoil it."""
        text = self.cells
        numbers = self.plain_numbers
        if numbers is None:
            if self._trimmed(text.head(_ROWS_GLANCED_AT)).str.contains(self._word).any():
                return None
            text = self._trimmed(text)
            numbers = _parsed(text) if self.options.has_plain_numbers else None
        if numbers is None or numerals.points_in_doubt(text, self.options):
            text, style = self._plain(text)
            numbers = None if style.in_doubt else _parsed(text)
        if numbers is None or _holds_codes(text, numbers) or self._has_unlike_units():
            return None
        lacks_sign = (
            self._has_percents
            and (~text.str.ends_with("e-2") & pl.Series(np.abs(numbers) > 1)).any()
        )
        return None if lacks_sign else numbers

    def _has_unlike_units(self) -> bool:
        if not self.options.unit:
            return False
        return unlike_units(self._trimmed(self.cells.unique()), self.options) is not None

    @cached_property
    def _has_percents(self) -> bool:
        """In most cells. A few among plain numbers are only a spreadsheet's format."""
        return self.options.percent and bool(
            2 * self.cells.str.contains("%", literal=True).sum()
            > self.cells.str.contains("[0-9]").sum()
        )

    @property
    def _word(self) -> str:
        """What no number has, in any style."""
        return r"[^\s\S]" if self.options.unit else r"(?i)[a-z&&[^einfaty]]|:|[0-9][-/][0-9]"

    def _trimmed(self, cells: pl.Series) -> pl.Series:
        return _without(cells.str.strip_chars(), self.options.blanks)

    def _plain(self, trimmed: pl.Series) -> tuple[pl.Series, numerals.Style]:
        cells = numerals.bare(trimmed, self.options)
        style = numerals.style_of(cells, self.options)
        return numerals.plain(cells, style), style

    def _interpreted(self, coded: Coded, labels: pl.Series) -> Content:
        """`labels` has the levels that are not missing."""
        if all(level is None or level.lower() in TRUTH_VALUES for level in coded.levels):
            truths = [TRUTH_VALUES[level.lower()] if level else math.nan for level in coded.levels]
            return np.array(truths, bool if len(labels) == len(truths) else float)[coded.codes]
        has_figures = self.options.unit or labels.str.contains(r"^\W*\d[^:]*$").any()
        if has_figures and not self._are_codes(labels):
            plain, style = self._plain(labels)
            if style.in_doubt:
                return replace(coded, doubts=point_doubts(coded))
            numeric = labels.set(plain.cast(pl.Float64, strict=False).is_null(), None)
            if (units := unlike_units(numeric, self.options)) is not None:
                return replace(coded, doubts=unit_doubts(coded, units.to_list()))
            cells = without_units(labels, self.options) if self.options.unit else coded.levels
            coded = number_doubts(
                coded, [*plain, None][: len(coded.levels)], [*cells], self.options
            )
            if self._has_percents:
                coded = replace(coded, doubts={**coded.doubts, **percent_doubts(coded)})
        return coded if coded.doubts else self.settled(coded)

    def _are_codes(self, labels: pl.Series) -> bool:
        """Digits alone, such as a million padded ids, are in no style and raise no doubt."""
        as_written = self.options.are_usual and not self.options.missing_numbers
        return as_written and not labels.str.contains("[^0-9]").any()

    def as_read(self) -> pl.Series | None:
        """The cells to save, unless only their labels would be read back the same.

        Numbers lose a local style, which would clash with the weights'.
        """
        if self.options.are_usual and not self.verbatim and not self._may_be_local():
            return self.cells
        content = self.content
        if isinstance(content, Coded):
            is_changed = self.verbatim or content.date_order or not self.options.are_usual
            return None if is_changed and not content.doubts else self.cells
        if not self.cells.str.contains("[0-9]").any():
            return self.cells if self.options.missing is None else None
        plain, gone = self._plain(self._trimmed(self.cells))[0], pl.Series(np.isnan(content))
        marks = self.cells if self.options.missing is None else self.cells.clear(len(self.cells))
        return marks.zip_with(gone, plain)

    def _may_be_local(self) -> bool:
        """Whether some cell could be a number or a date in a local style."""
        return self.plain_numbers is None and self.cells.str.contains(_LOCAL).any()


def _parsed(text: pl.Series, kind: type[pl.DataType] = pl.Float64) -> NDArray[Any] | None:
    """The cells as numbers of one type, unless some cell is none."""
    for cells in (text.head(_ROWS_GLANCED_AT), text):
        if (numbers := cells.cast(kind, strict=False)).null_count() > cells.null_count():
            return None
    return numbers.to_numpy()


def _holds_codes(text: pl.Series, numbers: NDArray[Any]) -> bool:
    """Whether a cell is like 007 or 12E45, or is a whole number too long for a float."""
    if numbers.dtype.kind == "f":
        wholes = text.filter(pl.Series(numbers == np.rint(numbers)))
        if wholes.str.contains(_LETTERED_CODE).any():
            return True
    longer = text.filter((text < "1") & (text.str.len_bytes() > 1))
    if longer.str.contains(_PADDED_CODE).any():
        return True
    largest = max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0))
    return bool(largest >= 2**53 and text.str.contains(_LONG_ID).any())


def _places(cells: pl.Series, levels: pl.Series) -> Codes:
    """Each cell's place among distinct texts; a missing cell comes after them."""
    places = pl.int_range(len(levels), dtype=pl.UInt32, eager=True)
    found = cells.replace_strict(levels, places, default=None, return_dtype=pl.UInt32)
    return found.fill_null(len(levels)).to_numpy()


def _without(cells: pl.Series, marks: Collection[str]) -> pl.Series:
    return cells.set(cells.is_in(list(marks)).fill_null(False), None)


def _tidied(cells: pl.Series) -> pl.Series:
    """Cells without the spaces around them, or the apostrophe with which `save` guards them."""
    return cells.str.strip_chars().str.normalize("NFC").str.replace(r"^'([=+\-@])", "${1}")


def tidy(cells: Sequence[str]) -> list[str]:
    return _tidied(pl.Series(cells, dtype=pl.String)).to_list()
