"""The dual of a projection: tilt the base by exp(slopes @ A), within the row bounds.

Let b be the end of each range that its slope pushes against, so that slopes @ (A p - b) >= 0 for
every member. Then for any slopes

    I(p, base) >= I(p, base) - slopes @ (A p - b) >= slopes @ b - log(base @ exp(slopes @ A)),

because the middle term is least at the p that is proportional to base * exp(slopes @ A). Minus
that bound is convex. Its gradient is A p - b at that p, and its Hessian is the covariance of the
rows of A. Where it is least, p meets the targets, both steps are equalities, and p is the
projection. If even the greatest score is below slopes @ b, no distribution is a member.

Under row bounds the middle term still splits by row: each tilted weight is clipped to its bounds,
and only the rows that are not clipped add to the Hessian.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import fullest
from blythdsl_projections.solvers.design import Design

# A set that is missed by less than this, in scaled units, is touched.
EDGE = 2e-12


class Infeasible(Exception):
    def __init__(self, proof: Floats) -> None:
        self.proof = proof


@dataclass(frozen=True, eq=False)
class Point:
    """`value` is convex in the slopes, and at its least it is minus the divergence."""

    slopes: Floats
    value: float
    means: Floats


class Dual:
    """It holds one array of probabilities: those of the last point that it evaluated."""

    roundings = 16
    """How many units in the last place a value may be off."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._weights = np.empty(design.rows, design.dtype)
        self._pending: list[tuple[slice, float]] = []

    @property
    def probs(self) -> Floats:
        for part, factor in self._pending:
            self._weights[part] *= factor
        self._pending = []
        return self._weights

    def at(self, slopes: Floats) -> Point:
        design = self.design
        scored = design.scorer(slopes, self._weights)

        def tilted(part: slice, block: Floats) -> tuple[slice, float, float, Floats]:
            weights = scored(part, block)
            top = weights.max()
            weights -= top
            np.exp(weights, out=weights)
            weights *= design.base[part]
            return part, float(top), float(weights.sum()), design.block_sums(part, block, weights)

        parts, tops, masses, sums = zip(*design.on_parts(tilted), strict=True)
        self._refute(slopes, max(tops))
        factors = np.exp(np.array(tops) - max(tops))
        mass = factors @ masses
        self._pending = list(zip(parts, (factors / mass).tolist(), strict=True))
        value = max(tops) + np.log(mass) - slopes @ design.ends(slopes)
        return Point(slopes, float(value), factors @ np.array(sums) / mass)

    def _refute(self, slopes: Floats, best: float) -> None:
        """If even the best distribution scores less than the targets ask, there is none."""
        design = self.design
        if best - slopes @ design.ends(slopes) < -np.abs(slopes) @ (EDGE + design.noise):
            raise Infeasible(slopes)

    def try_proof(self, direction: Floats) -> None:
        design = self.design
        direction = np.where(np.isfinite(design.ends(direction)), direction, 0.0)
        self._refute(direction, fullest(design.scores(direction), design.floor, design.cap)[0])

    def curvature(self, point: Point, leak: float) -> tuple[Floats, Floats]:
        """The Hessian, and the size of each variable against which to judge its rounding."""
        return self._covariance(self.probs, point.means, 1.0)

    def _covariance(self, weights: Floats, means: Floats, mass: float) -> tuple[Floats, Floats]:
        products = self.design.products(weights, means)
        sizes = np.sqrt(np.diag(products))
        shares = np.append(np.zeros(self.design.dense), means[self.design.dense :])
        products -= np.outer(shares, shares * mass)
        return products, sizes


def dual_of(design: Design) -> Dual:
    return BoxedDual(design) if design.is_boxed else Dual(design)


class BoxedDual(Dual):
    """Each row is clipped to its bounds, and the normaliser is a root."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._shift = 0.0
        self._free = np.ones(design.rows, bool)

    @cached_property
    def _log_ratios(self) -> tuple[Floats | float, Floats]:
        design = self.design
        floor = -math.inf if design.floor is None else np.log(design.floor / design.base)
        # No cap binds at 2, but it keeps the exponentials finite.
        return floor, np.log((2.0 if design.cap is None else design.cap) / design.base)

    def at(self, slopes: Floats) -> Point:
        design = self.design
        scores = design.scores(slopes)
        excess = self._normalise(scores)
        value = self._weights @ excess - self._shift - slopes @ design.ends(slopes)
        if -value > self._log_ratios[1].max():
            self._refute(slopes, fullest(scores, design.floor, design.cap)[0])
        return Point(slopes, float(value), design.sums(self._weights))

    def _normalise(self, scores: Floats) -> Floats:
        """Find the shift that makes the probabilities sum to 1. Returns what is clipped off."""
        below, above, stride = -math.inf, math.inf, 1.0
        weights, wanted, logs = self._weights, np.empty(len(scores)), np.empty(len(scores))
        for _ in range(200):
            np.add(scores, self._shift, out=wanted)
            np.clip(wanted, *self._log_ratios, out=logs)
            np.equal(wanted, logs, out=self._free)
            np.exp(logs, out=weights)
            weights *= self.design.base
            surplus, free = weights.sum() - 1, float(weights @ self._free)
            if abs(surplus) < 8 * EPSILON * (1 + abs(self._shift) * free):
                break
            below, above = (below, self._shift) if surplus > 0 else (self._shift, above)
            guess = (
                self._shift + math.log1p(-surplus / free) if free > max(surplus, 0) else math.nan
            )
            if not below < guess < above:
                stride *= 4
                guess = (below + above) / 2
                guess = (
                    guess if math.isfinite(guess) else self._shift - math.copysign(stride, surplus)
                )
            if guess in (below, above) or (free == 0 and abs(surplus) < 10 * EDGE):
                break
            self._shift = guess
        return np.subtract(wanted, logs, out=wanted)

    def curvature(self, point: Point, leak: float) -> tuple[Floats, Floats]:
        """Clipped rows have no curvature. A little is left to them, to keep the steps finite."""
        weights = np.where(self._free, self._weights, leak * self._weights)
        mass = float(weights.sum())
        return self._covariance(weights, self.design.sums(weights) / mass, mass)
