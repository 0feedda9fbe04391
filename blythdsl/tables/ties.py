"""A cell means the decimal that was written, so 0.1 + 0.2 on a row is 0.3.

The rounding bounds are those of `formula/ties.py`. They cost some twenty passes, so a cruder bound
for the whole table first picks out the rows that lie near a jump.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import Formula, walk
from blythdsl.formula.arrays import WHOLE_IN_A_FLOAT, node_inputs
from blythdsl.formula.operations import ERRORS, ROUNDING
from blythdsl.formula.program import Program
from blythdsl.formula.ties import is_tied, nearest_jump
from blythdsl.objects.numbers import Floats
from blythdsl.tables.codes import SUM_BLOCK, blocks
from blythdsl.tables.columns import TENS

Cells = Mapping[Formula, NDArray[Any]]

# A decimal is rounded once, and a stored quotient again. Decimals of 15 digits stay apart.
_CELL_BLUR = 2 * ROUNDING
# A decimal is short if it ends this many digits above the rounding bound.
_SPARE_DIGITS = 3
_PASSING_ON = ("abs", "min", "max", "if")


def _passes_on(node: Formula) -> bool:
    return node.op in _PASSING_ON or (node.op == "opaque" and node.value.selects)


def rounded_nodes(formula: Formula) -> set[Formula]:
    """The parts of a formula whose values are neither cells nor exact."""
    rounded = set()
    for node in walk(formula):
        if _passes_on(node):
            rounds = any(arg in rounded for arg in node.args)
        elif isinstance(value := node.value, Fraction):
            rounds = 10**22 % value.denominator != 0
        else:
            rounds = node.op in ERRORS or (isinstance(value, float) and value % 1 > 0)
        if rounds:
            rounded.add(node)
    return rounded


class Rounding:
    """The rounding of some formulas on the rows. `leaves` are the parts that count as cells."""

    def __init__(self, sides: Sequence[Formula], rounded: set[Formula]) -> None:
        self._sides, self._rounded = sides, rounded
        seen: set[Formula] = set()
        leaves: dict[Formula, None] = {}
        waiting = list(sides)
        while waiting:
            node = waiting.pop()
            if node not in rounded or node.is_constant:
                leaves[node] = None
            elif node not in seen:
                seen.add(node)
                waiting += node_inputs(node)
        self.leaves = list(leaves)

    @cached_property
    def _program(self) -> Program:
        leaves = set(self.leaves)
        return Program(self._sides, leaves.__contains__, ties=True)

    def _run(self, cells: Cells, rows: Any) -> tuple[list[Any], Floats]:
        """The sides on some rows, and their bounds added; these hold for this order of steps."""
        trace = self._program.run({leaf: _at(cells[leaf], rows) for leaf in self._program.inputs})
        return self._program.values(trace), np.asarray(sum(self._program.blurs(trace, _CELL_BLUR)))

    def _crude_bound(self, cells: Cells) -> float:
        """No row of a polynomial in cells and their reciprocals is off by more than a few roundings
        of its terms' sizes for each operand."""
        sizes = {leaf: _greatest_size(cells[leaf]) for leaf in self.leaves}
        operands = 1.0
        for node in walk(*self._sides):
            if node in sizes or node not in self._rounded:
                continue
            parts = [sizes.get(arg, math.inf) for arg in node.args]
            operands += len(parts) + 1
            if node.op in ("add", "mul") or _passes_on(node):
                sizes[node] = math.prod(parts) if node.op == "mul" else sum(parts)
            elif node.op == "pow" and isinstance(power := node.args[1].value, Fraction):
                base, operands = node.args[0], operands * max(1, abs(float(power)))
                if base in cells and power < 0:
                    sizes[node] = np.fmin.reduce(np.abs(cells[base], dtype=float), None) ** float(
                        power
                    )
                elif power >= 1:
                    sizes[node] = np.float64(parts[0]) ** float(power)
        size = sum(sizes.get(side, math.inf) for side in self._sides)
        return 4 * _CELL_BLUR * operands * size if size < math.inf else math.inf

    def snapped(self, op: str, args: Sequence[NDArray[Any]], cells: Cells) -> list[Any]:
        """The arguments of a step that jumps, moved onto the jump where they are tied with it."""
        if all(a.dtype.kind in "biu" for a in args) or not any(a.ndim and a.size for a in args):
            return list(args)
        if not args[0].ndim:
            return self.snapped(op, args[::-1], cells)[::-1]
        value, jump = np.broadcast_arrays(args[0].astype(float, copy=False), nearest_jump(op, args))
        reach, near = self._crude_bound(cells), np.empty(len(value), bool)
        for block in blocks(len(value)):
            gaps = np.abs(value[block] - jump[block])
            near[block] = (gaps <= reach) & (gaps > 0)
        rows = np.flatnonzero(near)
        moved = value.copy() if len(rows) else value
        for block in blocks(len(rows), SUM_BLOCK):
            part = rows[block]
            sides, bounds = self._run(cells, part)
            close = is_tied(sides[0], nearest_jump(op, sides), bounds)
            tied = part[np.broadcast_to(close, len(part))]
            moved[tied] = jump[tied]
        return [moved, *args[1:]]

    def decimals(self, values: NDArray[Any], cells: Cells) -> NDArray[Any]:
        """The values of the one formula, each moved to a short decimal that it is tied with."""
        if values.dtype.kind != "f" or not values.ndim:
            return values
        moved = values.copy()
        for block in blocks(len(values), SUM_BLOCK):
            if (values[block] == np.rint(values[block])).all():
                continue
            (part,), bounds = self._run(cells, block)
            places = np.nan_to_num(-np.log10(bounds) - _SPARE_DIGITS)
            ten = TENS[places.clip(0, len(TENS) - 1).astype(np.intp)]
            short = np.rint(part * ten) / ten + 0.0
            np.copyto(moved[block], short, where=is_tied(part, short, bounds) & (places >= 0))
        return moved


def _at(cells: NDArray[Any], rows: Any) -> Floats:
    return (cells[rows] if cells.size > 1 else cells).astype(float, copy=False)


def _greatest_size(cells: NDArray[Any]) -> float:
    if not cells.size:
        return 0.0
    return max(abs(float(end.reduce(cells, axis=None))) for end in (np.fmin, np.fmax))


def of_long_integers(node: Formula, args: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """A sum, product or comparison of whole numbers that floats would round, such as ids."""
    fold = _ON_INTEGERS.get(node.op)
    if fold is None or tuple(node_inputs(node)) != node.args:
        return None
    if not any(a.dtype.kind in "iu" and _greatest_size(a) >= WHOLE_IN_A_FLOAT for a in args):
        return None
    sizes = [_greatest_size(arg) for arg in args]
    size = math.prod(sizes) if node.op == "mul" else sum(sizes) if node.op == "add" else max(sizes)
    exact = [w.value if w.is_constant else a for w, a in zip(node.args, args, strict=True)]
    if not size < 2.0**63 or any(np.any(each % 1 != 0) for each in exact):
        return None
    return np.asarray(reduce(fold, (np.asarray(each).astype(np.int64) for each in exact)))


_ON_INTEGERS: dict[str, Any] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
}
