"""The parts of a formula that can tower over their surroundings, and so hide between nodes.

A polynomial, a logarithm or a step cannot: it is tame. An exponential, a reciprocal or a high power
is steep.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache

from blythdsl.analysis.intervals import has_bounds
from blythdsl.analysis.solving import coefficients, separated, solutions
from blythdsl.formula.build import log, substitute, var
from blythdsl.formula.elementary import BOUNDED, STAIRCASES, WAVES
from blythdsl.formula.nodes import CONDITIONS, ZERO, Formula, add, multiply, walk
from blythdsl.formula.scalars import to_float
from blythdsl.formula.scaling import log_terms
from blythdsl.formula.signs import is_nonnegative
from blythdsl.numerics.log_tails import LOG_TAILS

# A 21-point rule is exact for a polynomial of a few times this degree.
_TAME_POWER = 8
_LOG = var("the logarithm")
# The sign that makes each function concave.
_CONCAVE = {"abs": -1, "log_ndtr": 1, "log_expit": 1}
_LEVEL_OPS = CONDITIONS | BOUNDED | {"log", "log1p", *LOG_TAILS}


def is_rough(node: Formula, x: Formula) -> bool:
    """Whether the node's own operation oscillates, or has endless jumps."""
    if node.op == "pow" and node.args[1].depends_on(x):
        return node.args[0].is_constant and node.args[0].value < 0
    return (node.op in WAVES or node.op in STAIRCASES) and node.depends_on(x)


def is_steep(node: Formula, x: Formula, *, simple_poles: bool = True) -> bool:
    """A low power of 1 / (x - c) is monotone on each side of a cut, so it may be left out."""
    if not node.depends_on(x) or node.op in _LEVEL_OPS:
        return False
    if node.op == "opaque":
        return node.value.log is not None
    if node.op == "pow" and not simple_poles and _is_line(node.args[0], x):
        return not (node.args[1].is_constant and abs(node.args[1].value) <= _TAME_POWER)
    if node.op in ("exp", "expm1") or (node.op == "pow" and not _is_tame_power(node)):
        return True
    return any(is_steep(arg, x, simple_poles=simple_poles) for arg in node.args)


def _is_tame_power(node: Formula) -> bool:
    if node.op != "pow" or not node.args[1].is_constant:
        return False
    return bool(0 < node.args[1].value <= _TAME_POWER)


def steep_logs(formula: Formula, x: Formula) -> tuple[Formula, ...]:
    """The terms of the logarithm of the steep factors, where they move and can be bounded."""
    pieces = formula.args if formula.op == "mul" else (formula,)
    terms = (t for p in pieces if is_steep(p, x) for t in log_terms(_uncancelled(p, x))[0])
    parts = (part for term in terms for part in _addends(term))
    return tuple(part for part in parts if part.depends_on(x) and has_bounds(part, x))


def _uncancelled(formula: Formula, x: Formula) -> Formula:
    """With |a| + |b| for a + b, since bounds on a difference are never tight."""

    @cache
    def size(node: Formula) -> Formula:
        if node.op in ("add", "mul", "abs") and is_steep(node, x):
            return (add if node.op == "add" else multiply)(*map(size, node.args))
        if _is_tame_power(node) and is_steep(node, x):
            return size(node.args[0]) ** node.args[1]
        return node if is_nonnegative(node) else abs(node)

    return size(formula)


def without_cancelled_squares(formulas: Sequence[Formula], x: Formula) -> list[Formula]:
    """With (x - a)^2 - (x - b)^2, the log of a normal likelihood ratio, written as a line."""
    lines = {}
    for node in walk(*formulas):
        found = coefficients(node, x, 2) if node.op == "add" and node.depends_on(x) else None
        if found and found[2:] == [ZERO]:
            lines[node] = found[0] + found[1] * x
    return [substitute(formula, lines) for formula in formulas] if lines else list(formulas)


def _addends(term: Formula) -> Iterator[Formula]:
    if term.op == "add":
        for arg in term.args:
            yield from _addends(arg)
    elif term.op == "mul" and len(term.args) == 2 and term.args[0].is_constant:
        yield from (term.args[0] * part for part in _addends(term.args[1]))
    else:
        yield term


