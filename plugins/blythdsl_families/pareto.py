"""The Pareto law on [scale, inf): the chance of exceeding t is (scale / t)^shape."""

import math
from functools import partial
from typing import Any

import numpy as np

from blythdsl.formula import Formula, Operand, add, apply, exp, log, log1p
from blythdsl.formula.special import Tails, exponential_tails
from blythdsl.objects.domains import POSITIVE, Domain, interval
from blythdsl.objects.families import Family, Parameter, Reduction, Statistic
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import Sample, by_one, same
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, shape: Formula, scale: Formula) -> Formula:
    return log(shape) - log(scale) - (shape + 1) * log(x / scale)


def support(shape: Formula, scale: Formula) -> Domain:
    return interval(scale, math.inf, "[)")


def location_scale(shape: Formula, scale: Formula) -> tuple[Operand, Operand]:
    return scale + scale / shape, scale / shape


def tails(t: Formula, shape: Formula, scale: Formula) -> Tails:
    return exponential_tails(shape * log1p((t - scale) / scale))


def inverse_cdf(level: Floats, shape: Floats, scale: Floats) -> Any:
    return scale * np.exp(-np.log1p(-level) / shape)


def sufficient(sample: Sample, shape: Formula, scale: Formula) -> Reduction:
    n = len(sample)
    least = Statistic("minimum", apply("min", *sample), PARETO(shape=n * shape, scale=scale))
    if scale.is_constant:
        return Reduction((_log_ratios(sample, scale, n, shape),), partial(_one_above, n, scale))
    if shape.is_constant or n == 1:
        return by_one(least.name, least.formula, least.law, same, n)
    return Reduction(
        (least, _log_ratios(sample, least.formula, n - 1, shape)), partial(_one_above, n)
    )


def _log_ratios(sample: Sample, floor: Formula, free: int, shape: Formula) -> Statistic:
    total = add(*(log(x / floor) for x in sample))
    return Statistic("sum of log ratios", total, GAMMA(shape=free, rate=shape))


def _one_above(n: int, floor: Formula, log_ratios: Formula) -> tuple[Formula, ...]:
    return (floor * exp(log_ratios), *[floor] * (n - 1))


PARETO = Family(
    "Pareto",
    (Parameter("shape", POSITIVE), Parameter("scale", POSITIVE, named=True)),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
)
