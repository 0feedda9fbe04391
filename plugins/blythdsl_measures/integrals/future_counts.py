"""Means over a future count in closed form, as formulas in the model's parameters.

A predictive mean is the posterior mean of such a formula, which needs no sum over the count.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from blythdsl.analysis import Algebra, TooLarge, coefficients, derivative, line_of
from blythdsl.formula import (
    ONE,
    Formula,
    add,
    const,
    evaluate_formula,
    exp,
    substitute,
    var,
    walk,
)
from blythdsl.objects.domains import Integers
from blythdsl.objects.families import Law
from blythdsl.objects.numbers import Estimate

_LINEAR = ("var", "add", "mul")
_HIGHEST_POWER = 4
_MOST_TERMS = 12
_LONGEST_RUN = 1_000_000
_AT_ONCE = 2


def mean_over(formula: Formula, count: Formula, law: Law) -> Formula | None:
    """Of a formula in the count alone. The law's support must be a fixed run of whole numbers."""
    if formula.is_condition:
        return _chance(formula, count, law)
    return _polynomial_mean(formula, count, law)


def _polynomial_mean(formula: Formula, count: Formula, law: Law) -> Formula | None:
    """In an exponential family the score is a line in the count, and its mean is 0.

    So is the mean of f times the score, less the slope of the mean of f; which gives each power's
    mean from the one before.
    """
    if not (powers := coefficients(formula, count, _HIGHEST_POWER)):
        return None
    free = [name for name, value in law.parameters.items() if value.variables]
    if len(free) != 1:
        return None
    p, algebra = var("a parameter"), Algebra()
    general = Law(law.family, {**law.parameters, free[0]: p})
    score = derivative(general.log_density(count), p)
    line = score and coefficients(score, count, 1)
    if not line or len(line) < 2:
        return None
    try:
        step = algebra.formula(algebra.expand(1 / line[1]))
        mean, moments = algebra.formula(algebra.expand(-line[0] * step)), [ONE]
    except TooLarge:
        return None
    for _ in powers[1:]:
        if (slope := derivative(moments[-1], p)) is None:
            return None
        moments.append(algebra.simplified(mean * moments[-1] + slope * step))
    total = add(*(c * m for c, m in zip(powers, moments, strict=True)))
    return substitute(algebra.simplified(total), {p: law.parameters[free[0]]})


def _chance(event: Formula, count: Formula, law: Law) -> Formula | None:
    """If the event is a tail, or holds at few counts."""
    assert isinstance(law.support, Integers)
    low, high = law.support.bounds()
    tests = [node for node in walk(event) if node.is_comparison]
    places = [place for test in tests if (place := _threshold(test, count)) is not None]
    # Past the last threshold the event is the same at every count.
    last = min(high, max([low, *places]) // 1 + 1)
    is_plain = all(n.is_condition or not n.variables or n.op in _LINEAR for n in walk(event))
    if not (is_plain and len(places) == len(tests) and last - low < _LONGEST_RUN):
        return None
    counts = np.arange(low, last + 1)
    holds = evaluate_formula(event, {count.value: counts}) != 0
    changes = counts[:-1][holds[:-1] != holds[1:]]
    if len(changes) == 1 and law.family.tails and (holds[-1] or holds.sum() > 1):
        return law.family.tails(const(int(changes[0])), **law.parameters)[int(holds[-1])]
    if holds.sum() > _MOST_TERMS or (holds[-1] and last < high):
        return None
    return add(*(exp(law.log_density(const(int(k)))) for k in counts[holds]))


def _threshold(test: Formula, count: Formula) -> float | None:
    line = line_of(test.args[0] - test.args[1], count)
    return float(line[1].value) if line and line[1].is_constant else None


def rough_quantile(mean: float, square: float, level: float) -> float:
    """That of a gamma law with the same two moments, by Wilson and Hilferty's cube root."""
    if not 0 < mean**2 < square < math.inf:
        return mean if math.isfinite(mean) else 0.0
    spread = math.sqrt(square / mean**2 - 1) / 3
    return mean * max(1 - spread**2 + spread * NormalDist().inv_cdf(level), 0) ** 3


def least_reaching(excess: Callable[[list[int]], Estimate], centre: float, law: Law) -> int | None:
    """The least count at which a rising function is positive; None if its errors hide that."""
    assert isinstance(law.support, Integers)
    least, most = law.support.bounds()
    below, above, spread = least - 1, most, max(1.5, centre / 20)
    while above - below > 1:
        centre = min(max(centre, below + 1), above - 1)
        if centre > _LONGEST_RUN:
            return None
        window = np.linspace(max(below, centre - spread), min(above, centre + spread), _AT_ONCE + 2)
        counts = np.unique(window[1:-1].round().clip(below + 1, above - 1)).astype(int).tolist()
        found = excess(counts)
        if (abs(found.value) <= found.error).any():
            return None
        below = max([below, *(k for k, e in zip(counts, found.value, strict=True) if e < 0)])
        above = min([above, *(k for k, e in zip(counts, found.value, strict=True) if e > 0)])
        spread *= 4
    return int(above)
