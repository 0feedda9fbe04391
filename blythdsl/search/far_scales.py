"""Scales that no formula shows, because they lie inside a query: a demand of five million, say.

A few probes go on past each ladder, far apart. Where they break its trend, or a query's signals
show that they stepped over a change, the ladder is made to pass that place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from blythdsl.errors import BlythError
from blythdsl.numerics.extrapolation import Limit
from blythdsl.objects.numbers import Floats
from blythdsl.search.axes import Axis, Ladder
from blythdsl.search.breaks import MARGIN
from blythdsl.search.lines import Curve, Line, sign_changes

# No unit in use makes a quantity larger than this, or smaller than its reciprocal.
FARTHEST = 1e30
# No power of the rungs' ratio, so that a probe is no rung.
_STRIDE = 1000.0
# A logarithm's steps are equal, and those of any power that has a limit shrink by more than this.
_GROWING = 0.5
# A limit that is known to this share of the values needs no more rungs.
_SETTLED = 1e-8
# So many samples let a cubic through four be checked at the fifth.
_FEWEST = 5

_Probe = tuple[float, float, float]
Crossed = Callable[[float, float], bool]
"""Whether a query changes between two places at which the curve has been evaluated."""


def _never(first: float, second: float) -> bool:
    return False


def past_far_scales(curve: Curve, axis: Axis, crossed: Crossed = _never) -> Axis:
    """The axis, with each ladder long enough to pass what the probes show."""
    whole = axis.kind == "whole"
    ladders = (
        each if each.limit else _passing(curve, each, whole, crossed) for each in axis.ladders
    )
    return replace(axis, ladders=tuple(ladders))


def up_to_a_root(curve: Curve, axis: Axis) -> Axis:
    """The axis, cut short before its upper ladder ends if the function changes sign by then."""
    for ladder in (each for each in axis.ladders if each.side > 0):
        with suppress(BlythError):
            line = Line.sampled(curve, axis.places[:_FEWEST])
            for place in np.union1d(axis.places, ladder.rungs)[_FEWEST:, None]:
                if len(sign_changes(line := line.including(place))):
                    others = tuple(each for each in axis.ladders if each is not ladder)
                    return replace(axis, places=line.places, ladders=others)
    return axis


def _passing(curve: Curve, ladder: Ladder, whole: bool, crossed: Crossed) -> Ladder:
    try:
        rungs = Line.sampled(curve, ladder.rungs[-5:])
    except BlythError:
        return ladder
    order = slice(None, None, int(ladder.side))
    values, noise = rungs.values[order], rungs.noise[order]
    probes = _probes(curve, ladder, whole)
    if np.isfinite(values).all():
        turn = _last_turn((float(ladder.rungs[-1]), values, noise), probes, crossed)
    elif np.isfinite(values).any() or math.isinf(ladder.end):
        return ladder
    else:
        # All that is finite may lie nearer to the end, as for a generating function.
        turn = next((place for place, value, _ in probes if math.isfinite(value)), None)
    if turn is None:
        return ladder
    origin = 0.0 if math.isinf(ladder.end) else ladder.end
    distance = abs(turn - origin)
    longer = ladder.passing(distance if math.isinf(ladder.end) else 1 / distance, origin, whole)
    return replace(longer, past=turn)


def _last_turn(
    rungs: tuple[float, Floats, Floats], probes: Iterator[_Probe], crossed: Crossed
) -> float | None:
    """The farthest probe that the values on the last rungs do not foretell."""
    place, values, noise = rungs
    limit = Limit.of(values, noise)
    # A ladder's step is as large as a probe's, for a logarithm, if it is taken five times.
    step = 5 * (values[-1] - values[-2])
    sign = np.sign(step) * (abs(step) > 5 * noise[-2:].sum())
    grows, swings = math.isinf(limit.value), math.isnan(limit.value) and not limit.trend
    last, turn, slight = (place, values[-1], noise[-1]), None, _SETTLED * abs(values).max()
    is_known = limit.error <= slight
    for probe in takewhile(lambda probe: math.isfinite(probe[1]), probes):
        change, doubt = probe[1] - last[1], probe[2] + last[2]
        has_root = probe[1] * last[1] < 0 and abs(probe[1]) > probe[2] and abs(last[1]) > last[2]
        if grows and not (doubt < _GROWING * abs(step) or has_root):
            break
        now = np.sign(change) * (abs(change) > doubt)
        now_grows = bool(now) and abs(change) >= _GROWING * abs(step)
        is_steady = now_grows == grows and now in (0, sign)
        if not now_grows and (abs(change) > doubt + slight or not (is_known or turn)):
            is_steady &= is_known and (limit.value - probe[1]) * now >= -doubt - slight
        if has_root or crossed(last[0], probe[0]) or not (is_steady or swings):
            turn = probe[0]
        last, step, sign, grows = probe, change, now, now_grows
    return turn


def _probes(curve: Curve, ladder: Ladder, whole: bool) -> Iterator[_Probe]:
    """Places with their values and errors, for as long as those can be computed."""
    place, is_endless = float(ladder.rungs[-1]), math.isinf(ladder.end)
    while True:
        if is_endless:
            place = ladder.side * abs(place) * _STRIDE
            is_inside = abs(place) < (2.0**53 if whole else FARTHEST)
        else:
            place = ladder.end + (place - ladder.end) / _STRIDE
            is_inside = abs(place - ladder.end) > max(MARGIN * abs(ladder.end), 1 / FARTHEST)
        if not is_inside:
            return
        try:
            line = Line.sampled(curve, np.array([place]))
        except BlythError:
            return
        yield place, float(line.values[0]), float(line.noise[0])
