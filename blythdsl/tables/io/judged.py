"""What every column from a file or a frame is checked for, whatever its format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.tables.codes import Coded, Doubt, merged
from blythdsl.tables.columns import Column, Content, numbers_in, read_only
from blythdsl.tables.dates import with_dates_settled
from blythdsl.tables.io.doubts import case_doubts, error_doubts, has_numerals, usual_spellings
from blythdsl.tables.io.options import Options
from blythdsl.tables.sentinels import sentinels


@dataclass(eq=False)
class Judged(Column):
    """Cells with the options of `read`. `verbatim` takes them as labels, with no doubts."""

    cells: Any
    options: Options
    verbatim: bool = False
    from_file: bool = True

    def words(self, pattern: str) -> list[str]:
        """The distinct text cells in which a pattern is found, without judging the others."""
        raise NotImplementedError

    def distinct(self) -> int:
        """How many different cells it has, without judging them."""
        raise NotImplementedError

    def part(self, start: int, stop: int) -> Judged:
        """Some rows, to be judged alone."""
        return replace(self, cells=self.cells[start:stop])

    @cached_property
    def sentinels(self) -> Mapping[float, Doubt]:
        if self.verbatim or self.options.missing == () or (values := self.figures()) is None:
            return {}
        codes = [code for code in sentinels(values) if code not in self.options.real]
        listed = ", ".join(f"{code:.12g}" for code in codes)
        marks = "".join(f'"{mark}", ' for mark in self.options.missing or ("NA",))
        doubt = Doubt(
            "far below its other values, as a code for a missing value would be",
            f"give `read` the option `missing = [{marks}{listed}]` if it means no value, or "
            f"`real = [{listed}]` if it is a real one"
            if self.from_file
            else "make it missing in the frame; if it is a real value, pass the columns as a dict",
        )
        return dict.fromkeys(codes, doubt)

    def figures(self) -> NDArray[Any] | None:
        """The numbers of a column that mostly holds numbers, with NaN for its text."""
        content = self.content
        if not isinstance(content, Coded):
            return None if content.dtype == bool else content
        if not has_numerals(content):
            return None
        values = numbers_in(content)
        filled = len(values) - (0 if self.missing is None else np.count_nonzero(self.missing))
        return values if 2 * np.count_nonzero(values == values) > filled else None

    def without_listed(self, numbers: NDArray[Any]) -> Content:
        """Numbers in `missing` match by value: -999 is also -999.0."""
        listed = self.options.missing_numbers
        if listed and numbers.dtype != bool and (gone := np.isin(numbers, listed)).any():
            numbers = np.where(gone, np.nan, numbers)
        return read_only(numbers)

    def settled(self, coded: Coded) -> Coded:
        """Labels with one spelling for each date, and doubts on those that differ only in case."""
        coded = with_dates_settled(coded, self.options.dates)
        usual = usual_spellings(coded) if self.from_file else {}
        if usual and self.options.ignore_case:
            levels = [coded.levels[usual.get(code, code)] for code in range(len(coded.levels))]
            coded, usual = merged(coded.codes, levels), {}
        return replace(coded, doubts=case_doubts(coded, usual) | error_doubts(coded))
