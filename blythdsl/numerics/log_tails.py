"""The logarithms of the standard laws' tails, at any distance, with their accuracy.

SciPy's incomplete gamma and beta functions underflow, and lose digits for large shapes. There the
tail is integrated. In the logarithm of a gamma variable, or the log-odds of a beta one, the density
is log-concave. At a distance u beyond a point it has fallen by exp(-(slope * u + bend(u))), where
the bend is a sum of Poisson deviances, close to curvature * u^2 / 2. If the shapes are large or the
tail is far, that is nearly a Gaussian or an exponential, and one Gauss-Legendre rule takes it to
full precision.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap
from typing import Any

import numpy as np
import scipy

from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.poisson_terms import deviance, log_binomial, log_poisson, log_student
from blythdsl.numerics.rules import gauss_legendre

_LOG_HALF = math.log(0.5)
# From these shapes on, SciPy's series and continued fractions lose digits or stop too early.
_LARGE_GAMMA, _LARGE_BETA = 150, 1000
# Below the first, SciPy's tails may lose digits to underflow; below the second, they may be 0.
_LEAST_TAIL, _UNDERFLOW = 1e-200, 1e-250
# The rule ends where the quadratic exponent has this size. If the true one is then outside the
# range, the integrand is cut short or too steep for the rule, and there is no value.
_REACH, _LEAST_REACH, _MOST_REACH = 50, 36, 80
_NODES = 32
# The rule's nodes for so many points stay in the cache.
_BLOCK = 400
# Within so many standard deviations of a gamma law's mean, SciPy has Temme's uniform expansion.
_BULK = 3.5
# One less a tail keeps enough digits up to here; SciPy's upper tails are slow.
_NEARLY_ALL = 0.9
_FEW = 40
# A log density with this slope changes by less than 1e-9 over the rounding of 1 - x.
_STEEPEST = 1e7
# With large shapes, the distance from the mean is only as good as a point moved by this share.
_BACKWARD = 2 * EPSILON
# Past this z^2 / df, Student's tail is a plain power; soon the square overflows.
_FAR_ODDS = 1e200
# Over twice the worst relative error that mpmath shows, for shapes from 1e-3 to 1e14.
_INCOMPLETE_ACCURACY = 2e-13


@dataclass(frozen=True)
class LogTail:
    """A function of a point from `low` to `high`, and of positive shapes. It is monotone in each.

    `accuracy` is relative to the smaller of the two tails, for a point within `_BACKWARD`.
    """

    compute: Callable[..., Any]
    low: float = -math.inf
    high: float = math.inf
    accuracy: float = _INCOMPLETE_ACCURACY
    slopes: tuple[int, ...] = ()
    """The sign of its slope in each argument, if that is the same everywhere."""

    def __call__(self, *args: Any) -> Any:
        point, *shapes = np.broadcast_arrays(*(np.asarray(arg, float) for arg in args))
        valid = (point >= self.low) & (point <= self.high)
        for shape in shapes:
            valid = valid & (shape > 0)
        values = np.full(point.shape, np.nan)
        with np.errstate(all="ignore"):
            values[valid] = self.compute(point[valid], *(shape[valid] for shape in shapes))
        return values

    def rounding(self, values: Any) -> Any:
        """The absolute error. A far tail is an exponential, whose exponent has been rounded."""
        size = np.clip(abs(values), 2.0**-1022, 1e308)
        relative = self.accuracy + 8 * EPSILON * np.maximum(size, -np.log(size))
        # What a tail lacks of 1 is not followed past `_LEAST_TAIL`.
        lost = np.where(size < _LEAST_TAIL, size + _UNDERFLOW, 0.0)
        return np.where(np.isinf(values), 0.0, np.minimum(2 * size, 1) * relative + lost)

    def error(self, values: Any, args: list[Any], errors: list[Any]) -> Any:
        """With the change that each argument's error makes."""
        total = self.rounding(values)
        for index, (arg, error) in enumerate(zip(args, errors, strict=True)):
            if np.any(error) or index == 0:
                step = np.where(error > 0, np.maximum(error, EPSILON * abs(arg)), 0.0)
                moved = arg + step if index else self._moved(arg, step)
                there = self(*args[:index], moved, *args[index + 1 :])
                total = total + np.where(there == values, 0.0, abs(there - values))
        return total

    def _moved(self, point: Any, step: Any) -> Any:
        step = np.where((point > self.low) & (point < self.high), step + _BACKWARD * abs(point), 0)
        return np.where(point + step < self.high, point + step, point - step)

    def over(self, *ranges: tuple[Any, Any]) -> tuple[Any, Any]:
        """Bounds for arguments in these ranges: it is greatest and least at corners."""
        (low, high), *shapes = ranges
        point = [
            np.clip(end * (1 + side * np.sign(end) * _BACKWARD), self.low, self.high)
            for end, side in ((low, -1), (high, 1))
        ]
        distinct = [ends[:1] if np.array_equal(*ends) else ends for ends in shapes]
        places: Iterable[Sequence[Any]] = product(point, *distinct)
        if self.slopes:
            pairs = zip((point, *shapes), self.slopes, strict=True)
            places = zip(*(ends[::slope] for ends, slope in pairs), strict=True)
        corners = np.array(np.broadcast_arrays(*starmap(self, places)))
        error = self.rounding(corners)
        least, most = (corners - error).min(axis=0), (corners + error).max(axis=0)
        return np.fmax(least, -np.inf), np.fmin(most, 0.0)


