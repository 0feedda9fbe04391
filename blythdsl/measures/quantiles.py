"""Quantiles of a formula under a measure, as roots of its tail's probability."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from blythdsl.analysis.convexity import Along
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.solving import coefficients
from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, as_numbers, compare, const, evaluate_formula, walk
from blythdsl.formula.elementary import STAIRCASES
from blythdsl.formula.scalars import Scalar
from blythdsl.formula.signs import is_whole
from blythdsl.formula.ties import THRESHOLD
from blythdsl.measures.expectations import (
    ONE_SCALE,
    integrals,
    interval_bounds,
    require_finite,
    require_proper,
    total_integral,
)
from blythdsl.numerics.roots import find_roots
from blythdsl.numerics.subdivision import simplest_between
from blythdsl.objects.boxes import Product
from blythdsl.objects.context import Context
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import EPSILON, Estimate, Floats

_SHORTEST_CHORD = 1e-6
"""As a share of a chance: the normal scores of two that are closer differ mostly by rounding."""
_FARTHEST_START = 2.5
"""In spreads. Past it, a law is seldom near enough to normal to say where a quantile lies."""
_ROUGH = 1e-3
"""The tolerance of the moments from which a search starts."""
_BESIDE = 1e-14
"""Past the rounding of an interval bound, and within that of a query's input."""
_NEAREST, _FARTHEST = 1e-250, 1e150
"""A quantile is sought between these sizes, which leave room for products in a density."""
_FAR_OUT = 1e4
"""So many spreads away, a tail that is too thin to integrate is taken to go on without end."""


@dataclass(frozen=True)
class _Tail:
    """The probability that a formula is at most a threshold, or if `upper` that it is above."""

    context: Context
    measure: Measure
    formula: Formula
    given: Formula | None
    upper: bool
    at_an_end: bool = False
    """Whether any probability counts, however small, as at the levels 0 and 1."""

    _known: dict[tuple[bytes, bool], Integrals] = field(default_factory=dict, init=False)

    @cached_property
    def _is_whole(self) -> bool:
        domains = self.measure.domains.items()
        return is_whole(
            self.formula, {x.value for x, own in domains if all(d.is_whole for d in own)}
        )

    def integrals(self, thresholds: Floats, *, is_trial: bool = False) -> Integrals:
        """A count's tail is level between whole numbers, where most of a search's steps fall."""
        if self._is_whole:
            # Halfway, so that no rounding carries a value across.
            thresholds = np.floor(thresholds) + 0.5
        key = thresholds.tobytes(), is_trial
        if key not in self._known:
            found = self._integrals(thresholds, is_trial)
            if found.status.any():
                raise Unverified(f"a tail of `{self.formula}` was not seen to converge")
            self._known[key] = found
        return self._known[key]

    def _integrals(self, thresholds: Floats, is_trial: bool) -> Integrals:
        event = compare("gt" if self.upper else "le", self.formula, THRESHOLD)
        given = event if self.given is None else event * self.given
        rtol, values = _quantile_tolerance(self.measure), {THRESHOLD.value: thresholds}
        run = partial(integrals, self.context, self.measure, values=values, rtol=rtol)

        def as_weight() -> Integrals:
            return run(given=given, is_trial=is_trial)

        def as_factor() -> Integrals:
            return run((ONE, event), self.given, is_trial=is_trial).factor(1)

        if self.at_an_end:
            return as_weight()
        # A weight of 0 says nothing of which steps are too far out to matter: all are searched.
        has_stairs = any(node.op in STAIRCASES for node in walk(self.formula))
        first, second = (as_factor, as_weight) if has_stairs else (as_weight, as_factor)
        with suppress(Unverified):
            return first()
        # A tail too thin for digits of its own may still be known beside the whole mass.
        return second()


def _quantile_tolerance(measure: Measure) -> float:
    return 1e-13 if len(measure.coordinates) == 1 else 1e-10


def _mass(context: Context, measure: Measure, given: Formula | None) -> Integrals:
    if given is None and len(measure.coordinates) > 1:
        return total_integral(context, measure)
    return integrals(context, measure, given=given, rtol=_quantile_tolerance(measure))


