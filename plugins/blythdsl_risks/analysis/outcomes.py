"""Observations as nodes and weights that serve every parameter value at once.

The core's quadrature adapts its panels to each integrand. A solver that takes thousands of
expectations of one rule needs the opposite: one set of nodes, on which the rule is computed once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.analysis import Switch, seeds_in, solutions
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, evaluate_formula, label_of, substitute, where
from blythdsl.numerics import gauss_legendre
from blythdsl.objects import Points
from blythdsl.objects.domains import Domain, Finite, Interval
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl.search import Axis
from blythdsl_risks.analysis.values import numbers

MOST_OUTCOMES = 45_000
MOST_PANELS = 1500
# A chance this small is lost in the rounding of a total of 1.
NEGLIGIBLE = 1e-18
# Nodes that miss this much of a law could not bring the minimax bounds together.
MOST_MISSED = 1e-8
ORDER = 10


@dataclass(frozen=True, eq=False)
class OutcomeGrid:
    """`grid` holds the outcomes of a discrete observation, or the panel edges of a continuous one.

    `kinks` are formulas in the parameters: the places where the density is not smooth.
    """

    name: str
    density: Formula
    grid: NDArray[Any]
    continuous: bool
    kinks: tuple[Formula, ...] = ()
    coarse: bool = False
    """Whether the panels are just fine enough for the density, with no margin for a rule."""

    def halved(self) -> OutcomeGrid:
        if not self.coarse:
            return self
        middles = (self.grid[1:] + self.grid[:-1]) / 2
        return replace(self, grid=np.union1d(self.grid, middles[1:-1]), coarse=False)

    def likelihood(self, points: Points, at: NDArray[Any]) -> Floats:
        """The density, with a row for each parameter value."""
        values = {name: column[:, None] for name, column in points.items()} | {self.name: at}
        density = np.asarray(evaluate_formula(self.density, values), float)
        return np.broadcast_to(
            density if np.isfinite(density.sum()) else np.nan_to_num(density),
            (points.count, len(at)),
        )

    def edges(self, points: Points, cuts: Floats | None = None) -> Floats:
        more = [numbers(kink, points) for kink in self.kinks] + ([] if cuts is None else [cuts])
        edges = np.concatenate([self.grid, *more])
        return np.unique(np.clip(edges[~np.isnan(edges)], *self.grid[[0, -1]]))

    def nodes(
        self, points: Points, cuts: Floats | None = None, order: int = ORDER
    ) -> tuple[NDArray[Any], Floats]:
        """With their weights, for these parameter values and a rule that jumps at `cuts`."""
        if not self.continuous:
            return self.grid, np.ones(len(self.grid))
        edges = self.edges(points, cuts)
        nodes, weights = gauss_legendre(order, edges[:-1], edges[1:])
        return nodes.ravel(), weights.ravel()


@dataclass(frozen=True, eq=False)
class ProductRule:
    """The nodes of several independent observations; the last one runs fastest."""

    grids: Sequence[OutcomeGrid]
    places: tuple[NDArray[Any], ...]
    weights: tuple[Floats, ...]

    @classmethod
    def on(
        cls,
        grids: Sequence[OutcomeGrid],
        points: Points,
        cuts: Floats | None = None,
        order: int = ORDER,
    ) -> ProductRule:
        return cls(grids, *zip(*(each.nodes(points, cuts, order) for each in grids), strict=True))

    def __len__(self) -> int:
        return math.prod(map(len, self.places))

    def chances(self, points: Points) -> Floats:
        """The weight times the likelihood, with a row for each point and a column for each node."""
        chances = np.ones((points.count, 1))
        for each, at, weights in zip(self.grids, self.places, self.weights, strict=True):
            factor = each.likelihood(points, at) * weights
            chances = (chances[:, :, None] * factor[:, None, :]).reshape(len(factor), -1)
        return chances


class TooManyScales(Unverified):
    """The law changes too much over the parameters for one set of nodes to serve them all."""


def outcome_grid(
    x: Formula, components: Sequence[Component], pilot: Points, coarse: bool
) -> OutcomeGrid:
    """Nodes that hold all but a negligible part of the law at each of the pilot values."""
    domains = [component.domains[0][1] for component in components]
    continuous = {isinstance(domain, Interval) for domain in domains}
    if len(continuous) > 1:
        raise Unverified(f"the law of `{x}` has both atoms and a density")
    density = add(
        *(where(d.contains(x), c.density, 0) for c, d in zip(components, domains, strict=True))
    )
    solid = continuous.pop()
    blank = OutcomeGrid(x.value, density, np.empty(0), solid, _kinks(density, x) if solid else ())
    if blank.continuous:
        edges = _first_edges(blank, components, pilot)
        found = replace(blank, grid=_panels(blank, edges, pilot, coarse), coarse=coarse)
    else:
        found = replace(blank, grid=_outcomes(blank, domains, pilot))
    nodes, weights = found.nodes(pilot)
    if np.abs(found.likelihood(pilot, nodes) @ weights - 1).max() > MOST_MISSED:
        raise TooManyScales(f"the law of `{x}` could not be held on one set of nodes")
    return found


def _kinks(density: Formula, x: Formula) -> tuple[Formula, ...]:
    """The places, as formulas in the parameters, at which the density switches."""
    places = []
    for switch in Switch.all_in(density, along=x):
        if len(switch.gap.variables) > 1:
            solved = solutions(switch.signal, x)
            if solved is None:
                raise Unverified(
                    f"the density of `{x}` has kinks or jumps that move with the parameter, and "
                    "their places have no closed form"
                )
            places += solved
    return tuple(dict.fromkeys(places))


def _range(domains: Sequence[Domain], pilot: Points) -> tuple[float, float]:
    ends = [numbers(end, pilot) for domain in domains for end in domain.formulas]
    return float(np.min(ends)), float(np.max(ends))


def _outcomes(blank: OutcomeGrid, domains: Sequence[Domain], pilot: Points) -> NDArray[Any]:
    listed = [p for domain in domains if isinstance(domain, Finite) for p in domain.points]
    cells = np.array(
        [label_of(c) for p in listed for c in np.unique(evaluate_formula(p, pilot)).tolist()],
        object,
    )
    axis = Axis.of_cells(blank.name, cells)
    ranges = [domain for domain in domains if not isinstance(domain, Finite)]
    if not ranges:
        return axis.cells(axis.places)
    low, high = _range(ranges, pilot)
    centre = np.clip(0, low, high)
    for reach in 4.0 ** np.arange(3, 9):
        grid = np.arange(max(low, centre - reach), min(high, centre + reach) + 1)
        grid = np.union1d(grid, axis.places)
        chances = blank.likelihood(pilot, grid)
        outer = np.abs(grid - centre) > reach * 0.9
        whole = centre - reach <= low and high <= centre + reach
        if whole or (chances.sum(1).min() > 0.5 and chances[:, outer].max(initial=0) < NEGLIGIBLE):
            likely = np.flatnonzero(chances.max(axis=0) > NEGLIGIBLE / 100)
            return grid if whole and len(grid) <= 256 else grid[likely[0] : likely[-1] + 1]
    raise Unverified(f"`{blank.name}` has more than {MOST_OUTCOMES:,} outcomes that matter")


def _first_edges(blank: OutcomeGrid, components: Sequence[Component], pilot: Points) -> Floats:
    low, high = _range([component.domains[0][1] for component in components], pilot)
    parts = []
    for mark in (mark for component in components for mark in component.landmarks):
        location, scale = numbers(mark.location, pilot), numbers(mark.scale, pilot)
        # Steps that are powers of 2 make the edges for nearby parameter values coincide.
        step = 2.0 ** np.round(np.log2(2 * scale))[:, None]
        parts.append(((np.round(location[:, None] / step) + np.arange(-3, 4)) * step).ravel())
    for row in np.unique(np.linspace(0, pilot.count - 1, 3, dtype=int)):
        member = substitute(blank.density, pilot.constants(row))
        parts.append(seeds_in(member, low, high, sharp_only=bool(components[0].landmarks)))
    inner = np.concatenate([*parts, [] if any(map(len, parts)) else [0.0]])
    inner = inner[np.isfinite(inner)]
    steps = (np.ptp(inner) or 1.0) * 2.0 ** np.arange(-4, 64)
    tails = [
        np.clip(end + side * steps, low, high)
        for end, side in ((inner.min(), -1), (inner.max(), 1))
    ]
    # Each tail stops one step after the last place at which any density still matters.
    alive = [np.flatnonzero(blank.likelihood(pilot, t).max(axis=0) * steps > 1e-25) for t in tails]
    edges = np.concatenate(
        [inner, *(t[: a.max(initial=0) + 2] for t, a in zip(tails, alive, strict=True))]
    )
    return replace(blank, grid=np.unique(np.clip(edges, low, high))).edges(pilot)


def _panels(blank: OutcomeGrid, edges: Floats, pilot: Points, coarse: bool) -> Floats:
    """Edges on which every pilot value's density is integrated well, less the empty ends."""
    low, high, sizes = refined_panels(
        partial(blank.likelihood, pilot), edges, 1e-11 if coarse else 1e-14
    )
    used = sizes > (1e-13 if coarse else NEGLIGIBLE)
    # A rule changes faster than the density, so it gets a margin where it matters.
    middles = ((low + high) / 2)[(sizes > 1e-9) & (not coarse)]
    return np.unique(np.concatenate([low[used], high[used], middles]))


