"""The Poisson law of a count with this mean."""

from typing import Any

from blythdsl.formula import Formula, Operand, lgamma, log
from blythdsl.formula.special import Tails, gamma_tails
from blythdsl.numerics import log_poisson
from blythdsl.objects.families import Family, Law, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import COUNTS, NONNEGATIVE, Sample, by_count, count_scale


def log_density(x: Formula, mean: Formula) -> Formula:
    return x * log(mean) - mean - lgamma(x + 1)


def location_scale(mean: Formula) -> tuple[Operand, Operand]:
    return mean, count_scale(mean)


def stable_log_density(x: Floats, mean: Floats) -> Any:
    return log_poisson(x, mean)


def tails(t: Formula, mean: Formula) -> Tails:
    """There are at most t arrivals if the next one comes after the time `mean`."""
    return gamma_tails(mean, t + 1)[::-1]


def sum_law(count: int, mean: Formula) -> Law:
    return POISSON(mean=count * mean)


def sufficient(sample: Sample, mean: Formula) -> Reduction:
    return by_count(sample, sum_law(len(sample), mean))


POISSON = Family(
    "Poisson",
    (Parameter("mean", NONNEGATIVE),),
    COUNTS,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("mean",)),
    tails=tails,
    sufficient=sufficient,
    sum_law=sum_law,
)
