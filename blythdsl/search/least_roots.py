"""The least root of a function of one number: by interval bounds, or else by the line search."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from blythdsl.analysis.roots import Root, Roots, roots_of
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.numerics.outward import TINY
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import Estimate
from blythdsl.search.axes import Axis
from blythdsl.search.lines import (
    Line,
    crossing,
    narrowed,
    resolved,
    sign_changes,
    towards_zero,
)
from blythdsl.search.objective import BY_BOUNDS, UNDERFLOW, UNKNOWN, Objective, range_text
from blythdsl.search.teeth import before_a_root

# So many even samples, with those that the formulas and queries ask for, most often show a root.
FEW = 9
# A function that is within its error of 0 on more than this share of the range has faded out.
NARROW = 1e-3
# Across a jump the values differ about as much on a bracket as on one this many times as wide.
_WIDER, _AS_MUCH = 1e4, 1 / 8


def least_root(context: Context, function: Any, domain: Interval) -> Estimate:
    """The least root of a program's function of one number. With none, it raises `NoAnswer`."""
    low, high = domain.bounds()
    objective = Objective.of(context, function, "root")
    domain = objective.opened(domain, if_unknown=True)
    found = roots_of(objective.formula, UNKNOWN, low, high) if objective.has_bounds else None
    bounded = found is not None and bool(found.roots or not found.unsearched)
    if found is None or not bounded:
        found = _by_search(objective, domain)
    open_stretches = sorted(found.hidden + found.unsearched)
    if found.roots:
        first, count = found.roots[0], len(found.roots)
        earlier = [each for each in open_stretches if each[0] < first.at]
        if earlier:
            context.note(
                f"there may be a lesser root {range_text(earlier[0])}, where no sign shows"
            )
        elif count > 1:
            many = f"{'at least ' * bool(open_stretches or not bounded)}{count:,}"
            context.note(f"the function has {many} roots in this range; this is the least")
        evidence = Evidence.PROVED if bounded and first.proved else Evidence.SEARCHED
        method = BY_BOUNDS if bounded else "bracketing"
        return Estimate(first.at + 0.0, first.error, method, evidence=evidence)
    if found.jumps:
        raise NoAnswer(
            f"the function changes sign at {found.jumps[0]:.10g} without passing through 0",
            hint="it has a jump or a pole there, which is not a root",
        )
    if open_stretches:
        raise Unverified(
            f"no root was found; {range_text(open_stretches[0])}, rounding or overflow hides the "
            "function's sign",
            hint="work with logarithms, or cancel the large terms by hand",
        )
    values = objective.first_sample(objective.axis(domain)).values
    if not np.isfinite(values).any():
        raise NoAnswer("the function is undefined or infinite over this range")
    signs = {"above 0": (values > 0).any(), "below 0": (values < 0).any()}
    if low <= 0 <= high and objective.has_bounds and _turns_beside_zero(objective, low, high):
        raise Unverified(
            "the function changes sign nearer to 0 than any float",
            hint="solve for the logarithm of its argument",
        )
    sides = " or ".join(side for side, seen in signs.items() if seen) or "away from 0"
    raise NoAnswer(
        f"no root was found {range_text((low, high))}: the function stays {sides}, with values "
        f"from {np.nanmin(values):.6g} to {np.nanmax(values):.6g} where it was tried",
        hint="try a wider range" if math.isfinite(high - low) else None,
    )


def _turns_beside_zero(objective: Objective, low: float, high: float) -> bool:
    places = np.array([0.0, TINY, -TINY]).clip(low, high)
    values = evaluate_formula(objective.formula, {UNKNOWN.value: places})
    return bool(np.any(values < 0) and np.any(values > 0))


def _by_search(objective: Objective, domain: Interval) -> Roots:
    low, high = domain.bounds()
    if domain.low_closed and domain.high_closed and not objective.has_bounds:
        places = np.union1d(np.linspace(low, high, FEW), objective.features(low, high))
        line = objective.first_sample(Axis("", "real", places), to_a_root=True)
        if len(sign_changes(line)):
            line = objective.jumps.cut(line, before_a_root)
            if not line.capped and (found := _roots_on(line)).roots:
                return found
    line = objective.first_sample(objective.axis(domain, to_a_root=True), to_a_root=True)
    line = objective.jumps.cut(line, before_a_root)
    if line.capped:
        raise Unverified(
            "the function jumps more often near 0 than a search can follow", hint="narrow the range"
        )
    objective.require_variation(line)
    line = resolved(line, np.abs)
    if not len(sign_changes(line)):
        line = towards_zero(line)
    found = _roots_on(line)
    if line.capped and not found.roots:
        raise Unverified(
            "no root was found, but the function has more turns than a search can follow",
            hint="narrow the range",
        )
    return found


def _roots_on(line: Line) -> Roots:
    line, found = narrowed(line), Roots()
    for first, last in sign_changes(line):
        at, error = crossing(line, first, last)
        if _passes_through_zero(line, first, last):
            found.roots.append(Root(at, error, proved=False))
        else:
            found.jumps.append(at)
    _add_touches(line, found)
    found.roots.sort()
    return found


def _passes_through_zero(line: Line, first: int, last: int) -> bool:
    """Whether the values shrink towards a change of sign; at a jump or a pole they do not."""
    between = line.values[first + 1 : last]
    if ((between == 0) & (line.errors[first + 1 : last] < np.inf)).any():
        return True
    if len(between):
        return bool(np.isfinite(between).any() and not np.isnan(between).any())
    low, high = line.places[[first, last]]
    margin = _WIDER * (high - low)
    wider = np.clip([low - margin, high + margin], *line.places[[0, -1]])
    with np.errstate(invalid="ignore"):
        return bool(np.ptp(line.values[[first, last]]) < _AS_MUCH * np.ptp(line.curve(wider)[0]))


def _add_touches(line: Line, found: Roots) -> None:
    """Roots without a change of sign: at an end, or where the function only touches 0.

    A function that fades into its error, as a tail's chance does, has no root there.
    """
    zero = (line.signs == 0) & ~np.isnan(line.values)
    for first, last in sign_changes(line):
        zero[first:last] = False
    for start, stop in np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2):
        index = start + np.argmin(np.abs(line.values[start:stop]))
        place, run = float(line.places[index]), line.places[[start, stop - 1]]
        if line.values[index] == 0 and line.errors[index] == 0:
            beside = line.values[max(start - 1, 0) : stop + 1]
            if stop - start == 1 or np.abs(beside).max() > UNDERFLOW or not beside.any():
                found.roots.append(Root(place, 0.0, proved=False))
        elif (width := _zero_width(line, place)) <= NARROW * np.ptp(line.places):
            found.roots.append(Root(place, width, proved=False))
        else:
            found.hidden.append((float(run[0]), float(run[1])))


def _zero_width(line: Line, place: float) -> float:
    """How far from a place the function stays within its error of 0."""
    span = line.places[-1] - line.places[0]
    for offset in span * np.geomspace(1e-16, 1, 17):
        trials = np.clip([place - offset, place + offset], *line.places[[0, -1]])
        trials = trials[trials != place]
        if len(trials) and Line.sampled(line.curve, trials).signs.all():
            return float(offset)
    return float(span)
