"""A decision problem on arrays. A parameter value is a row of places, one for each axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from blythdsl.decisions import Choice
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, evaluate_formula
from blythdsl.objects import Points
from blythdsl.objects.domains import Variable
from blythdsl.objects.numbers import Floats
from blythdsl.search import Axes, peaks
from blythdsl_risks.analysis.losses import LossShape
from blythdsl_risks.analysis.outcomes import OutcomeGrid, ProductRule
from blythdsl_risks.minimax.games.step_functions import stepped, tabulated

AIM = 1e-10
"""The relative gap that the solvers aim for: a hundredth of what the certificate allows."""
MOST_ENTRIES = 24_000_000
_BLOCK_ENTRIES = 1_000_000
# About the relative error of a risk on the nodes. No peak is refined further.
_RISK_ERROR = 4e-12

Risk = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Atoms:
    """A prior with finitely many points."""

    points: Floats
    masses: Floats

    def kept(self, which: NDArray[Any]) -> Atoms:
        return Atoms(self.points[which], self.masses[which] / self.masses[which].sum())

    def active(self, risks: Floats) -> Atoms:
        """Without the atoms that only the barrier kept: those with less mass than shortfall."""
        shortfall = (risks.max() - risks) / (np.abs(risks).max() or 1.0)
        return self.kept((self.masses > shortfall) | (self.masses > 1e-5))


class Strategy(Protocol):
    """A rule on arrays."""

    def risks(self, points: Floats) -> Floats: ...

    @property
    def choices(self) -> tuple[Choice, ...] | None:
        """Its formulas. With none, it is the Bayes rule of the prior."""


R = TypeVar("R", bound=Strategy, covariant=True)


@dataclass(frozen=True, eq=False)
class Solution(Generic[R]):
    """A prior and a rule, with the solver's own bounds."""

    atoms: Atoms
    rule: R
    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return float(np.nan_to_num(float(self.upper) - float(self.lower), nan=np.inf))

    @property
    def closed(self) -> bool:
        return self.gap <= AIM * max(abs(self.lower), abs(self.upper)) < np.inf


S = TypeVar("S", bound=Solution[Strategy])


def closest(solutions: Iterable[S]) -> S:
    return min(solutions, key=lambda each: each.gap)


