"""The convex programs, and the check of an answer by its own lower bound."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.numerics import Shifted
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import RELATIVE_ENTROPY, Ball
from blythdsl.tables import blocks
from blythdsl_projections.convex.regions import Multipliers, Region

# A tenth of what the check of the written lines allows, which leaves room for their scaling.
RESIDUAL = 1e-11
GAP = 1e-10
# Up to this v / p, the rounding of a ratio is far below the gap that is allowed.
TAME_RATIO = 100
_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Optimum:
    """A point and multipliers for each region. Verification fills in the last three fields.

    For relative entropy, `log_ratios` is the dual solution: log(v / p), continued to the outcomes
    where both vanish. If v is given and v / p is tame, it may be left out.
    `movement` estimates the error of each probability.
    """

    points: tuple[Floats, ...]
    multipliers: tuple[Multipliers, ...]
    log_ratios: Floats | None = None
    movement: float = 0.0
    value: float = np.nan
    gap: float = np.inf
    residual: float = np.inf

    @property
    def error(self) -> float:
        """The error of `value`, with what rounding and the residual could hide from the gap."""
        weight = sum(
            np.abs(each.rows).sum() + sum(weight for weight, _ in each.balls)
            for each in self.multipliers
        )
        return float(self.gap + 8 * EPSILON * abs(self.value) + weight * (self.residual + EPSILON))

    def relative_error(self, side: int) -> float:
        """`movement` as a fraction of the smallest probability that is not negligible."""
        probs = self.points[side]
        if not (least := probs.min()) > 1e-4 / len(probs):
            least = probs.min(where=probs > 1e-4 / len(probs), initial=1.0)
        return min(float(self.movement / least), 1.0)


class Program(Problem[Optimum]):
    """A minimum over one or two regions.

    Where there are many optima, a backend returns one from the relative interior of their set, as
    interior-point methods do: uniqueness is read from the constraints that hold it in place.
    """

    area = "projections"

    @property
    def regions(self) -> tuple[Region, ...]:
        raise NotImplementedError

    @property
    def balls(self) -> list[Ball]:
        return [ball for region in self.regions for ball in region.balls]

    def over(self, *regions: Region) -> Program:
        """The same objective over other regions."""
        raise NotImplementedError

    def value(self, points: tuple[Floats, ...]) -> float:
        raise NotImplementedError

    def lower_bound(self, answer: Optimum) -> float:
        raise NotImplementedError

    def gap(self, answer: Optimum, value: float) -> float:
        return abs(value - self.lower_bound(answer))

    def measured(self, answer: Optimum, residual: float | None = None) -> Optimum:
        """A caller that has checked the points against the written lines gives that `residual`."""
        with np.errstate(all="ignore"):
            value = self.value(answer.points)
            gap = self.gap(answer, value)
            if residual is None:
                pairs = zip(self.regions, answer.points, strict=True)
                residual = float(np.max([region.residual(point) for region, point in pairs]))
        gap, residual = (np.inf if np.isnan(each) else float(each) for each in (gap, residual))
        return replace(answer, value=value, gap=gap, residual=residual)

    def verified(self, context: Context, answer: Optimum, residual: float | None = None) -> Optimum:
        answer = self.measured(answer, residual)
        if answer.residual > RESIDUAL:
            raise Unverified(f"the constraints are missed by {answer.residual:.1e}")
        if answer.gap > GAP:
            raise Unverified(f"a duality gap of {answer.gap:.1e} remains")
        return answer


@dataclass(frozen=True, eq=False)
class LeastEntropy(Program):
    """Minimise I(v, p) over v in `sample` and p in `truth`. Either may be a single point.

    What `truth` rules out, `sample` rules out too.
    """

    sample: Region
    truth: Region

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.sample, self.truth

    def over(self, *regions: Region) -> Program:
        return LeastEntropy(*regions)

    def value(self, points: tuple[Floats, ...]) -> float:
        return float(RELATIVE_ENTROPY.value(*points))

    def gap(self, answer: Optimum, value: float) -> float:
        truth, (v, p) = self.truth, answer.points
        if answer.log_ratios is None and self.sample.is_point and truth.is_plain:
            # I(v, .) lies above its tangent at p, whose slopes take no logarithm.
            weights = truth.weights(answer.multipliers[1])
            rows = truth.unformed or Shifted.of(truth.rows)

            def least(part: slice) -> float:
                ratios = v[part] / p[part]
                is_tame = ratios.max() <= TAME_RATIO
                slopes = rows.combined(weights, rows.columns.block(part))
                return np.subtract(slopes, ratios, out=slopes).min() + 1 if is_tame else np.nan

            lowest = np.min([*map(least, blocks(len(p), _BLOCK))])
            if lowest == lowest:
                return min(abs(float(p.sum() - v.sum() - lowest)), abs(value))
        return super().gap(answer, value)

    def lower_bound(self, answer: Optimum) -> float:
        # For every s, I(v, p) >= s @ v - (exp(s) - 1) @ p, which splits the two minima.
        logs = answer.log_ratios
        if logs is None:
            return 0.0
        # A shade lower, so that rounding in a huge ratio cannot spoil the truth's minimum.
        logs = logs - 2 * EPSILON * (max(float(logs.max()), 0.0) + 1)
        sample, truth = answer.multipliers
        first = self.sample.least(logs, sample)
        costs = np.negative(np.expm1(logs, out=logs), out=logs)
        return max(first + self.truth.least(costs, truth), 0.0)


@dataclass(frozen=True, eq=False)
class LeastCost(Program):
    """Minimise costs @ p over a region. The costs are scaled to a size near 1."""

    region: Region
    costs: Floats

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.region,)

    def over(self, *regions: Region) -> Program:
        return LeastCost(regions[0], self.costs)

    def value(self, points: tuple[Floats, ...]) -> float:
        return float(self.costs @ points[0])

    def lower_bound(self, answer: Optimum) -> float:
        return self.region.least(self.costs, answer.multipliers[0])


@dataclass(frozen=True, eq=False)
class LeastExcess(Program):
    """The member of a region that is deepest in a smooth ball, or else nearest to it."""

    region: Region
    ball: Ball

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.region,)

    def over(self, *regions: Region) -> Program:
        return LeastExcess(regions[0], self.ball)

    def value(self, points: tuple[Floats, ...]) -> float:
        return float(self.ball.excess(points[0]))

    def lower_bound(self, answer: Optimum) -> float:
        slope, bound = self.ball.half_space(answer.points[0])
        return self.region.least(slope, answer.multipliers[0]) - bound
