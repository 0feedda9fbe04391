"""Which multiples of some formulas keep exp(level + sum of t f) integrable, or the sum bounded.

Toward one place each formula is a series in terms that grow, in a known order. The sum's fate is
that of the first term whose coefficient is not 0, and each coefficient is linear in t.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cmp_to_key

from blythdsl.analysis.expansion import Expansion, Vanishes
from blythdsl.analysis.limits import DEPTHS
from blythdsl.analysis.series import LOG, LOG_LOG, UNIT, Monomial, Series
from blythdsl.analysis.series_terms import Undecided
from blythdsl.formula.nodes import Formula


def growth_table(
    formulas: Sequence[Formula], x: Formula, point: Formula, side: int, *, integrable: bool
) -> list[list[Fraction]] | None:
    """A row for each growing term, the fastest first, with its coefficient in each formula.

    If `integrable`, the first formula is a log-density, and the border of integrability is added to
    it: the integral is then finite exactly if the first row that is not 0 is negative. There are no
    rows if the density is 0 there. The table ends where the series do, and is None without them.
    """
    is_far = point.is_constant and abs(point.value) == math.inf
    expansion = Expansion(x, None if is_far else point, side, DEPTHS[1])
    try:
        series = [expansion.of(formulas[0])]
    except Vanishes:
        return []
    except Undecided:
        return None
    try:
        series += map(expansion.of, formulas[1:])
        if integrable:
            border = Series(((LOG, 1 if is_far else -1), (LOG_LOG, 1)))
            series[0] = expansion.add(series[0], border)
    except Undecided:
        return None
    order = cmp_to_key(expansion.compare)
    floor = max([UNIT, *(each.remainder for each in series if each.remainder)], key=order)
    rows: list[tuple[Monomial, list[Fraction]]] = []
    terms = [(m, column, c) for column, each in enumerate(series) for m, c in each.terms]
    for monomial, column, c in sorted(terms, key=lambda term: order(term[0]), reverse=True):
        if expansion.compare(monomial, floor) <= 0:
            break
        if isinstance(c, Formula):
            return None
        if not rows or expansion.compare(rows[-1][0], monomial):
            rows.append((monomial, [Fraction(0)] * len(formulas)))
        rows[-1][1][column] = Fraction(c)
    return [row for _, row in rows]
