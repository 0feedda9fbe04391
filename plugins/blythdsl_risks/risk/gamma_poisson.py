"""Integrated risks for Poisson means under independent gamma priors of one rate.

The sum of the means is gamma, and their shares of it are Dirichlet and independent of it. Given the
counts' total the loss is a polynomial in those shares, so two coordinates are left: the two sums.
"""

from __future__ import annotations

import math

from blythdsl.analysis import Algebra
from blythdsl.decisions import IntegratedRisks
from blythdsl.formula import ONE, Formula, add, apply, exp, log, substitute, var
from blythdsl.formula.special import log_gamma_ratio
from blythdsl.integration import Integral, log_of_positive
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE, Interval
from blythdsl.objects.measures import Component, Landmark
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.expectations.estimates import accurate, after, sum_of
from blythdsl_risks.reductions.totals import TOTAL, sum_of_means
from blythdsl_risks.risk.multiple_integrals import reduced_losses
from blythdsl_risks.unsupported import Unsupported

_SUM = var("the sum of the means")
_NOT_GAMMA = "this is no rule in the sum of Poisson counts, under gamma priors of one rate"


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    setting, prior = problem.setting, problem.prior
    block, *others = observations_in(setting).blocks
    means, thetas = None if others else sum_of_means(block), setting.parameters
    if not means or tuple(means[0]) != thetas or len(prior.components) != 1 or len(prior.masses):
        raise Unsupported(_NOT_GAMMA)
    shapes, sums = _sum_and_shapes(prior.components[0], thetas)
    along = {apply("max", means[1], 1e-300): _SUM, means[1]: _SUM} | {t: _SUM * t for t in thetas}
    found = []
    for loss in reduced_losses(context, setting, problem.rule):
        if TOTAL not in loss.steps:
            raise Unsupported(_NOT_GAMMA)
        mean = _over_shares(substitute(loss.integrand * problem.weights.formula, along), shapes)
        (total,), law = loss.factors[0].coordinates, loss.factors[0].law
        assert law is not None
        counts = law.family(**dict.fromkeys(law.parameters, _SUM)).components_over([total])
        parts = Component.product([[sums], counts])
        found.append(Integral(parts, [mean]).run(problem.weights.values, 1e-10).estimate())
    return accurate(after([TOTAL], sum_of(found)), "the integrated risk")


def _sum_and_shapes(
    prior: Component, thetas: tuple[Formula, ...]
) -> tuple[dict[Formula, Formula], Component]:
    terms = Algebra(Product(prior.domains).inner_box()).terms(
        log_of_positive(prior.density), names_of(thetas)
    )
    offset = terms.pop(ONE, add())
    shapes = {t: terms.pop(log(t), add()) + 1 for t in thetas}
    rate, *rates = {-terms.pop(t, add()) for t in thetas}
    is_gamma = all((each.exact_number or 0) > 0 for each in (rate, *shapes.values()))
    whole = all(
        isinstance(d, Interval) and d.formulas == POSITIVE.formulas for _, d in prior.domains
    )
    if terms or rates or not (is_gamma and whole):
        raise Unsupported(_NOT_GAMMA)
    shape = add(*shapes.values())
    logs = (
        offset
        + log_gamma_ratio([*shapes.values()], [shape])
        + (shape - 1) * log(_SUM)
        - rate * _SUM
    )
    mark = Landmark(_SUM, shape / rate, shape**0.5 / rate)
    return shapes, Component(((_SUM, POSITIVE),), exp(logs), (mark,))


def _over_shares(formula: Formula, shapes: dict[Formula, Formula]) -> Formula:
    """The mean of a sum of products of powers of Dirichlet shares."""
    names, whole = names_of(list(shapes)), add(*shapes.values())
    algebra, terms = (
        Algebra(dict.fromkeys([*names, _SUM.value], (5e-324, math.inf)), over=names),
        [],
    )
    for monomial, coefficient in algebra.collect(formula, names).items():
        powers = {algebra.atoms[atom]: k for atom, k in monomial}
        if not all(t in shapes and shapes[t].value + k > 0 for t, k in powers.items()):
            raise Unsupported("the loss is no polynomial in the shares, or has no finite mean")
        above = [whole, *(shapes[t] + k for t, k in powers.items())]
        below = [whole + sum(powers.values()), *(shapes[t] for t in powers)]
        terms.append(algebra.formula(coefficient) * exp(log_gamma_ratio(above, below)))
    return add(*terms)
