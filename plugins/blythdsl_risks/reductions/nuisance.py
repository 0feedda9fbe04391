"""Bayes actions under any loss in one parameter, once the others are integrated out exactly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import BayesActions, Model, Prior, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, ZERO, add, multiply, substitute
from blythdsl.integration import Kernel
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Variable
from blythdsl.objects.measures import Density
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.expectations.estimates import after
from blythdsl_risks.problems import PosteriorLosses
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.unsupported import Unsupported

_MOST_POINTS = 2000
_NO_DATA = Density((Variable("x", Finite((ZERO,))),), ONE)
_AT = Points({"no data": np.zeros(1)})


def _weight_moved(setting: Setting, prior: Prior) -> tuple[Setting, Prior]:
    """A positive factor of the loss that is free of the action may join the prior instead."""
    factors = setting.loss.args if setting.loss.op == "mul" else (setting.loss,)
    action, box = names_of(setting.action.coordinates), setting.parameter_box
    moved = [f for f in factors if not f.variables & action and enclose(f, box).is_positive]
    loss = multiply(*(factor for factor in factors if factor not in moved))
    return replace(setting, loss=loss), prior.times(multiply(*moved))


def _of_interest(setting: Setting, prior: Prior) -> Variable:
    used = [(t, axis) for t, axis in setting.parameter_axes if t.value in setting.loss.variables]
    if len(used) != 1 or len(prior.masses):
        raise Unsupported("a marginal posterior needs a density, and a loss in one parameter")
    return Variable(used[0][0].value, used[0][1])


def marginal_posterior(
    context: Context, setting: Setting, prior: Prior
) -> tuple[Variable, Posterior]:
    """The one parameter that the loss uses, and its posterior as a formula."""
    kept = _of_interest(setting, prior)
    posterior = Posterior(context, setting, prior, (), keep=kept.coordinates)
    if posterior.dimension > 1:
        raise Unsupported("the other parameters have no closed form")
    return kept, posterior


def one_parameter_problem(
    context: Context, setting: Setting, prior: Prior
) -> tuple[Setting, Prior]:
    """A problem of one parameter and one observation that has the same Bayes rule.

    Its likelihood is their joint density, and so its prior is flat.
    """
    if len(setting.parameters) == 1:
        return setting, prior

    def built() -> tuple[Setting, Prior] | None:
        kept, (law, *mixed) = _of_interest(setting, prior), setting.sampling
        (x, support), *others = law.domains
        if mixed or others or support.variables:
            return None
        parts = (
            Kernel.marginal(
                part.times(law.density), kept.coordinates, Product(law.domains).inner_box()
            )
            for part in prior.components
        )
        found = [part for part in parts if part and not part.domains[0][1].variables]
        if len(found) < len(prior.components) or len({part.domains for part in found}) > 1:
            return None
        joint = Density((Variable(x.value, support),), add(*(part.density for part in found)))
        model = Model(setting.model.name, (kept,), {x.value: joint})
        return replace(setting, model=model), Prior(prior.name, (replace(found[0], density=ONE),))

    found = context.cached((one_parameter_problem, setting, prior), built)
    if found is None:
        raise Unsupported("the other parameters have no closed form")
    return found


def by_marginal(context: Context, problem: BayesActions | PosteriorLosses) -> Estimate:
    """The marginal posterior is the prior of a scalar problem with no data."""
    setting, prior = problem.setting, problem.prior
    if len(setting.parameters) == 1:
        raise Unsupported("the model has no nuisance parameter")
    if setting.action.size is not None:
        raise Unsupported("the action is a list")
    if isinstance(problem, BayesActions):
        setting, prior = _weight_moved(setting, prior)
    kept, posterior = marginal_posterior(context, setting, prior)
    if problem.at.count > _MOST_POINTS:
        raise Unverified(f"this rule is found point by point, for at most {_MOST_POINTS} at once")
    model = Model(setting.model.name, (kept,), {"no data": _NO_DATA})
    scalar, values = replace(setting, model=model), posterior.statistics_at(problem.at)
    found = []
    for row in range(values.count):
        here = values.constants(row)
        if any(substitute(kernel.proper, here) is ZERO for kernel in posterior.kernels):
            raise NoAnswer("no action is best: the posterior is improper")
        parts = tuple(part.substituted(here) for part in posterior.components)
        try:
            found.append(context.solve(type(problem)(scalar, Prior(prior.name, parts), _AT)).answer)
        except NoAnswer as failure:
            said, place = failure.diagnostic, problem.at.text(row)
            message = said.message.replace(_AT.text(0), place)
            raise type(failure)(message, hint=said.hint) from None
    errors = [np.broadcast_to(each.error, each.value.shape) for each in found]
    best = np.concatenate([each.value for each in found])
    return after(["marginal posterior"], Estimate.derived(best, np.concatenate(errors), found))
