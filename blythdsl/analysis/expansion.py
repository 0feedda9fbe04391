"""The asymptotic series of a formula as one variable tends to an end or a pole.

Each operation has a rule from its arguments' series to its own. A smooth function of something
with a finite limit is its Taylor series there; of something large, its own asymptotic series, such
as Stirling's. What oscillates has no terms, only an order.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from blythdsl.analysis.calculus import Polygamma
from blythdsl.analysis.rising import LogRising
from blythdsl.analysis.series import (
    UNIT,
    Monomial,
    Series,
    SeriesArithmetic,
    power_of_t,
    scaled,
    single,
)
from blythdsl.analysis.series_terms import (
    Coefficient,
    NoSeries,
    Signs,
    Undecided,
    applied,
    minus,
    number,
    plus,
    times,
)
from blythdsl.formula.build import apply, unfolded, var
from blythdsl.formula.chances import without_cancellation
from blythdsl.formula.nodes import ZERO, Formula, const, lift
from blythdsl.formula.program import Program
from blythdsl.formula.special import STANDARD, other_tail
from blythdsl.numerics.log_tails import LOG_TAILS

_STEP = var("a step")
_BOUNDED = Series((), UNIT)
# Stands for "smaller, by no known rate".
_BARELY_SMALLER = Monomial((), (0, 0, Fraction(-1, 1000)))
_STIRLING = (Fraction(1, 12), Fraction(-1, 360), Fraction(1, 1260), Fraction(-1, 1680))
_HOLDS = {"lt": (-1,), "le": (-1, 0), "eq": (0,), "ne": (-1, 1)}
# The sine of the float nearest to a multiple of pi is below this, for the first few dozen of them.
_ROUNDED_ZERO = 1e-14


class Vanishes(Undecided):
    """A logarithm is -inf all the way to the place."""


class Expansion(SeriesArithmetic):
    """Series in t, where x = point + side / t; with no point, x = side * t.

    They keep `depth` terms. `signs` is needed only if the formulas hold other variables.
    """

    def __init__(
        self, x: Formula, point: Formula | None, side: int, depth: int, signs: Signs | None = None
    ) -> None:
        super().__init__(signs or Signs({}), depth)
        self.x, self.point, self.side = x, point, side
        self._known: dict[Formula, Series] = {}

    def of(self, node: Formula) -> Series:
        if node not in self._known:
            if not node.depends_on(self.x):
                self._known[node] = self._constant(node)
            elif node.is_condition:
                self._known[node] = self._indicator(node)
            elif node.op in STANDARD:
                self._known[node] = self._of_log_tail(node)
            else:
                self._known[node] = getattr(self, f"_of_{node.op}")(*node.args, node=node)
        return self._known[node]

    def limit(self, node: Formula) -> tuple[float, int]:
        """The limit, and whether the last approach to it rises (1), falls (-1) or is not known."""
        series = self.of(node)
        if series.terms and self.compare(series.lead[0], UNIT) > 0:
            return self.sign(series) * math.inf, self.sign(series)
        _, constant, small = self.parts(series)
        if isinstance(constant, Formula):
            raise Undecided("it depends on other unknowns")
        return float(constant), -self.sign(small) if small.terms else 0

    def _of_var(self, node: Formula) -> Series:
        if self.point is None:
            return single(self.side, power_of_t(1))
        return Series((*self.of(self.point).terms, (power_of_t(-1), self.side)))

    def _constant(self, node: Formula) -> Series:
        if not node.is_constant:
            return Series() if self.signs.is_zero(node) else single(node)
        if isinstance(node.value, str):
            raise Undecided("it compares labels")
        if node.value == -math.inf:
            raise Vanishes
        return single(number(node.value))

    def _holds(self, node: Formula) -> bool:
        if not node.depends_on(self.x) or not node.is_condition:
            return self.sign(self.of(node)) != 0
        if node.op in ("and", "or"):
            return (all if node.op == "and" else any)(map(self._holds, node.args))
        if node.op in _HOLDS:
            return self.sign(self.of(node.args[0] - node.args[1])) in _HOLDS[node.op]
        return node.op == "not" and not self._holds(node.args[0])

    def _indicator(self, node: Formula) -> Series:
        try:
            return single(int(self._holds(node)))
        except Undecided:
            return _BOUNDED

    def _either(self, choices: list[Series]) -> Series:
        return self.series((), [choice.size for choice in choices])

    def _of_if(self, test: Formula, then: Formula, otherwise: Formula, node: Formula) -> Series:
        try:
            holds = self._holds(test)
        except Undecided:
            try:
                return self._either([self.of(then), self.of(otherwise)])
            except Vanishes:
                raise Undecided("a condition does not settle") from None
        return self.of(then if holds else otherwise)

    def _of_add(self, *terms: Formula, node: Formula) -> Series:
        if (better := without_cancellation(node)) is not node:
            return self.of(better)
        return self.add(*map(self._operand, terms))

    def _operand(self, node: Formula) -> Series:
        """The series of something that is about to be scaled, perhaps by a negative number."""
        try:
            return self.of(node)
        except Vanishes:
            raise Undecided("a part of it is infinite") from None

    def _of_mul(self, *factors: Formula, node: Formula) -> Series:
        product = single(1)
        for factor in sorted(factors, key=lambda each: not each.is_condition):
            try:
                product = self.multiply(product, self.of(factor))
            except Vanishes:
                if len(factors) == 2 and factor is factors[1] and self.sign(product) > 0:
                    raise
                raise Undecided("a part of it is infinite") from None
            if product.size is None:
                break
        return product

    def _of_pow(self, base: Formula, exponent: Formula, node: Formula) -> Series:
        power, series = self._operand(exponent), self._operand(base)
        if power.size is None:
            return single(1)
        if not exponent.depends_on(self.x):
            return self.power(series, power.lead[1])
        if series.size is None and self.sign(power) > 0:
            return series
        if self.sign(series) < 0:
            return Series((), self.exp(self.multiply(power, self.log(scaled(series, -1)))).size)
        return self.exp(self.multiply(power, self.log(series)))

    def _extreme(self, args: tuple[Formula, ...], better: int) -> Series:
        def pick(left: Series, right: Series) -> Series:
            gap = self.subtract(left, right)
            if not gap.terms:
                return self.add(left, gap)
            return left if self.sign(gap) == better else right

        return reduce(pick, map(self._operand, args))

    def _of_min(self, *args: Formula, node: Formula) -> Series:
        return self._extreme(args, -1)

    def _of_max(self, *args: Formula, node: Formula) -> Series:
        return self._extreme(args, 1)

    def _of_abs(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        return scaled(series, self.sign(series)) if series.terms else series

    def _of_sign(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        return single(self.sign(series)) if series.terms or series.size is None else _BOUNDED

    def _of_exp(self, arg: Formula, node: Formula) -> Series:
        try:
            return self.exp(self.of(arg))
        except Vanishes:
            return Series()

    def _of_expm1(self, arg: Formula, node: Formula) -> Series:
        return self.add(self._of_exp(arg, node), single(-1))

    def _of_log(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        if series.size is None:
            raise Vanishes
        return self.log(series)

    def _of_log1p(self, arg: Formula, node: Formula) -> Series:
        return self._of_log(arg + 1, node)

    def _is_large(self, series: Series) -> bool:
        return series.size is not None and self.compare(series.size, UNIT) >= (
            1 if series.terms else 0
        )

    def _of_floor(self, arg: Formula, node: Formula) -> Series:
        return self._floor(self._operand(arg))

    def _of_ceil(self, arg: Formula, node: Formula) -> Series:
        return scaled(self._floor(scaled(self._operand(arg), -1)), -1)

    def _floor(self, series: Series) -> Series:
        if self._is_large(series):
            return self.add(series, _BOUNDED)
        _, constant, small = self.parts(series)
        whole = applied("floor", plus(constant, Fraction(1, 2)))
        if (self.signs.of(minus(constant, whole)) or self.sign(small)) < 0:
            whole = plus(whole, -1)
        return Series() if self.signs.is_zero(whole) else single(whole)

    def _wave(self, arg: Formula, phase: int) -> Series:
        series = self._operand(arg)
        if self._is_large(series):
            return _BOUNDED
        _, constant, small = self.parts(series)
        waves = [applied(name, constant) for name in ("sin", "cos")]
        waves = [0 if constant != 0 and _is_tiny(wave) else wave for wave in waves]

        def coefficient(n: int) -> Coefficient:
            turn = n + phase
            return times(waves[turn % 2], Fraction((-1) ** (turn // 2), math.factorial(n)))

        return self.taylor(coefficient, small)

    def _of_sin(self, arg: Formula, node: Formula) -> Series:
        return self._wave(arg, 0)

    def _of_cos(self, arg: Formula, node: Formula) -> Series:
        return self._wave(arg, 1)

    def _of_tanh(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        if not series.terms:
            return _BOUNDED if self._is_large(series) else series
        sign = self.sign(series)
        below = self.add(single(1), self.exp(scaled(series, -2 * sign)))
        return scaled(self.add(scaled(self.power(below, -1), 2), single(-1)), sign)

    def _of_atan(self, arg: Formula, node: Formula) -> Series:
        def coefficient(n: int) -> Coefficient:
            return Fraction((-1) ** (n // 2), n) if n % 2 else 0

        series = self._operand(arg)
        if not series.terms:
            return _BOUNDED if self._is_large(series) else series
        if self._is_large(series):
            rest = self.taylor(coefficient, self.power(series, -1))
            return self.subtract(single(self.sign(series) * math.pi / 2), rest)
        _, at, small = self.parts(series)
        if at == 0:
            return self.taylor(coefficient, small)
        # The tangent of a difference of two angles.
        below = self.add(single(1), self.multiply(single(at), series))
        step = self.multiply(small, self.power(below, -1))
        return self.add(single(applied("atan", at)), self.taylor(coefficient, step))

    def _of_erf(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        if self._is_large(series):
            bell = self.exp(scaled(self.power(series, 2), -1))
            steps = self.taylor(_erfc_coefficient, self.power(series, -2))
            tail = self.multiply(self.multiply(bell, self.power(series, -1)), steps)
            return self.add(single(self.sign(series)), scaled(tail, -1 / math.sqrt(math.pi)))
        _, at, small = self.parts(series)
        bell = self.exp(single(times(-1, times(at, at))))
        slopes = [0, times(2 / math.sqrt(math.pi), bell.lead[1])]
        for n in range(self.depth):
            slopes.append(times(-2, plus(times(at, slopes[-1]), times(n, slopes[-2]))))
        slopes[0] = applied("erf", at)
        return self.taylor(_over_factorial(slopes.__getitem__), small)

    def _of_lgamma(self, arg: Formula, node: Formula) -> Series:
        series = self._operand(arg)
        if self.sign(series) <= 0 and self.compare(series.lead[0], UNIT) >= 0:
            raise Undecided("lgamma has poles at negative numbers")
        if self._is_large(series):
            return self._stirling(series)
        _, at, small = self.parts(series)
        shifted = 1 if at == 0 else at
        near = self.taylor(
            _over_factorial(lambda n: applied(Polygamma(n - 1) if n else "lgamma", shifted)), small
        )
        return self.subtract(near, self.log(self._of_abs(arg, node))) if at == 0 else near

    def _stirling(self, z: Series) -> Series:
        main = self.multiply(self.add(z, single(Fraction(-1, 2))), self.log(z))
        corrections = [scaled(self.power(z, -2 * n - 1), c) for n, c in enumerate(_STIRLING)]
        rest = Series((), self.power(z, -2 * len(_STIRLING) - 1).size)
        return self.add(main, scaled(z, -1), single(math.log(2 * math.pi) / 2), *corrections, rest)

    def _of_digamma(self, arg: Formula) -> Series:
        z = self._operand(arg)
        if self._is_large(z):
            slopes = (
                scaled(self.power(z, -2 * n - 2), -(2 * n + 1) * c) for n, c in enumerate(_STIRLING)
            )
            rest = Series((), self.power(z, -2 * len(_STIRLING) - 2).size)
            return self.add(self.log(z), scaled(self.power(z, -1), Fraction(-1, 2)), *slopes, rest)
        _, at, small = self.parts(z)
        return self.taylor(_over_factorial(lambda n: applied(Polygamma(n), at)), small)

    def _of_rising(self, function: LogRising, arg: Formula) -> Series:
        z = self._operand(arg)
        if self._is_large(z):
            far = function.far_coefficient
            rest = self.taylor(lambda n: far(n) if n else 0, self.power(z, -1))
            return self.add(scaled(self.log(z), far(0)), rest)
        _, at, small = self.parts(z)
        return self.taylor(_over_factorial(lambda n: applied(function.derivative(n), at)), small)

    def _of_log_tail(self, node: Formula) -> Series:
        if (far := self._far_tail(node)) is not None:
            return far
        if (far := self._far_tail(other_tail(node))) is not None:
            return self.log(self.subtract(single(1), self.exp(far)))
        return self._near_tail(node)

    def _far_tail(self, node: Formula) -> Series | None:
        far = STANDARD[node.op].far(*node.args)
        try:
            small = self._operand(far.small)
        except Undecided:
            return None
        if not small.terms or self.compare(small.lead[0], UNIT) >= 0 or self.sign(small) < 0:
            return None
        terms = [single(1)]
        for n in range(self.depth):
            terms.append(self.multiply(terms[-1], self._operand(far.ratio(n))))
        rest = Series((), self.power(Series((), small.size), self.depth + 1).size)
        return self.add(self._operand(far.front), self.log(self.add(*terms, rest)))

    def _near_tail(self, node: Formula) -> Series:
        """Inside the law: the tail at the limit, plus the integral of the density's own series."""
        growing, limits, smalls = zip(
            *(self.parts(self._operand(a)) for a in node.args), strict=True
        )
        point, *shapes = limits
        low, high = LOG_TAILS[node.op].low, LOG_TAILS[node.op].high
        room = [*shapes, *[point] * (low == 0), *[minus(1, point)] * (high == 1)]
        if any(growing) or not all(self.signs.of(each) > 0 for each in room):
            raise NoSeries("a tail's point and shape move together")
        limit = apply(node.op, *limits)
        level = self._constant(limit)
        if any(small.size for small in smalls[1:]):
            return self.add(level, *(Series((), small.size) for small in smalls))
        standard = STANDARD[node.op]
        near = Expansion(_STEP, ZERO, 1, self.depth + 1, self.signs)
        ratio = near.exp(near.of(standard.log_density(_STEP + point, *map(lift, shapes)) - limit))
        slopes = {1 - monomial.powers[0]: c for monomial, c in ratio.terms}

        def coefficient(n: int) -> Coefficient:
            return times(slopes.get(n, 0), Fraction(standard.direction, n)) if n else 1

        return self.add(level, self.log(self.taylor(coefficient, smalls[0])))

    def _of_opaque(self, *args: Formula, node: Formula) -> Series:
        if (equal := unfolded(node)) is not node:
            return self.of(equal)
        if isinstance(node.value, LogRising) and not node.value.order:
            return self._of_rising(node.value, *args)
        if node.value == Polygamma(0) and self._stays_positive(*args):
            return self._of_digamma(*args)
        tail = None
        if node.value.has_tail:
            growing, limit, small = self.parts(self._operand(args[0]))
            if growing:
                direction = self.signs.of(growing[0][1])
                tail = node.value.tail(direction * math.inf, -direction, *args)
            else:
                tail = node.value.tail(self._pinned(limit), self.sign(small), *args)
        if tail is None:
            raise NoSeries("a part of it has no formula")
        series = self._operand(tail)
        if series.size is None:
            return series
        return Series(series.terms[:1], self.joined(series.lead[0], _BARELY_SMALLER))

    def _stays_positive(self, arg: Formula) -> bool:
        z = self._operand(arg)
        return bool(z.terms) and self.sign(z) > 0 and self.compare(z.lead[0], UNIT) >= 0

    def _pinned(self, limit: Coefficient) -> float:
        """A limit as a number, with the conclusion restricted to parameters that give it."""
        if not isinstance(limit, Formula):
            return float(limit)
        program = Program([limit])
        value = float(program.values(program.run(self.signs.values))[0])
        self.signs.is_zero(minus(limit, const(value)))
        return value


def _is_tiny(value: Coefficient) -> bool:
    return isinstance(value, float) and abs(value) < _ROUNDED_ZERO


def _erfc_coefficient(n: int) -> Coefficient:
    return Fraction(math.prod(range(1, 2 * n, 2)), (-2) ** n)


def _over_factorial(derivative: Callable[[int], Coefficient]) -> Callable[[int], Coefficient]:
    return lambda n: times(derivative(n), Fraction(1, math.factorial(n)))
