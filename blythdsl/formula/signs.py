"""Signs and whole values that a formula's form alone shows, and the powers that they simplify."""

from __future__ import annotations

from collections.abc import Set
from fractions import Fraction
from functools import partial
from weakref import WeakKeyDictionary

from blythdsl.formula.build import transform
from blythdsl.formula.nodes import CONDITIONS, Formula, walk

# A graph shares its parts, and a plain recursion would visit each once for every path to it.
_NONNEGATIVE: WeakKeyDictionary[Formula, bool] = WeakKeyDictionary()


def is_nonnegative(node: Formula) -> bool:
    """Whether the form alone shows that no value is below zero."""
    op, args = node.op, node.args
    if op == "const":
        return not isinstance(node.value, str) and bool(node.value >= 0)
    if op == "pow":
        exponent = args[1]
        return (exponent.is_constant and exponent.value % 2 != 1) or is_nonnegative(args[0])
    if op in ("add", "mul", "min", "if"):
        if (known := _NONNEGATIVE.get(node)) is None:
            known = _NONNEGATIVE[node] = all(map(is_nonnegative, args[op == "if" :]))
        return known
    if op == "max":
        return any(map(is_nonnegative, args))
    return op in CONDITIONS or op in ("abs", "exp")


def is_whole(node: Formula, whole: Set[str] = frozenset()) -> bool:
    """Whether the form alone shows that every value is an integer, as these variables are."""
    op, args = node.op, node.args
    if op == "const":
        return not isinstance(node.value, str) and node.value % 1 == 0
    if node.is_step or op == "var":
        return node.is_step or node.value in whole
    is_power = op == "pow" and args[1].is_constant and is_nonnegative(args[1])
    is_closed = is_power or op in ("add", "mul", "abs", "min", "max", "if")
    return is_closed and all(is_whole(arg, whole) for arg in args[op == "if" :])


def is_always_positive(node: Formula) -> bool:
    """Whether the form alone shows that no value is zero or below."""
    if node.op == "const":
        return is_nonnegative(node) and bool(node.value > 0)
    if node.op == "add":
        return is_nonnegative(node) and any(map(is_always_positive, node.args))
    if node.op in ("mul", "min"):
        return all(map(is_always_positive, node.args))
    if node.op == "max":
        return any(map(is_always_positive, node.args))
    return node.op == "exp" or (node.op in ("pow", "abs") and is_always_positive(node.args[0]))


def plain_powers(formula: Formula, *, defined: bool = False) -> Formula:
    """Without the kinks and poles that are none: |u|^2 is u^2, and (b^p)^q is b^(pq) for b >= 0.

    A base counts as nonnegative by its form. If the formula is known to be `defined` wherever it
    is used, so does the argument of a square root.
    """
    nested = (n.op == "pow" and n.args[0].op in ("pow", "abs") for n in walk(formula))
    return transform(formula, partial(_plain_power, defined=defined)) if any(nested) else formula


def _plain_power(node: Formula, defined: bool) -> Formula:
    if node.op != "pow":
        return node
    base, exponent = node.args
    even = exponent.is_constant and exponent.value % 2 == 0
    if base.op == "abs" and even:
        return _plain_power(base.args[0] ** exponent, defined)
    if base.op == "pow":
        inner, first = base.args
        rooted = defined and even and first.value == Fraction(1, 2)
        if rooted or is_nonnegative(inner):
            return _plain_power(inner ** (first * exponent), defined)
    return node
