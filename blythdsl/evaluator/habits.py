"""Hints for a field that is written as another language would have it."""

from __future__ import annotations

from typing import Any

from blythdsl.evaluator.scope import Scope
from blythdsl.objects.values import HABITS
from blythdsl.syntax import nodes


def field_hint(owner: Any, name: str) -> str | None:
    """For a value that has no fields."""
    if name in ("se", "confint", "lower", "upper"):
        return HABITS["se"]
    if isinstance(owner, dict):
        return f'write ["{name}"]'
    return f"write [r.{name} for r in ...]" if isinstance(owner, tuple) else None


def dotted_column_hint(node: nodes.Field, scope: Scope) -> str | None:
    """R allows points in a name, so `sch.wide` may be one column."""
    parts, inner = [], node
    while True:
        parts.append(inner.field.name)
        if not isinstance(inner.target, nodes.Field):
            break
        inner = inner.target
    if isinstance(inner.target, nodes.Name):
        name = ".".join([inner.target.name, *reversed(parts)])
        if name in scope.variables:
            return f"a column's name with a point in it goes in backticks: `{name}`"
    return None
