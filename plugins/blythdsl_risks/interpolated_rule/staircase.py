"""The jumps of a rule that steps from one of many actions to another, along a real observation.

Between two observations with different actions, the posterior losses of those two actions cross.
If one of them is best at the crossing, the rule jumps there; if not, a third action lies between.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.formula import substitute, var
from blythdsl.numerics import find_roots
from blythdsl.objects import Points
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.bayes.posteriors import JointMeasure
from blythdsl_risks.bayes.scalar_rule import ScalarRule
from blythdsl_risks.chebyshev import Pieces

_RIVAL = var("a rival action")
# Where each cell is sampled: just inside its ends, at which the rule may jump.
_SHARES = np.linspace(2.0**-38, 1 - 2.0**-38, 17)
# As a share of the rest of a span.
_PAST_A_TIE = 1e-3
# Each jump takes some twenty posterior integrals, so this many take a minute or more.
MOST_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Staircase:
    bayes: ScalarRule
    joint: JointMeasure | None

    def pieces(self, low: Floats, high: Floats) -> Pieces | None:
        """Level pieces on these cells; None if the rule is not a staircase all over them."""
        x = low[:, None] + (high - low)[:, None] * _SHARES
        actions = self._actions(x.ravel()).reshape(x.shape)
        if np.isnan(actions).any():
            return None
        spans = np.array([x[:, :-1], x[:, 1:], actions[:, :-1], actions[:, 1:]]).reshape(4, -1)
        if self.bayes.form.unimodal and abs(np.diff(actions)).sum() > MOST_STEPS:
            raise _too_many()
        jumps = self._jumps(self._with_turns(spans) if self.bayes.form.whole else spans)
        if jumps is None:
            return None
        start, stop, before, after = jumps
        starts = np.r_[low, start, stop]
        values, errors = (
            np.r_[actions[:, 0], before, after],
            np.r_[0 * low, after - before, 0 * stop],
        )
        order = np.argsort(starts, kind="stable")
        starts, values, errors = starts[order], values[order], abs(errors[order])
        stops = np.minimum(
            np.r_[starts[1:], np.inf], high[np.searchsorted(low, starts, "right") - 1]
        )
        pieces = Pieces.constant(starts, stops, values[:, None], errors[:, None])
        pieces.rough[:] = errors > 0
        return pieces.taken(starts < stops)

    def _actions(self, x: Floats) -> Floats:
        """NaN where the action is no step, but a smooth minimum."""
        actions, errors = self.bayes.columns(x, self.joint)
        return np.where(errors > 0, np.nan, actions)[:, 0]

    def _excess(self, x: Floats, actions: Floats, rivals: Floats) -> tuple[Floats, Floats]:
        """How far the actions' posterior losses exceed the rivals', as shares of their sum."""
        form, (values, errors) = self.bayes.form, np.zeros((2, len(x)))
        at = Points({self.bayes.setting.observations[0].value: x})
        at |= {form.a.value: actions, _RIVAL.value: rivals}
        for rows, posteriors in self.bayes.posteriors(at, self.joint):
            found = posteriors.run(form.loss, substitute(form.loss, {form.a: _RIVAL}))
            size = found.sizes.sum(axis=0)
            values[rows] = (found.values[0] - found.values[1]) / size
            errors[rows] = found.errors.sum(axis=0) / size
        return values, errors

    def _with_turns(self, spans: Floats) -> Floats:
        """Where the rule turns back, the next action may win between two samples of the last."""
        moves = np.flatnonzero(spans[2] != spans[3])
        ways = np.sign(spans[3] - spans[2])[moves]
        for turn in np.flatnonzero(ways[1:] != ways[:-1]):
            near = spans[:, moves[turn] : moves[turn + 1] + 1]
            level = near[3, 0]
            rival = float(self.bayes.form.inside(np.array(level + ways[turn])))
            if rival == level:
                continue

            def excess(
                x: Floats, level: float = level, rival: float = rival
            ) -> tuple[Floats, Floats]:
                values, errors = self._excess(x, np.full(len(x), level), np.full(len(x), rival))
                return values[:, None], errors[:, None]

            place, peak = Pieces.of(excess, near[0], near[1], logs=False).highest()
            if peak > 0:
                span = near[:, np.searchsorted(near[0], place, "right") - 1]
                action = self._actions(np.array([place]))[0]
                spans = np.c_[spans, [place, span[1], action, span[3]]]
                span[1], span[3] = place, action
                spans[:, np.flatnonzero(spans[0] == span[0])[0]] = span
        return spans

    def _ties(self, low: Floats, high: Floats, before: Floats, after: Floats) -> Any:
        """The roots, between the ends, at which the actions before and after are equally good."""

        def excess(x: Floats, rows: Any) -> tuple[Floats, Floats]:
            return self._excess(x, before[rows], after[rows])

        # Each action is best at its own end, whatever sign rounding has left there.
        below, above = (abs(self._excess(x, before, after)[0]) + 1e-300 for x in (low, high))
        return find_roots(excess, low, high, -below, above, EPSILON * (high - low))

    def _beside(
        self, ties: Floats, high: Floats, before: Floats, after: Floats
    ) -> tuple[Floats, Floats]:
        """Places and their actions: a third action near each tie, or else the one at the tie."""
        form = self.bayes.form
        if not (form.unimodal and form.whole):
            return ties, self._actions(ties)
        # Under a convex loss, no other action can beat two neighbours that tie. Two that are
        # farther apart may tie just where the rule jumps, which would end a bracket badly.
        between, asked = before.copy(), abs(after - before) > 1
        places = ties + asked * _PAST_A_TIE * (high - ties)
        between[asked] = self._actions(places[asked])
        again = asked & ((between == before) | (between == after))
        places[again], between[again] = ties[again], self._actions(ties[again])
        return places, between

    def _jumps(self, spans: Floats) -> Floats | None:
        """Rows of where each jump starts and stops, and of the actions on its two sides."""
        found = [np.zeros((4, 0))]
        while (spans := spans[:, spans[2] != spans[3]]).size:
            if sum(part.shape[1] for part in (*found, spans)) > MOST_STEPS:
                raise _too_many()
            low, high, before, after = spans
            roots = self._ties(low, high, before, after)
            if np.isnan(roots.at).any():
                return None
            middle, between = self._beside(roots.at, high, before, after)
            if np.isnan(between).any():
                return None
            done = (between == before) | (between == after) | (roots.error >= high - low)
            sliver = np.maximum(roots.low, low), np.minimum(roots.high, high)
            found.append(np.array([*sliver, before, after])[:, done])
            halves = [low, middle, before, between], [middle, high, between, after]
            spans = np.concatenate([np.array(half)[:, ~done] for half in halves], axis=1)
        return np.concatenate(found, axis=1)


def _too_many() -> Unverified:
    return Unverified(
        f"the rule steps through more than {MOST_STEPS:,} actions where the observation may "
        "fall, which is too many jumps to locate",
        hint="let the action be real, or bound it",
    )
