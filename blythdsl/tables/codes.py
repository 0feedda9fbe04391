"""Labels as small integer codes, found in a few passes over the rows."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula.labels import Label, label_of, number_in
from blythdsl.numerics.arrays import Flags
from blythdsl.numerics.compensated import lost_in_sum

Codes: TypeAlias = NDArray[np.integer[Any]]

# Passes go block by block, so that their temporary arrays stay in the cache.
BLOCK = 1 << 16
SUM_BLOCK = 1 << 13
_HASH_BITS, _HASHED_LEVELS = 22, 500
_DENSE_RANGE = 1 << 20


@dataclass(frozen=True)
class Doubt:
    """Why a cell of a file is probably a mistake. It is raised where the cell is used.

    In the hint, `{column}` stands for the column's name. One that rests on the file's separator
    `is_lost_in_saving`.
    """

    reason: str
    hint: str
    is_lost_in_saving: bool = False


@dataclass(frozen=True, eq=False)
class Coded:
    """Row i holds `levels[codes[i]]`. A level may have no rows; the level None is missing.

    `date_order` is "dmy" or "mdy" for dates that were written so.
    """

    codes: Codes
    levels: tuple[Any, ...]
    doubts: Mapping[int, Doubt] = field(default_factory=dict)
    date_order: str | None = None

    def __getitem__(self, rows: Any) -> Coded:
        return replace(self, codes=self.codes[rows])

    def decoded(self) -> NDArray[Any]:
        return np.asarray(np.fromiter(self.levels, object, len(self.levels))[self.codes])

    def numbers(self) -> NDArray[np.float64]:
        """For each level, the number that it spells, or NaN."""
        return np.array([number_in(level) for level in self.levels], float)

    def counts(self) -> Codes:
        """For each level, how many rows have it."""
        return np.bincount(self.codes, minlength=len(self.levels))

    def rows_at(self, levels: Sequence[int]) -> Flags:
        if len(levels) == 1:
            return np.asarray(self.codes == levels[0])
        chosen = np.zeros(len(self.levels), bool)
        chosen[list(levels)] = True
        return looked_up(chosen, self.codes)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Row i has the label `labels[codes[i]]`. Labels are distinct, and each has a row.

    The codes may have any integer type, as narrow as one byte: widen them before arithmetic.
    """

    codes: Codes
    labels: tuple[Label, ...]

    def sums(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """The total weight of each label."""
        size = len(self.labels)
        sums, lost = np.zeros((2, size))
        for block in blocks(len(self.codes), max(SUM_BLOCK, size)):
            part = np.asarray(np.bincount(self.codes[block], weights[block], size), float)
            before, sums = sums, sums + part
            lost += lost_in_sum(before, part, sums)
        return np.asarray(sums + lost)

    @property
    def sum_error(self) -> float:
        """A bound on the relative error of `sums`, which adds a block's rows one by one."""
        return 2.0**-53 * (2 + min(len(self.codes), max(SUM_BLOCK, len(self.labels))))


def unit_in(cell: Any) -> str | None:
    """The word after a number, as in 70 kg, or the abbreviation before it, as in Rs.500."""
    found = re.fullmatch(r"[-+]?[\d.,]*\d ([^\d\s]+)|([^\W\d]+\.) ?\d[\d.,]*", str(cell))
    return found[1] or found[2] if found else None


def joined(levels: Sequence[Any]) -> str:
    """Labels as one text, with zero characters around each: one search is quicker than many."""
    try:
        return "\0" + "\0".join(filter(None, levels)) + "\0"
    except TypeError:
        return "\0" + "\0".join(str(level) for level in levels if level is not None) + "\0"


def blocks(length: int, size: int = BLOCK) -> Iterator[slice]:
    """Runs of rows short enough to stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, length, size))


def code_type(levels: int) -> np.dtype[Any]:
    return np.dtype(np.uint8 if levels <= 256 else np.uint16 if levels <= 65536 else np.int64)


def looked_up(entries: NDArray[Any], codes: Codes) -> NDArray[Any]:
    """`entries[codes]`, without widening all the codes at once."""
    if codes.ndim == 0:
        return np.asarray(entries[codes])
    found = np.empty(len(codes), entries.dtype)
    for block in blocks(len(codes)):
        entries.take(codes[block], out=found[block], mode="clip")
    return found


def coded_objects(cells: NDArray[Any]) -> Coded:
    """Codes for an array of text or of any objects, with the text levels in order."""
    if cells.dtype.kind == "U" and len(cells) > BLOCK and (coded := _coded_by_hash(cells)):
        return coded
    index: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.empty(len(cells), np.int32)
    for block in blocks(len(cells)):
        try:
            codes[block] = np.fromiter(map(index.__getitem__, cells[block].tolist()), np.int32)
        except TypeError:
            codes[block] = [index[_plain(cell)] for cell in cells[block]]
    levels = [_plain(level) for level in index]
    return merged(codes, levels, sorted(set(levels), key=_level_order))


def _coded_by_hash(cells: NDArray[Any]) -> Coded | None:
    """Codes for fixed-width text of few levels, with no Python object for each row.

    Each row is compared with the level that its hash points to; the misses bring new levels.
    """
    width = cells.itemsize // 4
    mixer = np.random.default_rng(0).integers(0, 2**32, width, np.uint32) | 1
    levels, codes = np.empty(0, cells.dtype), np.empty(len(cells), np.uint16)
    slots = np.zeros(1 << _HASH_BITS, np.uint16)
    for block in blocks(len(cells), SUM_BLOCK):
        part = np.ascontiguousarray(cells[block])
        letters = part.view(np.uint32).reshape(-1, width)
        hashes = np.einsum("ij,j->i", letters, mixer) >> (32 - _HASH_BITS)
        found = slots.take(hashes)
        known = levels.view(np.uint32).reshape(-1, width)
        if not (len(levels) and np.array_equal(known.take(found, axis=0), letters)):
            levels = np.concatenate([levels, np.setdiff1d(np.unique(part), levels)])
            if len(levels) > _HASHED_LEVELS:
                return None
            order = np.argsort(levels)
            slots[hashes] = found = order[np.searchsorted(levels, part, sorter=order)]
        codes[block] = found
    return merged(codes, levels.tolist(), sorted(levels.tolist()))


def _plain(level: Any) -> Any:
    """A cell as text, a number or None. Dates and other objects count as their text."""
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, Decimal | Fraction):
        level = int(level) if math.isfinite(level) and level == int(level) else float(level)
    if level is None or isinstance(level, str | int | float):
        return None if level != level else level
    return None if str(level) in ("<NA>", "NaT") else str(level)


def _level_order(level: Any) -> tuple[int, Any]:
    if level is None:
        return 2, 0
    return (1, level) if isinstance(level, str) else (0, level)


def merged(codes: Codes, levels: Sequence[Any], distinct: Sequence[Any] | None = None) -> Coded:
    """The same rows with equal levels made one, in the order of `distinct` if that is given."""
    distinct = list(dict.fromkeys(levels)) if distinct is None else distinct
    place = {level: code for code, level in enumerate(distinct)}
    renumbering = np.array([place.get(level, 0) for level in levels], code_type(len(place)))
    return Coded(looked_up(renumbering, codes), tuple(distinct))


def coded_numbers(numbers: NDArray[Any]) -> Coded:
    """Codes for an array of numbers. Small whole numbers are their own codes."""
    if numbers.dtype == bool:
        return Coded(numbers.view(np.uint8), (0, 1))
    if numbers.ndim == 0:
        return Coded(np.zeros((), np.uint8), (numbers.item(),))
    if numbers.dtype.kind == "i" and (small := _as_bytes(numbers)) is not None:
        numbers = small
    low, high = (numbers.min().item(), numbers.max().item()) if len(numbers) else (0, 0)
    if high - low < min(_DENSE_RANGE, 256 + len(numbers)) and low == int(low):
        if numbers.dtype.kind in "iu" and 0 <= low <= 1 and numbers.dtype != np.uint64:
            return Coded(numbers, tuple(range(high + 1)))
        codes = _offsets(numbers, low, code_type(int(high - low) + 1))
        if codes is not None:
            return Coded(codes, tuple(range(int(low), int(high) + 1)))
    levels = np.unique(numbers)
    codes = np.empty(len(numbers), code_type(len(levels)))
    for block in blocks(len(numbers)):
        codes[block] = np.searchsorted(levels, numbers[block])
    return Coded(codes, tuple(None if level != level else level for level in levels.tolist()))


def _as_bytes(numbers: NDArray[Any]) -> Codes | None:
    """Whole numbers from 0 to 255, in one pass. Each later pass then reads an eighth as much."""
    codes, unsigned = np.empty(len(numbers), np.uint8), numbers.dtype.str.replace("i", "u")
    most = min(255, np.iinfo(numbers.dtype).max)
    for block in blocks(len(numbers)):
        if numbers[block].view(unsigned).max() > most:
            return None
        codes[block] = numbers[block]
    return codes


def _offsets(numbers: NDArray[Any], low: float, dtype: np.dtype[Any]) -> Codes | None:
    """Each number's distance from the least, if all are whole."""
    codes = np.empty(len(numbers), dtype)
    for block in blocks(len(numbers)):
        part = numbers[block]
        if part.dtype.kind == "f" and (np.floor(part) != part).any():
            return None
        codes[block] = (part.astype(np.int64) if part.dtype.kind == "i" else part) - low
    return codes


def _present(coded: Coded) -> Flags:
    present = np.zeros(len(coded.levels), bool)
    for block in blocks(len(coded.codes), SUM_BLOCK):
        present[coded.codes[block].astype(np.intp, copy=False)] = True
        if len(present) <= BLOCK and present.all():
            break
    return present


def grouped(coded: Coded) -> Grouping:
    """Drop the levels that have no rows, and join those that spell one label."""
    labels = [
        label_of(level) if present else None
        for level, present in zip(coded.levels, _present(coded).tolist(), strict=True)
    ]
    distinct = tuple(label for label in dict.fromkeys(labels) if label is not None)
    if len(distinct) == len(labels):
        return Grouping(coded.codes, distinct)
    return Grouping(merged(coded.codes, labels, distinct).codes, distinct)


def crossed(groupings: Sequence[Grouping]) -> Grouping:
    """The joint labels that occur, as tuples."""
    codes = groupings[0].codes
    labels: list[tuple[Label, ...]] = [(label,) for label in groupings[0].labels]
    for other in groupings[1:]:
        width = len(other.labels)
        pairs: NDArray[Any] = codes.astype(np.int32 if len(labels) * width < 2**31 else np.int64)
        pairs *= width
        pairs += other.codes
        cells = grouped(coded_numbers(pairs))
        places = [divmod(cell, width) for cell in cells.labels if isinstance(cell, int)]
        codes, labels = cells.codes, [(*labels[i], other.labels[j]) for i, j in places]
    return Grouping(codes, tuple(labels))
