"""Proofs that a formula is continuous, monotone or convex in one of its variables.

A function that is smooth between some places is convex if it has no jump at any of them, its slope
does not fall at any of them, and its second derivative is nonnegative in between. The limits at
the places are taken by algebra, and the signs by interval bounds. What is not proved is False.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from blythdsl.analysis.algebra import Algebra, TooLarge
from blythdsl.analysis.bounds import UNDEFINED
from blythdsl.analysis.breakpoints import Change, Switch
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.proofs import Box
from blythdsl.analysis.solving import solutions
from blythdsl.formula import ZERO, Formula, apply, const, multiply, substitute, walk
from blythdsl.formula.build import rebuilt
from blythdsl.numerics.arrays import Floats
from blythdsl.numerics.subdivision import by_sign, points_within

# What rounding a place's constants can leave of a gap, for the size of those constants.
_TRACE = 1e-14


class _Unproved(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Along:
    """The variable `x`, with it and the other variables confined to a box."""

    x: Formula
    box: Box

    def is_continuous(self, formula: Formula) -> bool:
        steps = [node for node in walk(formula) if node.is_step or node.op == "if"]
        jumps = [s for n in steps for s in Switch.of(n, self.x)]
        try:
            return all(
                Algebra(self.box).is_zero(
                    self.limit(formula, place, side) - substitute(formula, {self.x: place})
                )
                for place in self._places(jumps)
                for side in (-1, 1)
            )
        except (_Unproved, TooLarge):
            return False

    def is_monotone(self, formula: Formula, sign: int) -> bool:
        """Whether it never moves against `x` times this sign."""
        if not formula.depends_on(self.x):
            return True
        if formula.op in ("lt", "le"):
            return self.is_monotone(formula.args[1] - formula.args[0], sign)
        if (multiple := formula.split_coefficient())[1] is not formula:
            return self.is_monotone(multiple[1], sign if multiple[0] > 0 else -sign)
        if formula.op == "add" and all(self.is_monotone(term, sign) for term in formula.args):
            return True
        if formula.op == "if" and self._switches_upward(formula, sign):
            return True
        if enclose(formula, self.box).is_continuous and (slope := derivative(formula, self.x)):
            bounds = enclose(sign * slope, self.box)
            return bool(bounds.is_finite & (bounds.low >= 0))
        return formula.op in ("and", "or", "mul") and all(
            enclose(part, self.box).ends[0] >= 0 and self.is_monotone(part, sign)
            for part in formula.args
        )

    def _switches_upward(self, choice: Formula, sign: int) -> bool:
        """Whether both branches rise, and the test turns only from the lower to the higher."""
        test, then, other = choice.args
        return all(self.is_monotone(branch, sign) for branch in (then, other)) and any(
            self.is_monotone(test, turn * sign) and self.is_nonnegative(turn * (then - other))
            for turn in (1, -1)
        )

    def is_convex(self, formula: Formula, *, in_log: bool = False) -> bool:
        """As a function of `x`, or `in_log` of log(x)."""
        if not formula.depends_on(self.x):
            return True
        if formula.op == "add" and all(self.is_convex(t, in_log=in_log) for t in formula.args):
            return True
        slope = derivative(formula, self.x)
        if slope is None or not self.is_continuous(formula):
            return False
        curvature = derivative(slope * self.x if in_log else slope, self.x)
        try:
            return (
                curvature is not None
                and enclose(slope, self.box).is_regular
                and self.is_nonnegative(curvature)
                and all(
                    self.is_nonnegative(self.limit(slope, at, 1) - self.limit(slope, at, -1))
                    for at in self._places(Switch.all_in(slope, along=self.x))
                )
            )
        except (_Unproved, TooLarge):
            return False

    def is_strictly_convex(self, formula: Formula) -> bool:
        """Convex, with a second derivative that is 0 on no stretch."""
        slope = derivative(formula, self.x)
        curvature = slope and derivative(slope, self.x)
        if curvature is None or not self.is_convex(formula):
            return False
        return any(map(self._is_nowhere_flat, self._same_sign(curvature)))

    def _is_nowhere_flat(self, formula: Formula) -> bool:
        """Whether, at every value of the other variables, its zeros in `x` are isolated."""
        if enclose(formula, self.box).excludes_zero:
            return True
        if formula.op in ("mul", "pow", "abs", "sign"):
            return all(
                map(self._is_nowhere_flat, formula.args[: None if formula.op == "mul" else 1])
            )
        slope = derivative(formula, self.x)
        return slope is not None and bool(enclose(slope, self.box).excludes_zero)

    def slopes_beside(self, formula: Formula, place: Formula) -> tuple[Formula, Formula] | None:
        slope = derivative(formula, self.x)
        if slope is None:
            return None
        try:
            return self.limit(slope, place, -1), self.limit(slope, place, 1)
        except (_Unproved, TooLarge):
            return None

    def is_nonnegative(self, formula: Formula) -> bool:
        return any(enclose(form, self.box).ends[0] >= 0 for form in self._same_sign(formula))

    def _same_sign(self, formula: Formula) -> Iterator[Formula]:
        """It as written, multiplied out, and with its positive denominators cleared too."""
        yield formula
        algebra = Algebra(self.box)
        yield (simple := algebra.simplified(formula))
        lowest: dict[Formula, Fraction] = {}
        for node in walk(simple):
            if node.op == "pow" and node.args[1].is_constant and node.args[1].value < 0:
                base, exponent = node.args
                if enclose(base, self.box).is_positive:
                    lowest[base] = min(lowest.get(base, Fraction(0)), exponent.value)
        factor = multiply(*(base ** const(-exponent) for base, exponent in lowest.items()))
        terms = simple.args if simple.op == "add" else (simple,)
        yield algebra.simplified(apply("add", *(term * factor for term in terms)))

    def _places(self, listed: list[Switch]) -> list[Formula]:
        found: list[Formula] = []
        for switch in listed:
            places = solutions(switch.gap, self.x)
            if places is None or switch.change in (Change.STAIRS, Change.EQUALITY):
                raise _Unproved
            found += places
        return [place for place in dict.fromkeys(found) if not self._is_outside(place)]

    def _is_outside(self, place: Formula) -> bool:
        """A jump at an end counts, since the box leaves out even an end that is closed."""
        low, high = np.nextafter(self.box[self.x.value], [-np.inf, np.inf])
        found = enclose(place, self.box)
        return bool(found.regularity == UNDEFINED or found.high < low or found.low > high)

    def limit(self, formula: Formula, place: Formula, side: int) -> Formula:
        """As `x` nears a place from one side, for almost all values of the other variables."""
        done: dict[Formula, Formula] = {self.x: place}
        for node in walk(formula):
            if node is self.x:
                continue
            done[node] = rebuilt(node, tuple(done[arg] for arg in node.args))
            if node.op in ("lt", "le", "sign") and node.depends_on(self.x):
                gap = node.args[0] - (ZERO if node.op == "sign" else node.args[1])
                at = done[node.args[0]] - (ZERO if node.op == "sign" else done[node.args[1]])
                if self._vanishes(gap, place, at):
                    sign = side * self._direction(gap, place, side)
                    done[node] = apply(node.op, *(sign, 0)[: len(node.args)])
                elif not self._is_rarely_zero(at):
                    raise _Unproved
        return done[formula]

    def _vanishes(self, gap: Formula, place: Formula, value: Formula) -> bool:
        """Whether a gap is 0 at a place. At one of its own places, rounding may leave a trace."""
        algebra = Algebra(self.box)
        if algebra.is_zero(value):
            return True
        if place not in (solutions(gap, self.x) or ()):
            return False
        size = math.prod(
            max((abs(n.value) for n in walk(each) if n.exact_number), default=0) + 1
            for each in (gap, place)
        )
        return all(abs(c) <= _TRACE * size for c in algebra.expand(value).values())

    def _direction(self, gap: Formula, place: Formula, side: int) -> int:
        """The sign of the slope of a gap, just beside its zero."""
        slope = Algebra(self.box).simplified(
            self.limit(derivative(gap, self.x) or ZERO, place, side)
        )
        for sign in (1, -1):
            if enclose(sign * slope, self.box).is_positive:
                return sign
        raise _Unproved

    def _is_rarely_zero(self, gap: Formula) -> bool:
        """A formula without switches that is not 0 at one point has only isolated zeros."""
        if enclose(gap, self.box).excludes_zero:
            return True
        if Switch.all_in(gap) or not gap.variables <= self.box.keys():
            return False
        points = {name: _within(*self.box[name]) for name in gap.variables}
        return bool(np.any(enclose(gap, {n: (p, p) for n, p in points.items()}).excludes_zero))


def _within(low: float, high: float) -> Floats:
    """A point of each sign that the range has, with nothing special about it."""
    _, lows, highs = by_sign(np.array([low]), np.array([high]))
    return points_within(lows, highs, [0.47])
