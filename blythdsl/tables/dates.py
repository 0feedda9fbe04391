"""Dates and times: how people write them, and how two of them compare.

A column of dates holds labels such as "2024-12-31" and "2024-12-31 14:30:00-05:00". A time is the
one on the clock where it was recorded, so the machine's own time zone never enters.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.objects.numbers import Floats
from blythdsl.tables.codes import Coded, joined, merged

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(_WEEKDAY + pattern)
    for pattern in (
        r"(?P<y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)",
        r"(?P<y>\d{4})[-/ ](?P<m>[a-z]{3,9})[-/ ](?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    )
]
_YEAR_LAST = re.compile(_WEEKDAY + r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_CLOCK = re.compile(
    r"(?:t|,? |(?<=\d{4}):)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(z|utc|gmt|(?:utc|gmt)?([-+])(\d\d|(?<=[ct][-+])\d)(?::?(\d\d))?)?$"
)
_ISO_ZONE = re.compile(r"(?:Z|[-+]\d\d:\d\d)\n")
_ISO_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6}+)?)?(?:Z|[-+]\d\d:\d\d)?"
_ISO_LINES = re.compile(rf"(?:(?!0000)\d{{4}}-\d\d-\d\d(?:{_ISO_TIME})?\n|None\n)*+", re.ASCII)
# Spreadsheets and POSIX agree on the century of a two-digit year outside this range.
_YEARS_IN_DOUBT = range(30, 69)
_EPOCH = datetime.date(1970, 1, 1).toordinal()
# The number that each gives to 1970-01-01.
_EXCEL_DAYS, _SAS_DAYS = 25569, 3653
_SECOND, _DAY_LENGTH = 10**6, 86_400 * 10**6
_NO_DATE = np.iinfo(np.int64).min
_LEVELS_GLANCED_AT = 20
ORDERS = ("dmy", "mdy")


@dataclass(frozen=True)
class Moments:
    """Microseconds since 1970 on the local clock, and that clock's seconds ahead of UTC, or NaN."""

    clock: NDArray[np.int64]
    offsets: Floats

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray(self.clock != _NO_DATE)

    @property
    def are_days(self) -> bool:
        return not (self.clock[self.known] % _DAY_LENGTH).any()

    @property
    def are_zoned(self) -> bool:
        return not np.isnan(self.offsets[self.known]).any()

    def labels(self) -> list[str]:
        stamps = np.datetime_as_string(self.clock.view("datetime64[us]"))
        text = ("\n".join(stamps.tolist()) + "\n").replace(".000000", "").replace("T", " ")
        if np.isnan(self.offsets).all():
            return text.replace(" 00:00:00\n", "\n").splitlines()
        return [
            stamp.removesuffix(" 00:00:00") if offset != offset else stamp + _zone(offset)
            for stamp, offset in zip(text.splitlines(), self.offsets.tolist(), strict=True)
        ]


