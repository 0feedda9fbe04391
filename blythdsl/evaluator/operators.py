"""Operators and element-wise functions, on every kind of value."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.evaluator.place import place_of, session_of
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.rounding import folds_to_round, passes_for_exact, with_digits_kept
from blythdsl.formula import ZERO, Formula, walk
from blythdsl.formula.scalars import to_float
from blythdsl.formula.scaling import Scaling, log_of
from blythdsl.formula.signs import is_nonnegative
from blythdsl.objects.aggregates import packed
from blythdsl.objects.approximations import central, is_wide, stand_in
from blythdsl.objects.arithmetic import formula_of
from blythdsl.objects.context import Context
from blythdsl.objects.estimates import calculate
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import (
    Estimate,
    as_factor,
    as_formula,
    as_items,
    describe,
    is_list,
    plain,
)
from blythdsl.objects.values import Value
from blythdsl.tables.spelling import ByLabel

_NUMBERS = (bool, int, Fraction, float)
_ON_SMALL_INTEGERS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_SMALL = 2**64
_STEPPING = frozenset(["<", "<=", ">", ">=", "floor", "ceil"])
_CONDITIONS = frozenset(["<", "<=", "==", "!=", ">=", ">", "and", "or", "not", "missing"])


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) or (isinstance(value, Estimate) and not is_list(value))


def operate(context: Context, op: str, *operands: Any) -> Any:
    """Apply an operator, or a function such as `exp` or `min`, element by element."""
    if op in _ON_SMALL_INTEGERS:
        left, right = operands
        if type(left) is int is type(right) and abs(left) + abs(right) < _SMALL:
            return _ON_SMALL_INTEGERS[op](left, right)
    operands = tuple(map(plain, operands))
    if op in _STEPPING and Estimate in map(type, operands):
        _note_step(context, op, operands)
    if Formula in (kinds := set(map(type, operands))) and kinds <= {Formula, int, Fraction}:
        return _on_formulas(context, op, operands)
    if all(map(is_number, operands)):
        return calculate(op, operands)
    if any(isinstance(operand, Value) for operand in operands):
        if op in ("*", "/") and any(isinstance(operand, Measure) for operand in operands):
            operands = tuple(_Multiple(o) if is_number(o) and is_wide(o) else o for o in operands)
        return context.applied(_on_objects, op, operands)
    if any(isinstance(operand, dict) for operand in operands):
        return _on_maps(context, op, operands)
    if any(map(is_list, operands)):
        return _on_lists(context, op, operands)
    return _on_formulas(context, op, operands)


def _note_step(context: Context, op: str, operands: tuple[Any, ...]) -> None:
    """For a search, which must find where the function jumps for this reason."""
    compared = session_of(context).compared
    if compared is not None and all(is_number(each) and not is_list(each) for each in operands):
        first, *others = (to_float(stand_in(each)) for each in operands)
        error = sum(float(each.error) for each in operands if isinstance(each, Estimate))
        compared.append((place_of(context).span, op, first - sum(others), error))


def _on_formulas(context: Context, op: str, operands: tuple[Any, ...]) -> Any:
    session, is_order = session_of(context), op in ("<", "<=", ">", ">=")
    scales = op in ("*", "/", "if")
    if wide := any(map(is_wide, operands)):
        scales |= op == "^" and is_wide(operands[0])
        scales |= op not in ("==", "!=") and any(map(_is_scaled, operands))
        session.has_wide_factors |= scales
    if wide or any(isinstance(operand, Estimate) for operand in operands):
        operands = received(place_of(context), operands, keeps_range=scales)
    read = as_factor if scales else as_formula
    formulas = [read(operand, f"an operand of `{op}`") for operand in operands]
    if is_order:
        formulas = _without_underflow(*formulas, search=session.has_wide_factors)
    result = plain(formula_of(op, with_digits_kept(op, formulas)))
    session.roundings += passes_for_exact(operands) or folds_to_round(op, formulas)
    return bool(result) if op in _CONDITIONS and not isinstance(result, Formula) else result


def _without_underflow(left: Formula, right: Formula, *, search: bool) -> list[Formula]:
    """Two formulas in the same order as these, for when both may underflow, as likelihoods do."""
    if left.args and right.args and _is_exponential(left) and _is_exponential(right):
        return [log_of(left), log_of(right)]
    if search and any(map(_is_wide_factor, walk(left, right))):
        return [Scaling().split(left - right)[0], ZERO]
    return [left, right]


def _is_exponential(formula: Formula) -> bool:
    """Whether it is never negative, and has a logarithm that is safer than itself."""
    if formula.has_terms or not any(map(_has_log, walk(formula))):
        return False
    mantissa, scale = Scaling().split(formula)
    return scale is not ZERO and is_nonnegative(mantissa)


def _has_log(node: Formula) -> bool:
    if node.op == "pow":
        return node.args[0].is_constant
    return node.op == "exp" or (node.op == "opaque" and node.value.log is not None)


def _is_scaled(operand: Any) -> bool:
    return isinstance(operand, Formula) and Scaling().split(operand)[1] is not ZERO


def _is_wide_factor(node: Formula) -> bool:
    """As `as_factor` writes one."""
    return node.op == "exp" and node.args[0].is_constant


def _mismatch(op: str, operands: Sequence[Any]) -> ProgramError:
    return ProgramError(f"`{op}` does not apply to {' and '.join(map(describe, operands))}")


@dataclass(frozen=True)
class _Multiple:
    """A measure's multiple of any size, such as a marginal likelihood, which keeps its range."""

    number: Any

    def formula(self, context: Context) -> Formula:
        if stand_in(self.number) < 0:
            raise ProgramError("the multiple of a measure must be at least 0")
        return as_factor(received(place_of(context), self.number, keeps_range=True), "a multiple")


