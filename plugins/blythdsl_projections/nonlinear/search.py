"""The optimum under views that are not linear, and whether it is proved to be the best.

`project`, `reverse_project`, `reconcile` and `bounds` differ only in the `Objective`. An optimum is
proved in one of three ways: the views are slack; a descent ends where each view that binds leaves
a convex set; or branch and bound over `relaxations` closes the gap. Otherwise it is the best of
several descents, and is called local.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import TOLERANCE, Empty, Piece, Quantile
from blythdsl_projections.nonlinear.branch_and_bound import TIE, Node, branch_and_bound
from blythdsl_projections.nonlinear.descent import Descent
from blythdsl_projections.nonlinear.objective import Candidate, Objective, Solver, T
from blythdsl_projections.nonlinear.relaxations import MET, Relaxation

_MOST_NODES = 1500
# If some view has no relaxation the gap cannot close, but a few nodes may show the set empty.
_FEW_NODES = 24
# From a relaxed optimum that misses the views by less, a descent takes a step or two.
_NEARLY_MET = 1e-6

# The value at which each quantile is held, by its piece and its term.
Pins = dict[tuple[int, Quantile], float]


@dataclass(frozen=True, eq=False)
class _Relaxed(Node, Generic[T]):
    """`optimum` is over the relaxations, or if `is_inherited` over a parent's wider ones.

    `slope` is how fast the cost has lately risen as the miss fell.
    """

    relaxations: Sequence[Relaxation]
    optimum: Candidate[T]
    slope: float = 1.0
    is_inherited: bool = False


class Search(Generic[T]):
    """With `any_member`, it stops at the first member that it finds."""

    def __init__(
        self, objective: Objective[T], pieces: Sequence[Piece], *, any_member: bool = False
    ) -> None:
        self._objective, self._any_member = objective, any_member
        self._whole = [Relaxation.of(piece) for piece in pieces]
        self._quantiles = [(i, q) for i, each in enumerate(self._whole) for q in each.quantiles]
        self._found: dict[Candidate[T], Pins] = {}
        self._solve = Solver(objective)
        self._nodes_seen = 0
        # The least bound among the nodes that could be neither split nor beaten.
        self._left_open = math.inf

    def best(self) -> Candidate[T]:
        """Raises `Empty` if it is proved that there are no members."""
        objective = self._objective
        free = objective.solve([each.without_views() for each in self._whole], None, None)
        if _miss(self._whole, free) <= MET:
            return free
        will_branch = objective.is_cheap or all(each.is_simple for each in self._whole)
        root = self._root(free) if will_branch else None
        if objective.is_cheap or not will_branch:
            start = objective.start(free.points)
            self._descend(start, self._pins_at(start) if will_branch else {})
        floor = -math.inf
        if not self._is_done(floor) and (will_branch or not self._found):
            floor = branch_and_bound(root or self._root(free), self._children, self._is_over)
            floor = min(floor, self._left_open)
        if not self._is_done(floor):
            self._restart(free.points)
            self._walk()
        if not self._found:
            raise Empty if floor == math.inf else objective.unsettled()
        best = self._incumbent
        if self._is_convex_at(best):
            return best
        if not self._is_beaten(floor):
            return replace(best, is_global=False)
        return replace(best, cost_error=best.cost_error + max(best.cost - floor, 0.0))

    def _root(self, near: Candidate[T]) -> _Relaxed[T]:
        """The widest relaxation. Raises `Empty` if even that has no members."""
        free = _Relaxed(near.cost, _miss(self._whole, near), self._whole, near)
        if (root := self._relaxed(self._whole, free)) is None:
            raise Empty
        return root

    @property
    def _incumbent(self) -> Candidate[T]:
        return min(self._found, key=lambda each: each.cost)

    @property
    def _least(self) -> float:
        return self._incumbent.cost if self._found else math.inf

    def _is_beaten(self, bound: float) -> bool:
        return bound + self._objective.gap * max(1.0, bound) >= self._least

    def _is_convex_at(self, found: Candidate[T]) -> bool:
        """Then the tangents that bind hold the whole set, so their optimum is the set's."""
        return (
            bool(found.tangents)
            and not self._quantiles
            and all(
                each.is_convex_at(multipliers, is_regular=found.is_regular)
                for each, multipliers in zip(self._whole, found.multipliers, strict=True)
            )
        )

    def _pins_at(self, points: Floats) -> Pins:
        return {(i, part): float(Quantile.value(part, points[i])) for i, part in self._quantiles}

    def _descend(self, start: Floats, pins: Pins) -> None:
        """Look for a local optimum, with some quantiles held at their pins."""
        with np.errstate(all="ignore"):
            if not all(map(Relaxation.is_defined_at, self._whole, start)):
                return
            pieces = [
                each.pinned({part: at for (i, part), at in pins.items() if i == side})
                for side, each in enumerate(self._whole)
            ]
            found = Descent(self._solve, pieces, [] if pins else [*self._found]).run(start)
        if found and _miss(self._whole, found) <= TOLERANCE:
            self._found[found] = pins

    def _is_over(self, floor: float) -> bool:
        most = _MOST_NODES if all(each.closes_in for each in self._whole) else _FEW_NODES
        return self._is_done(floor) or self._nodes_seen + 1 >= most or self._solve.is_spent

    def _is_done(self, floor: float) -> bool:
        return bool(self._found) and (
            self._any_member or self._is_beaten(floor) or self._is_convex_at(self._incumbent)
        )

    def _children(self, node: _Relaxed[T]) -> list[_Relaxed[T]]:
        self._nodes_seen += 1
        objective, points = self._objective, node.optimum.points
        pins = {
            (i, part): float(np.clip(at, *node.relaxations[i].intervals[part]))
            for (i, part), at in self._pins_at(points).items()
        }
        if node.miss <= MET and not objective.needs_tangents:
            # What the miss saves in cost is estimated from the last split, with a margin.
            self._found[replace(node.optimum, cost_error=4 * node.slope * node.miss)] = pins
            return []
        narrower = next(self._refinements(node), [])
        if not narrower or self._is_worth_a_descent(node):
            self._descend(points, pins)
        if not narrower and not self._is_beaten(node.bound):
            self._left_open = min(self._left_open, node.bound)
        return [child for each in narrower if (child := self._relaxed(each, node))]

    def _is_worth_a_descent(self, node: _Relaxed[T]) -> bool:
        """Cheap ones go from the 4th, 8th, 16th node and so on; others only to finish a node."""
        if self._objective.is_cheap:
            return self._nodes_seen > 3 and self._nodes_seen.bit_count() == 1
        could_gain = node.bound + 4 * node.slope * _NEARLY_MET < self._least
        return self._objective.needs_tangents and node.miss <= _NEARLY_MET and could_gain

    def _refinements(self, node: _Relaxed[T]) -> Iterator[list[list[Relaxation]]]:
        """The ways to narrow one piece's relaxation, from the piece that is missed by most."""
        sides, points = list(node.relaxations), node.optimum.points
        for i in sorted(range(len(sides)), key=lambda i: -sides[i].miss(points[i])):
            # A cut through an inherited optimum is the one that has just defeated the solver.
            parts = [] if node.is_inherited else sides[i].cut(points[i])
            if parts := parts or sides[i].split(points[i], self._objective.least_share):
                yield [[*sides[:i], part, *sides[i + 1 :]] for part in parts]

    def _relaxed(self, sides: Sequence[Relaxation], parent: _Relaxed[T]) -> _Relaxed[T] | None:
        try:
            found = self._solve([each.polyhedron() for each in sides], parent.optimum)
        except Empty:
            return None
        except Unverified:
            return replace(parent, relaxations=sides, is_inherited=True)
        miss = _miss(sides, found)
        slope = (found.cost - parent.bound) / (parent.miss - miss) if miss < parent.miss else 1.0
        return _Relaxed(found.cost, miss, sides, found, max(slope, 1.0))

    def _restart(self, free: Floats) -> None:
        best = self._incumbent.points if self._found else free
        for start in self._objective.restarts(free, best):
            self._descend(start, self._pins_at(best) if self._nodes_seen else {})
            if self._any_member and self._found:
                return

    def _walk(self) -> None:
        """Move each pinned quantile along its column for as long as that lowers the cost."""
        self._solve = Solver(self._objective)
        before = math.inf
        while self._least < before - self._objective.gap:
            before = self._least
            for key, stride in itertools.product(self._found[self._incumbent], (1, -1)):
                while self._improves(key, stride):
                    stride *= 2

    def _improves(self, key: tuple[int, Quantile], stride: int) -> bool:
        best = self._incumbent
        pins, distinct = self._found[best], key[1].distinct
        if not 0 <= (rank := int(np.searchsorted(distinct, pins[key])) + stride) < len(distinct):
            return False
        self._descend(best.points, pins | {key: float(distinct[rank])})
        return self._least < best.cost - TIE


def _miss(sides: Sequence[Relaxation], found: Candidate[T]) -> float:
    return max(map(Relaxation.miss, sides, found.points))
