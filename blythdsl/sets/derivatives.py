"""What differentiating through a functional or a projection needs of sets.

Derivatives are in the logarithms of the rows' weights, so a row of weight 0 has none.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from blythdsl.formula import Formula, substitute, term, walk
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats, plain
from blythdsl.sets.entries import Joined, Relation
from blythdsl.sets.quantities import Expectation, RowValues, Total
from blythdsl.sets.statistics import Statistic
from blythdsl.sets.written import Set
from blythdsl.tables.table import Table


def statistic_of(quantity: Formula, table: Table) -> tuple[Statistic, bool]:
    """A functional's one term on a table. If it is a total, that is this times the total weight."""
    if is_total := isinstance(quantity.value, Total):
        quantity = term(Expectation((quantity.value.integrand,)))
    return Statistic(quantity.value.on(RowValues(table))), is_total


def with_numbers(line: Any, number: Callable[[Formula], Any]) -> Any:
    """The value of a set's line, or of a bracket, with variables replaced by their `number`.

    That gives None for a variable that stays.
    """
    if isinstance(line, Formula):
        return plain(_in_formula(line, number))
    if isinstance(line, tuple):
        return tuple(with_numbers(part, number) for part in line)
    if isinstance(line, dict):
        return {label: with_numbers(part, number) for label, part in line.items()}
    if isinstance(line, Joined):
        return replace(line, parts=with_numbers(line.parts, number))
    return (
        replace(line, target=with_numbers(line.target, number))
        if isinstance(line, Relation)
        else line
    )


def _in_formula(formula: Formula, number: Callable[[Formula], Any]) -> Formula:
    changes: dict[Formula, Any] = {}
    for node in walk(formula):
        if node.op == "var" and (value := number(node)) is not None:
            changes[node] = value
        elif node.op == "term":
            inner = tuple(_in_formula(each, number) for each in node.value.formulas)
            changes[node] = term(replace(node.value, formulas=inner))
    return substitute(formula, changes)


class Adjoint(Protocol):
    """The derivatives of one number that depends on a projection's weights."""

    @property
    def by_base(self) -> Floats:
        """In the base's weights."""

    @property
    def by_copies(self) -> Floats | None:
        """In each row's bounds on `prob` and `weight`."""

    def along(self, change: Any) -> float:
        """Along a `change` of the set."""


class Response(Protocol):
    """How a projection follows small changes in what it was given."""

    @property
    def is_curved(self) -> bool:
        """Whether a ball or a view that is not linear binds."""

    def change(self, context: Context, ends: Mapping[float, tuple[Table, Set]]) -> Any:
        """The rate at which the lines move, from the base and the set at two steps, -h and h."""

    def adjoint(self, context: Context, slopes: Floats) -> Adjoint:
        """From the number's derivatives in the projection's weights."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reweighting(Table):
    """The member of a set that a query chose for a base. `reverse` is the direction of its `kl`."""

    base: Table
    onto: Set
    reverse: bool = False

    def again(self, context: Context, base: Table) -> Table:
        """The same query on other weights for the same rows."""
        raise NotImplementedError

    def response(self) -> Response:
        """Raises `NoAnswer` if the optimum has no derivative."""
        raise NotImplementedError
