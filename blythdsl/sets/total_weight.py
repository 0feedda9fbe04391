"""The total weight of a set's members, which turns counts and totals into shares and means."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from blythdsl.errors import located
from blythdsl.formula import add, multiply
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.numbers import Floats
from blythdsl.sets.binder import linear_parts
from blythdsl.sets.clauses import Clause
from blythdsl.sets.constraints import Band, Never, Origin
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
        return _between_lines([*claims, *_implied_band(_sums(stated), table)], table)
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


def _text(low: Scalar, high: Scalar) -> str:
    return " to ".join(dict.fromkeys(f"{float(end):.13g}" for end in (low, high)))


def _band(origin: Origin, low: Scalar, high: Scalar) -> Band | None:
    return Band(origin, float(low), float(high)) if high - low > ROUNDING * high else None


def _between_lines(claims: Sequence[_Claim], table: Table) -> TotalWeight:
    """No one line closes the range. If several do, the base's total stays where it is inside."""
    own = Fraction(table.rows) if table.row_weights is None else table.total_weight
    low = max((each.low for each in claims), default=0)
    high = min((each.high for each in claims), default=0)
    if not 0 < low <= high < math.inf:
        return TotalWeight(own)
    by = claims[0].origin
    band = _band(by, low, high)
    is_inside = low <= own <= high
    return (
        TotalWeight(own, band=band) if is_inside else TotalWeight((low + high) / 2, by, band=band)
    )


def _sums(stated: Sequence[Stated]) -> list[tuple[Origin, Range]]:
    """The lines that are linear in totals, each as a range for the total of one formula."""
    return [
        (
            origin,
            replace(clause, quantity=add(*(multiply(c, t.integrand) for t, c in parts.items()))),
        )
        for origin, clause in stated
        if isinstance(clause, Range) and (parts := linear_parts(clause.quantity, Total))
    ]


def _claims(stated: Sequence[Stated], table: Table) -> Iterator[_Claim]:
    equations = []
    for origin, clause in stated:
        if isinstance(clause, Targets) and clause.entries.in_weights:
            yield _Claim(origin, *clause.sums)
        for _, line in _sums([(origin, clause)]):
            if line.quantity.is_constant and line.quantity.value:
                ends = line.undone(line.quantity.value, 0, line.quantity)
                yield _Claim(origin, ends.low, ends.high)
            elif line.low == line.high and math.isfinite(line.low):
                equations.append((origin, line))
    if equations and (found := _partition(equations, table)):
        pairs = zip(found[1], equations, strict=True)
        total = float(f"{math.fsum(c * float(line.low) for c, (_, line) in pairs):.14g}")
        yield _Claim(equations[0][0], total, total, is_stated=False)


def _partition(sums: Sequence[tuple[Origin, Range]], table: Table) -> tuple[Floats, Floats] | None:
    """The formulas' columns, and multiples of them that add up to 1 in each row, if some do."""
    rows, columns = RowValues(table), []
    for origin, line in sums:
        with located(origin.span):
            columns.append(rows.finite(line.quantity))
    matrix = np.column_stack(columns)
    sizes = np.abs(matrix).max(axis=0).clip(min=1e-300)
    fit = np.linalg.lstsq(matrix / sizes, np.ones(len(matrix)))[0] / sizes
    return (matrix, fit) if np.abs(matrix @ fit - 1).max() < ROUNDING else None


def _implied_band(sums: Sequence[tuple[Origin, Range]], table: Table) -> Iterator[_Claim]:
    """The range that bands on the parts of a partition leave for the whole."""
    if len(sums) < 2 or not (found := _partition(sums, table)):
        return
    from scipy.optimize import linprog

    matrix, fit = found
    sizes = np.abs(matrix).max(axis=0).clip(min=1e-300)
    # Parts may repeat each other, so the unknowns are totals along independent directions.
    _, lengths, directions = np.linalg.svd(matrix / sizes, full_matrices=False)
    span = directions[lengths > ROUNDING * lengths[0]].T
    ends = np.array([(-float(line.low), float(line.high)) for _, line in sums]).T / sizes
    closed = np.isfinite(ends := ends.ravel())
    unit = float(np.abs(ends[closed]).max(initial=0)) or 1.0
    rows, gains = np.vstack([-span, span])[closed], (fit * sizes) @ span
    reach = []
    for sign in (1, -1):
        best = linprog(sign * gains, rows, ends[closed] / unit, bounds=(None, None))
        reach.append(float(f"{sign * best.fun * unit:.14g}") if best.success else -sign * math.inf)
    yield _Claim(sums[0][0], reach[0], reach[1], is_stated=False)
