"""Batches of points: parameter values, observations or indices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import Formula, const, evaluate_formula, var

Points: TypeAlias = Mapping[str, NDArray[Any]]
"""A batch of points: for each coordinate's name (`theta`, `x[2]`), an array of one length.
Numbers are floats and labels are objects, as `evaluate_formula` takes them."""


def count_of(points: Points) -> int:
    """How many there are. With no coordinates there is one."""
    return len(next(iter(points.values()))) if points else 1


def values_at(formula: Formula, points: Points) -> NDArray[Any]:
    """A formula's value at each of them, even if it is constant."""
    return np.broadcast_to(evaluate_formula(formula, points), count_of(points))


def rows_of(points: Points, rows: Any) -> Points:
    """Some of them, by a NumPy index."""
    return {name: values[rows] for name, values in points.items()}


def constants_at(points: Points, row: int) -> dict[Formula, Formula]:
    """One point as replacements for `substitute`, with whole numbers exact."""

    def constant(cell: Any) -> Formula:
        whole = not isinstance(cell, str) and abs(cell) < 2**53 and cell == int(cell)
        return const(int(cell) if whole else cell)

    return {var(name): constant(values[row]) for name, values in points.items()}


def point_text(points: Points, row: int) -> str:
    """One point, for a message: "x = 1.5"."""
    parts = [f"{name} = {value}" for name, value in constants_at(points, row).items()]
    return ", ".join(parts if len(parts) <= 6 else [*parts[:5], "..."])
