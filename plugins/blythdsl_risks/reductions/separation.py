"""Problems that fall apart into one scalar problem for each parameter.

If each observation depends on one parameter, the prior is a product and the loss a sum, then the
posterior is a product too, and each coordinate of the action minimises its own term. Risks,
posterior losses and log-normalisers add. Parts that differ only in names are solved as one batch.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from blythdsl.analysis import Algebra
from blythdsl.decisions import (
    BayesActions,
    Choice,
    IntegratedRisks,
    Model,
    Prior,
    Risks,
    Rule,
    Setting,
)
from blythdsl.formula import (
    Formula,
    add,
    plain_powers,
    substitute,
    var,
    walk,
)
from blythdsl.integration import independent_parts, summands
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Variable
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.expectations.estimates import (
    after,
    distinct_rows,
    sum_of,
)
from blythdsl_risks.problems import Gaps, Masses, Normalisers, PosteriorLosses
from blythdsl_risks.rules import BayesRule, ComputedRule, ExplicitRule, choices_of
from blythdsl_risks.tuned_rules import MANY_PARAMETERS, tuned_rule
from blythdsl_risks.unsupported import Unsupported

_STEPS = ("separation",)
_NOT_SEPARABLE = "the problem does not separate into one for each parameter"


def _renamed(setting: Setting) -> dict[Formula, Formula]:
    own = (*setting.parameters, *setting.action.coordinates, *setting.observations)
    return {old: var(f"#{j}") for j, old in enumerate(own)}


def _laws(setting: Setting) -> dict[str, tuple[str, Measure]] | None:
    """For each parameter, the one observation or sample that depends on it."""
    names = names_of(setting.parameters)
    found: dict[str, tuple[str, Measure]] = {}
    for block in observations_in(setting).blocks:
        if not block.laws:
            return None
        pairs = [(x.value, law) for x, law in block.laws.items()]
        for name, law in [(block.name, block.measure)] if block.sample_of else pairs:
            parts = (block.sample_of or law).components_over([var(name)])
            used = {name for part in parts for name in part.variables & names}
            if len(used) != 1 or used & found.keys():
                return None
            found[used.pop()] = name, law
    return found if len(found) == len(names) else None


def _additive(loss: Formula, pairs: Sequence[tuple[Formula, Formula]]) -> list[Formula] | None:
    owner = {each.value: j for j, pair in enumerate(pairs) for each in pair}

    def shared_out(formula: Formula) -> list[Formula] | None:
        groups: list[list[Formula]] = [[] for _ in pairs]
        for term in summands(formula, owner.keys()):
            first, *others = {owner[name] for name in term.variables & owner.keys()} or {0}
            if others:
                return None
            groups[first].append(term)
        return [add(*terms) for terms in groups]

    return shared_out(plain_powers(loss, defined=True)) or shared_out(Algebra().simplified(loss))


def parts_of(context: Context, setting: Setting) -> list[Setting] | None:
    """One setting for each parameter, if the loss is a sum over them."""

    def built() -> list[Setting] | None:
        action = setting.action.coordinates
        laws = (
            _laws(setting)
            if len(setting.parameters) == len(action) > 1 and not setting.is_tied
            else None
        )
        losses = laws and _additive(
            setting.loss, list(zip(setting.parameters, action, strict=True))
        )
        if not (laws and losses):
            return None
        return [
            Setting(
                Model(setting.model.name, (Variable(t.value, axis),), dict([laws[t.value]])),
                setting.loss_name,
                Variable(a.value, setting.action.axis),
                loss,
            )
            for (t, axis), a, loss in zip(setting.parameter_axes, action, losses, strict=True)
        ]

    return context.cached((parts_of, setting), built)


def _marginals(setting: Setting, measure: Component) -> list[Component] | None:
    """One measure for each parameter, if this is their product."""
    parts = independent_parts(replace(measure, density=plain_powers(measure.density)))
    own = {part.domains[0][0]: part for part in parts}
    return [own[t] for t in setting.parameters] if len(own) == len(setting.parameters) else None


def priors_of(context: Context, setting: Setting, prior: Prior) -> list[Prior] | None:
    def built() -> list[Prior] | None:
        single = len(prior.components) == 1 and not len(prior.masses)
        parts = _marginals(setting, prior.components[0]) if single else None
        return [Prior(prior.name, (part,)) for part in parts] if parts else None

    return context.cached((priors_of, setting.model, prior), built)


def rules_of(
    context: Context,
    setting: Setting,
    rule: Rule,
    parts: list[Setting],
    constants: frozenset[str] = frozenset(),
) -> list[ComputedRule] | None:
    if isinstance(rule, BayesRule):
        own, priors = parts_of(context, rule.setting), priors_of(context, rule.setting, rule.prior)
        if not (own and priors) or [s.shape for s in own] != [s.shape for s in parts]:
            return None
        return [BayesRule(rule.name, s, p) for s, p in zip(own, priors, strict=True)]
    choice, *others = choices_of(context, setting, rule) or (None,)
    if others or choice is None:
        return None
    pairs = list(zip(parts, choice.action, strict=True))
    if any(not a.variables <= names_of(part.observations) | constants for part, a in pairs):
        return None
    return [ExplicitRule(rule.name, part, (Choice((action,)),)) for part, action in pairs]


def _key(renaming: dict[Formula, Formula], thing: Any) -> Hashable:
    """What a setting, a prior, a rule or a formula is, apart from its variables' names."""
    if isinstance(thing, Setting):
        parts = _key(renaming, thing.loss), thing.action.axis, thing.model.parameters[0].axis
        return parts, tuple(each.substituted(renaming) for each in thing.sampling)
    if isinstance(thing, Prior):
        return tuple(each.substituted(renaming) for each in thing.components)
    if isinstance(thing, BayesRule):
        own = _renamed(thing.setting)
        return _key(own, thing.setting), _key(own, thing.prior)
    nodes = list(walk(thing.choices[0].action[0] if isinstance(thing, ExplicitRule) else thing))
    places = {node: place for place, node in enumerate(nodes)}
    # A listing of the graph is several times quicker than building it again under other names.
    return tuple(
        (node.op, node.value, *map(places.get, node.args))
        if node.args
        else renaming.get(node, node)
        for node in nodes
    )


