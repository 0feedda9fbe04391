"""Entropy and relative entropy within an exponential family, as formulas in unknown parameters.

The log-density is linear in a few statistics, and each score has mean 0. That is a linear system
for the statistics' means, so no integral is needed.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from blythdsl.analysis import Algebra, TooLarge, derivative
from blythdsl.formula import ONE, ZERO, Formula, add, apply, substitute, var, where
from blythdsl.objects import Product
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Measure

_X = var("the point")


def within_a_family(first: Measure, second: Measure | None) -> Formula | None:
    """I(first, second), or without a second the entropy."""
    own, other = first.underlying, (second or first).underlying
    if not (isinstance(own, Law) and isinstance(other, Law) and other.belongs_to(own.family)):
        return None
    names = {name: var(f"the parameter {name}") for name in own.parameters}
    theirs = {
        names[name]: var(f"the other {name}")
        for name, value in own.parameters.items()
        if other.parameters[name] is not value
    }
    general = Law(own.family, names)
    log_density = general.log_density(_X)
    terms = log_density.args if log_density.op == "add" else (log_density,)
    try:
        means = _means(general, log_density, [*theirs])
        if means is None:
            return None
        if second is None:
            found = [_mean(-term, means) for term in terms]
        else:
            moving = [term for term in terms if any(map(term.depends_on, theirs))]
            found = [_mean(each, means) for t in moving for each in (t, -substitute(t, theirs))]
    except TooLarge:
        return None
    if None in found:
        return None
    values = {names[name]: value for name, value in own.parameters.items()}
    values |= {theirs[x]: other.parameters[name] for name, x in names.items() if x in theirs}
    value = substitute(add(*filter(None, found)), values)
    return where(apply("and", own.valid, other.valid), value, math.nan)


def _means(
    law: Law, log_density: Formula, differing: Sequence[Formula]
) -> dict[Formula, Formula] | None:
    """Of the statistics. None if a `differing` parameter moves one of them, or the support."""
    declared = [each for each in law.family.parameters if each.name in law.parameters]
    algebra = Algebra(Product((law.parameters[p.name], p.domain) for p in declared).inner_box())
    terms = algebra.terms(log_density, _X.variables)
    held = law.support.variables.union(*(term.variables for term in terms))
    free = [x for x in law.parameters.values() if x.value not in held]
    statistics = [t for t, c in terms.items() if t is not ONE and any(map(c.depends_on, free))]
    if len(statistics) != len(free) or len(free) > 2 or not set(differing) <= set(free):
        return None
    slopes = [[derivative(terms.get(t, ZERO), x) for t in (*statistics, ONE)] for x in free]
    rows = [[algebra.simplified(each) for each in row if each] for row in slopes]
    if any(None in row for row in slopes):
        return None
    if len(rows) == 2:
        (a, b, c), (d, e, f) = rows
        rows = [[a * e - b * d, c * e - b * f], [a * e - b * d, a * f - c * d]]
    if any(algebra.is_zero(row[0]) for row in rows):
        return None
    place = law.family.location_scale
    plain = [*free, *([add(place(**law.parameters)[0])] if place else [])]

    def solved(lead: Formula, rest: Formula) -> Formula:
        """In a form that has no 0 / 0 at an end of the parameters, if one is at hand."""
        fitting = (each for each in plain if algebra.is_zero(lead * each + rest))
        return next(fitting, None) or algebra.simplified(-rest * algebra.simplified(1 / lead))

    return {statistic: solved(*row) for statistic, row in zip(statistics, rows, strict=True)}


def _mean(term: Formula, means: Mapping[Formula, Formula]) -> Formula | None:
    parts = Algebra().terms(term, _X.variables)
    if not parts.keys() <= {ONE, *means}:
        return None
    if parts.keys() <= {ONE, _X}:
        # As it was written, (1 - x) log(1 - p) is 0 at p = 1.
        return substitute(term, {_X: means.get(_X, ZERO)})
    return add(*(c * means.get(statistic, ONE) for statistic, c in parts.items()))
