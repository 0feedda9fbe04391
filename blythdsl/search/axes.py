"""Where a search along one coordinate starts, and how it approaches an end it cannot reach."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from blythdsl.analysis.breakpoints import Change
from blythdsl.errors import Unverified
from blythdsl.formula.labels import label_of
from blythdsl.numerics.extrapolation import STEADY_STEPS, Limit
from blythdsl.numerics.subdivision import thinned
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points
from blythdsl.search.breaks import MARGIN, Breaks, Edge, breaks_of
from blythdsl.search.lines import Curve
from blythdsl.search.planes import grid_of

# Nine values allow three rounds of extrapolation, over 4^8 = 65,536 times the first distance.
RUNGS = 8
RUNG_RATIO = 4.0
# In units of `Distances`. So far from every seed, the samples give way to a ladder.
CORE_REACH = 16.0
# A limit on effort. A search that meets it is refused.
MOST_SEEDS = 2000

Distances = Callable[[Floats], Floats]
"""For sorted places, the length of each gap, in units over which the function can change."""


@dataclass(frozen=True, eq=False)
class Ladder:
    """Places that approach an open or infinite end, each four times as near as the last.

    `limit` is the function's, if its series gives it. If not, the rungs say nothing of the end
    until they are `past` the last place at which the formulas change. Beyond the place `listed`
    there are more jumps, each about as large as `ripple`. `tops` gives the curve through their
    tops, where it is known.
    """

    end: float
    rungs: Floats
    limit: Limit | None = None
    past: float = np.nan
    listed: float = np.nan
    ripple: float = 0.0
    tops: Callable[[Curve, Floats], tuple[Floats, Floats]] | None = None

    @property
    def side(self) -> float:
        return float(np.sign(self.end - self.rungs[0]))

    def before(self, place: float) -> float:
        """The place that is one rung farther from the end."""
        if np.isfinite(self.end):
            return self.end + (place - self.end) * RUNG_RATIO
        centre = self.rungs[0] - (self.rungs[1] - self.rungs[0]) / (RUNG_RATIO - 1)
        return float(centre + (place - centre) / RUNG_RATIO)

    def unlisted(self, places: Floats) -> Any:
        return (places - self.listed) * self.side > 0

    def passing(self, scale: float, origin: float, whole: bool) -> Ladder:
        """With enough rungs that the last few, from which a limit is read, lie past a scale.

        That is a distance from `origin`; or, towards a finite end, the reciprocal of one.
        """
        infinite = math.isinf(self.end)

        def places(t: Any) -> Any:
            return origin + self.side * (t if infinite else -1 / t)

        distance = abs(self.rungs[-1] - origin)
        reached = distance if infinite else 1 / distance
        wanted = scale * RUNG_RATIO ** (STEADY_STEPS + 1)
        count = max(0, math.ceil(math.log(wanted / reached, RUNG_RATIO)))
        more = places(reached * RUNG_RATIO ** np.arange(1, count + 1))
        more = more[np.abs(more - origin) > MARGIN * abs(origin)]
        rungs = np.r_[self.rungs, np.round(more) if whole else more]
        return replace(self, rungs=rungs, past=float(places(scale * RUNG_RATIO)))

    def among(self, breaks: Breaks, grid: Floats) -> Ladder:
        """If the breaks have not stopped by its last rung in the grid, they go on beyond it."""
        rungs = self.rungs[np.isin(self.rungs, grid)]
        last = (breaks.at - self.before(rungs[-1])) * self.side > 0
        if last.sum() < 3:
            return self
        # Jumps up and down take turns, so the values stay within two of the largest.
        return replace(self, listed=rungs[-1], ripple=2 * np.abs(breaks.rises[:, last]).max())


@dataclass(frozen=True, eq=False)
class Axis:
    """`places` is all of a listed axis, and a first sample of any other. Labels go by number.

    `unlisted` says why the `breaks` are not all that there are, if they are not.
    """

    name: str
    kind: Literal["real", "whole", "listed"]
    places: Floats
    ladders: tuple[Ladder, ...] = ()
    labels: NDArray[np.object_] | None = None
    breaks: Breaks = field(default_factory=Breaks)
    unlisted: str = ""

    @classmethod
    def listed(cls, name: str, domain: Domain, most: int) -> Axis | None:
        """The axis of a finite domain, or of a range of at most so many whole numbers."""
        if isinstance(domain, Integers):
            low, high = domain.bounds()
            return cls(name, "listed", np.arange(low, high + 1)) if high - low < most else None
        if isinstance(domain, Interval) and np.ptp(domain.bounds()) == 0:
            return cls(name, "listed", np.array(domain.bounds()[:1]))
        if not isinstance(domain, Finite):
            return None
        return cls.of_cells(name, np.array([label_of(p.value) for p in domain.points], object))

    @classmethod
    def of_cells(cls, name: str, cells: NDArray[Any]) -> Axis:
        """The axis that lists the distinct numbers or labels of a column."""
        if any(isinstance(cell, str) for cell in cells):
            labels = np.array(list(dict.fromkeys(cells)), object)
            return cls(name, "listed", np.arange(len(labels), dtype=float), labels=labels)
        return cls(name, "listed", np.unique(cells.astype(float)))

    @classmethod
    def seeded(
        cls,
        name: str,
        domain: Stretch,
        seeds: Floats,
        distances: Distances,
        fineness: Fineness,
        crowded: Sequence[Floats] = (),
    ) -> Axis:
        """Places that are even by `distances`, and that crowd about each seed.

        Of each `crowded` list, only enough become seeds to leave none of it far from one.
        """
        low, high = domain.bounds()
        seeds = np.concatenate([seeds, *(_spaced(each, distances) for each in crowded)])
        seeds = np.unique(seeds[np.isfinite(seeds) & (seeds >= low) & (seeds <= high)])
        if len(seeds) > MOST_SEEDS:
            raise Unverified(
                f"the formulas change their form at {len(seeds):,} places; "
                f"a search covers at most {MOST_SEEDS:,}"
            )
        if not len(seeds) or np.isfinite([low, high]).sum() == 1:
            seeds = np.union1d(seeds, [np.clip(0.0, low, high) if np.isinf(high - low) else low])
        scales = _scales(seeds, low, high, distances)
        ladders = _ladders(domain, seeds, scales)
        first = next((each.rungs[0] for each in ladders if each.end == low), low)
        last = next((each.rungs[0] for each in ladders if each.end == high), high)
        even = _even(first, last, seeds, distances, fineness)
        crowds = [
            _crowd(seed, scale * fineness.step, first, last, fineness.growth)
            for seed, scale in zip(seeds, scales, strict=True)
        ]
        wanted = np.concatenate([[even, np.gradient(even)], *crowds], axis=1)
        places = thinned(wanted[0], 0.55 * wanted[1], kept=(first, last))
        if isinstance(domain, Interval):
            return cls(name, "real", places, ladders)
        rounded = tuple(Ladder(each.end, np.round(each.rungs)) for each in ladders)
        return cls(name, "whole", np.unique(np.round(places)), rounded)

    def cut_by(self, edges: Sequence[Edge], grid: Floats, others: Points) -> Axis:
        """With a break wherever an edge crosses it, over a part of its `grid`.

        `others` holds the other axes still.
        """
        breaks, unlisted = breaks_of(edges, self.name, grid, others, self.kind == "whole")
        ladders = tuple(each.among(breaks, grid) for each in self.ladders)
        jumps = any(edge.switch.change is not Change.KINK for edge in edges)
        endless = any(jumps and not each.ripple and np.isfinite(each.listed) for each in ladders)
        reason = f"the risk has more jumps along {self.name} than can be listed"
        places = self.places if self.kind == "whole" else self.places[breaks.are_clear(self.places)]
        reason *= bool(unlisted or endless)
        return replace(self, places=places, ladders=ladders, breaks=breaks, unlisted=reason)

    @property
    def grid(self) -> Floats:
        """The places and all the rungs."""
        return np.unique(np.concatenate([self.places, *(each.rungs for each in self.ladders)]))

    @property
    def is_ragged(self) -> bool:
        """Whether breaks go on towards some end, past those that are listed."""
        return any(np.isfinite(each.listed) for each in self.ladders)

    def cells(self, places: Floats) -> NDArray[Any]:
        """The places as formulas take them."""
        return places if self.labels is None else self.labels[places.astype(int)]

    @property
    def middle(self) -> float:
        """A place with nothing special about it: 0 or 1 if either is well inside."""
        inside = [
            c for c in (0.0, 1.0) if self.kind == "real" and self.places[0] < c < self.places[-1]
        ]
        return inside[0] if inside else float(self.places[len(self.places) // 2])

    def places_of(self, cells: NDArray[Any]) -> Floats:
        places = cells if self.labels is None else (cells[:, None] == self.labels).argmax(axis=1)
        return places.astype(float)

    def text(self, place: float) -> str:
        cell = self.cells(np.array([place]))[0]
        return f'"{cell}"' if isinstance(cell, str) else f"{cell + 0:.6g}"


@dataclass(frozen=True)
class Fineness:
    """The fewest and most evenly spread places, their step, and the growth of gaps from a seed.

    Away from its seeds a function changes only as fast as the distance from them, so `most` limits
    no feature.
    """

    least: int
    most: int
    step: float
    growth: float


class Axes(tuple[Axis, ...]):
    """A product of axes. A point of it is a row of places, one for each axis."""

    @cached_property
    def free(self) -> list[int]:
        """The columns of the axes that are not listed."""
        return [column for column, axis in enumerate(self) if axis.kind != "listed"]

    @property
    def slices(self) -> Floats:
        """A point for each combination of the listed axes' values."""
        return grid_of(*(a.places if a.kind == "listed" else a.places[:1] for a in self))

    def points(self, places: Floats) -> Points:
        """Rows of places as formulas take them."""
        return Points(
            {axis.name: axis.cells(places[:, column]) for column, axis in enumerate(self)}
        )

    def places_of(self, points: Points) -> Floats:
        return np.column_stack([axis.places_of(points[axis.name]) for axis in self])

    def text(self, place: Floats) -> str:
        return ", ".join(f"{a.name} = {a.text(p)}" for a, p in zip(self, place, strict=True))


