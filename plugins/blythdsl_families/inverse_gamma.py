"""The law of scale / g, where g is gamma with this shape and rate 1."""

import operator
from functools import partial
from typing import Any

import numpy as np
import scipy

from blythdsl.formula import Formula, Operand, add, lgamma, log
from blythdsl.formula.special import Tails, gamma_tails
from blythdsl.numerics import log_poisson
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import Sample, by_one, reciprocal, root
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, shape: Formula, scale: Formula) -> Formula:
    return shape * log(scale) - (shape + 1) * log(x) - scale / x - lgamma(shape)


def location_scale(shape: Formula, scale: Formula) -> tuple[Operand, Operand]:
    return scale / shape, scale / (shape * root(shape + 1))


def stable_log_density(x: Floats, shape: Floats, scale: Floats) -> Any:
    return log_poisson(shape + 1, scale / x) + np.log(shape * (shape + 1) / scale)


def tails(t: Formula, shape: Formula, scale: Formula) -> Tails:
    return gamma_tails(scale / t, shape)[::-1]


def inverse_cdf(level: Floats, shape: Floats, scale: Floats) -> Any:
    return scale / scipy.special.gammainccinv(shape, level)


def sufficient(sample: Sample, shape: Formula, scale: Formula) -> Reduction | None:
    if not shape.is_constant:
        return None
    n = len(sample)
    total = add(*map(reciprocal, sample))
    law = GAMMA(shape=n * shape, rate=scale)
    return by_one("sum of reciprocals", total, law, partial(operator.truediv, n), n)


INVERSE_GAMMA = Family(
    "InverseGamma",
    (Parameter("shape", POSITIVE), Parameter("scale", POSITIVE, named=True)),
    POSITIVE,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("shape",)),
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
)
