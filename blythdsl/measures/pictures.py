"""Pictures of measures on one variable: a curve for a density, and stems for atoms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, evaluate_formula
from blythdsl.measures.closed_forms import joint_density
from blythdsl.measures.gaussian import normal_law
from blythdsl.measures.multinormal import Gaussian
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Interval, Stretch
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.numbers import Floats, as_float, as_floats, plain
from blythdsl.objects.pictures import Layer, Picture

_LEVELS = (0.0005, 0.1, 0.9, 0.9995)
_POINTS = 400
_MOST_STEMS = 80
_MOST_COORDINATES = 7
_USUAL_REACH = 5.0


def pictures_of(context: Context, measure: Measure) -> Sequence[Picture]:
    if isinstance(measure, Independent) and len(measure.parts) <= _MOST_COORDINATES:
        return overlaid(
            context, dict(zip(map(str, measure.coordinates), measure.parts, strict=True))
        )
    if 1 < len(measure.coordinates) <= _MOST_COORDINATES and (law := Gaussian.of(measure)):
        normals = map(normal_law, law.centre, np.sqrt(law.cov.diagonal()))
        return overlaid(context, dict(zip(map(str, measure.coordinates), normals, strict=True)))
    if isinstance(measure, VectorLaw) and (marginals := _marginals(measure)):
        return overlaid(context, marginals)
    (picture,) = overlaid(context, {"": measure})
    return [replace(picture, title=str(measure) if isinstance(measure, Law) else "")]


def _marginals(law: VectorLaw) -> dict[str, Measure] | None:
    """If the family's representation of each coordinate alone is one draw, as it is."""
    if not law.family.representation:
        return None
    found = {}
    for x in law.coordinates:
        draws, (value,) = law.represented(x)
        if value is not draws.coordinates[0]:
            return None
        found[str(x)] = draws.parts[0]
    return found


def overlaid(context: Context, measures: Mapping[str, Measure]) -> Sequence[Picture]:
    """Measures of one variable on one panel, by their labels. Each of finite mass totals 1."""
    if any(list(each.shape.values()) != [None] for each in measures.values()):
        raise ProgramError(
            "only a distribution of one number has a picture",
            hint="plot one variable's cdf, as in plot d.P[mu <= t] for t in [-3, 3]",
        )
    masses = {k: as_float(context.call("mass", each), "a mass") for k, each in measures.items()}
    proper = [label for label, mass in masses.items() if 0 < mass < math.inf]
    ranges = [_bulk(context, measures[label]) for label in proper]
    ranges = ranges or [_usual_range(each) for each in measures.values()]
    drawn = {label: _layers(each, ranges) for label, each in measures.items()}
    layers = {k: [_scaled(each, 1 / masses[k], k) for each in drawn[k]] for k in proper}
    top = max((_top(each) for each in layers.values()), default=0.0)
    for label in (label for label in measures if label not in proper):
        factor = top / 2 / (_top(drawn[label]) or 1) if top else 1.0
        name = f"{label} (improper, rescaled)" if top else label
        layers[label] = [_scaled(each, factor, name) for each in drawn[label]]
    first = next(iter(measures.values()))
    everything = [layer for label in measures for layer in layers[label]]
    names = next(iter(first.shape)), _height_name(measures.values(), bool(proper))
    shown = [replace(each, y=np.where(np.isinf(each.y), np.nan, each.y)) for each in everything]
    return [Picture(shown, *names, ceiling=_ceiling(everything))]


def _height_name(measures: Iterable[Measure], proper: bool) -> str:
    continuous = {
        isinstance(each.domains[0][1], Interval) for m in measures for each in m.components
    }
    atoms = "probability" if proper else "mass"
    if len(continuous) > 1:
        return f"density, or {atoms} of an atom"
    return "density" if True in continuous else atoms


def _atoms(measure: Measure) -> list[Formula]:
    domains = (each.domains[0][1] for each in measure.components)
    return list(dict.fromkeys(p for d in domains if isinstance(d, Finite) for p in d.points))


