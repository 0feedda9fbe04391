"""The sizes of a column, against which rows are scaled and misses are judged."""

from __future__ import annotations

import numpy as np

from blythdsl.numerics.threads import on_each
from blythdsl.objects.numbers import Floats
from blythdsl.tables.codes import blocks

_SAMPLE = 1024
# In spreads. Nearer to 0, rounding costs a target fewer than two digits.
_FAR = 100


def sampled(values: Floats) -> Floats:
    return values[:: max(1, len(values) // _SAMPLE)]


def is_far(number: float, typical: float) -> bool:
    """Whether it is so far from 0 that its rounding matters beside a `typical` distance."""
    return abs(number) > _FAR * typical


def spread(values: Floats) -> float:
    """A typical distance between the values, which no outlier and no offset changes."""
    sample = np.sort(sampled(values))
    distances = np.abs(sample - sample[len(sample) // 2])
    distances = np.sort(distances[distances > 0])
    if len(distances):
        return float(distances[(len(distances) - 1) // 2])
    return float(np.ptp(values) or abs(values[0]) or 1.0)


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest of the values."""
    ends = np.array(on_each(lambda b: (values[b].min(), values[b].max()), blocks(len(values))))
    return float(ends[:, 0].min()), float(ends[:, 1].max())
