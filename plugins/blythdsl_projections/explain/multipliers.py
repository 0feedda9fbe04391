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
    Constraint,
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
    piece: Piece, solution: Solution, grouped: tuple[Together, Solution] | None, *, reverse: bool
) -> list[Floats]:
    """For each constraint as written, a row of multipliers above a row of their errors."""
    solved = solution.tangent or piece
    found = _restated(solved, solution)
    results, by_scale = [], np.zeros(2)
    for index, written in piece.as_written():
        constraint = (found.tangent or solved).constraints[index]
        if isinstance(constraint, Margin):
            slopes, typical = _of_margin(constraint, found, index), 1.0
        elif isinstance(constraint, RowBound):
            whole, answer, place = solved, solution, index
            if grouped:
                together, answer = grouped
                whole, place = answer.tangent or together.piece, together.places[index][0]
            bound = cast(RowBound, whole.constraints[place])
            pressures = _pressures(whole, answer, bound, reverse)
            slopes = np.array([np.sum(pressures * bound.unit)])
            typical = 1 / max(float(np.asarray(constraint.limit, float).max()), 1e-300)
        elif isinstance(constraint, Linear):
            slopes = np.array([_of_linear(constraint, found, index)])
            typical = 1 / read(constraint, found.probs).scale
        else:
            slopes, typical = np.asarray(found.multipliers.get(index, [0.0]), float), 1.0
        errors = np.where(np.isfinite(slopes), 4 * found.error * (np.abs(slopes) + typical), 0.0)
        factor = constraint.factor if isinstance(constraint, Linear | Margin | Ball) else 1
        results.append(own := np.array([slopes, errors * (slopes != 0)]) / float(factor))
        if not (piece.total_by and slopes.any()) or written.degree == 0:
            continue
        if isinstance(constraint, RowBound):
            by_scale += pressures @ answer.probs, own[1, 0] / typical
        else:
            reached = np.atleast_1d(written_units(written, read(written, found.probs).value))
            sizes = reached[reached != 0] * (written.degree or math.nan)
            by_scale += own[0, reached != 0] @ sizes, own[1, reached != 0] @ np.abs(sizes)
    return results if abs(by_scale[0]) <= by_scale[1] else _with_total(piece, results, by_scale)


def written_units(constraint: Constraint, value: Any) -> Any:
    if isinstance(constraint, Linear | Ball):
        return float(constraint.factor) * value + float(constraint.offset)
    if isinstance(constraint, View):
        return value + float(constraint.offset)
    return float(constraint.factor) * value if isinstance(constraint, Margin) else value


def _with_total(piece: Piece, held: list[Floats], by_scale: Floats) -> list[Floats]:
    """A target that sets the total weight also moves every share that is written as a count.

    Scaling the total and all such targets alike changes nothing. So at fixed targets,
    d kl / d log total is minus `by_scale`, the sum of each of them times its multiplier.
    """
    rates, results = piece.total_rates(), []
    for (_, line), own in zip(piece.as_written(), held, strict=True):
        moves = np.array([rates.get((line.origin, line.text, k), 0.0) for k in range(own.shape[1])])
        if isinstance(line, Margin) and line.low == line.high and not line.degree:
            moves -= line.ends[0] @ moves
        more = np.array([-by_scale[0] * moves, by_scale[1] * np.abs(moves)]) / piece.total
        results.append(own + np.where(moves != 0, more, 0.0))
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


def _pressures(piece: Piece, solution: Solution, bound: RowBound, reverse: bool) -> Floats:
    """For each row, d kl / d its bound on the probability."""
    probs = solution.probs
    held, live = at_bound(bound, probs), probs > 0
    found = np.zeros(len(probs))
    if not (held & live).any():
        return found
    scores = Tilt.of(piece, solution.multipliers).scores(slice(None), len(probs))
    for index, ball in piece.indexed(Ball):
        if price := float(np.sum(solution.multipliers.get(index, 0))):
            slope = ball.half_space(solution.witnesses.get(index, probs))[0]
            scores += price / ball.excess_per_radius * slope
    ratios = piece.base[live] / probs[live]
    pressure = -(ratios if reverse else np.log(ratios)) - scores[live]
    free = ~np.any([at_bound(each, probs) for each in piece.of(RowBound)], axis=0)[live]
    level = (
        np.median(pressure[free])
        if free.any()
        else pressure.max()
        if bound.side == "upper"
        else pressure.min()
    )
    found[live] = (np.minimum if bound.side == "upper" else np.maximum)(pressure - level, 0)
    return np.where(held, found, 0.0)
