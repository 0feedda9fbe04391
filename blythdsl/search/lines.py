"""Searching a function of one number. Each step adds a batch of points to one sorted sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from blythdsl.numerics.arrays import Indices
from blythdsl.objects.numbers import EPSILON, Floats

Curve: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Values and absolute errors at a batch of places. An unknown value is NaN."""


HALVINGS = 10
"""The first samples have the scale of the formulas, and are refined to a thousandth of it."""
# Values that fall by this factor at each of four steps in a row are a tail, not a swing.
_DYING = 1 / 16
_VANISHING = 1e-100
# A gap is halved if the cubic misses a sample by these shares of the values' range and of the room
# that they have, and by so many errors: a cubic magnifies the errors of its four samples.
_OF_RANGE, _OF_ROOM, _OF_NOISE = 1 / 16, 1 / 4, 16
# Limits on effort. A line that meets one is `capped`.
MOST_ROUNDS = 150
MOST_SAMPLES = 30_000
MOST_ADDED = 4000


def negative(curve: Curve) -> Curve:
    def negated(places: Floats) -> tuple[Floats, Floats]:
        values, errors = curve(places)
        return -values, errors

    return negated


def along(surface: Curve, through: Floats, *columns: int) -> Curve:
    """A function of all the axes as one of the given ones, the rest held at a point."""

    def curve(places: Floats) -> tuple[Floats, Floats]:
        points = np.tile(through, (len(places), 1))
        points[:, columns] = places.reshape(len(places), -1)
        return surface(points)

    return curve


@dataclass(frozen=True)
class Peak:
    """A greatest value. `reach` is how far from `place` the values cannot be told from it.

    `error` is that of this peak, and `ceiling` is as high as any other may reach.
    """

    place: float
    reach: float
    value: float
    error: float
    ceiling: float


@dataclass(frozen=True, eq=False)
class Line:
    """A curve, and what is known of it. If `whole`, only whole numbers are tried.

    It is smooth on each piece between its `cuts`, and no piece says anything about another. It is
    `capped` if a search met a limit with work left to do. `failure` says why a ladder stops short.
    """

    curve: Curve
    places: Floats
    values: Floats
    errors: Floats
    whole: bool = False
    cuts: Floats = field(default_factory=lambda: np.empty(0))
    capped: bool = False
    failure: str = ""

    @classmethod
    def sampled(cls, curve: Curve, places: Floats, whole: bool = False) -> Line:
        places = np.unique(places)
        return cls(curve, places, *curve(places), whole)

    def __len__(self) -> int:
        return len(self.places)

    def kept(self, which: Indices | NDArray[np.bool_]) -> Line:
        places, values, errors = self.places[which], self.values[which], self.errors[which]
        return replace(self, places=places, values=values, errors=errors)

    @property
    def pieces(self) -> Indices:
        return np.searchsorted(self.cuts, self.places, "right")

    def negated(self) -> Line:
        return replace(self, curve=negative(self.curve), values=-self.values)

    def extended(self, places: Floats) -> Line:
        """The line with more samples inside its range; itself if none of them is new."""
        places = np.round(places) if self.whole else places
        return self.including(places[(places > self.places[0]) & (places < self.places[-1])])

    def including(self, places: Floats) -> Line:
        new = np.setdiff1d(places, self.places)
        if not len(new):
            return self
        values, errors = self.curve(new)
        joined = replace(
            self,
            places=np.concatenate([self.places, new]),
            values=np.concatenate([self.values, values]),
            errors=np.concatenate([self.errors, errors]),
        )
        return joined.kept(np.argsort(joined.places))

    def grown(self, propose: Callable[[Line], Floats], most: int = MOST_SAMPLES) -> Line:
        """Sample what `propose` asks for, until it asks for nothing new, or for `most` too many."""
        line = self
        for _ in range(MOST_ROUNDS):
            with np.errstate(all="ignore"):
                wanted = propose(line)
            wanted = wanted[~np.isnan(wanted)]
            if len(line) + len(wanted) > len(self) + most:
                break
            line, before = line.extended(wanted), line
            if line is before:
                return line
        return replace(line, capped=True)

    @property
    def noise(self) -> Floats:
        finite = np.isfinite(self.values)
        return np.where(finite, self.errors + 4 * EPSILON * np.abs(self.values), 0.0)

    @property
    def signs(self) -> Floats:
        """+1 or -1, or 0 where a value is unknown or within its error of zero."""
        return np.where(np.abs(self.values) > self.noise, np.sign(self.values), 0.0)


