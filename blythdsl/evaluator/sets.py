"""Expressions that wait for a set's unknown distribution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.evaluator.closures import Closure, free_variables, outside_brackets
from blythdsl.evaluator.place import Evaluator, evaluator_of, place_of, session_of
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.scope import Scope
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Distribution, flattened
from blythdsl.objects.values import NeedsNumbers
from blythdsl.sets.written import Line, Set, Unknown
from blythdsl.syntax import nodes
from blythdsl.syntax.nodes import ROW_QUANTITIES, SET_NAMES


@dataclass(frozen=True, eq=False)
class Waiting:
    """An `OverSelf`."""

    node: nodes.Quoted
    scope: Scope

    @property
    def source(self) -> str:
        return self.node.source

    def value(self, context: Context, unknown: Unknown) -> Any:
        evaluator = evaluator_of(session_of(context))
        with evaluator.at(self.node):
            try:
                value = evaluator.value(self.node.expression, replace(self.scope, unknown=unknown))
            except NeedsNumbers:
                raise ProgramError(
                    "this passes a quantity of the unknown distribution where a number is needed"
                ) from None
            if columns := free_variables(value):
                raise outside_brackets(columns)
            self._refuse_hidden_names(value, unknown)
            return received(place_of(context), value)

    def is_fixed(self, context: Context) -> bool:
        sampling = session_of(context).registry.sampling
        # In a replay, a parameter or a loop's variable may hold an estimate.
        has_local = not self.node.mentions.isdisjoint(self.scope.local | {"base"})
        return not (has_local or self.scope.varies(self.node, sampling))

    def _refuse_hidden_names(self, value: Any, unknown: Unknown) -> None:
        """A declared `ratio` hides the set's own, and would silently remove a cap."""
        for name in sorted(self.scope.names.keys() & SET_NAMES):
            own = self.scope.names[name]
            if name in ROW_QUANTITIES:
                unclear = all(isinstance(part, bool) for part in flattened(value))
            else:
                unclear = isinstance(own, Distribution) and own is not unknown.base
            if unclear:
                raise ProgramError(
                    f"`{name}` has its own meaning in a set, but the program also declares it",
                    hint="give the declared one another name",
                )


def waiting(node: nodes.Quoted, scope: Scope) -> Waiting:
    return Waiting(node, scope.keeping(node.mentions))


def set_of(node: nodes.Set, scope: Scope, name: str) -> Set:
    return Set(name, (tuple(Line(n.label, n.span, waiting(n, scope)) for n in node.lines),))


class SetTemplate(Closure):
    """A set with parameters."""

    @property
    def kind(self) -> str:
        return "set that still needs its arguments"

    def result(self, evaluator: Evaluator, scope: Scope) -> Any:
        assert isinstance(self.body, nodes.Set)
        if free_variables(tuple(scope.names[name] for name in self.parameters)):
            raise NeedsNumbers
        return set_of(self.body, scope, self.name)
