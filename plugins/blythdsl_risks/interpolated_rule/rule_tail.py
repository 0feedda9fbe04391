"""A Bayes rule beyond its interpolant, from its values on a geometric ladder of observations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_risks.interpolated_rule.growth import RUNG, Growth, measure_growth
from blythdsl_risks.interpolated_rule.sampler import RuleSampler

# Enough for the seven steps that give the local powers.
_RUNGS = 9
# A growth is read from four rungs, and the first two past a scale still feel it.
_RUNGS_PAST = 6


@dataclass(frozen=True, eq=False)
class RuleTail:
    """The rule between an edge of its interpolant and an end of the observations.

    It is known exactly on a ladder of points. Between and beyond them it follows its measured
    growth, and the error is by how much the nearest rungs disagree. A `thorough` ladder goes
    past every scale of the formulas.
    """

    sampler: RuleSampler
    edge: float
    end: float
    stride: float
    thorough: bool = True

    @cached_property
    def side(self) -> float:
        return 1.0 if self.end > self.edge else -1.0

    def remoteness(self, x: Any) -> Any:
        """The variable t, which tends to infinity at the end."""
        if np.isinf(self.end):
            return int(self.side) * x
        return 1 / (int(self.side) * (self.end - x))

    @cached_property
    def _horizon(self) -> float:
        """The greatest t at which the formulas show a scale."""
        with np.errstate(divide="ignore"):
            t = self.remoteness(self.sampler.scales)
        return float(t[np.isfinite(t)].max(initial=0))

    def _steps_from(self, start: float) -> Floats:
        short = np.log(max(self._horizon / start, 1)) / np.log(RUNG) if self.thorough else 0
        return RUNG ** np.arange(max(_RUNGS, np.ceil(short) + _RUNGS_PAST))

    @cached_property
    def _near(self) -> Floats:
        """The rungs up to and with the first of those that are geometric in t."""
        if np.isfinite(self.end):
            return np.array([self.edge])
        first = 2 ** np.ceil(np.log2(2 * max(abs(self.edge), self.stride)))
        near = self.edge + self.side * self.stride * np.r_[0, RUNG ** np.arange(40)]
        return np.append(near[self.side * near < first], self.side * first)

    @cached_property
    def rungs(self) -> Floats:
        """From the edge outward."""
        start = self._near[-1]
        steps = self._steps_from(self.remoteness(start))[1:]
        if np.isinf(self.end):
            return np.concatenate([self._near, start * steps])
        distances = abs(self.end - start) / steps
        return np.append(start, self.end - self.side * distances[distances > 1e-14 * abs(self.end)])

    @cached_property
    def _farthest(self) -> tuple[Floats, Floats, Floats]:
        """The last geometric rungs at which the rule could be computed."""
        x, values, errors = (each[len(self._near) - 1 :] for each in self._ladder)
        known = np.logical_and.accumulate(np.isfinite(values).all(axis=1))
        return x[known][-_RUNGS:], values[known][-_RUNGS:], errors[known][-_RUNGS:]

    @property
    def stops_short(self) -> bool:
        """Whether the growth had to be measured before the last scale that the formulas show."""
        x = self._farthest[0]
        return bool(len(x)) and self.remoteness(x[-1]) < self._horizon * RUNG**3

    @cached_property
    def _ladder(self) -> tuple[Floats, Floats, Floats]:
        values, errors = self.sampler.exact(self.rungs)
        return self.rungs, values, errors

    @cached_property
    def growths(self) -> list[Growth | None]:
        x, values, errors = self._farthest
        if not len(x):
            return [None] * self.sampler.width
        with np.errstate(all="ignore"):
            pairs = zip(values.T, errors.T, strict=True)
            return [measure_growth(self.remoteness(x), *pair) for pair in pairs]

    @cached_property
    def _known(self) -> list[Floats]:
        """For each column, rows of t, the value, its error and the growth, on the rungs so far as
        the rule could be computed."""
        rungs, values, errors = self._ladder
        t, tables = self.remoteness(rungs), []
        for own, doubts, growth in zip(values.T, errors.T, self.growths, strict=True):
            count = max(1, np.logical_and.accumulate(np.isfinite(own)).sum())
            tables.append(np.array([t, own, doubts, growth.at(t) if growth else own])[:, :count])
        return tables

    def __call__(self, x: Floats, column: int) -> tuple[Floats, Floats]:
        heights, values, errors, at_rungs = self._known[column]
        known = len(values)
        rungs, outward = self.side * self.rungs[:known], self.side * x
        after = np.maximum(rungs.searchsorted(outward), 1)
        before, beyond, after = after - 1, after == known, np.minimum(after, known - 1)
        value = np.where(beyond, np.nan, np.interp(outward, rungs, values))
        error = abs(values[after] - values[before]) + errors[after] + errors[before]
        growth = self.growths[column]
        if growth is None:
            return value, error
        model = growth.at(t := self.remoteness(x))
        misfit = abs(at_rungs - values) + errors
        modelled = 4 * (misfit[after] + misfit[before])
        if beyond.any():
            far = np.fmax(1, abs(model / at_rungs[-1])) if growth.limit or growth.power > 0 else 1
            far = abs(model / at_rungs[-1]) if growth.size and not growth.limit else far
            outer = 4 * misfit[-1] * np.nan_to_num(far)
            if growth.doubt:
                drift = growth.doubt * abs(np.log(t / heights[-1]))
                outer = outer + np.nan_to_num(drift) * abs(model - growth.limit)
            modelled = np.where(beyond, outer, modelled)
        better = beyond | (modelled < error)
        return np.where(better, model, value), np.where(better, modelled, error)
