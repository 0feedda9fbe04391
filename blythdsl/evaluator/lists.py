"""Making lists and maps within the limits, and looking into them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl import limits
from blythdsl.errors import BlythError, ProgramError, spelling_hint
from blythdsl.formula import Formula, compare, const, where
from blythdsl.formula.labels import Label, label_of
from blythdsl.objects.approximations import central
from blythdsl.objects.digits import label_text
from blythdsl.objects.numbers import as_formula, as_items, as_scalar, as_whole, is_list, plain
from blythdsl.objects.sizes import check_length
from blythdsl.objects.values import NeedsNumbers

# Longer lists of numbers are arrays: quick, but rounded to floats by arithmetic.
LONGEST_EXACT = 20_000


class WholeRange(tuple[int, ...]):
    """The list `a..b`, which may still serve as a domain."""

    __slots__ = ()


def whole_range(low: int, high: int) -> Any:
    check_length(high - low + 1)
    if high - low < LONGEST_EXACT:
        return WholeRange(range(low, high + 1))
    if max(-low, high) > 2**53:
        raise ProgramError("the ends of a range this long must be at most 2^53 in size")
    return np.arange(low, high + 1)


def checked(items: Any) -> Any:
    """Refuse a list or map whose nested lists hold too much, or nest too deep."""
    known: dict[int, tuple[int, int]] = {}

    def size_and_depth(value: Any) -> tuple[int, int]:
        if not isinstance(value, tuple | dict):
            return 1, 0
        if id(value) not in known:
            parts = value.values() if isinstance(value, dict) else value
            inner = [size_and_depth(part) for part in parts if isinstance(part, tuple | dict)]
            size = len(value) + sum(size for size, _ in inner)
            known[id(value)] = size, 1 + max((depth for _, depth in inner), default=0)
        return known[id(value)]

    size, depth = size_and_depth(items)
    check_length(size)
    if depth > limits.NESTING:
        raise ProgramError(f"lists may nest at most {limits.NESTING} levels deep")
    return items


def label(value: Any) -> Label:
    if is_list(value):
        return tuple(label(part) for part in as_items(value, "a label"))
    return label_of(value if isinstance(value, str) else as_scalar(value, "a label"))


def map_of(entries: Iterable[tuple[Any, Any]]) -> dict[Label, Any]:
    result: dict[Label, Any] = {}
    for written, value in entries:
        key = label(written)
        if key in result:
            raise ProgramError(f"the label {label_text(key)} is in this map twice")
        result[key] = value
    checked(result)
    return result


def mapped(entries: dict[Label, Any], change: Callable[[Any], Any]) -> dict[Label, Any]:
    """The map with each value changed. A copy, since a table's map knows its labels' spellings."""
    found = copy.copy(entries)
    for key, item in entries.items():
        try:
            found[key] = mapped(item, change) if isinstance(item, dict) else change(item)
        except BlythError as error:
            message = f"{error.diagnostic.message} (for the label {label_text(key)})"
            error.diagnostic = replace(error.diagnostic, message=message)
            raise
    return found


def item_of(items: Any, index: Any) -> Any:
    if is_list(index):
        return checked(tuple(item_of(items, each) for each in as_items(index, "an index")))
    if isinstance(index, Formula):
        return _selected([index], dict(enumerate(as_items(items, "a list"), start=1)))
    if isinstance(index, bool):
        raise ProgramError(
            "an index must be a whole number, not true or false",
            hint="to keep some items, write [v for v in list if condition]",
        )
    position, count = as_whole(index, "an index"), len(central(items))
    if not 1 <= position <= count:
        raise ProgramError(
            f"there is no item {const(position)} in a list of {count}",
            hint="lists are indexed from 1" if position < 1 else None,
        )
    return plain(items[position - 1])


def entry_of(entries: dict[Label, Any], keys: Sequence[Any]) -> Any:
    if any(isinstance(key, Formula) for key in keys):
        return _selected(keys, entries)
    key = label(keys[0] if len(keys) == 1 else tuple(keys))
    if key not in entries:
        known = [label_text(each) for each in entries]
        raise ProgramError(
            f"this map has no label {label_text(key)}",
            hint=spelling_hint(label_text(key), known) or f"its labels are {'; '.join(known[:12])}",
        )
    return entries[key]


def _selected(keys: Sequence[Any], entries: dict[Any, Any]) -> Formula:
    """A look-up by formulas. It is undefined where no label matches."""
    result = const(math.nan)
    for written, value in reversed(entries.items()):
        parts = written if isinstance(written, tuple) else (written,)
        if len(parts) != len(keys):
            raise ProgramError(f"the labels of this map have {len(parts)} parts, not {len(keys)}")
        if is_list(value) or isinstance(value, dict):
            raise NeedsNumbers
        branch = as_formula(value, "a value that is looked up")
        for key, part in zip(keys, parts, strict=True):
            branch = where(compare("eq", as_formula(key, "a label"), part), branch, result)
        result = branch
    return result
