"""The supremum of a function along one axis, with its breaks and its ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.numerics.extrapolation import Limit
from blythdsl.objects.numbers import Floats
from blythdsl.search.axes import RUNGS, Axis, Ladder
from blythdsl.search.lines import Curve, Line, Peak, highest, towards_the_top
from blythdsl.search.screening import with_breaks

# Beside a jump a value is known to about this share, and teeth that only settle differ by more.
_LEVEL = 1e-10


@dataclass(frozen=True, eq=False)
class Supremum:
    """`place` has a number for each axis. At an end or a jump, the value may only be approached.

    `near` is a place that was sampled: `place` itself, or the last one on the way to it.
    """

    value: float
    error: float
    place: Floats
    reach: Floats
    near: Floats
    constant: bool = False

    @property
    def attained(self) -> bool:
        return bool((self.place == self.near).all())

    def exceeds(self, enough: float) -> bool:
        return self.value == np.inf or self.value - self.error > enough

    def placed(self, through: Floats, columns: Sequence[int]) -> Supremum:
        """With the other axes, on which it lies at `through`."""
        place, reach, near = through.copy(), np.zeros(len(through)), through.copy()
        place[columns], reach[columns], near[columns] = self.place, self.reach, self.near
        constant = self.constant and len(through) == 1
        return Supremum(self.value, self.error, place, reach, near, constant)


def _never(line: Line) -> bool:
    return False


def sampled_line(curve: Curve, axis: Axis, answered: Callable[[Line], bool] = _never) -> Line:
    """The axis's places, and each ladder as far as the function can be computed.

    A ladder's far rungs are costly, and are left out once the samples have `answered` and passed
    the last change in the formulas.
    """

    def rippled(places: Floats) -> tuple[Floats, Floats]:
        values, errors = curve(places)
        for ladder in axis.ladders:
            if (rows := ladder.unlisted(places)).any():
                tops, doubts = ladder.tops(curve, places[rows]) if ladder.tops else (np.nan, 0.0)
                values, errors, known = values.copy(), errors.copy(), ~np.isnan(tops)
                values[rows] = np.where(known, tops, values[rows])
                errors[rows] = np.where(known, doubts, errors[rows] + ladder.ripple)
        return values, errors

    line = Line(rippled, axis.places, *rippled(axis.places), axis.kind != "real")
    for ladder in axis.ladders:
        far = ladder.rungs[RUNGS + 1 :]
        for rungs in (ladder.rungs[1 : RUNGS + 1], *np.split(far, range(3, len(far), 3))):
            line, reached = _climbed(line, rungs)
            if not reached or (answered(line) and not _falls_short(line, ladder)):
                break
    return line


def _climbed(line: Line, rungs: Floats) -> tuple[Line, bool]:
    """With as many of the rungs as can be computed, and whether that is all."""
    try:
        return line.including(rungs), True
    except Unverified as failure:
        line = replace(
            line, failure=f"the values could not be computed: {failure.diagnostic.message}"
        )
        with suppress(Unverified):
            for rung in rungs[:-1, None]:
                line = line.including(rung)
        return line, False


def limit_along(line: Line, ladder: Ladder) -> tuple[Limit, Line]:
    """The limit at the ladder's end, and the samples on its rungs, the nearest to the end last."""
    rungs = line.kept(
        np.searchsorted(line.places, ladder.rungs[np.isin(ladder.rungs, line.places)])
    )
    if ladder.limit:
        return ladder.limit, rungs
    if _falls_short(line, ladder):
        return Limit(np.nan, np.inf, 0), rungs
    return Limit.of(rungs.values, rungs.errors), rungs


def _falls_short(line: Line, ladder: Ladder) -> bool:
    last = line.places[-1 if ladder.side > 0 else 0]
    return ladder.limit is None and bool((ladder.past - last) * ladder.side > 0)


def shortfall(line: Line, axis: Axis) -> str:
    """What a search along the line has left out, if anything."""
    for ladder in axis.ladders:
        if _falls_short(line, ladder):
            last = line.places[-1 if ladder.side > 0 else 0]
            return (
                f"as {axis.name} goes to {ladder.end:g}, the formulas go on changing as far as "
                f"{ladder.past:.3g}, and the values were computed only to {last:.3g}"
            )
    if line.capped and not axis.unlisted:
        return f"the values swing too often along {axis.name}: {len(line):,} do not resolve them"
    return axis.unlisted


def searched_line(curve: Curve, axis: Axis) -> Line:
    line = sampled_line(curve, axis)
    diverges = any(limit_along(line, each)[0].value == np.inf for each in axis.ladders)
    if axis.kind == "listed" or axis.unlisted or diverges or np.isposinf(line.values).any():
        return line

    def may_be_highest(line: Line, guesses: Floats, margins: Floats) -> Floats:
        return np.asarray(guesses + margins >= np.nanmax(line.values - line.noise))

    line = with_breaks(line, axis.breaks, may_be_highest)
    return towards_the_top(line)


