"""All the mass at `c`: a number, a label or a list."""

from blythdsl.formula import ZERO, Formula
from blythdsl.objects.domains import Domain, Finite
from blythdsl.objects.families import Family, Parameter, Reduction
from blythdsl_families._shared import Sample, by_one, same


def log_density(x: Formula, c: Formula) -> Formula:
    return ZERO


def support(c: Formula) -> Domain:
    return Finite((c,))


def sufficient(sample: Sample, c: Formula) -> Reduction:
    return by_one("value", sample[0], POINT(c=c), same, len(sample))


POINT = Family(
    "Point",
    (Parameter("c", may_be_label=True),),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    sufficient=sufficient,
)
