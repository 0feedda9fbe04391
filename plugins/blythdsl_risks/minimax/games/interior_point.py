"""A primal-dual interior-point method for nature's masses on a fixed set of points.

Nature maximises a concave function B(m) of the masses, whose gradient r is the risks and whose
Hessian is -S S', subject to E m = e and to inequalities with slacks s = G m + g >= 0. With
multipliers y and z >= 0, the central path is

    r + G' z - E' y = 0,    E m = e,    s = G m + g,    s z = mu.

Linearise, write W = z / s and d = G m + g - s, and eliminate ds = G dm + d and
dz = mu / s - z - W ds. What is left is Newton's system:

    (S S' + G' W G) dm + E' dy = r + G' (mu / s - W d) - E' y,    E dm = e - E m.

A finite game leads to the same system, once its rule has been eliminated too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.sets import LinearSystem, Piece

MOST_ITERATIONS = 100
# Relative residuals: about the least that rounding allows, and one that already closes the bounds.
ACCURACY, ENOUGH = 2e-13, 1e-9
# The share of the way to the boundary that a step may go.
_TO_THE_BOUNDARY = 0.995

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Polytope:
    """The masses with `equal @ m == targets`, `rows @ m <= limits` and `low <= m <= high`.

    The rows of `equal` are independent, as Newton's system needs, and make the masses total 1.
    """

    equal: Floats
    targets: Floats
    rows: Floats
    limits: Floats
    low: Floats
    high: Floats

    @classmethod
    def simplex(cls, size: int) -> Polytope:
        nothing = np.zeros((0, size))
        free = np.zeros(size), np.full(size, np.inf)
        return cls(np.ones((1, size)), np.ones(1), nothing, np.zeros(0), *free)

    @classmethod
    def of(cls, piece: Piece) -> Polytope:
        """A polyhedral piece's linear system, with an orthogonal basis for its equalities."""
        system, count = LinearSystem(piece), len(piece.base)
        matrix, tight = system.rows, system.equal
        matrix = matrix / np.abs(matrix).max(axis=1, initial=0, keepdims=True)
        equalities = np.vstack([np.ones(count), matrix[tight]])
        left, spans, basis = np.linalg.svd(equalities, full_matrices=False)
        needed = spans > 1e-11 * spans[0]
        targets = left[0, needed] / spans[needed]
        floors, ceilings = piece.box()
        return cls(
            basis[needed] * np.sqrt(count),
            targets * np.sqrt(count),
            matrix[~tight],
            np.zeros(np.count_nonzero(~tight)),
            np.maximum(np.zeros(count), 0.0 if floors is None else floors),
            np.broadcast_to(np.inf if ceilings is None else ceilings, count),
        )

    def changes(self, step: Floats) -> Floats:
        """G dm: how a step changes the slack of each inequality."""
        return np.concatenate([step, -step[np.isfinite(self.high)], -self.rows @ step])

    def slacks(self, masses: Floats) -> Floats:
        offsets = np.concatenate([-self.low, self.high[np.isfinite(self.high)], self.limits])
        return self.changes(masses) + offsets

    def parts(self, each: Floats) -> tuple[Floats, Floats, Floats]:
        """One number for each inequality, as those of the floors, the ceilings and the rows."""
        size, capped = len(self.low), np.isfinite(self.high)
        ceilings = np.zeros(size)
        ceilings[capped] = each[size : size + capped.sum()]
        return each[:size], ceilings, each[size + capped.sum() :]

    def transposed(self, z: Floats) -> Floats:
        """G' z."""
        floors, ceilings, rows = self.parts(z)
        return floors - ceilings - rows @ self.rows


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """An iterate, or a step. `z` multiplies the inequalities, and `y` the equalities."""

    masses: Floats
    slacks: Floats
    z: Floats
    y: Floats

    @classmethod
    def first(cls, polytope: Polytope) -> PrimalDual:
        size = len(polytope.low)
        masses = polytope.low + max(1 - polytope.low.sum(), 0.01) / size
        slacks = np.maximum(polytope.slacks(masses), (masses - polytope.low).min())
        return cls(masses, slacks, 1 / size / slacks, np.zeros(len(polytope.targets)))

    def step(self, polytope: Polytope, risks: Floats, slopes: Floats, mu: float) -> PrimalDual:
        """Solve Newton's system, scaled to a unit diagonal."""
        weights = self.z / self.slacks
        floors, ceilings, rows = polytope.parts(weights)
        matrix = slopes @ slopes.T
        if len(rows):
            matrix += (polytope.rows.T * rows) @ polytope.rows
        matrix[np.diag_indices_from(matrix)] += floors + ceilings
        defect = polytope.slacks(self.masses) - self.slacks
        gradient = risks + polytope.transposed(mu / self.slacks - weights * defect)
        scales = matrix.diagonal() ** -0.5
        equal = polytope.equal * scales
        norms = np.linalg.norm(equal, axis=1)
        equal /= norms[:, None]
        matrix *= scales * scales[:, None]
        matrix[np.diag_indices_from(matrix)] += 1e-15
        corner = -1e-18 * np.eye(len(equal))
        system = np.vstack([np.hstack([matrix, equal.T]), np.hstack([equal, corner])])
        sides = np.concatenate(
            [
                (gradient - self.y @ polytope.equal) * scales,
                (polytope.targets - polytope.equal @ self.masses) / norms,
            ]
        )
        solved = np.linalg.solve(system, sides)
        masses = solved[: len(scales)] * scales
        slacks = polytope.changes(masses) + defect
        z = mu / self.slacks - self.z - weights * slacks
        return PrimalDual(masses, slacks, z, solved[len(scales) :] / norms)

    def moved(self, step: PrimalDual, primal: float, of_z: float, of_y: float) -> PrimalDual:
        masses, slacks = self.masses + primal * step.masses, self.slacks + primal * step.slacks
        return PrimalDual(masses, slacks, self.z + of_z * step.z, self.y + of_y * step.y)

    def residual(self, polytope: Polytope, risks: Floats) -> float:
        """About how much nature could still gain against the rule with these risks."""
        dual = risks + polytope.transposed(self.z) - self.y @ polytope.equal
        spare = np.maximum(dual - self.z[: len(dual)], 0).max()
        defects = [
            np.abs(polytope.slacks(self.masses) - self.slacks).max(),
            np.abs(polytope.equal @ self.masses - polytope.targets).max(),
        ]
        return float(self.z @ self.slacks + spare + abs(dual @ self.masses) + sum(defects))

    def merit(self, polytope: Polytope, risks: Floats, mu: float, start: Floats) -> float:
        """The barrier's Lagrangian, which Newton's step climbs even from outside the polytope."""
        return float(
            risks @ self.masses
            + mu * np.log(self.slacks / start).sum()
            - self.y @ (polytope.equal @ self.masses - polytope.targets)
            + self.z @ (polytope.slacks(self.masses) - self.slacks)
        )


