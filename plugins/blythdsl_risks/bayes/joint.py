"""The joint measure of one parameter and the observations, arranged for conditioning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blythdsl.analysis import enclose, line_of
from blythdsl.decisions import Prior, Setting
from blythdsl.formula import (
    ONE,
    Formula,
    const,
    substitute,
)
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import (
    Domain,
    Finite,
    Integers,
    Interval,
    Stretch,
    coordinates,
    integers,
    interval,
)
from blythdsl.objects.measures import Component, Landmark
from blythdsl_risks.analysis.likelihoods import likelihood_under
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.bayes.posteriors import JointMeasure
from blythdsl_risks.unsupported import Unsupported


def joint_measures(
    context: Context, setting: Setting, prior: Prior, weight: Formula = ONE
) -> tuple[JointMeasure, ...]:
    """One, or two for a mixed law: that of the observations with a mass comes first."""
    (theta,), parts = setting.parameters, prior.parts(weight)
    if len(setting.observations) > 1:
        laws = setting.model.observations
        observed = [(laws[name], coordinates(name, size)) for name, size in setting.shape.items()]
        factor = likelihood_under(parts, observed)
        scaled = tuple(part.times(factor) for part in parts)
        return (JointMeasure(context, theta, scaled, None),)
    pairs = [
        pair
        for part in parts
        for law in setting.sampling
        for pair in _paired(theta, part, law, alone=len(setting.sampling) == 1)
    ]
    joints = []
    for continuous in (False, True):
        mine = [pair for pair in pairs if isinstance(pair[1], Interval) == continuous]
        if mine:
            components, domains = zip(*mine, strict=True)
            joints.append(JointMeasure(context, theta, components, _hull(domains)))
    return tuple(joints)


def moves(domain: Domain, theta: Formula) -> bool:
    """Whether a support depends on the parameter."""
    return theta.value in domain.variables


def _paired(
    theta: Formula, part: Component, law: Component, *, alone: bool
) -> list[tuple[Component, Domain | None]]:
    """Posterior components from one of the prior and one of the law, with the range of x."""
    ((x, support),), over = law.domains, part.domains[0][1]
    density = part.density * law.density
    if isinstance(support, Finite) and moves(support, theta):
        return [
            _revealed(theta, x, point, replace(part, density=density)) for point in support.points
        ]
    if not alone or moves(support, theta):
        density *= support.contains(x)
    # The law's own landmarks go along for their stable forms of its density.
    marks = (*part.landmarks, *law.landmarks, *_turned(law.landmarks, theta, x))
    return [(replace(part, density=density, landmarks=marks), _swept(support, theta, over))]


def _turned(landmarks: Sequence[Landmark], theta: Formula, x: Formula) -> list[Landmark]:
    """Where the likelihood lives: at the parameter whose law is centred on x."""
    turned = []
    for mark in landmarks:
        line = line_of(mark.location - x, theta)
        if line and not mark.scale.depends_on(theta):
            turned.append(Landmark(theta, line[1], mark.scale / abs(line[0])))
    return turned


def _revealed(
    theta: Formula, x: Formula, point: Formula, part: Component
) -> tuple[Component, Domain | None]:
    """An observation that is a function of the parameter."""
    over = part.domains[0][1]
    matching = replace(part, density=part.density * Finite((point,)).contains(x))
    if isinstance(over, Finite):
        return matching, Finite(tuple(substitute(point, {theta: each}) for each in over.points))
    assert isinstance(over, Stretch)
    line = line_of(point - x, theta)
    if line is None:
        if isinstance(over, Interval):
            raise Unsupported("the observation is a curved function of a continuous parameter")
        return matching, None
    slope, root, _ = line
    low, high = sorted(numbers(point, {theta.value: np.array(over.bounds())}))
    if isinstance(over, Interval):
        return part.pinned(theta, root, slope), interval(low, high, "[]")
    whole = not (numbers(point, {theta.value: np.array([0.0, 1.0])}) % 1).any()
    return part.pinned(theta, root, ONE), integers(low, high) if whole else None


def _swept(support: Domain, theta: Formula, over: Domain) -> Domain:
    """The values that a moving support takes in as the parameter ranges over its domain."""
    if not moves(support, theta):
        return support
    assert isinstance(support, Stretch)
    box = Product([(theta, over)]).box()
    low, high = enclose(support.low, box).ends[0], enclose(support.high, box).ends[1]
    return replace(support, low=const(low), high=const(high))


def _hull(domains: Sequence[Domain | None]) -> Domain | None:
    """One domain that holds them all; None for counts that are not whole numbers."""
    if None in domains or len(set(domains)) == 1:
        return None if None in domains else domains[0]
    points = [point for each in domains if isinstance(each, Finite) for point in each.points]
    stretches = [each for each in domains if isinstance(each, Stretch)]
    if not stretches:
        return Finite(tuple(dict.fromkeys(points)))
    cells = Points.cells(points)
    if cells.dtype == object or (cells % 1).any():
        return None
    ends = [*cells, *(end for each in stretches for end in each.bounds())]
    if isinstance(stretches[0], Integers):
        return integers(min(ends), max(ends))
    return interval(min(ends), max(ends), "[]" if math.isfinite(min(ends)) else "(]")
