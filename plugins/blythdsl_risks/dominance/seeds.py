"""Where a search starts: the model's scale, and where rules, losses and priors change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from blythdsl.analysis import seeds_in, zero_places
from blythdsl.decisions import Rule, Setting, WrittenRule
from blythdsl.errors import NoAnswer
from blythdsl.formula import ZERO, Formula, substitute, var, walk
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.rules import BayesRule, choices_of

# A longer vector is searched only where symmetry makes its coordinates alike.
MOST_COORDINATES = 4
OUTCOME = var("an outcome")


def laws_of(setting: Setting) -> Iterable[tuple[Component, int]]:
    """The distinct laws' components in `OUTCOME`, each with how many coordinates share it."""
    for law, count in Counter(observations_in(setting).laws.values()).items():
        yield from ((component, count) for component in law.components_over([OUTCOME]))


def fisher_distances(setting: Setting, path: Callable[[Floats], Points], places: Floats) -> Floats:
    """The Fisher distance between neighbours, as if each law were normal."""
    points, squares = path(places), np.zeros(len(places) - 1)
    with np.errstate(all="ignore"):
        for component, count in laws_of(setting):
            for mark in component.landmarks:
                location, scale = numbers(mark.location, points), numbers(mark.scale, points)
                moves = np.diff(location) ** 2 + np.diff(scale) ** 2
                ratios = moves / np.maximum(scale[1:], scale[:-1]) ** 2
                squares += count * np.nan_to_num(ratios, posinf=1.0)
    return np.sqrt(squares)


def rule_features(context: Context, setting: Setting, rules: Sequence[Rule]) -> Floats:
    """The observations at which a rule changes: with all coordinates equal, or all but one 0."""
    names = setting.observations
    formulas = [
        formula
        for rule in rules
        if not isinstance(rule, BayesRule)
        for choice in choices_of(context, setting, rule) or ()
        for formula in (*choice.action[:MOST_COORDINATES], choice.action[-1], choice.probability)
    ]
    paths = [dict.fromkeys(names, OUTCOME)]
    if len(names) > 1 and not _is_in_one_statistic(setting, formulas):
        paths += [
            dict.fromkeys(names, ZERO) | {x: OUTCOME}
            for x in dict.fromkeys(names[:MOST_COORDINATES] + names[-1:])
        ]
    traces = dict.fromkeys(substitute(formula, path) for formula in formulas for path in paths)
    return np.unique(np.concatenate([np.empty(0), *map(seeds_in, traces)]))


def _is_in_one_statistic(setting: Setting, formulas: Sequence[Formula]) -> bool:
    try:
        return (
            len(setting.shape) == 1
            and len(observations_in(setting).in_statistics(formulas)[1]) == 1
        )
    except NoAnswer:
        return False


def typical_losses(context: Context, setting: Setting, rule: Rule) -> list[Formula]:
    """A written rule's loss, were each observation at the centre of its law.

    The rule `5` has no feature of its own, but its risk has one at 5. So has a Bayes rule's, if
    its actions end there.
    """
    if isinstance(rule, BayesRule) and isinstance(actions := rule.setting.action.axis, Stretch):
        ends = zip((actions.low, actions.high), actions.bounds(), strict=True)
        count = len(setting.action.coordinates)
        return [setting.loss_at([end] * count) for end, at in ends if 0 < abs(at) < np.inf]
    if not isinstance(rule, WrittenRule):
        return []
    laws = observations_in(setting).laws.items()
    marks = {law: law.components_over([OUTCOME])[0].landmarks for law in {law for _, law in laws}}
    centres = {x: marks[law][0].location for x, law in laws if marks[law]}
    return [substitute(setting.incurred(choices_of(context, setting, rule) or ()), centres)]


def prior_atoms(rule: Rule, name: str) -> list[Floats]:
    """The column of a Bayes rule's atoms, if it has one of numbers."""
    atoms = rule.prior.atoms.get(name) if isinstance(rule, BayesRule) else None
    return [] if atoms is None or atoms.dtype == object else [atoms]


def prior_features(rule: Rule) -> Floats:
    """Where a Bayes rule's prior changes. Under most models the rule changes near there."""
    if not isinstance(rule, BayesRule):
        return np.empty(0)
    found: list[Any] = [np.empty(0)]
    for component in rule.prior.components:
        found.append(seeds_in(component.density))
        for _, domain in component.domains:
            ends = (domain.low, domain.high) if isinstance(domain, Stretch) else ()
            cells = domain.points if isinstance(domain, Finite) else ends
            found += [
                [float(c.value)] for c in cells if c.is_constant and not isinstance(c.value, str)
            ]
    found += [[np.min(c), np.max(c)] for c in rule.prior.atoms.values() if c.dtype != object]
    return np.concatenate(found)


def features_along(
    formula: Formula, name: str, domain: Stretch, sharp_only: bool = False
) -> Floats:
    """Those of each part of the formula that holds this variable alone."""
    nodes = [node for node in walk(formula) if node.variables - {name}]
    parts = [arg for node in nodes for arg in node.args] if nodes else [formula]
    own = (part for part in dict.fromkeys(parts) if part.variables == {name})
    return np.concatenate([[], *(seeds_in(f, *domain.bounds(), sharp_only) for f in own)])


def loss_features(
    setting: Setting,
    name: str,
    domain: Stretch,
    sharp_only: bool = False,
    held: Mapping[Formula, Formula] | None = None,
) -> Floats:
    """Where the loss changes along one parameter, whatever the action."""
    losses, actions = [setting.loss], setting.action.axis
    if isinstance(actions, Finite) and setting.action.size is None:
        losses += [setting.loss_at([action]) for action in actions.points]
    found = (features_along(substitute(f, held or {}), name, domain, sharp_only) for f in losses)
    return np.unique(np.concatenate(list(found)))


def seeds_of(
    setting: Setting, name: str, domain: Stretch, held: Mapping[Formula, Formula], marks: Floats
) -> Floats:
    low, high = domain.bounds()
    marks = marks[np.isfinite(marks)]
    found = [marks, loss_features(setting, name, domain, held=held)]
    signals = []
    for component, _ in laws_of(setting):
        for mark in component.landmarks:
            location, scale = (substitute(f, held) for f in (mark.location, mark.scale))
            signals.append(location if name in location.variables else scale)
        signals += [substitute(end, held) for end in component.domains[0][1].formulas]
        if not component.landmarks:
            laws = (substitute(component.density, {**held, OUTCOME: x}) for x in [*marks, 1.0])
            found += [seeds_in(law, low, high) for law in laws]
    for signal in dict.fromkeys(signals):
        if signal is not var(name) and name in signal.variables:
            found += [zero_places(signal - place, low, high) for place in [*marks, 1.0]]
    return np.concatenate(found)
