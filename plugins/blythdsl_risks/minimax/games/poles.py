"""A loss with a pole at 0, an open end of the parameter, as (a - theta)^2 / theta has.

A rule's risk is bounded only if it takes the end's own action at each outcome that is possible
there. No prior's Bayes rule does so exactly, so those actions are pinned while the rest are solved.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from blythdsl.decisions import Choice
from blythdsl.objects.domains import Domain, Interval
from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame
from blythdsl_risks.minimax.games.game import Atoms, Game, Solution, Strategy
from blythdsl_risks.minimax.games.responses import SmoothResponse
from blythdsl_risks.minimax.games.smooth import solve_smooth

# The mass of the atom beside the pole, if it needs none: too little to move the Bayes risk.
TOKEN_MASS = 1e-12


@dataclass(frozen=True, eq=False)
class PinnedResponse(SmoothResponse):
    pins: Floats
    """An action for each outcome, or NaN where it is free."""

    @cached_property
    def _actions(self) -> list[Floats]:
        (free,) = self.game.bayes_actions(self.atoms.points, self._joint(self._nodes))
        return [np.where(np.isnan(self.pins), free, self.pins)]

    def slopes(self, points: Floats) -> Floats:
        return np.where(np.isnan(self.pins), super().slopes(points), 0.0)

    @property
    def choices(self) -> tuple[Choice, ...]:
        return (Choice((self.game.formula(self._actions[0]),)),)


@np.errstate(all="ignore")
def solve_beside_pole(game: Game, domain: Domain, *others: Domain) -> Solution[Strategy] | None:
    """For a game on a closed part of `domain`. None, unless it has a pole and discrete outcomes."""
    if others or not (isinstance(domain, Interval) and isinstance(game, ConvexGame)):
        return None
    if game.continuous or game.action.size:
        return None
    wall = min(game.walls[0], key=abs)
    # Only at 0 can a float come near enough to the end to confirm the lower bound.
    if 0 not in domain.bounds() or wall == 0 or game.shape.kinked or game.shape.piecewise_linear:
        return None
    low, high = game.box[:, 0]
    losses = game.losses(np.zeros((1, 1)), [np.linspace(low, high, 7)])
    if np.isinf(losses).mean() < 0.5:
        return None
    near = np.array([[wall * 1e-20]])
    ideal = game.ideals(near).item()
    possible = game.chances(near, game.nodes(game.start))[0] > 1e-9
    pins = np.where(possible, ideal if abs(ideal) > 1e-12 * np.ptp(game.box) else 0.0, np.nan)
    found = solve_smooth(game, partial(PinnedResponse, game, pins=pins))
    # With an atom so near the pole, the Bayes rule all but takes the pinned actions.
    points, masses = found.atoms.points, found.atoms.masses
    there = points[:, 0] == wall
    masses = np.append(masses[~there], max(masses[there].sum(), TOKEN_MASS))
    atoms = Atoms(np.vstack([points[~there], near]), masses / masses.sum())
    return replace(found, atoms=atoms)
