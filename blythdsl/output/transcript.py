"""The record of a run, from which every kind of output is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from blythdsl.errors import Diagnostic, Span
from blythdsl.objects.context import Context
from blythdsl.objects.estimates import ROUNDING
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.pictures import Picture
from blythdsl.objects.summaries import Block, Facts
from blythdsl.output.blocks import blocks_of, method_of, result_evidence


@dataclass(frozen=True, eq=False)
class Result:
    """What one `show` or `plot` statement gave. `name` is the declared name, else the source."""

    name: str
    span: Span
    context: Context
    value: Any = None
    pictures: Sequence[Picture] = ()
    file: Path | None = None
    """Where a plot was written, if it was."""
    rests_on: Evidence = Evidence.PROVED
    """The weakest evidence of all that the statement used."""

    @property
    def evidence(self) -> Evidence:
        return result_evidence(self.value, self.rests_on)

    @cached_property
    def blocks(self) -> Sequence[Block]:
        return () if self.pictures else blocks_of(self.context, self.name, self.value)

    @property
    def is_one_line(self) -> bool:
        """The summary of a number or a short list starts with one fact, named like the result."""
        first = next(iter(self.blocks), None)
        return isinstance(first, Facts) and [label for label, _ in first.items] == [self.name]

    @property
    def provenance(self) -> str:
        """Its method, unless that is plain arithmetic; and its evidence, if that is weak."""
        method = method_of(self.value)
        parts = [method] if method and method != ROUNDING else []
        return ", ".join(parts + [str(self.evidence)] * (not self.evidence.supports_a_theorem))


@dataclass
class Transcript:
    name: str
    source: str
    results: list[Result] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    files_read: list[Path] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    """The values given with `--set`, as typed."""
    statements: list[Span] = field(default_factory=list)
    assertions_held: int = 0
    exit_code: int = 0
