"""The functionals that every distribution has: each one's value, and its terms in a set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, Scalar, apply, compare, const, multiply, term
from blythdsl.objects import stand_in
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution, Functional
from blythdsl.objects.numbers import EPSILON, Estimate, Floats, as_items, is_list
from blythdsl.sets import Central, Quantile, TailMean, Unknown, define_functional
from blythdsl.tables import Table

Given: TypeAlias = Formula | None
Event: TypeAlias = Floats | None

# A variance that cancels to this share of its terms is a constant's: the rounding of its mean.
_CANCELLED = 1e-6


def _means(context: Context, d: Distribution, given: Given, *formulas: Formula) -> Estimate:
    found: Estimate = d.expect(context, formulas, given)
    return found


def _centred(formula: Formula, mean: Estimate) -> tuple[Formula, Fraction]:
    """A quantity less its mean, and the unit that this is in.

    The unit is a power of 2 near its size, if its fourth power could leave the range of floats.
    The mean's error shows that size where the mean itself is 0.
    """
    size = max(abs(mean.value), mean.error / EPSILON)
    extreme = 1e-290 < size < 1e-60 or 1e60 < size < math.inf
    unit = Fraction(2) ** (math.frexp(size)[1] - 1) if extreme else Fraction(1)
    return formula / unit - mean.value / float(unit), unit


def _without_mean(formula: Formula, mean: Estimate) -> Estimate:
    return replace(mean, value=math.nan, reason=f"the mean of `{formula}` is {const(mean.value)}")


def _central(
    context: Context, d: Distribution, given: Given, x: Formula, order: int
) -> list[Estimate]:
    """The central moments from the second up to `order`.

    They are taken about the computed mean, so an offset costs no digits, and then moved by what
    that mean was short of the true one.
    """
    mean = _means(context, d, given, x)[0]
    if not math.isfinite(mean.floats()):
        beyond = _without_mean(x, mean)
        return [replace(beyond, value=abs(mean.value)), *[beyond] * (order - 2)]
    gap, unit = _centred(x, mean)
    found = _means(context, d, given, *(gap**k for k in range(1, order + 1)))
    about: list[Any] = [1, *(found[k] for k in range(order))]
    moments = about[2:]
    for k in range(2, order + 1):
        for j in range(k if _is_finite(about[k]) else 0):
            moments[k - 2] += math.comb(k, j) * about[j] * (-about[1]) ** (k - j)
    variance = moments[0]
    if not variance.extended and variance.value <= min(variance.error, _CANCELLED * about[2].value):
        moments[0] = replace(variance, value=0.0) if _is_finite(variance) else variance
    return moments if unit == 1 else [each * unit**k for k, each in enumerate(moments, 2)]


def _is_finite(number: Estimate) -> bool:
    return math.isfinite(stand_in(number))


def _clipped(found: Estimate, low: float, high: float) -> Estimate:
    outside = np.any((found.value < low) | (found.value > high))
    if not outside:
        return found
    if is_list(found):
        return Estimate.listed([_clipped(item, low, high) for item in as_items(found, "a list")])
    return replace(found, value=float(np.clip(found.value, low, high)))


def _scaled(moment: Estimate, variances: Sequence[tuple[Formula, Estimate]]) -> Estimate:
    """A moment over the square root of each variance."""
    for formula, variance in variances:
        if not 0 < stand_in(variance) < math.inf:
            reason = f"the variance of `{formula}` is {const(variance.value)}"
            return replace(variance, value=math.nan, error=0.0, reason=reason)
        moment /= variance ** Fraction(1, 2)
    return moment


def expectation(context: Context, d: Distribution, bracket: Bracket) -> Any:
    """The expectation: `d.E[f]`, or `d.E[f | event]`. Several expressions give a list."""
    if isinstance(d, Unknown):
        return d.means(context, bracket)
    return bracket.shaped(d.expect(context, bracket.formulas(), bracket.given))


def probability(context: Context, d: Distribution, bracket: Bracket) -> Any:
    """The probability of an event: `d.P[x > 0]`, or `d.P[x > 1 | x > 0]`."""
    # In a set any row may gain weight, so every row counts.
    whole = d.base if isinstance(d, Unknown) else d
    whole = Table(whole.frame) if isinstance(whole, Table) and whole is not d else whole
    for event in bracket.formulas():
        if event.is_condition or event.has_terms:
            continue
        neither = apply("and", compare("ne", event, 0), compare("ne", event, 1))
        if stand_in(_means(context, whole, bracket.given, neither)[0]) > 0:
            raise ProgramError(
                f"`P` needs an event, but `{event}` takes values other than true and false",
                hint=f"compare it with something, or write `E[{event}]` for its mean",
            )
    found = expectation(context, d, bracket)
    return _clipped(found, 0, 1) if isinstance(found, Estimate) and not found.extended else found


def _variance(context: Context, d: Distribution, given: Given, x: Formula) -> Estimate:
    """The variance of the distribution itself, with no n - 1: `d.var[f]`."""
    return _central(context, d, given, x, 2)[0]


def _variance_terms(x: Floats, per: Event) -> Formula:
    return term(Central((x, x), per))


def _deviation(context: Context, d: Distribution, given: Given, x: Formula) -> Estimate:
    """The standard deviation of the distribution itself, with no n - 1: `d.sd[f]`."""
    return _variance(context, d, given, x) ** Fraction(1, 2)


def _deviation_terms(x: Floats, per: Event) -> Formula:
    return _variance_terms(x, per) ** Fraction(1, 2)


def _covariance(
    context: Context, d: Distribution, given: Given, x: Formula, y: Formula
) -> Estimate:
    """The covariance of two expressions, with no n - 1: `d.cov[f, g]`."""
    means = _means(context, d, given, x, y)
    for formula, mean in ((x, means[0]), (y, means[1])):
        if not math.isfinite(mean.floats()):
            return _without_mean(formula, mean)
    (left, x_unit), (right, y_unit) = _centred(x, means[0]), _centred(y, means[1])
    found = _means(context, d, given, left * right, left, right)
    scaled = found[0] - found[1] * found[2]
    return scaled if x_unit == y_unit == 1 else scaled * (x_unit * y_unit)


def _covariance_terms(x: Floats, y: Floats, per: Event) -> Formula:
    return term(Central((x, y), per))


def _correlation(
    context: Context, d: Distribution, given: Given, x: Formula, y: Formula
) -> Estimate:
    """The correlation of two expressions: `d.corr[f, g]`. It is undefined if one is constant."""
    variances = [(each, _variance(context, d, given, each)) for each in (x, y)]
    return _clipped(_scaled(_covariance(context, d, given, x, y), variances), -1, 1)


def _correlation_terms(x: Floats, y: Floats, per: Event) -> Formula:
    scales = (_variance_terms(each, per) ** Fraction(-1, 2) for each in (x, y))
    return multiply(_covariance_terms(x, y, per), *scales)


def _standardised(
    order: int, context: Context, d: Distribution, given: Given, x: Formula
) -> Estimate:
    moments = _central(context, d, given, x, order)
    return _scaled(moments[-1], [(x, moments[0])] * order)


def _standardised_terms(order: int, x: Floats, per: Event) -> Formula:
    return term(Central((x,) * order, per)) * _variance_terms(x, per) ** Fraction(-order, 2)


def _quantile(
    context: Context, d: Distribution, given: Given, x: Formula, level: Scalar
) -> Estimate:
    """The least value with that much probability at or below it: `d.quantile[f, 0.95]`.

    Nothing is interpolated. A list of levels gives a list.
    """
    found: Estimate = d.quantile(context, x, level, given)
    return found


def _quantile_terms(x: Floats, level: float, per: Event) -> Formula:
    return term(Quantile(x, level, per))


def median(context: Context, d: Distribution, bracket: Bracket) -> Any:
    """The least value with half the probability at or below it: `d.median[f]`."""
    formulas = bracket.formulas()
    at_half = replace(bracket, arguments=(bracket.shaped(tuple(formulas)), Fraction(1, 2)))
    return context.functional("quantile", d, at_half)


def _tail_mean(
    context: Context, d: Distribution, given: Given, x: Formula, level: Scalar
) -> Estimate:
    """The mean of the highest values: `d.cvar[f, 0.95]` is that of the highest 5%.

    An atom at the threshold counts for the part of it that lies in the tail. For the expected
    shortfall of a return, write `cvar[-r, 0.95]`.
    """
    if level == 0:
        return _means(context, d, given, x)[0]
    threshold = _quantile(context, d, given, x, level)
    if level == 1 or not math.isfinite(threshold.value):
        return threshold
    excess = apply("max", x - threshold.value, 0)
    if threshold.error:
        # An atom within the threshold's error is at it, and has no excess.
        excess = (x - threshold.value) * compare("gt", x, threshold.value + threshold.error)
    return threshold + _means(context, d, given, excess)[0] / (1 - level)


def _tail_mean_terms(x: Floats, level: float, per: Event) -> Formula:
    return term((TailMean if level < 1 else Quantile)(x, level, per))


FUNCTIONALS: tuple[Functional, ...] = (
    Functional("E", Distribution, expectation, takes_given=True),
    Functional("P", Distribution, probability, takes_given=True),
    define_functional("var", _variance, _variance_terms, limits=(0, math.inf)),
    define_functional("sd", _deviation, _deviation_terms, limits=(0, math.inf)),
    define_functional("cov", _covariance, _covariance_terms, second="expression"),
    define_functional(
        "corr", _correlation, _correlation_terms, second="expression", limits=(-1, 1)
    ),
    define_functional(
        "skew",
        partial(_standardised, 3),
        partial(_standardised_terms, 3),
        help="The third central moment over the cube of the standard deviation: `d.skew[f]`.",
    ),
    define_functional(
        "kurtosis",
        partial(_standardised, 4),
        partial(_standardised_terms, 4),
        limits=(1, math.inf),
        help="The fourth central moment over the squared variance: `d.kurtosis[f]`. "
        "A normal's is 3.",
    ),
    define_functional("quantile", _quantile, _quantile_terms, second="level"),
    Functional("median", Distribution, median, takes_given=True),
    define_functional("cvar", _tail_mean, _tail_mean_terms, second="level"),
)
