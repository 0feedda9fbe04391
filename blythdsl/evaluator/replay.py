"""Evaluating an expression again, with all the names under it that rest on a sample."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from blythdsl.errors import NoAnswer
from blythdsl.evaluator.declarations import declare
from blythdsl.evaluator.inputs import Inputs
from blythdsl.evaluator.place import Evaluator, evaluator_of, session_of
from blythdsl.evaluator.scope import Scope, Source
from blythdsl.evaluator.session import Session
from blythdsl.numerics.arrays import keep_freed_memory
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import as_items, plain
from blythdsl.objects.replays import Observer
from blythdsl.syntax import nodes
from blythdsl.tables.table import Table

_WORTH_KEEPING = (
    nodes.Call,
    nodes.Subscript,
    nodes.Map,
    nodes.Figures,
    nodes.List,
    nodes.Comprehension,
)


@dataclass(frozen=True, eq=False)
class Unevaluated:
    """An `Expression`. It holds the session's `unchanging`, so that a worker reads no file."""

    node: nodes.Node
    source: str
    scope: Scope
    unchanging: dict[Any, Any]
    is_in_replay: bool

    @staticmethod
    def of(session: Session, node: nodes.Quoted, scope: Scope) -> Unevaluated:
        kept, is_in_replay = scope.keeping(node.mentions), session.observer is not None
        return Unevaluated(node.expression, node.source, kept, session.unchanging, is_in_replay)

    def value(self, context: Context) -> Any:
        return evaluator_of(session_of(context)).value(self.node, self.scope)

    def replayed(self, context: Context, observer: Observer) -> Any:
        keep_freed_memory()
        session = session_of(context)
        saved = session.observer, session.inputs, session.loop_size, session.calls
        # No result of a replay is shown, so none needs the errors of its inputs.
        session.observer, session.inputs, session.loop_size = observer, Inputs(wanted=False), 1
        try:
            with remembering(session, self.unchanging):
                return _remade(session, observer, Source(self.node, self.scope))
        finally:
            session.observer, session.inputs, session.loop_size, session.calls = saved

    def fixed_tables(self, context: Context) -> list[str]:
        return list(dict.fromkeys(_fixed_tables(session_of(context), self.node, self.scope, set())))


def _remade(session: Session, observer: Observer, source: Source) -> Any:
    if source not in observer.remade:
        scope = source.scope
        names = {name: _remade(session, observer, each) for name, each in scope.sources.items()}
        defaults = tuple(names.get(each.name, each) for each in scope.defaults)
        scope = replace(scope, names={**scope.names, **names}, defaults=defaults)
        evaluator, session.calls = evaluator_of(session), 0
        with evaluator.at(source.node):
            if isinstance(source.node, nodes.Declaration):
                if not isinstance(source.node, nodes.Definition | nodes.Set):
                    observer.meet("declaration", list(names.values()))
                value = declare(evaluator, source.node, scope)
            else:
                value = evaluator.value(source.node, scope)
            if source.item is not None:
                if len(items := as_items(value, "a list")) <= source.item:
                    raise NoAnswer("this list has fewer items than it has in the full sample")
                value = plain(items[source.item])
        observer.remade[source] = value
    return observer.remade[source]


@contextmanager
def remembering(session: Session, unchanging: dict[Any, Any] | None) -> Iterator[None]:
    """While this lasts, what rests on no sample is kept, and a replay does not compute it again."""
    before, session.memory = session.memory, unchanging
    try:
        yield
    finally:
        session.memory = before


def is_unchanging(session: Session, node: nodes.Node, scope: Scope) -> bool:
    if not isinstance(node, _WORTH_KEEPING) or scope.bracket or session.inputs.moves:
        return False
    registry, mentions = session.registry, node.mentions
    if scope.unknown and not all(n in scope.names or n in registry.names for n in mentions):
        return False
    return mentions.isdisjoint(scope.local) and not scope.varies(node, registry.sampling)


def remembered(evaluator: Evaluator, node: nodes.Node, scope: Scope) -> Any:
    session, memory = evaluator.session, evaluator.session.memory
    assert memory is not None
    if session.observer is None or node not in memory:
        with remembering(session, None):
            memory[node] = evaluator.value(node, scope)
    return memory[node]


def _fixed_tables(session: Session, node: Any, scope: Scope, seen: set[str]) -> Iterator[str]:
    if isinstance(node, nodes.Name):
        if node.name in scope.local and node.name in scope.sources:
            source = scope.sources[node.name]
            yield from _fixed_tables(session, source.node, source.scope, seen)
        elif node.name not in seen:
            seen.add(node.name)
            yield from _behind_name(session, node.name, scope, seen)
    elif isinstance(node, nodes.Call) and isinstance(node.target, nodes.Name):
        first = node.arguments[0].expression if node.arguments else None
        if node.target.name == "read" and isinstance(first, nodes.Literal):
            yield str(first.value)
        elif node.target.name not in session.registry.sampling:
            for child in node.children():
                yield from _fixed_tables(session, child, scope, seen)
    elif node.mentions:
        for child in node.children():
            yield from _fixed_tables(session, child, scope, seen)


def _behind_name(session: Session, name: str, scope: Scope, seen: set[str]) -> list[str]:
    node, is_table = session.statements.get(name, (None, isinstance(scope.names.get(name), Table)))
    if node is None or name in scope.local:
        return [name] * is_table
    is_first = is_table and not any(
        each in session.statements or each in session.registry.sampling for each in node.mentions
    )
    return [name] if is_first else list(_fixed_tables(session, node, Scope(), seen))