def _stretches(measure: Measure) -> list[tuple[float, float]]:
    domains = (each.domains[0][1] for each in measure.components)
    return [domain.bounds() for domain in domains if isinstance(domain, Stretch)]


def _bulk(context: Context, measure: Measure) -> tuple[float, float]:
    """Nearly all the mass, short of heavy tails, and out to an end of the support that is near."""
    if not (stretches := _stretches(measure)):
        return math.inf, -math.inf
    (x,) = measure.coordinates
    found = tuple(measure.quantile(context, x, level, None) for level in _LEVELS)
    least, low, high, most = as_floats(found, "quantiles").tolist()
    reach = 1.5 * (high - low) or math.inf
    low, high = max(least, low - reach), min(most, high + reach)
    start, end = min(each[0] for each in stretches), max(each[1] for each in stretches)
    near = (high - low) / 3
    return start if low - start <= near else low, end if end - high <= near else high


def _usual_range(measure: Measure) -> tuple[float, float]:
    low, high = next(iter(_stretches(measure)), (math.inf, -math.inf))
    if low == -math.inf:
        low = high - 2 * _USUAL_REACH if high < math.inf else -_USUAL_REACH
    return low, high if high < math.inf else low + 2 * _USUAL_REACH


def _layers(measure: Measure, ranges: Sequence[tuple[float, float]]) -> list[Layer]:
    ranges = [(low, high) for low, high in ranges if low <= high]
    whole = (min(r[0] for r in ranges), max(r[1] for r in ranges)) if ranges else (0.0, 1.0)
    grid = np.concatenate([np.linspace(*each, _POINTS) for each in (whole, *ranges)])
    grid = np.unique(np.r_[grid, _near_landmarks(measure, *whole)])
    layers = []
    for kind in (Interval, Integers, Finite):
        parts = [each for each in measure.components if isinstance(each.domains[0][1], kind)]
        if not parts:
            continue
        if kind is Finite:
            places = [plain(point) for point in _atoms(measure)]
            labelled = any(isinstance(place, str) for place in places)
            points = np.array(places, object if labelled else float)
        else:
            points = grid if kind is Interval else np.unique(grid.round())
        heights = _heights(parts, points)
        stems = kind is Finite or (kind is Integers and len(points) <= _MOST_STEMS)
        kept = heights > 0 if stems else _touches(heights > 0)
        layers.append(Layer("stems" if stems else "curve", points[kept], heights[kept]))
    return layers


def _touches(positive: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The points from the first positive one to the last."""
    return np.maximum.accumulate(positive) & np.maximum.accumulate(positive[::-1])[::-1]


def _near_landmarks(measure: Measure, low: float, high: float) -> Floats:
    steps = np.linspace(-4, 4, 81)
    marks = [mark for each in measure.components for mark in each.landmarks]
    marks = [mark for mark in marks if mark.coordinate in measure.coordinates][:50]
    near = [evaluate_formula(m.location, {}) + steps * evaluate_formula(m.scale, {}) for m in marks]
    points = np.concatenate(near or [[]])
    return points[(low < points) & (points < high)]


def _heights(parts: Sequence[Component], points: Floats) -> Floats:
    ((x, _),) = parts[0].domains
    density = joint_density(parts)
    return np.broadcast_to(evaluate_formula(density, {x.value: points}), points.shape).astype(float)


def _top(layers: Sequence[Layer]) -> float:
    """The greatest height; for a curve with a pole, a height that shows its shape."""
    tops = [0.0]
    for heights in (np.asarray(each.y) for each in layers):
        finite = heights[np.isfinite(heights)]
        if len(finite):
            tops.append(finite.max() if len(finite) == len(heights) else np.quantile(finite, 0.97))
    return max(tops)


def _ceiling(layers: Sequence[Layer]) -> float | None:
    has_pole = any(np.isinf(np.asarray(each.y)).any() for each in layers)
    return 1.2 * _top(layers) if has_pole and _top(layers) else None


def _scaled(layer: Layer, factor: float, label: str) -> Layer:
    return replace(layer, y=np.asarray(layer.y) * factor, label=label)
