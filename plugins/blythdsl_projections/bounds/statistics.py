"""The range of a statistic that is not a mean, through the ranges of means.

A variance is the least of the means E[(x - t)^2] over t, and a tail mean is a least mean too. So
the greatest value is a convex problem in t, and the least is a search over t with proven bounds.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Literal

import numpy as np
from scipy.optimize import minimize_scalar

from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import Formula, evaluate_formula, term
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl.sets import (
    Ball,
    Central,
    Distance,
    Extreme,
    Piece,
    Quantile,
    TailMean,
    Term,
    View,
    affine,
)
from blythdsl_projections.bounds.extremes import POINT_ACCURACY, greatest_in
from blythdsl_projections.nonlinear.branch_and_bound import Node, branch_and_bound
from blythdsl_projections.nonlinear.descent import Descent
from blythdsl_projections.nonlinear.forward import member_near_base
from blythdsl_projections.nonlinear.objective import Candidate, Objective, Solver
from blythdsl_projections.nonlinear.relaxations import is_variance, widest

# In the statistic's own scale: the gap at which a search ends, and the widest that is an answer.
ACCURACY, WIDEST_GAP = 1e-12, 1e-8
MOST_SOLVES = 2000

Greatest = Callable[[Floats], Extreme]


def statistic_ends(context: Context, piece: Piece, view: View) -> list[Extreme]:
    """The greatest values of minus the statistic, and of the statistic."""
    formula, (part, *others) = view.statistic.formula, view.statistic.terms
    if others or not _is_monotone(formula) or not (is_variance(part) or isinstance(part, Quantile)):
        return _local_ends(context, piece, view)

    optima = set()

    def greatest(values: Floats) -> Extreme:
        values = values if part.per is None else values * part.per
        found = greatest_in(context, piece, values, part.per)
        optima.add(found.optimum)
        return found

    if isinstance(part, Central | TailMean):
        family = (
            _Variance(part, part.factors[0])
            if isinstance(part, Central)
            else _Tail(part, part.values)
        )
        ends = [_least_of_least(family, greatest), _greatest_of_least(family, greatest)]
    else:
        assert isinstance(part, Quantile)
        ends = _quantile_ends(part, greatest)
    least, most = sorted((_through(formula, part, end) for end in ends), key=lambda end: end.value)
    # Each end rests on all the means that were maximised on the way to it.
    optimum: Literal["global", "local"] = "local" if "local" in optima else "global"
    return [replace(least, value=-least.value, optimum=optimum), replace(most, optimum=optimum)]


def _is_monotone(formula: Formula) -> bool:
    """Whether it is its one term, perhaps scaled, shifted or under a square root."""
    parts = list(affine(formula)[0])
    if len(parts) != 1:
        return False
    if parts[0].op == "pow" and parts[0].args[1].value == Fraction(1, 2):
        return _is_monotone(parts[0].args[0])
    return parts[0].op == "term"


def _through(formula: Formula, part: Term, end: Extreme) -> Extreme:
    around = end.value + end.error * np.array([0.0, -1.0, 1.0])
    if isinstance(part, Central):
        around = np.maximum(around, 0)
    values = evaluate_formula(formula, {}, {term(part): around})
    return replace(end, value=float(values[0]), error=float(np.abs(values - values[0]).max()))


@dataclass(frozen=True)
class _Variance:
    part: Term
    values: Floats

    def envelope(self, t: float) -> Floats:
        return np.square(self.values - t)

    def best_place(self, probs: Floats) -> float:
        """The t at which the envelope's mean is the statistic."""
        return float(self.part.within(probs) @ self.values)

    def floor(self, a: float, at_a: float, b: float, at_b: float) -> float:
        """A bound below the least mean between a and b: less t^2, that mean is concave in t."""
        width = b - a
        t = min(max((width - (at_b - at_a) / width) / 2, 0), width)
        return max(at_a + (at_b - at_a) * t / width - t * (width - t), 0.0)

    def split(self, a: float, b: float) -> float | None:
        return middle if a < (middle := (a + b) / 2) < b else None


@dataclass(frozen=True)
class _Tail(_Variance):
    part: TailMean

    def envelope(self, t: float) -> Floats:
        return self.part.envelope(t)

    def best_place(self, probs: Floats) -> float:
        return float(Quantile.value(self.part, probs))

    def floor(self, a: float, at_a: float, b: float, at_b: float) -> float:
        return max(at_b - (b - a), at_a - (b - a) * self.part.level / (1 - self.part.level), a)

    def split(self, a: float, b: float) -> float | None:
        """Some value of a row is a best t."""
        distinct = self.part.distinct
        first, last = np.searchsorted(distinct, [a, b])
        return float(distinct[(first + last) // 2]) if last - first > 1 else None


def _greatest_of_least(family: _Variance, greatest: Greatest) -> Extreme:
    """Bisect on t. A mixture of the members from both sides closes the gap."""
    low, high = widest(family.part)
    sides: dict[bool, Extreme] = {}
    ceiling, t = np.inf, (low + high) / 2
    for _ in range(70):
        found = greatest(family.envelope(t))
        ceiling = min(ceiling, found.value + found.error)
        rises = family.best_place(found.probs) > t
        sides[rises] = found
        low, high = (t, high) if rises else (low, t)
        probs = _best_mixture(family.part, [end.probs for end in sides.values()])
        value, t = family.part.value(probs), (low + high) / 2
        if ceiling - value <= ACCURACY * family.part.scale(probs) + 2 * found.error:
            break
    error = abs(ceiling - value) + found.error
    if error > WIDEST_GAP * family.part.scale(probs):
        raise Unverified(f"the upper bound lies between {value:.10g} and {ceiling:.10g}")
    return replace(found, probs=probs, value=value, error=error, probs_error=POINT_ACCURACY)


def _best_mixture(part: Term, members: list[Floats]) -> Floats:
    first, last = members[0], members[-1]
    if first is last:
        return first

    def loss(share: float) -> float:
        return -float(part.value(first + share * (last - first)))

    # Brent's tolerance is relative, so a second search about the first finds a kink exactly.
    share = minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-7}).x
    near = max(-1e-6, -share), min(1e-6, 1 - share)
    share += minimize_scalar(lambda d: loss(share + d), bounds=near, options={"xatol": 1e-14}).x
    return first + min((0.0, float(share), 1.0), key=loss) * (last - first)


