"""Under a normal posterior, the Bayes rule of any bowl-shaped loss is the posterior mean.

A bowl is a function of |a - theta| that never falls. Its mean under a law that is symmetric about
one mode is least at that mode (Anderson's lemma), and for a normal law nowhere else.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from blythdsl.analysis import Along, coefficients, enclose
from blythdsl.decisions import Choice, Risks, Setting
from blythdsl.formula import ONE, ZERO, Formula, substitute, transform, var
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.losses import grows_like_a_power, loss_shape
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.expectations.estimates import after
from blythdsl_risks.reductions.posterior_means import Posterior
from blythdsl_risks.rules import BayesRule, ExplicitRule
from blythdsl_risks.unsupported import Unsupported, require_one_parameter

_MISS, _SIZE = var("the miss"), var("the size of the miss")


def risks(context: Context, problem: Risks) -> Estimate:
    rule = problem.rule
    if not isinstance(rule, BayesRule) or rule.setting.observations != problem.setting.observations:
        raise Unsupported("the rule is no Bayes rule of these observations")
    require_one_parameter(rule.setting)
    key = ExplicitRule, rule.setting, rule.prior
    written = context.cached(key, lambda: _as_written(context, rule))
    if written is None:
        raise Unsupported("the posterior is not normal, or the loss is no bowl")
    answer = context.solve(replace(problem, rule=replace(written, name=rule.name))).answer
    return after(["posterior mean"], answer)


def _as_written(context: Context, rule: BayesRule) -> ExplicitRule | None:
    if not (_is_a_bowl(rule.setting) and (mean := _normal_mean(context, rule))):
        return None
    return ExplicitRule(rule.name, rule.setting, (Choice((mean,)),))


def _is_a_bowl(setting: Setting) -> bool:
    shape, (theta,), (a,) = loss_shape(setting), setting.parameters, setting.action.coordinates
    # A quadratic loss needs no search, and so gains nothing.
    if setting.action.axis != REAL or shape.quadratic:
        return False
    bowl = transform(shape.loss, _in_size, {a: theta + _MISS})
    if bowl.variables != _SIZE.variables:
        return False
    along = Along(_SIZE, {_SIZE.value: (0, math.inf)})
    at_zero, far = numbers(bowl, {_SIZE.value: np.array([0, 1e50])})
    # So every posterior loss is finite.
    is_modest = grows_like_a_power(bowl, _SIZE.variables) or enclose(bowl, along.box).high < np.inf
    return is_modest and -np.inf < at_zero < far and (along.is_monotone(bowl, 1) or shape.convex)


def _in_size(node: Formula) -> Formula | None:
    """An absolute value or an even power of a multiple of the miss, in the size of the miss."""
    is_even = node.op == "pow" and node.args[1].is_constant and node.args[1].value % 2 == 0
    line = coefficients(node.args[0], _MISS, 1) if is_even or node.op == "abs" else None
    if not (line and len(line) == 2 and line[0] is ZERO and line[1].is_constant):
        return None
    return (abs(line[1]) * _SIZE) ** (node.args[1] if is_even else ONE)


def _normal_mean(context: Context, rule: BayesRule) -> Formula | None:
    """In the observations. Of the laws on the whole line, only the normal has a closed form."""
    prior, (theta,) = rule.prior, rule.setting.parameters
    if [part.domains for part in prior.components] != [((theta, REAL),)]:
        return None
    posterior = Posterior(context, rule.setting, prior, [theta])
    if not posterior.is_closed_for_all_data:
        return None
    return substitute(posterior.formulas()[0], posterior.likelihood.statistics)
