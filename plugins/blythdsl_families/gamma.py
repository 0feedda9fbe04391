"""The gamma law, by its shape and its `rate =` or `scale =`. Its mean is shape / rate."""

from typing import Any

import numpy as np
import scipy

from blythdsl.formula import Formula, Operand, lgamma, log
from blythdsl.formula.special import Tails, gamma_tails
from blythdsl.numerics import log_poisson
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Law, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import NONNEGATIVE, Sample, by_sum, reciprocal, root


def log_density(x: Formula, shape: Formula, rate: Formula) -> Formula:
    return shape * log(rate) + (shape - 1) * log(x) - rate * x - lgamma(shape)


def location_scale(shape: Formula, rate: Formula) -> tuple[Operand, Operand]:
    return shape / rate, root(shape) / rate


def stable_log_density(x: Floats, shape: Floats, rate: Floats) -> Any:
    from_one = log_poisson(shape - 1, rate * x)
    below_one = scipy.special.xlogy(shape - 1, rate * x) - rate * x - scipy.special.gammaln(shape)
    return np.log(rate) + np.where(shape < 1, below_one, from_one)


def tails(t: Formula, shape: Formula, rate: Formula) -> Tails:
    return gamma_tails(rate * t, shape)


def inverse_cdf(level: Floats, shape: Floats, rate: Floats) -> Any:
    return scipy.special.gammaincinv(shape, level) / rate


def sum_law(count: int, shape: Formula, rate: Formula) -> Law:
    return GAMMA(shape=count * shape, rate=rate)


def sufficient(sample: Sample, shape: Formula, rate: Formula) -> Reduction | None:
    return by_sum(sample, sum_law(len(sample), shape, rate)) if shape.is_constant else None


GAMMA = Family(
    "Gamma",
    (
        Parameter("shape", POSITIVE),
        Parameter("rate", POSITIVE, named=True),
        Parameter("scale", POSITIVE, named=True, instead_of="rate", convert=reciprocal),
    ),
    NONNEGATIVE,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("shape",)),
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
    sum_law=sum_law,
)
