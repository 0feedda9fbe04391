"""A piece's linear constraints as one matrix, for solvers that want it whole."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from blythdsl.numerics.arrays import Flags
from blythdsl.numerics.stacks import Shifted, Stack
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Linear, Margin, Piece
from blythdsl.sets.scales import spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The relative error of a target that has been through a little arithmetic.
_ROUNDING = 16 * EPSILON
# On fewer rows, a copy of the columns costs nothing.
_LONG = 20_000
# In spreads. Subtracting a target that is this near 0 after a sum loses about one digit.
_NEAR = 16


@dataclass(frozen=True, eq=False)
class _End:
    """A row is (values - target) * factor, from the `place`th of `count` rows of a constraint."""

    index: int
    place: int
    count: int
    values: Floats | Margin
    target: float
    factor: float
    equal: bool
    extent: tuple[float, float] | None = None

    def fill(self, row: Floats) -> Floats:
        if isinstance(self.values, Margin):
            np.subtract(self.values.codes == self.place, self.target, out=row)
        else:
            np.subtract(self.values, self.target, out=row)
            # A value that is the target but for rounding is the target.
            if doubt := _ROUNDING * abs(self.target):
                row[(row <= doubt) & (row >= -doubt)] = 0
        row *= self.factor
        return row


class LinearSystem:
    """rows @ p <= 0, or == 0 where `equal`, for p that sums to 1. Row bounds are in `Piece.box`.

    There is a row for each finite end of each `Linear` and of each label of a `Margin`, scaled to
    a size near 1. `only` chooses among the constraints, by their places.
    """

    def __init__(self, piece: Piece, only: Container[int] | None = None) -> None:
        self._size = len(piece.base)
        self._ends = [end for end in _ends(piece) if only is None or end.index in only]

    def __len__(self) -> int:
        """The number of rows, which is known before they take any memory."""
        return len(self._ends)

    @property
    def rows(self) -> Floats:
        return self._arrays[0]

    @property
    def equal(self) -> Flags:
        return self._equalities() if self.unformed else self._arrays[1]

    def _equalities(self) -> Flags:
        return np.array([end.equal for end in self._ends], bool)

    @cached_property
    def unformed(self) -> Shifted | None:
        """The rows, read from the table's columns, if those are long and no target costs digits."""
        if self._size < _LONG or not self._ends:
            return None
        columns, reach = [], []
        for end in self._ends:
            if isinstance(end.values, Margin) or end.extent is None:
                return None
            below, above = end.target - end.extent[0], end.extent[1] - end.target
            if min(below, above) <= 0 or abs(end.target * end.factor) > _NEAR:
                return None
            columns.append(end.values)
            reach.append(max(below, above) * abs(end.factor))
        targets, factors = np.array([(end.target, end.factor) for end in self._ends]).T
        return Shifted(Stack(columns), targets, factors, np.array(reach))

    @property
    def doubts(self) -> Floats:
        """How far the rounding of its target may have moved each row."""
        return np.array([_ROUNDING * abs(end.target * end.factor) for end in self._ends])

    @cached_property
    def _arrays(self) -> tuple[Floats, Flags]:
        rows = np.empty((len(self), self._size))
        equal = self._equalities()
        for place, (row, end) in enumerate(zip(rows, self._ends, strict=True)):
            end.fill(row)
            # A line that every distribution meets must not put them all on its edge.
            if not (row[0] or row.any()):
                row[:], equal[place] = -1, False
        return rows, equal

    def sparse(self) -> tuple[csr_array, Floats, Flags]:
        """The same system as rows @ p <= targets, or ==, so that a label's row is mostly 0."""
        from scipy.sparse import csr_array, vstack

        size = self._size
        blocks, targets = [csr_array((0, size))], []
        for _, group in groupby(self._ends, lambda end: end.index):
            ends = list(group)
            if isinstance(margin := ends[0].values, Margin):
                places = margin.codes, np.arange(size)
                labels = csr_array((np.ones(size), places), (len(margin.labels), size))
                factors = np.array([[end.factor] for end in ends])
                blocks.append(labels[[end.place for end in ends]] * factors)
                targets += [end.target * end.factor for end in ends]
            else:
                blocks.append(csr_array(np.array([end.fill(np.empty(size)) for end in ends])))
                targets += [0.0] * len(ends)
        return vstack(blocks, format="csr"), np.array(targets), self._equalities()

    def by_constraint(self, multipliers: Floats) -> dict[int, Floats]:
        """From those of the rows in cost + multipliers @ rows @ p, to d cost / d target."""
        found: dict[int, Floats] = {}
        for end, multiplier in zip(self._ends, multipliers, strict=True):
            found.setdefault(end.index, np.zeros(end.count))[end.place] -= multiplier * end.factor
        return found


def _ends(piece: Piece) -> Iterator[_End]:
    for index, constraint in enumerate(piece.constraints):
        ranges: list[tuple[Floats | Margin, float, float, float]] = []
        extent = None
        if isinstance(constraint, Linear):
            extent = constraint.extent if constraint.per is None else None
            for column, a, b in constraint.rows():
                scale = constraint.spread if constraint.per is None else spread(column)
                ranges.append((column, float(a), float(b), scale))
        elif isinstance(constraint, Margin):
            pairs = zip(constraint.low, constraint.high, strict=True)
            ranges = [(constraint, float(low), float(high), 1.0) for low, high in pairs]
        for place, (values, low, high, scale) in enumerate(ranges):
            for target, sign in ((high, 1),) if low == high else ((high, 1), (low, -1)):
                if math.isfinite(target):
                    row = (values, target, sign / scale, low == high, extent)
                    yield _End(index, place, len(ranges), *row)