_KEYS: WeakKeyDictionary[Setting, tuple[dict[Formula, Formula], Hashable]] = WeakKeyDictionary()


def _alike(rows: Sequence[Sequence[Any]]) -> list[list[int]]:
    """The rows, each a setting and what goes with it, in groups that differ only in names."""
    groups: dict[Hashable, list[int]] = {}
    for j, (setting, *others) in enumerate(rows):
        if setting not in _KEYS:
            _KEYS[setting] = (renaming := _renamed(setting)), _key(renaming, setting)
        renaming, key = _KEYS[setting]
        groups.setdefault((key, *(_key(renaming, thing) for thing in others)), []).append(j)
    return list(groups.values())


def _at_points(
    context: Context,
    kind: Callable[..., Any],
    rows: Sequence[tuple[Setting, Any]],
    groups: list[list[int]],
    at: Points,
) -> list[Estimate]:
    """Each part's answer, with the parts that are alike solved as one batch."""
    count, found = at.count, {}
    for group in groups:
        names = [
            [c.value for c in (s.parameters if kind is Risks else s.observations)]
            for s in (rows[j][0] for j in group)
        ]
        points = Points(
            {each[0]: np.concatenate([at[n] for n in each]) for each in zip(*names, strict=True)}
        )
        distinct, back = distinct_rows([*points.values()], count * len(group))
        answer = context.solve(kind(*rows[group[0]], points.rows(distinct))).answer
        for j, own in zip(group, back.reshape(len(group), count), strict=True):
            found[j] = answer[own]
    return [found[j] for j in range(len(rows))]


