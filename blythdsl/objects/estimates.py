"""A computed number: its value and error, with its method and evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import Wide
from blythdsl.objects.approximations import Approximation
from blythdsl.objects.arithmetic import on_arrays, on_scalars
from blythdsl.objects.evidence import Evidence

ROUNDING = "floating point"
"""The method of a number whose only error is that of arithmetic."""


@dataclass(frozen=True, eq=False)
class Estimate(Approximation):
    """A computed number, or a list of them: `Estimate(value, error, method)`.

    `error` is absolute, and `reason` says why a value is not finite. Make one from others with
    `+ - * / **`, `log`, `exp` or `derived`, which keep the errors, the evidence and the range.
    """

    method: str
    reason: str = ""
    evidence: Evidence = Evidence.COMPUTED

    # Lets `array * estimate` reach __rmul__.
    __array_ufunc__ = None

    def __reduce__(self) -> tuple[Any, ...]:
        labels = self.method, self.reason, self.evidence
        if self.extended is None:
            return Estimate, (self.value, self.error, *labels)
        return Estimate.from_wide, (*self.wide, *labels)

    @classmethod
    def from_wide(
        cls,
        value: Wide,
        error: Wide,
        method: str,
        reason: str = "",
        evidence: Evidence = Evidence.COMPUTED,
    ) -> Estimate:
        number = Approximation.of(value, error)
        return cls(number.value, number.error, method, reason, evidence, extended=number.extended)

    @classmethod
    def from_log(
        cls,
        log: Any,
        relative_error: Any,
        method: str,
        reason: str = "",
        evidence: Evidence = Evidence.COMPUTED,
        *,
        sign: Any = 1.0,
    ) -> Estimate:
        """`sign * exp(log)`, for a float or an array. A `log` of -inf gives an exact 0."""
        size = Wide.exp(log)
        rounding = EPSILON * (1 + np.where(np.isfinite(log), np.minimum(np.abs(log), 1e15), 0.0))
        error = size * Wide.of(relative_error + rounding)
        return cls.from_wide(size * Wide.of(sign), error, method, reason, evidence)

    @classmethod
    def derived(cls, value: Any, error: Any, sources: Sequence[Estimate]) -> Estimate:
        """A number worked out from others: it has their methods and their weakest evidence.

        `value` and `error` are floats, arrays or both `Wide`.
        """
        reason = "; ".join(dict.fromkeys(each.reason for each in sources if each.reason))
        if reason and np.isfinite(value.mantissa if isinstance(value, Wide) else value).all():
            reason = ""
        evidence = min([Evidence.COMPUTED, *(each.evidence for each in sources)])
        make = cls.from_wide if isinstance(value, Wide) else cls
        return make(value, error, joint_method(sources), reason, evidence)

    @classmethod
    def listed(cls, parts: Sequence[Estimate]) -> Estimate:
        """Estimates of one shape as one, with a new first axis."""
        if not parts:
            return cls(np.empty(0), np.empty(0), "exact")
        if any(part.extended for part in parts):
            return cls._stacked(parts, np.array)
        numbers = np.array([part.value for part in parts])
        shape = numbers.shape[1:]
        bounds = [np.broadcast_to(part.error, shape) if shape else part.error for part in parts]
        return cls.derived(numbers, np.array(bounds), parts)

    @classmethod
    def joined(cls, parts: Sequence[Estimate]) -> Estimate:
        """Lists, end to end."""
        return cls._stacked(parts, np.concatenate) if len(parts) > 1 else parts[0]

    @classmethod
    def _stacked(cls, parts: Sequence[Estimate], stack: Callable[[Any], Any]) -> Estimate:
        values, errors = (
            Wide(stack([each.mantissa for each in side]), stack([each.exponent for each in side]))
            for side in zip(*(part.wide for part in parts), strict=True)
        )
        return cls.derived(values, errors, parts)

    def resting_on(self, evidence: Evidence) -> Estimate:
        """The same number with no stronger evidence than this."""
        return self if self.evidence <= evidence else replace(self, evidence=evidence)

    def widened(self, error: Wide) -> Estimate:
        value, own = self.wide
        return self.from_wide(value, own + error, self.method, self.reason, self.evidence)

    def __getitem__(self, index: Any) -> Estimate:
        if self.extended:
            full, bound = (side[index] for side in self.wide)
            reason = "" if np.isfinite(full.mantissa).all() else self.reason
            return self.from_wide(full, bound, self.method, reason, self.evidence)
        value = self.value[index]
        error = np.broadcast_to(self.error, np.shape(self.value))[index]
        reason = "" if np.isfinite(value).all() else self.reason
        if not np.ndim(value):
            value, error = float(value), float(error)
        return Estimate(value, error, self.method, reason, self.evidence)

    def __add__(self, other: Any) -> Estimate:
        return _operated("+", self, other)

    def __sub__(self, other: Any) -> Estimate:
        return _operated("-", self, other)

    def __rsub__(self, other: Any) -> Estimate:
        return _operated("-", other, self)

    def __mul__(self, other: Any) -> Estimate:
        return _operated("*", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Estimate:
        return _operated("/", self, other)

    def __rtruediv__(self, other: Any) -> Estimate:
        return _operated("/", other, self)

    def __pow__(self, other: Any) -> Estimate:
        return _operated("^", self, other)

    def __neg__(self) -> Estimate:
        return _operated("*", -1, self)

    def __abs__(self) -> Estimate:
        return _operated("abs", self)

    def log(self) -> Estimate:
        """Raises `Unverified` if the error covers 0. That of an exact 0 is -inf."""
        return _operated("log", self)

    def exp(self) -> Estimate:
        return _operated("exp", self)


def calculate(op: str, operands: Sequence[Any]) -> Any:
    """An operator, or a function such as `exp`, on numbers or element by element on arrays."""
    found = (on_arrays if any(map(is_list, operands)) else on_scalars)(op, operands)
    if not isinstance(found, Approximation):
        return found
    value, error = found.wide if found.extended else (found.value, found.error)
    return Estimate.derived(value, error, [each for each in operands if isinstance(each, Estimate)])


def is_list(number: Any) -> bool:
    """Whether a value of the language is a list, in any of its three forms."""
    if isinstance(number, Estimate):
        return not isinstance(number.value, float) and np.ndim(number.value) > 0
    return isinstance(number, tuple | np.ndarray)


class Proportional(Estimate):
    """A long list whose errors are one share of its values. They are listed only when read."""

    share: float

    @classmethod
    def of_share(cls, values: Any, share: float, method: str) -> Estimate:
        estimate = cls(values, None, method)
        del vars(estimate)["error"]
        vars(estimate)["share"] = share
        return estimate

    @cached_property
    def error(self) -> Any:
        return self.value * self.share


def _operated(op: str, *operands: Any) -> Estimate:
    result: Estimate = calculate(op, operands)
    return result


def joint_method(sources: Iterable[Estimate]) -> str:
    parts = dict.fromkeys(part for source in sources for part in source.method.split("; "))
    return "; ".join(part for part in parts if part and part != ROUNDING) or ROUNDING
