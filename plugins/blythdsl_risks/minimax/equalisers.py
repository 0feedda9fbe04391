"""Minimax rules with no least favourable prior: generalized Bayes rules whose gap D_k vanishes.

The Bayes risk of the tapered prior w_k nu is the rule's mean risk less D_k, and is a lower bound.
Where the model and the loss are invariant under shifts or changes of scale, D_k vanishes for the
invariant prior, so its rule's constant risk is that bound. Otherwise D_k is computed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from blythdsl.decisions import IntegratedRisks, Risks, Setting, Weighting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, Formula, exp, multiply, var
from blythdsl.numerics import Limit
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Interval
from blythdsl.search import Supremum
from blythdsl_risks.analysis.transitivity import invariant_form, prior_with
from blythdsl_risks.dominance.space import domains_of, is_bounded
from blythdsl_risks.dominance.worst_risk import worst_of
from blythdsl_risks.minimax.certificates import TOLERANCE, Bounds
from blythdsl_risks.problems import Gaps, Masses
from blythdsl_risks.reductions.futures import predicting
from blythdsl_risks.rules import BayesRule

INDICES = 4.0 ** np.arange(1, 9)
# A rule whose mean risk stays this share below its worst is not minimax, whatever its gaps.
HOPELESS = 0.05
INDEX = var("the index")


def _bayes_rule(setting: Setting, density: Formula) -> BayesRule:
    return BayesRule("minimax rule", setting, prior_with(setting, density))


def invariant_bounds(context: Context, setting: Setting) -> Bounds | None:
    form = invariant_form(context, setting)
    if form is None:
        return None
    whole, density = form
    rule = predicting(context, _bayes_rule(whole, density))
    # Around 0, a location keeps its digits however small the errors are.
    at = Points({name: np.full(1, float(axis != REAL)) for name, axis in domains_of(whole).items()})
    risk = context.solve(Risks(whole, rule, at)).answer[0]
    method = "the invariant prior's rule, whose gap D_k vanishes"
    return Bounds(
        risk.value - risk.error, worst_of(context, setting, rule).upper, None, rule, method
    )


def _densities(theta: Formula, domain: Interval) -> list[Formula]:
    low, high = np.isfinite(domain.bounds())
    gaps = [*[theta - domain.low] * int(low), *[domain.high - theta] * int(high)]
    return list(dict.fromkeys([ONE, 1 / multiply(*gaps)]))


def tapered_bounds(context: Context, setting: Setting) -> Iterator[Bounds]:
    """For one real parameter, the bounds from each of the usual diffuse priors."""
    (name, domain), *others = domains_of(setting).items()
    if others or not isinstance(domain, Interval):
        return
    for density in _densities(var(name), domain):
        rule = _bayes_rule(setting, density)
        try:
            space, worst, *_ = worst_of(context, setting, rule)
            if worst.value < np.inf and not space.exponent:
                yield Bounds(-np.inf, worst.value + worst.error, None, rule, "")
                yield _tapered(context, rule, var(name), domain, worst)
        except NoAnswer:
            continue


def _tapered(
    context: Context, rule: BayesRule, theta: Formula, domain: Interval, worst: Supremum
) -> Bounds:
    setting, prior, upper = rule.setting, rule.prior, worst.value + worst.error
    weights = Weighting()
    if not is_bounded(domain):
        ends = [end for end in (domain.low, domain.high) if np.isfinite(float(end.value))]
        distance = abs(theta - ends[0]) / INDEX if ends else (theta / INDEX) ** 2
        weights = Weighting("taper", exp(-distance), Points({INDEX.value: INDICES}))
    masses = context.solve(Masses(setting, prior, weights)).answer
    if not np.isfinite(masses.value).all():
        raise Unverified("the tapered priors have infinite mass")
    if worst.constant:
        values, errors = np.full((2, len(weights)), [[worst.value], [4 * worst.error]])
    else:
        risks = context.solve(IntegratedRisks(setting, rule, prior, weights)).answer
        values = risks.value / masses.value
        errors = (risks.error + np.abs(values) * masses.error) / masses.value
    if is_bounded(domain):
        (whole,) = prior.components
        proper = replace(
            prior, components=(replace(whole, density=whole.density / masses.value[0]),)
        )
        return Bounds(values[0] - errors[0], upper, proper, rule, "a Bayes rule of constant risk")
    if not np.fmax(
        (values + errors).max(), Limit.of(values, errors).value
    ) > upper - HOPELESS * abs(upper):
        return Bounds(-np.inf, upper, None, rule, "")
    gaps = context.solve(Gaps(setting, rule, prior, weights)).answer
    values, errors = values - gaps.value / masses.value, errors + gaps.error / masses.value
    reached = Bounds(float((values - errors).max()), upper, None, rule, "a vanishing gap D_k")
    limit = Limit.of(values, errors)
    method = "a gap D_k that falls as a power of k, extrapolated"
    extrapolated = replace(reached, lower=min(limit.value - limit.error, upper), method=method)
    vanishes = abs(limit.value - upper) <= TOLERANCE * abs(upper) and extrapolated.closed
    return extrapolated if vanishes and not reached.closed else reached
