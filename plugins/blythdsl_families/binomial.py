"""The number of successes in `n` independent trials, each with chance `p`."""

from typing import Any

from blythdsl.formula import Formula, Operand, lgamma, log, log1p
from blythdsl.formula.special import Tails, beta_tails
from blythdsl.numerics import log_binomial
from blythdsl.objects.domains import Domain, integers
from blythdsl.objects.families import Family, Law, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import COUNTS, PROBABILITY, Sample, by_count, count_scale


def log_density(x: Formula, n: Formula, p: Formula) -> Formula:
    log_choices = lgamma(n + 1) - lgamma(x + 1) - lgamma(n - x + 1)
    return log_choices + x * log(p) + (n - x) * log1p(-p)


def support(n: Formula, p: Formula) -> Domain:
    return integers(0, n)


def location_scale(n: Formula, p: Formula) -> tuple[Operand, Operand]:
    return n * p, count_scale(n * p * (1 - p))


def stable_log_density(x: Floats, n: Floats, p: Floats) -> Any:
    return log_binomial(x, n - x, p, 1 - p)


def tails(t: Formula, n: Formula, p: Formula) -> Tails:
    """There are at most t successes if the next smallest of n uniform draws is above p."""
    return beta_tails(p, t + 1, n - t)[::-1]


def sum_law(count: int, n: Formula, p: Formula) -> Law:
    return BINOMIAL(n=count * n, p=p)


def sufficient(sample: Sample, n: Formula, p: Formula) -> Reduction | None:
    return by_count(sample, sum_law(len(sample), n, p), most=n) if n.is_constant else None


BINOMIAL = Family(
    "Binomial",
    (Parameter("n", COUNTS), Parameter("p", PROBABILITY)),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("n",)),
    tails=tails,
    sufficient=sufficient,
    sum_law=sum_law,
)
