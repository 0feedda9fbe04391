"""Raking, or iterative proportional fitting: exact margins, met in turn on integer codes.

The projection is the base times one factor for each of a row's labels: see `dual`, where a slope
is a factor's logarithm. With the other factors held, the dual is least when each label's factor is
multiplied by its target over its present share. So a sweep is coordinate descent on the dual. It
converges linearly if some member keeps every row, and ever more slowly otherwise. A stall
therefore hands the problem to Newton's method, which can prove that rows are 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import Fusion, Margin, Piece, Solution

_MEMORY = 8
_MANY_TARGETS = 1000
# The relative miss at which sweeps end: rounding, or on many rows what the verifier allows. That
# miss is from before the last sweep, which lowers it further.
_GOAL, _GOAL_ON_MANY_ROWS = 1e-14, 1.5e-10


class _Factors:
    """The factors of fused margins. Fitting them to the cells' weights touches no row."""

    def __init__(
        self, fusion: Fusion, targets: Sequence[Floats], factors: Sequence[Floats]
    ) -> None:
        self.fusion, self.targets, self.factors = fusion, targets, factors

    def table(self) -> Floats:
        table = self.factors[-1]
        for factor in self.factors[-2::-1]:
            table = np.multiply.outer(factor, table).ravel()
        return table.copy()

    def fit(self, weights: Floats) -> float:
        """Rescale the factors, given the weights under them. Returns the worst relative miss."""
        worst = 0.0
        for place in [*range(len(self.targets)), *range(len(self.targets) - 2, -1, -1)]:
            target = self.targets[place]
            cube = weights.reshape(math.prod(self.fusion.sizes[:place]), len(target), -1)
            change = np.where(target > 0, target / np.einsum("ijk->j", cube), 1)
            worst = max(worst, float(np.abs(change - 1).max()))
            self.factors[place][:] *= change
            cube *= change[:, None]
        return worst if np.isfinite(weights).all() else math.inf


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

    def __init__(self, base: Floats, groups: Sequence[_Factors]) -> None:
        self._groups = first, second = groups
        self._cells = first.fusion.crossed(second.fusion, base)

    def sweep(self) -> float:
        first, second = self._groups
        worst = first.fit(self._cells @ second.table() * first.table())
        return max(worst, second.fit(first.table() @ self._cells * second.table()))


def raked(piece: Piece) -> Solution | None:
    """The projection onto exact margins, unless the sweeps stall, as they do on a boundary."""
    base = piece.base
    targets = {index: np.array(margin.low, float) for index, margin in piece.indexed(Margin)}
    shares = np.concatenate([*targets.values()])
    factors = (shares > 0).astype(float)
    ends = np.cumsum([len(each) for each in targets.values()])
    own = dict(zip(targets, np.split(factors, ends[:-1]), strict=True))
    groups = [
        _Factors(fusion, [targets[i] for i in fusion.members], [own[i] for i in fusion.members])
        for fusion in piece.fusions
    ]
    cells = math.prod(fusion.cells for fusion in piece.fusions)
    sweeper = (_Grid if len(groups) == 2 and cells <= max(4 * len(base), 4096) else _Rows)(
        base, groups
    )
    with np.errstate(all="ignore"):
        goal = _GOAL if len(base) < 100_000 else _GOAL_ON_MANY_ROWS
        error = _swept(sweeper, factors, shares, goal)
        if error is None:
            return None
        multipliers = {index: np.where(each > 0, np.log(each), 0.0) for index, each in own.items()}
    probs = _weights(base, groups)
    # Mass this small may be on its way to 0, which only the Newton solver proves.
    tiny = 1e-7 / len(base)
    if probs.min() < tiny and ((probs > 0) & (probs < tiny)).any() and _has_shrunk(probs, base):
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
    for part in groups[0].fusion.blocks():
        weights = base[part]
        for group, table in zip(groups, tables, strict=True):
            weights = np.multiply(weights, group.fusion.by_row(table, part), out=probs[part])
    return probs
