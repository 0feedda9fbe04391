"""Derivatives of formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis.bounds import ANYTHING, SPECIAL_ERROR, Bounds, select
from blythdsl.formula.build import apply, compare, log, opaque, unfolded, where
from blythdsl.formula.elementary import ELEMENTARY
from blythdsl.formula.nodes import ONE, ZERO, Formula, add, multiply, walk
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.special import STANDARD, slope_of_log_tail
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.outward import widened


@dataclass(frozen=True)
class Polygamma(Opaque):
    order: int
    name: str = "polygamma"
    is_cheap = True

    def __call__(self, values: Any) -> Any:
        import scipy.special

        return scipy.special.polygamma(self.order, values)

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula:
        return opaque(Polygamma(self.order + 1), *args) * slopes[0]

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        slope = abs(Polygamma(self.order + 1)(args[0]))
        return 8 * EPSILON * (abs(values) + (self.order == 0)) + np.where(
            errors[0], slope * errors[0], 0
        )

    def tail(self, point: float, side: int, x: Formula) -> Formula | None:
        sign, order = 1 if self.order % 2 else -1, self.order
        if point == 0:
            return sign * math.factorial(order) / x ** (order + 1)
        if point == math.inf:
            return sign * math.factorial(order - 1) / x**order if order else log(x)
        return None

    def enclose(self, argument: Bounds) -> Bounds:
        """On (0, inf) each order is monotone. Near digamma's zero only an absolute error holds."""
        ends = np.array(np.broadcast_arrays(argument.low, argument.high))
        below, above = widened(self(abs(ends)), error=SPECIAL_ERROR)
        slack = SPECIAL_ERROR * (self.order == 0)
        low, high = below.min(axis=0) - slack, above.max(axis=0) + slack
        found = Bounds(low, high, argument.regularity, self.order > 0)
        return select((argument.sign > 0) & (low <= high), found, ANYTHING)


def derivative(formula: Formula, variable: Formula) -> Formula | None:
    """The derivative away from jumps and kinks; None if the formula has no closed form."""
    slopes: dict[Formula, Formula] = {}
    formula = unfolded(formula)
    for node in walk(formula):
        if variable.value not in node.variables or node.is_step:
            slopes[node] = ZERO
        elif node.op == "log":
            slopes[node] = _relative_slope(node.args[0], slopes)
        elif node.op in STANDARD:
            if any(slopes[shape] is not ZERO for shape in node.args[1:]):
                return None
            slopes[node] = slope_of_log_tail(node) * slopes[node.args[0]]
        elif node.op != "opaque":
            slopes[node] = _slope(node, [slopes[arg] for arg in node.args])
        elif slope := node.value.slope(node.args, [slopes[arg] for arg in node.args]):
            slopes[node] = slope
        else:
            return None
    return slopes[formula]


def _relative_slope(node: Formula, slopes: dict[Formula, Formula]) -> Formula:
    """The slope of a logarithm, factor by factor, so that a constant zero factor cancels."""
    if node.op == "mul":
        return add(*(_relative_slope(arg, slopes) for arg in node.args))
    if node.op == "pow" and slopes[node.args[1]] is ZERO:
        return node.args[1] * _relative_slope(node.args[0], slopes)
    return slopes[node] / node if slopes[node] is not ZERO else ZERO


def _slope(node: Formula, slopes: list[Formula]) -> Formula:
    op, args = node.op, node.args
    if op == "var":
        return ONE
    if op == "add":
        return add(*slopes)
    if op == "mul":
        moving = (j for j, slope in enumerate(slopes) if slope is not ZERO)
        return add(*(multiply(*args[:j], slopes[j], *args[j + 1 :]) for j in moving))
    if op == "pow":
        base, exponent = args
        by_base = slopes[0] * exponent * base ** (exponent - 1)
        return by_base if slopes[1] is ZERO else by_base + slopes[1] * log(base) * node
    if op == "if":
        return where(args[0], slopes[1], slopes[2])
    if op in ("min", "max"):
        best, slope = args[0], slopes[0]
        for arg, other in zip(args[1:], slopes[1:], strict=True):
            slope = where(compare("lt" if op == "min" else "gt", arg, best), other, slope)
            best = apply(op, best, arg)
        return slope
    rule = ELEMENTARY[op].slope
    outer: Formula = rule(args[0], apply) if rule else opaque(Polygamma(0), *args)
    return outer * slopes[0]
