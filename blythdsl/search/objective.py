"""A program's function of one number, as a formula and as a curve for the line search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Change, Switch
from blythdsl.analysis.features import EDGE, features_of
from blythdsl.analysis.intervals import has_bounds
from blythdsl.analysis.solving import calls_in
from blythdsl.analysis.turning_places import seeds_in
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.build import opaque, var
from blythdsl.formula.nodes import ONE, Formula
from blythdsl.formula.opaque_functions import Opaque, PlainFunction
from blythdsl.formula.program import Program
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Stretch
from blythdsl.objects.numbers import Floats, as_float, as_formula, wrong_kind
from blythdsl.objects.values import NeedsNumbers, Value
from blythdsl.search.axes import Axis, Fineness
from blythdsl.search.breaks import Breaks, merged
from blythdsl.search.far_scales import past_far_scales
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
from blythdsl.search.suprema import sampled_line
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

FOR_FORMULAS = Fineness(least=4001, most=4001, step=0.01, growth=1.05)
FOR_QUERIES = Fineness(least=25, most=25, step=1.0, growth=3.0)
# Values this small may have lost their digits on the way.
UNDERFLOW = 1e-200
BY_BOUNDS = "interval bounds"
UNKNOWN = var("the argument")


@dataclass(frozen=True, eq=False)
class _Called(Opaque):
    """A function that takes only numbers, such as a plugin's."""

    context: Context
    function: Value

    def with_error(self, places: Floats) -> tuple[Floats, Floats]:
        tried = self.context.progress(places.tolist(), f"searching {len(places):,} points")
        found = [self.context.call(self.function, place) for place in tried]
        values = [as_float(each, "the function's value") for each in found]
        return np.array(values), np.array([getattr(each, "error", 0.0) for each in found])


