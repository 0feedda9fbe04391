"""Running programs from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blythdsl.errors import Diagnostic
from blythdsl.evaluator.operators import is_number
from blythdsl.evaluator.place import Place
from blythdsl.exchange import from_python, to_python
from blythdsl.interpreter import Interpreter
from blythdsl.objects.aggregates import as_estimate, packed
from blythdsl.objects.approximations import is_wide
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import Estimate, as_floats
from blythdsl.output.blocks import result_evidence
from blythdsl.parcels import portable
from blythdsl.syntax.parser import read_source
from blythdsl.tables.io.frames import refuse_misaligned


class Results(Mapping[str, Any]):
    """Each declared name's value: floats, NumPy arrays, dicts, and objects with their fields."""

    def __init__(
        self,
        context: Place,
        names: Mapping[str, Any],
        rests_on: Mapping[str, Evidence],
        diagnostics: tuple[Diagnostic, ...],
    ) -> None:
        self._context, self._names, self._rests_on = context, names, rests_on
        self.diagnostics = diagnostics
        """The notes and warnings of the run."""

    def __reduce__(self) -> tuple[Any, ...]:
        return portable(Results, self._context, self._names, self._rests_on, self.diagnostics)

    def __getitem__(self, name: str) -> Any:
        return to_python(self._context, name, self._names[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<results: {', '.join(self)}>"

    def evidence(self, name: str) -> Evidence:
        """The weakest evidence that a name's value rests on."""
        return result_evidence(self._names[name], self._rests_on.get(name, Evidence.PROVED))

    def estimate(self, name: str) -> Estimate:
        """A number or a list of numbers, with `.value`, `.error`, `.method` and `.evidence`.

        `.reason` says why a value is not finite; `.decimal()` gives a number of any size.
        """
        value = self._names[name]
        if isinstance(value, tuple) and all(map(is_number, value)):
            value = packed(value)
        if is_wide(value):
            value = as_estimate(value)
        if not isinstance(value, Estimate):
            numbers = as_floats(value, f"`{name}`")
            value = Estimate(numbers[()], np.zeros_like(numbers)[()], "exact", "", Evidence.PROVED)
        estimate: Estimate = value.resting_on(self.evidence(name))
        return estimate


def run(
    path: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    *,
    plugins: Iterable[object] = (),
) -> Results:
    """Run a .bdt file. A failure raises `BlythError`.

    An input is a number, text, an array, a dict or a table. It declares its name, and replaces a
    top-level `let` of that name. `plugins` are modules with hooks, beside the installed ones.
    """
    return _results(Path(path), read_source(Path(path)), inputs, plugins)


def evaluate(
    text: str, inputs: Mapping[str, Any] | None = None, *, plugins: Iterable[object] = ()
) -> Results:
    """Run a program given as text, like `run`. Its paths are relative to the working folder."""
    return _results(Path("<text>"), text, inputs, plugins)


def _results(
    path: Path, text: str, inputs: Mapping[str, Any] | None, plugins: Iterable[object]
) -> Results:
    interpreter = Interpreter(path, plugins=plugins)
    refuse_misaligned(inputs or {})
    interpreter.execute(text, {name: from_python(name, v) for name, v in (inputs or {}).items()})
    rests_on, notes = interpreter.session.evidence_by_name, interpreter.transcript.diagnostics
    return Results(interpreter.context, interpreter.names, rests_on, tuple(notes))
