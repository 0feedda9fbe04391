"""A base cut at the jumps of some formulas, so that a point of no mass counts for nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from blythdsl.analysis import features_of, minimum_of
from blythdsl.errors import Unverified
from blythdsl.formula import (
    Formula,
    Scalar,
    add,
    apply,
    compare,
    const,
    evaluate_formula,
    log_of,
    substitute,
    transform,
    walk,
    where,
)
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_projections.tilts.rows import numbers_of
from blythdsl_projections.tilts.spaces import DRAW_HINT, FAR_OFF, Space

_RUNGS = 10.0 ** np.arange(-6, 6.1, 0.5)
LADDER = np.r_[0, _RUNGS, -_RUNGS]
_MULTIPLES = [0.01, 0.1, 0.5, 0.9, 1.1, 2, 10, 100]


@dataclass(frozen=True)
class Cell:
    """A stretch of the base, which is its `part`, and the formulas as they are on it."""

    part: Component
    low: Scalar
    high: Scalar
    is_whole: bool
    formulas: tuple[Formula, ...]
    step: float = 1.0
    origin: Fraction = Fraction(0)

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.low), float(self.high)

    def about(self, x: Formula, centre: Fraction, scale: Fraction) -> Cell:
        """Exactly, in a variable that is 0 at the centre, and moves a `step` for each `scale`."""
        if self.low == self.high:
            return self
        centre, unit = (Fraction(round(centre)), Fraction(1)) if self.is_whole else (centre, scale)

        def cancelled(node: Formula) -> Formula | None:
            if node.op in ("min", "max") and (edge := node.args[0].exact_number):
                return edge + apply(node.op, *(each - edge for each in node.args))
            found = numbers_of(node, x) if node.op in ("add", "mul") else None
            is_better = found and (centre or len(found) <= 2)
            return add(*(c * x**k for k, c in enumerate(found or ()))) if is_better else None

        low, high = (
            end if math.isinf(end) else (Fraction(end) - centre) / unit
            for end in (self.low, self.high)
        )
        formulas = transform(self.formulas, cancelled, {x: centre + unit * x})
        step = max(float(scale / unit), 1.0)
        return replace(self, low=low, high=high, formulas=formulas, step=step, origin=centre)

    def table(self, x: Formula, places: Floats) -> Floats:
        """A row for each place where the formulas are finite: their values, and last the place."""
        places = np.clip(np.round(places) if self.is_whole else places, *self.ends)
        places = np.unique(places[np.isfinite(places)])
        values = (evaluate_formula(f, {x.value: places}) for f in self.formulas)
        found = np.array(np.broadcast_arrays(*values, places), float).T
        return np.asarray(found[np.isfinite(found).all(axis=1)])

    def around(self, x: Formula, steps: Floats) -> Floats:
        """The table at so many steps from the centre and from each end."""
        return self.table(x, np.add.outer([0, *self.ends], self.step * steps).ravel())

    def throughout(self, x: Formula, steps: Floats = LADDER) -> Floats:
        """The same, and at some multiples of each end, which may be very many steps out."""
        far = np.outer([end for end in self.ends if math.isfinite(end)], _MULTIPLES).ravel()
        return np.vstack([self.around(x, steps), self.table(x, far)])

    def highest(self, x: Formula, factors: Floats) -> tuple[float, Floats]:
        """A bound on this combination of the formulas, and the table where it may be highest."""
        score = add(*(t * f for t, f in zip(factors.tolist(), self.formulas, strict=True)))
        closed = math.isfinite(self.low), math.isfinite(self.high)
        found = minimum_of(-score, x, self.ends, closed, self.is_whole)
        candidates = [*found.ties, *found.doubts]
        top = max((-each.floor for each in candidates), default=-math.inf)
        return top, self.table(x, np.array([each.at for each in candidates]))


def on_domain(part: Component, domain: Domain) -> Component:
    return Component(((part.domains[0][0], domain),), part.density, part.landmarks)


def cells_of(space: Space, formulas: Sequence[Formula]) -> Iterator[Cell]:
    x = space.x
    for part in space.components:
        domain, has_mass = part.domains[0][1], compare("gt", log_of(part.density), -math.inf)
        gates = [node for node in walk(part.density) if node.is_comparison]
        if domain.has_labels:
            raise Unverified("the edges of this set can only be found on a base of numbers")
        features = features_of(const(1), [*gates, *formulas], x)
        is_solved = not (features.switches or features.opaque or features.rough)
        if not is_solved and isinstance(domain, Interval):
            raise Unverified(
                "the edges of this set can only be found if its formulas' jumps have a closed form",
                hint=DRAW_HINT,
            )
        cuts = {each.value for each in (*features.breaks, *features.poles) if each.is_constant}
        for low, high, own in _stretches(domain, cuts):
            is_whole, cell = isinstance(own, Integers), on_domain(part, own)
            if is_whole and not (is_solved and _jumps_are_cut([*gates, *formulas])):
                gated = (where(has_mass, f, math.nan) if gates else f for f in formulas)
                yield Cell(cell, low, high, True, tuple(gated))
                continue
            middle = {x: _within(low, high)}
            if substitute(has_mass, middle).value:
                yield Cell(cell, low, high, is_whole, _branches(formulas, middle))


def _branches(formulas: Sequence[Formula], place: dict[Formula, Any]) -> tuple[Formula, ...]:
    """The formulas as they are between the jumps and kinks on each side of a place."""

    def branch(node: Formula) -> Formula | None:
        if node.is_comparison:
            return substitute(node, place)
        if node.op not in ("abs", "min", "max"):
            return None
        options = (node.args[0], -node.args[0]) if node.op == "abs" else node.args
        return (min if node.op == "min" else max)(options, key=lambda f: substitute(f, place).value)

    return transform(formulas, branch)


def _jumps_are_cut(formulas: Sequence[Formula]) -> bool:
    """On whole numbers, a staircase or a remainder may jump at each of them."""
    return not any(node.is_step and not node.is_condition for node in walk(*formulas))


def _stretches(domain: Domain, cuts: set[Scalar]) -> Iterator[tuple[Scalar, Scalar, Domain]]:
    if isinstance(domain, Finite):
        yield from ((p.value, p.value, Finite((p,))) for p in domain.points)
        return
    assert isinstance(domain, Stretch)
    low, high = domain.low.value, domain.high.value
    if isinstance(domain, Interval):
        for start, stop in pairwise(sorted({low, high, *(c for c in cuts if low < c < high)})):
            yield start, stop, Interval(const(start), const(stop))
        return
    # The whole number nearest a cut stands alone, so it matters not which side it belongs to.
    alone = sorted({Fraction(round(cut)) for cut in cuts if low - 0.5 < cut < high + 0.5})
    runs = [(a + 1, b - 1) for a, b in pairwise([low - 1, *alone, high + 1]) if a + 1 < b]
    for start, stop in (*((each, each) for each in alone), *runs):
        ends = const(start), const(stop)
        yield start, stop, Integers(*ends) if start < stop else Finite(ends[:1])


def _within(low: Any, high: Any) -> Any:
    if low == high:
        return low
    if math.isinf(high):
        return 0 if math.isinf(low) else low + 1 + abs(low)
    return high - 1 - abs(high) if math.isinf(low) else (309 * low + 191 * high) / 500


def _round(size: float) -> Fraction:
    """A power of 2 near it, which divides without rounding."""
    return Fraction(2) ** round(math.log2(size)) if 0 < size < math.inf else Fraction(1)


def place_of(space: Space, formulas: Sequence[Formula]) -> tuple[Fraction, Fraction]:
    """For an objective and rows: the centre and scale that the rows imply, or else the jumps."""
    x = space.x
    powers = [c for f in formulas[1:] if (c := numbers_of(f, x)) and len(c) > 1]
    powers.sort(key=len, reverse=True)
    marks = [mark for part in space.components for mark in part.landmarks]
    cuts = [cut.value for cut in features_of(const(1), formulas, x).breaks]
    ends = [end for cell in cells_of(space, []) for end in (cell.low, cell.high)]
    places: list[Any] = [
        *(-c[-2] / c[-1] / (len(c) - 1) for c in powers),
        *cuts,
        *(mark.location.value for mark in marks if mark.location.is_constant),
        *ends,
        0,
    ]
    centre, *others = (Fraction(each) for each in places if abs(each) < math.inf)
    moved = (numbers_of(substitute(f, {x: x + centre}), x) or [] for f in formulas[1:])
    scales = [
        *(float(abs(c[0] / c[-1])) ** (1 / (len(c) - 1)) for c in moved if len(c) > 2),
        *sorted(abs(float(each - centre)) for each in (*cuts, *ends) if math.isfinite(each)),
        *(float(abs(each - centre)) for each in others[:-1]),
        *(float(mark.scale.value) for mark in marks if mark.scale.is_constant),
    ]
    scale = _round(next(filter(None, scales), float(abs(centre))))
    # Near 0 a shift gains nothing, and would cost the digits beside a pole there.
    return centre * (abs(centre) > FAR_OFF * scale), scale


def units_of(
    space: Space, formulas: Sequence[Formula], centre: Fraction, scale: Fraction
) -> list[Fraction]:
    """An origin and a unit for the objective, and each row's size near the centre."""
    x, cells = space.x, list(cells_of(space, formulas))
    moved = [cell.about(x, centre, scale) for cell in cells]
    tables = [cell.table(x, cell.step * np.linspace(-1, 1, 5))[:, :-1] for cell in moved]
    gaps = np.array([max(c.low - centre, centre - c.high, scale) for c in cells], float)
    near = np.vstack([tables[j] for j in np.flatnonzero(gaps == gaps.min())])
    beside = [cell.around(x, np.array([-1, 1]))[:, :-1] for cell in moved]
    for table in (near, np.vstack(tables), np.vstack([*tables, *beside])):
        values = table[:, 0].tolist() or [0.0]
        if max(values) > min(values):
            break
    sizes = max(values) - min(values), *np.abs(near[:, 1:]).max(axis=0, initial=0)
    return [Fraction(min(values, key=abs)), *map(_round, sizes)]
