"""Claims as rows: formulas whose mean must be 0, or at least 0.

A quantile is two chances. A central moment is a mean once the other lines fix the means under it.
If they do not, a variance is the least over c of E[(f - c)^2], and a tail mean the least of
c + E[max(f - c, 0)] / (1 - level): rows that hold one unknown, the pivot c.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, Polynomial, TooLarge, coefficients, enclose
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    Scalar,
    add,
    apply,
    compare,
    const,
    multiply,
    substitute,
    term,
    var,
    walk,
    where,
)
from blythdsl.objects import Product
from blythdsl.sets import Central, Claim, Empty, Mean, Quantile, Range, TailMean, affine
from blythdsl_projections.tilts.spaces import DRAW_HINT, Space

PIVOT = var("the pivot")
_HIGHEST_DEGREE = 12


@dataclass(frozen=True)
class Row:
    """`formula` is `sign` times a quantity less its target, within the event `given`."""

    claim: int
    formula: Formula
    is_exact: bool
    sign: int
    target: float
    given: Formula | None
    rest: Mapping[Formula, Fraction] = field(default_factory=dict)
    """Its slopes in the space's `rest`, once they are taken out of the formula."""

    @property
    def product(self) -> Formula:
        """The formula with its event as a factor, for exact algebra."""
        is_gated = self.given and self.formula.op == "if" and self.formula.args[0] is self.given
        return self.formula.args[0] * self.formula.args[1] if is_gated else self.formula

    @property
    def has_pivot(self) -> bool:
        return PIVOT.value in self.formula.variables

    def at(self, pivot: float) -> Row:
        return replace(self, formula=substitute(self.formula, {PIVOT: Fraction(pivot)}))


@dataclass(frozen=True)
class Pivot:
    """The mean of a formula, or with a `level` its quantile."""

    formula: Formula
    given: Formula | None
    level: Any = None


def has_steps(formula: Formula) -> bool:
    return any(node.is_step or node.op in ("min", "max") for node in walk(formula))


def _is_a_jump(part: Any, level: Scalar, space: Space | None) -> bool:
    """Whether a quantile cannot come up to this level from below, as among atoms or in a gap."""
    if space is None or (space.rest and has_steps(part.values)):
        return True
    if space.rest or (space.is_unbroken and not has_steps(part.values)):
        return False
    return not space.is_dense_below(part.values, level, part.per)


def moves_in_jumps(claim: Claim, space: Space) -> bool:
    """Whether it is about a quantile among atoms."""
    part, ends = claim.statistic.value, filter(math.isfinite, (claim.low, claim.high))
    return type(part) is Quantile and any(_is_a_jump(part, end, space) for end in ends)


def rows_of(claims: Sequence[Claim], space: Space | None) -> tuple[list[Row], Pivot | None]:
    lowering, found = _Lowering(space), {}
    for may_pivot in (False, True):
        for _ in claims:
            for index, claim in enumerate(claims):
                if (
                    index not in found
                    and (rows := lowering.rows(index, claim, may_pivot)) is not None
                ):
                    found[index] = rows
    for index, claim in enumerate(claims):
        if index not in found:
            raise Unverified(
                f"on a family, {claim.origin} can be solved only where other lines fix the means "
                "and variances in it",
                hint=f"add lines such as `E[x] == 0` and `var[x] == 1`; or {DRAW_HINT}",
            )
    return [row for index in sorted(found) for row in found[index]], lowering.pivot


def _within(formula: Formula, given: Formula | None) -> Formula:
    return formula if given is None else where(given, formula, 0)


