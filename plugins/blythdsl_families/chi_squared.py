"""The chi-squared law with `df` degrees of freedom, which need not be whole."""

import math
from typing import Any

import numpy as np
import scipy

from blythdsl.formula import Formula, Operand, lgamma, log
from blythdsl.formula.special import Tails, gamma_tails
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Law, Parameter, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import NONNEGATIVE, root
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, df: Formula) -> Formula:
    return (df / 2 - 1) * log(x) - x / 2 - df / 2 * math.log(2) - lgamma(df / 2)


def location_scale(df: Formula) -> tuple[Operand, Operand]:
    return df, root(2 * df)


def stable_log_density(x: Floats, df: Floats) -> Any:
    assert GAMMA.stable
    return GAMMA.stable.log_density(x, df / 2, np.asarray(0.5))


def tails(t: Formula, df: Formula) -> Tails:
    return gamma_tails(t / 2, df / 2)


def inverse_cdf(level: Floats, df: Floats) -> Any:
    return 2 * scipy.special.gammaincinv(df / 2, level)


def sum_law(count: int, df: Formula) -> Law:
    return CHI_SQUARED(df=count * df)


CHI_SQUARED = Family(
    "ChiSquared",
    (Parameter("df", POSITIVE),),
    NONNEGATIVE,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("df",)),
    tails=tails,
    inverse_cdf=inverse_cdf,
    sum_law=sum_law,
)
