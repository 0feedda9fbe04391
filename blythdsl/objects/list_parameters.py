"""A family's parameters that are lists, kept as single numbers named `p[1]` or `cov[1][2]`.

So every member has one formula to a name, and only the family's own functions see lists.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.objects.numbers import as_items


def flattened(name: str, value: Any, ndim: int, length: int | None, family: str) -> dict[str, Any]:
    if not ndim:
        return {name: value}
    what = f"`{name}` of {family}"
    items = value if isinstance(value, list) else as_items(value, what)
    rows = [
        flattened(f"{name}[{index}]", item, ndim - 1, length, family)
        for index, item in enumerate(items, start=1)
    ]
    if length is not None and len(rows) != length:
        raise ProgramError(f"{what} must be a list of {length}, not of {len(rows)}")
    if not rows:
        raise ProgramError(f"{what} must not be empty")
    if len(set(map(len, rows))) > 1:
        raise ProgramError(f"the rows of {what} must have equal lengths")
    return {key: item for row in rows for key, item in row.items()}


def grouped(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flattened`, for any number of parameters. Lists come back as tuples."""
    if not any(name.endswith("]") for name in flat):
        return dict(flat)
    deepest = max(name.count("[") for name in flat)
    found: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {}
    for name, value in flat.items():
        if name.count("[") == deepest:
            name = name.rpartition("[")[0]
            lists.setdefault(name, []).append(value)
        found[name] = value
    return grouped(found | {name: tuple(items) for name, items in lists.items()})


def list_text(value: Any) -> str:
    return f"[{', '.join(map(list_text, value))}]" if isinstance(value, tuple) else str(value)


@dataclass(frozen=True)
class OnLists:
    """One of a family's functions, to be called with flattened parameters."""

    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **flat: Any) -> Any:
        return self.function(*args, **grouped(flat))
