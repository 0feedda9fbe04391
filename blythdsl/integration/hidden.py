"""Showing by interval bounds that nothing hides between the nodes of a finished quadrature.

Nodes are a sample: a panel that looks negligible may hold the main mode, and one that looks smooth
a narrow window. So each panel must be cleared, by its curvature or else by a branch and bound.
A point that this finds becomes a panel edge, and the integral is done again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from blythdsl.analysis.intervals import Boxes, CentredForm, enclose, has_bounds
from blythdsl.analysis.magnitudes import SumOfLogs
from blythdsl.analysis.steepness import (
    has_one_mode,
    is_steep,
    steep_logs,
    turning_points,
    unsolved_bumps,
    without_cancelled_squares,
)
from blythdsl.formula import ZERO, Formula, transform, var, walk
from blythdsl.formula.program import Program
from blythdsl.formula.scaling import Scaling, log_terms
from blythdsl.integration.cuts import MOST_CENTRES
from blythdsl.integration.ends import Ledger
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.outward import Pair
from blythdsl.numerics.panels import NODES, Panels, Runs
from blythdsl.numerics.quadrature import Totals
from blythdsl.numerics.subdivision import by_sign, pieces_for, points_within, subdivided
from blythdsl.objects.integrals import Status

# The quadrature itself follows a peak that stands less than e^3 above the highest node.
_PROMINENT = 3.0
# A switch's sign may differ this near to an edge, in panel widths, since the edge is its root.
_AT_THE_EDGE = 1e-6
# An edge this near to 0, in panel widths, is 0 itself and no rounded root.
_AT_ZERO = 1e-30
# Features narrower than this share of their distance from 0 are the slivers of `cuts`.
FINEST = 1e-13
# Squares of numbers up to this size do not overflow.
FAR = 1e150
_PIECES = 4
# So many like terms of a likelihood make a box about as dear as one more.
_ROWS_A_BOX = 8
# On fewer, the length of a second derivative's formula costs more than the boxes that it saves.
_MANY_PANELS = 100
_EARLY, _MOST_ROUNDS = 2, 40
_BOXES_EACH, _BOXES_IN_ALL, _LESS_IF_SHOWN = 2000, 200_000, 10


class Missed(NamedTuple):
    """Points that the nodes missed, with their items; and the items that could not be cleared.

    An item is only `searched` if terms that cancel defeated its bounds, but each of them is
    monotone between the cuts.
    """

    item: Indices
    places: Floats
    uncleared: Indices
    searched: Indices

    @classmethod
    def joined(cls, parts: Sequence[Missed]) -> Missed:
        none = np.zeros(0, np.intp)
        return cls(*map(np.concatenate, zip((none, np.zeros(0), none, none), *parts, strict=True)))


Check: TypeAlias = Callable[[Batch, Totals, Ledger], Missed]


class HiddenFeatures:
    """The checks for one integrand: on its logarithm, and on switches with no closed form."""

    def __init__(
        self,
        x: Formula,
        weight: Formula,
        factors: Sequence[Formula],
        switches: Sequence[Formula],
    ) -> None:
        self.x = x
        own = steep_logs(weight, x)
        steep = [steep_logs(f, x) if is_steep(f, x, simple_poles=False) else () for f in factors]
        self._logs = [
            _Logarithm(x, (*own, *more), [j for j, each in enumerate(steep) if each == more])
            for more in dict.fromkeys(steep)
            if not has_one_mode((*own, *more), x)
        ]
        # A bump that is low beside the rest of its sum is still high beside its own flanks.
        self._logs += [_Logarithm(x, part, None) for part in unsolved_bumps([weight, *factors], x)]
        self._switches = [_Switch(x, gap) for gap in switches if has_bounds(gap, x)]
        self._ungated = _Logarithm(x, log_terms(weight)[0], None) if self._switches else None

    def __bool__(self) -> bool:
        return bool(self._logs or self._switches)

    def missed(self, batch: Batch, seen: Totals, ledger: Ledger) -> Missed:
        panels, wanted = seen.panels, ledger.verdicts.status == Status.FINITE
        nodes = _Nodes.of(batch, panels)
        outermost = _outermost(nodes, ledger.tails)
        summed = isinstance(panels, Runs) & (panels.width <= NODES)
        found = []
        for logarithm in self._logs:
            if logarithm.factors is None:
                live = wanted.any(axis=0)[panels.item] & (seen.headroom <= 0)
            else:
                live = wanted[logarithm.factors].any(axis=0)[panels.item]
            beyond = outermost & (logarithm.factors is not None)
            chosen = np.flatnonzero(live & (seen.headroom < np.inf) & (~summed | beyond.any(0)))
            if len(chosen):
                found.append(
                    logarithm.missed(nodes[chosen], beyond[:, chosen], seen.headroom[chosen])
                )
        if self._ungated:
            telling = ~(self._ungated.most_mass(nodes) < seen.least_mass) | (seen.headroom <= 0)
            chosen = np.flatnonzero(wanted.any(axis=0)[panels.item] & ~summed & telling)
            found += [switch.missed(nodes[chosen]) for switch in self._switches if len(chosen)]
        return Missed.joined(found)


@dataclass(frozen=True)
class _Nodes:
    """The nodes of some panels, with a row for each node, and the batch's values by panel."""

    count: int
    item: Indices
    places: Floats
    batch: Batch
    whole: bool

    @classmethod
    def of(cls, batch: Batch, panels: Panels) -> _Nodes:
        anchor, offset, _ = panels.places(panels.steps())
        whole = isinstance(panels, Runs)
        return cls(batch.count, panels.item, anchor + offset, batch[panels.item], whole)

    def __getitem__(self, chosen: Indices) -> _Nodes:
        places = self.places[:, chosen]
        return _Nodes(self.count, self.item[chosen], places, self.batch[chosen], self.whole)

    @property
    def ends(self) -> Pair:
        return self.places[[0, -1]].min(axis=0), self.places[[0, -1]].max(axis=0)


