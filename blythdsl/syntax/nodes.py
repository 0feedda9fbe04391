"""The syntax tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal as OneOf

from blythdsl.errors import Span

# The names that have a meaning only inside a set.
ROW_QUANTITIES = ("prob", "weight", "ratio")
SET_NAMES = ("self", "base", *ROW_QUANTITIES)


@dataclass(frozen=True, eq=False)
class Node:
    span: Span

    def children(self) -> Iterator[Node]:
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Node):
                    yield part

    @cached_property
    def mentions(self) -> frozenset[str]:
        """Every name that is read anywhere below."""
        return frozenset().union(*(child.mentions for child in self.children()))


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: int | Fraction | str

    # Long lists and maps of numbers are common: spare them the general search.
    mentions = frozenset[str]()

    def children(self) -> Iterator[Node]:
        return iter(())


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str
    quoted: bool = False

    @cached_property
    def mentions(self) -> frozenset[str]:
        return frozenset([self.name])


@dataclass(frozen=True, eq=False)
class Binder(Node):
    """A name at the place that declares it, with its domain if one is written."""

    name: str
    domain: Node | None = None


@dataclass(frozen=True, eq=False)
class Unary(Node):
    op: str
    operand: Node


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands with one operator between each pair."""

    operands: tuple[Node, ...]
    ops: tuple[str, ...]


class Arithmetic(Chain):
    pass


class Logic(Chain):
    pass


class Comparison(Chain):
    pass


@dataclass(frozen=True, eq=False)
class Within(Node):
    comparison: Comparison
    tolerance: Node


@dataclass(frozen=True, eq=False)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(frozen=True, eq=False)
class Range(Node):
    low: Node
    high: Node


@dataclass(frozen=True, eq=False)
class Interval(Node):
    """`(a, b)`, `(a, b]` or `[a, b)`. A written `[a, b]` is a list until a domain is expected."""

    low: Node
    high: Node
    ends: str


@dataclass(frozen=True, eq=False)
class List(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class FiniteSet(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Entry(Node):
    key: Node
    value: Node


@dataclass(frozen=True, eq=False)
class Map(Node):
    entries: tuple[Entry, ...]


@dataclass(frozen=True, eq=False)
class Figures(Node):
    """A map that is written with nothing but texts and numbers."""

    entries: list[tuple[str | int, int | Fraction]]


@dataclass(frozen=True, eq=False)
class Clause(Node):
    variable: Binder
    items: Node
    condition: Node | None


@dataclass(frozen=True, eq=False)
class Comprehension(Node):
    """A list, or a map if the element is an `Entry`."""

    element: Node
    clauses: tuple[Clause, ...]


@dataclass(frozen=True, eq=False)
class Quoted(Node):
    """An expression with its source text, for output to name it by."""

    expression: Node
    source: str


@dataclass(frozen=True, eq=False)
class Argument(Quoted):
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Call(Node):
    target: Node
    arguments: tuple[Argument, ...]


@dataclass(frozen=True, eq=False)
class Subscript(Node):
    """An index or a functional's bracket, depending on the target."""

    target: Node
    arguments: tuple[Argument, ...]
    given: Node | None


@dataclass(frozen=True, eq=False)
class Field(Node):
    target: Node
    field: Binder


@dataclass(frozen=True, eq=False)
class Let(Node):
    target: Binder
    value: Node


@dataclass(frozen=True, eq=False)
class Show(Node):
    target: Binder | None
    value: Quoted


@dataclass(frozen=True, eq=False)
class Assert(Node):
    claim: Node


@dataclass(frozen=True, eq=False)
class Declaration(Node):
    """A statement that names something with parameters."""

    target: Binder
    parameters: tuple[Binder, ...]


@dataclass(frozen=True, eq=False)
class Definition(Declaration):
    word: OneOf["let", "loss", "rule", "weights"]
    body: Node


@dataclass(frozen=True, eq=False)
class Prior(Declaration):
    by_density: bool
    body: Node


@dataclass(frozen=True, eq=False)
class Family(Declaration):
    variable: Binder
    body: Node


@dataclass(frozen=True, eq=False)
class Observation(Node):
    variable: Binder
    law: Node
    is_future: bool = False


@dataclass(frozen=True, eq=False)
class Model(Declaration):
    observations: tuple[Observation, ...]


@dataclass(frozen=True, eq=False)
class Hierarchy(Declaration):
    """A prior by levels. It has no parameters: each line names a variable."""

    levels: tuple[Observation, ...]


@dataclass(frozen=True, eq=False)
class SetLine(Quoted):
    label: str | None = None


@dataclass(frozen=True, eq=False)
class Set(Declaration):
    lines: tuple[SetLine, ...]


@dataclass(frozen=True, eq=False)
class Save(Node):
    value: Node
    path: Node


@dataclass(frozen=True, eq=False)
class Plot(Node):
    curves: tuple[Quoted, ...]
    sweep: Binder | None
    path: Node | None
