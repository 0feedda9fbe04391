"""Parsing a program."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from importlib.util import cache_from_source
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from blythdsl import limits
from blythdsl.errors import ProgramError, Span
from blythdsl.syntax.building import build_statements
from blythdsl.syntax.mistakes import syntax_error
from blythdsl.syntax.newlines import Newlines
from blythdsl.syntax.nodes import Node


class _NewlinesAnywhere(PostLex):
    """Lets the lexer read a line end in any state, for `Newlines` to judge."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _parser() -> Lark:
    grammar = resources.files("blythdsl.grammar").joinpath("bdt.lark").read_text("utf-8")
    return Lark(
        grammar,
        start="program",
        # Building the tables is a fifth of a small run. They are kept beside the bytecode.
        cache=f"{cache_from_source(__file__)}.tables",
        parser="lalr",
        postlex=_NewlinesAnywhere(),
        keep_all_tokens=True,  # for the spans: much quicker than `propagate_positions`
    )


def read_source(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(limits.SOURCE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ProgramError(f"{path} is not UTF-8 text", hint="save it as UTF-8") from None
    except OSError as error:
        raise ProgramError(f"cannot read {path}: {error.strerror}") from None


def plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str) -> tuple[Node, ...]:
    """The statements of a program whose lines end in `\\n`."""
    if len(text) > limits.SOURCE_CHARACTERS:
        raise ProgramError(
            f"the program is longer than {limits.SOURCE_CHARACTERS:,} characters",
            hint="keep data in a file, and load it with `read`",
            span=Span(1, 1, 1, 1),
        )
    return build_statements(_tree(text), text)


def _tree(text: str) -> Tree[Token]:
    parser = _parser().parse_interactive(text)
    lines = Newlines()
    try:
        for token in lines.filter(parser.lexer_thread.lex(parser.parser_state)):
            parser.feed_token(token)
        tree: Tree[Token] = parser.feed_eof()
    except UnexpectedToken as error:
        at = len(text) if error.token.type == "$END" else error.token.start_pos
    except UnexpectedCharacters as error:
        at = error.pos_in_stream
    else:
        return tree
    raise syntax_error(text, at or 0, parser.accepts(), lines)