def resolved(line: Line, room: Callable[[Floats], Floats], most: int = MOST_ADDED) -> Line:
    """Halve the gaps where the samples do not yet foretell each other.

    `room` says how far each value would have to be wrong to change the answer.
    """
    halvings = iter(range(HALVINGS))

    def propose(line: Line) -> Floats:
        count = len(line)
        if next(halvings, None) is None:
            return np.empty(0)
        if count < 5:
            return (line.places[1:] + line.places[:-1]) / 2
        own, pieces = np.arange(count), line.pieces
        first, stop = (np.searchsorted(pieces, pieces, side) for side in ("left", "right"))
        start = np.where(stop - first >= 5, np.clip(own - 2, first, stop - 5), own - 2)
        window = np.clip(start, 0, count - 5)[:, None] + np.arange(5)
        others = window[window != own[:, None]].reshape(count, 4)
        surprise = np.abs(_interpolated(line, others) - line.values)
        least = np.maximum.reduce(
            [
                _OF_RANGE * np.ptp(line.values[window], axis=1),
                _OF_ROOM * room(line.values)[window].min(axis=1),
                _OF_NOISE * line.noise[window].max(axis=1),
            ]
        )
        inner = (stop - first >= 5) & (own > first) & (own < stop - 1)
        doubtful = np.flatnonzero(inner & (surprise > least) & ~_dies_away(line.values[window]))
        sides = line.places[np.concatenate([doubtful - 1, doubtful + 1])]
        return np.asarray((np.tile(line.places[doubtful], 2) + sides) / 2)

    return line.grown(propose, most)


def _dies_away(windows: Floats) -> NDArray[np.bool_]:
    """Whether each value is a small share of the one before, as in a tail that no cubic fits."""

    def falling(values: Floats) -> NDArray[np.bool_]:
        shares = values[:, 1:] / values[:, :-1]
        return np.asarray(((values[:, 1:] == 0) | ((shares > 0) & (shares < _DYING))).all(axis=1))

    return falling(windows) | falling(windows[:, ::-1])


def _interpolated(line: Line, others: Indices) -> Floats:
    """Each sample as the cubic through four others has it, by Neville's scheme."""
    offsets = line.places[others] - line.places[:, None]
    table = line.values[others]
    for order in range(1, 4):
        left, right = offsets[:, :-order], offsets[:, order:]
        table = (right * table[:, :-1] - left * table[:, 1:]) / (right - left)
    return table[:, 0]


def summits(line: Line) -> Indices:
    """The samples that are as high as their neighbours in the same piece."""
    values, cut = np.nan_to_num(line.values, nan=-np.inf), np.diff(line.pieces) > 0
    rises = values[1:] > values[:-1]
    high = np.r_[True, rises | cut] & np.r_[~rises | cut, True]
    return np.flatnonzero(high & np.isfinite(line.values))


def _around(line: Line, tops: Indices) -> tuple[Floats, Floats, Floats]:
    """For five samples about each summit: offsets, drops and the slopes between them."""
    window = tops + np.arange(-2, 3)[:, None]
    absent = (window < 0) | (window >= len(line))
    window, pieces = np.clip(window, 0, len(line) - 1), line.pieces
    absent |= pieces[window] != pieces[tops]
    offsets = np.where(absent, np.nan, line.places[window] - line.places[tops])
    drops = np.where(absent, np.nan, line.values[tops] - line.values[window])
    return offsets, drops, -np.diff(drops, axis=0) / np.diff(offsets, axis=0)


def _gains(line: Line, tops: Indices) -> Floats:
    """How much higher than each summit a curve that is concave about it can rise.

    A concave curve lies below each chord's extension. So it gains at most the drop to one
    neighbour, scaled by the ratio of the two gaps.
    """
    offsets, drops, slopes = _around(line, tops)
    left, right = -offsets[1], offsets[3]
    clear = drops - line.noise[tops] / 64
    inside = np.fmax(clear[1] * right / left, clear[3] * left / right)
    at_end = np.fmax(-slopes[3] * right - drops[3], slopes[0] * left - drops[1])
    gains = np.where(np.isnan(left + right), at_end, inside)
    # Next to a jump the secant says nothing, once no number lies between the samples.
    tight = np.fmin(left, right) <= np.maximum(
        4 * EPSILON * np.abs(line.places[tops]), 1e-18 * np.median(np.diff(line.places))
    )
    gains = np.where(tight, np.fmin(gains, np.fmin(drops[1], drops[3])), gains)
    # With no finite neighbour, all of the curve that is finite may lie before the next sample.
    is_alone = ~np.isfinite(drops[[1, 3]]).any(axis=0) & np.isfinite(np.fmin(left, right))
    gains = np.where(is_alone, np.where(tight, 0.0, np.inf), gains)
    flat = np.fmax(drops[1], drops[3]) <= line.noise[tops] / 8
    return np.where(flat | np.isnan(gains), 0.0, np.maximum(gains, 0.0))


