"""The least points of a batch of posterior losses, and why there may be none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.objects import Points
from blythdsl.objects.numbers import Floats

# Two whole actions tie only if the doubt about the least point is below this share of a step.
NARROW = 1e-6


class SearchStatus(IntEnum):
    """Whether a best action was found, and if not, which of the reasons below holds."""

    FOUND = 0
    IMPOSSIBLE = 1
    INFINITE = 2
    UNBOUNDED = 3
    UNATTAINED = 4
    INDIFFERENT = 5
    UNSURE = 6


_WHY = {
    SearchStatus.IMPOSSIBLE: "no parameter value that the prior allows can give that observation",
    SearchStatus.INFINITE: "every action has an infinite posterior loss, "
    "so there is no finite minimiser",
    SearchStatus.UNBOUNDED: "the loss can be negative and is not absolutely integrable, "
    "so there is no finite minimiser",
    SearchStatus.UNATTAINED: "the posterior loss keeps falling towards an end of the actions, "
    "so there is no finite minimiser among them",
    SearchStatus.INDIFFERENT: "every action has the same posterior loss",
}
_HINTS = {
    SearchStatus.INFINITE: "the posterior is improper there, "
    "or its tails are too heavy for this loss",
    SearchStatus.UNATTAINED: "if that end is a number, include it, as `a in [0, 1]` does",
    SearchStatus.INDIFFERENT: "forgive small misses, as in `abs(a - theta) > 0.01`",
}


def no_action(status: SearchStatus, at: Points, row: int, detail: str = "") -> NoAnswer:
    """The error of every method that finds no best action. `detail` replaces the usual reason."""
    place = at.text(row)
    if status is SearchStatus.UNSURE:
        why = detail or "the search did not settle"
        return Unverified(f"the Bayes action at {place} could not be verified: {why}")
    why = detail or _WHY[status]
    return NoAnswer(f"there is no Bayes action at {place}: {why}", hint=_HINTS.get(status))


@dataclass(frozen=True, eq=False)
class Minima:
    """For each item, the best action, or its place in a short list, and how the search ended."""

    at: Floats
    error: Floats
    status: NDArray[np.intp]
    detail: NDArray[np.object_]

    @classmethod
    def found(cls, at: Floats, error: Floats) -> Minima:
        return cls(at, error, np.zeros(len(at), np.intp), np.full(len(at), "", object))

    @classmethod
    def none(cls, count: int, status: SearchStatus) -> Minima:
        best = cls.found(np.full(count, np.nan), np.zeros(count))
        best.status[:] = status
        return best

    @classmethod
    def joined(cls, parts: Sequence[Minima]) -> Minima:
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def _arrays(self) -> Sequence[NDArray[Any]]:
        return self.at, self.error, self.status, self.detail

    def taken(self, items: Any) -> Minima:
        return Minima(*(each[items] for each in self._arrays()))

    def put(self, items: Any, other: Minima) -> None:
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine[items] = theirs

    def refuse(self, chosen: Any, status: SearchStatus, details: Any = None) -> None:
        self.status[chosen] = status
        if details is not None:
            self.detail[chosen] = details[chosen]

    @property
    def actions(self) -> Floats:
        """NaN where there is no best action."""
        return np.where(self.status == SearchStatus.FOUND, self.at, np.nan)

    def raise_any_failure(self, at: Points) -> None:
        """Why one of these observations has no best action. A certain reason goes first."""
        failed = np.flatnonzero(self.status != SearchStatus.FOUND).tolist()
        if failed:
            row = min(failed, key=lambda each: self.status[each] == SearchStatus.UNSURE)
            status = SearchStatus(self.status[row])
            detail = self.detail[row] if status is SearchStatus.UNSURE else ""
            raise no_action(status, at, row, detail)
