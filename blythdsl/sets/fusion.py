"""Several margins under one integer code, so that one pass over the rows serves them all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.numerics.arrays import keep_freed_memory
from blythdsl.numerics.threads import on_each
from blythdsl.objects.numbers import Floats
from blythdsl.tables.codes import Codes, blocks, code_type

_BLOCK = 1 << 16
_MOST_CELLS = 8192


@dataclass(frozen=True, eq=False)
class Fusion:
    """`members` are the margins' places in their piece, and `sizes` their numbers of labels."""

    members: tuple[int, ...]
    sizes: tuple[int, ...]
    codes: Codes

    @staticmethod
    def of(margins: Mapping[int, tuple[Codes, int]]) -> Fusion:
        codes, sizes = zip(*margins.values(), strict=True)
        if len(codes) == 1:
            return Fusion(tuple(margins), sizes, codes[0])
        joint = np.empty(len(codes[0]), code_type(math.prod(sizes) + 1))
        for part in blocks(len(joint), _BLOCK):
            joint[part] = codes[0][part]
            for more, size in zip(codes[1:], sizes[1:], strict=True):
                joint[part] *= size
                joint[part] += more[part].astype(joint.dtype, copy=False)
        return Fusion(tuple(margins), sizes, joint)

    @cached_property
    def cells(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def levels(self) -> Codes:
        """For each member, its label in each cell."""
        return np.indices(self.sizes).reshape(len(self.sizes), -1)

    def blocks(self) -> Iterator[slice]:
        """Runs of rows that stay in the cache, and are long beside the number of cells."""
        return blocks(len(self.codes), max(_BLOCK, 4 * self.cells))

    def within(self, part: slice) -> Fusion:
        """On some rows, with codes as wide as an index, for several uses."""
        return Fusion(self.members, self.sizes, self.codes[part].astype(np.intp, copy=False))

    def by_member(self, cells: Floats) -> dict[int, Floats]:
        """From the weight of each cell, that of each margin's labels."""
        pairs = zip(self.members, self.levels, strict=True)
        return {index: np.asarray(np.bincount(levels, cells), float) for index, levels in pairs}

    def sums(self, weights: Floats) -> Floats:
        """The weight of each cell. Summing in blocks keeps the rounding small."""
        parts = on_each(lambda part: self.block_sums(part, weights[part]), self.blocks())
        return sum(parts, np.zeros(self.cells))

    def block_sums(self, part: slice, weights: Floats) -> Floats:
        sums = np.zeros(self.cells)
        _add_by_code(sums, self.codes[part], weights)
        return sums

    def crossed(self, other: Fusion, weights: Floats) -> Floats:
        """The weight of each pair of cells, as a matrix."""
        cells = self.cells * other.cells
        if cells > _BLOCK:
            keep_freed_memory()
        # Writing the zeros brings a large table into the cache, before rows are scattered over it.
        table, some = np.full(cells, 0.0), np.zeros(cells if cells < _BLOCK else 0)
        for part in blocks(len(weights), _BLOCK // 2):
            pairs: Any = self.codes[part].astype(np.uint32 if cells < 2**32 else np.intp)
            pairs *= other.cells
            pairs += other.codes[part].astype(pairs.dtype, copy=False)
            _add_by_code(some if len(some) else table, pairs, weights[part])
            if len(some):
                # Few cells take many rows each, and summing in blocks keeps the rounding small.
                table += some
                some[:] = 0
        return table.reshape(self.cells, -1)

    def sparse_cross(self, other: Fusion, weights: Floats) -> tuple[Floats, Codes, Codes]:
        """`crossed` in compressed rows: the weights, their columns, and where each row starts."""
        if other not in self._crosses:
            joint = self.codes.astype(np.int64) * other.cells + other.codes
            pairs, by_row = np.unique(joint, return_inverse=True)
            own, others = np.divmod(pairs, other.cells)
            firsts = np.searchsorted(own, np.arange(self.cells + 1))
            self._crosses[other] = by_row, others.astype(np.int32), firsts.astype(np.int32)
        places, columns, starts = self._crosses[other]
        _add_by_code(sums := np.zeros(len(columns)), places, weights)
        return sums, columns, starts

    @cached_property
    def _crosses(self) -> dict[Fusion, tuple[Codes, Codes, Codes]]:
        return {}

    def by_row(self, table: Floats, part: slice) -> Floats:
        """A value for each cell, as one for each of these rows."""
        return table.take(self.codes[part].astype(np.intp, copy=False), mode="wrap")

    def table(self, values: Sequence[Floats]) -> Floats:
        """For each cell, the sum of its labels' values."""
        return np.asarray(sum(own[at] for own, at in zip(values, self.levels, strict=True)))


def _add_by_code(sums: Floats, codes: Codes, weights: Floats) -> None:
    """This is quicker than `bincount`, which first checks the codes."""
    # An unpickled array has its own copy of the dtype, on which `at` is fifteen times slower.
    np.add.at(sums, codes.astype(np.intp, copy=False), weights.view(weights.dtype.type))


def fusions(margins: Mapping[int, tuple[Codes, int]], most: int | None = None) -> list[Fusion]:
    """Few fusions, each of at most `most` cells unless it is a single margin.

    With no limit given, two even halves are made if each is small, or their cross is.
    """
    sizes = {index: size for index, (_, size) in margins.items()}
    rows = max((len(codes) for codes, _ in margins.values()), default=0)
    room = max(4 * rows, 4096, min(_MOST_CELLS // 4, rows) ** 2)
    in_halves = most is None and math.prod(sizes.values()) <= room
    groups: list[list[int]] = [[], []] if in_halves else []

    def cells(group: list[int]) -> int:
        return math.prod(sizes[index] for index in group)

    for index in sorted(sizes, key=lambda index: -sizes[index]):
        roomy = [g for g in groups if cells([*g, index]) <= (most or min(_MOST_CELLS, rows))]
        if in_halves or roomy:
            (min(groups, key=cells) if in_halves else roomy[0]).append(index)
        else:
            groups.append([index])
    return [Fusion.of({index: margins[index] for index in group}) for group in groups if group]
