"""Games whose Bayes risk has corners, so that the rule must be found along with the prior.

Each round solves a finite game exactly. Then both players add their best responses, as in a double
oracle method: nature more priors, and the statistician finer cells of the observation or nearer
actions. Under a convex loss a mixture of actions is replaced by its mean, which by Jensen's
inequality is no worse.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.decisions import Choice
from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.atoms import gathered, merged
from blythdsl_risks.minimax.games.bayes_actions import ConvexGame
from blythdsl_risks.minimax.games.game import MOST_ENTRIES, Atoms, Game, Solution, in_blocks
from blythdsl_risks.minimax.games.interior_point import Polytope, saddle_point
from blythdsl_risks.minimax.games.prior_classes import AnyPrior, PriorClass, Round, best_rounds
from blythdsl_risks.minimax.games.responses import StepResponse
from blythdsl_risks.minimax.games.step_functions import constant

# A lighter atom is there only because of the barrier.
_LEAST_MASS = 1e-7
# A menu about an action, in steps: fine enough to converge, and wide enough to move fast.
NEARBY = np.array([-32.0, -6.0, -1.0, 0.0, 1.0, 6.0, 32.0])


@dataclass(frozen=True, eq=False)
class FiniteGame:
    """The outcomes, or the cells between `cuts`, and the actions open at each.

    `menu` has one row, or one for each outcome. In a convex game a mixture stands for its
    mean, and `steps` is how finely each outcome's menu is drawn about its last action.
    """

    game: Game
    menu: NDArray[Any]
    cuts: Floats | None = None
    steps: Floats | None = None

    def chances(self, points: Floats) -> Floats:
        nodes = self.game.nodes(points, self.cuts)
        chances = self.game.chances(points, nodes)
        if self.cuts is None:
            return chances
        return np.add.reduceat(chances, np.r_[0, np.searchsorted(nodes.places[0], self.cuts)], 1)

    def losses(self, points: Floats) -> Floats:
        losses = self.game.losses(points, [self.menu.ravel()])
        if not np.isfinite(losses).all():
            raise Unverified("the loss is infinite or undefined for some of the actions")
        return losses.reshape(len(points), *self.menu.shape)

    def costs(self, points: Floats) -> Floats:
        chances = self.chances(points)
        if chances.size * self.menu.shape[1] > MOST_ENTRIES:
            raise Unverified(
                f"{len(points):,} parameter values, {chances.shape[1]:,} outcomes and "
                f"{self.menu.shape[1]:,} actions are past the limit of {MOST_ENTRIES:,} triples"
            )
        return chances[:, :, None] * self.losses(points)

    def _bayes_actions(self, atoms: Atoms) -> Floats:
        assert isinstance(self.game, ConvexGame)
        joint = self.chances(atoms.points) * atoms.masses[:, None]
        return self.game.bayes_actions(atoms.points, joint)[0]

    def bayes_risk(self, atoms: Atoms) -> float:
        game, points = self.game, atoms.points
        if self.cuts is not None:
            return float(StepResponse(game, self.menu[0], atoms).risks(points) @ atoms.masses)
        if self.steps is None:
            return float(np.tensordot(atoms.masses, self.costs(points), 1).min(axis=1).sum())
        return float(
            game.risks(points, game.nodes(points), [self._bayes_actions(atoms)]) @ atoms.masses
        )

    def refined(self, atoms: Atoms, rule: MixedRule) -> FiniteGame:
        if self.cuts is not None:
            switches = StepResponse(self.game, self.menu[0], atoms).steps[0]
            return replace(self, cuts=np.union1d(self.cuts, switches))
        if self.steps is None or not isinstance(self.game, ConvexGame):
            return self
        ends, centres = self.game.box[:, 0], rule.means
        moves = np.abs(centres - self.menu[:, len(NEARBY) // 2])
        steps = np.maximum(np.clip(moves / 3, self.steps / 6, self.steps), 1e-12 * np.ptp(ends))
        around = np.clip(centres[:, None] + steps[:, None] * NEARBY, *ends)
        menu = np.column_stack([around, self._bayes_actions(atoms), np.tile(ends, (len(steps), 1))])
        return replace(self, menu=menu, steps=steps)


@dataclass(frozen=True, eq=False)
class MixedRule:
    """For each outcome of a finite game, the probability of each action on its menu."""

    finite: FiniteGame
    probabilities: Floats

    @property
    def means(self) -> Floats:
        return np.asarray((self.probabilities * self.finite.menu).sum(axis=1))

    @property
    def hints(self) -> Floats | None:
        """A loss with a kink makes a risk with an arch between each two of the rule's actions."""
        if self.finite.steps is None:
            return None
        actions = np.unique(self.means)
        return np.linspace(actions[:-1], actions[1:], 4, endpoint=False).ravel()

    def risks(self, points: Floats) -> Floats:
        finite = self.finite
        if finite.steps is not None:
            return finite.game.risks(points, finite.game.nodes(points), [self.means])

        def risk(block: Floats) -> Floats:
            chances = finite.chances(block) @ self.probabilities
            return np.asarray((chances * finite.losses(block)[:, 0]).sum(axis=1))

        return in_blocks(risk, points, len(self.probabilities))

    @property
    def choices(self) -> tuple[Choice, ...]:
        menu, probabilities = self.finite.menu[0], self.probabilities
        formula = partial(self.finite.game.formula, cuts=self.finite.cuts)
        if isinstance(self.finite.game, ConvexGame):
            return (Choice((formula(self.means),)),)
        if (probabilities.max(axis=1) == 1).all():
            return (Choice((formula(menu[probabilities.argmax(axis=1)]),)),)
        return tuple(
            Choice((constant(action),), formula(column))
            for action, column in zip(menu, probabilities.T, strict=True)
            if column.any()
        )


