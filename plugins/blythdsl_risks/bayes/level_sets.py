"""The best interval under a loss of size less coverage.

Its posterior loss is the integral over it of the cost less the gain times the posterior density.
So it is the best run of the stretches between the places where those two cross. That no crossing
was missed is checked by integrating the positive part of their difference over the whole line.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, derivative, features_of, zero_places
from blythdsl.decisions import BayesActions, Prior, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import (
    ONE,
    Formula,
    Opaque,
    apply,
    compare,
    evaluate_formula,
    exp,
    log,
    opaque,
    transform,
    var,
    where,
)
from blythdsl.integration import Integral, log_of_positive
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Interval, interval
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl_risks.analysis.intervals import SizeLessCoverage
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.unsupported import Unsupported

_LOW, _HIGH = var("the lower end"), var("the upper end")
# A limit on effort: each interval takes a few integrals.
_MOST_POINTS = 1500
# The share of the gain by which the stretches may miss the positive part.
_AGREEMENT = 1e-9


@dataclass(frozen=True, eq=False)
class LevelSets:
    loss: SizeLessCoverage
    posterior: Posterior
    known: dict[tuple[Any, ...], Floats] = field(default_factory=dict)

    @staticmethod
    def of(context: Context, setting: Setting, prior: Prior) -> LevelSets | None:
        def built() -> LevelSets | None:
            loss = SizeLessCoverage.of(setting)
            if loss is None or len(prior.masses) or len(prior.components) != 1:
                return None
            posterior = Posterior(context, setting, prior, (), keep=[loss.theta])
            (_, domain), *others = posterior.kernels[0].domains
            return (
                None if others or not isinstance(domain, Interval) else LevelSets(loss, posterior)
            )

        return context.cached((LevelSets, setting, prior), built)

    @property
    def action(self) -> tuple[Formula, ...]:
        """As formulas in the observations."""
        statistics = self.posterior.likelihood.statistics
        ends = self._of_a_normal() or [opaque(_End(self, side), *statistics) for side in (0, 1)]
        return transform(ends, replacing=statistics)

    def _of_a_normal(self) -> list[Formula] | None:
        (kernel,), theta, level = (
            self.posterior.kernels,
            self.loss.theta,
            self.loss.cost / self.loss.gain,
        )
        algebra = Algebra(self.posterior.likelihood.box)
        powers = algebra.powers(kernel.log_density, theta) or {}
        is_plain = kernel.proper is ONE is self.posterior.likelihood.possible and level.is_constant
        if not (is_plain and kernel.domains[0][1] == REAL and {1, 2} <= powers.keys() <= {0, 1, 2}):
            return None
        precision = -2 * powers[Fraction(2)]
        if not (precision.is_constant and precision.value > 0):
            return None
        mean = algebra.simplified(powers[Fraction(1)] / precision)
        reach = (
            apply("max", 0, log(precision / (2 * math.pi * level**2))) / precision
        ) ** Fraction(1, 2)
        return [mean - reach, mean + reach]

    def at(self, values: Points) -> Floats:
        """For each value of the statistics, the two ends and then their errors."""
        keys = list(zip(*(column.tolist() for column in values.values()), strict=True))
        if len(self.known.keys() | keys) > _MOST_POINTS:
            raise Unverified(
                f"this rule is found point by point, for at most {_MOST_POINTS:,} data"
            )
        for row, key in enumerate(keys):
            if key not in self.known:
                part = self.posterior.components[0].substituted(values.constants(row))
                self.known[key] = _best_interval(self.loss, part)
        return np.array([self.known[key] for key in keys])


def _best_interval(loss: SizeLessCoverage, part: Component) -> Floats:
    """NaN if the posterior is improper."""
    ((theta, domain),) = part.domains
    assert isinstance(domain, Interval)
    mass = Integral(part, [ONE]).run(rtol=1e-12).verified()
    if mass.status.any() or not mass.values[0, 0] > 0:
        return np.full(4, np.nan)
    log_mass, doubt = (
        mass.log_scale[0] + np.log(mass.values[0, 0]),
        mass.errors[0, 0] / mass.values[0, 0],
    )
    factors = part.density.args if part.density.op == "mul" else (part.density,)
    logs = apply("add", *(log_of_positive(f) for f in factors if not f.is_condition))
    excess = logs - log_mass + log(loss.gain / loss.cost)
    low, high = domain.bounds()
    roots, errors = _polished(
        excess, theta, zero_places(excess, low, high), doubt + 8 * EPSILON * (1 + abs(log_mass))
    )
    breaks = [float(b.value) for b in features_of(part.density, (), theta).breaks if b.is_constant]
    places = np.unique(np.r_[roots, breaks, low, high])
    places = places[np.isfinite(places) & (low <= places) & (places <= high)]
    law = part.times(Formula("exp", (apply("add", -float(log_mass)),)))
    surplus = where(compare("gt", excess, 0), loss.gain * (1 - exp(-excess)), 0)
    found = Integral(law, [surplus, loss.gain]).run(rtol=1e-11)
    whole, gain = (found.estimate(row).value[0] for row in (0, 1))
    worths = _worths(loss, law, places)
    if not abs(worths[worths > 0].sum() - whole) <= _AGREEMENT * gain:
        raise Unverified(
            "the places where the posterior density crosses the cost were not all found"
        )
    if not (worths > 0).any():
        # No interval is worth its length, so any single point is best.
        return np.array([np.clip(0.0, low, high)] * 2 + [0, 0])
    totals = np.r_[0, np.cumsum(worths)]
    first, last = max(
        itertools.combinations(range(len(totals)), 2),
        key=lambda run: totals[run[1]] - totals[run[0]],
    )
    ends = places[[first, last]]
    return np.array([*ends, *(errors[roots == end].sum() for end in ends)])


def _polished(
    excess: Formula, theta: Formula, roots: Floats, noise: float
) -> tuple[Floats, Floats]:
    """After a step of Newton's method, with the errors that the noise in the excess leaves."""
    slope = derivative(excess, theta)
    if slope is None:
        raise Unverified("the posterior density has no slope, so its crossings have no error")
    at = {theta.value: roots}
    slopes = np.broadcast_to(evaluate_formula(slope, at), roots.shape)
    steps = evaluate_formula(excess, at) / slopes
    kept = abs(steps) <= 1e-6 * (abs(roots) + 1 / abs(slopes))
    return (roots - steps)[kept], (abs(steps) + noise / abs(slopes) + EPSILON * abs(roots))[kept]


