"""From each source's part of a variance to a confidence interval."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from scipy.special import expit, logit, stdtrit

from blythdsl.objects.numbers import Floats


@dataclass(frozen=True)
class Spread:
    se: float
    df: float

    def reach(self, level: float) -> float:
        """Half the width of the interval."""
        return float(stdtrit(self.df, (1 + level) / 2)) * self.se

    def interval(self, value: float, level: float, *, is_chance: bool) -> tuple[float, float]:
        """A chance's is symmetric on the logit scale, so that it stays between 0 and 1."""
        reach = self.reach(level)
        if not (is_chance and 0 < value < 1):
            return value - reach, value + reach
        reach /= value * (1 - value)
        return float(expit(logit(value) - reach)), float(expit(logit(value) + reach))


def spread_of(parts: Iterable[tuple[Floats, float]]) -> Spread:
    """From each source's deviations and degrees of freedom, which Satterthwaite's rule pools."""
    sizes = [(math.sqrt(deviations @ deviations), df) for deviations, df in parts]
    se = math.hypot(*(size for size, _ in sizes))
    varying = [(size, df) for size, df in sizes if size > 0] or sizes
    if len(varying) < 2 or not 0 < se < math.inf:
        return Spread(se, min((df for _, df in varying), default=math.inf))
    inverse = sum((size / se) ** 4 / df for size, df in varying)
    return Spread(se, 1 / inverse if inverse else math.inf)
