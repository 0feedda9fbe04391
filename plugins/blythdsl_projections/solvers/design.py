"""A polyhedron as the solver sees it: one variable for each row of numbers and each label.

No matrix of all the rows is ever held. Columns are read block by block from the table, and
margins stay integer codes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from blythdsl.numerics import Flags, Stack, on_each, product
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import Fusion, Linear, Margin, Multipliers, Piece, extent, spread
from blythdsl.tables import Codes, blocks

R = TypeVar("R")

_FUSED_CELLS = 256
_RUN, _FEW_ROWS = 1024, 64
_BLOCK_NUMBERS = 1 << 19
_KEPT_NUMBERS = 1 << 21


@dataclass(frozen=True, eq=False)
class FusedMargins:
    """Margins that share one code. `variables[k, cell]` is the k-th margin's label in a cell."""

    fusion: Fusion
    variables: Codes

    @property
    def cells(self) -> int:
        return self.fusion.cells

    @cached_property
    def own(self) -> Codes:
        return np.unique(self.variables)

    @cached_property
    def _incidence(self) -> Floats:
        return np.asarray((self.variables[:, None] == self.own[:, None]).sum(axis=0), float)

    def by_label(self, by_cell: Floats) -> Floats:
        """Sum the rows of an array, from one for each cell to one for each of `own`."""
        return by_cell if len(self.variables) == 1 else self._incidence @ by_cell

    def sums(self, weights: Floats, part: slice = slice(None)) -> Floats:
        return self.fusion.block_sums(part, weights)

    def crossed(self, other: FusedMargins, weights: Floats) -> Floats:
        """The weight of each pair of labels."""
        return other.by_label(self.by_label(self.fusion.crossed(other.fusion, weights)).T).T

    def squared(self, weights: Floats) -> Floats:
        cells = self.sums(weights)
        return (
            np.diag(cells)
            if len(self.variables) == 1
            else self.by_label((self._incidence * cells).T)
        )


