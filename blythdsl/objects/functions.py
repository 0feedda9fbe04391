"""Functions and functionals, as plugins register them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, as_formula, as_items, is_list
from blythdsl.objects.signatures import Signature
from blythdsl.objects.sizes import check_length
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import NeedsNumbers, Value


def flattened(value: Any) -> list[Any]:
    """A value, or the items of a list however nested."""
    if not is_list(value):
        return [value]
    flat = []
    for item in as_items(value, "a list"):
        flat += flattened(item)
        check_length(len(flat))
    return flat


def is_symbolic(value: Any) -> bool:
    """Whether it is a formula, or a list that holds one."""
    if isinstance(value, tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Formula)


@dataclass(frozen=True, eq=False)
class Function(Value):
    """`run(context, /, ...)`, whose Python signature is the function's in the language.

    The docstring of `run` is its help: a sentence, then what a user needs to know. Unless it is
    `symbolic`, it never sees a formula: inside a bracket it is called point by point. An argument
    named in `as_in_set` arrives unevaluated, as an `OverSelf`; one named in `as_domain` is read
    like what follows `in`; one named in `unevaluated` is an `Expression`. Unless it
    `carries_errors` itself, the evaluator may run it again with a computed argument moved by its
    error. If it `samples`, all that rests on its result can be replayed.

    `floor` and `stand_in` serve a search, which calls them like `run` but with a formula for each
    argument that is still unknown. The first gives an `Estimate` that the result, or its `.value`,
    is never below. The second gives an object for a `floor` to take in place of the result. Either
    may give None.
    """

    name: str
    run: Callable[..., Any]
    symbolic: bool = False
    as_in_set: tuple[str, ...] = ()
    as_domain: tuple[str, ...] = ()
    carries_errors: bool = False
    unevaluated: tuple[str, ...] = ()
    samples: bool = False
    cancels: bool = False
    """Whether its formula loses digits that its numbers keep. A table's cells get the numbers."""
    floor: Callable[..., Estimate | None] | None = None
    stand_in: Callable[..., Any] | None = None

    @cached_property
    def signature(self) -> Signature:
        return Signature.of_python(self.name, self.run)

    @property
    def help(self) -> str:
        return inspect.getdoc(self.run) or ""

    def parameter(self, position: int, name: str | None) -> str | None:
        """The parameter that an argument gives."""
        signature = self.signature
        if name is None:
            return next(iter(signature.positional[position:]), signature.more_positional)
        return name if name in (*signature.positional, *signature.named) else signature.more_named

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        self.signature.check(len(args), list(named))
        if not self.symbolic and is_symbolic((*args, *named.values())):
            raise NeedsNumbers
        return self.run(context, *args, **named)

    def summary(self, context: Context) -> Sequence[Block]:
        return [f"the function {self.signature}", self.help.split("\n\n")[0]]


@dataclass(frozen=True)
class Bracket:
    """What stands between a functional's brackets, evaluated over the distribution's variables.

    An argument is a formula, a plain value or a tuple of them. `names` has the `u` of
    `with[u = ...]`, else None; `given` is the event after `|`.
    """

    arguments: tuple[Any, ...]
    names: tuple[str | None, ...]
    sources: tuple[str, ...]
    given: Formula | None = None
    functional: str = ""
    """The name before the brackets, for messages."""

    def formulas(self) -> list[Formula]:
        """Every argument, with lists opened."""
        what = f"each expression in `{self.functional}[...]`"
        return [as_formula(item, what) for item in flattened(self.arguments)]

    def labelling(self) -> list[Formula]:
        """The same, where they label the rows, so that there must be some."""
        if not (formulas := self.formulas()):
            name = self.functional
            raise ProgramError(f"`{name}` needs a column", hint=f"write it as in `{name}[region]`")
        return formulas

    def only_formula(self, example: str) -> Formula:
        (argument,) = self._exactly(1, example)
        return as_formula(argument, f"the expression in `{self.functional}[...]`")

    def pairs(self, example: str) -> list[tuple[Any, Any]]:
        """Two arguments element by element; a single one goes with each of the other's."""
        first, second = self._exactly(2, example)
        left, right = flattened(first), flattened(second)
        left = left if is_list(first) else left * len(right)
        right = right if is_list(second) else right * len(left)
        if len(left) != len(right):
            raise ProgramError(
                f"the lists in `{self.functional}[...]` must have equal lengths, "
                f"not {len(left)} and {len(right)}"
            )
        return list(zip(left, right, strict=True))

    def is_single(self, count: int = 1) -> bool:
        """Whether it asks for one number, of a functional that takes so many arguments."""
        return len(self.arguments) == count and not any(map(is_list, self.arguments))

    def shaped(self, results: Any) -> Any:
        """A single expression gives its one result; several, or a list, give the list."""
        return results[0] if self.is_single() else results

    def _exactly(self, count: int, example: str) -> tuple[Any, ...]:
        if len(self.arguments) != count:
            raise ProgramError(
                f"`{self.functional}` takes {('one expression', 'two expressions')[count - 1]}, "
                f"not {len(self.arguments)}",
                hint=f"write it as in `{self.functional}[{example}]`",
            )
        return self.arguments


class Distribution(Value):
    """Anything that functionals apply to: a table, a measure, or a set's `self`."""

    def bracket_variables(self) -> Mapping[str, Any]:
        """The names that brackets see, each a variable or, for a vector, a tuple of them."""
        raise NotImplementedError

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        """An `Estimate` of the array of expectations, conditional on `given` if there is one."""
        raise NotImplementedError

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        """An `Estimate` of the least value with probability `level` at or below it."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Functional:
    """`d.name[...]`, computed by `run(context, d, bracket)`, whose docstring is its help.

    One name may be registered for several receivers; the most specific class wins. Named
    arguments and `|` are refused unless the functional takes them.
    """

    name: str
    receiver: type[Distribution]
    run: Callable[[Context, Any, Bracket], Any]
    takes_given: bool = False
    takes_names: bool = False

    @property
    def help(self) -> str:
        return inspect.getdoc(self.run) or ""
