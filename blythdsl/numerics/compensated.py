"""Sums that keep their rounding errors, by Knuth's two-sum, and so are right to the last place."""

from __future__ import annotations

import numpy as np

from blythdsl.numerics.arrays import Floats


def lost_in_sum(first: Floats, second: Floats, total: Floats) -> Floats:
    """Exactly what `total`, the rounded sum of two finite arrays, lacks."""
    taken = total - first
    return (first - (total - taken)) + (second - taken)


def running_sums(terms: Floats) -> Floats:
    sums = np.cumsum(terms, axis=-1)
    sums[..., 1:] += np.cumsum(lost_in_sum(sums[..., :-1], terms[..., 1:], sums[..., 1:]), axis=-1)
    return sums
