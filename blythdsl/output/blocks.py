"""The summary of any value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from blythdsl.objects.context import Context
from blythdsl.objects.digits import MOST_DIGITS, cell_text
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import Estimate
from blythdsl.objects.summaries import Block, Facts, Grid
from blythdsl.objects.values import Value, evidence_of, leaves

_MOST_ROWS = 60
_MOST_OBJECTS = 6


def blocks_of(context: Context, name: str, value: Any) -> Sequence[Block]:
    if isinstance(value, Value):
        first = [Facts(((name, value),))] if value.line else []
        return [*first, *context.applied(_summary, value)]
    if isinstance(value, dict) and value:
        rows = [(heading_of(label), item) for label, item in list(value.items())[:_MOST_ROWS]]
        return [Grid(("label", "value"), rows, omitted=len(value) - len(rows))]
    if isinstance(value, tuple) and value and all(isinstance(item, Value) for item in value):
        if all(item.line for item in value):
            return blocks_of(context, name, dict(enumerate(value, 1)))
        return list(_objects(context, value))
    reasons = dict.fromkeys(each.reason for each in _estimates_in(value) if each.reason)
    return [Facts(((name, value),)), *list(reasons)[:3]]


def _summary(context: Context, value: Value) -> Sequence[Block]:
    return value.summary(context)


def heading_of(label: Any, most: int = MOST_DIGITS) -> str:
    """A map's label, or its joint label, with no quotes."""
    return ", ".join(cell_text(part, most) for part in leaves(label))


def _objects(context: Context, values: tuple[Value, ...]) -> Iterator[Block]:
    for index, value in enumerate(values[:_MOST_OBJECTS], start=1):
        yield f"Item {index} of {len(values)}:"
        yield from context.applied(_summary, value)


def _estimates_in(value: Any) -> list[Estimate]:
    return [each for each in leaves(value) if isinstance(each, Estimate)]


def method_of(value: Any) -> str | None:
    """How a value was computed, if it was."""
    if isinstance(value, Value):
        return getattr(value, "method", None) or getattr(value, "backend", None)
    parts = (part for each in _estimates_in(value) for part in each.method.split("; "))
    return "; ".join(dict.fromkeys(parts)) or None


def result_evidence(value: Any, rests_on: Evidence) -> Evidence:
    """An object or an array that states no evidence holds computed numbers."""
    stated = isinstance(getattr(value, "evidence", None), Evidence)
    if isinstance(value, Value | np.ndarray) and not stated:
        rests_on = min(rests_on, Evidence.COMPUTED)
    return min(rests_on, evidence_of(value))
