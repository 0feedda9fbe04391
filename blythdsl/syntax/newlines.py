"""Which line ends finish a statement."""

from collections.abc import Iterable, Iterator

from lark import Token

from blythdsl import limits
from blythdsl.errors import ProgramError, Span

CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WANTS_MORE = frozenset(
    ["+", "-", "*", "/", "^", "<", "<=", "==", "!=", ">=", ">", "..", "=", "~", ",", ":"]
) | {"and", "or", "not", "in", "if", "then", "else", "within"}


def span_of(token: Token) -> Span:
    line, column = token.line or 1, token.column or 1
    if token.type == "_NEWLINE":
        return Span(line, column, line, column + 1)
    return Span(line, column, token.end_line or line, token.end_column or column)


def too_deep(span: Span) -> ProgramError:
    return ProgramError(
        f"this is nested more than {limits.NESTING} levels deep",
        hint="name its parts with `let`",
        span=span,
    )


class Newlines:
    """Drops the other line ends, and remembers the open brackets for messages."""

    def __init__(self) -> None:
        self.open: list[Token] = []
        self.block: Token | None = None
        self.previous: Token | None = None
        self.statement: Token | None = None
        self._awaits_block = False

    def filter(self, tokens: Iterable[Token]) -> Iterator[Token]:
        for token in tokens:
            if token.type == "_NEWLINE" and self._continues():
                continue
            yield token
            self._record(token)

    def _continues(self) -> bool:
        return bool(self.open) or self._awaits_block or self.previous in _WANTS_MORE

    def _record(self, token: Token) -> None:
        self.previous = token
        text = token.value  # a plain string compares far faster than a token
        if token.type in ("_NEWLINE", "_SEMICOLON"):
            self.statement = self.statement if self.block else None
        elif self.statement is None:
            self.statement = token
            self._awaits_block = token.type in ("_MODEL", "_SET", "_PRIOR")
        elif text == "(" and self._awaits_block and self.statement.type == "_PRIOR":
            self._awaits_block = False
            self.open.append(token)
        elif text == "{" and self._awaits_block and not self.open:
            self.block, self._awaits_block = token, False
        elif text in CLOSERS:
            self.open.append(token)
            if len(self.open) > limits.NESTING:
                raise too_deep(span_of(token))
        elif text in CLOSERS.values():
            if self.open:
                self.open.pop()
            else:
                self.block = None
