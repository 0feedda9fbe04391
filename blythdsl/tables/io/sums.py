"""Whether a figure is the sum or the mean of others, as far as its written digits tell.

A sum or an average with no word to announce it needs more digits to agree.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blythdsl.numerics.arrays import Flags
from blythdsl.objects.numbers import Floats
from blythdsl.tables.codes import Coded, Codes
from blythdsl.tables.io.judged import Judged

# A sum of rounded figures, or one with a few suppressed, is this near to the sum of those shown.
_SLACK = 0.01
# Rows at each end that show whether a whole column needs reading.
_GLANCE = 2000


def significant_digits(value: float) -> int:
    """Round figures add up by chance, as the shares 0.5, 0.3, 0.1 and 0.1 do."""
    return len(re.sub(r"e.*|\D", "", f"{value:.12g}").strip("0"))


def _rounding(values: Floats) -> Floats:
    """Half a unit in each value's last decimal place."""
    half = np.zeros(len(values))
    for places in range(12, -1, -1):
        half[np.round(values, places) == values] = 0.5 * 10.0**-places
    return half + 1e-11 * np.abs(values)


def _may_open_with_sum(values: NDArray[np.float64]) -> bool:
    values = values[np.isfinite(values[:3]).argmax() :]
    first, rest = float(values[0]), np.nan_to_num(values[1:].astype(float))
    sums = np.cumsum(rest)
    if (rest < 0).any():
        # A sum of many terms of both signs is seldom as small as one of them.
        return bool(abs(first) > 3 * rest.std() or np.isclose(sums[1:], first, 1e-9, 0).any())
    is_met = significant_digits(first) > 1 and np.isclose(sums[1:], first, 1e-4, 0).any()
    return bool(first > 0.99 * sums[-1] > 0 or is_met)


def _rounding_of_parts(values: Floats) -> float:
    """How far rounded parts may miss the sum before them, which three digits must still show.

    Each errs evenly within half a unit, so this is more than three standard deviations.
    """
    unit = 2 * _rounding(values[:_GLANCE]).min()
    return 1.02 * float(min(unit * np.sqrt(len(values) - 1), 1e-3 * abs(values[0])))


def _is_a_progression(values: Floats) -> bool:
    """Doses of 0, 50, 100 and 150 end in their sum, and so very nearly do counts that double."""
    sizes = values[values != 0]
    steps, ratios = np.diff(values), sizes[1:] / sizes[:-1]
    return len(values) > 3 and any(np.allclose(each, each[0], atol=0) for each in (steps, ratios))


def _sums_before_parts(values: Floats) -> tuple[int, ...]:
    """The places of sums, if the values are a sum and its parts, then another, to the end."""
    if not np.isfinite(values[0]):
        return ()
    values = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    # The sum itself may have been rounded.
    slack = np.minimum(1.02 * _rounding(values[:1]), 1e-4 * abs(values[0]))[0]
    rest = values[1:].sum()
    is_met = abs(rest - values[0]) <= max(slack, _rounding_of_parts(values))
    if values[0] and is_met and np.count_nonzero(values) > 2:
        return (0,)
    if values.min() < 0:
        return ()
    # A grand total stands before both the subtotals and their parts.
    start = int(abs(rest - 2 * values[0]) <= slack)
    sums, places = np.cumsum(values), list(range(start))
    while start < len(values):
        reach = sums[start] + values[start]
        margin = 1e-12 * reach
        stop = int(np.searchsorted(sums, reach + margin, "right"))
        if stop <= start + 1 or abs(sums[stop - 1] - reach) > margin:
            return ()
        places.append(start)
        start = stop
    return tuple(places) if np.count_nonzero(values) >= 2.3 * len(places) else ()


