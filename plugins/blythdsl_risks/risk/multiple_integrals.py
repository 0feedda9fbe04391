"""Risks that are integrals over several observations, made small by symmetry and independence."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from blythdsl.decisions import Risks, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth
from blythdsl_risks.bayes.formulas import NO_FORM, rule_choices
from blythdsl_risks.expectations.estimates import MOST_NESTED, accurate, is_sharp, sum_of
from blythdsl_risks.expectations.truncation import can_truncate
from blythdsl_risks.reductions.reduced_loss import ReducedLoss, reduced_loss
from blythdsl_risks.risk.normal_score_rule import scored_risk
from blythdsl_risks.rules import BayesRule, choices_of
from blythdsl_risks.tuned_rules import in_general
from blythdsl_risks.unsupported import Unsupported, require_several

# The work for one risk against that of an exact sum, by the most coordinates that are nested.
_COSTS = (1, 10, 400, 400)


def by_reduction(context: Context, problem: Risks) -> Estimate:
    if not (isinstance(problem.rule, BayesRule) and len(problem.rule.setting.parameters) > 1):
        require_several(problem.setting)
    found, rule = reduced_risks(context, problem), problem.rule
    if isinstance(rule, BayesRule) and np.isnan(found.value).any():
        place = problem.at.text(int(np.isnan(found.value).argmax()))
        raise NoAnswer(
            f"`{rule.name}` has no risk at {place}: at some possible data it has no action, "
            "or the loss has no value",
            hint="the posterior is improper there, or its tails are too heavy for this loss",
        )
    return accurate(found, f"the risk of `{rule.name}`")


def reduced_losses(context: Context, setting: Setting, rule: Rule) -> list[ReducedLoss]:
    """One for each of the rule's choices."""
    choices = rule_choices(context, setting, rule)
    if choices is None:
        raise Unsupported(NO_FORM)
    return [reduced_loss(context, setting, choice) for choice in choices]


def reduced_risks(context: Context, problem: Risks) -> Estimate:
    """With errors that may be large."""
    scored = scored_risk(context, problem.setting, problem.rule)
    if scored:
        return scored.run(problem.at)
    if tuned := tuned_losses(context, problem):
        with suppress(Unverified):
            if is_sharp(found := _total(*tuned)):
                return found
    return _total(reduced_losses(context, problem.setting, problem.rule), problem.at)


def _total(losses: Sequence[ReducedLoss], at: Points) -> Estimate:
    return sum_of(
        [e.laplace_transform.run(at) if e.laplace_transform else e.mean(at) for e in losses]
    )


def tuned_losses(context: Context, problem: Risks) -> tuple[list[ReducedLoss], Points] | None:
    """One reduction for all values of a rule's constants, if it leaves only single integrals."""
    setting, (rule, at) = problem.setting, in_general(context, problem)

    def reduced() -> list[ReducedLoss] | None:
        try:
            losses = reduced_losses(context, setting, rule)
            return losses if _depth(losses) <= 1 else None
        except Unverified:
            return None

    losses = rule is not problem.rule and context.cached((tuned_losses, setting, rule), reduced)
    return (losses, at) if losses else None


def _depth(losses: Sequence[ReducedLoss]) -> int:
    return max(1 if e.laplace_transform else e.expectations.deepest(e.integrand) for e in losses)


def cost_of(context: Context, setting: Setting, rule: Rule) -> float:
    """Roughly, what one risk costs in exact sums: by the most dimensions of its integrals."""
    if scored_risk(context, setting, rule):
        return _COSTS[0]
    return _COSTS[_depth(reduced_losses(context, setting, rule))]


def jagged_counts(context: Context, setting: Setting, rule: Rule) -> list[Factor]:
    """The counts of a risk that is a multiple sum with jumps or kinks, whose terms all count."""
    found: list[Factor] = []
    for choice in choices_of(context, setting, rule) or ():
        loss = reduced_loss(context, setting, choice)
        integrand, used = loss.integrand, loss.used
        smooth = is_smooth(integrand, names_of([x for f in used for x in f.coordinates]))
        if can_truncate(used, integrand) and not smooth and len(used) <= MOST_NESTED:
            found += used * (loss.expectations.deepest(integrand) > 1)
    return found
