"""A closed convex set of distributions, and the lower bounds that multipliers prove on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.numerics import Flags, Shifted, inner, product
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import Ball, LinearSystem

ROUNDING = 16 * EPSILON


@dataclass(frozen=True, eq=False)
class Multipliers:
    """One number for each row of a region, and for each ball a number and a `Ball.witness`."""

    rows: Floats
    balls: tuple[tuple[float, Floats], ...] = ()


@dataclass(frozen=True, eq=False)
class Region:
    """The distributions p with rows @ p <= 0 (== 0 where `equal`), in a box and in every ball.

    As p sums to 1, a row has its target subtracted. Rows are scaled to a size near 1.
    `doubts` says how far the rounding of its target may have moved each row.
    """

    source: Floats | LinearSystem
    equal: Flags
    lower: Floats
    upper: Floats
    balls: tuple[Ball, ...] = ()
    doubts: Floats | float = 0.0

    @classmethod
    def polyhedron(cls, rows: Floats, equal: Flags) -> Region:
        return cls(rows, equal, np.zeros(rows.shape[1]), np.ones(rows.shape[1]))

    @classmethod
    def point(cls, probs: Floats) -> Region:
        return cls(np.empty((0, len(probs))), np.empty(0, bool), probs, probs)

    @property
    def rows(self) -> Floats:
        return self.source.rows if isinstance(self.source, LinearSystem) else self.source

    @property
    def unformed(self) -> Shifted | None:
        """The rows for those who need only products, if that spares a copy of long columns."""
        return self.source.unformed if isinstance(self.source, LinearSystem) else None

    @property
    def size(self) -> int:
        return len(self.lower)

    @cached_property
    def _is_simplex(self) -> bool:
        """Whether the box is seen at a glance to hold nothing back."""
        lower, upper = self.lower, self.upper
        return lower.strides == upper.strides == (0,) and lower[0] == 0 and bool(upper[0] == 1)

    @cached_property
    def free(self) -> Flags:
        return np.ones(self.size, bool) if self._is_simplex else self.lower < self.upper

    @cached_property
    def is_point(self) -> bool:
        return self.lower is self.upper or not self.free.any()

    @cached_property
    def capped(self) -> bool:
        return not self._is_simplex and bool((self.free & (self.upper < 1)).any())

    @cached_property
    def is_plain(self) -> bool:
        """Whether there are only rows, and perhaps outcomes that are ruled out."""
        return not self.balls and (self._is_simplex or not (self.capped or self.lower.any()))

    def no_multipliers(self) -> Multipliers:
        return Multipliers(
            np.zeros(len(self.equal)), tuple((0.0, np.zeros(self.size)) for _ in self.balls)
        )

    def within(self, support: Flags) -> Region:
        return self if support.all() else replace(self, upper=np.where(support, self.upper, 0.0))

    def violation(self, probs: Floats) -> Any:
        """The worst excess over a constraint, along the last axis; negative strictly inside.

        The simplex's own faces do not count.
        """
        if probs.ndim == 1 and (rows := self.unformed):
            levels = rows.levels(rows.columns.means(probs), probs.sum())
        else:
            levels = product(self.rows, probs) if probs.ndim == 1 else probs @ self.rows.T
        worst = np.where(self.equal, np.abs(levels), levels).max(axis=-1, initial=-1.0)
        for sign, limit in () if self._is_simplex else ((-1, self.lower), (1, self.upper)):
            if (limited := limit > 0 if sign < 0 else limit < 1).any():
                beyond = sign * (probs[..., limited] - limit[limited])
                worst = np.maximum(worst, beyond.max(axis=-1))
        for ball in self.balls:
            worst = np.maximum(worst, ball.excess(probs))
        return worst

    def depth(self, probs: Floats) -> float:
        """The distance to the nearest inequality; negative for a point that is no member."""
        free = self.free
        levels = self.rows @ probs
        if np.abs(levels[self.equal]).max(initial=0) > 1e-12 or (probs != self.lower)[~free].any():
            return -1.0
        room = np.minimum(probs - self.lower, self.upper - probs)[free].min(initial=1) * self.size
        margins = [room, *-levels[~self.equal], *(-ball.excess(probs) for ball in self.balls)]
        return float(min(margins))

    def middle(self) -> Floats:
        """A distribution strictly inside the box, in every probability that is free."""
        room = self.upper - self.lower
        share = float((1 - self.lower.sum()) / room.sum())
        return self.lower + room * min(max(share, 1e-12), 1 - 1e-9)

    def cancellation(self, member: Floats) -> Floats:
        """Weights under which the rows sum to 0, positive on inequalities that are always tight."""
        weights = np.zeros(len(self.rows))
        tight = np.flatnonzero(np.abs(self.rows @ member) < 1e-9)
        equal = self.equal[tight]
        if equal.all():
            return weights
        rows = self.rows[tight] * (self.upper > 0)
        sizes = np.linalg.norm(rows, axis=1)
        sizes[sizes == 0] = 1
        units = rows / sizes[:, None]
        if np.linalg.eigvalsh(units @ units.T)[0] > 1e-9:
            return weights
        from scipy.optimize import nnls

        short = np.asarray(np.linalg.qr(units.T, mode="r"))
        for place in np.flatnonzero(~equal):
            mix, miss = nnls(np.hstack([short, -short[:, equal]]), -short[:, place])
            if miss < 1e-13 and mix.max() < 1e6:
                mix[place] += 1
                mix[np.flatnonzero(equal)] -= mix[len(tight) :]
                weights[tight] += np.where(np.abs(mix) > 1e-9, mix, 0)[: len(tight)] / sizes
        return weights

    def residual(self, probs: Floats) -> float:
        """How far a vector is from being a member."""
        if self.lower is self.upper and not (len(self.equal) or self.balls):
            return 0.0 if probs is self.lower else float(np.abs(probs - self.lower).max())
        parts = [self.violation(probs), abs(probs.sum() - 1), -probs.min(), 0.0]
        return float(np.max(parts))

    def tightened(self, *, by_rows: bool = True) -> Region:
        """The same set, with the probabilities that one constraint settles fixed in the box."""
        lower, upper = self.lower, self.upper
        for ball in self.balls:
            if ball.radius == 0:
                lower, upper = np.maximum(lower, ball.centre), np.minimum(upper, ball.centre)
            elif ball.divergence.bars_unseen:
                upper = np.where(ball.centre > 0, upper, 0.0)
        while by_rows and (forced := self._forced_zeros(upper > 0)).any():
            upper = np.where(forced, 0.0, upper)
        if np.count_nonzero(upper) == 1 or abs(upper.sum() - 1) <= ROUNDING:
            lower = np.maximum(lower, upper)
        elif abs(lower.sum() - 1) <= ROUNDING:
            upper = np.minimum(lower, upper)
        return replace(self, lower=lower, upper=upper)

    def _forced_zeros(self, possible: Flags) -> Flags:
        forced = np.zeros(self.size, bool)
        everywhere = possible.all()
        for row, equal in zip(self.rows, self.equal, strict=True):
            values = row if everywhere else row[possible]
            if values.min(initial=np.inf) >= 0:
                forced |= row > 0
            elif equal and values.max() <= 0:
                forced |= row < 0
        return forced & possible

    @property
    def box_is_empty(self) -> bool:
        return bool(
            (self.lower > self.upper + ROUNDING).any()
            or self.lower.sum() > 1 + 1e-13
            or self.upper.sum() < 1 - 1e-13
            or any(
                ball.divergence.needs_seen and ball.centre[self.upper == 0].any()
                for ball in self.balls
            )
        )

    def weights(self, multipliers: Multipliers) -> Floats:
        """Those of the rows, with no inequality's below 0."""
        return np.where(self.equal, multipliers.rows, np.maximum(multipliers.rows, 0))

    def reduced(self, costs: Floats, multipliers: Multipliers) -> tuple[Floats, float]:
        """Costs and a constant whose total, reduced @ p + constant, is at most costs @ p."""
        weights, constant = self.weights(multipliers), 0.0
        if len(weights):
            costs = np.add(shift := product(self.rows.T, weights), costs, out=shift)
        for ball, (weight, witness) in zip(self.balls, multipliers.balls, strict=True):
            if weight > 0:
                slope, bound = ball.half_space(witness)
                costs, constant = costs + weight * slope, constant - weight * bound
        return costs, constant

    def least(self, costs: Floats, multipliers: Multipliers) -> float:
        """A lower bound on costs @ p over the region. Any multipliers give a valid one."""
        costs, constant = self.reduced(costs, multipliers)
        floor = slice(None) if self.lower.all() else np.flatnonzero(self.lower > 0)
        total = constant + inner(costs[floor], self.lower[floor])
        if self.is_point:
            return total
        spare = 1 - self.lower[floor].sum()
        costs = costs if self.free.all() else costs[self.free]
        if not self.capped:
            return total + float(spare * costs.min())
        order = np.argsort(costs)
        room = (self.upper - self.lower)[self.free][order]
        taken = np.clip(spare - (np.cumsum(room) - room), 0, room)
        return total + float(costs[order] @ taken)
