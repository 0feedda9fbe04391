"""Weights for Blyth's method: (1 - S / S(k))_+^2, where S is as slow as the prior demands.

The gap is at most a multiple of the integral of w'^2 / w against the prior, in the scale on which
the data have unit information. A linear S makes that vanish unless the prior is on the very
borderline of Karlin's or Brown's test, and there S must be a logarithm.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from blythdsl.decisions import Weighting
from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.formula import (
    ONE,
    Formula,
    add,
    apply,
    compare,
    const,
    log,
    log1p,
    multiply,
    var,
    where,
)
from blythdsl.objects import Points
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.domains import Domain, Integers, Interval, Stretch
from blythdsl_risks.admissibility.asymptotes import End, asymptote_of
from blythdsl_risks.admissibility.case import Unsettled
from blythdsl_risks.admissibility.exponential import family_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.problems import BuiltTaper
from blythdsl_risks.reductions.spherical import radial_prior

INDEX = var("k")
_HALF = Fraction(1, 2)


def built_taper(context: Context, problem: BuiltTaper) -> Weighting | Declined:
    indices = np.asarray(problem.indices, float)
    if not ((indices > 0) & np.isfinite(indices)).all():
        raise ProgramError("the index `k` of a built taper must be positive and finite")
    setting = problem.setting
    if any(INDEX.value == each.name for each in setting.model.parameters):
        return Declined("the index `k` of a built taper is also the name of a parameter")
    radial = radial_prior(setting, problem.prior) if len(setting.parameters) > 1 else None
    if radial:
        end = End(radial.radius, const(math.inf), 1)
        slow = _is_slow(radial.radius ** (1 - len(setting.parameters)) / radial.density, end)
        offsets = zip(setting.parameters, radial.centre, strict=True)
        weight = _falling(add(*((t - c) ** 2 for t, c in offsets)) ** _HALF, slow, _asinh)
    else:
        axes = setting.parameter_axes
        weight = multiply(*(_along(context, problem, theta, axis) for theta, axis in axes))
    return Weighting("built taper", weight, Points({INDEX.value: indices}))


def _asinh(value: Formula) -> Formula:
    return log(value + (1 + value**2) ** _HALF)


def _falling(
    distance: Formula, slow: bool, logarithm: Callable[[Formula], Formula] = log1p
) -> Formula:
    share = logarithm(distance) / logarithm(INDEX) if slow else distance / INDEX
    return apply("max", 0, 1 - share) ** 2


def _is_slow(slope: Formula, end: End) -> bool:
    """Whether Karlin's integral of this slope diverges no faster than a logarithm."""
    try:
        tail = asymptote_of(slope, end)
        return not tail.speed and tail.powers[0] == (-1 if end.is_infinite else 1)
    except (Unsettled, NoAnswer):
        return False


def _along(context: Context, problem: BuiltTaper, theta: Formula, axis: Domain) -> Formula:
    if not isinstance(axis, Stretch):
        return ONE
    low, high = axis.bounds()
    if isinstance(axis, Integers):
        start = axis.low if low > -math.inf else axis.high if high < math.inf else const(0)
        return ONE if high - low < math.inf else compare("lt", abs(theta - start), INDEX)
    assert isinstance(axis, Interval)
    slope = _karlin_slope(context, problem, theta, axis)
    ends = End(theta, axis.low, -1), End(theta, axis.high, 1)
    slow = [slope is not None and _is_slow(slope, end) for end in ends]
    if high - low == math.inf and low == -high:
        if slow[0] == slow[1]:
            return _falling(abs(theta), slow[0], _asinh)
        sides = _falling(-theta, slow[0], _asinh), _falling(theta, slow[1], _asinh)
        return where(compare("lt", theta, 0), *sides)
    above = ONE if low == -math.inf else theta - axis.low
    below = ONE if high == math.inf else axis.high - theta
    sides = _falling(below / above - 1, slow[0]), _falling(above / below - 1, slow[1])
    kept = [ONE if _has_room(problem, end) else side for end, side in zip(ends, sides, strict=True)]
    return where(compare("lt", above, below), *kept)


def _density(problem: BuiltTaper) -> Formula:
    parts = problem.prior.components
    return add(*(c.density for c in parts if all(isinstance(d, Interval) for _, d in c.domains)))


def _has_room(problem: BuiltTaper, end: End) -> bool:
    """Whether the prior has finite mass near a finite end, which then needs no cut."""
    if end.is_infinite or len(problem.setting.parameters) > 1:
        return False
    try:
        return not asymptote_of(_density(problem), end).diverges
    except (Unsettled, NoAnswer):
        return False


def _karlin_slope(
    context: Context, problem: BuiltTaper, theta: Formula, axis: Interval
) -> Formula | None:
    """S' = information^2 / (prior * weight in the loss * slope of the target^2)."""
    setting = problem.setting
    if len(setting.parameters) > 1:
        return None
    family, squares = family_of(context, setting), loss_shape(setting).squared_error
    if family and squares and len(squares.targets) == 1:
        information = family.pace * family.slope(family.mean)
        stakes = squares.weights[0] * family.slope(squares.targets[0]) ** 2
        return information**2 / (stakes * _density(problem))
    finite = [end for end in (axis.low, axis.high) if abs(end.value) < math.inf]
    return multiply(*((theta - end) ** -2 for end in finite)) / _density(problem)