def line_supremum(line: Line, axis: Axis, enough: float = np.inf) -> Supremum:
    """Unless the value exceeds `enough`, a search that has left anything out is refused."""
    peak = highest(line)
    place = np.array([peak.place])
    best = Supremum(peak.value, peak.error, place, np.array([peak.reach]), place)
    if peak.value == np.inf:
        return best
    level = line.values + line.noise >= np.nanmax(line.values - line.noise)
    constant = level.all() and len(line) > 1
    best = _constant(axis, best) if constant else _at_a_break(line, axis, best)
    doubt = shortfall(line, axis)
    for ladder in reversed(axis.ladders):
        limit, rungs = limit_along(line, ladder)
        tail = Supremum(
            limit.value, limit.error, np.array([ladder.end]), 0 * place, rungs.places[-1:]
        )
        if constant and not limit.value - limit.error > best.value + best.error:
            continue
        if np.isnan(limit.value):
            outermost = line.kept(np.argsort(line.places * ladder.side)[-3:])
            if _may_rise(limit, outermost, len(rungs) == len(ladder.rungs), best):
                why = line.failure * (len(rungs) < len(ladder.rungs))
                doubt = doubt or (
                    f"as {axis.name} goes to {ladder.end:g} "
                    + (why or "the values neither settle nor grow steadily")
                )
        elif tail.exceeds(best.value + best.error) and best.value < np.inf:
            best = tail
        elif limit.trend > 0 and best.attained and _ties(tail, best):
            # A rising tail wins a tie with a sample that lies on its way.
            best = tail
        elif best.attained and level[(line.places - peak.place) * ladder.side >= 0].all():
            # The values rise to a plateau, as far as can be told, that runs to the end.
            flat = ladder.limit is not None and limit.trend <= 0
            error = max(best.error, limit.value + limit.error - best.value)
            best = best if flat else replace(tail, value=best.value, error=error)
        doubt = doubt or _unlisted_jumps(line, axis, ladder, peak, best)
    best = replace(best, error=max(best.error, peak.ceiling - best.value))
    if doubt and not best.exceeds(enough):
        raise Unverified(
            f"the greatest value found is {best.value:.10g}, but {doubt}",
            hint="search a smaller range with `restrict`",
        )
    return best


def _unlisted_jumps(line: Line, axis: Axis, ladder: Ladder, peak: Peak, best: Supremum) -> str:
    """Why the jumps that go on along a ladder leave the supremum open, if they do."""
    beyond = (line.values + line.noise)[ladder.unlisted(line.places)].max(initial=-np.inf)
    if ladder.tops and best.place[0] == ladder.end:
        reached = beyond > best.value + best.error + _LEVEL * abs(best.value)
    else:
        # Between two tops, the curve through them is no value of the function.
        between = ladder.tops and ladder.unlisted(best.place[0])
        reached = between or (ladder.ripple and beyond > peak.value + peak.error)
    if not reached or _has_level_teeth(line, ladder, peak.value):
        return ""
    return (
        f"the values go on jumping as {axis.name} goes to {ladder.end:g}, and beyond "
        f"{ladder.listed:.3g} they may reach {beyond:.3g}"
    )


def _constant(axis: Axis, best: Supremum) -> Supremum:
    place = np.array([axis.middle])
    return replace(best, place=place, reach=0 * place, near=place, constant=True)


def _at_a_break(line: Line, axis: Axis, best: Supremum) -> Supremum:
    """If the highest sample lies just beside a break, the limit there from its side."""
    breaks, (place,) = axis.breaks, best.place
    (beside,) = np.nonzero((breaks.below == place) | (breaks.above == place))
    if line.whole or not len(beside):
        return best
    at = breaks.at[beside[:1]]
    # Samples that are 1, 2 and 4 margins away give the limit twice, by straight lines.
    farther = np.clip(at + (place - at) * np.array([1.0, 2.0, 4.0]), *line.places[[0, -1]])
    values, errors = line.curve(farther)
    limits = 2 * values[:2] - values[1:]
    error = best.error + abs(limits[0] - limits[1]) + errors.max() * 2
    if (np.diff(values) < 0).all() and -np.diff(values)[0] > -np.diff(values)[1] > error / 8:
        raise Unverified(
            f"the values rise ever faster as {axis.name} goes to {at[0]:.10g}",
            hint="search each side of that value with `restrict`",
        )
    if not np.isfinite(error):
        return best
    limit = replace(best, value=float(limits[0]), error=float(error), place=at)
    firsts = line.kept(np.isin(line.places, np.r_[at, _middles(axis, beside[0], place > at[0])]))
    (level,) = np.nonzero(firsts.values + firsts.noise >= limit.value - limit.error)
    if not len(level):
        return limit
    index = level[np.argmin(np.abs(firsts.places[level] - at))]
    place = firsts.places[[index]]
    return replace(limit, value=float(firsts.values[index]), place=place, near=place)


def _middles(axis: Axis, index: int, above: bool) -> Floats:
    """The first samples that lie well inside the piece on one side of a break."""
    breaks = axis.breaks
    starts, stops = np.r_[axis.grid[0], breaks.above], np.r_[breaks.below, axis.grid[-1]]
    start, stop = starts[index + above], stops[index + above]
    places = np.r_[np.linspace(start, stop, 3)[1], axis.places]
    margin = 1e6 * (breaks.above - breaks.below)[index]
    return np.asarray(places[(places > start + margin) & (places < stop - margin)])


def _has_level_teeth(line: Line, ladder: Ladder, top: float) -> bool:
    """Whether the jumps reach the same top on each of the last rungs, as an exact bound's do."""
    level = np.abs(line.values - top) <= _LEVEL * abs(top)
    ends = [
        ladder.listed,
        ladder.before(ladder.listed),
        ladder.before(ladder.before(ladder.listed)),
    ]
    return all(
        (level & ((line.places - a) * (line.places - b) < 0)).any() for a, b in pairwise(ends)
    )


def _may_rise(limit: Limit, outermost: Line, complete: bool, best: Supremum) -> bool:
    """Whether a tail with no limit leaves the supremum open. One that swings beneath does not."""
    if limit.trend:
        return limit.trend > 0
    if np.isin(best.near, outermost.places).any():
        return True
    steps, noise = np.diff(outermost.values), outermost.noise
    return not complete and bool((steps > noise[1:] + noise[:-1]).any())


def _ties(first: Supremum, second: Supremum) -> bool:
    return abs(first.value - second.value) <= first.error + second.error
