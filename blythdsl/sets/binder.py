"""Lowering one range of one quantity, onto the rows of a table."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import TypeVar

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, multiply, substitute, term, walk
from blythdsl.formula.scalars import Scalar, to_float
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Ball, Constraint, Linear, Never, Origin, Single, View
from blythdsl.sets.quantities import Expectation, Quantity, RowValues, Total
from blythdsl.sets.ranges import Range, affine, summed
from blythdsl.sets.statistics import Distance, Statistic
from blythdsl.tables.table import Table

Q = TypeVar("Q", bound=Quantity)


def linear_parts(quantity: Formula, kind: type[Q]) -> dict[Q, Scalar] | None:
    """The quantity as a sum of multiples of quantities of one kind, if it is one."""
    parts = affine(quantity)[0]
    if all(isinstance(part.value, kind) for part in parts):
        return {part.value: coefficient for part, coefficient in parts.items()}
    return None


def as_ratio(quantity: Formula) -> tuple[Formula, Formula] | None:
    """Its numerator and its denominator, if it has one of those."""
    factors = quantity.args if quantity.op == "mul" else (quantity,)
    divisors = [f for f in factors if f.op == "pow" and f.args[1].value == -1]
    if len(divisors) != 1:
        return None
    return multiply(*(f for f in factors if f not in divisors)), divisors[0].args[0]


def _degree(quantity: Formula) -> Scalar:
    """The power of the total weight by which the quantity grows, or nan."""
    if quantity.op == "term" or not quantity.has_terms:
        return Fraction(isinstance(quantity.value, Total))
    degrees = [*map(_degree, quantity.args)]
    if quantity.op == "mul":
        return sum(degrees, Fraction(0))
    if quantity.op == "pow" and quantity.args[1].is_constant:
        power: Scalar = quantity.args[1].value
        return degrees[0] * power
    is_even = len(set(degrees)) == 1 and (quantity.op == "add" or degrees[0] == 0)
    return degrees[0] if is_even else math.nan


def _natural_range(written: Range) -> str | None:
    """The range that a functional never leaves, in words, if the target is outside it."""
    if written.quantity.op != "term":
        return None
    least, most = written.quantity.value.limits
    if written.low <= most and written.high >= least:
        return None
    if math.isfinite(most - least):
        return f"from {least:.12g} to {most:.12g}"
    return f"at least {least:.12g}" if written.high < least else f"at most {most:.12g}"


def impossible(origin: Origin, written: Range) -> Never | None:
    """If the range holds for no distribution on any space."""
    text = repr(written.quantity)
    if written.low > written.high:
        low, high = to_float(written.low), to_float(written.high)
        return Never(origin, f"`{text}` cannot be at least {low:.12g} and at most {high:.12g}")
    if written.low == math.inf or written.high == -math.inf:
        return Never(origin, f"`{text}` is never infinite")
    natural = _natural_range(written)
    return None if natural is None else Never(origin, f"`{text}` is always {natural}")


@dataclass(frozen=True, eq=False)
class Binder:
    """Makes constraints on a table's rows. `total` is the total weight.

    If `is_lazy`, a column is searched for missing values only when its extent is asked for.
    """

    rows: RowValues
    total: Scalar
    is_lazy: bool = False
    _terms: dict[Quantity, Formula] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        return self.rows.table

    def constraint(self, origin: Origin, written: Range) -> Constraint:
        text = repr(written.quantity)
        if never := impossible(origin, written):
            return never
        totals = {
            node: self.total * term(Expectation((node.value.integrand,)))
            for node in walk(written.quantity)
            if isinstance(node.value, Total)
        }
        degree = _degree(written.quantity) if totals else 0
        written = replace(written, quantity=substitute(written.quantity, totals))
        for node in walk(written.quantity):
            given = node.value.given if node.op == "term" else None
            if given is not None and not self.rows.unchecked(given, None).any():
                return Never(origin, f"the condition `{given}` holds in no row")
        found = (
            self._linear(origin, text, written)
            or self._ratio(origin, text, written)
            or self._ball(origin, text, written)
            or View(origin, text, self._statistic(written.quantity), written.low, written.high)
        )
        return replace(found, degree=1 if degree == 1 else None) if degree else found

    def _linear(self, origin: Origin, text: str, written: Range) -> Linear | None:
        means = linear_parts(written.quantity, Expectation)
        if not means or len({mean.given for mean in means}) > 1:
            return None
        given = next(iter(means)).given
        whole = summed({}) + affine(written.quantity)[1]
        for mean, coefficient in means.items():
            whole += multiply(coefficient, mean.formulas[0])
        # A factor or an offset that is taken out exactly cannot change the answer.
        parts, offset = affine(whole)
        only = next(iter(parts.values())) if len(parts) == 1 else Fraction(1)
        factor: Scalar = only if only > 0 else -only
        if not (math.isfinite(factor) and math.isfinite(offset)):
            raise ProgramError(f"`{text}` is not finite, so a set cannot constrain it")
        formula = summed({part: coefficient / factor for part, coefficient in parts.items()})
        ends = written.undone(factor, offset, formula)
        nearest = min(abs(float(end)) for end in (ends.low, ends.high))
        if not parts and nearest < 8 * EPSILON * abs(float(offset)):
            # The line is on the total weight alone, which is at its end but for rounding.
            ends = replace(ends, low=min(ends.low, 0), high=max(ends.high, 0))
        values = self._stored(formula, given)
        per = self.rows.event(given)
        blame = partial(RowValues(self.table).finite, formula, given)
        linear = Linear(
            origin, text, values, ends.low, ends.high, per, factor, offset, formula, blame=blame
        )
        if not self.is_lazy or linear.is_far:
            linear.require_values()
        return linear

    def _stored(self, formula: Formula, given: Formula | None) -> Floats:
        """A column of floats as it is. Its extent will show a missing value, saving a pass."""
        if formula.op == "var" and given is None:
            column = self.table.frame.columns[formula.value]
            content = column.content
            is_doubted = column.sentinels or column.tainted
            if isinstance(content, np.ndarray) and content.dtype == float and not is_doubted:
                return self.rows.arrays.setdefault((formula, None), np.ascontiguousarray(content))
        return self.rows.unchecked(formula, given)

    def _ratio(self, origin: Origin, text: str, written: Range) -> Linear | None:
        """A mean over a mean that is never negative."""
        if not (sides := as_ratio(written.quantity)):
            return None
        above, below = map(self._row, sides)
        if above is None or below is None or below.min() < 0 or above[below == 0].any():
            return None
        return Linear(origin, text, above, written.low, written.high, below)

    def _row(self, quantity: Formula) -> Floats | None:
        means = linear_parts(quantity, Expectation)
        if means is None or any(mean.given is not None for mean in means):
            return None
        start = np.full(self.table.rows, float(affine(quantity)[1]))
        return sum(
            (float(c) * self.rows.finite(mean.formulas[0]) for mean, c in means.items()), start
        )

    def _ball(self, origin: Origin, text: str, written: Range) -> Constraint | None:
        parts, offset = affine(self._statistic(written.quantity).formula)
        if len(parts) != 1:
            return None
        ((part, factor),) = parts.items()
        ends = written.undone(factor, offset, part)
        if not isinstance(part.value, Distance) or ends.low > 0 or ends.high == math.inf:
            return None
        distance, radius = part.value, to_float(ends.high)
        if radius <= 0:
            is_point = radius > -4 * EPSILON * abs(float(offset / factor)) or radius == 0
            never = Never(origin, f"`{text}` cannot pass {float(offset):.12g}")
            return Single(origin, text, distance.centre) if is_point else never
        return Ball(origin, text, distance.divergence, distance.centre, radius, factor, offset)

    def _statistic(self, quantity: Formula) -> Statistic:
        nodes = [node for node in walk(quantity) if node.op == "term"]
        return Statistic(substitute(quantity, {node: self._term(node.value) for node in nodes}))

    def _term(self, quantity: Quantity) -> Formula:
        if quantity not in self._terms:
            self._terms[quantity] = quantity.on(self.rows)
        return self._terms[quantity]
