"""Trying the theorems in turn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.decisions import Judgement, Rule, Setting, WrittenRule
from blythdsl.errors import NoAnswer
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL
from blythdsl_risks.admissibility import (
    bayes_rules,
    brown,
    equivariant,
    finite,
    linear,
    matrices,
    pitman,
    poisson_means,
    witnesses,
)
from blythdsl_risks.admissibility.case import Case, Unsettled
from blythdsl_risks.admissibility.ends import require_continuous_ends
from blythdsl_risks.rules import BayesRule, ComputedRule, traced_rule

# A theorem returns None where it is not about this kind of problem at all.
THEOREMS = (
    linear.karlin,
    linear.linear_dominance,
    linear.constant_at_an_end,
    bayes_rules.constant_rule,
    brown.brown_for_priors,
    bayes_rules.unique_bayes,
    bayes_rules.countable_bayes,
    finite.finite_problem,
    pitman.best_for_a_location,
    pitman.best_for_a_scale,
    matrices.cohen,
    poisson_means.unbiased_rule,
    matrices.mean_with_unknown_variance,
    witnesses.outside_the_range,
    witnesses.rao_blackwell,
    witnesses.not_generalized_bayes,
    brown.brown_for_formulas,
    equivariant.better_equivariant,
    equivariant.stein_variance,
)


def judge(context: Context, setting: Setting, rule: Rule) -> Judgement:
    if holder := _rounded_part(context, setting, rule):
        reason = (
            f"{holder} holds a computed number that rounds to a round one, as `1 + exp(-50)` "
            "does, so it may lie on either side of a borderline. If it is exact, write it in "
            "fractions."
        )
        return Judgement("unknown", "", f"No theorem settles it.\n{reason}")
    case = Case(context, setting, rule)
    if isinstance(rule, BayesRule) and case.action:
        case.require_legal(case.action)
    missing = []
    # The other theorems let each parameter and each action run over its whole axis.
    for theorem in (bayes_rules.unique_bayes,) if setting.is_tied else THEOREMS:
        try:
            with np.errstate(all="ignore"):
                finding = theorem(case)
            if finding and finding.verdict == "inadmissible":
                require_continuous_ends(case)
        except Unsettled as gap:
            missing.append(str(gap))
        except NoAnswer as failure:
            missing.append(f"One step could not be done: {failure.diagnostic.message}.")
        else:
            if finding:
                return _with_remarks(case, finding)
    reasons = dict.fromkeys(missing or [_nothing_applies(case)])
    return Judgement("unknown", "", "\n".join(["No theorem settles it.", *reasons]))


def _rounded_part(context: Context, setting: Setting, rule: Rule) -> str:
    if setting.rounded or (isinstance(rule, ComputedRule) and rule.setting.rounded):
        return "The model or the loss"
    if isinstance(rule, BayesRule) and rule.prior.rounded:
        return "The prior"
    before = context.roundings
    if isinstance(rule, WrittenRule):
        traced_rule(context, setting, rule)
    return "The rule" if rule.rounded or context.roundings > before else ""


def _with_remarks(case: Case, finding: Judgement) -> Judgement:
    lines = [finding.reason]
    if case.squares and case.weighs_alike and not case.squares.is_even:
        lines.append(
            "Fixed ratios between the coordinates' weights do not change which rules are "
            "admissible."
        )
    may_stray = finding.verdict == "inadmissible" and finding.theorem != finite.DOMINANCE
    if may_stray and case.squares and case.setting.action.axis != REAL:
        lines.append(
            "A better rule can be kept among the actions: clip it to their range, and average it "
            "with this one."
        )
    return replace(finding, reason="\n".join(lines))


def _nothing_applies(case: Case) -> str:
    if case.setting.is_tied:
        return (
            "On a simplex or on intervals, only a Bayes rule is judged: ask about `bayes(prior)`."
        )
    if isinstance(case.rule, BayesRule):
        return "It is the Bayes rule for another model or loss, and has no closed form."
    if case.action is None:
        return "The theorems need a rule with one closed formula, or a Bayes rule."
    if case.squares is None:
        return (
            "The loss is not a squared error over actions that cover its target, and the rule is "
            "not known to be Bayes. If it is, ask about `bayes(prior)`."
        )
    return (
        "The results on linear rules do not cover it, and no rule was proved to dominate it. "
        "If it is a Bayes rule, ask about `bayes(prior)`."
    )
