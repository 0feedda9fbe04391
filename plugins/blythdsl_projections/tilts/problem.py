"""The projection of a measure onto some claims, as a problem for backends, and its check."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.integrals import Integration
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats
from blythdsl.sets import GAP, TOLERANCE, Claim, Quantile

# On an empty set the slopes grow until their rounding covers the miss. The error of kl shows that.
_LOOSEST = 1e-5


class Start(NamedTuple):
    """The pivot, the slopes and the spread of one answer, from which to seek a nearby one."""

    at: float
    slopes: Floats
    spread: float


@dataclass(frozen=True, eq=False)
class Infimum:
    """The least divergence, from the dual, and the tilt that the members approach.

    Unless it `is_attained`, `law` is outside the set and `reason` says why; if `kl` is -inf there
    is none. `log_ratio` is the logarithm of its density against the base. `scales` has the size of
    each claim. A claim is `idle` if no integrable tilt has a slope for it, so that its target
    cannot matter. Verification fills in the fields from `values` on.
    """

    law: Measure | None
    kl: float
    error: float
    scales: Sequence[float] = ()
    log_ratio: Formula | None = None
    reason: str = ""
    idle: frozenset[int] = frozenset()
    is_on_a_face: bool = False
    optimum: Literal["global", "local"] = "global"
    multipliers: Floats | Multipliers | None = None
    start: Start | None = None
    values: Sequence[float] = ()
    residual: float = 0.0
    gap: float = 0.0

    @property
    def is_attained(self) -> bool:
        return not self.reason


def _reading(context: Context, claim: Claim, law: Measure) -> float:
    """Where there is next to no mass, a quantile has a wide error, and its target may be within."""
    value, part = claim.read(context, law), claim.written.value
    nearest = min(max(value, float(claim.low)), float(claim.high))
    is_quantile = type(claim.statistic.value) is Quantile
    is_off = is_quantile and abs(value - nearest) > TOLERANCE * abs(nearest)
    return nearest if is_off and abs(value - nearest) <= part.of(context, law).error else value


class Multipliers:
    """d kl / d target for each claim, computed when it is asked for, over a row of errors."""

    def __call__(self, context: Context) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class TiltProblem(Problem[Infimum]):
    """The infimum of I(p, base) over the p that meet the claims. A backend may raise `Empty`."""

    area = "projections"

    base: Measure
    claims: tuple[Claim, ...]
    is_trial: bool = False
    """Whether it only steers a search, whose last answer is verified."""
    near: Start | None = None

    def verified(self, context: Context, answer: Infimum) -> Infimum:
        if not answer.error <= _LOOSEST * max(1.0, abs(answer.kl)) + 100 * self.base.blur:
            raise Unverified(
                "the tilt that was found is too steep to tell whether it meets the lines",
                hint="the targets may be at the very edge of what is attainable, or just past it",
            )
        if answer.law is None or self.is_trial:
            return answer
        values, worst = [_reading(context, claim, answer.law) for claim in self.claims], 0.0
        for claim, value, scale in zip(self.claims, values, answer.scales, strict=True):
            low, high = float(claim.low), float(claim.high)
            miss = 0.0 if low <= value <= high else min(abs(value - low), abs(value - high))
            # Numbers as large as the target are only known to their last digits.
            miss /= scale + 1e-3 * min(abs(low), abs(high)) + 1e-300
            if answer.is_attained and value != value:
                raise Unverified(
                    f"a tilt was found, but `{claim.text}` could not be computed to check it",
                    hint="if the spread is tiny beside the offset, measure from a nearer origin",
                )
            if answer.is_attained and not miss <= 10 * TOLERANCE + 4 * answer.law.blur:
                raise Unverified(
                    f"the tilt that was found misses its target for `{claim.text}`: it gives "
                    f"{value:.10g}"
                )
            worst = max(worst, miss if miss == miss else math.inf)
        gap = abs(self._divergence(context, answer) - answer.kl)
        if not gap <= GAP * max(1.0, abs(answer.kl)) + answer.error:
            raise Unverified(
                f"the tilt that was found may not be the closest: the duality gap is {gap:.2g}"
            )
        return replace(answer, values=values, residual=worst, gap=gap)

    def _divergence(self, context: Context, answer: Infimum) -> float:
        """By the density as it stands. Where no member attains it, only the tilt's total counts."""
        assert answer.law is not None
        if answer.log_ratio is None and (level := self.base.components[0].density).is_constant:
            return -float(context.call("entropy", answer.law).value) - math.log(level.value)
        if answer.log_ratio is None:
            return float(context.call("kl", answer.law, self.base).value)
        if len(self.base.coordinates) > 1:
            mean = (
                answer.law.expect(context, [answer.log_ratio], None) if answer.is_attained else None
            )
            log_mass = float(answer.law.total_mass(context).log().value)
            return (answer.kl if mean is None else float(mean.value[0])) - log_mass
        factors = (ONE, answer.log_ratio) if answer.is_attained else (ONE,)
        found = context.solve(Integration(answer.law.components, factors, rtol=1e-13)).answer
        log_mass = float(found.log_scale[0] + np.log(found.values[0, 0]))
        return (float(found.ratio(1).value[0]) if answer.is_attained else answer.kl) - log_mass
