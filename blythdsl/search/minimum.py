"""The least value of a function of one number: by interval bounds, or else by the line search."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from blythdsl.analysis.intervals import enclose, has_bounds
from blythdsl.analysis.limits import limit_at
from blythdsl.analysis.minima import Candidate, Minimum, minimum_of
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula.build import log
from blythdsl.formula.scaling import Scaling
from blythdsl.numerics.subdivision import is_one_place, simplest_between
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl.search.axes import Axis
from blythdsl.search.lines import Line, Peak, highest, towards_the_top
from blythdsl.search.objective import BY_BOUNDS, UNKNOWN, Objective, range_text
from blythdsl.search.pruning import hopeful_values, pruned
from blythdsl.search.suprema import line_supremum
from blythdsl.search.teeth import below_the_top

BY_SEARCH = "global search"
# Up to this many whole numbers are all tried.
MOST_LISTED = 2000
# Of a longer range, once floors have cut it: a search costs about as many risks.
_MOST_RISKS = 100
# A least value whose error is more than this share of the function's spread has not settled.
UNSETTLED = 1e-5
# Level samples that end in a drop of this many times their error are a step, not a rounded top.
STEP = 1e6
# Past this size, or its reciprocal, a product's factors may leave the range of floats.
VAST = 1e250


class Least(NamedTuple):
    value: float
    error: float
    at: float
    reach: float
    method: str = BY_SEARCH
    evidence: Evidence = Evidence.SEARCHED
    log_scale: float = 0.0
    """The value and its error are in units of the exponential of this."""


def least_value(context: Context, function: Any, domain: Domain) -> tuple[Estimate, Estimate]:
    """The global infimum of a program's function of one number, and a place that has it."""
    objective = Objective.of(context, function, "minimize")
    least = _least(context, objective, domain)
    if not least.log_scale and (logs := _underflowed(objective, least)):
        least = _least(context, logs, domain)
        if least.value > -math.inf:
            least = least._replace(value=1.0, log_scale=least.value)
        else:
            least = least._replace(value=0.0, error=0.0)
    value, at = (
        Estimate(float(number) + 0.0, float(error), least.method, evidence=least.evidence)
        for number, error in ((least.value, least.error), (least.at, least.reach))
    )
    if least.log_scale:
        labels = least.method, "", least.evidence
        value = Estimate.from_log(least.log_scale, least.error, *labels, sign=least.value)
    return value, at


def _least(context: Context, objective: Objective, domain: Domain) -> Least:
    listed = Axis.listed("", domain, MOST_LISTED)
    if listed is None and isinstance(domain, Stretch) and not objective.has_bounds:
        domain = pruned(objective, domain)
        if isinstance(domain, Interval):
            domain = objective.opened(domain, if_unknown=False)
        listed = Axis.listed("", domain, _MOST_RISKS if objective.holds_risks else MOST_LISTED)
    if listed is not None and (isinstance(domain, Finite) or not objective.has_bounds):
        return _of_all(hopeful_values(context, objective, listed.places))
    assert isinstance(domain, Stretch)
    return (_by_bounds if objective.has_bounds else _by_search)(context, objective, domain)


def _underflowed(objective: Objective, least: Least) -> Objective | None:
    """The logarithm of a chance, say, if its least values tie only because they underflow."""
    if not (0 <= least.value < 1 / VAST and math.isfinite(least.at)):
        return None
    mantissa, scale = Scaling().split(objective.formula)
    logs = Objective(scale + log(mantissa))
    there = logs(np.array([float(least.at)]))[0][0]
    return logs if scale.variables and -math.inf < there < -math.log(VAST) else None


def _undefined() -> NoAnswer:
    return NoAnswer("the function is undefined over this range")


def _of_all(line: Line) -> Least:
    if np.isnan(line.values).all():
        raise _undefined()
    best = np.nanargmin(line.values)
    value = line.values[best]
    error = value - np.nanmin(line.values - line.errors) if np.isfinite(value) else 0.0
    return Least(value, error, line.places[best], 0.0, "every value", Evidence.COMPUTED)


