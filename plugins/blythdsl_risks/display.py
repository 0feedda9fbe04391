"""How a computed rule is shown and drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.decisions import Rule, Setting
from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.integration import Integral
from blythdsl.objects import Block, Grid, Layer, Picture, Points, Value, scattered
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Stretch
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.cutoffs import cutoffs_of
from blythdsl_risks.dominance.seeds import loss_features
from blythdsl_risks.reductions.sufficiency import through_statistic
from blythdsl_risks.rules import BayesRule, ComputedRule, Display
from blythdsl_risks.unsupported import Unsupported, require_one_observation

_ROWS = 7
_DRAWN = 161


@dataclass(frozen=True, eq=False)
class _Portrait(Value):
    rule: ComputedRule

    def summary(self, context: Context) -> Sequence[Block]:
        return _summary(context, self.rule)

    def field(self, context: Context, name: str) -> Any:
        """Its `cutoffs`."""
        return cutoffs_of(context, self.rule, _likely_points(self.rule))

    def pictures(self, context: Context) -> Sequence[Picture]:
        return _pictures(context, self.rule)


def portrait(context: Context, problem: Display) -> Value:
    """The rule at likely values of its one observation, or of its sufficient statistic."""
    rule: Rule = problem.rule
    recoding = observations_in(problem.rule.setting).recoding
    if not (recoding and recoding.has_codes):
        rule = through_statistic(context, problem.rule.setting, rule)[1]
    assert isinstance(rule, ComputedRule)
    return _Portrait(rule)


def _summary(context: Context, rule: ComputedRule) -> Sequence[Block]:
    setting = rule.setting
    what = f"The Bayes rule of `{rule.prior.name}`" if isinstance(rule, BayesRule) else "A rule"
    heading = f"{what} for the model `{setting.model.name}` and the loss `{setting.loss_name}`."
    try:
        name, places, at = _observations(rule, _ROWS)
    except NoAnswer:
        return [heading]
    rows = []
    for row, place in enumerate(places.tolist()):
        try:
            action = rule.decisions(
                context, Points({n: v[row : row + 1] for n, v in at.items()}), listed=False
            )
        except NoAnswer:
            action = "none"
        if isinstance(action, dict):
            action = ", ".join(f"{key} with chance {p:.6g}" for key, p in action.items() if p > 0)
        rows.append((place, action))
    return [heading, Grid((name, "action"), rows)]


def _pictures(context: Context, rule: ComputedRule) -> Sequence[Picture]:
    try:
        name, places, at = _observations(rule, _DRAWN)
    except Unsupported:
        raise ProgramError(
            "only a rule of one number has a picture",
            hint="draw a slice of it, with `plot ... for t in [-4, 4]`",
        ) from None
    choices, action = rule.formulas(context), rule.setting.action
    style: Any = "points" if len(places) < _DRAWN / 2 else "curve"
    if len(choices) == 1:
        layers = [Layer(style, places, numbers(choices[0].action[0], at), rule.name)]
        return [Picture(layers, name, action.name, rule.name)]
    layers = [
        Layer(style, places, numbers(choice.probability, at), f"{action.name} = {choice.action[0]}")
        for choice in choices
    ]
    return [Picture(layers, name, "chance of the action", rule.name)]


def _observations(rule: ComputedRule, count: int) -> tuple[str, Any, Any]:
    """The name of the rule's one number, likely values of it, and observations with those."""
    setting = rule.setting
    require_one_observation(setting)
    at = Points({setting.parameters[0].value: _likely_parameters(setting, rule)})
    nodes = QuadratureNodes.of(Integral(setting.sampling), at, 1e-6)
    places = nodes.quantiles([0.02, 0.3, -0.3, -0.02])[~nodes.empty].ravel()
    supports = [law.domains[0][1] for law in setting.sampling]
    if places.dtype == object or not any(isinstance(each, Stretch) for each in supports):
        places = np.array(list(dict.fromkeys(nodes.places[nodes.shares > 0])), places.dtype)[:count]
    elif any(isinstance(each, Interval) for each in supports):
        places = _spaced(places.min(), places.max(), count, least=0)
    else:
        places = _spaced(places.min(), places.max(), count, least=1)
    name = setting.observations[0].value
    return name, places, {name: places}


def _likely_points(rule: ComputedRule) -> Points:
    """Parameter values under which all the observations that matter to the rule may come up."""
    if not isinstance(rule, BayesRule):
        return Points()
    if len(rule.setting.parameters) > 1:
        parts = rule.prior.parts()
        points = [scattered(part.domains, count=50, near=part.landmarks) for part in parts]
        return Points({name: np.concatenate([each[name] for each in points]) for name in points[0]})
    prior, (theta,) = Integral(rule.prior.parts()), rule.setting.parameters
    if np.isfinite(prior.run(rtol=1e-4).values).all():
        levels = [1e-9, 1e-3, 0.1, 0.5, -0.1, -1e-3, -1e-9]
        return Points({theta.value: QuadratureNodes.of(prior, Points(), 1e-8).quantiles(levels)[0]})
    axis = rule.setting.model.parameters[0].axis
    marks = (
        loss_features(rule.setting, theta.value, axis) if isinstance(axis, Stretch) else np.zeros(0)
    )
    places = np.r_[_likely_parameters(rule.setting, rule), marks]
    return Points({theta.value: places[axis.allows(places)]})


def _likely_parameters(setting: Setting, rule: ComputedRule) -> Any:
    if isinstance(rule, BayesRule):
        prior = Integral(rule.prior.parts())
        if np.isfinite(prior.run(rtol=1e-4).values).all():
            return QuadratureNodes.of(prior, Points(), 1e-6).quantiles([0.1, 0.5, -0.1])[0]
    axis = setting.model.parameters[0].axis
    if not isinstance(axis, Stretch):
        return Points.cells(axis.formulas)
    low, high = axis.bounds()
    if np.isfinite(high - low):
        places = low + (high - low) * np.array([0.05, 0.95])
    else:
        places = np.array(
            [low + 1, low + 4] if low > -np.inf else [min(2, high - 1), min(-2, high - 4)]
        )
    return places if isinstance(axis, Interval) else np.round(places)


def _spaced(low: float, high: float, count: int, least: float) -> Any:
    """About `count` round numbers from low to high."""
    rough = max((high - low) / count, least, 1e-300)
    step = min(s for s in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if s >= rough)
    multiples = np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return np.array([float(f"{place:.12g}") for place in multiples * step + 0.0])
