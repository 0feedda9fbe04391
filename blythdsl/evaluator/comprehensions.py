"""`[f(k) for k in ks if c]`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blythdsl import limits
from blythdsl.errors import BlythError, ProgramError
from blythdsl.evaluator.lists import checked, map_of
from blythdsl.evaluator.operators import is_number, length_of, truth
from blythdsl.evaluator.place import Evaluator, evaluator_of
from blythdsl.evaluator.scope import Scope, Source
from blythdsl.evaluator.session import Session
from blythdsl.formula import Formula
from blythdsl.objects.domains import Finite
from blythdsl.objects.numbers import as_formula, as_items, is_list, plain, wrong_kind
from blythdsl.objects.sizes import within_memory
from blythdsl.objects.values import NeedsNumbers
from blythdsl.syntax import nodes


def comprehension(
    evaluator: Evaluator, node: nodes.Comprehension, scope: Scope, *, top_level: bool = False
) -> Any:
    values = _loop(evaluator, node, 0, scope.keeping(node.mentions), top_level=top_level)
    return map_of(values) if isinstance(node.element, nodes.Entry) else checked(tuple(values))


def _loop(
    evaluator: Evaluator, node: nodes.Comprehension, depth: int, scope: Scope, *, top_level: bool
) -> list[Any]:
    session, clause = evaluator.session, node.clauses[depth]
    with evaluator.at(clause.items):
        over = evaluator.value(clause.items, scope)
        items = _items(over, session.loop_size)
    step = Step(node, depth, scope, session.loop_size * len(items))
    if scope.varies(node, session.registry.sampling):
        step, items = replace(step, is_numbered=True), [*enumerate(items)]
        if is_list(over) and scope.varies(clause.items, session.registry.sampling):
            step = replace(step, source=Source.of(clause.items, scope))
    parts: Iterable[list[Any]]
    if top_level and session.spread:
        parts = session.spread(session, step, items)
    else:
        followed = session.monitor.progress(items, f"for {clause.variable.name}")
        parts = (step(session, item) for item in followed)
    return [value for part in within_memory(parts, len(items)) for value in part]


def _items(value: Any, enclosing: int) -> Sequence[Any]:
    if isinstance(value, Finite | dict):
        value = tuple(map(plain, value.points if isinstance(value, Finite) else value))
    if not is_list(value):
        raise wrong_kind("what a comprehension runs over", "a list", value)
    if enclosing * length_of(value) > limits.COMPREHENSION_STEPS:
        raise ProgramError(
            f"comprehensions may take at most {limits.COMPREHENSION_STEPS:,} steps, "
            "counting nested ones together",
            hint="arithmetic on whole lists works element by element, and is quicker",
        )
    return as_items(value, "a list")


@dataclass(frozen=True)
class Step:
    """One turn of a loop, which gives the elements that it adds. It can be sent to a worker."""

    node: nodes.Comprehension
    depth: int
    scope: Scope
    loop_size: int
    is_numbered: bool = False
    """Whether the loop rests on a sample. Each item then comes with its place."""
    source: Source | None = None
    """That of the list, if it rests on a sample itself."""

    def __call__(self, session: Session, item: Any) -> list[Any]:
        name = self.node.clauses[self.depth].variable.name
        sources, scope = {}, self.scope
        if self.is_numbered:
            place, item = item
            scope = replace(scope, path=(*scope.path, place))
            sources = {name: replace(self.source, item=place)} if self.source else {}
        saved = session.loop_size, session.calls
        session.loop_size, session.calls = self.loop_size, 0
        try:
            scope = scope.binding({name: plain(item)}, sources)
            return self._elements(evaluator_of(session), scope)
        except BlythError as error:
            name_loop_value(error, name, item)
            raise
        finally:
            session.loop_size, session.calls = saved

    def _elements(self, evaluator: Evaluator, scope: Scope) -> list[Any]:
        node, condition = self.node, self.node.clauses[self.depth].condition
        if condition:
            with evaluator.at(condition):
                keep = evaluator.value(condition, scope)
                if isinstance(keep, Formula):
                    raise NeedsNumbers
                if not truth(keep, "the condition of a comprehension"):
                    return []
        if self.depth + 1 < len(node.clauses):
            return _loop(evaluator, node, self.depth + 1, scope, top_level=False)
        return [evaluator.value(node.element, scope)]


def name_loop_value(error: BlythError, name: str, item: Any) -> None:
    message = f"{error.diagnostic.message} (for {name} = {_short(item)})"
    error.diagnostic = replace(error.diagnostic, message=message)


def _short(item: Any) -> str:
    if is_list(item):
        return f"[{', '.join(map(_short, as_items(item, 'a list')[:6]))}]"
    if is_number(item) or isinstance(item, str | Formula):
        return str(as_formula(item, "an item"))
    return str(getattr(item, "name", None) or f"a {getattr(item, 'kind', 'map')}")
