"""The normal law, by its mean and its `sd =` or `var =`.

For correlated coordinates, give a list of means and `cov =`, a list of rows.
"""

from fractions import Fraction
from functools import partial
from typing import Any

import scipy

from blythdsl.formula import Formula, Operand, add, const, log
from blythdsl.formula.special import Tails, normal_tails
from blythdsl.measures import MULTINORMAL
from blythdsl.numerics import LOG_ROOT_TWO_PI
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Law, Parameter, Reduction, Statistic
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import Sample, by_one, root, same
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, mean: Formula, sd: Formula) -> Formula:
    return -(((x - mean) / sd) ** 2) / 2 - log(sd) - LOG_ROOT_TWO_PI


def location_scale(mean: Formula, sd: Formula) -> tuple[Operand, Operand]:
    return mean, sd


def tails(t: Formula, mean: Formula, sd: Formula) -> Tails:
    return normal_tails((t - mean) / sd)


def inverse_cdf(level: Floats, mean: Floats, sd: Floats) -> Any:
    return mean + sd * scipy.special.ndtri(level)


def sum_law(count: int, mean: Formula, sd: Formula) -> Law:
    return NORMAL(mean=count * mean, sd=root(const(count)) * sd)


def sufficient(sample: Sample, mean: Formula, sd: Formula) -> Reduction:
    n = len(sample)
    average = add(*sample) / n
    law = NORMAL(mean=mean, sd=sd / root(const(n)))
    if sd.is_constant or (n == 1 and not mean.is_constant):
        return by_one("mean", average, law, same, n)
    centre, df = (mean, n) if mean.is_constant else (average, n - 1)
    squares = add(*((x - centre) ** 2 for x in sample))
    spread = GAMMA(shape=Fraction(df, 2), rate=1 / (2 * sd**2))
    if mean.is_constant:
        return by_one("sum of squares", squares, spread, partial(_off_centre, mean, n), n)
    statistics = Statistic("mean", average, law), Statistic("sum of squares", squares, spread)
    return Reduction(statistics, partial(_two_apart, n))


def _off_centre(mean: Formula, n: int, squares: Formula) -> Formula:
    return mean + root(squares / n)


def _two_apart(n: int, mean: Formula, squares: Formula) -> tuple[Formula, ...]:
    return (mean - root(squares / 2), mean + root(squares / 2), *[mean] * (n - 2))


NORMAL = Family(
    "Normal",
    (
        Parameter("mean"),
        Parameter("sd", POSITIVE, named=True),
        Parameter("var", POSITIVE, named=True, instead_of="sd", convert=root),
    ),
    REAL,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    tails=tails,
    inverse_cdf=inverse_cdf,
    sufficient=sufficient,
    sum_law=sum_law,
    vectors=MULTINORMAL,
)
