"""Whether two rules whose risks cannot be told apart are the same rule, or nearly the same."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from blythdsl.analysis import Algebra
from blythdsl.decisions import Rule, Setting
from blythdsl.errors import BlythError, NoAnswer
from blythdsl.objects import Points, scattered
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.dominance.seeds import rule_features
from blythdsl_risks.dominance.space import ParameterSpace
from blythdsl_risks.risk.polynomial import written_form
from blythdsl_risks.rules import BayesRule, actions_at

PROBES = 96
# Relative differences of actions that rounding explains: in a formula, and in a computed rule.
_ROUNDING, _BAYES_ROUNDING = 1e-14, 1e-11
# Rules this far apart at this share of the probes would show it in the risk, were it not symmetry.
_PLAINLY, _OFTEN = 1e-4, 0.25


def are_the_same(context: Context, setting: Setting, rules: Sequence[Rule]) -> bool:
    """Whether algebra shows it."""
    first, second = (written_form(context, setting, rule) for rule in rules)
    if rules[0] is rules[1] or (first and first == second):
        return True
    if not first or not second or len(first) != len(second):
        return False
    left, right = (
        [f for c in each for f in (*c.action, c.probability)] for each in (first, second)
    )
    try:
        return all(a is b or Algebra().is_zero(a - b) for a, b in zip(left, right, strict=True))
    except BlythError:
        return False


def differ_slightly(context: Context, space: ParameterSpace, rules: Sequence[Rule]) -> bool:
    """Whether probes find a difference in the actions that is too small or rare for the risks.

    That refutes "equal", for which only the search of the risks can speak.
    """
    setting = space.setting
    generator = np.random.default_rng(0)
    # The later probes lie at, between and beyond the places where either rule changes.
    marks = rule_features(context, setting, rules)
    beyond = np.r_[marks[:1] - 1 - np.abs(marks[:1]), marks[-1:] + 1 + np.abs(marks[-1:])]
    wanted = np.r_[np.full(PROBES, np.nan), marks, (marks[1:] + marks[:-1]) / 2, beyond]
    places = np.column_stack([generator.choice(axis.places, len(wanted)) for axis in space.axes])
    points = space.points(places)
    laws = observations_in(setting).laws
    if len(laws) < len(setting.observations):
        return True
    try:
        at = _outcomes([law.components_over([x])[0] for x, law in laws.items()], points, wanted)
        first, second = (actions_at(context, setting, rule, at) for rule in rules)
    except NoAnswer:
        return True
    if first.shape != second.shape or object in (first.dtype, second.dtype):
        return not np.array_equal(first, second)
    first, second = first.astype(float), second.astype(float)
    sizes = np.abs(first) + np.abs(second)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(first - second) / (sizes + np.nanmedian(sizes))).max(axis=1)
    computed = any(isinstance(rule, BayesRule) for rule in rules)
    differ = gaps.max() > (_BAYES_ROUNDING if computed else _ROUNDING)
    return bool(differ and (gaps[:PROBES] > _PLAINLY).mean() <= _OFTEN)


def _outcomes(laws: Sequence[Component], points: Points, wanted: Floats) -> Points:
    """An outcome for each parameter value: the wanted one if it can occur, else a likely one."""
    domains = [law.domains[0] for law in laws]
    found = scattered(domains, points, [m for law in laws for m in law.landmarks], decades=0)
    for x, domain in domains:
        if isinstance(domain, Stretch):
            low, high = (numbers(end, points) for end in domain.formulas)
            cells = np.round(wanted) if isinstance(domain, Integers) else wanted
            found[x.value] = np.where((wanted > low) & (wanted < high), cells, found[x.value])
    return found