@dataclass(frozen=True, eq=False)
class Design:
    """low <= A p <= high and floor <= p <= cap. The first rows of A are the scaled columns."""

    base: Floats
    columns: tuple[Floats, ...]
    centres: Floats
    scales: Floats
    groups: tuple[FusedMargins, ...]
    low: Floats
    high: Floats
    floor: Floats | None
    cap: Floats | None
    places: dict[int, slice]
    """The variables of each constraint of the piece."""
    known_extents: Floats | None = None
    dtype: type[Any] = np.float64
    """In single precision the columns are copied, and each later pass reads half the memory."""

    @staticmethod
    def of(piece: Piece, *, with_extents: bool = True) -> Design:
        """Without extents no column is read yet, and a target must lie inside its column."""
        rows: list[tuple[Floats, Any, Any]] = []
        extents, anchors, spreads, places = [], [], [], {}
        for index, linear in piece.indexed(Linear):
            own = linear.rows()
            places[index] = slice(len(rows), len(rows) + len(own))
            if with_extents:
                extents += [linear.extent if linear.per is None else extent(row[0]) for row in own]
            anchors += [linear.anchor if linear.per is None else 0.0] * len(own)
            spreads += [linear.spread if linear.per is None else spread(row[0]) for row in own]
            rows += own
        known = np.reshape(extents, (-1, 2)) if with_extents else None
        centres = np.array(anchors) if known is None else np.clip(anchors, *known.T)
        scales = np.array(spreads)
        low, high = (
            (np.array([row[side] for row in rows], float) - centres) / scales for side in (1, 2)
        )
        for index, margin in piece.indexed(Margin):
            places[index] = slice(len(low), len(low) + len(margin.labels))
            low = np.append(low, np.array(margin.low, float))
            high = np.append(high, np.array(margin.high, float))
        groups = tuple(
            FusedMargins(
                each,
                each.levels + np.array([[places[index].start] for index in each.members]),
            )
            for each in piece.fused(_FUSED_CELLS)
        )
        columns = tuple(values for values, _, _ in rows)
        return Design(
            piece.base,
            columns,
            centres,
            scales,
            groups,
            low,
            high,
            *piece.box(),
            places,
            known,
        )

    @property
    def rows(self) -> int:
        return len(self.base)

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def dense(self) -> int:
        return len(self.columns)

    @property
    def is_boxed(self) -> bool:
        return self.floor is not None or self.cap is not None

    @cached_property
    def raw_extents(self) -> Floats:
        """Each column's least and greatest cell. A copy in single precision has its own."""
        if self.known_extents is not None:
            return self.known_extents
        if self.dtype is np.float64:
            return np.reshape([*map(extent, self.columns)], (-1, 2))
        self.on_parts(lambda part, block: None)
        least, most = np.swapaxes([*self._kept[1].values()], 0, 1)
        return np.column_stack([least.min(axis=0) + self.centres, most.max(axis=0) + self.centres])

    @cached_property
    def extents(self) -> Floats:
        """The least and the greatest entry of each row of A, as two arrays."""
        raw = self.raw_extents.T
        labels = np.repeat([[0.0], [1.0]], self.size - self.dense, axis=1)
        return np.hstack([(raw - self.centres) / self.scales, labels])

    @cached_property
    def noise(self) -> Floats:
        """How closely each target is known, given the rounding of numbers of its size."""
        dense = 16 * EPSILON * np.abs(self.centres) / self.scales
        return np.append(dense, np.zeros(self.size - self.dense))

    def ends(self, slopes: Floats) -> Floats:
        """The end of its range that each multiplier pushes against."""
        return np.where(slopes > 0, self.low, np.where(slopes < 0, self.high, 0.0))

    def by_constraint(self, slopes: Floats) -> dict[int, Floats]:
        unscaled = slopes / np.append(self.scales, np.ones(self.size - self.dense))
        return {index: unscaled[place] for index, place in self.places.items()}

    def scaled(self, multipliers: Multipliers) -> Floats:
        slopes = np.zeros(self.size)
        for index, place in self.places.items():
            if len(own := multipliers.get(index, ())) == place.stop - place.start:
                slopes[place] = own
        slopes[: self.dense] *= self.scales
        return slopes

    def taken(self, rows: Any) -> Design:
        return self._with_rows(lambda values: np.ascontiguousarray(values[rows]))

    def runs(self, length: int, stride: int) -> Design:
        """So many neighbouring rows in each stride. The extents stay those of all the rows."""
        whole = self.rows // stride * stride

        def picked(values: Any) -> Any:
            kind = self.dtype if values.dtype == float else values.dtype
            return values[:whole].reshape(-1, stride)[:, :length].astype(kind).ravel()

        some = self._with_rows(picked)
        return replace(some, known_extents=self.known_extents)

    def _with_rows(self, some: Callable[[Any], Any]) -> Design:
        return replace(
            self,
            base=some(self.base),
            columns=tuple(map(some, self.columns)),
            groups=tuple(
                replace(group, fusion=replace(group.fusion, codes=some(group.fusion.codes)))
                for group in self.groups
            ),
            floor=None if self.floor is None else some(self.floor),
            cap=None if self.cap is None else some(self.cap),
            known_extents=None,
        )

    def on_parts(self, work: Callable[[slice, Floats], R]) -> list[R]:
        """`work` on each block of rows, which gets its columns centred but not scaled, to read."""
        store, filled = self._kept

        def on_part(part: slice) -> R:
            count = min(part.stop, self.rows) - part.start
            if store is None and not self.centres.any():
                return work(part, self._stack.block(part))
            if store is None:
                return work(part, self._centred(part, np.empty((self.dense, count))))
            block = store[part.start // self._block, :, :count]
            if part.start not in filled:
                self._centred(part, block)
                is_single = self.dtype is np.float32
                filled[part.start] = (block.min(axis=1), block.max(axis=1)) if is_single else ()
            return work(part, block)

        return on_each(on_part, blocks(self.rows, self._block))

    @cached_property
    def _block(self) -> int:
        cells = max((group.cells for group in self.groups), default=0)
        size = _BLOCK_NUMBERS // (self.dense * 4 // 3 + 6)
        if self.dtype is np.float32 and self.dense <= _FEW_ROWS:
            # Threads wait for the interpreter between calls, and these calls would be too short.
            size = max(size, min(4 * size, self.rows // 16))
        return min(self.rows, max(2048, 4 * cells, size))

    @cached_property
    def _kept(self) -> tuple[Floats | None, dict[int, tuple[Floats, ...]]]:
        """Room for the blocks, if they are kept; and those that are there, by their first rows."""
        if self.rows * self.dense > _KEPT_NUMBERS and self.dtype is np.float64:
            return None, {}
        return np.empty((-(-self.rows // self._block), self.dense, self._block), self.dtype), {}

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self.columns)

    def _centred(self, part: slice, out: Floats) -> Floats:
        if self.dense:
            np.concatenate([column[None, part] for column in self.columns], out=out)
        if self.centres.any():
            out -= self.centres.astype(self.dtype)[:, None]
        return out

    def only(self, kept: Flags) -> Design:
        """Some of the columns of a design that has no margins."""
        return replace(
            self,
            columns=tuple(itertools.compress(self.columns, kept)),
            centres=self.centres[kept],
            scales=self.scales[kept],
            low=self.low[kept],
            high=self.high[kept],
            places={},
            known_extents=None,
        )

    def uncentred(self) -> Design:
        """The same problem, with the same slopes. Its blocks take no arithmetic to form."""
        shifts = np.append(self.centres / self.scales, np.zeros(self.size - self.dense))
        return replace(
            self, centres=0 * self.centres, low=self.low + shifts, high=self.high + shifts
        )

    def scorer(
        self, slopes: Floats, out: Floats | None = None
    ) -> Callable[[slice, Floats], Floats]:
        """Gives a block's share of `slopes @ A`, which it writes to `out` if there is one."""
        dense = (slopes[: self.dense] / self.scales).astype(self.dtype)
        tables = [slopes[group.variables].sum(axis=0) for group in self.groups]

        def scored(part: slice, block: Floats) -> Floats:
            scores = np.empty(block.shape[1], self.dtype) if out is None else out[part]
            if self.dense:
                product(block.T, dense, out=scores)
            else:
                scores[:] = 0
            for table, group in zip(tables, self.groups, strict=True):
                scores += group.fusion.by_row(table, part)
            return scores

        return scored

    def scores(self, slopes: Floats) -> Floats:
        out = np.empty(self.rows, self.dtype)
        self.on_parts(self.scorer(slopes, out))
        return out

    def block_sums(self, part: slice, block: Floats, weights: Floats) -> Floats:
        sums = np.empty(self.size)
        sums[: self.dense] = product(block, weights) / self.scales
        for group in self.groups:
            sums[group.own] = group.by_label(group.sums(weights, part))
        return sums

    def sums(self, weights: Floats) -> Floats:
        """A @ weights."""
        sums = self.on_parts(lambda part, block: self.block_sums(part, block, weights[part]))
        return np.asarray(np.sum(sums, axis=0))

    def products(self, weights: Floats, about: Floats) -> Floats:
        """The weighted products of the rows of A, with the columns taken about a point."""
        dense = self.dense
        result = np.zeros((self.size, self.size))
        shift = (about[:dense] * self.scales)[:, None].astype(self.dtype)

        def of_part(part: slice, block: Floats) -> list[Any]:
            roots, moved = np.sqrt(weights[part]), block - shift
            moved *= roots
            by_cell = ([group.sums(row * roots, part) for row in moved] for group in self.groups)
            return [gram(moved), *map(np.transpose, by_cell)]

        mixed: list[Any] = [np.zeros((group.cells, dense)) for group in self.groups]
        if dense:
            result[:dense, :dense], *mixed = map(sum, zip(*self.on_parts(of_part), strict=True))
        result[:dense, :dense] /= np.outer(self.scales, self.scales)
        for place, group in enumerate(self.groups):
            result[group.own, :dense] = group.by_label(mixed[place]) / self.scales
            result[:dense, group.own] = result[group.own, :dense].T
            result[np.ix_(group.own, group.own)] = group.squared(weights)
            for other in self.groups[:place]:
                table = group.crossed(other, weights)
                result[np.ix_(group.own, other.own)] = table
                result[np.ix_(other.own, group.own)] = table.T
        return result


def gram(rows: Floats) -> Floats:
    """`rows @ rows.T`, in runs too short for BLAS to wake its threads unless the rows are many."""
    whole = rows.shape[1] // _RUN * _RUN if len(rows) <= _FEW_ROWS else 0
    runs = rows[:, :whole].reshape(len(rows), whole // _RUN, _RUN).swapaxes(0, 1)
    rest = rows[:, whole:]
    return np.asarray((runs @ runs.swapaxes(1, 2)).sum(axis=0) + rest @ rest.T)