@dataclass(frozen=True, eq=False)
class Objective:
    formula: Formula

    @classmethod
    def of(cls, context: Context, function: Any, query: str) -> Objective:
        if not isinstance(function, Value):
            error = wrong_kind(f"the first argument of `{query}`", "a function", function)
            raise ProgramError(str(error), hint="declare `let f(c) = ...` and pass `f` itself")
        try:
            traced = context.call(function, UNKNOWN)
        except NeedsNumbers:
            return cls(opaque(_Called(context, function), UNKNOWN))
        if isinstance(traced, str):
            raise wrong_kind("the function's value", "a number", traced)
        formula = as_formula(traced, "the function's value")
        # Within a larger formula, an infinity in place of a huge number could do harm.
        if formula.op == "opaque" and formula.value.watch:
            formula.value.watch.is_searched = True
        return cls(formula)

    @cached_property
    def has_bounds(self) -> bool:
        return has_bounds(self.formula)

    @cached_property
    def _queries(self) -> list[Any]:
        return [call.value for call in calls_in(self.formula) if call.value.watch]

    @cached_property
    def _program(self) -> Program:
        # To a search, doubt about a jump's place is no error in the values on either side.
        return Program([self.formula], doubts=False)

    def __call__(self, places: Floats) -> tuple[Floats, Floats]:
        """The values, and the running error of the whole formula. Noise alone is no value."""
        trace = self._program.run({UNKNOWN: places})
        (values,), (errors,) = self._program.values(trace), self._program.errors(trace, {})
        values, errors, _ = np.broadcast_arrays(np.asarray(values, float), errors, places)
        lost = np.isfinite(values) & ~np.isfinite(errors)
        if np.isinf(values).any():
            lost |= np.isinf(values) & self._program.cancelled(trace, {})
        return np.where(lost, np.nan, values), np.where(np.isfinite(values) & ~lost, errors, 0.0)

    def overflows(self, places: Floats) -> bool:
        return self._program.run({UNKNOWN: places}).overflowed

    @cached_property
    def _parts(self) -> list[Formula]:
        return [self.formula, *(part for query in self._queries for part in query.parts())]

    def _levels(self, *, is_stairs: bool) -> dict[Any, WatchedStairs]:
        """What the function compares with 0, or rounds.

        Some stand in its formula, and its queries have shown others as they were evaluated.
        """

        def shown(known: dict[float, tuple[float, float]], places: Floats) -> tuple[Floats, Floats]:
            self(places)
            pairs = np.array([known.get(at, (np.nan, 0)) for at in places.tolist()])
            return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]

        change = Change.STAIRS if is_stairs else Change.JUMP
        curve: Curve
        found: dict[Any, WatchedStairs] = {
            each: WatchedStairs(Objective(each.gap), is_computed=True)
            for each in Switch.all_in(self.formula)
            if each.change is change and not has_bounds(each.gap)
        }
        for query in self._queries:
            for key, known in query.watch.levels.items():
                if key.is_stairs == is_stairs:
                    curve = partial(shown, known)
                    found[query, key] = WatchedStairs(curve, key.is_computed, key.is_short)
        for call in calls_in(self.formula, along=UNKNOWN) if is_stairs else ():
            if level := call.value.unrounded:
                curve = Objective(opaque(PlainFunction(level), *call.args))
                found[call] = WatchedStairs(curve, is_computed=False)
        return found

    def _stairs(self) -> list[Staircase]:
        found = (each for each in Switch.all_in(*self._parts) if each.change is Change.STAIRS)
        plain = (s for s in found if s.gap.variables == UNKNOWN.variables and not calls_in(s.gap))
        return [
            *(WrittenStairs(each, UNKNOWN.value) for each in plain),
            *self._levels(is_stairs=True).values(),
        ]

    def with_jumps(self, line: Line, room: Room) -> Line:
        """Cut where a comparison of a query turns, and at the teeth that may change the answer."""
        if self.has_bounds:
            return line
        turns, searched = [np.empty((2, 0))], set[Any]()
        # A comparison may be reached only where another holds.
        while gaps := [e for e in self._levels(is_stairs=False).items() if e[0] not in searched]:
            key, curve = gaps[0][0], gaps[0][1].curve
            searched.add(key)
            gap = towards_zero(resolved(Line.sampled(curve, line.places, line.whole), np.abs))
            gap = narrowed(self._with_teeth(narrowed(gap), from_zero, Breaks()))
            turns.append(gap.places[sign_changes(gap)].T)
            is_clear = (gap.signs != 0) | np.isnan(gap.values) | (gap.errors == 0) | line.whole
            line = replace(line.extended(gap.places[is_clear]), capped=line.capped or gap.capped)
        below, above = np.hstack(turns)
        return self._with_teeth(line, room, merged(below, below, above)[0])

    def _with_teeth(self, line: Line, room: Room, known: Breaks) -> Line:
        line = with_teeth(line, self._stairs(), room, known)
        if line.whole and any(query.watch.hides_teeth for query in self._queries):
            line = with_neighbours(
                line if room is not below_the_top else towards_the_top(line), room
            )
        return line

    def features(self, low: float, high: float) -> Floats:
        return np.concatenate([seeds_in(each, low, high) for each in self._parts])

    def axis(self, domain: Stretch, seeds: Any = ()) -> Axis:
        low, high = domain.bounds()
        seeds = np.append(self.features(low, high), seeds)
        if low > 0 and high > 100 * low:
            seeds = np.append(seeds, [low, 2 * low])
        costly = self._queries or isinstance(self.formula.value, _Called)
        fineness = FOR_QUERIES if costly else FOR_FORMULAS
        axis = Axis.seeded("the argument", domain, seeds, _no_distances, fineness)
        if self.has_bounds or not axis.ladders:
            return axis
        watches = [query.watch for query in self._queries]

        def crossed(*ends: float) -> bool:
            return any(watch.changes_between(*ends) for watch in watches)

        axis = past_far_scales(self, axis, crossed)
        for gap in self._levels(is_stairs=False).values():
            axis = past_far_scales(gap.curve, axis)
        for watch in watches:
            watch.keep_within(*axis.grid[[0, -1]])
        return axis

    def first_sample(self, axis: Axis) -> Line:
        """The axis's places, and those that the queries inside ask for."""
        line = sampled_line(self, axis)
        for query in self._queries:
            query.look_closer()
            if not query.watch.complete:
                raise Unverified(
                    f"a query in this function jumps at more than {query.watch.most_jumps:,} "
                    "places, which is more than a search can visit",
                    hint="round the values that it compares, or narrow the range",
                )
            line = line.extended(np.array(query.watch.added))
            if any(query.watch.waves.values()):
                line = _with_waves(line, query.watch.turn_between)
        return line if self.has_bounds else line.extended(self._edges())

    def _edges(self) -> Floats:
        """Where a computed rule in the function jumps or changes scale, and the places between."""
        found = [np.empty(0)]
        for node, places in features_of(ONE, [self.formula], UNKNOWN).edges:
            if not node.value.watch:
                edges = {EDGE.value: np.asarray(node.value.edges, float)}
                found += [np.ravel(evaluate_formula(place, edges)) for place in places]
        known = np.unique(np.concatenate(found))
        known = known[np.isfinite(known)]
        return np.concatenate([known, known[1:] / 2 + known[:-1] / 2])

    def require_variation(self, line: Line) -> None:
        """Equal samples say nothing of the stretches between them, unless a query's signals do."""
        known = ~np.isnan(line.values)
        values, noise = line.values[known], line.noise[known]
        level = len(values) and (values - noise).max() <= (values + noise).min()
        shown = self._queries and all(any(q.watch.signals.values()) for q in self._queries)
        if level and 0 < (abs(values) + noise).max() < UNDERFLOW:
            raise Unverified(
                "the function is too small for a float wherever it was tried",
                hint="work with its logarithm",
            )
        if level and not (shown or self.has_bounds):
            raise Unverified(
                f"the function is {values[0]:.10g} at all {len(values)} places that were tried, "
                "and its queries do not show where it may change",
                hint="narrow the range to where it varies",
            )


def _with_waves(line: Line, turn: Callable[[float, float], float]) -> Line:
    """With samples a quarter of a period apart."""

    def halves(line: Line) -> Floats:
        pairs = pairwise(line.places.tolist())
        return np.array([a / 2 + b / 2 for a, b in pairs if turn(a, b) > np.pi / 2])

    if (line := line.grown(halves, MOST_ADDED)).capped:
        raise Unverified(
            "a query in this function swings more often than a search can follow",
            hint="narrow the range",
        )
    return line


def range_text(stretch: tuple[float, float]) -> str:
    return f"from {stretch[0]:.6g} to {stretch[1]:.6g}"


def _no_distances(places: Floats) -> Floats:
    return np.zeros_like(places[1:])
