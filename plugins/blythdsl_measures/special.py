"""Special functions that the language has no operation for."""

from __future__ import annotations

from typing import Any

import scipy

from blythdsl.analysis import derivative
from blythdsl.formula import Formula, lgamma, substitute, var
from blythdsl.measures import normal_law
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.numbers import EPSILON, Estimate, as_float, as_items, is_list

_X = var("the argument")


def phi(context: Context, /, x: Any) -> Any:
    """The standard normal distribution function, element by element."""
    return context.call(normal_law(0, 1).field(context, "cdf"), x)


def digamma(context: Context, /, x: Any) -> Any:
    """The derivative of `lgamma`, element by element."""
    if is_list(x):
        return tuple(digamma(context, item) for item in as_items(x, "a list"))
    if isinstance(x, Formula) and x.variables and (slope := derivative(lgamma(_X), _X)):
        return substitute(slope, {_X: x})
    point = as_float(x, "the argument of `digamma`")
    if point <= 0 and not point % 1:
        return float("nan")
    value, bend = (float(scipy.special.polygamma(order, point)) for order in (0, 1))
    return Estimate(value, 4 * EPSILON * (abs(value) + 1 + abs(point * bend)), "floating point")


FUNCTIONS = (Function("Phi", phi, symbolic=True), Function("digamma", digamma, symbolic=True))
