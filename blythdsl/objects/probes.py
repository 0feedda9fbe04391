"""Points of domains at which to try a claim. They may refute it, and they never prove it.

Proofs over the same domains are in `boxes`. All points are the same on every run.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.analysis.features import features_of
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.turning_places import scales
from blythdsl.formula import ZERO, Formula, apply, evaluate_formula, var, walk
from blythdsl.numerics.arrays import Floats
from blythdsl.objects.boxes import Domains, Product
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.measures import Landmark
from blythdsl.objects.points import Points

_STEPS = np.array([1, 2, 0.5, 3, 5, 0.13, 11, 0.02])
_SHARES = np.array([0.5, 0.3, 0.8, 0.1, 0.95, 0.02, 0.62])
# Not a round number, so that a probe does not fall on a lone zero or pole by chance.
_ODD = 1.03
# Limits on effort.
_RANDOM_POINTS, _MOST_CELLS, _MOST_MARKS, _MOST_MARKED = 400, 400_000, 40, 8
_PROBE = var("the probe")


def ordinary_points(domain: Domain, marks: Sequence[float] = ()) -> NDArray[Any]:
    """A few round points between and beyond the marks, the most ordinary first."""
    if isinstance(domain, Finite):
        return Points.cells(domain.points)
    assert isinstance(domain, Stretch)
    known = _with_ends(domain, marks)
    known = known if len(known) else np.zeros(1)
    outside = np.c_[known[-1] + _STEPS, known[0] - _STEPS].ravel()
    own = known if isinstance(domain, Integers) else known[:0]
    return _members(domain, np.r_[_between(known, _SHARES), outside, own])


def _with_ends(domain: Stretch, marks: Iterable[float]) -> Floats:
    return np.unique([mark for mark in (*marks, *domain.bounds()) if math.isfinite(mark)])


def _between(marks: Floats, shares: Floats) -> Floats:
    return np.ravel(marks[:-1] + shares[:, None] * np.diff(marks))


def _members(domain: Stretch, points: Floats) -> Floats:
    """Those that lie in the domain, once each and in their order."""
    points = np.round(points) + 0.0 if isinstance(domain, Integers) else points
    inside = evaluate_formula(domain.contains(_PROBE), {_PROBE.value: points})
    points = points[np.isfinite(points) & (inside != 0)]
    firsts = np.sort(np.unique(points, return_index=True)[1])
    return np.asarray(points[firsts])


def _on_every_scale(
    domain: Stretch, places: Iterable[float], decades: float, per_decade: float
) -> Floats:
    """Ladders from zero and the ends, and points on both sides of each place, in rising order."""
    low, high = domain.bounds()
    rungs = _ODD * np.logspace(-decades, decades, int(2 * decades * per_decade) + 1)
    marks = _with_ends(domain, places)
    beside = np.maximum(abs(marks), 1e-3)[:, None] * _ODD * np.array([-1e-2, -1e-6, 1e-6, 1e-2])
    parts = [rungs, -rungs, low + rungs, high - rungs, (marks[:, None] + beside).ravel()]
    parts.append(_between(marks, np.array([_ODD / 2])))
    if np.isfinite(high - low):
        parts.append(low + (high - low) * (np.arange(12) + _ODD / 2) / 12)
    points = np.concatenate(parts)
    if isinstance(domain, Integers):
        first = max(low, min(-10, high - 20))
        points = np.r_[np.floor(points), np.ceil(points), marks, first + np.arange(21)]
        return np.sort(_members(domain, points))
    return np.unique(points[(low < points) & (points < high)])


def _features(formulas: Iterable[Formula], x: Formula) -> Floats:
    found = [features_of(formula, (), x) for formula in formulas]
    places = [p for each in found for p in (*each.breaks, *each.poles, *each.centres)]
    return Points.cells([place for place in places if place.is_constant])


def probe_points(
    domains: Domains, formulas: Sequence[Formula], decades: float, count: int = _RANDOM_POINTS
) -> Points:
    """Points with nothing special about them, with sizes from 10^-decades to 10^decades.

    For one coordinate they also lie on both sides of each break, peak and scale of the formulas,
    and of each number written in them. For several there are `count` random ones.
    """
    domains = list(domains)
    if len(domains) != 1:
        return scattered(domains, decades=decades, count=count)
    ((x, domain),) = domains
    if not isinstance(domain, Stretch):
        return Points({x.value: Points.cells(domain.formulas)})
    own = [formula for formula in formulas if formula.variables <= {x.value}]
    written = Points.cells(
        [n for n in walk(*own) if n.is_constant and not isinstance(n.value, str)]
    )
    places = np.r_[_features(own, x), written, -written, scales(own, x, -np.inf, np.inf)]
    return Points({x.value: _on_every_scale(domain, places, decades, per_decade=2)})


def scattered(
    domains: Domains,
    given: Points | None = None,
    near: Sequence[Landmark] = (),
    *,
    decades: float = 4,
    count: int = _RANDOM_POINTS,
) -> Points:
    """Random points: half of ordinary size, and half with sizes from 10^-decades to 10^decades.

    `given` has the other variables of the domains, and there is a point for each of its own.
    A coordinate lies a few scales from the landmark that it is `near`, where that is in its domain.
    """
    count = given.count if given else count
    random = np.random.default_rng(0)
    sizes = 10 ** random.uniform(-decades, decades, count)
    sizes[::2] = 10 ** random.uniform(-0.7, 1.2, len(sizes[::2]))
    marks = {mark.coordinate: mark for mark in near}
    points = Points(given or {})
    for x, domain in domains:
        # At a quarter of the points each coordinate has a size of its own.
        sizes[3::4] = 10 ** random.uniform(-decades, decades, len(sizes[3::4]))
        drawn = _drawn(domain, points, sizes, random)
        mark = marks.get(x)
        if mark and (mark.location.variables | mark.scale.variables) <= points.keys():
            place, scale = (evaluate_formula(f, points) for f in (mark.location, mark.scale))
            likely = place + scale * random.standard_normal(count)
            likely = likely if isinstance(domain, Interval) else np.round(likely)
            inside = evaluate_formula(domain.contains(x), {**points, x.value: likely})
            drawn = np.where(inside != 0, likely, drawn)
        points[x.value] = drawn
    return Points({name: values for name, values in points.items() if name not in (given or ())})


def _drawn(domain: Domain, known: Points, sizes: Floats, random: np.random.Generator) -> Any:
    count = len(sizes)
    if isinstance(domain, Finite):
        cells = [np.broadcast_to(evaluate_formula(p, known), count) for p in domain.points]
        kind = float if all(cell.dtype.kind in "fb" for cell in cells) else object
        return np.array(cells, kind)[random.integers(len(cells), size=count), np.arange(count)]
    low, high = (evaluate_formula(end, known) for end in domain.formulas)
    steps, whole = sizes * random.standard_normal(count), isinstance(domain, Integers)
    if np.isfinite(low).all() and np.isfinite(high).all():
        share = np.clip((1 + steps / (1 + abs(steps))) / 2, 1e-6, 1 - 1e-6)
        return np.floor(low + share * (high - low + 1)) if whole else low + share * (high - low)
    steps = np.trunc(steps) if whole else steps
    if np.isfinite(low).all():
        return low + abs(steps)
    return high - abs(steps) if np.isfinite(high).all() else steps


def combinations(axes: Points, most: int) -> Points:
    """Every combination of the axes' points, or a fixed random choice of them."""
    sizes = [len(points) for points in axes.values()]
    if not sizes:
        return Points()
    if math.prod(sizes) <= most:
        rows = np.indices(sizes).reshape(len(sizes), -1)
    else:
        rows = np.random.default_rng(0).integers(0, np.array(sizes)[:, None], (len(sizes), most))
        rows[:, 0] = 0
    return Points(
        {name: points[row] for (name, points), row in zip(axes.items(), rows, strict=True)}
    )