def _outermost(nodes: _Nodes, tails: Any) -> Any:
    """Whether each panel is the last before a lower tail, and before an upper one."""
    low, high = nodes.ends
    first, last = np.full(nodes.count, np.inf), np.full(nodes.count, -np.inf)
    np.minimum.at(first, nodes.item, low)
    np.maximum.at(last, nodes.item, high)
    return np.array([low == first[nodes.item], high == last[nodes.item]]) & tails[:, nodes.item]


class _Curve:
    """Formulas in x, with their parts that do not move computed once for each panel."""

    def __init__(self, x: Formula, formulas: Sequence[Formula]) -> None:
        self.x, formulas = x, without_cancelled_squares(formulas, x)
        inner = (arg for node in walk(*formulas) if node.depends_on(x) for arg in node.args)
        fixed = dict.fromkeys(n for n in inner if not (n.depends_on(x) or n.is_constant))
        names = {node: var(f"fixed {n}") for n, node in enumerate(fixed)}
        self._names, self._fixed = list(names.values()), Program(list(names), ties=True)
        self.formulas = transform(formulas, replacing=names) if names else formulas

    def fixed(self, nodes: _Nodes) -> dict[Formula, Any]:
        columns = self._fixed.values(self._fixed.run(nodes.batch.values))
        return {
            name: np.broadcast_to(column, len(nodes.item))
            for name, column in zip(self._names, columns, strict=True)
        }

    def at(self, program: Program, fixed: dict[Formula, Any], panel: Any, places: Floats) -> Floats:
        values = {name: column[panel] for name, column in fixed.items()} | {self.x: places}
        return np.broadcast_to(program.values(program.run(values))[0], places.shape)

    def boxes(self, fixed: dict[Formula, Any], panel: Indices, low: Floats, high: Floats) -> Boxes:
        numbers = {n.value: c[panel] for n, c in fixed.items() if c.dtype.kind not in "OUT"}
        return {name: (c, c) for name, c in numbers.items()} | {self.x.value: (low, high)}


