"""What multipliers prove: a lower bound on the divergence, and that rows must be 0.

Multipliers are keyed by a constraint's place in its piece. One is positive at a lower end.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from blythdsl.numerics.stacks import Stack
from blythdsl.numerics.threads import inner, on_each
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Linear, Margin, Piece
from blythdsl.sets.fusion import Fusion
from blythdsl.tables.codes import blocks

Multipliers: TypeAlias = Mapping[int, Floats]

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Tilt:
    """A weighted sum of constraints, as scores whose mean is at least 0 throughout the piece."""

    rows: Sequence[tuple[float, Floats, float]]
    margins: Sequence[tuple[Floats, Fusion]]
    constant: float

    @staticmethod
    def of(piece: Piece, multipliers: Multipliers) -> Tilt:
        rows, constant = [], 0.0
        for index, slopes in multipliers.items():
            constraint = piece.constraints[index]
            if isinstance(constraint, Margin):
                low, high = constraint.ends
                ends = np.where(slopes > 0, low, np.where(slopes < 0, high, 0.0))
                constant -= float(slopes @ ends)
            elif isinstance(constraint, Linear):
                rows += [
                    (float(slope), values, float(low if slope > 0 else high if slope else 0))
                    for slope, (values, low, high) in zip(slopes, constraint.rows(), strict=True)
                ]
        margins = []
        for fusion in piece.fusions:
            sized = zip(fusion.members, fusion.sizes, strict=True)
            table = fusion.table([multipliers.get(index, np.zeros(size)) for index, size in sized])
            margins.append((table, fusion))
        return Tilt(rows, margins, constant)

    @cached_property
    def _offset(self) -> float:
        """The targets' part of a score, if it is small enough to add last with no loss."""
        parts = [-slope * end for slope, _, end in self.rows if slope]
        return sum(parts) if len(parts) > 4 and sum(map(abs, parts)) < 16 else 0.0

    @cached_property
    def columns(self) -> Stack:
        return Stack([values for _, values, _ in self.rows])

    def scores(self, part: slice, count: int) -> Floats:
        if self._offset:
            total = self.columns.combined([slope for slope, _, _ in self.rows], part)
            total += self.constant + self._offset
        else:
            total, term = np.full(count, self.constant), np.empty(count)
            for slope, values, end in self.rows:
                if slope:
                    total += np.multiply(np.subtract(values[part], end, out=term), slope, out=term)
        for slopes, fusion in self.margins:
            total += fusion.by_row(slopes, part)
        return total

    def noise(self, roundings: int = 64) -> float:
        """How far so many roundings of the targets can move a score, and so the divergence."""
        size = sum(abs(slope * end) for slope, _, end in self.rows)
        size += sum(float(np.abs(each).max()) for each, _ in self.margins)
        return roundings * EPSILON * size

    @staticmethod
    def open_rows(piece: Piece, faces: Sequence[Multipliers], probs: Floats) -> Floats:
        """The base, less the zeros of `probs` that the faces prove to be 0 throughout the piece."""
        if not faces:
            return piece.base
        base = piece.base.copy()
        low, high = piece.box()
        for face in faces:
            rows = np.flatnonzero(base > 0 if high is None else (base > 0) & (high > 0))
            tilt = Tilt.of(piece, face)
            scores = tilt.scores(slice(None), len(base))[rows]
            best, last = fullest(
                scores, *(None if end is None else end[rows] for end in (low, high))
            )
            # A row that falls short of `last` by d can hold at most best / d.
            shortfall = last - scores
            forced = (
                (probs[rows] == 0) & (shortfall > 0) & (best - tilt.noise() <= 1e-11 * shortfall)
            )
            base[rows[forced if low is None else forced & (low[rows] == 0)]] = 0
        return base


def fullest(scores: Floats, low: Floats | None, high: Floats | None) -> tuple[float, float]:
    """The greatest mean score within the row bounds, and the score of the last row it needs."""
    if high is None:
        best = float(scores.max())
        return best if low is None else best + float(low @ (scores - best)), best
    room = high if low is None else high - low
    spare = 1.0 if low is None else 1 - float(low.sum())
    # A bound that is met but for rounding is met.
    last = _weighted_rank(scores, room, spare * (1 - 1e-13))
    above = scores - last
    below = 0.0 if low is None else float(low @ np.minimum(above, 0))
    return last + float(high @ np.maximum(above, 0)) + below, last


