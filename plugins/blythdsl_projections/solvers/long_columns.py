"""Several means on very many rows, where the cost is that of reading the columns.

The first steps see a sample of the rows, which also shows the lines that are plainly slack. The
next see a copy of the other columns in single precision. Only two passes then read the columns
themselves: one gives the last digits that the copy lacks, and the other is the verifier's own.
Anything unusual is left to the general method, which can prove faces and clashes.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from blythdsl.numerics import Flags
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Ball, Linear, Piece, Solution, Tilt, Tilted
from blythdsl_projections.solvers.design import Design, gram
from blythdsl_projections.solvers.dual import Dual, Infeasible, Point
from blythdsl_projections.solvers.newton import GOAL_ON_MANY_ROWS, LARGE, Newton, Start
from blythdsl_projections.solvers.starts import MOST_TURNS, on_a_sample

_FEWEST_LINES = 4
# In standard deviations: about four times what the sample can be off by.
_PLAINLY_SLACK = 0.04
_HESSIAN_STRIDE = 4
# From here the next step is near what single precision can resolve.
_ROUGH_GOAL = 1e-4
# Up to this change in a score, two terms of its exponential are all of it.
_TINY_CHANGE = 1e-3
# A step leaves about this share of the miss, until two steps show their own.
_USUAL_GAIN = 1e-2


class _Unusual(Exception):
    pass


def by_stages(piece: Piece) -> Solution | None:
    lines = piece.of(Linear)
    is_plain = len(lines) + len(piece.of(Ball)) == len(piece.constraints)
    if is_plain and len(lines) >= _FEWEST_LINES and len(piece.base) >= LARGE:
        with suppress(Infeasible, _Unusual), np.errstate(all="ignore"):
            return _solved(piece, Design.of(piece, with_extents=False))
    return None


def _solved(piece: Piece, whole: Design) -> Solution:
    has_offset = (np.abs(whole.centres) > 30 * whole.scales).any()
    if has_offset or not (np.abs(np.log10(whole.scales)) < 9).all():
        raise _Unusual
    first = on_a_sample(replace(whole, dtype=np.float32))
    if first is None or not _is_tame(first.onward):
        raise _Unusual
    start, means = first.onward, first.point.means
    assert start.curvature
    hessian, sizes = start.curvature
    room = np.minimum(whole.high - means, means - whole.low)
    kept = (start.slopes != 0) | (room < _PLAINLY_SLACK * sizes)
    if not kept.any():
        raise _Unusual
    design = whole.only(kept)
    if (np.abs(design.centres) < design.scales * sizes[kept]).all():
        design = design.uncentred()
    rough = replace(design, base=design.base.astype(np.float32), dtype=np.float32)
    start = Start(start.slopes[kept], (hessian[np.ix_(kept, kept)], sizes[kept]))
    newton = Newton(_RoughDual(rough), start)
    newton.run(_ROUGH_GOAL, MOST_TURNS)
    if not newton.progress.loose <= _ROUGH_GOAL:
        raise _Unusual
    design = replace(design, known_extents=rough.raw_extents)
    dual = _ExactDual(design, rough, piece, whole, kept)
    newton = Newton(dual, newton.onward)
    newton.run(turns=MOST_TURNS)
    if not newton.is_met:
        raise _Unusual
    tilted = dual.tilted(newton.point.slopes)
    # The verifier's scores are not centred.
    noise = Tilt.of(piece, tilted.multipliers).noise(4)
    return Solution(tilted.probs, tilted.multipliers, error=newton.error + noise, blur=noise)


def _is_tame(start: Start) -> bool:
    """Whether the columns are far from dependent, and of sizes that single precision holds."""
    assert start.curvature
    hessian, sizes = start.curvature
    if not (np.abs(np.log10(sizes)) < 9).all():
        return False
    return bool(np.linalg.eigvalsh(hessian / sizes / sizes[:, None])[0] > 1e-3)


class _RoughDual(Dual):
    """Its Hessian comes from the heavy rows and, for the others, the first few of each block."""

    def at(self, slopes: Floats) -> Point:
        point = super().at(slopes)
        if not (np.isfinite(point.value) and (np.abs(self.design.extents) < 1e6).all()):
            raise _Unusual
        return point

    def curvature(self, point: Point, leak: float) -> tuple[Floats, Floats]:
        design, probs = self.design, self.probs
        limit = _HESSIAN_STRIDE / len(probs)
        centre = (point.means * design.scales)[:, None].astype(design.dtype)

        def of_part(part: slice, block: Floats) -> Floats:
            own, lead = probs[part], -(-block.shape[1] // _HESSIAN_STRIDE)
            heavy = lead + np.flatnonzero(own[lead:] > limit)
            sampled = np.where(own[:lead] > limit, own[:lead], own[:lead] * _HESSIAN_STRIDE)
            # BLAS works on four rows at once, and takes twice as long over a remainder.
            padded = np.empty((-(-len(block) // 4) * 4, lead + len(heavy)), block.dtype)
            moved, padded[len(block) :] = padded[: len(block)], 0
            np.subtract(block[:, :lead], centre, out=moved[:, :lead])
            np.subtract(block.take(heavy, axis=1), centre, out=moved[:, lead:])
            moved *= np.sqrt(np.append(sampled, own[heavy]))
            return gram(padded)[: len(block), : len(block)]

        products = np.sum(design.on_parts(of_part), 0, float) / np.outer(
            design.scales, design.scales
        )
        return products, np.sqrt(np.diag(products))


class _ExactDual(Dual):
    """Near a point that the columns themselves gave, only the change comes from the copy."""

    def __init__(
        self, design: Design, rough: Design, piece: Piece, whole: Design, kept: Flags
    ) -> None:
        super().__init__(design)
        self._rough, self._piece, self._whole, self._kept = rough, piece, whole, kept
        self._widths = np.abs(design.extents).max(axis=0)
        self._exact: tuple[Point, Tilted] | None = None
        self._last, self._miss, self._next_miss = np.zeros(design.size), 0.0, 0.0

    @property
    def probs(self) -> Floats:
        return self.tilted(self._last).probs

    def at(self, slopes: Floats) -> Point:
        point, self._last = self._point(slopes), slopes
        miss = float(np.abs(point.means - self.design.ends(slopes))[slopes != 0].max(initial=0))
        gain = miss / self._miss if self._miss else _USUAL_GAIN
        self._miss, self._next_miss = miss, miss * gain
        return point

    def _point(self, slopes: Floats) -> Point:
        # The columns are read again once the steps so far promise to meet the goal.
        if self._exact and self._next_miss > GOAL_ON_MANY_ROWS:
            point, tilted = self._exact
            if np.abs(slopes - point.slopes) @ self._widths < _TINY_CHANGE:
                return self._nudged(point, tilted.probs, slopes)
        self.tilted(slopes)
        assert self._exact
        return self._exact[0]

    def tilted(self, slopes: Floats) -> Tilted:
        if self._exact and np.array_equal(self._exact[0].slopes, slopes):
            return self._exact[1]
        design, whole, kept = self.design, self._whole, self._kept
        every = np.zeros(whole.size)
        every[kept], self._exact = slopes, None
        tilted = Tilted.of(self._piece, whole.by_constraint(every))
        sums = np.concatenate([*tilted.means.values()])
        means = (sums - whole.centres) / whole.scales
        if not (np.isfinite(means) & (kept | (whole.low <= means) & (means <= whole.high))).all():
            raise _Unusual
        means = (sums[kept] - design.centres) / design.scales
        self._exact = Point(slopes, -tilted.bound, means), tilted
        return tilted

    def _nudged(self, last: Point, probs: Floats, slopes: Floats) -> Point:
        rough = self._rough
        scored = rough.scorer(slopes - last.slopes)

        def of_part(part: slice, block: Floats) -> tuple[float, Floats]:
            changes = scored(part, block)
            changes *= 1 + changes / 2
            changes *= probs[part].astype(np.float32)
            return float(changes.sum()), rough.block_sums(part, block, changes)

        gains, moves = zip(*rough.on_parts(of_part), strict=True)
        gained, sums, ends = sum(gains), sum(moves, last.means), self.design.ends
        asked = slopes @ ends(slopes) - last.slopes @ ends(last.slopes)
        return Point(slopes, last.value + np.log1p(gained) - asked, sums / (1 + gained))
