"""The arithmetic around the queries of an expression that has no formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from blythdsl.errors import BlythError
from blythdsl.evaluator.operators import operate
from blythdsl.evaluator.place import Evaluator
from blythdsl.evaluator.scope import Scope
from blythdsl.formula import Formula, apply, compare, var, where
from blythdsl.objects.functions import Function
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import as_formula
from blythdsl.syntax import nodes


def outline(evaluator: Evaluator, node: nodes.Node, scope: Scope, call: int) -> Formula:
    """A formula for one number, with a variable of its own in place of each query of a call."""
    unknown = var(f"#query {id(node)} in {call}")
    try:
        return as_formula(evaluator.value(node, scope), "this expression")
    except BlythError:
        pass
    match node:
        case nodes.Conditional(then=then, otherwise=otherwise):
            branches = (outline(evaluator, each, scope, call) for each in (then, otherwise))
            return where(compare("gt", unknown, 0), *branches)
        case nodes.Unary(op="-", operand=operand):
            return -outline(evaluator, operand, scope, call)
        case nodes.Arithmetic(operands=operands, ops=ops) if set(ops) <= set("+-*/"):
            found, *others = (outline(evaluator, each, scope, call) for each in operands)
            for op, other in zip(ops, others, strict=True):
                found = as_formula(operate(evaluator.place(node, scope), op, found, other), op)
            return found
        case nodes.Subscript(target=nodes.Field(field=nodes.Binder(name="P"))):
            return apply("min", apply("max", unknown, 0), 1)
        case (nodes.Call() as query) | nodes.Field(
            target=nodes.Call() as query, field=nodes.Binder(name="value")
        ):
            floor = _foreseen(evaluator, query, scope, unknown, attrgetter("floor"))
            if floor is not None and math.isfinite(floor.value - floor.error):
                evaluator.session.rest_on(floor.evidence)
                return apply("max", unknown, float(floor.value - floor.error))
    return unknown


def _foreseen(
    evaluator: Evaluator,
    node: nodes.Node,
    scope: Scope,
    unknown: Formula,
    hook: Callable[[Function], Callable[..., Any] | None],
) -> Any:
    """What the function that is called can say without some of its arguments, or None."""

    def argument(each: nodes.Argument) -> Any:
        with suppress(BlythError):
            value = evaluator.value(each.expression, scope)
            return unknown if isinstance(value, Measure) and value.unknowns else value
        found = _foreseen(evaluator, each.expression, scope, unknown, attrgetter("stand_in"))
        return unknown if found is None else found

    if not isinstance(node, nodes.Call):
        return None
    with suppress(BlythError):
        function = evaluator.value(node.target, scope)
        if isinstance(function, Function) and (run := hook(function)):
            args = [argument(each) for each in node.arguments if not each.name]
            named = {each.name: argument(each) for each in node.arguments if each.name}
            function.signature.check(len(args), list(named))
            return run(evaluator.place(node, scope), *args, **named)
    return None
