"""The backend for least favourable priors: from a setting to a game on arrays, and back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.decisions import LeastFavourable, Prior, Setting, Strategies
from blythdsl.errors import Unverified
from blythdsl.formula import const
from blythdsl.integration import Integral
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite
from blythdsl.objects.numbers import Floats
from blythdsl.search import Fineness
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.dominance.seeds import prior_features
from blythdsl_risks.dominance.space import axes_of, domains_of
from blythdsl_risks.minimax.discretisation import game_of, row_game
from blythdsl_risks.minimax.games.atoms import on_walls
from blythdsl_risks.minimax.games.bounded import Bound, solve_bounded
from blythdsl_risks.minimax.games.game import Atoms, Risk, Strategy
from blythdsl_risks.minimax.games.methods import solve_game
from blythdsl_risks.minimax.games.poles import solve_beside_pole
from blythdsl_risks.minimax.prior_sets import prior_class
from blythdsl_risks.problems import BoundedRisk
from blythdsl_risks.rules import BayesRule, ExplicitRule

_PANELS = Fineness(least=9, most=80, step=2.0, growth=2.0)
# A share of the prior that is lost in the rounding of a mean.
_NO_MASS = 1e-17


def solve(context: Context, problem: LeastFavourable) -> Strategies:
    setting, priors = problem.setting, problem.priors
    if setting.action.size not in (None, 1, 2, 3):
        raise Unverified(f"the action has {setting.action.size} coordinates; the limit is 3")
    game = game_of(context, setting) if priors is None else row_game(setting, priors.rows)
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
    return Strategies(game.axes.points(atoms.points), atoms.masses, _rule(setting, solution.rule))


def _rule(setting: Setting, strategy: Strategy) -> ExplicitRule | None:
    statistics = observations_in(setting).statistics
    choices = tuple(each.substituted(statistics) for each in strategy.choices or ())
    return ExplicitRule("minimax rule", setting, choices) if choices else None


def under_a_bound(context: Context, problem: BoundedRisk) -> Strategies:
    setting = problem.setting
    region = game_of(
        context, replace(setting, model=replace(setting.model, parameters=problem.region))
    )
    (atoms, masses), start = _as_atoms(setting, problem.prior), region.axes.points(region.start)
    game = row_game(
        setting,
        Points({name: np.concatenate([atoms[name], cells]) for name, cells in start.items()}),
    )

    def placed(places: Floats) -> Floats:
        return game.axes.places_of(region.axes.points(places))

    def peaks(risk: Risk, floor: float) -> tuple[Floats, Floats]:
        places, heights = region.peaks(lambda points: risk(placed(points)), floor)
        return placed(places), heights

    prior = Atoms(game.axes.places_of(atoms), masses)
    found = solve_bounded(game, Bound(prior, placed(region.start), problem.level, peaks))
    multipliers = found.multipliers
    return Strategies(
        game.axes.points(multipliers.points), multipliers.masses, _rule(setting, found.rule)
    )


def _as_atoms(setting: Setting, prior: Prior) -> tuple[Points, Floats]:
    """A density becomes the nodes of a quadrature, on panels as fine as the model and the loss."""
    names = [theta.value for theta in setting.parameters]
    found = [(prior.atoms, prior.masses)] if prior.atoms else []
    for part in prior.components:
        if all(isinstance(domain, Finite) and not domain.variables for _, domain in part.domains):
            cells = np.meshgrid(*(Points.cells(domain.formulas) for _, domain in part.domains))
            at = Points(
                {x.value: each.ravel() for (x, _), each in zip(part.domains, cells, strict=True)}
            )
            found.append((at, numbers(part.density, at)))
            continue
        if len(names) > 1:
            raise Unverified("under a bound on risk, a prior on several parameters must be a table")
        domains = {names[0]: part.domains[0][1]}
        (axis,) = axes_of(
            setting, domains, prior_features(BayesRule("", setting, prior)), _PANELS, _PANELS
        )
        _, places, logs = Integral(part, cuts=[*map(const, axis.places)]).nodes(rtol=1e-12)
        found.append((Points({names[0]: places}), np.exp(logs)))
    masses = np.concatenate([each for _, each in found])
    kept = masses > _NO_MASS * masses.sum()
    return Points(
        {name: np.concatenate([at[name] for at, _ in found])[kept] for name in names}
    ), masses[kept]