def _on_objects(context: Context, op: str, operands: Sequence[Any]) -> Any:
    operands = [o.formula(context) if isinstance(o, _Multiple) else o for o in operands]
    if observer := session_of(context).observer:
        observer.meet(op, operands)
    if len(operands) == 2:
        left, right = operands
        for one, other, reflected in ((left, right, False), (right, left, True)):
            if isinstance(one, Value):
                result = one.operate(context, op, other, reflected=reflected)
                if result is not NotImplemented:
                    return result
        if any(map(is_list, operands)):
            return _on_lists(context, op, operands)
    raise _mismatch(op, operands)


def _on_maps(context: Context, op: str, operands: Sequence[Any]) -> dict[Any, Any]:
    if any(map(is_list, operands)):
        raise _mismatch(op, operands)
    if written := next((each for each in operands if type(each) is dict), None):
        operands = [
            o.spelled_like(context, written) if isinstance(o, ByLabel) else o for o in operands
        ]
    maps = [operand for operand in operands if isinstance(operand, dict)]
    for other in maps[1:]:
        if lone := sorted(map(str, maps[0].keys() ^ other.keys())):
            raise ProgramError(f"only one of these maps has the label {', '.join(lone[:5])}")
    return {
        label: operate(context, op, *(o[label] if isinstance(o, dict) else o for o in operands))
        for label in maps[0]
    }


def length_of(value: Any) -> int:
    return len(central(value))


def aligned(operands: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The operands' items side by side; one that is not a list is repeated."""
    count = _common_length(operands)
    columns = [as_items(o, "an operand") if is_list(o) else (o,) * count for o in operands]
    return list(zip(*columns, strict=True))


def _common_length(operands: Sequence[Any]) -> int:
    lengths = list(dict.fromkeys(length_of(operand) for operand in operands if is_list(operand)))
    if len(lengths) > 1:
        raise ProgramError(f"these lists have different lengths: {lengths[0]} and {lengths[1]}")
    return lengths[0]


def _on_lists(context: Context, op: str, operands: Sequence[Any]) -> Any:
    _common_length(operands)
    arrays = [o for o in operands if is_list(o) and not isinstance(o, tuple)]
    if arrays and all(map(_is_flat_data, operands)):
        return calculate(op, [packed(o) if isinstance(o, tuple) else o for o in operands])
    return tuple(operate(context, op, *items) for items in aligned(operands))


def _is_flat_data(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_number, value))
    return (
        np.ndim(central(value)) == 1 if is_list(value) else is_number(value) or type(value) is str
    )


def truth(value: Any, what: str) -> bool:
    """A plain value as a condition."""
    number = stand_in(plain(value))
    if not is_number(number) or number not in (0, 1):
        found = describe(value) if not is_number(number) else as_formula(number, what)
        raise ProgramError(f"{what} must be true or false, not {found}")
    return bool(number)
