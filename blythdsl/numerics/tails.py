"""What lies beyond a point of an integrand's tail: from its series, or from its values alone.

Arrays have a row for each rung of a ladder that leads to the end, and a column for each item.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.numerics.arrays import Floats

_STEP = 0.2
_LOG_NODES = np.arange(-42, 4.4, _STEP)
# A slope is that of the log of the integrand per unit of log(t): 0 on the border, as for 1 / t.
# One that changes by less than this from rung to rung is an exponent.
_STEADY = 1e-3
# An exponent this near to the border is on it: rounding alone moves it so far.
_BORDERLINE = 1e-6
# No modest power of a logarithm keeps a slope this far from the border over many rungs,
_CLEAR_SLOPE = 0.2
# so such a slope may drift by this much and still show convergence.
_DRIFT = 0.02
# In logs. Rungs this far below the peak are beyond the digits that are wanted.
_FADED = 30
# In logs. A value whose error is a larger share of it cannot show a slope to within `_STEADY`.
_CLEAR = 1e-3
# The error of a remainder is of first order in these shares, so it is used only while they are
# small: the series' mismatch with the formula, and the change of a measured slope.
_MOST_MISMATCH, _MOST_CHANGE = 0.5, 0.05
# So many rungs span 2^23 times the first distance. Over fewer, a rise may only lead to a peak.
_RUNGS_TO_DIVERGE = 7


@dataclass(frozen=True)
class Rungs:
    """An integrand per unit of `logs`, the logarithm of a variable t that tends to infinity.

    It is `sign * exp(height)`, and with its error at most `exp(ceiling)`. NaN is no value.
    """

    logs: Floats
    height: Floats
    sign: Floats
    ceiling: Floats

    @property
    def clear(self) -> Any:
        return (self.ceiling <= self.height + _CLEAR) & (self.height < np.inf)

    def filled_from(self, other: Rungs) -> Rungs:
        """With the other's rungs where these have no finite value."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Rungs(*(np.where(self.ceiling < np.inf, mine, theirs) for mine, theirs in pairs))

    def while_clear(self, zeros_are_clear: bool = True) -> Rungs:
        """Without the rungs at the end on which rounding has swamped the values."""
        clear = self.clear & (zeros_are_clear | (self.height > -np.inf))
        if clear[-1].all():
            return self
        kept = _onward(np.logical_or, clear) | ~clear.any(axis=0)
        height, ceiling = (np.where(kept, each, np.nan) for each in (self.height, self.ceiling))
        return Rungs(self.logs, height, self.sign, ceiling)


def highest(ladders: Sequence[Rungs]) -> Rungs:
    """At each rung, the highest of several ladders that run side by side."""
    heights = np.max([(each.height, each.ceiling) for each in ladders], axis=0)
    return Rungs(ladders[0].logs, heights[0], ladders[0].sign, heights[1])


@dataclass(frozen=True)
class Remainder:
    """The integral beyond each rung is `sign * exp(height)`, within `exp(error)`.

    `slope` is that of the rungs' height.
    """

    height: Floats
    sign: Floats
    error: Floats
    slope: Floats

    def or_better(self, other: Remainder) -> Remainder:
        better = other.error < self.error
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Remainder(*(np.where(better, theirs, mine) for theirs, mine in pairs))


def _onward(function: Any, values: Floats) -> Floats:
    onward: Floats = function.accumulate(values[::-1], axis=0)[::-1]
    return onward


def _reach(valid: Any) -> Any:
    """Where the ladder has been valid on every rung so far."""
    return np.logical_and.accumulate(valid, axis=0)


