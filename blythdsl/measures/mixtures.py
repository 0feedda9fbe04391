"""Measures made from others: sums and multiples, a table's atoms, and new names."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, Operand, const, opaque, substitute
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, coordinates_of
from blythdsl.objects.measures import Atomic, Component, Measure, as_measure
from blythdsl.objects.numbers import Floats, as_formula, is_list, wrong_kind
from blythdsl.objects.values import Value


@dataclass(frozen=True, eq=False)
class Mixture(Measure):
    """A sum of multiples of measures on the same variables."""

    parts: tuple[tuple[Formula, Measure], ...]

    @property
    def shape(self) -> Mapping[str, int | None]:
        shapes = [measure.shape for _, measure in self.parts]
        return next((shape for shape in shapes if list(shape) != ["x"]), shapes[0])

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        return tuple(
            component.times(multiple)
            for multiple, measure in self.parts
            for component in measure.components_over(at)
        )

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Measure:
        return Mixture(
            tuple((substitute(c, replacements), m.substituted(replacements)) for c, m in self.parts)
        )


@dataclass(frozen=True, eq=False)
class Renamed(Measure):
    """A measure whose coordinates, in their order, have other names."""

    base: Measure
    names: Mapping[str, int | None]
    name: str = ""

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.names

    @property
    def underlying(self) -> Measure:
        return self.base.underlying

    @property
    def blur(self) -> float:
        return self.base.blur

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        return self.base.components_over(at)


@dataclass(frozen=True, eq=False)
class Lookup(Opaque):
    """The mass at each of some sorted points, as the function of an `opaque` formula."""

    points: NDArray[Any]
    masses: Floats
    name = "mass"

    def __call__(self, at: Any) -> Any:
        at = np.asarray(at)
        if (at.dtype.kind in "OUT") != (self.points.dtype == object):
            return np.zeros(at.shape)
        index = np.minimum(np.searchsorted(self.points, at), len(self.points) - 1)
        return np.where(self.points[index] == at, self.masses[index], 0.0)


@dataclass(frozen=True, eq=False)
class Atoms(Measure):
    """A mass on each row of some columns of numbers or labels."""

    columns: Mapping[str, NDArray[Any]]
    masses: Floats

    @property
    def shape(self) -> Mapping[str, int | None]:
        return dict.fromkeys(self.columns)

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        """One component for each value of all the columns but the last."""
        *leading, last = self.columns.values()
        groups: dict[tuple[Any, ...], list[int]] = {}
        for row in np.flatnonzero(self.masses).tolist():
            groups.setdefault(tuple(column[row] for column in leading), []).append(row)
        found = []
        for key, rows in groups.items():
            points, which = np.unique(last[rows], return_inverse=True)
            domains = [*(Finite((const(cell),)) for cell in key), Finite(tuple(map(const, points)))]
            mass = opaque(
                Lookup(points, np.bincount(which, self.masses[rows]).astype(float)), at[-1]
            )
            found.append(Component(tuple(zip(at, domains, strict=True)), mass))
        return tuple(found)


def named_as(measure: Measure, shape: Mapping[str, int | None]) -> Sequence[Formula] | None:
    """The measure's coordinates among those of `shape`, if it fits.

    It fits by name. A distribution whose one variable is still called `x` fits by its size.
    """
    if dict(measure.shape) == dict(shape):
        return measure.coordinates
    wanted = coordinates_of(shape)
    unnamed = list(measure.shape) == ["x"] and len(measure.coordinates) == len(wanted)
    return wanted if unnamed else None


def shape_text(shape: Mapping[str, int | None]) -> str:
    """Variables and their sizes, for a message."""
    names = (f"`{name}`" + f" ({size} numbers)" * bool(size) for name, size in shape.items())
    return ", ".join(names)


def combined(context: Context, measure: Measure, op: str, other: Any, reflected: bool) -> Any:
    """A sum of measures, or a multiple of one."""
    parts = measure.parts if isinstance(measure, Mixture) else ((const(1), measure),)
    if op == "+" and isinstance(other, Measure | Atomic):
        return _sum(Mixture(parts), as_measure(other, "a term of the sum"), reflected)
    if op == "+" and not isinstance(other, Value):
        raise ProgramError(
            "a number cannot be added to a distribution",
            hint="`+` mixes distributions; for an atom write `Point(c)`",
        )
    if op == "-":
        raise ProgramError("a measure cannot be subtracted: masses are never negative")
    if not (op == "*" or (op == "/" and not reflected)) or isinstance(other, Value):
        return NotImplemented
    if is_list(other) or isinstance(other, str | dict):
        raise wrong_kind("the multiple of a measure", "a number", other)
    multiple = as_formula(other, "the multiple of a measure") ** (1 if op == "*" else -1)
    if multiple.is_constant and not 0 <= multiple.value < math.inf:
        raise ProgramError(
            f"the multiple of a measure must be finite and at least 0, not {multiple}"
        )
    return Mixture(tuple((multiple * share, part) for share, part in parts))


def _sum(first: Mixture, second: Measure, reflected: bool) -> Mixture:
    if named_as(first, second.shape) is None and named_as(second, first.shape) is None:
        raise ProgramError(
            "measures can be added only on the same variables, but one is on "
            f"{shape_text(first.shape)} and the other on {shape_text(second.shape)}"
        )
    if list(first.shape) != list(second.shape) and dict(first.shape) == dict(second.shape):
        raise ProgramError("measures that are added must list their variables in the same order")
    more = second.parts if isinstance(second, Mixture) else ((const(1), second),)
    return Mixture(more + first.parts if reflected else first.parts + more)
