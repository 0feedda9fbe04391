"""Densities that keep their digits when a count or a shape is large.

Each is built from the Poisson term m^k exp(-m) / k!, whose logarithm is written around k = m so
that no large terms cancel: Loader, "Fast and accurate computation of binomial probabilities", 2000.
"""

import math
from collections.abc import Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any

import numpy as np
import scipy

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
"""The logarithm of the standard normal density's divisor."""
# From here on, four terms of Stirling's series leave less than 1e-17.
STIRLING_FROM = 40
# Within this relative distance, 14 terms of the series of artanh leave less than 1e-18.
_CLOSE = 0.25


def log_poisson(k: Any, mean: Any, excess: Any = None) -> Any:
    """The logarithm of the Poisson term, for any real k >= 0.

    `excess` is k - mean, for a caller who knows it better than their difference would give it.
    """
    small = k < STIRLING_FROM
    direct = scipy.special.xlogy(k, mean) - mean - scipy.special.gammaln(k + 1)
    if not np.all(small):
        stirling = stirling_remainder(k)
        distance = deviance(k, mean, k - mean if excess is None else excess)
        direct = np.where(small, direct, -distance - stirling - np.log(k) / 2 - LOG_ROOT_TWO_PI)
    return np.where(np.isinf(mean), -np.inf, direct)


def stirling_remainder(z: Any) -> Any:
    """lgamma(z) - ((z - 1/2) log(z) - z + log(2 pi) / 2)."""
    r = 1 / (z * z)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / z


def log_gamma_sum(terms: Sequence[tuple[int, Fraction | float]]) -> float:
    """The sum of sign * lgamma(z), for large z, with as many digits as its terms need to cancel."""
    with localcontext(prec=25 + len(str(int(max(z for _, z in terms))))):
        total = Decimal(0)
        for sign, number in terms:
            top, bottom = number.as_integer_ratio()
            z, small = Decimal(top) / bottom, LOG_ROOT_TWO_PI + stirling_remainder(float(number))
            total += sign * ((z - Decimal("0.5")) * z.ln() - z + Decimal(small))
        return float(total)


def deviance(k: Any, mean: Any, excess: Any) -> Any:
    """k log(k / mean) - excess, where excess = k - mean; by the series of artanh if it is small."""
    v = excess / (k + mean)
    square = v * v
    series = square / 29
    for odd in range(27, 1, -2):
        series += 1 / odd
        series *= square
    close = excess * v + 2 * k * v * series
    ratio = k / mean
    log_ratio = np.where(np.isinf(ratio), np.log(k) - np.log(mean), np.log(ratio))
    return np.where(np.abs(v) < _CLOSE, close, k * log_ratio - excess)


def log_binomial(successes: Any, failures: Any, p: Any, q: Any) -> Any:
    """The logarithm of the binomial term, with q = 1 - p: two Poisson counts, given their sum."""
    n, excess = successes + failures, successes * q - failures * p
    apart = log_poisson(successes, n * p, excess) + log_poisson(failures, n * q, -excess)
    return apart - log_poisson(n, n)


def log_student(z: Any, df: Any) -> Any:
    """The log-density of Student's t. Its ratio of gamma functions is one of Poisson terms."""
    half = df / 2
    constant = log_poisson(half, half) - log_poisson(half + 0.5, half) - np.log1p(1 / df)
    odds = z * z / df
    log_spread = np.where(np.isinf(odds), 2 * np.log(abs(z)) - np.log(df), np.log1p(odds))
    return constant - LOG_ROOT_TWO_PI - (df + 1) / 2 * log_spread
