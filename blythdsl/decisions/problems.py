"""The problems that the backends for risks solve.

Every problem allows several parameters and observations, and vectors of them. An answer may hold
`inf` or NaN (`undefined`), with the `reason`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from blythdsl.decisions.declarations import Rule
from blythdsl.decisions.settings import Prior, Setting, Weighting
from blythdsl.errors import Unverified
from blythdsl.formula import evaluate_formula, var
from blythdsl.formula.arrays import as_numbers
from blythdsl.measures.totals import check_at
from blythdsl.numerics.arrays import Flags, Floats
from blythdsl.objects.context import Area, Context, Problem
from blythdsl.objects.domains import Domain, Interval
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import Estimate
from blythdsl.objects.points import Points

T = TypeVar("T")


class RiskProblem(Problem[T]):
    area: ClassVar[Area] = "risks"


class Quantities(RiskProblem[Estimate]):
    """A problem whose answer is an array of numbers."""

    def verified(self, context: Context, answer: Estimate) -> Estimate:
        finite = np.isfinite(answer.value)
        if not np.isfinite(np.broadcast_to(answer.error, finite.shape)[finite]).all():
            raise Unverified(f"{answer.method} could not bound its error")
        return answer


@dataclass(frozen=True, eq=False)
class Risks(Quantities):
    """R(theta, rule) at each of N parameter values, which lie in the model's domain."""

    setting: Setting
    rule: Rule
    at: Points

    def verified(self, context: Context, answer: Estimate) -> Estimate:
        if np.shape(answer.value) != (self.at.count,):
            raise Unverified(f"{answer.method} did not give one risk for each parameter value")
        for law in self.setting.model.observations.values():
            check_at(context, law, self.at)
        return super().verified(context, answer)


@dataclass(frozen=True, eq=False)
class BayesActions(RiskProblem[Estimate]):
    """The Bayes action at each of N observations: an array (N, coordinates of the action).

    Labels make it an array of objects. Where no action is best, raise `NoAnswer`.
    """

    setting: Setting
    prior: Prior
    at: Points

    def verified(self, context: Context, answer: Estimate) -> Estimate:
        """That they are actions at all. That they are best is for the method to show."""
        action, cells = self.setting.action, np.asarray(answer.value)
        if cells.shape != (self.at.count, len(action.coordinates)):
            raise Unverified(f"{answer.method} did not give one action for each observation")
        errors = np.broadcast_to(answer.error, cells.shape)
        if not np.isfinite(errors).all():
            raise Unverified(f"{answer.method} could not bound its error")
        legal = _are_actions(action.axis, cells, errors).all(axis=1)
        if action.tie:
            columns = {a.value: c for a, c in zip(action.coordinates, cells.T, strict=True)}
            legal &= evaluate_formula(action.tie.holds(action.coordinates), columns) != 0
        if not legal.all():
            raise Unverified(
                f"at {self.at.text(int(legal.argmin()))}, {answer.method} gave no action "
                f"in {action.tie or action.axis}"
            )
        return answer


def _are_actions(axis: Domain, cells: NDArray[Any], errors: Floats) -> Flags:
    """A real action may pass an end by its error."""
    if isinstance(axis, Interval):
        low, high = axis.bounds()
        numbers = as_numbers(cells)
        return np.isfinite(numbers) & (low <= numbers + errors) & (numbers - errors <= high)
    inside = evaluate_formula(axis.contains(var("a")), {"a": cells})
    return np.broadcast_to(inside != 0, cells.shape)


@dataclass(frozen=True, eq=False)
class IntegratedRisks(Quantities):
    """The rule's risk integrated against the weighted prior, unnormalised, for each weight."""

    setting: Setting
    rule: Rule
    prior: Prior
    weights: Weighting = field(default_factory=Weighting)


@dataclass(frozen=True)
class Judgement:
    """Whether a rule is admissible, by which theorem, and why."""

    verdict: Literal["admissible", "inadmissible", "unknown"]
    theorem: str
    reason: str
    evidence: Evidence = Evidence.PROVED


@dataclass(frozen=True, eq=False)
class Admissibility(RiskProblem[Judgement]):
    """What the theorems say about a rule."""

    setting: Setting
    rule: Rule