def _weighted_rank(scores: Floats, room: Floats, spare: float) -> float:
    """The score at which the room of the best rows, taken in order, reaches `spare`."""
    while len(scores) > 4096:
        pivot = np.median(scores[:: len(scores) // 1024])
        above = scores > pivot
        if (held := float(room @ above)) >= spare and above.any():
            scores, room = scores[above], room[above]
            continue
        below = scores < pivot
        spare -= held + float(room @ (scores == pivot))
        if spare <= 0 or not below.any():
            return float(pivot)
        scores, room = scores[below], room[below]
    order = np.argsort(-scores)
    place = int(np.searchsorted(np.cumsum(room[order]), spare))
    return float(scores[order[min(place, len(order) - 1)]])


def dual_bound(piece: Piece, base: Floats, tilt: Tilt, probs: Floats) -> float:
    """A lower bound on I(p, base) over the piece. `probs` only suggests the normaliser."""
    low, high = piece.box()
    with np.errstate(all="ignore"):
        if low is None and high is None:
            return -_log_mean_exp(tilt, base)
        ends = [
            np.broadcast_to(d if end is None else end, len(base))
            for end, d in ((low, 0.0), (high, 1.0))
        ]
        return _boxed_bound(tilt.scores(slice(None), len(base)), base, ends[0], ends[1], probs)


def _log_mean_exp(tilt: Tilt, base: Floats) -> float:
    if (
        tilt.margins
        and not any(slope for slope, _, _ in tilt.rows)
        and sum(np.abs(table).max() for table, _ in tilt.margins) < 100
    ):
        return tilt.constant + math.log(_mean_product(tilt.margins, base))

    parts = blocks(len(base), _BLOCK)
    return float(np.logaddexp.reduce(on_each(partial(_log_sum, tilt, base), parts)))


def _log_sum(tilt: Tilt, base: Floats, part: slice) -> float:
    weights = base[part]
    scores = tilt.scores(part, len(weights))
    top = scores.max()
    shifted = scores - top
    if not (size := inner(weights, np.exp(shifted, out=shifted))) > 1e-200:
        scores = np.where(weights > 0, scores + np.log(weights), -np.inf)
        top = scores.max()
        size = np.exp(scores - top).sum() if top > -np.inf else 1.0
    return float(top + np.log(size))


def _mean_product(margins: Sequence[tuple[Floats, Fusion]], base: Floats) -> float:
    """Under margins alone, the exponentials are taken by cell and not by row."""
    factors = [(np.exp(table), fusion) for table, fusion in margins]

    def total(part: slice) -> float:
        *others, last = (fusion.by_row(table, part) for table, fusion in factors)
        for each in others:
            last *= each
        return inner(last, base[part])

    return math.fsum(on_each(total, blocks(len(base))))


def _boxed_bound(scores: Floats, base: Floats, low: Floats, high: Floats, probs: Floats) -> float:
    if not (live := (base > 0) & (high > 0)).all():
        scores, base, low, high, probs = (x[live] for x in (scores, base, low, high, probs))
    # The shift at which each row would have its probability, but for its bounds.
    wanted = np.log(probs / base) - scores
    room = np.minimum(probs - low, high - probs)
    freest = int(np.argmax(room))
    if room[freest] > 1e-9 * probs[freest]:
        shift = wanted[freest]
    else:
        capped, floored = (high - probs < probs - low), (high - probs > probs - low)
        shifts = [wanted[capped].max(initial=-np.inf), wanted[floored].min(initial=np.inf), 0.0]
        shift = next(each for each in shifts if math.isfinite(each))
    scores += shift
    best = np.clip(base * np.exp(scores), low, high)
    terms = np.where(best > 0, best * (np.log(best / base) - scores - 1), 0.0)
    return float(shift + 1 + terms.sum())
