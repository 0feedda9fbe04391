"""Bounds on a minimax risk, computed by the risk backends and never taken from a solver.

For any prior p and any rule d, the Bayes risk of p is at most the minimax risk, and the worst risk
of d at least that: min over d' of r(p, d') <= min over d' of max R(., d') <= max R(., d).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from blythdsl.decisions import (
    IntegratedRisks,
    LeastFavourable,
    Prior,
    PriorSet,
    Risks,
    Rule,
    Setting,
    Weighting,
)
from blythdsl.errors import Unverified
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON
from blythdsl.sets import GreatestMean, verify
from blythdsl_risks.dominance.worst_risk import worst_of
from blythdsl_risks.minimax.prior_sets import pieces_of
from blythdsl_risks.problems import Gaps
from blythdsl_risks.rules import BayesRule

TOLERANCE = 1e-8
"""How far apart the bounds may be: some digits above the errors of the risks behind them."""
# However small the value, the bounds must share this much of it.
_FIVE_DIGITS = 1e-5
# Masses that total 1 but for rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Bounds:
    """`lower` is the Bayes risk of `prior`, or a limit of Bayes risks; `upper` the rule's worst."""

    lower: float
    upper: float
    prior: Prior | None
    rule: Rule
    method: str
    size: float = 0.0
    """About how large the terms of a risk are, in case they cancel."""

    @property
    def closed(self) -> bool:
        """Within 1e-8, or that share of a large value; a small value must have its digits too."""
        size = max(abs(self.lower), self.size)
        allowed = min(TOLERANCE * max(1.0, size), _FIVE_DIGITS * size)
        return abs(self.upper - self.lower) <= allowed < np.inf or self.upper == self.lower


def bounds_by_atoms(context: Context, setting: Setting, problem: LeastFavourable) -> Bounds:
    """Solve the problem, perhaps on a part of the setting's parameters, and check it on all."""
    solved = context.solve(problem)
    found, priors = solved.answer, problem.priors
    if (found.masses < 0).any() or abs(found.masses.sum() - 1) > _ROUNDING:
        raise Unverified(f"the prior that {solved.backend} found is not a distribution")
    used = found.masses > 0
    support = Prior("least favourable", (), found.atoms.rows(used), found.masses[used])
    rule = found.rule or BayesRule("minimax rule", setting, support)
    risks = context.solve(Risks(setting, rule, support.atoms)).answer
    size = float(np.abs(risks.value) @ support.masses)
    lower = float((risks.value - risks.error) @ support.masses) - 8 * EPSILON * size
    if found.rule is not None:
        lower = bayes_risk_below(context, setting, support, rule, lower) - 8 * EPSILON * size
    if priors is None:
        upper = worst_of(context, setting, rule).upper
    else:
        upper = _worst_in_set(context, setting, rule, priors, found.masses)
    prior = Prior(support.name, (), found.atoms, found.masses)
    return Bounds(lower, upper, prior, rule, solved.backend, size)


def bayes_risk_below(
    context: Context, setting: Setting, prior: Prior, rule: Rule, mean: float
) -> float:
    """A lower bound on a prior's Bayes risk, given one on the mean risk of a rule.

    The rule's regret is well defined even where several actions tie, which the Bayes rule is not.
    """
    try:
        gap = context.solve(Gaps(setting, rule, prior, Weighting())).answer[0]
    except Unverified:
        bayes = BayesRule("the prior's Bayes rule", setting, prior)
        if prior.components:
            least = context.solve(IntegratedRisks(setting, bayes, prior)).answer[0]
            return float(least.value - least.error)
        risks = context.solve(Risks(setting, bayes, prior.atoms)).answer
        return float((risks.value - risks.error) @ prior.masses)
    return float(mean - gap.value - gap.error)


def _worst_in_set(
    context: Context, setting: Setting, rule: Rule, priors: PriorSet, masses: np.ndarray
) -> float:
    pieces = pieces_of(context, priors)
    risks = context.solve(Risks(setting, rule, priors.rows)).answer
    if not np.isfinite(risks.value).all():
        return np.inf
    extreme = context.solve(GreatestMean(pieces, risks.value + risks.error)).answer
    # Against a union nature may mix priors from its parts, and so leave it.
    if len(pieces) == 1:
        verify(pieces[0], masses)
    return float(extreme.value + extreme.error)
