"""Domains: what follows `in`. An end is a formula, since a support may depend on parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.formula import (
    ONE,
    Formula,
    Operand,
    add,
    apply,
    compare,
    evaluate_formula,
    is_whole,
    substitute,
    var,
)
from blythdsl.formula.nodes import lift
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import as_float, as_whole
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import Value

# Probabilities that were computed add up to 1 only within rounding.
_SUM_ROUNDING = 1e-12


class Domain(Value):
    """A set that a variable ranges over, with the measure that its densities are against."""

    @property
    def kind(self) -> str:
        return "domain"

    @property
    def formulas(self) -> Sequence[Formula]:
        """Its ends, or its points."""
        raise NotImplementedError

    @property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(formula.variables for formula in self.formulas))

    @property
    def has_labels(self) -> bool:
        return any(each.is_constant and isinstance(each.value, str) for each in self.formulas)

    @property
    def is_whole(self) -> bool:
        """Whether it holds only integers."""
        is_listed = isinstance(self, Finite) and all(map(is_whole, self.points))
        return is_listed or isinstance(self, Integers)

    def contains(self, point: Operand) -> Formula:
        """The condition that one coordinate lies in the domain."""
        raise NotImplementedError

    def allows(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of some numbers or labels lie in it. An infinity lies in none."""
        if values.dtype == object and not (self == REAL or isinstance(self, Finite)):
            return np.zeros(values.shape, bool)
        inside = evaluate_formula(self.contains(var("x")), {"x": values}) != 0
        return np.asarray(inside & (values != np.inf) & (values != -np.inf))

    def includes(self, inner: Domain) -> bool:
        """Whether another domain of one coordinate lies in it, as their ends and points show."""
        if isinstance(inner, Finite):
            labels = any(isinstance(p.value, str) and p.is_constant for p in inner.points)
            alike = isinstance(self, Finite) or not labels
            return alike and all(self.contains(point) is ONE for point in inner.points)
        if not isinstance(inner, Stretch) or inner.variables:
            return False
        low, high = inner.bounds()
        if isinstance(inner, Interval) and not isinstance(self, Interval):
            return False
        if not isinstance(self, Stretch):
            few = high - low < len(self.formulas)
            return few and all(self.contains(k) is ONE for k in range(int(low), int(high) + 1))
        closed = (inner.low_closed, inner.high_closed) if isinstance(inner, Interval) else (1, 1)
        ends = [end for end, held in zip(inner.formulas, closed, strict=True) if held]
        least, most = self.bounds()
        return least <= low and high <= most and all(self.contains(end) is ONE for end in ends)

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        raise NotImplementedError

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op != "^" or reflected or isinstance(self, Space):
            return NotImplemented
        dimension = as_whole(other, "a dimension", least=1)
        if dimension > limits.DIMENSION:
            raise ProgramError(f"a vector may have at most {limits.DIMENSION:,} coordinates")
        return Space(self, dimension)

    def summary(self, context: Context) -> Sequence[Block]:
        return [str(self)]


@dataclass(frozen=True)
class Stretch(Domain):
    """A domain that runs from one end to another."""

    low: Formula
    high: Formula

    @property
    def formulas(self) -> Sequence[Formula]:
        return self.low, self.high

    def bounds(self) -> tuple[float, float]:
        return as_float(self.low, "the lower end"), as_float(self.high, "the upper end")

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        low, high = (substitute(end, replacements) for end in (self.low, self.high))
        return replace(self, low=low, high=high)

    def _between(self, point: Operand, above: str, below: str) -> Formula:
        ends = ((above, self.low, -math.inf), (below, self.high, math.inf))
        tests = [compare(op, point, end) for op, end, free in ends if end.value != free]
        return apply("and", *tests) if tests else ONE


@dataclass(frozen=True)
class Interval(Stretch):
    """Real numbers, measured by length."""

    low_closed: bool = False
    high_closed: bool = False

    def contains(self, point: Operand) -> Formula:
        return self._between(
            point, "ge" if self.low_closed else "gt", "le" if self.high_closed else "lt"
        )

    def __str__(self) -> str:
        if self == REAL:
            return "Real"
        return f"{'(['[self.low_closed]}{self.low}, {self.high}{')]'[self.high_closed]}"


@dataclass(frozen=True)
class Integers(Stretch):
    """Whole numbers, both ends included, measured by counting."""

    def contains(self, point: Operand) -> Formula:
        whole = compare("eq", point, apply("floor", point))
        return apply("and", self._between(point, "ge", "le"), whole)

    def __str__(self) -> str:
        return f"{self.low}..{self.high}"


@dataclass(frozen=True)
class Finite(Domain):
    """Distinct numbers or labels, measured by counting."""

    points: tuple[Formula, ...]

    @property
    def formulas(self) -> Sequence[Formula]:
        return self.points

    def contains(self, point: Operand) -> Formula:
        return apply("or", 0, *(compare("eq", point, each) for each in self.points))

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        return Finite(tuple(substitute(point, replacements) for point in self.points))

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.points)) + "}"


@dataclass(frozen=True)
class Space(Domain):
    """Vectors whose coordinates all lie in `axis`: `Real^3`."""

    axis: Domain
    dimension: int

    @property
    def formulas(self) -> Sequence[Formula]:
        return self.axis.formulas

    def contains(self, point: Operand) -> Formula:
        return self.axis.contains(point)

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        return Space(self.axis.substituted(replacements), self.dimension)

    def axes(self, at: Sequence[Formula]) -> list[Domain]:
        """Each coordinate's domain, given the earlier ones."""
        return [self.axis] * self.dimension

    def holds(self, at: Sequence[Formula]) -> Formula:
        """The condition that a whole vector lies in it."""
        return apply("and", ONE, *map(self.axis.contains, at))

    def __str__(self) -> str:
        return f"{self.axis}^{self.dimension}"


