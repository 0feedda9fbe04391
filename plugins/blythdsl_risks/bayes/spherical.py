"""Bayes actions, normalisers, masses and Blyth gaps of radial priors, as integrals on a ray."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions import BayesActions
from blythdsl.formula import Formula, Opaque, evaluate_formula, opaque, substitute, var
from blythdsl.integration import Integral
from blythdsl.objects import Points
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.bayes.formulas import rule_choices
from blythdsl_risks.expectations.estimates import accurate, log_estimate, sum_of
from blythdsl_risks.problems import Gaps, Masses, Normalisers, PosteriorLosses
from blythdsl_risks.reductions.frames import loss_by_distance, shrinkage_of
from blythdsl_risks.reductions.spherical import (
    RadialPosterior,
    radial_posterior,
    radial_prior,
    radial_rule,
)

METHOD = "spherical symmetry"
_NOT_RADIAL = Declined("the model, prior, loss and rule were not all shown to be spherical")


def _named(estimate: Estimate) -> Estimate:
    return replace(estimate, method=f"{METHOD}, {estimate.method}")


def masses(context: Context, problem: Masses) -> Estimate | Declined:
    weights = problem.weights
    found = []
    for part in weights.parts:
        prior = radial_prior(problem.setting, problem.prior, part)
        if prior is None:
            return _NOT_RADIAL
        found.append(
            Integral(prior.components(), context=context).run(weights.values, 1e-10).estimate()
        )
    whole = sum_of([found[0], *(-each for each in found[1:])])
    return _named(accurate(whole, "an integral against the prior"))


def actions(context: Context, problem: BayesActions) -> Estimate | Declined:
    posterior = radial_rule(context, problem.setting, problem.prior)
    if posterior is None:
        return _NOT_RADIAL
    if posterior.constant_gain:
        gain = Estimate(
            np.full(1, float(posterior.constant_gain.value)), np.zeros(1), "closed form"
        )
    else:
        gain = posterior.gains(posterior.radii(problem.at))
    offsets = posterior.offsets(problem.at)
    value = [float(c.value) for c in posterior.prior.centre] + gain.value[:, None] * offsets
    error = gain.error[:, None] * abs(offsets) + 4 * EPSILON * abs(value)
    return _named(Estimate(value, error, gain.method, evidence=gain.evidence))


def normalisers(context: Context, problem: Normalisers) -> Estimate | Declined:
    posterior = radial_posterior(context, problem.setting, problem.prior)
    if posterior is None:
        return _NOT_RADIAL
    return _named(log_estimate(posterior.run(posterior.integral(), posterior.radii(problem.at))))


def posterior_losses(context: Context, problem: PosteriorLosses) -> Estimate | Declined:
    setting = problem.setting
    rule = radial_rule(context, setting, problem.prior)
    posterior = rule and radial_posterior(context, setting, problem.prior)
    distance, gain = var("norm(error)"), var("gain")
    loss = rule and loss_by_distance(setting, setting.parameters, distance)
    loss = posterior and loss and posterior.prior.along(loss)
    if not (rule and posterior and loss) or rule.prior.centre != posterior.prior.centre:
        return _NOT_RADIAL
    shell, radii = posterior.shell, posterior.radii(problem.at)
    squared = substitute(shell.squared_error(gain), {shell.versine: shell.mean_versine})
    integral = posterior.integral(substitute(loss, {distance: squared**0.5}))
    return _named(
        posterior.run(integral, radii, Points({"gain": rule.gains(radii).value})).ratio(1)
    )


class _Regret(Opaque):
    """m(r) (|Bayes action| - |action|)^2, where the rule moves x by `drift` along itself.

    Under squared error the posterior regret of an action is its squared distance from the
    posterior mean. Both lie on the ray through x, so the gap is this, integrated over r = |x|.
    """

    name = "regret"

    def __init__(self, posterior: RadialPosterior, indices: tuple[str, ...]) -> None:
        self._posterior, self._indices = posterior, indices
        self._integral = posterior.integral(posterior.drift - var("drift"))

    def with_error(self, *args: Any) -> tuple[Floats, Floats]:
        radii, *others = np.broadcast_arrays(*args)
        more = Points(
            zip(("drift", *self._indices), (each.ravel() for each in others), strict=True)
        )
        found = self._posterior.run(self._integral, radii.ravel(), more)
        with np.errstate(all="ignore"):
            (mass, pull), (mass_error, pull_error) = found.values, found.errors
            shift, slack = pull / mass, pull_error / mass
            scale = np.exp(found.log_scale + self._log_area(radii.ravel()))
            value = np.where(mass == 0, 0.0, scale * mass * shift**2)
            error = scale * (mass * slack * (2 * abs(shift) + slack) + mass_error * shift**2)
        value = np.where(found.status.any(axis=0), np.nan, value)
        return value.reshape(radii.shape), np.nan_to_num(error).reshape(radii.shape)

    def _log_area(self, radii: Floats) -> Any:
        shell = self._posterior.shell
        return evaluate_formula(shell.area(shell.radius).args[0], {shell.radius.value: radii})


def gaps(context: Context, problem: Gaps) -> Estimate | Declined:
    setting, weights = problem.setting, problem.weights
    posterior = radial_rule(context, setting, problem.prior, weights.formula)
    choices = posterior and rule_choices(context, setting, problem.rule)
    rule = (
        choices
        and len(choices) == 1
        and shrinkage_of(choices[0].action, observations_in(setting).blocks[0])
    )
    if not (posterior and rule):
        return _NOT_RADIAL
    if rule.frame.centre != tuple(posterior.prior.centre) and not rule.is_identity:
        return Declined("the rule and the prior have different centres")
    r = posterior.shell.radius
    gain: Formula = substitute(rule.gain, {rule.frame.shell.radius: r})
    regret = opaque(
        _Regret(posterior, tuple(weights.values)), r, (gain - 1) * r, *map(var, weights.values)
    )
    integral = Integral.over(r, POSITIVE, regret, context=context)
    return _named(integral.run(weights.values, 1e-9).estimate())
