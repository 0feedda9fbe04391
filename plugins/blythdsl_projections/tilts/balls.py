"""The greatest value of a quantity within a ball about a family.

It is the v at which the projection onto "the quantity is at least v" reaches the ball's surface.
The root of that divergence is nearly linear in v. If no integrable tilt has a slope for the
quantity, the divergence does not turn on v: the bound is infinite.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import Scalar, compare
from blythdsl.numerics import find_roots, simplest_between
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Interval
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import (
    Central,
    Claim,
    Empty,
    Mean,
    Quantile,
)
from blythdsl_projections.explain.fit import optimal_value
from blythdsl_projections.tilts.moment_problems import greatest_mean
from blythdsl_projections.tilts.pieces import infimum
from blythdsl_projections.tilts.problem import Infimum, Start

_MOST_STEPS = 120
_CLOSE, _CLOSE_TO_AN_EDGE = 1e-13, 1e-4


@dataclass(frozen=True)
class End:
    """The greatest value of a quantity, or of minus it, and the member that has it."""

    value: Estimate
    law: Measure | None = None
    is_local: bool = False
    is_attained: bool = False


def _is_same_term(first: Claim, second: Claim) -> bool:
    """Whether both are about one plain mean, quantile or the like."""
    a, b = first.statistic.value, second.statistic.value
    if not (first.statistic.op == second.statistic.op == "term" and type(a) is type(b)):
        return False
    return all(getattr(a, each.name) == getattr(b, each.name) for each in fields(a))


@dataclass(eq=False)
class BallSearch:
    context: Context
    centre: Measure
    claims: Sequence[Claim]
    claim: Claim
    sign: int
    radius: float
    nearest: Infimum
    near: Start | None = None

    def _at(self, level: Scalar, *, is_trial: bool = True) -> Infimum | None:
        """The projection, if any, where `sign` times the quantity is at least this."""
        ends = (Fraction(level), math.inf) if self.sign > 0 else (-math.inf, -Fraction(level))
        lines = [*self.claims, replace(self.claim, low=ends[0], high=ends[1])]
        try:
            found = infimum(self.context, self.centre, lines, is_trial=is_trial, near=self.near)
        except Empty:
            return None
        self.near = found.answer.start
        return found.answer

    def _excess(self, found: Infimum | None) -> float:
        if found is None:
            return math.inf
        least = self.nearest.kl
        return math.sqrt(max(found.kl - least, 0)) - math.sqrt(max(self.radius - least, 0))

    def _ceiling(self) -> tuple[Scalar, float]:
        """What no member passes, whatever the ball, and its error."""
        same = (each for each in self.claims if _is_same_term(each, self.claim))
        ends = [each.high if self.sign > 0 else -each.low for each in same]
        plain = min([self._extreme(), *ends])
        if len(self.claims) > len(ends):
            with suppress(Unverified):
                found = greatest_mean(self.context, self.centre, self.claims, self.claim, self.sign)
                low, high = found.value - found.error, found.value + found.error
                if high < plain:
                    return Fraction(str(float(simplest_between(low, high)))), 2 * found.error
        return plain, 0.0

    def _extreme(self) -> float:
        if self.claim.statistic.op != "term":
            return math.inf
        part = self.claim.statistic.value
        if isinstance(part, Central):
            return 0.0 if self.sign < 0 and part.curvature else math.inf
        return max(
            enclose(self.sign * part.values, Product(each.domains).box()).ends[1]
            for each in self.centre.components
        )

    def _result(self, level: float, error: float, found: Infimum) -> End:
        is_local = found.optimum == "local"
        value = optimal_value(level, error, "projections", is_local=is_local)
        # Members approach the infimum, so if that is inside the ball, some of them are.
        is_attained = found.is_attained or found.kl + found.error < self.radius * (1 - 1e-6)
        return End(value, found.law if found.is_attained else None, is_local, is_attained)

    def end(self) -> End:
        assert self.nearest.law is not None or not math.isfinite(self.nearest.kl)
        start = (
            self.sign * self.claim.read(self.context, self.nearest.law)
            if self.nearest.law
            else math.nan
        )
        if start == math.inf:
            return End(Estimate(start, 0.0, "projections", "it is infinite at the ball's centre"))
        if self._excess(self.nearest) == 0:
            return self._result(start, 1e-12 * abs(start), self.nearest)
        if limit := self._as_its_event_vanishes():
            return limit
        ceiling, doubt = self._ceiling()
        if math.isfinite(ceiling) and start >= ceiling - doubt - _CLOSE * abs(float(ceiling)):
            return self._result(float(ceiling), doubt + 2 * abs(start - ceiling), self.nearest)
        return self._climbed(start, ceiling, doubt)

    def _as_its_event_vanishes(self) -> End | None:
        """If the ball can empty the event of a conditional mean, a last trace of it may lie
        anywhere. The bound is then the extreme on the event, which no tilt reaches."""
        part: Any = self.claim.statistic.value
        context, is_mean = self.context, type(part) is Mean
        if self.claims or not is_mean or not (part.per and part.per.is_condition):
            return None
        chance = self.centre.expect(context, [part.per], None)[0]
        if not chance.value + chance.error < -math.expm1(-self.radius):
            return None
        values = self.sign * part.values
        top = self.centre.quantile(context, values, 1, part.per)
        is_held = compare("ge", values, top.value)
        if top.value < math.inf and self.centre.expect(context, [is_held], part.per)[0].value:
            return None
        return End(top)

    def _climbed(self, start: float, edge: Scalar, doubt: float) -> End:
        ceiling = float(edge)
        low, at_low = (start, self._excess(self.nearest)) if math.isfinite(start) else (None, 0.0)
        level = min(start if low is not None else 0.0, ceiling)
        stride = self._stride(level)
        high, at_high = ceiling, math.inf
        for _ in range(_MOST_STEPS):
            level = (
                level + stride
                if high == math.inf or level + stride < high
                else level / 2 + high / 2
            )
            try:
                found = self._at(level)
            except Unverified:
                # Beside the edge of what the lines allow, neither side can be shown.
                if low is None or not high - low < _CLOSE_TO_AN_EDGE * abs(high - start):
                    raise
                return self._narrowed(low, high + doubt, at_low, math.inf)
            if (
                found
                and high == math.inf
                and len(self.claims) in found.idle
                and self._excess(found) <= 0
                and not found.is_attained
            ):
                return End(Estimate(math.inf, 0.0, "projections", found.reason))
            if (excess := self._excess(found)) <= 0:
                stride = (
                    4 * stride
                    if excess <= at_low or low is None
                    else min(30 * stride, 1.2 * excess / (at_low - excess) * (level - low))
                    + stride / 8
                )
                low, at_low = level, excess
                if at_high == math.inf and high == ceiling <= low + stride:
                    ceiling = math.nan
                    with suppress(Unverified):
                        if self._excess(top := self._at(edge, is_trial=False)) <= 0 and top:
                            return self._result(high, doubt + 4 * math.ulp(high), top)
            else:
                high, at_high, level = level, excess, low if low is not None else level - 2 * stride
                stride *= 1 if low is not None else 4
            if low is not None and (at_high < math.inf or high - low <= _CLOSE * abs(low)):
                return self._narrowed(low, high, at_low, at_high)
        raise Unverified(
            f"no bound on `{self.claim.text}` was found, and nor a proof that there is none"
        )

    def _stride(self, level: float) -> float:
        """About how far the quantity moves in the ball: by its spread, times the root of 2 r.

        And a little more: a bracket that ends on the root itself tells nothing of the slope there.
        """
        with suppress(NoAnswer):
            if (found := self._at(level)) and found.scales:
                return float(
                    1.1 * found.scales[-1] * min(math.sqrt(2 * (self.radius - self.nearest.kl)), 1)
                )
        return abs(level) or 1.0

    def _narrowed(self, low: float, high: float, at_low: float, at_high: float) -> End:
        part = self.claim.statistic.value
        domains = [each.domains[0][1] for each in self.centre.components]
        atoms = [not isinstance(domain, Interval) for domain in domains]
        # Such a quantile may jump, so the bound is read from the last member within the ball.
        may_jump = type(part) is Quantile and len(self.centre.coordinates) == 1 and any(atoms)
        is_whole = (
            may_jump and part.values.op == "var" and all(isinstance(d, Integers) for d in domains)
        )

        def excesses(levels: Floats, _: Any) -> tuple[Floats, Floats]:
            found = self._at(float(levels[0]))
            noise = found.error / math.sqrt(self.radius - self.nearest.kl) if found else 0.0
            return np.array([min(self._excess(found), 1e300)]), np.array([noise])

        level, error = low, high - low
        if at_high < math.inf:
            tolerance = 0.2 if is_whole else _CLOSE * (high - low)
            ends = np.array([[low], [high], [at_low], [at_high]])
            root = find_roots(excesses, ends[0], ends[1], ends[2], ends[3], tolerance)
            level, error = float((root.low if may_jump else root.at)[0]), 2 * float(root.error[0])
        if level != level or (found := self._at(level, is_trial=False)) is None:
            raise Unverified(f"the bound on `{self.claim.text}` could not be located")
        if may_jump and all(atoms):
            return self._result(self.sign * found.values[-1], 0.0, found)
        if may_jump:
            reached = self.sign * found.values[-1]
            level, error = reached, error + abs(reached - level)
        return self._result(level, error + math.ulp(level), found)
