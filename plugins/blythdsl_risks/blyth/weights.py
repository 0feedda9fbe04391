"""The first check's demands on the weights: that they lie in [0, 1] and tend to 1."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from blythdsl.analysis import Along, Box, Finding, enclose, leading_term
from blythdsl.decisions import Prior, Weighting
from blythdsl.errors import ProgramError
from blythdsl.formula import ONE, Formula, apply, compare, substitute, var
from blythdsl.objects import Points, Product
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.blyth.points import decide_where_mass, joined, prior_points

# A weight may pass 0, 1 or the next weight by this much, since its formula is rounded.
_ROUNDING = 1e-12
# Indices that stand for the limit. The square of the last is still a float.
_REMOTE = np.array([1e12, 1e30, 1e75, 1e150])
_LAST = float(_REMOTE[-1])
# A weight this near 1 has arrived, to the last digits of a float.
_ARRIVED = 1e-14
# With no series, a weight has stalled if it keeps this share of its deficit over 120 decades.
_STALLED = 0.5
# A limit on effort: the series in the index is derived at the worst points, so many of them.
_DERIVED = 4


@dataclass(frozen=True, eq=False)
class ProbedWeights:
    """The weights at some parameter values with mass, a row for each. These can only refute."""

    prior: Prior
    weights: Weighting
    at: Points
    table: Floats
    _decided: dict[tuple[float, float], Finding] = field(default_factory=dict)

    @classmethod
    def of(cls, prior: Prior, weights: Weighting) -> ProbedWeights:
        """Where bounds leave nothing to refute, the features of the first weight are enough."""
        found = cls._at(prior, weights, prior_points(prior, [weights.at(0)], 6))
        if len(weights) == 1 or (found._all_within(0, 1) and found.table.any(axis=1).all()):
            return found
        return cls._at(prior, weights, prior_points(prior, weights.each(), 6))

    @classmethod
    def _at(cls, prior: Prior, weights: Weighting, at: Points) -> ProbedWeights:
        indices = {name: values[:, None] for name, values in weights.values.items()}
        table = numbers(weights.formula, {**at, **indices, "": np.zeros((len(weights), 1))})
        return cls(prior, weights, at, table)

    def outside(self, low: float, high: float) -> str | None:
        """A weight that leaves a range, in words."""
        found = self._within(low, high) if not self._outliers(low, high).any() else None
        probed = self
        if found and found.counterexample is not None:
            probed = self._at(self.prior, self.weights, _completed(found.counterexample, self.at))
        wrong = probed._outliers(low, high)
        if not wrong.any():
            return None
        row = int(wrong.any(axis=1).argmax())
        column = probed.at.plainest(wrong[row])
        value = probed.table[row, column]
        return (
            f"`{self.weights.name}` is {'undefined' if np.isnan(value) else f'{value:.6g}'} at "
            f"{probed.at.text(column)}, {self.weights.values.text(row)}"
        )

    def lies_within(self, low: float, high: float) -> bool:
        """Whether every weight is proved to."""
        return self._within(low, high).proved

    def _outliers(self, low: float, high: float) -> Any:
        return ~((low - _ROUNDING <= self.table) & (self.table <= high + _ROUNDING))

    def _within(self, low: float, high: float) -> Finding:
        if (low, high) not in self._decided:
            each = () if self._all_within(low, high) else self.weights.each()
            self._decided[low, high] = self._all(_between(w, low, high) for w in each)
        return self._decided[low, high]

    def _all_within(self, low: float, high: float) -> bool:
        """Whether one bound shows it for every index at once."""
        claim = _between(self.weights.formula, low, high)
        return bool(self._boxes) and all(enclose(claim, box).is_true for box in self._boxes)

    @cached_property
    def _boxes(self) -> list[Box]:
        """For each component, its parameters and the indices; none if an index is a label."""
        values = self.weights.values
        if any(column.dtype == object for column in values.values()):
            return []
        indices = {name: (column.min(), column.max()) for name, column in values.items()}
        return [{**Product(part.domains).exact_box(), **indices} for part in self.prior.components]

    def _all(self, claims: Iterable[Formula]) -> Finding:
        findings = (decide_where_mass(claim, self.prior) for claim in claims)
        return next((found for found in findings if not found.proved), Finding(proved=True))

    def rises(self, order: Any) -> bool | None:
        """Whether each weight is at least the one before; None if that is left open."""
        if (np.diff(self.table[order], axis=0) < -_ROUNDING).any():
            return False
        ((index, values),) = self.weights.values.items()
        sign = 1 if values[order[-1]] > values[order[0]] else -1
        formula = self.weights.formula
        if all(Along(var(index), box).is_monotone(formula, sign) for box in self._boxes):
            return True
        each = self.weights.each()
        found = self._all(
            compare("le", each[early], each[late] + _ROUNDING) for early, late in pairwise(order)
        )
        return found.proved or (False if found.counterexample else None)


def _between(weight: Formula, low: float, high: float) -> Formula:
    below = compare("le", weight, high + _ROUNDING) if high < math.inf else ONE
    return apply("and", compare("ge", weight, low - _ROUNDING), below)


def _completed(point: Mapping[str, float], like: Points) -> Points:
    """One point, which takes the coordinates that it lacks from the first of some others."""
    return Points(
        {n: np.array([point[n]]) if n in point else values[:1] for n, values in like.items()}
    )


def require_nonnegative(prior: Prior, weights: Weighting) -> None:
    wrong = ProbedWeights.of(prior, weights).outside(0, math.inf)
    if wrong:
        raise ProgramError(f"weights must not be negative or undefined, but {wrong}")


def fading_point(probed: ProbedWeights, limit: float) -> str | None:
    """A parameter value at which the weights do not tend to 1 as the index nears its limit."""
    prior, weights, at = probed.prior, probed.weights, probed.at
    (index,) = weights.values
    final = substitute(weights.formula, {var(index): _LAST if limit == math.inf else 1 / _LAST})
    found = decide_where_mass(compare("le", abs(1 - final), _ROUNDING), prior, _REMOTE[1])
    if found.counterexample:
        # The weights may only be slow there, which their series will tell.
        at = joined([at, _completed(found.counterexample, at)])
    remote = _REMOTE if limit == math.inf else 1 / _REMOTE
    deficits = abs(1 - numbers(weights.formula, {**at, index: remote[:, None]}))
    # Where the largest indices overflow, the last that gave a number stands for them.
    for row in range(1, len(deficits)):
        deficits[row] = np.where(np.isnan(deficits[row]), deficits[row - 1], deficits[row])
    with np.errstate(all="ignore"):
        persistence = np.where(deficits[-2:].max(axis=0) < _ARRIVED, -1, deficits[-1] / deficits[1])
    persistence = np.nan_to_num(persistence, nan=1, posinf=1)
    among = persistence >= 0
    for _ in range(min(_DERIVED, among.sum())):
        column = at.plainest(among & (persistence >= persistence[among].max() - 1e-9))
        among[column] = False
        deficit = 1 - substitute(weights.formula, at.constants(column))
        vanishes = _vanishes(deficit, var(index), limit)
        if vanishes is False or (vanishes is None and persistence[column] > _STALLED):
            return at.text(column)
    return None


def _vanishes(formula: Formula, index: Formula, limit: float) -> bool | None:
    """Whether a formula tends to zero, if its series says."""
    found = leading_term(formula, index, limit)
    if isinstance(found, str) or found.coefficient == 0:
        return None
    return found.speed < 0 if found.speed else found.powers < (0, 0, 0)
