"""The laws that one coordinate may have given the rest: normal, lognormal, gamma and beta."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias

from blythdsl.analysis import Algebra, Box, coefficients, derivative
from blythdsl.analysis.beta_binomial import MOST_TRIALS, LogBetaBinomialTail
from blythdsl.analysis.calculus import Polygamma
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.rising import LogRising
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    exp,
    lgamma,
    log,
    log1p,
    multiply,
    opaque,
    substitute,
    transform,
    var,
    walk,
)
from blythdsl.formula.special import (
    Tails,
    beta_tails,
    gamma_tails,
    normal_tails,
)
from blythdsl.integration.splitting import summands
from blythdsl.objects.domains import Interval

HIGHEST_MOMENT = 8
# Unlike groups leave their spread a logarithm each. Those never cancel, and are slow to expand.
_MOST_SUMS = 4
_LOG, _MEAN = var("a logarithm"), var("a mean")

Moment: TypeAlias = tuple[Formula, tuple[Formula, ...]]
"""A mean, and what must be positive for it to exist."""
_SquaredLine: TypeAlias = tuple[Formula, Formula, Formula]
"""The w, level and slope of a term -w (level + slope t)^2 / 2."""


@dataclass(frozen=True)
class Conditional:
    """One parameter's law given the rest. `moment` takes its powers of the `bases`."""

    log_mass: Formula
    positive: tuple[Formula, ...]
    bases: tuple[Formula, ...]
    moment: Callable[..., Moment | None]
    sd: Formula | None = None
    mean: Formula = ZERO
    tails: Callable[[Formula, int], Tails] | None = None
    """At a point, of the law whose density is this one's times a power of the parameter."""
    shapes: tuple[Formula, ...] = ()
    log_means: tuple[Formula, ...] = ()
    """The mean of each base's logarithm, where a shape moves. If small, it defeats quadrature."""
    tilted: Callable[[Formula], Moment | None] | None = None
    """The mean of the exponential of a formula, if that has the form of the law's log-density."""

    def partial_mean(self, formula: Formula, unknown: Set[str], box: Box) -> Formula | None:
        """Of an event, of a line in the parameter times an event, or of a line's positive part."""
        t = self.bases[0]
        if formula.op == "max" and len(formula.args) == 2 and ZERO in formula.args:
            formula = add(*formula.args) * compare("gt", add(*formula.args), 0)
        factors = formula.args if formula.op == "mul" else (formula,)
        event = next((each for each in factors if each.is_condition and each.depends_on(t)), None)
        chance = event and self.chance(event, unknown, box)
        line = coefficients(multiply(*(each for each in factors if each is not event)), t, 1)
        if not (event and chance and line):
            return None
        if len(line) == 1:
            return line[0] * chance
        if self.sd:
            # Stein's identity: E[(t - m) f(t)] is the variance times the slope of E[f] in m.
            slope = derivative(replace(self, mean=_MEAN).chance(event, unknown, box) or ZERO, _MEAN)
            spread = slope and self.sd**2 * substitute(slope, {_MEAN: self.mean})
            return spread and (line[0] + line[1] * self.mean) * chance + line[1] * spread
        first = self.moment(Fraction(1), *[Fraction(0)] * (len(self.bases) - 1))
        weighted = self.chance(event, unknown, box, power=1)
        return first and weighted and line[0] * chance + line[1] * first[0] * weighted

    def chance(self, event: Formula, unknown: Set[str], box: Box, power: int = 0) -> Formula | None:
        """The chance that a line in the parameter is on one side of 0."""
        (t, *_), is_order = self.bases, event.op in ("lt", "le", "gt", "ge")
        line = coefficients(event.args[0] - event.args[1], t, 1) if is_order else None
        if not line or len(line) < 2:
            return None
        (level, slope), is_above = line, event.op in ("gt", "ge")
        sign = next((s for s in (1, -1) if _is_positive(s * slope, box)), None)
        if sign and self.sd:
            return normal_tails(-(level + slope * self.mean) / (sign * slope * self.sd))[is_above]
        # A tail whose point and shapes move together has no series.
        has_moving_shape = any(shape.variables & unknown for shape in self.shapes)
        point = -level / slope
        if not (sign and self.tails) or (has_moving_shape and point.variables & unknown):
            return None
        return self.tails(point, power)[is_above != (sign < 0)]


