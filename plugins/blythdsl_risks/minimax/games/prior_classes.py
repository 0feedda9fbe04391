"""The priors that nature may play: any at all, or any in a set.

A class is explored by column generation. The game is solved over a few of its priors, nature's best
response to the resulting rule joins them, and so on. The Bayes risk of each round's prior is a
lower bound, and the value of each best response an upper bound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.game import AIM, Atoms, Game, R, Risk, Solution
from blythdsl_risks.minimax.games.interior_point import Polytope

MOST_NEW = 120

Worst = Callable[[Floats], tuple[Floats, float]]
"""For risks at a table's rows: the worst prior in a set, and a bound on its mean risk."""


@dataclass(frozen=True, eq=False)
class PriorClass:
    """Nature plays weights in a `polytope`. Unless a class mixes priors, they are masses."""

    points: Floats

    @property
    def polytope(self) -> Polytope:
        return Polytope.simplex(len(self.points))

    def prior(self, weights: Floats) -> Atoms:
        return Atoms(self.points, weights / weights.sum())

    def mixed(self, by_point: Floats) -> Floats:
        """From a row for each point to a row for each weight."""
        return by_point

    def against(
        self, risk: Risk, weights: Floats, hints: Floats | None = None
    ) -> tuple[float, PriorClass]:
        """The worst that nature can do to a rule, and this class with that prior added."""
        raise NotImplementedError


def highest_peaks(peaks: Floats, heights: Floats, floor: float) -> Floats:
    order = np.argsort(-heights)[:MOST_NEW]
    return peaks[order[heights[order] > floor]]


@dataclass(frozen=True, eq=False)
class AnyPrior(PriorClass):
    """Every prior. Of the `points`, the `most` with the highest risks stay for a next round."""

    game: Game
    most: int

    def against(
        self, risk: Risk, weights: Floats, hints: Floats | None = None
    ) -> tuple[float, PriorClass]:
        risks = risk(self.points)
        mean = float(weights @ risks)
        peaks, heights = self.game.peaks(risk, mean, hints)
        kept = np.argsort(-risks)[: max(self.most, 2 * int((weights > 1e-7).sum()))]
        points = np.concatenate([self.points[kept], highest_peaks(peaks, heights, mean)])
        return max(heights.max(), risks.max()), replace(self, points=np.unique(points, axis=0))


@dataclass(frozen=True, eq=False)
class InPolytope(PriorClass):
    """A set that the interior-point method takes whole, so that it never grows."""

    worst: Worst
    whole: Polytope

    @property
    def polytope(self) -> Polytope:
        return self.whole

    def against(
        self, risk: Risk, weights: Floats, hints: Floats | None = None
    ) -> tuple[float, PriorClass]:
        return self.worst(risk(self.points))[1], self


@dataclass(frozen=True, eq=False)
class InHull(PriorClass):
    """The mixtures of the worst priors found so far, which are the rows of `corners`."""

    worst: Worst
    corners: Floats

    @property
    def polytope(self) -> Polytope:
        return Polytope.simplex(len(self.corners))

    def prior(self, weights: Floats) -> Atoms:
        return super().prior(weights @ self.corners)

    def mixed(self, by_point: Floats) -> Floats:
        return np.tensordot(self.corners, by_point, 1)

    def against(
        self, risk: Risk, weights: Floats, hints: Floats | None = None
    ) -> tuple[float, PriorClass]:
        prior, bound = self.worst(risk(self.points))
        kept = (np.arange(len(weights)) >= len(weights) - 60) | (weights > 1e-9)
        return bound, replace(self, corners=np.vstack([self.corners[kept], prior]))


@dataclass(frozen=True, eq=False)
class Round(Solution[R]):
    """The solution over some of a class's priors, with nature's `weights` on them."""

    priors: PriorClass
    weights: Floats


def best_rounds(rounds: Iterator[Round[R]]) -> tuple[Round[R], Round[R]]:
    """That with the best prior and that with the best rule, once the bounds meet or stall."""
    below = above = next(rounds)
    gaps = [above.gap]
    # A hull gains one prior in a round, and so needs many more.
    hull = isinstance(above.priors, InHull)
    while len(gaps) < (400 if hull else 50):
        both = replace(above, lower=below.lower)
        patience = 40 if hull else 2 if both.gap < 10 * AIM * abs(both.upper) else 6
        stalled = len(gaps) > patience and not gaps[-1] < 0.7 * gaps[-1 - patience]
        if both.closed or stalled or (latest := next(rounds, None)) is None:
            break
        below = latest if latest.lower > below.lower else below
        above = latest if latest.upper < above.upper else above
        gaps.append(min(latest.gap, gaps[-1]))
    return below, above
