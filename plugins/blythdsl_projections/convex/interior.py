"""A primal-dual interior-point method for every program here.

It follows the minimisers of the objective less t times the logarithms of the slacks, as the barrier
t falls to 0. At each the duality gap is t times the total of the slacks' shares, a small number.
Newton steps on the equations of `barrier` recentre the point, and t then falls superlinearly.

Objectives and balls are sums over outcomes, so H + D is diagonal, or couples only v and p of one
outcome. Eliminating dp leaves (J (H + D)^-1 J' + C) dy on the left, so a step costs one pass over
the outcomes and one small linear system. Started from another solver's answer, it polishes that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import Floats
from blythdsl.sets import RELATIVE_ENTROPY, Ball, Empty
from blythdsl_projections.convex.barrier import RegionBlock
from blythdsl_projections.convex.complementarity import shrinkage
from blythdsl_projections.convex.programs import (
    GAP,
    LeastCost,
    LeastEntropy,
    LeastExcess,
    Optimum,
    Program,
)
from blythdsl_projections.convex.regions import Region

# The logarithm of the least positive float.
LOG_OF_ZERO = -745.0
STEPS = 300
# Steps at one barrier, once it is so low that rounding may prevent any centring.
PATIENCE = 14
# Where a slack and its multiplier both vanish, each is left at the root of this: below 1e-10.
LAST_BARRIER = 1e-21
# The rounding of a sum of probabilities.
NOISE = 2e-15
# A step that would remove a slack this many times over can go no distance.
_STALLED = 1e14
# Keeps the Newton system solvable along directions in which the objective is flat.
PROXIMITY = 1e-11
# A probability below this is held up only by the last barrier.
VANISHED = 1e-15
# Below this share of the mean probability, an outcome is tried at exactly 0.
FAINT = 1e-9

Inverse = Callable[[list[Floats]], list[Floats]]


def without_curvature(balls: Iterable[Ball]) -> str | None:
    """The name of a smooth divergence that gives no second derivatives, if there is one."""
    lacking = (b for b in balls if b.strictly_convex and b.divergence.curvatures is None)
    return next((ball.divergence.name for ball in lacking), None)


def with_curvatures(context: Context, program: Program) -> Optimum | Declined:
    if name := without_curvature(program.balls):
        return Declined(f"`{name}` gives the interior-point method no second derivatives")
    return from_scratch(context, program)


def with_differences(context: Context, program: Program) -> Optimum | Declined:
    if not without_curvature(program.balls):
        return Declined("every ball has its own second derivatives")
    return from_scratch(context, program)


def from_scratch(context: Context, program: Program) -> Optimum:
    answer = interior_point(program)
    return on_its_face(program, answer) or answer


def on_its_face(program: Program, answer: Optimum) -> Optimum | None:
    """The answer without the outcomes that all but vanish, if its lower bound still proves it.

    A zero whose multiplier is small, or is 0 too, keeps up to the square root of the barrier.
    """
    if isinstance(program, LeastEntropy) and program.truth.is_point:
        return None
    largest = np.max(answer.points, axis=0)
    gone = largest < FAINT / len(largest)
    if not largest[gone].any() or _flaw(answer) > GAP:
        return None
    regions = [region.within(~gone) for region in program.regions]
    if any(region.box_is_empty or region.lower[gone].any() for region in regions):
        return None
    try:
        found = interior_point(program.over(*(region.tightened() for region in regions)))
    except Empty:
        return None
    moved = float(np.abs(np.subtract(found.points, answer.points)).max())
    movement = found.movement + min(moved, FAINT)
    cleared = program.measured(replace(answer, points=found.points, movement=movement))
    return cleared if _flaw(cleared) <= max(2 * _flaw(answer), 1e-14) else None


def interior_point(program: Program, near: Optimum | None = None, barrier: float = 0.1) -> Optimum:
    """Solve from scratch, or from an answer whose error is about `barrier`."""
    with np.errstate(all="ignore"):
        path = _CentralPath(program, near, barrier)
        best: Optimum | None = None
        for _ in range(STEPS):
            if path.is_centred():
                if path.barrier <= 1e-13:
                    answer = program.measured(path.answer())
                    if best is None or _flaw(answer) <= max(2 * _flaw(best), 1e-13):
                        best = answer
                    if path.barrier <= LAST_BARRIER and path.settled():
                        break
                path.lower_barrier()
            if not path.step():
                break
            if best is None and any(side.proves_empty() for side in path.sides):
                raise Empty
        return best or program.measured(path.answer())


def _flaw(answer: Optimum) -> float:
    return max(answer.gap, 10 * answer.residual)


def _inside(region: Region, near: Floats | None, pull: float) -> Floats:
    """A point strictly inside the box, near a given one or else in the smallest ball."""
    if region.is_point:
        return np.array(region.lower)
    middle = region.middle()
    if near is None:
        if not region.balls:
            return middle
        ball = min(region.balls, key=lambda each: each.radius)
        near, pull = ball.centre, min(0.1, ball.radius / 4) or 0.1
    return (1 - pull) * np.clip(near, region.lower, region.upper) + pull * middle


class _CentralPath:
    def __init__(self, program: Program, near: Optimum | None, barrier: float) -> None:
        self.program, self.barrier = program, barrier
        regions = program.regions
        starts: list[Floats | None] = list(near.points) if near else [None] * len(regions)
        if not near and len(regions) == 2:
            starts = [
                other.lower if other.is_point and not region.balls else None
                for region, other in zip(regions, regions[::-1], strict=True)
            ]
        self.points = [_inside(r, x, barrier) for r, x in zip(regions, starts, strict=True)]
        self.moving = [index for index, region in enumerate(regions) if not region.is_point]
        self.sides = [
            RegionBlock(regions[i], self.points[i], barrier, barrier) for i in self.moving
        ]
        for index, side in zip(self.moving, self.sides, strict=True):
            self.points[index] = side.probs
        self.differentiate()
        if near:
            for index, side, gradient in zip(self.moving, self.sides, self.gradients, strict=True):
                side.adopt(near.multipliers[index], gradient, barrier)
        self.movement = 0.0
        self.lingered = 0

    def differentiate(self) -> None:
        if isinstance(self.program, LeastCost):
            whole = [self.program.costs]
        elif isinstance(self.program, LeastExcess):
            whole = [self.program.ball.slope(self.points[0])]
        else:
            self.logs = np.maximum(
                RELATIVE_ENTROPY.slopes(self.points[0], self.points[1]), LOG_OF_ZERO
            )
            whole = [self.logs, -np.expm1(self.logs)]
        self.gradients = [whole[i][s.free] for i, s in zip(self.moving, self.sides, strict=True)]

    def is_centred(self) -> bool:
        if self.lingered >= PATIENCE and self.barrier < 1e-12:
            return True
        for side, gradient in zip(self.sides, self.gradients, strict=True):
            size = 1 + np.abs(side.multipliers).max()
            unbalanced = np.abs(gradient + side.constraint_gradient() - side.floor.multiplier)
            if (
                side.infeasibility() > max(self.barrier, NOISE)
                or unbalanced @ side.room > max(self.barrier, NOISE * size)
                or max(pairs.imbalance(self.barrier) for pairs in side.pairs) > 3
            ):
                return False
            # The ratio at an outcome where v and p both vanish is part of the dual solution.
            if (
                len(self.sides) == 2
                and (unbalanced > 0.3 * side.floor.multiplier + 1e-4 * size).any()
            ):
                return False
        return True

    def settled(self) -> bool:
        self.lingered += PATIENCE // 2
        return self.movement < 1e-12 or self.lingered >= PATIENCE

    def lower_barrier(self) -> None:
        if self.barrier > LAST_BARRIER:
            wanted = min(self.barrier / 10, self.barrier**1.4)
            self.barrier = max(wanted, self.barrier / 1e4, LAST_BARRIER)
            self.lingered = 0

    def step(self) -> bool:
        """Take one Newton step; False if that is no longer possible."""
        if not self.sides:
            return False
        self.lingered += 1
        parts = [side.equations(self.barrier) for side in self.sides]
        diagonals = [
            part[0] + PROXIMITY / side.probs[side.free]
            for part, side in zip(parts, self.sides, strict=True)
        ]
        try:
            changes, multiplier_changes = _solve(
                self._inverse(diagonals),
                [side.jacobian for side in self.sides],
                [-gradient - part[1] for gradient, part in zip(self.gradients, parts, strict=True)],
                np.concatenate([part[2] for part in parts]),
                -np.concatenate([part[3] for part in parts]),
            )
        except np.linalg.LinAlgError:
            return False
        for side, change, multipliers in zip(self.sides, changes, multiplier_changes, strict=True):
            side.aim(change, multipliers, self.barrier)
        fractions = shrinkage(pairs for side in self.sides for pairs in side.pairs)
        if not np.isfinite(fractions).all() or fractions[0] > _STALLED:
            return False
        # The step stops short of the boundary, by less as the barrier falls.
        reach = 1 - min(0.05, max(self.barrier**0.5, 1e-5))
        primal, dual = reach / np.maximum(fractions, reach)
        logs = self._predicted_logs(changes, primal) if len(self.sides) == 2 else None
        for side in self.sides:
            side.advance(primal, dual)
        if logs is not None:
            self.sides[0].move_vanishing(self.points[1] * np.exp(logs))
        self.movement = max(float(np.abs(change).max()) for change in changes)
        self.differentiate()
        return True

    def _predicted_logs(self, changes: list[Floats], length: float) -> Floats:
        """log(v / p) by the linear model, which a straight step misses where both shrink fast."""
        logs = self.logs.copy()
        for sign, side, change in zip((1, -1), self.sides, changes, strict=True):
            logs[side.free] += sign * length * change / side.probs[side.free]
        return logs

    def _inverse(self, diagonals: list[Floats]) -> Inverse:
        """The inverse of the Hessian, in which only v and p of one outcome are coupled."""
        if isinstance(self.program, LeastCost):
            return lambda right_sides: [right_sides[0] / diagonals[0]]
        if isinstance(self.program, LeastExcess):
            curvature = self.program.ball.hessian(self.points[0])[self.sides[0].free]
            return lambda right_sides: [right_sides[0] / (diagonals[0] + curvature)]
        v, p = self.points
        if len(self.sides) == 1:
            own = (1 / v if self.moving == [0] else v / p / p)[self.sides[0].free] + diagonals[0]
            return lambda right_sides: [right_sides[0] / own]
        first, second = (side.free for side in self.sides)
        # 1 / D, which is 0 for a fixed probability.
        inverse_v, inverse_p = np.zeros((2, len(v)))
        inverse_v[first], inverse_p[second] = 1 / diagonals[0], 1 / diagonals[1]
        ratio = np.exp(self.logs) * (v > 0)
        total = np.where(v > 0, v + inverse_v + ratio**2 * inverse_p, 1.0)
        own_v = (inverse_v * (v + ratio**2 * inverse_p) / total)[first]
        own_p = np.where(v > 0, inverse_p * (v + inverse_v) / total, inverse_p)[second]
        cross = ratio * inverse_v * inverse_p / total

        def apply(right_sides: list[Floats]) -> list[Floats]:
            spread = np.zeros((2, *right_sides[0].shape[:-1], len(v)))
            spread[0][..., first], spread[1][..., second] = right_sides
            spread *= cross
            return [
                own_v * right_sides[0] + spread[1][..., first],
                own_p * right_sides[1] + spread[0][..., second],
            ]

        return apply

    def answer(self) -> Optimum:
        regions = self.program.regions
        multipliers = [region.no_multipliers() for region in regions]
        points = [probs.copy() for probs in self.points]
        for index, side in zip(self.moving, self.sides, strict=True):
            multipliers[index] = side.certificate()
        self._clear_vanished(points)
        if self.moving == [0] and len(regions) == 2:
            self._restore_tails(points[0])
        answer = Optimum(tuple(points), tuple(multipliers), movement=4 * self.movement + NOISE)
        if len(regions) == 1:
            return answer
        logs = self.logs.copy()
        if self.moving[:1] == [0]:
            side = self.sides[0]
            logs[side.free] = (
                side.floor.multiplier * (regions[0].lower[side.free] > 0)
                - side.constraint_gradient()
            )
        return replace(answer, log_ratios=logs)

    def _restore_tails(self, v: Floats) -> None:
        """The barrier props up minute probabilities; a Newton step in log v removes that."""
        side = self.sides[0]
        probs = v[side.free]
        fall = (self.gradients[0] + side.constraint_gradient()) / (1 + side.curvature * probs)
        minute = (probs < 1e-9) & (side.region.lower[side.free] == 0) & (probs * abs(fall) < 1e-16)
        v[side.free] = probs * np.exp(-np.maximum(fall, 0) * minute)

    def _clear_vanished(self, points: list[Floats]) -> None:
        """Give exact zeros to the outcomes that only the barrier keeps alive."""
        gone = np.ones(len(points[0]), bool)
        for region, probs in zip(self.program.regions, points, strict=True):
            gone &= (region.lower == 0) & (probs < VANISHED)
            for ball in region.balls:
                if ball.divergence.needs_seen:
                    gone &= ball.centre == 0
        for probs in points:
            probs[gone] = 0


def _solve(
    inverse: Inverse,
    jacobians: list[Floats],
    right_sides: list[Floats],
    regularisation: Floats,
    levels: Floats,
) -> tuple[list[Floats], list[Floats]]:
    """Solve H dp + J' dy = right_sides and J dp - C dy = levels. C is the `regularisation`."""
    cuts = np.cumsum([len(jacobian) for jacobian in jacobians])[:-1]
    if len(jacobians) == 2:
        top, bottom = jacobians
        jacobians = [
            np.vstack([top, np.zeros((len(bottom), top.shape[1]))]),
            np.vstack([np.zeros((len(top), bottom.shape[1])), bottom]),
        ]

    def normal(rows: list[Floats], regulariser: Floats) -> tuple[list[Floats], Floats, Floats]:
        spread = inverse(rows)
        system = sum((j @ s.T for j, s in zip(rows, spread, strict=True)), regulariser)
        scale = np.diag(system) ** -0.5
        if not np.isfinite(system := system * scale * scale[:, None]).all():
            raise np.linalg.LinAlgError
        return spread, system, scale

    regulariser, basis = np.diag(regularisation), np.eye(len(regularisation))
    spread, system, scale = normal(jacobians, regulariser)
    sizes, directions = np.linalg.eigh(system)
    if sizes[0] < 1e-12:
        # The system squares the rows' condition, so nearly dependent ones are subtracted first.
        basis = directions.T * scale
        jacobians, levels = [basis @ j for j in jacobians], basis @ levels
        regulariser = basis @ regulariser @ basis.T
        spread, system, scale = normal(jacobians, regulariser + 1e-26 * np.eye(len(regularisation)))
    # The shift lets redundant rows through; the rounds of refinement take it out again.
    solver = np.linalg.inv(system + 1e-14 * np.eye(len(regularisation))) * scale * scale[:, None]
    changes, multipliers = inverse(right_sides), np.zeros(len(regularisation))
    for _ in range(3):
        reached = sum(j @ c for j, c in zip(jacobians, changes, strict=True))
        more = solver @ (reached - regulariser @ multipliers - levels)
        multipliers += more
        changes = [change - more @ s for change, s in zip(changes, spread, strict=True)]
    return changes, np.split(multipliers @ basis, cuts)
