"""Piecewise Chebyshev interpolation of a costly function, with an error on every piece.

On Chebyshev's points the coefficients of a smooth function fall geometrically, so the last four
measure what the polynomial leaves out. Interpolation magnifies that, and the samples' own errors,
by at most the Lebesgue constant. A piece that does not fit is cut. Values come from Clenshaw's
recurrence.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebroots, chebtrim, chebvander

from blythdsl.numerics import Flags
from blythdsl.objects.numbers import Floats

Sampler: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""`sampler(points)` gives values and errors, each an array (points, columns). NaN is no value."""

ORDER = 21
# The outer nodes sit just inside the ends, where a function may jump or be undefined.
_NODES = -np.cos(np.pi * np.arange(ORDER) / (ORDER - 1)) * (1 - 2.0**-38)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, ORDER - 1))
# For 21 points it is below 1 + (2 / pi) log(21).
_LEBESGUE_CONSTANT = 3
# For the spread of a piece's values: a fifth of the accuracy that integrals aim for.
_TOLERANCE = 2e-12
_ROUNDING = 4 * 2.0**-52
# In a shorter run of whole numbers the rounded nodes would coincide.
TABULATED = 200
# Limits on effort. Past them the errors are large, and still true.
_SPARE_SAMPLES = 60_000
_SAMPLES_EACH = 400


@dataclass(frozen=True, eq=False)
class Pieces:
    """Polynomials on intervals [low, high), in order. `coefficients` is (pieces, ORDER, columns).

    A `logged` piece interpolates the logarithm of the size, and `logged` holds the sign; its
    error is relative. A `rough` piece is a sliver around a jump or a kink.
    """

    low: Floats
    high: Floats
    errors: Floats
    logged: Floats
    rough: Flags
    coefficients: Floats

    @classmethod
    def constant(cls, low: Floats, high: Floats, values: Floats, errors: Floats) -> Pieces:
        coefficients = np.zeros((len(low), ORDER, values.shape[1]))
        coefficients[:, 0] = values
        return cls(
            low, high, errors, np.zeros(values.shape), np.zeros(len(low), bool), coefficients
        )

    @classmethod
    def joined(cls, parts: Sequence[Pieces]) -> Pieces:
        arrays = [np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)]
        return cls(*arrays).taken(np.argsort(arrays[0], kind="stable"))

    def taken(self, rows: Any) -> Pieces:
        return Pieces(*(getattr(self, f.name)[rows] for f in fields(self)))

    @cached_property
    def _degree(self) -> int:
        return int(np.flatnonzero(self.coefficients.any(axis=(0, 2))).max(initial=0))

    def points(self, whole: bool = False) -> Floats:
        """In order: each piece's start, and the nodes of those that are not level."""
        curved = self.taken(self.coefficients[:, 1:].any(axis=(1, 2)))
        nodes = curved.low[:, None] + (curved.high - curved.low)[:, None] * (1 + _NODES) / 2
        points = np.r_[self.low, nodes.ravel(), np.nextafter(self.high[-1], -np.inf)]
        return np.unique(np.floor(points) if whole else points)

    def highest(self) -> tuple[float, float]:
        """Where the first column is greatest, and its value there."""
        places = [self.low]
        for low, high, series in zip(self.low, self.high, self.coefficients[..., 0], strict=True):
            turns = chebroots(chebtrim(chebder(np.nan_to_num(series)))).real
            places.append(low + (high - low) * (1 + turns[abs(turns) < 1]) / 2)
        points = np.concatenate(places)
        values = np.nan_to_num(self(points)[0], nan=-np.inf)
        return float(points[values.argmax()]), float(values.max())

    def __call__(self, points: Floats, column: int = 0) -> tuple[Floats, Floats]:
        """One column's values and errors, at points that the pieces cover."""
        piece = np.clip(np.searchsorted(self.low, points, "right") - 1, 0, len(self.low) - 1)
        low, high = self.low[piece], self.high[piece]
        twice = 2 * np.clip(((points - low) - (high - points)) / (high - low), -1, 1)
        coefficients = np.ascontiguousarray(self.coefficients[..., column].T)
        last, before, spare = (np.zeros(points.shape) for _ in range(3))
        for degree in range(self._degree, 0, -1):
            np.subtract(coefficients[degree].take(piece, out=spare, mode="clip"), before, before)
            before += np.multiply(twice, last, spare)
            last, before = before, last
        values = coefficients[0].take(piece) + twice / 2 * last - before
        errors = self.errors[:, column].take(piece)
        if self.logged[:, column].any():
            sign = self.logged[:, column].take(piece)
            size = np.exp(np.where(sign != 0, values, 0.0))
            values, errors = np.where(sign != 0, sign * size, values), errors * size
        return values, errors

    @staticmethod
    def of(
        sampler: Sampler, low: Floats, high: Floats, *, whole: bool = False, logs: bool = True
    ) -> Pieces:
        """Pieces that cover the cells [low, high); with `whole`, only whole numbers are sampled.

        A piece is as accurate as its samples, or is so narrow that its error hardly counts in an
        integral over its cell. If the samples run out, the remaining errors are simply large.
        """
        cell, parts, spent = high - low, [], 0
        budget = _SPARE_SAMPLES + _SAMPLES_EACH * len(low)
        with np.errstate(all="ignore"):
            while len(low):
                short = whole & (high - low <= TABULATED) & (high < 2.0**52) & (low > -(2.0**52))
                if short.any():
                    parts.append(_tabulated(sampler, low[short], high[short]))
                    spent += len(parts[-1].low)
                    low, high, cell = low[~short], high[~short], cell[~short]
                    continue
                spent += ORDER * len(low)
                fit = _Fit(sampler, low, high, whole, logs)
                narrow = fit.negligible(cell) | (spent > budget)
                parts += [fit.pieces.taken(fit.good), fit.slivers().taken(narrow & ~fit.good)]
                going = ~fit.good & ~narrow
                edges = fit.splits()[going]
                keep = edges[:, 1:] > edges[:, :-1]
                low, high = edges[:, :-1][keep], edges[:, 1:][keep]
                cell = np.broadcast_to(cell[going, None], keep.shape)[keep]
        return Pieces.joined(parts)


