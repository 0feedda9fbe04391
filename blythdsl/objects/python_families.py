"""Families whose density is a Python function, such as one of `scipy.stats`.

No formula tells how their tails fall, so verdicts on convergence rest on numerical evidence.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from blythdsl.formula import Formula, opaque
from blythdsl.objects.array_functions import LogDensity, OnArrays
from blythdsl.objects.domains import Domain
from blythdsl.objects.families import Family, Parameter
from blythdsl.objects.numbers import Floats


def from_arrays(log_density: Callable[..., Any]) -> Callable[..., Formula]:
    """A family's `log_density`, from a function `log_density(x, **parameters)` of NumPy arrays."""
    return partial(_opaque, getattr(log_density, "__name__", "log_density"), log_density)


def _opaque(name: str, function: Callable[..., Any], x: Formula, /, **values: Formula) -> Formula:
    return opaque(LogDensity(name, function, tuple(values)), x, *values.values())


def scipy_family(
    name: str,
    distribution: Any,
    *parameters: Parameter,
    support: Domain | Callable[..., Domain],
    help: str = "",
) -> Family:
    """A family from a distribution of `scipy.stats`, whose names its parameters must have.

    Give the distribution by its name, and `scipy.stats` loads only when the family is used.
    `support` is a domain, or a function from the parameters to one.
    """
    source = _FromScipy(distribution)
    return Family(
        name,
        parameters,
        support,
        partial(_opaque, f"{name}.log_density", source.log_density),
        help=help or f"SciPy's distribution `{getattr(distribution, 'name', distribution)}`.",
        location_scale=source.location_scale,
    )


@dataclass(frozen=True)
class _FromScipy:
    """SciPy states no accuracy for a cdf, so only the density is taken on trust."""

    given: Any

    @property
    def distribution(self) -> Any:
        if isinstance(self.given, str):
            return getattr(importlib.import_module("scipy.stats"), self.given)
        return self.given

    @property
    def is_discrete(self) -> bool:
        # SciPy's kinds of distribution share no base class that says so.
        return hasattr(self.distribution, "logpmf")

    def log_density(self, x: Floats, /, **parameters: Floats) -> Any:
        source = self.distribution
        return (source.logpmf if self.is_discrete else source.logpdf)(x, **parameters)

    def quantile(self, level: Floats, /, **parameters: Floats) -> Any:
        return self.distribution.ppf(level, **parameters)

    def location_scale(self, /, **parameters: Formula) -> tuple[Formula, Formula]:
        quantile = OnArrays("quantile", self.quantile, tuple(parameters))
        low, median, high = (opaque(quantile, p, *parameters.values()) for p in (0.16, 0.5, 0.84))
        return median, (high - low + self.is_discrete) / 2
