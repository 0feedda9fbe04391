"""Integrating parameters out of a posterior in closed form: normal, gamma and beta kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from blythdsl.analysis import LINE, Algebra, Box, TooLarge, is_positive, number_in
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
    multiply,
    substitute,
    var,
)
from blythdsl.integration import summands
from blythdsl.objects.domains import Domain, Interval

_MOST_PARAMETERS = 40
_HIGHEST_MOMENT = 8


@dataclass(frozen=True)
class Kernel:
    """The integrals of exp(`log_density`) times each of `means`, over `domains`.

    What has been integrated out so far is right only where `proper` holds. An odd moment of a
    normal parameter cancels its spread, so it exists only if the `spreads` have finite means too:
    a Cauchy law is a mixture of normal ones.
    """

    domains: tuple[tuple[Formula, Domain], ...]
    log_density: Formula
    means: tuple[Formula, ...]
    proper: Formula = ONE
    spreads: tuple[Formula, ...] = ()


@dataclass(frozen=True)
class _Conditional:
    """One parameter's law given the rest. `moment` takes its powers of the `bases`."""

    log_mass: Formula
    positive: tuple[Formula, ...]
    bases: tuple[Formula, ...]
    moment: Callable[..., tuple[Formula, tuple[Formula, ...]] | None]
    sd: Formula | None = None


def _rising(start: Formula, steps: Fraction) -> Formula:
    """Gamma(start + steps) / Gamma(start)."""
    if steps.denominator > 1 or abs(steps) > _HIGHEST_MOMENT:
        return exp(lgamma(start + steps) - lgamma(start))
    if steps < 0:
        return 1 / _rising(start + steps, -steps)
    return multiply(*(start + j for j in range(int(steps))))


def normal_moment(k: Fraction, mean: Formula, variance: Formula) -> Formula | None:
    if k.denominator > 1 or not 0 <= k <= _HIGHEST_MOMENT:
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


def _normal(t: Formula, own: Formula, algebra: Algebra) -> _Conditional | None:
    powers = algebra.powers(own, t)
    if powers is None or not {2} <= powers.keys() <= {0, 1, 2}:
        return None
    precision = -2 * powers[Fraction(2)]
    mean = algebra.simplified(powers.get(Fraction(1), ZERO) / precision)

    def moment(k: Fraction) -> tuple[Formula, tuple[Formula, ...]] | None:
        value = normal_moment(k, mean, 1 / precision)
        return (value, ()) if value else None

    log_mass = substitute(own, {t: mean}) + (math.log(2 * math.pi) - log(precision)) / 2
    return _Conditional(log_mass, (precision,), (t,), moment, precision ** Fraction(-1, 2))


def _gamma(t: Formula, own: Formula, algebra: Algebra) -> _Conditional | None:
    terms = algebra.terms(own, t.variables)
    offset, lean = terms.pop(ONE, ZERO), terms.pop(log(t), ZERO)
    powers = algebra.powers(add(*(f * c for f, c in terms.items())), t)
    if powers is None or len(powers) != 1:
        return None
    ((k, coefficient),) = powers.items()
    shape, rate = (lean + 1) / k, algebra.simplified(-coefficient)

    def moment(j: Fraction) -> tuple[Formula, tuple[Formula, ...]]:
        return _rising(shape, j / k) / rate ** (j / k), (shape + j / k,)

    log_mass = offset + lgamma(shape) - shape * log(rate) - log(abs(k))
    return _Conditional(log_mass, (shape, rate), (t,), moment)


def _beta(t: Formula, own: Formula, algebra: Algebra) -> _Conditional | None:
    rest, other = algebra.simplified(log(1 - t)), 1 - t
    terms = algebra.terms(own, t.variables)
    if not terms.keys() <= {ONE, log(t), rest}:
        return None
    a, b = terms.get(log(t), ZERO) + 1, terms.get(rest, ZERO) + 1

    def moment(i: Fraction, j: Fraction) -> tuple[Formula, tuple[Formula, ...]]:
        return _rising(a, i) * _rising(b, j) / _rising(a + b, i + j), (a + i, b + j)

    log_mass = terms.get(ONE, ZERO) + lgamma(a) + lgamma(b) - lgamma(a + b)
    return _Conditional(log_mass, (a, b), (t, other), moment)