def _tabulated(sampler: Sampler, low: Floats, high: Floats) -> Pieces:
    points = np.concatenate([np.arange(a, b) for a, b in zip(low, high, strict=True)])
    return Pieces.constant(points, points + 1, *sampler(points))


class _Fit:
    """One polynomial on each of several intervals, and what to do where it does not fit."""

    def __init__(self, sampler: Sampler, low: Floats, high: Floats, whole: bool, logs: bool):
        self.low, self.high, self.whole = low, high, whole
        half = (high - low)[:, None] / 2
        nodes = low[:, None] + half * (1 + _NODES)
        self.inverse = _TO_COEFFICIENTS
        if whole:
            nodes = np.minimum(np.round(nodes), high[:, None] - 1)
            scaled = (nodes - low[:, None]) / half - 1
            self.inverse = np.linalg.pinv(chebvander(scaled, ORDER - 1))
        self.nodes = nodes
        values, errors = (each.reshape(*nodes.shape, -1) for each in sampler(nodes.ravel()))
        self.values, self.noise = values, np.nan_to_num(errors).max(axis=1)
        self.spread = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
        # Rounding a node moves the value too.
        blur = np.maximum(abs(low), abs(high))[:, None] / (2 * half) * (not whole)
        coefficients, error, good = self._series(values, self.noise, blur)
        sign = np.sign(values[:, 0])
        sizes = values * sign[:, None]
        steep = logs & (sizes.min(axis=1) > 0) & (sizes.max(axis=1) > 100 * sizes.min(axis=1))
        if steep.any():
            noise = np.maximum((errors / sizes).max(axis=1), _ROUNDING)
            log_coefficients, log_error, log_good = self._series(np.log(sizes), noise, blur)
            steep &= log_good & (noise < 1e-9)
            coefficients = np.where(steep[:, None], log_coefficients, coefficients)
            error, good = np.where(steep, log_error, error), good | steep
        self.good = (good | np.isnan(values).all(axis=1)).all(axis=1)
        logged = np.where(steep, sign, 0.0)
        self.pieces = Pieces(low, high, error, logged, np.zeros(len(low), bool), coefficients)

    def _series(self, values: Floats, noise: Floats, blur: Floats) -> tuple[Floats, Floats, Flags]:
        middle = values[:, ORDER // 2]
        # The chord is taken out at the nodes as they were rounded, so a line is fitted exactly.
        nodes, half = self.nodes[..., None], (self.high - self.low)[:, None] / 2
        slope = (values[:, -1] - values[:, 0]) / (nodes[:, -1] - nodes[:, 0])
        centre = nodes[:, ORDER // 2]
        chord = slope[:, None] * (nodes - centre[:, None])
        coefficients = self.inverse @ (values - middle[:, None] - chord)
        coefficients[:, 0] += middle + slope * (self.low[:, None] + half - centre)
        coefficients[:, 1] += slope * half
        spread = np.ptp(values, axis=1)
        rounding = _ROUNDING * (abs(values).max(axis=1) + spread * blur) * (spread > 0)
        tail = abs(coefficients[:, -4:]).max(axis=1)
        good = tail <= _TOLERANCE * spread + noise + rounding
        # Dropping what is only rounding leaves a straight line straight, and quick to evaluate.
        dust = abs(coefficients) <= rounding[:, None] / 4
        rounding += (abs(coefficients) * dust).sum(axis=1)
        coefficients[dust] = 0
        return coefficients, _LEBESGUE_CONSTANT * (noise + 2 * tail) + rounding, good

    def _chord(self) -> tuple[Floats, Floats]:
        """The line through the outer samples, as two coefficients, and how far the rest stray."""
        first, last = self.values[:, 0], self.values[:, -1]
        line = np.stack([(first + last) / 2, (last - first) / 2])
        chord = line[0][:, None] + line[1][:, None] * _NODES[:, None]
        stray = 2 * abs(self.values - chord).max(axis=1)
        holes = np.isnan(stray)
        line[0] = np.where(holes, np.fmin.reduce(self.values, axis=1), line[0])
        line[1] = np.where(holes, 0, line[1])
        return line, np.where(holes, self.spread, stray)

    def negligible(self, cell: Floats) -> Flags:
        width = self.high - self.low
        reach = np.maximum(abs(self.low), abs(self.high))
        # Across a kink the stray shrinks with the width; across a jump it does not.
        size = np.fmax.reduce(abs(self.values), axis=(1, 2))
        share = np.fmin(1, self._chord()[1].max(axis=1) / np.fmin(size, cell))
        share = np.where(np.isnan(self.values).any(axis=(1, 2)), 1.0, share)
        tiny = (share * width <= _TOLERANCE * cell) & (width <= 1e-6 * cell) & (not self.whole)
        flags: Flags = tiny | (width <= 16 * _ROUNDING * reach)
        return flags

    def slivers(self) -> Pieces:
        line, stray = self._chord()
        pieces = Pieces.constant(self.low, self.high, line[0], stray + self.noise)
        pieces.coefficients[:, 1] = line[1]
        pieces.rough[:] = True
        return pieces

    def splits(self) -> Floats:
        """Four edges for each interval: around a jump or kink if one stands out, else halves."""
        slopes = np.diff(self.values, axis=1) / np.diff(self.nodes, axis=1)[..., None]
        bends = np.nan_to_num(abs(np.diff(slopes, axis=1)), posinf=0).sum(axis=2)
        pairs = bends[:, 1:] + bends[:, :-1]
        rows, worst = np.arange(len(self.low)), pairs.argmax(axis=1)
        lone = pairs[rows, worst] > 0.9 * bends.sum(axis=1)
        # The outer gaps show in one bend only.
        after = worst + 1
        after[(worst == 0) & (bends[:, 1] < 0.02 * bends[:, 0])] = 0
        after[(worst == ORDER - 4) & (bends[:, -2] < 0.02 * bends[:, -1])] = ORDER - 2
        holes = np.diff(np.isnan(self.values).any(axis=2), axis=1)
        after = np.where(holes.any(axis=1), holes.argmax(axis=1), after)
        lone |= holes.any(axis=1)
        middle = (self.low + self.high) / 2
        left = np.where(after == 0, self.low, self.nodes[rows, after])
        right = np.where(after == ORDER - 2, self.high, self.nodes[rows, after + 1])
        inner = np.where(lone, [left, right], np.floor(middle) if self.whole else middle)
        return np.stack([self.low, *inner, self.high], axis=1)
