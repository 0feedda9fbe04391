"""Reading the named arguments of a query: observations, parameters and a sequence's index."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import Formula
from blythdsl.objects import RowSize
from blythdsl.objects.numbers import as_formula, as_items, is_list

Point = Mapping[str, tuple[Formula, ...]]


def for_each(
    query: str,
    given: Mapping[str, Any],
    shape: Mapping[str, int | None],
    answer: Callable[[Point], Any],
) -> Any:
    """The answer at the given values; a list of answers if lists stand for single values."""
    for name in given:
        if name not in shape:
            wanted = f"it takes {', '.join(f'`{each} =`' for each in shape)}" if shape else None
            raise ProgramError(
                f"`{query}` has no use for `{name}`", hint=spelling_hint(name, shape) or wanted
            )
    for name in shape:
        if name not in given:
            raise ProgramError(f"`{query}` needs a value for `{name}`", hint=f"add `{name} = ...`")
    lists = {n: as_items(v, n) for n, v in given.items() if _is_several(v, shape[n])}
    if len({len(items) for items in lists.values()}) > 1:
        raise ProgramError(f"the lists given for {' and '.join(lists)} must have equal lengths")

    def at(values: Mapping[str, Any]) -> Any:
        return answer({name: _coordinates(name, values[name], n) for name, n in shape.items()})

    if not lists:
        return at(given)
    rows = zip(*lists.values(), strict=True)
    return tuple(at({**given, **dict(zip(lists, row, strict=True))}) for row in rows)


def _is_several(value: Any, size: int | None) -> bool:
    if not is_list(value) or size is None:
        return is_list(value)
    first = as_items(value, "")[:1]
    if isinstance(size, RowSize):
        return any(_is_several(item, size.width) for item in first)
    return any(map(is_list, first))


def _coordinates(name: str, value: Any, size: int | None) -> tuple[Formula, ...]:
    if isinstance(size, RowSize):
        rows, count = as_items(value, f"`{name}`"), size // size.width
        if len(rows) != count or not all(map(is_list, rows)):
            raise ProgramError(f"`{name}` must be a list of {count} rows")
        return tuple(x for row in rows for x in _coordinates(name, row, size.width))
    items = (value,) if size is None else as_items(value, f"`{name}`")
    if size is not None and len(items) != size:
        raise ProgramError(f"`{name}` must be a list of {size} numbers, not of {len(items)}")
    found = tuple(as_formula(item, f"`{name}`") for item in items)
    for each in found:
        if each.is_constant and not isinstance(each.value, str) and not abs(each.value) < 1e308:
            raise ProgramError(f"`{name}` must be finite, not {each}")
    return found