@dataclass(frozen=True)
class Simplex(Space):
    """Vectors whose coordinates add up to the upper end of `axis`, which starts at 0."""

    axis: Stretch

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        high = substitute(self.axis.high, replacements)
        return Simplex(replace(self.axis, high=high), self.dimension)

    def axes(self, at: Sequence[Formula]) -> list[Domain]:
        *left, rest = (self.axis.high - add(*at[:i]) for i in range(self.dimension))
        ends = integers if isinstance(self.axis, Integers) else interval
        return [*(ends(0, most) for most in left), Finite((rest,))]

    def holds(self, at: Sequence[Formula]) -> Formula:
        gap = abs(add(*at) - self.axis.high)
        return apply("and", super().holds(at), compare("le", gap, _SUM_ROUNDING))

    def __str__(self) -> str:
        if self == simplex(self.dimension):
            return f"Simplex({self.dimension})"
        return f"{super().__str__()}, with sum {self.axis.high}"


@dataclass(frozen=True)
class Ordered(Space):
    """Pairs whose second coordinate is at least the first: the ends of an interval."""

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Domain:
        return self

    def axes(self, at: Sequence[Formula]) -> list[Domain]:
        return [self.axis, interval(at[0], math.inf, "[)")]

    def holds(self, at: Sequence[Formula]) -> Formula:
        return compare("le", *at)

    def __str__(self) -> str:
        return "Intervals"


def simplex(dimension: int) -> Simplex:
    """Lists of probabilities that total 1. A density is against length on all but the last."""
    return Simplex(interval(0, 1, "[]"), dimension)


def compositions(total: Operand, dimension: int) -> Simplex:
    """Lists of counts that add up to `total`."""
    return Simplex(integers(0, total), dimension)


def interval(low: Operand, high: Operand, ends: str = "()") -> Interval:
    """An interval whose `ends` are "()", "[]", "(]" or "[)"."""
    return Interval(lift(low), lift(high), ends[0] == "[", ends[1] == "]")


def integers(low: Operand, high: Operand) -> Integers:
    """The whole numbers from `low` to `high`, both included. An end may be infinite."""
    return Integers(lift(low), lift(high))


REAL = interval(-math.inf, math.inf)
POSITIVE = interval(0, math.inf)
INTERVALS = Ordered(REAL, 2)


def union_text(domains: Sequence[Domain]) -> str:
    atoms = dict.fromkeys(p for d in domains if isinstance(d, Finite) for p in d.points)
    parts = list(dict.fromkeys(str(d) for d in domains if not isinstance(d, Finite)))
    if atoms:
        parts.append(str(Finite(tuple(atoms))) if len(atoms) < 9 else f"{len(atoms):,} points")
    return " and ".join(parts) or "{}"


class RowSize(int):
    """The number of coordinates in a list of rows, each of `width` numbers."""

    width: int

    @classmethod
    def of(cls, rows: int, width: int) -> RowSize:
        size = cls(rows * width)
        size.width = width
        return size


def coordinates(name: str, size: int | None) -> tuple[Formula, ...]:
    """The variables of a scalar (no size) or of a vector: `x`, or `x[1]`, `x[2]`..."""
    if size is None:
        return (var(name),)
    if isinstance(size, RowSize):
        rows = coordinates(name, size // size.width)
        return tuple(x for row in rows for x in coordinates(row.value, size.width))
    return tuple(var(f"{name}[{index}]") for index in range(1, size + 1))


def symbol_of(name: str, size: int | None) -> Any:
    """What the name means in a user's formula: a variable, a list of them, or a list of rows."""
    found = coordinates(name, size)
    if isinstance(size, RowSize):
        return tuple(found[start : start + size.width] for start in range(0, size, size.width))
    return found[0] if size is None else found


def coordinates_of(shape: Mapping[str, int | None]) -> tuple[Formula, ...]:
    return tuple(c for name, size in shape.items() for c in coordinates(name, size))


@dataclass(frozen=True)
class Variable:
    """A named scalar or vector, and the domain of each of its coordinates.

    With a `tie`, such as a simplex, the vector fills only that part of the box of its axes.
    """

    name: str
    axis: Domain
    size: int | None = None
    tie: Space | None = None

    @classmethod
    def over(cls, name: str, domain: Domain) -> Variable:
        if isinstance(domain, Space):
            return cls(
                name, domain.axis, domain.dimension, None if type(domain) is Space else domain
            )
        return cls(name, domain)

    @cached_property
    def coordinates(self) -> tuple[Formula, ...]:
        return coordinates(self.name, self.size)

    @property
    def domains(self) -> list[tuple[Formula, Domain]]:
        """Each coordinate with its domain, given the earlier ones."""
        at = self.coordinates
        return list(zip(at, self.tie.axes(at) if self.tie else [self.axis] * len(at), strict=True))

    @property
    def rests(self) -> dict[Formula, Formula]:
        """The coordinates that its tie gives as formulas in the others, as a simplex's last."""
        return {c: d.points[0] for c, d in self.domains if self.tie and isinstance(d, Finite)}

    @property
    def symbol(self) -> Any:
        """What the name means in a user's formula."""
        return symbol_of(self.name, self.size)

    def __str__(self) -> str:
        whole = self.tie or (self.axis if self.size is None else Space(self.axis, self.size))
        return f"{self.name} in {whole}"

    @property
    def is_interval(self) -> bool:
        """Whether it is the two ends of an interval."""
        return self.tie == INTERVALS
