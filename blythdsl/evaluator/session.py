"""The state of one interpreter."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from blythdsl.decisions.declarations import Loss, Model
from blythdsl.errors import Diagnostic, Span
from blythdsl.evaluator.inputs import Inputs, Used
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.replays import Observer
from blythdsl.registry import Registry

T = TypeVar("T")

Step = Callable[["Session", Any], Any]


class Monitor:
    """Follows a run. This one shows nothing."""

    def progress(self, items: Sequence[T], description: str) -> Iterator[T]:
        return iter(items)

    def solved(self, backend: str) -> None:
        """One more problem has been answered."""


class _Cached(NamedTuple):
    """A value, with what its computation rested on."""

    value: Any
    evidence: Evidence
    used: Used


@dataclass
class Session:
    registry: Registry
    folder: Path
    evaluator: Callable[[Session], Any]
    """Makes an `Evaluator`, for the values that hold a piece of the program."""
    monitor: Monitor = field(default_factory=Monitor)
    spread: Callable[[Session, Step, Sequence[Any]], Iterator[Any]] | None = None
    """Runs the steps of a top-level comprehension elsewhere, and gives their values in order."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    files_read: dict[Path, None] = field(default_factory=dict)
    cache: dict[Hashable, _Cached] = field(default_factory=dict)
    calls: int = 0
    loop_size: int = 1
    untraced: int = 0
    """How many expressions have had to be computed point by point."""
    on_rows: bool = False
    """Whether the expression at hand is in a table's bracket."""
    roundings: int = 0
    """How often a rounded constant has passed for an exact one."""
    evidence: Evidence = Evidence.PROVED
    """The weakest of all that the current statement has used. A truth value has none of its own."""
    evidence_by_name: dict[str, Evidence] = field(default_factory=dict)
    inputs: Inputs = field(default_factory=Inputs)
    has_wide_factors: bool = False
    """Whether any formula has a factor that a double cannot hold, and so is worth searching."""
    asked: dict[tuple[int, type], tuple[Any, Any]] | None = None
    """While an expression is watched, the first question of each type that each query has asked."""
    compared: list[tuple[Any, str, float, float]] | None = None
    """Likewise the computed numbers that it compares or rounds: where, how, gap and error."""
    observer: Observer | None = None
    """What watches the replay that is under way."""
    unchanging: dict[Any, Any] = field(default_factory=dict)
    """For replays, the values of the parts of a statement that rest on no sample."""
    memory: dict[Any, Any] | None = None
    """That, while it is in use."""
    statements: dict[str, tuple[Any, bool]] = field(default_factory=dict)
    """What gave each declared name its value, and whether that is a table."""

    def rest_on(self, evidence: Evidence) -> None:
        self.evidence = min(self.evidence, evidence)

    def rest_on_names(self, names: Iterable[str]) -> None:
        for name in names:
            self.rest_on(self.evidence_by_name.get(name, Evidence.PROVED))

    def report(self, diagnostic: Diagnostic) -> None:
        if diagnostic.severity == "error" or diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)


@dataclass(frozen=True)
class Site:
    """One place in a running program, with the declarations that are in force there."""

    session: Session
    span: Span | None = None
    defaults: tuple[Model | Loss, ...] = ()

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        session, inputs = self.session, self.session.inputs
        entry = session.cache.get(key)
        if inputs.moves is not None:
            # In a second run, only what used none of the moved inputs is as it was.
            moves = inputs.moves_of(entry.used.all) if entry else frozenset(inputs.moves.items())
            if moves:
                entry = session.cache.get(key := (Inputs, moves, key))
        if entry is None:
            outer, session.evidence = session.evidence, Evidence.PROVED
            try:
                with inputs.noting() as used:
                    entry = session.cache[key] = _Cached(compute(), session.evidence, used)
            finally:
                session.rest_on(outer)
        session.rest_on(entry.evidence)
        inputs.note(entry.used)
        return cast(T, entry.value)
