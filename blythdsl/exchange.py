"""Values on their way between Python and the language."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from contextlib import nullcontext
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any, cast

import numpy as np

from blythdsl.errors import ProgramError, Span
from blythdsl.evaluator.expressions import field_of
from blythdsl.evaluator.lists import LONGEST_EXACT, map_of
from blythdsl.evaluator.operators import is_number
from blythdsl.evaluator.place import Place
from blythdsl.formula.scalars import to_float
from blythdsl.interpreter import guarded
from blythdsl.objects.aggregates import as_estimate, packed
from blythdsl.objects.approximations import central, is_wide
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, plain
from blythdsl.objects.sizes import check_length
from blythdsl.objects.values import Value
from blythdsl.output.terminal import Terminal
from blythdsl.output.transcript import Result
from blythdsl.parcels import portable
from blythdsl.tables.columns import as_written, decoded
from blythdsl.tables.io.arrays import R_MISSING, without_r_missing
from blythdsl.tables.io.frames import cells_of, is_series, map_labels, table_from, to_frame
from blythdsl.tables.table import Table
from blythdsl.tables.tabulation import tabulated


def from_python(name: str, value: Any) -> Any:
    value = plain(as_written(np.array(value)) if isinstance(value, np.floating) else value)
    if isinstance(value, Handle):
        return value._value
    if isinstance(value, float | Decimal):
        # As if it were written in the program: 0.6 is 3/5.
        return plain(Fraction(str(value))) if math.isfinite(value) else float(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, int | Fraction | str | Estimate | Value):
        return value
    if isinstance(value, list | tuple | range):
        check_length(len(value))
        value = [math.nan if type(item) is int and item == R_MISSING else item for item in value]
        if len(value) > LONGEST_EXACT and all(isinstance(item, int | float) for item in value):
            return np.array(value)
        return tuple(math.nan if item is None else from_python(name, item) for item in value)
    if isinstance(value, Mapping) and all(np.ndim(item) == 0 for item in value.values()):
        return map_of((from_python(name, k), from_python(name, v)) for k, v in value.items())
    return _table_or_array(name, value)


def _table_or_array(name: str, value: Any) -> Any:
    is_column = len(getattr(value, "shape", ())) == 1 or isinstance(value, np.ndarray)
    if not is_column and (table := table_from(value)) is not None:
        return table
    if is_series(value):
        value, labels = decoded(cells_of(name, value)), map_labels(value)
        if labels is not None:
            pairs = zip(labels, value.tolist(), strict=True)
            return map_of((from_python(name, k), from_python(name, v)) for k, v in pairs)
    if not hasattr(value, "__array__"):
        raise ProgramError(
            f"the input `{name}` is a {type(value).__name__}, which a program cannot use",
            hint="pass a number, text, an array, a dict or a data frame",
        )
    if np.ma.isMaskedArray(value):
        value = np.where(np.ma.getmaskarray(value), np.nan, as_written(value.data))
    array = np.array(value)  # A copy: the caller's later changes must not reach a result.
    if array.dtype.kind in "OUT":
        return from_python(name, array.tolist())
    if array.dtype.kind not in "biuf":
        raise ProgramError(f"the input `{name}` holds {array.dtype}, not numbers or text")
    return without_r_missing(as_written(array))


def to_python(context: Context, name: str, value: Any) -> Any:
    value = plain(central(as_estimate(value) if is_wide(value) else value))
    if isinstance(value, Value):
        return Handle(context, name, value)
    if isinstance(value, dict):
        return {label: to_python(context, name, item) for label, item in value.items()}
    if isinstance(value, tuple):
        return _list_to_python(context, name, value)
    if isinstance(value, Fraction) or type(value) is int:
        return _WholeFloat(to_float(value)) if value.denominator == 1 else to_float(value)
    return value


class _WholeFloat(float):
    """Every number is a float, and a count such as `.rows` must still serve as an index."""

    def __index__(self) -> int:
        return int(self)


def _list_to_python(context: Context, name: str, items: tuple[Any, ...]) -> Any:
    if all(map(is_number, items)):
        return central(packed(items))
    converted = [to_python(context, name, item) for item in items]
    shapes = {item.shape if isinstance(item, np.ndarray) else None for item in converted}
    return np.array(converted) if len(shapes) == 1 and None not in shapes else converted


class Handle:
    """An object of the language, with its fields as attributes. A rule or function is callable."""

    def __init__(self, context: Context, name: str, value: Value) -> None:
        self._context, self._name, self._value = context, name, value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "to_pandas" and self._has_rows:
            return lambda: to_frame(*tabulated(self._context, self._value))
        if name not in self._value.field_names():
            raise AttributeError(str(self._value.no_field(name)))
        # Python gets no errors with these, and carrying them would solve the problem again.
        is_by_row = isinstance(self._value, Table) and name in ("probs", "weights")
        inputs = cast(Place, self._context).session.inputs
        with guarded(), inputs.ignored() if is_by_row else nullcontext():
            field = self._context.applied(field_of, self._value, name)
        return to_python(self._context, f"{self._name}.{name}", field)

    @property
    def _has_rows(self) -> bool:
        return isinstance(self._value, Table) or self._value.records(self._context) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return portable(Handle, cast(Place, self._context), self._name, self._value)

    def __dir__(self) -> list[str]:
        return [*self._value.field_names(), *["to_pandas"] * self._has_rows]

    def __call__(self, *args: Any, **named: Any) -> Any:
        args = tuple(from_python("argument", value) for value in args)
        named = {name: from_python(name, value) for name, value in named.items()}
        with guarded():
            result = self._context.call(self._value, *args, **named)
        return to_python(self._context, f"{self._name}(...)", result)

    def _result(self) -> Result:
        return Result(self._name, Span(1, 1, 1, 1), self._context, self._value)

    def __repr__(self) -> str:
        return "\n".join(Terminal(io.StringIO()).result_lines(self._result()))

    def _repr_html_(self) -> str:
        from blythdsl.output.report import result_html

        return result_html(self._result())
