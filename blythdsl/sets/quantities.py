"""The numbers that depend on a set's unknown distribution: what a line's `term` formulas hold.

Each prints as it was written, and knows the formula in `Term`s that it becomes on a table.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import ONE, Formula, multiply, term
from blythdsl.formula.printing import constant_text
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets.divergences import RELATIVE_ENTROPY, Divergence
from blythdsl.sets.statistics import Distance, Mean
from blythdsl.tables.sums import is_benign
from blythdsl.tables.table import Table

Arrays: TypeAlias = dict[tuple[Formula, Formula | None], Floats]


def only_on_tables(what: str) -> ProgramError:
    return ProgramError(
        f"a set can constrain {what} only on the rows of a table",
        hint="on a family, use means, chances, variances and quantiles; or take a table of draws "
        "from it, with `draw(d, n =, seed =)`",
    )


@dataclass(frozen=True, eq=False)
class RowValues:
    """Evaluates formulas on a table, once each. Outside the event `given`, a value is 0."""

    table: Table
    arrays: Arrays = field(default_factory=dict)

    def event(self, given: Formula | None) -> Floats | None:
        return None if given is None else self.unchecked(given, None)

    def unchecked(self, formula: Formula, given: Formula | None) -> Floats:
        if (formula, given) not in self.arrays:
            needed = None if given is None else self.table.holds(given)
            values = self.table.values(formula, needed, as_cells=not is_benign(formula))
            self.arrays[formula, given] = np.broadcast_to(values, self.table.rows)
        return self.arrays[formula, given]

    def finite(self, formula: Formula, given: Formula | None = None) -> Floats:
        values = self.unchecked(formula, given)
        if not np.isfinite(values).all():
            rows = self.table.name_rows(np.flatnonzero(np.isinf(values)))
            raise ProgramError(
                f"`{formula}` is infinite in {rows}, so a set cannot constrain it",
                hint="drop those rows with `.where[...]`",
            )
        return values


@dataclass(frozen=True)
class Quantity:
    """`limits` is a range that it never leaves."""

    formulas: tuple[Formula, ...] = ()
    given: Formula | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)

    def on(self, rows: RowValues) -> Formula:
        raise NotImplementedError

    def on_formulas(self) -> Formula:
        """The same on the space of a measure: its terms hold formulas in place of arrays."""
        raise only_on_tables(f"`{self}`")

    def of(self, context: Context, distribution: Distribution) -> Estimate:
        """Its value for a known distribution."""
        raise NotImplementedError

    def _text(self, name: str, *more: str) -> str:
        given = "" if self.given is None else f" | {self.given!r}"
        return f"{name}[{', '.join([*map(repr, self.formulas), *more])}{given}]"


class Expectation(Quantity):
    def __str__(self) -> str:
        return self._text("P" if self.formulas[0].is_condition else "E")

    def on(self, rows: RowValues) -> Formula:
        return term(Mean(rows.finite(self.formulas[0], self.given), rows.event(self.given)))

    def on_formulas(self) -> Formula:
        arguments: Any = self.formulas[0], self.given
        return term(Mean(*arguments))

    def of(self, context: Context, distribution: Distribution) -> Estimate:
        found: Estimate = distribution.expect(context, self.formulas, self.given)[0]
        return found


class Total(Quantity):
    """Once the total weight is known, it is that times the expectation of its `integrand`."""

    def __str__(self) -> str:
        return self._text("total")

    @property
    def integrand(self) -> Formula:
        return multiply(self.formulas[0], ONE if self.given is None else self.given)


@dataclass(frozen=True, kw_only=True)
class RowProbability(Quantity):
    row: int

    def __str__(self) -> str:
        return f"prob[{self.row + 1}]"

    def on(self, rows: RowValues) -> Formula:
        return term(Mean((np.arange(rows.table.rows) == self.row).astype(float)))


@dataclass(frozen=True, kw_only=True)
class Applied(Quantity):
    """A functional of the formulas. For `terms`, see `define_functional`."""

    name: str
    terms: Callable[..., Formula]
    level: Scalar | None = None

    def __str__(self) -> str:
        return self._text(self.name, *([] if self.level is None else [constant_text(self.level)]))

    def on(self, rows: RowValues) -> Formula:
        columns, per = [rows.finite(f, self.given) for f in self.formulas], rows.event(self.given)
        if self.level is None:
            return self.terms(*columns, per)
        # A level ranks the rows, so values that differ only by rounding must tie.
        needed = None if per is None else per > 0
        cells = rows.table.values(self.formulas[0], needed, as_cells=True)
        return self.terms(cells, float(self.level), per)

    @property
    def _arguments(self) -> tuple[Any, ...]:
        return self.formulas if self.level is None else (*self.formulas, self.level)

    def on_formulas(self) -> Formula:
        try:
            return self.terms(*self._arguments, self.given)
        except (TypeError, AttributeError, ValueError):
            # A plugin's terms may compute with the columns that they expect.
            return super().on_formulas()

    def of(self, context: Context, distribution: Distribution) -> Estimate:
        given = self._arguments
        sources = tuple(map(str, given))
        bracket = Bracket(given, (None,) * len(given), sources, self.given, self.name)
        found: Estimate = context.functional(self.name, distribution, bracket)
        return found


@dataclass(frozen=True, kw_only=True)
class DistanceTo(Quantity):
    """The divergence from another distribution. `text` is how the call was written."""

    text: str
    divergence: Divergence
    other: Table | Measure

    def __str__(self) -> str:
        return self.text

    def on(self, rows: RowValues) -> Formula:
        assert isinstance(self.other, Table)
        self.divergence.check(self.other.probs)
        return term(Distance(self.divergence, self.other.probs))


class Entropy(Quantity):
    def __str__(self) -> str:
        return "entropy(self)"

    def on(self, rows: RowValues) -> Formula:
        count = rows.table.rows
        return math.log(count) - term(Distance(RELATIVE_ENTROPY, np.full(count, 1 / count)))
