"""The reverse projection: the member of a set under which a sample is likeliest."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from blythdsl.errors import NoAnswer, Span
from blythdsl.objects import Facts, Record, Value
from blythdsl.objects.context import Context, Solved
from blythdsl.objects.numbers import Estimate
from blythdsl.sets import Origin, Piece, Set, Single, Solution, View, lower
from blythdsl.tables import Table
from blythdsl_projections.convex.likelihood import likelihood_optimum
from blythdsl_projections.convex.members import cached_body
from blythdsl_projections.convex.programs import LeastEntropy, Optimum
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.convex.shapes import Shape, shape_of
from blythdsl_projections.explain.results import projection_of
from blythdsl_projections.explain.unions import closest_of, over_pieces
from blythdsl_projections.joint.pairs import (
    DESCENT_ACCURACY,
    check_member,
    closest_pair,
    some_member,
)
from blythdsl_projections.joint.uniqueness import second_optimum

_TABLE_FIELDS = ("probs", "weights", "ess", "multipliers")


def reverse_projection(context: Context, sample: Table, onto: Set) -> Value:
    pieces = lower(context, onto, sample)
    results = over_pieces(context, pieces, lambda piece: _onto(context, piece))
    finite = [(piece, solved) for piece, solved in results if solved is not None]
    if not finite:
        return _infinite(context, sample, results[0][0])
    piece, best = closest_of(finite)
    return projection_of(sample, onto, piece, best, place=pieces.index(piece), reverse=True)


def _onto(context: Context, piece: Piece) -> Solved[Solution] | None:
    if direct := _directly(context, piece):
        return Solved(direct, "reverse Newton")
    some_member(context, piece)
    observed = Single(Origin(0, None, "the sample", Span(0, 0, 0, 0)), "self", piece.base)
    pair = closest_pair(context, piece.having([observed]), piece)
    if pair is None:
        return None
    missed = check_member(piece, pair.optimum.points[1])
    solution = _solution(pair.truth.shape, pair.optimum, missed)
    if pair.nonconvex:
        solution = replace(
            solution,
            optimum="local" if pair.is_local else "global",
            tangent=pair.truth.shape.piece,
            error=solution.error + DESCENT_ACCURACY,
        )
    elif not piece.base.all() and second_optimum(pair.program, pair.optimum):
        context.note(
            "this reverse projection is not unique: the mass that escapes to rows of weight 0 "
            "can be shared among them in other ways"
        )
    return Solved(solution, pair.backend)


def _directly(context: Context, piece: Piece) -> Solution | None:
    """The usual case needs no study of the set: an answer shows that it is not empty."""
    if not piece.is_polyhedron or piece.of(View):
        return None
    shape = shape_of(piece)
    program = LeastEntropy(Region.point(piece.base), shape.region)
    optimum = (
        likelihood_optimum(program) if shape.region.is_plain and shape.region.free.all() else None
    )
    if optimum is None:
        return None
    try:
        missed = check_member(piece, optimum.points[1])
        return _solution(shape, program.verified(context, optimum, missed), missed)
    except NoAnswer:
        return None


def _solution(shape: Shape, optimum: Optimum, missed: float) -> Solution:
    return replace(shape.solution(optimum, 1), kl=optimum.value, gap=optimum.error, residual=missed)


def _infinite(context: Context, sample: Table, piece: Piece) -> Record:
    barred = np.flatnonzero((cached_body(context, piece).region.upper == 0) & (piece.base > 0))
    reason = "every member of the set gives probability 0 to part of the sample"
    reason += f", as to {sample.name_rows(barred)}" if len(barred) else ""
    kl = Estimate(math.inf, 0.0, "forced zeros", reason)
    return Record(
        "reverse projection",
        {"kl": kl, "gap": 0.0, "residual": 0.0, "status": "boundary", "reason": reason},
        [f"No member is closest: {reason}.", Facts([("kl", math.inf)])],
        method=kl.method,
        absent=dict.fromkeys(_TABLE_FIELDS, reason),
    )
