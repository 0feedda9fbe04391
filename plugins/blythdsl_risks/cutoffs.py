"""Where a computed rule of one number steps from one action, or one lottery, to another."""

from __future__ import annotations

import numpy as np

from blythdsl.analysis import Switch, solutions
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import evaluate_formula
from blythdsl.integration import Integral
from blythdsl.objects import Evidence, Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Interval
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.bayes.scalar_rule import scalar_rule
from blythdsl_risks.reductions.nuisance import one_parameter_problem
from blythdsl_risks.risk.interpolated import sampler_for
from blythdsl_risks.rules import BayesRule, ComputedRule, actions_at

# A Bayes rule is followed until the observation's tails are this light.
_TAILS = 10.0 ** -np.arange(1, 13)
# A limit on effort, in counts at which a rule is asked.
_MOST_COUNTS = 20_000
# The steps of a solver's rule rest on multipliers that are good to about this.
_SOLVED = 1e-9


def cutoffs_of(context: Context, rule: ComputedRule, likely: Points) -> Estimate:
    """`likely` has values of the parameters, under which the observation is followed."""
    setting = rule.setting
    supports = [law.domains[0][1] for law in setting.sampling]
    if len(setting.observations) > 1 or setting.action.size or any(d.has_labels for d in supports):
        raise ProgramError("only a rule of one number, or of one sufficient statistic, has cutoffs")
    is_real = any(isinstance(each, Interval) for each in supports)
    if not isinstance(rule, BayesRule):
        return _written_steps(context, rule, is_real)
    nodes = QuadratureNodes.of(Integral(setting.sampling), likely, 1e-8)
    places = np.unique(nodes.quantiles(np.r_[_TAILS, 0.3, 0.5, -0.3, -_TAILS])[~nodes.empty])
    if is_real:
        return _jumps(context, rule, places)
    if all(isinstance(each, Finite) for each in supports):
        counts = np.unique(np.concatenate([Points.cells(each.formulas) for each in supports]))
    elif np.ptp(places) < _MOST_COUNTS:
        counts = np.arange(places[0], places[-1] + 1)
    else:
        raise Unverified(
            f"the rule would have to be followed over more than {_MOST_COUNTS:,} counts"
        )
    return Estimate(_before_changes(context, rule, counts), 0.0, "actions compared")


def _before_changes(context: Context, rule: ComputedRule, places: Floats) -> Floats:
    actions = actions_at(
        context, rule.setting, rule, Points({rule.setting.observations[0].value: places})
    )
    return np.asarray(places[:-1][(actions[1:] != actions[:-1]).any(axis=1)], float)


def _written_steps(context: Context, rule: ComputedRule, is_real: bool) -> Estimate:
    (x,) = rule.setting.observations
    formulas = [f for choice in rule.formulas(context) for f in choice.formulas]
    signals = {switch.signal for f in formulas for switch in Switch.all_in(f, along=x)}
    places = np.unique(
        [float(evaluate_formula(p, {})) for s in signals for p in solutions(s, x) or ()]
    )
    # Each stretch of such a rule holds its upper end.
    steps = _before_changes(context, rule, np.r_[places, 2 * abs(places).max(initial=0) + 1])
    size = max(np.ptp(steps), abs(steps).max()) if len(steps) else 0.0
    return Estimate(steps, _SOLVED * size * is_real, "steps of the rule")


def _jumps(context: Context, rule: BayesRule, edges: Floats) -> Estimate:
    bayes = scalar_rule(context, *one_parameter_problem(context, rule.setting, rule.prior))
    sampler = sampler_for(bayes, counting=False, whole=False)
    if bayes.form.options is not None:
        # Unlikely parameters may give far heavier tails.
        edges = np.union1d(edges, sampler.known_outline)
    pieces = sampler.pieces(edges)
    level = pieces.taken(~pieces.rough & np.isfinite(pieces.coefficients).all(axis=(1, 2)))
    if level.coefficients[:, 1:].any():
        raise NoAnswer(f"`{rule.name}` is no step rule, so it has no cutoffs")
    (steps,) = np.nonzero(np.diff(level.coefficients[:, 0], axis=0).any(axis=1))
    low, high = level.high[steps], level.low[steps + 1]
    error = high - low + 4 * EPSILON * abs(high)
    return Estimate(
        (low + high) / 2, error, "posterior losses compared", evidence=Evidence.SEARCHED
    )
