"""What an inner query shows of its jumps, centres and scales to a search or an integral around it.

A query averages a formula over a law. The formula changes where some gap, such as `x - c`, changes
sign, and the average changes while that place moves through the law. So each gap is evaluated at
nodes across the law. Between two values of an outer variable, the nodes at which a gap has changed
sign say how much of the law was stepped over, and interpolation says where.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Change, Switch
from blythdsl.analysis.features import CENTRED
from blythdsl.analysis.solving import solutions
from blythdsl.decisions.problems import RiskProblem
from blythdsl.formula import Formula, evaluate_formula, substitute, var, walk
from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.elementary import WAVES
from blythdsl.objects.domains import Finite, Integers, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl.tables.table import Table

MOST_STEPS = 2000
# In scales from a law's location. Past 8 a normal tail is below rounding.
_LEVELS = np.array([-8.0, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8])
# The coordinates of a vector have like gaps, of which a few say as much as all.
_MOST_GAPS, _MOST_COMPONENTS, _DRAWS = 6, 8, 8
# Branches that differ by less than this share of the values differ only by rounding.
_SEAM = 1e-10
# A sum of kinks over more rows than this is sampled at so many of their quantiles.
_QUANTILES = 65
# Each row's bump may be the deepest, so more are visited, for as long as this many cells are read.
_CELLS = 4_000_000
# In radians across the nodes. A density averages out a wave that turns more than this.
_AVERAGED_OUT = 100
# A crossing this near to a sample, as a share of the step, has been visited.
_REACHED = 1e-9


@dataclass(frozen=True, eq=False)
class Signal:
    """One gap at each node. A step of the outer variable may pass `stride` of the nodes.

    With a stride of 1 the nodes are rows, or the `atoms` of a law, and the query may jump at each.
    With 0 they are rows at which it has a kink or a bump, and each is to be visited.
    It is not `complete` if they are too many to list. Several laws may have a row of gaps each.
    """

    gaps: Floats
    stride: int
    atoms: Floats | None = None
    complete: bool = True
    levels: tuple[float, ...] = ()
    """Where the gap is 0 among the rows, or a count's likely values. The query jumps at each."""

    def skipped(self, other: Signal) -> Floats:
        shares = self.crossings(other)
        if not self.stride:
            shares = shares[abs(shares - 0.5) < 0.5 - _REACHED]
            # Twice, so that the place between them is the crossing itself.
            return np.repeat(shares, 2)[: 2 * (len(shares) - 1 + len(shares) % 2)]
        return shares if len(shares) > self.stride else np.empty(0)

    def crossings(self, other: Signal) -> Floats:
        """Where the gaps change sign, as shares of the way to another value."""
        alike = self.gaps.shape == other.gaps.shape
        if not (alike and np.array_equal(self.atoms, other.atoms)):  # type: ignore[arg-type]
            return np.empty(0)
        with np.errstate(all="ignore"):
            shares = self.gaps / (self.gaps - other.gaps)
        crosses = (shares >= 0) & (shares <= 1)
        row = crosses.sum(axis=1).argmax() if shares.ndim > 1 else ...
        shares = np.sort(shares[row][crosses[row]])
        return np.asarray(shares[np.diff(shares, prepend=-1) > 1e-9 * shares])

    @staticmethod
    def of_law(
        components: Sequence[Component], formulas: Sequence[Formula], values: Mapping[str, Any]
    ) -> Iterator[Signal]:
        """`values` has one value for each variable that the components do not bind; or if nothing
        jumps at an atom, a column of them."""
        numbers = {name for name, value in values.items() if np.asarray(value).dtype == float}
        gaps = _gaps(tuple(formulas), frozenset(numbers))
        for component in components[:_MOST_COMPONENTS]:
            nodes, atoms = _nodes(component, values)
            known = numbers | {
                name for name, row in nodes.items() if name not in values and len(row)
            }
            unmoved: list[float] = []
            for gap, jumps in (pair for pair in gaps if pair[0].variables <= known):
                row = np.atleast_1d(evaluate_formula(gap, nodes)).astype(float)
                if gap.variables <= numbers:
                    unmoved += row.ravel().tolist()
                    continue
                yield Signal(row, 2 if len(component.domains) == 1 else 4)
                if jumps and len(gap.variables - numbers) == 1:
                    (name,) = gap.variables - numbers
                    if name in atoms and not _is_seamless(formulas, gap, name, nodes):
                        listed = atoms[name][:: 1 + len(atoms[name]) // MOST_STEPS]
                        row = evaluate_formula(gap, {**values, name: listed}).astype(float)
                        is_count = isinstance(dict(component.domains)[var(name)], Integers)
                        levels = _levels(gap, name, values, listed, row) if is_count else ()
                        yield Signal(row, 1, listed, len(listed) == len(atoms[name]), levels)
            if unmoved:
                yield Signal(np.array(unmoved), 1)


@dataclass(frozen=True, eq=False)
class Signals(RiskProblem[Sequence[Signal]]):
    """The signals of a problem about risks that has been solved."""

    problem: RiskProblem[Any]


def _levels(
    gap: Formula, name: str, values: Mapping[str, Any], atoms: Floats, gaps: Floats
) -> tuple[float, ...]:
    """Where the gap falls through 0 along a count, and where it rises."""
    if (places := solutions(gap, var(name))) and len(places) == 1:
        level = float(np.ravel(evaluate_formula(places[0], values))[0])
        return (level if atoms[0] - 1 <= level <= atoms[-1] + 1 else np.nan,)
    # The chord between two counts passes through one of them just where the gap itself does.
    turns = np.diff((gaps > 0).astype(int)) * (np.diff(atoms) == 1)
    chords = atoms[:-1] - gaps[:-1] / np.diff(gaps)
    return tuple(float(next(iter(chords[turns == way]), np.nan)) for way in (-1, 1))


def phases(formulas: Sequence[Formula], rows: Table | Sequence[Component]) -> Iterator[Floats]:
    """The arguments of the waves in the formulas, at nodes across a law or on some rows."""
    for phase in (node.args[0] for node in walk(*formulas) if node.op in WAVES and node.variables):
        if isinstance(rows, Table):
            cells = rows.cells(phase)
            yield cells[:: 1 + len(cells) // _QUANTILES].astype(float)
            continue
        nodes, atoms = _nodes(rows[0], {})
        found = np.ravel(evaluate_formula(phase, nodes)).astype(float)
        yield found if atoms or np.ptp(found) < _AVERAGED_OUT else np.empty(0)


@lru_cache(maxsize=16)
def _gaps(formulas: tuple[Formula, ...], numbers: frozenset[str]) -> list[tuple[Formula, bool]]:
    """Those that move steadily, each with whether the formulas jump there.

    A jump in the `numbers` alone is one of the query's, which no law smooths, so each is kept.
    """
    centred = (
        node.args[0].split_coefficient()[1] for node in walk(*formulas) if node.op in CENTRED
    )
    gaps = {each: False for each in centred if each.op == "add"}
    for switch in Switch.all_in(*formulas):
        gaps[switch.gap] = gaps.get(switch.gap, False) or switch.change is not Change.KINK
    unsteady: set[Formula] = set()
    wavy: set[Formula] = set()
    for node in walk(*gaps):
        if node.is_condition or node.op == "opaque" or not unsteady.isdisjoint(node.args):
            unsteady.add(node)
        if node.op in WAVES or not wavy.isdisjoint(node.args):
            wavy.add(node)
    # A square of a wave has no one centre; its phases are followed instead.
    unsteady |= {gap for gap, jumps in gaps.items() if not jumps and gap in wavy}
    steady = [gap for gap in gaps if gap not in unsteady]
    plain = {gap: True for gap in steady if gaps[gap] and gap.variables <= numbers}
    kinds = ([g for g in steady if gaps[g] == jumps and g not in plain] for jumps in (True, False))
    few = (gap for alike in kinds for gap in alike[:: 1 + len(alike) // _MOST_GAPS])
    return [(gap, gaps[gap]) for gap in (*plain, *few)]


def _is_seamless(
    formulas: Sequence[Formula], gap: Formula, name: str, rows: Table | dict[str, Any]
) -> bool:
    """Whether the two branches meet where a gap is 0, on every row, as those of Huber's loss do."""
    turning = [n for n in walk(*formulas) if any(s.gap is gap for s in Switch.of(n))]
    places = solutions(gap, var(name))
    if not places or not all(n.op in ("lt", "le", "sign", "abs") for n in turning):
        return False
    below = {n: -1 if n.op == "sign" else 1 for n in turning if n.op != "abs"}
    above = {n: 1 if n.op == "sign" else 0 for n in below}
    if isinstance(rows, Table):
        rows = {node.value: rows.cells(node) for node in walk(*formulas) if node.op == "var"}
    for formula, place in itertools.product(formulas, places):
        seam = rows | {name: evaluate_formula(place, rows)}
        first, second = (evaluate_formula(substitute(formula, s), seam) for s in (below, above))
        size = abs(as_numbers(evaluate_formula(formula, rows))).mean()
        if not np.all(abs(as_numbers(first) - second) <= _SEAM * (size + abs(second))):
            return False
    return True


def _in_bumps(formulas: Sequence[Formula]) -> set[Formula]:
    """What is squared, or has its size taken, under a function that then levels off."""
    levelling = (
        node
        for node in walk(*formulas)
        if node.op in ("exp", "expm1", "log", "log1p")
        or (node.op == "pow" and node.args[1].is_constant and node.args[1].value < 1)
    )
    even = (node for node in walk(*levelling) if node.op in ("pow", "abs"))
    return {node.args[0].split_coefficient()[1] for node in even}


def table_signals(table: Table, formulas: Sequence[Formula]) -> Iterator[Signal]:
    gaps = [
        (gap, jumps and not _is_seamless(formulas, gap, min(gap.variables), table))
        for gap, jumps in _gaps(tuple(formulas), frozenset())
    ]
    # A kink within a jump's gap, as in abs(x - c) < 1, is the middle of a window on each row.
    windows = {node for gap, jumps in gaps if jumps for node in walk(gap)}
    bumps = _in_bumps(formulas)
    for gap, jumps in gaps:
        cells = table.cells(gap)
        every = jumps or gap in windows
        cells = np.unique(cells) if every else np.sort(cells[:: 1 + len(cells) // MOST_STEPS])
        most = max(_QUANTILES, _CELLS // table.rows) if gap in bumps else _QUANTILES
        count = min(len(cells), MOST_STEPS if every else most)
        picked = cells[np.linspace(0, len(cells) - 1, count).round().astype(int)].astype(float)
        rank = np.interp(0, picked, np.arange(count), -0.5, count - 0.5) if jumps else np.nan
        yield Signal(picked, int(jumps), None, count == len(cells) or not every, (float(rank),))


def _nodes(
    component: Component, values: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Points across the component, and the likely atoms of each discrete coordinate."""
    count = len(component.domains)
    levels = np.tile(_LEVELS / np.sqrt(count), (count, 1))
    if count > 1:
        # Equal levels sweep a mean; only unequal ones sweep a spread or a difference.
        draws = np.random.default_rng(0).normal(size=(count, _DRAWS))
        levels = np.hstack([levels, draws * np.geomspace(0.5, 2, _DRAWS)])
    marks = {mark.coordinate: mark for mark in component.landmarks}
    nodes, atoms = dict(values), {}

    def of(formula: Formula) -> Any:
        cell = formula.value if formula.is_constant else None
        if isinstance(cell, str) or not all(np.size(nodes.get(n, ())) for n in formula.variables):
            return np.nan
        return evaluate_formula(formula, nodes).astype(float) if cell is None else float(cell)

    for (x, domain), row in zip(component.domains, levels, strict=True):
        shares = np.clip(row / np.ptp(_LEVELS) + 0.5, 0, 1)
        if isinstance(domain, Finite):
            points = np.array([np.ravel(of(point))[0] for point in domain.points])
            nodes[x.value] = points[np.round(shares * (len(points) - 1)).astype(int)]
            atoms[x.value] = points
            if np.isnan(points).any():
                nodes[x.value] = np.empty(0)
            continue
        assert isinstance(domain, Stretch)
        low, high = of(domain.low), of(domain.high)
        if x in marks:
            places = of(marks[x].location) + row * of(marks[x].scale)
        elif np.isfinite(high - low).all():
            places = low + shares * (high - low)
        else:
            places = np.clip(0.0, low, high) + np.sinh(2 * row)
        nodes[x.value] = places = np.clip(places, low, high)
        if isinstance(domain, Integers) and 0 <= np.ptp(places) < 1000 * MOST_STEPS:
            middle, reach = np.median(places), np.sqrt(count) * np.ptp(places) / 2 + 8
            first, last = np.clip([middle - reach, middle + reach], np.min(low), np.max(high))
            atoms[x.value] = np.arange(np.floor(first), np.ceil(last) + 1)
    return nodes, atoms


def stepped_over(
    places: tuple[float, float], first: Sequence[Signal], second: Sequence[Signal]
) -> float | None:
    """A place between two others, in the middle of what their signals show was stepped over."""
    low, high = places
    if len(first) != len(second) or high - low <= 1e-12 * max(abs(low), abs(high)):
        return None
    shares = max(map(Signal.skipped, first, second), key=len, default=np.empty(0))
    if not len(shares):
        return None
    half = len(shares) // 2
    return low + (high - low) * float(shares[half - 1] + shares[half]) / 2


def jumps_between(
    places: tuple[float, float], first: Sequence[Signal], second: Sequence[Signal]
) -> list[float]:
    """Where the query jumps between two places; exactly so if the gaps are linear."""
    low, high = places
    pairs = zip(first, second, strict=True) if len(first) == len(second) else ()
    shares = [share for a, b in pairs if a.stride == 1 for share in a.crossings(b).tolist()]
    return [low + (high - low) * share for share in shares]
