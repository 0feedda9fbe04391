"""The slopes t at which a tilt is integrable, read from the series at each end and pole.

Toward one place, the first coefficient of the exponent that t can move must not be positive: a
wall. The closure of the region is the polyhedron within all the walls. If they leave it no
interior, as t <= 0 and -t <= 0 do, that coefficient is 0, and the next one makes a wall instead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from blythdsl.analysis import enclose, features_of, growth_table
from blythdsl.formula import ONE, ZERO, Formula, add, compare, log_of
from blythdsl.objects import Product
from blythdsl.objects.domains import Interval, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_projections.tilts.rows import Row
from blythdsl_projections.tilts.spaces import Space

Form: TypeAlias = tuple[Fraction, ...]
"""The constant, then the coefficient of each slope."""


@dataclass(frozen=True)
class Region:
    """Each of the `equations` gives one slope in the `free` ones, in which the `walls` are <= 0."""

    tables: tuple[tuple[Form, ...], ...]
    rows: tuple[Row, ...]
    equations: tuple[tuple[int, Form], ...] = ()
    walls: tuple[Form, ...] = ()
    inside: tuple[float, ...] = ()
    """Free slopes that are clear of every wall."""

    @staticmethod
    def of(space: Space, rows: Sequence[Row], level: Formula | None = None) -> Region | None:
        """With a `level`, the slopes for which it plus the score is bounded above, instead."""
        formulas = [row.formula for row in rows]
        tables = {
            tuple(map(tuple, table))
            for part in space.components
            for point, side in _places(
                part, formulas if level is None else [level, *formulas], space
            )
            if (
                table := growth_table(
                    [level or log_of(part.density), *formulas],
                    space.x,
                    point,
                    side,
                    integrable=level is None,
                )
            )
        }
        return Region(tuple(sorted(tables)), tuple(rows)).on([])

    @property
    def free(self) -> list[int]:
        return sorted(set(range(len(self.rows))) - {j for j, _ in self.equations})

    @property
    def sizes(self) -> Floats:
        """A guess at each row's size."""
        return np.array([abs(row.target) or 1.0 for row in self.rows])

    def matrix(self, forms: Sequence[Form]) -> tuple[Floats, Floats]:
        """Their constants, and their coefficients of the free slopes."""
        table = np.array(forms, float).reshape(len(forms), 1 + len(self.rows))
        return table[:, 0], table[:, 1:][:, self.free]

    def slopes(self, free: Floats, *, as_direction: bool = False) -> Floats:
        found = np.zeros(len(self.rows))
        found[self.free] = free
        constants, matrix = self.matrix([form for _, form in self.equations])
        found[[j for j, _ in self.equations]] = 0.0 - matrix @ free - constants * (not as_direction)
        return found

    def formulas(self) -> tuple[Formula, list[Formula]]:
        """The score at free slopes of 0, and what each free slope multiplies."""

        def fixed(column: int) -> Formula:
            return add(
                *(_spread(-form[column], self.rows[j].formula) for j, form in self.equations)
            )

        return fixed(0), [self.rows[j].formula + fixed(1 + j) for j in self.free]

    def _reduced(self, form: Form) -> Form:
        for j, equation in self.equations:
            form = tuple(a - form[1 + j] * b for a, b in zip(form, equation, strict=True))
        return form

    def on(self, walls: Sequence[Form]) -> Region | None:
        """The part that lies on these walls. None if no tilt there is integrable."""
        region = self
        for wall in walls:
            form = region._reduced(wall)
            if not (moved := [j for j in region.free if form[1 + j]]):
                if form[0]:
                    return None
                continue
            j = min(moved, key=lambda j: not self.rows[j].is_exact)
            new = replace(region, equations=((j, tuple(c / form[1 + j] for c in form)),))
            earlier = tuple((i, new._reduced(each)) for i, each in region.equations)
            region = replace(region, equations=earlier + new.equations)
        return region._closed()

    def _sign(self, j: int) -> Form:
        return tuple(Fraction(-(column == 1 + j)) for column in range(1 + len(self.rows)))

    def _closed(self) -> Region | None:
        signs = [(self._sign(j),) for j, _ in self.equations if not self.rows[j].is_exact]
        walls: dict[Form, None] = {}
        for table in (*self.tables, *signs):
            form = next((each for each in map(self._reduced, table) if any(each)), (Fraction(0),))
            if size := max(map(abs, form[1:]), default=0):
                walls[tuple(c / size for c in form)] = None
            elif form[0] > 0:
                return None
        if all(wall[0] < 0 for wall in walls):
            return replace(self, walls=tuple(walls), inside=(0.0,) * len(self.free))
        limits = [*walls, *(self._sign(j) for j in self.free if not self.rows[j].is_exact)]
        constants, matrix = self.matrix(limits)
        sizes = self.sizes[self.free]
        if (found := _clearest(constants, matrix / sizes)) is None:
            return None
        point, is_clear = found
        if not is_clear.all():
            return self.on(
                [form for form, clear in zip(limits, is_clear, strict=True) if not clear]
            )
        point *= matrix[: len(walls)].any(axis=0) / sizes
        return replace(self, walls=tuple(walls), inside=tuple(point.tolist()))


def _spread(factor: Fraction, formula: Formula) -> Formula:
    return add(*(factor * each for each in (formula.args if formula.op == "add" else (formula,))))


def _clearest(constants: Floats, matrix: Floats) -> tuple[Floats, np.ndarray] | None:
    """A point that is clear of each limit that any point is clear of, and which those are."""
    from scipy.optimize import linprog

    table = np.column_stack([matrix, constants])
    table /= np.abs(table).max(axis=1, keepdims=True)
    count, size = matrix.shape
    # With the constants scaled up too, any room at all can be made 1.
    found = linprog(
        np.r_[np.zeros(size), 1e-6, -np.ones(count)],
        np.hstack([table, np.eye(count)]),
        np.zeros(count),
        bounds=[(None, None)] * size + [(1, None)] + [(0, 1)] * count,
    )
    return (found.x[:size] / found.x[size], found.x[size + 1 :] > 1e-3) if found.success else None


def _places(
    part: Component, formulas: Sequence[Formula], space: Space
) -> Iterator[tuple[Formula, int]]:
    """Each end and pole, with the side from which it is approached."""
    ((x, domain),), box = part.domains, Product(part.domains).box()
    is_bounded = all(math.isfinite(end) for each in formulas for end in enclose(each, box).ends)
    if not isinstance(domain, Stretch) or (is_bounded and space.is_finite):
        return
    for end, side in ((domain.low, 1), (domain.high, -1)):
        if math.isinf(end.value):
            yield end, -side
        elif isinstance(domain, Interval):
            yield end, side
    for pole in (
        features_of(part.density, formulas, x).poles if isinstance(domain, Interval) else ()
    ):
        if compare("lt", domain.low, pole) is ONE and compare("ge", pole, domain.high) is ZERO:
            yield from ((pole, 1), (pole, -1))
