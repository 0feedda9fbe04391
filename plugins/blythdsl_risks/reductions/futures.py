"""A loss that names future observations: its mean over them, or they as further parameters."""

from __future__ import annotations

from dataclasses import replace

from blythdsl.analysis import Algebra, coefficients
from blythdsl.decisions import Model, Prior, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, const, substitute, walk
from blythdsl.objects.context import Context
from blythdsl.objects.domains import coordinates
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.factors import Factor, is_normal, variance_of
from blythdsl_risks.analysis.future_means import future_mean
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.moments import moments_of
from blythdsl_risks.analysis.observations import Block
from blythdsl_risks.expectations.sums import outcomes_of
from blythdsl_risks.reductions.nuisance import marginal_posterior
from blythdsl_risks.rules import BayesRule

# Up to so many outcomes are written out as a sum.
_FEW_OUTCOMES = 12


def _factors(model: Model, loss: Formula) -> list[Factor]:
    blocks = (Block(y, law, coordinates(y, *law.shape.values())) for y, law in model.future.items())
    return [
        f for block in blocks for f in block.factors if names_of(f.coordinates) & loss.variables
    ]


def mean_over_future(loss: Formula, model: Model) -> Formula:
    """In closed form for a quadratic or a few outcomes, and else as an integral inside it."""
    left: list[Factor] = []
    for factor in _factors(model, loss):
        mean = _closed_mean(loss, factor)
        left, loss = (left, mean) if mean else ([*left, factor], loss)
    if not left:
        return loss
    return future_mean(loss, Component.product([factor.components for factor in left]))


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


def predicting(context: Context, rule: BayesRule, foreseen: Setting) -> BayesRule:
    """The same rule by the predictive law, if that is a formula and the mean loss is none."""
    if not any(node.op == "opaque" for node in walk(rule.setting.loss)):
        return rule
    own = {each.name for each in foreseen.model.parameters}
    future = [
        law.components_over(coordinates(y, *law.shape.values()))
        for y, law in rule.setting.model.future.items()
        if y in own
    ]
    joint = Prior(rule.prior.name, Component.product([rule.prior.parts(), *future]))
    try:
        marginal_posterior(context, foreseen, joint)
    except Unverified:
        return rule
    return replace(rule, setting=foreseen, prior=joint)
