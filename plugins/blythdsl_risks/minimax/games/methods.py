"""Choosing the methods for a game, by its actions, its loss and its observations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import Unverified
from blythdsl.formula import ZERO
from blythdsl.search import Axis
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame, not_convex
from blythdsl_risks.minimax.games.finite import FiniteGame, solve_finite
from blythdsl_risks.minimax.games.game import Game, Solution, Strategy, closest
from blythdsl_risks.minimax.games.prior_classes import PriorClass
from blythdsl_risks.minimax.games.responses import Responder, SmoothResponse, StepResponse
from blythdsl_risks.minimax.games.smooth import optimise_atoms, solve_smooth

MOST_ACTIONS = 500
# A relative gap that leaves the certificate room for its own errors.
_CLOSE_ENOUGH = 4e-9


def solve_game(game: Game, priors: PriorClass | None = None) -> Solution[Strategy]:
    """The closest bounds that any method reaches. Without `priors`, nature may play any prior."""
    found = []
    with np.errstate(all="ignore"):
        for solution in _attempts(game, priors):
            found.append(solution)
            if solution.gap <= _CLOSE_ENOUGH * abs(solution.upper):
                break
    return closest(found)


def _attempts(game: Game, priors: PriorClass | None) -> Iterator[Solution[Strategy]]:
    if not isinstance(game, ConvexGame):
        yield from _over_menu(game, priors, listed_menu(game))
        return
    stepped = all(slope is ZERO for slope in game.gradient)
    # With nature's atoms and the cut-offs both free, only a convex loss leaves a menu of actions.
    endless = game.shape.piecewise_linear and game.continuous and bool(game.free)
    if game.shape.kinked and (stepped or (endless and not game.shape.continuous)):
        raise not_convex()
    if not game.shape.piecewise_linear:
        yield _on_fitted_nodes(game, priors)
        if not game.shape.kinked or game.continuous or game.action.size is not None:
            return
    if game.action.size is not None:
        raise Unverified("a vector of actions needs a smooth and strictly convex loss")
    if not game.shape.kinked:
        yield from _over_menu(game, priors, np.unique(game.box))
    elif game.continuous:
        # Under such a loss the Bayes action is the ideal action of one of the atoms.
        points = game.start if priors is None else priors.points
        menu = np.unique(game.ideals(points))
        if game.free:
            yield solve_smooth(game, stepping(game, menu), priors, rounds=1)
        else:
            yield from _over_menu(game, priors, menu)
    else:
        ends, outcomes = game.box[:, 0], len(game.nodes(game.start))
        menu = np.tile(np.linspace(ends[0], ends[1], 17), (outcomes, 1))
        steps = np.full(outcomes, np.ptp(ends) / 32)
        yield solve_finite(FiniteGame(game, menu, steps=steps), priors)


def listed_menu(game: Game) -> NDArray[Any]:
    listed = Axis.listed(game.action.name, game.action.axis, MOST_ACTIONS)
    if listed is None or game.action.size is not None:
        raise Unverified(f"a discrete action may have at most {MOST_ACTIONS} values")
    return listed.cells(listed.places)


def _on_fitted_nodes(game: ConvexGame, priors: PriorClass | None) -> Solution[Strategy]:
    """Solve; and where the rule turns too sharply for the nodes, refine them and solve again."""
    rounds = 3 if game.shape.kinked else 12
    solution = solve_smooth(game, partial(SmoothResponse, game), priors, rounds)
    for _ in range(4):
        finer = SmoothResponse(game, solution.atoms).fitted_game() if solution.closed else game
        if finer is game or (len(solution.atoms.masses) > 20 and game.shape.kinked):
            break
        game, respond = finer, partial(SmoothResponse, finer)
        if priors is None:
            solution = optimise_atoms(game, respond, solution.atoms)
        else:
            solution = solve_smooth(game, respond, priors)
    return solution


def stepping(game: Game, menu: NDArray[Any]) -> Responder:
    if len(game.observations) > 1:
        raise Unverified(
            "unless the loss is smooth and strictly convex, the observations must be discrete "
            "or come down to one continuous statistic"
        )
    return partial(StepResponse, game, menu)


def _over_menu(
    game: Game, priors: PriorClass | None, menu: NDArray[Any]
) -> Iterator[Solution[Strategy]]:
    cuts = None
    if game.continuous:
        yield solve_smooth(game, stepping(game, menu), priors, rounds=4)
        cuts = game.observations[0].grid[1:-1]
    yield solve_finite(FiniteGame(game, menu[None], cuts), priors)
