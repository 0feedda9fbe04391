"""Independent draws from a distribution, as a table."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import Formula, compare, evaluate_formula, var
from blythdsl.integration import Integral, independent_parts
from blythdsl.measures import Gaussian
from blythdsl.objects import check_cells
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Stretch
from blythdsl.objects.families import Law
from blythdsl.objects.integrals import Integration
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.numbers import Floats
from blythdsl.tables import Listing, Table

# A cell is cut until a uniform draw within it moves the distribution function by less than this.
_UNEVEN = 3e-8
# A tail this light is left out.
_NEVER = 1e-11
_LOW, _HIGH = var("the lower end"), var("the upper end")


def table_of_draws(context: Context, source: Measure | Table, count: int, seed: int) -> Table:
    random = np.random.default_rng(seed)
    if isinstance(source, Table):
        source.require_weight()
        check_cells(len(source.columns), count, "columns of draws")
        return Table(source.taken(random.choice(source.rows, count, p=source.probs)).frame)
    check_cells(len(source.coordinates), count, "columns of draws")
    names = (x.value.replace("[", "_").removesuffix("]") for x in source.coordinates)
    columns = zip(names, _draws(context, source, count, random), strict=True)
    cells = {
        name: Listing.column(name, tuple(each) if each.dtype == object else each)
        for name, each in columns
    }
    return Table.of(cells).with_source(*cells.values())


def _draws(
    context: Context, measure: Measure, count: int, random: np.random.Generator
) -> list[Any]:
    """An array for each coordinate."""
    law = measure.underlying
    if isinstance(law, Independent):
        return [each for part in law.parts for each in _draws(context, part, count, random)]
    if normal := Gaussian.of(measure):
        return list(
            (
                normal.mean + random.standard_normal((count, len(normal.mean))) @ normal.root.T
            ).T.copy()
        )
    if (
        isinstance(law, Law)
        and law.family.inverse_cdf
        and all(p.is_constant for p in law.parameters.values())
    ):
        parameters = {name: float(each.value) for name, each in law.parameters.items()}
        return [law.family.inverse_cdf(random.random(count) + 2.0**-54, **parameters)]
    if represented := law.as_draws():
        parts, formulas = represented
        values = dict(
            zip(
                (x.value for x in parts.coordinates),
                _draws(context, parts, count, random),
                strict=True,
            )
        )
        return [np.broadcast_to(evaluate_formula(each, values), count) for each in formulas]
    components = measure.components
    masses = [context.solve(Integration((part,), rtol=1e-10)).answer for part in components]
    if any(each.status.any() for each in masses) or not any(each.values.any() for each in masses):
        raise NoAnswer(f"this {measure.kind} is improper, so nothing can be drawn from it")
    top = max(each.log_scale[0] for each in masses if each.values.any())
    shares = np.array(
        [each.values[0, 0] * math.exp(min(each.log_scale[0] - top, 0)) for each in masses]
    )
    chosen = random.choice(len(shares), count, p=shares / shares.sum())
    found = [
        _of_component(part, int((chosen == index).sum()), random)
        for index, part in enumerate(components)
        if (chosen == index).any()
    ]
    order = np.argsort(np.argsort(chosen, kind="stable"))
    return [np.concatenate([each[x] for each in found])[order] for x in measure.coordinates]


def _of_component(
    component: Component, count: int, random: np.random.Generator
) -> dict[Formula, Any]:
    found = {}
    for part in independent_parts(component):
        if len(part.domains) > 1:
            names = " and ".join(f"`{x}`" for x, _ in part.domains[:3])
            raise Unverified(
                f"`draw` takes independent or normal coordinates, but {names} depend on each other"
            )
        ((x, domain),) = part.domains
        if isinstance(domain, Finite):
            masses = (
                Integral(part, [compare("eq", x, point) for point in domain.points])
                .run()
                .verified()
                .values[:, 0]
            )
            points = np.array(
                [p.value for p in domain.points], object if domain.has_labels else float
            )
            found[x] = random.choice(points, count, p=masses / masses.sum())
        else:
            edges, cumulative = _distribution_function(part)
            places = np.interp(random.random(count), cumulative, edges)
            found[x] = (
                np.ceil(places).clip(edges[0] + 1) if isinstance(domain, Integers) else places
            )
    return found


def _distribution_function(part: Component) -> tuple[Floats, Floats]:
    """Points, and the chance at or below each, between which it is linear."""
    ((x, domain),) = part.domains
    assert isinstance(domain, Stretch)
    is_whole, (low, high) = isinstance(domain, Integers), domain.bounds()
    within = Integral(
        replace(part, domains=((x, replace(domain, low=_LOW + is_whole, high=_HIGH)),))
    )
    whole = Integral(part)
    _, nodes, logs = whole.nodes()
    total = whole.run()

    def masses(starts: Floats, stops: Floats) -> Floats:
        found = within.run({_LOW.value: starts, _HIGH.value: stops}, 1e-9).verified()
        shares: Floats = (
            found.values[0] * np.exp(found.log_scale - total.log_scale) / total.values[0]
        )
        return shares

    def beyond(place: float, side: int) -> float:
        found = (
            Integral(part.times(compare("gt", side * x, side * place))).run(rtol=1e-3).verified()
        )
        return float(
            (found.values[0] * np.exp(found.log_scale - total.log_scale) / total.values[0])[0]
        )

    nodes = np.unique(nodes[logs > logs.max() - 15])
    width = max(float(np.ptp(nodes)), 1.0 * is_whole)
    for side, end in ((-1, low), (1, high)):
        last, stride = nodes[-(side > 0)], width
        while math.isinf(end) and beyond(last, side) > _NEVER:
            last, stride = last + side * stride, 16 * stride
            nodes = np.sort(np.r_[nodes, last])
    edges = np.unique(np.r_[nodes[:: len(nodes) // 64 + 1], nodes[[0, -1]], low - is_whole, high])
    edges = edges[np.isfinite(edges)]
    edges = np.unique(np.floor(edges)) if is_whole else edges
    starts, stops = edges[:-1], edges[1:]
    open_masses, done = masses(starts, stops), []
    while len(starts):
        middles = np.floor(starts / 2 + stops / 2) if is_whole else starts / 2 + stops / 2
        is_cut = (starts < middles) & (middles < stops) & (open_masses > _UNEVEN / 100)
        done.append((stops[~is_cut], open_masses[~is_cut]))
        starts, middles, stops, both = (
            each[is_cut] for each in (starts, middles, stops, open_masses)
        )
        left = masses(starts, middles) if len(starts) else both
        is_even = np.abs(left - both * (middles - starts) / (stops - starts)) <= _UNEVEN
        # A cell about a peak has equal halves too, so only a light one is left whole.
        is_even &= both < 1e-3
        starts, stops = np.r_[starts, middles], np.r_[middles, stops]
        open_masses, is_even = np.r_[left, np.maximum(both - left, 0)], np.tile(is_even, 2)
        done.append((stops[is_even], open_masses[is_even]))
        starts, stops, open_masses = starts[~is_even], stops[~is_even], open_masses[~is_even]
    ends, shares = map(np.concatenate, zip(*done, strict=True))
    order = np.argsort(ends)
    return np.r_[edges[0], ends[order]], np.r_[0, np.cumsum(shares[order])] / shares.sum()
