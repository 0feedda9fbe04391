"""The least values of many functions at once, each with one dip between its ends."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from blythdsl.numerics.arrays import Floats

_POINTS = 17
# Each round keeps an eighth, so these leave 2e-13 of the range.
_ROUNDS = 14


def section_search(
    function: Callable[[Floats], Floats], low: Floats, high: Floats, enough: float = -np.inf
) -> tuple[Floats, Floats]:
    """The place and value of each minimum. It ends early once all values are below `enough`.

    `function` takes an array with a column for each item. A function with one dip has its minimum
    between the neighbours of its lowest point on a grid. Golden sections would need fewer points
    but four times the calls, and on arrays it is the calls that cost.
    """
    columns, place, least = np.arange(len(low)), low, np.full(len(low), np.inf)
    for _ in range(_ROUNDS):
        if (least < enough).all():
            break
        points = np.linspace(low, high, _POINTS)
        values = function(points)
        best = np.clip(np.nan_to_num(values, nan=np.inf).argmin(axis=0), 1, _POINTS - 2)
        low, high = points[best - 1, columns], points[best + 1, columns]
        place, least = points[best, columns], values[best, columns]
    return place, least
