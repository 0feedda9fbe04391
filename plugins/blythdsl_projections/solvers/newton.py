"""Newton's method on the dual, with a line search that copes with saturated exponentials.

Each step minimises the quadratic model of `dual`'s function, keeping the kink where a slope changes
sign (`steps`). The step is then cut until the function falls by a share of what its slope promised,
which is Armijo's rule. Far from the answer, a log of a sum of exponentials is nearly the greatest
of some planes, so the next trial is where the tangents at the two ends meet, not a parabola's
vertex. On many rows the Hessian is updated by the BFGS formula while the steps converge fast.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_projections.solvers.dual import EDGE, Dual, Point
from blythdsl_projections.solvers.steps import newton_step

LARGE = 100_000
# The share of its weight with which a clipped row enters the Hessian falls no lower than this.
_LEAST_LEAK = 1e-10
# Just inside the verifier's tolerance.
GOAL_ON_MANY_ROWS = 9e-11
# A step this much longer than the miss may lie along redundant lines, where its parts cancel.
_REDUNDANT = 1e4


@dataclass(frozen=True, eq=False)
class Progress:
    """`loose` is the scaled residual; `tight` judges a narrow variable by its own spread.

    `reach` bounds what the next step would do to the logarithm of a probability.
    """

    loose: float
    tight: float
    reach: float


@dataclass(frozen=True, eq=False)
class Start:
    """Slopes to start from, and perhaps the Hessian there with the variables' sizes."""

    slopes: Floats
    curvature: tuple[Floats, Floats] | None = None


