"""How an integrand behaves toward one end or pole, derived from its formula.

With x = side * t at an infinite end, or x = point + side / t and dx = dt / t^2 at a pole, the
question is whether an integral over t converges at infinity. By comparison with Bertrand's
integrals, t^a log(t)^b log(log(t))^c does so exactly if (a, b, c) comes before (-1, -1, -1) in
dictionary order. A series' leading term has one sign, so it decides.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property

import numpy as np

from blythdsl.analysis.beta_binomial import LogBetaBinomialTail
from blythdsl.analysis.expansion import Expansion, Vanishes
from blythdsl.analysis.features import may_vanish
from blythdsl.analysis.limits import DEPTHS
from blythdsl.analysis.series import LOG, Monomial, Series, Term, power_of_t, single
from blythdsl.analysis.series_terms import (
    NOT_FINITE,
    Coefficient,
    NoSeries,
    Signs,
    Undecided,
    plus,
    signs,
)
from blythdsl.analysis.solving import coefficients
from blythdsl.analysis.steepness import is_rough
from blythdsl.formula import ONE, Formula, add, const, exp, multiply, walk
from blythdsl.formula.elementary import BOUNDED
from blythdsl.formula.nodes import CONDITIONS, lift
from blythdsl.formula.program import Program
from blythdsl.formula.scaling import log_of
from blythdsl.formula.signs import is_nonnegative
from blythdsl.formula.special import STANDARD
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices

# A limit on effort: items whose parameters need yet another series are measured instead.
_MOST_CASES = 200
_BORDER = Monomial((), (-1, -1, -1))
_FLAT = power_of_t(-5)
_BOUNDED_OPS = CONDITIONS | BOUNDED
_STEEP_OPS = {"exp", "expm1", "lgamma", "opaque"}
_TAME_OPS = {"add", "mul", "abs", "min", "max", "floor", "ceil", "var"}


class Kind(Enum):
    ZERO = auto()
    REGULAR = auto()
    FADING = auto()
    POWER = auto()
    DIVERGENT = auto()
    UNDECIDED = auto()


@dataclass(frozen=True)
class Behaviour:
    """The integrand per unit of t is exp(level) times the terms, and smaller things.

    One that `collapses` is a single exponential that falls, times no more than a power.
    A divergence has a `sign`; `reason` says what more terms might mend, unless it `is_final`. An
    undecided one `converges` if a larger integrand is proved to.
    """

    kind: Kind
    terms: tuple[Term, ...] = ()
    level: Coefficient = 0
    sign: int = 0
    collapses: bool = False
    reason: str = ""
    converges: bool = False
    is_final: bool = False

    @cached_property
    def _numbers(self) -> Program:
        numbers = [n for (_, (a, *logs)), c in self.terms for n in (c, plus(a, 1), *logs)]
        return Program([lift(number) for number in (self.level, *numbers)])

    def numbers(self, batch: Batch) -> tuple[Floats, list[list[Floats]]]:
        """The level, and each term's coefficient and powers, per unit of log(t)."""
        level, *rows = batch.table(self._numbers)
        return level, [rows[at : at + 4] for at in range(0, len(rows), 4)]


@dataclass(frozen=True)
class _Case:
    """Behaviours that hold wherever the guards have the signs that they had."""

    behaviours: tuple[Behaviour, ...]
    guards: Program
    answers: tuple[tuple[int, bool], ...]

    def holds(self, batch: Batch) -> Indices:
        holds = np.ones(batch.count, bool)
        for sign, (answer, signed) in zip(
            signs(self.guards, batch.values), self.answers, strict=True
        ):
            exact = signed or abs(answer) == NOT_FINITE
            holds &= sign == answer if exact else abs(sign) == abs(answer)
        return np.flatnonzero(holds)


