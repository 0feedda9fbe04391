"""The statistician's best response to a prior with finitely many atoms.

Let the rule have unknowns u, and let J be the derivative of the risks R in u. The Bayes rule solves
J' m = 0, so a change dm of the masses moves it by du = -H^-1 J' dm, where H is the Hessian of m . R
in u. The Hessian of the Bayes risk in the masses is then -J H^-1 J' = -S S'. A response gives the
risks, and these `slopes` S = J H^(-1/2).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from blythdsl.decisions import Choice
from blythdsl.numerics import bisect
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.outcomes import ProductRule, refined_panels
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame
from blythdsl_risks.minimax.games.game import Atoms, Game, Strategy, weighed

MOST_CUTS = 600
# Within this share of the gap between two nodes, rounding may switch the best action to and fro.
_FLUTTER = 1e-11


class Response(Strategy, Protocol):
    def slopes(self, points: Floats) -> Floats: ...


Responder = Callable[[Atoms], Response]


@dataclass(frozen=True, eq=False)
class SmoothResponse:
    """Under a strictly convex loss: the unknowns are the actions at the nodes."""

    game: ConvexGame
    atoms: Atoms

    @property
    def choices(self) -> tuple[Choice, ...] | None:
        return None

    @cached_property
    def _nodes(self) -> ProductRule:
        return self.game.nodes(self.atoms.points)

    def _joint(self, nodes: ProductRule) -> Floats:
        return self.game.chances(self.atoms.points, nodes) * self.atoms.masses[:, None]

    @cached_property
    def _actions(self) -> list[Floats]:
        return self.game.bayes_actions(self.atoms.points, self._joint(self._nodes))

    def risks(self, points: Floats) -> Floats:
        game, own = self.game, self.atoms.points
        nodes = self._nodes if points is own else game.nodes(np.concatenate([own, points]))
        if nodes is self._nodes:
            return game.risks(points, nodes, self._actions)
        return game.risks(points, nodes, self.game.bayes_actions(own, self._joint(nodes)))

    def fitted_game(self) -> ConvexGame:
        """The game with panels that are fine enough for this rule; itself, if they are."""
        game, points = self.game, self.atoms.points
        observation, *others = game.observations
        if others or not observation.continuous:
            halved = tuple(each.halved() for each in game.observations)
            return game if halved == game.observations else replace(game, observations=halved)

        def incurred(x: Floats) -> Floats:
            likelihood = observation.likelihood(game.axes.points(points), x)
            actions = self.game.bayes_actions(points, likelihood * self.atoms.masses[:, None])
            return weighed(likelihood, game.losses(points, actions)) / size

        size = float(np.abs(self.risks(points)).max()) or 1.0
        edges = observation.edges(game.axes.points(points))
        low, high, _ = refined_panels(incurred, edges, 2e-11)
        if len(low) == len(edges) - 1:
            return game
        finer = replace(observation, grid=np.union1d(low, high))
        return replace(game, observations=(finer,))

    @cached_property
    def _whitening(self) -> Floats:
        """For each node, an inverse root of the posterior loss's Hessian in the action."""
        hessians = self.game.hessians(self.atoms.points, self._joint(self._nodes), self._actions)
        if len(self._actions) == 1:
            sizes, turns = hessians[:, 0], np.ones_like(hessians)
        else:
            sizes, turns = np.linalg.eigh(hessians)
        roots = turns * np.where(sizes > 1e-300, sizes**-0.5, 0.0)[:, None, :]
        # An action at an end of its domain does not move.
        return np.asarray(roots * ~np.isin(self._actions, self.game.domain).T[:, :, None])

    def slopes(self, points: Floats) -> Floats:
        game, whitening = self.game, self._whitening
        chances = game.chances(points, self._nodes)
        raw = [weighed(chances, each) for each in self.game.slopes_at(points, self._actions)]
        if len(raw) == 1:
            slopes = raw[0] * whitening[:, 0, 0]
        else:
            slopes = np.einsum("rpx,xrc->pcx", raw, whitening).reshape(len(points), -1)
        return slopes if np.isfinite(slopes.sum()) else np.nan_to_num(slopes, posinf=0, neginf=0)


