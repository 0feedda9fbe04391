"""Labels in another letter case, in the parts of a bracket that are computed point by point.

Such a part has no comparisons to respell, so its column is given to it in the spelling it uses.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from blythdsl.evaluator.closures import Closure, Pointwise
from blythdsl.formula import Formula, compare, opaque, substitute, walk, where
from blythdsl.objects.context import Context
from blythdsl.syntax import nodes
from blythdsl.tables.table import Table


def with_columns_respelled(context: Context, formula: Formula, table: Table) -> Formula:
    changes = {}
    for node in walk(formula):
        if isinstance(node.value, Pointwise):
            written = sorted(set(_texts(node.value)))
            args = tuple(_respelled(context, arg, table, written) for arg in node.args)
            if args != node.args:
                changes[node] = opaque(node.value, *args)
    return substitute(formula, changes) if changes else formula


def _respelled(context: Context, column: Formula, table: Table, written: list[str]) -> Formula:
    if column.op != "var" or not written:
        return column
    known, result = table.spellings(column), column
    others = {known.own(text): text for text in written if known.own(text) not in written}
    known.note(context, others.values())
    for own, text in others.items():
        result = where(compare("eq", column, own), text, result)
    return result


def _texts(part: Pointwise) -> Iterator[str]:
    """Those in the expression, in the values that it names and in the functions that it calls."""
    waiting: list[Any] = [part.node, *part.scope.names.values()]
    seen: set[int] = set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, str):
            yield value
        elif isinstance(value, nodes.Node):
            waiting += [value.value] if isinstance(value, nodes.Literal) else value.children()
        elif isinstance(value, Closure):
            waiting += [value.body, *value.scope.names.values()]
        elif isinstance(value, tuple | dict):
            waiting += value
