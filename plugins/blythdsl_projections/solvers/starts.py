"""Many rows: do the early steps cheaply, so that few passes read the full columns.

The first steps see a sample of the rows. If the columns are well conditioned, the next ones see
a copy in single precision, which also serves the last, tiny corrections.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_projections.solvers.design import Design, gram
from blythdsl_projections.solvers.dual import Dual, Infeasible, Point, dual_of
from blythdsl_projections.solvers.newton import LARGE, Newton, Start

_RUN = 128
_FIRST_STRIDE = 37
_HESSIAN_STRIDE = 4
_TINY_STEP = 1e-3
# From here the next step is near what single precision can resolve.
_ROUGH_GOAL = 1e-4


def started(design: Design, slopes: Floats | None, *, precise: bool) -> Newton:
    dual, start = dual_of(design), None if slopes is None else Start(slopes)
    if start is None and design.rows >= LARGE:
        start = _run(_sample(design), None, 1e-2, dual)
        if start and start.curvature and _is_tame(design, *start.curvature):
            if not precise and (np.abs(design.centres) < design.scales * start.curvature[1]).all():
                design = design.uncentred()
            rough = replace(design, base=design.base.astype(np.float32), dtype=np.float32)
            start = _run(_RoughDual(rough), start, _ROUGH_GOAL, dual) or start
            dual = dual if precise else _NudgedDual(design, rough)
    return Newton(dual, start, precise=precise)


def _run(cheap: Dual | None, start: Start | None, enough: float, exact: Dual) -> Start | None:
    if cheap is None:
        return None
    try:
        newton = Newton(cheap, start)
        newton.run(enough, turns=15)
    except Infeasible as failure:
        exact.try_proof(failure.proof)
        return None
    return newton.onward if newton.progress.loose <= enough else None


def _sample(design: Design) -> Dual | None:
    # Runs of neighbours are read far faster than single rows.
    sample = design.runs(_RUN, _RUN * _FIRST_STRIDE)
    mass = sample.base.sum()
    floor, cap = (None if end is None else end / mass for end in (sample.floor, sample.cap))
    if (floor is not None and floor.sum() >= 1) or (cap is not None and cap.sum() <= 1):
        return None
    return dual_of(replace(sample, base=sample.base / mass, floor=floor, cap=cap))


def _is_tame(design: Design, hessian: Floats, sizes: Floats) -> bool:
    """Whether the columns are far from dependent, and of sizes that single precision holds."""
    if design.groups or design.is_boxed or design.dense < 4:
        return False
    has_offset = (np.abs(design.centres) > 30 * design.scales).any()
    extremes = np.abs(design.extents).max() > 1e6 or design.base.min() < 1e-25
    if has_offset or extremes or not (np.abs(np.log10([sizes, design.scales])) < 9).all():
        return False
    return bool(np.linalg.eigvalsh(hessian / sizes / sizes[:, None])[0] > 1e-3)


class _RoughDual(Dual):
    """Its Hessian comes from the heavy rows and, for the others, the first few of each block."""

    def curvature(self, point: Point, leak: float) -> tuple[Floats, Floats]:
        design, probs = self.design, self.probs
        limit = _HESSIAN_STRIDE / len(probs)
        centre = (point.means * design.scales)[:, None].astype(design.dtype)

        def of_part(part: slice, block: Floats) -> Floats:
            own, lead = probs[part], -(-block.shape[1] // _HESSIAN_STRIDE)
            heavy = lead + np.flatnonzero(own[lead:] > limit)
            sampled = np.where(own[:lead] > limit, own[:lead], own[:lead] * _HESSIAN_STRIDE)
            moved = np.hstack([block[:, :lead], block.take(heavy, axis=1)])
            moved -= centre
            moved *= np.sqrt(np.append(sampled, own[heavy]))
            return gram(moved)

        products = np.sum(design.on_parts(of_part), 0, float) / np.outer(
            design.scales, design.scales
        )
        return products, np.sqrt(np.diag(products))


class _NudgedDual(Dual):
    """After a tiny step, only the change in each weight is computed, in single precision."""

    def __init__(self, design: Design, rough: Design) -> None:
        super().__init__(design)
        self._rough = rough
        self._widths = np.abs(design.extents).max(axis=0)
        self._last: Point | None = None

    def at(self, slopes: Floats) -> Point:
        last = self._last
        is_tiny = last is not None and np.abs(slopes - last.slopes) @ self._widths < _TINY_STEP
        self._last = self._nudged(last, slopes) if last and is_tiny else super().at(slopes)
        return self._last

    def _nudged(self, last: Point, slopes: Floats) -> Point:
        rough, probs = self._rough, self.probs
        scored = rough.scorer(slopes - last.slopes, np.empty_like(rough.base))

        def of_part(part: slice, block: Floats) -> tuple[float, Floats]:
            changes = scored(part, block)
            # The scores are so small that two terms of the exponential are all of it.
            changes *= 1 + changes / 2
            changes *= probs[part].astype(np.float32)
            probs[part] += changes
            return float(changes.sum()), rough.block_sums(part, block, changes)

        gains, moves = zip(*rough.on_parts(of_part), strict=True)
        gained, sums = sum(gains), sum(moves, last.means)
        self._pending = [(slice(None), 1 / (1 + gained))]
        ends = self.design.ends
        asked = slopes @ ends(slopes) - last.slopes @ ends(last.slopes)
        return Point(slopes, last.value + np.log1p(gained) - asked, sums / (1 + gained))
