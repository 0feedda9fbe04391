"""An integrated regret, as the prior mean of the part that no action changes, plus the rest.

The kink of max(p, q) is then integrated once, and not under each posterior.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from blythdsl.decisions import IntegratedRisks
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.regrets import Regret
from blythdsl_risks.expectations.estimates import after, is_loose
from blythdsl_risks.problems import Masses
from blythdsl_risks.unsupported import Unsupported


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    setting, weights = problem.setting, problem.weights
    shape = loss_shape(setting)
    regret = Regret.of(shape) if len(setting.parameters) > 1 else None
    if not (regret and regret.pieces):
        raise Unsupported("the loss has no kink in several parameters that a few actions share")
    weighted = replace(weights, formula=weights.formula * regret.shared, is_signed=True)
    shared = context.solve(Masses(setting, problem.prior, weighted)).answer
    if not np.isfinite(shared.value).all():
        raise Unsupported("the shared part of the loss has no finite integral")
    own = replace(setting, loss=shape.by_cases(regret.own))
    total = shared + context.solve(replace(problem, setting=own)).answer
    if (is_loose(total) | ~np.isfinite(total.value)).any():
        raise Unsupported("the two parts of the loss cancel")
    return after(["shared kinks"], total)
