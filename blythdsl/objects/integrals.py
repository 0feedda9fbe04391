"""The problem of integrating against a measure, and its answer: numbers, errors and verdicts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, evaluate_formula, walk
from blythdsl.numerics.arrays import LEAST_LOG, Flags
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.estimates import ROUNDING
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import EPSILON, Estimate, Floats

_ARRAYS = ("log_scale", "values", "errors", "sizes", "status", "reasons", "measured")
# An integral with fewer than four digits, beside that of the absolute value, is no answer.
_LOOSEST = 1e-4
# An integral below e to the minus this is given as 0 within a bound: its log has no decimals left.
VANISHING = 1e9


# It does not say "finite": an inner integral may be so, and the whole not.
TOO_LARGE = "it is too large to compute with"


class PastOneScale(Unverified):
    """An integral is too large to share a scale with the mass. It may be computed alone."""


class Status(IntEnum):
    """Joined by `|`: both infinities make UNDEFINED, and UNKNOWN absorbs all."""

    FINITE = 0
    PLUS_INFINITY = 1
    MINUS_INFINITY = 2
    UNDEFINED = 3
    UNKNOWN = 7


_NOT_FINITE = np.array([0, np.inf, -np.inf, *[np.nan] * 5])


@dataclass(frozen=True, eq=False)
class Integrals:
    """Integral j of item i is `exp(log_scale[i]) * values[j, i]`, within `errors` on that scale.

    `sizes` are the integrals of the absolute values. Where `status` is not FINITE, `values`
    holds inf, -inf or NaN and `reasons` says where and how. `measured` marks a verdict that rests
    on numerical evidence, not on the formula.
    """

    log_scale: Floats
    values: Floats
    errors: Floats
    sizes: Floats
    status: NDArray[np.int8]
    reasons: NDArray[np.object_]
    measured: NDArray[np.bool_]
    method: str = "quadrature"

    @classmethod
    def zeros(cls, factors: int, items: int, method: str = "quadrature") -> Integrals:
        """So many integrals that are exactly 0."""
        shape = (factors, items)
        return cls(
            np.full(items, LEAST_LOG),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape, np.int8),
            np.full(shape, "", object),
            np.zeros(shape, bool),
            method,
        )

    @classmethod
    def finite(cls, values: Any, errors: Any, sizes: Any, method: str) -> Integrals:
        """A backend's answer, from arrays with a row for each factor and a column for each item."""
        values, errors, sizes = (np.array(each, float) for each in (values, errors, sizes))
        if not np.isfinite([values, errors, sizes]).all():
            raise Unverified(f"{method} gave a number that is not finite")
        blank = cls.zeros(len(values), values.shape[1], method)
        scale = np.zeros(values.shape[1])
        return replace(blank, log_scale=scale, values=values, errors=errors, sizes=sizes)

    def settled(self) -> Integrals:
        """With the values that the verdicts dictate."""
        if not self.status.any():
            return self
        finite = self.status == Status.FINITE
        return replace(
            self,
            values=np.where(finite, self.values, _NOT_FINITE[self.status]),
            errors=np.where(finite, self.errors, 0.0),
            sizes=np.where(finite, self.sizes, np.inf),
        )

    @property
    def scale_in_a_sum(self) -> Floats:
        """The least for an item that is exactly 0, beside whose own the others might underflow."""
        return np.where(self.sizes.any(axis=0) | self.errors.any(axis=0), self.log_scale, LEAST_LOG)

    def __add__(self, other: Integrals) -> Integrals:
        scales = np.array([self.scale_in_a_sum, other.scale_in_a_sum])
        mine, theirs = np.exp(scales - (scale := scales.max(axis=0)))
        with np.errstate(invalid="ignore"):
            return Integrals(
                scale,
                self.values * mine + other.values * theirs,
                self.errors * mine + other.errors * theirs,
                self.sizes * mine + other.sizes * theirs,
                self.status | other.status,
                np.where(other.status > self.status, other.reasons, self.reasons),
                self.measured | other.measured,
                self.method if self.method == "quadrature" else other.method,
            ).settled()

    @property
    def evidence(self) -> Evidence:
        return Evidence.SEARCHED if self.measured.any() else Evidence.COMPUTED

    def of(self, items: Any) -> Integrals:
        return replace(self, **{name: getattr(self, name)[..., items] for name in _ARRAYS})

    def factor(self, *indices: int) -> Integrals:
        """The integrals of some factors alone."""
        rows = {name: getattr(self, name)[[*indices]] for name in _ARRAYS if name != "log_scale"}
        return replace(self, **rows)

    def put(self, items: Any, other: Integrals) -> None:
        """Replace some items by those of another batch."""
        for name in _ARRAYS:
            getattr(self, name)[..., items] = getattr(other, name)

    def verified(self, *factors: int) -> Integrals:
        """Raise `Unverified` if any integral, or any of the given factors, is UNKNOWN."""
        rows = list(factors) or slice(None)
        unknown = self.status[rows] == Status.UNKNOWN
        if unknown.any():
            reason = self.reasons[rows][unknown][0]
            failure = PastOneScale if reason == TOO_LARGE else Unverified
            raise failure(f"an integral could not be verified: {reason}")
        return self

    def estimate(self, factor: int = 0, *, any_size: bool = False) -> Estimate:
        """One factor's integrals over the batch.

        Without `any_size`, one past the largest double is refused: its `.value` would be inf.
        """
        self.verified(factor)
        value, error = self.values[factor], self.errors[factor]
        with np.errstate(all="ignore"):
            half = np.exp(self.log_scale / 2)
            scaled = np.where(np.isfinite(value) & (value != 0), value * half * half, value)
            bound = np.where(error > 0, error * half * half, 0.0)
        if not (_left_range(value, scaled) or _left_range(error, bound)):
            return self._estimate(scaled, bound, factor)
        if not any_size and (np.isinf(scaled) & np.isfinite(value)).any():
            raise Unverified("an integral is finite, but too large to compute with: past 1.8e308")
        log_scale = np.where(np.isfinite(value), self.log_scale, 0.0)
        return self._estimate(value, error, factor) * Estimate.from_log(log_scale, 0.0, ROUNDING)

    def ratio(self, factor: int, over: int = 0) -> Estimate:
        """One factor's integrals over another's: an expectation, if `over` is the factor 1."""
        self.verified(factor, over)
        with np.errstate(all="ignore"):
            value = self.values[factor] / self.values[over]
            error = (self.errors[factor] + abs(value) * self.errors[over]) / abs(self.values[over])
        if (np.isinf(value) & np.isfinite(self.values[factor]) & (self.sizes[over] > 0)).any():
            raise Unverified("an integral is finite, but too large to compute with: past 1.8e308")
        return self._estimate(value, np.where(np.isfinite(value), error, 0.0), factor)

    def _estimate(self, value: Floats, error: Any, factor: int) -> Estimate:
        reason = next(iter(self.reasons[factor][self.status[factor] != Status.FINITE]), "")
        evidence = Evidence.SEARCHED if self.measured[factor].any() else Evidence.COMPUTED
        rounding = np.where(np.isfinite(value) & (error > 0), EPSILON * abs(value), 0.0)
        return Estimate(value, error + rounding, self.method, reason, evidence)

    @property
    def faint(self) -> Flags:
        """The rows that are not 0, but near the size at which an integral is only bounded."""
        return np.asarray((self.log_scale < -VANISHING / 2) & self.sizes.any(axis=0))


