"""Risks of Bayes rules that cost an integral at each point, by a product rule with few points.

Each statistic is written as its quantile at a normal score. The loss is then smooth against a
normal density, where the trapezoidal rule needs far fewer points than an adaptive rule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from blythdsl.analysis import Algebra, derivative, enclose
from blythdsl.decisions import Rule, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, evaluate_formula, plain_powers, var
from blythdsl.objects import Evidence, Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Stretch
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth, loss_shape
from blythdsl_risks.analysis.minimisers import minimisers_of
from blythdsl_risks.bayes.formulas import moment_rule
from blythdsl_risks.expectations.estimates import MOST_NESTED
from blythdsl_risks.expectations.sums import can_sum
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.reductions.spherical import radial_rule
from blythdsl_risks.rules import BayesRule

_REACH = 7.5
_STEPS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18)
_WANTED = 1e-8
_FEWEST_STEPS = 3
# Across one step, a loss that the points resolve bends by about as much as it varies over all of
# them. A dip of a tenth of a step's width bends a hundred times more.
_SHARPEST = 100
_METHOD = "a product rule in normal scores"


@dataclass(frozen=True)
class ScoredRisk:
    """`loss` is in the parameters and in `means`, which stand for the posterior's means."""

    posterior: Posterior
    loss: Formula
    means: tuple[Formula, ...]
    plain: bool

    def run(self, at: Points) -> Estimate:
        count = at.count
        steps = [step for step in _STEPS if self.posterior.affords(count * self._work(step))]
        if len(steps) < _FEWEST_STEPS:
            raise Unverified(
                f"this risk needs too many posteriors: each is an integral over "
                f"{self.posterior.dimension} parameter(s), and the data have "
                f"{len(self.posterior.likelihood.factors)} statistics",
                hint="a prior that is normal, gamma or beta in a parameter has a closed form in it"
                + "; or ask at fewer parameter values" * (count > 1),
            )
        values, errors = np.full(count, np.inf), np.full(count, np.inf)
        for step in steps:
            rows = np.flatnonzero(~(errors < _WANTED * abs(values)))
            if len(rows):
                value, error = self._sums(at.rows(rows), step)
                errors[rows], values[rows] = abs(value - values[rows]) + error, value
        if not np.isfinite(errors).all():
            raise Unverified("the loss is not finite at some possible data")
        return Estimate(values, errors, _METHOD, evidence=Evidence.SEARCHED)

    def _work(self, step: float) -> float:
        """The points of the lattice, weighted so that a risk takes seconds and not minutes."""
        size = len(self.posterior.likelihood.factors)
        log_ball = size / 2 * math.log(math.pi * (_REACH / step) ** 2) - math.lgamma(size / 2 + 1)
        boxed = self.posterior.dimension > 1 and not any(
            isinstance(domain, Stretch) and np.isinf(domain.bounds()).any()
            for kernel in self.posterior.kernels
            for _, domain in kernel.domains
        )
        # The volume of a ball falls again in many dimensions, but its points do not.
        return max(math.exp(log_ball), 3.0 ** min(size, 99)) * (1 if boxed else 10)

    def _sums(self, at: Points, step: float) -> tuple[Floats, Floats]:
        factors = self.posterior.likelihood.factors
        scores, weights = _lattice(len(factors), step)
        here = Points({name: np.repeat(column, len(weights)) for name, column in at.items()})
        found = self.posterior.integrals(_quantiles(factors, np.tile(scores, at.count), here))
        if found.verified().status.any():
            raise Unverified("some data leave the posterior without the means that the rule needs")
        means = {mean.value: found.ratio(j) for j, mean in enumerate(self.means, 1)}
        here |= {name: mean.value for name, mean in means.items()}
        loss = evaluate_formula(self.loss, here)
        if not (self.plain or self._is_resolved(here, loss, weights, step)):
            raise Unverified(
                "the loss may have a narrow dip or peak in the action, which the few posteriors "
                "that this risk can afford would miss"
            )
        slack = sum(
            abs(evaluate_formula(self.loss, here | {name: mean.value + mean.error}) - loss)
            for name, mean in means.items()
        )
        # The outermost points stand for what lies beyond them.
        rim = np.tile(np.linalg.norm(scores, axis=0) > _REACH - step, at.count)
        terms = np.reshape([loss, slack + (rim + 1e-12) * abs(loss)], (2, at.count, -1))
        value, error = terms @ weights
        return value, error

    def _is_resolved(self, here: Points, loss: Any, weights: Floats, step: float) -> bool:
        """Whether bounds on the loss's curvature between the points leave no room for a window."""

        def spread(values: Any) -> Any:
            rows = np.broadcast_to(values, here.count).reshape(-1, len(weights))
            return abs(rows - (rows @ weights)[:, None]) @ weights

        reach = {m.value: np.repeat(step * spread(here[m.value]), len(weights)) for m in self.means}
        boxes = {n: (v - reach.get(n, 0), v + reach.get(n, 0)) for n, v in here.items()}
        bend = np.zeros(here.count)
        for mean in self.means:
            slope = derivative(self.loss, mean)
            curvature = slope and derivative(slope, mean)
            if curvature is None:
                return False
            found = enclose(curvature, boxes)
            bend += np.maximum(abs(found.low), abs(found.high)) * reach[mean.value] ** 2
        return bool((bend.reshape(-1, len(weights)) @ weights <= _SHARPEST * spread(loss)).all())