def solve_finite(finite: FiniteGame, priors: PriorClass | None) -> Solution[MixedRule]:
    """The simplest prior and rule whose bounds are as close as the closest that any round found."""
    if priors is None:
        # A round costs the square of the number of points, times the number of columns.
        columns = finite.chances(finite.game.start[:1]).size * finite.menu.shape[1]
        most = int(np.clip(np.sqrt(1e8 / columns), 60, 400))
        priors = AnyPrior(finite.game.start, finite.game, most)
    below, above = best_rounds(_rounds(finite, priors))
    found, rule = replace(above, atoms=below.atoms, lower=below.lower), above.rule
    margin = 1e-9 * abs(found.upper)
    for atoms in _simpler_priors(rule, found.atoms) if isinstance(priors, AnyPrior) else ():
        lower = rule.finite.bayes_risk(atoms)
        if lower >= found.lower - margin:
            found = replace(found, atoms=atoms, lower=lower)
            break
    if finite.steps is None and found.gap < 1e-6 * abs(found.upper):
        for simpler in simpler_rules(rule, found.atoms):
            upper = above.priors.against(simpler.risks, above.weights)[0]
            if upper <= found.upper + margin:
                return replace(found, rule=simpler, upper=upper)
    return found


def _rounds(finite: FiniteGame, priors: PriorClass) -> Iterator[Round[MixedRule]]:
    for turn in count():
        costs = priors.mixed(finite.costs(priors.points))
        weights, probabilities = saddle_point(costs, priors.polytope)
        atoms, rule = priors.prior(weights), MixedRule(finite, probabilities)
        upper, following = priors.against(rule.risks, weights, rule.hints)
        if turn < 3 and finite.steps is None:
            # Rounding breaks a symmetric tie by a little, and nature would chase that for long.
            even = _rounded(rule, _near_bayes(finite, atoms), 0.0)
            if (other := priors.against(even.risks, weights))[0] <= upper:
                rule, (upper, following) = even, other
        yield Round(atoms, rule, finite.bayes_risk(atoms), upper, priors, weights)
        finer = finite.refined(atoms, rule)
        if following is priors and finer is finite:
            return
        priors, finite = following, finer


def _simpler_priors(rule: MixedRule, atoms: Atoms) -> Iterator[Atoms]:
    """Fewer points, each time with the masses found afresh."""
    game, risks = rule.finite.game, rule.risks(atoms.points)
    support = atoms.active(risks)
    peaks = game.peaks(rule.risks, float(risks @ atoms.masses), rule.hints)[0]
    at_peaks = merged(game, gathered(game, support, peaks))
    joined = merged(game, at_peaks, across_walls=True)
    for fewer in dict.fromkeys((joined, at_peaks, merged(game, support), support)):
        costs = rule.finite.costs(fewer.points)
        masses, _ = saddle_point(costs, Polytope.simplex(len(costs)))
        yield Atoms(fewer.points, masses).kept(masses > 1e-11)


def simpler_rules(rule: MixedRule, atoms: Atoms, least: float = _LEAST_MASS) -> Iterator[MixedRule]:
    """The rule without actions that are plainly not Bayes, and with round probabilities."""
    near = _near_bayes(rule.finite, atoms, least)
    bayes = near * (rule.probabilities + 1e-300)
    pooled = [] if rule.finite.cuts is None else [(_pooled(rule, near, atoms), 1e-9)]
    for start, reach in (
        (near, 0.0),
        *pooled,
        (bayes, 1e-3),
        (bayes, 1e-9),
        (rule.probabilities, 1e-9),
    ):
        yield _rounded(rule, start, reach)


def _pooled(rule: MixedRule, near: Floats, atoms: Atoms) -> Floats:
    """One lottery for each run of cells in which the same actions tie, with the same mean."""
    runs = np.cumsum(np.r_[False, np.diff(near, axis=0).any(axis=1)])
    chances = atoms.masses @ rule.finite.chances(atoms.points)
    masses = near * (chances[:, None] * rule.probabilities + 1e-300)
    return np.column_stack([np.bincount(runs, each)[runs] for each in masses.T])


def _near_bayes(finite: FiniteGame, atoms: Atoms, least: float = _LEAST_MASS) -> Floats:
    """1 for each action whose posterior loss ties for the least, or nearly; else 0."""
    atoms = atoms.kept(atoms.masses > least)
    costs = finite.costs(atoms.points)
    posterior, sizes = (np.tensordot(atoms.masses, each, 1) for each in (costs, np.abs(costs)))
    excess = posterior - posterior.min(axis=1, keepdims=True)
    return np.asarray(excess <= 1e-3 * sizes.max(axis=1, keepdims=True), float)


def _rounded(rule: MixedRule, weights: Floats, reach: float) -> MixedRule:
    """The rule with probabilities in these proportions; those within reach of a half, at it."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    halves = np.round(2 * shares) / 2
    shares = np.where(np.abs(shares - halves) < reach, halves, shares)
    return MixedRule(rule.finite, shares / shares.sum(axis=1, keepdims=True))
