"""The tails of a family that has no formula for them, as the function of an `opaque` formula."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis.bounds import CONTINUOUS, FINITE, UNKNOWN, VALUED, Bounds
from blythdsl.analysis.calculus import derivative
from blythdsl.formula import ZERO, Formula, compare, evaluate_formula, exp, log, opaque, var
from blythdsl.formula.build import substitute
from blythdsl.formula.nodes import lift
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.measures.totals import masses_of
from blythdsl.objects.domains import Integers, Stretch
from blythdsl.objects.families import Family, Law
from blythdsl.objects.integrals import Status
from blythdsl.objects.measures import Component

TAIL_ACCURACY = 1e-12
"""The relative accuracy that a family's `cdf` and `survival` must have."""

_POINT = var("the point")
# Below this, a factor may underflow inside a family's function before its value does.
_LEAST_TAIL = 1e-280
# One less a tail keeps its digits while it is at least this.
_LEAST_DIFFERENCE = 0.01


@dataclass(frozen=True)
class ComputedTail(Opaque):
    """By the family's `cdf` or `survival` where that has digits, and elsewhere by an integral.

    Its arguments are a point in the support, and the parameters.
    """

    family: Family
    parameters: tuple[str, ...]
    upper: bool
    edges: tuple[float, ...] = ()
    may_underflow: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.family.name}.{'survival' if self.upper else 'cdf'}"

    @property
    def complement(self) -> ComputedTail:
        return replace(self, upper=not self.upper)

    @property
    def log(self) -> _Logarithm:
        return _Logarithm(self)

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        logs, errors = self.logs(*args)
        return np.exp(logs), np.exp(logs) * errors

    def logs(self, *args: Any) -> tuple[Any, Any]:
        """The logarithms and their errors; NaN where there is no verified value."""
        point, *values = np.broadcast_arrays(*(np.asarray(arg, float) for arg in args))
        given = dict(zip(self.parameters, values, strict=True)) | {_POINT.value: point}
        inside = np.broadcast_to(evaluate_formula(self._inside, given), point.shape) != 0
        logs, errors = np.full(point.shape, np.nan), np.full(point.shape, np.nan)
        with np.errstate(all="ignore"):
            logs[inside], errors[inside] = self._logs({k: v[inside] for k, v in given.items()})
        return logs, errors

    def _logs(self, given: Mapping[str, Any]) -> tuple[Any, Any]:
        point, values = given[_POINT.value], {name: given[name] for name in self.parameters}
        own, other = (self.family.cdf, self.family.survival)[:: -1 if self.upper else 1]
        tail, errors = np.full(point.shape, np.nan), np.full(point.shape, TAIL_ACCURACY)
        if own:
            tail[:] = own(point, **values)
        elif other:
            tail[:] = 1 - other(point, **values)
            tail[tail < _LEAST_DIFFERENCE] = np.nan
            errors /= tail
        logs = np.log(tail)
        if (lost := ~(tail >= (0 if self.may_underflow else _LEAST_TAIL))).any():
            found = masses_of(self._beyond, {k: v[lost] for k, v in given.items()})
            mass = np.where(found.status[0] == Status.FINITE, found.values[0], np.nan)
            logs[lost] = np.minimum(np.log(mass) + found.log_scale, 0.0)
            errors[lost] = np.where(found.errors[0] > 0, found.errors[0] / mass, 0.0)
        return logs, errors

    def _law(self, values: Sequence[Formula]) -> Law:
        named = dict(zip(self.parameters, values, strict=True))
        return Law(self.family, named, named)

    @cached_property
    def _unknown(self) -> Law:
        return self._law([var(name) for name in self.parameters])

    @cached_property
    def _inside(self) -> Formula:
        return self._unknown.valid * self._unknown.support.contains(_POINT)

    @cached_property
    def _beyond(self) -> tuple[Component, ...]:
        x = var("a draw")
        event = compare("gt" if self.upper else "le", x, _POINT)
        return tuple(part.times(event) for part in self._unknown.components_over([x]))

    def tail(self, point: float, side: int, t: Formula, *parameters: Formula) -> Formula | None:
        """Where it vanishes, d f / |1 + d f'/f| at a distance d from the end, or from 0.

        By l'Hopital's rule that holds for a density f that falls like a power or faster.
        """
        law = self._law(parameters)
        support = law.support
        assert isinstance(support, Stretch)
        if not side or any(each.variables & t.variables for each in parameters):
            return None
        own, other = (support.low, support.high)[:: -1 if self.upper else 1]
        if other.is_constant and other.value == point:
            return lift(1)
        if not (own.is_constant and own.value == point):
            if not all(each.is_constant for each in parameters):
                return None
            limit = float(self(point, *(each.value for each in parameters)))
            return lift(limit) if limit > 0 else None
        log_density = law.log_density(_POINT)
        slope = derivative(log_density, _POINT)
        if slope is None or isinstance(support, Integers):
            return None
        distance = _POINT - own if math.isfinite(point) else _POINT
        return substitute(exp(log_density) * abs(distance / (1 + distance * slope)), {_POINT: t})

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        return self.relative_slope(args, slopes, ZERO)

    def relative_slope(
        self, args: Sequence[Formula], slopes: Sequence[Formula], log_divisor: Formula
    ) -> Formula | None:
        if any(slope is not ZERO for slope in slopes[1:]):
            return None
        size = exp(self._law(args[1:]).log_density(args[0]) - log_divisor) * slopes[0]
        return -size if self.upper else size

    def enclose(self, point: Bounds, *parameters: Bounds) -> Bounds:
        logs = self.log.enclose(point, *parameters)
        low, high = np.exp(logs.low) * (1 - TAIL_ACCURACY), np.exp(logs.high) * (1 + TAIL_ACCURACY)
        regularity = np.where(logs.regularity == VALUED, FINITE, logs.regularity)
        return Bounds(low, np.minimum(high + math.ulp(0), 1), regularity, logs.low > -np.inf)


@dataclass(frozen=True)
class _Logarithm(Opaque):
    of: ComputedTail

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"log {self.of.name}"

    @property
    def edges(self) -> tuple[float, ...]:
        return self.of.edges

    def __call__(self, *args: Any) -> Any:
        return self.of.logs(*args)[0]

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        return self.of.logs(*args)

    def tail(self, point: float, side: int, *args: Formula) -> Formula | None:
        found = self.of.tail(point, side, *args)
        if found is not None and found.is_constant and found.value == 1:
            other = self.of.complement.tail(point, side, *args)
            return other and -other
        return found and log(found)

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        return self.of.relative_slope(args, slopes, opaque(self, *args))

    def enclose(self, point: Bounds, *parameters: Bounds) -> Bounds:
        """It is monotone in the point. Nothing is known of how it moves with a parameter."""
        fixed = np.ones(np.shape(point.low), bool)
        for each in parameters:
            fixed = fixed & (each.high <= np.nextafter(each.low, np.inf))
        ends = (point.low, point.high)[:: -1 if self.of.upper else 1]
        values = [each.low for each in parameters]
        (low, below), (high, above) = (
            self.of.logs(np.where(fixed, end, np.nan), *values) for end in ends
        )
        valued = np.where(
            np.isnan(low + high), UNKNOWN, np.where(low > -np.inf, CONTINUOUS, VALUED)
        )
        regularity = np.minimum(point.regularity, valued)
        return Bounds(np.fmax(low - below, -np.inf), np.fmin(high + above, 0.0), regularity)
