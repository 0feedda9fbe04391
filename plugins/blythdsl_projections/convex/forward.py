"""The forward projection onto balls, and onto polyhedra that defeat the tuned solvers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from blythdsl.objects.context import Context, Declined
from blythdsl.sets import Ball, Empty, ForwardProblem, Piece, Single, Solution, Tilt, View
from blythdsl_projections.convex.general import cvxpy_polished
from blythdsl_projections.convex.interior import with_curvatures, with_differences
from blythdsl_projections.convex.members import touching_point
from blythdsl_projections.convex.programs import GAP, LeastEntropy, Optimum
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.convex.shapes import polyhedral_part, shape_of
from blythdsl_projections.solvers.projection import solve_piece


def by_interior_point(context: Context, problem: ForwardProblem) -> Solution | Declined:
    return _projected(context, problem, with_curvatures)


def by_cvxpy(context: Context, problem: ForwardProblem) -> Solution | Declined:
    return _projected(context, problem, cvxpy_polished)


def by_differences(context: Context, problem: ForwardProblem) -> Solution | Declined:
    return _projected(context, problem, with_differences)


def _projected(
    context: Context,
    problem: ForwardProblem,
    solver: Callable[[Context, LeastEntropy], Optimum | Declined],
) -> Solution | Declined:
    piece = problem.piece
    if views := piece.of(View):
        return Declined(f"{views[0].origin} is neither linear nor a ball")
    shape = shape_of(piece)
    flat = _without_balls(context, piece) if piece.of(Ball) else None
    faces = flat.faces if flat else ()
    base = Tilt.open_rows(piece, faces, flat.probs) if flat else piece.base
    # A zero that a row forces needs a proof among the faces, so only the box is tightened.
    region = shape.region.within(base > 0).tightened(by_rows=False)
    if region.box_is_empty or (region.is_point and region.residual(region.lower) > 1e-12):
        raise Empty
    shape = shape.around(region, flat.probs) if flat else replace(shape, region=region)
    optimum = solver(context, LeastEntropy(shape.region, Region.point(piece.base)))
    if isinstance(optimum, Declined):
        return optimum
    is_strained = optimum.error > GAP / 10
    if is_strained and (point := touching_point(context, shape.region)) is not None:
        only = Single(piece.of(Ball)[0].origin, "self", point)
        return Solution(point, error=1e-12, tangent=piece.having([*piece.constraints, only]))
    return replace(shape.solution(optimum, 0), faces=faces)


def _without_balls(context: Context, piece: Piece) -> Solution:
    """The projection onto the other constraints, its faces numbered as in the whole piece."""
    places = np.flatnonzero([not isinstance(each, Ball) for each in piece.constraints])
    found = solve_piece(context, polyhedral_part(piece)).answer
    faces = ({int(places[index]): row for index, row in face.items()} for face in found.faces)
    return replace(found, faces=tuple(faces))
