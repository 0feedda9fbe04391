"""A backend. It answers the integrals that it knows, and declines the rest."""

import math
from dataclasses import replace

import numpy as np

from blythdsl.formula import ONE, Formula
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.families import Law
from blythdsl.objects.integrals import Integrals, Integration
from blythdsl.objects.numbers import EPSILON, as_float
from blythdsl_lifetimes.weibull import WEIBULL

_LARGEST_LOG = 700


def weibull_moments(context: Context, problem: Integration) -> Integrals | Declined:
    """E[x^r] is scale^r Gamma(1 + r / shape), for r >= 0."""
    law = problem.measure
    if not (isinstance(law, Law) and law.belongs_to(WEIBULL)):
        return Declined("the measure is not a Weibull law")
    (x,) = law.coordinates
    orders = [r for factor in problem.factors if (r := _order(factor, x)) is not None]
    if problem.given is not None or problem.values or len(orders) < len(problem.factors):
        return Declined("only plain powers of x have a closed form")
    shape, scale = (as_float(law.parameters[name], name) for name in ("shape", "scale"))
    terms = np.array([[r * math.log(scale), math.lgamma(1 + r / shape)] for r in orders])
    sizes = np.abs(terms).sum(axis=1, keepdims=True)
    if sizes.max() > _LARGEST_LOG:
        return Declined("the moments are too large or too small for this formula")
    values = np.exp(terms.sum(axis=1, keepdims=True))
    errors = 8 * EPSILON * (1 + np.array(orders)[:, None] + sizes) * values
    blank = Integrals.zeros(len(orders), 1, method="Weibull moments")
    return replace(blank, log_scale=np.zeros(1), values=values, errors=errors, sizes=values)


def _order(factor: Formula, x: Formula) -> float | None:
    """r, if the factor is x^r with r >= 0."""
    if factor in (ONE, x):
        return float(factor is x)
    if factor.op == "pow" and factor.args[0] is x and factor.args[1].is_constant:
        order = float(factor.args[1].value)
        return order if order >= 0 else None
    return None
