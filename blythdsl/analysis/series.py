"""Truncated asymptotic series as t -> inf, over the scale exp(P(t)) t^a log(t)^b log(log(t))^c.

Any two such monomials can be ordered: by the leading term of the difference of their exponents,
then by a, b and c. A power, exponential or logarithm takes the leading term out, f = c m (1 + r),
and applies the Taylor series to r, which tends to 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cmp_to_key
from math import factorial, log
from typing import NamedTuple, TypeAlias

from blythdsl.analysis.series_terms import (
    Coefficient,
    Signs,
    Undecided,
    applied,
    minus,
    plus,
    raised,
    times,
)
from blythdsl.formula.build import apply
from blythdsl.formula.nodes import Formula

Term: TypeAlias = "tuple[Monomial, Coefficient]"
# Three coefficients of this logarithm can be multiplied without leaving the floats.
_LARGEST_EXPONENT = 200
_EXACT = {int, Fraction}


class Monomial(NamedTuple):
    """`exponent` is P: terms that tend to infinity, largest first. `powers` are a, b and c."""

    exponent: tuple[Term, ...] = ()
    powers: tuple[Coefficient, ...] = (0, 0, 0)


UNIT = Monomial()
LOG = Monomial((), (0, 1, 0))
LOG_LOG = Monomial((), (0, 0, 1))


def power_of_t(a: Coefficient) -> Monomial:
    return Monomial((), (a, 0, 0))


class Series(NamedTuple):
    """Nonzero terms, largest first, and the order of what is left out, if anything is."""

    terms: tuple[Term, ...] = ()
    remainder: Monomial | None = None

    @property
    def size(self) -> Monomial | None:
        """The order of the whole; None if it is exactly zero."""
        return self.terms[0][0] if self.terms else self.remainder

    @property
    def lead(self) -> Term:
        if not self.terms:
            raise Undecided("it has no leading term")
        return self.terms[0]

    def overtakings(self) -> Iterator[float]:
        """The log of each t at which the leading term c t^a overtakes a later one, d t^b.

        That is log|d / c| / (a - b). What is only known to be bounded counts as the term 1.
        """
        for monomial, size in [*self.terms, *[(UNIT, 1)] * (self.remainder == UNIT)][1:]:
            first, lead = self.lead
            given = (first.powers[0], monomial.powers[0], lead, size)
            numbers = [float(each) for each in given if not isinstance(each, Formula)]
            if first.exponent == monomial.exponent and len(numbers) == 4:
                a, b, c, d = numbers
                if a > b and c and d:
                    yield (log(abs(d)) - log(abs(c))) / (a - b)


def single(coefficient: Coefficient, monomial: Monomial = UNIT) -> Series:
    return Series(((monomial, coefficient),) if coefficient != 0 else ())


class SeriesArithmetic:
    """Arithmetic on series that keeps `depth` terms."""

    def __init__(self, signs: Signs, depth: int) -> None:
        self.signs, self.depth = signs, depth

    def compare(self, left: Monomial, right: Monomial) -> int:
        """The sign of the limit of log(left / right)."""
        if left == right:
            return 0
        exact = _EXACT.issuperset(map(type, left.powers + right.powers))
        if exact and not (left.exponent or right.exponent):
            return 1 if left.powers > right.powers else -1
        exponent: tuple[Term, ...] = ()
        if left.exponent != right.exponent:
            exponent = self._merged([*left.exponent, *_scaled(right.exponent, -1)])
        for scale, mine, theirs in zip((LOG, LOG_LOG, UNIT), left[1], right[1], strict=True):
            if exponent and self.compare(exponent[0][0], scale) > 0:
                return self.signs.of(exponent[0][1])
            if sign := self.signs.of(minus(mine, theirs)):
                return sign
        return 0

    def _merged(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        merged: list[Term] = []
        order = cmp_to_key(self.compare)
        for monomial, coefficient in sorted(terms, key=lambda t: order(t[0]), reverse=True):
            if merged and self.compare(merged[-1][0], monomial) == 0:
                coefficient = plus(merged.pop()[1], coefficient)
                if self.signs.is_zero(coefficient):
                    continue
            merged.append((monomial, coefficient))
        return tuple(merged)

    def series(self, terms: Iterable[Term], orders: Iterable[Monomial | None] = ()) -> Series:
        known = (each for each in orders if each is not None)
        remainder = max(known, key=cmp_to_key(self.compare), default=None)
        if remainder is not None:
            terms = [term for term in terms if self.compare(term[0], remainder) > 0]
        kept = self._merged(terms)
        if len(kept) > self.depth:
            return Series(kept[: self.depth], kept[self.depth][0])
        return Series(kept, remainder)

    def joined(self, left: Monomial, right: Monomial) -> Monomial:
        exponent = left.exponent + right.exponent
        if left.exponent and right.exponent:
            exponent = self._merged(exponent)
        return Monomial(exponent, tuple(map(plus, left.powers, right.powers)))

    def add(self, *parts: Series) -> Series:
        return self.series([t for part in parts for t in part.terms], [p.remainder for p in parts])

    def subtract(self, left: Series, right: Series) -> Series:
        return self.add(left, scaled(right, -1))

    def multiply(self, left: Series, right: Series) -> Series:
        if left.size is None or right.size is None:
            return Series()
        orders = [
            self.joined(order, size)
            for order, size in ((left.remainder, right.size), (right.remainder, left.size))
            if order is not None
        ]
        terms = [(self.joined(m, n), times(c, d)) for m, c in left.terms for n, d in right.terms]
        return self.series(terms, orders)

    def sign(self, series: Series) -> int:
        return 0 if series.size is None else self.signs.of(series.lead[1])

    def parts(self, series: Series) -> tuple[list[Term], Coefficient, Series]:
        """The terms that grow, the constant, and what tends to zero."""
        if series.remainder is not None and self.compare(series.remainder, UNIT) >= 0:
            raise Undecided("it oscillates, or its terms cancel too far")
        sides = [self.compare(monomial, UNIT) for monomial, _ in series.terms]
        growing, vanishing = sides.count(1), len(sides) - sides.count(-1)
        constant = series.terms[growing][1] if 0 in sides else 0
        small = Series(series.terms[vanishing:], series.remainder)
        return list(series.terms[:growing]), constant, small

    def taylor(self, coefficient: Callable[[int], Coefficient], small: Series) -> Series:
        """The sum of coefficient(n) * small^n."""
        parts = [self._term(coefficient(0), single(1))]
        power = small
        for n in range(1, self.depth + 1):
            if small.size is None:
                break
            parts.append(self._term(coefficient(n), power))
            try:
                power = self.multiply(power, small)
            except Undecided:
                # The next coefficient is out of a float's range, but its order is known.
                power = self.multiply(Series((), power.size), small)
                break
        return self.add(*parts, Series((), power.size))

    def _term(self, coefficient: Coefficient, series: Series) -> Series:
        return Series() if self.signs.is_zero(coefficient) else scaled(series, coefficient)

    def _relative(self, series: Series) -> Series:
        """The series over its leading term, less one."""
        monomial, coefficient = series.lead
        inverse = single(raised(coefficient, -1), _raised(monomial, -1))
        return self.multiply(Series(series.terms[1:], series.remainder), inverse)

    def power(self, series: Series, exponent: Coefficient) -> Series:
        if not series.terms and self.signs.of(exponent) > 0:
            return Series((), series.size and _raised(series.size, exponent))
        if exponent in (2, 3):
            square = self.multiply(series, series)
            return square if exponent == 2 else self.multiply(square, series)
        monomial, coefficient = series.lead
        binomials: list[Coefficient] = [1]
        for n in range(self.depth):
            binomials.append(times(times(binomials[-1], minus(exponent, n)), Fraction(1, n + 1)))
        front = single(raised(coefficient, exponent), _raised(monomial, exponent))
        if self.signs.is_zero(front.lead[1]):
            raise Undecided("a coefficient is too small to hold")
        return self.multiply(front, self.taylor(binomials.__getitem__, self._relative(series)))

    def exp(self, series: Series) -> Series:
        growing, constant, small = self.parts(series)
        powers: list[Coefficient] = [0, 0, 0]
        exponent = []
        for monomial, coefficient in growing:
            if self.compare(monomial, LOG) == 0:
                powers[0] = coefficient
            elif self.compare(monomial, LOG_LOG) == 0:
                powers[1] = coefficient
            else:
                exponent.append((monomial, coefficient))
        front = single(applied("exp", _clipped(constant)), Monomial(tuple(exponent), tuple(powers)))
        return self.multiply(front, self.taylor(lambda n: Fraction(1, factorial(n)), small))

    def log(self, series: Series) -> Series:
        monomial, coefficient = series.lead
        a, b, c = monomial.powers
        if self.signs.of(coefficient) < 0 or not self.signs.is_zero(c):
            raise Undecided("a logarithm has no expansion")
        front = [*monomial.exponent, (LOG, a), (LOG_LOG, b), (UNIT, applied("log", coefficient))]
        rest = self.taylor(lambda n: n and Fraction((-1) ** (n + 1), n), self._relative(series))
        return self.add(self.series(t for t in front if not self.signs.is_zero(t[1])), rest)


def _clipped(constant: Coefficient) -> Coefficient:
    # A coefficient that underflowed would hide a divergence. One that is clipped keeps its sign,
    # and a tail is used only where it agrees with the formula.
    if isinstance(constant, Formula):
        return apply("max", -_LARGEST_EXPONENT, apply("min", _LARGEST_EXPONENT, constant))
    return max(-_LARGEST_EXPONENT, min(_LARGEST_EXPONENT, constant))


def _scaled(terms: Sequence[Term], factor: Coefficient) -> tuple[Term, ...]:
    return tuple((monomial, times(factor, coefficient)) for monomial, coefficient in terms)


def scaled(series: Series, factor: Coefficient) -> Series:
    """A series times a number that is not zero."""
    return Series(_scaled(series.terms, factor), series.remainder)


def _raised(monomial: Monomial, exponent: Coefficient) -> Monomial:
    powers = tuple(times(each, exponent) for each in monomial.powers)
    return Monomial(_scaled(monomial.exponent, exponent), powers)
