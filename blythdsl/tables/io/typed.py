"""A column that has a type: from a Parquet or statistics file, or from a data frame."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from blythdsl.tables.codes import Coded, code_type, coded_objects, merged
from blythdsl.tables.columns import Content, as_coded, content_of, is_past_floats
from blythdsl.tables.dates import coded_moments
from blythdsl.tables.io.arrays import without_r_missing
from blythdsl.tables.io.doubts import with_strays_doubted
from blythdsl.tables.io.judged import Judged


@dataclass(eq=False)
class TypedCells(Judged):
    """`cells` is a pandas, Polars or Arrow series."""

    labels: Mapping[Any, str] = field(default_factory=dict)

    @property
    def value_labels(self) -> Mapping[Any, str]:
        return self.labels

    @property
    def _series(self) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self.cells, series_only=True)
        return series

    @property
    def is_temporal(self) -> bool:
        return isinstance(self._series.dtype, nw.Date | nw.Datetime)

    def part(self, start: int, stop: int) -> Judged:
        return replace(self, cells=self._series[int(start) : int(stop)].to_native())

    def distinct(self) -> int:
        kind = self._series.dtype
        is_plain = kind.is_numeric() or self.is_temporal or kind == nw.String
        is_plain = is_plain and not _holds_objects(self._series)
        return self._series.n_unique() if is_plain else len(as_coded(self.content).levels)

    def words(self, pattern: str) -> list[str]:
        series = self._series
        if not isinstance(series.dtype, nw.String | nw.Categorical | nw.Enum | nw.Object):
            return []
        if _holds_objects(series):
            cells = {cell for cell in series.to_list() if type(cell) is str}
        elif series.dtype == nw.String and series.implementation.is_polars():
            cells = set(series.filter(series.str.contains(pattern)).unique().to_list())
        else:
            cells = {cell for cell in series.unique().to_list() if isinstance(cell, str)}
        search = re.compile(pattern).search
        return list(filter(search, cells)) if search("\n".join(cells)) else []

    @cached_property
    def content(self) -> Content:
        series = self._series
        cells = _cells(series)
        content = content_of(cells if self.from_file else without_r_missing(cells))
        if not isinstance(content, Coded):
            return self.without_listed(content)
        if marks := self.options.missing:
            levels = [None if str(level) in marks else level for level in content.levels]
            content = merged(content.codes, levels)
        if self.verbatim or self.is_temporal:
            return content
        if isinstance(series.dtype, nw.Categorical | nw.Enum):
            return self.settled(content) if self.from_file else content
        remedy = 'give `read` the option `labels = "{column}"`'
        return with_strays_doubted(
            self.settled(content), remedy if self.from_file else "give it a categorical type"
        )


def _cells(series: nw.Series[Any]) -> Content:
    kind = series.dtype
    if hasattr(categories := getattr(series.to_native(), "cat", None), "codes"):
        return _coded_categories(categories)
    if isinstance(kind, nw.Categorical | nw.Enum) and series.implementation.is_polars():
        order = kind.categories if isinstance(kind, nw.Enum) else None
        return _coded_text(series.cast(nw.String), order)
    if isinstance(kind, nw.Date | nw.Datetime):
        return _coded_moments(series)
    if kind.is_float():
        filled = series.fill_null(np.nan) if series.null_count() else series
        return np.asarray(filled.to_numpy(), np.float32 if kind == nw.Float32 else None)
    if (kind.is_integer() or kind == nw.Boolean) and str(kind) not in ("Int128", "UInt128"):
        return _whole_numbers(series)
    if isinstance(kind, nw.Decimal) and kind.scale and series.implementation.is_polars():
        return _cells(series.cast(nw.String).cast(nw.Float64))
    if kind == nw.String and not _holds_objects(series):
        return _coded_text(series)
    cells = np.fromiter(series.to_list(), object, len(series))
    cells[series.is_null().to_numpy()] = None
    return cells


def _holds_objects(series: nw.Series[Any]) -> bool:
    """A pandas column of objects counts as text after a look at its first cells alone."""
    return str(getattr(series.to_native(), "dtype", "")) == "object"


def _whole_numbers(series: nw.Series[Any]) -> NDArray[Any]:
    if not series.null_count():
        return np.asarray(series.to_numpy())
    known = np.asarray(series.drop_nulls().to_numpy())
    cells = np.full(len(series), None if is_past_floats(known) else np.nan)
    cells[~series.is_null().to_numpy()] = known
    return cells


def _coded_moments(series: nw.Series[Any]) -> Coded:
    if not getattr(series.dtype, "time_zone", None):
        return coded_moments(_stamps(series))
    utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return coded_moments(_stamps(series.dt.replace_time_zone(None)), _stamps(utc))


def _stamps(series: nw.Series[Any]) -> NDArray[np.datetime64]:
    stamps = np.full(len(series), np.datetime64("NaT", "us"))
    stamps[~series.is_null().to_numpy()] = series.drop_nulls().to_numpy()
    return stamps


def _coded_categories(categories: Any) -> Coded:
    """A pandas column of categories, in their own order. Its code -1 is a missing cell."""
    named = coded_objects(np.asarray(categories.categories, object)).decoded()
    levels = (None, *named)
    return merged(categories.codes.to_numpy().astype(np.int32) + 1, levels, (*named, None))


def _coded_text(series: nw.Series[Any], order: tuple[str, ...] | None = None) -> Coded:
    filled = series.drop_nulls() if series.null_count() else series
    levels = order or filled.unique().sort().to_list()
    codes = np.full(len(series), len(levels), code_type(len(levels) + 1))
    if levels:
        places = filled.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        codes[~series.is_null().to_numpy()] = places.to_numpy()
    return Coded(codes, tuple(levels) if filled is series else (*levels, None))
