"""Checking probabilities against the constraints as written, with nothing from any solver."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.numerics.stacks import Stack
from blythdsl.numerics.threads import inner
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import (
    Ball,
    Constraint,
    Linear,
    Margin,
    Piece,
    RowBound,
    Single,
    View,
)
from blythdsl.sets.statistics import Distance
from blythdsl.sets.tilted import Tilted
from blythdsl.tables.codes import blocks

TOLERANCE = 1e-10
"""How far an answer may miss a line, in units of its spread: what a million rows' sums allow."""
CONDITIONING = (
    "this happens when lines are all but dependent, as high powers of a year are: centre the "
    "columns before multiplying them, or drop a line"
)
_BLOCK, LONG = 1 << 14, 50_000


@dataclass(frozen=True, eq=False)
class Reading:
    """A constraint's value (a margin has one for each label), and its scaled violation."""

    value: float | Floats
    scale: float
    residual: float


def read(constraint: Constraint, probs: Floats) -> Reading:
    """What one constraint comes to at these probabilities."""
    if isinstance(constraint, Linear):
        return _read_linear(constraint, probs)
    if isinstance(constraint, Margin):
        return _read_margin(constraint, constraint.shares(probs))
    if isinstance(constraint, RowBound):
        return _read_bound(constraint, probs)
    if isinstance(constraint, Single):
        distance = float(np.abs(probs - constraint.probs).sum() / 2)
        return Reading(distance, 1.0, distance)
    if isinstance(constraint, Ball):
        measure = Distance(constraint.divergence, constraint.centre)
        value = float(measure.value(probs))
        return _against(value, -math.inf, constraint.radius, measure.scale(probs))
    if isinstance(constraint, View):
        value, scale = constraint.statistic.value(probs), constraint.statistic.scale(probs)
        return _against(value, float(constraint.low), float(constraint.high), scale)
    return Reading(math.nan, 1.0, math.inf)


def _read_margin(margin: Margin, shares: Floats) -> Reading:
    low, high = margin.ends
    return Reading(shares, 1.0, float(np.maximum(low - shares, shares - high).max(initial=0)))


def _against(value: float, low: float, high: float, scale: float) -> Reading:
    if value != value:
        return Reading(value, scale, math.inf)
    excess = low - value if value < low else value - high if value > high else 0.0
    return Reading(value, scale, excess / scale)


def _read_linear(linear: Linear, probs: Floats, mean: float | None = None) -> Reading:
    centre, typical = linear.anchor, linear.spread
    if mean is not None and math.isfinite(mean) and abs(centre) < 16 * typical and not linear.view:
        # A mean that meets its line needs none of the allowances below, nor the pass for them.
        plain = _against(mean, float(linear.low), float(linear.high), typical)
        if plain.residual <= TOLERANCE:
            return plain
    least, most = linear.extent
    if linear.per is None:
        centre = min(max(centre, least), most)
    mass = 1.0 if linear.per is None else inner(linear.per, probs)
    if mass <= 0:
        return Reading(math.nan, 1.0, math.inf)
    # Numbers as large as the target are only known to their last digits.
    scale = typical + 32 * EPSILON * abs(centre) / TOLERANCE
    low, high = float(linear.low) - centre, float(linear.high) - centre
    if linear.per is None and abs(centre) < 16 * typical and max(-least, most) < 1e3 * typical:
        moved = (inner(linear.values, probs) if mean is None else mean) - centre
    else:
        moved, size = _centred_sums(linear, centre, probs) / mass
        scale = max(scale, size)
    reading = _against(moved, low, high, scale)
    written = read(linear.view, probs).residual if linear.view else 0.0
    return Reading(centre + moved, scale, max(reading.residual, written))


def _centred_sums(linear: Linear, centre: float, probs: Floats) -> Floats:
    sums = np.zeros(2)
    for part in blocks(len(probs), _BLOCK):
        moved = linear.values[part] - (centre if linear.per is None else centre * linear.per[part])
        sums += inner(moved, probs[part]), inner(np.abs(moved), probs[part])
    return sums


def _read_bound(bound: RowBound, probs: Floats) -> Reading:
    """A row's excess is judged against its own limit, or the mean probability if that is more."""
    worst = 0.0
    limit, unit = (
        np.broadcast_to(np.asarray(x, float), len(probs)) for x in (bound.limit, bound.unit)
    )
    for part in blocks(len(probs), _BLOCK):
        ends = limit[part] * unit[part]
        excess = ends - probs[part] if bound.side == "lower" else probs[part] - ends
        worst = max(worst, float((excess / np.maximum(ends, 1 / len(probs))).max()))
    return Reading(math.nan, 1.0, worst)


def _readings(
    piece: Piece, probs: Floats, means: Mapping[int, Floats] | None = None
) -> list[Reading]:
    """`read` for each constraint, with one pass over the rows for several margins or means."""
    known = dict(means or {})
    if means is None:
        for fusion in piece.fusions:
            known |= fusion.by_member(fusion.sums(probs))
        plain = {index: each.values for index, each in piece.indexed(Linear) if each.per is None}
        if len(probs) > LONG:
            known |= zip(plain, Stack([*plain.values()]).means(probs)[:, None], strict=True)

    def reading(index: int, each: Constraint) -> Reading:
        if isinstance(each, Linear):
            return _read_linear(each, probs, float(known[index][0]) if index in known else None)
        return _read_margin(each, known[index]) if isinstance(each, Margin) else read(each, probs)

    return [reading(*pair) for pair in enumerate(piece.constraints)]


def _off_simplex(probs: Floats) -> float:
    return abs(float(probs.sum()) - 1) if probs.min() >= 0 else math.inf


def residual(piece: Piece, probs: Floats) -> float:
    """The greatest violation of any constraint, each in units of its own spread."""
    return max([_off_simplex(probs), *(each.residual for each in _readings(piece, probs))])


def verify(piece: Piece, probs: Floats, tilted: Tilted | None = None) -> float:
    """The residual, if it is within the tolerance. `tilted` made `probs`, and has their sums."""
    worst, means = (abs(tilted.total - 1), tilted.means) if tilted else (_off_simplex(probs), None)
    if not worst <= TOLERANCE:
        raise Unverified("the weights that were found are not a distribution")
    for view in piece.of(View):
        for part in view.statistic.terms:
            part.check(probs)
    for constraint, reading in zip(piece.constraints, _readings(piece, probs, means), strict=True):
        if not reading.residual <= TOLERANCE:
            raise Unverified(
                f"the weights that were found miss {constraint.origin} by {reading.residual:.2g} "
                f"of its spread, and {TOLERANCE:g} is allowed",
                hint=CONDITIONING,
            )
        worst = max(worst, reading.residual)
    return worst
