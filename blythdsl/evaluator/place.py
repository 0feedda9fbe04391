"""The interpreter as plugins see it from one place, and as the parts of the evaluator do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from blythdsl.errors import Diagnostic, ProgramError, located
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.rounding import passes_for_exact
from blythdsl.evaluator.scope import Scope
from blythdsl.evaluator.sensitivity import applied
from blythdsl.evaluator.session import Session, Site
from blythdsl.objects.context import Backend, Context, Problem, Solved, ask_in_turn
from blythdsl.objects.numbers import as_kind, describe
from blythdsl.objects.values import Value
from blythdsl.syntax import nodes

T = TypeVar("T")


class Place(Site):
    """The `Context` at one place in a program."""

    @property
    def roundings(self) -> int:
        return self.session.roundings

    def ask(self, question: Any) -> None:
        if self.session.asked is not None:
            self.session.asked.setdefault((id(self), type(question)), (self, question))

    def solve(self, problem: Problem[T]) -> Solved[T]:
        self.ask(problem)
        solved = ask_in_turn(self, self.backends(type(problem)), problem)
        self.session.monitor.solved(solved.backend)
        return solved

    def backends(self, kind: type[Problem[Any]]) -> Sequence[Backend]:
        return [b for b in self.session.registry.backends[kind.area] if issubclass(kind, b.problem)]

    def call(self, function: Any, /, *args: Any, **named: Any) -> Any:
        if isinstance(function, str):
            if function not in self.session.registry.names:
                raise ProgramError(f"no plugin provides `{function}`")
            function = self.session.registry.names[function]
        if not isinstance(function, Value):
            raise ProgramError(f"{describe(function)} cannot be called")
        # A solver may call a function as often as it needs to: each call is a new value.
        spent, self.session.calls = self.session.calls, 0
        try:
            result = function.call(self, args, named)
        finally:
            self.session.calls = spent
        self.session.roundings += passes_for_exact(result)
        return received(self, result) if isinstance(result, Value) else result

    def functional(self, name: str, distribution: Any, bracket: Any) -> Any:
        return self.session.registry.functional(name, distribution).run(self, distribution, bracket)

    def spread(self, work: Callable[[Context, Any], T], items: Sequence[Any]) -> Iterator[T]:
        if self.session.spread:
            return self.session.spread(self.session, partial(_elsewhere, work, self), items)
        return (work(self, item) for item in self.progress(items, "replicates"))

    def declared(self, kind: type[T], given: Any = None) -> T:
        word = kind.__name__.lower()
        if given is not None:
            return as_kind(given, kind, f"`{word}`")
        candidates = [each for each in self.defaults if isinstance(each, kind)]
        if not candidates:
            raise ProgramError(f"this needs a {word}, and none is declared above this line")
        if len(candidates) > 1:
            choices = " or ".join(f"`{word} = {each.name}`" for each in candidates)
            raise ProgramError(
                f"more than one {word} is declared above this line", hint=f"add {choices}"
            )
        self.session.rest_on_names([candidates[0].name])
        return cast(T, received(self, candidates[0], declared=True))

    def applied(self, action: Callable[..., T], /, *arguments: Any) -> T:
        return cast(T, applied(self, action, *arguments))

    def note(self, message: str) -> None:
        self.session.report(Diagnostic(message, self.span, severity="note"))

    def progress(self, items: Sequence[T], description: str) -> Iterator[T]:
        return self.session.monitor.progress(items, description)

    def input_path(self, name: str) -> Path:
        path = self._resolved(name)
        self.session.files_read[path] = None
        return path

    def output_path(self, name: str) -> Path:
        path = self._resolved(name)
        if path.exists() and any(r.exists() and r.samefile(path) for r in self.session.files_read):
            raise ProgramError(
                f'this would write over "{name}", which the program read',
                hint="choose another name",
            )
        return path

    def _resolved(self, name: str) -> Path:
        try:
            return (self.session.folder / name).resolve()
        except (OSError, ValueError, RuntimeError):
            raise ProgramError(f"{name!r} cannot be the name of a file") from None


def _elsewhere(work: Callable[[Context, Any], T], place: Place, session: Session, item: Any) -> T:
    return work(replace(place, session=session), item)


class Evaluator(ABC):
    """What the modules for brackets, closures and the like need of the one that calls them."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @abstractmethod
    def value(self, node: nodes.Node, scope: Scope) -> Any: ...

    def at(self, node: nodes.Node) -> AbstractContextManager[None]:
        """Give errors this node's place."""
        return located(node.span)

    def place(self, node: nodes.Node, scope: Scope) -> Place:
        return Place(self.session, node.span, scope.defaults)


def evaluator_of(session: Session) -> Evaluator:
    return cast(Evaluator, session.evaluator(session))


def place_of(context: Context) -> Place:
    return cast(Place, context)


def session_of(context: Context) -> Session:
    return place_of(context).session
