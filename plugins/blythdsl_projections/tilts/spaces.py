"""A measure on one variable, as something to restrict and to tilt."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import derivative
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    Scalar,
    add,
    compare,
    multiply,
    substitute,
    walk,
)
from blythdsl.integration import Integral
from blythdsl.objects import stand_in
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import Estimate, Floats

RTOL = 1e-13
FAR_OFF = 16
"""An origin is moved only to a centre this many scales away."""
DRAW_HINT = "`draw(d, n =, seed =)` gives a table of draws, which takes any set"


@dataclass(frozen=True, eq=False)
class Space:
    """`log_mass` is that of the base before any restriction, and 0 if its mass is infinite.

    Rows may also be linear in the `rest`: normal variables of mean 0 that are independent of x,
    each given by its loads on standard ones.
    """

    shape: Mapping[str, int | None]
    x: Formula
    components: tuple[Component, ...]
    log_mass: Estimate
    is_finite: bool
    blur: float
    rest: Mapping[Formula, Floats] = field(default_factory=dict)

    @staticmethod
    def of(context: Context, base: Measure) -> Space:
        (x,), log_mass, is_finite = base.coordinates, Estimate(0.0, 0.0, ""), True
        if not base.is_probability:
            mass = base.total_mass(context)
            if not stand_in(mass) > 0:
                raise NoAnswer(f"this {base.kind} has mass 0, so it has no projection")
            is_finite = stand_in(mass) < math.inf
            log_mass = mass.log() if is_finite else log_mass
        return Space(base.shape, x, base.components, log_mass, is_finite, base.blur)

    @property
    def has_atoms(self) -> bool:
        return not all(isinstance(part.domains[0][1], Interval) for part in self.components)

    def apart(self, formula: Formula) -> tuple[Formula, dict[Formula, Fraction]]:
        """Its part in x, and its exact slopes in the rest."""
        used = [each for each in self.rest if each.value in formula.variables]
        slopes = {each: Fraction((derivative(formula, each) or ZERO).value) for each in used}
        return substitute(formula, dict.fromkeys(used, 0)) if used else formula, slopes

    def loads(self, rests: Sequence[Mapping[Formula, Fraction]]) -> Floats:
        """A row of them for each combination of the rest."""
        found = np.zeros((len(rests), len(self.rest)))
        for row, rest in zip(found, rests, strict=True):
            row += sum(float(c) * self.rest[each] for each, c in rest.items())
        return found

    def times(self, factor: Formula) -> Space:
        return replace(self, components=tuple(part.times(factor) for part in self.components))

    def tilted(self, score: Formula) -> Space:
        if score is ZERO:
            return self
        return replace(self, components=tuple(_tilted(part, score) for part in self.components))

    def integral(self, context: Context, factors: Sequence[Formula] = (ONE,)) -> Integral:
        parts, factors = self.components, tuple(factors)
        return context.cached(
            (Space, parts, factors), lambda: Integral(parts, factors, context=context)
        )

    def integrals(
        self, context: Context, factors: Sequence[Formula] = (ONE,), **values: Any
    ) -> Integrals:
        return self.integral(context, factors).run(values, RTOL)

    def is_dense_below(self, formula: Formula, level: Scalar, given: Formula | None) -> bool:
        """Whether the formula has mass just below the level, so that it can be a quantile there."""
        parts = [part for part in self.components if isinstance(part.domains[0][1], Interval)]
        near = level - Fraction(abs(float(level)) / 1e9 or 1e-30)
        event = compare("gt", formula, near) * compare("lt", formula, level) * (given or ONE)
        with suppress(Unverified):
            found = Integral([part.times(event) for part in parts]).run(rtol=1e-3)
            return bool(found.status[0, 0] != Status.FINITE or found.sizes[0, 0] > 0)
        return True

    @property
    def is_unbroken(self) -> bool:
        """Whether it is seen to have mass throughout one interval, and no atom."""
        if len(self.components) != 1 or self.has_atoms:
            return False
        return not any(node.is_step for node in walk(self.components[0].density))

    def has_mass(self, context: Context, event: Formula) -> bool:
        """However little. An integral that is left open counts as some."""
        try:
            found = self.times(event).integral(context).run(rtol=1e-3)
        except Unverified:
            return True
        return bool(found.status[0, 0] != Status.FINITE or found.sizes[0, 0] > 0)


def _tilted(part: Component, score: Formula) -> Component:
    """With one exponent if it can be, so that a tilt cancels a tail exactly."""
    factors = part.density.args if part.density.op == "mul" else (part.density,)
    if any(mark.stable for mark in part.landmarks):
        return part.times(Formula("exp", (score,)))
    exponent = add(*(each.args[0] for each in factors if each.op == "exp"), score)
    density = multiply(*(each for each in factors if each.op != "exp"), Formula("exp", (exponent,)))
    return Component(part.domains, density, part.landmarks)


@dataclass(frozen=True, eq=False)
class TiltedLaw(Measure):
    """A space whose mass is 1."""

    space: Space

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.space.shape

    @property
    def blur(self) -> float:
        return self.space.blur

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        if at[0] is self.space.x:
            return self.space.components
        return tuple(part.substituted({self.space.x: at[0]}) for part in self.space.components)
