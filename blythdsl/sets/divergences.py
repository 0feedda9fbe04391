"""Divergences that are sums over rows. Relative entropy and two distances are instances."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.supplied import called, check_conic, fault, numbers_from, require_functions
from blythdsl.tables.codes import SUM_BLOCK, blocks

ByRow: TypeAlias = Callable[[Floats, Floats], Floats]

# Stands for a probability of 0 where a formula needs its limit. Its square root is negligible,
# and its reciprocal leaves room for a multiplier.
_NEAR_ZERO = 1e-200
_NEARER_ZERO = 1e-300
# Central differences at this relative step balance truncation against rounding.
_DIFFERENCE_STEP = 1e-5
# Slopes are compared with chords this short, so one that is off by more than this is seen.
_CHORD = 1e-6
_RATIOS = 10.0 ** np.r_[-12:-3:1.5, -2.9:3:0.2, 3.5:13:1.5]
_CENTRES_CHECKED = 8


@dataclass(frozen=True, eq=False)
class Divergence:
    """D(p, q) = sum(terms(p, q)) ** power, for the probabilities p and q of the same rows.

    `terms` works row by row. Each is strictly convex in p, and their sum is 0 at p = q. `slopes`
    gives their derivatives in p. Where either gives NaN at a probability of 0, its limit is used.

    With `curvatures`, the second derivatives, the interior-point method takes its balls. Otherwise
    they go to cvxpy, as `conic(cvxpy, p, q)`: the sum of the terms, for a variable p.
    A set's unknown may be the second argument if D is `symmetric`, or if `reverse` is D(q, p).
    """

    name: str
    terms: ByRow
    slopes: ByRow
    _: KW_ONLY
    power: float = 1.0
    symmetric: bool = False
    reverse: Divergence | None = None
    curvatures: ByRow | None = None
    conic: Callable[[Any, Any, Floats], Any] | None = None

    def __post_init__(self) -> None:
        optional = {"curvatures": self.curvatures, "conic": self.conic}
        given = {part: each for part, each in optional.items() if each is not None}
        require_functions(self.name, terms=self.terms, slopes=self.slopes, **given)
        if not isinstance(self.reverse, Divergence | None):
            raise TypeError(f"the `reverse` of `{self.name}` must be a Divergence")
        if not 0 < self.power <= 1:
            raise ValueError(f"the `power` of `{self.name}` must be above 0 and at most 1")

    @property
    def is_entropy(self) -> bool:
        """Whether it is I(p, q) under any name, so that an exponential tilt solves its balls."""
        return self.terms is _entropy_terms and self.power == 1

    @property
    def is_reverse_entropy(self) -> bool:
        return self.terms is _reverse_terms and self.power == 1

    @property
    def has_corners(self) -> bool:
        """Total variation alone is not strictly convex. Solvers treat its corners themselves."""
        return self.terms is _variation_terms and self.power == 1

    @cached_property
    def bars_unseen(self) -> bool:
        """Whether it is infinite if p has mass where q has none."""
        return bool(self.total(np.array([0.5]), np.zeros(1)) == math.inf)

    @cached_property
    def needs_seen(self) -> bool:
        """Whether it is infinite if q has mass where p has none."""
        return bool(self.total(np.zeros(1), np.array([0.5])) == math.inf)

    @cached_property
    def is_flat_where_unseen(self) -> bool:
        """Whether a term is linear in p where q is 0, as every finite f-divergence's is."""
        slopes = self.gradient(np.array([0.25, 0.5]), np.zeros(2))
        return not self.bars_unseen and math.isclose(*slopes)

    def _by_row(self, part: str, function: ByRow, p: Floats, q: Floats) -> Floats:
        q = q if q.shape == p.shape else np.broadcast_to(q, p.shape)
        found = numbers_from(self.name, part, function, p.shape, p, q)
        if not (undefined := np.isnan(found)).any():
            return found
        # A solver's trial point may be no distribution at all.
        undefined &= (p >= 0) & (p < math.inf)
        p, q, found = p[undefined], q[undefined], found.copy()
        near = np.maximum(p, _NEAR_ZERO), np.maximum(q, _NEARER_ZERO)
        limits = numbers_from(self.name, part, function, p.shape, *near)
        if (lost := np.isnan(limits) & (p <= 1)).any():
            where = f"p = {p[lost][0]:.6g}, q = {q[lost][0]:.6g}"
            raise fault(self.name, f"its `{part}` is not a number at {where}")
        found[undefined] = np.where((p == 0) & (q == 0) & (part == "terms"), 0.0, limits)
        return found

    def row_terms(self, p: Floats, q: Floats) -> Floats:
        return self._by_row("terms", self.terms, p, q)

    def total(self, p: Floats, q: Floats) -> Any:
        """The sum of the terms, along the last axis."""
        if p.ndim > 1 or q.shape != p.shape:
            return self.row_terms(p, q).sum(axis=-1)
        return np.sum([self.row_terms(p[b], q[b]).sum() for b in blocks(len(p), 4 * SUM_BLOCK)])

    def value(self, p: Floats, q: Floats) -> Any:
        return np.maximum(self.total(p, q), 0.0) ** self.power

    def gradient(self, p: Floats, q: Floats) -> Floats:
        """That of `total`, with 0 for the rows that must stay at 0."""
        slopes = self._by_row("slopes", self.slopes, self.off_zero(p, q), q)
        return np.where(q > 0, slopes, 0.0) if self.bars_unseen and not q.all() else slopes

    def hessian(self, p: Floats, q: Floats) -> Floats:
        """The diagonal that is the Hessian of `total`. It only steers, so differences will do."""
        p = np.where(p > 0, p, 1.0)
        if self.curvatures is not None:
            return self._by_row("curvatures", self.curvatures, p, q)
        step = _DIFFERENCE_STEP * p
        return np.maximum(self.gradient(p + step, q) - self.gradient(p - step, q), 0) / (2 * step)

    def off_zero(self, p: Floats, q: Floats) -> Floats:
        """A point as good as p, at which every slope is finite."""
        if self.has_corners or p.min() >= _NEAR_ZERO:
            return p
        return np.maximum(p, _NEAR_ZERO * (q > 0) if self.bars_unseen else _NEAR_ZERO)

    def for_cvxpy(self, cp: Any, p: Any, q: Floats) -> Any:
        """The sum of the terms for a cvxpy variable, whose barred rows the caller holds at 0."""
        assert self.conic is not None
        rows = np.flatnonzero(q) if self.bars_unseen else np.arange(len(q))
        found = called(self.name, "conic", self.conic, cp, p[rows], q[rows])
        trial = np.zeros(len(q))
        trial[rows] = 1 + np.arange(len(rows)) % 3
        trial = (q + trial / trial.sum()) / 2
        check_conic(self.name, found, "convex", p, trial, float(self.total(trial, q)))
        return found

    def check(self, centre: Floats) -> None:
        """Refute the definition, if a grid of probabilities about some of the centre's rows can.

        For a convex term, the slope of a chord lies between the slopes at its ends. Short chords
        test that `slopes` is the derivative of `terms`, and long ones that `terms` is convex.
        """
        sample = centre[:: len(centre) // _CENTRES_CHECKED or 1]
        seen = np.unique(np.r_[sample, centre.min(), centre.max()].clip(1e-30, 0.5))
        self._check_least_at_centre(np.r_[seen, 1 - seen], len(seen))
        q = np.repeat(seen[:, None], 2 * len(_RATIOS), axis=1)
        p = np.minimum(q * np.outer(_RATIOS, [1, 1 + _CHORD]).ravel(), 1.0)
        if not (self.bars_unseen or centre.all()):
            p, q = np.vstack([p, p[-1]]), np.vstack([q, 0 * q[-1]])
        terms, slopes = self.row_terms(p, q), self.gradient(p, q)
        if not np.isfinite(terms + slopes).all():
            raise fault(self.name, "its `terms` and `slopes` must be finite for positive p and q")
        widths, rises = np.diff(p), np.diff(terms)
        noise = 64 * EPSILON * (np.abs(terms) + p * (1 + np.abs(slopes)) + q)
        noise = noise[:, :-1] + noise[:, 1:]
        ends = slopes[:, :-1] * widths, slopes[:, 1:] * widths
        wrong = (rises < np.minimum(*ends) - noise) | (rises > np.maximum(*ends) + noise)
        if (short := np.argwhere(wrong[:, ::2])).size:
            i, j = short[np.argmin(np.abs(short[:, 1] - len(_RATIOS) // 2))] * (1, 2)
            raise fault(
                self.name,
                f"at p = {p[i, j]:.6g}, q = {q[i, j]:.6g}, its `slopes` gives {slopes[i, j]:.6g}, "
                f"but the derivative of its `terms` is {rises[i, j] / widths[i, j]:.6g}",
            )
        # Far from the centre a slope may settle on its limit, to the last digit.
        top = len(seen) - 1
        near = (np.abs(np.log10(p[top, 1:] / seen[top])) < 3) & (widths[top] > 0)
        is_straight = not self.has_corners and (np.diff(slopes[top])[near] <= 0).any()
        if is_straight or (wrong | (ends[1] < ends[0] - noise)).any():
            raise fault(self.name, "its `terms` must be strictly convex in p, and are not")

    def check_reverse(self) -> None:
        """Refute the claim that the order of the arguments may be changed."""
        p, q = np.array([0.1, 0.3, 0.6]), np.array([0.5, 0.05, 0.45])
        other = self if self.symmetric else self.reverse
        if other is not None and not math.isclose(other.value(p, q), self.value(q, p)):
            claim = "it is declared `symmetric`" if self.symmetric else "it has a `reverse`"
            raise fault(self.name, f"{claim}, but exchanging the arguments gives another value")

    def _check_least_at_centre(self, pairs: Floats, count: int) -> None:
        """On two rows with the probabilities (a, 1 - a): the sum is 0, and no move lowers it."""
        terms = self.row_terms(pairs, pairs).reshape(2, count)
        if not np.abs(terms.sum(axis=0)).max() <= 64 * EPSILON:
            raise fault(self.name, "its `terms` must sum to 0 where p and q are equal")
        move = 1e-3 * pairs[:count]
        for way in (1, -1):
            moved = self.row_terms(pairs + way * np.r_[move, -move], pairs).reshape(2, count)
            if moved.sum(axis=0).min() < -64 * EPSILON:
                raise fault(self.name, "its `terms` must never have a negative sum")


def _log_ratio(
    top: Floats, bottom: Floats, gaps: Floats | None = None, at_zero: float = -np.inf
) -> Floats:
    """log(top / bottom), with all its digits near 0. It is `at_zero` wherever `top` is 0."""
    top, bottom = np.broadcast_arrays(top, bottom)
    with np.errstate(all="ignore"):
        change = np.asarray((top - bottom if gaps is None else gaps) / bottom)
        if change.min(initial=0) > -0.5 and change.max(initial=0) < 1e300:
            return np.asarray(np.log1p(change, out=change))
        far = ~((change > -0.5) & (change < 1e300))
        logs: Floats = np.log1p(change, out=change)
        top = top[far]
        logs[far] = np.where(top > 0, np.log(top) - np.log(bottom[far]), at_zero)
    return logs


def _entropy_terms(p: Floats, q: Floats) -> Floats:
    """p log(p / q) - (p - q). The gaps sum to 0, and leave nothing negative to cancel."""
    terms = _log_ratio(p, q, gaps := p - q, at_zero=0.0)
    terms *= p
    terms -= gaps
    return terms


def _entropy_curvatures(p: Floats, q: Floats) -> Floats:
    return 1 / p


def _entropy_conic(cp: Any, p: Any, q: Floats) -> Any:
    return cp.sum(cp.rel_entr(p, q))


def _reverse_terms(p: Floats, q: Floats) -> Floats:
    return _entropy_terms(q, p)


def _reverse_slopes(p: Floats, q: Floats) -> Floats:
    return (p - q) / p


def _reverse_curvatures(p: Floats, q: Floats) -> Floats:
    return q / p / p


def _reverse_conic(cp: Any, p: Any, q: Floats) -> Any:
    seen = np.flatnonzero(q)
    return cp.sum(cp.rel_entr(q[seen], p[seen]))


def _square_terms(p: Floats, q: Floats) -> Floats:
    return np.square(p - q)


def _square_slopes(p: Floats, q: Floats) -> Floats:
    return 2 * (p - q)


def _square_curvatures(p: Floats, q: Floats) -> Floats:
    return np.full(p.shape, 2.0)


def _square_conic(cp: Any, p: Any, q: Floats) -> Any:
    return cp.sum_squares(p - q)


def _variation_terms(p: Floats, q: Floats) -> Floats:
    return np.abs(p - q) / 2


def _variation_slopes(p: Floats, q: Floats) -> Floats:
    return np.sign(p - q) / 2


RELATIVE_ENTROPY = Divergence(
    "kl",
    _entropy_terms,
    _log_ratio,
    curvatures=_entropy_curvatures,
    conic=_entropy_conic,
    reverse=Divergence(
        "kl", _reverse_terms, _reverse_slopes, curvatures=_reverse_curvatures, conic=_reverse_conic
    ),
)
"""I(p, q), in nats."""

EUCLIDEAN = Divergence(
    "l2",
    _square_terms,
    _square_slopes,
    power=0.5,
    symmetric=True,
    curvatures=_square_curvatures,
    conic=_square_conic,
)
"""The length of p - q."""

TOTAL_VARIATION = Divergence("tv", _variation_terms, _variation_slopes, symmetric=True)
"""Half the sum of |p - q|."""
