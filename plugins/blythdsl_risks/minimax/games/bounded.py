"""The least mean risk under one prior, among rules whose risk is at most a level in a region.

For a guess v at that least mean, nature chooses between the prior, where she wins the mean risk
less v, and any point of the region, where she wins the risk less the level. Her weights, over the
prior's, are multipliers. They bound the least mean from below, and that bound is the next guess, as
in Dinkelbach's method. The peaks of the rule's risk join her points meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame
from blythdsl_risks.minimax.games.finite import FiniteGame, MixedRule, simpler_rules
from blythdsl_risks.minimax.games.game import AIM, Atoms, Game, Risk, Strategy
from blythdsl_risks.minimax.games.interior_point import Polytope, maximise_bayes_risk, saddle_point
from blythdsl_risks.minimax.games.methods import listed_menu, stepping
from blythdsl_risks.minimax.games.prior_classes import highest_peaks
from blythdsl_risks.minimax.games.responses import Responder, SmoothResponse

_MOST_ROUNDS, _PATIENCE = 60, 8
# Nature all but ignores the prior if no rule meets the bound.
_LEAST_WEIGHT = 1e-11

Peaks = Callable[[Risk, float], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Bound:
    """Nature's rows: the prior, then the `points`. `units` bring the mean and the risk near 1."""

    prior: Atoms
    points: Floats
    level: float
    peaks: Peaks
    guess: float = 0.0
    units: tuple[float, float] = (1.0, 1.0)

    @property
    def places(self) -> Floats:
        return np.concatenate([self.prior.points, self.points])

    @property
    def offsets(self) -> Floats:
        return np.asarray(
            np.r_[self.guess / self.units[0], [self.level / self.units[1]] * len(self.points)] - 1
        )

    def rows(self, by_place: Floats) -> Floats:
        own, rest = np.split(by_place, [len(self.prior.masses)])
        return np.concatenate(
            [np.tensordot(self.prior.masses, own, 1)[None] / self.units[0], rest / self.units[1]]
        )

    def measure(self, weights: Floats) -> Atoms:
        return Atoms(
            self.places,
            np.r_[weights[0] / self.units[0] * self.prior.masses, weights[1:] / self.units[1]],
        )


@dataclass(frozen=True, eq=False)
class Outcome:
    """A rule, the multipliers, their lower bound, and how far the two are from the best."""

    rule: Strategy
    multipliers: Atoms
    lower: float
    gap: float
    peaks: Floats


# From a bound: nature's weights, the rules to try, and the Bayes risk of her measure.
Play = Callable[[Bound], tuple[Floats, list[Strategy], float]]


def solve_bounded(game: Game, bound: Bound) -> Outcome:
    found = []
    with np.errstate(all="ignore"):
        for play in _plays(game):
            found.append(_simplest(play, _scaled(game, bound)))
            if found[-1].gap <= 10 * AIM:
                break
    return min(found, key=lambda each: each.gap)


def _scaled(game: Game, bound: Bound) -> Bound:
    """The first guess is the least loss; the mean's unit is how much the action can matter."""
    menu = np.unique(game.box) if isinstance(game, ConvexGame) else listed_menu(game)
    losses = game.losses(bound.prior.points, [menu] * len(game.action.coordinates))
    smooth = isinstance(game, ConvexGame) and not game.shape.piecewise_linear
    unit = (
        (abs(bound.level) if smooth else 0.0)
        or float(bound.prior.masses @ np.ptp(losses, axis=1))
        or 1.0
    )
    guess = 0.0 if smooth else float(bound.prior.masses @ losses.min(axis=1))
    return replace(bound, guess=guess, units=(unit, abs(bound.level) or unit))


def _plays(game: Game) -> Iterator[Play]:
    if isinstance(game, ConvexGame) and game.shape.kinked:
        raise Unverified("a bound on risk needs a few actions, or a smooth and convex loss")
    if isinstance(game, ConvexGame) and not game.shape.piecewise_linear:
        yield partial(_smooth, partial(SmoothResponse, game))
        return
    if game.action.size is not None:
        raise Unverified("a vector of actions needs a smooth and strictly convex loss")
    menu = np.unique(game.box) if isinstance(game, ConvexGame) else listed_menu(game)
    if not game.continuous:
        yield partial(_finite, [FiniteGame(game, menu[None], None)])
        return
    by_steps = partial(_smooth, stepping(game, menu))
    by_cells = partial(_finite, [FiniteGame(game, menu[None], game.observations[0].grid[1:-1])])
    # Beside an end or a kink that moves, likelihood ratios are level, and no cutoff breaks a tie.
    moves = any(kink.variables for kink in game.observations[0].kinks)
    yield from (by_cells, by_steps) if moves else (by_steps, by_cells)


