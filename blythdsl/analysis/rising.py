"""Logarithms of rising factorials, such as a hierarchy leaves once its groups are integrated out.

As lgamma(z + k) - lgamma(z) they lose every digit at a large z, their bounds are as wide as those
of each term, and each k brings a pole and a series of its own. So all those in one z become one
function.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from blythdsl.analysis.bounds import ANYTHING, SPECIAL_ERROR, Bounds, select
from blythdsl.formula.build import log, opaque
from blythdsl.formula.nodes import Formula, add
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.scalars import Scalar
from blythdsl.formula.scaling import log_terms
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.poisson_terms import STIRLING_FROM, stirling_remainder

# So many points, times some tens of terms, stay in the cache.
_BLOCK = 400
# A difference of two lgammas takes as long as so many logarithms.
_LOGS_A_TERM = 6


@dataclass(frozen=True)
class LogRising(Opaque):
    """A derivative of the sum of w (lgamma(z + k) - lgamma(z + 1)), for w > 0, k > 1 and z >= 0.

    Every order is monotone, since the slope is a Laplace transform of a positive function.
    """

    terms: tuple[tuple[Scalar, Scalar], ...]
    """Each k with its w."""
    order: int = 0
    level: bool = False
    """Whether it is less its growth, a multiple of log(z). Orders 0 and 1 stay monotone."""
    name: str = "log_rising"
    is_cheap = True

    @cached_property
    def _arrays(self) -> tuple[Any, Any, bool]:
        """Each k - 1 and its w; or, with True, each j and w of an equal sum of w log(z + 1 + j)."""
        shifts, weights = np.array(self.terms, float).T
        steps = shifts[:, None] - 1
        if (steps % 1).any() or steps.max() > _LOGS_A_TERM * len(steps):
            return steps, weights, False
        each = np.arange(steps.max())
        return each[:, None], weights @ (each < steps), True

    def _with_sizes(self, z: Any) -> tuple[Any, Any]:
        """The values, and the sizes of the terms that were rounded on the way."""
        # Neighbouring boxes share their ends, and the items of a batch their nodes.
        z, back = np.unique(np.asarray(z, float), return_inverse=True)
        u, (steps, weights, by_logs) = z + 1, self._arrays
        near = int(np.searchsorted(u, STIRLING_FROM)) if self.order < 2 else len(u)
        values, sizes = np.empty(len(u)), np.empty(len(u))
        for start, stop in pairwise(sorted({*range(0, len(u), _BLOCK), near, len(u)})):
            way = self._logs if by_logs else self._near if start < near else self._far
            values[start:stop], sizes[start:stop] = (weights @ a for a in way(u[start:stop], steps))
        if self.level:
            growth = sum(float(w) * float(k - 1) for k, w in self.terms) * _log_derivative(
                z, self.order
            )
            values, sizes = np.where(u == np.inf, 0.0, values - growth), sizes + abs(growth)
        return values[back], sizes[back]

    def _logs(self, u: Any, steps: Any) -> tuple[Any, Any]:
        terms = _log_derivative(u + steps, self.order)
        return terms, abs(terms) + (not self.order)

    def _near(self, u: Any, steps: Any) -> tuple[Any, Any]:
        def derivative(at: Any) -> Any:
            if self.order > 1:
                return scipy.special.polygamma(self.order - 1, at)
            return (scipy.special.digamma if self.order else scipy.special.gammaln)(at)

        above, below = derivative(u + steps), derivative(u)
        return above - below, abs(above) + abs(below) + (self.order < 2)

    def _far(self, u: Any, steps: Any) -> tuple[Any, Any]:
        top, growth = u + steps, np.log1p(steps / u)
        if self.order:
            return growth + (_digamma_remainder(top) - _digamma_remainder(u)), growth + 1 / u
        main = steps * np.log(top)
        rest = (u - 0.5) * growth - steps + (stirling_remainder(top) - stirling_remainder(u))
        return main + np.where(top < np.inf, rest, 0.0), main + 1

    def __call__(self, z: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._with_sizes(z)[0]

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        rounding = (4 + len(self._arrays[0]) ** 0.5) * EPSILON * self._with_sizes(args[0])[1]
        return rounding + abs(self.derivative(1)(args[0])) * errors[0]

    def derivative(self, times: int) -> LogRising:
        return replace(self, order=self.order + times)

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula:
        return opaque(self.derivative(1), *args) * slopes[0]

    def enclose(self, z: Bounds) -> Bounds:
        values, sizes = self._with_sizes(np.array(np.broadcast_arrays(z.low, z.high)))
        slack = (SPECIAL_ERROR + len(self._arrays[0]) * EPSILON) * np.where(
            sizes < np.inf, sizes, 0
        )
        low, high = (values - slack).min(axis=0), (values + slack).max(axis=0)
        return select((z.low > -0.5) & (low <= high), Bounds(low, high, z.regularity), ANYTHING)

    def far_coefficient(self, n: int) -> Fraction:
        """Of z^-n as z grows, and for n = 0 of log(z): from DLMF 5.11.8."""
        rises = (
            Fraction(w) * (_bernoulli(n + 1, Fraction(k)) - _bernoulli(n + 1, Fraction(1)))
            for k, w in self.terms
        )
        return sum(rises, Fraction(0)) * (Fraction((-1) ** (n + 1), n * (n + 1)) if n else 1)


def levelled(terms: Sequence[Formula]) -> list[Formula] | None:
    """The terms of the same sum with the rising factorials' growths apart, if some then cancel.

    They do where the arguments grow together, as mu / s^2 and 1 / s^2 do.
    """
    rest: list[Formula] = []
    growths: list[Formula] = []
    for term in terms:
        weight, node = term.split_coefficient()
        if _grows(node):
            growths += (weight * node.value.far_coefficient(0) * t for t in _logs(node.args[0]))
            term = weight * opaque(replace(node.value, level=True), *node.args)
        rest += [weight * t for t in _logs(node.args[0])] if node.op == "log" else [term]
    if not growths:
        return None
    total = add(*rest, *growths)
    found = list(total.args) if total.op == "add" else [total]
    left = {shape: abs(float(weight)) for weight, shape in map(Formula.split_coefficient, found)}
    cancel = (
        2 * left.get(s, 0) < abs(float(w)) for w, s in map(Formula.split_coefficient, growths)
    )
    return found if any(cancel) else None


def _logs(product: Formula) -> list[Formula]:
    terms, gates = log_terms(product)
    return [log(product)] if gates else terms


def _grows(node: Formula) -> bool:
    return isinstance(node.value, LogRising) and not (node.value.level or node.value.order)


def _log_derivative(z: Any, order: int) -> Any:
    return (-1) ** (order - 1) * math.factorial(order - 1) / z**order if order else np.log(z)


def _digamma_remainder(z: Any) -> Any:
    """digamma(z) - log(z), for a large z."""
    r = 1 / (z * z)
    return -0.5 / z - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))


@cache
def _bernoulli(n: int, x: Fraction) -> Fraction:
    """Bernoulli's polynomial, from the sum of C(n + 1, j) B_j(x) being (n + 1) x^n."""
    lower = sum((math.comb(n + 1, j) * _bernoulli(j, x) for j in range(n)), Fraction(0))
    return x**n - lower / (n + 1)