_KINDS: Mapping[tuple[float, float], Callable[[Formula, Formula, Algebra], _Conditional | None]] = {
    (-math.inf, math.inf): _normal,
    (0, math.inf): _gamma,
    (0, 1): _beta,
}


class _Average(NamedTuple):
    """A mean over one parameter, what must be positive for it to exist, and the spreads in it."""

    mean: Formula
    needs: Sequence[Formula] = ()
    spreads: Sequence[Formula] = ()


def _averaged(formula: Formula, t: Formula, law: _Conditional, algebra: Algebra) -> _Average | None:
    if t.value not in formula.variables:
        return _Average(formula)
    terms: list[Formula] = []
    needs: list[Formula] = []
    spreads: list[Formula] = []
    for monomial, coefficient in algebra.collect(formula, t.variables).items():
        exponents = [Fraction(0)] * len(law.bases)
        for atom, exponent in monomial:
            matches = [algebra.ratio(algebra.atoms[atom], base) == 1 for base in law.bases]
            if not any(matches):
                return None
            exponents[matches.index(True)] += exponent
        found = law.moment(*exponents)
        if found is None:
            return None
        terms.append(algebra.formula(coefficient) * found[0])
        needs.extend(found[1])
        if law.sd and exponents[0] % 2:
            spreads.append(algebra.formula(coefficient) * law.sd ** exponents[0])
    return _Average(add(*terms), needs, spreads)


def _least(formula: Formula, algebra: Algebra, box: Box) -> Formula:
    """A lower bound, by completing the square in each variable of either sign."""
    for name in sorted(formula.variables):
        powers = algebra.powers(formula, var(name)) if box.get(name) == LINE else None
        if powers and {2} <= powers.keys() <= {0, 1, 2} and is_positive(powers[Fraction(2)], box):
            c0, c1, c2 = (powers.get(Fraction(k), ZERO) for k in range(3))
            formula = algebra.simplified(c0 - c1**2 / (4 * c2))
    return formula


def _without(kernel: Kernel, t: Formula, domain: Domain, box: Box) -> Kernel | None:
    fixed = isinstance(domain, Interval) and domain.low.is_constant and domain.high.is_constant
    kind = _KINDS.get(domain.bounds()) if fixed and isinstance(domain, Interval) else None
    if kind is None:
        return None
    terms = list(summands(kernel.log_density, t.variables))
    own = add(*(term for term in terms if t.value in term.variables))
    algebra = Algebra(box)
    law = kind(t, own, algebra)
    if law is None:
        return None
    means = [found for mean in kernel.means if (found := _averaged(mean, t, law, algebra))]
    spreads = [found for each in kernel.spreads if (found := _averaged(each, t, law, algebra))]
    if len(means) < len(kernel.means) or len(spreads) < len(kernel.spreads):
        return None

    def unproved(needs: Iterable[Formula]) -> list[Formula]:
        return [n for n in dict.fromkeys(needs) if not is_positive(_least(n, algebra, box), box)]

    needs = unproved([*law.positive, *(need for each in means for need in each.needs)])
    others = tuple(pair for pair in kernel.domains if pair[0] is not t)
    unknown = {name for coordinate, _ in others for name in coordinate.variables}
    if any(number_in(need) is not None for need in needs):
        return None
    needs += unproved(need for each in spreads for need in each.needs)
    if any(need.variables & unknown for need in needs):
        return None
    left = [*(each.mean for each in spreads), *(s for e in means + spreads for s in e.spreads)]
    return Kernel(
        others,
        add(*(term for term in terms if t.value not in term.variables), law.log_mass),
        tuple(each.mean for each in means),
        apply("and", kernel.proper, *(compare("gt", need, 0) for need in needs)),
        tuple(dict.fromkeys(each for each in left if each.variables & unknown)),
    )


def eliminated(kernel: Kernel, box: Box, keep: Sequence[Formula] = ()) -> Kernel:
    """With as many parameters integrated out as have a closed form; whole lines go first."""
    if len(kernel.domains) > _MOST_PARAMETERS:
        return kernel
    order = sorted(kernel.domains, key=lambda pair: box[pair[0].value] != (-math.inf, math.inf))
    for t, domain in order:
        try:
            kernel = (t not in keep and _without(kernel, t, domain, box)) or kernel
        except TooLarge:
            continue
    return kernel
