"""Raking, or iterative proportional fitting: exact margins, met in turn on integer codes.

The projection is the base times one factor for each of a row's labels: see `dual`, where a slope
is a factor's logarithm. With the other factors held, the dual is least when each label's factor is
multiplied by its target over its present share. So a sweep is coordinate descent on the dual. It
converges linearly if some member keeps every row, and ever more slowly otherwise. A stall
therefore hands the problem to Newton's method, which can prove that rows are 0.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.numerics import on_each, product
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import Fusion, Margin, Multipliers, Piece, Solution, Tilted

_MEMORY = 8
_MANY_TARGETS, _MANY_ROWS = 1000, 100_000
_FARTHEST_START = 10.0
# The relative miss at which sweeps end: rounding, or on many rows what the verifier allows. That
# miss is from before the last sweep, which lowers it further.
_GOAL, _GOAL_ON_MANY_ROWS = 1e-14, 1.5e-10


class _Factors:
    """The factors of fused margins. Fitting them to the cells' weights touches no row."""

    def __init__(
        self, fusion: Fusion, targets: Sequence[Floats], factors: Sequence[Floats]
    ) -> None:
        self.fusion, self.factors = fusion, list(factors)
        self._order = [*range(len(targets)), *range(len(targets) - 2, -1, -1)]
        # A label whose target is 0 has no weight left, and its factor must not change.
        self._margins = [
            (
                (math.prod(fusion.sizes[:place]), len(target), -1),
                target,
                None if target.all() else 1.0 * (target == 0),
            )
            for place, target in enumerate(targets)
        ]

    def table(self) -> Floats:
        table = self.factors[-1]
        for factor in self.factors[-2::-1]:
            table = np.multiply.outer(factor, table).ravel()
        return table.copy()

    def fit(self, weights: Floats) -> float:
        """Rescale the factors, given the weights under them. Returns the worst relative miss."""
        changes = []
        for place in self._order:
            shape, target, gaps = self._margins[place]
            cube = weights.reshape(shape)
            sums = np.einsum("ijk->j", cube)
            changes.append(
                change := target / sums if gaps is None else (target + gaps) / (sums + gaps)
            )
            self.factors[place] *= change
            cube *= change[:, None]
        worst = float(np.abs(np.concatenate(changes) - 1).max())
        return worst if worst == worst else math.inf


class _Rows:
    """A sweep passes over the rows once for each group."""

    def __init__(self, base: Floats, groups: Sequence[_Factors]) -> None:
        self._groups, self._weights = groups, base.copy()
        self._applied = [np.ones(group.fusion.cells) for group in groups]

    def sweep(self) -> float:
        return max(group.fit(self._sums(group)) for group in self._groups)

    def _sums(self, group: _Factors) -> Floats:
        """The cells' weights. The rows first catch up with the other groups' factors."""
        changes = []
        for place, other in enumerate(self._groups):
            table = other.table()
            change = np.where(table > 0, table / self._applied[place], 0.0)
            if other is group:
                own = change
            elif not np.array_equal(table, self._applied[place]):
                changes.append((change, other.fusion))
                self._applied[place] = table
        sums = np.zeros(len(own))
        for part in group.fusion.blocks():
            weights = self._weights[part]
            for change, fusion in changes:
                weights *= fusion.by_row(change, part)
            sums += group.fusion.block_sums(part, weights)
        return sums * own


class _Grid:
    """With two groups the rows collapse to a matrix, and a sweep is two products with it."""

    def __init__(self, cells: Any, groups: Sequence[_Factors]) -> None:
        self._groups, self._cells, self._transposed = groups, cells, cells.T

    def sweep(self) -> float:
        first, second = self._groups
        times = product if isinstance(self._cells, np.ndarray) else operator.matmul
        worst = first.fit(times(self._cells, second.table()) * first.table())
        return max(worst, second.fit(times(self._transposed, first.table()) * second.table()))


def _sweeper(base: Floats, groups: Sequence[_Factors], *, is_repeated: bool) -> _Rows | _Grid:
    if len(groups) != 2:
        return _Rows(base, groups)
    first, second = (group.fusion for group in groups)
    if first.cells * second.cells <= max(4 * len(base), 4096):
        return _Grid(first.crossed(second, base), groups)
    if not is_repeated:
        return _Rows(base, groups)
    # A sparse product is twice as quick as a pass, which repays the import only over many solves.
    from scipy.sparse import csr_array

    return _Grid(csr_array(first.sparse_cross(second, base), (first.cells, second.cells)), groups)


