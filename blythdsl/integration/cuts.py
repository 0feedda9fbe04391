"""The first panels of a batch of integrals, from tables of cuts with a column for each item."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blythdsl.analysis.features import EDGE, Features
from blythdsl.analysis.solving import calls_in
from blythdsl.formula import ONE, ZERO, Formula, add
from blythdsl.formula.program import Program
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices, ordered
from blythdsl.numerics.panels import Panels

# In standard deviations. Each piece takes one panel, and 9 leaves 1e-19 outside.
_AROUND_A_BELL = np.array([-9, -5.6, -2.7, 0, 2.7, 5.6, 9])[:, None, None]
# In a bell's widths: a centre this far off needs a cut where the bell has fallen to e^-98.
_REMOTE, _PAST_A_BELL = 1e4, 14.0
MOST_CENTRES = 60
_FEW_BELLS = 2
# For its size: a place that two formulas give differs by their rounding, and a feature that is two
# floats wide has no room for a node.
_SAME_PLACE = 2e-15
_FINEST = 4e-16
# A panel's nodes are offsets from its lower edge, so they cannot resolve a smaller share of it.
_WIDEST = 1e12
_DECADES = np.outer([-1, 1], 10.0 ** np.arange(-290, 291, 10)).reshape(-1, 1)


class Slivers(NamedTuple):
    """Features that fall between two floats: bells, kinks, and windows whose ends have merged."""

    items: Indices
    places: Floats
    widths: Floats
    is_window: Any


class Cuts:
    """The places that the formulas name. Tables have a row for each, and NaN for none."""

    def __init__(
        self, features: Features, more: Sequence[Formula], ends: Sequence[Formula]
    ) -> None:
        # Among many factors one centre is no feature, and bounds find any peak that they make.
        centres = features.centres[:: 1 + len(features.centres) // MOST_CENTRES]
        centres = list(dict.fromkeys([*centres, *features.bumps]))
        self._breaks = Program([*features.breaks, *more])
        self._computed = Program([place for place in features.breaks if calls_in(place)])
        self._centres = Program(centres)
        # A family's landmark and its formula give one bell, whose width may be 1 and 1.0.
        bells = {tuple(map(_by_value, bell)): bell for bell in features.bells}.values()
        self._bells = Program([part for bell in bells for part in bell])
        self._edges = [(node.value, Program(places)) for node, places in features.edges]
        windows = _windows([*features.breaks, *ends])
        points = [(place, ONE) for place in (*centres, *features.breaks)]
        spots = dict.fromkeys([*windows, *bells, *points])
        self._spots = Program([part for spot in spots for part in spot])
        self._window_count = len(set(windows))

    def slivers(self, batch: Batch, low: Floats, high: Floats) -> Slivers:
        spots = batch.table(self._spots)
        places, widths = spots[::2], abs(spots[1::2])
        narrow = (widths < _FINEST * abs(places)) & np.isfinite(places)
        rows, items = np.nonzero(narrow & (places >= low) & (places <= high))
        return Slivers(items, places[rows, items], widths[rows, items], rows < self._window_count)

    def blurred(self, batch: Batch, low: Floats, high: Floats) -> tuple[Indices, Floats]:
        """The items with a computed break, and two rows of places between which it lies."""
        places, errors = np.empty((2, len(self._computed.outputs), batch.count))
        if len(places):
            trace = self._computed.run(batch.values)
            found = zip(self._computed.values(trace), self._computed.errors(trace, {}), strict=True)
            for row, (place, error) in enumerate(found):
                places[row], errors[row] = place, error
        rows, items = np.nonzero((errors > 0) & (places > low) & (places < high))
        ends = places[rows, items] + np.outer([-1, 1], errors[rows, items])
        return items, np.clip(ends, low[items], high[items])

    def breaks(self, batch: Batch) -> Floats:
        return batch.table(self._breaks)

    def landmarks(self, batch: Batch, cut_off: Callable[[Floats], Floats]) -> Floats:
        """`cut_off` gives the distance from each of some places to where the weight begins."""
        bells = batch.table(self._bells)
        places, scales = bells[::2], abs(bells[1::2])
        # From a distance d on, a bell falls as far by sqrt(d^2 + z^2) as from its peak by z.
        gaps = cut_off(places) if 0 < len(places) <= _FEW_BELLS else 0.0
        around = places + np.sign(_AROUND_A_BELL) * np.hypot(_AROUND_A_BELL * scales, gaps)
        for index in range(len(places) if len(places) > 1 else 0):
            # Within a narrower bell, a wider one needs no edges of its own.
            wider = (scales > scales[index]) | (
                (scales == scales[index]) & (np.arange(len(places)) > index)[:, None]
            )
            covered = abs(around - places[index]) < 10 * scales[index]
            around[covered & wider] = np.nan
        centres = batch.table(self._centres)
        # A panel that reaches a remote centre is so wide that the height at its edge counts.
        named = np.vstack([centres, places, np.full(batch.count, np.nan)])
        offsets = np.array([np.fmin.reduce(named), np.fmax.reduce(named)])[:, None] - places
        is_remote = abs(offsets) > _REMOTE * scales
        beyond = places + np.sign(offsets) * np.hypot(_PAST_A_BELL * scales, gaps)
        beyond = np.where(is_remote, beyond, np.nan)[is_remote.any(axis=2)]
        return np.vstack([around.reshape(-1, batch.count), beyond, centres])

    def edges(self, batch: Batch) -> Floats:
        """The panel edges that opaque functions ask for."""
        rows = [np.empty((0, batch.count))]
        for function, program in self._edges:
            edges = np.asarray(function.edges, float)[:, None]
            places = program.values(program.run({**batch.values, EDGE: edges}))
            rows += [np.broadcast_to(each, (len(edges), batch.count)) for each in places]
        return np.vstack(rows)


def _by_value(node: Formula) -> Any:
    return node.value if node.is_constant else node


def _windows(places: Sequence[Formula]) -> list[tuple[Formula, Formula]]:
    """The start and width of the stretches between places that differ by a constant."""
    offsets: dict[Formula, set[Any]] = {}
    for place in places:
        *rest, last = place.args if place.op == "add" else (place,)
        if last.is_constant:
            offsets.setdefault(add(*rest), set()).add(last.value)
        else:
            offsets.setdefault(place, set()).add(ZERO.value)
    return [
        (base + low, add(high, -low))
        for base, found in offsets.items()
        for low, high in itertools.pairwise(sorted(found))
    ]


def snapped(places: Floats, onto: Floats) -> Floats:
    """With each place that is within rounding of a row of `onto` moved there."""
    for row in onto:
        places = np.where(abs(places - row) <= _SAME_PLACE * abs(row), row, places)
    return places


def by_scale(starts: Floats, stops: Floats, low: Floats, high: Floats) -> Panels:
    """Panels between the edges; on a half-line from 0, those that span scales go by logarithms."""
    items, side = np.arange(len(low)), (low == 0) * 1.0 - (high == 0)
    if not side.any():
        return Panels.of(items, starts, stops)
    near, far = ordered(abs(starts), abs(stops))
    # A logarithm would blur an edge that something narrow depends on.
    narrow = np.pad((far > near) & (far < 1.01 * near), ((1, 1), (0, 0)))
    wide = (side != 0) & (near > 0) & (far > 6 * near) & ~narrow[:-2] & ~narrow[2:]
    ends = np.where(wide, np.log([near, far]), [starts, stops])
    return Panels.of(items, ends[0], ends[1], 0.0, side * wide)


def distinct(poles: Floats) -> Floats:
    poles = np.where(np.isfinite(poles), poles, np.nan)
    for later in range(1, len(poles)):
        same = snapped(poles[later], poles[:later]) == poles[:later]
        poles[later, same.any(axis=0)] = np.nan
    return poles


def in_order(places: Floats, inside: Any) -> Floats:
    """The places that are `inside`, each once; a column is padded with NaN."""
    places = np.sort(np.where(inside & np.isfinite(places), places, np.nan), axis=0)
    places[1:][places[1:] == places[:-1]] = np.nan
    return np.sort(places, axis=0)


def sorted_within(places: Floats, low: Floats, high: Floats) -> Floats:
    """The finite places between the ends, in order; a column is padded with repeats."""
    places = in_order(places, (places >= low) & (places <= high) & (abs(places) < 1e300))
    places = places[: max(np.isfinite(places).sum(axis=0).max(), 1)]
    return np.where(np.isnan(places), np.nan_to_num(np.fmax.reduce(places, axis=0)), places)


def with_room(edges: Floats, poles: Floats, low: Floats, high: Floats) -> Floats:
    """With one more edge between an outermost pole and an infinite end."""
    first, last = edges[0], edges[-1]
    before = first - np.maximum(abs(first), 1) * ((poles == first).any(axis=0) & (low == -np.inf))
    after = last + np.maximum(abs(last), 1) * ((poles == last).any(axis=0) & (high == np.inf))
    return np.vstack([before, edges, after])


def graded(edges: Floats) -> Floats:
    """With an edge at every tenth power of ten, where a panel would span too many of them."""
    sizes = abs(edges)
    if sizes.max() <= _WIDEST * sizes.min(initial=1, where=sizes > 0):
        return edges
    near, far = ordered(sizes[:-1], sizes[1:])
    near = np.where((near > 0) & (np.sign(edges[:-1]) == np.sign(edges[1:])), near, 1.0)
    wide = far > _WIDEST * near
    added = []
    for row in np.flatnonzero(wide.any(axis=1)):
        between = (edges[row] < _DECADES) & (edges[row + 1] > _DECADES)
        between &= wide[row] & (abs(_DECADES) > near[row])
        added.append(np.where(between, _DECADES, np.nan)[between.any(axis=1)])
    return sorted_within(np.vstack([edges, *added]), edges[0], edges[-1]) if added else edges


def by_item(item: Indices, places: Floats, count: int, most: float = np.inf) -> Floats:
    """A table with a column for each item, padded with NaN, and at `most` one row too many."""
    order = np.argsort(item, kind="stable")
    item, places = item[order], places[order]
    rank = np.arange(len(item)) - np.searchsorted(item, item)
    table = np.full((int(min(rank.max(initial=-1), most)) + 1, count), np.nan)
    kept = rank <= most
    table[rank[kept], item[kept]] = places[kept]
    return table