class Place:
    """One side of a point, or with no point an infinite end. What is derived is remembered."""

    def __init__(
        self,
        x: Formula,
        point: Formula | None,
        side: int,
        weight: Formula | None,
        factors: Sequence[Formula],
    ) -> None:
        """Without a weight, there is no formula to go by."""
        self.x, self.point, self.side = x, point, side
        self.derivable = weight is not None
        self.log_weight, self.rest = _by_growth(weight or ONE, x)
        self._gates = [part for part in self.rest if may_vanish(part, x)]
        self.factors = factors
        self._cases: dict[bool, list[_Case]] = {False: [], True: []}

    def oscillates(self, factor: int) -> bool:
        parts = walk(self.log_weight, *self.rest, self.factors[factor])
        return any(is_rough(node, self.x) for node in parts)

    def keeps_sign(self, factor: int) -> bool:
        """Whether a factor's sign at a few far points can stand for its sign at all of them."""
        return is_nonnegative(self.factors[factor]) or not self.oscillates(factor)

    def cases(
        self, batch: Batch, deep: bool = False
    ) -> Iterator[tuple[Indices, Sequence[Behaviour]]]:
        """Groups of items, each with the behaviour of every factor."""
        left, known = np.arange(batch.count), self._cases[deep]
        if self._is_under_a_bell:
            yield left, [Behaviour(Kind.FADING, collapses=True)] * len(self.factors)
            return
        for index in range(_MOST_CASES if self.derivable else 0):
            if is_new := index == len(known):
                known.append(self._derive(batch[left[:1]], deep))
            case = known[index]
            matching = case.holds(batch[left]) if case.answers else np.arange(len(left))
            # A guard at the edge of its rounding may read otherwise even for the case's own item.
            matching = np.union1d(matching, [0]) if is_new else matching
            if len(matching):
                yield left[matching], case.behaviours
                left = np.delete(left, matching)
            if not len(left):
                return
        yield left, [Behaviour(Kind.UNDECIDED)] * len(self.factors)

    @cached_property
    def _is_under_a_bell(self) -> bool:
        """Whether the form alone shows a normal tail times no more than a power. No series of the
        usual likelihood is then needed."""
        if self.point is not None or self._gates:
            return False
        terms = self.log_weight.args if self.log_weight.op == "add" else (self.log_weight,)
        parts = [term.split_coefficient() for term in terms if term.depends_on(self.x)]
        return (
            all(size < 0 and _is_never_negative(rest) for size, rest in parts)
            and any(_is_squared_line(rest, self.x) for _, rest in parts)
            and all(_is_tame(each, self.x, self.side) for each in (*self.rest, *self.factors))
        )

    def _derive(self, one: Batch, deep: bool) -> _Case:
        asked = Signs({name: np.reshape(value, ()) for name, value in one.values.items()})
        found: dict[int, Behaviour] = {}
        for depth in DEPTHS[-1:] if deep else DEPTHS:
            expansion = Expansion(self.x, self.point, self.side, depth, asked)
            for j, factor in enumerate(self.factors):
                if j not in found or (found[j].reason and not found[j].is_final):
                    found[j] = self._attempt(expansion, factor)
        answers = tuple((sign, guard in asked.signed) for guard, sign in asked.answers.items())
        return _Case(tuple(found.values()), Program(list(asked.answers)), answers)

    def _attempt(self, expansion: Expansion, factor: Formula) -> Behaviour:
        try:
            if any(expansion.of(gate).size is None for gate in self._gates):
                return Behaviour(Kind.ZERO)
            try:
                log_weight = expansion.of(self.log_weight)
            except Vanishes:
                return Behaviour(Kind.ZERO)
            return self._classify(expansion, log_weight, multiply(*self.rest, factor))
        except Undecided as reason:
            converges = self._converges_without_chances(expansion, factor)
            is_final = isinstance(reason, NoSeries)
            return Behaviour(
                Kind.UNDECIDED, reason=str(reason), converges=converges, is_final=is_final
            )

    def _converges_without_chances(self, expansion: Expansion, factor: Formula) -> bool:
        """A tail whose shape goes to 0 or grows has no series, but it is at most 1."""
        if not any(map(_is_log_chance, walk(self.log_weight, *self.rest, factor))):
            return False
        try:
            log_weight = expansion.of(_without_log_chances(self.log_weight))
            bound = self._classify(expansion, log_weight, _majorant(multiply(*self.rest, factor)))
        except (Undecided, Vanishes):
            return False
        return bound.kind is not Kind.DIVERGENT

    def _classify(self, expansion: Expansion, log_weight: Series, factor: Formula) -> Behaviour:
        if log_weight.terms and expansion.compare(log_weight.lead[0], LOG) > 0:
            collapses = expansion.sign(log_weight) < 0
            if collapses and _is_tame(factor, self.x):
                return Behaviour(Kind.FADING, collapses=True)
            series = expansion.of(factor)
            if series.size is None:
                return Behaviour(Kind.ZERO)
            growth = series.size.exponent
            if not growth or expansion.compare(growth[0][0], log_weight.lead[0]) < 0:
                if collapses:
                    steep = any(n.op in _STEEP_OPS and n.depends_on(self.x) for n in walk(factor))
                    return Behaviour(Kind.FADING, collapses=not steep)
                lead = (Monomial((log_weight.lead,)), 1)
                return Behaviour(Kind.DIVERGENT, (lead,), sign=expansion.signs.of(series.lead[1]))
        # First, since a factor that has no series spares the long one of the weight.
        series = expansion.of(factor)
        growing, level, small = expansion.parts(log_weight)
        weight = expansion.exp(Series((*growing, *small.terms), small.remainder))
        stretch = single(1, power_of_t(0 if self.point is None else -2))
        whole = expansion.multiply(expansion.multiply(weight, stretch), series)
        return self._judge(expansion, whole, level)

    def _judge(self, expansion: Expansion, whole: Series, level: Coefficient) -> Behaviour:
        if whole.size is None:
            return Behaviour(Kind.ZERO)
        if expansion.compare(whole.size, _BORDER) >= 0:
            if not whole.terms:
                raise Undecided("it oscillates, or its terms cancel too far")
            return Behaviour(Kind.DIVERGENT, whole.terms[:1], sign=expansion.sign(whole))
        if whole.size.exponent:
            return Behaviour(Kind.FADING)
        if not whole.terms:
            # A reason asks for a deeper series, which so flat an integrand does not need.
            is_flat = expansion.compare(whole.size, _FLAT) < 0
            return Behaviour(Kind.FADING, reason="" if is_flat else "only its size is known")
        regular = self.point is not None and _is_regular(expansion, whole)
        terms = [(_snapped(expansion.signs, m), c) for m, c in whole.terms if not m.exponent]
        return Behaviour(Kind.REGULAR if regular else Kind.POWER, tuple(terms), level)


