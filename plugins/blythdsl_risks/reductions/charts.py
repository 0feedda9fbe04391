"""Parameters on a simplex or in order, as free parameters on a box, for the searches."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from blythdsl.decisions import LeastFavourable, Setting, Strategies
from blythdsl.formula import ONE, Formula, substitute, var
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Simplex, Variable, interval
from blythdsl_risks.rules import ExplicitRule
from blythdsl_risks.unsupported import Unsupported


@dataclass(frozen=True, eq=False)
class Chart:
    """A setting on a box, and each coordinate of the original parameters as a formula on it."""

    setting: Setting
    original: dict[Formula, Formula]

    def points(self, at: Points) -> Points:
        return Points(
            {x.value: at[x.value] if f is x else at.evaluate(f) for x, f in self.original.items()}
        )


def chart_of(context: Context, setting: Setting) -> Chart | None:
    if not any(each.tie for each in setting.model.parameters):
        return None
    return context.cached((Chart, setting), lambda: _charted(setting))


def _charted(setting: Setting) -> Chart:
    parameters: list[Variable] = []
    original: dict[Formula, Formula] = {}
    for each in setting.model.parameters:
        free, values = _freed(each)
        parameters += free
        original |= zip(each.coordinates, values, strict=True)
    laws = {name: law.substituted(original) for name, law in setting.model.observations.items()}
    model = replace(setting.model, parameters=tuple(parameters), observations=laws, future={})
    return Chart(replace(setting, model=model, loss=substitute(setting.loss, original)), original)


def _freed(variable: Variable) -> tuple[list[Variable], list[Formula]]:
    """Each free parameter is named by its formula in the original ones."""
    at = variable.coordinates
    if variable.tie is None:
        return [variable], list(at)
    if not isinstance(variable.tie, Simplex):
        width = Variable(f"{at[1]} - {at[0]}", interval(0, math.inf, "[)"))
        return [Variable(at[0].value, variable.axis), width], [at[0], at[0] + width.symbol]
    free, values, left = [], [], ONE
    for place, x in enumerate(at[:-1]):
        name = f"{x} / (1 - {' - '.join(map(str, at[:place]))})" if place else x.value
        free.append(Variable(name, variable.axis))
        values.append(left * var(name))
        left *= 1 - var(name)
    return free, [*values, left]


def least_favourable(context: Context, problem: LeastFavourable) -> Strategies:
    chart = None if problem.priors or problem.whole else chart_of(context, problem.setting)
    if chart is None:
        raise Unsupported("the parameters are free on a box")
    found = context.solve(LeastFavourable(chart.setting)).answer
    rule = (
        replace(found.rule, setting=problem.setting)
        if isinstance(found.rule, ExplicitRule)
        else None
    )
    return Strategies(chart.points(found.atoms), found.masses, rule)
