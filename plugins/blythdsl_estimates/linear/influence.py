"""From the formula that a traced expression gave, to the influence of each row on its value."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blythdsl.analysis import derivative
from blythdsl.formula import Formula, substitute, term, walk
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Statistic, Term
from blythdsl_estimates.intervals import Spread, spread_of
from blythdsl_estimates.linear.tape import (
    Influences,
    NoDerivative,
    Number,
    Pulled,
    Step,
    Traits,
    backward,
)
from blythdsl_estimates.linear.tracing import Tracing


@dataclass
class Linearised:
    """One number of a result. If it has no standard error, `lack` says why."""

    influences: Influences
    traits: Traits | None = None
    """If it is just one functional's number."""
    interval: tuple[float, float] | None = None
    lack: str = ""
    has_quantile: bool = False
    has_kinks: bool = False
    is_chance: bool = False
    """Known without `traits`, of a number that has no derivative."""


@dataclass(frozen=True, eq=False)
class _Constant(Term):
    number: Number

    def value(self, probs: Floats) -> Any:
        return self.number.value


@dataclass
class Linearisation:
    tracing: Tracing
    level: float
    _woodruff: dict[Number, tuple[float, tuple[float, float], str]] = field(default_factory=dict)

    def of(self, formula: Any) -> Linearised:
        if not isinstance(formula, Formula):
            return Linearised({})
        slopes = self._slopes(formula)
        influences, numbers = backward(slopes.items(), self)
        found = Linearised(influences, has_kinks=any(n.traits().has_kinks for n in numbers))
        quantiles = [self._woodruff[number] for number in numbers if number in self._woodruff]
        lacks = [*(lack for _, _, lack in quantiles), *map(self._lack, slopes)]
        found.has_quantile, found.lack = bool(quantiles), next(filter(None, lacks), "")
        if formula.op == "var":
            (only,) = slopes
            found.traits = only.traits()
            found.interval = self._woodruff[only][1] if only in self._woodruff else None
        return found

    def _slopes(self, formula: Formula) -> dict[Number, float]:
        numbers = {n: self.tracing.numbers[n.value] for n in walk(formula) if n.op == "var"}
        for node in walk(formula):
            if node.is_step and node.variables:
                raise Step
            if node.op == "opaque" and any(
                derivative(node, v) is None for v in walk(node) if v in numbers
            ):
                raise NoDerivative("an estimate enters a function that has no formula")
        terms = {variable: term(_Constant(number)) for variable, number in numbers.items()}
        partials = Statistic(substitute(formula, terms)).partials(np.empty(0))
        return {numbers[variable]: partials[each.value] for variable, each in terms.items()}

    def _lack(self, number: Number) -> str:
        rows = backward(number.traits().rows)[0]
        used = [(self.tracing.sources[key], own > 0) for key, own in rows.items() if own.any()]
        if used and all(source.is_one_unit(own) for source, own in used):
            return "all its rows are in one sampled unit, which shows nothing of how units vary"
        return ""

    def spread(self, influences: Influences) -> Spread:
        sources = self.tracing.sources
        return spread_of(
            (sources[key].deviations(z), sources[key].df) for key, z in influences.items()
        )

    def woodruff(self, quantile: Number) -> Pulled:
        """The quantiles at the two ends of the interval for the chance at or below this one.

        Their distance apart, over that of the chances, stands for the reciprocal of the density.
        """
        traits = quantile.traits()
        if quantile not in self._woodruff:
            assert traits.inverse is not None
            reach = self.spread(backward(traits.direct, self)[0]).reach(self.level)
            levels = traits.chance - reach, traits.chance + reach
            if levels[0] > 0 and levels[1] < 1 - 1e-12:
                low, high = map(traits.inverse, levels)
                self._woodruff[quantile] = (
                    (high - low) / (2 * reach) if reach else 0.0,
                    (low, high),
                    "",
                )
            else:
                lack = "too few rows lie beyond this quantile to bound it"
                self._woodruff[quantile] = 0.0, (math.nan, math.nan), lack
        return [(node, -self._woodruff[quantile][0] * slopes) for node, slopes in traits.direct]