def fading(rungs: Rungs) -> Remainder:
    """Zero, within what the rest of the ladder holds, once that has begun to fall for good.

    A falling stretch holds at most its first height times its length, and what lies past the last
    rung at most 1 / fall times its height. The largest of these, times e, stands for their sum.
    """
    valid = _reach(~np.isnan(rungs.ceiling))
    heights = np.where(valid, rungs.ceiling, -np.inf)
    gaps = rungs.logs[1:] - rungs.logs[:-1]
    fall = (heights[:-1] - heights[1:]) / gaps
    lengths = 1 + 1 / fall
    lengths[:-1] = np.where(valid[2:], gaps[1:], lengths[:-1])
    # Between two rungs that rise and then fall there may be a peak of any height.
    pieces = np.where(heights > -np.inf, np.inf, -np.inf)
    pieces[1:] = np.where((fall > 0) & (fall < np.inf), heights[1:] + np.log(lengths), pieces[1:])
    error = _onward(np.maximum, pieces) + 1
    zero = np.zeros_like(error)
    return Remainder(zero - np.inf, zero, np.where(valid, error, np.inf), zero)


def log_tail_ratio(rate: Any, b: Any, c: Any, v: Floats) -> Floats:
    """The log of the integral from v on of exp(-rate u) u^b log(u)^c, over its value at v."""
    if not (np.any(b) or np.any(c)):
        return np.broadcast_to(-np.log(rate), v.shape)
    if not np.any(rate):
        return np.log(v) + log_tail_ratio(-(b + 1), c, 0, np.log(v))
    # The trapezoid rule in log(u - v) converges like exp(-1 / step).
    unit = 1 / (rate + 1 / v)
    reach = np.log((50 + 3 * np.abs(b).max()) * np.nanmax(np.fmax(1 / (rate * unit), 1)))
    steps = np.exp(np.arange(_LOG_NODES[0], reach, _STEP))[:, None, None] * unit
    logs = np.log(steps) - rate * steps + b * np.log1p(steps / v)
    if np.any(c):
        logs += c * np.log(np.log(v + steps) / np.log(v))
    total: Floats = np.logaddexp.reduce(logs, axis=0) + np.log(_STEP)
    return total


def from_series(rungs: Rungs, level: Any, terms: list[list[Any]]) -> Remainder:
    """From exp(level) times terms (coefficient, a, b, c), as far as they match the rungs.

    Each term is integrated to infinity on its own. What the series leaves out is of lower order, so
    its share of the remainder is below its share at the rung: the error is twice that mismatch.
    """
    v = np.where(rungs.logs > 1.5, rungs.logs, np.nan) if _has_logs(terms) else rungs.logs
    heights = []
    for coefficient, a, b, c in terms:
        height = np.log(abs(coefficient)) + a * v
        if np.any(b) or np.any(c):
            height = height + b * np.log(v) + c * np.log(np.log(v))
        heights.append(height)
    value = tail = slope = np.zeros_like(v)
    for (coefficient, a, b, c), height in zip(terms, heights, strict=True):
        part = np.sign(coefficient) * np.exp(height - heights[0])
        value, slope = value + part, slope + part * (a + (b / v if np.any(b) else 0))
        tail = tail + part * np.exp(log_tail_ratio(-a, b, c, v))
    top = heights[0] + level
    actual = np.exp(rungs.height - top)
    noise = (np.exp(rungs.ceiling - top) - actual) / abs(value)
    mismatch = abs(rungs.sign * actual / value - 1)
    height = top + np.log(abs(tail))
    # A mismatch farther out counts too, for as long as the formula still has its digits.
    telling = _reach(rungs.clear)
    later = _onward(np.fmax, height + np.log(np.fmax(mismatch - 4 * noise - 1e-13, 0) * telling))
    # The powers have been rounded, and a long tail magnifies that.
    rounding = (5e-14 if _has_logs(terms) else 1e-15) + 3e-16 * abs(tail / value)
    error = np.logaddexp(height + np.log(2 * (mismatch + noise) + rounding), later)
    error = np.where(mismatch + noise < _MOST_MISMATCH, error, np.inf)
    return Remainder(height, np.sign(tail), np.where(np.isnan(error), np.inf, error), slope / value)


def _has_logs(terms: list[list[Any]]) -> bool:
    return any(np.any(b) or np.any(c) for _, _, b, c in terms)