def counterexample(fault: Formula, domains: Domains, *, extreme: bool = True) -> Points | None:
    """One point at which a condition holds that never should. None does not prove that it cannot.

    Probes come first, and then a search by bounds. Rounding can mislead `extreme` probes, as it
    cannot the bounds. The point has only the coordinates that the condition names.
    """
    if fault is ZERO:
        return None
    domains = [(x, domain) for x, domain in domains if x.value in fault.variables]
    if enclose(fault, Product(domains).exact_box()).is_zero:
        return None
    # The features of a long vector's coordinates would cost more than the probes.
    marked = fault if len(domains) <= _MOST_MARKED else ZERO
    axes = Points(
        {x.value: _tried(marked, x, d) if extreme else ordinary_points(d) for x, d in domains}
    )
    points = combinations(axes, max(50, min(20_000, _MOST_CELLS // max(len(axes), 1))))
    holds = np.flatnonzero(evaluate_formula(fault, points))
    if len(holds):
        return points.rows(holds[:1])
    point = Product(domains).decide(apply("not", fault)).counterexample
    return Points({name: np.array([at]) for name, at in point.items()}) if point else None


def _tried(fault: Formula, x: Formula, domain: Domain) -> NDArray[Any]:
    """Ordinary points first, then the condition's own features and closed ends, then all scales."""
    if not isinstance(domain, Stretch):
        return ordinary_points(domain)
    marks = _features([fault], x)[:_MOST_MARKS].tolist()
    known = _with_ends(domain, marks)
    fine = _between(known, np.linspace(0, 1, 257))
    ladders = _on_every_scale(domain, marks, decades=9, per_decade=8)
    return _members(domain, np.r_[ordinary_points(domain, marks), fine, known, 0.0, ladders])
