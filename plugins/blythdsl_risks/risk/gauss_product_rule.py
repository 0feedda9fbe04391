"""The integrated risk of finite data over two bounded parameters, by Gauss rules of rising order.

All outcomes share the nodes, where an integral for each outcome would take minutes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import IntegratedRisks, Risks, Setting
from blythdsl.formula import ONE, const, evaluate_formula
from blythdsl.numerics import gauss_legendre
from blythdsl.objects import Evidence, Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.expectations.sums import chances_of, outcomes_of
from blythdsl_risks.problems import Masses
from blythdsl_risks.risk.multiple_integrals import reduced_risks

_ORDERS = (48, 72, 110, 170)
_WANTED = 1e-10
# The Hellinger affinity of two normal laws that are four standard deviations apart.
_LEAST_OVERLAP = math.exp(-2)


def _nodes(part: Component, order: int) -> tuple[Points, Floats]:
    """In the angle of each side, where a binomial has one width and an arcsine law is flat."""
    angles, weights = gauss_legendre(order, 0.0, np.pi / 2)
    shares = weights * np.sin(2 * angles)
    (p, (a, b)), (q, (c, d)) = Product(part.domains).box().items()
    places = np.sin(angles) ** 2
    points = Points(
        {p: np.repeat(a + (b - a) * places, order), q: np.tile(c + (d - c) * places, order)}
    )
    return points, (b - a) * (d - c) * np.outer(shares, shares).ravel()


def _is_plain(problem: IntegratedRisks) -> bool:
    """Whether all is smooth on one bounded box, and the loss has no pole even on its edge."""
    setting, (part, *others) = problem.setting, problem.prior.components
    sides = [domain for _, domain in part.domains if isinstance(domain, Interval)]
    if others or len(problem.weights) > 1 or not len(sides) == len(setting.parameters) == 2:
        return False
    if any(end.variables or abs(end.value) == np.inf for s in sides for end in (s.low, s.high)):
        return False
    densities = [
        c.density for factor in observations_in(setting).factors for c in factor.components
    ]
    formulas = [setting.loss, part.density, problem.weights.formula, *densities]
    box = {
        **Product(part.domains).box(),
        **dict.fromkeys(names_of(setting.action.coordinates), (-1, 1)),
    }
    bounded = (
        enclose(setting.loss, box).is_regular and np.isfinite(enclose(setting.loss, box).ends).all()
    )
    return bool(bounded) and all(is_smooth(f, names_of(setting.parameters)) for f in formulas)


def _meets_every_outcome(setting: Setting, points: Points, order: int) -> bool:
    """Whether the laws at neighbouring nodes overlap, so that no likelihood peaks between them."""
    for factor in observations_in(setting).factors:
        outcomes, used = outcomes_of(factor), factor.components[0].density.variables
        assert outcomes is not None
        kept = tuple(slice(None if name in used else 1) for name in points)
        grid = {name: values.reshape(order, order)[kept] for name, values in points.items()}
        chances = chances_of(
            factor, outcomes, Points({name: v.ravel() for name, v in grid.items()})
        )
        roots = np.sqrt(chances).reshape(*next(iter(grid.values())).shape, -1)
        overlaps = ((each[1:] * each[:-1]).sum(axis=2) for each in (roots, roots.swapaxes(0, 1)))
        if any((each < _LEAST_OVERLAP).any() for each in overlaps):
            return False
    return True


def on_a_box(context: Context, problem: IntegratedRisks) -> Estimate | None:
    """None unless two orders agree, and their nodes miss no spike of the prior or the loss."""
    if not _is_plain(problem):
        return None
    setting, weights, (part,) = problem.setting, problem.weights, problem.prior.components
    probes = ONE, setting.loss_at([const(Fraction(1, 3))] * len(setting.action.coordinates)) ** 2
    tests = (
        Masses(setting, problem.prior, replace(weights, formula=weights.formula * f))
        for f in probes
    )
    masses = np.array([context.solve(test).answer.value[0] for test in tests])
    last = np.inf
    for order in _ORDERS:
        points, shares = _nodes(part, order)
        shares = shares * evaluate_formula(
            part.density * weights.formula, {**points, **weights.values}
        )
        found = np.array([np.sum(shares * evaluate_formula(f, points)) for f in probes])
        seen = np.allclose(found, masses, rtol=_WANTED, atol=0)
        if not (seen and _meets_every_outcome(setting, points, order)):
            continue
        risks = reduced_risks(context, Risks(setting, problem.rule, points))
        if not np.isfinite(risks.value).all():
            return None
        value, size = shares @ risks.value, shares @ abs(risks.value)
        if abs(value - last) <= _WANTED * size:
            error = _WANTED * size + shares @ risks.error
            method = "exact sums; Gauss rules"
            return Estimate(np.array([value]), np.array([error]), method, "", Evidence.SEARCHED)
        last = value
    return None
