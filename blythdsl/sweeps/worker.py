"""What a worker does with its share of a comprehension."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blythdsl.errors import BlythError, Diagnostic
from blythdsl.evaluator.comprehensions import Step
from blythdsl.interpreter import guarded, new_session
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.values import Value
from blythdsl.parcels import common_objects, pack, unpack


@dataclass
class Outcome:
    """The values up to the first failure, with all else that a serial run would have seen."""

    values: list[Any] = field(default_factory=list)
    failure: BlythError | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    files_read: list[Path] = field(default_factory=list)
    evidence: Evidence = Evidence.PROVED


def declared_objects(step: Any) -> dict[Hashable, Any]:
    """A result that mentions one of these must get the program's own object, not a copy."""
    values = [*step.scope.names.values(), *step.scope.defaults] if isinstance(step, Step) else []
    return {("declared", i): each for i, each in enumerate(values) if isinstance(each, Value)}


def run_share(folder: Path, job: bytes, items: bytes, frames: Mapping[Hashable, Any]) -> bytes:
    session = new_session(folder)
    known = common_objects(session) | dict(frames)
    step = unpack(job, known)
    known |= declared_objects(step)
    outcome = Outcome()
    try:
        with guarded():
            for item in unpack(items, known):
                outcome.values.append(step(session, item))
    except BlythError as error:
        outcome.failure = error
    outcome.diagnostics, outcome.files_read = session.diagnostics, list(session.files_read)
    outcome.evidence = session.evidence
    return pack(outcome, known)
