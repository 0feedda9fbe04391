"""The total weight of a set's members, which turns counts and totals into shares and means."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from blythdsl.errors import located
from blythdsl.formula import add, multiply, walk
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.numbers import Floats
from blythdsl.sets.binder import linear_parts
from blythdsl.sets.clauses import Clause
from blythdsl.sets.constraints import Band, Never, Origin
from blythdsl.sets.entries import Relation
from blythdsl.sets.implied_total import ImpliedTotal, Stated
from blythdsl.sets.margins import ROUNDING, Targets
from blythdsl.sets.quantities import RowValues, Total
from blythdsl.sets.ranges import Range
from blythdsl.tables.table import Table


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
    band: Band | None = None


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
        return _between_lines(stated, table)
    first, low, high, _ = closed[0]
    for each in claims:
        if max(low, each.low) <= min(high, each.high):
            low, high = max(low, each.low), min(high, each.high)
    total = (low + high) / 2
    if total <= 0:
        never = Never(first, f"it sets the total weight to {float(total):.12g}")
        return TotalWeight(Fraction(1), first, [never])
    for other in closed[1:]:
        if other.is_stated and max(other.low - high, low - other.high) > ROUNDING * total:
            text = f"they set different total weights, {_text(low, high)} and {_text(*other[1:3])}"
            hint = "correct the counts, or give one margin as `share[...] == normalize({...})`"
            return TotalWeight(total, first, [Never(first, text, (other.origin,), hint)])
    return TotalWeight(total, first, band=_band(first, low, high))


def is_in_weights(clause: Clause | Targets) -> bool:
    if isinstance(clause, Range):
        return any(isinstance(node.value, Total) for node in walk(clause.quantity))
    entries = clause.entries if isinstance(clause, Targets | Relation) else None
    return entries is not None and (entries.in_weights or entries.name == "weight")


def _text(low: Scalar, high: Scalar) -> str:
    return " to ".join(dict.fromkeys(f"{float(end):.13g}" for end in (low, high)))


def _band(origin: Origin, low: Scalar, high: Scalar) -> Band | None:
    return Band(origin, float(low), float(high)) if high - low > ROUNDING * high else None


def _between_lines(stated: Sequence[Stated], table: Table) -> TotalWeight:
    """No one line closes the range. If several do, the base's total stays where it is inside."""
    own = Fraction(table.rows) if table.row_weights is None else table.total_weight
    is_open = not any(is_in_weights(clause) for _, clause in stated)
    if is_open or not (found := ImpliedTotal(stated, table).reach()):
        return TotalWeight(own)
    by, low, high = found
    band = _band(by, low, high)
    if low * (1 - ROUNDING) <= own <= high * (1 + ROUNDING):
        return TotalWeight(own, None if band else by, band=band)
    return TotalWeight((low + high) / 2, by, band=band)


def _claims(stated: Sequence[Stated], table: Table) -> Iterator[_Claim]:
    equations = []
    for origin, clause in stated:
        if isinstance(clause, Targets) and clause.entries.in_weights:
            yield _Claim(origin, *clause.sums)
        elif isinstance(clause, Range) and (parts := linear_parts(clause.quantity, Total)):
            summed = add(*(multiply(c, total.integrand) for total, c in parts.items()))
            line = replace(clause, quantity=summed)
            if line.quantity.is_constant and line.quantity.value:
                ends = line.undone(line.quantity.value, 0, line.quantity)
                yield _Claim(origin, ends.low, ends.high)
            elif line.low == line.high and math.isfinite(line.low):
                equations.append((origin, line))
    if equations and (multiples := _partition(equations, table)) is not None:
        pairs = zip(multiples, equations, strict=True)
        total = float(f"{math.fsum(c * float(line.low) for c, (_, line) in pairs):.14g}")
        yield _Claim(equations[0][0], total, total, is_stated=False)


def _partition(sums: Sequence[tuple[Origin, Range]], table: Table) -> Floats | None:
    """Multiples of the formulas that add up to 1 in each row, if some do."""
    rows, columns = RowValues(table), []
    for origin, line in sums:
        with located(origin.span):
            columns.append(rows.finite(line.quantity))
    matrix = np.column_stack(columns)
    sizes = np.abs(matrix).max(axis=0).clip(min=1e-300)
    fit = np.linalg.lstsq(matrix / sizes, np.ones(len(matrix)))[0] / sizes
    return fit if np.abs(matrix @ fit - 1).max() < ROUNDING else None
