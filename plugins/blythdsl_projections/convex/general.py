"""The general backend: cvxpy finds an answer, and Newton steps polish it to full accuracy."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Ball
from blythdsl_projections.convex.interior import interior_point, on_its_face, without_curvature
from blythdsl_projections.convex.programs import GAP, RESIDUAL, LeastCost, Optimum, Program
from blythdsl_projections.convex.regions import Multipliers, Region

SOLVERS: dict[str, dict[str, Any]] = {"CLARABEL": {}, "SCS": {"max_iters": 2000}}
# Past this, a conic solver takes seconds where the interior-point method takes a tenth of one.
MOST_ROWS = 2000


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
    problem = cp.Problem(cp.Minimize(objective), [c for m in models for c in m.constraints])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            problem.solve(solver=solver, **SOLVERS[solver])
        except cp.SolverError:
            return None
    if any(model.probs.value is None for model in models):
        return None
    points = tuple(np.maximum(model.probs.value, 0.0) for model in models)
    return Optimum(points, tuple(m.multipliers(p) for m, p in zip(models, points, strict=True)))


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
