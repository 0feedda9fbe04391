"""The general backend: cvxpy finds an answer, and Newton steps polish it to full accuracy."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Ball, Piece, View, affine
from blythdsl_projections.convex.interior import interior_point, on_its_face, without_curvature
from blythdsl_projections.convex.programs import GAP, RESIDUAL, LeastCost, Optimum, Program
from blythdsl_projections.convex.regions import Multipliers, Region
from blythdsl_projections.convex.shapes import shape_of

SOLVERS: dict[str, dict[str, Any]] = {"CLARABEL": {}, "SCS": {"max_iters": 2000}}
# Past this, a conic solver takes seconds where the interior-point method takes a tenth of one.
MOST_ROWS = 2000
# Where no Newton steps follow, Clarabel goes on until rounding stops it.
_TO_THE_END = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13)


def cvxpy_polished(context: Context, program: Program) -> Optimum | Declined:
    """No solver's status is trusted: an answer stands or falls by its gap after polishing."""
    for ball in program.balls:
        if ball.strictly_convex and ball.divergence.conic is None:
            return Declined(f"`{ball.divergence.name}` has no `conic` form for cvxpy")
    # For such a ball another backend follows, which can also prove a set empty.
    is_first = without_curvature(program.balls) is not None
    if is_first and program.regions[0].size > MOST_ROWS:
        return Declined(f"cvxpy takes a plugin's ball on at most {MOST_ROWS:,} rows")
    answer = None
    for solver in [*SOLVERS][: 1 if is_first else None]:
        rough = cvxpy_answer(program, solver)
        for barrier in (1e-7, 1e-3) if rough else ():
            answer = interior_point(program, rough, barrier)
            if answer.gap <= GAP and answer.residual <= RESIDUAL:
                return on_its_face(program, answer) or answer
    return answer or Declined("cvxpy found no solution")


def cvxpy_answer(program: Program, solver: str) -> Optimum | None:
    """What cvxpy returns, as it stands."""
    import cvxpy as cp

    models = [_CvxpyRegion(cp, region) for region in program.regions]
    if isinstance(program, LeastCost):
        objective = program.costs @ models[0].probs
    else:
        kept = np.flatnonzero(program.regions[0].upper > 0)
        objective = cp.sum(cp.rel_entr(models[0].probs[kept], models[1].probs[kept]))
    _solve(cp, objective, [c for m in models for c in m.constraints], solver, **SOLVERS[solver])
    if any(model.probs.value is None for model in models):
        return None
    points = tuple(np.maximum(model.probs.value, 0.0) for model in models)
    return Optimum(points, tuple(m.multipliers(p) for m, p in zip(models, points, strict=True)))


def conic_member(piece: Piece, costs: Floats | None = None) -> Floats | None:
    """cvxpy's rough optimum over a piece with views, if they are all convex and have conic forms.

    It minimises costs @ p, or else I(p, base).
    """
    views = piece.of(View)
    terms = [part for view in views for part in view.statistic.terms]
    balls = [ball.divergence for ball in piece.of(Ball) if ball.strictly_convex]
    has_forms = all(each.conic for each in terms) and all(each.conic for each in balls)
    if len(piece.base) > MOST_ROWS or not (has_forms and all(view.is_convex for view in views)):
        return None
    import cvxpy as cp

    region = shape_of(piece).region
    model = _CvxpyRegion(cp, region if costs is not None else region.within(piece.base > 0))
    if model.region.is_point:
        return None
    lines, probs = [*model.constraints], model.probs
    for view in views:
        parts, constant = affine(view.statistic.formula)
        value = float(constant) + sum(float(c) * f.value.conic(cp, probs) for f, c in parts.items())
        scale = view.statistic.scale(region.middle())
        ends = (float(view.low), -1), (float(view.high), 1)
        lines += [sign * (value - end) / scale <= 0 for end, sign in ends if np.isfinite(end)]
    kept = np.flatnonzero(piece.base)
    cost = cp.sum(cp.rel_entr(probs[kept], piece.base[kept])) if costs is None else costs @ probs
    _solve(cp, cost, lines, "CLARABEL", **_TO_THE_END)
    if probs.value is None:
        return None
    found: Floats = np.clip(probs.value, model.region.lower, model.region.upper)
    return found / float(found.sum())


def _solve(cp: Any, cost: Any, lines: list[Any], solver: str, **options: Any) -> None:
    """A failure leaves the variables with no values."""
    with warnings.catch_warnings(), np.errstate(all="ignore"), suppress(cp.SolverError):
        warnings.simplefilter("ignore")
        cp.Problem(cp.Minimize(cost), lines).solve(solver=solver, **options)


class _CvxpyRegion:
    def __init__(self, cp: Any, region: Region) -> None:
        self.region = region
        self.rows: list[Any] = []
        self.balls: list[Any] = []
        self.margins: dict[Ball, Any] = {}
        self.constraints: list[Any] = []
        if region.is_point:
            self.probs = cp.Constant(region.lower)
            return
        self.probs = probs = cp.Variable(region.size)
        for row, equal in zip(region.rows, region.equal, strict=True):
            self.rows.append(row @ probs == 0 if equal else row @ probs <= 0)
        self.balls = [self._inside(cp, ball) for ball in region.balls]
        self.constraints += [cp.sum(probs) == 1, probs >= region.lower, *self.rows, *self.balls]
        limited = np.flatnonzero(region.upper < 1)
        if len(limited):
            self.constraints.append(probs[limited] <= region.upper[limited])

    def _inside(self, cp: Any, ball: Ball) -> Any:
        probs, centre = self.probs, ball.centre
        if ball.strictly_convex:
            return ball.divergence.for_cvxpy(cp, probs, centre) <= ball.level
        gain = cp.Variable(len(centre), nonneg=True)
        self.margins[ball] = probs - centre <= gain
        self.constraints.append(self.margins[ball])
        return cp.sum(gain) <= ball.radius

    def multipliers(self, probs: Floats) -> Multipliers:
        if self.region.is_point:
            return self.region.no_multipliers()
        balls = []
        for ball, constraint in zip(self.region.balls, self.balls, strict=True):
            weight = max(_dual(constraint), 1e-300)
            if ball in self.margins:
                balls.append((weight, self.margins[ball].dual_value / weight))
            else:
                balls.append((weight * ball.unit / ball.divergence.power, probs))
        return Multipliers(np.array([_dual(row) for row in self.rows]), tuple(balls))


def _dual(constraint: Any) -> float:
    return float(np.ravel(constraint.dual_value)[0])
