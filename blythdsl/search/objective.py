"""A program's function of one number, as a formula and as a curve for the line search."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis.features import EDGE, features_of
from blythdsl.analysis.intervals import enclose, has_bounds
from blythdsl.analysis.solving import calls_in
from blythdsl.analysis.turning_places import seeds_in
from blythdsl.errors import BlythError, ProgramError, Unverified
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.build import opaque, substitute, var
from blythdsl.formula.nodes import ONE, Formula
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.program import Program
from blythdsl.numerics.subdivision import simplest_between
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Stretch
from blythdsl.objects.numbers import Floats, as_float, as_formula, wrong_kind
from blythdsl.objects.values import NeedsNumbers, Value
from blythdsl.search.axes import Axis, Fineness
from blythdsl.search.far_scales import past_far_scales, up_to_a_root
from blythdsl.search.hidden_jumps import HiddenJumps, with_waves
from blythdsl.search.lines import (
    Line,
)
from blythdsl.search.suprema import sampled_line

FOR_FORMULAS = Fineness(least=4001, most=4001, step=0.01, growth=1.05)
FOR_QUERIES = Fineness(least=25, most=25, step=1.0, growth=3.0)
# Values this small may have lost their digits on the way.
UNDERFLOW = 1e-200
# The share of a step by which a place may move.
_SHORTENED = 1e-6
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

    @property
    def holds_risks(self) -> bool:
        """As far as its values so far have shown."""
        return any(query.watch.holds_risks for query in self._queries)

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

    @cached_property
    def _outline(self) -> Formula:
        formula = self.formula
        while found := {
            call: each
            for call in calls_in(formula)
            if (each := call.value.outline(*call.args)) is not None
        }:
            formula = substitute(formula, found)
        return formula

    def floors(self, starts: Floats, stops: Any) -> Floats:
        """A value that it stays above on each stretch, whatever its queries give."""
        box = np.minimum(starts, stops), np.maximum(starts, stops)
        floors = enclose(self._outline, {UNKNOWN.value: box}).low
        return np.broadcast_to(np.where(np.isnan(floors), -np.inf, floors), starts.shape)

    def opened(self, domain: Interval, *, if_unknown: bool) -> Interval:
        """Without an end that a query refuses, as a normal law does an sd of 0."""

        def has_value(end: float) -> bool:
            try:
                return not (np.isnan(self(np.array([end]))[0][0]) and if_unknown)
            except BlythError as error:
                return isinstance(error, Unverified) and not if_unknown

        low, high = domain.bounds()
        if not self._queries or low == high:
            return domain
        closed = domain.low_closed and has_value(low), domain.high_closed and has_value(high)
        return replace(domain, low_closed=closed[0], high_closed=closed[1])

    def overflows(self, places: Floats) -> bool:
        return self._program.run({UNKNOWN: places}).overflowed

    @cached_property
    def _parts(self) -> list[Formula]:
        return [self.formula, *(part for query in self._queries for part in query.parts())]

    @cached_property
    def jumps(self) -> HiddenJumps:
        return HiddenJumps(self.formula, self._parts, self._queries, UNKNOWN, Objective)

    def features(self, low: float, high: float) -> Floats:
        return np.concatenate([seeds_in(each, low, high) for each in self._parts])

    def axis(self, domain: Stretch, seeds: Any = (), *, to_a_root: bool = False) -> Axis:
        low, high = domain.bounds()
        seeds = np.append(self.features(low, high), seeds)
        if low > 0 and high > 100 * low:
            seeds = np.append(seeds, [low, 2 * low])
        costly = self._queries or isinstance(self.formula.value, _Called)
        fineness = FOR_QUERIES if costly else FOR_FORMULAS
        axis = Axis.seeded("the argument", domain, seeds, _no_distances, fineness)
        if self._queries and axis.kind == "real":
            axis = replace(axis, places=_as_decimals(axis.places, seeds))
        if self.has_bounds or not axis.ladders:
            return axis
        watches = [query.watch for query in self._queries]

        def crossed(*ends: float) -> bool:
            return any(watch.changes_between(*ends) for watch in watches)

        axis = past_far_scales(self, up_to_a_root(self, axis) if to_a_root else axis, crossed)
        for gap in self.jumps.levels(is_stairs=False).values():
            axis = past_far_scales(gap.curve, axis)
        for watch in watches:
            watch.keep_within(*axis.grid[[0, -1]])
        return axis

    def first_sample(self, axis: Axis, *, to_a_root: bool = False) -> Line:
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
                line = with_waves(line, query.watch.turn_between, to_a_root=to_a_root)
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


def range_text(stretch: tuple[float, float]) -> str:
    return f"from {stretch[0]:.6g} to {stretch[1]:.6g}"


def _as_decimals(places: Floats, seeds: Floats) -> Floats:
    """A decimal is exact in a program. At 7/24, 1 - c is rounded, and its query is run again."""
    gaps, inner = np.diff(places), places[1:-1]
    room = _SHORTENED * np.minimum(gaps[1:], gaps[:-1]) * ~np.isin(inner, seeds)
    moved = np.where(room > 0, simplest_between(inner - room, inner + room), inner)
    return np.concatenate([places[:1], moved, places[1:][-1:]])


def _no_distances(places: Floats) -> Floats:
    return np.zeros_like(places[1:])
