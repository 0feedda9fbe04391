"""The projection onto a polyhedron: Newton's method, on the face where the answer lies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Empty, Linear, Multipliers, Piece, Solution
from blythdsl.tables import Codes, looked_up
from blythdsl_projections.solvers.cells import collapsed
from blythdsl_projections.solvers.design import Design
from blythdsl_projections.solvers.dual import EDGE, Infeasible
from blythdsl_projections.solvers.faces import (
    Face,
    face_ahead,
    hidden_face,
    plain_face,
    without_idle_ends,
)
from blythdsl_projections.solvers.long_columns import by_stages
from blythdsl_projections.solvers.nesting import check_nesting
from blythdsl_projections.solvers.newton import LARGE, Newton
from blythdsl_projections.solvers.starts import started

MOST_TARGETS = 6000
# A scaled miss below this passes the verifier with room to spare.
_MET = 3e-11


def nearest(piece: Piece, near: Multipliers | None = None) -> Solution:
    """The projection onto the linear constraints and row bounds. Others are left aside."""
    if (cells := collapsed(piece)) is not None:
        small, codes = cells
        solution = nearest(small, near)
        probs = looked_up(solution.probs / np.where(small.base > 0, small.base, 1), codes)
        probs *= piece.base
        return replace(solution, probs=probs)
    # Views need every digit: a quantile sits on an edge, and a search compares close solutions.
    precise = near is not None or any(linear.view for linear in piece.of(Linear))
    if not precise and (staged := by_stages(piece)):
        return staged
    check_nesting(piece)
    design = Design.of(piece)
    try:
        with np.errstate(all="ignore"):
            solution = _solved(design, design.scaled(near) if near else None, precise)
    except Infeasible as failure:
        raise Empty(design.by_constraint(failure.proof)) from None
    for index, linear in piece.indexed(Linear):
        # The projection has every row that any member has, so no member gives the event a chance.
        if linear.per is not None and linear.per @ solution.probs == 0 and solution.faces:
            raise Empty
        if linear.per is not None and not linear.per @ piece.base:
            raise Empty({index: np.ones(len(linear.rows()))})
    return solution


def _solved(whole: Design, start: Floats | None, precise: bool) -> Solution:
    live, rows = _live(whole)
    faces: list[Face] = []
    try:
        newton = _on_its_face(live, faces, start, precise)
        is_doubtful = newton.progress.loose > _MET
    except Infeasible:
        if not faces or (rescued := _without_faces(live)) is None:
            raise
        newton, faces = rescued, []
    else:
        if faces and is_doubtful and (rescued := _without_faces(live)):
            newton, faces = rescued, []
    for face in faces:
        rows = np.flatnonzero(face.kept) if rows is None else rows[face.kept]
    probs, design = newton.dual.probs, newton.design
    if design.is_boxed:
        probs = np.clip(probs, design.floor, design.cap, out=probs)
    if rows is not None:
        probs, some = np.zeros(whole.rows), probs
        probs[rows] = some
    proofs = tuple(whole.by_constraint(face.proof) for face in faces)
    return Solution(probs, whole.by_constraint(newton.point.slopes), proofs, error=newton.error)


def _on_its_face(design: Design, faces: list[Face], start: Floats | None, precise: bool) -> Newton:
    """Drop the rows that are forced to 0 until none is. Each face is added to `faces`."""
    while True:
        face = plain_face(design)
        if face is None:
            # An answer on a face that stops short of `_MET` would cast doubt on the face.
            newton = started(
                _within_limit(without_idle_ends(design)), start, precise=precise or bool(faces)
            )
            face = _converged(newton)
            if face is None:
                return newton
        faces.append(face)
        design = design.taken(face.kept)


def _within_limit(design: Design) -> Design:
    if design.size > MOST_TARGETS:
        raise Unverified(
            f"this set has {design.size:,} targets; past {MOST_TARGETS:,}, only exact margins "
            "that raking can meet are solved, with a few means beside them",
            hint="if the set is of that kind, raking found no weights: its lines may clash, or "
            "leave some rows none. With fewer labels, the clash is named",
        )
    return design


def _without_faces(design: Design) -> Newton | None:
    """A target within rounding of an edge may still need the rows that the edge leaves out."""
    try:
        newton = started(_within_limit(without_idle_ends(design)), None, precise=True)
        newton.run()
    except Infeasible:
        return None
    return newton if newton.progress.loose <= _MET else None


def _live(design: Design) -> tuple[Design, Codes | None]:
    """Without the rows of weight 0 and those that are capped at 0."""
    floor, cap = design.floor, design.cap
    live = design.base > 0 if cap is None else (design.base > 0) & (cap > 0)
    clash = floor is not None and (floor.sum() > 1 + EDGE or floor[~live].any())
    if cap is not None:
        clash = (
            clash
            or cap @ live < 1 - EDGE
            or (floor is not None and (floor > cap * (1 + EDGE)).any())
        )
    if clash:
        raise Infeasible(np.zeros(design.size))
    return (design, None) if live.all() else (design.taken(live), np.flatnonzero(live))


def _converged(newton: Newton) -> Face | None:
    """Run to the end, unless a face shows first. Towards one, the steps do not shrink."""
    for enough in (1e-8, -1.0):
        newton.run(enough)
        settling = newton.progress.reach < 0.01 and (enough > 0 or newton.design.rows >= LARGE)
        if newton.progress.loose < 1e-6 and not settling:
            face = hidden_face(newton.design, newton.dual.probs, newton.point.means)
            face = face or face_ahead(newton.design, newton.dual.probs, newton.step)
            if face is not None:
                return face
    return None
