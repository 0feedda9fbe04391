"""A table of actions or probabilities as a formula in the observations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import Formula, compare, const, var, where
from blythdsl.objects.numbers import Floats


def constant(cell: Any) -> Formula:
    if isinstance(cell, Formula):
        return cell
    return const(cell if isinstance(cell, str) or cell != int(cell) else int(cell))


def stepped(name: str, cuts: Floats, cells: Sequence[Any] | NDArray[Any]) -> Formula:
    """The step function that is `cells[k]` above `cuts[k - 1]` and up to `cuts[k]`."""
    leaves = [constant(cell) for cell in cells]
    changes = [k for k in range(len(cuts)) if leaves[k] is not leaves[k + 1]]

    def tree(first: int, last: int) -> Formula:
        if first == last:
            return leaves[changes[first - 1] + 1 if first else 0]
        middle = (first + last) // 2
        below = compare("le", var(name), constant(cuts[changes[middle]]))
        return where(below, tree(first, middle), tree(middle + 1, last))

    return tree(0, len(changes))


def tabulated(names: Sequence[str], grids: Sequence[NDArray[Any]], cells: NDArray[Any]) -> Formula:
    """A value for each combination of discrete outcomes; the last name runs fastest."""
    if not names:
        return constant(cells[0])
    parts = [tabulated(names[1:], grids[1:], part) for part in np.split(cells, len(grids[0]))]
    if grids[0].dtype != object:
        return stepped(names[0], grids[0][:-1], parts)
    formula = parts[-1]
    for label, part in zip(grids[0][:-1], parts, strict=False):
        formula = where(compare("eq", var(names[0]), constant(label)), part, formula)
    return formula