def has_one_mode(terms: Sequence[Formula], x: Formula) -> bool:
    """Whether the form shows that a sum has one peak at most, so that the nodes lead to it.

    That holds for a quadratic, and for two of x and the logarithms of lines: the normal, beta and
    gamma kernels. It holds for a quadratic in log(x) and one power of x, whose second derivative
    in log(x) is monotone: the inverse gamma and lognormal kernels. And it holds if the sum is
    concave, as a normal kernel is beside a Cauchy or logistic one that is not much narrower.
    """
    if sum(_most_curvature(term, x) for term in terms) < 0:
        return True
    shapes = {_shape(term, x) for term in terms}
    if all(coefficients(shape, x, 2) is not None for shape in shapes):
        return True
    shapes = {x if coefficients(shape, x, 1) else shape for shape in shapes}
    logs = {s for s in shapes if s.op in ("log", "log1p") and _is_line(s.args[0], x)}
    if len(shapes) <= 2 and shapes <= logs | {x}:
        return True
    in_logs = {shape: substitute(shape, {log(x): _LOG}) for shape in shapes}
    powers = [s for s, u in in_logs.items() if u.depends_on(x) or coefficients(u, _LOG, 2) is None]
    return len(powers) <= 1 and all(
        s is x or (s.op == "pow" and s.args[0] is x and not s.args[1].depends_on(x)) for s in powers
    )


def _most_curvature(term: Formula, x: Formula) -> float:
    """A number that the second derivative is nowhere above; infinite if the form shows none."""
    if found := coefficients(term, x, 2):
        square = [*found, ZERO, ZERO][2]
        return 2 * to_float(square.value) if square.is_constant else math.inf
    factor, shape = term.split_coefficient()
    if shape.op in _CONCAVE and coefficients(shape.args[0], x, 1):
        return 0.0 if factor * _CONCAVE[shape.op] > 0 else math.inf
    if shape.op in ("log", "log1p") and factor < 0:
        # For c > 0, the second derivative of log(c + a (x - m)^2) is at least -a / 4c.
        inner = shape.args[0] + (shape.op == "log1p")
        if inner.op == "add" and len(inner.args) == 2 and inner.args[1].is_constant:
            bowl, floor = inner.args[0], to_float(inner.args[1].value)
            power = bowl.split_coefficient()[1]
            if floor > 0 and power.op == "pow" and power.args[1].value == 2:
                bend = _most_curvature(bowl, x)
                return -to_float(factor) * bend / (8 * floor) if bend > 0 else math.inf
    return math.inf


def _shape(term: Formula, x: Formula) -> Formula:
    """Without its coefficient."""
    moving = separated(term, x)[0]
    if term is log(abs(x)):
        return log(x)
    return _shape(moving[0], x) if term.op == "mul" and len(moving) == 1 else term


def _is_line(node: Formula, x: Formula) -> bool:
    return coefficients(node.args[0] if node.op == "abs" else node, x, 1) is not None


def steep_terms(formulas: Sequence[Formula], x: Formula) -> list[Formula]:
    terms = (arg for node in walk(*formulas) if node.op in ("add", "max") for arg in node.args)
    return [term for term in dict.fromkeys(terms) if is_steep(term, x)]


def bump_centres(formulas: Sequence[Formula], x: Formula) -> list[Formula]:
    """What is 0 at the peak of a steep term of a sum: the bases of its even powers."""
    powers = filter(_is_tame_power, walk(*steep_terms(formulas, x)))
    return [n.args[0] for n in powers if n.args[1].value % 2 == 0 and n.depends_on(x)]


def unsolved_bumps(formulas: Sequence[Formula], x: Formula) -> list[tuple[Formula, ...]]:
    """The logarithms of the steep terms of sums, but for those whose peaks have a closed form."""
    bumps = dict.fromkeys(steep_logs(term, x) for term in steep_terms(formulas, x))
    return [
        logs
        for logs in bumps
        if not all(coefficients(term, x, 2) for term in logs)
        and not (len(logs) == 1 and _is_chain(logs[0], x) and turning_points(logs, x) is not None)
    ]


def turning_points(terms: Sequence[Formula], x: Formula) -> list[Formula] | None:
    """Places between which each power, size and log is monotone, if all have a closed form."""
    places: list[Formula] = []
    for node in walk(*terms):
        if is_rough(node, x):
            return None
        if node.op in ("pow", "abs", "log") and node.args[0].depends_on(x):
            found = solutions(node.args[0], x, branchings=0)
            if found is None:
                return None
            places += found
    return list(dict.fromkeys(places))


def _is_chain(node: Formula, x: Formula) -> bool:
    """Whether x occurs once."""
    moving = separated(node, x)[0]
    return node is x or (len(moving) == 1 and node.op != "lgamma" and _is_chain(moving[0], x))
