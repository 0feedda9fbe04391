"""The jumps and waves of a searched function that come of the queries and quantiles in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Change, Switch
from blythdsl.analysis.intervals import has_bounds
from blythdsl.analysis.solving import calls_in
from blythdsl.errors import Unverified
from blythdsl.formula.build import opaque
from blythdsl.formula.nodes import Formula
from blythdsl.formula.opaque_functions import PlainFunction
from blythdsl.objects.numbers import Floats
from blythdsl.search.breaks import Breaks, merged
from blythdsl.search.lines import (
    MOST_ADDED,
    Curve,
    Line,
    narrowed,
    resolved,
    sign_changes,
    towards_the_top,
    towards_zero,
)
from blythdsl.search.teeth import (
    Room,
    Staircase,
    WatchedStairs,
    WrittenStairs,
    below_the_top,
    from_zero,
    with_neighbours,
    with_teeth,
)

_FIRST_CHANGES = 3


@dataclass(frozen=True, eq=False)
class HiddenJumps:
    """Of a `formula` in `x`. `parts` are it, and the plain formulas inside its `queries`."""

    formula: Formula
    parts: Sequence[Formula]
    queries: Sequence[Any]
    x: Formula
    curve_of: Callable[[Formula], Curve]

    def levels(self, *, is_stairs: bool) -> dict[Any, WatchedStairs]:
        """What the function compares with 0, or rounds.

        Some stand in its formula, and its queries have shown others as they were evaluated.
        """
        whole = self.curve_of(self.formula)

        def shown(known: dict[float, tuple[float, float]], places: Floats) -> tuple[Floats, Floats]:
            whole(places)
            pairs = np.array([known.get(at, (np.nan, 0)) for at in places.tolist()])
            return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]

        def of_all(level: Callable[[float], float], places: Floats) -> tuple[Floats, Floats]:
            whole(places)
            return np.array([*map(level, places.tolist())]), np.zeros(len(places))

        change = Change.STAIRS if is_stairs else Change.JUMP
        curve: Curve
        found: dict[Any, WatchedStairs] = {
            each: WatchedStairs(self.curve_of(each.gap), is_computed=True)
            for each in Switch.all_in(self.formula)
            if each.change is change and not has_bounds(each.gap)
        }
        for query in self.queries:
            for key, known in query.watch.levels.items():
                if key.is_stairs == is_stairs:
                    curve = partial(shown, known)
                    found[query, key] = WatchedStairs(curve, key.is_computed, key.is_short)
            if is_stairs and (shared := query.watch.shared_level()):
                found[query] = WatchedStairs(partial(of_all, shared), is_computed=False)
        for call in calls_in(*self.parts, along=self.x) if is_stairs else ():
            if (level := call.value.unrounded) and call.variables == self.x.variables:
                curve = self.curve_of(opaque(PlainFunction(level), *call.args))
                found[call] = WatchedStairs(curve, is_computed=False)
        return found

    def _stairs(self) -> list[Staircase]:
        found = (each for each in Switch.all_in(*self.parts) if each.change is Change.STAIRS)
        plain = (s for s in found if s.gap.variables == self.x.variables and not calls_in(s.gap))
        return [
            *(WrittenStairs(each, self.x.value) for each in plain),
            *self.levels(is_stairs=True).values(),
        ]

    def cut(self, line: Line, room: Room) -> Line:
        """Cut where a comparison of a query turns, and at the teeth that may change the answer."""
        if has_bounds(self.formula):
            return line
        turns, searched = [np.empty((2, 0))], set[Any]()
        # A comparison may be reached only where another holds.
        while gaps := [e for e in self.levels(is_stairs=False).items() if e[0] not in searched]:
            key, curve = gaps[0][0], gaps[0][1].curve
            searched.add(key)
            gap = Line.sampled(curve, line.places, line.whole)
            # Teeth that are not yet cut would each be taken for a peak, and closed in on.
            if not line.whole:
                gap = self._with_teeth(gap, from_zero, Breaks())
            gap = towards_zero(resolved(gap, np.abs))
            gap = narrowed(self._with_teeth(narrowed(gap), from_zero, Breaks()))
            turns.append(gap.places[sign_changes(gap)].T)
            is_clear = (gap.signs != 0) | np.isnan(gap.values) | (gap.errors == 0) | line.whole
            line = replace(line.extended(gap.places[is_clear]), capped=line.capped or gap.capped)
        below, above = np.hstack(turns)
        return self._with_teeth(line, room, merged(below, below, above)[0])

    def _with_teeth(self, line: Line, room: Room, known: Breaks) -> Line:
        line = with_teeth(line, self._stairs(), room, known)
        if line.whole and any(query.watch.hides_teeth for query in self.queries):
            line = with_neighbours(
                line if room is not below_the_top else towards_the_top(line), room
            )
        return line


def with_waves(line: Line, turn: Callable[[float, float], float], *, to_a_root: bool) -> Line:
    """With samples a quarter of a period apart; if `to_a_root`, up to the first change of sign."""

    def halves(line: Line) -> Floats:
        changes = sign_changes(line)[: int(to_a_root), 1]
        places = line.places[: min(changes, default=len(line)) + 1]
        quarters = np.array([turn(*ends) for ends in pairwise(places.tolist())]) / (np.pi / 2)
        if np.nansum(quarters) > MOST_ADDED and not len(changes):
            raise too_many
        return np.asarray((places[1:] / 2 + places[:-1] / 2)[quarters > 1])

    too_many = Unverified(
        "a query in this function swings more often than a search can follow",
        hint="narrow the range",
    )
    if (line := line.grown(halves, MOST_ADDED)).capped:
        raise too_many
    # Past the first few, the samples of a wave change sign at random.
    later = sign_changes(line)[_FIRST_CHANGES:, 1]
    return line.kept(np.arange(later[0] + 1)) if to_a_root and len(later) else line
