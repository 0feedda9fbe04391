"""Expectations over several counts with no last value, by sums over their likely outcomes.

What is left out is bounded on nested boxes: the chance of lying outside one, times the bound on
the integrand in the next. A count with a wide law is summed in strides of half a standard
deviation, where the integrand is analytic. That is the trapezoidal rule, whose error by Poisson's
summation formula is about exp(-8 pi^2); the strides must also reproduce the law's total.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis import Bounds, enclosures
from blythdsl.formula import Formula, evaluate_formula, evaluate_with_ties, walk
from blythdsl.objects import Points
from blythdsl.objects.domains import Integers
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import grows_like_a_power
from blythdsl_risks.expectations.sums import SMALL, chances_of

METHOD = "sums over the likely outcomes"
# In standard deviations: enough for a Poisson tail, and then for a geometric one.
_REACHES = (12, 50)
_BOXES = 2.0 ** np.arange(11)[:, None]
_CELLS_AT_ONCE = 1_000_000
# A base that changes by less across the window has no zero near it.
_STEADY = 8
_WANTED = 1e-10


def can_truncate(factors: Sequence[Factor], integrand: Formula) -> bool:
    """Whether all are counts with known tails, and the integrand grows at most like a power."""
    names = names_of([x for factor in factors for x in factor.coordinates])
    return (
        len(factors) > 1 and grows_like_a_power(integrand, names) and all(map(_is_count, factors))
    )


def _is_count(factor: Factor) -> bool:
    law = factor.law
    return bool(
        law
        and isinstance(law.support, Integers)
        and law.family.tails
        and factor.components[0].landmarks
    )


@dataclass(frozen=True)
class _Window:
    """One count's outcomes at each parameter value. The ends have a row for each nested box."""

    factor: Factor
    lows: Floats
    highs: Floats
    outside: Floats
    stride: Floats
    rounding: Floats

    @classmethod
    def of(cls, factor: Factor, at: Points, reach: float) -> _Window:
        law, mark = factor.law, factor.components[0].landmarks[0]
        assert law and isinstance(law.support, Integers)
        assert law.family.tails
        centre, scale, first, last = (
            at.evaluate(f) for f in (mark.location, mark.scale, law.support.low, law.support.high)
        )
        lows = np.maximum(np.floor(centre - reach * (scale + 1) * _BOXES), first)
        highs = np.minimum(np.ceil(centre + reach * (scale + 1) * _BOXES), last)
        (x,) = factor.coordinates
        below, above = law.family.tails(x, **law.parameters)
        outside = np.where(lows > first, evaluate_formula(below, {**at, x.value: lows - 1}), 0.0)
        outside += np.where(highs < last, evaluate_formula(above, {**at, x.value: highs}), 0.0)
        clear = (lows[0] > first + 2 * scale) & (highs[0] < last - 2 * scale)
        stride = np.where(clear, np.maximum(scale // 2, 1), 1.0)
        return cls(factor, lows, highs, outside, stride, EPSILON * (64 + centre / (scale + 1)))

    @property
    def name(self) -> str:
        return str(self.factor.coordinates[0].value)


def truncated_sums(factors: Sequence[Factor], integrand: Formula, at: Points) -> Floats:
    """Rows of values and errors; NaN where the outcomes are too many or the rest may matter."""
    found = np.full((2, at.count), np.nan)
    if any(column.dtype == object for column in at.values()):
        return found
    with np.errstate(all="ignore"):
        for reach in _REACHES:
            rows = np.flatnonzero(np.isnan(found[0]))
            if len(rows):
                own = at.rows(rows)
                found[:, rows] = _within(
                    [_Window.of(f, own, reach) for f in factors], integrand, own
                )
    return found


def _within(windows: Sequence[_Window], integrand: Formula, at: Points) -> Floats:
    boxes: dict[str, Any] = {name: (column, column) for name, column in at.items()}
    boxes |= {w.name: (w.lows, w.highs) for w in windows}
    tests = (n for n in walk(integrand) if n.is_condition and n.variables <= at.keys())
    known = {test: Bounds.at(1.0 * evaluate_with_ties(test, at)) for test in tests}
    bounds = enclosures([integrand], boxes, known)
    outside = sum(w.outside for w in windows) + np.zeros((len(_BOXES), 1))
    tops = np.maximum(abs(bounds[integrand].low), abs(bounds[integrand].high)) + 0 * outside
    rest = np.where(outside[-1] == 0, (outside[:-1] * tops[1:]).sum(axis=0), np.inf)
    strides = np.array(
        [np.where(_is_analytic(integrand, bounds, w), w.stride, 1.0) for w in windows]
    )
    counts = np.array([w.highs[0] - w.lows[0] for w in windows]) // strides + 1
    # Windows of about one size are summed together.
    shapes = np.ceil(1.3 ** np.ceil(np.log(counts) / np.log(1.3))).T
    hopeful = np.isfinite(rest) & (shapes.prod(axis=1) <= _CELLS_AT_ONCE)
    value, size, mass = sums = np.full((3, at.count), np.nan)
    sums[:, empty := (tops == 0).all(axis=0)] = [[0.0], [0.0], [1.0]]
    for shape in np.unique(shapes[hopeful & ~empty], axis=0):
        rows = np.flatnonzero(hopeful & ~empty & (shapes == shape).all(axis=1))
        step = int(_CELLS_AT_ONCE // shape.prod())
        for part in (rows[i : i + step] for i in range(0, len(rows), step)):
            sums[:, part] = _summed(windows, strides, shape, integrand, at, part)
    error = rest + size * (4 * abs(mass - 1) + sum(w.rounding for w in windows))
    good = empty | ((error <= _WANTED * size) & (size > SMALL) & np.isfinite(size))
    return np.where(good, [value, np.where(empty, 0.0, error)], np.nan)


def _is_analytic(integrand: Formula, bounds: dict[Formula, Bounds], window: _Window) -> Any:
    """Whether it is made of sums, products, and powers and logs of steady bases, in one count."""
    found = np.ones(window.stride.shape, bool)
    for node in (node for node in walk(integrand) if window.name in node.variables):
        power = node.args[1].value if node.op == "pow" else 0
        if node.op in ("var", "add", "mul") or (power > 0 and power % 1 == 0):
            continue
        if node.op not in ("pow", "log") or node.args[0] not in bounds:
            return False
        base = bounds[node.args[0]]
        found &= (base.low[0] > 0) & (base.high[0] < _STEADY * base.low[0])
    return found


def _summed(
    windows: Sequence[_Window],
    strides: Floats,
    shape: Floats,
    integrand: Formula,
    at: Points,
    rows: Any,
) -> Floats:
    """At some rows: the mean, the mean size, and the total chance."""
    at, axes = at.rows(rows), range(1, len(windows) + 1)
    grid = {name: np.expand_dims(column, tuple(axes)) for name, column in at.items()}
    weights = np.ones(1)
    for axis, window, stride, count in zip(axes, windows, strides[:, rows], shape, strict=True):
        outcomes = window.lows[0, rows, None] + stride[:, None] * np.arange(count)
        last = window.highs[0, rows, None]
        kept = np.minimum(outcomes, last)
        chances = chances_of(window.factor, kept, at) * (outcomes <= last) * stride[:, None]
        others = tuple(a for a in axes if a != axis)
        grid[window.name] = np.expand_dims(kept, others)
        weights = weights * np.expand_dims(chances, others)
    terms = weights * evaluate_with_ties(integrand, grid)
    return np.array([each.sum(axis=tuple(axes)) for each in (terms, abs(terms), weights)])
