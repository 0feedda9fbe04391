"""The values of formulas at points, and bounds on them all around those points."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from blythdsl.analysis import enclosures
from blythdsl.formula import Formula, evaluate_formula
from blythdsl.objects import Points
from blythdsl.objects.numbers import Floats

# Far above the rounding in a constant or in a point that was computed, and far below any feature.
_NEARBY = 1e-11


def numbers(formula: Formula, values: Any) -> Floats:
    """A formula's values as floats, in the shape of all the arrays broadcast together."""
    shape = np.broadcast_shapes(*(np.shape(each) for each in values.values()))
    return np.broadcast_to(evaluate_formula(formula, values).astype(float), shape)


def around(points: Points, continuous: Set[str]) -> dict[str, tuple[Any, Any]]:
    """A box of positive measure about each point: only continuous coordinates need a width."""
    boxes = {}
    for name, values in points.items():
        width = _NEARBY * abs(values) + math.ulp(0.0) if name in continuous else 0.0
        boxes[name] = values - width, values + width
    return boxes


def values_around(
    formulas: Sequence[Formula], points: Points, continuous: Set[str]
) -> tuple[Floats, Floats]:
    """Values, and how far they may differ all around each point: arrays (formulas, points).

    Where a formula may jump or have no value, the difference is infinite.
    """
    found, count = enclosures(formulas, around(points, continuous)), points.count
    low, high, is_continuous = (
        np.array([np.broadcast_to(getattr(found[f], field), count) for f in formulas])
        for field in ("low", "high", "is_continuous")
    )
    usable = is_continuous & np.isfinite(low) & np.isfinite(high)
    low, high = np.where(usable, low, 0.0), np.where(usable, high, 0.0)
    middle = low / 2 + high / 2
    return middle, np.where(usable, high - low + _NEARBY * abs(middle), np.inf)


def rough_text(points: Points, row: int, digits: int = 4) -> str:
    """A point with nothing special about it, to a few digits, for a message."""

    def rounded(cell: Any) -> Any:
        return cell if isinstance(cell, str) else float(f"{cell:.{digits}g}")

    return Points({name: np.array([rounded(v[row])], object) for name, v in points.items()}).text(0)
