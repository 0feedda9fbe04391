"""Normal laws, recognised by their formula and so under any name and any parameters.

A density on the whole line whose logarithm is a x^2 + b x + c is normal, with variance -1 / (2 a)
and mean -b / (2 a). The constant c is fixed by the total, which is declared or checked in use.
"""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache
from typing import Any

import scipy

from blythdsl.analysis.algebra import Algebra, TooLarge
from blythdsl.errors import ProgramError
from blythdsl.formula import ZERO, Formula, Operand, const, log, substitute, var
from blythdsl.formula.special import Tails, normal_tails
from blythdsl.numerics.poisson_terms import LOG_ROOT_TWO_PI
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Law, Parameter
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats

_X, _MEAN, _SD = var("the point"), var("mean"), var("sd")
_HALF = Fraction(1, 2)


def as_normal(law: Measure | None) -> Law | None:
    """The same law with the parameters `mean` and `sd`, if its formula proves it normal."""
    if not isinstance(law, Law) or not (form := _mean_and_sd(law.family)):
        return None
    if form == (_MEAN, _SD) and len(law.parameters) == 2:
        return law
    values = {var(name): value for name, value in law.parameters.items()}
    return normal_law(*(substitute(each, values) for each in form))


def normal_law(mean: Operand, sd: Operand) -> Law:
    """A normal law for a solver's own use, whichever families are installed."""
    return GAUSSIAN(mean=mean, sd=sd)


@lru_cache(maxsize=256)
def _mean_and_sd(family: Family) -> tuple[Formula, Formula] | None:
    own = [each for each in family.parameters if not each.instead_of]
    unknowns = {each.name: var(each.name) for each in own}
    try:
        if family.support_at(unknowns) != REAL:
            return None
        algebra = Algebra(Product([(unknowns[each.name], each.domain) for each in own]).box())
        powers = algebra.powers(family.log_density(_X, **unknowns), _X)
        if powers is None or not {2} <= powers.keys() <= {0, 1, 2}:
            return None
        variance = algebra.simplified(-1 / (2 * powers[Fraction(2)]))
        mean = algebra.simplified(powers.get(Fraction(1), ZERO) * variance)
        return mean, algebra.simplified(variance**_HALF)
    except (TooLarge, ProgramError):
        return None


def _log_density(x: Formula, mean: Formula, sd: Formula) -> Formula:
    return -(((x - mean) / sd) ** 2) / 2 - log(sd) - LOG_ROOT_TWO_PI


def _location_scale(mean: Formula, sd: Formula) -> tuple[Operand, Operand]:
    return mean, sd


def _tails(t: Formula, mean: Formula, sd: Formula) -> Tails:
    return normal_tails((t - mean) / sd)


def _inverse_cdf(level: Floats, mean: Floats, sd: Floats) -> Any:
    return mean + sd * scipy.special.ndtri(level)


def _sum_law(count: int, mean: Formula, sd: Formula) -> Law:
    return normal_law(count * mean, const(count) ** _HALF * sd)


GAUSSIAN = Family(
    "Normal",
    (Parameter("mean"), Parameter("sd", POSITIVE, named=True)),
    REAL,
    _log_density,
    totals_one=True,
    location_scale=_location_scale,
    tails=_tails,
    inverse_cdf=_inverse_cdf,
    sum_law=_sum_law,
)
"""The normal law as solvers know it. The family `Normal` adds what a program needs."""
