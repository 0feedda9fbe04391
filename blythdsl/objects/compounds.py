"""Measures that are built from laws: samples of vectors, and priors by levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, Operand, substitute
from blythdsl.objects.domains import RowSize, Variable
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.numbers import as_whole, plain
from blythdsl.objects.values import NeedsNumbers


@dataclass(frozen=True, eq=False)
class Rows(Measure):
    """Independent draws of a vector whose coordinates depend on each other."""

    law: Measure
    count: int

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {"x": RowSize.of(self.count, len(self.law.coordinates))}

    @property
    def kind(self) -> str:
        return self.law.kind

    def split(self, at: Sequence[Formula]) -> list[tuple[Formula, ...]]:
        """Its coordinates, row by row."""
        width = len(at) // self.count
        return [tuple(at[start : start + width]) for start in range(0, len(at), width)]

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        return Component.product([self.law.components_over(row) for row in self.split(at)])

    def __str__(self) -> str:
        return f"iid({self.law}, {self.count})"

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Measure:
        return Rows(self.law.substituted(replacements), self.count)


@dataclass(frozen=True, eq=False)
class Unsized(Measure):
    """A sample whose size is not yet a number, as when it is a model's parameter."""

    law: Measure
    size: Formula

    @property
    def shape(self) -> Mapping[str, int | None]:
        raise NeedsNumbers

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        raise NeedsNumbers

    def __str__(self) -> str:
        return f"iid({self.law}, {self.size})"

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Measure:
        return sample_of(self.law.substituted(replacements), substitute(self.size, replacements))


def sample_of(law: Measure, size: object) -> Measure:
    """So many independent draws from a law of one variable. Vectors become rows."""
    if len(law.shape) != 1 or any(isinstance(each, RowSize) for each in law.shape.values()):
        raise ProgramError("`iid` needs a law of one number, or of one list of numbers")
    if isinstance(size, Formula) and size.variables:
        return Unsized(law, size)
    count, (width,) = as_whole(plain(size), "the size of a sample", least=1), law.shape.values()
    if count * (width or 1) > limits.DIMENSION:
        raise ProgramError(f"a sample may have at most {limits.DIMENSION // (width or 1):,} draws")
    if isinstance(law, Independent):
        return Independent(law.parts * count, width)
    return Rows(law, count) if width else Independent((law,) * count)


@dataclass(frozen=True, eq=False)
class Hierarchy(Measure):
    """Variables in order, each with a law that may depend on the earlier ones."""

    name: str = ""
    variables: tuple[Variable, ...] = ()
    laws: tuple[Measure, ...] = ()
    has_levels = True

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {each.name: each.size for each in self.variables}

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        levels = zip(self.variables, self.laws, strict=True)
        parts = Component.product([law.components_over(each.coordinates) for each, law in levels])
        renaming = dict(zip(self.coordinates, at, strict=True))
        return tuple(part.substituted(renaming) for part in parts)
