"""A Bayes rule of one parameter, evaluated exactly at given observations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.decisions import Prior, Setting
from blythdsl.formula import ONE, evaluate_formula
from blythdsl.numerics import Indices
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.bayes.actions import best_actions
from blythdsl_risks.bayes.joint import joint_measures
from blythdsl_risks.bayes.minima import Minima, SearchStatus
from blythdsl_risks.bayes.posteriors import JointMeasure, Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.search import ActionSearch
from blythdsl_risks.unsupported import require_one_parameter

# Posteriors in one batch: a limit on memory.
_BLOCK = 2000
_NEAR_TIE = "two actions tie within rounding, and no closed form shows that the tie is exact"


def scalar_loss(context: Context, setting: Setting) -> ScalarLoss:
    require_one_parameter(setting)
    shape = loss_shape(setting)
    return context.cached((ScalarLoss, shape), lambda: ScalarLoss(shape))


def scalar_rule(context: Context, setting: Setting, prior: Prior) -> ScalarRule:
    form = scalar_loss(context, setting)
    return context.cached(
        (ScalarRule, setting, prior),
        lambda: ScalarRule(setting, form, joint_measures(context, setting, prior)),
    )


@dataclass(frozen=True, eq=False)
class ScalarRule:
    """`joints` has the observations with a mass first, if others have a density."""

    setting: Setting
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
        for rows, posteriors in self.posteriors(at.rows(possible), joint):
            guess = None
            if self.form.options is None and self.form.curvature is not None and self._located:
                guess = self.form.inside(posteriors.values[self.setting.observations[0].value])
            best.put(possible[rows], best_actions(self.form, posteriors, guess))
        return best

    def found(self, at: Points, *, confirmed: bool = False) -> Minima:
        """As `best`, but a failure is raised. A search may be `confirmed` by its neighbours."""
        best = self.best(at)
        searched = self.form.options is None and self.form.curvature is None
        for rows, posteriors in self.posteriors(at) if confirmed and searched else ():
            checked = best.taken(rows)
            with np.errstate(all="ignore"):
                ActionSearch(self.form, posteriors).confirm(checked)
            best.put(rows, checked)
        if self.form.whole:
            best.refuse(best.error > 0, SearchStatus.UNSURE, np.full(at.count, _NEAR_TIE))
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
