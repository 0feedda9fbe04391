"""Several observations, replaced by one sufficient statistic, or by independent ones.

The posterior given the data is that given the statistic (the factorisation theorem), so a Bayes
rule is a function of it. A written rule must be proved to be one. Its risk is then the same in the
model whose one observation is the statistic, and no rule does better than the best of those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blythdsl.decisions import (
    BayesActions,
    Choice,
    IntegratedRisks,
    LeastFavourable,
    Risks,
    Rule,
    Setting,
    Strategies,
)
from blythdsl.errors import Unverified
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.recodings import Recoding
from blythdsl_risks.analysis.sufficiency import Sufficient
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.problems import BayesFormulas, BoundedRisk, Gaps, PosteriorLosses
from blythdsl_risks.rules import BayesRule, ExplicitRule, choices_of
from blythdsl_risks.unsupported import Unsupported


def of_a_rule(context: Context, problem: Risks | IntegratedRisks | Gaps) -> Estimate:
    setting, rule = _with_rule(context, problem.setting, problem.rule)
    return context.solve(replace(problem, setting=setting, rule=rule)).answer


def given_data(context: Context, problem: BayesActions | PosteriorLosses) -> Estimate:
    smaller, statistic = _smaller(context, problem.setting, codes=False)
    at = Points(
        {t.value: numbers(formula, problem.at) for t, formula in statistic.formulas.items()}
    )
    return context.solve(replace(problem, setting=smaller, at=at)).answer


def formulas(context: Context, problem: BayesFormulas) -> tuple[Choice, ...]:
    smaller, statistic = _smaller(
        context, problem.setting, codes=len(problem.setting.parameters) == 1
    )
    return _in_observations(context.solve(replace(problem, setting=smaller)).answer, statistic)


def least_favourable(context: Context, problem: LeastFavourable | BoundedRisk) -> Strategies:
    smaller, statistic = _smaller(context, problem.setting)
    posed = replace(problem, setting=smaller)
    if isinstance(posed, LeastFavourable) and posed.whole:
        posed = replace(posed, whole=_smaller(context, posed.whole)[0])
    found = context.solve(posed).answer
    choices = found.rule and choices_of(context, smaller, found.rule)
    if not (found.rule and choices):
        return replace(found, rule=None)
    rule = ExplicitRule(found.rule.name, problem.setting, _in_observations(choices, statistic))
    return replace(found, rule=rule)


def through_statistic(context: Context, setting: Setting, rule: Rule) -> tuple[Setting, Rule]:
    """The same setting and rule with one observation, if a sufficient statistic allows it."""
    try:
        return through_statistic(context, *_with_rule(context, setting, rule))
    except Unsupported:
        return setting, rule


def recoded(
    context: Context, setting: Setting, rules: Sequence[Rule]
) -> tuple[Setting, list[Rule]]:
    """The same setting and rules with independent observations, if they are not so already."""
    if observations_in(setting).recoding is None:
        return setting, list(rules)
    return _smaller(context, setting)[0], [_with_rule(context, setting, rule)[1] for rule in rules]


def _statistic_of(setting: Setting) -> Sufficient | Recoding | None:
    observations = observations_in(setting)
    return observations.recoding or observations.statistic


def _smaller(
    context: Context, setting: Setting, *, codes: bool = True
) -> tuple[Setting, Sufficient | Recoding]:
    if len(setting.observations) == 1:
        raise Unsupported("the model has only one observation")
    statistic = _statistic_of(setting)
    if statistic is None or (_has_codes(statistic) and not codes):
        raise Unsupported("the observations have no single sufficient statistic")

    def built() -> Setting:
        laws = {t.value: law for t, law in statistic.laws.items()}
        return replace(setting, model=replace(setting.model, observations=laws))

    return context.cached((Sufficient, setting), built), statistic


def _with_rule(context: Context, setting: Setting, rule: Rule) -> tuple[Setting, Rule]:
    smaller, statistic = _smaller(context, setting)

    def rewritten() -> Rule | None:
        written = choices_of(context, setting, rule)
        if isinstance(rule, BayesRule):
            # Conjugate forms show in the counts, and not in their code.
            if _has_codes(statistic) and len(rule.setting.parameters) > 1:
                written = _formulas(context, rule)
            own = _statistic_of(rule.setting)
            if not written and own and own.formulas == statistic.formulas:
                return replace(rule, setting=_smaller(context, rule.setting)[0])
            if not written and isinstance(statistic, Recoding):
                written = _formulas(context, rule)
        choices = []
        for choice in written or ():
            found = statistic.rewritten([choice.probability, *choice.action])
            if found is None:
                return None
            choices.append(Choice(tuple(found[1:]), found[0]))
        return ExplicitRule(rule.name, smaller, tuple(choices)) if choices else None

    found = context.cached((Sufficient, setting, rule), rewritten)
    if found is None:
        raise Unsupported(f"`{rule.name}` is not a function of the sufficient statistic")
    return smaller, found


def _formulas(context: Context, rule: BayesRule) -> tuple[Choice, ...] | None:
    try:
        return rule.formulas(context)
    except Unverified:
        return None


def _has_codes(statistic: Sufficient | Recoding) -> bool:
    return isinstance(statistic, Recoding) and statistic.has_codes


def _in_observations(
    choices: Sequence[Choice], statistic: Sufficient | Recoding
) -> tuple[Choice, ...]:
    return tuple(choice.substituted(statistic.formulas) for choice in choices)
