"""The tails of the standard laws as formulas, and what analysis needs to know of them.

Each is the exponential of an operation of `LOG_TAILS`, so that it has a logarithm at any distance.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

from blythdsl.formula.build import apply, exp, lgamma, log, log1p, substitute
from blythdsl.formula.nodes import ONE, ZERO, Formula, Operand, add, const, lift
from blythdsl.formula.scalars import Scalar
from blythdsl.numerics.poisson_terms import LOG_ROOT_TWO_PI, STIRLING_FROM, log_gamma_sum

Tails: TypeAlias = tuple[Formula, Formula]
"""The chances of being at most a point, and of being above it."""

_HALF = Fraction(1, 2)
_OPPOSITE = {
    "log_gammainc": "log_gammaincc",
    "log_gammaincc": "log_gammainc",
    "log_betainc": "log_betaincc",
    "log_betaincc": "log_betainc",
}


def _tails(op: str, *args: Operand) -> Tails:
    return exp(apply(op, *args)), exp(_other(op, *args))


def _other(op: str, point: Operand, *shapes: Operand) -> Formula:
    if op in _OPPOSITE:
        return apply(_OPPOSITE[op], point, *shapes)
    return apply(op, apply("mul", -1, point), *shapes)


def other_tail(node: Formula) -> Formula:
    """log(1 - exp(node)), for a log tail."""
    return _other(node.op, *node.args)


def normal_tails(z: Operand) -> Tails:
    """Of the standard normal law: the chances below and above."""
    return _tails("log_ndtr", z)


def logistic_tails(z: Operand) -> Tails:
    """Of the standard logistic law: the chances below and above."""
    return _tails("log_expit", z)


def student_tails(z: Operand, df: Operand) -> Tails:
    """Of Student's t law: the chances below and above."""
    return _tails("log_stdtr", z, df)


def gamma_tails(x: Operand, shape: Operand) -> Tails:
    """Of the gamma law with rate 1: the chances below and above."""
    return _tails("log_gammainc", x, shape)


def beta_tails(x: Operand, a: Operand, b: Operand) -> Tails:
    """Of the beta law: the chances below and above."""
    return _tails("log_betainc", x, a, b)


def exponential_tails(x: Formula) -> Tails:
    """Of the exponential law with rate 1: the chances below and above."""
    return -apply("expm1", -x), exp(-x)


def log_gamma_ratio(above: Sequence[Formula], below: Sequence[Formula]) -> Formula:
    """The log of a ratio of products of gamma functions. Large constants cancel before rounding."""
    terms = [*((1, z) for z in above), *((-1, z) for z in below)]
    large = [
        (sign, z) for sign, z in terms if z.is_constant and STIRLING_FROM <= z.value < math.inf
    ]
    rest = (sign * lgamma(z) for sign, z in terms if (sign, z) not in large)
    return add(*rest, log_gamma_sum([(sign, z.value) for sign, z in large]) if large else 0)


def with_exact_gammas(formula: Formula, values: Mapping[Formula, Formula]) -> Formula:
    """`substitute`, with the terms +-lgamma(z) of a sum joined by `log_gamma_ratio`."""
    floats = {name: v.value for name, v in values.items() if isinstance(v.value, float)}
    exact = {**values, **{n: const(Fraction(v)) for n, v in floats.items() if math.isfinite(v)}}
    sides: dict[Scalar, list[Formula]] = {1: [], -1: []}
    rest = []
    for term in formula.args if formula.op == "add" else (formula,):
        sign, node = term.split_coefficient()
        if node.op == "lgamma" and sign in sides:
            sides[sign].append(substitute(node.args[0], exact))
        else:
            rest.append(term)
    return substitute(add(*rest), values) + log_gamma_ratio(sides[1], sides[-1])


def log_beta(a: Formula, b: Formula) -> Formula:
    return log_gamma_ratio([a, b], [exact_sum(a, b)])


def exact_sum(*terms: Operand) -> Formula:
    """A sum whose floats are not rounded, for the argument of a gamma function that cancels."""
    nodes = [lift(term) for term in terms]
    if all(node.is_constant and math.isfinite(node.value) for node in nodes):
        total = sum(Fraction(node.value) for node in nodes)
        return const(total) if total >= STIRLING_FROM else add(*nodes)
    return add(*nodes)


def _normal(z: Formula) -> Formula:
    return -(z**2) / 2 - LOG_ROOT_TWO_PI


