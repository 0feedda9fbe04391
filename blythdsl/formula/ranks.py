"""The values of some formulas in rising order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.build import apply, opaque
from blythdsl.formula.nodes import Formula
from blythdsl.formula.opaque_functions import Opaque

# The middle one's formula doubles with each further value.
_MOST_SPELLED_OUT = 5


@dataclass(frozen=True)
class _Ranked(Opaque):
    """The argument that has `rank` others before it."""

    rank: int
    selects = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"rank_{self.rank + 1}_of"

    def __call__(self, *args: Any) -> Any:
        values = np.stack(np.broadcast_arrays(*map(as_numbers, args)), axis=-1)
        values.sort()
        return np.where(np.isnan(values[..., -1]), np.nan, values[..., self.rank])

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        """No order statistic moves farther than the argument that moves farthest."""
        return reduce(np.maximum, errors)


def order_statistics(values: Sequence[Formula]) -> tuple[Formula, ...]:
    """A short list is put in `min` and `max`, whose kinks and ties every analysis can see."""
    if len(values) > _MOST_SPELLED_OUT:
        middle = (opaque(_Ranked(rank), *values) for rank in range(1, len(values) - 1))
        return apply("min", *values), *middle, apply("max", *values)
    return tuple(
        apply("min", *(apply("max", *some) for some in combinations(values, count)))
        for count in range(1, len(values) + 1)
    )
