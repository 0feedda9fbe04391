"""Several observations, replaced by one statistic that is sufficient for them.

The posterior given the data is that given the statistic (the factorisation theorem), so a Bayes
rule is a function of it. A written rule must be proved to be one. Its risk is then the same in the
model whose one observation is the statistic, and no rule does better than the best of those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blythdsl.decisions import (
    BayesActions,
    BayesFormulas,
    Choice,
    Gaps,
    IntegratedRisks,
    LeastFavourable,
    Model,
    PosteriorLosses,
    Risks,
    Rule,
    Setting,
    Strategies,
)
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.sufficiency import Sufficient
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.rules import BayesRule, ExplicitRule, choices_of
from blythdsl_risks.unsupported import Unsupported


def of_a_rule(context: Context, problem: Risks | IntegratedRisks | Gaps) -> Estimate:
    setting, rule = _with_rule(context, problem.setting, problem.rule)
    return context.solve(replace(problem, setting=setting, rule=rule)).answer


def given_data(context: Context, problem: BayesActions | PosteriorLosses) -> Estimate:
    smaller, statistic = _smaller(context, problem.setting)
    at = {t.value: numbers(formula, problem.at) for t, formula in statistic.formulas.items()}
    return context.solve(replace(problem, setting=smaller, at=at)).answer


def formulas(context: Context, problem: BayesFormulas) -> tuple[Choice, ...]:
    smaller, statistic = _smaller(context, problem.setting)
    return _in_observations(context.solve(replace(problem, setting=smaller)).answer, statistic)


def least_favourable(context: Context, problem: LeastFavourable) -> Strategies:
    smaller, statistic = _smaller(context, problem.setting)
    whole = problem.whole and _smaller(context, problem.whole)[0]
    found = context.solve(replace(problem, setting=smaller, whole=whole)).answer
    choices = found.rule and choices_of(context, smaller, found.rule)
    if not (found.rule and choices):
        return replace(found, rule=None)
    rule = ExplicitRule(found.rule.name, problem.setting, _in_observations(choices, statistic))
    return replace(found, rule=rule)


def through_statistic(context: Context, setting: Setting, rule: Rule) -> tuple[Setting, Rule]:
    """The same setting and rule with one observation, if a sufficient statistic allows it."""
    try:
        return _with_rule(context, setting, rule)
    except Unsupported:
        return setting, rule


def _smaller(context: Context, setting: Setting) -> tuple[Setting, Sufficient]:
    if len(setting.observations) == 1:
        raise Unsupported("the model has only one observation")
    statistic = observations_in(setting).statistic
    if statistic is None:
        raise Unsupported("the observations have no single sufficient statistic")

    def built() -> Setting:
        laws = {t.value: law for t, law in statistic.laws.items()}
        return replace(setting, model=Model(setting.model.name, setting.model.parameters, laws))

    return context.cached((Sufficient, setting), built), statistic


def _with_rule(context: Context, setting: Setting, rule: Rule) -> tuple[Setting, Rule]:
    smaller, statistic = _smaller(context, setting)

    def rewritten() -> Rule | None:
        if isinstance(rule, BayesRule):
            own = observations_in(rule.setting).statistic
            if own is None or own.formulas != statistic.formulas:
                return None
            return replace(rule, setting=_smaller(context, rule.setting)[0])
        choices = []
        for choice in choices_of(context, setting, rule) or ():
            found = statistic.rewritten([choice.probability, *choice.action])
            if found is None:
                return None
            choices.append(Choice(tuple(found[1:]), found[0]))
        return ExplicitRule(rule.name, smaller, tuple(choices)) if choices else None

    found = context.cached((Sufficient, setting, rule), rewritten)
    if found is None:
        raise Unsupported(f"`{rule.name}` is not a function of the sufficient statistic")
    return smaller, found


def _in_observations(choices: Sequence[Choice], statistic: Sufficient) -> tuple[Choice, ...]:
    return tuple(choice.substituted(statistic.formulas) for choice in choices)
