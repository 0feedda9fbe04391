"""The table of moments that `show` prints for a measure."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from blythdsl.errors import NoAnswer
from blythdsl.formula import Formula
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite
from blythdsl.objects.measures import Measure
from blythdsl.objects.summaries import Block, Grid

_MOST_ROWS = 12
_LEVELS = (Fraction(1, 40), Fraction(1, 2), Fraction(39, 40))


def moment_blocks(context: Context, measure: Measure) -> list[Block]:
    """Each coordinate's mean and spread, or for a few points their probabilities."""
    coordinates = measure.coordinates
    try:
        if len(coordinates) == 1:
            (domains,) = measure.domains.values()
            points = dict.fromkeys(p for domain in domains for p in domain.formulas)
            is_listed = len(points) <= _MOST_ROWS or any(d.has_labels for d in domains)
            if is_listed and all(isinstance(d, Finite) for d in domains):
                return [_probabilities(context, measure, list(points))]
        levels = _LEVELS if len(coordinates) == 1 else ()
        rows = [_row(context, measure, x, levels) for x in coordinates[:_MOST_ROWS]]
    except NoAnswer:
        return []
    headers = ["", "mean", "sd", *(f"{float(100 * level):g}%" for level in levels)]
    return [Grid(headers, rows, len(coordinates) - len(rows))]


def _probabilities(context: Context, measure: Measure, points: Sequence[Formula]) -> Grid:
    (x,) = measure.coordinates
    shown = points[: 2 * _MOST_ROWS]
    found = measure.expect(context, [Finite((point,)).contains(x) for point in shown], None)
    rows = [[point.value, found[index]] for index, point in enumerate(shown)]
    return Grid([x.value, "probability"], rows, len(points) - len(shown))


def _row(context: Context, measure: Measure, x: Formula, levels: Sequence[Fraction]) -> list[Any]:
    if any(domain.has_labels for domain in measure.domains[x]):
        return [x.value, None, None]
    mean, deviation = measure.expect(context, [x], None)[0], None
    if abs(mean.value) < float("inf"):
        variance = measure.expect(context, [(x - mean.value) ** 2], None)[0]
        deviation = (variance ** Fraction(1, 2)).widened(mean.wide[1])
    return [x.value, mean, deviation, *(measure.quantile(context, x, p, None) for p in levels)]
