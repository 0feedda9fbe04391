"""The best equivariant rule for one location or scale, under squared error.

Taper the invariant prior by h^2, in the location or the logarithm of the scale. By Cauchy-Schwarz
the gap is at most a moment of the rule's error times the integral of h'^2, which can be made as
small as one likes. So the rule is admissible if that moment is finite.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import Choice, Judgement, Prior, Risks
from blythdsl.formula import Formula, log, substitute
from blythdsl.integration import log_of_positive
from blythdsl.objects import Evidence, Points, Product
from blythdsl.objects.domains import Interval
from blythdsl.objects.measures import Component
from blythdsl_risks.admissibility.case import Case, Unsettled, admissible
from blythdsl_risks.admissibility.exponential import family_of
from blythdsl_risks.analysis.equivariance import motion_of
from blythdsl_risks.bayes.formulas import closed_form
from blythdsl_risks.rules import BayesRule, ExplicitRule

THEOREM = "Blyth's method for a best equivariant rule"


def _is_bayes_for(case: Case, density: Formula) -> bool:
    prior = case.prior
    if prior is None or len(prior.components) != 1 or len(prior.masses):
        return False
    (part,) = prior.components
    whole = isinstance(part.domains[0][1], Interval)
    whole = whole and Product(part.domains).box() == Product(case.setting.parameter_axes).box()
    return whole and bool(Algebra(case.box).ratio(part.density, density))


def _require_moment(case: Case, action: Formula, loss: Formula, at: float) -> None:
    setting = replace(case.setting, loss=loss)
    rule = ExplicitRule("the rule", setting, (Choice((action,)),))
    point = Points({setting.parameters[0].value: np.array([at])})
    found = case.context.solve(Risks(setting, rule, point)).answer
    if not (np.isfinite(found.value[0]) and found.evidence.supports_a_theorem):
        raise Unsettled(
            "It is the best equivariant rule, but a higher moment was not shown finite."
        )


def _is_the_centre(case: Case) -> bool:
    """Whether the rule is the one observation, whose law is symmetric about the parameter."""
    setting, (theta,) = case.setting, case.setting.parameters
    if case.action != setting.observations or len(setting.sampling) > 1:
        return False
    (x,), (part,) = setting.observations, setting.sampling
    mirrored = log_of_positive(substitute(part.density, {x: 2 * theta - x}))
    return case.has_fixed_support and Algebra().is_zero(log_of_positive(part.density) - mirrored)


def best_for_a_location(case: Case) -> Judgement | None:
    setting, squares = case.setting, case.squares
    if not squares or len(setting.parameters) > 1 or squares.targets != setting.parameters:
        return None
    if not motion_of(setting, "shift"):
        return None
    if not (_is_bayes_for(case, 1 / squares.weights[0]) or _is_the_centre(case)):
        return None
    error = setting.action.coordinates[0] - squares.targets[0]
    _require_moment(case, setting.observations[0], error**4, 0.0)
    return admissible(
        THEOREM,
        "The parameter is a location, and the rule is its posterior mean under a flat prior.",
        "The data have a finite fourth moment, so a taper of width k leaves a gap of order 1 / k.",
        evidence=Evidence.COMPUTED,
    )


def best_for_a_scale(case: Case) -> Judgement | None:
    setting, squares = case.setting, case.squares
    if not (squares and case.action and case.is_solid) or len(setting.parameters) > 1:
        return None
    motion, (theta,), target = motion_of(setting, "scale"), setting.parameters, squares.targets[0]
    if not (motion and motion.rate_of(target) and family_of(case.context, setting)):
        return None
    if (
        len(case.action) > 1
        or not enclose(theta * target, case.box).is_positive
        or case.box[theta.value][0] < 0
    ):
        return None
    density = 1 / (theta * squares.weights[0] * target**2)
    invariant = Prior("", (Component(tuple(setting.parameter_axes), density),))
    if not _is_bayes_for(case, density):
        best = closed_form(case.context, BayesRule("the best", setting, invariant))
        if not best or Algebra().ratio(case.action[0], best[0]) != 1:
            return None
    share = setting.action.coordinates[0] / target
    _require_moment(case, case.action[0], (1 + share**2) * (1 + log(share) ** 2), 1.0)
    return admissible(
        THEOREM,
        f"The parameter is a scale, and the rule is generalized Bayes for {target} under relative "
        f"squared error and the prior 1 / {theta}.",
        f"With V the rule over {target}, E[(1 + V^2) log(V)^2] is finite, so a taper of width k in "
        f"log({theta}) leaves a gap of order 1 / k.",
        evidence=Evidence.COMPUTED,
    )
