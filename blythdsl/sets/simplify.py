"""Views that are linear after all: quantiles, and moments whose lower moments the set fixes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from blythdsl.formula import Formula, const, substitute, term
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Constraint, Linear, Margin, Never, View
from blythdsl.sets.ranges import Range, affine
from blythdsl.sets.scales import spread
from blythdsl.sets.statistics import Central, Mean, Quantile, Term

_SAMPLE = 4096


def simplified(constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """A view that becomes linear may fix a moment that another one needs."""
    current = list(constraints)
    while True:
        for place, view in enumerate(current):
            if isinstance(view, View) and (linear := _as_linear(view, current)):
                current[place : place + 1] = linear
                break
        else:
            return tuple(current)


def _as_linear(view: View, known: Sequence[Constraint]) -> list[Constraint]:
    fixed = {term(each): _resolved(each, known) for each in view.statistic.terms}
    ends = Range(substitute(view.statistic.formula, fixed), view.low, view.high).peeled()
    if ends is None:
        return [Never(view.origin, f"`{view.text}` is never negative")]
    parts = {part.value: float(c) for part, c in affine(ends.quantity)[0].items()}
    if len(parts) == 1 and type(only := next(iter(parts))) is Quantile:
        return _quantile(view, only, ends)
    if not parts:
        # The other lines settle this view. It stays, to be checked and to be named in a clash.
        return _one_mean(view, known)
    if not all(isinstance(part, Mean) for part in parts) or len({id(p.per) for p in parts}) > 1:
        return []
    if not all(map(math.isfinite, parts.values())):
        return []
    values = reduce(np.add, (c * part.values for part, c in parts.items()))
    per = next(iter(parts)).per
    return [Linear(view.origin, view.text, values, ends.low, ends.high, per, view=view)]


def _one_mean(view: View, known: Sequence[Constraint]) -> list[Constraint]:
    if len(view.statistic.terms) != 1:
        return []
    (only,) = view.statistic.terms
    mean, ends = _as_mean(only, known), Range(view.statistic.formula, view.low, view.high).peeled()
    if mean is None or ends is None or ends.quantity.op != "term":
        return []
    return [Linear(view.origin, view.text, mean.values, ends.low, ends.high, mean.per, view=view)]


def _resolved(part: Term, known: Sequence[Constraint]) -> Formula:
    mean = _as_mean(part, known)
    if mean is None:
        return term(part)
    if (value := _fixed(mean.values, mean.per, known)) is not None:
        return const(value)
    if mean.per is not None and (chance := _fixed(mean.per, None, known)):
        return term(Mean(mean.values / chance))
    return term(mean)


def _as_mean(part: Term, known: Sequence[Constraint]) -> Mean | None:
    if not isinstance(part, Central):
        return part if isinstance(part, Mean) else None
    means = [_fixed(factor, part.per, known) for factor in part.factors]
    if len(means) == 2 and means.count(None) == 1 and part.factors[0] is not part.factors[1]:
        # One known mean is enough for a covariance: the other factor may have any centre.
        means = [np.median(f) if m is None else m for f, m in zip(part.factors, means, strict=True)]
    if None in means:
        return None
    product = reduce(
        np.multiply, (f - np.float64(m) for f, m in zip(part.factors, means, strict=True))
    )
    return Mean(product if part.per is None else product * part.per, part.per)


def _fixed(values: Floats, per: Floats | None, known: Sequence[Constraint]) -> float | None:
    """The mean of the values, if the equalities leave it no freedom."""
    rows = [c for c in known if isinstance(c, Linear) and c.per is per and c.low == c.high]
    for row in rows:
        if row.values is values:
            return float(row.low)
    margins = [c for c in known if isinstance(c, Margin) and c.low == c.high and per is None]
    for margin in margins:
        by_label = np.zeros(len(margin.labels))
        by_label[margin.codes] = values
        if np.array_equal(by_label[margin.codes], values):
            return float(by_label @ np.array(margin.low, float))
    inside = np.arange(len(values)) if per is None else np.flatnonzero(per)
    for chosen in (inside[:: max(1, len(inside) // _SAMPLE)], inside):
        centred = [(row.values[chosen] - float(row.low)) / spread(row.values) for row in rows]
        matrix, wanted = np.column_stack([np.ones(len(chosen)), *centred]), values[chosen]
        fit = np.linalg.lstsq(matrix, wanted)[0]
        if np.abs(matrix @ fit - wanted).max() > 256 * EPSILON * np.abs(wanted).max():
            return None
    return float(fit[0])


def _quantile(view: View, part: Quantile, ends: Range) -> list[Constraint]:
    distinct = part.distinct
    # A target that went through arithmetic still means the value that it rounds to.
    low, high = float(ends.low), float(ends.high)
    low, high = low - 4 * EPSILON * abs(low), high + 4 * EPSILON * abs(high)
    below, above = distinct[distinct < low], distinct[distinct > high]
    if len(below) + len(above) == len(distinct):
        nearest = " and ".join(f"{value:.12g}" for value in (*below[-1:], *above[:1]))
        text = f"`{view.text}` is always the value of some row, and none is at its target"
        hint = "write `<=` or `>=`, or set a chance instead, as in `P[x <= 2] == 0.95`"
        return [Never(view.origin, f"{text}; nearest to it: {nearest}", hint=hint)]
    return [
        Linear(view.origin, view.text, event, least, most, part.per, view=view)
        for event, least, most in part.rows(low, high)
    ]
