"""What names mean at one place in a program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from blythdsl.decisions.declarations import Loss, Model
from blythdsl.objects.functions import Distribution
from blythdsl.sets.written import Unknown
from blythdsl.tables.table import Table


@dataclass(frozen=True)
class Scope:
    """`defaults` are the models and losses declared above; `unknown` is the `self` of a set."""

    names: Mapping[str, Any] = field(default_factory=dict)
    defaults: tuple[Model | Loss, ...] = ()
    bracket: Distribution | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    unknown: Unknown | None = None
    borrowed: frozenset[str] = frozenset()
    """Names taken from a notebook's Python variables. A distribution's variable hides them."""
    local: frozenset[str] = frozenset()
    """Parameters and loop variables, as opposed to the program's declared names."""

    @property
    def table(self) -> Table | None:
        """The table whose columns the brackets see."""
        seen = self.bracket.base if isinstance(self.bracket, Unknown) else self.bracket
        return seen if isinstance(seen, Table) else None

    def binding(self, names: Mapping[str, Any]) -> Scope:
        merged, borrowed = {**self.names, **names}, self.borrowed.difference(names)
        rest = self.defaults, self.bracket, self.variables, self.unknown
        return Scope(merged, *rest, borrowed, self.local.union(names))

    def keeping(self, mentioned: frozenset[str]) -> Scope:
        """Only what an expression reads, so that a closure sent to a worker carries no more."""
        return replace(self, names={n: self.names[n] for n in mentioned if n in self.names})

    def inside(self, distribution: Distribution) -> Scope:
        return replace(self, bracket=distribution, variables=distribution.bracket_variables())


@dataclass(frozen=True, eq=False)
class Quotation:
    """A piece of a program with its scope."""

    node: Any
    scope: Scope

    def kept(self) -> Quotation:
        return Quotation(self.node, self.scope.keeping(self.node.mentions))
