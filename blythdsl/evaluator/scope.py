"""What names mean at one place in a program."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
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
    sources: Mapping[str, Source] = field(default_factory=dict)
    """How to make again each name that rests on a sample."""
    path: tuple[Hashable, ...] = ()
    """The calls and turns of loops that led here, where they rest on a sample."""

    @property
    def table(self) -> Table | None:
        """The table whose columns the brackets see."""
        seen = self.bracket.base if isinstance(self.bracket, Unknown) else self.bracket
        return seen if isinstance(seen, Table) else None

    def binding(
        self, names: Mapping[str, Any], sources: Mapping[str, Source] | None = None
    ) -> Scope:
        merged, borrowed = {**self.names, **names}, self.borrowed.difference(names)
        rest = self.defaults, self.bracket, self.variables, self.unknown
        kept = self.sources and {n: s for n, s in self.sources.items() if n not in names}
        kept = {**kept, **sources} if sources else kept
        return Scope(merged, *rest, borrowed, self.local.union(names), kept, self.path)

    def keeping(self, mentioned: frozenset[str]) -> Scope:
        """Only what an expression reads, so that a closure sent to a worker carries no more."""
        read = mentioned.union(each.name for each in self.defaults) if self.sources else ()
        return replace(
            self,
            names={n: self.names[n] for n in mentioned if n in self.names},
            sources={n: self.sources[n] for n in read if n in self.sources},
        )

    def varies(self, node: Any, sampling: frozenset[str]) -> bool:
        """Whether a piece of program rests on a sample. `sampling` has the functions that do."""
        if any(name not in self.names for name in sampling & node.mentions):
            return True
        # A query uses the declared model and loss without naming them.
        read = (*node.mentions, *(each.name for each in self.defaults)) if self.sources else ()
        return any(name in self.sources for name in read)

    def inside(self, distribution: Distribution) -> Scope:
        return replace(self, bracket=distribution, variables=distribution.bracket_variables())


@dataclass(frozen=True, eq=False)
class Quotation:
    """A piece of a program with its scope."""

    node: Any
    scope: Scope

    def kept(self) -> Quotation:
        return Quotation(self.node, self.scope.keeping(self.node.mentions))


@dataclass(frozen=True, eq=False)
class Source:
    """What gave a name its value: an expression or a declaration, or an item of that list."""

    node: Any
    scope: Scope
    item: int | None = None

    @staticmethod
    def of(node: Any, scope: Scope) -> Source:
        scope = scope.keeping(node.mentions)
        fixed = {name: value for name, value in scope.names.items() if name not in scope.sources}
        return Source(node, replace(scope, names=fixed))
