"""Adaptive quadrature and summation of a batch of integrands, in the log domain.

An integral is done when its panels' errors add up to no more than it is allowed. Until then, each
panel with more than an equal share of that allowance is cut: at the root of a switch if it holds
one, else towards the edge where its trouble lies, else evenly. A panel whose nodes hint at a peak
or a jump between them is cut whatever its error. Each integral keeps its own exponent, `top`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.numerics import sampling as rows
from blythdsl.numerics.arrays import LEAST_LOG, Floats, Indices
from blythdsl.numerics.panels import Panels, Runs
from blythdsl.numerics.roots import find_roots
from blythdsl.numerics.sampling import Source, Survey, survey

# Limits on effort. An integral that meets one keeps the error that it has, and may be refused.
_ROUNDS = 60
_SEARCHING_ROUNDS = 30
_PANELS_EACH = 1500
_PANELS_IN_ALL = 100_000
_FEW_PANELS = 100
# Where rounding exceeds the values, every panel hints at a peak.
_PANELS_IN_NOISE = 200
# In logs. e^-40 is below the rounding of a sum, and e^-700 is about the least float.
NEGLIGIBLE, _UNDERFLOW = 40.0, 700.0
# A term this far below the largest is held to the error of one that is just so far below.
_MINOR_TERM = 5.0


@dataclass(frozen=True)
class Totals:
    """For each factor and item. `value`, `error`, `size` and `noise` are times exp(`top`).

    `error` is the rule's and `noise` the integrand's own. `infinite` has bit 1 for a value inf
    and bit 2 for -inf. `trouble` is a place where the integrand is not finite.

    For each of the `panels`, `headroom` is the log of the factor by which the integrand would have
    to grow there to matter, and `least_mass` the log of the least weight in which a window would.
    """

    top: Floats
    value: Floats
    error: Floats
    size: Floats
    noise: Floats
    unsettled: Any
    infinite: Any
    undefined: Any
    trouble: Floats
    panels: Panels
    headroom: Floats
    least_mass: Floats


def _highest(values: Floats, item: Indices, count: int) -> Floats:
    highest = np.full(count, LEAST_LOG)
    np.maximum.at(highest, item, values)
    return highest


class _Tally:
    """A survey's panels, on the scale of their items and summed over each."""

    def __init__(self, found: Survey, count: int) -> None:
        self.item = item = found.panels.item
        sums = found.sums
        alive = sums[rows.ERROR : rows.NOISE + 1].any(axis=0)
        tops = np.where(alive, sums[rows.TOP], -np.inf)
        self.top = np.array([_highest(top, item, count) for top in tops])
        self.parts = sums[rows.VALUE : rows.NOISE + 1] * np.exp(tops - self.top.take(item, 1))
        totals = [[np.bincount(item, row, count) for row in part] for part in self.parts]
        self.value, self.error, self.size, self.noise = np.array(totals)
        self.mass = _highest(found.hints[rows.MASS], item, count)
        self.panels = np.bincount(item, minlength=count)


def _suspect(found: Survey, tally: _Tally, rough: bool) -> Any:
    """Panels that must be cut whatever their error estimates say."""
    item, hints = tally.item, found.hints
    mass = hints[rows.MASS]
    heavy = (mass > tally.mass[item] - NEGLIGIBLE) | (mass < LEAST_LOG / 2)
    floors = tally.top.take(item, 1) - NEGLIGIBLE
    heavy |= (found.sums[rows.TOP] > floors).any(axis=0) & (mass > tally.mass[item] - _UNDERFLOW)
    marked = (hints[rows.SUSPECT] > 0) | (rough and isinstance(found.panels, Runs))
    peaked = (found.sums[rows.PEAK] > floors).any(axis=0)
    return ((marked & heavy) | peaked) & found.panels.divisible


