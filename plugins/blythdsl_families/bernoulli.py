"""One trial: 1 with chance `p`, and otherwise 0."""

from blythdsl.formula import ONE, Formula, log, log1p
from blythdsl.formula.special import Tails
from blythdsl.objects.domains import integers
from blythdsl.objects.families import Family, Law, Parameter, Reduction
from blythdsl_families._shared import PROBABILITY, Sample, by_count
from blythdsl_families.binomial import BINOMIAL


def log_density(x: Formula, p: Formula) -> Formula:
    return x * log(p) + (1 - x) * log1p(-p)


def tails(t: Formula, p: Formula) -> Tails:
    return 1 - p, p


def sum_law(count: int, p: Formula) -> Law:
    return BINOMIAL(n=count, p=p)


def sufficient(sample: Sample, p: Formula) -> Reduction:
    return by_count(sample, sum_law(len(sample), p), most=ONE)


BERNOULLI = Family(
    "Bernoulli",
    (Parameter("p", PROBABILITY),),
    integers(0, 1),
    log_density,
    help=__doc__,
    totals_one=True,
    tails=tails,
    sufficient=sufficient,
    sum_law=sum_law,
)
