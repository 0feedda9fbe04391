"""An argument that arrives unevaluated, and what watches as it is evaluated again.

A replay evaluates an expression anew, with each name that it rests on and that came from a function
that `samples`. What such a function gives in a replay is for the observer to say.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution, Function, Functional
from blythdsl.objects.values import Value


class Observer:
    """Takes each step of a replay that involves an object. This one changes nothing.

    A name is evaluated once for an observer, however many expressions it replays.
    """

    def __init__(self) -> None:
        self.remade: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def sampled(
        self,
        context: Context,
        function: Function,
        args: Sequence[Any],
        named: Mapping[str, Any],
        occasion: Hashable,
        path: Hashable,
    ) -> Any:
        """A call of a function that `samples`.

        `occasion` is its place and the labels that it reads, and `path` the calls and turns of
        loops that led to it. Both are the same in each replay.
        """
        return function.call(context, args, named)

    def call(
        self, context: Context, function: Value, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        return function.call(context, args, named)

    def functional(
        self, context: Context, functional: Functional, receiver: Distribution, bracket: Bracket
    ) -> Any:
        return functional.run(context, receiver, bracket)

    def field(self, context: Context, owner: Value, name: str) -> Any:
        return owner.field(context, name)

    def meet(self, op: str, operands: Sequence[Any]) -> None:
        """Told of an operator, or a declaration, that is about to take objects."""


class Expression(Protocol):
    """The argument of a function that names it in `unevaluated`. It can be pickled."""

    @property
    def source(self) -> str: ...

    @property
    def is_in_replay(self) -> bool: ...

    def value(self, context: Context) -> Any: ...

    def replayed(self, context: Context, observer: Observer) -> Any: ...

    def fixed_tables(self, context: Context) -> list[str]:
        """The names of the tables that it rests on, but for those that are made samples."""