@dataclass(frozen=True, eq=False)
class Game:
    """`axes` are fine enough to find every peak of a risk; `start` is nature's first grid.

    `walls` holds, for each axis, its ends and the places where the loss has a kink or a jump.
    """

    shape: LossShape
    axes: Axes
    start: Floats
    walls: tuple[Floats, ...]
    observations: tuple[OutcomeGrid, ...]
    _last: list[Any] = field(default_factory=list, init=False)

    @property
    def action(self) -> Variable:
        return self.shape.action

    @cached_property
    def free(self) -> list[int]:
        """The axes along which an atom may move."""
        return [index for index, axis in enumerate(self.axes) if axis.kind == "real"]

    @property
    def continuous(self) -> bool:
        return any(each.continuous for each in self.observations)

    @cached_property
    def _gaps(self) -> list[Floats]:
        """Twice the usual gap about each place of each axis; a wall's twins do not count."""
        padded = (
            np.pad(np.diff(a.places), (3, 2), "reflect") if len(a.places) > 1 else np.ones(5)
            for a in self.axes
        )
        return [2 * np.lib.stride_tricks.sliding_window_view(g, 5).max(axis=1) for g in padded]

    def spacings(self, points: Floats) -> Floats:
        """About the distance over which the model changes, at each point and along each axis."""
        columns = [
            np.interp(points[:, index], axis.places, self._gaps[index])
            if axis.kind != "listed"
            else np.full(len(points), 1e-300)
            for index, axis in enumerate(self.axes)
        ]
        return np.column_stack(columns)

    def apart(self, points: Floats, others: Floats) -> Floats:
        """The distance of each point from each other, in spacings."""
        gaps = np.abs(points[:, None] - others) / self.spacings(points)[:, None]
        return np.asarray(gaps.max(axis=2))

    def nodes(self, points: Floats, cuts: Floats | None = None) -> ProductRule:
        """Nodes that suit these parameter values, and a rule that jumps at `cuts`."""
        if cuts is None and not any(each.kinks for each in self.observations):
            return self._regular_nodes
        return ProductRule.on(self.observations, self.axes.points(points), cuts)

    @cached_property
    def _regular_nodes(self) -> ProductRule:
        return ProductRule.on(self.observations, Points())

    def chances(self, points: Floats, nodes: ProductRule) -> Floats:
        """Those of the nodes. The last are kept, since an iteration asks for them again."""
        if self._last and self._last[0] is points and self._last[1] is nodes:
            return self._last[2]  # type: ignore[no-any-return]
        if len(points) * len(nodes) > MOST_ENTRIES:
            raise Unverified(
                f"{len(points):,} parameter values by {len(nodes):,} outcomes is past the limit "
                f"of {MOST_ENTRIES:,} pairs"
            )
        chances = nodes.chances(self.axes.points(points))
        self._last[:] = points, nodes, chances
        return chances

    def on_pairs(self, formula: Formula, points: Floats, actions: Sequence[NDArray[Any]]) -> Floats:
        """The loss, or a derivative of it: a row for each point, a column for each action."""
        values = {name: column[:, None] for name, column in self.axes.points(points).items()}
        values |= {c.value: a for c, a in zip(self.action.coordinates, actions, strict=True)}
        result = np.asarray(evaluate_formula(formula, values), float)
        if formula is not self.shape.written and np.isnan(result.sum()):
            # The derivative of p * log(p / a) reads 0 / 0 at p = 0: take its limit from inside.
            for axis in (each for each in self.axes if each.labels is None):
                values[axis.name] = values[axis.name] + 1e-15 * (
                    axis.places.mean() - values[axis.name]
                )
            result = np.where(np.isnan(result), evaluate_formula(formula, values), result)
        return np.broadcast_to(result, (len(points), np.shape(actions[0])[-1]))

    def losses(self, points: Floats, actions: Sequence[NDArray[Any]]) -> Floats:
        return self.on_pairs(self.shape.written, points, actions)

    def risks(self, points: Floats, nodes: ProductRule, actions: Sequence[NDArray[Any]]) -> Floats:
        """The risk at each point of the rule that takes these actions at the nodes."""

        def risk(block: Floats) -> Floats:
            return np.asarray(
                weighed(self.chances(block, nodes), self.losses(block, actions)).sum(1)
            )

        return in_blocks(risk, points, len(nodes))

    def formula(self, cells: NDArray[Any], cuts: Floats | None = None) -> Formula:
        """A value for each outcome, or for each stretch between `cuts`, in the observations."""
        names = [each.name for each in self.observations]
        if cuts is not None:
            return stepped(names[0], cuts, cells)
        return tabulated(names, [each.grid for each in self.observations], cells)

    def peaks(self, risk: Risk, floor: float, hints: Floats | None = None) -> tuple[Floats, Floats]:
        """The local maxima of a risk and its values there, exact for those that reach `floor`."""

        def surface(points: Floats) -> tuple[Floats, Floats]:
            return risk(points), np.full(len(points), _RISK_ERROR * abs(floor))

        return peaks(surface, self.axes, floor, self.walls, hints)


def in_blocks(function: Risk, points: Floats, outcomes: int) -> Floats:
    """A function of many points, taken a few at a time to keep its tables small."""
    count = min(-(-len(points) * outcomes // _BLOCK_ENTRIES), len(points))
    blocks = np.array_split(points, count) if count > 1 else [points]
    return np.concatenate([function(block) for block in blocks])


def weighed(chances: Floats, values: Floats) -> Floats:
    """Their product, in which an outcome that cannot happen counts for nothing."""
    product = chances * values
    return product if np.isfinite(product.sum()) else np.where(chances > 0, product, 0.0)
