"""A set's unknown distribution by row or by label, and the conditions that lines put on it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import ONE, Formula, apply, compare, term
from blythdsl.formula.estimated import is_estimated
from blythdsl.formula.labels import Label, label_of
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.context import Context
from blythdsl.objects.digits import label_text
from blythdsl.objects.numbers import (
    as_floats,
    as_formula,
    as_items,
    as_scalar,
    as_whole,
    is_list,
    plain,
)
from blythdsl.objects.values import Value
from blythdsl.sets.quantities import Expectation, RowProbability, Total
from blythdsl.tables.spelling import labels_meant

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_INVERSE = {"+": "-", "-": "+", "*": "/", "/": "*"}
_MIRROR = {"<=": ">=", ">=": "<=", "==": "=="}
_NODE = {"<=": "le", ">=": "ge", "==": "eq"}


def not_closed(op: str) -> ProgramError:
    hint = "write `<=` or `>=`" if op[0] in "<>" else "write `==`, `<=` or `>=`, and join with `or`"
    return ProgramError(f"a set is closed, so its lines cannot use `{op}`", hint=hint)


@dataclass(frozen=True, eq=False)
class Entries(Value):
    """A number for each row (`prob`, `weight`, `ratio`) or each label (`share`, `count`).

    `steps` is the arithmetic done to it. A comparison undoes that on the other side.
    """

    name: str
    base: Any
    formulas: tuple[Formula, ...] = ()
    given: Formula | None = None
    in_weights: bool = False
    """Whether a label has its total weight, and not its probability."""
    steps: tuple[tuple[str, Any], ...] = ()

    @property
    def kind(self) -> str:
        return f"`{self.name}` of an unknown distribution"

    def __str__(self) -> str:
        return f"{self.name}[{self._inside}]" if self.formulas else self.name

    @property
    def _inside(self) -> str:
        given = "" if self.given is None else f" | {self.given!r}"
        return ", ".join(map(repr, self.formulas)) + given

    @property
    def labels(self) -> tuple[Label, ...]:
        """The labels that have rows, within the condition if there is one."""
        return self._labels_where(self.given)

    def _labels_where(self, given: Formula | None) -> tuple[Label, ...]:
        rows = (
            self.base if given is None else self.base.taken(np.flatnonzero(self.base.holds(given)))
        )
        return tuple(rows.grouping(*self.formulas).labels)

    def _meant(self, context: Context, labels: Iterable[Label]) -> list[Label]:
        return labels_meant(context, labels, [*map(self.base.spellings, self.formulas)])

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op in ("<", ">", "!="):
            raise not_closed(op)
        if op not in _ARITHMETIC and op not in _MIRROR:
            return NotImplemented
        other = plain(other)
        if isinstance(other, Entries | Formula) and not is_estimated(other):
            return self._against_unknowns(op, other, reflected)
        operand = self._operand(context, other)
        if op in _MIRROR:
            return self._compared(_MIRROR[op] if reflected else op, operand)
        if op == "/" and reflected:
            return NotImplemented
        steps = (("*", -1), ("+", operand)) if op == "-" and reflected else ((op, operand),)
        return replace(self, steps=self.steps + steps)

    def _operand(self, context: Context, value: Any) -> Any:
        """A number, or one for each entry: a map by label, or an array by row."""
        what = f"a target for `{self}`"
        if self.formulas and isinstance(value, dict):
            flat = _flat_map(value, len(self.formulas), what)
            return dict(zip(self._meant(context, flat), flat.values(), strict=True))
        if not is_list(value):
            return _target(value, what)
        if self.formulas:
            raise ProgramError(
                f"{what} must be a map from labels, not a list",
                hint='labels match by value, never by position: write {"a": 0.4, "b": 0.6}',
            )
        numbers = as_floats(value, what)
        if numbers.shape != (self.base.rows,):
            raise ProgramError(
                f"{what} must have one number for each of the {self.base.rows:,} rows, "
                f"not {len(numbers):,}"
            )
        return numbers

    def _compared(self, op: str, target: Any) -> Relation:
        for step, operand in reversed(self.steps):
            if step in "*/":
                sizes = np.array([*operand.values()] if isinstance(operand, dict) else operand)
                if (sizes < 0).all():
                    op = _MIRROR[op]
                elif (sizes < 0).any() or (step == "*" and (sizes == 0).any()):
                    raise ProgramError(f"the factors of `{self}` must have one sign, and not be 0")
            target = _entrywise(_ARITHMETIC[_INVERSE[step]], target, operand)
        return Relation(replace(self, steps=()), op, target)

    def _against_unknowns(self, op: str, other: Entries | Formula, reflected: bool) -> Any:
        """With unknowns on both sides, each label gets a formula of its own."""
        sides = [side for side in (self, other) if isinstance(side, Entries)]
        if not all(side.formulas for side in sides):
            raise ProgramError(
                f"`{self}` can only be compared with numbers, not with `{other}`",
                hint="`prob`, `weight` and `ratio` take a number, or a list with one for each row",
            )
        results = {}
        for label in dict.fromkeys(label for side in sides for label in side.labels):
            pair = [self.entry(label), other.entry(label) if isinstance(other, Entries) else other]
            left, right = pair[::-1] if reflected else pair
            combine = _ARITHMETIC.get(op)
            results[label] = combine(left, right) if combine else compare(_NODE[op], left, right)
        return results

    def index(self, context: Context, key: Any) -> Any:
        if not self.formulas:
            row = as_whole(key, "a row's number", least=1)
            if row > self.base.rows:
                raise ProgramError(f"there is no row {row}: the table has {self.base.rows:,}")
            return self._after_steps(self._of_row(row - 1), row - 1)
        label = label_of(
            tuple(map(plain, as_items(key, "a label"))) if is_list(key) else plain(key)
        )
        (label,) = self._meant(context, [label])
        present = (apply("not", apply("missing", formula)) for formula in self.formulas)
        known = self._labels_where(None if self.given is None else apply("and", *present))
        if label not in known:
            hint = spelling_hint(label_text(label), map(label_text, known))
            raise ProgramError(f"`{self}` has no label {label_text(label)}", hint=hint)
        return self.entry(label)

    def _of_row(self, row: int) -> Formula:
        prob = term(RowProbability(row=row))
        if self.name == "ratio":
            return prob / float(self.base.probs[row])
        return prob if self.name == "prob" else prob * term(Total((ONE,)))

    def entry(self, label: Label) -> Formula:
        parts: tuple[Any, ...] = label if isinstance(label, tuple) else (label,)
        event = apply("and", *map(compare, ["eq"] * len(parts), self.formulas, parts))
        quantity = Total if self.in_weights else Expectation
        return self._after_steps(term(quantity((event,), self.given)), label)

    def _after_steps(self, formula: Formula, key: Any) -> Formula:
        for step, operand in self.steps:
            if isinstance(operand, dict) and key not in operand:
                raise ProgramError(f"this map has no label {label_text(key)}")
            number = operand[key] if isinstance(operand, dict | np.ndarray) else operand
            formula = _ARITHMETIC[step](formula, as_formula(number, "an operand"))
        return formula


def _target(value: Any, what: str) -> Any:
    return value if is_estimated(value) else as_scalar(value, what)


def _flat_map(targets: dict[Any, Any], width: int, what: str) -> dict[Label, Scalar]:
    """Joint labels may be written as maps within a map."""
    flat: dict[Label, Scalar] = {}
    for label, value in targets.items():
        if isinstance(value, dict) and width > 1:
            for inner, number in _flat_map(value, width - 1, what).items():
                flat[(label, *(inner if isinstance(inner, tuple) else (inner,)))] = number
        else:
            flat[label] = _target(value, what)
    return flat


def _entrywise(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    maps = [side for side in (left, right) if isinstance(side, dict)]
    if not maps:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            with np.errstate(all="ignore"):
                return combine(np.asarray(left, float), np.asarray(right, float))
        return combine(left, right)
    if strays := maps[0].keys() ^ maps[-1].keys():
        raise ProgramError(f"only one of these maps has the label {label_text(strays.pop())}")
    return {
        label: combine(*(side[label] if isinstance(side, dict) else side for side in (left, right)))
        for label in maps[0]
    }


class Condition(Value):
    """What a line of a set says, where no formula can hold it."""

    @property
    def kind(self) -> str:
        return "condition on an unknown distribution"

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op not in ("and", "or"):
            return NotImplemented
        return Joined(op, (other, self) if reflected else (self, other))


@dataclass(frozen=True, eq=False)
class Relation(Condition):
    """`entries op target`, where `op` is <=, >= or ==."""

    entries: Entries
    op: str
    target: Any


@dataclass(frozen=True, eq=False)
class Same(Condition):
    """`self == table`."""

    table: Any


@dataclass(frozen=True, eq=False)
class Joined(Condition):
    op: str
    parts: tuple[Any, ...]
