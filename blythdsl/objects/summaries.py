"""How a result describes itself. Cells are plain values: the output chooses the digits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Verdict:
    """A result's conclusion in a word or two, and the reason for it."""

    word: str
    reason: str

    @property
    def claims_nothing(self) -> bool:
        return self.word in ("unknown", "unresolved", "inconclusive")


@dataclass(frozen=True)
class Facts:
    """Named values, one a line: a list of pairs, each a name and a value."""

    items: Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Grid:
    """A table. A cell that is None stays blank; `omitted` counts rows left out."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    omitted: int = 0

    @property
    def numeric_columns(self) -> list[bool]:
        columns = range(len(self.headers))
        return [any(not isinstance(row[i], str | None) for row in self.rows) for i in columns]


Block: TypeAlias = str | Verdict | Facts | Grid
"""One part of a summary. A string is a line of prose."""
