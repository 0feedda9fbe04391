"""The closest pair of distributions in two pieces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.errors import NoAnswer
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Empty, Linear, Piece, Single, View, relative_entropy, verify
from blythdsl_projections.convex.members import (
    Body,
    body_of,
    cached_body,
    having_members,
    solved_over,
)
from blythdsl_projections.convex.programs import LeastEntropy, Optimum
from blythdsl_projections.nonlinear.forward import member_near_base
from blythdsl_projections.nonlinear.objective import Candidate, Objective
from blythdsl_projections.nonlinear.search import Search
from blythdsl_projections.solvers.projection import solve_piece

# The relative error of a probability that a descent found: a hundred times its last step.
DESCENT_ACCURACY = 1e-8


@dataclass(frozen=True, eq=False)
class Pair:
    """The optimum between two bodies.

    If the pieces have views, `nonconvex` holds the pieces, and the bodies only stand for them near
    the optimum.
    """

    sample: Body
    truth: Body
    optimum: Optimum
    backend: str
    nonconvex: Sequence[Piece] = ()
    is_local: bool = False

    @property
    def program(self) -> LeastEntropy:
        return LeastEntropy(self.sample.region, self.truth.region)


def closest_pair(context: Context, sample: Piece, truth: Piece) -> Pair | None:
    """None if I is infinite throughout. Both pieces must have members."""
    if sample.of(View) or truth.of(View):
        pair = _under_views(context, (sample, truth))
    else:
        bodies = cached_body(context, sample), cached_body(context, truth)
        with having_members():
            pair = _between(context, *bodies)
    if pair is not None:
        for piece, probs in zip((sample, truth), pair.optimum.points, strict=True):
            check_member(piece, probs)
    return pair


def _under_views(context: Context, pieces: Sequence[Piece]) -> Pair | None:
    try:
        with np.errstate(all="ignore"):
            best = Search(_JointDivergence(context, pieces), pieces).best()
    except Empty:
        return None
    optimum = replace(best.result.optimum, movement=best.result.optimum.movement + best.movement)
    return replace(best.result, optimum=optimum, nonconvex=pieces, is_local=not best.is_global)


class _JointDivergence(Objective[Pair]):
    """I(v, p). A relaxation is `Empty` also if that is infinite throughout it."""

    def __init__(self, context: Context, pieces: Sequence[Piece]) -> None:
        self._context, self._pieces = context, pieces

    def cost(self, points: Floats) -> float:
        return relative_entropy(*points)

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[Pair] | None, at: Floats | None
    ) -> Candidate[Pair]:
        bodies = [body_of(self._context, piece) for piece in pieces]
        with having_members():
            pair = _between(self._context, *bodies)
        if pair is None:
            raise Empty
        optimum, bodies = pair.optimum, [pair.sample, pair.truth]
        multipliers = [body.shape.solution(optimum, i).multipliers for i, body in enumerate(bodies)]
        is_regular = all(
            body.region.free.all() or not piece.of(View)
            for body, piece in zip(bodies, self._pieces, strict=True)
        )
        return Candidate(optimum.value, np.array(optimum.points), multipliers, pair, is_regular)

    def start(self, free: Floats) -> Floats:
        return np.array([some_member(self._context, piece) for piece in self._pieces])

    def restarts(self, free: Floats, best: Floats) -> Iterator[Floats]:
        """Each piece's member that is nearest to the other's point, unless that is the base."""
        if any(one.probs is piece.base for piece in self._pieces for one in piece.of(Single)):
            return
        with suppress(NoAnswer):
            moved = (
                replace(piece, base=0.999 * other + 0.001 / len(other))
                for piece, other in zip(self._pieces, best[::-1], strict=True)
            )
            yield np.array([solve_piece(self._context, piece).answer.probs for piece in moved])


def some_member(context: Context, piece: Piece) -> Floats:
    """Raises `Empty` if there is none."""
    if piece.of(View) and not piece.of(Single):
        return member_near_base(context, piece)
    return cached_body(context, piece).member


def _between(context: Context, sample: Body, truth: Body) -> Pair | None:
    possible = truth.region.upper > 0
    if sample.region.upper[~possible].any():
        try:
            sample = body_of(context, sample.shape.piece, possible)
        except Empty:
            return None
    solved, (sample, truth) = solved_over(context, LeastEntropy, sample, truth)
    return Pair(sample, truth, solved.answer, solved.backend)


def check_member(piece: Piece, probs: Floats) -> float:
    """The residual against the lines as written."""
    for line in piece.of(Linear):
        if line.per is not None and line.per @ probs <= 1e-14 * np.max(line.per):
            raise NoAnswer(
                f"no member is closest: members come ever closer as the condition of "
                f"{line.origin} loses all its probability",
                hint="give the condition a least probability, as in `P[event] >= 0.01`",
            )
    return verify(piece, probs)