def quantile(
    context: Context, measure: Measure, formula: Formula, level: Scalar, given: Formula | None
) -> Estimate:
    """The least value with probability `level` at or below it; at level 0, the least value.

    It is the root of the smaller tail's probability less its level. The bracket grows from the mean
    by steps of the mean deviation, and is then narrowed until the integrals' errors hide the sign.
    """
    if 0 < level < 1 and len(measure.coordinates) > 1 and (x := _rises_with(measure, formula)):
        # A coordinate's own tail may have a closed form, which the formula's would lack.
        with suppress(Unverified):
            return _mapped(formula, x, quantile(context, measure, x, level, given))
    arguments = measure, formula, level, given
    # A tail mean starts from the quantile, which a program has often just asked for.
    return context.cached((quantile, *arguments), lambda: _searched(context, *arguments))


def _rises_with(measure: Measure, formula: Formula) -> Formula | None:
    """The one coordinate of a curved formula, if that is proved continuous and never to fall."""
    used = [each for each in measure.coordinates if formula.depends_on(each)]
    if len(used) != 1 or coefficients(formula, x := used[0], 1):
        return None
    ends = [Product(part.domains).inner_box()[x.value] for part in measure.components]
    box = {x.value: (min(low for low, _ in ends), max(high for _, high in ends))}
    rises = enclose(formula, box).is_continuous and Along(x, box).is_monotone(formula, 1)
    return x if rises else None


def _mapped(formula: Formula, x: Formula, found: Estimate) -> Estimate:
    at, error = float(found.value), float(found.error)
    low, high = enclose(formula, {x.value: (at - error, at + error)}).ends
    if not _NEAREST < max(abs(low), abs(high)) < _FARTHEST:
        raise Unverified(f"this quantile of `{formula}` is past the range of floats")
    value = float(evaluate_formula(formula, {x.value: at}))
    return replace(found, value=value, error=max(value - low, high - value))


def _searched(
    context: Context, measure: Measure, formula: Formula, level: Scalar, given: Formula | None
) -> Estimate:
    require_finite(context, measure)
    mass = _mass(context, measure, given)
    require_proper(measure, mass, given)
    tail = _Tail(context, measure, formula, given, level > 0.5, level in (0, 1))
    target, sign = float(min(level, 1 - level)), -1 if tail.upper else 1
    doubt = mass.errors[0, 0] / mass.values[0, 0] + 4 * EPSILON + measure.blur
    latest = mass

    def excess(thresholds: Floats, _: Any = None, is_trial: bool = False) -> tuple[Floats, Floats]:
        """Positive where the level is reached. A step that ends at the level reaches it."""
        nonlocal latest
        found = tail.integrals(thresholds, is_trial=is_trial)
        latest = latest if is_trial else found
        if not target:
            return sign * np.where(found.sizes[0] > 0, 1.0, -1.0), np.zeros(len(thresholds))
        scale = np.exp(found.log_scale - mass.log_scale) / mass.values[0, 0]
        share, error = found.values[0] * scale, found.errors[0] * scale
        error = error + doubt * share
        return sign * (share - target) + 2 * error, error

    if not target and (bound := _attained_bound(tail)):
        return replace(bound, method=mass.method, evidence=mass.evidence)
    centre, spread = _rough_place(context, measure, formula, given)
    steered = _steered(excess, centre, spread, sign * target) if target else None
    low, high = steered or _located(excess, centre, spread, edge=not target)
    if math.isinf(low) or math.isinf(high):
        end = low if math.isinf(low) else high
        if target:
            raise Unverified(f"this quantile of `{formula}` lies beyond {const(_FARTHEST)}")
        if math.isfinite(_interval_bound(tail)):
            raise Unverified(f"`{formula}` is bounded, but its extreme is too far out to locate")
        return Estimate(end, 0.0, mass.method, f"`{formula}` is unbounded", Evidence.SEARCHED)
    if target and low <= 0 <= high:
        # Where so small a threshold cannot be told from 0, the bracket stands.
        with suppress(Unverified):
            low, high = _near_zero(excess, low, high)
    if target and not math.isnan(low):
        high = _past_plateau(tail, excess, low, high, spread, is_steered=bool(steered))
    if math.isnan(low) or math.isnan(high):
        raise Unverified(f"this quantile of `{formula}` could not be located")
    if not target and _may_have_underflowed(tail, mass, low, high):
        raise Unverified(f"the extreme of `{formula}`, if it has one, is too far out to locate")
    # So an atom is hit exactly.
    value = float(simplest_between(low, high))
    evidence = min(mass.evidence, latest.evidence)
    return Estimate(value, 2 * (high - low), latest.method, evidence=evidence)


