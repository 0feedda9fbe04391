"""d kl / d target, in the units in which each line was written."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import (
    Ball,
    Linear,
    LinearSystem,
    Margin,
    Piece,
    Quantile,
    RowBound,
    Solution,
    Tilt,
    View,
    read,
)
from blythdsl_projections.solvers.together import Together


def multipliers(
    piece: Piece, solution: Solution, grouped: tuple[Together, Solution] | None = None
) -> list[Floats]:
    """For each constraint as written, a row of multipliers above a row of their errors."""
    solved = solution.tangent or piece
    found = _restated(solved, solution)
    results = []
    for index, _ in piece.as_written():
        constraint = (found.tangent or solved).constraints[index]
        if isinstance(constraint, Margin):
            slopes, typical = _of_margin(constraint, found, index), 1.0
        elif isinstance(constraint, RowBound):
            whole, answer, place = solved, solution, index
            if grouped:
                together, answer = grouped
                whole, place = answer.tangent or together.piece, together.places[index][0]
            slopes = np.array([_of_bound(whole, answer, cast(RowBound, whole.constraints[place]))])
            typical = 1 / max(float(np.asarray(constraint.limit, float).max()), 1e-300)
        elif isinstance(constraint, Linear):
            slopes = np.array([_of_linear(constraint, found, index)])
            typical = 1 / read(constraint, found.probs).scale
        else:
            slopes, typical = np.asarray(found.multipliers.get(index, [0.0]), float), 1.0
        errors = np.where(np.isfinite(slopes), 4 * found.error * (np.abs(slopes) + typical), 0.0)
        factor = constraint.factor if isinstance(constraint, Linear | Margin | Ball) else 1
        results.append(np.array([slopes, errors * (slopes != 0)]) / float(factor))
    return results


def _is_stepped(view: View | None) -> bool:
    """A quantile moves in jumps, so a small change in its target changes nothing."""
    return view is not None and all(type(term) is Quantile for term in view.statistic.terms)


def _restated(piece: Piece, solution: Solution) -> Solution:
    """A view that was made linear leans on the lines that fix its lower moments.

    Moving one of their targets moves the view too. The same tilt, written in the view's own
    tangent, shares the effect out rightly.
    """
    views = {i: c.view for i, c in piece.indexed(Linear) if c.view and not _is_stepped(c.view)}
    try:
        tangents = {index: view.tangent(solution.probs) for index, view in views.items()}
    except Unverified:
        return solution
    if not tangents:
        return solution
    restated = piece.having([tangents.get(i, each) for i, each in enumerate(piece.constraints)])
    used = {index for index, slopes in solution.multipliers.items() if np.any(slopes)}
    used |= {
        index
        for index, line in enumerate(restated.constraints)
        if isinstance(line, Linear | Margin) and line.low == line.high
    }
    system, live = LinearSystem(restated, only=used), solution.probs > 0
    scores = Tilt.of(piece, solution.multipliers).scores(slice(None), len(live))
    matrix = np.column_stack([system.rows.T[live], np.ones(live.sum())])
    slopes = np.linalg.lstsq(matrix, scores[live])[0][:-1]
    found = {**solution.multipliers, **system.by_constraint(-slopes)}
    return replace(solution, multipliers=found, tangent=restated, error=max(solution.error, 1e-11))


def _of_linear(linear: Linear, solution: Solution, index: int) -> float:
    if _is_stepped(linear.view):
        return 0.0
    for face in solution.faces:
        if push := float(np.sum(face.get(index, 0))):
            return push * math.inf
    mass = 1.0 if linear.per is None else float(linear.per @ solution.probs)
    return float(np.sum(solution.multipliers.get(index, 0))) * mass


def _of_margin(margin: Margin, solution: Solution, index: int) -> Floats:
    slopes = np.array(solution.multipliers.get(index, np.zeros(len(margin.labels))), float)
    shares = np.array(margin.low, float)
    if is_exact := margin.low == margin.high:
        # Shares can only move together, so only differences count. Centre them.
        slopes -= shares @ slopes
    for face in reversed(solution.faces):
        push = np.asarray(face.get(index, np.zeros(len(slopes))))
        if is_exact:
            push = push - push[np.argmax(shares)]
        edge = np.abs(push) > 1e-9
        slopes[edge] = push[edge] * math.inf
    return slopes


def at_bound(bound: RowBound, probs: Floats) -> Any:
    return np.abs(probs - bound.probs()) <= 1e-9 * probs


def _of_bound(piece: Piece, solution: Solution, bound: RowBound) -> float:
    """What the rows at the bound would gain by moving with it."""
    probs = solution.probs
    held, live = at_bound(bound, probs), probs > 0
    if not (held & live).any():
        return 0.0
    scores = Tilt.of(piece, solution.multipliers).scores(slice(None), len(probs))
    pressure = np.log(probs[live] / piece.base[live]) - scores[live]
    free = ~np.any([at_bound(each, probs) for each in piece.of(RowBound)], axis=0)[live]
    level = (
        np.median(pressure[free])
        if free.any()
        else pressure.max()
        if bound.side == "upper"
        else pressure.min()
    )
    own = (np.minimum if bound.side == "upper" else np.maximum)(pressure - level, 0)
    return float(own @ (np.broadcast_to(bound.unit, len(probs)) * held)[live])