def _by_growth(weight: Formula, x: Formula) -> tuple[Formula, list[Formula]]:
    """The logarithm of the weight's factors that may be very large or small, and the others."""
    logs, rest = [], []
    for factor in weight.args if weight.op == "mul" else (weight,):
        exponent = factor.args[1] if factor.op == "pow" else ONE
        modest = exponent.is_constant and abs(exponent.value) <= 20
        if factor.op == "exp" or not modest or not factor.depends_on(x):
            logs.append(log_of(factor))
        else:
            rest.append(factor if is_nonnegative(factor) else abs(factor))
    return add(*logs), rest


def _is_log_chance(node: Formula) -> bool:
    return node.op in STANDARD or isinstance(node.value, LogBetaBinomialTail)


def _without_log_chances(total: Formula) -> Formula:
    terms = total.args if total.op == "add" else (total,)
    parts = ((term, *term.split_coefficient()) for term in terms)
    return add(*(term for term, size, rest in parts if not (size > 0 and _is_log_chance(rest))))


def _majorant(node: Formula) -> Formula:
    """No smaller in size, and with 1 for each chance that is a factor of a term."""
    if not any(map(_is_log_chance, walk(node))):
        return abs(node)
    if node.op in ("add", "mul", "abs"):
        return (add if node.op == "add" else multiply)(*map(_majorant, node.args))
    return exp(_without_log_chances(node.args[0])) if node.op == "exp" else abs(node)


