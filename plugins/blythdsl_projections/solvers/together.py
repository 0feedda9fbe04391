"""The projection in which all rows of a group, such as a household, get one ratio.

Each row then keeps its share of its group, so I(p, base) is the divergence between the groups'
masses, and a mean over rows is a mean of the groups' own means. So it is an ordinary projection
on the groups.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import substitute, term
from blythdsl.objects import check_cells, label_text
from blythdsl.objects.numbers import Floats
from blythdsl.sets import (
    Ball,
    Constraint,
    Distance,
    Linear,
    Margin,
    Multipliers,
    Piece,
    RowBound,
    Single,
    Solution,
    Statistic,
    Term,
    View,
    verify,
)
from blythdsl.tables import Codes


@dataclass(frozen=True, eq=False)
class Groups:
    codes: Codes
    base: Floats

    @cached_property
    def masses(self) -> Floats:
        return self.sums(self.base)

    @cached_property
    def shares(self) -> Floats:
        """Each row's part of its group."""
        return self.base / np.where(self.masses > 0, self.masses, 1)[self.codes]

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values), float)

    def means(self, values: Floats) -> Floats:
        return self.sums(values * self.shares)

    def by_row(self, masses: Floats) -> Floats:
        return masses[..., self.codes] * self.shares


@dataclass(frozen=True, eq=False)
class Together:
    """A piece on rows, as one on groups. A margin that cuts across groups is a line a label."""

    groups: Groups
    rows: Piece

    @cached_property
    def _parts(self) -> list[list[Constraint]]:
        return [list(self._on_groups(each)) for each in self.rows.constraints]

    @cached_property
    def places(self) -> list[range]:
        """For each constraint on rows, the places of those that stand for it."""
        ends = np.cumsum([0, *map(len, self._parts)]).tolist()
        return list(map(range, ends, ends[1:]))

    @cached_property
    def piece(self) -> Piece:
        lines = tuple(each for parts in self._parts for each in parts)
        return replace(self.rows, base=self.groups.masses, constraints=lines)

    def _on_groups(self, line: Constraint) -> Iterator[Constraint]:
        groups = self.groups
        if isinstance(line, Linear):
            per = None if line.per is None else groups.means(line.per)
            yield replace(line, values=groups.means(line.values), per=per, view=None)
        elif isinstance(line, Margin):
            yield from self._margin(line)
        elif isinstance(line, RowBound):
            yield self._bound(line)
        elif isinstance(line, Ball) and self._holds_on_groups(line):
            yield replace(line, centre=groups.sums(line.centre))
        elif isinstance(line, Ball | View):
            view = as_view(line)
            terms = {term(each): term(_OfGroups(each, groups)) for each in view.statistic.terms}
            yield replace(view, statistic=Statistic(substitute(view.statistic.formula, terms)))
        elif isinstance(line, Single):
            raise ProgramError(f"{line.origin} fixes every row, so `together` leaves no choice")
        else:
            yield line

    def _holds_on_groups(self, ball: Ball) -> bool:
        """An f-divergence loses nothing by grouping rows that both sides share out alike."""
        kind, groups = ball.divergence, self.groups
        alike = np.allclose(groups.by_row(groups.sums(ball.centre)), ball.centre, 1e-14, 0)
        return alike and (kind.is_entropy or kind.is_reverse_entropy or kind.has_corners)

    def _margin(self, margin: Margin) -> Iterator[Constraint]:
        groups = self.groups
        codes = np.zeros(len(groups.masses), margin.codes.dtype)
        codes[groups.codes] = margin.codes
        if np.array_equal(codes[groups.codes], margin.codes):
            yield replace(margin, codes=codes)
            return
        check_cells(len(margin.labels), len(codes), "labels that cut across groups")
        for code, label in enumerate(margin.labels):
            text, values = (
                f"{margin.text} {label_text(label)}",
                groups.means(1.0 * (margin.codes == code)),
            )
            ends = margin.low[code], margin.high[code]
            yield Linear(margin.origin, text, values, *ends, factor=margin.factor)

    def _bound(self, bound: RowBound) -> RowBound:
        """The row with the least room sets its group's bound."""
        groups, is_listed = self.groups, isinstance(bound.limit, np.ndarray)
        live = groups.base > 0
        unit = np.broadcast_to(bound.probs() if is_listed else bound.unit, len(live))
        tightest = np.full(len(groups.masses), math.inf if bound.side == "upper" else -math.inf)
        pick = np.minimum if bound.side == "upper" else np.maximum
        pick.at(tightest, groups.codes[live], unit[live] / groups.base[live])
        units = np.where(groups.masses > 0, tightest, 0) * groups.masses
        return replace(bound, limit=units, unit=1.0) if is_listed else replace(bound, unit=units)

    def for_rows(self, multipliers: Multipliers) -> dict[int, Floats]:
        found = {}
        for index, places in enumerate(self.places):
            if any(place in multipliers for place in places):
                found[index] = np.hstack([multipliers.get(place, [0.0]) for place in places])
        return found

    def for_groups(self, multipliers: Multipliers) -> dict[int, Floats]:
        return {
            place: part
            for index, own in multipliers.items()
            for place, part in zip(
                self.places[index], np.split(own, len(self.places[index])), strict=True
            )
        }

    def solution(self, found: Solution) -> Solution:
        """The groups' verified answer on the rows, where the lines are checked as written."""
        probs, lines = self.groups.by_row(found.probs), self.rows.constraints
        tangents = [each.tangent(probs) if isinstance(each, View) else each for each in lines]
        return replace(
            found,
            probs=probs,
            multipliers=self.for_rows(found.multipliers),
            faces=tuple(map(self.for_rows, found.faces)),
            tangent=self.rows.having(tangents) if found.tangent else None,
            residual=max(found.residual, verify(self.rows, probs)),
        )


def as_view(line: Ball | View) -> View:
    if isinstance(line, View):
        return line
    distance = Statistic(term(Distance(line.divergence, line.centre)))
    text = line.text if (line.factor, line.offset) == (1, 0) else line.divergence.name
    return View(line.origin, text, distance, -math.inf, line.radius)


@dataclass(frozen=True, eq=False)
class _OfGroups(Term):
    inner: Term
    groups: Groups

    @property
    def columns(self) -> tuple[Floats, ...]:
        return tuple(map(self.groups.means, self.inner.columns))

    @property
    def curvature(self) -> int | None:
        return self.inner.curvature

    def value(self, probs: Floats) -> Any:
        return self.inner.value(self.groups.by_row(probs))

    def gradient(self, probs: Floats) -> Floats:
        return self.groups.means(self.inner.gradient(self.groups.by_row(probs)))

    def scale(self, probs: Floats) -> float:
        return self.inner.scale(self.groups.by_row(probs))
