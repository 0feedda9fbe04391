"""Diagnostics, and the one exception family that carries them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """One line. Text from a user's file must not move the cursor or recolour the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def without_controls(document: str) -> str:
    """The same for a page or a picture, which keeps its lines and tabs."""
    return _CONTROL.sub("\ufffd", document)


@dataclass(frozen=True)
class Span:
    """A stretch of source text. Lines and columns count from 1; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Note:
    """A further fact about a diagnostic, with its own place if it has one."""

    message: str
    span: Span | None = None


@dataclass(frozen=True)
class Diagnostic:
    message: str
    span: Span | None = None
    hint: str | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        place = f"line {self.span.line}, column {self.span.column}: " if self.span else ""
        notes = "".join(f"\n  note: {note.message}" for note in self.notes)
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return without_controls(f"{place}{self.message}{notes}{hint}")


class BlythError(Exception):
    """A failure of a program. Raise it without a span: the evaluator adds the place."""

    exit_code: ClassVar[int] = 2

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        span: Span | None = None,
        notes: Iterable[Note] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic(message, span, hint, tuple(notes))
        self.earlier: tuple[Diagnostic, ...] = ()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Everything that the run reported, ending with this failure."""
        return (*self.earlier, self.diagnostic)

    def locate(self, span: Span) -> None:
        """Give the error a place, unless it has a more exact one."""
        if self.diagnostic.span is None:
            self.diagnostic = replace(self.diagnostic, span=span)

    def annotate(self, note: Note) -> None:
        self.diagnostic = replace(self.diagnostic, notes=(*self.diagnostic.notes, note))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have other constructors, and errors travel back from workers.
        return Exception.__new__, (type(self),), self.__dict__


class AssertionFailed(BlythError):
    """An `assert` statement did not hold."""

    exit_code = 1


class ProgramError(BlythError):
    """The program, its data or the command line is wrong."""


class NoAnswer(BlythError):
    """The question has no answer: an empty set, the mean of an improper posterior."""

    exit_code = 3


class Unverified(NoAnswer):
    """There may be an answer, but none could be confirmed to the promised accuracy."""


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Give errors this place, unless they have a more exact one."""
    try:
        yield
    except BlythError as error:
        error.locate(span)
        raise


def spelling_hint(name: str, known: Iterable[str]) -> str | None:
    """Suggest the known name that was most likely meant."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.66)
    return f"did you mean `{by_folded[close[0]]}`?" if close else None
