"""Every place where a formula in one variable may vanish or change sign, for a batch of items.

A box is dropped only when interval bounds show that the formula keeps one sign on it. Where they
show it to be monotone, the interval Newton step X -> X & (m - f(m) / f'(X)) closes in on its one
zero. Any other box is cut, until rounding hides the sign at single points.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis import bounds
from blythdsl.analysis.bounds import CONTINUOUS, UNDEFINED, Bounds
from blythdsl.analysis.intervals import Boxes, CentredForm, enclose
from blythdsl.formula.arrays import as_numbers, evaluate_formula
from blythdsl.formula.build import substitute, var
from blythdsl.formula.nodes import Formula, walk
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.subdivision import (
    ORDINARY_SHARE,
    by_sign,
    is_divisible,
    is_narrow,
    pieces_for,
    points_within,
    simplest_between,
    subdivided,
)

# Four pieces a round pin down a jump to one float in about 35 rounds.
_MOST_ROUNDS = 60
# At the fringe of a stretch that rounding hides, a value is about as large as its error.
_FAINT = 2.0


@dataclass(frozen=True)
class Zeros:
    """Stretches from `low` to `high`, in order for each item. Between them, no sign changes.

    A stretch is a few floats wide at a simple zero, a jump or a pole. It is wider where rounding
    hides the sign, or the formula is 0 throughout. `before` and `after` are the signs on either
    side: 0 at an end of the range, and where the formula has no value. If they differ and the
    formula is `continuous` on the stretch, it has a zero there. An item is `capped` if the search
    met its limit; its stretches still hold all its zeros, but some are wide.
    """

    item: Indices
    low: Floats
    high: Floats
    before: Floats
    after: Floats
    continuous: Any
    capped: Any

    @property
    def at(self) -> Floats:
        """One place for each stretch: a written constant, if one fits."""
        return simplest_between(self.low, self.high)


class ZeroSearch:
    """Prepared once for a formula and its variable, and run on batches of the other variables."""

    def __init__(self, formula: Formula, x: Formula, cost: int = 1) -> None:
        """A box of a long formula has the `cost` of several, so fewer are tried in a round."""
        self.x, self._cost = x, cost
        moving = [node for node in walk(formula) if node.depends_on(x)]
        fixed = [arg for node in moving for arg in node.args] if moving else [formula]
        fixed = [node for node in fixed if node.variables and not node.depends_on(x)]
        self._fixed = {node: var(f"fixed {n}") for n, node in enumerate(dict.fromkeys(fixed))}
        self._form = CentredForm(substitute(formula, self._fixed), [x])

    def run(
        self,
        low: Any,
        high: Any,
        values: Mapping[str, Any] | None = None,
        most: int = 20_000,
        rounds: int = _MOST_ROUNDS,
    ) -> Zeros:
        """Between closed ends, which may be infinite, with at `most` so many boxes for an item."""
        fixed = [as_numbers(evaluate_formula(node, values or {})) for node in self._fixed]
        _, low, high, *fixed = np.broadcast_arrays(np.zeros(1), 1.0 * low, 1.0 * high, *fixed)
        names = (name.value for name in self._fixed.values())
        with np.errstate(all="ignore"):
            values = dict(zip(names, fixed, strict=True))
            search = _Search(self._form, self.x.value, values, self._cost)
            return search.run(low, high, most, rounds)


@dataclass(frozen=True)
class _Search:
    form: CentredForm
    name: str
    fixed: Mapping[str, Floats]
    cost: int

    def _boxes(self, item: Indices, low: Floats, high: Floats) -> Boxes:
        return {name: (a[item], a[item]) for name, a in self.fixed.items()} | {
            self.name: (low, high)
        }

    def _over(self, item: Indices, low: Floats, high: Floats) -> Bounds:
        return enclose(self.form.formula, self._boxes(item, low, high)).spread(low.shape)

    def run(self, start: Floats, stop: Floats, most: int, rounds: int) -> Zeros:
        item, low, high = by_sign(start, stop)
        settled = [(item[:0], low[:0], high[:0])]
        capped = np.zeros(len(start), bool)
        for turn in range(rounds + 1):
            over = np.bincount(item, minlength=len(start)) > (most if turn < rounds else 0)
            capped |= over
            settled.append((item[over[item]], low[over[item]], high[over[item]]))
            going = ~over[item]
            item, low, high = item[going], low[going], high[going]
            if not len(item):
                break
            done, (item, low, high) = self._refined(item, low, high)
            settled.append(done)
        stretches = self._merged(*(np.concatenate(part) for part in zip(*settled, strict=True)))
        return self._described(*stretches, start, stop, capped)

    def _refined(self, item: Indices, low: Floats, high: Floats) -> tuple[Any, Any]:
        """The boxes that are as small as they can be made, and those to look at next."""
        values, slopes = self.form.over(self._boxes(item, low, high))
        values, slope = (b.spread(low.shape) for b in (values, slopes.get(self.name, values)))
        kept = (values.sign == 0) & (values.regularity > UNDEFINED)
        monotone = (values.regularity >= CONTINUOUS) & (slope.sign != 0) & bool(slopes)
        monotone = (monotone & is_narrow(low, high))[kept]
        item, low, high, flat = item[kept], low[kept], high[kept], values.is_zero[kept]

        points = points_within(low, high, (ORDINARY_SHARE, 0.0, 1.0))
        at_points = self._over(item, points, points)
        hidden = ((at_points.sign == 0) & (at_points.regularity > UNDEFINED)).all(axis=0)
        step = bounds.divide(
            Bounds(at_points.low[0], at_points.high[0]), Bounds(slope.low[kept], slope.high[kept])
        )
        newton = bounds.add(Bounds.at(points[0]), -step)
        width = high - low
        low = np.where(monotone, np.maximum(low, newton.low), low)
        high = np.where(monotone, np.minimum(high, newton.high), high)

        shrunk = monotone & (high - low < 0.6 * width)
        done = (low <= high) & ~shrunk & (flat | hidden | ~is_divisible(low, high))
        again, cut = (low <= high) & shrunk, (low <= high) & ~shrunk & ~done
        pieces = pieces_for(cut.sum() * self.cost)
        parent, lows, highs = subdivided(low[cut], high[cut], pieces)
        following = np.r_[item[again], item[cut][parent]], np.r_[low[again], lows]
        return (item[done], low[done], high[done]), (*following, np.r_[high[again], highs])

    def _merged(self, item: Indices, low: Floats, high: Floats) -> tuple[Indices, Floats, Floats]:
        """Boxes are one stretch if they touch, or if the sign between them only just shows."""
        order = np.lexsort((high, low, item))
        item, low, high = item[order], low[order], high[order]
        if len(item) < 2:
            return item, low, high
        start, stop = high[:-1], low[1:]
        middle = start / 2 + stop / 2
        between = self._over(item[1:], middle, middle)
        size = np.minimum(abs(between.low), abs(between.high))
        faint = is_narrow(start, stop) & (size <= _FAINT * (between.high - between.low))
        touching = ~(stop - start > 4 * abs(np.spacing(stop)))
        firsts = np.flatnonzero(np.r_[True, (item[1:] != item[:-1]) | ~(touching | faint)])
        return item[firsts], low[firsts], np.maximum.reduceat(high, firsts)

    def _described(
        self, item: Indices, low: Floats, high: Floats, start: Floats, stop: Floats, capped: Any
    ) -> Zeros:
        first = np.diff(item, prepend=-1) != 0
        last = np.diff(item, append=-1) != 0
        previous = np.where(first, start[item], np.roll(high, 1))
        following = np.where(last, stop[item], np.roll(low, -1))
        before = self._sign_beside(item, low, previous)
        after = self._sign_beside(item, high, following)
        continuous = self._over(item, low, high).regularity >= CONTINUOUS
        return Zeros(item, low, high, before, after, continuous, capped)

    def _sign_beside(self, item: Indices, edge: Floats, limit: Floats) -> Floats:
        """The sign on the way from an edge to a limit, at the nearest point that shows one."""
        span = np.clip(limit - edge, -1e100, 1e100)
        unit = np.minimum(abs(span), np.maximum(abs(edge), 1e-100)) * np.sign(span)
        shares = np.array([1e-12, 1e-6, 1e-2, ORDINARY_SHARE])[:, None]
        points = np.vstack([edge + shares * unit, edge + shares * span])
        found = self._over(item, points, points)
        signs = np.where((span != 0) & (found.regularity > UNDEFINED), found.sign, 0.0)
        nearest: Floats = signs[(signs != 0).argmax(axis=0), np.arange(len(item))]
        return nearest
