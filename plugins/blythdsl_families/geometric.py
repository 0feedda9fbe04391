"""The number of failures before the first success, in trials with chance `p` of success."""

from blythdsl.formula import Formula, Operand, log, log1p
from blythdsl.formula.special import Tails, exponential_tails
from blythdsl.objects.domains import interval
from blythdsl.objects.families import Family, Law, Parameter, Reduction
from blythdsl_families._shared import COUNTS, Sample, by_count, count_scale
from blythdsl_families.negative_binomial import NEGATIVE_BINOMIAL


def log_density(x: Formula, p: Formula) -> Formula:
    return log(p) + x * log1p(-p)


def location_scale(p: Formula) -> tuple[Operand, Operand]:
    return (1 - p) / p, count_scale((1 - p) / p**2)


def tails(t: Formula, p: Formula) -> Tails:
    return exponential_tails(-(t + 1) * log1p(-p))


def sum_law(count: int, p: Formula) -> Law:
    return NEGATIVE_BINOMIAL(r=count, p=p)


def sufficient(sample: Sample, p: Formula) -> Reduction:
    return by_count(sample, sum_law(len(sample), p))


GEOMETRIC = Family(
    "Geometric",
    (Parameter("p", interval(0, 1, "(]")),),
    COUNTS,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    sufficient=sufficient,
    sum_law=sum_law,
)
