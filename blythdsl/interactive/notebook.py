"""The `%%bdt` cell magic."""

from __future__ import annotations

import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.error import UsageError
from IPython.display import display

from blythdsl.check.statements import declared_by
from blythdsl.errors import BlythError, Diagnostic, harmless
from blythdsl.exchange import from_python, to_python
from blythdsl.interpreter import Interpreter, Listener
from blythdsl.output.report import result_html
from blythdsl.output.terminal import Terminal
from blythdsl.output.transcript import Result, Transcript
from blythdsl.syntax.parser import parse, plain_lines
from blythdsl.tables.io.frames import refuse_misaligned


class _Display(Listener):
    shows_pictures = True

    def result(self, result: Result) -> None:
        text = "\n".join(Terminal(io.StringIO()).result_lines(result))
        display({"text/html": result_html(result), "text/plain": text}, raw=True)

    def diagnostic(self, diagnostic: Diagnostic, transcript: Transcript) -> None:
        Terminal(sys.stderr).diagnostic(diagnostic, transcript.name, transcript.source)


class CellFailed(Exception):
    """Stops "run all" with no Python traceback. The diagnostics are already shown."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class Notebook:
    """Cells share one interpreter, and its names with the kernel's Python variables."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._interpreter = Interpreter(Path("<cells>"), _Display(), interactive=True)
        self._exported: dict[str, tuple[Any, Any]] = {}

    def bdt(self, line: str, cell: str) -> None:
        """Run the cell as blythdsl.

        It can read Python's numbers, arrays and data frames by name, and what it declares becomes
        a Python variable.
        """
        if line.strip():
            raise UsageError("%%bdt takes no options: start the program on the next line")
        interpreter = self._interpreter
        interpreter.session.folder = Path.cwd()
        try:
            statements = parse(plain_lines(cell))
        except BlythError:
            statements = ()  # `execute` reports it.
        self._borrow({name for statement in statements for name in statement.mentions})
        before = dict(interpreter.names)
        try:
            interpreter.execute(cell)
        except BlythError as error:
            raise CellFailed(harmless(error.diagnostic.message)) from None
        finally:
            finished = interpreter.transcript.exit_code in (0, 1)
            for name in (target.name for s in statements if (target := declared_by(s))):
                if interpreter.names.get(name) is not before.get(name) or (
                    finished and name in interpreter.names
                ):
                    self._export(name)

    def _borrow(self, names: set[str]) -> None:
        interpreter = self._interpreter
        given = {name: self._variables[name] for name in sorted(names & self._variables.keys())}
        try:
            refuse_misaligned(given)
        except BlythError as error:
            raise UsageError(harmless(str(error))) from None
        for name, value in given.items():
            ours = self._is_as_exported(name, value)
            hides = name in interpreter.session.registry.names and name not in interpreter.names
            if not (ours or hides):
                # What cannot be converted stays unknown, and an older value must not stand in.
                interpreter.names.pop(name, None)
                self._exported.pop(name, None)
                with suppress(BlythError):
                    interpreter.bind(name, from_python(name, value), borrowed=True)

    def _is_as_exported(self, name: str, value: Any) -> bool:
        """Whether Python has neither replaced a declared name's value nor changed it in place."""
        if name not in self._exported:
            return False
        exported, contents = self._exported[name]
        return value is exported and _contents(value) == contents

    def _export(self, name: str) -> None:
        try:
            value = to_python(self._interpreter.context, name, self._interpreter.names[name])
        except BlythError:  # No float holds it; an older value must not stand in.
            self._variables.pop(name, None)
        else:
            self._variables[name], self._exported[name] = value, (value, _contents(value))


def _contents(value: Any) -> Any:
    """A snapshot of what can be changed in place."""
    if isinstance(value, np.ndarray):
        return hash(value.tobytes())
    if isinstance(value, dict):
        return [(label, _contents(item)) for label, item in value.items()]
    return list(map(_contents, value)) if isinstance(value, list) else value


def register(shell: Any) -> None:
    shell.register_magic_function(Notebook(shell.user_ns).bdt, "cell", "bdt")
