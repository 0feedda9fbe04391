"""`attempt`: a question that may have no answer, as a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blythdsl.errors import NoAnswer
from blythdsl.objects import Block, Expression, Facts, Value
from blythdsl.objects.context import Context


def attempt(context: Context, /, e: Expression) -> Attempt:
    """An expression that may have no answer, such as a projection onto an empty set.

    Gives `.ok`, `.value`, and `.reason`, which is empty if it is ok. A wrong program still stops.
    """
    try:
        return Attempt(e.value(context), "")
    except NoAnswer as failure:
        return Attempt(None, failure.diagnostic.message)


@dataclass(frozen=True, eq=False)
class Attempt(Value):
    answer: Any
    reason: str

    @property
    def ok(self) -> bool:
        return not self.reason

    @property
    def value(self) -> Any:
        if self.reason:
            raise NoAnswer(f"this attempt has no value: {self.reason}", hint="test `.ok` first")
        return self.answer

    @property
    def line(self) -> str | None:
        return f"no answer: {self.reason}" if self.reason else self._answer_line or "ok"

    @property
    def _answer_line(self) -> str | None:
        return self.answer.line if isinstance(self.answer, Value) else None

    def field_names(self) -> Sequence[str]:
        return "ok", "value", "reason"

    def exported(self, context: Context) -> Mapping[str, Any]:
        return {"ok": self.ok, "reason": self.reason} | ({"value": self.answer} if self.ok else {})

    def summary(self, context: Context) -> Sequence[Block]:
        if isinstance(self.answer, Value) and not self.answer.line:
            return self.answer.summary(context)
        return [Facts([("value", self.answer)])] if self.ok else []

    def records(self, context: Context) -> Mapping[str, Sequence[Any]]:
        return {"ok": [self.ok], "reason": [self.reason]}