def _lattice(dimension: int, step: float) -> tuple[Floats, Floats]:
    line = step * np.arange(-(_REACH // step), _REACH // step + 1)
    scores = np.reshape(np.meshgrid(*[line] * dimension), (dimension, -1))
    scores = scores[:, np.linalg.norm(scores, axis=0) <= _REACH]
    return scores, np.prod(step * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi), axis=0)


def _quantiles(factors: Sequence[Factor], scores: Floats, at: Points) -> Points:
    points = Points()
    for factor, row in zip(factors, scores, strict=True):
        assert factor.law and factor.law.family.inverse_cdf
        parameters = {name: evaluate_formula(f, at) for name, f in factor.law.parameters.items()}
        levels = scipy.special.ndtr(row)
        points[factor.coordinates[0].value] = factor.law.family.inverse_cdf(levels, **parameters)
    return points


def _has_no_window(setting: Setting) -> bool:
    """Whether the loss is too plain to hide a narrow dip or peak between two points of the rule."""
    action = setting.action.coordinates
    algebra = Algebra(over=names_of(action))
    terms = algebra.collect(loss_shape(setting).loss, names_of(action))
    powers = (pair for monomial in terms for pair in monomial)
    polynomial = all(algebra.atoms[atom] in action and k > 0 for atom, k in powers)
    return polynomial or minimisers_of(loss_shape(setting)) is not None


def scored_risk(context: Context, setting: Setting, rule: Rule) -> ScoredRisk | None:
    """For a rule whose posteriors need quadrature, at data that span several dimensions."""
    if not isinstance(rule, BayesRule) or rule.setting.model is not setting.model:
        return None
    radial = radial_rule(context, rule.setting, rule.prior)
    found = None if radial else moment_rule(context, rule.setting, rule.prior)
    if found is None or not found.posterior.dimension:
        return None
    factors = found.posterior.likelihood.factors
    if len(factors) < 2 or can_sum(factors):
        return None
    count = sum(len(each.needs) for each in found.minimisers)
    means = tuple(var(f"mean #{j}") for j in range(count))
    loss = plain_powers(setting.loss_at(found.action_from(means)), defined=True)
    laws = [f.law for f in factors if f.law and isinstance(f.law.support, Interval)]
    likelihood = found.posterior.likelihood
    moving = names_of([*means, *likelihood.statistics])
    smooth = is_smooth(loss + likelihood.log + likelihood.possible, moving)
    if smooth and sum(law.family.inverse_cdf is not None for law in laws) == len(factors):
        return ScoredRisk(found.posterior, loss, means, _has_no_window(setting))
    if found.posterior.dimension + len(factors) > MOST_NESTED:
        raise Unverified(
            "this risk needs too many posteriors: each is an integral, and a rule with few points "
            "needs continuous laws with quantile functions, and no kink in the loss or likelihood",
            hint="if you know the law of a sufficient statistic, make that the model's observation",
        )
    return None
