"""A t distribution fitted to pairs of a truth and a sample, in coordinates that suit it.

Under a conflict the posterior presses on the edges of both sets, and its distance from each edge
is close to a gamma variable. The cube root of such a distance is close to normal.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.sanov.lattice import Counts

DEGREES = 25
# An offset of this many standard deviations makes a cube root as good as linear.
STRAIGHT = 100.0


@dataclass(frozen=True, eq=False)
class _Chart:
    """Coordinates cbrt(matrix @ x + offset) of the parts x of a total, the largest left out."""

    kept: Counts
    total: float
    matrix: Floats
    offset: Floats

    @classmethod
    def of(cls, points: Floats, total: float, region: Region | None, blur: float) -> _Chart:
        """Without a region, the coordinates are straight."""
        mean = points.mean(axis=0)
        kept, last = np.delete(np.arange(len(mean)), mean.argmax()), mean.argmax()
        edges = np.vstack([np.eye(len(mean)), *([_edges(region, mean / total)] if region else [])])
        matrix = edges[:, kept] - edges[:, last, None]
        offset = edges[:, last] * total + blur * np.linalg.norm(matrix, axis=1)
        covariance = np.atleast_2d(np.cov(points[:, kept].T)) + np.eye(len(kept)) * (
            blur**2 / 3 + 1e-30
        )
        whitened = matrix @ np.linalg.cholesky(covariance)
        spreads = np.linalg.norm(whitened, axis=1)
        distances = (matrix @ mean[kept] + offset) / spreads
        # An equality is an edge on both sides, and a set not yet imposed is no edge at all.
        is_edge = bool(region) & ((points[::8] @ edges.T).min(axis=0) >= -1e-9 * total)
        is_edge &= (points[::8] @ edges.T).std(axis=0) > 1e-9 * spreads
        order = np.argsort(np.where(distances > 0, distances, np.inf))
        chosen = _independent(whitened / spreads[:, None], order[spreads[order] > 0])
        offset = np.where(is_edge, offset, STRAIGHT * spreads - matrix @ mean[kept])
        return cls(kept, total, matrix[chosen], offset[chosen])

    def coordinates(self, parts: Floats) -> Floats:
        return np.cbrt(parts @ self.matrix.T + self.offset)

    def parts(self, coordinates: Floats) -> Floats:
        cubes = coordinates * coordinates * coordinates
        return (cubes - self.offset) @ np.linalg.inv(self.matrix).T

    def completed(self, parts: Floats) -> Floats:
        whole = np.tile((self.total - parts.sum(axis=1))[:, None], len(self.kept) + 1)
        whole[:, self.kept] = parts
        return whole

    @property
    def log_stretch(self) -> float:
        return float(np.linalg.slogdet(self.matrix)[1])


def _edges(region: Region, near: Floats) -> Floats:
    """Rows whose product with any member is at least 0."""
    unit = np.eye(region.size)
    rows = [-region.rows, (unit - region.lower[:, None])[region.lower > 0]]
    rows.append((region.upper[:, None] - unit)[region.upper < 1])
    for ball in region.balls:
        slope, bound = ball.half_space(ball.witness(near))
        rows.append((bound - slope)[None])
    return np.vstack(rows)


def _independent(directions: Floats, order: Counts) -> list[int]:
    """The first directions that span the space; nearly parallel ones are taken only if need be."""
    chosen: list[int] = []
    left = directions.copy()
    for least in (0.2, 1e-9):
        for index in order:
            if len(chosen) < directions.shape[1] and (size := np.linalg.norm(left[index])) > least:
                chosen.append(index)
                left -= np.outer(left @ left[index], left[index]) / size**2
    return chosen


class Fit:
    """A count is a rounded draw, so that a pair has a density. The counts may have no columns."""

    def __init__(
        self,
        probs: Floats,
        counts: Counts,
        regions: Sequence[Region | None],
        rng: np.random.Generator,
    ) -> None:
        self.rng = rng
        self.charts = [_Chart.of(probs, 1.0, regions[0], 0.0)]
        if counts.size:
            self.charts.append(_Chart.of(counts.astype(float), counts[0].sum(), regions[1], 0.5))
        points = self._coordinates(probs, counts)
        self.mean = points.mean(axis=0)
        self.root = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)))

    def _coordinates(self, probs: Floats, counts: Counts) -> Floats:
        parts = [probs[:, self.charts[0].kept]]
        if counts.size:
            parts.append(
                counts[:, self.charts[1].kept] + self.rng.uniform(-0.5, 0.5, parts[0].shape)
            )
        return np.hstack([*map(_Chart.coordinates, self.charts, parts)])

    def _log_density(self, points: Floats, scores: Floats) -> Floats:
        size = len(self.mean)
        constant = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2)
        constant -= size * math.log(9 * DEGREES * math.pi) / 2 + np.log(self.root.diagonal()).sum()
        constant += sum(chart.log_stretch for chart in self.charts)
        squares = np.einsum("ij,ij->i", scores, scores)
        logs: Floats = constant - (DEGREES + size) / 2 * np.log1p(squares / DEGREES)
        return logs - 2 * np.log(np.abs(points)).sum(axis=1)  # type: ignore[no-any-return]

    def log_density(self, probs: Floats, counts: Counts) -> Floats:
        """At a random point of those that round to the counts."""
        points = self._coordinates(probs, counts)
        return self._log_density(points, (points - self.mean) @ np.linalg.inv(self.root).T)

    def draw(self, size: int) -> tuple[Floats, Counts, Floats]:
        scores = self.rng.standard_normal((size, len(self.mean)))
        scores /= np.sqrt(self.rng.chisquare(DEGREES, (size, 1)) / DEGREES)
        points = self.mean + scores @ self.root.T
        parts = [*map(_Chart.parts, self.charts, np.hsplit(points, len(self.charts)))]
        counts = self.charts[1].completed(np.rint(parts[1])) if parts[1:] else np.empty((size, 0))
        probs = self.charts[0].completed(parts[0])
        return probs, counts.astype(np.int64), self._log_density(points, scores)


def best_fit(
    probs: Floats, counts: Counts, regions: Sequence[Region], rng: np.random.Generator
) -> Fit | None:
    """In curved or in straight coordinates, whichever explains the points better."""
    try:
        curved, straight = (Fit(probs, counts, each, rng) for each in (regions, (None, None)))
    except np.linalg.LinAlgError:
        return None
    gain = curved.log_density(probs[::8], counts[::8]) - straight.log_density(
        probs[::8], counts[::8]
    )
    return curved if gain.mean() > 0 else straight
