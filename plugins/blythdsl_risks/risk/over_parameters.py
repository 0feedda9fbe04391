"""Integrated risks with the parameters outermost: the mass of the prior times the risk function.

The risk enters as a constant where invariance proves it one, as a formula where it has one, and
otherwise as a computed function of its maximal invariant or of at most three parameters.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, leading_term
from blythdsl.decisions import IntegratedRisks, Prior, Risks, Rule, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ZERO,
    Formula,
    Opaque,
    opaque,
    substitute,
)
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.bayes.formulas import rule_choices
from blythdsl_risks.expectations.estimates import MOST_NESTED, is_loose, sum_of
from blythdsl_risks.expectations.sums import can_sum
from blythdsl_risks.problems import Masses
from blythdsl_risks.reductions.frames import shrinkage_of
from blythdsl_risks.reductions.spherical import radial_rule
from blythdsl_risks.risk.masses import over_atoms
from blythdsl_risks.risk.maximal_invariant import MaximalInvariant, maximal_invariant
from blythdsl_risks.risk.multiple_integrals import cost_of, reduced_risks
from blythdsl_risks.risk.polynomial import risk_formula
from blythdsl_risks.rules import BayesRule
from blythdsl_risks.unsupported import require_several

# Bands of |log10| of the parameters. The risk must be verified in the first.
_BANDS = (0, 3, 9, 20, 40)
# What one integrated risk may spend, in the units of `cost_of`.
_WORK = 1e6


@dataclass(eq=False)
class _Risk(Opaque):
    """The risk as a function of the parameters, or of the invariant of an axis."""

    context: Context
    setting: Setting
    rule: Rule
    axis: MaximalInvariant | None
    allowance: float
    name = "risk"

    def tail(self, point: float, side: int, *args: Formula) -> Formula | None:
        """Far out, a spherical rule's squared error is the noise plus the square of its drift."""
        block, *others = observations_in(self.setting).blocks
        squares = (
            loss_shape(self.setting).squared_error
            if self.axis and point == np.inf and not others
            else None
        )
        if not (squares and squares.is_even and block.means == squares.targets):
            return None
        (choice,) = rule_choices(self.context, self.setting, self.rule) or ()
        rule, weight = shrinkage_of(choice.action, block), squares.weights[0]
        exact = Algebra().is_zero(self.setting.loss_at(squares.targets))
        if not (rule and rule.frame.centre and weight.is_constant and exact and len(args) == 1):
            return None
        r = rule.frame.shell.radius
        drift = (rule.gain - 1) * r
        if isinstance(self.rule, BayesRule) and not rule.gain.is_constant:
            posterior = radial_rule(self.context, self.rule.setting, self.rule.prior)
            drift = ZERO if posterior and posterior.prior.has_power_tail else drift
        lead = leading_term(drift, r, np.inf)
        if drift is not ZERO and (isinstance(lead, str) or not lead.is_power):
            return None
        noise = len(block.coordinates) * variance_of(block.normals[0])
        return weight * (noise + substitute(drift, {r: args[0]}) ** 2)

    def with_error(self, *args: Any) -> tuple[Floats, Floats]:
        arrays = np.broadcast_arrays(*args)
        columns = [each.ravel() for each in arrays]
        names = (theta.value for theta in self.setting.parameters)
        at: Points = (
            self.axis.points(*columns) if self.axis else Points(zip(names, columns, strict=True))
        )
        self.allowance -= len(columns[0])
        if self.allowance < 0:
            raise Unverified("this integrated risk needs the risk at too many parameter values")
        values, errors = np.full(len(columns[0]), np.nan), np.zeros(len(columns[0]))
        # The search for a divergence looks very far out, where it must do without a value.
        with np.errstate(divide="ignore"):
            decades = abs(np.log10(abs(np.array(columns, float))))
        remoteness = np.where(np.isfinite(decades), decades, 0).max(axis=0)
        for start, stop in pairwise(_BANDS):
            rows = np.flatnonzero((start <= remoteness) & (remoteness < stop))
            if not len(rows):
                continue
            try:
                found = reduced_risks(self.context, Risks(self.setting, self.rule, at.rows(rows)))
            except Unverified:
                if not start:
                    raise
                continue
            values[rows], errors[rows] = np.where(is_loose(found), np.nan, found.value), found.error
        return values.reshape(arrays[0].shape), errors.reshape(arrays[0].shape)


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    setting, rule, prior, weights = problem.setting, problem.rule, problem.prior, problem.weights
    require_several(setting)
    parts = []
    if len(prior.masses):
        parts.append(
            over_atoms(prior, weights, context.solve(Risks(setting, rule, prior.atoms)).answer)
        )
    if prior.components:
        parts.append(_against(context, replace(problem, prior=Prior(prior.name, prior.components))))
    return sum_of(parts)


def _against(context: Context, problem: IntegratedRisks) -> Estimate:
    setting, rule, weights = problem.setting, problem.rule, problem.weights
    is_signed = not loss_shape(setting).is_nonnegative

    def mass(formula: Formula) -> Estimate:
        weighting = replace(weights, formula=weights.formula * formula, is_signed=is_signed)
        return context.solve(Masses(setting, problem.prior, weighting)).answer

    axis = maximal_invariant(context, setting, [rule])
    if axis and axis.domain.low is axis.domain.high:
        constant = context.solve(Risks(setting, rule, axis.points([0.0]))).answer
        return mass(axis.factor) * constant
    choices = rule_choices(context, setting, rule)
    formula = risk_formula(setting, choices) if choices else None
    if formula is not None:
        return mass(formula)
    risk = _Risk(context, setting, rule, axis, _WORK / cost_of(context, setting, rule))
    if axis:
        return mass(axis.factor * opaque(risk, axis.invariant))
    if len(setting.parameters) > (MOST_NESTED if can_sum(observations_in(setting).factors) else 2):
        raise Unverified(
            f"an integrated risk over {len(setting.parameters)} parameters needs a symmetry, or a "
            "prior, a loss and a rule that all treat the parameters one by one"
        )
    return mass(opaque(risk, *setting.parameters))
