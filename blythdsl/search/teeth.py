"""The teeth of a function with no bounds, such as the cost of whole packs or an exact power.

There may be no end of them, so only those are visited that lie where the function comes within a
tooth's height of changing the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from blythdsl.analysis.breakpoints import Switch
from blythdsl.formula import evaluate_formula
from blythdsl.numerics.roots import find_roots
from blythdsl.numerics.subdivision import simplest_between
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points
from blythdsl.search.breaks import Breaks, Edge, breaks_of, merged
from blythdsl.search.lines import MOST_ADDED, Curve, Line, sign_changes
from blythdsl.search.screening import with_breaks

# A gap that may matter is halved until it has no more steps than this.
_FEW = 2
# So many steps cost less to visit than a search would spend in closing in on some of them.
_ALL_VISITED = 40
# A step with no formula is placed to this share of its size.
_PLACED = 1e-12
# The whole numbers that are first listed to each side of an answer.
_FIRST_LISTED = 6

Room: TypeAlias = Callable[[Line], Floats]
"""How far each value would have to move to change the answer."""


def below_the_top(line: Line) -> Floats:
    values = np.nan_to_num(line.values, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    return np.asarray(values.max() - values)


def from_zero(line: Line) -> Floats:
    room = np.nan_to_num(abs(line.values), nan=np.inf, posinf=np.inf)
    room[sign_changes(line).ravel()] = 0
    return np.asarray(room)


def before_a_root(line: Line) -> Floats:
    """Nothing past the first change of sign can be the least root."""
    room = from_zero(line)
    for _, last in sign_changes(line)[:1]:
        room[last + 1 :] = np.inf
    return room


class Staircase(Protocol):
    """The function steps wherever the level is a whole number."""

    @property
    def is_short(self) -> bool:
        """Whether its steps are so few and so cheap that each is visited."""

    def levels(self, places: Floats) -> Floats: ...

    def within(self, ends: Floats, whole: bool) -> Breaks: ...


@dataclass(frozen=True)
class WrittenStairs:
    switch: Switch
    name: str
    is_short: bool = False

    def levels(self, places: Floats) -> Floats:
        return np.asarray(evaluate_formula(self.switch.gap, {self.name: places}), float)

    def within(self, ends: Floats, whole: bool) -> Breaks:
        return breaks_of([Edge(self.switch)], self.name, ends, Points(), whole)[0]


@dataclass(frozen=True)
class WatchedStairs:
    """If the level `is_computed`, the function has no clear value on a step itself."""

    curve: Curve
    is_computed: bool
    is_short: bool = False

    def levels(self, places: Floats) -> Floats:
        return self.curve(places)[0]

    def within(self, ends: Floats, whole: bool) -> Breaks:
        if whole:
            return Breaks.after(self._last_before(*ends))
        (first, last), errors = self.curve(ends)
        steps = np.arange(np.ceil(min(first, last)), np.floor(max(first, last)) + 1)

        def miss(places: Floats, items: Any) -> tuple[Floats, Floats]:
            levels, errors = self.curve(places)
            return levels - steps[items], errors + 1e-15 * abs(steps[items])

        low, high = (np.full(len(steps), end) for end in ends)
        found = find_roots(miss, low, high, first - steps, last - steps, 0.0)
        at = np.where(steps == first, low, np.where(steps == last, high, found.at))
        blur = errors.max() * np.ptp(ends) / (abs(last - first) or np.inf)
        margins = np.fmax(4 * np.fmax(found.error * (at == found.at), blur), _PLACED * abs(at))
        below, above = (each[np.isfinite(at)] for each in (at - margins, at + margins))
        # A step at a round number may have a value of its own.
        at = np.array([*map(float, map(simplest_between, below, above))])
        return merged(below, below if self.is_computed else at, above)[0]

    def _last_before(self, low: float, high: float) -> Floats:
        steps = np.floor(self.levels(np.array([low, high])))
        if not abs(steps[1] - steps[0]) > 0 or high - low <= 1:
            return np.array([low])[: int(high - low <= 1)]
        middle = (low + high) // 2
        return np.append(self._last_before(low, middle), self._last_before(middle, high))


def with_teeth(line: Line, stairs: Sequence[Staircase], room: Room, known: Breaks) -> Line:
    """The line, cut at the `known` breaks and at each step that may change the answer."""
    found = [known]
    if stairs and np.isfinite(room(line)).any():
        is_short = np.array([[each.is_short] for each in stairs])
        teeth = _Teeth(stairs, room, np.zeros(len(stairs)), is_short)
        if not line.whole:
            is_short |= teeth.counts(line).sum(axis=1, keepdims=True) <= _ALL_VISITED
        line = line.grown(teeth.halves, MOST_ADDED)
        if line.capped:
            return line
        wanted = np.argwhere(teeth.hopeful(line) & (teeth.counts(line) > 0))
        found += [stairs[k].within(line.places[gap : gap + 2], line.whole) for k, gap in wanted]
    below, at, above = np.hstack([[b.below, b.at, b.above] for b in found])
    breaks = Breaks.after(at) if line.whole else merged(below, at, above)[0]
    line = line if line.whole else line.kept(breaks.are_clear(line.places))
    return with_breaks(line, breaks, lambda line, guesses, margins: np.ones(len(guesses), bool))


@dataclass(frozen=True, eq=False)
class _Teeth:
    """`heights` has the greatest jump that each staircase was seen to make beside an answer."""

    stairs: Sequence[Staircase]
    room: Room
    heights: Floats
    is_short: Any

    def counts(self, line: Line) -> Floats:
        """The steps of each staircase in each gap, its ends included."""
        levels = np.array([each.levels(line.places) for each in self.stairs])
        low, high = np.sort([levels[:, :-1], levels[:, 1:]], axis=0)
        counts = np.nan_to_num(np.floor(high) - np.ceil(low) + 1) * (low < high)
        return np.asarray(counts * (np.diff(line.places) > line.whole))

    def hopeful(self, line: Line) -> Any:
        """Either end of a gap may lie at a tooth's foot, and the curve may turn between them."""
        room = self.room(line)
        with np.errstate(invalid="ignore"):
            turn = np.nan_to_num(abs(np.diff(line.values)), posinf=0)
        least = np.minimum(room[:-1], room[1:])
        return ((least <= turn + 2 * self.heights.sum()) | self.is_short) & (least < np.inf)

    def halves(self, line: Line) -> Floats:
        counts, best = self.counts(line), np.nanargmin(self.room(line))
        for index, own in enumerate(counts):
            if len(few := np.flatnonzero((own > 0) & (own <= _FEW))):
                gap = few[abs(few - best).argmin()]
                steps = self.stairs[index].within(line.places[gap : gap + 2], line.whole)
                sides = np.clip([steps.below[:1], steps.above[:1]], *line.places[[0, -1]])
                jumps = line.curve(sides[1])[0] - line.curve(sides[0])[0]
                self.heights[index] = abs(jumps[np.isfinite(jumps)]).max(
                    initial=self.heights[index]
                )
        middles = line.places[1:] / 2 + line.places[:-1] / 2
        return np.asarray(middles[(self.hopeful(line) & (counts > _FEW)).any(axis=0)])


def with_neighbours(line: Line, room: Room) -> Line:
    """Every whole number about the answer, until the values are clear of it by two teeth.

    This needs no list of the teeth, so it serves sums over several counts and worst risks too.
    """

    def propose(line: Line) -> Floats:
        rooms, wanted = room(line), [np.empty(0)]
        if not np.isfinite(rooms).any():
            return wanted[0]
        best = np.nanargmin(rooms)
        for side in (-1, 1):
            run = np.arange(best, len(line) if side > 0 else -1, side)
            run = run[abs(line.places[run] - line.places[best]) == np.arange(len(run))]
            bends, pieces = abs(np.diff(line.values[run], 2)), line.pieces[run]
            tooth = np.nan_to_num(bends[pieces[2:] == pieces[:-2]], posinf=0).max(initial=0)
            is_clear = rooms[run[len(run) // 2 :]].min() >= 2 * (tooth - 4 * line.noise[run].max())
            if len(run) <= _FIRST_LISTED or not is_clear:
                reach = max(_FIRST_LISTED, len(run) * 3 // 2 * (len(run) > _FIRST_LISTED))
                wanted.append(line.places[best] + side * np.arange(1, reach + 1))
        return np.concatenate(wanted)

    return line.grown(propose, MOST_ADDED)
