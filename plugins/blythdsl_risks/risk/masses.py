"""The mass of a weighted prior: one integral, or a product of those over independent parameters."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from blythdsl.decisions import Prior, Weighting
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    Formula,
    evaluate_formula,
    plain_powers,
    walk,
)
from blythdsl.integration import Integral, Kernel, independent_parts, log_of_positive
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.bayes.prior_support import mass_integral
from blythdsl_risks.expectations.estimates import MOST_NESTED, accurate, sum_of
from blythdsl_risks.expectations.independence import Expectations
from blythdsl_risks.problems import Masses
from blythdsl_risks.reductions.spherical import radial_prior
from blythdsl_risks.unsupported import Unsupported


def _integral(
    context: Context, part: Component, weights: Weighting, factor: Formula = ONE
) -> Estimate:
    if len(part.domains) > MOST_NESTED:
        raise Unverified(
            f"this integral over {len(part.domains)} parameters has no symmetry and no "
            f"independence, and at most {MOST_NESTED} can be integrated"
        )
    rtol = 1e-10 * 10 ** max(0, len(part.domains) - 1)
    return Integral(part, [factor], context=context).run(weights.values, rtol).estimate()


def _closed_mass(context: Context, part: Component, weights: Weighting) -> Estimate | None:
    """For conjugate forms, where no more than one integral is left."""
    if len(part.domains) < 2 or any(node.op == "opaque" for node in walk(weights.formula)):
        return None
    start = Kernel(part.domains, log_of_positive(part.density), (weights.formula,))
    kernel = start.eliminated(Product(part.domains).inner_box())
    if kernel.proper is not ONE or kernel.spreads or len(kernel.domains) > 1:
        return None
    rest = kernel.component(part)
    found = Integral(rest, kernel.means, context=context).run(weights.values, 1e-10).estimate()
    return found if kernel.domains else replace(found, method="closed form")


def _mass(context: Context, part: Component, weights: Weighting) -> Estimate:
    closed = _closed_mass(context, part, weights)
    if closed:
        return closed
    part = replace(part, density=plain_powers(part.density))
    joint = independent_parts(part.times(plain_powers(weights.formula)))
    if weights.is_signed and len(part.domains) <= MOST_NESTED:
        return _integral(context, part, weights, weights.formula)
    if not weights.is_signed and all(len(each.domains) <= MOST_NESTED for each in joint):
        return reduce(operator.mul, (_integral(context, each, weights) for each in joint))
    # A weight that is a sum may still split, as an expectation under the normalised prior.
    alone = independent_parts(part)
    masses = [_integral(context, each, weights) for each in alone]
    if not all(0 < mass.value[0] < np.inf for mass in masses):
        raise Unverified(
            f"an improper prior on more than {MOST_NESTED} parameters needs weights that are "
            "radial, or a product"
        )
    laws = [replace(c, density=c.density / m.value[0]) for c, m in zip(alone, masses, strict=True)]
    mean = Expectations([Factor((law,)) for law in laws], context).of(
        weights.formula, weights.values
    )
    return reduce(operator.mul, masses, mean)


def over_atoms(prior: Prior, weights: Weighting, values: Estimate) -> Estimate:
    columns = {name: column[:, None] for name, column in weights.values.items()}
    shares = evaluate_formula(weights.formula, {**prior.atoms, **columns}) * prior.masses
    shares = np.broadcast_to(shares, (len(weights), len(prior.masses)))
    with np.errstate(invalid="ignore"):
        terms = np.where(shares == 0, 0.0, shares * values.value)
        error = (
            abs(shares) * values.error + 8 * EPSILON * np.nan_to_num(abs(terms), posinf=0)
        ).sum(axis=1)
    return replace(values, value=terms.sum(axis=1), error=error)


def by_quadrature(context: Context, problem: Masses) -> Estimate:
    if len(problem.setting.parameters) != 1:
        raise Unsupported("the model has several parameters")
    weights, prior = problem.weights, problem.prior
    if weights.is_signed:
        integral = Integral(prior.parts(), [weights.formula], context=context)
    else:
        integral = mass_integral(context, prior.parts(weights.formula))
    return integral.run(weights.values, 1e-12).estimate()


def by_independence(context: Context, problem: Masses) -> Estimate:
    prior, weights = problem.prior, problem.weights
    if len(problem.setting.parameters) == 1 or radial_prior(
        problem.setting, prior, weights.formula
    ):
        raise Unsupported("what one integral could not verify, several cannot")
    parts = [_mass(context, part, weights) for part in prior.components]
    if len(prior.masses):
        parts.append(over_atoms(prior, weights, Estimate(1.0, 0.0, "exact sums")))
    return accurate(sum_of(parts), "an integral against the prior")
