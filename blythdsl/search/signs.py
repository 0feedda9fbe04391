"""Which signs a function takes over a product of axes, and where along one axis they change."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.search.axes import Axis, Ladder
from blythdsl.search.lines import (
    MOST_SAMPLES,
    Curve,
    Line,
    along,
    crossing,
    narrowed,
    negative,
    resolved,
    sign_changes,
    towards_zero,
)
from blythdsl.search.regions import Region, supremum
from blythdsl.search.screening import FEW_BREAKS, with_breaks
from blythdsl.search.suprema import limit_along, sampled_line, shortfall

# The error of a limit or a supremum is itself estimated, so a sign needs this many times as much.
_SAFETY = 4
# A value that is all error, as an underflowed one is, may exceed its error by rounding alone.
_ROUNDING = 1e-9
# Samples that place one change of sign. Among unlisted kinks it splits into ever more.
_ON_A_CROSSING = 200


@dataclass(frozen=True)
class Ending:
    """How a function behaves towards an open or infinite `end`.

    `limit` is NaN unless it is clearly not 0. `sign` is the last that shows on the way, or 0, and
    `last` the value nearest to the end. It `fades` if it falls tenfold, or into its error, and
    `swings` if it does neither that nor move steadily.
    """

    end: float
    limit: float
    sign: float
    last: float
    fades: bool
    swings: bool = False


@dataclass
class SignPattern:
    """The `signs` that a function is shown to take; `omissions` say what was not covered.

    Only on a single axis are there `crossings`, each a place and its error, and `endings`.
    """

    signs: set[float] = field(default_factory=set)
    crossings: list[tuple[float, float]] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)

    @staticmethod
    def shown(values: Floats, errors: Floats) -> Floats:
        """The sign of each value, or 0 where its error hides it."""
        return np.where(np.abs(values) > errors * (1 + _ROUNDING), np.sign(values), 0.0)

    @staticmethod
    def of(surface: Curve, region: Region, opposite: Region) -> SignPattern:
        """Search for both signs. `region` describes the function, and `opposite` its negative."""
        search, axes = _SignSearch(surface), region.axes
        if len(axes) == 1:
            search.on_line(region, axes.slices[0], 0)
        elif not axes.free:
            search.sample(axes.slices)
        elif len(axes.free) == 1:
            for through in axes.slices:
                search.on_line(region, through, axes.free[0])
        else:
            search.on_planes(region, 1)
            search.on_planes(opposite, -1)
        return search.found


class _SignSearch:
    def __init__(self, surface: Curve) -> None:
        self.surface, self.found, self.begun = surface, SignPattern(), False

    def sample(self, places: Floats) -> tuple[Floats, Floats]:
        values, errors = self.surface(places)
        self.found.signs |= set(np.unique(SignPattern.shown(values, errors))) - {0.0}
        self.begun = True
        return values, errors

    def on_planes(self, region: Region, sign: int) -> None:
        """Look for one sign, as a supremum above 0."""
        if sign in self.found.signs:
            return
        try:
            top = supremum(self.sample if sign > 0 else negative(self.sample), region, 0.0)
        except Unverified as failure:
            if not self.begun:
                raise
            self.found.omissions.append(failure.diagnostic.message.split(", but ", 1)[-1])
        else:
            self.found.signs |= {sign} if top.value > _SAFETY * top.error else set()

    def on_line(self, region: Region, through: Floats, column: int) -> None:
        axis, alone = region.line(column, through), len(through) == 1
        line = self._sampled(along(self.sample, through, column), axis)
        if alone and axis.labels is None:
            most = _ON_A_CROSSING * len(sign_changes(line))
            if axis.kind != "listed" and not axis.unlisted:
                line = narrowed(line, most if axis.is_ragged else MOST_SAMPLES)
            crossings = (_crossing(line, axis, *pair) for pair in sign_changes(line))
            self.found.crossings = list(dict.fromkeys(crossings))
        self.found.omissions += filter(None, [shortfall(line, axis)])
        endings = [self._ending(line, axis, ladder) for ladder in axis.ladders]
        self.found.endings = endings if alone else []

    def _sampled(self, curve: Curve, axis: Axis) -> Line:
        """At the breaks that may matter, and then at each peak or dip that may pass 0."""
        exact = all(ladder.limit for ladder in axis.ladders)
        line = sampled_line(curve, axis, lambda line: not exact and len(sign_changes(line)) > 0)
        if axis.kind == "listed" or axis.unlisted:
            return line
        line = with_breaks(line, axis.breaks, self._may_cross)
        if len(sign_changes(line)) and axis.is_ragged:
            # Both signs are known, and kinks that were not listed would be chased one by one.
            return resolved(line, np.abs, FEW_BREAKS)
        return towards_zero(resolved(line, np.abs))

    def _may_cross(self, line: Line, guesses: Floats, margins: Floats) -> Any:
        turns = np.diff(np.sign(guesses)) != 0
        wanted = (np.abs(guesses) <= margins) | np.r_[turns, False] | np.r_[False, turns]
        if wanted.sum() > 10 * FEW_BREAKS and len(sign_changes(line)) > FEW_BREAKS / 10:
            self.found.omissions.append(
                "the risks cross at too many of their jumps to list them all"
            )
            return np.zeros(len(guesses), bool)
        return wanted

    def _ending(self, line: Line, axis: Axis, ladder: Ladder) -> Ending:
        limit, rungs = limit_along(line, ladder)
        clear, omissions = abs(limit.value) > _SAFETY * limit.error, self.found.omissions
        towards = f"as {axis.name} goes to {ladder.end:g}"
        if clear:
            self.found.signs.add(np.sign(limit.value))
        elif np.isnan(limit.value) and _heads_for_zero(rungs):
            omissions.append(f"{towards}, the difference heads for 0 and does not settle")
        if ladder.ripple and not line.signs[ladder.unlisted(line.places)].all():
            omissions.append(f"{towards}, the risks go on jumping by more than their difference")
        if not len(rungs):
            return Ending(ladder.end, limit.value if clear else np.nan, 0.0, np.nan, False)
        first, last = rungs.values[[0, -1]]
        # Jumps that hide the sign are no error that the function has faded into.
        sign = rungs.signs[-1] if ladder.ripple else rungs.signs[rungs.signs != 0][-1:].sum()
        fades = abs(last) < abs(first) / 10 or not rungs.signs[-1]
        swings = bool(np.isnan(limit.value) and not (limit.trend or fades))
        return Ending(ladder.end, limit.value if clear else np.nan, sign, last, fades, swings)


def _crossing(line: Line, axis: Axis, first: int, last: int) -> tuple[float, float]:
    """A change of sign between the two sides of a jump lies at the jump."""
    breaks = axis.breaks
    (own,) = np.nonzero((breaks.below <= line.places[first]) & (line.places[last] <= breaks.above))
    if line.whole or not len(own):
        return crossing(line, first, last)
    return float(breaks.at[own[0]]), float(breaks.above[own[0]] - breaks.at[own[0]])


def _heads_for_zero(rungs: Line) -> bool:
    """Whether the values shrink by steps that do not, so that they may yet change sign."""
    last = rungs.kept(np.arange(len(rungs))[-3:])
    steps = -np.diff(np.abs(last.values))
    clear = len(last) == 3 and last.signs.all() and (steps > _SAFETY * last.noise.max()).all()
    return bool(clear and steps[1] >= steps[0])
