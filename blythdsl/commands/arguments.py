"""The command line's arguments, and the command that they choose."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import blythdsl
from blythdsl import interrupts
from blythdsl.commands.streams import Outlet
from blythdsl.errors import BlythError, ProgramError

# What a shell reports for any program whose reader has gone, as with `| head`.
_BROKEN_PIPE = 141

_EXITS = """exit codes:
  0  every statement ran
  1  an assertion failed
  2  the program, its data or the command line is wrong
  3  a question has no answer, or the answer could not be verified"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ProgramError(message, hint=f"see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="blythdsl",
        description=blythdsl.__doc__,
        epilog=_EXITS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    run = commands.add_parser("run", help="run a program")
    run.add_argument("file", type=Path, metavar="FILE")
    run.add_argument("--json", action="store_true", help="print one JSON document")
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="declare a name, or replace a top-level `let`",
    )
    run.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report")
    cluster = run.add_mutually_exclusive_group()
    cluster.add_argument(
        "--workers", type=int, metavar="N", help="run top-level comprehensions in N processes"
    )
    cluster.add_argument(
        "--scheduler", metavar="ADDRESS", help="run them on an existing Dask cluster"
    )

    check = commands.add_parser("check", help="check syntax, names and arguments; read no data")
    check.add_argument("files", type=Path, nargs="+", metavar="FILE")
    check.add_argument("--json", action="store_true", help="print one JSON document")
    check.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="as for run"
    )

    commands.add_parser("repl", help="work interactively")
    explain = commands.add_parser("help", help="document a function, a functional or a family")
    explain.add_argument("name", nargs="?", metavar="NAME")
    explain.add_argument("--markdown", action="store_true", help="print the whole reference page")
    examples = commands.add_parser("examples", help="list the examples, or copy them")
    examples.add_argument("names", nargs="*", metavar="NAME", help="copy these examples")
    examples.add_argument(
        "--to", type=Path, metavar="FOLDER", help="where to copy; with no NAME, copy all"
    )
    commands.add_parser("plugins", help="list what each plugin provides")
    return parser


def _dispatch(words: Sequence[str]) -> int:
    parser = _parser()
    try:
        arguments = parser.parse_args(words)
    except SystemExit:  # After `--help`.
        return 0
    if arguments.version:
        print(f"blythdsl {blythdsl.__version__}")
        return 0
    if arguments.command is None:
        parser.print_help()
        return ProgramError.exit_code
    with interrupts.deferred():  # NumPy cannot be imported a second time, to report it.
        command = importlib.import_module(f"blythdsl.commands.{arguments.command}")
    status: int = command.main(arguments)
    return status


def _failed(error: BlythError, words: Sequence[str]) -> None:
    from blythdsl.commands.listeners import print_failure

    print_failure(error, as_json="--json" in words)


def _status(words: Sequence[str]) -> int:
    try:
        return _dispatch(words)
    except BlythError as error:
        interrupts.check()
        _failed(error, words)
        return error.exit_code
    except KeyboardInterrupt:
        if "--json" not in words:
            raise
        interrupts.answered()
        _failed(BlythError("interrupted"), words)
        return interrupts.EXIT_CODE


def carry_out(words: Sequence[str]) -> int:
    output: Any = Outlet(sys.stdout)
    errors: Any = Outlet(sys.stderr)
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            status = _status(words)
        finally:
            output.flush()
        if output.failure is None or isinstance(output.failure, BrokenPipeError):
            return status or (_BROKEN_PIPE if output.failure else 0)
        print(f"error: cannot write to standard output: {output.failure.strerror}", file=errors)
        return status or ProgramError.exit_code
