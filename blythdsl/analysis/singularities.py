"""Removable singularities, as of (y^k - 1) / k at k = 0.

Beside a 0 / 0, rounding leaves no digits and interval bounds say nothing. There each part of the
formula in which terms cancel is bounded from its Laurent series instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from blythdsl.analysis import bounds
from blythdsl.analysis.bounds import FINITE, Bounds
from blythdsl.analysis.features import singular_where
from blythdsl.analysis.intervals import enclosures
from blythdsl.analysis.laurent import Laurent, LaurentSeries
from blythdsl.analysis.solving import solutions
from blythdsl.analysis.zeros import ZeroSearch
from blythdsl.formula.build import apply, opaque, rebuilt
from blythdsl.formula.nodes import Formula, walk
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.numerics.arrays import Floats
from blythdsl.numerics.outward import LIBRARY_ERROR

# Limits on effort. A singularity that is passed over leaves bounds that are wide, and still true.
_MOST_POINTS, _LARGEST_DIVISOR, _MOST_SEARCHES = 12, 30, 4
_RADII = 4.0 ** np.arange(-24, 16)
# A series is used as far out as its remainder is this share of its first term. Nearer the point
# the remainder falls like a high power, and farther out the plain bounds are good.
_REMAINDER = 1e-4
_MOST_DERIVATIVES = 2


@dataclass(frozen=True)
class _BySeries(Opaque):
    """A derivative of h^order q(h), where h = x - point and q is a polynomial within a radius.

    Its arguments are x, its own plain formula, the radius, q's coefficients and their errors; so
    like terms of a sum have one shape. The last error covers the remainder, and its derivatives.
    """

    point: float
    order: int
    derivatives: int = 0
    name: str = "series"

    def __call__(self, *args: Any) -> Any:
        found = self.enclose(*map(Bounds.at, args))
        return found.low / 2 + found.high / 2

    def enclose(self, x: Bounds, plain: Bounds, radius: Bounds, *numbers: Bounds) -> Bounds:
        h = bounds.add(x, Bounds.at(-self.point))
        inside = (h.low >= -radius.low) & (h.high <= radius.low)
        if not inside.any():
            return plain
        order, values, errors = self._terms([number.low for number in numbers])
        series = _polynomial(values, errors, h)
        if order:
            series = bounds.multiply(series, bounds.whole_power(h, order))
        both = Bounds(
            np.fmax(series.low, plain.low),
            np.fmin(series.high, plain.high),
            np.maximum(series.regularity, plain.regularity),
            series.nonzero,
        )
        return bounds.select(inside, bounds.select(both.low <= both.high, both, series), plain)

    def _terms(self, numbers: list[Floats]) -> tuple[int, Floats, Floats]:
        table = np.array(np.broadcast_arrays(*numbers))
        values, errors = np.split(table, 2)
        order = self.order
        for _ in range(self.derivatives):
            powers = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
            values, errors = values * (powers + order), errors * (powers + abs(order))
            values, errors = (values[1:], errors[1:]) if order == 0 else (values, errors)
            order -= order != 0
        return order, values, errors

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        if self.derivatives == _MOST_DERIVATIVES:
            return None
        further = replace(self, derivatives=self.derivatives + 1)
        return opaque(further, args[0], slopes[1], *args[2:])


def _polynomial(values: Floats, errors: Floats, h: Bounds) -> Bounds:
    """Its value at the middle, within what its slope, its coefficients and rounding allow."""
    middle, far = h.low / 2 + h.high / 2, np.maximum(-h.low, h.high)
    rounding = len(values) * LIBRARY_ERROR * abs(values)
    spread = polyval(far, errors + rounding, tensor=False)
    spread = spread + polyval(far, polyder(abs(values)), tensor=False) * (h.high - h.low) / 2
    spread = np.where(far == 0, errors[0], spread)
    value = polyval(middle, values, tensor=False)
    return bounds.add(Bounds(value, value), Bounds(-spread, spread))


def with_limits(formula: Formula, x: Formula, low: float, high: float) -> Formula:
    """The same function, with tight bounds at its removable singularities, and its limits there."""
    for point in _singular_points(formula, x, low, high)[:_MOST_POINTS]:
        radii = _RADII[4 * max(high - point, point - low) >= _RADII]
        formula = _mended(formula, LaurentSeries(x, point, np.r_[0.0, radii]))
    return formula


def _singular_points(formula: Formula, x: Formula, low: float, high: float) -> list[float]:
    """Where a divisor, or the argument of a logarithm or a root, is 0; the commonest first."""
    listed = [base for node in walk(formula) for base in singular_where(node) if base.depends_on(x)]
    points: list[float] = []
    searches = 0
    for base in dict.fromkeys(listed):
        solved = solutions(base, x)
        if solved is not None:
            points += [float(place.value) for place in solved if place.is_constant]
        elif searches < _MOST_SEARCHES and len(list(walk(base))) <= _LARGEST_DIVISOR:
            searches += 1
            points += ZeroSearch(base, x).run(low, high, most=200).at.tolist()
    # The ends too: beside a pole just outside the range, terms cancel as badly.
    margin = (high - low) / 16
    inside = [p + 0.0 for p in points if low - margin <= p <= high + margin and math.isfinite(p)]
    return sorted(set(inside), key=lambda point: (-inside.count(point), abs(point)))


def _mended(formula: Formula, series: LaurentSeries) -> Formula:
    box = {series.x.value: (series.point, series.point)}
    at_point = enclosures([formula], box)
    done: dict[Formula, Formula] = {}
    for node in walk(formula):
        new = rebuilt(node, tuple(done[arg] for arg in node.args))
        if new.op in ("add", "mul") and new.depends_on(series.x):
            at_point = at_point if new in at_point else enclosures([new], box, at_point)
            if _may_cancel(new, at_point):
                new = _cancelled(node, done, series) or new
        done[node] = new
    return done[formula]


def _may_cancel(node: Formula, at_point: dict[Formula, Bounds]) -> bool:
    """Whether a sum is 0 or has two poles, or a product has a zero and a pole."""
    value = at_point[node]
    if value.regularity >= FINITE:
        return node.op == "add" and not value.excludes_zero
    parts = [at_point.get(arg, bounds.ANYTHING) for arg in node.args]
    if node.op == "add":
        return sum(part.regularity < FINITE for part in parts) > 1
    divisors = [at_point[arg.args[0]] for arg in node.args if arg.is_reciprocal]
    zeros = sum(part.regularity >= FINITE and not part.excludes_zero for part in parts)
    return bool(zeros or any(each.regularity < FINITE for each in divisors))


def _cancelled(
    node: Formula, done: dict[Formula, Formula], series: LaurentSeries
) -> Formula | None:
    """A sum whose leading terms cancel, or a product of a zero and a pole, by its series."""
    parts = {arg: found for arg in node.args if (found := series.of(arg)) is not None}
    orders = [part.order for part in parts.values()]
    joined = [arg for arg in node.args if arg in parts]
    whole = series.of(apply(node.op, *joined)) if len(joined) > 1 else None
    if whole is None:
        return None
    cancels = whole.order > min(orders) if node.op == "add" else min(orders) < 0 < max(orders)
    numbers = _numbers_of(whole, series.radii) if cancels else None
    if numbers is None:
        return None
    plain = apply(node.op, *(done[arg] for arg in joined))
    mended = opaque(_BySeries(series.point, whole.order), series.x, plain, *numbers)
    return apply(node.op, mended, *(done[arg] for arg in node.args if arg not in parts))


def _numbers_of(series: Laurent, radii: Floats) -> list[float] | None:
    """The greatest radius that will do, the coefficients and their errors."""
    with np.errstate(all="ignore"):
        remainder = (series.high[-1] - series.low[-1]) * radii ** (len(series) - 1)
    usable = np.flatnonzero(series.valid & (remainder <= _REMAINDER * abs(series.low[0, 0])))
    if len(usable) < 2:
        return None
    terms = series.row((np.arange(len(series)), np.r_[[0] * (len(series) - 1), usable[-1]]))
    values = terms.low / 2 + terms.high / 2
    errors = np.maximum(terms.high - values, values - terms.low)
    return [radii[usable[-1]], *values, *errors]