def _spaced(places: Floats, distances: Distances) -> Floats:
    places = np.unique(places)
    walked = np.r_[0.0, np.cumsum(distances(places))]
    return places[np.unique(walked // CORE_REACH, return_index=True)[1]]


def _scales(seeds: Floats, low: float, high: float, distances: Distances) -> Floats:
    """How far from each seed the function can change: one unit, or up to the next seed."""
    gaps = np.diff(np.concatenate([[-np.inf], seeds, [np.inf]]))
    scales = np.minimum(np.minimum(gaps[1:], gaps[:-1]), high - low)
    for index, seed in enumerate(seeds):
        side = 1 if high - seed >= seed - low else -1
        offsets = np.geomspace(1e-30, 1e30, 121)
        offsets = offsets[(offsets > 1e-12 * abs(seed)) & (offsets < max(high - seed, seed - low))]
        lengths = np.cumsum(distances(np.sort(seed + side * offsets))[::side])
        # A scale parameter is infinitely far from 0, which says nothing about the function.
        unit = offsets[1:][lengths >= 1][:1]
        if len(unit) and unit[0] > 1e-27:
            # Within one unit the function is smooth, however close the seeds are.
            scales[index] = unit[0]
    return np.where(np.isfinite(scales), scales, np.maximum(np.abs(seeds), 1.0))


def _ladders(domain: Stretch, seeds: Floats, scales: Floats) -> tuple[Ladder, ...]:
    low, high = domain.bounds()
    closed = (domain.low_closed, domain.high_closed) if isinstance(domain, Interval) else (1, 1)
    steps = RUNG_RATIO ** np.arange(RUNGS + 1)
    ladders = []
    for end, inward, reached in ((low, 1, closed[0]), (high, -1, closed[1])):
        if np.isinf(end):
            centre = seeds[np.argmin(np.abs(seeds))]
            reach = (CORE_REACH * scales + 4 * np.abs(seeds - centre)).max()
            ladders.append(Ladder(end, centre - inward * reach * steps))
        elif not reached:
            nearest = min(high - low, *np.abs(seeds - end)[seeds != end], *scales[seeds == end])
            nearest = nearest if np.isfinite(nearest) else scales.min()
            offsets = max(nearest / 4 / CORE_REACH, 1e-9 * abs(end)) / steps
            ladders.append(Ladder(end, end + inward * offsets))
    return tuple(ladders)


def _even(
    first: float, last: float, seeds: Floats, distances: Distances, fineness: Fineness
) -> Floats:
    offsets = (last - first) * np.geomspace(1e-4, 1, 41)
    near = (np.concatenate([[first, last], seeds])[:, None] + np.r_[-offsets, offsets]).ravel()
    pilot = np.unique(np.clip(np.concatenate([np.linspace(first, last, 513), near]), first, last))
    lengths = distances(pilot) / fineness.step
    lengths *= min(1.0, fineness.most / max(lengths.sum(), 1.0))
    lengths = np.maximum(lengths, np.diff(pilot) / (last - first) * (fineness.least - 1))
    walked = np.concatenate([[0.0], np.cumsum(lengths)])
    stops = np.linspace(0, walked[-1], 2 * round(walked[-1] / 2) + 1)
    return np.asarray(np.interp(stops, walked, pilot))


def _crowd(seed: float, step: float, first: float, last: float, growth: float) -> Floats:
    """Places about a seed, and their gaps, which grow with the distance from it."""
    rate = np.log(growth)
    reach = np.arcsinh(max(last - seed, seed - first) * rate / step) / rate
    turns = np.arange(-np.ceil(reach), np.ceil(reach) + 1) * rate
    places, gaps = seed + step * np.sinh(turns) / rate, step * np.cosh(turns)
    gaps = np.where(turns == 0, min(step, last - first) * 1e-3, gaps)
    return np.array([places, gaps])[:, (places > first) & (places < last)]
