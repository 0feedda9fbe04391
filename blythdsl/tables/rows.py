"""A table's rows and their weights, and the value of a formula on each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import NoAnswer, ProgramError, spelling_hint
from blythdsl.formula import Formula, var
from blythdsl.formula.labels import label_of
from blythdsl.numerics.arrays import Flags
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.context import Context
from blythdsl.objects.estimates import ROUNDING, Estimate
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import EPSILON, Floats, as_text
from blythdsl.tables.codes import Coded, Codes, Grouping, blocks, crossed, grouped
from blythdsl.tables.columns import (
    Content,
    Frame,
    as_coded,
    cell_text,
    decoded,
    is_past_floats,
    on_common_levels,
    read_only,
)
from blythdsl.tables.faults import quoted_name
from blythdsl.tables.formulas import levels_of, row_values, underflows
from blythdsl.tables.spelling import Spellings, column_meant, spelling_notes

# Rows that underflow can move a larger sum only by less than its rounding.
MAY_HAVE_UNDERFLOWED = 1e-280


@dataclass(frozen=True, eq=False)
class Rows:
    """Without `row_weights`, each row has weight 1.

    `weight_error` bounds the relative error of each weight. `weight_columns` names the columns
    that the weights were taken from.
    """

    frame: Frame
    row_weights: Floats | None = None
    weight_error: float = 0.0
    weight_columns: frozenset[str] = frozenset()

    @property
    def rows(self) -> int:
        return self.frame.length

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    @property
    def weights(self) -> Floats:
        if self.row_weights is None:
            return np.broadcast_to(1.0, self.rows)
        return read_only(self.row_weights)

    @property
    def copies(self) -> Floats | None:
        """In a replicate, the number of times that each row counts. Its weight includes that."""
        return self.frame.origin.copies

    @property
    def ess(self) -> Estimate:
        """Kish's effective size."""
        probs, copies = self.probs, self.copies
        each = probs if copies is None else probs / np.where(copies > 0, copies, 1)
        size = 1 / float(probs @ each)
        rounding = 16 * EPSILON + 2 * self.weight_error + EPSILON * self.rows**0.5
        return Estimate(size, size * rounding, "sum over rows")

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows if self.row_weights is None else self.row_weights.sum())

    @cached_property
    def probs(self) -> Floats:
        self.require_weight()
        if self.row_weights is None:
            # One number stands for them all, and takes no memory.
            return np.broadcast_to(1 / self.rows, self.rows)
        return read_only(self.weights / self.total_weight)

    def require_weight(self) -> None:
        if self.total_weight == 0:
            lack = "every row has weight 0" if self.rows else "it has no rows"
            raise NoAnswer(f"this table is not a distribution: {lack}")

    def name_rows(self, rows: Codes) -> str:
        """Rows, given from 0, as a message names them: "rows 4 and 9"."""
        return self.frame.origin.name(rows)

    def column_meant(self, context: Context, name: str) -> str:
        """The name itself, unless exactly one column has it in another letter case."""
        return column_meant(context, name, self.columns)

    def columns_named(self, context: Context, names: Any, option: str) -> list[Formula]:
        """The columns that an option gives by one name, or by a list of them."""
        written = (as_text(name, f"`{option}`") for name in flattened(names))
        found = [self.column_meant(context, name) for name in written]
        for name in found:
            if name not in self.frame.columns:
                hint = spelling_hint(name, self.columns)
                raise ProgramError(f"`{option}` names `{name}`, which is no column", hint=hint)
        return [*map(var, found)]

    def content(self, formula: Formula) -> Content:
        """A formula on each row, as numbers of their own type or as coded labels."""
        return row_values(self.frame, formula, numeric=False, as_cells=True)

    def cells(self, formula: Formula) -> NDArray[Any]:
        """A formula on each row; labels come as an array of objects."""
        return decoded(self.content(formula))

    def listed(self, formula: Formula) -> Any:
        """A formula on each row, as a list of the language."""
        cells = self.cells(formula)
        if is_past_floats(cells):
            return tuple(cells.tolist())
        if (lost := self.lost_cells(formula, cells)) is not None:
            return Estimate(np.where(lost, 0.0, cells), lost * SMALLEST_NORMAL, ROUNDING)
        # Arithmetic on NumPy's own whole numbers would wrap around.
        return cells.astype(float, copy=False) if cells.dtype.kind in "iuf" else cells

    def values(
        self, formula: Formula, needed: Flags | None = None, *, as_cells: bool = False
    ) -> Floats:
        """A formula on each row, as read-only floats. A float column is not copied.

        A value may be infinite, but a missing or undefined one is an error. Only the `needed`
        rows are checked, and the others give 0. For `as_cells`, see `row_values`.
        """
        found = row_values(self.frame, formula, numeric=True, needed=needed, as_cells=as_cells)
        values = np.asarray(found, float)
        return values if needed is None else np.where(needed, values, 0.0)

    def lost_cells(self, formula: Formula, cells: Content) -> Flags | None:
        """Which of a formula's values are too small for a float, if any are."""
        if isinstance(cells, Coded) or cells.dtype.kind != "f":
            return None
        tiny = np.abs(cells) < SMALLEST_NORMAL
        return tiny if tiny.any() and underflows(self.frame, formula) else None

    def sum_is_lost(self, formula: Formula, values: Floats) -> bool:
        """Whether a formula's values are all so small that those which underflow matter."""
        # One ordinary value settles it, and the first rows nearly always have one.
        tiny = all(values[block].max() < MAY_HAVE_UNDERFLOWED for block in blocks(len(values)))
        return tiny and self.lost_cells(formula, values) is not None

    def holds(self, condition: Formula) -> Flags:
        return np.asarray(row_values(self.frame, condition, numeric=True, as_filter=True), bool)

    def grouping(self, *formulas: Formula) -> Grouping:
        """Each row's label under one formula, or its tuple of labels under several."""
        known: dict[tuple[Formula, ...], Grouping] = self.frame.groupings
        if formulas not in known:
            if fault := quoted_name(self.frame, formulas[0]):
                raise fault
            known[formulas] = (
                grouped(as_coded(self.content(formulas[0])))
                if len(formulas) == 1
                else crossed([self.grouping(formula) for formula in formulas])
            )
        return known[formulas]

    def spellings(self, formula: Formula) -> Spellings:
        known: dict[Any, Spellings] = self.frame.groupings
        if ("spellings", formula) not in known:
            name = formula.value if formula.op == "var" else str(formula)
            known["spellings", formula] = Spellings(name, levels_of(self.frame, formula))
        return known["spellings", formula]

    def note_spellings(self, context: Context, formulas: Sequence[Formula | None]) -> None:
        for sentence in spelling_notes(self.frame, [each for each in formulas if each]):
            context.note(sentence)

    def check_paired(self, other: Rows) -> None:
        """Refuse a table whose rows are not these, position by position."""
        if self.rows != other.rows:
            raise ProgramError(
                f"these tables must have the same rows, but one has {self.rows:,} and the other "
                f"{other.rows:,}",
                hint="rows pair by position; to leave rows out, "
                "give them weight 0 with `.weighted`",
            )
        aside = self.weight_columns | other.weight_columns
        for name, left in self.frame.columns.items():
            right = other.frame.columns.get(name, left)
            if right is left or name in aside:
                continue
            rows = np.flatnonzero(differences(left.content, right.content))
            if len(rows):
                cells = " against ".join(cell_text(side.content, rows[0]) for side in (left, right))
                raise ProgramError(
                    f"these tables must have the same rows, but `{name}` differs in "
                    f"{self.name_rows(rows)}: {cells}",
                    hint="rows pair by position: put them in one order, or leave that column "
                    "out with `.select[...]`",
                )


def differences(left: Content, right: Content) -> Flags:
    if not (isinstance(left, Coded) or isinstance(right, Coded)):
        return np.asarray((left != right) & ((left == left) | (right == right)))
    first, second = on_common_levels([left, right])
    labels = np.array([level and label_of(level) for level in first.levels], object)
    return np.asarray(labels[first.codes] != labels[second.codes])
