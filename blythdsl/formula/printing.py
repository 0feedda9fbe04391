"""Formulas as the language would write them, for messages."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Protocol

_LONGEST = 200
_ATOM = 9
_INFIX = {
    "or": (" or ", 1),
    "and": (" and ", 2),
    "lt": (" < ", 4),
    "le": (" <= ", 4),
    "eq": (" == ", 4),
    "ne": (" != ", 4),
    "add": (" + ", 5),
    "mul": (" * ", 6),
    "pow": ("^", 8),
}

# A backslash stands for itself, unless a quote or another follows it.
_NEEDS_ESCAPE = re.compile(r'"|\\(?=["\\]|\Z)')


def constant_text(value: Fraction | float | str) -> str:
    """A number or label as a program would write it, with a short fraction kept as one."""
    if isinstance(value, str):
        return '"' + _NEEDS_ESCAPE.sub(r"\\\g<0>", value) + '"'
    if isinstance(value, Fraction):
        if abs(value) > 1e300 or 0 < abs(value) < 1e-300:
            return _beyond_floats(value)
        if value.denominator == 1 and abs(value) < 10**21:
            return str(value.numerator)
        if value.denominator < 1000 and 10**12 % value.denominator and abs(value) < 1e6:
            return str(value)
    return "undefined" if math.isnan(value) else f"{float(value):.15g}"


def _beyond_floats(value: Fraction) -> str:
    exponent = math.floor(math.log10(abs(value.numerator)) - math.log10(value.denominator))
    return f"{float(value / Fraction(10) ** exponent):.15g}e{exponent:+d}"


class _Node(Protocol):
    op: str
    args: Any
    value: Any


def formula_text(nodes: Sequence[_Node]) -> str:
    """The text of the last node, given each of its parts before it."""
    written: dict[_Node, tuple[str, int]] = {}
    for node in nodes:
        text, tightness = _node_text(node, [written[arg] for arg in node.args])
        written[node] = (text if len(text) <= _LONGEST else text[:_LONGEST] + "...", tightness)
    return written[nodes[-1]][0]


def _node_text(node: _Node, args: list[tuple[str, int]]) -> tuple[str, int]:
    if node.op == "const":
        text = constant_text(node.value)
        return text, 6 if text.startswith("-") or "/" in text else _ATOM
    if node.op in ("var", "term"):
        return str(node.value), _ATOM
    if node.op == "if":
        return "if {} then {} else {}".format(*(text for text, _ in args)), 0
    if node.op not in _INFIX:
        name = node.value.name if node.op == "opaque" else node.op
        return f"{name}({', '.join(text for text, _ in args)})", _ATOM
    joint, tightness = _INFIX[node.op]
    least = tightness if node.op in ("add", "mul") else tightness + 1
    parts = [text if inner >= least else f"({text})" for text, inner in args]
    if node.op == "pow" and node.args[1].value == -1:
        return f"1 / {parts[0]}", 6
    text = joint.join(parts)
    if node.op == "mul":
        text = text.replace(" * 1 / ", " / ")
        text = "-" + text.removeprefix("-1 * ") if text.startswith("-1 * ") else text
    return text.replace(" + -", " - "), tightness