def _smooth(respond: Responder, bound: Bound) -> tuple[Floats, list[Strategy], float]:
    places, offsets = bound.places, bound.offsets

    def oracle(weights: Floats) -> tuple[Floats, Callable[[], Floats]]:
        found = respond(Atoms(places, bound.measure(weights).masses))
        return bound.rows(found.risks(places)) - offsets, lambda: bound.rows(found.slopes(places))

    weights = maximise_bayes_risk(oracle, Polytope.simplex(len(offsets)))
    measure = bound.measure(weights)
    rule = respond(measure)
    return weights, [rule], float(rule.risks(measure.points) @ measure.masses)


def _finite(latest: list[FiniteGame], bound: Bound) -> tuple[Floats, list[Strategy], float]:
    finite = latest[0]
    costs = bound.rows(finite.costs(bound.places))
    # Each offset is shared among the outcomes by their chances, so that rare ones keep their
    # digits.
    chances = bound.rows(finite.chances(bound.places))
    shares = chances / chances.sum(axis=1, keepdims=True) * bound.offsets[:, None]
    weights, probabilities = saddle_point(costs - shares[:, :, None], Polytope.simplex(len(costs)))
    measure, rule = bound.measure(weights), MixedRule(finite, probabilities)
    latest[0] = finite.refined(measure, rule)
    plainer = simpler_rules(rule, measure.kept(measure.masses > 0), least=0.0)
    return weights, [*plainer, rule], finite.bayes_risk(measure)


def _played(play: Play, bound: Bound) -> Outcome:
    weights, rules, bayes_risk = play(bound)
    if not weights[0] > _LEAST_WEIGHT:
        raise Unverified("no rule was found that keeps within the bound with room to spare")
    share = weights[0] / bound.units[0]
    multipliers = Atoms(bound.points, weights[1:] / bound.units[1] / share)
    lower = bayes_risk / share - bound.level * multipliers.masses.sum()
    found = []
    for rule in rules:
        mean = float(rule.risks(bound.prior.points) @ bound.prior.masses)
        peaks, heights = bound.peaks(rule.risks, bound.level)
        gap = max(
            abs(mean - lower) / bound.units[0], (heights.max() - bound.level) / bound.units[1]
        )
        found.append(
            Outcome(
                rule,
                multipliers,
                lower,
                np.nan_to_num(gap, nan=np.inf),
                highest_peaks(peaks, heights, bound.level),
            )
        )
        if gap <= AIM:
            break
    return min(found, key=lambda each: each.gap)


def _rounds(play: Play, bound: Bound) -> Outcome:
    seen = [_played(play, bound)]
    while seen[-1].gap > AIM / 10 and len(seen) < _MOST_ROUNDS:
        if (
            len(seen) > _PATIENCE
            and min(s.gap for s in seen[-_PATIENCE:]) > min(s.gap for s in seen[:-_PATIENCE]) / 2
        ):
            break
        if len(seen) > 1 and seen[-2].gap <= AIM:
            break
        points = np.unique(np.concatenate([bound.points, seen[-1].peaks]), axis=0)
        bound = replace(bound, points=points, guess=max(each.lower for each in seen))
        seen.append(_played(play, bound))
    return min(seen, key=lambda each: each.gap)


def _simplest(play: Play, bound: Bound) -> Outcome:
    """Solved again on the points that carry the multipliers, if that does as well."""
    found = _rounds(play, bound)
    used = found.multipliers.masses > 1e-6 * found.multipliers.masses.sum()
    if used.all() or not used.any():
        return found
    fewer = _rounds(play, replace(bound, points=found.multipliers.points[used], guess=found.lower))
    return fewer if fewer.gap <= max(found.gap, AIM) else found