def _step_length(values: Floats, changes: Floats) -> float:
    """The longest step, up to a whole one, that keeps the values well above 0."""
    return float(_TO_THE_BOUNDARY / max(_TO_THE_BOUNDARY, (-changes / values).max()))


def _centring(length: float) -> float:
    """The factor by which mu falls: the less, the shorter the last step was."""
    return 0.05 if length > 0.9 else 0.2 if length > 0.5 else 0.6


def _best_on(path: Iterator[tuple[T, float]], patience: tuple[int, int]) -> T:
    """The iterate of least residual. `patience` is for stalls above `ENOUGH`, and below it."""
    (best, least), waited = next(path), 0
    least = least if least < np.inf else np.inf
    for iterate, residual in islice(path, 0 if least < ACCURACY else MOST_ITERATIONS - 1):
        waited += 1
        if residual < least:
            best, least, waited = iterate, residual, 0
        if least < ACCURACY or waited > patience[bool(least < ENOUGH)]:
            break
    return best


Oracle = Callable[[Floats], tuple[Floats, Callable[[], Floats]]]
"""For some masses: the risks r of their Bayes rule, and a way to get the slopes S."""


def maximise_bayes_risk(oracle: Oracle, polytope: Polytope) -> Floats:
    """The masses at which a smooth Bayes risk is greatest."""
    return np.maximum(_best_on(_smooth_path(oracle, polytope), (15, 4)), 0.0)


