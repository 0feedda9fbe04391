"""Columns of one length as the rows of a matrix, which is never copied whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from blythdsl.numerics.arrays import Floats
from blythdsl.numerics.threads import inner, on_each, product

_BLOCK = 1 << 14


class Stack:
    """A frame's columns, or a matrix's rows, already lie evenly in memory, and are read there."""

    def __init__(self, columns: Sequence[Floats] | Floats) -> None:
        self._columns = columns
        self._whole = columns if isinstance(columns, np.ndarray) else None
        starts = np.array([each.ctypes.data for each in columns if self._whole is None])
        if len(starts) > 1 and len(steps := set(np.diff(starts).tolist())) == 1:
            first, step = columns[0], steps.pop()
            kinds = {(id(each.base), each.strides, each.dtype) for each in columns}
            if kinds == {(id(first.base), (8,), np.dtype(float))} and step >= first.nbytes:
                shape = (len(columns), len(first))
                self._whole = as_strided(first, shape, (step, 8), writeable=False)

    def block(self, part: slice) -> Floats:
        """Some of the columns' rows, only to be read."""
        if self._whole is None:
            return np.concatenate([column[None, part] for column in self._columns])
        return self._whole[:, part]

    def combined(self, factors: Sequence[float], part: slice) -> Floats:
        """The sum of the columns times their factors, over some of their rows."""
        if self._whole is not None:
            return product(self._whole[:, part].T, np.array(factors))
        total = np.zeros(len(self._columns[0][part]))
        term = np.empty_like(total)
        for factor, column in zip(factors, self._columns, strict=True):
            if factor:
                total += np.multiply(column[part], factor, out=term)
        return total

    def means(self, probs: Floats) -> Floats:
        """Each column times the probabilities."""
        if self._whole is None:
            return np.array(on_each(lambda column: inner(column, probs), self._columns))
        parts = (slice(start, start + _BLOCK) for start in range(0, len(probs), _BLOCK))
        return np.asarray(np.sum(on_each(lambda part: self.sums(probs, part), parts), axis=0))

    def sums(self, probs: Floats, part: slice) -> Floats:
        """The share of some rows in those means."""
        if self._whole is None:
            return np.array([inner(column[part], probs[part]) for column in self._columns])
        return product(self._whole[:, part], probs[part])


@dataclass(frozen=True, eq=False)
class Shifted:
    """A matrix whose rows are (column - target) * factor, for products that need not form it.

    A target costs them the digits by which it exceeds its column's spread.
    """

    columns: Stack
    targets: Floats
    factors: Floats
    reach: Floats
    """The size of each row's largest entry."""

    @classmethod
    def of(cls, matrix: Floats) -> Shifted:
        reach = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
        return cls(Stack(matrix), np.zeros(len(matrix)), np.ones(len(matrix)), reach)

    def combined(
        self, weights: Floats, block: Floats, plus: float = 0.0, out: Floats | None = None
    ) -> Floats:
        """`plus + weights @ matrix`, on a block of the columns."""
        weights = weights * self.factors
        total = product(block.T, weights, out)
        total += plus - weights @ self.targets
        return total

    def levels(self, means: Floats, mass: float) -> Floats:
        """`matrix @ p`, from the columns' sums under p, and p's own."""
        return self.factors * (means - mass * self.targets)

    def gram(self, products: Floats, means: Floats, mass: float) -> Floats:
        """`matrix @ diag(p) @ matrix.T`, likewise."""
        shift = np.outer(self.targets, means - mass * self.targets / 2)
        return (products - shift - shift.T) * np.outer(self.factors, self.factors)
