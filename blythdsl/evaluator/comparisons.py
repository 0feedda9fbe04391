"""Domains, `in`, chained comparisons and `within`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.evaluator.lists import WholeRange
from blythdsl.evaluator.operators import aligned, is_number, operate
from blythdsl.evaluator.place import Evaluator, place_of
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.scope import Scope
from blythdsl.formula import ONE, Formula, apply, compare, evaluate_formula, var
from blythdsl.formula.labels import label_of
from blythdsl.objects.approximations import central, is_wide, stand_in
from blythdsl.objects.context import Context
from blythdsl.objects.domains import (
    Domain,
    Finite,
    Integers,
    Interval,
    Space,
    Stretch,
    integers,
    interval,
)
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import as_formula, as_items, as_whole, is_list, plain, wrong_kind
from blythdsl.objects.values import Value
from blythdsl.syntax import nodes

_USE_BRACES = "write the members in braces: {a, b, c}, or {name} for a list with a name"


def domain_of(evaluator: Evaluator, node: nodes.Node, scope: Scope) -> Domain:
    """Evaluate an expression at a place where a domain is expected."""
    with evaluator.at(node):
        if isinstance(node, nodes.Range):
            return whole_numbers(*(evaluator.value(end, scope) for end in (node.low, node.high)))
        if isinstance(node, nodes.List) and len(node.items) == 2:
            low, high = (evaluator.value(end, scope) for end in node.items)
            return evaluator.place(node, scope).applied(interval_of, low, high, "[]")
        if isinstance(node, nodes.Arithmetic) and node.ops == ("^",):
            axis = domain_of(evaluator, node.operands[0], scope)
            dimension = evaluator.value(node.operands[1], scope)
            value = operate(evaluator.place(node, scope), "^", axis, dimension)
        else:
            value = evaluator.value(node, scope)
        if isinstance(value, WholeRange) and value:
            return integers(value[0], value[-1])
        if is_list(value):
            raise ProgramError("a list is not a domain", hint=_USE_BRACES)
        if not isinstance(value, Domain):
            raise wrong_kind("what follows `in`", "a domain such as Real, [0, 1] or {1, 2}", value)
        return value


def interval_of(context: Context, low: Any, high: Any, ends: str) -> Interval:
    if isinstance(low, str) or isinstance(high, str):
        raise ProgramError("the ends of an interval must be numbers", hint=_USE_BRACES)
    low, high = (as_formula(end, "an end of an interval") for end in (low, high))
    if compare("lt" if ends == "[]" else "le", high, low) is ONE:
        raise ProgramError(f"the interval {ends[0]}{low}, {high}{ends[1]} is empty")
    return interval(low, high, ends)


def whole_numbers(low: Any, high: Any) -> Integers:
    def end(value: Any) -> Any:
        if isinstance(value, Formula) or (is_number(value) and abs(stand_in(value)) == math.inf):
            return central(value)
        return as_whole(value, "an end of a range")

    low, high = end(low), end(high)
    if compare("lt", high, low) is ONE or low == math.inf or high == -math.inf:
        raise ProgramError(f"the range {low}..{high} is empty")
    return integers(low, high)


def finite_domain(context: Context, items: tuple[Any, ...]) -> Finite:
    points = [as_formula(item, "a member of a set") for item in flattened(items)]
    return Finite(tuple({label_of(p.value) if p.is_constant else p: p for p in points}.values()))


def _member(context: Context, point: Any, domain: Domain) -> Any:
    if isinstance(domain, Space):
        if not is_list(point) or len(central(point)) != domain.dimension:
            return False
        inside = (_member(context, p, domain.axis) for p in as_items(point, "a point"))
        return reduce(lambda left, right: operate(context, "and", left, right), inside)
    wide = is_wide(point) and not is_list(point) and isinstance(domain, Interval)
    if isinstance(point, Value) or wide:
        if not isinstance(domain, Interval):
            raise wrong_kind("what comes before `in`", "a number or a label", point)
        ops = ["<=" if closed else "<" for closed in (domain.low_closed, domain.high_closed)]
        return chained(context, [domain.low, point, domain.high], ops)
    if isinstance(point, dict):
        return {label: _member(context, item, domain) for label, item in point.items()}
    if is_list(point):
        condition = _inside(domain, var("point"))
        if not isinstance(point, tuple) and condition.variables == {"point"}:
            return evaluate_formula(condition, {"point": stand_in(point)})
        return tuple(_member(context, item, domain) for item in as_items(point, "a list"))
    point = as_formula(stand_in(point), "what comes before `in`")
    result = plain(_inside(domain, point) if point.is_constant else domain.contains(point))
    return result if isinstance(result, Formula) else bool(result)


def _inside(domain: Domain, point: Formula) -> Formula:
    """`contains` takes its point to be finite, which a computed value need not be."""
    if not isinstance(domain, Stretch):
        return domain.contains(point)
    closed = (domain.low_closed, domain.high_closed) if isinstance(domain, Interval) else (0, 0)
    ends = zip((-math.inf, math.inf), closed, strict=True)
    finite = [compare("ne", point, end) for end, included in ends if not included]
    return apply("and", domain.contains(point), *finite)


def _refuse_ambiguous_pair(point: Any, node: nodes.Node, domain: Domain, scope: Scope) -> None:
    if not (isinstance(node, nodes.List) and isinstance(domain, Interval)):
        return
    low, high = plain(domain.low), plain(domain.high)
    whole_ends = all(is_number(end) and abs(end) < 2**53 and end == int(end) for end in (low, high))
    if not (whole_ends and high > low + 1 and isinstance(point, Formula)):
        return
    if (table := scope.table) is not None and not point.has_terms:
        # A missing or undefined cell is for the functional to report, if it uses that row.
        cells = table.values(point, needed=np.zeros(table.rows, bool))
        if not np.any(cells > np.floor(cells)):
            raise ProgramError(
                f"`{point}` holds whole numbers, so [{low}, {high}] could mean two things",
                hint=f"write {low}..{high} for the range, or {{{low}, {high}}} for the two values",
                span=node.span,
            )


def comparison(evaluator: Evaluator, node: nodes.Comparison, scope: Scope) -> Any:
    operands = [evaluator.value(node.operands[0], scope)]
    for op, right in zip(node.ops, node.operands[1:], strict=True):
        if op.endswith("in"):
            operands.append(domain_of(evaluator, right, scope))
            _refuse_ambiguous_pair(operands[-2], right, operands[-1], scope)
        else:
            operands.append(evaluator.value(right, scope))
    return chained(evaluator.place(node, scope), operands, node.ops)


def chained(context: Context, operands: Sequence[Any], ops: Sequence[str]) -> Any:
    links = [related(context, op, *operands[i : i + 2]) for i, op in enumerate(ops)]
    return reduce(lambda left, right: operate(context, "and", left, right), links)


def related(context: Context, op: str, left: Any, right: Any) -> Any:
    if op.endswith("in"):
        right = received(place_of(context), right)
    if op == "in":
        return _member(context, left, right)
    if op == "not in":
        return operate(context, "not", _member(context, left, right))
    return operate(context, op, left, right)


def within(evaluator: Evaluator, node: nodes.Within, scope: Scope) -> Any:
    """A line of a set with a tolerance: each comparison, widened."""
    context = evaluator.place(node, scope)
    operands = [evaluator.value(operand, scope) for operand in node.comparison.operands]
    tolerance = tolerance_of(evaluator, node, scope)
    links = []
    for index, op in enumerate(node.comparison.ops):
        left, right = operands[index : index + 2]
        if _is_unknown(right) and not _is_unknown(left):
            left, right, op = right, left, op.translate({ord("<"): ">", ord(">"): "<"})
        for side, sign in ((">", "-"), ("<", "+")):
            if op == "==" or op.startswith(side):
                bound = operate(context, sign, right, tolerance)
                links.append(operate(context, side + op[1:], left, bound))
    return reduce(lambda left, right: operate(context, "and", left, right), links)


def _is_unknown(value: Any) -> bool:
    items = flattened(value) if isinstance(value, tuple) else [value]
    return any(isinstance(item, Formula | Value) for item in items)


def tolerance_of(evaluator: Evaluator, node: nodes.Within, scope: Scope) -> Any:
    tolerance = evaluator.value(node.tolerance, scope)
    sizes = list(tolerance.values()) if isinstance(tolerance, dict) else flattened(tolerance)
    if not all(isinstance(s, Formula) or (is_number(s) and stand_in(s) >= 0) for s in sizes):
        raise ProgramError("a tolerance must be a number, 0 or more", span=node.tolerance.span)
    return tolerance


def chosen(context: Context, condition: Any, then: Any, otherwise: Any) -> Any:
    """`if`, where the condition is a formula or a list, so that both branches are needed."""
    if any(map(is_list, (condition, then, otherwise))) and not isinstance(condition, bool):
        return tuple(chosen(context, *items) for items in aligned((condition, then, otherwise)))
    if not isinstance(condition, Formula):
        return then if stand_in(condition) else otherwise
    if isinstance(then, Value) and isinstance(otherwise, Value):
        negation = operate(context, "not", condition)
        parts = operate(context, "*", condition, then), operate(context, "*", negation, otherwise)
        return operate(context, "+", *parts)
    return operate(context, "if", condition, then, otherwise)
