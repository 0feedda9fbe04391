"""Integrated risks and gaps of several finite observations, as sums over their outcomes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions import IntegratedRisks, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import evaluate_formula, evaluate_with_ties
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.regrets import loss_by_cases
from blythdsl_risks.bayes.formulas import NO_FORM, rule_choices
from blythdsl_risks.expectations.estimates import LOOSEST, after
from blythdsl_risks.expectations.sums import can_sum, outcomes_of
from blythdsl_risks.problems import Gaps
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.risk.gauss_product_rule import on_a_box
from blythdsl_risks.rules import BayesRule
from blythdsl_risks.unsupported import Unsupported, require_several

# The rounding of a pairwise sum of millions of terms, each the exponential of a large logarithm.
_SUMMING = 1e-13


def _require_finite(setting: Setting, reason: str) -> None:
    require_several(setting)
    if not can_sum(observations_in(setting).factors):
        raise Unsupported(reason)


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    """The sum over finite data of the loss integrated against each unnormalised posterior."""
    setting = problem.setting
    _require_finite(setting, "the observations are not finite")
    if len(problem.prior.masses):
        raise Unsupported("a table of atoms needs no posterior")
    choices = rule_choices(context, setting, problem.rule)
    outcomes: list[Any] = [outcomes_of(factor) for factor in observations_in(setting).factors]
    grids = np.meshgrid(*outcomes, indexing="ij")
    data = Points(
        {x.value: grid.ravel() for x, grid in zip(setting.observations, grids, strict=True)}
    )
    if choices is None or len(choices) > 1:
        raise Unsupported("the rule draws lots" if choices else NO_FORM)
    for a, formula in zip(setting.action.coordinates, choices[0].action, strict=True):
        data[a.value] = np.broadcast_to(evaluate_with_ties(formula, data), grids[0].size)
    loss, sums = loss_by_cases(loss_shape(setting)), []
    for weight in problem.weights.each():
        posterior = Posterior(context, setting, problem.prior.times(weight), [loss], whole=True)
        proper = all(evaluate_formula(kernel.proper, data).all() for kernel in posterior.kernels)
        boxed = on_a_box(context, problem) if posterior.dimension == 2 else None
        if boxed:
            return boxed
        if not proper or not posterior.affords(grids[0].size):
            raise Unsupported("the posteriors are improper, or too many")
        sums.append(posterior.integrals(data).estimate(1))
    values, errors = np.array([[each.value.sum(), each.error.sum()] for each in sums]).T
    method = "closed form" if posterior.is_closed else sums[0].method
    total = Estimate.derived(values, errors + _SUMMING * abs(values), sums)
    return after(["exact sums"], replace(total, method=method))


def gaps(context: Context, problem: Gaps) -> Estimate:
    """By a difference of two integrated risks, kept only if enough digits survive."""
    setting, weights = problem.setting, problem.weights
    _require_finite(
        setting,
        "in several dimensions, a gap needs finite observations, spherical symmetry, or a problem "
        "that treats the parameters one by one",
    )
    own = context.solve(IntegratedRisks(setting, problem.rule, problem.prior, weights)).answer
    least = []
    for weight in weights.each():
        prior = problem.prior.times(weight)
        best = BayesRule("the weighted prior's rule", setting, prior)
        least.append(context.solve(IntegratedRisks(setting, best, prior)).answer)
    gap = own - Estimate.joined(least)
    if (gap.value < -gap.error).any() or (gap.error > LOOSEST * abs(own.value)).any():
        raise Unverified("the gap was lost in the errors of the two integrated risks")
    return after(["a difference of risks"], replace(gap, value=np.maximum(gap.value, 0.0)))