def refined_panels(
    integrand: Callable[[Floats], Floats], edges: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Halve each panel until it agrees with its halves, in every row of the integrand.

    The answer is the panels' lower and upper ends, and the largest integral over each.
    """
    low, high = edges[:-1], edges[1:]
    done = np.empty((3, 0))
    while len(low):
        middle = (low + high) / 2
        nodes, weights = gauss_legendre(ORDER, np.r_[low, low, middle], np.r_[high, middle, high])
        terms = integrand(nodes.ravel()) * weights.ravel()
        whole, left, right = terms.reshape(len(terms), 3, len(low), -1).sum(axis=3).swapaxes(0, 1)
        sizes = np.abs(left + right).max(axis=0)
        rounding = sizes * (1e-13 + 1e-15 * np.abs(middle) / (high - low))
        rough = np.abs(whole - left - right).max(axis=0) > tolerance + rounding
        done = np.hstack([done, np.array([low, high, sizes])[:, ~rough]])
        low, high = np.r_[low[rough], middle[rough]], np.r_[middle[rough], high[rough]]
        if done.shape[1] + len(low) > MOST_PANELS:
            raise Unverified(
                f"the parameter's range is too wide: the observation needs more than "
                f"{MOST_PANELS:,} panels"
            )
    return done[0], done[1], done[2]
