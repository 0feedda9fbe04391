"""The JSON document of a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.errors import Diagnostic, Span
from blythdsl.formula.printing import constant_text
from blythdsl.formula.scalars import to_float
from blythdsl.objects.aggregates import as_estimate
from blythdsl.objects.approximations import is_wide
from blythdsl.objects.context import Context
from blythdsl.objects.estimates import ROUNDING
from blythdsl.objects.numbers import EPSILON, Estimate, as_items, is_list, plain
from blythdsl.objects.summaries import Facts
from blythdsl.objects.values import Value, leaves
from blythdsl.output.blocks import heading_of, method_of
from blythdsl.output.transcript import Result

FORMAT = 1
_LONGEST_WHOLE = 14_000
"""In bits. Python neither writes nor reads a whole number of more than 4,300 digits."""


def result_entry(result: Result) -> dict[str, Any]:
    entry = {"name": result.name, "line": result.span.line}
    if result.pictures:
        return entry | {"value": result.file and str(result.file), "error": None, "method": "plot"}
    tree = _exported(result.context, result.value)
    value, error = _value_and_error(tree, _doubles)
    method = method_of(result.value) or getattr(result.value, "kind", None)
    method = method or (ROUNDING if any(leaves(error)) else "exact")
    entry |= {"value": value, "error": error, "method": method, "evidence": str(result.evidence)}
    reason = result.value.reason if isinstance(result.value, Estimate) else ""
    if any(map(is_wide, leaves(tree))):
        value, error = _value_and_error(tree, _decimals)
        entry["extended"] = {"value": value, "error": error}
        reason = reason or "a number here is outside a double's range: read `extended`"
    return entry | ({"reason": reason} if reason else {})


def document(entries: list[dict[str, Any]], diagnostics: list[Diagnostic]) -> dict[str, Any]:
    return {"format": FORMAT, "results": entries, "diagnostics": list(map(_entry, diagnostics))}


def _place(span: Span | None) -> dict[str, int | None]:
    return {"line": span.line if span else None, "column": span.column if span else None}


def _entry(diagnostic: Diagnostic) -> dict[str, Any]:
    notes = [{**_place(note.span), "message": note.message} for note in diagnostic.notes]
    return {
        "severity": diagnostic.severity,
        **_place(diagnostic.span),
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        **({"notes": notes} if notes else {}),
    }


def _exported(context: Context, value: Any) -> Any:
    """With each object replaced by its fields."""
    value = plain(value)
    if isinstance(value, Value):
        (fields,) = context.applied(_fields, value)
        value = dict(fields.items) or {"kind": value.kind}
    if isinstance(value, dict):
        return {heading_of(key, 17): _exported(context, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_exported(context, item) for item in value]
    return value


def _fields(context: Context, value: Value) -> list[Facts]:
    return [Facts(list(value.exported(context).items()))]


def _value_and_error(tree: Any, leaf: Callable[[Any], tuple[Any, Any]]) -> tuple[Any, Any]:
    """Two trees of one shape. A part that is no number has the error None."""
    if isinstance(tree, dict):
        pairs = {key: _value_and_error(item, leaf) for key, item in tree.items()}
        return {k: pair[0] for k, pair in pairs.items()}, {k: pair[1] for k, pair in pairs.items()}
    if isinstance(tree, list):
        items = [_value_and_error(item, leaf) for item in tree]
        return [item[0] for item in items], [item[1] for item in items]
    return leaf(tree)


def _doubles(value: Any) -> tuple[Any, Any]:
    if is_wide(value) and not (isinstance(value, int) and value.bit_length() < _LONGEST_WHOLE):
        value = as_estimate(value)
    if isinstance(value, Estimate):
        return _data(value.value), _data(np.broadcast_to(value.error, np.shape(value.value)))
    if isinstance(value, np.ndarray):
        return _data(value), _data(_rounding(value)) if value.dtype.kind in "iuf" else None
    return _scalar(value)


def _decimals(value: Any) -> tuple[Any, Any]:
    """Like `_doubles`, with decimal text for each number that a double cannot hold."""
    if not is_wide(value):
        return _doubles(value)
    if is_list(value):
        return _value_and_error(list(as_items(value, "a list")), _decimals)
    number, error = as_estimate(value).wide
    return f"{number.decimal():.16e}", f"{error.decimal():.1e}" if error.mantissa else "0"


def _rounding(numbers: Any) -> Any:
    whole = ~np.isfinite(numbers) | ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53))
    return np.where(whole, 0.0, EPSILON * np.abs(numbers))


def _scalar(value: Any) -> tuple[Any, Any]:
    if isinstance(value, bool | str) or value is None:
        return value, None
    if isinstance(value, int | Fraction):
        return (value if isinstance(value, int) else to_float(value)), 0.0
    if isinstance(value, float):
        return _data(value), EPSILON * abs(value) if math.isfinite(value) else 0.0
    return str(value), None


def _data(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    words = array.astype(object)
    for place in map(tuple, np.argwhere(~np.isfinite(array))):
        words[place] = constant_text(float(array[place]))
    return words.tolist()
