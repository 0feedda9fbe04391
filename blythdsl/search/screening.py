"""Sampling a line at its breaks, however many there are.

Less the sum of its jumps, which is known, the function is continuous and changes on the model's
scale. So a few samples give its value beside every break, to within the error with which they
foretell each other. Only the breaks that may then matter are computed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl.search.breaks import Breaks
from blythdsl.search.lines import MOST_SAMPLES, Line

Matters: TypeAlias = Callable[[Line, Floats, Floats], Any]
"""Which of some sorted places may change the answer, from guesses and their margins."""

# Up to this many, it is as cheap to compute the function at all of them.
FEW_BREAKS = 300
# A sample's misfit is that of a gap twice as wide, so this is 16 times a smooth curve's error.
SAFETY = 4
_NEIGHBOURS = 4


def with_breaks(line: Line, breaks: Breaks, matters: Matters) -> Line:
    """The line cut into pieces, with samples at their ends and within them."""
    if not len(breaks):
        return line
    line = replace(line, cuts=breaks.cuts)
    starts = np.clip(np.r_[line.places[0], breaks.above], *line.places[[0, -1]])
    stops = np.clip(np.r_[breaks.below, line.places[-1]], *line.places[[0, -1]])
    inner = np.linspace(starts, stops, 5 if len(breaks) <= FEW_BREAKS else 3)
    # The outermost pieces may run to the end of a ladder, which has samples of its own.
    inner = inner[:, (starts < stops) & _has_few_samples(line, starts, stops)]
    places = np.r_[breaks.below, breaks.at, breaks.above, inner.ravel()]
    places = np.unique(np.round(places) if line.whole else places)
    places = places[(places > line.places[0]) & (places < line.places[-1])]
    if len(breaks) <= FEW_BREAKS:
        return line.extended(places)
    # An odd stride takes each kind of place in turn.
    line = line.extended(places[:: len(places) // (2 * FEW_BREAKS) | 1])
    while len(line) <= MOST_SAMPLES:
        guesses, margins = _foretold(line, breaks, places)
        wanted = matters(line, guesses, margins) & ~np.isin(places, line.places)
        if not wanted.any():
            return line
        line = line.extended(_halving(line, places, wanted))
    return replace(line, capped=True)


def _has_few_samples(line: Line, starts: Floats, stops: Floats) -> Any:
    return np.searchsorted(line.places, stops) - np.searchsorted(line.places, starts) < 5


def _foretold(line: Line, breaks: Breaks, places: Floats) -> tuple[Floats, Floats]:
    known = line.kept(np.isfinite(line.values))
    if len(known) < 3:
        return np.zeros(len(places)), np.full(len(places), np.inf)
    x, smooth = known.places, known.values - breaks.risen(known.places)
    shares = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    misfits = np.abs(smooth[1:-1] - smooth[:-2] - shares * (smooth[2:] - smooth[:-2]))
    # A sample that all but touches its neighbour fits too well: scale it to the middle of its gap.
    misfits = (misfits + known.noise[1:-1]) / np.maximum(4 * shares * (1 - shares), 0.05)
    padded = np.pad(misfits, _NEIGHBOURS + 1, mode="edge")
    worst = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1).max(axis=1)
    guesses = np.interp(places, x, smooth) + breaks.risen(places)
    return guesses, SAFETY * np.interp(places, x, worst)


def _halving(line: Line, places: Floats, wanted: Any) -> Floats:
    """In each gap between samples, the wanted places if they are few, or else the middle one."""
    chosen = places[wanted]
    gaps = np.searchsorted(line.places, chosen)
    _, firsts, index, counts = np.unique(gaps, True, True, True)
    return np.asarray(np.r_[chosen[counts[index] <= 3], chosen[firsts + counts // 2]])