def _is_positive(formula: Formula, box: Box) -> bool:
    """Factor by factor, since a product of small ones underflows."""
    factors = formula.args if formula.op == "mul" else (formula,)
    return all(enclose(factor, box).is_positive for factor in factors)


def _rising(start: Formula, steps: Fraction) -> Formula:
    """Gamma(start + steps) / Gamma(start)."""
    if steps.denominator > 1 or abs(steps) > HIGHEST_MOMENT:
        return exp(_log_rising(start, steps))
    if steps < 0:
        return 1 / _rising(start + steps, -steps)
    return multiply(*(start + j for j in range(int(steps))))


def _log_rising(start: Formula, steps: Fraction) -> Formula:
    if steps < 1 or start.is_constant:
        return lgamma(start + steps) - lgamma(start)
    return log(start) + (opaque(LogRising(((steps, 1),)), start) if steps > 1 else 0)


def _exponents(terms: dict[Formula, Formula], *logs: Formula) -> list[Fraction] | None:
    """Takes out the coefficient of each logarithm. None unless they are numbers."""
    found = [terms.pop(each, ZERO).exact_number for each in logs]
    return None if None in found else [Fraction(each or 0) for each in found]


def _digamma(shape: Formula) -> Formula:
    """With its pole written out, for the series at a shape of 0."""
    return opaque(Polygamma(0), shape + 1) - 1 / shape


