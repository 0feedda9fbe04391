"""The one list of a formula's kinks, jumps and equality sets, and their places along a variable."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.solving import calls_in, separated, solutions
from blythdsl.analysis.zeros import ZeroSearch
from blythdsl.formula.arrays import as_numbers, evaluate_formula
from blythdsl.formula.build import apply, var
from blythdsl.formula.nodes import COMPARISONS, ZERO, Formula, walk
from blythdsl.numerics.arrays import Floats, Indices

# The pairs of a longer `min` or `max` are too many: each argument then meets the whole.
_MOST_PAIRED = 12
_LEVEL = var("a level")
# A stretch of zeros that is narrower than this, for its size, is one place and its rounding.
_ONE_PLACE = 1e-9


class Change(Enum):
    """What may happen to a formula where a switch's gap is 0."""

    KINK = auto()
    JUMP = auto()
    EQUALITY = auto()
    """It has a value of its own there, as with `p == q`, and the same on both sides."""
    STAIRS = auto()
    """It jumps wherever the gap is a whole number."""


@dataclass(frozen=True)
class Switch:
    """A formula may change where this `gap` is 0, or for stairs a whole number."""

    gap: Formula
    change: Change

    @property
    def signal(self) -> Formula:
        """What is 0 at each of its places."""
        return apply("sin", math.pi * self.gap) if self.change is Change.STAIRS else self.gap

    @staticmethod
    def of(node: Formula, along: Formula | None = None) -> Iterator[Switch]:
        """Those of the node's own operation."""
        for switch in _switches(node, along):
            if switch.gap.depends_on(along) if along else switch.gap.variables:
                yield switch

    @staticmethod
    def all_in(*formulas: Formula, along: Formula | None = None) -> list[Switch]:
        """All of them, inner ones first; or those that move `along` one variable."""
        found = (switch for node in walk(*formulas) for switch in Switch.of(node, along))
        return list(dict.fromkeys(found))


def _switches(node: Formula, along: Formula | None) -> Iterator[Switch]:
    op, args = node.op, node.args
    if op in ("abs", "sign", "floor", "ceil"):
        yield Switch(args[0], {"abs": Change.KINK, "sign": Change.JUMP}.get(op, Change.STAIRS))
    elif op in ("if", "not") and not args[0].is_condition:
        yield Switch(args[0], Change.EQUALITY)
    elif op in COMPARISONS and not any(map(_may_be_text, args)):
        yield Switch(args[0] - args[1], Change.JUMP if op in ("lt", "le") else Change.EQUALITY)
    elif op in ("min", "max"):
        if along and len(args) > _MOST_PAIRED:
            moving, still = separated(node, along)
            args = (*([apply(op, *still)] if still else []), *moving)
        if len(args) <= _MOST_PAIRED:
            yield from (Switch(a - b, Change.KINK) for a, b in itertools.combinations(args, 2))
        else:
            yield from (Switch(arg - node, Change.KINK) for arg in args)


def _may_be_text(node: Formula) -> bool:
    if node.op == "if":
        return any(map(_may_be_text, node.args[1:]))
    return node.is_constant and isinstance(node.value, str)


@dataclass(frozen=True)
class Places:
    """Each place's item, in order. A switch turns within `error` of a place; some are spurious.

    An item is `complete` if these are all of its places: no limit was met, and no switch holds a
    function without a formula.
    """

    item: Indices
    at: Floats
    error: Floats
    complete: Any


