"""Bayes actions, posterior losses and normalisers by quadrature over one parameter."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from blythdsl.decisions import BayesActions
from blythdsl.formula import ONE
from blythdsl.numerics import Indices
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.bayes.posteriors import Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.scalar_rule import scalar_rule
from blythdsl_risks.expectations.estimates import log_estimate
from blythdsl_risks.problems import Normalisers, PosteriorLosses


def bayes_actions(context: Context, problem: BayesActions) -> Estimate:
    bayes = scalar_rule(context, problem.setting, problem.prior)
    best = bayes.found(problem.at, confirmed=True)
    form = bayes.form
    if form.options is not None:
        cells = Points.cells(form.options)[best.at.astype(int)]
        return Estimate(cells[:, None], 0.0, "posterior losses compared")
    method = "root of the posterior slope" if form.unimodal else "global search"
    method = "posterior moments" if form.curvature is not None else method
    return Estimate(best.at[:, None], best.error[:, None], method, evidence=form.evidence)


def posterior_losses(context: Context, problem: PosteriorLosses) -> Estimate:
    """NaN where a posterior is improper."""
    bayes = scalar_rule(context, problem.setting, problem.prior)
    best = bayes.found(problem.at, confirmed=True)
    values, errors, logs = np.zeros((3, problem.at.count))
    for rows, posteriors in bayes.posteriors(problem.at):
        masses = posteriors.run(ONE).verified()
        for items, losses in _losses(bayes.form, posteriors, best.at[rows]):
            total, own = masses.of(items), rows[items]
            mass, mass_error = total.values[0], total.errors[0]
            value = losses.verified().values[0] / mass
            values[own] = np.where(np.isinf(mass), np.nan, value)
            errors[own] = (losses.errors[0] + abs(value) * mass_error) / mass
            logs[own] = np.where(losses.sizes[0] > 0, losses.log_scale - total.log_scale, 0.0)
    scaled = Estimate(values, errors, "quadrature", evidence=bayes.form.evidence)
    return scaled * Estimate.from_log(logs, 0.0, scaled.method)


def _losses(
    form: ScalarLoss, posteriors: Posteriors, chosen: Floats
) -> Iterator[tuple[Indices, Integrals]]:
    """Each option's loss is integrated alone, so that it cannot underflow beside another's."""
    if form.options is None:
        yield np.arange(len(chosen)), posteriors.at(slice(None), chosen).run(form.loss)
        return
    for place in np.unique(chosen):
        items = np.flatnonzero(chosen == place)
        yield items, posteriors.taken(items).run(form.shape.at([form.options[int(place)]]))


def normalisers(context: Context, problem: Normalisers) -> Estimate:
    bayes = scalar_rule(context, problem.setting, problem.prior)
    masses = Integrals.zeros(1, problem.at.count)
    possible = np.flatnonzero(bayes.possible(problem.at))
    for rows, posteriors in bayes.posteriors(problem.at.rows(possible)):
        masses.put(possible[rows], posteriors.run(ONE))
    return log_estimate(masses)
