"""A Bayes rule of one parameter, evaluated exactly at given observations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import Prior, Setting
from blythdsl.formula import ONE, ZERO, Formula, evaluate_formula, substitute
from blythdsl.numerics import Indices
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.bayes.actions import best_actions, nearest_whole
from blythdsl_risks.bayes.joint import joint_measures
from blythdsl_risks.bayes.minima import Minima, SearchStatus
from blythdsl_risks.bayes.posteriors import NO_DIGITS, JointMeasure, Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.search import ActionSearch
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.unsupported import require_one_parameter

# Posteriors in one batch: a limit on memory.
_BLOCK = 2000
_NEAR_TIE = "neighbouring actions tie within rounding, and no closed form settles it"


def scalar_loss(context: Context, setting: Setting) -> ScalarLoss:
    require_one_parameter(setting)
    shape = loss_shape(setting)
    return context.cached((ScalarLoss, shape), lambda: ScalarLoss(shape))


def scalar_rule(context: Context, setting: Setting, prior: Prior) -> ScalarRule:
    form = scalar_loss(context, setting)
    return context.cached(
        (ScalarRule, setting, prior),
        lambda: ScalarRule(setting, prior, form, joint_measures(context, setting, prior)),
    )


@dataclass(frozen=True, eq=False)
class ScalarRule:
    """`joints` has the observations with a mass first, if others have a density."""

    setting: Setting
    prior: Prior
    form: ScalarLoss
    joints: tuple[JointMeasure, ...]

    @cached_property
    def _located(self) -> bool:
        """Whether the observation is itself a fair guess at the action."""
        marks = [mark for part in self.setting.sampling for mark in part.landmarks]
        theta = self.form.theta
        centred = len(self.setting.observations) == 1 and any(m.location is theta for m in marks)
        return centred and theta in self.form.anchors

    def posteriors(
        self, at: Points, joint: JointMeasure | None = None
    ) -> list[tuple[Indices, Posteriors]]:
        """The observations in blocks, each with its posteriors. A mass outranks a density."""
        rows = np.arange(at.count)
        groups = [(joint or self.joints[0], rows)]
        if joint is None and len(self.joints) == 2:
            massive = Posteriors(self.joints[0], at, self.form.a).run(ONE).values[0] != 0
            groups = [(self.joints[0], rows[massive]), (self.joints[1], rows[~massive])]
        easy = self.form.options or self.form.curvature is not None or self.form.unimodal
        size = _BLOCK if easy else _BLOCK // 10
        blocks = [(each, r[i : i + size]) for each, r in groups for i in range(0, len(r), size)]
        return [(r, Posteriors(each, at.rows(r), self.form.a)) for each, r in blocks]

    def best(self, at: Points, joint: JointMeasure | None = None) -> Minima:
        best = Minima.none(at.count, SearchStatus.IMPOSSIBLE)
        possible = np.flatnonzero(self.possible(at))
        blocks, context = self.posteriors(at.rows(possible), joint), self.joints[0].context
        for rows, posteriors in context.progress(blocks, f"finding {len(possible):,} best actions"):
            guess = None
            if self.form.has_vertex and self._located:
                guess = self.form.inside(posteriors.values[self.setting.observations[0].value])
            best.put(possible[rows], best_actions(self.form, posteriors, guess))
        if self.form.whole and self.form.has_vertex:
            self._settle(best, at)
        return best

    @cached_property
    def _exact_vertex(self) -> Formula | None:
        """In the observations, if the prior is conjugate and the loss's means have closed forms."""
        form = self.form
        assert form.slope is not None and form.curvature is not None
        needs = substitute(form.slope, {form.a: ZERO}), form.curvature
        posterior = Posterior(self.joints[0].context, self.setting, self.prior, needs)
        if not posterior.is_closed:
            return None
        slope, curvature = posterior.formulas()
        return substitute(-slope / curvature, posterior.likelihood.statistics)

    def _settle(self, best: Minima, at: Points) -> None:
        """Where quadrature leaves a choice of whole actions, a closed form may make it."""
        rows = np.flatnonzero((best.error > 0) & (best.status == SearchStatus.FOUND))
        if not len(rows) or (vertex := self._exact_vertex) is None:
            return
        boxes = {name: (values[rows], values[rows]) for name, values in at.items()}
        bounds = enclose(vertex, boxes)
        low, high, _ = np.broadcast_arrays(bounds.low, bounds.high, rows)
        exact = nearest_whole(self.form, low, high, may_nearly_tie=False)
        exact.at[:] -= self.form.first_option
        better = exact.error < best.error[rows]
        best.put(rows[better], exact.taken(better))

    def found(self, at: Points, *, confirmed: bool = False) -> Minima:
        """As `best`, but a failure is raised. An action is `confirmed` by its posterior's digits,
        and one that was searched for by its neighbours too."""
        best = self.best(at)
        if self.form.whole:
            best.refuse(best.error > 0, SearchStatus.UNSURE, np.full(at.count, _NEAR_TIE))
        for rows, posteriors in self.posteriors(at) if confirmed else ():
            checked = best.taken(rows)
            checked.refuse(posteriors.blurred(), SearchStatus.UNSURE, np.full(len(rows), NO_DIGITS))
            if self.form.options is None and self.form.curvature is None:
                with np.errstate(all="ignore"):
                    ActionSearch(self.form, posteriors).confirm(checked)
            best.put(rows, checked)
        best.raise_any_failure(at)
        return best

    def possible(self, at: Points) -> Any:
        x, inside = self.setting.observations[0], np.zeros(at.count, bool)
        for joint in self.joints:
            inside |= evaluate_formula(joint.domain.contains(x) if joint.domain else ONE, at) != 0
        return inside

    def columns(self, x: Floats, joint: JointMeasure | None = None) -> tuple[Floats, Floats]:
        """The action as one column, or else a column of ones and zeros for each option."""
        best = self.best(Points({self.setting.observations[0].value: x}), joint)
        actions = best.actions[:, None]
        if self.form.options is None:
            return actions, best.error[:, None]
        past = np.arange(len(self.form.options)) - actions
        in_doubt = (past >= 0) & (past <= best.error[:, None]) & (best.error[:, None] > 0)
        return np.where(np.isnan(actions), np.nan, past == 0), in_doubt.astype(float)