def _left_range(before: Floats, after: Floats) -> bool:
    lost = (abs(after) < SMALLEST_NORMAL) | np.isinf(after)
    return bool((lost & np.isfinite(before) & (before != 0)).any())


@dataclass(frozen=True, eq=False)
class Integration(Problem[Integrals]):
    """The integral of each factor against the sum of the components.

    `values` has the other variables, as arrays with an element for each item of a batch. The
    components are those of `measure`, if it is given, times the condition `given`.
    """

    area = "measures"

    components: tuple[Component, ...]
    factors: tuple[Formula, ...] = (ONE,)
    values: Mapping[str, Any] = field(default_factory=dict)
    rtol: float = 1e-11
    measure: Measure | None = None
    given: Formula | None = None
    is_trial: bool = False
    """Whether it only steers a search, whose last step is asked again without this."""

    def evaluated(self, formula: Formula) -> Floats:
        """A formula in the other variables, with a value for each item."""
        (count,) = np.broadcast_shapes((1,), *map(np.shape, self.values.values()))
        return np.broadcast_to(evaluate_formula(formula, self.values), count).astype(float)

    def verified(self, context: Context, answer: Integrals) -> Integrals:
        """Refuse an answer that leaves something open, so that another backend may try."""
        if answer.values.shape != (len(self.factors), len(answer.log_scale)):
            raise Unverified("an integral came back without a row for each factor")
        if (answer.errors < 0).any() or np.isnan(answer.values[answer.status == 0]).any():
            raise Unverified("an integral came back with no value or no error estimate")
        blurred = answer.verified().errors > max(_LOOSEST, 100 * self.rtol) * answer.sizes
        blurred &= (answer.values != 0) | (answer.log_scale > -VANISHING / 2)
        if blurred.any() and not self.values and not self._has_computed_parts():
            raise Unverified("an integral could not be verified: rounding leaves too few digits")
        return answer

    def _has_computed_parts(self) -> bool:
        """Their errors may well exceed an integral, such as that of a difference that vanishes."""
        formulas = (*self.factors, *(part.density for part in self.components))
        return any(node.op == "opaque" for node in walk(*formulas))
