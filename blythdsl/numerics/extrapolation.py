"""The limit of values that were taken on a geometric ladder towards an end of a domain.

A function that nears its limit like a power of the distance does so geometrically on such a ladder.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from blythdsl.numerics.arrays import EPSILON, Floats

# So many steps in one direction make a trend.
STEADY_STEPS = 4
# Steps that keep this share of their size have no finite sum. A logarithm's keep all of it.
_UNSHRINKING = 1 - 1e-3
# What follows a step that shrinks to this share is at most four such steps: the error allows that.
_SLOWEST_RATE = 0.8


@dataclass(frozen=True)
class Limit:
    """`value` is NaN if the ladder shows no limit. `trend` is the sign of its last clear steps."""

    value: float
    error: float
    trend: int

    @staticmethod
    def of(values: Floats, errors: Floats) -> Limit:
        """Steps that shrink at a steady rate have a limit; steps that never do, none."""
        known = ~np.isnan(values)
        values, errors = values[known], errors[known]
        if len(values) and np.isinf(values[-1]):
            return Limit(float(values[-1]), 0.0, int(np.sign(values[-1])))
        finite = np.isfinite(values)
        values, errors = values[finite], errors[finite] + 4 * EPSILON * np.abs(values[finite])
        if len(values) <= STEADY_STEPS:
            return Limit(np.nan, np.inf, 0)
        steps, noise = np.diff(values), errors[1:] + errors[:-1]
        clear = np.flatnonzero(np.abs(steps) > noise)
        if not len(clear) or clear[-1] < len(steps) - 2:
            return _settled(values, errors, clear[-1] + 1 if len(clear) else 0)
        last = steps[: clear[-1] + 1][-STEADY_STEPS:]
        trend = int(np.sign(last[-1])) if abs(np.sign(last).sum()) == len(last) else 0
        if trend and (last[1:] / last[:-1]).min() >= _UNSHRINKING:
            return Limit(trend * np.inf, 0.0, trend)
        if not trend or last[-1] / last[-2] > _SLOWEST_RATE:
            return Limit(np.nan, np.inf, trend)
        return Limit(*_accelerated(values, errors), trend)

    @staticmethod
    def aitken(values: Floats) -> Floats:
        """Aitken's process: the limit of the geometric sequence through each three in a row.

        If v_n = L + c r^n has the steps d and then e up to v, then L = v - e^2 / (e - d).
        """
        steps = np.diff(values)
        with np.errstate(all="ignore"):
            return values[2:] - steps[1:] ** 2 / np.diff(steps)


def _settled(values: Floats, errors: Floats, start: int) -> Limit:
    """The values from `start` on agree within their errors."""
    trend = int(np.sign(values[start] - values[start - 1])) if start else 0
    moved = np.abs(np.diff(values[start:]))
    doubts = errors[start + 1 :] + moved
    best = int(np.argmin(doubts))
    return Limit(float(values[start + 1 + best]), float(doubts[best]), trend)


def _accelerated(values: Floats, errors: Floats) -> tuple[float, float]:
    """Aitken's process, repeated for as long as its last terms come closer together."""
    last, step, noise = values[-1], values[-1] - values[-2], errors[-1]
    best = last, 4 * abs(step) + noise
    for _ in range(3):
        if len(values) < 5:
            break
        values, errors = Limit.aitken(values), 4 * errors[2:]
        doubt = 4 * abs(values[-1] - values[-2]) + abs(values[-2] - values[-3]) + errors[-1]
        # Steps that grew before they shrank can put it behind the last value.
        if doubt < best[1] and (values[-1] - last) * np.sign(step) >= -noise - errors[-1]:
            best = values[-1], doubt
    return float(best[0]), float(best[1])
