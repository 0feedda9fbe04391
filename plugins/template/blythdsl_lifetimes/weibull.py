"""The Weibull law of a lifetime: the chance of outliving t is exp(-(t / scale)^shape)."""

from typing import Any

import numpy as np

from blythdsl.formula import Formula, log
from blythdsl.formula.special import Tails, exponential_tails
from blythdsl.objects.domains import POSITIVE, Domain
from blythdsl.objects.families import Family, Parameter
from blythdsl.objects.numbers import Floats


def log_density(x: Formula, shape: Formula, scale: Formula) -> Formula:
    return log(shape) - shape * log(scale) + (shape - 1) * log(x) - (x / scale) ** shape


def support(shape: Formula, scale: Formula) -> Domain:
    return POSITIVE


# The rest is optional: it buys speed, and accuracy far out in the tails.


def location_scale(shape: Formula, scale: Formula) -> tuple[Formula, Formula]:
    return scale, scale / shape


def tails(t: Formula, shape: Formula, scale: Formula) -> Tails:
    return exponential_tails((t / scale) ** shape)


def inverse_cdf(level: Floats, shape: Floats, scale: Floats) -> Any:
    return scale * (-np.log1p(-level)) ** (1 / shape)


WEIBULL = Family(
    "Weibull",
    (Parameter("shape", POSITIVE), Parameter("scale", POSITIVE, named=True)),
    support,
    log_density,
    help=__doc__,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
)