class _Lowering:
    def __init__(self, space: Space | None) -> None:
        self.pivot: Pivot | None = None
        self._space, self._algebra = space, Algebra()
        self._boxes = [Product(part.domains).box() for part in space.components] if space else [{}]
        self._equations: list[tuple[Any, Polynomial]] = []

    def _reduced(self, formula: Formula, given: Formula | None) -> Polynomial:
        """Less the multiples of formulas whose mean is known to be 0."""
        left = self._algebra.expand(formula * (given or ONE))
        for lead, equation in self._equations:
            if lead in left:
                left = Algebra.total([left, Algebra.scaled(equation, -left[lead] / equation[lead])])
        return left

    def _fixed(self, formula: Formula, given: Formula | None) -> Fraction | None:
        try:
            return Algebra.proportion(self._reduced(formula, given), self._reduced(ONE, given))
        except TooLarge:
            return None

    def _learn(self, formula: Formula, given: Formula | None) -> None:
        try:
            equation = self._reduced(formula, given)
        except TooLarge:
            return
        if any(equation):
            self._equations.append((max(equation), equation))

    def _as_mean(self, part: Any, may_pivot: bool) -> Formula:
        """A term as a number, or failing that as a mean, if it can be."""
        mean: Any = part
        if isinstance(part, Central):
            factors: Any = part.factors
            centres: list[Any] = [self._fixed(each, mean.per) for each in factors]
            if len(factors) == 2 and factors[0] is not factors[1] and centres.count(None) == 1:
                centres = [each or 0 for each in centres]
            if None in centres and may_pivot and factors == (factors[0],) * 2:
                centres = [self._pivoted(Pivot(factors[0], mean.per))] * 2
            if None not in centres:
                gaps = [f - c for f, c in zip(factors, centres, strict=True)]
                product: Any = gaps[0] ** len(gaps) if len(set(gaps)) == 1 else multiply(*gaps)
                mean = Mean(product, mean.per)
        elif (
            isinstance(part, TailMean)
            and may_pivot
            and self._pivoted(Pivot(mean.values, mean.per, mean.level))
        ):
            excess: Any = PIVOT + apply("max", mean.values - PIVOT, 0) / (1 - mean.level)
            mean = Mean(excess, mean.per)
        is_mean = type(mean) is Mean
        value = self._fixed(mean.values, mean.per) if is_mean else None
        return term(mean) if value is None else const(value)

    def _pivoted(self, pivot: Pivot) -> Formula | None:
        self.pivot = self.pivot or pivot
        return PIVOT if pivot == self.pivot else None

    def rows(self, index: int, claim: Claim, may_pivot: bool) -> list[Row] | None:
        nodes = [node for node in walk(claim.statistic) if node.op == "term"]
        known = {node: self._as_mean(node.value, may_pivot) for node in nodes}
        ends = Range(substitute(claim.statistic, known), claim.low, claim.high).peeled()
        if ends is None:
            raise Empty
        if ends.quantity.op == "term" and type(part := ends.quantity.value) is Quantile:
            return list(self._of_quantile(index, part, ends))
        if (ratio := self._ratio(ends.quantity)) is None:
            return None
        return list(self._between(index, *ratio, ends.low, ends.high))

    def _ratio(self, quantity: Formula) -> tuple[Formula, Formula, Formula | None] | None:
        """f, g and an event, if the quantity is the mean of f over that of g >= 0, within it."""
        factors = quantity.args if quantity.op == "mul" else (quantity,)
        divisors = [each for each in factors if each.is_reciprocal]
        above = self._linear(multiply(*(each for each in factors if each not in divisors)))
        below = self._linear(multiply(*(each.args[0] for each in divisors)))
        if above is None or below is None:
            return None
        if divisors and (
            above[1] is not below[1]
            or any(enclose(below[0], box).ends[0] < 0 for box in self._boxes)
        ):
            return None
        return above[0], below[0], above[1]

    def _linear(self, quantity: Formula) -> tuple[Formula, Formula | None] | None:
        parts, offset = affine(quantity)
        means: list[tuple[Any, Scalar]] = [(part.value, c) for part, c in parts.items()]
        if not all(type(mean) is Mean for mean, _ in means):
            return None
        # A tail mean or a variance is a least value, which only a positive multiple keeps.
        if any(PIVOT.value in mean.values.variables and c < 0 for mean, c in means):
            return None
        if len(events := {mean.per for mean, _ in means}) <= 1:
            return add(offset, *(c * mean.values for mean, c in means)), next(iter(events), None)
        chances: dict[Any, Any] = {each: self._fixed(each or ONE, None) for each in events}
        if not all(chances.values()):
            return None
        return add(offset, *(c / chances[m.per] * _within(m.values, m.per) for m, c in means)), None

    def _between(
        self,
        index: int,
        above: Formula,
        below: Formula,
        given: Formula | None,
        low: Scalar,
        high: Scalar,
    ) -> Iterator[Row]:
        for sign, end in ((1, low), (-1, high))[: 1 if low == high else 2]:
            if math.isfinite(end):
                gap = sign * (above - end * below)
                if low == high and PIVOT.value not in gap.variables:
                    self._learn(gap, given)
                yield Row(index, _within(gap, given), low == high, sign, float(end), given)

    def _of_quantile(self, index: int, part: Any, ends: Range) -> Iterator[Row]:
        formula, given = part.values, part.per
        has_atoms = self._space is None or self._space.has_atoms or has_steps(formula)
        strict = ends.low > -math.inf and _is_a_jump(part, ends.low, self._space)
        below = Quantile.chances(part.level, strict=strict)[0]
        up_to = Quantile.chances(part.level, strict=has_atoms)[1]
        if ends.low == ends.high and not (has_atoms or strict):
            yield from self._between(
                index, compare("le", formula, ends.low), ONE, given, up_to, up_to
            )
            return
        if ends.low > -math.inf:
            yield from self._between(
                index, compare("lt", formula, ends.low), ONE, given, -math.inf, below
            )
        if ends.high < math.inf:
            yield from self._between(
                index, compare("le", formula, ends.high), ONE, given, up_to, math.inf
            )


