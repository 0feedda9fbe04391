"""From Lark's tree to the syntax tree: one method for each named rule of the grammar."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partialmethod
from itertools import pairwise
from typing import Any

from lark import Token, Tree

from blythdsl import limits
from blythdsl.errors import ProgramError, Span
from blythdsl.formula.scalars import too_large
from blythdsl.syntax import nodes
from blythdsl.syntax.newlines import too_deep
from blythdsl.syntax.nodes import Argument, Binder, Name, Node

_MOST_DIGITS = limits.EXACT_BITS * 3 // 10
_MEANINGFUL = frozenset(
    [
        "NAME",
        "QUOTED_NAME",
        "NUMBER",
        "STRING",
        "FIGURES",
        "COMPARE",
        "PLUS",
        "MINUS",
        "TIMES",
        "DIVIDE",
    ]
)


def build_statements(tree: Tree[Token], text: str) -> tuple[Node, ...]:
    builder = _Builder(text)
    return tuple(builder.build(each, depth=0) for each in tree.children if isinstance(each, Tree))


def _edge(tree: Any, direction: int) -> Any:
    """The first token of a tree, or with direction -1 the last."""
    while isinstance(tree, Tree):
        children = tree.children
        tree = children[min(direction, 0)] or next(filter(None, children[::direction]))
    return tree


def _exact(number: str) -> int | Fraction:
    if number.isdigit() and len(number) < 20:
        return int(number)
    value = Fraction(*Decimal(number).as_integer_ratio())
    return value.numerator if value.denominator == 1 else value


def _binder(name: Name, domain: Node | None = None) -> Binder:
    return Binder(name.span, name.name, domain)


class _Builder:
    entry, range, conditional = nodes.Entry, nodes.Range, nodes.Conditional
    assertion, save = nodes.Assert, nodes.Save

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")

    def build(self, tree: Tree[Token], depth: int) -> Any:
        first, last = _edge(tree, 1), _edge(tree, -1)
        span = Span(first.line, first.column, last.end_line, last.end_column)
        if depth > limits.NESTING:
            raise too_deep(span)
        deeper = depth + (tree.data not in ("positional", "named"))
        parts = [
            self.build(child, deeper) if isinstance(child, Tree) else child
            for child in tree.children
            if not isinstance(child, Token) or child.type in _MEANINGFUL
        ]
        return getattr(self, tree.data)(span, *parts)

    def _source(self, span: Span) -> str:
        lines = self._lines[span.line - 1 : span.end_line]
        if len(lines) == 1:
            return lines[0][span.column - 1 : span.end_column - 1]
        lines[0], lines[-1] = lines[0][span.column - 1 :], lines[-1][: span.end_column - 1]
        code = (re.sub(r'("(?:[^"\\]|\\.)*"|`[^`]*`)|#.*', r"\1", line) for line in lines)
        return " ".join(line.strip() for line in code)

    def _quoted(self, expression: Node) -> nodes.Quoted:
        return nodes.Quoted(expression.span, expression, self._source(expression.span))

    def number(self, span: Span, token: Token) -> Node:
        digits, _, exponent = token.replace("_", "").lower().partition("e")
        if len(exponent) > 9 or len(digits) + abs(int(exponent or 0)) > _MOST_DIGITS:
            error = too_large()
            error.locate(span)
            raise error
        return nodes.Literal(span, _exact(token))

    def figures(self, span: Span, token: Token) -> Node:
        entries = re.findall(r'(?:"([^"]*)"|([0-9]+))\s*:\s*([^\s,}]+)', token)
        return nodes.Figures(
            span, [(int(code) if code else text, _exact(number)) for text, code, number in entries]
        )

    def text(self, span: Span, token: Token) -> Node:
        # Any other backslash stays, so that a Windows path means what it says.
        return nodes.Literal(span, re.sub(r'\\(["\\])', r"\1", token[1:-1]))

    def name(self, span: Span, token: Token) -> Node:
        return Name(span, str(token).strip("`"), quoted=token.type == "QUOTED_NAME")

    def group(self, span: Span, inner: Node) -> Node:
        # Rebuilt rather than returned, so that its place includes the parentheses.
        return type(inner)(**{**vars(inner), "span": span})

    def _interval(self, span: Span, low: Node, high: Node, *, ends: str) -> Node:
        return nodes.Interval(span, low, high, ends)

    open_interval = partialmethod(_interval, ends="()")
    left_open_interval = partialmethod(_interval, ends="(]")
    right_open_interval = partialmethod(_interval, ends="[)")

    def list(self, span: Span, *items: Node) -> Node:
        return nodes.List(span, items)

    def finite_set(self, span: Span, *items: Node) -> Node:
        return nodes.FiniteSet(span, items)

    def map(self, span: Span, *entries: nodes.Entry) -> Node:
        return nodes.Map(span, entries)

    def clause(self, span: Span, name: Name, items: Node, condition: Node | None) -> Node:
        return nodes.Clause(span, _binder(name), items, condition)

    def comprehension(self, span: Span, element: Node, *clauses: nodes.Clause) -> Node:
        return nodes.Comprehension(span, element, clauses)

    map_comprehension = comprehension

    def positional(self, span: Span, value: Node) -> Node:
        return Argument(span, value, self._source(value.span))

    def named(self, span: Span, name: Name, value: Node) -> Node:
        return Argument(span, value, self._source(value.span), name.name)

    def call(self, span: Span, target: Node, *arguments: Argument) -> Node:
        _refuse_repeats(arguments)
        for earlier, later in pairwise(arguments):
            if earlier.name and not later.name:
                raise ProgramError(
                    "an argument without a name cannot follow a named one", span=later.span
                )
        return nodes.Call(span, target, arguments)

    def subscript(self, span: Span, target: Node, *parts: Any) -> Node:
        _refuse_repeats(parts[:-1])
        return nodes.Subscript(span, target, parts[:-1], parts[-1])

    def given(self, span: Span, part: Node) -> Node:
        return part

    domain = destination = filter = given

    def field(self, span: Span, target: Node, name: Name) -> Node:
        return nodes.Field(span, target, _binder(name))

    def power(self, span: Span, base: Node, exponent: Node) -> Node:
        return nodes.Arithmetic(span, (base, exponent), ("^",))

    def signed(self, span: Span, sign: Token, operand: Node) -> Node:
        return nodes.Unary(span, str(sign), operand)

    def not_(self, span: Span, operand: Node) -> Node:
        return nodes.Unary(span, "not", operand)

    def sum(self, span: Span, *parts: Any) -> Node:
        return nodes.Arithmetic(span, parts[::2], tuple(str(op) for op in parts[1::2]))

    product = sum

    def operator(self, span: Span, token: Token) -> str:
        return str(token)

    def in_(self, span: Span) -> str:
        return "in"

    def not_in(self, span: Span) -> str:
        return "not in"

    def comparison(self, span: Span, *parts: Any) -> Node:
        return nodes.Comparison(span, parts[::2], parts[1::2])

    def _logic(self, span: Span, *operands: Node, op: str) -> Node:
        return nodes.Logic(span, operands, (op,) * (len(operands) - 1))

    conjunction = partialmethod(_logic, op="and")
    disjunction = partialmethod(_logic, op="or")

    def within(self, span: Span, claim: Node, tolerance: Node) -> Node:
        if not isinstance(claim, nodes.Comparison) or {"!=", "in", "not in"} & set(claim.ops):
            raise ProgramError(
                "`within` must follow one comparison by `==`, `<=` or `>=`",
                hint="give each comparison its own line",
                span=claim.span,
            )
        return nodes.Within(span, claim, tolerance)

    def parameter(self, span: Span, name: Name, domain: Node | None) -> Node:
        return _binder(name, domain)

    sweep = parameter

    def parameters(self, span: Span, *parameters: Binder) -> tuple[Binder, ...]:
        return parameters

    def let_value(self, span: Span, name: Name, value: Node) -> Node:
        return nodes.Let(span, _binder(name), value)

    def _definition(self, span: Span, name: Name, binders: Any, body: Node, *, word: Any) -> Node:
        return nodes.Definition(span, _binder(name), binders, word, body)

    let_function = partialmethod(_definition, word="let")
    loss = partialmethod(_definition, word="loss")
    rule = partialmethod(_definition, word="rule")
    weights = partialmethod(_definition, word="weights")

    def _prior(self, span: Span, name: Name, binders: Any, body: Node, *, density: bool) -> Node:
        return nodes.Prior(span, _binder(name), binders, density, body)

    prior_density = partialmethod(_prior, density=True)
    prior_measure = partialmethod(_prior, density=False)

    def family(self, span: Span, name: Name, binders: Any, variable: Binder, body: Node) -> Node:
        return nodes.Family(span, _binder(name), binders, variable, body)

    def observation(self, span: Span, name: Name, law: Node) -> Node:
        return nodes.Observation(span, _binder(name), law)

    def future(self, span: Span, name: Name, law: Node) -> Node:
        return nodes.Observation(span, _binder(name), law, is_future=True)

    def hierarchy(self, span: Span, name: Name, *lines: nodes.Observation) -> Node:
        return nodes.Hierarchy(span, _binder(name), (), lines)

    def model(self, span: Span, name: Name, binders: Any, *lines: nodes.Observation) -> Node:
        return nodes.Model(span, _binder(name), binders, lines)

    def bare_line(self, span: Span, claim: Node) -> Node:
        return nodes.SetLine(span, claim, self._source(claim.span))

    def labelled_line(self, span: Span, label: Name | nodes.Literal, claim: Node) -> Node:
        text = label.name if isinstance(label, Name) else str(label.value)
        return nodes.SetLine(span, claim, self._source(claim.span), text)

    def set(self, span: Span, name: Name, binders: Any, *lines: nodes.SetLine) -> Node:
        return nodes.Set(span, _binder(name), binders or (), lines)

    def show(self, span: Span, value: Node) -> Node:
        return nodes.Show(span, None, self._quoted(value))

    def show_named(self, span: Span, name: Name, value: Node) -> Node:
        return nodes.Show(span, _binder(name), self._quoted(value))

    def curves(self, span: Span, *curves: Node) -> tuple[nodes.Quoted, ...]:
        return tuple(self._quoted(curve) for curve in curves)

    def plot(self, span: Span, curves: Any, sweep: Binder | None, path: Node | None) -> Node:
        return nodes.Plot(span, curves, sweep, path)


def _refuse_repeats(arguments: Sequence[Argument]) -> None:
    seen = set()
    for argument in arguments:
        if argument.name in seen:
            raise ProgramError(f"`{argument.name}` is given twice", span=argument.span)
        if argument.name:
            seen.add(argument.name)
