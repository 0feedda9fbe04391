"""The maximum of a concave log-likelihood, or the direction in which it has none."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats

# Near a maximum Newton's steps shrink quadratically. Where the data are separated they stay near
# one unit of the linear predictor, and the information falls by a factor e with each.
_MOST_STEPS = 60
_LEAST_INFORMATION = 1e-11
_CONVERGED = 1e-8
_LONGEST_STEP = 10.0


class Unbounded(Exception):
    def __init__(self, direction: Floats) -> None:
        self.direction = direction


def maximum(
    at: Callable[[Floats], tuple[float, Floats, Floats]], size: int
) -> tuple[Floats, Floats]:
    """The coefficients, and their information. `at` gives a value, score and information."""
    place = np.zeros(size)
    value, score, information = at(place)
    first = np.trace(information)
    for _ in range(_MOST_STEPS):
        sizes, directions = np.linalg.eigh(information)
        if not sizes[0] > _LEAST_INFORMATION * first:
            raise Unbounded(directions[:, 0])
        step = directions @ (score @ directions / sizes)
        length = float(np.linalg.norm(step))
        step *= min(1.0, _LONGEST_STEP * (1 + float(np.linalg.norm(place))) / (length or 1))
        while not (trial := at(place + step))[0] >= value - 64 * EPSILON * (1 + abs(value)):
            step /= 2
        place, (value, score, information) = place + step, trial
        if length < _CONVERGED * (1 + np.linalg.norm(place)):
            return place, information
    raise Unbounded(step)