@lru_cache
def _zone(offset: float) -> str:
    hours, minutes = divmod(int(abs(offset)) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def _split(level: Any) -> tuple[str, re.Match[str] | None]:
    text = " ".join(level.lower().split()) if isinstance(level, str) and len(level) < 60 else ""
    clock = _CLOCK.search(text) if ":" in text else None
    return (text[: clock.start()] if clock else text), clock


def has_later_times(coded: Coded, day: str) -> bool:
    """Whether a column has times after midnight on a day that is written with no time."""
    if _split(day)[1] or not (found := moments([day], coded.date_order)).known[0]:
        return False
    start = f"{found.labels()[0]} "
    later = (x for x in coded.levels if isinstance(x, str) and x.startswith(start))
    return any(not level[len(start) :].startswith("00:00:00") for level in later)


def looks_like_date(level: Any) -> bool:
    """Whether it has a date's form, though the order of its parts or its century may be open."""
    day = _split(level)[0]
    return bool(_YEAR_LAST.fullmatch(day)) or _parts(day, None) is not None


def _parts(day: str, order: str | None) -> tuple[str, int, int] | None:
    if found := _YEAR_LAST.fullmatch(day):
        first, second, year = int(found[1]), int(found[3]), found[4]
        if order is None and first != second and max(first, second) <= 12:
            return None
        day_first = order == "dmy" if order else first > 12
        return (year, second, first) if day_first else (year, first, second)
    for spelling in _SPELLINGS:
        if (found := spelling.fullmatch(day)) and (found["m"].isdigit() or found["m"] in _MONTH):
            return found["y"], _MONTH.get(found["m"]) or int(found["m"]), int(found["d"])
    return None


@lru_cache(1 << 16)
def _day_number(day: str, order: str | None) -> int | None:
    if (parts := _parts(day, order)) is None:
        return None
    year = int(parts[0])
    if len(parts[0]) == 2:
        if year in _YEARS_IN_DOUBT:
            return None
        year += 2000 if year < _YEARS_IN_DOUBT.start else 1900
    try:
        return datetime.date(year, *parts[1:]).toordinal() - _EPOCH
    except ValueError:
        return None


def _moment(level: Any, order: str | None) -> tuple[int, float]:
    day, clock = _split(level)
    days = _day_number(day, order)
    if days is None or clock is None:
        return (_NO_DATE if days is None else days * _DAY_LENGTH), np.nan
    hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
    if hour > (12 if clock[5] else 23) or max(minute, second) > 59:
        return _NO_DATE, np.nan
    hour = hour % 12 + 12 * (clock[5] == "pm") if clock[5] else hour
    time = (3600 * hour + 60 * minute + second) * _SECOND + int(f"{clock[4] or '':0<6.6}")
    ahead = 3600 * int(clock[8] or 0) + 60 * int(clock[9] or 0)
    offset = np.nan if clock[6] is None else -ahead if clock[7] == "-" else ahead
    return days * _DAY_LENGTH + time, offset


def moments(levels: Sequence[Any], order: str | None = None) -> Moments:
    """Without `order`, a date whose day and month could be swapped is not known."""
    if (found := _iso_moments(levels)) is not None:
        return found
    pairs = [_moment(level, order) for level in levels]
    return Moments(np.array([p[0] for p in pairs], np.int64), np.array([p[1] for p in pairs]))


def _iso_moments(levels: Sequence[Any]) -> Moments | None:
    """NumPy reads a million times in the standard spelling at once."""
    text = "\n".join(map(str, levels)) + "\n"
    if not _ISO_LINES.fullmatch(text) or text.count("\n") != len(levels):
        return None
    offsets = np.full(len(levels), np.nan)
    if _ISO_ZONE.search(text):
        zones = [
            "Z"
            if line[-1] == "Z"
            else line[-6:]
            if line[-6:-5] in ("+", "-") and ":" in line
            else ""
            for line in text.splitlines()
        ]
        ahead = {zone: _moment(f"2000-01-01 00:00{zone}", None)[1] for zone in set(zones)}
        offsets, text = np.array([ahead[zone] for zone in zones]), _ISO_ZONE.sub("\n", text)
    stamps = text.replace("None", "NaT").splitlines()
    try:
        return Moments(np.array(stamps, "datetime64[us]").view(np.int64), offsets)
    except ValueError:
        return None  # Some day is like 2024-02-31.


def holds_dates(coded: Coded) -> bool:
    """Whether most of its labels have a date's form, judged by a few from all over."""
    some = coded.levels[:: 1 + len(coded.levels) // _LEVELS_GLANCED_AT]
    with_digits = [level for level in some if level and re.search(r"\d", str(level))]
    return 2 * sum(map(looks_like_date, with_digits)) > len(with_digits)


def _evident_order(levels: Sequence[Any]) -> tuple[bool, str | None]:
    """Whether the column shows that it has dates and in which order, and that order."""
    others = re.findall(r"\0(?!\d{4}-)([^\0]+)", joined(levels))
    days = {_split(level)[0] for level in others}
    found = [match for day in days if (match := _YEAR_LAST.fullmatch(day))]
    # 1.2.10 may be a version, and 24-12-31 may start with its year.
    if any(len(match[4]) == 2 and match[2] != "/" for match in found):
        return False, None
    orders = {
        order
        for order, place in zip(ORDERS, (1, 3), strict=True)
        if any(int(match[place]) > 12 for match in found)
    }
    if len(orders) == 1:
        return True, orders.pop()
    return not orders and all(int(match[1]) == int(match[3]) for match in found), None


def with_dates_settled(coded: Coded, order: str | None = None) -> Coded:
    """A column of dates gets one spelling, in the order of time. One in doubt stays as it is."""
    if not holds_dates(coded):
        return coded
    is_clear, order = (True, order) if order else _evident_order(coded.levels)
    if not is_clear:
        return coded
    found = moments(coded.levels, order)
    times = np.where(found.known, found.clock, np.iinfo(np.int64).max)
    levels = np.where(found.known, np.array(found.labels(), object), np.array(coded.levels, object))
    if (times[1:] > times[:-1]).all():
        return Coded(coded.codes, tuple(levels.tolist()), date_order=order)
    ranks = np.argsort(times, kind="stable")
    settled = merged(coded.codes, levels.tolist(), list(dict.fromkeys(levels[ranks].tolist())))
    return replace(settled, date_order=order)


def coded_moments(stamps: NDArray[np.datetime64], utc: NDArray[Any] | None = None) -> Coded:
    """Typed dates or times as labels. `utc` has the same moments in UTC, if they have a zone."""
    clock = stamps.astype("datetime64[us]").view(np.int64)
    instants = clock if utc is None else utc.astype("datetime64[us]").view(np.int64)
    _, rows, codes = np.unique(instants, return_index=True, return_inverse=True)
    offsets = np.full(len(rows), np.nan) if utc is None else (clock - instants)[rows] / _SECOND
    found = Moments(clock[rows], offsets)
    levels = np.where(found.known, np.array(found.labels()[: len(rows)], object), np.array(None))
    return Coded(codes, tuple(levels.tolist()))


def is_equality_of_dates(sides: Sequence[Any], fixed: Sequence[bool], dated: list[bool]) -> bool:
    """Whether `==` is to compare times, not spellings. `dated` tells which sides hold dates."""
    if not any(fixed):
        return all(dated)
    place = fixed.index(True)
    constant, other = sides[place], sides[1 - place]
    if not dated[place] or not isinstance(other, Coded):
        return dated[place]
    (text,) = constant.levels
    is_year_last = _YEAR_LAST.fullmatch(_split(text)[0])
    if not dated[1 - place]:
        return not is_year_last and text not in other.levels
    # Cells left as the file spells them equal that spelling, whichever of day and month is first.
    return not (is_year_last and text in other.levels)


def comparable(
    sides: Sequence[Coded], constant: Sequence[bool], *, words_differ: bool
) -> list[Floats]:
    """For each level of two sides, a number in the order of time; NaN if it is not a known date.

    A date with no time is the midnight that starts it. Two sides that both have zones compare as
    instants, and any others as their clocks read. With `words_differ`, a label such as "unknown"
    equals no date.
    """
    order = next((side.date_order for side in sides if side.date_order), None)
    found = [_side_moments(*pair, order) for pair in zip(sides, constant, strict=True)]
    if all(each.are_zoned for each in found):
        keys = [each.clock - np.nan_to_num(each.offsets).astype(int) * _SECOND for each in found]
    else:
        keys = [each.clock for each in found]
    # Ranks, since microseconds since 1970 would be equal within a float's rounding.
    ranks = np.unique(np.concatenate(keys), return_inverse=True)[1]
    parts = np.split(ranks, [len(keys[0])])
    times = [np.where(each.known, part, np.nan) for each, part in zip(found, parts, strict=True)]
    words: dict[str, int] = {}
    for side, numbers in zip(sides, times, strict=True) if words_differ else ():
        for code in np.flatnonzero(np.isnan(numbers)).tolist():
            if not re.search(r"\d", word := str(side.levels[code])):
                numbers[code] = words.setdefault(word, -1 - len(words))
    return times


def _side_moments(side: Coded, constant: bool, order: str | None) -> Moments:
    if constant:
        plain = moments(side.levels)
        return plain if plain.known.all() else moments(side.levels, order)
    is_clear, own = (True, side.date_order) if side.date_order else _evident_order(side.levels)
    found = moments(side.levels, own)
    if not is_clear:
        found.clock[[bool(_YEAR_LAST.fullmatch(_split(x)[0])) for x in side.levels]] = _NO_DATE
    return found


def day_count_hint(date: str) -> str | None:
    """For a column of numbers: nothing in it tells from which day they count."""
    if (days := _day_number(_split(date)[0], None)) is None:
        return None
    return (
        f"if the numbers count days, compare with {days + _EXCEL_DAYS} (from Excel), "
        f"{days + _SAS_DAYS} (from Stata or SAS) or {days} (from R); else write the dates as text"
    )


def why_not_a_date(level: str, *, constant: bool = False) -> tuple[str, str]:
    """The reason and the hint for a label that `comparable` does not know."""
    if not any(_moment(level, order)[0] != _NO_DATE for order in ORDERS):
        parts = _parts(_split(level)[0], "dmy")
        if parts and len(parts[0]) == 2 and int(parts[0]) in _YEARS_IN_DOUBT:
            return "whose century is in doubt", "write the years with four digits"
        return "which is not a date", 'write a date as in "2024-05-31", and list marks in `missing`'
    if constant:
        return "where day and month could be swapped", 'write the year first, as in "2024-05-31"'
    return (
        "where day and month could be swapped",
        'give `read` the option `dates = "dmy"` or `dates = "mdy"`, or write the years first',
    )
