"""A sufficient statistic that a density shows, though its family declares none.

Let y = T(x) be free of the unknowns, and take the support one to one onto (0, inf), with inverse g.
The log-density of y is log f(g(y)) + log |g'(y)|. If its slope is (k - 1) / y - rate, then y is
gamma, since the total is 1. With k known the sum of n such is sufficient, and has the shape n k.
Rayleigh, Maxwell and Lomax laws are of this kind, and Weibull's with a known shape.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from blythdsl.analysis import Algebra, Box, Switch, TooLarge, derivative, enclose, solutions
from blythdsl.errors import ProgramError
from blythdsl.formula import (
    ZERO,
    Formula,
    add,
    evaluate_formula,
    log,
    substitute,
    transform,
    var,
    walk,
)
from blythdsl.measures import GAMMA_BY_RATE
from blythdsl.objects import Product
from blythdsl.objects.domains import POSITIVE, Interval
from blythdsl.objects.families import Family, Law, Reduction, Statistic
from blythdsl.objects.numbers import EPSILON

_X, _Y = var("#x"), var("#y")
# A higher power of data in ordinary units, or its square, may leave the range of floats.
_HIGHEST_POWER = 12
_FOLDED = 16 * EPSILON


class _Change(NamedTuple):
    """`forward` is y in x, and `back` is x in y. The rate is in the family's parameters."""

    forward: Formula
    back: Formula
    shape: Formula
    rate: Formula


def reduction_of(law: Law, sample: Sequence[Formula]) -> Reduction | None:
    """Statistics of an iid sample that are sufficient: its family's, or else a gamma sum."""
    if (declared := law.reduction(sample)) or not law.unknowns:
        return declared
    known = tuple((name, p) for name, p in law.parameters.items() if p.is_constant)
    if (change := _to_gamma(law.family, known)) is None:
        return None
    rate = substitute(change.rate, {var(name): p for name, p in law.parameters.items()})
    total, n = add(*(substitute(change.forward, {_X: x}) for x in sample)), len(sample)
    name = "sum" if change.forward is _X else "transformed sum"
    statistic = Statistic(name, total, GAMMA_BY_RATE(shape=n * change.shape, rate=rate))
    return Reduction((statistic,), lambda t: (substitute(change.back, {_Y: t / n}),) * n)


@lru_cache(maxsize=256)
def _to_gamma(family: Family, known: tuple[tuple[str, Formula], ...]) -> _Change | None:
    own = [each for each in family.parameters if not each.instead_of]
    parameters = {each.name: var(each.name) for each in own} | dict(known)
    with suppress(TooLarge, ProgramError):
        support = family.support_at(parameters)
        if not isinstance(support, Interval) or support.variables:
            return None
        unknowns = [(p, each.domain) for each in own if (p := parameters[each.name]).variables]
        box = Product(unknowns).box() | Product([(_X, support), (_Y, POSITIVE)]).inner_box()
        density = _without_sizes(family.log_density(_X, **parameters), box)
        # A jump in the density would not show in its slope.
        if Switch.all_in(density, along=_X):
            return None
        for forward in _candidates(density, support, box):
            algebra = Algebra(box)
            for back in map(algebra.simplified, solutions(forward, _X, _Y) or ()):
                # Only a constant such as exp(log(3)) is rounded here.
                ratio = algebra.ratio(substitute(back, {_Y: forward}), _X) or 0
                undoes = abs(float(ratio) - 1) < _FOLDED
                if undoes and (law := _shape_and_rate(density, back, algebra)):
                    return _Change(forward, back, *law)
    return None


def _without_sizes(formula: Formula, box: Box) -> Formula:
    def step(node: Formula) -> Formula:
        is_idle = node.op == "abs" and enclose(node.args[0], box).ends[0] >= 0
        return node.args[0] if is_idle else node

    return transform(formula, step)


def _candidates(density: Formula, support: Interval, box: Box) -> Iterator[Formula]:
    """Continuous parts of a log-density in x alone, moved to run from 0 at one end to inf."""
    written = [node for node in walk(density) if node.variables == _X.variables]
    terms = Algebra(box).terms(density, _X.variables)
    moving = [term for term, weight in terms.items() if weight.variables]
    for part in dict.fromkeys([*written, *moving]) if moving else ():
        powers = (node.args[1] for node in walk(part) if node.op == "pow")
        is_steep = any(p.is_constant and abs(p.value) > _HIGHEST_POWER for p in powers)
        if is_steep or part.variables != _X.variables or not enclose(part, box).is_continuous:
            continue
        limits = evaluate_formula(part, {_X.value: np.array(support.bounds(), float)}).tolist()
        for end, near, far in zip(support.formulas, limits, limits[::-1], strict=True):
            if math.isfinite(near) and math.isinf(far):
                start = substitute(part, {_X: end}) if near else ZERO
                # As a rule would have it, so that no rounding is left between the two.
                is_log = near and part.op == "log"
                moved = log(part.args[0] / substitute(part.args[0], {_X: end})) if is_log else None
                yield (1 if far > 0 else -1) * (moved or part - start)


def _shape_and_rate(
    density: Formula, back: Formula, algebra: Algebra
) -> tuple[Formula, Formula] | None:
    """Those of y, from log f and g."""
    slope = derivative(algebra.simplified(substitute(density, {_X: back})), _Y)
    speed = derivative(back, _Y)
    bend = speed and derivative(speed, _Y)
    if not (slope and speed and bend):
        return None
    powers = algebra.powers(slope + bend / speed, _Y)
    if powers is None or not {0} <= powers.keys() <= {0, -1}:
        return None
    shape = 1 + powers.get(Fraction(-1), ZERO)
    return (shape, -powers[Fraction(0)]) if shape.is_constant and shape.value > 0 else None
