"""The logistic law, whose log-odds of lying below t are (t - location) / scale."""

from typing import Any

import scipy

from blythdsl.formula import Formula, Operand, exp, log, log1p
from blythdsl.formula.special import Tails, logistic_tails
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Parameter
from blythdsl.objects.numbers import Floats


def log_density(x: Formula, location: Formula, scale: Formula) -> Formula:
    # The density is even in z; on this side exp cannot overflow.
    z = abs(x - location) / scale
    return -z - 2 * log1p(exp(-z)) - log(scale)


def location_scale(location: Formula, scale: Formula) -> tuple[Operand, Operand]:
    return location, 2 * scale


def tails(t: Formula, location: Formula, scale: Formula) -> Tails:
    return logistic_tails((t - location) / scale)


def inverse_cdf(level: Floats, location: Floats, scale: Floats) -> Any:
    return location + scale * scipy.special.logit(level)


LOGISTIC = Family(
    "Logistic",
    (Parameter("location"), Parameter("scale", POSITIVE, named=True)),
    REAL,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
)
