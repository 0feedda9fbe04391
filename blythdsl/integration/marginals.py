"""A hierarchy's marginal likelihood, written so that its terms do not cancel.

As the groups' law narrows, its log-gammas and logarithms grow without bound, while their sum tends
to the likelihood of a common value.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from blythdsl.analysis.algebra import Algebra, TooLarge
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.proofs import Box
from blythdsl.analysis.rising import LogRising
from blythdsl.formula import Formula, add, lgamma, log, log1p, multiply, opaque, walk
from blythdsl.formula.scalars import Scalar
from blythdsl.integration.splitting import summands
from blythdsl.objects.boxes import Product
from blythdsl.objects.measures import Component


def with_rising_factorials(part: Component) -> Component:
    """With the terms lgamma(z + k) - lgamma(z) of its log-density joined, for each z."""
    names = frozenset(t.value for t, _ in part.domains)
    if all(node.op != "lgamma" or names.isdisjoint(node.variables) for node in walk(part.density)):
        return part
    box = Product(part.domains).inner_box()

    def joined(node: Formula) -> Formula | None:
        if node.op != "exp":
            return None
        rest: list[Formula] = []
        groups: dict[Formula, dict[Scalar, Scalar]] = {}
        for term in summands(node.args[0], names):
            weight, gamma = term.split_coefficient()
            if gamma.op != "lgamma" or names.isdisjoint(gamma.variables):
                rest.append(term)
                continue
            z, shift = _less_constant(gamma.args[0])
            group = groups.setdefault(_factored(z), {})
            group[shift] = group.get(shift, 0) + weight
        parts = [_joined_gammas(z, group, box) for z, group in groups.items()]
        if not any(each.op == "opaque" for each in walk(*parts)):
            return None
        return Formula("exp", (add(*_joined_logs(rest, names, box), *parts),))

    factors = part.density.args if part.density.op == "mul" else (part.density,)
    return replace(part, density=multiply(*(joined(factor) or factor for factor in factors)))


def _less_constant(z: Formula) -> tuple[Formula, Scalar]:
    shift = z.args[-1].value if z.op == "add" and z.args[-1].is_constant else Fraction(0)
    return z - shift, shift


class _LogTerm(NamedTuple):
    """`written` is (shape + events) times `log`, which is that of z + shift."""

    written: Formula
    log: Formula
    z: Formula
    shift: Scalar
    shape: Formula
    events: Scalar


def _log_term(term: Formula, names: Set[str]) -> _LogTerm | None:
    """None unless the logarithm and what multiplies it move with one coordinate."""
    logs = [f for f in term.args if f.op == "log"] if term.op == "mul" else []
    if len(logs) != 1:
        return None
    factor = multiply(*(f for f in term.args if f is not logs[0]))
    if not names & logs[0].variables & factor.variables:
        return None
    shape, events = _less_constant(add(*summands(factor, names)))
    return _LogTerm(term, logs[0], *_less_constant(logs[0].args[0]), shape, events)


def _joined_logs(terms: Sequence[Formula], names: Set[str], box: Box) -> list[Formula]:
    """With s log(z) - s log(z + k), where a shape s grows with z, as -s log1p(k / z)."""
    algebra, found = Algebra(box), []
    groups: dict[Formula, list[_LogTerm]] = {}
    try:
        for term in terms:
            if each := _log_term(term, names):
                groups.setdefault(algebra.simplified(each.z), []).append(each)
            else:
                found.append(term)
        for z, group in groups.items():
            cancel = algebra.is_zero(add(*(each.shape for each in group)))
            if cancel and all(each.shift >= 0 for each in group) and enclose(z, box).is_positive:
                found += (
                    f for t in group for f in (t.shape * log1p(t.shift / z), t.events * t.log)
                )
            else:
                found += (each.written for each in group)
    except TooLarge:
        return list(terms)
    return found


def _joined_gammas(z: Formula, weights: dict[Scalar, Scalar], box: Box) -> Formula:
    """The sum of w lgamma(z + k), each later term taken against the first if some cancel it."""
    first = min(weights)
    base = z + first
    later = {k - first: w for k, w in weights.items() if k >= first + 1}
    cancel = any(k > 1 and w * weights[first] < 0 for k, w in later.items())
    if not (cancel and enclose(base, box).is_positive):
        return add(*(w * lgamma(z + k) for k, w in weights.items()))
    total = sum(later.values())
    parts = [w * lgamma(z + k) for k, w in weights.items() if k < first + 1]
    for sign in (1, -1):
        terms = sorted((k, sign * w) for k, w in later.items() if k > 1 and sign * w > 0)
        parts += [sign * opaque(LogRising(tuple(terms)), base)] if terms else []
    return add(*parts, total * lgamma(base), total * log(base))


def _factored(z: Formula) -> Formula:
    """k - k m as k (1 - m), which keeps its digits and its sign."""
    terms = [list(term.args) if term.op == "mul" else [term] for term in z.args]
    if z.op != "add" or not (shared := [f for f in terms[0] if all(f in t for t in terms)]):
        return z
    for term in terms:
        term.remove(shared[0])
    return shared[0] * _factored(add(*(multiply(*term) for term in terms)))
