"""What a function or a backend may ask of the interpreter, and the problems that it may pose."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from blythdsl.errors import Unverified

T = TypeVar("T")
Area = Literal["measures", "risks", "projections"]


class Problem(Generic[T]):
    """A question for the backends of one area, whose answer has type T."""

    area: ClassVar[Area]

    def verified(self, context: Context, answer: T) -> T:
        """Check an answer apart from whoever found it; raise `Unverified` if it fails."""
        return answer


@dataclass(frozen=True)
class Declined:
    """A backend's reply to a problem that is not for it. The reason is shown if all decline."""

    reason: str = ""


@dataclass(frozen=True)
class Backend:
    """A solver for one type of problem. A higher priority is asked first.

    `solve(context, problem)` returns an answer or `Declined`. If it raises `Unverified`, or its
    answer fails verification, the next backend is asked. Any other `NoAnswer` is final.
    """

    name: str
    problem: type[Problem[Any]]
    solve: Callable[[Context, Any], Any]
    priority: int = 0
    nested: bool = True
    """Whether a measure backend is also asked for the integrals inside other solvers."""


@dataclass(frozen=True)
class Late:
    """A backend's `solve`, named as "module:function" and imported when it is first asked."""

    name: str

    def __call__(self, context: Context, problem: Any) -> Any:
        return resolve_name(self.name)(context, problem)


@dataclass(frozen=True)
class Solved(Generic[T]):
    """A verified answer, and the name of the backend that gave it."""

    answer: T
    backend: str


def ask_in_turn(context: Context, backends: Sequence[Backend], problem: Problem[T]) -> Solved[T]:
    """The first answer that passes verification."""
    failure: Unverified | None = None
    reasons = []
    for backend in backends:
        try:
            answer = backend.solve(context, problem)
            if not isinstance(answer, Declined):
                return Solved(problem.verified(context, answer), backend.name)
            reasons.append(answer.reason)
        except Unverified as error:
            # The first backend to accept is the most special, and knows the cause best.
            failure = failure or error
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as fault:
            fault.add_note(f"in the backend `{backend.name}`, or in the check of its answer")
            raise
    why = "; ".join(dict.fromkeys(filter(None, reasons)))
    raise failure or Unverified(why or "no backend accepts this problem")


class Context(Protocol):
    """The interpreter, as seen from one place in a program. Values must not keep it."""

    @property
    def roundings(self) -> int:
        """A count that rises whenever the program uses a rounded constant that looks exact."""

    def solve(self, problem: Problem[T]) -> Solved[T]:
        """Dispatch a problem to the backends, and verify the answer."""

    def backends(self, kind: type[Problem[Any]]) -> Sequence[Backend]:
        """Those that take this type of problem, in the order in which they are asked."""

    def call(self, function: Any, /, *args: Any, **named: Any) -> Any:
        """Call a callable value, or a registered function by its name."""

    def functional(self, name: str, distribution: Any, bracket: Any) -> Any:
        """Apply a registered functional to a `Bracket`."""

    def spread(self, work: Callable[[Context, Any], T], items: Sequence[Any]) -> Iterator[T]:
        """`work(context, item)` for each item, on the run's workers if it has any."""

    def declared(self, kind: type[T], given: Any = None) -> T:
        """`given`, or else the only model or loss that is declared above this line."""

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once for each key in this interpreter."""

    def applied(self, action: Callable[..., T], /, *arguments: Any) -> T:
        """`action(context, *arguments)`, with errors that cover those of its computed inputs.

        Every query of a program is run so already.
        """

    def note(self, message: str) -> None:
        """Tell the user something that is not a fault."""

    def progress(self, items: Sequence[T], description: str) -> Iterator[T]:
        """Iterate over long work; a terminal shows a bar."""

    def input_path(self, name: str) -> Path:
        """Resolve a file that is about to be read, and remember it."""

    def output_path(self, name: str) -> Path:
        """Resolve a file that is about to be written; refuse one that the program read."""