def _worths(loss: SizeLessCoverage, law: Component, places: Floats) -> Floats:
    """What each stretch gains in coverage, less what it costs."""
    if len(places) < 2:
        return np.zeros(0)
    domains, ends = (
        ((loss.theta, interval(_LOW, _HIGH)),),
        {_LOW.value: places[:-1], _HIGH.value: places[1:]},
    )
    gains = Integral(Component(domains, law.density, law.landmarks), [loss.gain]).run(ends, 1e-11)
    costs = Integral(Component(domains, loss.cost)).run(ends, 1e-11)
    return np.asarray(gains.estimate().value - costs.estimate().value)


@dataclass(frozen=True)
class _End(Opaque):
    sets: LevelSets
    side: int
    name = "end"

    def with_error(self, *args: Any) -> tuple[Floats, Floats]:
        arrays = np.broadcast_arrays(*args)
        names = (name.value for name in self.sets.posterior.likelihood.statistics)
        found = self.sets.at(Points({n: a.ravel() for n, a in zip(names, arrays, strict=True)}))
        return found[:, self.side].reshape(arrays[0].shape), np.nan_to_num(
            found[:, 2 + self.side]
        ).reshape(arrays[0].shape)


def actions(context: Context, problem: BayesActions) -> Estimate:
    sets = LevelSets.of(context, problem.setting, problem.prior)
    if sets is None:
        raise Unsupported("the loss is not an interval's size less its coverage, under one density")
    found = sets.at(sets.posterior.statistics_at(problem.at))
    for row in np.flatnonzero(np.isnan(found[:, 0]))[:1]:
        raise NoAnswer(f"no interval is best at {problem.at.text(row)}: the posterior is improper")
    return Estimate(found[:, :2], found[:, 2:], "level set of the posterior")