def polished(line: Line, floor: float | None = None, enough: float = np.inf) -> Line:
    """Close in on each summit that may reach `floor`, or else the highest value.

    Leave a summit once it is known to within its noise, or to be higher than `enough`.
    """
    first = line.places

    def propose(line: Line) -> Floats:
        tops = summits(line)
        if len(line) < 3 or not len(tops):
            return np.empty(0)
        gains, heights, noise = _gains(line, tops), line.values[tops], line.noise[tops]
        hopeful = heights + 4 * gains + noise >= (heights.max() if floor is None else floor)
        wanted = hopeful & (gains > noise / 8) & (heights - noise <= enough)
        # Where a tail has underflowed to 0, there is nothing to close in on.
        wanted &= (heights != 0) | (gains > _VANISHING)
        return _spread(_guesses(line, tops[wanted & ~_is_noise(line, tops, first)]))

    return line.grown(propose)


def towards_the_top(line: Line) -> Line:
    """Resolved and polished wherever the greatest value may lie."""
    return polished(resolved(line, lambda values: np.nanmax(values) - values))


def towards_zero(line: Line) -> Line:
    """Polished at each peak and each dip that may pass through 0."""
    return polished(polished(line, 0.0, 0.0).negated(), 0.0, 0.0).negated()


def _is_noise(line: Line, tops: Indices, first: Floats) -> NDArray[np.bool_]:
    """Whether a summit ties with neighbours that are far closer than the `first` samples were.

    Values whose errors are as large as stated are ragged at every scale, and each new sample
    there would make another summit.
    """
    cells = np.clip(np.searchsorted(first, line.places[tops]), 1, len(first) - 1)
    widths = np.ptp(line.places[_neighbours(line, tops)], axis=0)
    return np.asarray((widths <= np.diff(first)[cells - 1] / 2**HALVINGS) & _is_level(line, tops))


def _neighbours(line: Line, tops: Indices) -> Indices:
    return np.asarray(np.clip(tops + np.array([[-1], [1]]), 0, len(line) - 1))


def _is_level(line: Line, tops: Indices) -> NDArray[np.bool_]:
    """Whether a summit ties with both its neighbours, within their errors."""
    sides, noise = _neighbours(line, tops), line.noise
    drops = line.values[tops] - line.values[sides]
    return np.asarray((np.abs(drops) <= noise[tops] + noise[sides]).all(axis=0))


def _guesses(line: Line, tops: Indices) -> Floats:
    """Each summit's neighbours and itself, then where a smooth top, a kink or a jump would be."""
    offsets, drops, slopes = _around(line, tops)
    left, right = offsets[1], offsets[3]
    vertex = (left + slopes[1] * (right - left) / (slopes[1] - slopes[2])) / 2
    margin = np.fmax(np.abs(vertex) / 4, (right - left) / 200)
    kink_left = (slopes[0] * left + drops[1]) / (slopes[0] - slopes[2])
    kink_right = (slopes[3] * right + drops[3]) / (slopes[3] - slopes[1])
    cliff_left, cliff_right = ~(slopes[1] < 8 * slopes[0]), ~(slopes[2] > 8 * slopes[3])
    guesses = [
        np.nan_to_num(left),
        np.nan_to_num(right),
        np.zeros(len(tops)),
        vertex,
        vertex - margin,
        vertex + margin,
        np.where(drops[3] * -left > drops[1] * right, kink_left, kink_right),
        left * np.where(cliff_left, 15 / 16, 1 / 3),
        right * np.where(cliff_right, 15 / 16, 1 / 3),
        np.where(cliff_left, left / 2, np.nan),
        np.where(cliff_right, right / 2, np.nan),
    ]
    return np.asarray(line.places[tops] + np.array(guesses))


def _spread(guesses: Floats) -> Floats:
    """The guesses that keep their distance: between near twins, noise would pick the summit."""
    low, high = guesses[:2]
    for row in range(3, len(guesses)):
        crowded = (np.abs(guesses[:row] - guesses[row]) <= (high - low) / 2000).any(axis=0)
        guesses[row, crowded | ~((low < guesses[row]) & (guesses[row] < high))] = np.nan
    return guesses[3:].ravel()


