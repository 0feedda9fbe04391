"""The arithmetic around the queries of an expression that has no formula."""

from __future__ import annotations

from blythdsl.errors import BlythError
from blythdsl.evaluator.operators import operate
from blythdsl.evaluator.place import Evaluator
from blythdsl.evaluator.scope import Scope
from blythdsl.formula import Formula, apply, compare, var, where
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
    return unknown
