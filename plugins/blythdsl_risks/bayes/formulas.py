"""Bayes rules for several parameters or observations, as formulas and at given data."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from blythdsl.analysis import Algebra, Box
from blythdsl.decisions import BayesActions, Choice, Prior, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import (
    ZERO,
    Formula,
    const,
    evaluate_formula,
    evaluate_with_ties,
    transform,
    var,
)
from blythdsl.numerics import Flags
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.minimisers import Minimiser, exact_choice, minimisers_of
from blythdsl_risks.bayes.level_sets import LevelSets
from blythdsl_risks.bayes.minima import SearchStatus, no_action
from blythdsl_risks.expectations.estimates import log_estimate
from blythdsl_risks.problems import BayesFormulas, Masses, Normalisers, PosteriorLosses
from blythdsl_risks.reductions.invariant_priors import equivariant_action
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.reductions.separation import parts_of, priors_of
from blythdsl_risks.reductions.spherical import radial_rule
from blythdsl_risks.rules import BayesRule, choices_of
from blythdsl_risks.unsupported import Unsupported, require_several

NO_FORM = (
    "with several parameters, a Bayes rule needs a few actions, or a loss such as squared error, "
    "Stein's or linex, whose best action is a formula in posterior means"
)
_IMPROPER = "the posterior is improper, or lacks a mean that the loss needs"


@dataclass(frozen=True)
class MomentRule:
    posterior: Posterior
    minimisers: list[Minimiser]
    is_exact_choice: bool = False

    def action_from(self, means: tuple[Formula, ...]) -> tuple[Formula, ...]:
        source = iter(means)
        return tuple(
            m.action(list(itertools.islice(source, len(m.needs)))) for m in self.minimisers
        )

    @property
    def action(self) -> tuple[Formula, ...]:
        if any(kernel.proper is ZERO for kernel in self.posterior.kernels):
            raise NoAnswer(f"there is no Bayes rule: {_IMPROPER}")
        if any(each.may_leave for each in self.minimisers):
            raise Unverified(
                "the Bayes rule was not shown to have an action at all data: the posterior loss "
                "may keep falling towards an open end of the actions",
                hint="include that end, as in `a in [0, inf)`",
            )
        needs = [need for each in self.minimisers for need in each.needs]
        pairs = zip(needs, self.posterior.formulas(), strict=True)
        action = self.action_from(tuple(need if need.is_constant else mean for need, mean in pairs))
        likelihood = self.posterior.likelihood
        return transform(
            [_tidied(a, likelihood.box) for a in action], replacing=likelihood.statistics
        )


def _tidied(formula: Formula, box: Box) -> Formula:
    """With what cancels cancelled, if that frees it of some statistic."""
    simple = Algebra(box).simplified(formula)
    return simple if simple.variables < formula.variables else formula


def moment_rule(context: Context, setting: Setting, prior: Prior) -> MomentRule | None:
    def built() -> MomentRule | None:
        if choice := exact_choice(loss_shape(setting)):
            with suppress(Unverified):
                posterior = Posterior(context, setting, prior, choice.needs)
                if posterior.is_closed_for_all_data:
                    return MomentRule(posterior, [choice], is_exact_choice=True)
        minimisers = minimisers_of(loss_shape(setting))
        needs = [need for each in minimisers or () for need in each.needs]
        return (
            MomentRule(Posterior(context, setting, prior, needs), minimisers)
            if minimisers
            else None
        )

    return context.cached((MomentRule, setting, prior), built)


def bayes_action(context: Context, rule: BayesRule) -> tuple[Formula, ...] | None:
    """The rule as formulas in the observations; what has no closed form is opaque."""

    def built() -> tuple[Formula, ...] | None:
        problem = context, rule.setting, rule.prior
        found = radial_rule(*problem) or moment_rule(*problem) or LevelSets.of(*problem)
        if found:
            return found.action
        action = equivariant_action(context, rule.setting, rule.prior)
        return (action,) if action else None

    return context.cached((bayes_action, rule.setting, rule.prior), built)


def as_formulas(context: Context, problem: BayesFormulas) -> tuple[Choice, ...]:
    action = bayes_action(context, BayesRule("", problem.setting, problem.prior))
    if action is None:
        raise Unsupported(NO_FORM)
    return (Choice(action),)


def rule_choices(context: Context, setting: Setting, rule: Rule) -> tuple[Choice, ...] | None:
    if not isinstance(rule, BayesRule):
        return choices_of(context, setting, rule)
    action = bayes_action(context, rule)
    return (Choice(action),) if action else None


def doubtful_action(context: Context, rule: BayesRule) -> Formula | None:
    """A coordinate of the rule's formula, if an improper prior may leave it without a value."""
    setting, prior = rule.setting, rule.prior
    if parts_of(context, setting) and priors_of(context, setting, prior):
        return None
    try:
        if not prior.components or closed_form(context, rule):
            return None
        with suppress(Unverified):
            if np.isfinite(context.solve(Masses(setting, prior)).answer.value).all():
                return None
        return (bayes_action(context, rule) or (None,))[0]
    except Unverified:
        return None


