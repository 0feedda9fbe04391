"""A setting as a game on arrays: a grid of parameter values, and nodes for the observations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions import Setting
from blythdsl.errors import Unverified
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Interval, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl.search import Axes, Axis, Fineness, grid_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.outcomes import MOST_OUTCOMES, OutcomeGrid, ProductRule, outcome_grid
from blythdsl_risks.dominance.seeds import loss_features
from blythdsl_risks.dominance.space import axes_of, domains_of, free_names
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame
from blythdsl_risks.minimax.games.game import Game

ON_A_LINE = Fineness(least=65, most=1200, step=0.2, growth=2.0)
IN_A_BOX = Fineness(least=25, most=60, step=0.5, growth=3.0)
MOST_STARTS = 320
MOST_ROWS = 20_000


def game_of(context: Context, setting: Setting) -> Game:
    """For any prior on parameters that are closed and bounded."""
    return context.cached((Game, setting), lambda: _free_game(setting))


@np.errstate(all="ignore")
def _free_game(setting: Setting) -> Game:
    if any(each.tie for each in setting.model.parameters):
        raise Unverified(
            "a game on a simplex must have all its other parameters closed and bounded"
        )
    domains = domains_of(setting)
    free = free_names(domains)
    fineness = ON_A_LINE if len(free) < 2 else IN_A_BOX
    walled, walls = [], []
    for axis in axes_of(setting, domains, np.empty(0), fineness, fineness):
        domain, ends = domains[axis.name], axis.places[[0, -1]]
        if axis.kind == "real":
            assert isinstance(domain, Stretch)
            ends = _walls(loss_features(setting, axis.name, domain, sharp_only=True), ends)
        walled.append(replace(axis, places=np.union1d(axis.places, ends)))
        walls.append(ends)
    axes = Axes(walled)

    def grid(most: float) -> Floats:
        each = round(most ** (1 / len(axes)))
        return grid_of(*(_start(axis, wall, each) for axis, wall in zip(axes, walls, strict=True)))

    pilot = grid(2 * MOST_STARTS)
    observations = _observations(setting, axes, pilot)
    # An interior-point step costs the nodes times the square of the number of points.
    nodes = len(ProductRule.on(observations, axes.points(pilot)))
    start = grid(MOST_STARTS if len(axes) == 1 else np.clip(np.sqrt(2e7 / nodes), 81, MOST_STARTS))
    return _game(setting, axes, start, tuple(walls), observations)


def _walls(breaks: Floats, ends: Floats) -> Floats:
    """An atom may sit at a jump of the loss, or as near as can be on either side of it."""
    margins = 1e-13 * np.maximum(np.abs(breaks), np.ptp(ends))
    return np.unique(
        np.clip(np.concatenate([ends, breaks, breaks - margins, breaks + margins]), *ends)
    )


def _start(axis: Axis, walls: Floats, most: int) -> Floats:
    count = len(axis.places)
    wanted = min(most, count)
    return np.union1d(axis.places[np.round(np.linspace(0, count - 1, wanted)).astype(int)], walls)


def _observations(setting: Setting, axes: Axes, pilot: Floats) -> tuple[OutcomeGrid, ...]:
    laws, points = observations_in(setting).scalars, axes.points(pilot)
    found: list[OutcomeGrid] = []
    free = {axis.name for axis in axes if axis.kind != "listed"}
    for x, law in laws.items():
        components = law.components_over([x])
        supports = [each.domains[0][1] for each in components]
        if any(p.variables & free for d in supports if isinstance(d, Finite) for p in d.points):
            raise Unverified(f"an atom of `{x}` moves with a parameter that is not finite")
        found.append(outcome_grid(x, components, points, coarse=len(laws) > 1))
        if sum(each.continuous for each in found) > 2:
            raise Unverified(
                "the observations do not come down to at most two continuous statistics"
            )
        if len(ProductRule.on(found, points)) > MOST_OUTCOMES:
            raise Unverified(f"the observations need more than {MOST_OUTCOMES:,} outcomes or nodes")
    return tuple(found)


@np.errstate(all="ignore")
def row_game(setting: Setting, rows: Points) -> Game:
    """For priors on given parameter values, such as the rows of a table."""
    if rows.count > MOST_ROWS:
        raise Unverified(f"the table has {rows.count:,} rows; the limit is {MOST_ROWS:,}")
    axes = Axes(Axis.of_cells(name, cells) for name, cells in rows.items())
    points = axes.places_of(rows)
    pilot = np.unique(points, axis=0)
    pilot = pilot[np.unique(np.linspace(0, len(pilot) - 1, 3 * MOST_STARTS, dtype=int))]
    return _game(setting, axes, points, (), _observations(setting, axes, pilot))


def _game(setting: Setting, *parts: Any) -> Game:
    if not loss_shape(setting).has_slack_tie:
        raise Unverified(
            f"a game with {setting.action} needs a squared error about points of that set"
        )
    kind = ConvexGame if isinstance(setting.action.axis, Interval) else Game
    return kind(loss_shape(setting), *parts)
