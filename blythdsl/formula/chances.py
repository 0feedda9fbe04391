"""Rewriting `1 - cdf`, a difference of two cdfs and their logarithms, so that far tails survive."""

from __future__ import annotations

import math

from blythdsl.formula.build import apply, exp, log, opaque, where
from blythdsl.formula.nodes import ONE, Formula, add
from blythdsl.formula.scalars import Scalar
from blythdsl.formula.special import STANDARD, other_tail


def complement(node: Formula) -> Formula | None:
    """One less the node, if it is a tail whose other side has a form that does not cancel."""
    if node.op == "exp" and node.args[0].op in STANDARD:
        return exp(other_tail(node.args[0]))
    if node.op == "opaque" and node.value.complement:
        return opaque(node.value.complement, *node.args)
    if node.op == "if":
        test, *branches = node.args
        others = [complement(branch) for branch in branches]
        if any(others):
            return where(test, *(o or 1 - b for o, b in zip(others, branches, strict=True)))
    if node.op == "add" and len(node.args) == 2 and node.args[1] is ONE:
        return -node.args[0] if node.args[0].split_coefficient()[1].op == "exp" else None
    coefficient, rest = node.split_coefficient()
    return exp(rest.args[0]) if rest.op == "expm1" and coefficient == -1 else None


def complemented(node: Formula) -> Formula:
    """A sum, with `c - c * tail` written by the other tail."""
    if node.op != "add" or not node.args[-1].is_constant:
        return node
    *terms, offset = node.args
    for index, term in enumerate(terms):
        coefficient, rest = term.split_coefficient()
        if abs(coefficient) == abs(offset.value):
            other = complement(rest if coefficient == -offset.value else -rest)
            if other:
                return add(*terms[:index], offset * other, *terms[index + 1 :])
    return node


def without_cancellation(node: Formula) -> Formula:
    """As `complemented`, and with F(b) - F(a) as F(b) S(a) - F(a) S(b), which suits both tails."""
    if node.op != "add" or len(node.args) != 2 or node.args[1].is_constant:
        return complemented(node)
    (c, first), (d, second) = map(_signed_tail, node.args)
    if c == -d and (above_first := complement(first)) and (above_second := complement(second)):
        return c * (first * above_second - second * above_first)
    return node


def _signed_tail(term: Formula) -> tuple[Scalar, Formula]:
    coefficient, rest = term.split_coefficient()
    return (-coefficient, -rest) if rest.op == "expm1" else (coefficient, rest)


def logarithm(node: Formula) -> Formula:
    """log(node), with the exponential of a density or a tail undone before it can underflow."""
    return _undone(node) or log(without_cancellation(node))


def _undone(node: Formula) -> Formula | None:
    if node.op == "exp":
        return node.args[0]
    if node.op == "opaque" and node.value.complement:
        return opaque(node.value.log, *node.args)
    if node.op == "if":
        test, *branches = node.args
        logs = [_undone(branch) for branch in branches]
        if any(logs):
            return where(test, *(u or log(b) for u, b in zip(logs, branches, strict=True)))
    if node.op == "mul":
        gates = [factor for factor in node.args if factor.is_condition]
        numbers = [factor for factor in node.args if factor.is_constant and factor.value > 0]
        logs = [_undone(f) for f in node.args if f not in gates and f not in numbers]
        if logs and all(logs):
            total = add(*filter(None, logs), *map(log, numbers))
            return where(apply("and", ONE, *gates), total, -math.inf)
    return None
