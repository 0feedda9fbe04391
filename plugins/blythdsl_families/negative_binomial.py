"""The number of failures before success number `r`, in trials with chance `p` of success."""

from typing import Any

import numpy as np

from blythdsl.formula import Formula, Operand, lgamma, log, log1p
from blythdsl.formula.special import Tails, beta_tails
from blythdsl.numerics import log_binomial
from blythdsl.objects.domains import POSITIVE, interval
from blythdsl.objects.families import Family, Law, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import COUNTS, Sample, by_count, count_scale


def log_density(x: Formula, r: Formula, p: Formula) -> Formula:
    log_choices = lgamma(x + r) - lgamma(r) - lgamma(x + 1)
    return log_choices + r * log(p) + x * log1p(-p)


def location_scale(r: Formula, p: Formula) -> tuple[Operand, Operand]:
    return r * (1 - p) / p, count_scale(r * (1 - p) / p**2)


def stable_log_density(x: Floats, r: Floats, p: Floats) -> Any:
    return log_binomial(r, x, p, 1 - p) - np.log1p(x / r)


def tails(t: Formula, r: Formula, p: Formula) -> Tails:
    return beta_tails(p, r, t + 1)


def sum_law(count: int, r: Formula, p: Formula) -> Law:
    return NEGATIVE_BINOMIAL(r=count * r, p=p)


def sufficient(sample: Sample, r: Formula, p: Formula) -> Reduction | None:
    if not r.is_constant:
        return None
    return by_count(sample, sum_law(len(sample), r, p))


NEGATIVE_BINOMIAL = Family(
    "NegativeBinomial",
    (Parameter("r", POSITIVE), Parameter("p", interval(0, 1, "(]"))),
    COUNTS,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density),
    tails=tails,
    sufficient=sufficient,
    sum_law=sum_law,
)