def highest(line: Line) -> Peak:
    """The highest sample; of several peaks that tie within their errors, the nearest to 0."""
    tops = summits(line)
    if np.isposinf(line.values).any() or not len(tops):
        value = float(np.nanmax(line.values))
        places = line.places[line.values == value]
        return Peak(float(places[np.argmin(np.abs(places))]), 0.0, value, 0.0, value)
    values, noise = line.values, line.noise
    with np.errstate(all="ignore"):
        gains = np.zeros(len(tops)) if line.whole or len(line) < 3 else _gains(line, tops)
    level = values >= np.max(values[tops] - noise[tops]) - noise
    ties = tops[level[tops]]
    ties = ties[noise[ties] <= 8 * noise[ties].min()]
    top = ties[np.argmin(np.abs(line.places[ties]) * (1 - 1e-4 * np.sign(line.places[ties])))]
    lower = np.flatnonzero(~level)
    nearest = np.concatenate([lower[lower < top][-1:], lower[lower > top][:1]])
    # Along a plateau any place is as good as another.
    at_an_end = top in (0, len(line) - 1) or np.ptp(line.pieces[top - 1 : top + 2]) > 0
    exact = at_an_end or len(nearest) < 2
    if line.whole and not exact:
        # Two whole numbers often tie exactly, and more do so only on a plateau.
        tied = values[nearest[0] + 1 : nearest[1]]
        exact = len(tied) < 3 or not np.ptp(tied)
    reach = 0.0 if exact else np.abs(line.places[nearest] - line.places[top]).max() - line.whole
    # A lower summit that stands out by less than its noise has no slopes to extend.
    is_ragged = ~level[tops] & _is_level(line, tops)
    heights = values[tops] + np.where(is_ragged, 0.0, gains) + noise[tops]
    own = heights[np.isin(tops, ties)].max()
    ceiling = heights[~level[tops]].max(initial=own)
    return Peak(
        float(line.places[top]), float(reach), float(values[top]), own - values[top], ceiling
    )


def sign_changes(line: Line) -> Indices:
    """Pairs of samples of opposite sign, with no sample of known sign between them."""
    signed = np.flatnonzero(line.signs)
    changes = np.flatnonzero(np.diff(line.signs[signed]))
    return np.column_stack([signed[changes], signed[changes + 1]])


def narrowed(line: Line, most: int = MOST_SAMPLES) -> Line:
    """Close in on each change of sign, as far as the errors allow."""

    def propose(line: Line) -> Floats:
        pairs, pieces = sign_changes(line), line.pieces
        smooth = pairs[pieces[pairs[:, 0]] == pieces[pairs[:, 1]]]
        return np.concatenate([np.empty(0), *(_inside(line, *pair) for pair in smooth)])

    return line.grown(propose, most)


def _inside(line: Line, first: int, last: int) -> Floats:
    low, high = line.places[[first, last]]
    if high - low <= max(4 * EPSILON * max(-low, high), 1e-30 * np.median(np.diff(line.places))):
        return np.empty(0)
    if last > first + 1:
        # Values within their error of zero lie between: find the edges of that stretch.
        inner = line.places[[first + 1, last - 1]]
        rims = np.array([low, high]) - inner
        shares = (line.noise / np.abs(line.values))[[first, last]]
        wide = np.abs(rims) > np.maximum(np.ptp(inner), 4 * EPSILON * np.abs(inner))
        wide &= np.abs(rims) > 1e-30 * np.median(np.diff(line.places))
        return np.concatenate([(inner + rims * s)[wide] for s in (0.5, 2 * shares + 1e-4)])
    share = line.values[first] / (line.values[first] - line.values[last])
    shares = np.array([0.5, share, share - 0.03, share + 0.03, share - 1e-4, share + 1e-4])
    return np.asarray(low + (high - low) * shares[(shares > 0) & (shares < 1)])


def crossing(line: Line, first: int, last: int) -> tuple[float, float]:
    """The place of a change of sign, and its error."""
    low, high = line.places[[first, last]]
    sizes = np.nan_to_num(np.abs(line.values[first : last + 1]), nan=np.inf)
    place = high if line.whole else line.places[first + np.argmin(sizes)]
    return float(place), 0.0 if line.whole else float(max(high - place, place - low))
