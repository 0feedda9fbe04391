"""What an inner query shows of its jumps, centres and scales to a search or an integral around it.

A query averages a formula over a law. The formula changes where some gap, such as `x - c`, changes
sign, and the average changes while that place moves through the law. So each gap is evaluated at
nodes across the law. Between two values of an outer variable, the nodes at which a gap has changed
sign say how much of the law was stepped over, and interpolation says where.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
    is_seamless: bool = False
    """Whether the branches meet at the atoms. They may do so at just one value, such as 0."""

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
        if self.is_seamless and other.is_seamless:
            return np.empty(0)
        with np.errstate(all="ignore"):
            shares = self.gaps / (self.gaps - other.gaps)
        crosses = (shares >= 0) & (shares <= 1)
        row = crosses.sum(axis=1).argmax() if shares.ndim > 1 else ...
        return _distinct(shares[row][crosses[row]])

    @staticmethod
    def of_law(
        components: Sequence[Component], formulas: Sequence[Formula], values: Mapping[str, Any]
    ) -> Iterator[Signal]:
        """`values` has one value for each variable that the components do not bind, or a column
        of them: one for each of several like laws."""
        numbers = {name for name, value in values.items() if np.asarray(value).dtype == float}
        for component in components[:_MOST_COMPONENTS]:
            nodes, atoms = _nodes(component, values)
            known = numbers | {
                name for name, row in nodes.items() if name not in values and len(row)
            }
            gaps = _gaps(tuple(formulas), frozenset(numbers), frozenset(atoms))
            domains = dict(component.domains)
            unmoved: list[float] = []
            has_jumped = False
            for gap, jumps in (pair for pair in gaps if pair[0].variables <= known):
                row = np.atleast_1d(evaluate_formula(gap, nodes)).astype(float)
                if gap.variables <= numbers:
                    unmoved += row.ravel().tolist()
                    continue
                yield Signal(row, 2 if len(component.domains) == 1 else 4)
                name, *others = gap.variables - numbers
                if jumps and name in atoms and not others:
                    # The search follows only a few levels, so many counts share one.
                    has_level = (
                        isinstance(domains[var(name)], Integers) and len(atoms) <= _MOST_GAPS
                    )
                    signal = _at_atoms(gap, name, values, *atoms[name], has_level=has_level)
                    # To take a seam for a jump costs only time, as testing each of many would.
                    has_jumped &= len(atoms) > _MOST_GAPS
                    has_jumped = has_jumped or not _is_seamless(formulas, gap, name, nodes)
                    yield signal if has_jumped else replace(signal, levels=(), is_seamless=True)
            if unmoved:
                yield Signal(np.array(unmoved), 1)


@dataclass(frozen=True, eq=False)
class Signals(RiskProblem[Sequence[Signal]]):
    """The signals of a problem about risks that has been solved."""

    problem: RiskProblem[Any]


def _distinct(shares: Floats) -> Floats:
    shares = np.sort(shares)
    return np.asarray(shares[np.diff(shares, prepend=-1) > 1e-9 * shares])


def _at_atoms(
    gap: Formula,
    name: str,
    values: Mapping[str, Any],
    atoms: Floats,
    complete: bool,
    *,
    has_level: bool,
) -> Signal:
    """Several laws share one row, since the query jumps at the atoms of each."""
    gaps = evaluate_formula(gap, {**values, name: atoms}).astype(float)
    gaps, atoms = np.broadcast_arrays(gaps, atoms)
    if gaps.ndim == 1:
        levels = _levels(gap, name, values, atoms, gaps) if has_level else ()
        return Signal(gaps, 1, atoms, complete, levels)
    is_new = np.diff(atoms, prepend=np.nan) != 0
    return Signal(gaps[is_new], 1, atoms[is_new], complete)


@lru_cache(maxsize=64)
def _zeros(gap: Formula, name: str) -> list[Formula] | None:
    return solutions(gap, var(name))


def _levels(
    gap: Formula, name: str, values: Mapping[str, Any], atoms: Floats, gaps: Floats
) -> tuple[float, ...]:
    """Where the gap falls through 0 along a count, and where it rises."""
    if (places := _zeros(gap, name)) and len(places) == 1:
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
def _gaps(
    formulas: tuple[Formula, ...], numbers: frozenset[str], discrete: frozenset[str] = frozenset()
) -> list[tuple[Formula, bool]]:
    """Those that move steadily, each with whether the formulas jump there.

    A jump in the `numbers` alone is one of the query's, which no law smooths, so each is kept.
    So is each in those and one `discrete` coordinate.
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
    free = {gap: gap.variables - numbers for gap in steady if gaps[gap]}
    plain = {gap: True for gap, names in free.items() if len(names) <= 1 and names <= discrete}
    kinds = ([g for g in steady if gaps[g] == jumps and g not in plain] for jumps in (True, False))
    few = (gap for alike in kinds for gap in alike[:: 1 + len(alike) // _MOST_GAPS])
    return [(gap, gaps[gap]) for gap in (*plain, *few)]


def _is_seamless(
    formulas: Sequence[Formula], gap: Formula, name: str, rows: Table | dict[str, Any]
) -> bool:
    """Whether the two branches meet where a gap is 0, on every row, as those of Huber's loss do."""
    if not (places := _zeros(gap, name)) or not (branches := _branches(tuple(formulas), gap)):
        return False
    if isinstance(rows, Table):
        rows = {node.value: rows.cells(node) for node in walk(*formulas) if node.op == "var"}
    for (formula, *sides), place in itertools.product(branches, places):
        seam = rows | {name: evaluate_formula(place, rows)}
        first, second = (evaluate_formula(side, seam) for side in sides)
        size = abs(as_numbers(evaluate_formula(formula, rows))).mean()
        if not np.all(abs(as_numbers(first) - second) <= _SEAM * (size + abs(second))):
            return False
    return True


@lru_cache(maxsize=64)
def _branches(formulas: tuple[Formula, ...], gap: Formula) -> list[tuple[Formula, ...]]:
    """Each formula, and what it is to either side of the gap's zero; none if it has a third."""
    turning = [n for n in walk(*formulas) if any(s.gap is gap for s in Switch.of(n))]
    if not all(n.op in ("lt", "le", "sign", "abs") for n in turning):
        return []
    below = {n: -1 if n.op == "sign" else 1 for n in turning if n.op != "abs"}
    above = {n: 1 if n.op == "sign" else 0 for n in below}
    return [(each, substitute(each, below), substitute(each, above)) for each in formulas]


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
) -> tuple[dict[str, Any], dict[str, tuple[Floats, bool]]]:
    """Points across the component; each discrete coordinate's likely atoms, and if that is all.

    A column of `values` gives a row for each. A short row of atoms repeats its last.
    """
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
            columns = (np.atleast_1d(of(point))[..., :1] for point in domain.points)
            points = np.concatenate(np.broadcast_arrays(*columns), axis=-1)
            last = len(domain.points) - 1
            nodes[x.value] = points[..., np.round(shares * last).astype(int)]
            atoms[x.value] = points[..., :: 1 + (last + 1) // MOST_STEPS], last + 1 < MOST_STEPS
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
        width = np.ptp(places, axis=-1, keepdims=True)
        if isinstance(domain, Integers) and (width < 1000 * MOST_STEPS).all():
            middle, reach = np.median(places, -1, keepdims=True), np.sqrt(count) * width / 2 + 8
            atoms[x.value] = _counts(middle - reach, middle + reach, low, high)
    return nodes, atoms


def _counts(first: Floats, last: Floats, low: Any, high: Any) -> tuple[Floats, bool]:
    """The whole numbers from first to last that the ends allow, thinned if they are too many."""
    low, high = np.atleast_1d(low, high)
    ends = low.min(-1, keepdims=True), high.max(-1, keepdims=True)
    first, last = np.floor(np.clip(first, *ends)), np.ceil(np.clip(last, *ends))
    most = int((last - first).max()) + 1
    return np.minimum(first + np.arange(0, most, 1 + most // MOST_STEPS), last), most < MOST_STEPS


def _paired(first: Sequence[Signal], second: Sequence[Signal]) -> list[tuple[Signal, Signal]]:
    return [*zip(first, second, strict=True)] if len(first) == len(second) else []


def atoms_crossed(first: Sequence[Signal], second: Sequence[Signal]) -> Floats:
    """The distinct jumps at the atoms of all the laws, as shares of the way between two places."""
    jumps = (a.crossings(b) for a, b in _paired(first, second) if a.atoms is not None)
    return _distinct(np.concatenate([np.empty(0), *jumps]))


def stepped_over(
    places: tuple[float, float], first: Sequence[Signal], second: Sequence[Signal]
) -> float | None:
    """A place between two others, in the middle of what their signals show was stepped over."""
    low, high = places
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        return None
    # A stretch of its own lies between any two jumps, whichever laws they come from.
    pooled = atoms_crossed(first, second)
    others = (a.skipped(b) for a, b in _paired(first, second) if a.atoms is None)
    shares = max([pooled if len(pooled) > 1 else pooled[:0], *others], key=len)
    if not len(shares):
        return None
    half = len(shares) // 2
    return low + (high - low) * float(shares[half - 1] + shares[half]) / 2


def jump_without_level(first: Sequence[Signal], second: Sequence[Signal]) -> tuple[int, int] | None:
    """A signal and an atom whose gap is 0 from one place up to, but not at, the next."""
    for k, (a, b) in enumerate(_paired(first, second)):
        if a.atoms is not None and not (a.levels or b.levels) and len(a.crossings(b)):
            for atom in np.flatnonzero((a.gaps * b.gaps <= 0) & (b.gaps != 0)):
                return k, int(atom)
    return None


def jumps_between(
    places: tuple[float, float], first: Sequence[Signal], second: Sequence[Signal]
) -> list[float]:
    """Where the query jumps between two places; exactly so if the gaps are linear."""
    low, high = places
    pairs = _paired(first, second)
    shares = [share for a, b in pairs if a.stride == 1 for share in a.crossings(b).tolist()]
    return [low + (high - low) * share for share in shares]