def _complement(log_tail: Any) -> Any:
    return np.where(log_tail < _LOG_HALF, np.log1p(-np.exp(log_tail)), np.log(-np.expm1(log_tail)))


def _one_tail(lower: Any, upper: Any, wanted: Any, *args: Any) -> tuple[Any, Any]:
    """By SciPy's functions, where `wanted`: the logarithm, and whether it is of the upper tail."""
    tail = np.zeros(wanted.shape)
    tail[wanted] = lower(*(arg[wanted] for arg in args))
    above = tail > _NEARLY_ALL
    tail[above] = upper(*(arg[above] for arg in args))
    return np.log(tail), above


def _gamma(x: Any, shape: Any, upper: bool) -> Any:
    inside = (x > 0) & (x < np.inf) & (shape < np.inf)
    large = (shape >= _LARGE_GAMMA) & inside & (abs(x - shape) > _BULK * np.sqrt(shape))
    logs, above = _one_tail(scipy.special.gammainc, scipy.special.gammaincc, ~large, shape, x)
    above = np.where(large, x > shape, above)
    if (far := large | (inside & (logs < math.log(_LEAST_TAIL)) & (above == upper))).any():
        logs[far] = _gamma_beyond(x[far], shape[far], np.where(above[far], 1.0, -1.0))
    return np.where(above == upper, logs, _complement(logs))


def _gamma_beyond(x: Any, shape: Any, side: Any) -> Any:
    def bend(u: Any) -> Any:
        return x * (np.expm1(side * u) - side * u)

    return log_poisson(shape, x) + np.log(shape) + _log_beyond(side * (x - shape), x, bend)


def _beta(x: Any, a: Any, b: Any, upper: bool, y: Any = None) -> Any:
    """`y` is 1 - x, for a caller who knows it better. The smaller of the two has the digits."""
    y = 1 - x if y is None else y
    turned = x > y
    x, y, a, b = np.where(turned, (y, x, b, a), (x, y, a, b))
    inside = (x > 0) & (a + b < np.inf)
    large = (np.minimum(a, b) >= _LARGE_BETA) & inside
    # SciPy loses up to four digits at a small whole shape. The next float avoids that.
    shapes = (np.where((s % 1 == 0) & (s < _FEW), np.nextafter(s, np.inf), s) for s in (a, b))
    logs, above = _one_tail(scipy.special.betainc, _beta_above, ~large, *shapes, x)
    above = np.where(large, b * x > a * y, above)
    wanted = (above != turned) == upper
    if (far := large | (inside & (logs < math.log(_LEAST_TAIL)) & wanted)).any():
        args = np.where(above, (y, x, b, a), (x, y, a, b))[:, far]
        parts = np.split(args, range(_BLOCK, args.shape[1], _BLOCK), axis=1)
        logs[far] = np.concatenate([*starmap(_beta_below, parts)])
    return np.where(wanted, logs, _complement(logs))


