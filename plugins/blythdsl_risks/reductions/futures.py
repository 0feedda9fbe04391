"""A loss that names future observations: its mean over them, or they as further parameters."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from blythdsl.analysis import Algebra, coefficients
from blythdsl.decisions import Model, Prior, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, const, substitute
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Variable, coordinates
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.factors import Factor, is_normal, variance_of
from blythdsl_risks.analysis.future_means import foreseen, future_mean
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.moments import moments_of
from blythdsl_risks.analysis.observations import Block
from blythdsl_risks.expectations.sums import outcomes_of
from blythdsl_risks.reductions.nuisance import marginal_posterior, one_parameter_problem
from blythdsl_risks.rules import BayesRule

# Up to so many outcomes are written out as a sum.
_FEW_OUTCOMES = 12


def _factors(model: Model, loss: Formula) -> list[Factor]:
    blocks = (Block(y, law, coordinates(y, *law.shape.values())) for y, law in model.future.items())
    return [
        f for block in blocks for f in block.factors if names_of(f.coordinates) & loss.variables
    ]


def mean_over_future(wider: Setting, model: Model) -> Formula:
    """In closed form for a quadratic or a few outcomes, and else as an integral inside it."""
    loss, axes = wider.loss, dict(wider.parameter_axes)
    left: list[Factor] = []
    for factor in _factors(model, loss):
        mean = _closed_mean(loss, factor)
        left, loss = (left, mean) if mean else ([*left, factor], loss)
    if not left:
        return loss
    future = tuple(Variable(y.value, axes[y]) for factor in left for y in factor.coordinates)
    return future_mean(future, loss, Component.product([factor.components for factor in left]))


def _closed_mean(loss: Formula, factor: Factor) -> Formula | None:
    (y, *others), (part, *mixed) = factor.coordinates, factor.components
    if others or mixed:
        return None
    if powers := coefficients(loss, y, 2):
        if factor.law and is_normal(factor.law):
            mean, variance = factor.law.parameters["mean"], variance_of(factor.law)
        elif moments := moments_of(part, y, 2, Algebra()):
            mean, variance = moments[1], Algebra().simplified(moments[2] - moments[1] ** 2)
        else:
            return None
        return substitute(loss, {y: mean}) + add(*powers[2:]) * variance
    outcomes = outcomes_of(factor)
    if outcomes is None or len(outcomes) > _FEW_OUTCOMES:
        return None
    return add(*(substitute(part.density * loss, {y: const(each)}) for each in outcomes.tolist()))


def predictive_problem(context: Context, setting: Setting, prior: Prior) -> tuple[Setting, Prior]:
    """One with the same posterior losses, whose only parameter is the future, if there is one."""
    with suppress(Unverified):
        if found := foreseen(context, setting, prior):
            return one_parameter_problem(context, *found)
    return setting, prior


def predicting(context: Context, rule: BayesRule) -> BayesRule:
    """The same rule by the predictive law, if that is a formula and the mean loss is none."""
    if not (found := foreseen(context, rule.setting, rule.prior)):
        return rule
    try:
        marginal_posterior(context, *found)
    except Unverified:
        return rule
    return replace(rule, setting=found[0], prior=found[1])