def closed_form(context: Context, rule: BayesRule) -> tuple[Formula, ...] | None:
    """The rule's formula, if it has one that holds for all data."""
    radial = radial_rule(context, rule.setting, rule.prior)
    if radial:
        return radial.action if radial.constant_gain else None
    try:
        found = moment_rule(context, rule.setting, rule.prior)
    except Unverified:
        return None
    if found is None or any(each.may_leave for each in found.minimisers):
        return None
    return found.action if found.posterior.is_closed_for_all_data else None


def _is_proper(posterior: Posterior, statistics: Points) -> Flags:
    """Where the factors that were integrated in closed form have finite integrals."""
    proper = np.ones(statistics.count, bool)
    for kernel in posterior.kernels:
        proper &= evaluate_formula(kernel.proper, statistics).astype(bool)
    return proper


def _checked(posterior: Posterior, at: Points) -> Integrals:
    """The posterior's integrals, where they all exist."""
    values = posterior.statistics_at(at)
    improper = ~_is_proper(posterior, values)
    if improper.any():
        raise no_action(SearchStatus.INFINITE, at, int(improper.argmax()), _IMPROPER)
    found = posterior.integrals(values).verified()
    if found.status.any():
        row, factor = np.argwhere(found.status.T != Status.FINITE)[0]
        what = "a posterior mean is not finite" if factor else "the posterior is improper"
        raise no_action(SearchStatus.INFINITE, at, row, f"{what}; {found.reasons[factor, row]}")
    if not (found.values[0] > 0).all():
        raise no_action(SearchStatus.IMPOSSIBLE, at, int((found.values[0] > 0).argmin()))
    return found


def actions(context: Context, problem: BayesActions) -> Estimate:
    require_several(problem.setting)
    rule = moment_rule(context, problem.setting, problem.prior)
    if rule is None:
        raise Unsupported(NO_FORM)
    found = _checked(rule.posterior, problem.at)
    if rule.is_exact_choice:
        chosen = evaluate_with_ties(rule.action[0], problem.at)
        return Estimate(np.broadcast_to(chosen, problem.at.count)[:, None], 0.0, "closed form")
    means = {f"mean #{j}": found.ratio(j) for j in range(1, len(found.values))}
    formulas = rule.action_from(tuple(map(var, means)))
    values = {name: mean.value for name, mean in means.items()}
    count = problem.at.count
    best = np.stack([np.broadcast_to(evaluate_formula(f, values), count) for f in formulas], axis=1)
    method = "closed form" if rule.posterior.is_closed else found.method
    if best.dtype == object:
        return Estimate(best, 0.0, method)
    error = 16 * EPSILON * abs(best) * isinstance(problem.setting.action.axis, Interval)
    for j, formula in enumerate(formulas):
        for name in formula.variables if formula.op != "if" else ():
            moved = evaluate_formula(formula, values | {name: values[name] + means[name].error})
            error[:, j] += abs(moved - best[:, j])
    inside = evaluate_formula(problem.setting.action.axis.contains(var("a")), {"a": best})
    attained = ((inside != 0) & np.isfinite(best)).all(axis=1)
    if not attained.all():
        raise no_action(SearchStatus.UNATTAINED, problem.at, int(attained.argmin()))
    return Estimate(best, error, method)


def normalisers(context: Context, problem: Normalisers) -> Estimate:
    require_several(problem.setting)
    setting, prior = problem.setting, problem.prior
    posterior = context.cached(
        (Normalisers, setting, prior), lambda: Posterior(context, setting, prior, (), whole=True)
    )
    values = posterior.statistics_at(problem.at)
    proper = _is_proper(posterior, values)
    logs, errors = np.full(len(proper), np.inf), np.zeros(len(proper))
    if proper.any():
        found = log_estimate(posterior.integrals(Points({n: v[proper] for n, v in values.items()})))
        logs[proper], errors[proper] = found.value, found.error
    reason = "" if np.isfinite(logs).all() else "the posterior is improper or the data impossible"
    return Estimate(logs, errors, "closed form" if posterior.is_closed else "quadrature", reason)


def posterior_losses(context: Context, problem: PosteriorLosses) -> Estimate:
    require_several(problem.setting)
    setting, prior = problem.setting, problem.prior
    best = context.solve(BayesActions(setting, prior, problem.at)).answer.value
    values, errors = np.zeros(len(best)), np.zeros(len(best))
    for row, action in enumerate(best):
        at = Points({name: column[row : row + 1] for name, column in problem.at.items()})
        loss = setting.loss_at([const(cell) for cell in action])
        found = _checked(Posterior(context, setting, prior, [loss]), at).ratio(1)
        values[row], errors[row] = found.value[0], found.error[0]
    return Estimate(values, errors, "quadrature")
