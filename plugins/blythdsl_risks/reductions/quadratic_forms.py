"""Expectations of polynomials over powers of a quadratic form Q in independent normals.

Q^-k is the integral of t^(k - 1) exp(-t Q) / Gamma(k), and exp(-t Q) only tilts each normal. So
James-Stein rules with unequal variances cost one integral over t, in any dimension.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    exp,
    log1p,
    multiply,
    substitute,
    var,
    walk,
)
from blythdsl.integration import Integral, normal_moment
from blythdsl.measures import normal_law, quadratic_form
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Landmark
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl_risks.analysis.factors import variance_of

# An eigenvalue so many times its rounding is not 0.
_CLEAR = 1000
_T, _FORM = var("the Laplace variable"), var("the quadratic form")


@dataclass(frozen=True)
class _Form:
    """`offset` plus the sum of weight * (x - centre)^2."""

    offset: Fraction
    weights: Mapping[Formula, Fraction]
    centres: Mapping[Formula, Fraction]


def _form_of(node: Formula) -> _Form | None:
    terms = {f: c.exact_number for f, c in Algebra().terms(node, node.variables).items()}
    offset = terms.pop(ONE, None) or Fraction(0)
    weights, centres = {}, {}
    for x in map(var, sorted(node.variables)):
        weight = terms.pop(x**2, None)
        if weight is None or weight <= 0:
            return None
        weights[x], centres[x] = weight, -(terms.pop(x, None) or 0) / (2 * weight)
        offset -= weight * centres[x] ** 2
    return None if terms or offset < 0 else _Form(offset, weights, centres)


@dataclass(frozen=True)
class Transform:
    """The expectation is `plain`, a sum of formulas in the parameters, plus the integral."""

    plain: tuple[Formula, ...]
    integral: Integral
    rounding: float = 0.0

    def run(self, at: Points) -> Estimate:
        # A Laplace transform is analytic in a half-plane, so it has no narrow peak to look for.
        found = self.integral.run(at, 1e-11, is_trial=True).estimate()
        if np.isnan(found.value).any() or (found.value == -np.inf).any():
            raise Unverified("the terms of an expectation are infinite, with both signs")
        terms = np.array([at.evaluate(f) for f in self.plain])
        size = abs(terms).sum(axis=0)
        error = found.error + 8 * EPSILON * size + self.rounding * (size + abs(found.value))
        reason = found.reason and "the loss is not integrable where the rule divides by zero"
        return replace(
            found,
            value=found.value + terms.sum(axis=0),
            error=np.where(np.isfinite(found.value), error, 0.0),
            method=f"Laplace transform; {found.method}",
            reason=reason,
        )


def transform_of(
    context: Context | None, integrand: Formula, laws: Mapping[Formula, Law]
) -> Transform | None:
    names = frozenset(x.value for x in laws)
    divisors = {
        node.args[0]
        for node in walk(integrand)
        if node.op == "pow" and (node.args[1].exact_number or 0) < 0 and node.variables & names
    }
    if len(divisors) != 1:
        return None
    (divisor,) = divisors
    if len(divisor.variables) < 2 or not divisor.variables <= names:
        return None
    integrand = substitute(integrand, {divisor: _FORM})
    try:
        if form := _form_of(divisor):
            return _transformed(context, integrand, form, laws)
        turned = _in_eigenbasis(divisor, laws)
        if turned is None:
            return None
        found = _transformed(context, substitute(integrand, turned.old), turned.form, turned.laws)
        return found and replace(found, rounding=turned.rounding)
    except TooLarge:
        return None


@dataclass(frozen=True)
class _Turned:
    """Independent normals in which a form has no cross terms, and the `old` ones in those."""

    form: _Form
    laws: Mapping[Formula, Law]
    old: Mapping[Formula, Formula]
    rounding: float


def _in_eigenbasis(divisor: Formula, laws: Mapping[Formula, Law]) -> _Turned | None:
    """The spreads must be known, or be known multiples of one scale."""
    at = [x for x in laws if x.value in divisor.variables]
    found, algebra = quadratic_form(divisor, at, [ZERO] * len(at)), Algebra()
    unit = laws[at[0]].parameters["sd"]
    ratios = [algebra.ratio(variance_of(laws[x]), variance_of(laws[at[0]])) for x in at]
    if found is None or None in ratios:
        return None
    (level, slopes, matrix), spreads = found, np.sqrt(np.array(ratios, float))
    weights, turns = np.linalg.eigh(matrix * spreads * spreads[:, None])
    noise = 8 * len(at) * EPSILON * abs(weights).max()
    kept, leans = weights > _CLEAR * noise, (slopes * spreads) @ turns
    if (abs(weights[~kept]) > noise).any() or not kept.any():
        return None
    centres = -leans[kept] / (2 * weights[kept])
    offset = float(level) - weights[kept] @ centres**2
    is_square = abs(offset) <= _CLEAR * EPSILON * abs(float(level))
    if (abs(leans[~kept]) > _CLEAR * EPSILON * abs(leans).max()).any() or (
        offset < 0 and not is_square
    ):
        return None
    new = [var(f"the principal component {j + 1}") for j in range(len(at))]
    means = [laws[x].parameters["mean"] for x in at]

    def combined(row: Floats, terms: Sequence[Formula]) -> Formula:
        return add(*(c * term for c, term in zip(row.tolist(), terms, strict=True)))

    own = [u for u, is_kept in zip(new, kept, strict=True) if is_kept]
    form = _Form(
        Fraction(0 if is_square else offset),
        dict(zip(own, map(Fraction, weights[kept]), strict=True)),
        dict(zip(own, map(Fraction, centres), strict=True)),
    )
    turned = {
        u: normal_law(combined(row, means), unit)
        for u, row in zip(new, turns.T / spreads, strict=True)
    }
    old = {x: combined(row, new) for x, row in zip(at, turns * spreads[:, None], strict=True)}
    rest = {x: law for x, law in laws.items() if x not in old}
    return _Turned(form, rest | turned, old, float(noise / weights[kept].min()))


def _transformed(
    context: Context | None, integrand: Formula, form: _Form, laws: Mapping[Formula, Law]
) -> Transform | None:
    means = {x: law.parameters["mean"] for x, law in laws.items()}
    variances = {x: variance_of(law) for x, law in laws.items()}
    rates = {x: 2 * form.weights.get(x, 0) * variances[x] for x in laws}
    gaps = {x: means[x] - form.centres.get(x, 0) for x in laws}
    names = frozenset(x.value for x in laws) | _FORM.variables
    algebra = Algebra(over=names)
    plain, tilted = [ZERO], []
    errors = substitute(integrand, {x: mean + x for x, mean in means.items()})
    for monomial, coefficient in algebra.collect(errors, names).items():
        powers = {algebra.atoms[atom]: Fraction(k) for atom, k in monomial}
        order = -powers.pop(_FORM, Fraction(0))
        if order < 0 or not powers.keys() <= laws.keys():
            return None
        t = _T if order else ZERO
        moments = [
            normal_moment(
                k, gaps[x] * (-t * rates[x]) / (1 + t * rates[x]), variances[x] / (1 + t * rates[x])
            )
            for x, k in powers.items()
        ]
        if None in moments:
            return None
        term = multiply(algebra.formula(coefficient), *(m for m in moments if m))
        if order:
            tilted.append(term * _T ** (order - 1) / math.gamma(order))
        else:
            plain.append(term)
    decay = add(
        form.offset * _T,
        *(
            log1p(_T * rates[x]) / 2 + _T * w * gaps[x] ** 2 / (1 + _T * rates[x])
            for x, w in form.weights.items()
        ),
    )
    unit = 1 / add(
        form.offset, *(w * (variances[x] + gaps[x] ** 2) for x, w in form.weights.items())
    )
    marks = [Landmark(_T, unit, unit)]
    integral = Integral.over(_T, POSITIVE, exp(-decay), [add(*tilted)], marks, context=context)
    return Transform(tuple(plain), integral)
