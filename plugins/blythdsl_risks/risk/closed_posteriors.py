"""The integrated risk of a choice among a few actions, where each posterior loss is a formula.

The parameters are then integrated out exactly, and one integral over the observations is left.
"""

from __future__ import annotations

import numpy as np

from blythdsl.decisions import IntegratedRisks
from blythdsl.formula import ONE, Formula, add, substitute
from blythdsl.integration import Integral
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.regrets import Regret, loss_by_cases
from blythdsl_risks.bayes.formulas import rule_choices
from blythdsl_risks.expectations.estimates import MOST_NESTED, accurate, after
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.unsupported import Unsupported, require_several

_TOLERANCE = 1e-10


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    setting, shape = problem.setting, loss_shape(problem.setting)
    require_several(setting)
    is_small = Regret.of(shape) and len(setting.observations) <= MOST_NESTED
    if not is_small or problem.weights.formula is not ONE:
        raise Unsupported("the actions or the observations are many, or the prior is weighted")
    (law, *mixed), parameters = setting.sampling, names_of(setting.parameters)
    if mixed or any(domain.variables & parameters for _, domain in law.domains):
        raise Unsupported("the observations have no one range")
    posterior = Posterior(context, setting, problem.prior, [loss_by_cases(shape)], whole=True)
    choices = posterior.is_closed_for_all_data and rule_choices(context, setting, problem.rule)
    if not choices:
        raise Unsupported("the posterior losses or the rule have no formula")
    (kernel,), (a,) = posterior.kernels, setting.action.coordinates
    mean = add(*(c.probability * substitute(kernel.means[0], {a: c.action[0]}) for c in choices))
    marginal = Component(law.domains, Formula("exp", (kernel.log_density,)))
    found = Integral(marginal, [mean], context=context).run({}, _TOLERANCE).estimate()
    if not np.isfinite(found.value).all():
        raise Unsupported("the posterior losses have no finite integral")
    return after(["closed posteriors"], accurate(found, "the integrated risk"))
