"""A list as the action, under a loss that has a term for each of its coordinates.

Each coordinate is then the Bayes action of its own term. For an interval that holds only if the two
ends come out in order, which is checked at given data, and proved for a whole rule.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import BayesActions, Choice, IntegratedRisks, Risks, Setting
from blythdsl.formula import Formula, add, substitute, var
from blythdsl.integration import summands
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Variable
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.intervals import SizeLessCoverage, with_ends_apart
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.minimisers import minimisers_of
from blythdsl_risks.expectations.estimates import after, sum_of
from blythdsl_risks.problems import BayesFormulas
from blythdsl_risks.rules import BayesRule
from blythdsl_risks.unsupported import Unsupported

_STEPS = ("separate actions",)
_ERROR = var("the error")


def _parts(context: Context, setting: Setting) -> list[Setting]:
    def built() -> list[Setting] | None:
        action = setting.action
        if action.size is None or (action.tie and not action.is_interval):
            return None
        names = names_of(action.coordinates)
        terms: dict[str, list[Formula]] = {a.value: [] for a in action.coordinates}
        for term in summands(with_ends_apart(setting), names):
            first, *others = term.variables & names or {action.coordinates[0].value}
            if others:
                return None
            terms[first].append(term)
        return [
            replace(setting, action=Variable(a, action.axis), loss=add(*own))
            for a, own in terms.items()
        ]

    found = context.cached((_parts, setting), built)
    if found is None:
        raise Unsupported("the loss is not a sum over the coordinates of the action")
    return found


def _own_problems(context: Context, setting: Setting) -> list[Setting]:
    if setting.action.size and (minimisers_of(loss_shape(setting)) or SizeLessCoverage.of(setting)):
        raise Unsupported("the whole action is found at once")
    return _parts(context, setting)


def _always_legal(context: Context, setting: Setting) -> list[Setting]:
    parts = _own_problems(context, setting)
    if setting.action.tie and not _are_in_order(*parts):
        raise Unsupported("the two ends were not shown to be in order at all data")
    return parts


def _are_in_order(lower: Setting, upper: Setting) -> bool:
    """If both terms are convex and the upper one never rises faster, it is least further on."""
    shapes = loss_shape(lower), loss_shape(upper)
    for theta in (t for t in lower.parameters if t.value in lower.loss.variables):
        first, second = (
            substitute(shape.gradient[0], {shape.action.symbol: theta + _ERROR})
            if shape.convex and shape.gradient
            else None
            for shape in shapes
        )
        if first is None or second is None:
            return False
        gap = Algebra().simplified(first - second)
        sides = ((-math.inf, -1e-300), (1e-300, math.inf))
        if all(
            enclose(gap, {**lower.parameter_box, _ERROR.value: side}).ends[0] > 0 for side in sides
        ):
            return True
    return False


def actions(context: Context, problem: BayesActions) -> Estimate:
    parts = _own_problems(context, problem.setting)
    found = [context.solve(replace(problem, setting=part)).answer for part in parts]
    errors = [np.broadcast_to(each.error, each.value.shape) for each in found]
    best = np.concatenate([each.value for each in found], axis=1)
    return after(_STEPS, Estimate.derived(best, np.concatenate(errors, axis=1), found))


def formulas(context: Context, problem: BayesFormulas) -> tuple[Choice, ...]:
    parts = _always_legal(context, problem.setting)
    found = [context.solve(replace(problem, setting=part)).answer for part in parts]
    if any(len(choices) > 1 for choices in found):
        raise Unsupported("a coordinate of the action is chosen from a list")
    return (Choice(tuple(choice.action[0] for (choice,) in found)),)


def of_a_rule(context: Context, problem: Risks | IntegratedRisks) -> Estimate:
    rule = problem.rule
    if not isinstance(rule, BayesRule):
        raise Unsupported("a written rule needs no such step")
    pairs = zip(_parts(context, problem.setting), _always_legal(context, rule.setting), strict=True)
    posed = (replace(problem, setting=part, rule=replace(rule, setting=own)) for part, own in pairs)
    return after(_STEPS, sum_of([context.solve(each).answer for each in posed]))
