"""Constructors of the formulas that are not arithmetic, and rewriting. Both fold constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias, overload

from blythdsl.formula import scalars
from blythdsl.formula.labels import label_of
from blythdsl.formula.nodes import (
    COMPARISONS,
    ONE,
    ZERO,
    Formula,
    Operand,
    add,
    const,
    flattened,
    joined,
    lift,
    multiply,
    number_of,
    power,
    walk,
)
from blythdsl.formula.opaque_functions import Opaque, PlainFunction
from blythdsl.numerics.log_tails import LOG_TAILS


def var(name: str) -> Formula:
    """An unknown number or label. Variables with one name are one node."""
    return Formula("var", (), name)


def term(quantity: Hashable) -> Formula:
    """A quantity of a set's unknown distribution, such as one expectation."""
    return Formula("term", (), quantity)


def opaque(function: Callable[..., Any], *args: Operand) -> Formula:
    """A function with no closed form. It takes and returns arrays, element by element.

    Pass an `Opaque` to say more about it than its values.
    """
    known = function if isinstance(function, Opaque) else PlainFunction(function)
    return Formula("opaque", tuple(map(lift, args)), known)


def compare(op: str, left: Operand, right: Operand) -> Formula:
    """A comparison; `op` is lt, le, eq, ne, ge or gt."""
    left, right = lift(left), lift(right)
    if op in ("gt", "ge"):
        op, left, right = "l" + op[1], right, left
    if not (left.is_constant and right.is_constant):
        return Formula(op, (left, right))
    if op in ("eq", "ne") and (isinstance(left.value, str) or isinstance(right.value, str)):
        return const((label_of(left.value) == label_of(right.value)) == (op == "eq"))
    return const(scalars.ordered(op, number_of(left), number_of(right)))


def where(condition: Operand, then: Operand, otherwise: Operand) -> Formula:
    """`then` where the condition is not 0, and `otherwise` elsewhere."""
    condition, then, otherwise = lift(condition), lift(then), lift(otherwise)
    if condition.is_constant:
        return then if number_of(condition) != 0 else otherwise
    return then if then is otherwise else Formula("if", (condition, then, otherwise))


def _connect(op: str, operands: tuple[Operand, ...]) -> Formula:
    neutral, deciding = (ONE, ZERO) if op == "and" else (ZERO, ONE)
    parts = [
        part if part.is_condition else compare("ne", part, 0) for part in flattened(op, operands)
    ]
    if deciding in parts:
        return deciding
    return joined(op, [part for part in dict.fromkeys(parts) if part is not neutral], neutral)


def _extreme(op: str, operands: tuple[Operand, ...]) -> Formula:
    parts = list(dict.fromkeys(flattened(op, operands)))
    numbers = [number_of(part) for part in parts if part.is_constant]
    if any(number != number for number in numbers):
        return const(math.nan)
    folded = [const(reduce(min if op == "min" else max, numbers))] if numbers else []
    return joined(op, folded + [part for part in parts if not part.is_constant], ZERO)


def apply(op: str, *operands: Operand) -> Formula:
    """Any operation but the leaves and `opaque`, by its name."""
    if op in _BY_NAME:
        return _BY_NAME[op](*operands)
    if op in COMPARISONS:
        return compare(op, *operands)
    if op in ("and", "or"):
        return _connect(op, operands)
    if op in ("min", "max"):
        return _extreme(op, operands)
    if op in LOG_TAILS:
        args = tuple(map(lift, operands))
        if not all(arg.is_constant for arg in args):
            return Formula(op, args)
        return const(float(LOG_TAILS[op](*(scalars.to_float(number_of(arg)) for arg in args))))
    (argument,) = map(lift, operands)
    if not argument.is_constant:
        return Formula(op, (argument,))
    if op == "missing":
        return const(argument.value != argument.value)
    number = number_of(argument)
    return const(number == 0 if op == "not" else scalars.unary(op, number))


_BY_NAME: dict[str, Callable[..., Formula]] = {
    "add": add,
    "mul": multiply,
    "pow": power,
    "if": where,
}


def exp(argument: Operand) -> Formula:
    """e to a power."""
    return apply("exp", argument)


def log(argument: Operand) -> Formula:
    """The natural logarithm."""
    return apply("log", argument)


def log1p(argument: Operand) -> Formula:
    """log(1 + argument), which keeps its digits near 0."""
    return apply("log1p", argument)


def lgamma(argument: Operand) -> Formula:
    """The logarithm of the absolute value of the gamma function."""
    return apply("lgamma", argument)


def rebuilt(node: Formula, args: tuple[Formula, ...]) -> Formula:
    """The same operation on other arguments."""
    if args == node.args:
        return node
    return opaque(node.value, *args) if node.op == "opaque" else apply(node.op, *args)


def unfolded(formula: Formula) -> Formula:
    """With an opaque function's `textbook` formula, which is equal but less accurate, for it."""
    calls = (node for node in walk(formula) if node.op == "opaque")
    equals = {n: unfolded(equal) for n in calls if (equal := n.value.textbook(*n.args))}
    return substitute(formula, equals) if equals else formula


def substitute(formula: Formula, replacements: Mapping[Formula, Operand]) -> Formula:
    """Replace variables, or any other nodes, all at once."""
    return transform(formula, replacing=replacements)


Step: TypeAlias = Callable[[Formula], Formula | None]


@overload
def transform(
    formulas: Formula, step: Step | None = None, replacing: Mapping[Formula, Operand] | None = None
) -> Formula: ...
@overload
def transform(
    formulas: Sequence[Formula],
    step: Step | None = None,
    replacing: Mapping[Formula, Operand] | None = None,
) -> tuple[Formula, ...]: ...
def transform(
    formulas: Formula | Sequence[Formula],
    step: Step | None = None,
    replacing: Mapping[Formula, Operand] | None = None,
) -> Formula | tuple[Formula, ...]:
    """A formula, or several that share nodes, with each node rewritten once, innermost first.

    A node is rebuilt on its new arguments, or looked up in `replacing`. Then `step` returns
    what stands for it, or None to keep it.
    """
    roots = (formulas,) if isinstance(formulas, Formula) else formulas
    done: dict[Formula, Formula] = {}
    for node in walk(*roots):
        args = tuple(done[arg] for arg in node.args)
        if replacing and node in replacing:
            new = lift(replacing[node])
        elif node.op in ("lt", "le") and any(arg.value != arg.value for arg in args):
            # An undefined value may sit in a branch that the replacement makes dead.
            new = ZERO
        else:
            new = rebuilt(node, args)
        done[node] = (step(new) or new) if step else new
    return done[formulas] if isinstance(formulas, Formula) else tuple(done[root] for root in roots)