@dataclass(frozen=True, eq=False)
class _Interval(Node):
    start: float
    end: float


def _least_of_least(family: _Variance, greatest: Greatest) -> Extreme:
    """Branch and bound on t. An interval's bound needs only the least means at its two ends."""
    tried: dict[float, float] = {}
    best = Extreme(np.empty(0), np.inf, 0.0, "")

    def interval(a: float, b: float) -> _Interval:
        nonlocal best
        for t in {a, b} - tried.keys():
            found = greatest(-family.envelope(t))
            tried[t] = -found.value - found.error
            if (value := family.part.value(found.probs)) < best.value:
                best = replace(found, value=value)
        bound = family.floor(a, tried[a], b, tried[b]) if a < b else tried[a]
        return _Interval(bound, bound, a, b)

    def halves(whole: _Interval) -> list[_Interval]:
        middle = family.split(whole.start, whole.end)
        return (
            [] if middle is None else [interval(whole.start, middle), interval(middle, whole.end)]
        )

    def is_over(floor: float) -> bool:
        if floor >= best.value - ACCURACY * family.part.scale(best.probs) - 2 * best.error:
            return True
        if len(tried) > MOST_SOLVES:
            raise Unverified(f"the lower bound lies between {floor:.10g} and {best.value:.10g}")
        return False

    floor = branch_and_bound(interval(*widest(family.part)), halves, is_over)
    error = abs(best.value - min(floor, *tried.values())) + best.error
    return replace(best, error=error, probs_error=POINT_ACCURACY)


def _quantile_ends(part: Quantile, greatest: Greatest) -> list[Extreme]:
    """The first value at which some member, and then every member, reaches the level."""
    distinct = part.distinct
    ends = []
    for sign in (1, -1):

        @cache
        def at_most(place: int, sign: int = sign) -> Extreme:
            return greatest(sign * (part.values <= distinct[place]).astype(float))

        def reaches(place: int, sign: int = sign) -> bool:
            chance = sign * at_most(place).value
            return chance >= part.level - 1e-12 and chance > 1e-12

        place = bisect.bisect_left(range(len(distinct) - 1), True, key=reaches)
        member = at_most(place if sign == 1 else max(place - 1, 0))
        ends.append(replace(member, value=float(distinct[place]), error=0.0))
    return ends


def _local_ends(context: Context, piece: Piece, view: View) -> list[Extreme]:
    """Follow the statistic's tangents. Only a curved set makes that more than a guess."""
    statistic = view.statistic
    if any(isinstance(part, Distance) for part in statistic.terms):
        raise ProgramError(
            f"`bounds` does not take a distance such as `{view.text}`",
            hint="its least value is the `.kl` of `project` or of `reverse_project`",
        )
    if not any(ball.strictly_convex for ball in piece.of(Ball)):
        raise Unverified(
            f"`{view.text}` is not convex in the distribution, and over a set with corners its "
            "extremes cannot be confirmed",
            hint="means, their ratios, `var`, `sd`, `quantile` and `cvar` work over any set",
        )
    start, ends = member_near_base(context, piece), []
    if not np.isfinite(statistic.gradient(start)).all():
        raise Unverified(f"`{view.text}` is undefined at a member of the set")
    for sign in (-1, 1):
        objective = _SignedStatistic(context, piece, view, sign)
        if (best := Descent(Solver(objective), []).run(start[None])) is None:
            raise objective.unsettled()
        found = best.result
        error = found.error + max(1e-11, best.movement) * statistic.scale(found.probs)
        probs_error = max(1e-8, 100 * best.movement)
        ends.append(
            replace(found, value=-best.cost, error=error, probs_error=probs_error, optimum="local")
        )
    return ends


@dataclass(frozen=True)
class _SignedStatistic(Objective[Extreme]):
    """Minus `sign` times a statistic. Descent on it is the method of Frank and Wolfe.

    Each step searches the whole piece, views and all, so the descent is given no pieces.
    """

    context: Context
    piece: Piece
    view: View
    sign: int

    def cost(self, points: Floats) -> float:
        return -self.sign * self.view.statistic.value(points[0])

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[Extreme] | None, at: Floats | None
    ) -> Candidate[Extreme]:
        assert at is not None
        slopes = self.view.statistic.gradient(at[0])
        if not np.isfinite(slopes).all():
            raise Unverified(f"`{self.view.text}` is undefined at a member of the set")
        found = greatest_in(self.context, self.piece, self.sign * slopes)
        return Candidate(self.cost(found.probs[None]), found.probs[None], [], found)
