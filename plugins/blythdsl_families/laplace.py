"""The double exponential law. Its mean distance from `location` is `scale`."""

from functools import partial
from typing import Any

import numpy as np

from blythdsl.formula import Formula, add, compare, exp, log, where
from blythdsl.formula.special import Tails
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Parameter, Reduction
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import Sample, as_given, by_one
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, location: Formula, scale: Formula) -> Formula:
    return -abs(x - location) / scale - log(2 * scale)


def tails(t: Formula, location: Formula, scale: Formula) -> Tails:
    z, left = (t - location) / scale, compare("lt", t, location)
    below, above = exp(z) / 2, exp(-z) / 2
    return where(left, below, 1 - above), where(left, 1 - below, above)


def inverse_cdf(level: Floats, location: Floats, scale: Floats) -> Any:
    return location + scale * np.where(level < 0.5, np.log(2 * level), -np.log(2 - 2 * level))


def sufficient(sample: Sample, location: Formula, scale: Formula) -> Reduction | None:
    if not location.is_constant:
        return None
    n = len(sample)
    distances = add(*(abs(x - location) for x in sample))
    law = GAMMA(shape=n, scale=scale)
    return by_one("sum of distances", distances, law, partial(_off_centre, location, n), n)


def _off_centre(location: Formula, n: int, distances: Formula) -> Formula:
    return location + distances / n


LAPLACE = Family(
    "Laplace",
    (Parameter("location"), Parameter("scale", POSITIVE, named=True)),
    REAL,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=as_given,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
)