class _Logarithm(_Curve):
    """The steep part of the integrand of some `factors`; or with none, one term of a sum."""

    def __init__(self, x: Formula, terms: Sequence[Formula], factors: list[int] | None) -> None:
        super().__init__(x, terms)
        self.factors = factors
        turns = turning_points(terms, x)
        self._shown = turns is not None and len(turns) < MOST_CENTRES
        self._cleared = b""

    @cached_property
    def _compiled(self) -> tuple[Program, SumOfLogs]:
        total = Formula("add_logs", (*map(Scaling().plain, self.formulas), ZERO))
        return Program([total]), SumOfLogs(self.formulas, [self.x])

    def most_mass(self, nodes: _Nodes) -> Any:
        """Above the log of each panel's integral."""
        low, high = nodes.ends
        boxes = self.boxes(self.fixed(nodes), np.arange(len(low)), low, high)
        return self._compiled[1].over(boxes)[1] + np.log(high - low + nodes.whole)

    def _most_rise(self, nodes: _Nodes, fixed: dict[Formula, Any]) -> Floats:
        """How far above its highest node each panel can rise, as its curvature allows."""
        boxes = self.boxes(fixed, np.arange(len(nodes.item)), *nodes.ends)
        gap = abs(np.diff(nodes.places, axis=0)).max(axis=0)
        rise: Floats = -self._compiled[1].least_curvature(boxes) * gap**2 / 8
        return rise

    def missed(self, nodes: _Nodes, beyond: Any, headroom: Floats) -> Missed:
        """`beyond` marks the panels that also stand for a lower and for an upper tail."""
        # A search over a parameter that these terms lack asks about the same panels at each step.
        margins = np.maximum(headroom, _PROMINENT)
        asked = b"" if self._names else np.vstack([nodes.places, beyond, margins]).tobytes()
        if asked and asked == self._cleared:
            return Missed.joined([])
        program, bounds = self._compiled
        fixed = self.fixed(nodes)
        cost = 1 + bounds.rows // _ROWS_A_BOX
        if cost * len(margins) >= _MANY_PANELS:
            left = np.flatnonzero(~(self._most_rise(nodes, fixed) <= margins) | beyond.any(axis=0))
            nodes, beyond, margins = nodes[left], beyond[:, left], margins[left]
            fixed = {name: column[left] for name, column in fixed.items()}
        height = partial(self.at, program, fixed)
        heights = height(slice(None), nodes.places)
        highest = np.fmax.reduce(heights, axis=0)
        levels = highest + margins + 1e-13 * abs(highest)
        # What grows without end is held down by the rest, and has no peak to find.
        far = height(slice(None), np.broadcast_to([[-FAR], [FAR]], beyond.shape))
        low, high = np.where(beyond & ~(far > levels), [[-FAR], [FAR]], nodes.ends)

        def ceiling(panel: Indices, low: Floats, high: Floats, quick: bool) -> Any:
            return bounds.over(self.boxes(fixed, panel, low, high), quick=quick)[1]

        def sure_height(panel: Indices, places: Floats) -> Floats:
            found = height(panel, places).copy()
            # Terms that cancel can leave a rounding error that looks like a peak.
            if len(above := np.flatnonzero(found > levels[panel])):
                at = places[above]
                floor = bounds.over(self.boxes(fixed, panel[above], at, at), quick=True)[0]
                found[above] = np.where(floor > -np.inf, floor, found[above])
            return found

        found = _above(nodes, low, high, levels, sure_height, ceiling, self._shown, cost)
        self._cleared = b"" if any(map(len, found)) else asked
        return found


class _Switch(_Curve):
    """A formula whose change of sign is a jump or a kink."""

    def __init__(self, x: Formula, gap: Formula) -> None:
        super().__init__(x, [gap])
        self._form = CentredForm(self.formulas[0], [x])
        self._program = Program([Scaling().plain(self.formulas[0])])

    def missed(self, nodes: _Nodes) -> Missed:
        fixed = self.fixed(nodes)
        low, high = nodes.ends
        if not nodes.whole:
            low, high = low + _margin(low, high - low), high - _margin(high, high - low)
        # The quadrature has judged a panel in which its own nodes see the sign change.
        seen = nodes.places
        if not nodes.whole:
            is_at_zero = np.minimum(abs(low), abs(high)) < high - low
            seen = np.where(is_at_zero, seen.clip(seen[1], seen[-2]), seen.clip(low, high))
        signs = np.sign(self.at(self._program, fixed, slice(None), seen))
        side = np.where((signs == signs[0]).all(axis=0), signs[0], 0.0)
        levels = np.where(side != 0, 0.0, np.inf)

        def bounds(panel: Indices, low: Floats, high: Floats, quick: bool) -> Any:
            boxes = self.boxes(fixed, panel, low, high)
            found = enclose(self._form.formula, boxes) if quick else self._form.over(boxes)[0]
            positive = side[panel] > 0
            return np.where(positive, (-found.high, -found.low), (found.low, found.high))

        return _above(
            nodes,
            low,
            high,
            levels,
            lambda panel, places: bounds(panel, places, places, quick=True)[0],
            lambda panel, low, high, quick: bounds(panel, low, high, quick)[1],
            shown=False,
        )


