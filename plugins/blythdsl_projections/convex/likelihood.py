"""Empirical likelihood by Newton's method on its dual.

Under rows @ p <= 0, the p that minimises I(v, p) is v / (1 + y @ rows), where y maximises
v @ log(1 + y @ rows). One row gives Appendix II of Ben-Tal, Brown and Smith (1988).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from blythdsl.numerics import Flags, Shifted, inner, product
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.tables import blocks
from blythdsl_projections.convex.programs import TAME_RATIO, LeastEntropy, Optimum
from blythdsl_projections.convex.regions import Multipliers
from blythdsl_projections.solvers.steps import newton_step

STEPS = 60
_FEW_ROWS = 32
_BLOCK_NUMBERS = 200_000
# Outside this range of v / p, rounding cannot tell the edge of the data from a point just inside.
_EDGE = 1e-9, 1e12
# Up to this bound on the change in v / p, the change itself is usually within a half.
_LOOSE_BOUND = 1.25


def reverse_newton(context: Context, program: LeastEntropy) -> Optimum | Declined:
    sample, truth = program.regions
    if not (sample.is_point and truth.is_plain):
        return Declined("Newton's method is for one sample and a polyhedron")
    found = likelihood_optimum(program)
    return found or Declined("the optimum is not a tilt of the sample")


def likelihood_optimum(program: LeastEntropy) -> Optimum | None:
    """None if the dual has no maximum, or if mass must escape to an outcome that v lacks."""
    v, truth = program.sample.lower, program.truth
    seen = slice(None) if v.min() > 0 else v > 0
    found, rows = None, truth.unformed
    with np.errstate(all="ignore"):
        if rows and isinstance(seen, slice):
            found = _maximise(rows, ~truth.equal, v, 1 / TAME_RATIO, TAME_RATIO)
        if rows and found:
            tilt = _tilt(rows, found[0], len(v))
        elif found := _maximise(Shifted.of(truth.rows[:, seen]), ~truth.equal, v[seen], *_EDGE):
            tilt = product(truth.rows.T, found[0])
        else:
            return None
    dual, movement = found
    if isinstance(seen, slice):
        logs = np.log1p(tilt) if tilt.max() > TAME_RATIO / 2 or not truth.free.all() else None
        tilt += 1
        p = np.divide(v, tilt, out=tilt)
    # At -1 an unseen outcome could take mass for nothing, and the optimum may not be unique.
    elif tilt[truth.free & ~seen].min(initial=0) < -1 + 1e-9:
        return None
    else:
        p, logs = np.zeros(len(v)), np.full(len(v), -np.inf)
        p[seen], logs[seen] = v[seen] / (1 + tilt[seen]), np.log1p(tilt[seen])
    multipliers = program.sample.no_multipliers(), Multipliers(dual)
    return Optimum((v, p), multipliers, logs, movement * float(p.max()))


def _blocks(rows: Shifted, size: int) -> Iterator[tuple[slice, Floats]]:
    for part in blocks(size, max(2048, _BLOCK_NUMBERS // (len(rows.reach) + 3))):
        yield part, rows.columns.block(part)


def _tilt(rows: Shifted, dual: Floats, size: int) -> Floats:
    tilt = np.empty(size)
    for part, block in _blocks(rows, size):
        rows.combined(dual, block, out=tilt[part])
    return tilt


class _Curvature(NamedTuple):
    """Minus the dual's Hessian, and the range of v / p where it was taken."""

    hessian: Floats
    least: float
    most: float


def _sweep(
    rows: Shifted, v: Floats, dual: Floats, curved: bool
) -> tuple[Floats, _Curvature | None]:
    """The dual's gradient, and its curvature if `curved`."""
    count, is_tilted, ends = len(dual), dual.any(), [1.0]
    sums, products, masses = np.zeros((2, count)), np.zeros((count, count)), np.zeros(2)
    for part, block in _blocks(rows, len(v)):
        weights = p = v[part]
        if is_tilted:
            ratios = rows.combined(dual, block, 1.0)
            ends += (ratios.min(), ratios.max()) if curved else ()
            p = p / ratios
            weights = np.divide(p, ratios, out=ratios) if curved else p
        for place, each in enumerate((p, weights) if curved and is_tilted else (p,)):
            sums[place] += product(block, each)
            masses[place] += each.sum()
        if curved and count > _FEW_ROWS:
            scaled = block * np.sqrt(weights)
            products += np.triu(scaled @ scaled.T)
        elif curved:
            # On few rows, these products are quicker than one of two matrices.
            is_even = not is_tilted and weights.min() == weights.max()
            for place, row in enumerate(block):
                own = product(block[place:], row if is_even else row * weights)
                products[place, place:] += own * weights[0] if is_even else own
    gradient, last = rows.levels(sums[0], masses[0]), int(is_tilted)
    if not curved:
        return gradient, None
    hessian = rows.gram(products + np.triu(products, 1).T, sums[last], masses[last])
    return gradient, _Curvature(hessian, np.min(ends), np.max(ends))


def _maximise(
    rows: Shifted, signed: Flags, v: Floats, lowest: float, highest: float
) -> tuple[Floats, float] | None:
    """The multipliers, and the relative error of the probabilities, if v / p stays in a range."""
    dual, drift, ahead = np.zeros(len(signed)), np.inf, None
    for _ in range(STEPS):
        # The Hessian is kept while the probabilities are within 1% of those that gave it.
        (gradient, fresh), ahead = ahead or _sweep(rows, v, dual, drift > 1e-2), None
        if fresh:
            hessian, least, most = fresh
            if not (least > lowest and most < highest):
                return None
            stepper, drift = _stepper(hessian, signed), 0.0
        step, length = stepper(gradient, dual), 1.0
        size = float(np.abs(step) @ rows.reach) / (least * (1 - drift))
        if 0.5 < size < _LOOSE_BOUND and not dual.any():
            # The sweep after a first step measures that step too.
            _, there = trial = _sweep(rows, v, step, curved=True)
            ahead = trial if there and there.least >= 0.5 and there.most <= 1.5 else None
        if size > 0.5 and not ahead:
            change = _tilt(rows, step, len(v))
            if dual.any():
                change /= 1 + _tilt(rows, dual, len(v))
            fall = float(change.min())
            if fall >= 0 and change.any() and not (step[signed] < 0).any():
                return None
            if (size := max(float(change.max()), -fall)) > 0.5:
                length = _length(change, v, float(gradient @ step))
        dual, drift = dual + length * step, drift + size
        if size * drift < 1e-13:
            return dual, 4 * size * drift + 4 * EPSILON / min(least, 0.25)
    return None


def _length(change: Floats, v: Floats, slope: float) -> float:
    length = min(1.0, -0.9 / min(float(change.min()), -0.1))
    while length > 1e-9 and inner(v, np.log1p(length * change)) < 1e-4 * length * slope:
        length /= 2
    return length


def _stepper(hessian: Floats, signed: Flags) -> Callable[[Floats, Floats], Floats]:
    """Newton's step from a gradient and a point. No inequality's multiplier goes negative."""
    sizes = np.sqrt(hessian.diagonal())
    if 0 < len(sizes) <= _FEW_ROWS and sizes.all() and not signed.any():
        values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
        if values[0] > 1e-6:
            vectors /= sizes[:, None]
            return lambda gradient, dual: vectors @ (gradient @ vectors / values)

    def step(gradient: Floats, dual: Floats) -> Floats:
        lacks = np.where(signed, -np.inf, -gradient), -gradient
        return -newton_step(hessian, sizes, -dual, lacks, 4 * EPSILON * sizes)

    return step