def _may_have_underflowed(tail: _Tail, mass: Integrals, low: float, high: float) -> bool:
    """Whether a tail that seems to end here may only have grown too thin for floats.

    On one coordinate a tail has a scale of its own. Over several, its parts share one.
    """
    if len(tail.measure.coordinates) == 1:
        return False
    width = high - low
    if low - width <= _interval_bound(tail) <= high + width:
        return False
    last = tail.integrals(np.array([low if tail.upper else high]))
    share = last.sizes[0] * np.exp(last.log_scale - mass.log_scale) / mass.values[0]
    return bool(share[0] < ONE_SCALE)


def _located(excess: Any, centre: float, spread: float, *, edge: bool) -> tuple[float, float]:
    low, high, *_ = bracket = _bracket(excess, centre, spread, edge)
    if math.isinf(low) or math.isinf(high):
        return low, high
    return _narrowed(excess, bracket, 1e-17 * (high - low) if edge or low <= 0 <= high else 0.0)


def _steered(
    excess: Any, centre: float, spread: float, target: float
) -> tuple[float, float] | None:
    """Located by trials, which are far quicker. It stands if the full integrals agree there.

    `target` is the tail's probability, negative for the upper tail.
    """
    trial, chance = partial(excess, is_trial=True), max(abs(target), ONE_SCALE)

    def in_scores(thresholds: Floats, _: Any = None) -> tuple[Floats, Floats]:
        """In normal scores most tails are nearly straight. No sign changes, nor any doubt."""
        value, error = trial(thresholds)
        changes = value / math.copysign(chance, target)
        changes = np.where(abs(changes) > _SHORTEST_CHORD, changes, _SHORTEST_CHORD)
        others = (chance * np.maximum(1 + changes, _SHORTEST_CHORD)).clip(max=1 - _SHORTEST_CHORD)
        slopes = (np.array([*map(_score, others)]) - _score(chance)) / (changes * chance)
        return value * slopes, error * slopes

    start = centre + math.copysign(min(-_score(chance), _FARTHEST_START), -target) * spread
    with suppress(Unverified):
        ends = np.array(_located(in_scores, start, spread / 2, edge=False))
        if np.isfinite(ends).all():
            # The larger tail holds all that a trial could have missed in the smaller one.
            end = ends[:1] if target < 0 else ends[1:]
            (rough, _), (full, errors) = trial(end), excess(end)
            if (abs(full - rough) <= errors).all():
                return float(ends[0]), float(ends[1])
    return None


def _score(chance: float) -> float:
    # Loading scipy.special for its `ndtri` would take longer than most quantiles do.
    from statistics import NormalDist

    return NormalDist().inv_cdf(chance)


def _interval_bound(tail: _Tail) -> float:
    return interval_bounds(tail.measure, tail.formula)[tail.upper]


def _attained_bound(tail: _Tail) -> Estimate | None:
    """The formula's interval bound, if there is probability right beside it, as at a cap."""
    sign, bound = 1 if tail.upper else -1, _interval_bound(tail)
    if not 0 < abs(bound) < math.inf:
        return None
    inside = bound - sign * _BESIDE * abs(bound)
    try:
        if not tail.integrals(np.array([inside])).sizes[0, 0] > 0:
            return None
    except Unverified:
        return None
    return Estimate(float(simplest_between(*sorted((inside, bound)))), _BESIDE * abs(bound), "")


def _rough_place(
    context: Context, measure: Measure, formula: Formula, given: Formula | None
) -> tuple[float, float]:
    """A centre and a spread to search from."""
    if len(formula.variables) > 2 and (place := _at_landmarks(measure, formula)):
        return place

    def mean(of: Formula) -> float:
        found = integrals(context, measure, (ONE, of), given, rtol=_ROUGH, is_trial=True)
        return float(found.ratio(1).value[0])

    try:
        if not math.isfinite(centre := mean(formula)):
            return 0.0, 1.0
        spread = math.inf
        if len(measure.coordinates) > 1:
            # A square keeps the closed forms that a kink would spoil.
            with suppress(Unverified):
                spread = mean((formula - centre) ** 2) ** 0.5
        if not spread < math.inf:
            spread = mean(abs(formula - centre))
    except Unverified:
        return 0.0, 1.0
    return centre, max(spread, 1e-12 * abs(centre)) or 1.0


