"""The backend for least favourable priors: from a setting to a game on arrays, and back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.decisions import LeastFavourable, Strategies
from blythdsl.errors import Unverified
from blythdsl.objects.context import Context
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.dominance.space import domains_of
from blythdsl_risks.minimax.discretisation import game_of, row_game
from blythdsl_risks.minimax.games.atoms import on_walls
from blythdsl_risks.minimax.games.methods import solve_game
from blythdsl_risks.minimax.games.poles import solve_beside_pole
from blythdsl_risks.minimax.prior_sets import prior_class
from blythdsl_risks.rules import ExplicitRule


def solve(context: Context, problem: LeastFavourable) -> Strategies:
    setting, priors = problem.setting, problem.priors
    statistics = observations_in(setting).statistics
    if setting.action.size not in (None, 1, 2):
        raise Unverified(f"the action has {setting.action.size} coordinates; the limit is 2")
    game = game_of(context, setting) if priors is None else row_game(setting, priors)
    among = None if priors is None else prior_class(context, game.start, priors)
    pinned = problem.whole and solve_beside_pole(game, *domains_of(problem.whole).values())
    solution = pinned or solve_game(game, among)
    atoms = solution.atoms
    if priors is None:
        # An atom at a centre of symmetry is found only to within rounding.
        central = np.abs(atoms.points) < 1e-9 * game.spacings(atoms.points)
        central &= [walls[0] <= 0 <= walls[-1] for walls in game.walls]
        points = np.where(central & ~on_walls(game, atoms.points), 0.0, atoms.points)
        atoms = replace(atoms, points=points).kept(np.lexsort(points.T[::-1]))
    choices = tuple(each.substituted(statistics) for each in solution.rule.choices or ())
    rule = ExplicitRule("minimax rule", setting, choices) if choices else None
    return Strategies(game.axes.points(atoms.points), atoms.masses, rule)
