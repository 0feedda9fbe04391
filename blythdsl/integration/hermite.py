"""Polynomials under a normal kernel, by the Gauss-Hermite rule.

With n nodes it is exact for every polynomial of degree below 2n (Abramowitz and Stegun, 25.4.46),
so the only error is rounding, and nothing can hide between the nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blythdsl.analysis.solving import coefficients
from blythdsl.formula import Formula, add
from blythdsl.formula.program import Program
from blythdsl.formula.scaling import log_terms
from blythdsl.integration.integrand import Batch, BoundIntegrand, Integrand
from blythdsl.integration.plan import Nodes, Plan
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.numbers import EPSILON

_MOST_DEGREE = 4
_SCORES, _WEIGHTS = (each[:, None] for each in np.polynomial.hermite_e.hermegauss(8))
# How far the log of the weight may stray from the kernel that its rounded mean and sd give. The
# rule's spare degrees absorb the first five powers of this.
_MISFIT = 1e-4
_EXPONENT_ROUNDINGS = 16


def by_hermite(
    x: Formula, weight: Formula, factors: Sequence[Formula], general: Plan
) -> Plan | None:
    """For x on the whole line. `general` takes the items that are improper or lose digits."""
    terms, gates = log_terms(weight)
    quadratic = None if gates else coefficients(add(*terms), x, 2)
    if not quadratic or len(quadratic) < 3:
        return None
    if not all(coefficients(factor, x, _MOST_DEGREE) for factor in factors):
        return None
    return _Hermite(Program(quadratic[1:]), Integrand(x, weight, factors), general)


@dataclass(frozen=True)
class _Hermite(Plan):
    shape: Program
    integrand: Integrand
    general: Plan

    def run(self, batch: Batch, rtol: float) -> Integrals:
        linear, square = batch.table(self.shape)
        mean, sd = -linear / (2 * square), (-2 * square) ** -0.5
        source = BoundIntegrand(self.integrand, batch)
        sample = source.sample(np.arange(batch.count), mean, _SCORES * sd, None)
        logs = sample.weight + _SCORES**2 / 2
        scaled = np.array([logs if each is None else logs + each for each in sample.scales])
        top = scaled.max(axis=(0, 1))
        shares = _WEIGHTS * np.exp(scaled - top)
        terms = shares * sample.values
        values, sizes, log_scale = terms.sum(axis=1), abs(terms).sum(axis=1), top + np.log(sd)
        errors = (shares * sample.noise).sum(axis=1) + EPSILON * (16 + abs(log_scale)) * sizes
        found = Integrals.zeros(len(values), batch.count)
        found.log_scale[:], found.values[:] = log_scale, values
        found.errors[:], found.sizes[:] = errors, sizes
        # No rule escapes the rounding of a large exponent.
        allowed = (rtol + _EXPONENT_ROUNDINGS * EPSILON * abs(log_scale)) * sizes
        is_good = (errors <= allowed).all(axis=0) & (np.ptp(logs, axis=0) < _MISFIT)
        if len(others := np.flatnonzero(~is_good)):
            found.put(others, self.general.run(batch[others], rtol))
        return found

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        return self.general.nodes(batch, rtol)