@dataclass(frozen=True, eq=False)
class StepResponse:
    """Over a menu of actions, for one continuous observation: the unknowns are the cut-offs."""

    game: Game
    menu: NDArray[Any]
    atoms: Atoms

    @cached_property
    def _losses(self) -> Floats:
        return self.game.losses(self.atoms.points, [self.menu])

    def _likelihood(self, points: Floats, x: Floats) -> Floats:
        return self.game.observations[0].likelihood(self.game.axes.points(points), x)

    def _picks(self, x: Floats) -> NDArray[np.intp]:
        """The first of the best actions at each observation, or -1 where it cannot occur."""
        joint = self._likelihood(self.atoms.points, x) * self.atoms.masses[:, None]
        costs = joint.T @ self._losses
        least = costs.min(axis=1, keepdims=True)
        picks = (costs <= least + 1e-15 * np.abs(least)).argmax(axis=1)
        return np.where(joint.any(axis=0), picks, -1)

    @cached_property
    def steps(self) -> tuple[Floats, NDArray[np.intp]]:
        """The cut-offs, and the action's place in the menu before, between and after them."""
        x = self.game.nodes(self.atoms.points).places[0]
        picks = self._picks(x)
        x, picks = x[picks >= 0], picks[picks >= 0]
        changes = np.flatnonzero(np.diff(picks))
        cuts, after = self._cuts(x[changes], x[changes + 1], picks[changes], picks[changes + 1])
        chosen = np.concatenate([picks[:1], after])
        real = np.diff(chosen) != 0
        return cuts[real], chosen[np.r_[True, real]]

    def _cuts(
        self, low: Floats, high: Floats, first: NDArray[np.intp], last: NDArray[np.intp]
    ) -> tuple[Floats, NDArray[np.intp]]:
        """In order, the cut-offs between ends with different picks, and the pick after each."""

        def stays(x: Floats) -> NDArray[np.bool_]:
            picks = self._picks(x.ravel()).reshape(x.shape)
            return np.asarray((picks == first) | (picks < 0))

        cuts, picks, margins = low[:0], first[:0], _FLUTTER * (high - low)
        # Between two nodes no action is taken to come twice.
        for left in reversed(range(len(self.menu) - 1)):
            if not len(low):
                break
            cut, beyond = bisect(stays, low, high, (high - low) * 2.0**-50, trials=31)
            low = np.minimum(beyond + margins, high)
            after = self._picks(low) if left else last
            cuts, picks = np.r_[cuts, cut], np.r_[picks, after]
            going = (after != last) & (low < high) & (len(cuts) < MOST_CUTS)
            low, high, first, last, margins = (e[going] for e in (low, high, after, last, margins))
        order = np.argsort(cuts)
        return cuts[order], picks[order]

    @property
    def choices(self) -> tuple[Choice, ...]:
        cuts, chosen = self.steps
        return (Choice((self.game.formula(self.menu[chosen], cuts),)),)

    def risks(self, points: Floats) -> Floats:
        cuts, chosen = self.steps
        nodes = self.game.nodes(points, cuts)
        actions = self.menu[chosen[np.searchsorted(cuts, nodes.places[0])]]
        return self.game.risks(points, nodes, [actions])

    def _shifts(self, points: Floats, cuts: Floats) -> Floats:
        """The derivative of each risk in each cut-off."""
        losses = self.game.losses(points, [self.menu[self.steps[1]]])
        return -self._likelihood(points, cuts) * np.diff(losses, axis=1)

    @cached_property
    def _whitening(self) -> Floats:
        cuts, grid = self.steps[0], self.game.observations[0].grid
        step = 1e-5 * np.interp(cuts, grid, np.gradient(grid))
        ahead, behind = (self._shifts(self.atoms.points, cuts + s) for s in (step, -step))
        curvatures = self.atoms.masses @ (ahead - behind) / (2 * step)
        return np.where(curvatures > 1e-300, curvatures**-0.5, 0.0)

    def slopes(self, points: Floats) -> Floats:
        return self._shifts(points, self.steps[0]) * self._whitening
