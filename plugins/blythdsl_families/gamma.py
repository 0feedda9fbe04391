"""The gamma law, by its shape and its `rate =` or `scale =`. Its mean is shape / rate."""

from dataclasses import replace

from blythdsl.formula import Formula
from blythdsl.measures import GAMMA_BY_RATE
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Law, Parameter, Reduction
from blythdsl_families._shared import Sample, by_sum, reciprocal


def sum_law(count: int, shape: Formula, rate: Formula) -> Law:
    return GAMMA(shape=count * shape, rate=rate)


def sufficient(sample: Sample, shape: Formula, rate: Formula) -> Reduction | None:
    return by_sum(sample, sum_law(len(sample), shape, rate)) if shape.is_constant else None


GAMMA: Family = replace(
    GAMMA_BY_RATE,
    parameters=(
        *GAMMA_BY_RATE.parameters,
        Parameter("scale", POSITIVE, named=True, instead_of="rate", convert=reciprocal),
    ),
    help=__doc__,
    totals_one=True,
    sufficient=sufficient,
    sum_law=sum_law,
)
