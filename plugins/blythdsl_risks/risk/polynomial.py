"""A risk as an exact formula in the parameters, where the loss is a polynomial in the data.

If a law's score in some parameter v is linear in the observation, A (x - m), then differentiating
E x^k under the integral gives E x^(k+1) = m E x^k + (d/dv E x^k) / A. That covers the exponential
families of which x is the natural statistic. A finite law's moments are sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from blythdsl.analysis import Algebra, coefficients, derivative
from blythdsl.decisions import Choice, Rule, Setting
from blythdsl.errors import NoAnswer
from blythdsl.formula import ONE, STEPS, ZERO, Formula, add, substitute, var, walk
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite
from blythdsl.objects.measures import Component, Measure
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
    if any(n.op in STEPS or n.op == "opaque" or isinstance(n.value, float) for n in walk(loss)):
        return None
    try:
        (mean,), laws = observations_in(setting).in_statistics([loss])
        if sum(x.value in mean.variables for x in laws) > _MOST_OBSERVATIONS:
            return None
        for x, law in laws.items():
            if (averaged := _averaged(mean, x, law)) is None:
                return None
            mean = averaged
        smooth = not any(node.op in STEPS or node.op == "opaque" for node in walk(mean))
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
    moments = _moments(component, x, int(max(powers, default=0)), algebra)
    return add(*(c * moments[int(k)] for k, c in powers.items())) if moments else None


def _moments(law: Component, x: Formula, degree: int, algebra: Algebra) -> list[Formula] | None:
    domain = law.domains[0][1]
    if isinstance(domain, Finite):
        chances = [(point, substitute(law.density, {x: point})) for point in domain.points]
        return [add(*(p**k * chance for p, chance in chances)) for k in range(degree + 1)]
    if law.density.op != "exp":
        return None
    for v in map(var, sorted(law.density.variables - domain.variables - {x.value})):
        score = derivative(law.density.args[0], v)
        line = coefficients(score, x, 1) if score else None
        if not line or len(line) < 2 or algebra.is_zero(line[1]):
            continue
        spread = algebra.simplified(1 / algebra.simplified(line[1]))
        # The stated centre is the mean in a form that has no 0 / 0 at the parameter's ends.
        means = [
            m.location for m in law.landmarks if algebra.is_zero(line[0] + line[1] * m.location)
        ]
        mean = means[0] if means else algebra.simplified(-line[0] * spread)
        moments = [ONE]
        for _ in range(degree):
            slope = derivative(moments[-1], v) or ZERO
            moments.append(algebra.simplified(mean * moments[-1] + spread * slope))
        return moments
    return None


def exactly(formula: Formula, point: dict[str, float]) -> float | None:
    """A rational formula's value, rounded only once."""
    value = substitute(formula, {var(name): Fraction(v) for name, v in point.items()}).value
    return float(value) if isinstance(value, Fraction) and abs(value) < 1e300 else None
