"""A risk as an exact formula in the parameters, where the loss is a polynomial in the data."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from blythdsl.analysis import Algebra
from blythdsl.decisions import Choice, Rule, Setting
from blythdsl.errors import NoAnswer
from blythdsl.formula import Formula, add, substitute, var, walk
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Measure
from blythdsl_risks.analysis.moments import moments_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.bayes.formulas import closed_form
from blythdsl_risks.rules import BayesRule, choices_of

# Limits on effort. Past them the risk is computed as numbers, so they decide no verdict.
_MOST_OBSERVATIONS, _HIGHEST_POWER = 12, 8


def written_form(context: Context, setting: Setting, rule: Rule) -> tuple[Choice, ...] | None:
    """The rule's formulas; for a Bayes rule, its closed form if it has one."""
    if not isinstance(rule, BayesRule):
        return choices_of(context, setting, rule)
    try:
        action = None if len(rule.prior.masses) else closed_form(context, rule)
    except NoAnswer:
        return None
    return (Choice(action),) if action else None


def risk_formula(setting: Setting, choices: Sequence[Choice]) -> Formula | None:
    """None if there is none, or if the loss or the rule holds a rounded number or a step."""
    loss = setting.incurred(choices)
    if any(n.is_step or n.op == "opaque" or isinstance(n.value, float) for n in walk(loss)):
        return None
    try:
        (mean,), laws = observations_in(setting).in_statistics([loss])
        if sum(x.value in mean.variables for x in laws) > _MOST_OBSERVATIONS:
            return None
        for x, law in laws.items():
            if (averaged := _averaged(mean, x, law)) is None:
                return None
            mean = averaged
        smooth = not any(node.is_step or node.op == "opaque" for node in walk(mean))
        return Algebra().simplified(mean) if smooth else None
    except NoAnswer:
        return None


def _averaged(formula: Formula, x: Formula, law: Measure) -> Formula | None:
    if x.value not in formula.variables:
        return formula
    component, *others = law.components_over([x])
    algebra = Algebra()
    powers = None if others else algebra.powers(formula, x)
    if powers is None or not powers.keys() <= set(range(_HIGHEST_POWER + 1)):
        return None
    moments = moments_of(component, x, int(max(powers, default=0)), algebra)
    return add(*(c * moments[int(k)] for k, c in powers.items())) if moments else None


def exactly(formula: Formula, point: dict[str, float]) -> float | None:
    """A rational formula's value, rounded only once."""
    value = substitute(formula, {var(name): Fraction(v) for name, v in point.items()}).value
    return float(value) if isinstance(value, Fraction) and abs(value) < 1e300 else None