class SwitchSearch:
    """The places of some switches along one variable: in closed form, or by interval bounds."""

    def __init__(self, listed: Sequence[Switch], x: Formula) -> None:
        self.x = x
        self._levels = [_Levels(switch, x) for switch in listed if switch.gap.depends_on(x)]

    @property
    def hidden(self) -> bool:
        """Whether a function without a formula keeps some places from being found."""
        return any(each.hidden for each in self._levels)

    def run(
        self, low: Any, high: Any, values: Mapping[str, Any] | None = None, most: int = 100_000
    ) -> Places:
        """Between closed ends, for a batch of the other variables; `most` limits one staircase."""
        values = values or {}
        _, low, high, *columns = np.broadcast_arrays(
            np.zeros(1), 1.0 * low, 1.0 * high, *values.values()
        )
        rows = dict(zip(values, columns, strict=True))
        nothing = Places(np.zeros(0, np.intp), low[:0], low[:0], np.ones(len(low), bool))
        with np.errstate(all="ignore"):
            parts = [nothing, *(each.places(low, high, rows, most) for each in self._levels)]
        item, at, error = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("item", "at", "error")
        )
        order = np.lexsort((error, at, item))
        fresh = np.r_[True, (np.diff(item[order]) != 0) | (np.diff(at[order]) != 0)]
        kept = order[fresh[: len(order)]]
        return Places(item[kept], at[kept], error[kept], np.all([p.complete for p in parts], 0))


def _divisors(gap: Formula, x: Formula) -> list[Formula]:
    powers = (node.args for node in walk(gap) if node.op == "pow" and node.args[1].is_constant)
    odd = (base for base, exponent in powers if exponent.value < 0 and exponent.value % 2 == 1)
    return [base for base in odd if base.depends_on(x)]


class _Levels:
    """Where one gap takes the value 0, or for a staircase each whole value."""

    def __init__(self, switch: Switch, x: Formula) -> None:
        self.gap, self.x, self.stairs = switch.gap, x, switch.change is Change.STAIRS
        level = _LEVEL if self.stairs else ZERO
        self.solved = solutions(self.gap, x, level)
        if self.solved is not None and switch.change is Change.JUMP:
            # A gap also changes sign at a pole.
            poles = [solutions(divisor, x) for divisor in _divisors(self.gap, x)]
            places = [place for each in poles for place in each or ()]
            self.solved = None if None in poles else self.solved + places
        self.search = ZeroSearch(self.gap - level, x) if self.solved is None else None
        self.hidden = bool(calls_in(self.gap, along=x)) and (self.solved is None or self.stairs)

    def places(self, low: Floats, high: Floats, values: Mapping[str, Any], most: int) -> Places:
        item, complete = np.arange(len(low)), np.full(len(low), not self.hidden)
        if self.hidden:
            return Places(item[:0], low[:0], low[:0], complete)
        if self.stairs:
            item, levels, complete = self._steps(low, high, values, most)
            values = {name: column[item] for name, column in values.items()}
            values[_LEVEL.value], low, high = levels, low[item], high[item]
        if not len(item):
            return Places(item, low, low, complete)
        if self.search is None:
            table = [as_numbers(evaluate_formula(place, values)) for place in self.solved or ()]
            at = np.array(np.broadcast_arrays(low, *table))[1:]
            row, column = np.nonzero((at >= low) & (at <= high) & np.isfinite(at))
            at = at[row, column] + 0.0
            return Places(item[column], at, 4 * abs(np.spacing(at)), complete)
        found = self.search.run(low, high, values)
        complete[item[found.capped]] = False
        width = found.high - found.low
        point = width <= _ONE_PLACE * abs(found.at)
        at = np.r_[found.at, found.low[~point], found.high[~point]]
        error = np.r_[np.where(point, width, 0.0), np.zeros(2 * (~point).sum())]
        column = np.r_[found.item, found.item[~point], found.item[~point]]
        finite = np.isfinite(at)
        return Places(item[column[finite]], at[finite], error[finite], complete)

    def _steps(
        self, low: Floats, high: Floats, values: Mapping[str, Any], most: int
    ) -> tuple[Indices, Floats, Any]:
        """Each whole value that the gap may take, with its item."""
        numbers = {name: (c, c) for name, c in values.items() if c.dtype.kind not in "OUT"}
        reach = enclose(self.gap, numbers | {self.x.value: (low, high)})
        first, last, _ = np.broadcast_arrays(np.ceil(reach.low), np.floor(reach.high), low)
        complete = last - first < most
        counts = np.where(complete, last - first + 1, 0).astype(np.intp)
        item = np.repeat(np.arange(len(low)), counts)
        return item, first[item] + np.arange(len(item)) - (counts.cumsum() - counts)[item], complete