def _plan(
    context: Context, problem: Risks
) -> tuple[list[tuple[Setting, Rule]], list[list[int]]] | None:
    """A written rule's expectation splits by itself, but on many coordinates this is quicker."""
    setting, tuned = problem.setting, tuned_rule(context, problem.setting, problem.rule)
    rule, constants = (tuned.general, tuned.constants) if tuned else (problem.rule, {})

    def planned() -> tuple[list[tuple[Setting, Rule]], list[list[int]]] | None:
        is_worth_it = isinstance(rule, BayesRule) or len(setting.parameters) > MANY_PARAMETERS
        parts = parts_of(context, setting) if is_worth_it else None
        rules = parts and rules_of(context, setting, rule, parts, names_of(tuple(constants)))
        rows: list[tuple[Setting, Rule]] = (
            [*zip(parts, rules, strict=True)] if parts and rules else []
        )
        return (rows, _alike(rows)) if rows else None

    plan = context.cached((_plan, setting, rule), planned)
    if not (plan and tuned):
        return plan
    # Only the first of each group is ever solved.
    rows = plan[0].copy()
    for first, *_ in plan[1]:
        part, general = rows[first]
        ((action,),) = (choice.action for choice in choices_of(context, part, general) or ())
        choice = Choice((substitute(action, constants),))
        rows[first] = part, ExplicitRule(problem.rule.name, part, (choice,))
    return rows, plan[1]


def distinct_risks(context: Context, problem: Risks) -> list[Risks]:
    """For many parameters, one scalar problem for each kind of part and each distinct value."""
    is_long = len(problem.setting.parameters) > MANY_PARAMETERS and problem.at.count == 1
    rows, groups = (_plan(context, problem) if is_long else None) or ([], [])
    found = []
    for group in groups:
        names = [rows[j][0].parameters[0].value for j in group]
        cells = {problem.at[name].item(): problem.at[name] for name in names}
        found += [Risks(*rows[group[0]], Points({names[0]: cell})) for cell in cells.values()]
    return found


def risks(context: Context, problem: Risks) -> Estimate:
    plan = _plan(context, problem)
    if plan is None:
        raise Unsupported(_NOT_SEPARABLE)
    return after(_STEPS, sum_of(_at_points(context, Risks, *plan, problem.at)))


def given_data(context: Context, problem: BayesActions | PosteriorLosses | Normalisers) -> Estimate:
    parts = parts_of(context, problem.setting)
    priors = parts and priors_of(context, problem.setting, problem.prior)
    if not (parts and priors):
        raise Unsupported(_NOT_SEPARABLE)
    rows = list(zip(parts, priors, strict=True))
    found = _at_points(context, type(problem), rows, _alike(rows), problem.at)
    if not isinstance(problem, BayesActions):
        return after(_STEPS, sum_of(found))
    value = np.concatenate([each.value for each in found], axis=1)
    error = np.concatenate([np.broadcast_to(e.error, e.value.shape) for e in found], axis=1)
    return after(_STEPS, Estimate.derived(value, error, found))


def integrated(context: Context, problem: IntegratedRisks | Gaps) -> Estimate:
    """The sum over the parameters of each one's own integral times the others' masses."""
    setting, weights = problem.setting, problem.weights
    parts = parts_of(context, setting)
    priors = parts and priors_of(context, setting, problem.prior)
    rules = parts and priors and rules_of(context, setting, problem.rule, parts)
    weight = Component(tuple(setting.parameter_axes), weights.formula)
    marginals = _marginals(setting, weight) if rules else None
    if not (parts and priors and rules and marginals):
        raise Unsupported(_NOT_SEPARABLE)
    factors = [each.density for each in marginals]
    own: dict[int, tuple[Estimate, Estimate]] = {}
    for group in _alike(list(zip(parts, rules, priors, factors, strict=True))):
        j = group[0]
        weighting = replace(weights, formula=factors[j])
        answer = context.solve(type(problem)(parts[j], rules[j], priors[j], weighting)).answer
        mass = context.solve(Masses(parts[j], priors[j], weighting)).answer
        own |= dict.fromkeys(group, (answer, mass))
    return after(_STEPS, reduce(_joint, own.values())[0])


def _joint(
    left: tuple[Estimate, Estimate], right: tuple[Estimate, Estimate]
) -> tuple[Estimate, Estimate]:
    """The integral and the mass of two parts together."""
    return sum_of([left[0] * right[1], left[1] * right[0]]), left[1] * right[1]
