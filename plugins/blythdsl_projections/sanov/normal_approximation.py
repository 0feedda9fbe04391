"""Where the samples that carry a rare event lie, beside its projection: a normal approximation.

Near the projection the weight of a sample falls exponentially with its distance from each edge
that binds, at the rate of that edge's multiplier.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_projections.sanov.lattice import Counts
from blythdsl_projections.sanov.piece_chance import Question


@dataclass(frozen=True, eq=False)
class Kinks:
    """The outcomes that the projection holds at the centre of a ball in total variation.

    Weight falls at one rate below each level and at another above it. What a count gains above its
    level uses up room behind the edge that `edge` marks.
    """

    outcomes: Counts
    levels: Floats
    below: Floats
    above: Floats
    edge: Floats

    def used(self, counts: Counts) -> Floats:
        return np.outer(
            np.maximum(counts[:, self.outcomes] - self.levels, 0).sum(axis=1), self.edge
        )

    def log_weights(self, outcome: int, counts: Counts) -> Floats:
        own = self.outcomes == outcome
        gaps = counts[:, None] - self.levels[own]
        return np.minimum(self.below[own] * gaps, -self.above[own] * gaps).sum(axis=1)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Edges:
    """rows @ counts has about this mean and spread. `stiffness` is the balls' added precision."""

    rows: Floats
    means: Floats
    spreads: Floats
    stiffness: Floats
    kinks: list[Kinks]


def edges_of(question: Question, logs: Floats) -> Edges:
    """`logs` are those of p over the projection."""
    lattice, tilted, n = question.lattice, question.tilted, question.n
    unit = np.arange(len(tilted))
    rows: list[Any] = []
    widths = []
    for total in lattice.totals:
        mean = n * total.scores @ tilted
        spread = math.sqrt(n * np.square(total.scores - mean / n) @ tilted)
        if spread > 0 and min(mean - total.low, total.high - mean) < 1e-6 * spread + total.is_whole:
            rows.append(total.scores)
            widths.append(max(total.high - total.low, 0.1 * spread / math.sqrt(n)))
    is_held = (lattice.least > 0) & (n * tilted <= lattice.least) | (n * tilted >= lattice.most)
    rows += [1.0 * (unit == each) for each in np.flatnonzero(is_held & (tilted > 0))]
    surfaces = []
    for ball in lattice.balls:
        if ball.excess(tilted) > -1e-9:
            gaps = tilted - ball.centre
            corners = unit[(np.abs(gaps) < 1e-9) & (tilted > 0) & (not ball.strictly_convex)]
            surfaces.append((ball, len(rows), corners))
            rows.append(ball.slope(tilted) if ball.strictly_convex else 1.0 * (gaps > 1e-9))
            rows += [1.0 * (unit == each) for each in corners]
    matrix = np.reshape(rows, (-1, len(tilted)))
    matrix = matrix - (matrix @ tilted)[:, None]
    root = np.sqrt(tilted)
    prices = np.linalg.lstsq((matrix * root).T, (logs - logs @ tilted) * root, rcond=1e-9)[0]
    free = np.sqrt(n * np.square(matrix) @ tilted)
    # An edge with no price leaves the counts their own spread.
    spreads = 1 / np.maximum(np.abs(prices), 1 / (free + 1e-300))
    spreads[: len(widths)] = np.minimum(spreads[: len(widths)], np.array(widths) / 2)
    means, stiffness = -prices * spreads**2, np.zeros(len(tilted))
    cornered = []
    for ball, place, corners in surfaces:
        price, own_rows = max(prices[place], 1e-9), slice(place + 1, place + 1 + len(corners))
        if ball.strictly_convex:
            own = price * ball.hessian(tilted)
            stiffness += own / n
            # What each count's own departure uses up of the room inside the surface.
            used = own * tilted / (1 + own * tilted) / price / 2
            means[place] -= used.sum()
            spreads[place] = math.sqrt(spreads[place] ** 2 + 2 * used @ used)
        elif 0 < len(corners) < np.count_nonzero(tilted):
            below, spreads[own_rows] = np.clip(prices[own_rows], 0, price), np.inf
            cornered.append((place, corners, below, price - below))
    tight = np.flatnonzero(spreads < free / 2)
    kinks = [
        Kinks(corners, n * tilted[corners], below, above, 1.0 * (tight == place))
        for place, corners, below, above in cornered
    ]
    return Edges(matrix[tight], means[tight], spreads[tight], stiffness, kinks)
