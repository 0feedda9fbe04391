"""The law of a standard normal vector's squared length, whichever families are installed."""

from typing import Any

import scipy

from blythdsl.formula import Formula, lgamma, log
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Parameter
from blythdsl.objects.numbers import Floats


def _log_density(x: Formula, df: Formula) -> Formula:
    return df / 2 * log(x / 2) - log(x) - x / 2 - lgamma(df / 2)


def _location_scale(df: Formula) -> tuple[Formula, Formula]:
    return df, (2 * df) ** 0.5


def _inverse_cdf(level: Floats, df: Floats) -> Any:
    return 2 * scipy.special.gammaincinv(df / 2, level)


CHI_SQUARED = Family(
    "ChiSquared",
    (Parameter("df", POSITIVE),),
    POSITIVE,
    _log_density,
    totals_one=True,
    location_scale=_location_scale,
    inverse_cdf=_inverse_cdf,
)