def raked(
    piece: Piece, near: Multipliers | None = None, base: Floats | None = None
) -> Solution | None:
    """The projection onto exact margins, unless the sweeps stall, as they do on a boundary."""
    base = piece.base if base is None else base
    targets = {index: margin.ends[0] for index, margin in piece.indexed(Margin)}
    shares = np.concatenate([*targets.values()])
    factors = (shares > 0).astype(float)
    ends = np.cumsum([len(each) for each in targets.values()])
    own = dict(zip(targets, np.split(factors, ends[:-1]), strict=True))
    groups = [
        _Factors(fusion, [targets[i] for i in fusion.members], [own[i] for i in fusion.members])
        for fusion in piece.fusions
    ]
    for index, slopes in (near or {}).items():
        if index in own and slopes.shape == own[index].shape:
            own[index] *= np.exp(np.clip(slopes, -_FARTHEST_START, _FARTHEST_START))
    with np.errstate(all="ignore"):
        goal = _GOAL if len(base) < _MANY_ROWS else _GOAL_ON_MANY_ROWS
        # The sweeper's table is freed at once, and the answer is written where it was in the cache.
        error = _swept(_sweeper(base, groups, is_repeated=near is not None), factors, shares, goal)
        if error is None:
            return None
        multipliers: Multipliers = {i: np.where(f > 0, np.log(f), 0.0) for i, f in own.items()}
    if base is piece.base and len(base) >= _MANY_ROWS and factors.all():
        tilted = Tilted.of(piece, multipliers)
        probs, multipliers = tilted.probs, tilted.multipliers
    else:
        probs = _weights(base, groups)
    # Mass this small may be on its way to 0, which only the Newton solver proves.
    tiny = 1e-7 / len(base)
    is_tiny = probs.min() < tiny and np.count_nonzero(probs < tiny) > np.count_nonzero(probs == 0)
    if is_tiny and _has_shrunk(probs, base):
        return None
    barred = {index: -1.0 * (each == 0) for index, each in own.items() if not each.all()}
    return Solution(probs, multipliers, (barred,) if barred else (), error=error)


def _has_shrunk(probs: Floats, base: Floats) -> bool:
    return len(base) < 1000 or bool(((probs > 0) & (probs < 1e-5 * base)).any())


def _swept(sweeper: _Rows | _Grid, factors: Floats, shares: Floats, goal: float) -> float | None:
    """Sweep until the margins hold. Returns the relative error of a weight.

    Anderson's acceleration extrapolates the logarithms of the factors from the last few sweeps.
    """
    live = shares > 0
    # Newton's method takes over cheaply, unless there are very many targets.
    patience = 6 if len(shares) < _MANY_TARGETS else 100
    misses: list[float] = []
    ends: list[Floats] = []
    moves: list[Floats] = []
    while True:
        start = np.log(factors[live])
        misses.append(miss := sweeper.sweep())
        ends.append(np.log(factors[live]))
        moves.append((ends[-1] - start) * np.sqrt(shares[live]))
        if not np.isfinite(moves[-1]).all() or not math.isfinite(miss):
            return None
        stalled = len(misses) > patience and miss > misses[-patience] / 4
        if miss <= goal or (miss < 1e-12 and len(misses) > 1 and miss > misses[-2]):
            return (4 + len(misses)) * 2 * miss + 64 * EPSILON * (1 + float(np.abs(ends[-1]).max()))
        if stalled:
            return None
        ends, moves = ends[-_MEMORY:], moves[-_MEMORY:]
        if len(moves) > 1 and miss < 0.3:
            mix = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-9)[0]
            jump = mix @ np.diff(ends, axis=0)
            factors[live] = np.exp(ends[-1] - jump / max(1.0, np.abs(jump).max()))


def _weights(base: Floats, groups: Sequence[_Factors]) -> Floats:
    probs, tables = np.empty(len(base)), [group.table() for group in groups]

    def fill(part: slice) -> None:
        weights = base[part]
        for group, table in zip(groups, tables, strict=True):
            weights = np.multiply(weights, group.fusion.by_row(table, part), out=probs[part])

    on_each(fill, groups[0].fusion.blocks())
    return probs
