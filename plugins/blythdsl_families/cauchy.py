"""The Cauchy law. Its quartiles are location - scale and location + scale; it has no mean."""

import math
from typing import Any

import numpy as np

from blythdsl.formula import Formula, log
from blythdsl.formula.special import Tails, student_tails
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Law, Parameter
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import as_given


def log_density(x: Formula, location: Formula, scale: Formula) -> Formula:
    return -log(1 + ((x - location) / scale) ** 2) - log(scale) - math.log(math.pi)


def tails(t: Formula, location: Formula, scale: Formula) -> Tails:
    return student_tails((t - location) / scale, 1)


def inverse_cdf(level: Floats, location: Floats, scale: Floats) -> Any:
    tail = np.minimum(level, 1 - level)
    return location + scale * np.sign(level - 0.5) / np.tan(np.pi * tail)


def sum_law(count: int, location: Formula, scale: Formula) -> Law:
    return CAUCHY(location=count * location, scale=count * scale)


CAUCHY = Family(
    "Cauchy",
    (Parameter("location"), Parameter("scale", POSITIVE, named=True)),
    REAL,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=as_given,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sum_law=sum_law,
)
