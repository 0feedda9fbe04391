"""Linear constraints that views imply, once a mean or a quantile is confined to an interval.

If the mean m of x lies in [a, b], then for every t

    E[(x - a)(x - b)] = var + (m - a)(m - b) <= var <= E[(x - t)^2].

A tail mean at level q is at most E[t + max(x - t, 0) / (1 - q)] for every t, with equality at the
quantile, and if the quantile lies in [a, b], at least E[a + (x - a) [x > b] / (1 - q)]. The
narrower the interval, the closer the two bounds on each.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.formula import Formula, const, substitute, term
from blythdsl.objects.numbers import Floats
from blythdsl.sets import (
    TOLERANCE,
    Central,
    Linear,
    Mean,
    Multipliers,
    Piece,
    Quantile,
    Range,
    Statistic,
    TailMean,
    Term,
    View,
    affine,
    read,
    spread,
)

# Views that a relaxed optimum misses by less are met: well inside what verification allows.
MET = TOLERANCE / 100
# Bounds on a variance that are closer than this, in the view's scale, differ only by rounding.
_LEAST_SLACK = 1e-13
# A kink needs a plane for each face that meets there, and each plane slows the solves after it.
MOST_CUTS = 150

Intervals: TypeAlias = Mapping[Term, tuple[float, float]]
"""For a variance, the range of its mean; for a quantile or a tail mean, of the quantile."""


def is_variance(part: Term) -> bool:
    return (
        isinstance(part, Central) and len(part.factors) == 2 and part.factors[0] is part.factors[1]
    )


class Sum:
    """A view as low <= a sum of multiples of terms <= high, all given the same event."""

    def __init__(self, view: View, parts: dict[Term, float], ends: Range) -> None:
        self.view, self.parts, self.low, self.high = view, parts, float(ends.low), float(ends.high)

    @staticmethod
    def of(view: View) -> Sum | None:
        covariances = {term(each): _in_variances(each) for each in view.statistic.terms}
        ends = Range(substitute(view.statistic.formula, covariances), view.low, view.high).peeled()
        if ends is None:
            return None
        parts = {part.value: float(c) for part, c in affine(ends.quantity)[0].items()}
        is_known = all(isinstance(part, Mean | Quantile) or is_variance(part) for part in parts)
        if not parts or not is_known or len({id(part.per) for part in parts}) > 1:
            return None
        return Sum(view, parts, ends)

    @property
    def per(self) -> Floats | None:
        return next(iter(self.parts)).per

    @property
    def is_one_variance(self) -> bool:
        return len(self.parts) == 1 and is_variance(next(iter(self.parts)))

    @property
    def allows_no_spread(self) -> bool:
        return self.is_one_variance and self.high == 0

    def is_convex_towards(self, slope: float) -> bool:
        """Variances are concave, so a floor under one leaves a convex set."""
        return all(
            isinstance(p, Mean) or (is_variance(p) and c * slope > 0) for p, c in self.parts.items()
        )

    def relaxed(self, intervals: Intervals) -> Iterator[Linear]:
        under, over = self._enclosing(intervals, 0.5)
        rows = [(under, -math.inf, self.high), (over, self.low, math.inf)]
        # About the top of its interval, a tail mean's bound never passes the greatest value.
        signs = {c > 0 for part, c in self.parts.items() if isinstance(part, TailMean)}
        if signs:
            under, over = self._enclosing(intervals, 1.0)
            rows += [(over, *rows[1][1:]) if up else (under, *rows[0][1:]) for up in sorted(signs)]
        return (self._line(*row) for row in rows if any(map(math.isfinite, row[1:])))

    def cut(self, probs: Floats) -> Linear | None:
        """If `probs` misses a convex end, the bound that is exact at its means."""
        slope = 1 if sum(c * p.value(probs) for p, c in self.parts.items()) < self.low else -1
        if not self.is_convex_towards(slope):
            return None
        means = {p: (float(p.within(probs) @ p.columns[0]),) * 2 for p in self.parts}
        ends = (self.low, math.inf) if slope > 0 else (-math.inf, self.high)
        return self._line(self._enclosing(means, 0.5)[0], *ends)

    def _line(self, values: Floats, low: float, high: float) -> Linear:
        values = values if self.per is None else values * self.per
        return Linear(self.view.origin, self.view.text, values, low, high, self.per)

    def _enclosing(self, intervals: Intervals, at: float) -> Floats:
        bounds = [
            c * np.array(_bounds(p, intervals, at))[:: 1 if c > 0 else -1]
            for p, c in self.parts.items()
        ]
        return np.asarray(np.sum(bounds, axis=0))

    def slacks(self, intervals: Intervals, probs: Floats) -> dict[Term, float]:
        """How far apart each term's two bounds are at a distribution, in the view's own scale."""
        scale = sum(abs(c) * part.scale(probs) for part, c in self.parts.items())
        return {
            part: abs(c * float(part.within(probs) @ np.subtract(*_bounds(part, intervals))))
            / scale
            for part, c in self.parts.items()
            if part in intervals
        }


def _in_variances(part: Term) -> Formula:
    """A covariance is a quarter of the variance of a sum, less that of a difference."""
    if not isinstance(part, Central) or len(part.factors) != 2 or is_variance(part):
        return term(part)
    scales = [spread(factor) for factor in part.factors]
    x, y = (factor / scale for factor, scale in zip(part.factors, scales, strict=True))
    plus, minus = (term(Central((each, each), part.per)) for each in (x + y, x - y))
    return math.prod(scales) / 4 * (plus - minus)


def widest(part: Term) -> tuple[float, float]:
    values = part.columns[0] if part.per is None else part.columns[0][part.per > 0]
    return float(values.min()), float(values.max())


def _bounds(part: Term, intervals: Intervals, at: float = 0.5) -> tuple[Floats, Floats]:
    """Values whose means lie below and above the term. `at` places a tail mean's threshold."""
    values = part.columns[0]
    if isinstance(part, Mean):
        return values, values
    low, high = intervals[part]
    if isinstance(part, TailMean):
        under = low + (values - low) * (values > high) / (1 - part.level)
        return under, part.envelope(high - (1 - at) * (high - low))
    if isinstance(part, Quantile):
        return np.full(len(values), low), np.full(len(values), high)
    return (values - low) * (values - high), (values - (low + high) / 2) ** 2


