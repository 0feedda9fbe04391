"""`blythdsl run`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from blythdsl import interrupts
from blythdsl.commands.listeners import JsonListener, TextListener
from blythdsl.commands.settings import parse_settings, value_of_setting
from blythdsl.errors import BlythError, Diagnostic, ProgramError
from blythdsl.interpreter import Interpreter, guarded
from blythdsl.syntax.parser import read_source


def main(arguments: Namespace) -> int:
    report: Path | None = arguments.report
    if report:
        _check_report(report)
    source = read_source(arguments.file)
    settings = parse_settings(arguments.set)
    inputs = {name: value_of_setting(name, text) for name, text in settings.items()}
    listener = (JsonListener if arguments.json else TextListener)(for_report=report is not None)
    interpreter = Interpreter(arguments.file, listener)
    with _stoppable(interpreter), _cluster(arguments, interpreter), suppress(BlythError):
        interpreter.execute(source, inputs)
    transcript = interpreter.transcript
    transcript.settings = settings
    # A run that was stopped before it began has nothing to put in place of an earlier report.
    if report and (transcript.source or not transcript.exit_code):
        with _stoppable(interpreter), suppress(BlythError), interpreter.reporting(), guarded():
            _write_report(interpreter, report)
    listener.finish(transcript)
    if not (arguments.json or transcript.results or transcript.exit_code):
        held = transcript.assertions_held
        done = f"{held} assertion{'s' * (held != 1)} held" if held else "nothing to show"
        print(f"{arguments.file}: {done}", file=sys.stderr)
    return transcript.exit_code


@contextmanager
def _stoppable(interpreter: Interpreter) -> Iterator[None]:
    """Ctrl-C ends this part, and the results so far are still given."""
    try:
        yield
        interrupts.check()
    except KeyboardInterrupt:
        interrupts.answered()
        stop = Diagnostic("interrupted")
        interpreter.transcript.diagnostics.append(stop)
        interpreter.transcript.exit_code = interrupts.EXIT_CODE
        interpreter.listener.diagnostic(stop, interpreter.transcript)


def _check_report(report: Path) -> None:
    if report.suffix.lower() not in (".html", ".htm"):
        raise ProgramError(f"the report's name must end in .html, and {report} does not")
    if not report.absolute().parent.is_dir():
        raise ProgramError(f"cannot write {report}: there is no folder {report.parent}")


def _write_report(interpreter: Interpreter, report: Path) -> None:
    from blythdsl.output.report import report_html
    from blythdsl.tables.io.paths import replacing

    file = interpreter.context.output_path(str(report.absolute()))
    with replacing(file, str(report)) as draft:
        draft.write_bytes(report_html(interpreter.transcript).encode())
    interpreter.context.note(f"the report is in {report}")


def _cluster(arguments: Namespace, interpreter: Interpreter) -> AbstractContextManager[None]:
    if arguments.workers is None and arguments.scheduler is None:
        return nullcontext()
    from blythdsl.sweeps.cluster import cluster

    return cluster(interpreter.session, workers=arguments.workers, address=arguments.scheduler)
