"""Bounds on a formula over arrays of boxes.

A constant stands for its nearest float, as it does when the formula is evaluated, and as a box's
ends do. From there on every operation rounds outward.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from blythdsl.analysis import bounds
from blythdsl.analysis.bounds import ANYTHING, CONTINUOUS, Bounds
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.solving import calls_in
from blythdsl.formula.arrays import node_inputs, short_ratio
from blythdsl.formula.nodes import Formula
from blythdsl.formula.scalars import to_float
from blythdsl.numerics.outward import LARGEST, TINY

Boxes: TypeAlias = Mapping[str, tuple[Any, Any]]
"""Each variable's least and greatest values, as numbers or as arrays that broadcast together."""

_LABEL = replace(ANYTHING, regularity=bounds.VALUED)
_ANY_NUMBER = replace(ANYTHING, regularity=bounds.SMOOTH)
_ZERO, _ONE = Bounds.at(0.0), Bounds.at(1.0)


def enclose(formula: Formula, boxes: Boxes) -> Bounds:
    """Bounds on a formula over each of some boxes."""
    return enclosures([formula], boxes)[formula]


def enclosures(
    formulas: Sequence[Formula], boxes: Boxes, known: Mapping[Formula, Bounds] | None = None
) -> dict[Formula, Bounds]:
    """The bounds of each node, but for those that are `known` and the nodes beneath them.

    A variable with no box is any number. Nothing is known of an opaque function unless it
    defines `enclose`.
    """
    found = dict(known or {})
    stack = list(formulas)
    with np.errstate(all="ignore"):
        while stack:
            node = stack[-1]
            if node in found:
                stack.pop()
            elif waiting := [arg for arg in node_inputs(node) if arg not in found]:
                stack += waiting
            else:
                found[node] = _of_node(node, found, boxes)
    return found


def has_bounds(formula: Formula, along: Formula | None = None) -> bool:
    """Whether interval bounds know every function in it, or each that moves `along` a variable."""
    return all(call.value.has_bounds for call in calls_in(formula, along=along))


def _of_node(node: Formula, found: Mapping[Formula, Bounds], boxes: Boxes) -> Bounds:
    if node.is_constant:
        return _LABEL if isinstance(node.value, str) else _of_number(node.value)
    if node.op == "var":
        return Bounds.between(*boxes[node.value]) if node.value in boxes else _ANY_NUMBER
    if node.op == "mul":
        return _product(node, found)
    args = [found[arg] for arg in node.args]
    if node.op == "pow" and node.args[1].is_constant and node.args[1].value % 1 == 0:
        return bounds.whole_power(args[0], to_float(node.args[1].value))
    if node.op in bounds.OPERATIONS:
        return bounds.OPERATIONS[node.op](*args)
    return node.value.enclose(*args) if node.op == "opaque" and node.value.has_bounds else ANYTHING


def _of_number(number: Fraction | float) -> Bounds:
    nearest = to_float(number)
    if nearest or not number:
        return Bounds.at(nearest)
    tiny = replace(Bounds.between(0.0, TINY), nonzero=np.True_)
    return tiny if number > 0 else -tiny


def _product(node: Formula, found: Mapping[Formula, Bounds]) -> Bounds:
    """Divisors divide, so that x / 10 is 1 at 10; a false condition makes any product 0."""
    gates = [arg for arg in node.args if arg.is_condition]
    above = [found[arg] for arg in node.args if not (arg.is_condition or arg.is_reciprocal)]
    below = [found[arg.args[0]] for arg in node.args if arg.is_reciprocal]
    top, bottom = short_ratio(node) or (0, 0)
    if top:
        above[:1] = [Bounds.at(abs(top))] * (abs(top) != 1)
        below += [Bounds.at(bottom)] * (bottom != 1)
    result = reduce(bounds.divide, below, reduce(bounds.multiply, above or [_ONE]))
    for gate in gates:
        result = bounds.choice(found[gate], result, _ZERO)
    return -result if top < 0 else result


class CentredForm:
    """Tighter bounds, from the mean value theorem: f(X) lies in f(c) + f'(X) (X - c).

    The plain bounds overshoot by the width of a box wherever a variable occurs twice; these by
    its square. Each bound takes the centre c that is best for it (Baumann, BIT 28, 1988), which
    is an end of the box where the formula is monotone.
    """

    def __init__(self, formula: Formula, variables: Sequence[Formula]) -> None:
        self.formula = formula
        slopes = {x.value: derivative(formula, x) for x in variables if formula.depends_on(x)}
        self.slopes = {name: slope for name, slope in slopes.items() if slope is not None}
        if len(self.slopes) < len(slopes):
            self.slopes = {}

    def over(self, boxes: Boxes) -> tuple[Bounds, dict[str, Bounds]]:
        """The bounds of the formula, and those of its derivatives if it has any."""
        found = enclosures([self.formula, *self.slopes.values()], boxes)
        plain = found[self.formula]
        slopes = {name: found[slope] for name, slope in self.slopes.items()}
        if not slopes:
            return plain, slopes
        with np.errstate(all="ignore"):
            shape = np.broadcast_shapes(*(np.shape(end) for box in boxes.values() for end in box))
            centres = {name: _centres(boxes[name], slopes[name], shape) for name in slopes}
            centred = enclose(self.formula, {**boxes, **{n: (c, c) for n, c in centres.items()}})
            for name, centre in centres.items():
                offset = bounds.add(Bounds.between(*boxes[name]), Bounds.at(-centre))
                centred = bounds.add(centred, bounds.multiply(slopes[name], offset))
        valid = plain.regularity >= CONTINUOUS
        low = np.where(valid, np.maximum(plain.low, centred.low[0]), plain.low)
        high = np.where(valid, np.minimum(plain.high, centred.high[1]), plain.high)
        return replace(plain, low=low, high=high), slopes


def _centres(box: tuple[Any, Any], slope: Bounds, shape: tuple[int, ...]) -> Any:
    """For the lower bound and for the upper, the centre at which both ends give the same."""
    low, high = (np.broadcast_to(np.clip(end, -LARGEST, LARGEST), shape) for end in box)
    falling = np.where(slope.high <= 0, 1.0, np.maximum(-slope.low, 0) / (slope.high - slope.low))
    falling = np.where(slope.low >= 0, 0.0, np.nan_to_num(falling, nan=0.5))
    shares = np.array([np.broadcast_to(share, shape) for share in (falling, 1 - falling)])
    return np.clip((1 - shares) * low + shares * high, low, high)
