"""Derivatives in the estimates that enter a bracket, a column or a set, by central differences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.formula import Formula, var, walk
from blythdsl.objects.functions import Bracket, flattened
from blythdsl.objects.numbers import Floats
from blythdsl.sets import with_numbers
from blythdsl.tables import Table
from blythdsl_estimates.linear.tape import NoDerivative, Number, Step, Traced

# As shares of about a standard error, and of the value, which must keep eight digits of the move.
_OF_SPREAD, _OF_VALUE = 1e-3, 1e-7


def step_of(number: Number) -> float:
    traits = number.traits()
    spread = sum(float(np.linalg.norm(slopes)) for _, slopes in traits.direct)
    if traits.inverse:
        spread = np.ptp(
            [traits.inverse(min(max(traits.chance + d, 0), 1)) for d in (-spread, spread)]
        )
    return max(_OF_SPREAD * spread, _OF_VALUE * abs(number.value)) or _OF_VALUE


def formulas_in(bracket: Bracket) -> list[Formula]:
    items = (*flattened(bracket.arguments), bracket.given)
    return [item for item in items if isinstance(item, Formula)]


@dataclass(frozen=True, eq=False)
class Moves:
    """A table, and the estimates that it and an expression on it depend on.

    `known` has every estimate of the replay, by the name of its variable.
    """

    table: Table
    traced: Traced
    known: Mapping[str, Number]

    def numbers_in(self, names: Iterable[str]) -> list[Number]:
        """Those behind some variables, which may be columns."""
        found = {
            number
            for name in names
            for number in (
                [self.known[name]] if name in self.known else self.traced.slopes.get(name, ())
            )
        }
        return sorted(found, key=lambda number: number.order)

    def refuse_steps(self, formulas: Iterable[Formula], *, are_labels: bool = False) -> None:
        for node in walk(*formulas):
            if node.op != "missing" and self.numbers_in(node.variables):
                if are_labels or node.is_step:
                    raise Step
                if node.op == "opaque":
                    raise NoDerivative("an estimate enters a function that has no formula")

    def values(self, moved: Number | None = None, step: float = 0.0) -> Callable[[Formula], Any]:
        """For `with_numbers`."""

        def value(variable: Formula) -> float | None:
            number = self.known.get(variable.value)
            return None if number is None else number.value + step * (number is moved)

        return value

    def bracket_at(
        self, bracket: Bracket, moved: Number | None = None, step: float = 0.0
    ) -> Bracket:
        return replace(bracket, arguments=with_numbers(bracket.arguments, self.values(moved, step)))

    def table_at(self, moved: Number, step: float) -> Table:
        table = self.table
        changed = {
            name: table.values(var(name), table.weights > 0) + step * slopes[moved]
            for name, slopes in self.traced.slopes.items()
            if moved in slopes
        }
        return table.with_columns({**table.bracket_variables(), **changed}) if changed else table

    def slope(
        self, run: Callable[[Table, Bracket], Any], bracket: Bracket, moved: Number
    ) -> Floats:
        """Of an array that is computed from the table and the bracket."""
        step = step_of(moved)
        ahead, behind = (
            run(self.table_at(moved, h), self.bracket_at(bracket, moved, h)) for h in (step, -step)
        )
        with np.errstate(invalid="ignore"):
            return np.asarray((ahead - behind) / (2 * step))
