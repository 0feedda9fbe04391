"""What the formulas say of a risk as a parameter goes to an open or infinite end.

A risk with a formula has a series there, which gives its limit. For any other, the loss is taken
at typical observations, a fixed number of scales from their centres. Each sum in that formula ends
up ruled by one term, and the search must pass the place where that term takes over: for the rule
c x, a distance of 1 / (1 - c) standard deviations. A Bayes rule with no formula is pulled by about
the variance times the slope of its log prior, which is compared with one standard deviation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from blythdsl.analysis import Asymptotics, derivative
from blythdsl.decisions import Prior
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    const,
    log,
    substitute,
    var,
)
from blythdsl.numerics import Limit
from blythdsl.objects.domains import Finite, Integers, Interval, Stretch
from blythdsl.objects.measures import Component, Measure
from blythdsl.search import Axis, Ladder

# No round number, so that a typical observation lies on no threshold.
_TYPICAL = Fraction(309, 500)
# Past this distance the cube of a parameter is near the end of the floats.
_FARTHEST = 1e100


@dataclass(frozen=True)
class RiskFormulas:
    """What is known of a function along one axis, in formulas that `held` reduces to that axis.

    `formula` is the function itself. Otherwise it is the mean of the sum of the `losses` under the
    `laws`, and of those of Bayes rules with these `priors`. `one_risk` says that it is the mean of
    one loss, which is bounded below.
    """

    held: Mapping[Formula, Formula]
    formula: Formula | None
    losses: Sequence[Formula]
    laws: Mapping[Formula, Measure]
    priors: Sequence[Prior]
    one_risk: bool


def with_ends(axis: Axis, known: RiskFormulas) -> Axis:
    """Each ladder with its limit if that is known, and long enough to pass every scale."""
    ladders = tuple(_EndExpansion(axis, ladder, known).ladder() for ladder in axis.ladders)
    return replace(axis, ladders=ladders)


class _EndExpansion:
    """Series in t, the distance from the axis's origin or the reciprocal of that from the end."""

    def __init__(self, axis: Axis, ladder: Ladder, known: RiskFormulas) -> None:
        self.axis, self.start, self.known = axis, ladder, known
        self.x, self.infinite = var(axis.name), math.isinf(ladder.end)
        bounded = all(each.end != -ladder.end for each in axis.ladders)
        near = axis.places[0 if ladder.side > 0 else -1] if bounded else 0.0
        self.origin = float(np.trunc(near)) if self.infinite else ladder.end
        origin = const(Fraction(self.origin))
        side = int(ladder.side)
        if self.infinite:
            self.moved = {self.x: self.x + origin}
            self.series = Asymptotics(self.x, None, side)
        else:
            self.moved = {}
            self.series = Asymptotics(self.x, origin, -side)

    def on_axis(self, formula: Formula) -> Formula:
        return substitute(substitute(formula, self.known.held), self.moved)

    def ladder(self) -> Ladder:
        known = self.known
        if known.formula is not None:
            formula = self.on_axis(known.formula)
            return self._extended([formula], self.series.limit(formula))
        formulas, limit = list(self._pulls()), None
        for sign in (1, -1):
            typical, chance, marks = self._typical(sign)
            losses = [substitute(self.on_axis(loss), typical) for loss in known.losses]
            formulas += [*marks, add(*losses)]
            # A loss that grows without bound on a set of fixed chance has a mean that does too.
            found = self.series.limit(chance * losses[0]) if known.one_risk and losses else None
            limit = found if found and found.value == math.inf else limit
        return self._extended(formulas, limit)

    def _typical(self, sign: int) -> tuple[dict[Formula, Formula], Formula, list[Formula]]:
        """Typical observations, a chance that they have at least, and the laws' own formulas."""
        typical, chance, marks = {}, ONE, []
        for index, (x, law) in enumerate(self.known.laws.items()):
            component, *others = law.components_over([x])
            share = sign * (-1) ** index * _TYPICAL * (1 + Fraction(index % 7, 17))
            typical[x], own = self._outcome(component, x, share)
            chance *= ZERO if others else own
            marks += [self.on_axis(f) for m in component.landmarks for f in (m.location, m.scale)]
        return typical, chance, marks

    def _outcome(self, law: Component, x: Formula, share: Fraction) -> tuple[Formula, Formula]:
        domain, density = law.domains[0][1], self.on_axis(law.density)
        if isinstance(domain, Finite):
            point = self.on_axis(domain.points[-1 if share > 0 else 0])
            return point, substitute(density, {x: point})
        assert isinstance(domain, Stretch)
        if not law.landmarks:
            return x, ZERO
        location, scale = map(self.on_axis, (law.landmarks[0].location, law.landmarks[0].scale))
        point, width = location + share * scale, self.series.limit(scale)
        if isinstance(domain, Integers) and width and math.isfinite(width.value):
            # The outcomes stay apart, and each has a chance of its own.
            centre = self.series.limit(location)
            if not (centre and math.isfinite(centre.value)):
                return point, ZERO
            at_top = self.on_axis(domain.high).value == round(centre.value)
            point = const(round(centre.value) + (share > 0) * (-1 if at_top else 1))
            inside = self.on_axis(domain.contains(point))
            return point, inside * substitute(density, {x: point})
        hull = Interval(self.on_axis(domain.low), self.on_axis(domain.high))
        return point, hull.contains(point)

    def _pulls(self) -> Iterator[Formula]:
        """For each prior, one plus its pull on the Bayes rule in standard deviations."""
        parts = (law.components_over([x])[0] for x, law in self.known.laws.items())
        marks = dict.fromkeys((m.location, m.scale) for part in parts for m in part.landmarks)
        densities = [part.density for prior in self.known.priors for part in prior.components]
        for location, scale in ((self.on_axis(a), self.on_axis(b)) for a, b in marks if densities):
            speed = derivative(location if location.depends_on(self.x) else scale, self.x)
            for density in densities if speed and speed is not ZERO else ():
                slope = derivative(log(self.on_axis(density)), self.x)
                yield 1 + abs(scale / speed * slope) if slope and speed else ONE

    def _extended(self, formulas: Sequence[Formula], limit: Limit | None) -> Ladder:
        ladder = replace(self.start, limit=limit)
        scale = math.exp(min(self.series.last_overtaking(formulas), math.log(_FARTHEST)))
        if not scale or (limit and math.isinf(limit.value) and self.known.one_risk):
            return ladder
        return ladder.passing(scale, self.origin, self.axis.kind == "whole")
