"""The risk of a written rule: its loss integrated over one observation, in batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from blythdsl.decisions import Risks, Setting
from blythdsl.formula import Program
from blythdsl.integration import Integral
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.expectations.estimates import LOOSEST, TOLERANCE, accurate_integrals
from blythdsl_risks.rules import choices_of
from blythdsl_risks.unsupported import Unsupported, require_one_observation

# An error this small is rounding beside a loss of ordinary size, whatever the risk's own digits.
_NEGLIGIBLE = 1e-14
_OF_A_CURVE = 1e-11
# Parameter values in one batch: a limit on memory.
_BLOCK = 2000


def risks(context: Context, problem: Risks) -> Estimate:
    setting, rule = problem.setting, problem.rule
    require_one_observation(setting)
    choices = choices_of(context, setting, rule)
    if choices is None:
        raise Unsupported("the rule is not written as a formula")
    integral = context.cached(
        (Integral, setting, choices),
        lambda: Integral(setting.sampling, [setting.incurred(choices)], context=context),
    )
    return in_blocks(
        lambda at: verified_risks(integral.run(at, TOLERANCE), setting, rule.name, at), problem.at
    )


def in_blocks(run: Callable[[Points], Estimate], at: Points) -> Estimate:
    blocks = [run(at.rows(slice(i, i + _BLOCK))) for i in range(0, at.count, _BLOCK)]
    return Estimate.joined(blocks) if blocks else Estimate.listed([])


def negligible(setting: Setting, at: Points) -> Floats:
    """The error in each risk that rounding the loss accounts for."""
    # A regret is a difference, and is rounded as its terms are. Those without the action show it.
    terms = setting.loss.args if setting.loss.op == "add" else ()
    sizes = [abs(numbers(each, at)) for each in terms if each.variables <= set(at)]
    floor = np.fmax(sum(sizes), np.ones(at.count)) * _NEGLIGIBLE
    actions = setting.action.axis
    is_few = isinstance(actions, Finite) or (
        isinstance(actions, Integers) and np.ptp(actions.bounds()) == 1
    )
    if setting.action.size or not is_few:
        return np.asarray(floor)
    # At a break-even point the terms of every action's loss cancel.
    losses = Program([setting.loss_at([each]) for each in actions.formulas])
    inputs = {node: at[node.value] for node in losses.inputs}
    rounded = {node: EPSILON * abs(cells) for node, cells in inputs.items() if cells.dtype == float}
    trace = losses.run(inputs)
    errors = np.max(np.broadcast_arrays(*losses.errors(trace, rounded)), axis=0)
    values = np.max(np.abs(np.broadcast_arrays(*losses.values(trace))), axis=0)
    return np.asarray(np.where(values <= 16 * errors, np.fmax(floor, 32 * errors), floor))


def verified_risks(found: Integrals, setting: Setting, name: str, at: Points) -> Estimate:
    is_loose = (found.errors[0] > LOOSEST * found.sizes[0]).any()
    allowed: Any = negligible(setting, at) if is_loose else 0.0
    if is_loose and at.count > 1:
        # Beside p = 1, rounding p leaves a tiny risk few digits. On a curve it needs no more.
        risks = abs(found.estimate().value[found.status[0] == Status.FINITE])
        allowed = np.fmax(allowed, _OF_A_CURVE * min(risks.max(initial=0), 1))
    return accurate_integrals(found, lambda row: f"the risk of `{name}` at {at.text(row)}", allowed)
