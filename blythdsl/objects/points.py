"""Batches of points: parameter values, observations or indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import Formula, const, evaluate_formula, var
from blythdsl.formula.scalars import to_float


class Points(dict[str, NDArray[Any]]):
    """A batch of points: for each coordinate's name (`theta`, `x[2]`), an array of one length.

    Numbers are floats and labels are objects, as `evaluate_formula` takes them.
    """

    @property
    def count(self) -> int:
        """How many there are. With no coordinates there is one."""
        return len(next(iter(self.values()))) if self else 1

    def evaluate(self, formula: Formula) -> NDArray[Any]:
        """A formula's value at each of them, even if it is constant."""
        return np.broadcast_to(evaluate_formula(formula, self), self.count)

    def rows(self, rows: Any) -> Points:
        """Some of them, by a NumPy index."""
        return Points({name: values[rows] for name, values in self.items()})

    def constants(self, row: int) -> dict[Formula, Formula]:
        """One point as replacements for `substitute`, with whole numbers exact."""

        def constant(cell: Any) -> Formula:
            whole = not isinstance(cell, str) and abs(cell) < 2**53 and cell == int(cell)
            return const(int(cell) if whole else cell)

        return {var(name): constant(values[row]) for name, values in self.items()}

    def text(self, row: int) -> str:
        """One point, for a message: "x = 1.5"."""
        parts = [f"{name} = {value}" for name, value in self.constants(row).items()]
        return ", ".join(parts if len(parts) <= 6 else [*parts[:5], "..."])

    def plainest(self, among: Any = True) -> int:
        """Of the rows in a mask, the one whose coordinates are round and nearest in size to 1."""
        oddness = np.zeros(self.count)
        for values in self.values():
            if values.dtype != object:
                oddness += abs(np.log(np.where(values == 0, 1, abs(values))))
                oddness += 3 * (abs(values - np.round(values, 3)) > 1e-12)
        return int(np.where(among, oddness, np.inf).argmin())

    @staticmethod
    def cells(constants: Sequence[Formula]) -> NDArray[Any]:
        """Constants as an array: of floats, or of objects if there is a label among them."""
        cells = [c.value if isinstance(c.value, str) else to_float(c.value) for c in constants]
        return np.array(cells, object if any(isinstance(cell, str) for cell in cells) else float)
