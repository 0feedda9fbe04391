"""The numbers of Blyth's method at each index: masses, integrated risks, gaps and the bound."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.decisions import IntegratedRisks, Prior, Rule, Setting, Weighting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import Formula, compare
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.problems import Gaps, Masses
from blythdsl_risks.rules import BayesRule

# A gap within its error of 0 is 0 only if that error is rounding in the risks: this share of them.
_NEGLIGIBLE = 1e-12
# With a larger relative error, the risk less the gap has lost too many digits to be shown.
_CANCELLED = 1e-8


def undefined(count: int) -> Estimate:
    return Estimate(np.full(count, np.nan), np.zeros(count), "")


def quotient(above: Estimate, below: Estimate) -> Estimate:
    """Unlike `/`, it leaves a row undefined where the divisor is, or is 0."""
    with np.errstate(all="ignore"):
        value = above.value / below.value
        error = (above.error + abs(value) * below.error) / below.value + EPSILON * abs(value)
    return replace(above, value=value, error=np.where(np.isfinite(value), error, 0.0))


@dataclass(frozen=True, eq=False)
class PriorSequence:
    """A rule against the priors that some weights make. What is not asked for stays undefined."""

    context: Context
    setting: Setting
    rule: Rule
    prior: Prior
    weights: Weighting

    def _on(self, rows: Any, problem: Any, *arguments: Any) -> Estimate:
        """A problem's answers for some of the weights."""
        found = undefined(len(self.weights))
        if not rows.any():
            return found
        weights = self.weights
        if not rows.all():
            weights = replace(weights, values=weights.values.rows(rows))
        answer = self.context.solve(problem(self.setting, *arguments, self.prior, weights)).answer
        found.value[rows], found.error[rows] = answer.value, answer.error
        return replace(found, method=answer.method, reason=answer.reason)

    def masses(self) -> Estimate:
        return self._on(np.ones(len(self.weights), bool), Masses)

    def risks(self, rows: Any) -> Estimate:
        return self._on(rows, IntegratedRisks, self.rule)

    def gaps(self, risks: Estimate) -> Estimate:
        """Where the integrated risk is finite. One that is lost in rounding is zero."""
        finite = np.isfinite(risks.value)
        gaps = self._on(finite, Gaps, self.rule)
        least = abs(risks.value[finite]).min(initial=np.inf)
        gaps.value[(gaps.value <= gaps.error) & (gaps.error <= _NEGLIGIBLE * least)] = 0
        return gaps

    def least_risks(self, risks: Estimate, gaps: Estimate) -> Estimate:
        """The risk less the gap; where that loses its digits, the Bayes rule's own risk."""
        with np.errstate(invalid="ignore"):
            value, error = risks.value - gaps.value, risks.error + gaps.error
        lost = (error > _CANCELLED * abs(value)) & (abs(value) < abs(risks.value) / 10)
        for row in np.flatnonzero(lost | (risks.value == np.inf)):
            prior = self._weighted(self.weights.at(int(row)))
            rule = BayesRule(f"bayes({prior.name})", self.setting, prior)
            try:
                found = self.context.solve(IntegratedRisks(self.setting, rule, prior)).answer[0]
            except Unverified:
                continue
            value[row], error[row] = found.value, found.error
        return replace(risks, value=value, error=error, reason="")

    def has_finite_bayes_risk(self) -> bool:
        """Under the whole prior, if it is proper: then G vanishes by dominated convergence."""
        whole = replace(self, weights=Weighting())
        try:
            return bool(np.isfinite(whole.risks(np.isfinite(whole.masses().value)).value).all())
        except NoAnswer:
            return False

    def _weighted(self, weight: Formula) -> Prior:
        prior = self.prior
        masses = prior.masses * numbers(weight, prior.atoms) if prior.atoms else prior.masses
        parts = tuple(part.times(weight) for part in prior.components)
        return Prior(f"{prior.name} * {self.weights.name}", parts, prior.atoms, masses)

    def masses_above(self, row: int, level: float) -> Estimate:
        """Each weighted prior's mass on the fixed set where one of the weights reaches a level."""
        inside = compare("ge", self.weights.at(row), level)
        weights = replace(self.weights, formula=self.weights.formula * inside)
        return replace(self, weights=weights).masses()
