"""The numbers in a value, however its lists and maps are nested."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from blythdsl.objects.numbers import as_items, is_list, plain

Path: TypeAlias = tuple[Any, ...]
"""Labels of maps, and places in lists counted from 1."""


def parts_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) or is_list(value):
        items = value.items() if isinstance(value, dict) else enumerate(as_items(value, "it"), 1)
        for key, item in items:
            yield from parts_of(item, (*path, key))
    else:
        yield path, plain(value)


def shaped_like(value: Any, parts: Iterable[Any]) -> Any:
    """The value with these in place of its own parts."""
    parts = iter(parts)
    if isinstance(value, dict):
        # A copy, since a table's map knows its labels' spellings.
        entries = copy.copy(value)
        entries.update({label: shaped_like(item, parts) for label, item in value.items()})
        return entries
    if is_list(value):
        return tuple(shaped_like(item, parts) for item in as_items(value, "it"))
    return next(parts)