def _by_bounds(context: Context, objective: Objective, domain: Stretch) -> Least:
    whole, closed = isinstance(domain, Integers), (True, True)
    if isinstance(domain, Interval):
        closed = domain.low_closed, domain.high_closed
    found = minimum_of(objective.formula, UNKNOWN, domain.bounds(), closed, whole)
    if (found.ties or found.doubts) and not 1 / VAST < abs(found.best) < VAST:
        # A likelihood, say, may leave the range of floats where it is least.
        values = enclose(objective.formula, {UNKNOWN.value: domain.bounds()})
        sign = -1 if values.high <= 0 else int(values.low >= 0 and found.best > 0)
        mantissa, scale = Scaling().split(objective.formula)
        size = scale + log(abs(mantissa))
        if sign and scale.variables and has_bounds(size):
            logs = minimum_of(sign * size, UNKNOWN, domain.bounds(), closed, whole)
            if logs.ties and not logs.doubts and math.log(VAST) < abs(logs.best) < math.inf:
                least = _least_of(logs)
                return least._replace(value=sign, log_scale=sign * least.value)
    if found.doubts:
        return _despite_doubts(context, objective, domain, found)
    if not found.ties:
        raise _undefined()
    if len(found.ties) > 1 and any(each.reach for each in found.ties):
        context.note(f"the least value is also taken at {found.ties[1].at:.10g}, within its error")
    return _least_of(found)


def _least_of(found: Minimum) -> Least:
    first = found.ties[0]
    floor, ceiling = min(each.floor for each in found.ties), first.ceiling
    value = ceiling if math.isinf(ceiling) else float(simplest_between(floor, ceiling))
    error = max(ceiling - value, value - floor) if math.isfinite(value) else 0.0
    # A constant stands for its nearest float in the bounds.
    error += EPSILON * abs(value) if math.isfinite(value) and (error or value % 1) else 0.0
    evidence = Evidence.SEARCHED if found.doubts else Evidence.COMPUTED
    evidence = Evidence.PROVED if found.proved else evidence
    return Least(value, error, first.at, first.reach, BY_BOUNDS, evidence)


def _despite_doubts(
    context: Context, objective: Objective, domain: Stretch, found: Minimum
) -> Least:
    """Where the bounds stayed wide, the line search and the limits at the ends must do."""
    marks = objective.features(min(d.low for d in found.doubts), max(d.high for d in found.doubts))
    for doubt in found.doubts:
        _require_in_sight(objective, doubt, found, marks)
    seeds = [each.at for each in (*found.ties[:1], min(found.doubts, key=lambda d: d.ceiling))]
    rivals = [_least_of(found)] if found.ties else []
    ends = [end for end in domain.bounds() if math.isinf(end)]
    limits = [limit_at(objective.formula, UNKNOWN, end, 1 if end < 0 else -1) for end in ends]
    rivals += [
        Least(limit, 4 * EPSILON * abs(limit) if math.isfinite(limit) else 0.0, end, 0.0)
        for end, limit in zip(ends, limits, strict=True)
        if limit is not None
    ]
    rivals.append(_by_search(context, objective, domain, seeds, ends_known=None not in limits))
    ceiling = min(each.value + each.error for each in rivals)
    ties = [each for each in rivals if each.value - each.error <= ceiling]
    limit = next((each for each in ties if math.isinf(each.at)), None)
    if limit is not None:
        ties = [each for each in ties if _is_apart(objective, each, limit)] or [limit]
    return min(ties, key=lambda each: each.reach)


def _is_apart(objective: Objective, least: Least, limit: Least) -> bool:
    """Whether the function rises again between a place and an end where it is as low."""
    if math.isinf(least.at):
        return False
    steps = max(abs(least.at), 1.0) * np.geomspace(1e-6, 1e6, 25)
    values, errors = objective(least.at + np.copysign(steps, limit.at))
    return bool((values - errors > least.value + least.error).any())


