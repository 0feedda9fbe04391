"""Lines on numbers far from 0, such as times, taken about one of their cells.

A double holds 1000000006.999 only to 6e-8, which is much beside cells that differ by 1. Targets
and cells are decimals, so their differences can be had exactly before anything is rounded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from blythdsl.formula import Formula, substitute, term
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Constraint, Linear, View
from blythdsl.sets.ranges import affine, summed
from blythdsl.sets.scales import is_far, sampled, spread
from blythdsl.sets.statistics import Central, Mean, Statistic, TailMean, Term

# A computed number is within rounding of a decimal this short at most about once in ten times.
_DIGITS = 14


def centred(constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """The same constraints. Each column has one centre, so those that shared it still do."""
    centres = _Centres([each for each in constraints if isinstance(each, Linear)])
    return tuple(map(centres.constraint, constraints))


class _Centres:
    """By the identity of a column: its cells less a centre, and that centre."""

    def __init__(self, lines: Sequence[Linear]) -> None:
        self._known: dict[int, tuple[Floats, Fraction]] = {
            id(line.values): (line.values, Fraction(0)) for line in _kept_as_they_are(lines)
        }
        for line in lines:
            if id(line.values) not in self._known:
                self._choose(line.values, line.per, line.anchor, line.spread)

    def _choose(self, values: Floats, per: Floats | None, near: float, typical: float) -> None:
        found = _about_a_cell(values, per, near) if is_far(near, typical) else None
        self._known[id(values)] = found or (values, Fraction(0))

    def _column(self, values: Floats, per: Floats | None) -> tuple[Floats, Fraction]:
        if id(values) not in self._known:
            inside = values if per is None else values[per > 0]
            self._choose(values, per, float(np.median(sampled(inside))), spread(inside))
        return self._known[id(values)]

    def constraint(self, written: Constraint) -> Constraint:
        if isinstance(written, Linear):
            return self._line(written)
        return self._view(written) if isinstance(written, View) else written

    def _line(self, line: Linear) -> Linear:
        values, centre = self._column(line.values, line.per)
        if not centre or line.formula is None:
            return line
        return replace(
            line,
            values=values,
            low=line.low - centre,
            high=line.high - centre,
            offset=line.offset + line.factor * centre,
            formula=line.formula - centre,
        )

    def _view(self, view: View) -> View:
        terms = {term(part): self._term(part) for part in view.statistic.terms}
        formula = substitute(view.statistic.formula, terms)
        if formula is view.statistic.formula:
            return view
        parts, offset = affine(formula)
        low, high = view.low - offset, view.high - offset
        return replace(view, statistic=Statistic(summed(parts)), low=low, high=high, offset=offset)

    def _term(self, part: Term) -> Formula:
        if isinstance(part, Central):
            factors = tuple(self._column(each, part.per)[0] for each in part.factors)
            return term(replace(part, factors=factors))
        if isinstance(part, Mean | TailMean):
            values, centre = self._column(part.values, part.per)
            return term(replace(part, values=values)) + centre if centre else term(part)
        return term(part)


def _kept_as_they_are(lines: Sequence[Linear]) -> Iterator[Linear]:
    """Ratios; computed targets, which have errors of their own; and powers with their roots,
    which solvers restate together."""
    powers = [line.formula for line in lines if line.formula and line.formula.op == "pow"]
    together = {None, *powers, *(each.args[0] for each in powers)}
    for line in lines:
        ends = [end for end in (line.low, line.high) if abs(end) != math.inf]
        if line.formula in together or not all(isinstance(end, Fraction) for end in ends):
            yield line


def _about_a_cell(
    values: Floats, per: Floats | None, near: float
) -> tuple[Floats, Fraction] | None:
    """About the cell that is nearest to `near`, if all are short decimals."""
    inside = np.ones(1) if per is None else per
    places = _DIGITS - 1 - math.floor(math.log10(np.abs(values).max() or 1))
    if places < 0 or not (inside.any() and np.isin(inside, (0, 1)).all()):
        return None
    ten = 10 ** min(places, 22)
    wholes = np.rint(scaled := values * float(ten))
    if (np.abs(scaled - wholes) > 2 * EPSILON * np.abs(wholes)).any():
        return None
    nearest = wholes[np.where(inside, np.abs(values - near), np.inf).argmin()]
    return (wholes - nearest * inside) / float(ten), Fraction(int(nearest), ten)
