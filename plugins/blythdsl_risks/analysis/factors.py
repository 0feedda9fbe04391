"""The independent factors of a law."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from blythdsl.formula import Formula
from blythdsl.measures import as_normal
from blythdsl.objects.domains import Domain, Interval
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Component, Measure


@dataclass(frozen=True, eq=False)
class Factor:
    """The law of some coordinates, which are independent of those of the other factors."""

    components: tuple[Component, ...]
    measure: Measure | None = None

    @cached_property
    def coordinates(self) -> tuple[Formula, ...]:
        return tuple(coordinate for coordinate, _ in self.components[0].domains)

    @cached_property
    def law(self) -> Law | None:
        measure = self.measure
        return (as_normal(measure) or measure) if isinstance(measure, Law) else None

    @classmethod
    def of(cls, measure: Measure, at: Sequence[Formula]) -> Factor:
        return cls(measure.components_over(at), measure)


def supports_of(factors: Iterable[Factor]) -> list[tuple[Formula, Domain]]:
    return [pair for factor in factors for part in factor.components for pair in part.domains]


def without_ends(x: Formula, domain: Domain) -> tuple[Formula, Domain]:
    """A continuous observation falls on an end with chance zero."""
    if isinstance(domain, Interval):
        return x, replace(domain, low_closed=False, high_closed=False)
    return x, domain


def is_normal(law: Law | None) -> bool:
    return as_normal(law) is not None


def variance_of(normal: Law) -> Formula:
    """Exact where it was written so: the stored `sd` of `var = 2` is rounded."""
    return normal.written.get("var") or normal.parameters["sd"] ** 2
