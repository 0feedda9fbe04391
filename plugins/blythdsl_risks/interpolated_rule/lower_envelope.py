"""Where the lowest of several smooth curves changes: the jumps of a rule with few actions.

Each curve is a Chebyshev series on each piece. Its terms bound it, which drops most curves. Two of
the rest cross at the real roots of their difference, and a root is uncertain by the curves' errors
over the slope of that difference.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from blythdsl.objects.numbers import Floats
from blythdsl_risks.chebyshev import Pieces

# Each later option is handicapped by this much more, so that a tie goes to the first.
_HANDICAP = 1e-11
# At this slope, the handicap would move a crossing by a ten-millionth of a piece.
_CLEAR_SLOPE = 1e-4
# A near tie counts as brief if it takes less than this share of all the pieces.
_BRIEF = 1e-4


def lowest(curves: Pieces) -> Pieces:
    """Columns of ones and zeros that mark the lowest curve, with an error of 1 around a switch."""
    count = curves.coefficients.shape[2]
    series = curves.coefficients.copy()
    series[:, 0] += _HANDICAP * np.arange(count)
    swing = abs(series[:, 1:]).sum(axis=1) + curves.errors
    contending = series[:, 0] - swing <= (series[:, 0] + swing).min(axis=1, keepdims=True)
    bands = [
        band
        for piece in np.flatnonzero(contending.sum(axis=1) > 1)
        for band in _bands(curves, int(piece), series[piece], np.flatnonzero(contending[piece]))
    ]
    edges = np.unique(np.r_[curves.low, curves.high, np.ravel(bands)])
    low, high = edges[:-1], edges[1:]
    middle = (low + high) / 2
    values, errors = np.transpose([curves(middle, j) for j in range(count)], (1, 2, 0))
    heights = values + _HANDICAP * np.arange(count)
    marks = np.where(np.isnan(heights), np.nan, heights.argmin(axis=1)[:, None] == np.arange(count))
    starts, stops = np.reshape(bands, (-1, 2)).T[:, :, None]
    doubtful = ((starts <= middle) & (middle <= stops)).any(axis=0)
    # Between two stretches of one option, a near tie is no switch: either choice is as good.
    clear = np.flatnonzero(~doubtful)
    if len(clear):
        after = np.searchsorted(clear, np.arange(len(low)))
        left, right = clear[(after - 1).clip(min=0)], clear[after.clip(max=len(clear) - 1)]
        inner = (
            (left < right)
            & (high[left] <= low)
            & (low[right] - high[left] < _BRIEF * np.ptp(edges))
        )
        idle = doubtful & inner & (marks[left] == marks[right]).all(axis=1)
        marks[idle], doubtful = marks[left[idle]], doubtful & ~idle
    # Only the options that are about as low may win within a band.
    rivals = ~(heights > (heights.min(axis=1) + 8 * errors.max(axis=1) + _CLEAR_SLOPE)[:, None])
    rivals |= (np.roll(marks, 1, axis=0) == 1) | (np.roll(marks, -1, axis=0) == 1)
    pieces = Pieces.constant(low, high, marks, doubtful[:, None] * rivals * 1.0)
    pieces.rough[:] = doubtful
    return pieces


def _bands(curves: Pieces, piece: int, series: Floats, rivals: Any) -> list[tuple[float, float]]:
    """Intervals that hold the switches of one piece."""
    low, high, errors = curves.low[piece], curves.high[piece], curves.errors[piece]
    if curves.rough[piece]:
        return [(low, high)]
    bands = []
    for i, j in itertools.combinations(rivals, 2):
        gap = chebyshev.chebtrim(series[:, i] - series[:, j], 1e-15)
        roots = chebyshev.chebroots(gap)
        for root in roots[(abs(roots.imag) < 1e-9) & (abs(roots.real) < 1 + 1e-6)].real:
            slope = chebyshev.chebval(root, chebyshev.chebder(gap))
            heights = chebyshev.chebval(root, series)
            # A clean crossing is no tie, so it is placed without the handicap.
            clean = abs(slope) > _CLEAR_SLOPE
            handicap = _HANDICAP * (j - i)
            root -= (chebyshev.chebval(root, gap) + clean * handicap) / slope
            blur = errors[i] + errors[j] + (not clean) * handicap
            if heights[i] <= heights.min() + 2 * (blur + handicap):
                ends = np.clip(root + np.array([-1, 1]) * (blur / abs(slope) + 1e-14), -1, 1)
                start, stop = low + (ends + 1) / 2 * (high - low)
                # The loss's own thresholds were rounded too.
                rounding = 2 * abs(np.spacing(stop))
                bands.append((max(start - rounding, low), min(stop + rounding, high)))
    return bands