def _is_regular(expansion: Expansion, whole: Series) -> bool:
    """Whether an ordinary panel can end here: the integrand is smooth, or very flat."""
    if expansion.compare(whole.lead[0], _FLAT) < 0:
        return True
    return all(
        not isinstance(a, Formula) and a % 1 == 0 and a <= -2 and logs == [0, 0]
        for a, *logs in (monomial.powers for monomial, _ in whole.terms)
    )


def _snapped(asked: Signs, monomial: Monomial) -> Monomial:
    """With the powers that are -1 made exactly so."""
    powers = tuple(-1 if asked.is_zero(plus(power, 1)) else power for power in monomial.powers)
    return Monomial((), powers)


def _is_never_negative(node: Formula) -> bool:
    if node.op == "log" and node.args[0].op == "add" and node.args[0].args[-1] is ONE:
        return is_nonnegative(node.args[0])
    return is_nonnegative(node.args[0] if node.op == "log1p" else node)


def _is_squared_line(node: Formula, x: Formula) -> bool:
    """Whether it is (c x + d)^2, with a number for c."""
    line = coefficients(node.args[0], x, 1) if node.op == "pow" else None
    return bool(line and node.args[1].value == 2 and line[1].is_constant and line[1].value)


def _is_tame(node: Formula, x: Formula, side: int = 0) -> bool:
    """Whether the form alone shows that the node grows no faster than a power of x.

    Towards the infinite end on a `side`, a computed function stands for its tail, if that moves.
    """
    is_chance = node.op == "exp" and _is_log_chance(node.args[0])
    if not node.depends_on(x) or node.op in _BOUNDED_OPS or is_chance:
        return True
    if node.op == "opaque" and side and node.args == (x,):
        tail = node.value.tail(side * math.inf, -side, x)
        return tail is not None and tail.depends_on(x) and _is_tame(tail, x)
    if node.op == "pow":
        exponent = node.args[1]
        return exponent.is_constant and exponent.value > 0 and _is_tame(node.args[0], x, side)
    if node.op == "if":
        return all(_is_tame(branch, x, side) for branch in node.args[1:])
    return node.op in _TAME_OPS and all(_is_tame(arg, x, side) for arg in node.args)


def approach(x: Formula, point: float, side: int) -> str:
    """ "as x -> 0"."""
    return f"as {x} -> {const(side * math.inf) if math.isnan(point) else _rounded(point)}"


def _rounded(number: float) -> Formula:
    simple = Fraction(number).limit_denominator(100)
    # A long fraction comes that near to any number by chance.
    fits = abs(simple - number) <= 1e-6 * abs(number) and abs(simple.numerator) < 1000
    return const(simple if fits else float(f"{number:.7g}"))


def manner(x: Formula, point: float, side: int, powers: Sequence[float] | None) -> str:
    """ "like 1/x^2 as x -> 0", for an integrand with these powers per unit of log(t)."""
    if powers is None:
        return f"faster than any power {approach(x, point, side)}"
    infinite = math.isnan(point)
    gap = x if infinite else x - _rounded(point)
    distance = str(gap) if side > 0 else f"|{gap}|"
    if side > 0 and gap is not x:
        distance = f"({distance})"
    large = distance if infinite else f"1/{distance}"
    a, b, c = powers
    parts = zip(
        (distance, f"log({large})", f"log(log({large}))"),
        (a - 1 if infinite else -(a + 1), b, c),
        strict=True,
    )
    above: list[str] = []
    below: list[str] = []
    for base, power in parts:
        if abs(power) > 1e-6:
            size = _rounded(abs(power))
            shown = f"({size})" if "/" in str(size) else str(size)
            (above if power > 0 else below).append(base if size is ONE else f"{base}^{shown}")
    under = f"/({' '.join(below)})" if len(below) > 1 else "".join(f"/{part}" for part in below)
    shape = f"{' '.join(above) or 1}{under}" if above or below else "a constant"
    return f"like {shape} {approach(x, point, side)}"
