"""Averages over a sphere of exp(-k v), where v = 1 - cos(angle): scaled Bessel functions.

SciPy's `ive` underflows at high orders and gives up at large arguments. Both are where
w = hypot(order, k) is large, and there Debye's uniform expansion is good to the last digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy
from numpy.polynomial import polynomial

from blythdsl.formula import ONE, Formula, Opaque, exp, log
from blythdsl.objects.numbers import Floats

_DEBYE_FROM = 40.0
_DEBYE_TERMS = 13


@cache
def _debye_series(order: float) -> Floats:
    """The expansion's sum of u_k(order / w) / order^k, as a polynomial in 1 / w."""
    series = np.zeros(3 * _DEBYE_TERMS)
    u: Any = np.ones(1)
    for k in range(_DEBYE_TERMS):
        series[k : len(u)] += u[k:] * order ** np.arange(len(u) - k, dtype=float)
        slope = polynomial.polymul([0, 0, 1 / 2, 0, -1 / 2], polynomial.polyder(u))
        u = polynomial.polyadd(slope, polynomial.polyint(polynomial.polymul([1 / 8, 0, -5 / 8], u)))
    return series


def _by_size(order: float, k: Any, near: Any, far: Any) -> Floats:
    k = np.asarray(k, float)
    w = np.hypot(order, k)
    result = np.empty(k.shape)
    small = w < _DEBYE_FROM
    with np.errstate(all="ignore"):
        result[small] = near(order, k[small])
        result[~small] = far(order, k[~small], w[~small])
    return result


def _power_series(order: float, k: Floats) -> Any:
    return scipy.special.hyp0f1(order + 1, k * k / 4)


def _near_log(order: float, k: Floats) -> Any:
    return np.log(_power_series(order, k)) - k


def _far_log(order: float, k: Floats, w: Floats) -> Any:
    series = polynomial.polyval(1 / w, _debye_series(order))
    main = math.lgamma(order + 1) - order * np.log((order + w) / 2) + order**2 / (w + k)
    return main - np.log(2 * np.pi * w) / 2 + np.log(series)


def _near_pull(order: float, k: Floats) -> Any:
    return _power_series(order + 1, k) / _power_series(order, k) / (2 * order + 2)


def _far_pull(order: float, k: Floats, w: Floats) -> Any:
    series, y = _debye_series(order), 1 / w
    slope = polynomial.polyval(y, polynomial.polyder(series)) / polynomial.polyval(y, series)
    return 1 / (order + w) - y * y * (1 / 2 + slope * y)


def _near_mean(order: float, k: Floats) -> Any:
    return 1 - k * _near_pull(order, k)


def _far_mean(order: float, k: Floats, w: Floats) -> Any:
    series, y = _debye_series(order), 1 / w
    slope = polynomial.polyval(y, polynomial.polyder(series)) / polynomial.polyval(y, series)
    return (k * y) * (order / (order + w) + y / 2 + slope * y * y) + order**2 * y / (w + k)


@dataclass(frozen=True)
class SphereAverage(Opaque):
    """The mean of exp(-k v) over the sphere in `dimension` dimensions."""

    dimension: int
    name = "sphere_average"

    def __call__(self, k: Any) -> Floats:
        return np.exp(self.log(k))

    @property
    def log(self) -> Callable[[Any], Floats]:
        return self._log

    def _log(self, k: Any) -> Floats:
        return _by_size(self.dimension / 2 - 1, k, _near_log, _far_log)

    def tail(self, point: float, side: int, k: Formula) -> Formula | None:
        if point != math.inf:
            return ONE if point == 0 else None
        p = self.dimension
        level = math.lgamma(p / 2) + (p - 3) / 2 * math.log(2) - math.log(math.pi) / 2
        return exp(level - (p - 1) * log(k) / 2)


@dataclass(frozen=True)
class MeanVersine(Opaque):
    """The mean of v when the sphere is weighted by exp(-k v)."""

    dimension: int
    name = "mean_versine"

    def __call__(self, k: Any) -> Floats:
        if self.dimension == 1:
            return np.asarray(2 * scipy.special.expit(-2 * np.asarray(k, float)))
        return _by_size(self.dimension / 2 - 1, k, _near_mean, _far_mean)

    def tail(self, point: float, side: int, k: Formula) -> Formula | None:
        if point != math.inf:
            return ONE if point == 0 else None
        return 2 * exp(-2 * k) if self.dimension == 1 else (self.dimension - 1) / (2 * k)


@dataclass(frozen=True)
class Pull(Opaque):
    """The mean of cos(angle) under that weight, divided by k."""

    dimension: int
    name = "pull"

    def __call__(self, k: Any) -> Floats:
        return _by_size(self.dimension / 2 - 1, k, _near_pull, _far_pull)

    def tail(self, point: float, side: int, k: Formula) -> Formula | None:
        if point != math.inf:
            return ONE / self.dimension if point == 0 else None
        return 1 / k
