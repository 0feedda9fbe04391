"""`blythdsl repl`."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import blythdsl
from blythdsl import interrupts
from blythdsl.commands.help import print_help
from blythdsl.commands.listeners import TextListener, print_failure
from blythdsl.errors import BlythError
from blythdsl.interpreter import Interpreter
from blythdsl.syntax.mistakes import STATEMENT_WORDS, Incomplete
from blythdsl.syntax.parser import parse

_STATEMENT = re.compile(rf"\s*(#|(?P<word>{'|'.join(STATEMENT_WORDS)})\b)")
_NAME_IN_USE = re.compile(r"\s*\w+(\s*$|[.\[(]|\s*[-+*/^<>=!])")
_DECLARING = set(STATEMENT_WORDS) - {"show", "assert", "save", "plot"}
_HELP = re.compile(r"\s*(?:help\b|\?)\s*\(?(\w*)\)?\s*")


def main(arguments: Namespace) -> int:
    interpreter = Interpreter(Path("<repl>"), TextListener(), interactive=True)
    read = _reader(interpreter)
    while True:
        try:
            entry = _entry(read)
            if entry.strip().removesuffix("()") in ("quit", "exit"):
                return 0
            _respond(interpreter, entry)
        except KeyboardInterrupt:
            interrupts.answered()
            print("interrupted", file=sys.stderr)
        except EOFError:
            return 0


def _reader(interpreter: Interpreter) -> Callable[[str], str]:
    if not sys.stdin.isatty():
        return lambda prompt: input()
    from blythdsl.interactive.prompt import line_reader

    print(f"blythdsl {blythdsl.__version__}. Type `help`, or `quit` to leave.")
    return line_reader(interpreter)


def _as_statement(entry: str) -> str:
    start = _STATEMENT.match(entry)
    # `loss + 1` and `weights[2]` use a name, whereas `show -1` and `assert(a)` are statements.
    is_name = start and start["word"] in _DECLARING and _NAME_IN_USE.match(entry)
    return entry if (start and not is_name) or not entry.strip() else f"show {entry}"


def _entry(read: Callable[[str], str]) -> str:
    """Lines up to the end of a statement. Two empty lines give up on an unfinished one."""
    lines = [read("bdt> ")]
    with suppress(EOFError):
        while "".join(lines[-2:]).strip() and _is_incomplete("\n".join(lines)):
            lines.append(read("...> "))
    return "\n".join(lines)


def _is_incomplete(entry: str) -> bool:
    try:
        parse(_as_statement(entry))
    except BlythError as error:
        return isinstance(error, Incomplete)
    return False


def _respond(interpreter: Interpreter, entry: str) -> None:
    if asked := _HELP.fullmatch(entry):
        try:
            print_help(interpreter.session.registry, asked[1])
        except BlythError as error:
            print_failure(error, as_json=False)
    elif entry.strip():
        with suppress(BlythError):  # The listener has shown it.
            interpreter.execute(_as_statement(entry))
