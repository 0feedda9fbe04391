"""One sufficient statistic for independent observations whose laws differ.

Each observation is first replaced by its sufficient statistic as a sample of one.
Two cases then pool, and both are read from the laws, never from a family's name.

Normal laws with known variances v_i, and means c_i m + b_i. The log-likelihood is
m sum(c_i (x_i - b_i) / v_i) - m^2 P / 2, with P = sum(c_i^2 / v_i), plus terms free of m. So that
sum over P, the weighted least-squares estimate, is sufficient. It has mean m and variance 1 / P.

Laws of one family that has a size: a parameter that `sum_law` doubles for two draws while it keeps
the others, such as a Poisson mean, a number of trials or a gamma shape. If the sizes are in fixed
ratios, each observation is a sum of draws from one small law. The total is sufficient for those
draws if the family says so, and its size is the sum of the sizes. A change of units may be needed
first to make the other parameters equal, as for exponential laws with rates r and 2 r.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from blythdsl.analysis import Algebra, TooLarge, derivative
from blythdsl.formula import ZERO, Formula, add, apply, const, substitute, var
from blythdsl.measures import as_normal, normal_law
from blythdsl.objects.domains import POSITIVE, Integers, Interval
from blythdsl.objects.families import Family, Law, Reduction, Statistic
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.analysis.gamma_statistics import reduction_of

_X, _Y = var("#x"), var("#y")


@dataclass(frozen=True)
class _Pool:
    """A statistic of some terms. `shares(t)` are values of the terms at which it is t."""

    statistic: Statistic
    shares: Callable[[Formula], Sequence[Formula]]


def pooled_reduction(sample: Mapping[Formula, Law]) -> Reduction | None:
    """None unless one statistic is proved sufficient for the whole sample."""
    alone = {law: _alone(law) for law in dict.fromkeys(sample.values())}
    singles = [single for law in sample.values() if (single := alone[law])]
    if len(singles) < len(sample):
        return None
    laws = [single.statistics[0].law for single in singles]
    pairs = zip(singles, sample, strict=True)
    terms = [substitute(single.statistics[0].formula, {_X: x}) for single, x in pairs]
    try:
        pool = _least_squares(terms, laws) or _total(terms, laws)
    except TooLarge:
        return None
    if pool is None:
        return None

    def sample_with(value: Formula) -> tuple[Formula, ...]:
        shares = zip(singles, pool.shares(value), strict=True)
        return tuple(single.sample_with(share)[0] for single, share in shares)

    return Reduction((pool.statistic,), sample_with)


def _alone(law: Law) -> Reduction | None:
    normal = as_normal(law)
    if normal and normal.parameters["sd"].is_constant:
        return Reduction((Statistic("value", _X, normal),), lambda value: (value,))
    found = reduction_of(law, [_X])
    return found if found and len(found.statistics) == 1 else None


def _least_squares(terms: Sequence[Formula], laws: Sequence[Law]) -> _Pool | None:
    algebra, mean = Algebra(), None
    lines: dict[Law, tuple[Formula, Formula, Formula]] = {}
    for law in dict.fromkeys(laws):
        normal = as_normal(law)
        if not (normal and normal.parameters["sd"].is_constant):
            return None
        moving = dict(algebra.expand(normal.parameters["mean"]))
        offset = moving.pop((), 0)
        if moving and mean is None:
            mean = algebra.formula(
                Algebra.scaled(moving, 1 / Fraction(next(iter(moving.values()))))
            )
        slope = algebra.ratio(algebra.formula(moving), mean) if moving and mean else 0
        if slope is None:
            return None
        lines[law] = const(slope), const(offset), variance_of(normal)
    if mean is None:
        return None
    rows = [lines[law] for law in laws]
    precision = add(*(c**2 / v for c, _, v in rows))
    if not 0 < precision.value < math.inf:
        return None
    weighted = (c / v / precision * (x - b) for x, (c, b, v) in zip(terms, rows, strict=True))
    law = normal_law(mean, precision ** Fraction(-1, 2))
    statistic = Statistic("weighted mean", add(*weighted), law)
    return _Pool(statistic, lambda t: [c * t + b for c, b, _ in rows])


def _total(terms: Sequence[Formula], laws: Sequence[Law]) -> _Pool | None:
    first = laws[0]
    size = _size_of(first.family)
    if size is None or not _is_summed(first):
        return None
    measured: dict[Law, tuple[Fraction, Fraction]] = {}
    for law in dict.fromkeys(laws):
        same = law.family is first.family
        ratio = Algebra().ratio(law.parameters[size], first.parameters[size]) if same else None
        unit = ratio and ratio > 0 and _unit(law, _resized(first, size, ratio), size)
        if not (ratio and unit):
            return None
        measured[law] = ratio, unit
    rows = [measured[law] for law in laws]
    whole = sum((ratio for ratio, _ in rows), Fraction(0))
    name = "sum" if all(unit == 1 for _, unit in rows) else "weighted sum"
    total = add(*(unit * term for term, (_, unit) in zip(terms, rows, strict=True)))
    statistic = Statistic(name, total, _resized(first, size, whole))
    if isinstance(first.support, Integers):
        return _Pool(statistic, lambda t: _filled(t, laws))
    return _Pool(statistic, lambda t: [t * (ratio / whole / unit) for ratio, unit in rows])


def _size_of(family: Family) -> str | None:
    """The one parameter that adds up when independent draws are added."""
    unknown = {each.name: var(f"#{each.name}") for each in family.parameters if not each.instead_of}
    doubled = family.sum_law(2, **unknown) if family.sum_law else None
    if doubled is None or doubled.family is not family:
        return None
    ratios = {name: Algebra().ratio(doubled.parameters[name], p) for name, p in unknown.items()}
    changed = [name for name, ratio in ratios.items() if ratio != 1]
    return changed[0] if len(changed) == 1 and ratios[changed[0]] == 2 else None


def _is_summed(law: Law) -> bool:
    """Whether the sum of an iid sample is sufficient."""
    pair = reduction_of(law, [_X, _Y])
    statistic, *others = pair.statistics if pair else (None,)
    return bool(statistic and not others and Algebra().ratio(statistic.formula, _X + _Y))


def _resized(law: Law, size: str, ratio: Fraction) -> Law:
    return law.family(**{**law.parameters, size: ratio * law.parameters[size]})


def _unit(law: Law, wanted: Law, size: str) -> Fraction | None:
    """The number w for which w x has the wanted law, if x has the other, of the same size."""
    others = (name for name in law.parameters if name != size)
    ratios = {Algebra().ratio(law.parameters[n], wanted.parameters[n]) for n in others} - {1}
    if not ratios:
        return Fraction(1)
    ratio = ratios.pop()
    if not (ratio and ratio > 0 and _on_half_line(law) and _on_half_line(wanted)):
        return None
    for unit in (ratio, 1 / ratio):
        # Two densities on the half-line that are in a constant ratio are equal.
        slope = derivative(wanted.log_density(unit * _X) - law.log_density(_X), _X)
        if slope and Algebra().is_zero(slope):
            return unit
    return None


def _on_half_line(law: Law) -> bool:
    return isinstance(law.support, Interval) and law.support.formulas == POSITIVE.formulas


def _filled(total: Formula, laws: Sequence[Law]) -> list[Formula]:
    """Counts with a given total: each takes as much as its support allows, in turn."""
    supports = [support for law in laws if isinstance(support := law.support, Integers)]
    left, counts = total - add(*(support.low for support in supports)), []
    for support in supports:
        room = support.high - support.low
        counts.append(support.low + apply("min", room, apply("max", ZERO, left)))
        left = left - room if room.value < math.inf else ZERO
    return counts
