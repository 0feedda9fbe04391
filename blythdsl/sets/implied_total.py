"""The range of the total weight that linear lines imply between them.

A count of 600 women beside a share of 60% implies a total of 1,000. The unknowns are the totals of
the lines' formulas, and those of the margins' labels. Each line bounds them, and a sum of multiples
of formulas that depends only on a margin's label ties the two kinds together. The signs of the
weights are not used, so the range is one that can be read from the lines.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from blythdsl.errors import located
from blythdsl.formula import ONE, Formula
from blythdsl.formula.labels import Label
from blythdsl.objects.numbers import Floats
from blythdsl.sets.binder import linear_parts
from blythdsl.sets.clauses import Clause
from blythdsl.sets.constraints import Origin
from blythdsl.sets.margins import ROUNDING, Targets
from blythdsl.sets.quantities import Expectation, Quantity, RowValues, Total
from blythdsl.sets.ranges import Range
from blythdsl.tables.codes import Codes

Stated: TypeAlias = tuple[Origin, Clause | Targets]
_Unknown: TypeAlias = tuple[Formula, Formula | None] | tuple[tuple[Formula, ...], Label]
"""The total of a formula over an event, or of a margin's label."""
_Row: TypeAlias = tuple[dict[_Unknown, float], float, float]

_WHOLE = ONE, None
# Formulas that are unrelated on this many rows are so on all, which spares a pass over them.
_FIRST_LOOK = 4096


def implied_range(stated: Sequence[Stated], rows: RowValues) -> tuple[Origin, float, float] | None:
    """A line in weights, and the least and the greatest total. An open end is infinite."""
    lines = [(origin, row) for origin, clause in stated for row in _rows_of(clause)]
    sized = [origin for origin, (_, *ends) in lines if any(0 < abs(x) < math.inf for x in ends)]
    if not sized or len(lines) < 2:
        return None
    columns: dict[_Unknown, Floats] = {}
    for origin, (parts, _, _) in lines:
        with located(origin.span):
            for each in parts.keys() - {_WHOLE, *columns}:
                if isinstance(each[0], Formula):
                    columns[each] = rows.finite(*each)
    sizes = {each: float(np.abs(cells).max()) or 1.0 for each, cells in columns.items()}
    ties = [*_ties(columns, sizes, np.zeros(rows.table.rows, np.uint8), [_WHOLE])]
    for _, margin in stated:
        if isinstance(margin, Targets):
            labels: list[_Unknown] = [(margin.entries.formulas, label) for label in margin.low]
            ties.append(({_WHOLE: -1.0, **dict.fromkeys(labels, 1.0)}, 0.0, 0.0))
            codes = rows.table.grouping(*margin.entries.formulas).codes
            ties += _ties(columns, sizes, codes, labels)
    return sized[0], *_reach([*(row for _, row in lines), *ties], sizes)


def _rows_of(clause: Clause | Targets) -> Iterator[_Row]:
    if isinstance(clause, Targets):
        for label, low in clause.low.items():
            label_total: dict[_Unknown, float] = {(clause.entries.formulas, label): 1.0}
            row = label_total, float(low), float(clause.high[label])
            yield from [row] if clause.entries.in_weights else _in_proportion(row, _WHOLE)
    elif isinstance(clause, Range) and (parts := linear_parts(clause.quantity, Quantity)):
        kinds = {(type(q), None if isinstance(q, Total) else q.given) for q in parts}
        kind, given = kinds.pop()
        if not kinds and kind in (Total, Expectation):
            ends = float(clause.low), float(clause.high)
            row = {(q.formulas[0], q.given): float(c) for q, c in parts.items()}, *ends
            yield from [row] if kind is Total else _in_proportion(row, (ONE, given))


def _in_proportion(row: _Row, weight: _Unknown) -> Iterator[_Row]:
    """The ends are multiples of a weight."""
    parts, low, high = row
    for end, sides in ((low, (0.0, math.inf)), (high, (-math.inf, 0.0))):
        if math.isfinite(end):
            yield {**parts, weight: parts.get(weight, 0.0) - end}, *sides


def _ties(
    columns: dict[_Unknown, Floats],
    sizes: dict[_Unknown, float],
    codes: Codes,
    labels: Sequence[_Unknown],
) -> Iterator[_Row]:
    """An equation for each sum of multiples of the columns that is constant within every label."""
    related = np.eye(len(columns))
    for some in (slice(None, None, max(1, len(codes) // _FIRST_LOOK)), slice(None)):
        if not related.size:
            return
        cells = np.column_stack([columns[each][some] / sizes[each] for each in columns]) @ related
        levels = np.zeros((len(labels), cells.shape[1]))
        levels[codes[some]] = cells
        _, lengths, directions = np.linalg.svd(np.linalg.qr(cells - levels[codes[some]], "r"))
        flat = directions[np.count_nonzero(lengths > ROUNDING) :].T
        related, levels = related @ flat, levels @ flat
    for multiples, level in zip(related.T, levels.T, strict=True):
        parts = {each: c / sizes[each] for each, c in zip(columns, multiples, strict=True)}
        yield {**parts, **dict(zip(labels, -level, strict=True))}, 0.0, 0.0


def _reach(rows: Sequence[_Row], sizes: dict[_Unknown, float]) -> tuple[float, float]:
    from scipy import sparse
    from scipy.optimize import linprog

    places: dict[_Unknown, int] = {_WHOLE: 0}
    entries = [
        (line, places.setdefault(each, len(places)), c * sizes.get(each, 1.0))
        for line, (parts, _, _) in enumerate(rows)
        for each, c in parts.items()
    ]
    at, of, values = map(np.array, zip(*entries, strict=True))
    scales = np.full(len(rows), 1e-300)
    np.maximum.at(scales, at, np.abs(values))
    matrix = sparse.csr_array((values / scales[at], (at, of)))
    ends = (np.array([(-low, high) for _, low, high in rows]).T / scales).ravel()
    closed = np.flatnonzero(np.isfinite(ends))
    sides, unit = sparse.vstack([-matrix, matrix], "csr")[closed], np.abs(ends[closed]).max()
    reach = []
    for sign in (1, -1):
        gains = sign * np.eye(1, len(places))[0]
        best = linprog(gains, sides, ends[closed] / unit, bounds=(None, None))
        reach.append(float(f"{sign * best.fun * unit:.14g}") if best.success else -sign * math.inf)
    return reach[0], reach[1]
