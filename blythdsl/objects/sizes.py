"""How much memory values take, so that work past the limit is refused before it is done."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.objects.numbers import Estimate
from blythdsl.objects.values import Value

_SMALL = 64
_ESTIMATE = 300
# Less than this is harmless, and too little to judge a loop's remaining steps by.
_BYTES_BEFORE_JUDGING = 1 << 28


def check_length(count: int) -> None:
    if count > limits.LIST_LENGTH:
        raise ProgramError(f"a list may hold at most {limits.LIST_LENGTH:,} values")


def check_cells(arrays: int, rows: int, what: str) -> None:
    """`what` names the arrays, each of which has a number for every row."""
    if 8 * arrays * rows > limits.BYTES:
        raise ProgramError(
            f"{arrays:,} {what} on {rows:,} rows are past the limit of {limits.BYTES // 8:,} cells"
        )


def within_memory(steps: Iterable[list[Any]], count: int) -> Iterator[list[Any]]:
    """The values of a loop's steps, until their size so far shows that all would be too much."""
    seen: dict[int, Any] = {}
    added = 0
    for done, values in enumerate(steps):
        size = _size(values, seen)
        # The first step's size includes all that the steps share.
        added += size if done else 0
        if added > _BYTES_BEFORE_JUDGING and (whole := added / done * count) > limits.BYTES:
            raise ProgramError(
                f"the values of this comprehension would take about {whole / 1e9:,.0f} GB, past "
                f"the limit of {limits.BYTES / 1e9:.0f} GB",
                hint="keep only what you need from each step, as in `[f(k).E[x] for k in ks]`",
            )
        yield values


def _number_size(value: Any) -> int:
    """0 for anything but a number or a text."""
    if isinstance(value, int | float | str):
        return sys.getsizeof(value)
    if isinstance(value, Estimate):
        return _ESTIMATE if isinstance(value.value, float) else 0
    return 2 * sys.getsizeof(value.numerator) if type(value) is Fraction else 0


def _size(values: list[Any], seen: dict[int, Any]) -> int:
    """Roughly the bytes of the data that has not been seen before."""
    total, waiting = 0, list(values)
    while waiting:
        value = waiting.pop()
        while isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
            value = value.base
        if 0 < (size := _number_size(value)) <= _ESTIMATE:
            total += size
        elif id(value) not in seen:
            seen[id(value)] = value
            total += value.nbytes if isinstance(value, np.ndarray) else size or _SMALL
            parts = _parts(value)
            if len(parts) > _SMALL and (each := _number_size(parts[0])):
                total += len(parts) * (8 + min(each, _ESTIMATE))
            else:
                waiting += parts
    return total


def _parts(value: Any) -> Any:
    if isinstance(value, tuple | list | dict):
        return [*value.values()] if isinstance(value, dict) else value
    is_data = isinstance(value, Value | Estimate) or is_dataclass(value)
    # A session holds all that a run has made.
    return (
        [*getattr(value, "__dict__", {}).values()]
        if is_data and not hasattr(value, "registry")
        else ()
    )