def extrapolated(rungs: Rungs) -> Remainder:
    """As if the slope stayed what it is at each rung, within its change at the next ones.

    With a slope -r in log(t), the remainder is the height over r.
    """
    slope = np.diff(rungs.height, axis=0, prepend=np.nan) / np.diff(rungs.logs, axis=0, prepend=0)
    ahead = np.roll(slope, -1, axis=0)
    ahead[-1] = np.nan
    noise = np.expm1(rungs.ceiling - rungs.height)
    drift = abs(ahead / slope - 1) + noise
    height = rungs.height - np.log(-ahead)
    steady = (drift < _MOST_CHANGE) & (rungs.sign == np.roll(rungs.sign, -1, axis=0))
    later = np.roll(height + np.log(np.fmax(drift - 4 * noise, 0)), -1, axis=0)
    error = np.fmax(height + np.log(2 * drift + 1e-15), _onward(np.fmax, later))
    return Remainder(height, rungs.sign, np.where(steady & (ahead < 0), error, np.inf), ahead)


def summed(integral: Remainder, rungs: Rungs) -> Remainder:
    """A sum from each rung on, from the integral, by the Euler-Maclaurin formula.

    The sum from n is the integral + f / 2 - f' / 12 + f''' / 720 - .... For terms like n^-s, f' is
    -s f / n, and |f'''| is below f ((|s| + 3) / n)^3, which gives the error.
    """
    inverse, steepness = np.exp(-rungs.logs), 1 - integral.slope
    first = rungs.sign * np.exp(rungs.height - integral.height) * inverse
    total = integral.sign + first * (0.5 + steepness * inverse / 12)
    error = integral.height + np.log(abs(first) * ((abs(steepness) + 3) * inverse) ** 3 / 300)
    error = np.logaddexp(error, integral.error)
    height = integral.height + np.log(abs(total))
    return Remainder(height, np.sign(total), np.where(error < np.inf, error, np.inf), steepness)


@dataclass(frozen=True)
class Trend:
    """What the end of a ladder suggests. `sign` is that of an integrand that diverges."""

    converges: Any
    diverges: Any
    sign: Floats
    slope: Floats


def trend(rungs: Rungs, oscillates: bool, nested: bool) -> Trend:
    """Convergence by a steady or steepening fall; divergence by a steady slope that is none."""
    valid = _reach(~np.isnan(rungs.ceiling))
    clean = _reach(rungs.clear)
    length = np.where(clean.sum(axis=0) >= 6, clean.sum(axis=0), valid.sum(axis=0))
    if nested:
        # An inner integral that is infinite has not merely overflowed.
        infinite = valid & (rungs.height == np.inf)
        length = np.where(infinite.any(axis=0), infinite.argmax(axis=0) + 1, length)
    rows, columns = np.maximum(length - np.arange(4, 0, -1)[:, None], 0), np.arange(len(length))
    heights, signs = rungs.ceiling[rows, columns], rungs.sign[rows, columns]
    slopes = np.diff(heights, axis=0) / np.diff(rungs.logs[rows, columns], axis=0)
    slope, change = slopes[-1], slopes[-1] - slopes[-2]
    peak = np.where(valid, rungs.ceiling, -np.inf).max(axis=0)
    converges = (heights[-1] == -np.inf) | (
        (heights[-2:] < peak - _FADED).all(axis=0) & (slope < -_CLEAR_SLOPE)
    )
    if not oscillates:
        converges |= (abs(change) < _DRIFT) & (slope < -_CLEAR_SLOPE)
        converges |= (slope < -_STEADY) & (change < -1e-4 * slope)
    # Heights that are too large to show a slope are not level.
    level = (abs(change) < _STEADY) & (slope > -_BORDERLINE) & (abs(heights[-1]) < 1e9)
    growing = level | (slopes > _CLEAR_SLOPE).all(axis=0)
    one_sign = (signs == signs[-1]).all(axis=0) & clean[rows[-1], columns]
    diverges = (growing & one_sign & (length >= _RUNGS_TO_DIVERGE)) | (heights[-1] == np.inf)
    return Trend(converges & (length >= 2) & ~diverges, diverges, signs[-1], slope)