def _logistic(z: Formula) -> Formula:
    return apply("log_expit", z) + apply("log_expit", -z)


def _student(z: Formula, df: Formula) -> Formula:
    return -(df + 1) / 2 * log1p(z**2 / df) - log(df) / 2 - log_beta(df / 2, ONE / 2)


def _gamma(x: Formula, a: Formula) -> Formula:
    return (a - 1) * log(x) - x - lgamma(a)


def _beta(x: Formula, a: Formula, b: Formula) -> Formula:
    return (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b)


class Far(NamedTuple):
    """While `small` falls to 0, a tail is exp(front) (1 + r(0) + r(0) r(1) + ...).

    Each `ratio` r(n) is of the order of `small`. All come from integrating by parts, as in DLMF
    7.12.1, 8.7.1, 8.11.2 and 8.17.9.
    """

    small: Formula
    front: Formula
    ratio: Callable[[int], Formula]


def _far_normal(z: Formula) -> Far:
    return Far(-1 / z, _normal(z) - log(-z), lambda n: -(2 * n + 1) / z**2)


def _far_logistic(z: Formula) -> Far:
    return Far(exp(z), z, lambda n: -exp(z))


def _far_student(z: Formula, df: Formula) -> Far:
    front = _student(z, df) + log1p(z**2 / df) - log(-z)
    return Far(-1 / z, front, lambda n: -(2 * n + 1) * df / ((df + 2 * n + 2) * z**2))


def _far_gamma_below(x: Formula, a: Formula) -> Far:
    return Far(x / (a + 1), a * log(x) - x - lgamma(a + 1), lambda n: x / (a + n + 1))


def _far_gamma_above(x: Formula, a: Formula) -> Far:
    return Far((a + 1) / x, _gamma(x, a), lambda n: (a - n - 1) / x)


def _far_beta(x: Formula, y: Formula, a: Formula, b: Formula) -> Far:
    front = a * log(x) + (b - 1) * log(y) - log(a) - log_beta(a, b)
    return Far((b + 1) / (a + 1) * x / y, front, lambda n: (b - n - 1) / (a + n + 1) * x / y)


Rises: TypeAlias = Sequence[tuple[Formula, Formula, Formula]]


def _about_zero(z: Formula, *shapes: Formula) -> Rises:
    return [(z, ZERO, ONE)]


def _gamma_rises(x: Formula, a: Formula) -> Rises:
    return [(x, a, (a + 1) ** _HALF), (a, x, (x + 1) ** _HALF)]


def _beta_rises(x: Formula, a: Formula, b: Formula) -> Rises:
    n, y = a + b, 1 - x
    return [
        (x, a / n, ((a + 1) * (b + 1) / (n + 2)) ** _HALF / (n + 2)),
        (a, b * x / y, (b * x + 1) ** _HALF / y),
        (b, a * y / x, (a * y + 1) ** _HALF / x),
        (a / n, x, (x * y / (n + 1)) ** _HALF),
    ]


class Standard(NamedTuple):
    """Functions of a log tail's arguments.

    `rises` gives triples of a quantity, its value in the middle of the law, and a width there.
    """

    log_density: Callable[..., Formula]
    far: Callable[..., Far]
    rises: Callable[..., Rises]
    direction: int = 1


def _far_beta_side(upper: bool, x: Formula, a: Formula, b: Formula) -> Far:
    return _far_beta(1 - x, x, b, a) if upper else _far_beta(x, 1 - x, a, b)


STANDARD = {
    "log_ndtr": Standard(_normal, _far_normal, _about_zero),
    "log_expit": Standard(_logistic, _far_logistic, _about_zero),
    "log_stdtr": Standard(_student, _far_student, _about_zero),
    "log_gammainc": Standard(_gamma, _far_gamma_below, _gamma_rises),
    "log_gammaincc": Standard(_gamma, _far_gamma_above, _gamma_rises, -1),
    "log_betainc": Standard(_beta, partial(_far_beta_side, False), _beta_rises),
    "log_betaincc": Standard(_beta, partial(_far_beta_side, True), _beta_rises, -1),
}


def slope_of_log_tail(node: Formula) -> Formula:
    """Its derivative in the point: the density over the tail."""
    standard = STANDARD[node.op]
    return standard.direction * exp(standard.log_density(*node.args) - node)
