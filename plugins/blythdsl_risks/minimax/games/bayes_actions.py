"""Minimising a posterior loss that is convex in the action, for many posteriors at once."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import Unverified
from blythdsl.formula import ZERO, Formula
from blythdsl.numerics import bisect, find_roots
from blythdsl.objects.domains import Interval
from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.game import Game, weighed

MOST_SWEEPS = 200
# A best action this large stands for none at all.
_ENDLESS = 1e30


def not_convex() -> Unverified:
    return Unverified(
        "the loss is not convex in the action, so a minimax rule may have to randomise",
        hint="give the action a finite domain, as in `a in 0..100`",
    )


@dataclass(frozen=True, eq=False)
class ConvexGame(Game):
    """A game whose actions fill an interval, or a box of them. Convexity is assumed, not proved."""

    _last_parabolas: list[Floats] = field(default_factory=list, init=False)

    @cached_property
    def gradient(self) -> tuple[Formula, ...]:
        if self.shape.gradient is None or self.shape.hessian is None:
            raise Unverified(
                "the loss must be a formula in the action, with no query or mean over a "
                "future value inside it",
                hint="put the query in a function of the parameter alone, "
                "as in `let w(theta) = ...`",
            )
        return self.shape.gradient

    @property
    def hessian(self) -> tuple[tuple[Formula, ...], ...]:
        return self.shape.hessian or ()

    @cached_property
    def domain(self) -> tuple[float, float]:
        assert isinstance(self.action.axis, Interval)
        return self.action.axis.bounds()

    def ideals(self, points: Floats) -> Floats:
        """The best action at each point, were it known: a row for each coordinate of the action."""
        low, high = self.domain
        inside = low / 2 + high / 2 if np.isfinite(high - low) else np.clip(1.0, low + 1, high - 1)
        ideals = np.full((len(self.gradient), len(points)), inside)
        magnitudes = np.concatenate([[0.0], np.geomspace(1 / _ENDLESS, _ENDLESS, 61)])
        decades = np.unique(np.clip(np.concatenate([-magnitudes, magnitudes]), low, high))
        for _ in range(1 if len(ideals) == 1 else 20):
            for index in range(len(ideals)):
                ideals[index] = self._ideal(points, ideals, index, decades)
        return ideals

    def _ideal(self, points: Floats, ideals: Floats, index: int, decades: Floats) -> Floats:
        """Where the loss stops falling for good. Farther down, as in a - log(a), it may rise."""

        def falls(trials: Floats) -> NDArray[np.bool_]:
            actions = [trials.T if i == index else a[:, None] for i, a in enumerate(ideals)]
            pairs = np.broadcast_arrays(*actions)
            return self.on_pairs(self.gradient[index], points, pairs).T < 0

        falling = falls(decades[:, None])
        after = np.where(falling.any(axis=0), len(decades) - falling[::-1].argmax(axis=0), 0)
        low, high = decades[np.clip([after - 1, after], 0, len(decades) - 1)]
        return np.asarray(bisect(falls, low, high, (high - low) * 2.0**-55, trials=31)[1])

    @cached_property
    def box(self) -> Floats:
        """The least and the greatest of each coordinate that a Bayes action can take."""
        ideals = self.ideals(self.start)
        low, high = ideals.min(axis=1), ideals.max(axis=1)
        if max(-low.min(), high.max()) >= _ENDLESS:
            if self.shape.kinked and not self.shape.convex:
                raise not_convex()
            raise Unverified(
                "the loss goes on falling as the action grows, so no action is best",
                hint="give the action a bounded domain, such as `a in [0, 1]`",
            )
        margin = (high - low) * (0.05 if len(ideals) == 1 else 2)
        # A loss such as a - log(a) has no meaning below the least ideal action.
        wide = np.clip([low - margin, high + margin], *self.domain)
        losses = [self.losses(self.start, list(w[:, None])) for w in wide]
        return np.where([[np.isfinite(each).all()] for each in losses], wide, [low, high])

    @cached_property
    def _is_coupled(self) -> bool:
        return any(entry is not ZERO for i, row in enumerate(self.hessian) for entry in row[:i])

    def _parabolas(self, points: Floats) -> Floats | None:
        """For a sum of squares: each coordinate's slope at the box's middle, and its curvature."""
        if not self.shape.quadratic or self._is_coupled:
            return None
        if not self._last_parabolas or self._last_parabolas[0] is not points:
            middle = list(self.box.mean(axis=0)[:, None])
            formulas = (self.gradient, [row[i] for i, row in enumerate(self.hessian)])
            columns = [[self.on_pairs(f, points, middle)[:, 0] for f in fs] for fs in formulas]
            self._last_parabolas[:] = points, np.array(columns)
        return self._last_parabolas[1]

    def slopes_at(self, points: Floats, actions: list[Floats]) -> list[Floats]:
        """For each coordinate of the action, the loss's slope at each pair of point and action."""
        parabolas = self._parabolas(points)
        if parabolas is None:
            return [self.on_pairs(slope, points, actions) for slope in self.gradient]
        parts = zip(*parabolas, np.array(actions) - self.box.mean(axis=0)[:, None], strict=True)
        return [slope[:, None] + curvature[:, None] * offset for slope, curvature, offset in parts]

    def hessians(self, points: Floats, joint: Floats, actions: list[Floats]) -> Floats:
        """The second derivatives of each column's unnormalised posterior loss."""
        parabolas = self._parabolas(points)
        if parabolas is not None:
            return np.asarray((parabolas[1] @ joint).T[:, :, None] * np.eye(len(actions)))
        entries = [[self._mean(f, points, joint, actions) for f in row] for row in self.hessian]
        return np.asarray(np.nan_to_num(np.transpose(entries, (2, 0, 1)), nan=0, posinf=1e200))

    def _mean(self, formula: Formula, points: Floats, joint: Floats, at: list[Floats]) -> Floats:
        return np.asarray(weighed(joint, self.on_pairs(formula, points, at)).sum(axis=0))

    def bayes_actions(self, points: Floats, joint: Floats) -> list[Floats]:
        """For each column of unnormalised posterior masses: in closed form, or by coordinates."""
        middles, parabolas = self.box.mean(axis=0), self._parabolas(points)
        if parabolas is not None:
            slopes, curvatures = parabolas @ joint
            steps = np.where(curvatures > 0, slopes / curvatures, 0.0)
            return list(np.clip(middles[:, None] - steps, *self.box[:, :, None]))
        joint = joint / np.maximum(joint.sum(axis=0), 1e-300)
        actions = [np.full(joint.shape[1], middle) for middle in middles]
        for _ in range(MOST_SWEEPS if self._is_coupled else 1):
            before = np.array(actions)
            for index in range(len(actions)):
                actions[index] = self._best_coordinate(points, joint, actions, index)
            if np.abs(before - actions).max() <= 1e-13 * np.abs(self.box).max():
                break
        return actions

    def _best_coordinate(
        self, points: Floats, joint: Floats, actions: list[Floats], index: int
    ) -> Floats:
        """The root of the posterior loss's slope, or the end of the box towards which it falls."""

        def slope(at: Floats, columns: NDArray[np.intp] | slice) -> Floats:
            trial = [at if i == index else each[columns] for i, each in enumerate(actions)]
            return self._mean(self.gradient[index], points, joint[:, columns], trial)

        low, high = np.tile(self.box[:, [index]], joint.shape[1])
        at_low, at_high = (slope(end, slice(None)) for end in (low, high))
        best: Floats = np.where(at_low >= 0, low, high)
        inner = np.flatnonzero(~(at_low >= 0) & ~(at_high <= 0))
        roots = find_roots(
            lambda at, items: (slope(at, inner[items]), np.zeros(len(at))),
            low[inner],
            high[inner],
            np.where(at_low < 0, at_low, -np.inf)[inner],
            np.where(at_high > 0, at_high, np.inf)[inner],
            1e-14 * np.ptp(self.box[:, index]),
        )
        best[inner] = np.where(np.isnan(roots.at), actions[index][inner], roots.at)
        return best
