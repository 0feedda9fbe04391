"""Quadrature rules with fixed nodes. They give no error: compare two orders, or halve panels."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from blythdsl.numerics.arrays import Floats

_legendre = cache(np.polynomial.legendre.leggauss)


def gauss_legendre(order: int, low: Any = -1.0, high: Any = 1.0) -> tuple[Floats, Floats]:
    """Nodes and weights that integrate polynomials of degree below `2 * order` exactly.

    The ends may be arrays of panels. The nodes of each then run along a new last axis.
    """
    nodes, weights = _legendre(order)
    start, half = np.asarray(low)[..., None], np.subtract(high, low)[..., None] / 2
    return start + half * (1 + nodes), half * weights
