"""Sequential Monte Carlo on pairs of a truth and a sample.

Particles start from the prior and from all samples alike. Conditions are then brought in by
degrees: the truth's set, the prior's formula, the sample's set, and last the likelihood. The steps
needed grow with log n, not with the rarity of the event. Islands never exchange particles, so
their spread gives the standard errors.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from blythdsl.errors import Unverified
from blythdsl.numerics import bisect
from blythdsl.objects.numbers import Floats
from blythdsl_projections.conditioning.proposal import Fit, best_fit
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.sanov.lattice import Counts

ISLANDS, PER_ISLAND = 32, 250
KEPT_EACH_STEP = 0.6
MOST_STEPS = 400
# Particles are moved until each has been redrawn about this often.
RENEWALS = 1.5


@dataclass
class Condition:
    """A factor exp(-strength * energy) of the density. A set's strength rises without end."""

    energy: Callable[[Floats, Counts], Floats]
    full: float
    strength: float = 0.0

    def log_factor(self, energies: Floats, strength: float) -> Floats:
        return (
            np.where(energies == 0, 0.0, -strength * energies)
            if strength
            else np.zeros(len(energies))
        )


class Population:
    """The mean of exp(`log_weights`) over the islands estimates the integral of the density."""

    def __init__(self, alpha: Floats, truth: Region, rng: np.random.Generator) -> None:
        self.alpha, self.regions, self.rng = alpha, [truth], rng
        self.probs = np.maximum(rng.dirichlet(alpha, ISLANDS * PER_ISLAND), 1e-300)
        self.counts = np.zeros((len(self.probs), 0), np.int64)
        self.conditions: list[Condition] = []
        self.log_weights = np.full(ISLANDS, gammaln(alpha).sum() - gammaln(alpha.sum()))
        self.scales = np.full(6, 0.5)

    def with_samples(self, n: int, sample: Region) -> Population:
        """A copy in which each truth has a sample of size n, all of them equally likely."""
        other, size = copy.copy(self), len(self.alpha)
        other.probs, other.scales = self.probs.copy(), self.scales.copy()
        other.regions, other.conditions = [*self.regions, sample], [*self.conditions]
        other.counts = self.rng.multinomial(n, self.rng.dirichlet(np.ones(size), len(self.probs)))
        other.log_weights = self.log_weights + math.log(math.comb(n + size - 1, size - 1))
        return other

    def impose(self, condition: Condition) -> bool:
        """False if the particles cannot be brought to meet it."""
        self.conditions.append(condition)
        for _ in range(MOST_STEPS):
            energies = condition.energy(self.probs, self.counts)
            rise = _rise(condition, energies)
            logs = condition.log_factor(energies, rise)
            if logs.max() == -np.inf or (rise < math.inf and condition.strength > 1e14):
                return False
            is_last = rise >= condition.full - condition.strength
            condition.strength += rise
            if logs.any():
                self._resample(logs.reshape(ISLANDS, PER_ISLAND))
                self._move()
            if is_last:
                return True
        raise Unverified("the sampler did not reach the posterior: the problem is too large")

    def _resample(self, logs: Floats) -> None:
        totals = logsumexp(logs, axis=1)
        self.log_weights += totals - math.log(PER_ISLAND)
        chosen = np.empty((ISLANDS, PER_ISLAND), np.intp)
        for island in range(ISLANDS):
            # An island that has died out has weight 0, and goes on with another's particles.
            source = island if totals[island] > -np.inf else int(totals.argmax())
            edges = np.cumsum(np.exp(logs[source] - totals[source]))
            points = (np.arange(PER_ISLAND) + self.rng.random()) / PER_ISLAND * edges[-1]
            chosen[island] = source * PER_ISLAND + np.searchsorted(edges, points)
        self.probs, self.counts = self.probs[chosen.ravel()], self.counts[chosen.ravel()]

    def _log_density(self, probs: Floats, counts: Counts) -> Floats:
        """Later conditions are asked only where the earlier ones hold."""
        logs = np.full(len(probs), -np.inf)
        live = np.flatnonzero((probs > 0).all(axis=1) & (counts >= 0).all(axis=1))
        logs[live] = 0 if (self.alpha == 1).all() else np.log(probs[live]) @ (self.alpha - 1)
        for condition in self.conditions:
            energies = condition.energy(probs[live], counts[live])
            logs[live] += condition.log_factor(energies, condition.strength)
            live = live[logs[live] > -np.inf]
        return logs

    def fit(self) -> Fit | None:
        return best_fit(self.probs, self.counts, self.regions, self.rng)

    def _move(self) -> None:
        """Metropolis steps: fresh draws from a fit, and local steps for where the fit is poor."""
        self.logs = self._log_density(self.probs, self.counts)
        then, fit, renewed = (self.probs.copy(), self.counts.copy()), self.fit(), 0.0
        for _ in range(12 + 2 * len(self.alpha)):
            if fit:
                rate = self._redraw(fit)
                renewed, fit = renewed + rate, fit if rate > 0.01 else None
            self._walk(*then)
            if renewed > RENEWALS:
                break

    def _offer(self, probs: Floats, counts: Counts, log_bias: Floats | float) -> float:
        proposed = self._log_density(probs, counts)
        taken = proposed - self.logs - log_bias > -self.rng.exponential(size=len(probs))
        self.probs[taken], self.counts[taken] = probs[taken], counts[taken]
        self.logs[taken] = proposed[taken]
        return float(taken.mean())

    def _redraw(self, fit: Fit) -> float:
        probs, counts, logs = fit.draw(len(self.probs))
        return self._offer(probs, counts, logs - fit.log_density(self.probs, self.counts))

    def _walk(self, probs: Floats, counts: Counts) -> None:
        """A step along a difference of two particles: of both parts, the sample or the truth."""
        kind = self.rng.integers(6) if counts.size else 3 * self.rng.integers(2)
        first, second = self.rng.integers(len(probs), size=(2, len(probs)))
        lengths = self.scales[kind] * np.exp(self.rng.uniform(-1, 1, (len(probs), 1)))
        probs_step = (probs[first] - probs[second]) * lengths
        counts_step = self._whole(counts[first] - counts[second], lengths)
        if kind >= 3:
            probs_step, counts_step = self._between_two(probs_step, counts_step)
        rate = self._offer(
            self.probs + probs_step * (kind % 3 != 1),
            self.counts + counts_step * (kind % 3 != 2),
            0.0,
        )
        self.scales[kind] = np.clip(self.scales[kind] * math.exp(rate - 0.25), 0.03, 1.5)

    def _whole(self, differences: Counts, lengths: Floats) -> Counts:
        """Scaled and rounded at random to a sum of 0. A whole difference keeps any equality."""
        lengths = np.where(self.rng.random(lengths.shape) < 0.15, 1.0, lengths)
        sums = np.floor(np.cumsum(differences, axis=1) * lengths + self.rng.random(lengths.shape))
        return np.diff(sums, axis=1, prepend=0).astype(np.int64)

    def _between_two(self, *steps: Any) -> tuple[Any, ...]:
        """Only one outcome's step, which another outcome makes up for."""
        count, size = self.probs.shape
        rows, gains = np.arange(count), self.rng.integers(size, size=count)
        loses = (gains + self.rng.integers(1, size, size=count)) % size
        transfers = tuple(np.zeros_like(step) for step in steps)
        for step, transfer in zip(steps, transfers, strict=True):
            if step.size:
                transfer[rows, gains], transfer[rows, loses] = step[rows, gains], -step[rows, gains]
        return transfers


def effective_size(logs: Floats) -> float:
    if logs.max(initial=-np.inf) == -np.inf:
        return 0.0
    weights = np.exp(logs - logs.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def _rise(condition: Condition, energies: Floats) -> float:
    """The greatest rise in strength that keeps enough of the particles that can be kept."""
    wanted = KEPT_EACH_STEP * np.count_nonzero(energies < np.inf)

    def keeps(rise: float) -> bool:
        return bool(effective_size(condition.log_factor(energies, rise)) >= wanted)

    if keeps(left := condition.full - condition.strength):
        return left
    highest = math.log(min(left, 1e15))
    return math.exp(bisect(lambda log: keeps(math.exp(log)), -35.0, highest, 0.004)[0])