def _beta_above(a: Any, b: Any, x: Any) -> Any:
    """SciPy's lower tail at 1 - x is ten times as quick as its upper tail at x.

    The density gives back what the rounding of 1 - x cuts off, if it is level over so short a way.
    """
    y = 1 - x
    log_density = (a - 1) * np.log(x) + (b - 1) * np.log(y) - scipy.special.betaln(a, b)
    tail = scipy.special.betainc(b, a, y) + np.exp(log_density) * ((1 - y) - x)
    steep = ~(b + (a + 1) / x < _STEEPEST)
    tail[steep] = scipy.special.betaincc(a[steep], b[steep], x[steep])
    return np.maximum(tail, 0)


def _beta_below(x: Any, y: Any, a: Any, b: Any) -> Any:
    n = a + b

    def bend(u: Any) -> Any:
        # Lowering the log-odds by u multiplies x by exp(-u) / total, and y by 1 / total.
        total, drop = y + x * np.exp(-u), -np.expm1(-u)
        of_x = deviance(1.0, np.exp(-u) / total, y * drop / total)
        return n * (x * of_x + y * deviance(1.0, 1 / total, -x * drop / total))

    log_density = log_binomial(a, b, x, y) + np.log(a * (b / n))
    return log_density + _log_beyond(a * y - b * x, n * x * y, bend)


def _student(z: Any, df: Any) -> Any:
    """df / (df + z^2) has a beta law. SciPy's own function is wrong by 1e-9 near z = 0."""
    odds = np.minimum(z * z / df, _FAR_ODDS)
    both = _beta(1 / (1 + odds), df / 2, np.full(z.shape, 0.5), False, odds / (1 + odds))
    logs = np.where(np.isinf(z), -np.inf, both + _LOG_HALF)
    if (far := (odds == _FAR_ODDS) & np.isfinite(z)).any():
        logs[far] = log_student(z[far], df[far]) + np.log(abs(z[far])) - np.log(df[far])
    return np.where(z < 0, logs, _complement(logs))


def _log_beyond(slope: Any, curvature: Any, bend: Callable[[Any], Any]) -> Any:
    """The logarithm of the integral of exp(-slope * u - bend(u)) over u > 0."""
    end = _REACH / (slope / 2 + np.hypot(slope / 2, np.sqrt(curvature) * np.sqrt(_REACH / 2)))
    nodes, weights = gauss_legendre(_NODES, 0.0, 1.0)
    u = np.multiply.outer(nodes, end)
    exponents = slope * u + bend(u)
    suits = (exponents[-1] > _LEAST_REACH) & (exponents[-1] < _MOST_REACH)
    return np.where(suits, np.log(end * (weights @ np.exp(-exponents))), np.nan)


def _normal(z: Any) -> Any:
    return scipy.special.log_ndtr(z)


def _logistic(z: Any) -> Any:
    return -np.logaddexp(0.0, -z)


LOG_TAILS = {
    "log_ndtr": LogTail(_normal, accuracy=4 * EPSILON),
    "log_expit": LogTail(_logistic, accuracy=4 * EPSILON),
    "log_stdtr": LogTail(_student),
    "log_gammainc": LogTail(partial(_gamma, upper=False), low=0),
    "log_gammaincc": LogTail(partial(_gamma, upper=True), low=0),
    "log_betainc": LogTail(partial(_beta, upper=False), low=0, high=1, slopes=(1, -1, 1)),
    "log_betaincc": LogTail(partial(_beta, upper=True), low=0, high=1, slopes=(-1, 1, -1)),
}
"""By SciPy's names, but with the point first. A second `c` marks an upper tail."""
