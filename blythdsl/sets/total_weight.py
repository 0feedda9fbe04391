"""The total weight of a set's members, which turns counts and totals into shares and means."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from blythdsl.errors import located
from blythdsl.formula import add, multiply
from blythdsl.formula.scalars import Scalar
from blythdsl.sets.binder import linear_parts
from blythdsl.sets.clauses import Clause
from blythdsl.sets.constraints import Never, Origin
from blythdsl.sets.margins import ROUNDING, Targets
from blythdsl.sets.quantities import RowValues, Total
from blythdsl.sets.ranges import Range
from blythdsl.tables.table import Table

Stated: TypeAlias = tuple[Origin, Clause | Targets]


class _Claim(NamedTuple):
    """The range that a line leaves for the total weight, in so many words or with others."""

    origin: Origin
    low: Scalar
    high: Scalar
    is_stated: bool = True


class TotalWeight(NamedTuple):
    """`by` is the line that sets it, if one does; `band` is the range that it was taken from."""

    value: Scalar
    by: Origin | None = None
    clashes: Sequence[Never] = ()
    band: tuple[float, float] | None = None


def of_sample(stated: Sequence[Stated], table: Table, draws: int) -> TotalWeight:
    """Each draw counts once, whatever the weights of the table that it is drawn from."""
    slack, hint = ROUNDING * draws, "count the draws, or use `share` and `E`"
    clashes = [
        Never(each.origin, f"it needs another total than the {draws:,} draws", hint=hint)
        for each in _claims(stated, table)
        if not each.low - slack <= draws <= each.high + slack
    ]
    return TotalWeight(Fraction(draws), None, clashes)


def total_weight(stated: Sequence[Stated], table: Table) -> TotalWeight:
    """Exact counts and totals set the total weight; failing that, the middle of their bands."""
    claims = sorted(_claims(stated, table), key=lambda c: (c.low != c.high, not c.is_stated))
    closed = [each for each in claims if math.isfinite(each.low + each.high)]
    if not closed:
        return TotalWeight(
            Fraction(table.rows) if table.row_weights is None else table.total_weight
        )
    first, low, high, _ = closed[0]
    for each in claims:
        if max(low, each.low) <= min(high, each.high):
            low, high = max(low, each.low), min(high, each.high)
    total = (low + high) / 2
    if total <= 0:
        never = Never(first, f"it sets the total weight to {float(total):.12g}")
        return TotalWeight(Fraction(1), first, [never])
    for origin, other, end, is_stated in closed[1:]:
        if is_stated and other == end and abs(float(other - total)) > ROUNDING * total:
            text = f"they set different total weights, {float(total):.13g} and {float(other):.13g}"
            hint = "correct the counts, or give one margin as `share[...] == normalize({...})`"
            return TotalWeight(total, first, [Never(first, text, (origin,), hint)])
    is_open = high - low > ROUNDING * total
    return TotalWeight(total, first, band=(float(low), float(high)) if is_open else None)


def _claims(stated: Sequence[Stated], table: Table) -> Iterator[_Claim]:
    equations: list[tuple[Origin, np.ndarray, Scalar]] = []
    for origin, clause in stated:
        if isinstance(clause, Targets):
            if clause.entries.in_weights:
                yield _Claim(origin, *clause.sums)
        elif isinstance(clause, Range) and (parts := linear_parts(clause.quantity, Total)):
            formula = add(*(multiply(c, part.integrand) for part, c in parts.items()))
            middle = (clause.low + clause.high) / 2
            if formula.is_constant and formula.value:
                ends = clause.undone(formula.value, 0, formula)
                yield _Claim(origin, ends.low, ends.high)
            elif clause.low == clause.high and math.isfinite(middle):
                with located(origin.span):
                    equations.append((origin, RowValues(table).finite(formula), middle))
    if equations:
        yield from _implied_total(equations)


def _implied_total(
    equations: Sequence[tuple[Origin, np.ndarray, Scalar]],
) -> Iterator[_Claim]:
    """Totals over the parts of a partition add up to the total weight."""
    matrix = np.column_stack([values for _, values, _ in equations])
    sizes = np.abs(matrix).max(axis=0).clip(min=1e-300)
    fit = np.linalg.lstsq(matrix / sizes, np.ones(len(matrix)))[0] / sizes
    if np.abs(matrix @ fit - 1).max() < ROUNDING:
        total = math.fsum(c * float(each[2]) for c, each in zip(fit, equations, strict=True))
        total = float(f"{total:.14g}")
        yield _Claim(equations[0][0], total, total, is_stated=False)
