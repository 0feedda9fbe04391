"""The range of the total weight that linear lines imply between them.

A count of 600 women beside a share of 60% implies a total of 1,000. The unknowns are the totals of
the lines' formulas, and those of the margins' labels. Each line bounds them, and a sum of multiples
of formulas that depends only on a margin's label ties the two kinds together. The signs of the
weights are not used, so the range is one that can be read from the lines.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from blythdsl.errors import located
from blythdsl.formula import ONE, Formula
from blythdsl.formula.labels import Label
from blythdsl.objects.numbers import Floats
from blythdsl.sets.binder import as_ratio, linear_parts
from blythdsl.sets.clauses import Clause
from blythdsl.sets.constraints import Band, Origin, Rates
from blythdsl.sets.margins import ROUNDING, Targets
from blythdsl.sets.quantities import Expectation, Quantity, RowValues, Total
from blythdsl.sets.ranges import Range, affine
from blythdsl.tables.codes import Codes
from blythdsl.tables.table import Table

Stated: TypeAlias = tuple[Origin, Clause | Targets]
_Unknown: TypeAlias = tuple[Formula, Formula | None] | tuple[tuple[Formula, ...], Label]
"""The total of a formula over an event, or of a margin's label."""

_WHOLE = ONE, None
# Formulas that are unrelated on this many rows are so on all, which spares a pass over them.
_FIRST_LOOK = 4096


class _Row(NamedTuple):
    """low <= the sum of the parts <= high. Its written target is a multiple of `per`, if any."""

    parts: dict[_Unknown, float]
    low: float = 0.0
    high: float = 0.0
    text: str = ""
    place: int = 0
    per: _Unknown | None = None


class ImpliedTotal:
    def __init__(self, stated: Sequence[Stated], table: Table) -> None:
        self._stated, self._table = stated, table

    @cached_property
    def _lines(self) -> list[tuple[Origin, _Row]]:
        return [(origin, row) for origin, clause in self._stated for row in _rows_of(clause)]

    def reach(self) -> Band | None:
        """The least and the greatest total, and a line in weights; None if an end is open."""
        sized = [at for at, row in self._lines if any(0 < abs(x) < math.inf for x in row[1:3])]
        if not sized or len(self._lines) < 2:
            return None
        low = self._end(1)[0]
        high = self._end(-1)[0] if low > 0 else math.inf
        return Band(sized[0], low, high) if high < math.inf else None

    def rates(self) -> Rates:
        """Of a total that the lines fix."""
        return self._end(1)[1]

    @cached_property
    def _program(self) -> tuple[list[_Row], dict[_Unknown, float]]:
        """All the rows, the lines' own first, and the size of each formula."""
        table = self._table
        values, columns = RowValues(table), dict[_Unknown, Floats]()
        for origin, row in self._lines:
            with located(origin.span):
                for each in row.parts:
                    if each != _WHOLE and each not in columns and isinstance(each[0], Formula):
                        columns[each] = values.finite(*each)
        sizes = {each: float(np.abs(cells).max()) or 1.0 for each, cells in columns.items()}
        rows = [row for _, row in self._lines]
        rows += _ties(columns, sizes, np.zeros(table.rows, np.uint8), [_WHOLE])
        for _, margin in self._stated:
            if isinstance(margin, Targets):
                formulas = margin.entries.formulas
                labels: list[_Unknown] = [(formulas, label) for label in margin.low]
                rows.append(_Row({_WHOLE: -1.0, **dict.fromkeys(labels, 1.0)}))
                rows += _ties(columns, sizes, table.grouping(*formulas).codes, labels)
        return rows, sizes

    def _end(self, sign: int) -> tuple[float, Rates]:
        """The least total, or for the sign -1 the greatest."""
        from scipy import sparse
        from scipy.optimize import linprog

        rows, sizes = self._program
        places: dict[_Unknown, int] = {_WHOLE: 0}
        entries = [
            (line, places.setdefault(each, len(places)), c * sizes.get(each, 1.0))
            for line, row in enumerate(rows)
            for each, c in row.parts.items()
        ]
        at, of, values = map(np.array, zip(*entries, strict=True))
        scales = np.full(len(rows), 1e-300)
        np.maximum.at(scales, at, np.abs(values))
        matrix = sparse.csr_array((values / scales[at], (at, of)))
        ends = (np.array([(-row.low, row.high) for row in rows]).T / scales).ravel()
        closed = np.flatnonzero(np.isfinite(ends))
        sides, unit = sparse.vstack([-matrix, matrix], "csr")[closed], np.abs(ends[closed]).max()
        gains = sign * np.eye(1, len(places))[0]
        best = linprog(gains, sides, ends[closed] / unit, bounds=(None, None))
        rates: Rates = defaultdict(float)
        if not best.success:
            return -sign * math.inf, rates
        prices = np.bincount(closed, best.ineqlin.marginals, len(ends)).reshape(2, -1)
        for (origin, row), rate in zip(self._lines, (prices[1] - prices[0]) / scales, strict=False):
            per = unit * best.x[places[row.per]] * sizes.get(row.per, 1.0) if row.per else 1.0
            rates[origin, row.text, row.place] += sign * rate * per
        return float(f"{sign * best.fun * unit:.14g}"), rates


def _rows_of(clause: Clause | Targets) -> Iterator[_Row]:
    if isinstance(clause, Targets):
        entries = clause.entries
        for place, (label, low) in enumerate(clause.low.items()):
            ends = float(low), float(clause.high[label])
            row = _Row({(entries.formulas, label): 1.0}, *ends, str(entries), place)
            yield from [row] if entries.in_weights else _in_proportion(row, _WHOLE)
    elif isinstance(clause, Range):
        above, below = as_ratio(clause.quantity) or (clause.quantity, None)
        if not (found := _as_totals(above)):
            return
        row = _Row(found[0], float(clause.low), float(clause.high), repr(clause.quantity))
        if below is None:
            yield from [row] if found[1] is None else _in_proportion(row, found[1])
        elif (divisor := _as_totals(below)) and divisor[1] == found[1] and len(divisor[0]) == 1:
            ((per, multiple),) = divisor[0].items()
            is_count = per[0] is ONE or (isinstance(per[0], Formula) and per[0].is_condition)
            if multiple == 1 and (is_count or row.low == row.high):
                yield from _in_proportion(row, per)


def _as_totals(quantity: Formula) -> tuple[dict[_Unknown, float], _Unknown | None] | None:
    """A sum of totals; or of means, with the weight that divides them all."""
    parts = linear_parts(quantity, Quantity) or {}
    kinds = {(type(q), None if isinstance(q, Total) else (ONE, q.given)) for q in parts}
    if len(kinds) != 1 or affine(quantity)[1]:
        return None
    kind, per = kinds.pop()
    if kind not in (Total, Expectation):
        return None
    return {(q.formulas[0], q.given): float(c) for q, c in parts.items()}, per


def _in_proportion(row: _Row, per: _Unknown) -> Iterator[_Row]:
    for end, low, high in ((row.low, 0.0, math.inf), (row.high, -math.inf, 0.0)):
        if math.isfinite(end):
            parts = {**row.parts, per: row.parts.get(per, 0.0) - end}
            yield row._replace(parts=parts, low=low, high=high, per=per)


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
        yield _Row({**parts, **dict(zip(labels, -level, strict=True))})
