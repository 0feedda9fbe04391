"""`assert`: why a claim fails, with both of its sides."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from blythdsl.evaluator.comparisons import domain_of, related, tolerance_of
from blythdsl.evaluator.operators import is_number, length_of, operate, truth
from blythdsl.evaluator.place import Evaluator
from blythdsl.evaluator.scope import Scope
from blythdsl.formula import const
from blythdsl.formula.scalars import to_float
from blythdsl.objects.aggregates import as_estimate
from blythdsl.objects.approximations import central, is_wide
from blythdsl.objects.context import Context
from blythdsl.objects.digits import label_text
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import Estimate, as_items, is_list, plain
from blythdsl.syntax import nodes

_SHOWN = 8


def failure_of(evaluator: Evaluator, claim: nodes.Node, scope: Scope) -> str | None:
    """What is wrong with a claim, or None if it holds."""
    with evaluator.at(claim):
        if isinstance(claim, nodes.Logic) and claim.ops[0] == "and":
            failures = (failure_of(evaluator, part, scope) for part in claim.operands)
            return next(filter(None, failures), None)
        if isinstance(claim, nodes.Within):
            tolerance = tolerance_of(evaluator, claim, scope)
            return _failed_link(evaluator, claim.comparison, tolerance, scope)
        if isinstance(claim, nodes.Comparison):
            return _failed_link(evaluator, claim, None, scope)
        return None if _holds(evaluator.value(claim, scope)) else "it is false"


def _holds(outcome: Any) -> bool:
    if isinstance(outcome, np.ndarray) and outcome.dtype == bool:
        return bool(outcome.all())
    if isinstance(outcome, dict) or is_list(outcome):
        parts = outcome.values() if isinstance(outcome, dict) else flattened(outcome)
        return all(map(_holds, parts))
    return truth(outcome, "an assertion")


def _failed_link(
    evaluator: Evaluator, node: nodes.Comparison, tolerance: Any, scope: Scope
) -> str | None:
    context = evaluator.place(node, scope)
    left = evaluator.value(node.operands[0], scope)
    for op, operand in zip(node.ops, node.operands[1:], strict=True):
        if op.endswith("in"):
            right = domain_of(evaluator, operand, scope)
        else:
            right = evaluator.value(operand, scope)
        if why := _difference(context, op, left, right, tolerance):
            return why
        left = right
    return None


def _difference(context: Context, op: str, left: Any, right: Any, tolerance: Any) -> str | None:
    sides = f"the left side is {_text(left)} and the right side is {_text(right)}"
    if op == "==" and is_list(left) and is_list(right) and length_of(left) != length_of(right):
        return f"the lengths differ: {sides}"
    outcome = _outcome(context, op, left, right, tolerance)
    if _holds(outcome):
        return None
    if isinstance(outcome, dict):
        key = next(label for label, part in outcome.items() if not _holds(part))
        parts = [v[key] if isinstance(v, dict) else v for v in (left, right, tolerance)]
        return f"at the label {label_text(key)}, {_difference(context, op, *parts)}"
    if is_list(outcome):
        index = next(i for i, part in enumerate(as_items(outcome, "a list")) if not _holds(part))
        parts = [plain(v[index]) if is_list(v) else v for v in (left, right, tolerance)]
        return f"at item {index + 1}, {_difference(context, op, *parts)}"
    if tolerance is None or not (is_number(left) and is_number(right)):
        return sides
    difference = operate(context, "abs", operate(context, "-", left, right))
    if is_wide(difference):
        return f"{sides}; they differ by {as_estimate(difference).decimal():.3g}"
    distance = to_float(central(difference))
    if not math.isfinite(distance):
        return sides
    return f"{sides}; they differ by {const(float(f'{distance:.3g}'))}"


def _outcome(context: Context, op: str, left: Any, right: Any, tolerance: Any) -> Any:
    if tolerance is None:
        return related(context, op, left, right)
    if op != "==":
        widened = operate(context, "+" if op.startswith("<") else "-", right, tolerance)
        return operate(context, op, left, widened)
    return _close(context, left, right, tolerance)


def _close(context: Context, left: Any, right: Any, tolerance: Any) -> Any:
    # inf - inf is undefined, which cannot be ordered: such items hold only if they are equal.
    distance = operate(context, "abs", operate(context, "-", left, right))
    defined = operate(context, "not", operate(context, "missing", distance))
    near = operate(context, "<=", operate(context, "*", defined, distance), tolerance)
    equal = operate(context, "==", left, right)
    return operate(context, "or", equal, operate(context, "and", defined, near))


def _text(value: Any) -> str:
    if isinstance(value, Estimate) and value.extended and not is_list(value):
        return f"{value.decimal():.15g}"
    value = plain(value if is_wide(value) else central(value))
    if isinstance(value, bool):
        return str(value).lower()
    if is_list(value):
        shown = [_text(item) for item in as_items(value[:_SHOWN], "a list")]
        return f"[{', '.join(shown + ['...'] * (length_of(value) > _SHOWN))}]"
    if isinstance(value, float):
        return "undefined" if value != value else repr(value).removesuffix(".0")
    return str(const(value) if is_number(value) or isinstance(value, str) else value)
