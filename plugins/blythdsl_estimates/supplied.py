"""A sample whose file has its replicate weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, var
from blythdsl.objects.context import Context
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import Floats, as_floats, as_text
from blythdsl.tables import Table, blocks
from blythdsl_estimates.sources import Replicates, Source

# Replicates total what the weights do, on average. Factors, or other weights, miss that by far.
_FARTHEST_TOTAL = 1.25
# The relative size of a direction among replicates that is only the rounding of a file's digits.
_RANK_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Supplied(Source):
    table: Table
    columns: tuple[Formula, ...]
    scales: Floats

    @staticmethod
    def of(context: Context, table: Table, replicates: Any, scale: Any) -> Supplied:
        columns = _columns(context, table, replicates)
        if scale is None:
            raise ProgramError(
                "replicate weights need a `scale`, which the survey's documentation gives",
                hint="for R replicates it is 1 / R for BRR or a bootstrap, (R - 1) / R for a "
                "simple "
                "jackknife, and 4 / R for Fay's factor 0.5 or successive differences",
            )
        scales = as_floats(scale, "`scale`")
        if (
            scales.shape not in ((), (len(columns),))
            or not ((scales > 0) & (scales < np.inf)).all()
        ):
            raise ProgramError(f"`scale` must be one positive number, or {len(columns)} of them")
        found = Supplied(table, columns, np.broadcast_to(scales, len(columns)))
        found._check()
        return found

    def _check(self) -> None:
        table, totals = self.table, []
        for column in self.columns:
            weights = table.values(column)
            wrong = ~((weights >= 0) & (weights < np.inf)) | ((weights > 0) & (table.weights == 0))
            if wrong.any():
                raise ProgramError(
                    f"a replicate weight must be finite, not negative, and 0 where the weight is, "
                    f"but `{column}` is not in {table.name_rows(np.flatnonzero(wrong))}"
                )
            totals.append(weights.sum())
        table.require_weight()
        if not 1 / _FARTHEST_TOTAL < np.mean(totals) / table.total_weight < _FARTHEST_TOTAL:
            raise ProgramError(
                f"the replicates total {np.mean(totals):,.6g} on average, but the table's weights "
                f"total {table.total_weight:,.6g}",
                hint="give the table its weights first, as in `design(t.weighted[pw], ...)`; if "
                "the "
                "replicates are factors, multiply each by the weight",
            )

    @property
    def centre(self) -> Floats:
        return np.ones(self.table.rows)

    def copies(self, replicate: int) -> Floats:
        weights = self.table.weights
        return self.table.values(self.columns[replicate]) / np.where(weights > 0, weights, 1)

    @cached_property
    def df(self) -> float:
        """The rank of the replicates less 1, which for a jackknife is clusters less strata."""
        columns = [self.table.values(each) for each in self.columns]
        products = np.zeros((len(columns), len(columns)))
        for rows in blocks(self.table.rows, 4096):
            block = np.array([each[rows] for each in columns])
            products += block @ block.T
        sizes = np.linalg.eigvalsh(products)
        return max(float((sizes > _RANK_TOLERANCE**2 * sizes[-1]).sum() - 1), 1.0)

    @property
    def description(self) -> str:
        return f"{self.table.rows:,} rows with {len(self.columns):,} replicates"

    def deviations(self, influence: Floats) -> Floats:
        changes = [influence @ (self.copies(k) - 1) for k in range(len(self.columns))]
        return np.sqrt(self.scales) * np.array(changes)

    def replicates(self, method: str | None, count: int, seed: Sequence[int]) -> Replicates:
        if method is not None:
            raise ProgramError(
                f'this design has its own replicates, and no clusters for `method = "{method}"`',
                hint="leave out `method`",
            )
        return Replicates(self.copies, self.scales)


def _columns(context: Context, table: Table, replicates: Any) -> tuple[Formula, ...]:
    names: list[str] = []
    for written in (as_text(each, "`replicates`") for each in flattened(replicates)):
        matches = [name for name in table.columns if fnmatchcase(name.lower(), written.lower())]
        # A pattern such as "wt*" also matches the full weight's own column.
        matches = [name for name in matches if name not in table.weight_columns]
        if written in table.columns or not set(written) & set("*?["):
            matches = [each.value for each in table.columns_named(context, written, "replicates")]
        if not matches:
            raise ProgramError(f'no column matches "{written}"')
        names += matches
    if len(set(names)) < max(len(names), 2):
        raise ProgramError("`replicates` must give two or more columns, each of them once")
    return tuple(map(var, names))