class Newton:
    def __init__(self, dual: Dual, start: Start | None = None, *, precise: bool = False) -> None:
        self.dual, self.design = dual, dual.design
        self._is_large = self.design.rows >= LARGE
        # On many rows, each further digit costs a pass over them.
        self._goal = GOAL_ON_MANY_ROWS if self._is_large and not precise else 4 * EPSILON
        self._leak = 0.03
        self._turns = 0
        self._best, self._stalls = math.inf, 0
        self._hessian: Floats | None = None
        self._sizes = np.ones(self.design.size)
        self.point = self._first_point(start)
        self._plan()

    def _first_point(self, start: Start | None) -> Point:
        """The start, unless it is worse than no tilt at all."""
        if start is not None:
            slopes = np.where(np.isfinite(self.design.ends(start.slopes)), start.slopes, 0.0)
            if (point := self.dual.at(slopes)).value <= 0:
                self._hessian, self._sizes = start.curvature or (None, self._sizes)
                return point
            if (point := self.dual.at(slopes / 2)).value <= 0:
                return point
        return self.dual.at(np.zeros(self.design.size))

    @property
    def onward(self) -> Start:
        """Where the next step would lead."""
        assert self._hessian is not None
        return Start(self.point.slopes + self.step, (self._hessian, self._sizes))

    def _lacks(self) -> Floats:
        design, point = self.design, self.point
        ends = np.where(
            point.slopes == 0,
            np.clip(point.means, design.low, design.high),
            design.ends(point.slopes),
        )
        return np.abs(ends - point.means)

    def _plan(self) -> None:
        design, point = self.design, self.point
        if self._hessian is None:
            self._hessian, self._sizes = self.dual.curvature(point, self._leak)
        lacks = design.low - point.means, design.high - point.means
        self.step = newton_step(
            self._hessian, self._sizes, point.slopes, lacks, EDGE + design.noise
        )
        lack = self._lacks()
        self.progress = Progress(
            float((np.maximum(lack - design.noise, 0) / np.maximum(self._sizes, 1)).max(initial=0)),
            float((lack / self._sizes.clip(1e-150, 1)).max(initial=0)),
            self._moved(self.step),
        )

    def _moved(self, step: Floats) -> float:
        design = self.design
        widths = np.minimum(design.extents[1] - design.extents[0], 1e3 * np.maximum(self._sizes, 1))
        labels = sum(np.ptp(step[group.variables].sum(axis=0)) for group in design.groups)
        return float(np.abs(step[: design.dense]) @ widths[: design.dense] + labels)

    @property
    def error(self) -> float:
        """The relative error of a probability."""
        reach = self.progress.reach
        if reach > _REDUNDANT * max(self.progress.tight, EPSILON):
            reach = min(reach, float(np.ptp(self.design.scores(self.step))))
        return 2 * reach + 16 * EPSILON * (4 + self._moved(np.abs(self.point.slopes)))

    @property
    def is_met(self) -> bool:
        return self.progress.tight <= self._goal and self.progress.reach < 1e-6

    @property
    def _is_done(self) -> bool:
        progress = self.progress
        if self.is_met:
            return True
        return self._stalls >= (
            1 if progress.loose < 1e-14 else 3 if progress.loose < 1e-11 else 40
        )

    def run(self, enough: float = -1.0, turns: int = 400) -> None:
        """Iterate until the scaled residual is `enough`, or can fall no further."""
        while self._turns < turns and self.progress.loose > enough and not self._is_done:
            self._turns += 1
            before, earlier = self.point, self.progress
            length = self._search()
            self._leak = (
                max(self._leak / 10, _LEAST_LEAK) if length == 1 else min(self._leak * 10, 0.1)
            )
            self._update(before, earlier, length)
            self._plan()
            gained = before.value - self.point.value > 1e-9 * (1 + abs(before.value))
            self._stalls = (
                0 if gained or self.progress.tight < 0.8 * self._best else self._stalls + 1
            )
            self._best = min(self._best, self.progress.tight)
            if self._turns > 2 and self.progress.loose > max(0.5 * earlier.loose, EDGE):
                self.dual.try_proof(self.step)
                if self.design.is_boxed:
                    self.dual.try_proof(self.point.slopes)

    def _update(self, before: Point, earlier: Progress, length: float) -> None:
        """On many rows a Hessian is dear: correct the old one while it serves well."""
        hessian, self._hessian = self._hessian, None
        lack = float((self._lacks() / self._sizes.clip(1e-150, 1)).max(initial=0))
        if (
            hessian is None
            or not self._is_large
            or length < 1
            or lack > (0.1 if lack < 1e-3 else 0.03) * earlier.tight
        ):
            return
        moved, change = self.point.slopes - before.slopes, self.point.means - before.means
        corrected = bfgs(hessian, moved, change)
        self._hessian = None if corrected is hessian else corrected

    def _slope(self, point: Point, side: float) -> float:
        """The derivative along the step, just ahead of a point or just behind it."""
        signs = np.where(point.slopes == 0, side * self.step, point.slopes)
        return float(self.step @ (point.means - self.design.ends(signs * (self.step != 0))))

    def _search(self) -> float:
        """Move along the step. Where it overshoots, the two ends' tangents meet near the least."""
        start, step = self.point, self.step
        first = self._slope(start, 1)
        size = 1 + abs(start.value) + self._moved(np.abs(start.slopes))
        noise = self.dual.roundings * float(np.finfo(self.design.dtype).eps) * size
        longest = 1e3 * (1 + np.abs(start.slopes).max(initial=0))
        length = full = min(1.0, longest / (np.abs(step).max(initial=0) or 1))
        short, long = (0.0, start.value, first), None
        for _ in range(60):
            self.point = self.dual.at(start.slopes + length * step)
            value, slope = self.point.value, self._slope(self.point, -1)
            if value > start.value + 1e-4 * length * first + noise:
                long = (length, value, slope)
            elif long is None or slope > 0.9 * first:
                break
            else:
                short = (length, value, slope)
            length = between(short, long)
        return length / full


def bfgs(hessian: Floats, moved: Floats, change: Floats) -> Floats:
    """Corrected to take the move to the gradient's change, unless that shows no curvature."""
    expected = hessian @ moved
    if not (moved @ change > 0 and moved @ expected > 0):
        return hessian
    less = hessian - np.outer(expected, expected / (moved @ expected))
    return np.asarray(less + np.outer(change, change / (moved @ change)))


def between(short: tuple[float, float, float], long: tuple[float, float, float]) -> float:
    """Where the tangents meet, given a length, value and slope on each side of the least."""
    (a, value_a, slope_a), (b, value_b, slope_b) = short, long
    if not slope_b > slope_a:
        return (a + b) / 2
    meeting = a + (value_a - value_b + slope_b * (b - a)) / (slope_b - slope_a)
    return min(max(meeting, a + 1e-6 * (b - a)), a + 0.7 * (b - a))
