"""The uniform law on the interval from `low` to `high`."""

from functools import partial
from typing import Any

from blythdsl.formula import Formula, Operand, add, apply, compare, log
from blythdsl.formula.special import Tails
from blythdsl.objects.domains import Domain, interval
from blythdsl.objects.families import Family, Parameter, Reduction, Requirement
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import Sample, by_one, same


def log_density(x: Formula, low: Formula, high: Formula) -> Formula:
    return -log(high - low)


def support(low: Formula, high: Formula) -> Domain:
    return interval(low, high, "[]")


def location_scale(low: Formula, high: Formula) -> tuple[Operand, Operand]:
    return (low + high) / 2, (high - low) / 2


def tails(t: Formula, low: Formula, high: Formula) -> Tails:
    return (t - low) / (high - low), (high - t) / (high - low)


def inverse_cdf(level: Floats, low: Floats, high: Floats) -> Any:
    return low + level * (high - low)


def sufficient(sample: Sample, low: Formula, high: Formula) -> Reduction | None:
    n = len(sample)
    if low.is_constant:
        return by_one("maximum", apply("max", *sample), _MAXIMUM(n=n, low=low, high=high), same, n)
    if high.is_constant:
        return by_one("minimum", apply("min", *sample), _MINIMUM(n=n, low=low, high=high), same, n)
    centre = (low + high) / 2
    if centre.is_constant:
        farthest = apply("max", *(abs(x - centre) for x in sample))
        law = _MAXIMUM(n=n, low=0, high=high - centre)
        return by_one("greatest distance", farthest, law, partial(add, centre), n)
    return None


def _ordered(low: Formula, high: Formula) -> Formula:
    return compare("lt", low, high)


def _extreme_support(n: Formula, low: Formula, high: Formula) -> Domain:
    return support(low, high)


def _log_maximum(x: Formula, n: Formula, low: Formula, high: Formula) -> Formula:
    return log(n) + (n - 1) * log(x - low) - n * log(high - low)


def _log_minimum(x: Formula, n: Formula, low: Formula, high: Formula) -> Formula:
    return log(n) + (n - 1) * log(high - x) - n * log(high - low)


def _near_high(n: Formula, low: Formula, high: Formula) -> tuple[Operand, Operand]:
    return high - (high - low) / (n + 1), (high - low) / (n + 1)


def _near_low(n: Formula, low: Formula, high: Formula) -> tuple[Operand, Operand]:
    return low + (high - low) / (n + 1), (high - low) / (n + 1)


_OF_SAMPLE = Parameter("n"), Parameter("low"), Parameter("high")
_MAXIMUM = Family(
    "UniformMaximum",
    _OF_SAMPLE,
    _extreme_support,
    _log_maximum,
    location_scale=_near_high,
    totals_one=True,
)
_MINIMUM = Family(
    "UniformMinimum",
    _OF_SAMPLE,
    _extreme_support,
    _log_minimum,
    location_scale=_near_low,
    totals_one=True,
)


UNIFORM = Family(
    "Uniform",
    (Parameter("low"), Parameter("high")),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
    requires=Requirement(_ordered, "low < high"),
)
