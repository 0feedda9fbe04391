"""Formulas that differ only in their numbers, as the terms of a likelihood do.

A long sum of them is bounded as the rows of one array.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis.bounds import UNKNOWN, VALUED, Bounds
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.intervals import enclosures
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.build import opaque, rebuilt, substitute, var
from blythdsl.formula.nodes import Formula, add, walk
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.scalars import to_float
from blythdsl.numerics import outward
from blythdsl.numerics.arrays import Floats

# From this many terms of one shape on, one array is quicker than a node for each.
_MANY = 4
_CELLS = 20_000
_NODES_A_BOX = 50


@dataclass(frozen=True)
class Alike:
    """Each of the `members` is the `shape`, with its row of `numbers` for `number(0)`, ...

    The `inputs` stand for `given(0)`, ...
    """

    shape: Formula
    inputs: tuple[Formula, ...]
    members: list[Formula]
    numbers: Floats
    constants: Sequence[Formula]
    """The first member's numbers, exactly."""

    @property
    def extremes(self) -> list[Formula]:
        """The first member, and those in which some number is least or greatest."""
        rows = (0, *self.numbers.argmin(axis=0), *self.numbers.argmax(axis=0))
        return [self.members[row] for row in sorted(set(rows))]

    def general(self, word: str) -> tuple[Formula, dict[str, Floats]]:
        """The shape with a variable named by the word for each way in which the members differ,
        and its column."""
        known: dict[Formula, Formula] = {given(j): each for j, each in enumerate(self.inputs)}
        names: dict[bytes, Formula] = {}
        columns: dict[str, Floats] = {}
        for j, (column, first) in enumerate(zip(self.numbers.T, self.constants, strict=True)):
            if (column == column[0]).all():
                known[number(j)] = first
            else:
                name = names.setdefault(abs(column).tobytes(), var(f"{word} {j}"))
                known[number(j)] = name
                columns.setdefault(name.value, column)
        return substitute(self.shape, known), columns


def number(index: int) -> Formula:
    return var(f"number {index}")


def given(index: int) -> Formula:
    return var(f"input {index}")


def by_shape(
    formulas: Iterable[Formula],
    is_input: Callable[[Formula], bool] = lambda node: False,
    *,
    keeps_form: bool = True,
) -> list[Alike]:
    """Formulas in groups that differ only in numbers, and share the parts where `is_input` holds.

    A shape that `keeps_form` has its members' signs and exponents, which say whether a sum can
    cancel or a power overflow. Otherwise it has only their whole exponents, and more are alike.
    """
    found: dict[tuple[Formula, ...], tuple[list[Formula], list[list[Formula]]]] = {}
    for formula in formulas:
        key, numbers = _shape_of(formula, is_input, keeps_form)
        members, rows = found.setdefault(key, ([], []))
        members.append(formula)
        rows.append(numbers)
    return [
        Alike(key[0], key[1:], each, np.array([*map(_floats, rows)]), rows[0])
        for key, (each, rows) in found.items()
    ]


def _floats(constants: Sequence[Formula]) -> list[float]:
    return [to_float(each.value) for each in constants]


def _shape_of(
    formula: Formula, is_input: Callable[[Formula], bool], keeps_form: bool
) -> tuple[tuple[Formula, ...], list[Formula]]:
    """The shape and then its inputs; and the numbers."""
    numbers: list[Formula] = []
    inputs: list[Formula] = []
    done: dict[Formula, Formula] = {}

    def shaped(node: Formula) -> Formula:
        if node.is_constant and not isinstance(node.value, str) and abs(node.value) < np.inf:
            name = number(len(numbers))
            numbers.append(node)
            return (abs(name) if node.value >= 0 else -abs(name)) if keeps_form else name
        if node not in done and is_input(node):
            done[node] = given(len(inputs))
            inputs.append(node)
        elif node not in done:
            fixed = node.op == "pow" and node.args[1].is_constant
            kept = node.args[1:] if fixed and (keeps_form or node.args[1].value % 1 == 0) else ()
            args = map(shaped, node.args[: len(node.args) - len(kept)])
            done[node] = Formula(node.op, (*args, *kept), node.value)
        return done[node]

    return (shaped(formula), *inputs), numbers


