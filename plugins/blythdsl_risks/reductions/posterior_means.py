"""Posterior means for several parameters, as formulas in the observations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import Prior, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    Formula,
    Opaque,
    evaluate_formula,
    exp,
    opaque,
    where,
)
from blythdsl.integration import Integral, Kernel, TooManyCoordinates, log_of_positive
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Landmark
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.analysis.likelihoods import likelihood_of
from blythdsl_risks.expectations.estimates import MOST_NESTED, for_integrals, mean_where_known

_CELLS_AT_ONCE = 2_000_000
# Posteriors in one batch, by the number of parameters that are left to quadrature.
_MOST_POSTERIORS = (math.inf, 200_000, 3000, 50)


class Posterior:
    """The means of some formulas in the parameters, in closed form as far as there is one."""

    def __init__(
        self,
        context: Context,
        setting: Setting,
        prior: Prior,
        means: Sequence[Formula],
        *,
        whole: bool = False,
        keep: Sequence[Formula] = (),
    ) -> None:
        self._context = for_integrals(context)
        self.likelihood = likelihood_of(setting, prior, whole=whole)
        self._prior, self._means = prior, tuple(means)
        self.kernels = [self._kernel(part, keep) for part in prior.components]
        self.dimension = max((len(kernel.domains) for kernel in self.kernels), default=0)
        if self.dimension > MOST_NESTED and not self._has_hubs():
            raise Unverified(
                f"this posterior has {self.dimension} parameters with no closed form, no symmetry "
                f"and no independence, and at most {MOST_NESTED} can be integrated"
            )
        self._last: tuple[bytes, Integrals] | None = None

    def _has_hubs(self) -> bool:
        """Whether the integrator finds the rest independent, given a few of them."""
        try:
            return bool(self._integrals)
        except TooManyCoordinates:
            return False

    def _kernel(self, part: Component, keep: Sequence[Formula]) -> Kernel:
        kernel = Kernel(
            part.domains, self.likelihood.log + log_of_positive(part.density), self._means
        )
        gated = [c for c, _ in part.domains if c.value in self.likelihood.possible.variables]
        return kernel.eliminated(
            {**self.likelihood.box, **Product(part.domains).inner_box()}, [*gated, *keep]
        )

    @cached_property
    def components(self) -> list[Component]:
        """The unnormalised posterior of the parameters that remain."""
        return [
            Component(
                kernel.domains,
                self.likelihood.possible * exp(where(kernel.proper, kernel.log_density, math.nan)),
                self._landmarks(part, kernel),
            )
            for part, kernel in zip(self._prior.components, self.kernels, strict=True)
        ]

    @cached_property
    def _integrals(self) -> list[Integral]:
        found = []
        for part, kernel in zip(self.components, self.kernels, strict=True):
            box = {**self.likelihood.box, **Product(kernel.domains).inner_box()}
            spreads = (abs(s) for s in kernel.spreads if np.isinf(enclose(s, box).ends).any())
            found.append(Integral(part, (ONE, *kernel.means, *spreads), context=self._context))
        return found

    def _landmarks(self, part: Component, kernel: Kernel) -> tuple[Landmark, ...]:
        marks = (*part.landmarks, *self.likelihood.landmarks)
        return kernel.component(replace(part, landmarks=marks)).landmarks

    @property
    def is_closed(self) -> bool:
        return len(self.kernels) == 1 and not self.dimension and not len(self._prior.masses)

    @property
    def is_closed_for_all_data(self) -> bool:
        """Whether it is also proper, and has its means, whatever the data."""
        return self.is_closed and self.kernels[0].proper is ONE

    def affords(self, count: float) -> bool:
        return count <= self._most

    @property
    def _most(self) -> float:
        return _MOST_POSTERIORS[min(self.dimension, MOST_NESTED)]

    def formulas(self) -> tuple[Formula, ...]:
        """The means in the likelihood's statistics; NaN where one does not exist."""
        if self.is_closed:
            (kernel,) = self.kernels
            return tuple(where(kernel.proper, mean, math.nan) for mean in kernel.means)
        statistics = self.likelihood.statistics
        return tuple(opaque(_Mean(self, j), *statistics) for j in range(len(self._means)))

    def statistics_at(self, at: Points) -> Points:
        return Points(
            {
                name.value: at.evaluate(formula)
                for name, formula in self.likelihood.statistics.items()
            }
        )

    def integrals(self, values: Points) -> Integrals:
        """Row 0 is the normaliser. The last answer is kept, since each mean asks in turn."""
        if not self.affords(values.count):
            raise Unverified(
                f"this needs {values.count:,} posteriors, each an integral over "
                f"{self.dimension} parameter(s); the limit is {self._most:,}"
            )
        key = repr([v.tolist() for v in values.values() if v.dtype == object]).encode()
        key += b"".join(v.tobytes() for v in values.values() if v.dtype != object)
        if self._last is None or self._last[0] != key:
            rtol = 1e-8 if self.dimension >= MOST_NESTED else 1e-10
            total = self._over_atoms(values)
            for integral in self._integrals:
                total = total + _where_they_exist(integral.run(values, rtol), len(self._means))
            self._last = key, total
        return self._last[1]

    def _over_atoms(self, values: Points) -> Integrals:
        prior, count = self._prior, values.count
        found = Integrals.zeros(
            1 + len(self._means), count, "exact sums" if len(prior.masses) else "quadrature"
        )
        step = max(1, _CELLS_AT_ONCE // max(1, len(prior.masses)))
        for start in range(0, count * bool(len(prior.masses)), step):
            rows = slice(start, start + step)
            both = {**prior.atoms, **{name: v[rows, None] for name, v in values.items()}}
            with np.errstate(all="ignore"):
                logs = where(self.likelihood.possible, self.likelihood.log, -math.inf)
                table = np.atleast_2d(evaluate_formula(logs, both) + np.log(prior.masses))
                top = np.maximum(table.max(axis=1), found.log_scale[rows])
                weights = np.exp(table - top[:, None])
            for j, mean in enumerate((ONE, *self._means)):
                terms = np.where(weights > 0, weights * evaluate_formula(mean, both), 0.0)
                found.values[j, rows], found.sizes[j, rows] = terms.sum(1), abs(terms).sum(1)
            found.log_scale[rows] = top
            found.errors[:, rows] = (
                EPSILON * (16 + 4 * np.minimum(abs(top), 1e9)) * found.sizes[:, rows]
            )
        return found


def _where_they_exist(found: Integrals, means: int) -> Integrals:
    """Without the rows of the kernel's spreads, and with no means unless those all converge."""
    own = found.factor(*range(1 + means))
    spreads, reasons = found.status[1 + means :], found.reasons[1 + means :]
    for status, reason in zip(spreads, reasons, strict=True):
        doubted = status == Status.UNKNOWN
        own.status[1:, doubted], own.reasons[1:, doubted] = Status.UNKNOWN, reason[doubted]
    lacking = (spreads == Status.PLUS_INFINITY).any(axis=0)
    own.status[1:, lacking] = Status.UNDEFINED
    own.reasons[1:, lacking] = "it diverges in both tails"
    return own.settled()


@dataclass(frozen=True)
class _Mean(Opaque):
    posterior: Posterior
    index: int
    name = "posterior_mean"

    def with_error(self, *args: Any) -> tuple[Floats, Floats]:
        arrays = np.broadcast_arrays(*args)
        names = (name.value for name in self.posterior.likelihood.statistics)
        found = self.posterior.integrals(
            Points({n: a.ravel() for n, a in zip(names, arrays, strict=True)})
        )
        value, error = mean_where_known(found, self.index + 1)
        return value.reshape(arrays[0].shape), error.reshape(arrays[0].shape)