def _halves(
    part: Term, ends: tuple[float, float], probs: Floats, least_share: float
) -> list[tuple[float, float]]:
    """Split an interval near where the distribution has the mean or the quantile."""
    low, high = ends
    if isinstance(part, Quantile):
        distinct = part.distinct
        first, last = np.searchsorted(distinct, ends)
        margin = (last - first) // 4
        reached = int(np.searchsorted(distinct, part.value(probs)))
        place = min(max(reached, first + margin), last - 1 - margin)
        return [(low, float(distinct[place])), (float(distinct[place + 1]), high)]
    margin = (high - low) * least_share
    middle = min(max(float(part.within(probs) @ part.columns[0]), low + margin), high - margin)
    return [(low, middle), (middle, high)]


def _confined(view: View, intervals: Intervals) -> Iterator[Linear]:
    """The constraints that keep each mean and each quantile in its interval."""
    for part, (low, high) in intervals.items():
        if isinstance(part, Quantile):
            rows = [*part.rows(low, high, strict=not isinstance(part, TailMean))]
        else:
            rows = [(part.columns[0] * (1.0 if part.per is None else part.per), low, high)]
        yield from (Linear(view.origin, view.text, *row, part.per) for row in rows)


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A convex set around those members of a piece whose means and quantiles lie in `intervals`.

    `sums` has the views that can be relaxed, by their place in the piece. The rest are left out,
    but for the `cuts` that some of them give.
    """

    piece: Piece
    sums: Mapping[int, Sum]
    intervals: Intervals
    cuts: tuple[Linear, ...] = ()

    @classmethod
    def of(cls, piece: Piece) -> Relaxation:
        sums = {i: found for i, view in piece.indexed(View) if (found := Sum.of(view))}
        terms = [part for view in piece.of(View) for part in view.statistic.terms]
        quantiles: list[Term] = [part for part in terms if isinstance(part, Quantile)]
        variances = [part for each in sums.values() for part in each.parts if is_variance(part)]
        return cls(piece, sums, {part: widest(part) for part in (*quantiles, *variances)})

    @property
    def quantiles(self) -> list[Quantile]:
        return [part for part in self.intervals if isinstance(part, Quantile)]

    @property
    def closes_in(self) -> bool:
        """Whether narrow intervals leave only members."""
        return len(self.sums) == len(self.piece.of(View))

    @property
    def is_simple(self) -> bool:
        """Whether each view is on one plain variance, so that a few dozen nodes close the gap."""
        return self.closes_in and all(
            each.is_one_variance and each.per is None for each in self.sums.values()
        )

    def miss(self, probs: Floats) -> float:
        return max((read(view, probs).residual for view in self.piece.of(View)), default=0.0)

    def is_defined_at(self, probs: Floats) -> bool:
        terms = (part for view in self.piece.of(View) for part in view.statistic.terms)
        return all(part.per is None or part.per @ probs > 0 for part in terms)

    def is_convex_at(self, multipliers: Multipliers, *, is_regular: bool) -> bool:
        """Whether each view that binds does so at an end that leaves a convex set."""
        for i, view in self.piece.indexed(View):
            slope = float(np.sum(multipliers.get(i, 0)))
            is_convex_sum = i in self.sums and self.sums[i].is_convex_towards(slope)
            if not (
                view.is_convex or (is_regular and (is_convex_sum or view.is_convex_towards(slope)))
            ):
                return False
        return True

    def without_views(self, *more: Linear) -> Piece:
        """Each view's place is kept by a constraint that says nothing."""
        zeros = np.broadcast_to(0.0, len(self.piece.base))
        kept = [
            Linear(c.origin, c.text, zeros, -math.inf, math.inf) if isinstance(c, View) else c
            for c in self.piece.constraints
        ]
        return self.piece.having([*kept, *more])

    def polyhedron(self) -> Piece:
        lines = [line for each in self.sums.values() for line in each.relaxed(self.intervals)]
        return self.without_views(*self._confining(self.intervals), *lines, *self.cuts)

    def _confining(self, intervals: Intervals) -> Iterator[Linear]:
        return _confined(self.piece.of(View)[0], intervals) if intervals else iter(())

    def cut(self, probs: Floats) -> list[Relaxation]:
        """If the view that `probs` misses by most is convex there, a plane that parts the two.

        That is Kelley's method. It needs no branching, however many such views there are.
        """
        readings = {i: read(view, probs) for i, view in self.piece.indexed(View)}
        worst = max(readings, key=lambda i: readings[i].residual, default=None)
        if worst is None or not MET < readings[worst].residual < math.inf:
            return []
        view = dict(self.piece.indexed(View))[worst]
        line = self.sums[worst].cut(probs) if worst in self.sums else _tangent_cut(view, probs)
        return [replace(self, cuts=(*self.cuts, line))] if line else []

    def split(self, probs: Floats, least_share: float) -> list[Relaxation]:
        """Two halves of the interval that accounts for most of the miss, if any is worth it."""
        if self.miss(probs) <= MET:
            return []
        blame: dict[Term, float] = {}
        for each in self.sums.values():
            miss, slacks = read(each.view, probs).residual, each.slacks(self.intervals, probs)
            for part, slack in slacks.items():
                if miss > MET and slack > _LEAST_SLACK:
                    blame[part] = blame.get(part, 0.0) + miss * slack / sum(slacks.values())
        wide = [q for q in self.quantiles if self.intervals[q][0] < self.intervals[q][1]]
        if not (parts := [*wide, *filter(is_variance, blame)]):
            return []
        part = max(parts, key=lambda part: blame.get(part, 0.0))
        halves = _halves(part, self.intervals[part], probs, least_share)
        return [replace(self, intervals={**self.intervals, part: ends}) for ends in halves]

    def pinned(self, quantiles: Mapping[Quantile, float]) -> Piece:
        """The piece with each quantile at one value, where its views are smooth."""
        if not quantiles:
            return self.piece
        smooth: dict[Formula, Formula] = {}
        for part, value in quantiles.items():
            smooth[term(part)] = const(value)
            if isinstance(part, TailMean):
                inside = 1.0 if part.per is None else part.per
                smooth[term(part)] = term(Mean(part.envelope(value) * inside, part.per))
        # This keeps a view of quantiles alone a function of the distribution.
        zero = term(Mean(np.zeros(len(self.piece.base))))
        lines = [
            replace(each, statistic=Statistic(substitute(each.statistic.formula, smooth) + zero))
            if isinstance(each, View)
            else each
            for each in self.piece.constraints
        ]
        places = self._confining({part: (at, at) for part, at in quantiles.items()})
        return self.piece.having([*lines, *places])


def _tangent_cut(view: View, probs: Floats) -> Linear | None:
    """The tangent's missed end, if the view declares that end convex."""
    is_below = view.statistic.value(probs) < view.low
    if view.is_convex_towards(1 if is_below else -1):
        with suppress(Unverified):
            line = view.tangent(probs)
            return replace(line, high=math.inf) if is_below else replace(line, low=-math.inf)
    return None