def normal_moment(k: Fraction, mean: Formula, variance: Formula) -> Formula | None:
    """The mean of the k-th power of a normal variable, for a small whole k."""
    if k.denominator > 1 or not 0 <= k <= HIGHEST_MOMENT:
        return None
    return add(
        *(
            math.comb(int(k), j)
            * math.prod(range(1, j, 2))
            * mean ** (k - j)
            * variance ** (j // 2)
            for j in range(0, int(k) + 1, 2)
        )
    )


def normal_conditional(
    t: Formula, own: Formula, algebra: Algebra, unknown: Set[str]
) -> Conditional | None:
    lines = _squared_lines(t, own) or []
    is_positive = False
    if any(_may_vanish(slope, unknown, algebra.box) for _, _, slope in lines):
        # What an earlier coefficient of a regression leaves. Any one slope may be 0.
        precision = add(*(w * slope**2 for w, _, slope in lines))
        mean = -add(*(w * level * slope for w, level, slope in lines)) / precision
        peak = -add(*(w * (level + slope * mean) ** 2 for w, level, slope in lines)) / 2
        is_positive = _some_slope_counts(lines, algebra.box)
    elif len(lines) == 1 and lines[0][0].variables & unknown:
        ((w, level, slope),) = lines
        precision, mean, peak = w * slope**2, -level / slope, ZERO
    elif squares := _unlike_squares(lines, algebra, unknown):
        moving = [each for each in squares if each[1].variables & unknown]
        peak = ZERO
        if len(moving) == 1 and len(squares) > 2:
            # A new group's value then has one square of its own, and so a short formula.
            w, centre, peak = _pooled([each for each in squares if each not in moving])
            squares = [(w, centre), *moving]
        precision, mean, rest = _pooled(squares)
        peak += rest
    else:
        powers = algebra.powers(own, t)
        if powers is None or not {2} <= powers.keys() <= {0, 1, 2}:
            return None
        precision = -2 * powers[Fraction(2)]
        mean = algebra.simplified(powers.get(Fraction(1), ZERO) / precision)
        peak = substitute(own, {t: mean})

    def moment(k: Fraction) -> Moment | None:
        value = normal_moment(k, mean, 1 / precision)
        return (value, ()) if value else None

    def tilted(exponent: Formula) -> Moment | None:
        line = coefficients(exponent, t, 1)
        if not line or len(line) < 2:
            return None
        return exp(line[0] + line[1] * mean + line[1] ** 2 / (2 * precision)), ()

    log_mass = peak + (math.log(2 * math.pi) - log(precision)) / 2
    sd = precision ** Fraction(-1, 2)
    needs = () if is_positive else (precision,)
    return Conditional(log_mass, needs, (t,), moment, sd, mean, tilted=tilted)


def _pooled(squares: Sequence[tuple[Formula, Formula]]) -> tuple[Formula, Formula, Formula]:
    """A sum of -w (t - c)^2 / 2 as one such term and a remainder: its w, its c, and that."""
    precision = add(*(w for w, _ in squares))
    mean = add(*(w / precision * centre for w, centre in squares))
    if len(squares) == 2:
        (w1, first), (w2, second) = squares
        return precision, mean, -((first - second) ** 2) / (2 * (1 / w1 + 1 / w2))
    return precision, mean, -add(*(w * (centre - mean) ** 2 for w, centre in squares)) / 2


def _squared_lines(t: Formula, own: Formula) -> list[_SquaredLine] | None:
    found = []
    for term in summands(own, t.variables):
        factors = term.args if term.op == "mul" else (term,)
        square, *others = [each for each in factors if t.value in each.variables]
        is_square = square.op == "pow" and square.args[1].value == 2 and not others
        line = coefficients(square.args[0], t, 1) if is_square else None
        if not line or len(line) < 2:
            return None
        found.append((-2 * multiply(*(f for f in factors if f is not square)), line[0], line[1]))
    return found


def _may_vanish(slope: Formula, unknown: Set[str], box: Box) -> bool:
    factors = slope.args if slope.op == "mul" else (slope,)
    sums = (each for each in factors if each.op == "add" and each.variables & unknown)
    return not all(_is_positive(each, box) for each in sums)


def _some_slope_counts(lines: Sequence[_SquaredLine], box: Box) -> bool:
    """Two slopes that differ by a number other than 0 are not both 0."""
    differ = any((a[2] - b[2]).exact_number for a, b in pairwise(lines))
    return differ and all(_is_positive(w, box) for w, _, _ in lines)


def _unlike_squares(
    lines: Sequence[_SquaredLine], algebra: Algebra, unknown: Set[str]
) -> list[tuple[Formula, Formula]] | None:
    """Each w and c of a sum of -w (t - c)^2 / 2, if the ratios of the w move with the unknowns.

    Multiplied out, such a sum loses its digits where one w is huge, as when a group's spread is 0.
    """
    if not lines:
        return None
    found: dict[Formula, list[Formula]] = {}
    for w, level, slope in lines:
        centre = algebra.simplified(-level / slope)
        found.setdefault(centre, []).append(algebra.simplified(w * slope**2))
    first, *others = weights = [add(*each) for each in found.values()]
    if not any(algebra.simplified(weight / first).variables & unknown for weight in others):
        return None
    return list(zip(weights, found, strict=True))


def _gamma(t: Formula, own: Formula, algebra: Algebra, unknown: Set[str]) -> Conditional | None:
    terms = algebra.terms(own, t.variables)
    offset, lean = terms.pop(ONE, ZERO), terms.pop(log(t), ZERO)
    powers = algebra.powers(add(*(f * c for f, c in terms.items())), t)
    if powers is None or len(powers) != 1:
        return None
    ((k, coefficient),) = powers.items()
    shape, rate = (lean + 1) / k, algebra.simplified(-coefficient)

    def moment(j: Fraction) -> Moment:
        return _rising(shape, j / k) / rate ** (j / k), (shape + j / k,)

    def tails(at: Formula, power: int) -> Tails:
        return gamma_tails(rate * apply("max", at, 0) ** k, shape + power / k)

    def tilted(exponent: Formula) -> Moment | None:
        if exponent.op in ("log_gammainc", "log_gammaincc") and k == 1:
            return _negative_binomial_tail(exponent, t, shape, rate, algebra)
        parts = algebra.terms(exponent, t.variables)
        level, steps, more = parts.pop(ONE, ZERO), _exponents(parts, log(t)), -parts.pop(t**k, ZERO)
        if parts or not steps:
            return None
        j = steps[0] / k
        logs = _log_rising(shape, j) - j * log(rate + more) - shape * log1p(more / rate)
        return exp(level + logs), (shape + j, rate + more)

    log_mass = offset + lgamma(shape) - shape * log(rate) - log(abs(k))
    logs = ((_digamma(shape) - log(rate)) / k,) if shape.variables & unknown else ()
    law = Conditional(log_mass, (shape, rate), (t,), moment, log_means=logs, tilted=tilted)
    return replace(law, tails=tails, shapes=(shape,)) if k > 0 else law


def _negative_binomial_tail(
    tail: Formula, t: Formula, shape: Formula, rate: Formula, algebra: Algebra
) -> Moment | None:
    """The mean of a gamma tail at c t compares two gamma draws, whose shares have a beta law."""
    point, arrivals = tail.args
    exposure = algebra.ratio(point, t)
    if not (exposure and exposure > 0 and arrivals.is_constant):
        return None
    return beta_tails(exposure / (rate + exposure), arrivals, shape)[tail.op == "log_gammaincc"], ()


def _lognormal(t: Formula, own: Formula, algebra: Algebra, unknown: Set[str]) -> Conditional | None:
    in_logs = transform(own, replacing={log(t): _LOG}) + _LOG
    law = None if in_logs.depends_on(t) else normal_conditional(_LOG, in_logs, algebra, unknown)
    if not (law and law.sd):
        return None
    mean, sd = law.mean, law.sd

    def moment(j: Fraction) -> Moment:
        return exp(j * mean + (j * sd) ** 2 / 2), ()

    def tails(at: Formula, power: int) -> Tails:
        return normal_tails((log(apply("max", at, 0)) - mean) / sd - power * sd)

    return Conditional(law.log_mass, law.positive, (t,), moment, tails=tails)


def _beta(
    t: Formula, own: Formula, algebra: Algebra, end: Formula, unknown: Set[str]
) -> Conditional | None:
    """On (0, end). Where the end is what earlier shares leave, it is a step of a Dirichlet law."""
    rest, other = algebra.simplified(log(end - t)), end - t
    terms = algebra.terms(own, t.variables)
    if not terms.keys() <= {ONE, log(t), rest}:
        return None
    a, b = terms.get(log(t), ZERO) + 1, terms.get(rest, ZERO) + 1

    def moment(i: Fraction, j: Fraction) -> Moment:
        share = _rising(a, i) * _rising(b, j) / _rising(a + b, i + j)
        return share * end ** (i + j), (a + i, b + j)

    def tails(at: Formula, power: int) -> Tails:
        return beta_tails(apply("min", apply("max", at, 0), 1), a + power, b)

    def tilted(exponent: Formula) -> Moment | None:
        if exponent.op in ("log_betainc", "log_betaincc") and end is ONE:
            return _beta_binomial_tail(exponent, t, a, b)
        parts = algebra.terms(exponent, t.variables)
        level, steps = parts.pop(ONE, ZERO), _exponents(parts, log(t), rest)
        if parts or not steps:
            return None
        i, j = steps
        logs = _log_rising(a, i) + _log_rising(b, j) - _log_rising(a + b, i + j)
        return exp(level + logs + (i + j) * log(end)), (a + i, b + j)

    log_mass = terms.get(ONE, ZERO) + lgamma(a) + lgamma(b) - lgamma(a + b)
    law = Conditional(log_mass + (a + b - 1) * log(end), (a, b), (t, other), moment, tilted=tilted)
    logs = tuple(_digamma(s) - _digamma(a + b) for s in (a, b) if (a * b).variables & unknown)
    return replace(law, tails=tails, shapes=(a, b), log_means=logs) if end is ONE else law


def _beta_binomial_tail(tail: Formula, t: Formula, a: Formula, b: Formula) -> Moment | None:
    """Below t, a beta law with whole shapes i and j has the chance of fewer than j failures."""
    point, *shapes = tail.args
    i, j = (each.exact_number or 0 for each in shapes)
    if point is not t or i % 1 or j % 1 or min(i, j) < 1 or i + j - 1 > MOST_TRIALS:
        return None
    count, args = (j, (b, a)) if tail.op == "log_betainc" else (i, (a, b))
    return exp(opaque(LogBetaBinomialTail(int(i + j - 1), int(count - 1)), *args)), ()


def conditional(
    t: Formula, domain: Interval, own: Formula, algebra: Algebra, unknown: Set[str]
) -> Conditional | None:
    low, high = domain.low.value, domain.high.value
    if (low, high) == (-math.inf, math.inf):
        return normal_conditional(t, own, algebra, unknown) if own.variables else None
    if (low, high) == (0, math.inf):
        sums = [n for n in walk(own) if n.op == "log" and n.args[0].op == "add" and n.depends_on(t)]
        if len(sums) > _MOST_SUMS:
            return None
        return _gamma(t, own, algebra, unknown) or _lognormal(t, own, algebra, unknown)
    is_share = high == 1 or (domain.high.op == "add" and ONE in domain.high.args)
    if domain.high.is_constant and own.variables & unknown:
        # Multiplied out, a shape such as k (1 - m) could not be shown positive.
        algebra = Algebra(over=t.variables)
    return _beta(t, own, algebra, domain.high, unknown) if low == 0 and is_share else None
