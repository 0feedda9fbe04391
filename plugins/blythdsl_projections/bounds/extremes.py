"""The greatest mean over a set of distributions, where rows of weight 0 may gain mass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.numerics import Flags
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import (
    TOLERANCE,
    Empty,
    Extreme,
    GreatestMean,
    Linear,
    Multipliers,
    Piece,
    View,
    read,
    residual,
    verify,
)
from blythdsl_projections.bounds.proximal import stationary_member
from blythdsl_projections.convex.general import conic_member
from blythdsl_projections.convex.members import (
    Body,
    body_with_events,
    cached_body,
    having_members,
    solved_over,
)
from blythdsl_projections.convex.programs import LeastCost
from blythdsl_projections.explain.unions import over_pieces
from blythdsl_projections.nonlinear.forward import member_near_base
from blythdsl_projections.nonlinear.objective import Candidate, Objective
from blythdsl_projections.nonlinear.relaxations import MOST_CUTS, Relaxation
from blythdsl_projections.nonlinear.search import Search
from blythdsl_projections.solvers.margin_extremes import (
    greatest_by_label,
    greatest_by_simplex,
    has_many_labels,
)
from blythdsl_projections.solvers.projection import solve_piece

# An event that is rarer than this counts as vanishing: the solver's 1e-11 leaves it two digits.
VANISHING = 1e-9
# The error allowed in a ratio, as a share of its range.
RATIO_ACCURACY = 1e-7
# Near a smooth optimum, a point is known only to the square root of its value's accuracy.
POINT_ACCURACY = 1e-5
# A tangent's bound is off by as much as its point, which a conic solver knows to this share.
_CONIC_GAP = 1e-6


def best_of(extremes: Sequence[Extreme]) -> Extreme:
    best = max(extremes, key=lambda each: each.value)
    error = max(each.value + each.error for each in extremes) - best.value
    is_local = any(each.optimum == "local" for each in extremes)
    return replace(best, error=max(error, best.error), optimum="local" if is_local else "global")


def greatest_mean(context: Context, problem: GreatestMean) -> Extreme:
    pieces, values, per = problem.pieces, problem.values, problem.per
    found = over_pieces(context, pieces, lambda piece: greatest_in(context, piece, values, per))
    return best_of([extreme for _, extreme in found])


def greatest_in(
    context: Context, piece: Piece, values: Floats, per: Floats | None = None
) -> Extreme:
    """The maximum over one piece, of the mean or of its ratio to the mean of `per`."""
    if per is None and (direct := greatest_by_label(piece, values)):
        return direct
    if has_many_labels(piece):
        try:
            return _under_many_labels(piece, values, per)
        except Unverified:
            # The projection proves that a piece is empty, which a linear program only reports.
            solve_piece(context, piece.opened())
    if not piece.of(View):
        body = cached_body(context, piece)
        with nullcontext() if per is not None else having_members():
            return _greatest(context, body, values, per)[0]
    if per is None and np.ptp(values) and (found := _by_cvxpy(context, piece, values)):
        return found
    objective = _Mean(context, piece, values, per)
    with np.errstate(all="ignore"):
        try:
            best = Search(objective, [piece]).best()
        except Unverified:
            if per is not None or (curved := _on_a_curved_side(context, piece, values)) is None:
                raise
            return curved
    found = best.result
    verify_but_for_conditions(piece, found.probs)
    return replace(
        found,
        error=found.error + objective.scale * best.cost_error,
        probs_error=found.probs_error + 100 * best.movement if best.tangents else POINT_ACCURACY,
        optimum="global" if best.is_global else "local",
    )


def _under_many_labels(piece: Piece, values: Floats, per: Floats | None) -> Extreme:
    def greatest(of: Floats) -> tuple[Extreme, Multipliers]:
        return greatest_by_label(piece, of) or greatest_by_simplex(piece, of), {}

    return (greatest(values) if per is None else greatest_ratio(greatest, per > 0, values, per))[0]


def _by_cvxpy(context: Context, piece: Piece, values: Floats) -> Extreme | None:
    """cvxpy's member, polished; or else as it is, if no mean under the views' tangents is greater.

    The views are convex, so their tangents hold the whole set. At a kink one tangent is too few:
    each optimum under them points to where the next is taken, close beside the member.
    """
    scale = float(np.ptp(values))
    probs = conic_member(piece, (values.max() - values) / scale)
    if probs is None:
        return None
    if polished := _on_a_curved_side(context, piece, values, probs):
        return replace(polished, backend="cvxpy with proximal steps")
    with suppress(Unverified):
        if not residual(piece, probs) <= TOLERANCE / 10:
            # The members nearest to it differ by no more than it misses the lines.
            near = replace(piece, base=(1 - EPSILON) * probs + EPSILON / len(probs))
            probs = solve_piece(context, near).answer.probs
        value, place, cuts = float(probs @ values), probs, []
        for _ in range(MOST_CUTS):
            cuts += [view.tangent(place) for view in piece.of(View)]
            body = body_with_events(context, Relaxation.of(piece).without_views(*cuts))
            above = _greatest(context, body, values)[0]
            if (gap := abs(above.value - value) + above.error) <= _CONIC_GAP * scale:
                verify(piece, probs)
                return Extreme(probs, value, gap + TOLERANCE * scale, "cvxpy", POINT_ACCURACY)
            place = probs + _CONIC_GAP * (above.probs - probs)
    return None


def _on_a_curved_side(
    context: Context, piece: Piece, values: Floats, start: Floats | None = None
) -> Extreme | None:
    scale = float(np.ptp(values))
    start = member_near_base(context, piece) if start is None else start
    found = stationary_member(context, piece, (values.max() - values) / scale, start)
    if found is None:
        return None
    (probs,) = found.points
    # A line that is missed moves the optimum by its multiplier times as much.
    misses = (
        np.abs(slopes).sum() * (miss := read(piece.constraints[i], probs)).residual * miss.scale
        for i, slopes in found.multipliers[0].items()
    )
    error = scale * (found.cost_error + sum(map(np.max, misses)) + 16 * EPSILON)
    verify(piece, probs)
    value = float(probs @ values)
    error += 4 * EPSILON * abs(value)
    end = Extreme(probs, value, error, "proximal point", POINT_ACCURACY)
    return end if all(view.is_convex for view in piece.of(View)) else replace(end, optimum="local")


class _Mean(Objective[Extreme]):
    """Minus a mean or a ratio of means, in units of its range."""

    gap = 1e-12
    needs_tangents = False

    def __init__(self, context: Context, piece: Piece, values: Floats, per: Floats | None) -> None:
        self._context, self._piece, self._values, self._per = context, piece, values, per
        ratios = values if per is None else values[per > 0] / per[per > 0]
        self._top, self.scale = float(ratios.max()), float(np.ptp(ratios)) or 1.0

    def cost(self, points: Floats) -> float:
        mass = 1.0 if self._per is None else points[0] @ self._per
        return float(self._top - points[0] @ self._values / mass) / self.scale

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[Extreme] | None, at: Floats | None
    ) -> Candidate[Extreme]:
        body = body_with_events(self._context, pieces[0])
        found, slopes = _greatest(self._context, body, self._values, self._per)
        multipliers = {index: -each / self.scale for index, each in slopes.items()}
        cost, is_regular = (self._top - found.value) / self.scale, bool(body.region.free.all())
        return Candidate(cost, found.probs[None], [multipliers], found, is_regular)

    def start(self, free: Floats) -> Floats:
        """The optimum without the views is a corner, where a view often has no slope."""
        return member_near_base(self._context, self._piece)[None]

    def restarts(self, free: Floats, best: Floats) -> list[Floats]:
        """A mean pulls far from the base, so the other end of that way is tried too."""
        return [0.9 * free + 0.1 * self._piece.base]


def verify_but_for_conditions(piece: Piece, probs: Floats) -> None:
    """A conditional mean holds in the limit where its event vanishes. A bound may be a limit."""
    kept = [c for c in piece.constraints if not isinstance(c, Linear) or c.per is None]
    verify(piece.having(kept), probs)


def _greatest(
    context: Context, body: Body, values: Floats, per: Floats | None = None
) -> tuple[Extreme, Multipliers]:
    """The maximum, and its derivative in each target."""
    if per is not None:
        greatest = partial(_greatest, context, body)
        return greatest_ratio(greatest, body.region.upper > 0, values, per)
    top = float(values.max())
    scale = top - float(values.min())
    if scale == 0:
        return Extreme(body.member, top, 0.0, "constant"), {}
    costs = (top - values) / scale
    solved, (body,) = solved_over(context, lambda region: LeastCost(region, costs), body)
    optimum = solved.answer
    probs = optimum.points[0]
    verify_but_for_conditions(body.shape.piece, probs)
    typical = float(probs @ values)
    value = typical + float(probs @ (values - typical))
    error = scale * optimum.error + 4 * EPSILON * abs(value)
    slopes = {i: -scale * each for i, each in body.shape.solution(optimum, 0).multipliers.items()}
    return Extreme(probs, value, error, solved.backend, optimum.relative_error(0)), slopes


def greatest_ratio(
    greatest: Callable[[Floats], tuple[Extreme, Multipliers]],
    possible: Flags,
    values: Floats,
    per: Floats,
) -> tuple[Extreme, Multipliers]:
    """Dinkelbach's method: no member beats the ratio t if none has mean(values - t per) > 0."""
    live = (per > 0) & possible
    if not live.any():
        raise Empty
    ceiling = float((values[live] / per[live]).max())
    rarest = greatest(-per)[0]
    best = greatest(per)[0]
    if not best.probs @ per > 0:
        raise Empty
    ratio = float(best.probs @ values / (best.probs @ per))
    for _ in range(100):
        found, slopes = greatest(values - ratio * per)
        mass = float(found.probs @ per)
        if found.value <= found.error or mass < VANISHING * per.max():
            break
        best, ratio = found, float(found.probs @ values) / mass
    # Where the event can vanish, the last member's chance of it stands for the optimum's.
    least = -rarest.value if -rarest.value > VANISHING * per.max() else float(best.probs @ per)
    error = min((max(found.value, 0) + found.error) / least, max(ceiling - ratio, 0))
    if error > RATIO_ACCURACY * np.ptp(values[live] / per[live]):
        raise Unverified("the condition can become too rare for this bound to be confirmed")
    slopes = {index: each / float(best.probs @ per) for index, each in slopes.items()}
    return replace(best, value=ratio, error=error + 8 * EPSILON * abs(ratio)), slopes