def _margin(edge: Floats, width: Floats) -> Floats:
    """Beside 0 a window may be far narrower than its panel, as it is under a logarithm."""
    rounding = np.where(abs(edge) > _AT_ZERO * width, FINEST * width, 0.0)
    return np.maximum(_AT_THE_EDGE * np.minimum(width, abs(edge)), rounding)


Height: TypeAlias = Callable[[Indices, Floats], Floats]
Ceiling: TypeAlias = Callable[[Indices, Floats, Floats, bool], Any]


def _above(
    nodes: _Nodes,
    low: Floats,
    high: Floats,
    levels: Floats,
    height: Height,
    ceiling: Ceiling,
    shown: bool,
    cost: int = 1,
) -> Missed:
    """For each panel, the highest point that a function has above that panel's level.

    Its features are `shown` if they are all among the cuts. A box takes as long to bound as
    `cost` boxes of a short formula.
    """
    best, levels = np.full(len(levels), np.nan), levels.copy()
    panel = np.flatnonzero(np.isfinite(levels) & (low < high))
    if len(panel):
        panel = panel[ceiling(panel, low[panel], high[panel], True) > levels[panel]]
    parent, low, high = by_sign(low[panel], high[panel], nodes.whole)
    panel, stuck = panel[parent], np.zeros(nodes.count, bool)
    most = max(_BOXES_EACH, _BOXES_IN_ALL // nodes.count) // (_LESS_IF_SHOWN if shown else 1)
    first, last = nodes.ends
    for turn in range(_MOST_ROUNDS + 1):
        item = nodes.item[panel]
        crowded = np.bincount(item, minlength=nodes.count) > most * (turn < _MOST_ROUNDS)
        going = ~crowded[item]
        # Past the last panel, monotone terms are left to the series that took over there.
        counts = (low < last[panel]) & (high > first[panel]) if shown else True
        stuck[item[~going & counts]] = True
        if not going.any():
            break
        panel, low, high = panel[going], low[going], high[going]
        middle = points_within(low, high, [0.5])[0]
        middle = np.floor(middle) if nodes.whole else middle
        heights = height(panel, middle)
        higher = np.flatnonzero(heights > levels[panel])
        higher = higher[np.argsort(heights[higher])]
        best[panel[higher]] = middle[higher]
        levels[panel[higher]] = heights[higher] + 1
        open_ = np.flatnonzero(high - low > FINEST * np.minimum(abs(low), abs(high)))
        # Few boxes are first only cut, into so many pieces that the quick bounds mostly do.
        pieces = min(pieces_for(cost * len(open_)), max(most // max(len(open_), 1), _PIECES))
        for quick in (True, False) if turn or pieces == _PIECES else ():
            if len(open_):
                tops = ceiling(panel[open_], low[open_], high[open_], quick)
                open_ = open_[tops > levels[panel[open_]]]
        if len(open_) and turn >= _EARLY:
            # Where rounding lifts the bound at one point past the level, cuts cannot help.
            blurs = ceiling(panel[open_], middle[open_], middle[open_], True)
            open_ = open_[~(blurs > levels[panel[open_]])]
        if not len(open_):
            break
        parent, low, high = subdivided(low[open_], high[open_], pieces, nodes.whole)
        panel = panel[open_][parent]
    found = np.isfinite(best)
    left = np.setdiff1d(np.flatnonzero(stuck), nodes.item[found])
    return Missed(
        nodes.item[found], best[found], *((left[:0], left) if shown else (left, left[:0]))
    )