def _at_landmarks(measure: Measure, formula: Formula) -> tuple[float, float] | None:
    """The formula at the coordinates' locations, and how far it moves as each does by its scale.
    Over many coordinates a moment may cost far more than a chance."""
    marks = {mark.coordinate: mark for part in measure.components for mark in part.landmarks}
    if not marks.keys() >= set(measure.coordinates):
        return None
    steps = np.c_[np.zeros(len(marks)), np.eye(len(marks)) / 2, -np.eye(len(marks)) / 2]
    values = {}
    for (x, mark), row in zip(marks.items(), steps, strict=True):
        if not (mark.location.is_constant and mark.scale.is_constant):
            return None
        values[x.value] = float(mark.location.value) + float(mark.scale.value) * row
    centre, *moved = as_numbers(evaluate_formula(formula, values)).tolist()
    spread = math.hypot(*(each - centre for each in moved))
    return (centre, spread) if 0 < spread < math.inf else None


def _bracket(excess: Any, centre: float, spread: float, edge: bool) -> tuple[float, ...]:
    """Two thresholds on either side of the level, with their excesses. An end may be infinite."""
    near, at_near = centre, float(excess(np.array([centre]))[0][0])
    direction = -1 if at_near > 0 else 1
    reach = spread
    while reach < _FARTHEST:
        far = centre + direction * reach
        try:
            at_far = float(excess(np.array([far]))[0][0])
        except Unverified:
            # Far enough out, what is left is too thin to integrate, yet it is not nothing.
            if edge and reach > _FAR_OUT * spread:
                break
            raise
        if (at_far > 0) != (at_near > 0):
            return (near, far, at_near, at_far) if direction > 0 else (far, near, at_far, at_near)
        near, at_near = far, at_far
        reach *= max(3, min(reach / spread / 30, 1e10))
    return (near, math.inf, 0, 0) if direction > 0 else (-math.inf, near, 0, 0)


def _narrowed(excess: Any, bracket: Sequence[float], tolerance: float) -> tuple[float, float]:
    low, high, at_low, at_high = np.array(bracket)[:, None]
    root = find_roots(excess, low, high, at_low, at_high, tolerance)
    return float(root.low[0]), float(root.high[0])


def _past_plateau(
    tail: _Tail, excess: Any, low: float, high: float, spread: float, *, is_steered: bool
) -> float:
    """The bracket's upper end, moved past a stretch too thin to tell where the level is reached.

    A stretch with no probability at all is a gap, and the quantile is its lower end.
    """

    def clear(thresholds: Floats, _: Any = None, is_trial: bool = False) -> tuple[Floats, Floats]:
        value, error = excess(thresholds, is_trial=is_trial)
        return value - 4 * error, error

    beyond = high + 2 * (high - low)
    if clear(np.array([beyond]), is_trial=is_steered)[0][0] > 0:
        return high
    bracket = _bracket(clear, beyond, spread, edge=False)
    top = _narrowed(clear, bracket, 1e-3 * (high - low))[1] if bracket[1] < math.inf else math.nan
    if not top > beyond:
        return top
    within = compare("gt", tail.formula, beyond)
    stretch = replace(tail, given=within * (tail.given or ONE), upper=False)
    return top if stretch.integrals(np.array([(beyond + top) / 2])).sizes[0, 0] > 0 else high


def _near_zero(excess: Any, low: float, high: float) -> tuple[float, float]:
    """Narrow a bracket around 0 on a logarithmic scale, if the quantile is tiny but not 0."""
    sign = 1 if excess(np.array([_NEAREST]))[0][0] < 0 else -1
    sizes = np.array([_NEAREST, max(high, -low)])
    values, errors = excess(sign * sizes)
    if not (sign * values[0] < -4 * errors[0] and sign * values[1] > 0):
        return low, high
    logs = _narrowed(lambda u, _: excess(sign * np.exp(u)), (*np.log(sizes), *values), 0.0)
    low, high = sorted(sign * math.exp(end) for end in logs)
    return low, high