def integrate(
    source: Source,
    panels: Panels,
    count: int,
    rtol: float,
    wanted: Any,
    rough: bool,
    jumps: bool,
    peers: float | None = None,
) -> Totals:
    """Refine until each `wanted` integral has an error within rtol of its size, or of its noise.

    A `rough` summand is never trusted to follow a polynomial. With `jumps`, the rounding of the
    places where the integrand jumps counts in the error. With `peers`, the integrals are terms of
    one sum, which also holds a term exp(`peers`).
    """
    most = max(_PANELS_EACH, _PANELS_IN_ALL // count)
    finished = []
    found = survey(source, panels)
    for turn in range(_ROUNDS + 1):
        tally = _Tally(found, count)
        item = tally.item
        allowed = np.where(wanted, _allowed(tally, rtol, peers), np.inf)
        hopeless = found.sums[rows.INFINITE] + (
            found.sums[rows.UNDEFINED] > tally.mass[item] - source.neglected
        ) * (found.hints[rows.SUSPECT] == 0)
        factor, panel = np.nonzero(hopeless)
        allowed[factor, item[panel]] = np.inf
        share = np.where(tally.error > allowed, allowed / np.maximum(tally.panels, 1), np.inf)
        excess = tally.parts[1] / (share.take(item, 1) + 1e-300)
        suspect = _suspect(found, tally, rough) & (allowed.min(axis=0) < np.inf)[item]
        is_clear = (tally.noise < tally.size) & (abs(tally.top) < 2.0**52)
        is_noise = ~is_clear.any(axis=0) & tally.size.any(axis=0)
        crowded = (tally.panels > np.where(is_noise, _PANELS_IN_NOISE, most))[item]
        if (suspect & crowded).any():
            _distrust(found, suspect & crowded)
            tally, suspect = _Tally(found, count), suspect & ~crowded
        worst = excess.max(axis=0)
        chosen = ((worst > 1) & found.panels.divisible) | (suspect & (turn < _SEARCHING_ROUNDS))
        chosen &= ~crowded
        if turn == _ROUNDS or not chosen.any():
            break
        busy = np.bincount(item[chosen], minlength=count)[item] > 0
        finished.append(found[~busy])
        lean = found.sums[rows.LEAN, excess.argmax(axis=0), np.arange(len(item))] * (worst > 1)
        parents = found[chosen]
        fine = ((worst > 1e5) | suspect)[chosen]
        children = parents.panels.split(lean[chosen], fine, _roots(source, parents))
        found = Survey.joined([found[busy & ~chosen], survey(source, children)])
    if finished:
        found = Survey.joined([*finished, found])
        tally = _Tally(found, count)
    return _totals(source, found, tally, jumps, _allowed(tally, rtol, peers))


def _allowed(tally: _Tally, rtol: float, peers: float | None) -> Floats:
    size = tally.size
    if peers is not None:
        largest = np.maximum((tally.top + np.log(size)).max(axis=1, keepdims=True), peers)
        size = np.maximum(size, np.exp(largest - _MINOR_TERM - tally.top))
    allowed: Floats = rtol * size + 3 * tally.noise
    return allowed


def _distrust(found: Survey, chosen: Any) -> None:
    """Let the error of panels that could not be searched be all that they might hold."""
    size = found.sums[rows.SIZE]
    found.sums[rows.ERROR] = np.where(chosen, size + (size == 0), found.sums[rows.ERROR])


def _roots(source: Source, found: Survey) -> Floats:
    """For each panel with a bracket, the step at which its switch changes sign."""
    roots = np.full(len(found.panels), np.nan)
    bracketed = np.flatnonzero(found.hints[rows.SWITCH])
    if not len(bracketed) or isinstance(found.panels, Runs):
        return roots
    panels, hints = found.panels[bracketed], found.hints[:, bracketed]
    which = hints[rows.SWITCH].astype(np.intp) - 1

    def switch(steps: Floats, chosen: Indices) -> tuple[Floats, Floats]:
        anchor, offset, _ = panels[chosen].places(steps[None])
        values = np.array(source.switches(panels[chosen].item, anchor, offset))
        return values[which[chosen], 0, np.arange(len(chosen))], np.zeros(len(chosen))

    before, after, at_before, at_after = hints[rows.BEFORE : rows.AT_AFTER + 1]
    tolerance = 2e-16 * abs(panels.table[1])
    roots[bracketed] = find_roots(switch, before, after, at_before, at_after, tolerance).at
    return roots


def _displaced(found: Survey, tally: _Tally, count: int) -> Floats:
    """The error from jumps, the ends included, whose places have been rounded to floats."""
    item, low, high, _, side = found.panels.table
    order = np.flatnonzero(side == 0)
    order = order[np.lexsort((low[order], item[order]))]
    item, low, high = tally.item[order], low[order], high[order]
    scale = np.exp(np.minimum(found.sums[rows.TOP][:, order] - tally.top[:, item], 600))
    at_low, at_high = found.sums[rows.AT_LOW :][:, :, order] * (scale / (high - low))
    touching = (np.roll(low, -1) == high) & (np.roll(item, -1) == item)
    beyond = np.roll(at_low, -1, axis=1) * touching
    jumps = abs(at_high - beyond) * (abs(at_high - beyond) > 0.2 * abs(at_high))
    error = jumps * _rounding(high) + abs(at_low) * (_rounding(low) * ~np.roll(touching, 1))
    return np.array([np.bincount(item, np.nan_to_num(row), count) for row in error])


def _rounding(places: Floats) -> Floats:
    rounding: Floats = 2.0**-52 * abs(places) * may_be_rounded(places)
    return rounding


def may_be_rounded(places: Floats) -> Any:
    """A round number is taken to be exact, unless all floats of its size are round."""
    return (places * 1024 % 1 > 0) | ((abs(places) > 2.0**43) & np.isfinite(places))


def _totals(source: Source, found: Survey, tally: _Tally, jumps: bool, allowed: Floats) -> Totals:
    count = len(tally.mass)
    item = tally.item
    infinite = np.zeros(tally.top.shape, np.int8)
    undefined = np.zeros(tally.top.shape, bool)
    trouble = np.full(tally.top.shape, np.nan)
    missing = found.sums[rows.UNDEFINED] > tally.mass[item] - source.neglected
    factor, panel = np.nonzero(missing | (found.sums[rows.INFINITE] > 0))
    at = (factor, item[panel])
    np.bitwise_or.at(infinite, at, found.sums[rows.INFINITE, factor, panel].astype(np.int8))
    np.logical_or.at(undefined, at, missing[factor, panel])
    trouble[at] = found.hints[rows.TROUBLE, panel]
    noise = tally.noise + _displaced(found, tally, count) if jumps else tally.noise
    # Adding up very many panels rounds as often.
    noise = noise + 2.0**-53 * np.maximum(tally.panels - _FEW_PANELS, 0) * tally.size
    sums = (tally.value, tally.error, tally.size, noise)
    return Totals(
        tally.top,
        *sums,
        tally.error > allowed,
        infinite,
        undefined,
        trouble,
        found.panels,
        *_room(found, tally),
    )


def _room(found: Survey, tally: _Tally) -> tuple[Floats, Floats]:
    """`Totals.headroom` and `Totals.least_mass`. The weight counts as one more integrand."""
    mass = found.hints[rows.MASS]
    logs = np.vstack([found.sums[rows.TOP] + np.log(found.sums[rows.SIZE]), mass])
    floors = (
        np.vstack([tally.top + np.log(tally.size), tally.mass]).take(tally.item, 1) - NEGLIGIBLE
    )
    headroom = np.where(mass < LEAST_LOG / 2, np.inf, np.fmin.reduce(floors - logs, axis=0))
    return headroom, np.maximum(floors.min(axis=0), floors[-1] - _UNDERFLOW)