def _smooth_path(oracle: Oracle, polytope: Polytope) -> Iterator[tuple[Floats, float]]:
    here, length = PrimalDual.first(polytope), 1.0
    risks, slopes = oracle(here.masses)
    size = abs(risks @ here.masses) or 1.0
    while True:
        residual = here.residual(polytope, risks / size)
        yield here.masses, residual
        gap = max(float(here.z @ here.slacks), min(residual, 1.0) / 100)
        mu = _centring(length) * gap / len(here.slacks)
        step = here.step(polytope, risks / size, slopes() / np.sqrt(size), mu)
        if not np.isfinite(step.masses).all():
            return
        dual, length = _step_length(here.z, step.z), _step_length(here.slacks, step.slacks)
        before = here.moved(step, 0, 1, 1).merit(polytope, risks / size, mu, here.slacks)
        for _ in range(12):
            trial = here.moved(step, length, 1, 1)
            risks, slopes = oracle(np.maximum(trial.masses, 0))
            if trial.merit(polytope, risks / size, mu, here.slacks) >= before - 1e-14:
                break
            length /= 2
        else:
            return
        here, length = here.moved(step, length, dual, 1), min(length, dual)


def saddle_point(costs: Floats, polytope: Polytope) -> tuple[Floats, Floats]:
    """Solve the game in which `costs[point, outcome, action]` is a chance times a loss.

    The answer is nature's masses, and for each outcome the probabilities of the actions. Of many
    solutions it is the central one, which treats equal cases equally. A simplex method, or a
    crossover, would give a vertex.
    """
    masses, rule = _best_on(_finite_path(costs, polytope), (12, 3))
    return np.maximum(masses, 0.0), rule


def _finite_path(
    costs: Floats, polytope: Polytope
) -> Iterator[tuple[tuple[Floats, Floats], float]]:
    """Nature maximises the sum over outcomes of `floors`, none above any action's posterior cost.

    The slacks of those bounds are the actions' `regrets`, and their multipliers are the `rule`.
    Each outcome's block of Newton's system is diagonal but for the condition that its
    probabilities total 1. Eliminating it leaves slopes S: the costs, centred over the actions with
    weights rule / regrets, times the root of those weights.
    """
    here, length = PrimalDual.first(polytope), 1.0
    size = float(np.abs(costs.mean(axis=2).sum(axis=1)).max()) or 1.0
    # Outcomes are weighted by how much they can matter, so that the rare ones converge too.
    stakes = np.maximum(np.ptp(costs, axis=2).max(axis=0) / size, 1e-12)[:, None]
    actions = np.size(costs, 2)
    shares = stakes * max(len(costs), 10) / stakes.sum() / actions
    flat = costs.reshape(len(costs), -1) / size
    costs = flat.reshape(costs.shape)
    rule: Floats = np.full(costs.shape[1:], 1 / actions)
    posterior = (here.masses @ flat).reshape(rule.shape)
    floors = posterior.min(axis=1, keepdims=True) - stakes
    regrets = posterior - floors
    while True:
        posterior = (here.masses @ flat).reshape(rule.shape)
        regret = (rule * posterior).sum() - posterior.min(axis=1).sum()
        yield (here.masses, rule), here.residual(polytope, flat @ rule.ravel()) + regret
        gap = here.z @ here.slacks + (rule * regrets).sum()
        mu = _centring(length) * gap / (len(here.slacks) + shares.sum() * actions)
        diagonal = rule / regrets
        totals = diagonal.sum(axis=1, keepdims=True)
        blend, defect = diagonal / totals, posterior - floors - regrets
        # The rule's step, were nature to stand still.
        alone = mu * shares / regrets - rule - diagonal * defect
        excess = alone.sum(axis=1, keepdims=True)
        alone -= blend * excess
        centred = costs - np.einsum("pxa,xa->px", costs, blend)[:, :, None]
        slopes = (centred * np.sqrt(diagonal)).reshape(flat.shape)
        step = here.step(polytope, flat @ (rule + alone).ravel(), slopes, mu)
        if not np.isfinite(step.masses).all():
            return
        shift = np.tensordot(step.masses, centred, 1)
        rule_step, regret_step = alone - diagonal * shift, shift + defect + excess / totals
        posterior_step = (step.masses @ flat).reshape(rule.shape)
        floor_step = (blend * (posterior_step + defect - regret_step)).sum(axis=1, keepdims=True)
        primal = min(_step_length(here.slacks, step.slacks), _step_length(regrets, regret_step))
        dual = min(_step_length(here.z, step.z), _step_length(rule, rule_step))
        here, length = here.moved(step, primal, dual, dual), min(primal, dual)
        regrets, floors = regrets + primal * regret_step, floors + primal * floor_step
        rule = rule + dual * rule_step
        rule /= rule.sum(axis=1, keepdims=True)
