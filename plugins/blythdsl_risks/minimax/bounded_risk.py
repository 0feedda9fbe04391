"""`bayes(prior, max_risk =, over =)`: the best rule under a bound on risk, and its certificate.

For any measure m on the region, a rule within the bound c has a mean risk of at least the Bayes
risk of the prior plus m, less c times the mass of m. The solver is not believed: that bound, the
rule's mean risk and its worst risk in the region are all computed afresh.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from blythdsl.decisions import IntegratedRisks, Prior, Risks, Setting, Strategies
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.objects import Block, Facts, Points, Record
from blythdsl.objects.context import Context
from blythdsl.tables import Table
from blythdsl_risks.dominance.space import domains_of, is_compact
from blythdsl_risks.dominance.worst_risk import worst_of
from blythdsl_risks.minimax.certificates import TOLERANCE, bayes_risk_below
from blythdsl_risks.minimax.query import minimax_record, window_of
from blythdsl_risks.minimax.report import atom_blocks
from blythdsl_risks.problems import BoundedRisk, Masses
from blythdsl_risks.rules import BayesRule, ComputedRule

_KIND = "rule under a bound on risk"
# A share of the multipliers that is there only because of the solver's barrier.
_SHOWN = 1e-9


def bounded_rule(
    context: Context, setting: Setting, prior: Prior, region: Setting, level: float
) -> ComputedRule:
    if not math.isfinite(level):
        raise ProgramError(f"`max_risk` must be a finite number, not {level}")
    if region.model.observations is not setting.model.observations:
        raise ProgramError(
            f"`over` must be a part of the model `{setting.model.name}`",
            hint=f"make one with `restrict({setting.model.name}, ...)`",
        )
    if not np.isfinite(context.solve(Masses(setting, prior)).answer.value).all():
        raise NoAnswer("a bound on risk needs a proper prior, so that mean risks can be compared")
    name = f"bayes({prior.name}, max_risk = {level:g})"
    with suppress(NoAnswer):
        free = BayesRule(name, setting, prior)
        if worst_of(context, region, free).upper <= level + TOLERANCE * abs(level):
            return _unbound(context, free)
    closed = (
        region if all(map(is_compact, domains_of(region).values())) else window_of(context, region)
    )
    try:
        found = context.solve(BoundedRisk(setting, prior, closed.model.parameters, level)).answer
        return _certified(context, BayesRule(name, setting, prior), region, level, found)
    except Unverified:
        _refuse_if_impossible(context, region, level)
        raise


def _unbound(context: Context, rule: BayesRule) -> BayesRule:
    mean = context.solve(IntegratedRisks(rule.setting, rule, rule.prior)).answer[0]
    fields = {"lower": mean.value - mean.error, "upper": mean.value + mean.error}
    reason = "the Bayes rule itself keeps within the bound"
    blocks: list[Block] = [Facts(list(fields.items())), f"{reason.capitalize()}."]
    return replace(rule, certificate=Record(_KIND, fields, blocks, absent={"prior": reason}))


def _certified(
    context: Context, free: BayesRule, region: Setting, level: float, found: Strategies
) -> ComputedRule:
    setting, prior, weight = free.setting, free.prior, float(found.masses.sum())
    if (found.masses < 0).any() or not math.isfinite(weight):
        raise Unverified("the multipliers that were found are not a measure")
    region.model.check_parameters(found.atoms, "a multiplier was put at ")
    atoms = Points(
        {
            n: np.concatenate([prior.atoms.get(n, cells[:0]), cells])
            for n, cells in found.atoms.items()
        }
    )
    both = Prior(prior.name, prior.components, atoms, np.r_[prior.masses, found.masses])
    rule = (
        replace(found.rule, name=free.name)
        if isinstance(found.rule, ComputedRule)
        else replace(free, prior=both)
    )
    mean = context.solve(IntegratedRisks(setting, rule, prior)).answer[0]
    risks = context.solve(Risks(setting, rule, found.atoms)).answer
    total = float(mean.value - mean.error + (risks.value - risks.error) @ found.masses)
    least = (
        total
        if isinstance(rule, BayesRule)
        else bayes_risk_below(context, setting, both, rule, total)
    )
    worst = worst_of(context, region, rule).upper
    lower, upper = least - level * weight, float(mean.value + mean.error)
    is_within = worst <= level + TOLERANCE * (abs(level) or 1e-6)
    if not (is_within and abs(upper - lower) <= TOLERANCE * max(1.0, abs(upper))):
        raise Unverified(
            f"the best rule under the bound was not found: its mean risk is at least {lower:.10g}, "
            f"and the rule that was found has {upper:.10g}, with a worst risk of {worst:.10g}",
            hint="the bound may bind at infinitely many parameter values; narrow `over` with "
            "`restrict`",
        )
    shown = found.masses > _SHOWN * weight
    hardest = Prior(
        "", (), found.atoms.rows(shown), found.masses[shown] / found.masses[shown].sum()
    )
    fields = {"lower": min(lower, upper), "upper": upper}
    blocks = [Facts([*fields.items(), ("worst risk", worst)]), *atom_blocks(hardest)]
    table = Table.of(hardest.atoms).reweighted(hardest.masses)
    return replace(rule, certificate=Record(_KIND, {**fields, "prior": table}, blocks))


def _refuse_if_impossible(context: Context, region: Setting, level: float) -> None:
    try:
        least = minimax_record(context, region, None, None).fields["lower"]
    except Unverified:
        return
    if least > level:
        raise NoAnswer(
            f"no rule keeps its risk at most {level:g} throughout `{region.model.name}`: the least "
            f"worst risk there is {least:.10g}"
        )