def centred(rows: Sequence[Row], x: Formula) -> tuple[list[Row], list[list[Fraction]]]:
    """Equivalent rows, and each as a combination of the given ones.

    Far from 0 the powers of x are all but dependent. So where a row fixes the mean m, polynomials
    are written in x - m, and exact rows take their leading powers out of the higher ones.
    """
    mix = [[Fraction(i == j) for j in range(len(rows))] for i in range(len(rows))]
    found = {i: c for i, row in enumerate(rows) if (c := numbers_of(row.formula, x)) and len(c) > 1}
    means = [-c[0] / c[1] for i, c in found.items() if rows[i].is_exact and len(c) == 2]
    if not means:
        return list(rows), mix
    moved = {i: numbers_of(substitute(rows[i].formula, {x: x + means[0]}), x) or [] for i in found}
    result, order = list(rows), sorted(found, key=lambda i: len(moved[i]))
    for i in order:
        own = moved[i]
        for j in reversed(order):
            if rows[j].is_exact and len(moved[j]) < len(own):
                share = own[len(moved[j]) - 1] / moved[j][-1]
                own[: len(moved[j])] = [a - share * b for a, b in zip(own, moved[j], strict=False)]
                mix[i] = [a - share * b for a, b in zip(mix[i], mix[j], strict=True)]
        formula = add(*(c * (x - means[0]) ** k for k, c in enumerate(own)))
        result[i] = replace(rows[i], formula=formula, target=float(own[0]) or rows[i].target)
    return result, mix


def cancelling(vectors: Sequence[Mapping[Any, Fraction]], direction: Any) -> Any:
    """Weights near these, in fractions, under which some sparse vectors cancel exactly."""
    found, units = np.zeros(len(vectors), object), np.eye(len(vectors), dtype=object)
    pivots: list[tuple[Any, Any]] = []
    for vector, slope, unit in zip(vectors, direction.tolist(), units, strict=True):
        left: Any = vector
        mix = unit
        for other, theirs in pivots:
            share = left.get(lead := next(iter(other)), 0) / other[lead]
            left, mix = Algebra.total([left, Algebra.scaled(other, -share)]), mix - share * theirs
        if left:
            pivots.append((left, mix))
        else:
            found += Fraction(slope) * mix
    return found


def numbers_of(formula: Formula, x: Formula) -> list[Fraction] | None:
    """The coefficients of a polynomial, the constant first."""
    found = coefficients(formula, x, _HIGHEST_DEGREE) or [x]
    while len(found) > 1 and found[-1] is ZERO:
        found.pop()
    is_exact = all(c.is_constant and math.isfinite(c.value) for c in found)
    return [Fraction(c.value) for c in found] if is_exact else None
