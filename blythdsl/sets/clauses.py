"""From the value of a line to alternatives, each a list of ranges that must all hold."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import ZERO, Formula
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.numbers import describe, plain
from blythdsl.sets.entries import Joined, Relation, Same, not_closed
from blythdsl.sets.ranges import Range, affine, summed
from blythdsl.sets.written import check_union

Clause: TypeAlias = Range | Relation | Same | bool
Alternatives: TypeAlias = list[list[Clause]]


def all_of(choices: Iterable[list[list[Any]]]) -> list[list[Any]]:
    combined: list[list[Any]] = [[]]
    for choice in choices:
        check_union(len(combined) * len(choice))
        if len(choice) == 1:
            for clauses in combined:
                clauses.extend(choice[0])
        else:
            combined = [left + right for left in combined for right in choice]
    return combined


def alternatives(value: Any, *, descending: bool) -> Alternatives:
    """A band or a chain comes out as one range with two ends.

    A formula keeps `a >= b` as `b <= a`. If the line is `descending`, that is turned back.
    """
    return [list(_merged(clauses)) for clauses in _expanded(value, descending)]


def _expanded(value: Any, descending: bool = False) -> Alternatives:
    is_constant = isinstance(value, Formula) and value.is_constant
    value = plain(value)
    if isinstance(value, bool) or (is_constant and value in (0, 1)):
        return [[] if value else [False]]
    if isinstance(value, Relation | Same):
        return [[value]]
    if isinstance(value, dict | tuple | np.ndarray):
        return all_of(
            _expanded(each, descending)
            for each in (value.values() if isinstance(value, dict) else value)
        )
    if isinstance(value, Joined):
        return _joined(value.op, (_expanded(part, descending) for part in value.parts))
    if isinstance(value, Formula):
        return _of_formula(value, descending)
    raise _no_comparison(describe(value))


def _no_comparison(what: str) -> ProgramError:
    return ProgramError(
        f"each line of a set must be a comparison, not {what}",
        hint="write it as in `E[x] == 1` or `P[x > 0] <= 0.2`",
    )


def _joined(op: str, choices: Iterable[Alternatives]) -> Alternatives:
    return all_of(choices) if op == "and" else [each for choice in choices for each in choice]


def _of_formula(formula: Formula, descending: bool) -> Alternatives:
    if formula.op in ("and", "or"):
        return _joined(formula.op, (_of_formula(arg, descending) for arg in formula.args))
    if formula.op in ("lt", "ne", "not"):
        raise not_closed({"lt": "<` or `>", "ne": "!=", "not": "not"}[formula.op])
    if formula.op not in ("le", "eq"):
        raise _no_comparison("a number")
    left, right = formula.args
    flipped = not left.has_terms or (descending and right.has_terms and formula.op == "le")
    parts, constant = affine(right - left if flipped else left - right)
    if constant != constant:
        raise ProgramError("the target of this line is `undefined`")
    target = 0 - constant
    if formula.op == "eq":
        return _unwrapped(Range(summed(parts), target, target))
    ends = (target, math.inf) if flipped else (-math.inf, target)
    return _unwrapped(Range(summed(parts), *ends))


def _unwrapped(written: Range) -> Alternatives:
    """Bounds on `abs`, `max` and `min` are intersections or unions of plainer ones."""
    if written.quantity is ZERO:
        return _expanded(bool(written.low <= 0 <= written.high))
    factor, inner = written.quantity.split_coefficient()
    if inner.op not in ("abs", "max", "min"):
        return [[written]]
    ends = written.undone(factor, 0, inner)
    parts = (inner.args[0], -inner.args[0]) if inner.op == "abs" else inner.args
    sides: list[tuple[str, Scalar, Scalar]]
    sides = [("or" if inner.op == "min" else "and", -math.inf, ends.high)] * (ends.high < math.inf)
    sides += [("and" if inner.op == "min" else "or", ends.low, math.inf)] * (ends.low > -math.inf)
    return all_of(
        _joined(op, (_shifted(part, low, high) for part in reversed(parts)))
        for op, low, high in sides
    )


def _shifted(quantity: Formula, low: Scalar, high: Scalar) -> Alternatives:
    parts, constant = affine(quantity)
    return _unwrapped(Range(summed(parts), low - constant, high - constant))


def _merged(clauses: list[Clause]) -> Iterator[Clause]:
    found: list[Clause] = []
    places: dict[frozenset[tuple[Formula, Scalar]], int] = {}
    for clause in clauses:
        if not isinstance(clause, Range):
            found.append(clause)
            continue
        parts = affine(clause.quantity)[0].items()
        key, opposite = frozenset(parts), frozenset((part, -c) for part, c in parts)
        place = places.pop(key if key in places else opposite, len(found))
        places[key] = place
        if place == len(found):
            found.append(clause)
            continue
        earlier = found[place]
        assert isinstance(earlier, Range)
        if frozenset(affine(earlier.quantity)[0].items()) != key:
            earlier = earlier.undone(-1, 0, clause.quantity)
        low, high = max(clause.low, earlier.low), min(clause.high, earlier.high)
        found[place] = replace(clause, low=low, high=high)
    return iter(found)
