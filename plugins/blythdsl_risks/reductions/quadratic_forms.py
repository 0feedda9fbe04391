"""Expectations of polynomials over powers of a quadratic form Q in independent normals.

Q^-k is the integral of t^(k - 1) exp(-t Q) / Gamma(k), and exp(-t Q) only tilts each normal. So
James-Stein rules with unequal variances cost one integral over t, in any dimension.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from blythdsl.analysis import Algebra, TooLarge, number_in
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
from blythdsl.integration import Integral
from blythdsl.objects import Points, values_at
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Landmark
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.reductions.conjugacy import normal_moment

_T, _FORM = var("the Laplace variable"), var("the quadratic form")


@dataclass(frozen=True)
class _Form:
    """`offset` plus the sum of weight * (x - centre)^2."""

    offset: Fraction
    weights: Mapping[Formula, Fraction]
    centres: Mapping[Formula, Fraction]


def _form_of(node: Formula) -> _Form | None:
    terms = {f: number_in(c) for f, c in Algebra().terms(node, node.variables).items()}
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

    def run(self, at: Points) -> Estimate:
        found = self.integral.run(at, 1e-11).estimate()
        if np.isnan(found.value).any() or (found.value == -np.inf).any():
            raise Unverified("the terms of an expectation are infinite, with both signs")
        terms = np.array([values_at(f, at) for f in self.plain])
        error = found.error + 8 * EPSILON * abs(terms).sum(axis=0)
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
        if node.op == "pow" and (number_in(node.args[1]) or 0) < 0 and node.variables & names
    }
    if len(divisors) != 1:
        return None
    (divisor,) = divisors
    try:
        form = (
            _form_of(divisor) if len(divisor.variables) > 1 and divisor.variables <= names else None
        )
        return (
            _transformed(context, substitute(integrand, {divisor: _FORM}), form, laws)
            if form
            else None
        )
    except TooLarge:
        return None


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
