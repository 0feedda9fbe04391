"""The figures of a projection: its divergence, effective size, multipliers and status."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.objects import Evidence
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl.sets import Linear, Piece, Reweighting, Solution
from blythdsl.tables import read_only
from blythdsl_projections.explain.multipliers import multipliers
from blythdsl_projections.solvers.together import Groups, Together

_FIELDS = ("kl", "ess", "multipliers", "residual", "gap", "status", "optimum", "backend")


def optimum_evidence(*, is_local: bool) -> Evidence:
    return Evidence.SEARCHED if is_local else Evidence.COMPUTED


def optimal_value(value: float, error: float, method: str, *, is_local: bool) -> Estimate:
    """A local optimum says so, wherever its value is shown."""
    method = f"{method}, a local optimum" if is_local else method
    return Estimate(value, error, method, evidence=optimum_evidence(is_local=is_local))


def with_targets_rounded(piece: Piece, solution: Solution) -> Solution:
    """The errors that come of holding each target, like the cells, in a double.

    A multiplier is the divergence's slope in its target. Moving a target by d moves the log of a
    probability by d times the row's distance from the mean, over the variance. That is worth a
    pass over the rows only where a line far from 0 could not be centred.
    """
    blur = error = 0.0
    for index, line in (solution.tangent or piece).indexed(Linear):
        slope = float(np.abs(solution.multipliers.get(index, 0.0)).sum())
        mass = 1.0 if line.per is None else float(line.per @ solution.probs)
        moved = EPSILON * abs(line.anchor) * mass
        blur += slope * moved
        if line.is_far and (slope or line.low == line.high):
            gaps = line.values - line.anchor * (1.0 if line.per is None else line.per)
            if variance := float(solution.probs @ gaps**2):
                error += moved * (slope + float(np.abs(gaps[solution.probs > 0]).max()) / variance)
    blur, error = (each if each < np.inf else 0.0 for each in (blur, error))
    return replace(solution, blur=solution.blur + blur, error=solution.error + error)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Reweighting):
    """The reweighted table, with what was asked and what it cost.

    `place` is that of the piece in its union. `grouped` is the problem that was solved, and its
    answer, if rows move together.
    """

    row_weights: Floats | None = field(init=False)
    piece: Piece
    solution: Solution
    backend: str
    place: int = 0
    grouped: tuple[Together, Solution] | None = None

    @property
    def groups(self) -> Groups | None:
        return self.grouped[0].groups if self.grouped else None

    @property
    def kind(self) -> str:
        return "projection"

    @cached_property
    def probs(self) -> Floats:
        return read_only(self.solution.probs)

    @property
    def kl(self) -> Estimate:
        is_local = self.optimum == "local"
        return optimal_value(
            self.solution.kl, self.solution.kl_error, self.backend, is_local=is_local
        )

    @property
    def evidence(self) -> Evidence:
        return optimum_evidence(is_local=self.optimum == "local")

    @cached_property
    def multipliers_by_line(self) -> list[Floats]:
        return multipliers(self.piece, self.solution, self.grouped, reverse=self.reverse)

    @cached_property
    def multipliers(self) -> Estimate:
        values, errors = np.hstack([np.empty((2, 0)), *self.multipliers_by_line])
        reason = (
            "" if np.isfinite(values).all() else "a target is at the edge of what is attainable"
        )
        return Estimate(values, errors, self.backend, reason)

    @property
    def method(self) -> str:
        return self.backend

    @property
    def residual(self) -> float:
        return self.solution.residual

    @property
    def gap(self) -> float:
        return self.solution.gap

    @property
    def status(self) -> str:
        zeros = (self.solution.probs == 0) & (self.piece.base > 0)
        high = self.piece.box()[1]
        # A probability too small for a float is not one that the set forces to 0.
        forced = self.solution.faces or self.reverse or (high is not None and high.min() == 0)
        is_polyhedron = self.piece.is_polyhedron
        return "boundary" if zeros.any() and (forced or not is_polyhedron) else "interior"

    @property
    def optimum(self) -> str:
        return self.solution.optimum

    @property
    def ratios(self) -> Floats:
        """Each row's probability over the base's, where that is positive."""
        live = self.base.probs > 0
        return np.asarray(self.solution.probs[live] / self.base.probs[live])

    def field_names(self) -> Sequence[str]:
        return tuple(dict.fromkeys((*super().field_names(), *_FIELDS)))

    def exported(self, context: Context) -> Mapping[str, Any]:
        return {**super().exported(context), **{name: getattr(self, name) for name in _FIELDS}}
