"""The exponential law, by its `rate =` or its `scale =`, which is its mean."""

from typing import Any

import numpy as np

from blythdsl.formula import Formula, Operand, log
from blythdsl.formula.special import Tails, exponential_tails
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Law, Parameter, Reduction
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import NONNEGATIVE, Sample, by_sum, reciprocal
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, rate: Formula) -> Formula:
    return log(rate) - rate * x


def location_scale(rate: Formula) -> tuple[Operand, Operand]:
    return 1 / rate, 1 / rate


def tails(t: Formula, rate: Formula) -> Tails:
    return exponential_tails(rate * t)


def inverse_cdf(level: Floats, rate: Floats) -> Any:
    return -np.log1p(-level) / rate


def sum_law(count: int, rate: Formula) -> Law:
    return GAMMA(shape=count, rate=rate)


def sufficient(sample: Sample, rate: Formula) -> Reduction:
    return by_sum(sample, sum_law(len(sample), rate))


EXPONENTIAL = Family(
    "Exponential",
    (
        Parameter("rate", POSITIVE, named=True),
        Parameter("scale", POSITIVE, named=True, instead_of="rate", convert=reciprocal),
    ),
    NONNEGATIVE,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
    sum_law=sum_law,
)
