"""A local optimum under views that are not linear: solve with their tangents, and repeat.

A fixed point of that map meets the Karush-Kuhn-Tucker conditions. Far from one, each step is cut
until it lowers an exact penalty function, so the steps cannot cycle. Near one the map
converges only linearly, and Anderson's extrapolation speeds it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import TOLERANCE, Empty, Linear, Piece, View, read
from blythdsl_projections.nonlinear.objective import Candidate, Solver, T

_ROUNDS = 150
# If the tangents leave no member, these shares of the way to each target are tried in turn.
_SHARES = (1.0, 0.5, 0.15, 0.03, 0.003)
_MOST_PARTIAL_STEPS = 12
# A step's length is the sum of the changes in probability. Below this one the point may be kept:
# the views are then missed by about its square.
_CONVERGED = 1e-9
# Below this length, rounding hides the fall in the penalty function.
_TOO_SHORT_TO_JUDGE = 1e-5
# Extrapolation takes this many steps, once they are short enough for the map to be nearly linear.
_MEMORY, _NEAR = 6, 0.02


@dataclass(frozen=True, eq=False)
class _Step(Generic[T]):
    """The optimum under the tangents at `start`. It is `whole` if no target had to give."""

    start: Floats
    end: Candidate[T]
    whole: bool

    @property
    def move(self) -> Floats:
        return self.end.points - self.start

    @property
    def length(self) -> float:
        return float(np.abs(self.move).sum())


class Descent(Generic[T]):
    """`known` are optima that need not be found again."""

    def __init__(
        self, solve: Solver[T], pieces: Sequence[Piece], known: Sequence[Candidate[T]] = ()
    ) -> None:
        self._solve, self._pieces, self._known = solve, pieces, known
        self._views = {
            (side, index): view
            for side, piece in enumerate(pieces)
            for index, view in piece.indexed(View)
        }
        self._penalties = dict.fromkeys(self._views, 0.0)
        self._near: Candidate[T] | None = None

    def run(self, start: Floats) -> Candidate[T] | None:
        """None if it stalls or nears a known optimum."""
        history: list[_Step[T]] = []
        best: _Step[T] | None = None
        step, partial = self._step(start), 0
        # The penalty covers only the views, so the other lines must hold from the start.
        if step and self._misses_other_lines(start):
            step = self._step(step.end.points)
        for _ in range(_ROUNDS):
            if step is None or (partial := partial + (not step.whole)) > _MOST_PARTIAL_STEPS:
                break
            if step.whole and step.length < _CONVERGED:
                if best is not None and step.length > best.length / 2:
                    break
                best = step
                if step.length < self._solve.objective.still:
                    break
            elif step.whole and self._nears_known(step):
                return None
            history = [*history[1 - _MEMORY :], step] if step.whole and step.length < _NEAR else []
            step = self._extrapolated(history) or self._damped(step)
        return None if best is None else self._finished(best)

    def _misses_other_lines(self, points: Floats) -> bool:
        return any(
            read(line, points[side]).residual > 10 * TOLERANCE
            for side, piece in enumerate(self._pieces)
            for line in piece.constraints
            if not isinstance(line, View)
        )

    def _nears_known(self, step: _Step[T]) -> bool:
        distances = (np.abs(step.end.points - each.points).sum() for each in self._known)
        return step.length < 0.01 and min(distances, default=1.0) < 0.003

    def _finished(self, step: _Step[T]) -> Candidate[T] | None:
        for (side, _), view in self._views.items():
            if read(view, step.end.points[side]).residual > TOLERANCE / 10:
                return None
        return replace(step.end, movement=step.length)

    def _step(self, start: Floats) -> _Step[T] | None:
        try:
            tangents = {key: view.tangent(start[key[0]]) for key, view in self._views.items()}
        except Unverified:
            return None
        for share in _SHARES if tangents else _SHARES[:1]:
            lines = [list(piece.constraints) for piece in self._pieces]
            for (side, index), tangent in tangents.items():
                lines[side][index] = _partly(tangent, share)
            pieces = [*map(Piece.having, self._pieces, lines)]
            try:
                self._near = self._solve(pieces, self._near, start)
            except (Empty, Unverified):
                continue
            return _Step(start, replace(self._near, tangents=pieces), share == 1)
        return None

    def _extrapolated(self, history: Sequence[_Step[T]]) -> _Step[T] | None:
        """The mixture of the last ends whose moves cancel best, kept if it shortens the step."""
        if len(history) < 2:
            return None
        *earlier, last = history
        changes = np.transpose([(step.move - last.move).ravel() for step in earlier])
        shares = np.linalg.lstsq(changes, -last.move.ravel(), rcond=1e-10)[0]
        ends = [step.end.points - last.end.points for step in earlier]
        guess = np.maximum(last.end.points + np.tensordot(shares, ends, 1), 0)
        if np.abs(guess - last.start).sum() > 0.3:
            return None
        step = self._step(guess / guess.sum(axis=1, keepdims=True))
        return step if step and step.whole and step.length < 0.9 * last.length else None

    def _damped(self, step: _Step[T]) -> _Step[T] | None:
        """The penalty is exact if it exceeds the multiplier. Powell's rule lets it fall."""
        for (side, index), penalty in self._penalties.items():
            wanted = 2 * float(np.abs(step.end.multipliers[side].get(index, 0)).sum())
            self._penalties[side, index] = max(wanted, (penalty + wanted) / 2)
        before = self._merit(step.start)
        for halvings in range(14):
            trial = step.start + step.move / 2**halvings
            if self._merit(trial) < before or (step.length < _TOO_SHORT_TO_JUDGE and halvings == 1):
                return self._step(trial)
        return None

    def _merit(self, points: Floats) -> float:
        merit = self._solve.objective.cost(points)
        for key, view in self._views.items():
            reading = read(view, points[key[0]])
            merit += self._penalties[key] * reading.residual * reading.scale
        return merit


def _partly(tangent: Linear, share: float) -> Linear:
    """A tangent is 0 where it touches, so an end on the wrong side of 0 is one that is missed."""
    if share == 1:
        return tangent
    low, high = float(tangent.low), float(tangent.high)
    return replace(tangent, low=min(low, share * low), high=max(high, share * high))
