"""Polynomials in one variable, and equations that can be solved in closed form.

An equation is solved by undoing its outermost operation while the variable occurs in one argument,
by the formulas for a line and a quadratic, or case by case over a kink or a jump.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from fractions import Fraction

from blythdsl.formula.build import apply, compare, log, substitute, where
from blythdsl.formula.elementary import ELEMENTARY
from blythdsl.formula.nodes import CONDITIONS, ONE, ZERO, Formula, add, multiply, walk
from blythdsl.formula.signs import is_always_positive

# Each doubles the cases. An equation with more is left to a search.
_MOST_BRANCHINGS = 3
_HALF = Fraction(1, 2)


def separated(node: Formula, x: Formula) -> tuple[list[Formula], list[Formula]]:
    """A node's arguments that depend on x, and the others."""
    return [a for a in node.args if a.depends_on(x)], [a for a in node.args if not a.depends_on(x)]


def calls_in(*formulas: Formula, along: Formula | None = None) -> list[Formula]:
    """The nodes that have no formula, inner ones first; or those that move `along` a variable."""
    calls = (node for node in walk(*formulas) if node.op == "opaque")
    return [call for call in calls if along is None or call.depends_on(along)]


def coefficients(node: Formula, x: Formula, degree: int) -> list[Formula] | None:
    """The coefficients, constant first, if the node is a polynomial in x of at most this degree."""
    if not node.depends_on(x):
        return [node]
    if node is x:
        return [ZERO, ONE]
    if node.op == "pow" and node.args[1].is_constant and node.args[1].value in range(2, degree + 1):
        args = [node.args[0]] * int(node.args[1].value)
    elif node.op in ("add", "mul"):
        args = list(node.args)
    else:
        return None
    parts = []
    for arg in args:
        if (part := coefficients(arg, x, degree)) is None:
            return None
        parts.append(part)
    if node.op == "add":
        return [add(*column) for column in itertools.zip_longest(*parts, fillvalue=ZERO)]
    return _product(parts) if sum(len(part) - 1 for part in parts) <= degree else None


def _product(polynomials: list[list[Formula]]) -> list[Formula]:
    result, *others = polynomials
    for other in others:
        columns: list[list[Formula]] = [[] for _ in range(len(result) + len(other) - 1)]
        for (i, left), (j, right) in itertools.product(enumerate(result), enumerate(other)):
            if left is not ZERO and right is not ZERO:
                columns[i + j].append(right if left is ONE else left * right)
        result = [column[0] if len(column) == 1 else add(*column) for column in columns]
    return result


def line_of(node: Formula, x: Formula) -> tuple[Formula, Formula, Formula] | None:
    """The slope, the root and the intercept, if the node is linear in x."""
    found = coefficients(node, x, 1)
    if not found or len(found) < 2 or found[1] is ZERO:
        return None
    intercept, slope = found
    return slope, -intercept / slope, intercept


def solutions(
    node: Formula, x: Formula, target: Formula = ZERO, branchings: int = _MOST_BRANCHINGS
) -> list[Formula] | None:
    """Places that include every isolated x where node = target; None if there is no closed form.

    A place may be spurious, or undefined for some values of the other variables.
    """
    if not node.depends_on(x) or (target is ZERO and is_always_positive(node)):
        return []
    if node is x:
        return [target]
    if node.op == "add" and (line := line_of(node - target, x)):
        return [line[1]]
    if (steps := _peeled(node, x, target)) is not None:
        return _union(solutions(inner, x, goal, branchings) for inner, goal in steps)
    if (polynomial := coefficients(node - target, x, 2)) is not None:
        return _quadratic_roots(*polynomial)
    return _by_branches(node, x, target, branchings) if branchings else None


def _union(groups: Iterable[list[Formula] | None]) -> list[Formula] | None:
    found: list[Formula] = []
    for group in groups:
        if group is None:
            return None
        found += [place for place in group if not place.is_constant or math.isfinite(place.value)]
    return list(dict.fromkeys(found))


def _peeled(node: Formula, x: Formula, target: Formula) -> list[tuple[Formula, Formula]] | None:
    """Simpler equations, from undoing the outermost operation."""
    op = node.op
    inner, others = separated(node, x)
    if op in ELEMENTARY and (inverse := ELEMENTARY[op].inverse):
        return [(inner[0], goal) for goal in inverse(target, apply)]
    if op in CONDITIONS:
        return []
    if op in ("min", "max", "if") or (op in ("mul", "erf") and target is ZERO):
        return [(arg, target) for arg in (node.args[1:] if op == "if" else inner)]
    if op == "pow":
        return _peeled_power(node, x, target)
    if len(inner) == 1 and op == "add":
        return [(inner[0], target - add(*others))]
    if len(inner) == 1 and op == "mul":
        return [(inner[0], target / multiply(*others))]
    if op == "mul" and (below := [arg.args[0] for arg in inner if arg.is_reciprocal]):
        above = [arg for arg in inner if not arg.is_reciprocal]
        return [(multiply(*others, *above) - target * multiply(*below), ZERO)]
    return None


def _peeled_power(
    node: Formula, x: Formula, target: Formula
) -> list[tuple[Formula, Formula]] | None:
    base, exponent = node.args
    if target is ZERO:
        return [(base, ZERO)]
    if not exponent.depends_on(x):
        size = abs(target) ** (1 / exponent)
        return [(base, size), (base, -size)]
    return None if base.depends_on(x) else [(exponent, log(target) / log(base))]


def _quadratic_roots(c: Formula, b: Formula = ZERO, a: Formula = ZERO) -> list[Formula] | None:
    """q / a and c / q, with q = -(b + sign(b) root) / 2, so that neither root cancels."""
    if a is ZERO:
        return _union([[-c / b]])
    root = (b * b - 4 * a * c) ** _HALF
    half_sum = -(b + where(compare("lt", b, 0), -root, root)) * _HALF
    # The vertex stands in for a double root that rounding has made complex.
    return _union([[half_sum / a, c / half_sum, -b / (2 * a)]])


def _branches(node: Formula) -> tuple[Formula | int, ...]:
    if node.is_condition:
        return (0, 1)
    if node.op == "abs":
        return (node.args[0], -node.args[0])
    if node.op == "sign":
        return (-1, 1)
    return {"if": node.args[1:], "min": node.args, "max": node.args}.get(node.op, ())


def _by_branches(
    node: Formula, x: Formula, target: Formula, branchings: int
) -> list[Formula] | None:
    forks = [part for part in walk(node) if part.depends_on(x) and _branches(part)]
    if not forks or len(_branches(forks[-1])) > 3:
        return None
    cases = (substitute(node, {forks[-1]: branch}) for branch in _branches(forks[-1]))
    return _union(solutions(case, x, target, branchings - 1) for case in cases)