@dataclass(frozen=True, eq=False)
class _Stack(Opaque):
    """The sum of `shape`, a formula in inputs and numbers, over the rows of `numbers`."""

    shape: Formula
    numbers: Floats
    name: str = "sum"

    def __call__(self, *args: Any) -> Any:
        args = np.broadcast_arrays(*args)
        values = {given(j).value: arg[..., None] for j, arg in enumerate(args)}
        values |= {number(j).value: column for j, column in enumerate(self.numbers.T)}
        terms = evaluate_formula(self.shape, values)
        return np.broadcast_to(terms, (*args[0].shape, len(self.numbers))).sum(axis=-1)

    def enclose(self, *args: Bounds) -> Bounds:
        size = np.broadcast_shapes(*(np.shape(end) for a in args for end in (a.low, a.high)))
        inputs = {given(j): arg for j, arg in enumerate(args)}

        def terms(numbers: dict[Formula, Bounds]) -> Bounds:
            return enclosures([self.shape], {}, inputs | numbers)[self.shape]

        return sum_over_rows(terms, self.numbers, size, _CELLS)

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        """Term by term, with the slopes of the inputs as further inputs."""
        partials = [derivative(self.shape, given(j)) for j in range(len(args))]
        if None in partials:
            return None
        shape = add(*(given(len(args) + j) * p for j, p in enumerate(partials) if p is not None))
        fixed = {given(len(args) + j): s for j, s in enumerate(slopes) if s.is_constant}
        shape = substitute(shape, fixed)
        if shape.is_constant:
            return shape * len(self.numbers)
        return opaque(_Stack(shape, self.numbers), *args, *slopes)


def sum_over_rows(
    terms: Callable[[dict[Formula, Bounds]], Bounds],
    numbers: Floats,
    size: tuple[int, ...],
    cells: int,
) -> Bounds:
    """Bounds on a sum of like terms, over an array of boxes of this `size`.

    `terms` bounds their shape from its numbers, given so many rows at a time as fill the `cells`.
    """
    step, parts = max(1, cells // max(math.prod(size), 1)), []
    for start in range(0, len(numbers), step):
        rows = numbers[start : start + step]
        columns = rows.T.reshape(rows.shape[1], len(rows), *[1] * len(size))
        known = {number(j): Bounds(column, column) for j, column in enumerate(columns)}
        parts.append(_total(terms(known).spread((len(rows), *size))))
    if len(parts) == 1:
        return parts[0]
    fields = zip(*((p.low, p.high, p.regularity, p.nonzero) for p in parts), strict=True)
    return _total(Bounds(*map(np.array, fields)))


def _total(terms: Bounds) -> Bounds:
    alike = (terms.low >= 0).all(axis=0) | (terms.high <= 0).all(axis=0)
    total = Bounds(
        *outward.total(terms.low, terms.high),
        terms.regularity.min(axis=0),
        alike & terms.excludes_zero.any(axis=0),
    )
    infinite = (terms.regularity == VALUED).sum(axis=0) > 1
    return total.capped(infinite & np.isinf(total.low) & np.isinf(total.high), UNKNOWN)


def stacked(formula: Formula, x: Formula) -> Formula:
    """The same function of x, quicker to bound."""
    done: dict[Formula, Formula] = {}

    def of(node: Formula) -> Formula:
        if node not in done:
            long = _is_long_sum(node)
            done[node] = of_sum(node) if long else rebuilt(node, tuple(map(of, node.args)))
        return done[node]

    def is_input(node: Formula) -> bool:
        return node is x or _is_long_sum(node)

    def of_sum(node: Formula) -> Formula:
        parts: list[Formula] = []
        for alike in by_shape(node.args, is_input, keeps_form=False):
            if len(alike.members) < _MANY or not alike.inputs:
                parts += map(of, alike.members)
            else:
                parts.append(opaque(_Stack(alike.shape, alike.numbers), *map(of, alike.inputs)))
        return add(*parts)

    return of(formula)


def _is_long_sum(node: Formula) -> bool:
    return node.op == "add" and len(node.args) >= _MANY


def box_cost(formula: Formula) -> int:
    """How many boxes of a short formula take as long to bound as one of this."""
    return 1 + sum(1 for _ in walk(formula)) // _NODES_A_BOX