def _require_in_sight(
    objective: Objective, doubt: Candidate, found: Minimum, marks: Floats
) -> None:
    """Refuse if the least value may lie at a pole, or where no float holds the function."""
    where = range_text((doubt.low, doubt.high))
    if doubt.floor == -math.inf and is_one_place(doubt.low, doubt.high) and doubt.reach < math.inf:
        if math.isfinite(doubt.at):
            raise Unverified(
                f"the function has no lower bound that can be shown near {doubt.at:.10g}",
                hint="it may fall without bound there",
            )
        return
    best = [each.at for each in (*found.ties[:1], doubt) if each.ceiling <= found.best]
    beside = [at + abs(at) * step for at in best for step in (-1e-6, 1e-6) if math.isfinite(at)]
    places = np.array([p for p in (*marks, *beside) if doubt.low < p < doubt.high])
    if len(places) and objective.overflows(places):
        raise Unverified(
            f"the least value may lie {where}, where a part of the function is past 1.8e308",
            hint="work with logarithms, or cancel the large terms by hand",
        )


def _by_search(
    context: Context,
    objective: Objective,
    domain: Stretch,
    seeds: Any = (),
    ends_known: bool = False,
) -> Least:
    axis = objective.axis(domain, seeds)
    line = objective.first_sample(axis).negated()
    if np.isnan(line.values).all():
        raise _undefined()
    line = objective.jumps.cut(line, below_the_top)
    objective.require_variation(line.negated())
    # The samples that follow crowd where the values are nearly least.
    finite = line.values[np.isfinite(line.values)]
    line = towards_the_top(line)
    peak = highest(line)
    least = Least(0.0 - peak.value, peak.ceiling - peak.value, *_place_of(line, peak))
    least = _beside_a_jump(line, least)
    if line.capped:
        raise Unverified(
            f"the least value found is {least.value:.10g}, but the function has more dips than a "
            "search can follow",
            hint="narrow the range",
        )
    if axis.ladders and not ends_known:
        try:
            top = line_supremum(line, axis)
        except Unverified:
            raise Unverified(
                f"the least value found is {least.value:.10g}, but towards an end of the range "
                "the values neither settle nor fall steadily",
                hint="give finite ends",
            ) from None
        if not top.attained:
            least = Least(0.0 - top.value, top.error, top.place[0], 0.0)
    if np.isfinite(least.value) and len(finite):
        spread = max(np.median(np.abs(finite + least.value)), np.median(line.noise) * 1e6)
        if least.error > UNSETTLED * max(spread, abs(least.value)):
            raise Unverified(
                f"the least value found is {least.value:.10g}, at {least.at:.10g}, but the "
                "values there do not settle",
                hint="the function may fall without bound",
            )
    return least


def _beside_a_jump(line: Line, least: Least) -> Least:
    """A sample that ends its piece stands for the limit at the jump, which may lie a little on."""
    top = int(np.searchsorted(line.places, least.at))
    if line.whole or not 0 < top < len(line) - 1 or line.places[top] != least.at:
        return least
    pieces, values = line.pieces, line.values
    for side in (-1, 1):
        inner, outer = top - side, top + side
        is_last = pieces[inner] == pieces[top] != pieces[outer]
        if is_last and values[outer] + line.noise[outer] < values[top] - line.noise[top]:
            reach, step = abs(line.places[[outer, inner]] - least.at)
            gain = abs(values[top] - values[inner]) * reach / step
            return least._replace(error=least.error + 2 * gain, reach=max(least.reach, reach))
    return least


def _place_of(line: Line, peak: Peak) -> tuple[float, float]:
    """A peak's place and its error. On a step, any place is exact, and one well inside is best."""
    lower = np.flatnonzero(~(line.values >= peak.value - 2 * peak.error - 2 * line.noise))
    top = np.searchsorted(line.places, peak.place)
    before, after = lower[lower < top][-1:], lower[lower > top][:1]
    start, stop = line.places[[max(before, default=-1) + 1, min(after, default=0) - 1]]
    drops = peak.value - line.values[np.r_[before, after]]
    steep = len(drops) and (drops > STEP * (peak.error + EPSILON * abs(peak.value))).all()
    if line.whole or not steep or stop - start <= 1e-6 * abs(peak.place):
        return peak.place, peak.reach
    return float(simplest_between(0.75 * start + 0.25 * stop, 0.25 * start + 0.75 * stop)), 0.0
