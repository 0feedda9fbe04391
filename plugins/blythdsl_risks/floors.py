"""What a risk is at least, whatever the rule and the observations.

No data are worth more than knowing the parameters, so a search over sample sizes can stop where
the sample alone costs more than that.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.decisions import Model, Setting, Weighting, prior_of
from blythdsl.formula import Formula, apply, compare
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.setting import setting_of


def of_a_risk(
    context: Context, /, *_: Any, model: Any = None, loss: Any = None, **__: Any
) -> Estimate | None:
    return _of_a_loss(setting_of(context, model, loss))


def of_an_integrated_risk(
    context: Context,
    /,
    rule: Any,
    prior: Any,
    weights: Any = None,
    *,
    model: Any = None,
    loss: Any = None,
    **_: Any,
) -> Estimate | None:
    from blythdsl_risks.analysis.losses import loss_shape
    from blythdsl_risks.problems import Masses

    setting = setting_of(context, model, loss, prior)
    shape = loss_shape(setting)
    is_plain = weights is None and not isinstance(prior, Formula) and setting.action.size is None
    if not (is_plain and shape.few_actions):
        return _of_a_loss(setting)
    least = apply("min", *(shape.at([a]) for a in shape.few_actions))
    bound = prior_of(context, setting.model, prior)
    return context.solve(Masses(setting, bound, Weighting("", least, is_signed=True))).answer[0]


def _of_a_loss(setting: Setting) -> Estimate | None:
    """Unlike `LossShape.is_nonnegative`, it covers closed ends, where a risk may be asked for."""
    from blythdsl_risks.analysis.losses import loss_shape
    from blythdsl_risks.analysis.regrets import Regret

    regret = Regret.of(loss_shape(setting))
    action = [(a, setting.action.axis) for a in setting.action.coordinates]
    claim = compare("ge", setting.loss, 0)
    is_regret = regret is not None and regret.is_nonnegative
    proved = is_regret or Product([*setting.parameter_axes, *action]).decide(claim).proved
    return Estimate(np.float64(0), 0.0, "interval bounds") if proved else None


def unobserved(context: Context, declaration: Any, /, **values: Any) -> Model | None:
    """What `fix` leaves of a model, whatever the values: its other parameters."""
    if not isinstance(declaration, Model):
        return None
    rest = tuple(each for each in declaration.parameters if each.name not in values)
    return Model(declaration.name, rest, {}, {}, declaration.bound)