@dataclass(frozen=True, eq=False)
class Scope:
    """Each of `rows` may summarise the rows of its group that are not set aside."""

    rows: Codes
    aside: Flags
    groups: Codes

    def agrees(self, values: Floats, *, sums: bool) -> tuple[Flags, Flags]:
        """Which rows hold their group's sum or mean, and which could show it."""
        parts = ~self.aside & ~np.isnan(values)
        own, size, stated = self.groups[self.rows], int(self.groups.max()) + 1, values[self.rows]

        def per_group(terms: NDArray[np.generic]) -> Floats:
            return np.bincount(self.groups[parts], terms[parts], size)[own].astype(float)

        total, rounding = per_group(values), _rounding(stated)
        if sums:
            slack = np.minimum(_SLACK * np.abs(stated), 4 * rounding) + 1e-9 * np.abs(stated)
            known = (per_group(values != 0) > 1) & ~np.isnan(stated)
            return known & (np.abs(total - stated) <= slack), known
        count = per_group(parts)
        mean = total / np.maximum(count, 1)
        spread = np.sqrt(np.abs(per_group(values**2) / np.maximum(count, 1) - mean**2))
        known = (count > 1) & (spread > 1e-6 * np.abs(mean)) & ~np.isnan(stated)
        # A mean that was rounded more coarsely than its parts vary shows nothing.
        return known & (np.abs(mean - stated) <= np.minimum(rounding, spread / 10)), known


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: Mapping[str, Judged]
    length: int

    @cached_property
    def heads(self) -> dict[str, NDArray[np.float64] | None]:
        """The first numbers of each column, or None for a column of labels."""
        return {name: self.end(name, last=False) for name in self.columns}

    def end(self, name: str, *, last: bool) -> NDArray[np.float64] | None:
        column, start = self.columns[name], self.length - _GLANCE if last else 0
        is_long = self.length > _GLANCE
        return (column.part(start, start + _GLANCE) if is_long else column).figures()

    @cached_property
    def figures(self) -> dict[str, Floats]:
        numeric = {k: self.figures_of(k) for k, v in self.heads.items() if v is not None}
        return {name: values for name, values in numeric.items() if values is not None}

    def figures_of(self, name: str) -> Floats | None:
        values = self.columns[name].figures()
        return None if values is None else np.where(np.isfinite(values), values, np.nan)

    def is_bare(self, name: str, row: int) -> bool:
        """Whether this row alone leaves another column of labels empty."""
        others = (v for k, v in self.columns.items() if k != name and self.heads[k] is None)
        return any(
            each.missing is not None and each.missing[row] and np.mean(each.missing) <= 0.25
            for each in others
            if each.part(row, row + 1).missing is not None
        )


def blank_average(sheet: Sheet) -> dict[int, str]:
    """A last row with no label, whose numbers are all the means of their columns."""
    last = sheet.length - 1
    if last < 3 or not sheet.is_bare("", last):
        return {}
    scope = Scope(np.array([last]), np.arange(sheet.length) == last, np.zeros(last + 1, int))
    numeric = [name for name, head in sheet.heads.items() if head is not None]
    # Codes such as 007 are slow to read in full, and one column that disagrees is enough.
    numeric.sort(key=lambda name: isinstance(sheet.columns[name].part(0, _GLANCE).content, Coded))
    stated = {}
    for name in numeric:
        if (cells := sheet.figures_of(name)) is not None and not np.isnan(cells[last]):
            if not (scope.agrees(cells, sums=False)[0][0] and np.nanstd(cells)):
                return {}
            stated[name] = cells[last]
    if sum(map(significant_digits, stated.values())) < 3:
        return {}
    return {last: f"it has no label, and `{next(iter(stated))}` is the mean of the rows above"}


def block_sums(sheet: Sheet, found: Mapping[int, str]) -> dict[int, str]:
    """Sums that cut the whole table into blocks, each above its parts or each below."""
    kept = np.delete(np.arange(sheet.length), list(found))
    for last in (True, False) if len(kept) > 3 else ():
        order = kept[::-1] if last else kept
        cuts: dict[tuple[int, ...], list[tuple[str, Floats]]] = {}
        for name in sheet.columns:
            values = _worth_summing(sheet, name, last=last, is_whole=bool(found))
            if values is not None:
                # Rows of descriptions or notes have no numbers.
                start = int(np.isfinite(values[order[:3]]).argmax())
                places = _sums_before_parts(in_order := values[order[start:]])
                if places and not _is_a_progression(in_order):
                    cuts.setdefault(tuple(start + np.array(places)), []).append((name, values))
        for places, agreeing in cuts.items():
            rows = order[list(places)]
            name, values = agreeing[0]
            # A total that was found by its label vouches for the subtotals that add up to it.
            is_vouched = np.isclose(values[list(found)], values[rows].sum(), 1e-9, 0).any()
            if is_vouched or _is_past_chance(sheet, rows, agreeing, last=last):
                side = "above" if last else "below"
                return {
                    row: f"`{name}` is {values[row]:.12g}, the sum of the rows {side}"
                    for row in rows.tolist()
                }
    return {}


def _worth_summing(sheet: Sheet, name: str, *, last: bool, is_whole: bool) -> Floats | None:
    """A column's numbers, unless those at one end show that no sum stands there."""
    if sheet.heads[name] is None:
        return None
    if sheet.length > _GLANCE and not is_whole:
        end = sheet.end(name, last=True) if last else sheet.heads[name]
        if end is None or not _may_open_with_sum(end[::-1] if last else end):
            return None
    values = sheet.columns[name].figures()
    return None if values is None else np.asarray(values, float)


def _is_past_chance(
    sheet: Sheet, rows: Codes, agreeing: list[tuple[str, Floats]], *, last: bool
) -> bool:
    digits = sum(significant_digits(values[row]) for _, values in agreeing for row in rows[:9])
    if last and len(rows) == 1:
        has_labels = any(head is None for head in sheet.heads.values())
        is_large = abs(agreeing[0][1][rows[0]]) >= 100
        if sheet.is_bare("", rows[0]) or len(agreeing) > 1:
            return True
        return sheet.length > 4 and (digits > 2 or (has_labels and is_large))
    return digits > 2 * len(rows[:9])
