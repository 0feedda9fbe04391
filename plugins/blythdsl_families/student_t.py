"""Student's t law with `df` degrees of freedom, moved to `location` and stretched by `scale`."""

import math
from typing import Any

import numpy as np
import scipy

from blythdsl.formula import Formula, lgamma, log, log1p
from blythdsl.formula.special import Tails, student_tails
from blythdsl.numerics import log_student
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Parameter, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import as_given


def log_density(x: Formula, df: Formula, location: Formula, scale: Formula) -> Formula:
    z = (x - location) / scale
    constant = lgamma((df + 1) / 2) - lgamma(df / 2) - log(df * math.pi) / 2
    return constant - (df + 1) / 2 * log1p(z**2 / df) - log(scale)


def stable_log_density(x: Floats, df: Floats, location: Floats, scale: Floats) -> Any:
    return log_student((x - location) / scale, df) - np.log(scale)


def tails(t: Formula, df: Formula, location: Formula, scale: Formula) -> Tails:
    return student_tails((t - location) / scale, df)


def inverse_cdf(level: Floats, df: Floats, location: Floats, scale: Floats) -> Any:
    return location + scale * scipy.special.stdtrit(df, level)


STUDENT_T = Family(
    "StudentT",
    (Parameter("df", POSITIVE), Parameter("location"), Parameter("scale", POSITIVE, named=True)),
    REAL,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=as_given,
    stable=Stable(stable_log_density, grows_with=("df",)),
    tails=tails,
    inverse_cdf=inverse_cdf,
)
