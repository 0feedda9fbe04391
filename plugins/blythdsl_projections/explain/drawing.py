"""The picture of a projection: what moved, and how unevenly the rows were reweighted."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from blythdsl.objects import Layer, Picture
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Central, Linear, Margin, Mean, Quantile, View
from blythdsl.tables import bin_edges
from blythdsl_projections.explain.fit import Fit

_PANELS = 5
_BARS = 24
_MOST_MARKERS = 40


def pictures(fit: Fit) -> list[Picture]:
    return [*islice(_comparisons(fit), _PANELS), _spread(fit)]


def _comparisons(fit: Fit) -> Iterator[Picture]:
    sides = {"base": fit.base.probs, "projected": fit.solution.probs}
    seen = set()
    for _, constraint in fit.piece.as_written():
        if isinstance(constraint, Margin):
            shown = np.sort(np.argsort(-constraint.shares(fit.solution.probs))[:_BARS])
            names = [str(constraint.labels[code]) for code in shown]
            layers = [
                Layer("bars", names, constraint.shares(p)[shown], n) for n, p in sides.items()
            ]
            yield Picture(layers, constraint.text.partition("[")[2][:-1], "share")
        elif (column := _column(constraint)) is not None and id(column[1]) not in seen:
            seen.add(id(column[1]))
            yield _distributions(*column, sides)
    if not seen and not fit.piece.of(Margin):
        yield _distributions("row", np.arange(1.0, fit.rows + 1), None, sides)


def _column(constraint: object) -> tuple[str, Floats, Floats | None] | None:
    """The name and the values of what a constraint averages, and its condition."""
    if isinstance(constraint, Linear) and constraint.formula is not None:
        return repr(constraint.formula), constraint.values, constraint.per
    if isinstance(constraint, View):
        part, name = constraint.statistic.terms[0], f"the values in {constraint.text}"
        if isinstance(part, Central | Mean | Quantile):
            return name, part.factors[0] if isinstance(part, Central) else part.values, part.per
    return None


def _distributions(
    name: str, values: Floats, event: Floats | None, sides: dict[str, Floats]
) -> Picture:
    if event is not None:
        values = values[event > 0]
        sides = {label: p[event > 0] / (p[event > 0].sum() or 1) for label, p in sides.items()}
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _BARS:
        names = [f"{value:.4g}" for value in distinct]
        layers = [Layer("bars", names, np.bincount(codes, p), label) for label, p in sides.items()]
        return Picture(layers, name, "probability")
    return Picture(
        [_histogram(values, p, label) for label, p in sides.items()], name, "probability"
    )


def _histogram(values: Floats, weights: Floats, label: str) -> Layer:
    heights, edges = np.histogram(values, bin_edges(values), weights=weights)
    return Layer("region", np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0], label)


def _spread(fit: Fit) -> Picture:
    ratios = np.sort(fit.ratios)
    places = np.unique(np.linspace(0, len(ratios) - 1, 400).round().astype(int))
    layers = [
        Layer(
            "curve" if len(ratios) > _MOST_MARKERS else "curve_points",
            (places + 1) / len(ratios),
            ratios[places],
        ),
        Layer("levels", [], [1.0]),
    ]
    is_wide = ratios[0] > 0 and ratios[-1] > 20 * ratios[0]
    title = f"effective size {fit.ess.value:,.4g} of {fit.rows:,} rows"
    return Picture(layers, "share of the rows", "ratio to the base", title, log_y=bool(is_wide))
