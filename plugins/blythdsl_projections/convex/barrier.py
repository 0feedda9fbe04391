"""One region's block of the Newton equations of the barrier method.

The region asks for lower <= p <= upper, and for constraints g(p) that couple outcomes: the total,
the rows and the balls. An inequality is g(p) + s = 0 with s > 0. With y the multipliers of g and
J its Jacobian, and once the steps of all slacks and bounds' multipliers are eliminated as in
`complementarity`, Newton's equations for the barrier t are

    (H + D) dp + J' dy = -(gradient + r)
          J dp -  C dy = -c.

H and the gradient are the objective's. D is diagonal: the bounds' z / s, and y times each ball's
Hessian. r is J' y plus the gradient of the bounds' barriers. For an inequality C = s / y and
c = g + t / y; for an equality C = 0 and c = g.

A ball in total variation has a gain u for each outcome, with the slacks u and u - (p - centre).
If a and b are their diagonals and e = y - (their barrier gradients), stationarity in u gives
du = (b dp - dy - e) / (a + b). Substituting it makes the ball one more row of J, b / (a + b), and
adds a b / (a + b) to D and the sum of 1 / (a + b) to C.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from blythdsl.objects.numbers import Floats
from blythdsl_projections.convex.complementarity import SlackPairs
from blythdsl_projections.convex.regions import Multipliers, Region

# A row of unit length with no more than this outside the others' span repeats them.
_DEPENDENT = 1e-12
# A multiplier below this, and below its slack, is what the last barrier leaves of a 0.
_IDLE = 1e-15
# Multipliers must reach this size before it is worth testing them as a proof of emptiness. The
# contradiction must then pass their rounding, which is this share of them.
_DIVERGING, _PROOF_ROUNDING = 100, 1e-13


@dataclass
class Corners:
    """A ball in total variation, through gains u >= 0 with u >= p - centre and sum u <= radius."""

    gain: SlackPairs
    margin: SlackPairs
    allowance: float


class RegionBlock:
    """The free probabilities of one region, and the multipliers of its constraints.

    The constraints that couple outcomes are the total, the rows and the balls, in that order.
    """

    def __init__(self, region: Region, start: Floats, barrier: float, least_slack: float) -> None:
        self.region, self.probs = region, start.copy()
        self.free = free = slice(None) if region.free.all() else np.flatnonzero(region.free)
        inside = start[free]
        share = 1 / max(len(inside), 1)
        self.floor = SlackPairs.centred(inside - region.lower[free], share, barrier)
        self.ceiling = (
            SlackPairs.centred(region.upper[free] - inside, share, barrier)
            if region.capped
            else None
        )
        self.corners: dict[int, Corners] = {}
        for index, ball in enumerate(region.balls, 1 + len(region.rows)):
            if not ball.strictly_convex:
                over = start - ball.centre
                gain = np.maximum(over[free], 0) + least_slack * ball.radius * share
                self.corners[index] = Corners(
                    SlackPairs.centred(gain, share, barrier),
                    SlackPairs.centred(gain - over[free], share, barrier),
                    ball.radius - np.maximum(over[~region.free], 0).sum(),
                )
        self.unequal = np.concatenate([[False], ~region.equal, np.ones(len(region.balls), bool)])
        self.jacobian = np.ones((len(self.unequal), len(inside)))
        self.jacobian[1 : 1 + len(region.rows)] = region.rows[:, free]
        self._drop_redundant()
        self.multipliers = np.zeros(len(self.unequal))
        self.witnesses = [np.zeros(region.size) for _ in region.balls]
        self.evaluate()
        self.limits = SlackPairs.centred(
            np.maximum(-self.levels[self.unequal], least_slack), 1.0, barrier
        )
        self.multipliers[self.unequal] = self.limits.multiplier
        self.evaluate()

    def _drop_redundant(self) -> None:
        """An equality that the others imply would make the Newton system singular."""
        equal = np.flatnonzero(~self.unequal)
        self.redundant = equal[:0]
        if len(equal) > 1:
            rows = self.jacobian[equal]
            sizes = np.linalg.norm(rows, axis=1, keepdims=True)
            triangle, order = qr((rows / np.where(sizes > 0, sizes, 1)).T, mode="r", pivoting=True)
            self.redundant = equal[
                order[np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT) :]
            ]
            self.jacobian[self.redundant] = 0

    @property
    def pairs(self) -> list[SlackPairs]:
        corners = [pairs for c in self.corners.values() for pairs in (c.gain, c.margin)]
        return [self.floor, self.limits, *corners, *([self.ceiling] if self.ceiling else [])]

    @property
    def room(self) -> Floats:
        """Each probability's distance from its nearer bound."""
        return np.minimum(self.floor.slack, (self.ceiling or self.floor).slack)

    def evaluate(self) -> None:
        """Refresh the constraints' levels, their gradients and their curvature."""
        region, probs = self.region, self.probs
        first = 1 + len(region.rows)
        self.levels = np.concatenate(
            [[probs.sum() - 1], region.rows @ probs, self.multipliers[first:]]
        )
        self.levels[self.redundant] = 0
        self.curvature: Floats | float = 0.0
        for index, ball in enumerate(region.balls, first):
            if corners := self.corners.get(index):
                self.levels[index] = corners.gain.slack.sum() - corners.allowance
                slope = (probs > ball.centre).astype(float)
                slope[self.free] = corners.margin.multiplier / (
                    corners.margin.multiplier + corners.gain.multiplier
                )
                self.witnesses[index - first] = slope
            else:
                self.levels[index] = ball.excess(probs)
                slope, curvature = ball.slope(probs), ball.hessian(probs)
                self.witnesses[index - first] = probs.copy()
                self.curvature = self.curvature + self.multipliers[index] * curvature[self.free]
            self.jacobian[index] = slope[self.free]

    def constraint_gradient(self) -> Floats:
        """The gradient of the constraints' part of the Lagrangian, without the lower bounds."""
        total: Floats = self.multipliers @ self.jacobian
        return total + self.ceiling.multiplier if self.ceiling else total

    def infeasibility(self) -> float:
        levels = self.levels.copy()
        levels[self.unequal] += self.limits.slack
        return float(np.abs(levels).max())

    def equations(self, barrier: float) -> tuple[Floats, Floats, Floats, Floats]:
        """D, r, C and c."""
        diagonal = self.curvature + self.floor.diagonal
        gradient = -self.floor.barrier_gradient(barrier)
        if self.ceiling:
            diagonal = diagonal + self.ceiling.diagonal
            gradient += self.ceiling.barrier_gradient(barrier)
        regularisation, levels = np.zeros(len(self.levels)), self.levels.copy()
        regularisation[self.unequal], regularisation[self.redundant] = 1 / self.limits.diagonal, 1
        levels[self.unequal] += barrier / self.limits.multiplier
        for index, corners in self.corners.items():
            gain, margin = corners.gain, corners.margin
            both = gain.diagonal + margin.diagonal
            slope = self.jacobian[index] = margin.diagonal / both
            diagonal = diagonal + gain.diagonal * slope
            gradient += margin.barrier_gradient(barrier) * gain.diagonal / both
            gradient -= slope * gain.barrier_gradient(barrier)
            regularisation[index] += (1 / both).sum()
            levels[index] -= (self._unbalanced(index, barrier) / both).sum()
        return diagonal, gradient + self.multipliers @ self.jacobian, regularisation, levels

    def _unbalanced(self, index: int, barrier: float) -> Floats:
        corners = self.corners[index]
        net: Floats = (
            self.multipliers[index]
            - corners.gain.barrier_gradient(barrier)
            - corners.margin.barrier_gradient(barrier)
        )
        return net

    def aim(self, change: Floats, multiplier_change: Floats, barrier: float) -> None:
        self.change, self.multiplier_change = change, multiplier_change
        self.floor.aim(change, barrier)
        if self.ceiling:
            self.ceiling.aim(-change, barrier)
        limits = self.limits
        slack = (
            barrier / limits.multiplier
            - limits.slack
            - multiplier_change[self.unequal] / limits.diagonal
        )
        limits.aim(slack, barrier)
        for index, corners in self.corners.items():
            gain, margin = corners.gain, corners.margin
            both = gain.diagonal + margin.diagonal
            net = multiplier_change[index] + self._unbalanced(index, barrier)
            gain.aim((margin.diagonal * change - net) / both, barrier)
            margin.aim((-gain.diagonal * change - net) / both, barrier)

    def advance(self, primal: float, dual: float) -> None:
        for pairs in self.pairs:
            pairs.advance(primal, dual)
        self.probs[self.free] = self.region.lower[self.free] + self.floor.slack
        self.multipliers += dual * self.multiplier_change
        self.multipliers[self.unequal] = self.limits.multiplier
        self.evaluate()

    def move_vanishing(self, probs: Floats) -> None:
        """Move the probabilities that are vanishing to these, where no other bound is near."""
        now = self.probs[self.free]
        shift = np.clip(probs[self.free], now / 1e3, now * 1e3) - now
        above = [corners.margin for corners in self.corners.values()]
        above += [self.ceiling] if self.ceiling else []
        shift *= (self.region.lower[self.free] == 0) & (now < self.floor.multiplier)
        for pairs in above:
            shift *= shift < pairs.slack / 2
        for pairs in above:
            pairs.slack = pairs.slack - shift
        self.floor.slack = self.floor.slack + shift
        self.probs[self.free] = now + shift
        self.evaluate()

    def certificate(self) -> Multipliers:
        """The multipliers, with exact zeros for the constraints that do not bind."""
        multipliers = self.multipliers.copy()
        idle = (self.limits.multiplier < _IDLE) & (self.limits.multiplier < self.limits.slack)
        multipliers[np.flatnonzero(self.unequal)[idle]] = 0
        first = 1 + len(self.region.rows)
        return Multipliers(
            multipliers[1:first], tuple(zip(multipliers[first:], self.witnesses, strict=True))
        )

    def proves_empty(self) -> bool:
        """Multipliers that grow without end come to weigh the constraints into a contradiction."""
        size = float(np.abs(self.multipliers).max())
        if size < _DIVERGING:
            return False
        region, found = self.region, self.certificate()
        noise = _PROOF_ROUNDING * size + float(np.sum(np.abs(found.rows) * region.doubts))
        return region.least(np.zeros(region.size), found) > noise

    def adopt(self, other: Multipliers, gradient: Floats, barrier: float) -> None:
        """Take another solver's multipliers, and those of the bounds that they imply."""
        given = np.concatenate([[0], other.rows, [weight for weight, _ in other.balls]])
        limits = self.limits
        limits.multiplier = np.maximum(
            given[self.unequal], np.minimum(limits.multiplier, barrier**0.5)
        )
        limits.slack = np.maximum(-self.levels[self.unequal], barrier / limits.multiplier)
        self.multipliers = given
        self.multipliers[self.unequal] = limits.multiplier
        for index, corners in self.corners.items():
            slope = other.balls[index - 1 - len(self.region.rows)][1][self.free]
            slope = np.clip(slope, 1e-6, 1 - 1e-6)
            corners.margin.multiplier = self.multipliers[index] * slope
            corners.gain.multiplier = self.multipliers[index] * (1 - slope)
        self.evaluate()
        equal = ~self.unequal
        self.multipliers[equal] = 0
        net = gradient + self.multipliers @ self.jacobian
        fitted = (self.jacobian[equal] * self.room).T, -net * self.room
        self.multipliers[equal] = np.linalg.lstsq(*fitted)[0]
        net = gradient + self.multipliers @ self.jacobian
        self.floor.multiplier = np.maximum(self.floor.multiplier, net)
        if self.ceiling:
            self.ceiling.multiplier = np.maximum(self.ceiling.multiplier, -net)
