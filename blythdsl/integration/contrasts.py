"""An event about a linear combination of groups, such as theta[1] > theta[3] in a hierarchy.

Given the other coordinates the groups are independent and normal, so the combination is normal too.
So it stays as a normal hyperparameter is integrated out, and its chance has a closed form.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from blythdsl.analysis import Algebra, TooLarge, coefficients
from blythdsl.analysis.intervals import enclose
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    multiply,
    transform,
    walk,
)
from blythdsl.formula.special import normal_tails
from blythdsl.integration.conditionals import normal_conditional
from blythdsl.integration.conjugacy import log_of_positive
from blythdsl.integration.plan import Plan, Planner
from blythdsl.integration.splitting import pieces_of, summands
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import REAL
from blythdsl.objects.measures import Component


def by_contrast(part: Component, factors: Sequence[Formula], plan: Planner) -> Plan | None:
    with suppress(TooLarge):
        for event in (node for node in walk(part.density, *factors) if node.op in ("lt", "le")):
            if merged := _merged(part, factors, event):
                return plan(*merged, ())
    return None


def _merged(
    part: Component, factors: Sequence[Formula], event: Formula
) -> tuple[Component, tuple[Formula, ...]] | None:
    domains, box = dict(part.domains), Product(part.domains).inner_box()
    names, algebra = frozenset(x.value for x in domains), Algebra(box)
    centre, spread = event.args[0] - event.args[1], ZERO
    groups = [x for x in domains if x.value in centre.variables]
    if len(groups) < 2 or any(domains[x] != REAL for x in groups):
        return None
    pieces = pieces_of(part.density, names)
    is_given = event in pieces
    pieces = [piece for piece in pieces if piece is not event]
    holds, fails = (transform(factors, replacing={event: truth}) for truth in (ONE, ZERO))
    gates = [piece for piece in pieces if piece.is_condition]
    logs = add(*(log_of_positive(piece) for piece in pieces if not piece.is_condition))
    needed = frozenset().union(*(f.variables for f in (*gates, *holds, *fails)))
    needed = needed.union(*(domain.variables for domain in domains.values()))

    def without(x: Formula, ties: Sequence[Formula] = ()) -> bool:
        """Integrate x out, if it is normal given the rest and the centre is a line in it."""
        nonlocal logs, centre, spread
        terms, line = list(summands(logs, x.variables)), coefficients(centre, x, 1)
        own = add(*(term for term in terms if x.value in term.variables))
        is_free = x.value not in needed | spread.variables and domains[x] == REAL
        if not (is_free and line and own.variables) or any(own.depends_on(y) for y in ties):
            return False
        law = normal_conditional(x, own, algebra, names - x.variables)
        if not (law and enclose(law.positive[0], box).is_positive):
            return False
        logs = add(*(term for term in terms if x.value not in term.variables), law.log_mass)
        level, slope = (*line, ZERO)[:2]
        centre, spread = level + slope * law.mean, spread + slope**2 / law.positive[0]
        del domains[x]
        return True

    if not all(without(x, [y for y in groups if y is not x]) for x in groups):
        return None
    # The other groups go before the hyperparameters, which are in more terms.
    terms = list(summands(logs, names))
    for x in sorted(domains, key=lambda each: sum(term.depends_on(each) for term in terms)):
        without(x)
    if not enclose(spread, box).is_positive:
        return None
    below, above = normal_tails(-centre * spread ** Fraction(-1, 2))
    means = tuple(
        yes if is_given or yes is no else yes * below + no * above
        for yes, no in zip(holds, fails, strict=True)
    )
    gone = names - {x.value for x in domains}
    marks = tuple(
        mark
        for mark in part.landmarks
        if not any(gone & f.variables for f in (mark.coordinate, mark.location, mark.scale))
    )
    logs += log_of_positive(below) if is_given else ZERO
    density = multiply(*gates, Formula("exp", (logs,)))
    return Component(tuple(domains.items()), density, marks), means
