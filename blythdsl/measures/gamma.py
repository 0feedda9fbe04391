"""The gamma law, for a solver's own use whichever families are installed."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import scipy

from blythdsl.formula import Formula, Operand, lgamma, log
from blythdsl.formula.special import Tails, gamma_tails
from blythdsl.numerics.poisson_terms import log_poisson
from blythdsl.objects.domains import POSITIVE, interval
from blythdsl.objects.families import Family, Law, Parameter, Stable
from blythdsl.objects.numbers import Floats


def _log_density(x: Formula, shape: Formula, rate: Formula) -> Formula:
    return shape * log(rate) + (shape - 1) * log(x) - rate * x - lgamma(shape)


def _location_scale(shape: Formula, rate: Formula) -> tuple[Operand, Operand]:
    return shape / rate, shape ** Fraction(1, 2) / rate


def _stable_log_density(x: Floats, shape: Floats, rate: Floats) -> Any:
    from_one = log_poisson(shape - 1, rate * x)
    below_one = scipy.special.xlogy(shape - 1, rate * x) - rate * x - scipy.special.gammaln(shape)
    return np.log(rate) + np.where(shape < 1, below_one, from_one)


def _tails(t: Formula, shape: Formula, rate: Formula) -> Tails:
    return gamma_tails(rate * t, shape)


def _inverse_cdf(level: Floats, shape: Floats, rate: Floats) -> Any:
    return scipy.special.gammaincinv(shape, level) / rate


def _sum_law(count: int, shape: Formula, rate: Formula) -> Law:
    return GAMMA_BY_RATE(shape=count * shape, rate=rate)


GAMMA_BY_RATE = Family(
    "Gamma",
    (Parameter("shape", POSITIVE), Parameter("rate", POSITIVE, named=True)),
    interval(0, math.inf, "[)"),
    _log_density,
    totals_one=True,
    location_scale=_location_scale,
    stable=Stable(_stable_log_density, grows_with=("shape",)),
    tails=_tails,
    inverse_cdf=_inverse_cdf,
    sum_law=_sum_law,
)
"""The gamma law as solvers know it. The family `Gamma` adds what a program needs."""
