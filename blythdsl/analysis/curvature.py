"""How sharply a logarithm can bend downward, which limits how far it rises between two points.

A standard law's tail has no closed derivative in a shape, and in its point one that cancels. But it
is a Laplace transform over a normalising constant, and the logarithm of such a transform is convex
in all its arguments together. So the tail bends down no more than the constant bends up.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.solving import separated
from blythdsl.formula.build import apply, log, log1p
from blythdsl.formula.nodes import ONE, ZERO, Formula, add, const, multiply
from blythdsl.formula.signs import is_nonnegative

_Limits: TypeAlias = Sequence[tuple[Formula, Formula] | None]
"""For each argument of a log tail: the most size of its slope, and a weight for its downward
curvature. The weights are a diagonal matrix that is above the constant's Hessian."""


def _gamma_limits(point: Formula, shape: Formula) -> _Limits:
    """The slope in the shape is how far the tail moves the mean of log X. Since log X has a
    log-concave density, that is at most 1.32 standard deviations more than the point's distance."""
    in_point = 1 + (shape + 1) / point, 2 * shape / point**2
    return in_point, (abs(log(point / shape)) + 3 / shape + 1, 2 / shape + 1 / shape**2)


def _beta_limits(point: Formula, a: Formula, b: Formula) -> _Limits:
    """In the point it is no Laplace transform."""
    sides = (a, b, log(point)), (b, a, log1p(-point))
    return None, *((1 / s + log1p(t / s) - end, 1 / s + 1 / s**2) for s, t, end in sides)


_LIMITS: dict[str, Callable[..., _Limits]] = {
    "log_ndtr": lambda z: [(abs(z) + 1, ONE)],
    "log_expit": lambda z: [(ONE, const(0.25))],
    **dict.fromkeys(("log_gammainc", "log_gammaincc"), _gamma_limits),
    **dict.fromkeys(("log_betainc", "log_betaincc"), _beta_limits),
}


def least_curvature(
    formula: Formula, x: Formula, mixtures: Mapping[Formula, Sequence[Formula]]
) -> Formula | None:
    """A formula that the second derivative is not below, wherever the first one is smooth.

    `mixtures` has the logarithms of sums of nonnegative parts, with the logarithm of each part.
    """
    if not formula.depends_on(x):
        return ZERO
    moving, fixed = separated(formula, x)
    is_multiple = formula.op == "mul" and len(moving) == 1 and all(map(is_nonnegative, fixed))
    if formula.op == "add" or is_multiple or formula in mixtures:
        parts = mixtures.get(formula, moving)
        bends = [bend for part in parts if (bend := least_curvature(part, x, mixtures))]
        if len(bends) < len(parts):
            return None
        # A mixture's second derivative is a mean of its parts', plus the variance of their slopes.
        if formula in mixtures:
            return apply("min", *bends)
        return multiply(*fixed, *bends) if is_multiple else add(*bends)
    if formula.op in _LIMITS:
        return _of_tail(formula, x)
    slope = derivative(formula, x)
    return slope and derivative(slope, x)


def _of_tail(tail: Formula, x: Formula) -> Formula | None:
    total = ZERO
    for arg, limits in zip(tail.args, _LIMITS[tail.op](*tail.args), strict=True):
        if arg.depends_on(x):
            slope = derivative(arg, x)
            bend = slope and derivative(slope, x)
            if not (limits and slope and bend):
                return None
            total += limits[0] * abs(bend) + limits[1] * slope**2
    return -total
