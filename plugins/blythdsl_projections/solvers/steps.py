"""The Newton step of the dual: a small quadratic problem, with a kink at each inequality."""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_projections.triangular import solve_factored

_RIDGE = 1e-14
# Each round takes a step's excess over a wall down by about this factor.
_STIFFNESS = 1e4


def newton_step(
    hessian: Floats, sizes: Floats, slopes: Floats, lacks: tuple[Floats, Floats], noise: Floats
) -> Floats:
    """The step to the least of the quadratic model.

    `lacks` has each lower end minus its mean, and the same for the upper ends. A slope is
    positive only against a lower end, and negative only against an upper one.
    """
    sizes = np.maximum(sizes, 1e-150)
    model = _QuadraticModel(
        hessian / sizes / sizes[:, None], slopes * sizes, lacks[0] / sizes, lacks[1] / sizes
    )
    step = model.solve(np.array([noise / sizes, (noise / noise.min(initial=1)).clip(max=1e6)]))
    return np.where(step == -model.start, -slopes, step / sizes)


class _QuadraticModel:
    def __init__(self, matrix: Floats, start: Floats, below: Floats, above: Floats) -> None:
        self.matrix, self.start, self.below, self.above = matrix, start, below, above
        self.exact = below == above

    def solve(self, noise: Floats) -> Floats:
        """An active-set search that never raises the model. `noise` is for `_solved`."""
        step, signs = np.zeros(len(self.start)), np.sign(self.start)
        settled, tried = False, set()
        for turn in range(20 + 4 * len(step)):
            if settled or turn == 0:
                pull = self.matrix @ step
                idle = (signs == 0) & ~self.exact
                wanted = idle * ((pull < self.below) * 1.0 - (pull > self.above))
                signs += wanted
                if settled and (not wanted.any() or signs.tobytes() in tried):
                    break
                tried.add(signs.tobytes() if settled else b"")
            target = self._least(signs, noise)
            wrong = ~self.exact & ((self.start + target) * signs < 0)
            settled = not wrong.any()
            if settled:
                step = target
            else:
                step, stopped = self._towards(step, target, wrong)
                signs[stopped] = 0
        return step

    def _towards(self, step: Floats, target: Floats, wrong: Any) -> tuple[Floats, Any]:
        """Go as far as the first slope that reaches 0."""
        place = self.start + step
        reach = np.where(wrong, place / np.where(wrong, step - target, 1.0), np.inf)
        stopped = reach <= reach.min()
        return np.where(stopped, -self.start, step + reach.min() * (target - step)), stopped

    def _least(self, signs: Floats, noise: Floats) -> Floats:
        free = self.exact | (signs != 0)
        step = np.where(free, 0.0, -self.start)
        if free.any():
            lack = (np.where(signs < 0, self.above, self.below) - self.matrix @ step)[free]
            matrix = self.matrix if free.all() else self.matrix[np.ix_(free, free)]
            step[free] = _solved(matrix, lack, *noise[:, free])
        return step


def _solved(matrix: Floats, lack: Floats, noise: Floats, regularisation: Floats) -> Floats:
    """Redundant lines make the matrix singular. Rounding along them must not be chased.

    What they disagree by is shared out by `regularisation`, with most on the least exact.
    """
    ridge = _RIDGE * (4 + len(lack))
    while True:
        try:
            factor = np.linalg.cholesky(matrix + np.diag(ridge * regularisation)).astype(
                float, copy=False
            )
            step = solve_factored(factor, lack)
            break
        except np.linalg.LinAlgError:
            ridge *= 100
            if not ridge < 1e6:
                return np.zeros(len(lack))
    calm = solve_factored(factor, matrix @ step)
    return (
        calm if (np.abs(lack - matrix @ calm) <= noise + 1e-8 * np.abs(lack).max()).all() else step
    )


def step_within(
    walls: Floats,
    room: Floats,
    hessian: Floats,
    sizes: Floats,
    slopes: Floats,
    lacks: tuple[Floats, Floats],
    noise: Floats,
) -> tuple[Floats, Any]:
    """`newton_step` with walls @ step <= room, by an augmented Lagrangian; and which bind."""
    lengths = np.linalg.norm(walls / np.maximum(sizes, 1e-150), axis=1).clip(1e-300)
    walls, room = walls / lengths[:, None], room / lengths
    prices, pressed = np.zeros(len(room)), np.zeros(len(room), bool)
    for _ in range(4 + 3 * len(room)):
        held = walls[pressed]
        pull = (_STIFFNESS * room - prices)[pressed] @ held
        model = hessian + _STIFFNESS * held.T @ held
        step = newton_step(model, sizes, slopes, (lacks[0] + pull, lacks[1] + pull), noise)
        excess = walls @ step - room
        prices = np.maximum(prices + _STIFFNESS * excess, 0) * pressed
        before, pressed = pressed, (prices > 0) | (excess > 0)
        if not (before | pressed).any():
            break
    return step, pressed
