"""Multinomial probabilities that keep their digits at any n, and the samples that matter.

The log-probability of counts k is remainder(n) - sum of (deviance(k, n p) + remainder(k)), and the
deviances alone sum to n I(k / n, p).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from blythdsl.objects.numbers import Floats
from blythdsl.sets import RELATIVE_ENTROPY
from blythdsl_projections.sanov.lattice import Counts

CELLS_AT_ONCE = 1 << 19


def deviance(counts: Any, means: Any) -> Floats:
    """k log(k / mean) - k + mean."""
    counts = np.asarray(counts, float)
    return RELATIVE_ENTROPY.terms(counts, means)


def remainder(counts: Any) -> Floats:
    """log k! - k log k + k, by Stirling's series once that difference would cancel."""
    k = np.asarray(counts, float)
    large, small = np.maximum(k, 16), np.minimum(k, 16)
    x = large**-2
    series = (1 / 12 - x * (1 / 360 - x * (1 / 1260 - x * (1 / 1680 - x / 1188)))) / large
    return np.where(  # type: ignore[no-any-return]
        k >= 16,
        np.log(2 * np.pi * large) / 2 + series,
        gammaln(small + 1) - xlogy(small, small) + small,
    )


def log_multinomial(counts: Any, n: Any, probs: Floats) -> Floats:
    """Along the last axis."""
    means = np.asarray(n)[..., None] * probs
    return remainder(n) - (deviance(counts, means) + remainder(counts)).sum(axis=-1)  # type: ignore[no-any-return]


def window(probs: Floats, n: int, depth: float) -> tuple[Counts, Counts]:
    """For each outcome, the counts whose deviance is at most `depth`.

    By Chernoff's bound, a count leaves its window with chance at most 2 exp(-depth).
    """
    means, ends = n * probs, []
    for start, way in ((np.ceil(means), -1), (np.floor(means), 1)):
        end = np.minimum(start, n)
        for step in 2 ** np.arange(n.bit_length())[::-1]:
            further = np.clip(end + way * step, 0, n)
            end = np.where(deviance(further, means) <= depth, further, end)
        ends.append(end.astype(np.int64))
    return np.minimum(*ends), np.maximum(*ends)


def count_samples(least: Counts, most: Counts, n: int, enough: float) -> float:
    """How many samples of size n lie between the limits; inf if that is surely past `enough`."""
    spare, widths = n - int(least.sum()), most - least
    if spare < 0 or spare > widths.sum() or (widths < 0).any():
        return 0.0
    spare = min(spare, int(widths.sum()) - spare)
    if spare * len(widths) > enough:
        return np.inf
    ways = np.zeros(spare + 1)
    ways[0] = 1
    for width in widths[widths > 0]:
        ways = np.cumsum(np.minimum(ways, 2 * enough))
        ways[width + 1 :] -= ways[: max(len(ways) - width - 1, 0)].copy()
    return float(ways[-1])


def samples_between(least: Counts, most: Counts, n: int) -> Iterator[Counts]:
    """Every sample of size n between the limits, in blocks."""
    size = len(least)
    after_least, after_most = (np.cumsum(end[::-1])[::-1] - end for end in (least, most))
    block = max(CELLS_AT_ONCE // size, 1)
    pending = [(np.zeros((1, size), np.int64), np.array([n]), 0)]
    while pending:
        counts, left, place = pending.pop()
        first = np.maximum(least[place], left - after_most[place])
        choices = np.maximum(np.minimum(most[place], left - after_least[place]) - first + 1, 0)
        if choices.sum() > block and len(counts) > 1:
            half = len(counts) // 2
            pending += [(counts[half:], left[half:], place), (counts[:half], left[:half], place)]
            continue
        starts = np.cumsum(choices) - choices
        taken = np.repeat(first - starts, choices) + np.arange(choices.sum())
        counts, left = np.repeat(counts, choices, axis=0), np.repeat(left, choices) - taken
        counts[:, place] = taken
        if place >= size - 2:
            counts[:, -1] += left
            yield counts
        else:
            pending.append((counts, left, place + 1))
