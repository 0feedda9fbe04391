"""The edges of a risk: where, as the parameters move, it may jump or have a kink.

The loss and the model may switch by themselves. A switch of the loss that holds the action shows
in the risk once for each value that the action takes with a positive chance: for each outcome of
a discrete observation, as in the saw teeth of a coverage probability, and for each flat part of a
rule. Elsewhere a density smooths it away.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from blythdsl.analysis import Change, Switch, enclose
from blythdsl.decisions import Choice, Rule, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    Formula,
    add,
    evaluate_formula,
    evaluate_with_ties,
    exp,
    multiply,
    rebuilt,
    substitute,
    var,
    walk,
    where,
)
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Interval, Stretch
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats
from blythdsl.search import Edge
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.outcomes import outcome_grid
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.dominance.seeds import OUTCOME
from blythdsl_risks.rules import BayesRule, actions_at, choices_of

# An exponential tail has fallen to 1e-17 this many scales from its centre.
REACH = 40


class TooManyCases(Unverified):
    def __init__(self, most: int) -> None:
        super().__init__(
            f"more than {most:,} outcomes or actions each put a jump or a kink in the risk"
        )


def visible_switches(*formulas: Formula) -> list[Switch]:
    """Without the kinks that lie inside a step, such as that of `abs` in `abs(a - p) > 0.1`."""
    bare, waiting = set(), list(formulas)
    while waiting:
        node = waiting.pop()
        if node not in bare:
            bare.add(node)
            waiting += () if node.is_step else node.args
    found = (
        switch
        for node in walk(*formulas)
        for switch in Switch.of(node)
        if node in bare or switch.change is not Change.KINK
    )
    return list(dict.fromkeys(found))


def own_edges(context: Context, setting: Setting, rules: Sequence[Rule]) -> list[Edge]:
    """Those that need no list of outcomes."""
    formulas = [setting.loss]
    if isinstance(actions := setting.action.axis, Finite) and setting.action.size is None:
        formulas = [setting.loss_at([action]) for action in actions.points]
    written = [choices_of(context, setting, rule) for rule in rules]
    for component in setting.sampling:
        formulas.append(component.density)
        for x, domain in component.domains:
            formulas += domain.formulas
            # An atom that moves with the parameters carries the rule's switches with it.
            atoms = [p for p in domain.formulas if p.variables and isinstance(domain, Finite)]
            losses = (setting.incurred(choices) for choices in written if choices and atoms)
            formulas += [substitute(loss, {x: atom}) for loss in losses for atom in atoms]
    names = {each.value for each in setting.parameters}
    return [Edge(s) for s in visible_switches(*formulas) if s.gap.variables <= names]


def switches_with_actions(setting: Setting) -> list[Switch]:
    """Those of the loss that hold both a parameter and an action that cannot be listed."""
    actions = {each.value for each in setting.action.coordinates}
    listed = isinstance(setting.action.axis, Finite) and setting.action.size is None
    return [
        switch
        for switch in visible_switches(setting.loss)
        if switch.gap.variables & actions and switch.gap.variables - actions and not listed
    ]


def likely_ranges(setting: Setting, pilot: Points) -> list[_LikelyRange]:
    laws = dict.fromkeys(law for law in observations_in(setting).laws.values())
    return [_range_of(OUTCOME, law, pilot) for law in laws]


def outcome_edges(
    context: Context, setting: Setting, rule: Rule, sign: int, pilot: Points, most: int
) -> list[Edge]:
    """Those of `sign` times the rule's risk, from the outcomes likely at the pilot values."""
    mixed = switches_with_actions(setting)
    if not mixed:
        return []
    choices = choices_of(context, setting, rule)
    formulas: list[Formula] = []
    if choices is None:
        laws = dict(observations_in(setting).scalars)
    else:
        parts = [f for choice in choices for f in (*choice.action, choice.probability)]
        formulas, laws = observations_in(setting).in_statistics(parts)
        used = frozenset().union(*(formula.variables for formula in formulas))
        laws = {x: law for x, law in laws.items() if x.value in used}
    ranges = tuple(_range_of(x, law, pilot) for x, law in laws.items())
    width = len(setting.action.coordinates) + 1
    choices = tuple(
        Choice(tuple(formulas[i : i + width - 1]), formulas[i + width - 1])
        for i in range(0, len(formulas), width)
    )
    cases = _OutcomeEdges(context, setting, laws, dict(zip(laws, ranges, strict=True)), most)
    key = (Edge, setting, rule, sign, ranges, most)
    return context.cached(key, lambda: list(cases.edges(rule, choices, mixed, sign)))


@dataclass(frozen=True)
class _LikelyRange:
    """Where an observation is likely to lie. A discrete one has a list, or is `whole`."""

    low: float
    high: float
    whole: bool = False
    listed: tuple[Any, ...] = ()
    continuous: bool = False

    @property
    def count(self) -> float:
        return len(self.listed) + (self.high - self.low + 1 if self.whole else 0)

    def outcomes(self) -> Any:
        if any(isinstance(cell, str) for cell in self.listed):
            return np.array(self.listed, object)
        wholes = np.arange(self.low, self.high + 1) if self.whole else np.empty(0)
        return np.union1d(np.array(self.listed, float), wholes)


def _range_of(x: Formula, law: Measure, pilot: Points) -> _LikelyRange:
    lows, highs, listed, kinds = [], [], [], set()
    for component in law.components_over([x]):
        domain = component.domains[0][1]
        kinds.add(type(domain))
        if isinstance(domain, Finite):
            cells = (point.value for point in domain.points if point.is_constant)
            listed += [cell if isinstance(cell, str) else float(cell) for cell in cells]
            continue
        assert isinstance(domain, Stretch)
        low, high = numbers(domain.low, pilot).min(), numbers(domain.high, pilot).max()
        for mark in component.landmarks:
            location, reach = numbers(mark.location, pilot), REACH * numbers(mark.scale, pilot)
            low = max(low, np.floor(np.nanmin(location - reach)))
            high = min(high, np.ceil(np.nanmax(location + reach)))
        if isinstance(domain, Integers) and not np.isfinite(high - low):
            low, high = outcome_grid(x, [component], pilot, False).grid[[0, -1]]
        lows.append(float(low))
        highs.append(float(high))
    ends = min(lows, default=0.0), max(highs, default=0.0)
    return _LikelyRange(*ends, Integers in kinds, tuple(listed), Interval in kinds)


@dataclass(frozen=True)
class _OutcomeEdges:
    context: Context
    setting: Setting
    laws: Mapping[Formula, Measure]
    ranges: Mapping[Formula, _LikelyRange]
    most: int

    def edges(
        self, rule: Rule, choices: Sequence[Choice], mixed: Sequence[Switch], sign: int
    ) -> Iterator[Edge]:
        names = [each.value for each in self.setting.action.coordinates]
        discrete = not any(each.continuous for each in self.ranges.values())
        if discrete and math.prod(each.count for each in self.ranges.values()) <= self.most:
            outcomes = self._crossed(
                Points({x.value: r.outcomes() for x, r in self.ranges.items()})
            )
            for actions, chance in self._taken(rule, choices, outcomes):
                term = multiply(sign, chance, self.setting.loss, *map(self._chance, self.laws))
                cases = Points({**outcomes, **dict(zip(names, actions, strict=True))})
                yield from (Edge(switch, cases, term) for switch in mixed)
            return
        if isinstance(rule, BayesRule) and discrete:
            raise TooManyCases(self.most)
        tables = [[self._atoms(formula) for formula in choice.action] for choice in choices]
        for table in tables or [[self._bayes_atoms(rule)] * len(names)]:
            for switch in mixed:
                own = Points(
                    {n: a for n, a in zip(names, table, strict=True) if n in switch.gap.variables}
                )
                if all(map(len, own.values())):
                    yield Edge(switch, self._crossed(own))

    def _crossed(self, columns: Points) -> Points:
        if math.prod(map(len, columns.values())) > self.most:
            raise TooManyCases(self.most)
        grids = np.meshgrid(*columns.values(), indexing="ij")
        return Points({name: grid.ravel() for name, grid in zip(columns, grids, strict=True)})

    def _taken(
        self, rule: Rule, choices: Sequence[Choice], outcomes: Points
    ) -> Iterator[tuple[Sequence[Any], Formula]]:
        """For each choice, its action's coordinates at the outcomes, and its chance."""
        if not choices:
            at = observations_in(self.setting).sample_at(outcomes)
            yield list(actions_at(self.context, self.setting, rule, at).T), ONE
        for choice in choices:
            columns = (evaluate_with_ties(formula, outcomes) for formula in choice.action)
            yield [np.broadcast_to(c, outcomes.count) for c in columns], choice.probability

    def _chance(self, x: Formula) -> Formula:
        law = self.laws[x]
        if isinstance(law, Law) and (stable := law.stable_log_density(x)):
            return where(law.support.contains(x), exp(stable), 0)
        parts = law.components_over([x])
        return add(*(where(c.domains[0][1].contains(x), c.density, 0) for c in parts))

    def _atoms(self, formula: Formula) -> Floats:
        """Values that include each that the formula takes with a positive chance."""
        found: dict[Formula, Any] = {}
        with np.errstate(all="ignore"):
            for node in walk(formula):
                values = self._atoms_of(node, [found[arg] for arg in node.args])
                found[node] = values if values.dtype == object else np.unique(values)
        return np.asarray(found[formula])

    def _atoms_of(self, node: Formula, parts: list[Any]) -> Any:
        if node.is_constant:
            return np.array([node.value], object if isinstance(node.value, str) else float)
        if node.op == "var":
            if self.ranges[node].count > self.most:
                raise TooManyCases(self.most)
            return self.ranges[node].outcomes()
        if node.is_condition or node.op == "sign":
            return np.arange(-1.0 * (node.op == "sign"), 2.0)
        if node.op in ("if", "min", "max"):
            return np.concatenate(parts[node.op == "if" :])
        if node.op in ("floor", "ceil"):
            box = {x.value: (each.low, each.high) for x, each in self.ranges.items()}
            reach = enclose(node, box)
            return np.r_[self._wholes(float(reach.low), float(reach.high)), np.floor(parts[0])]
        zero = [0.0] * (node.op == "mul" and any((part == 0).any() for part in parts))
        if not all(map(len, parts)):
            return np.array(zero)
        if node.op in ("add", "mul"):
            combine = np.add if node.op == "add" else np.multiply
            return reduce(lambda a, b: np.unique(combine(*self._each_with_each([a, b]))), parts)
        grid = {str(index): cells for index, cells in enumerate(self._each_with_each(parts))}
        return np.asarray(evaluate_formula(rebuilt(node, tuple(map(var, grid))), grid), float)

    def _each_with_each(self, parts: Sequence[Any]) -> list[Any]:
        return list(
            self._crossed(Points({str(index): part for index, part in enumerate(parts)})).values()
        )

    def _wholes(self, low: float, high: float) -> Floats:
        if not high - low < self.most:
            raise TooManyCases(self.most)
        return np.arange(np.ceil(low), high + 1)

    def _bayes_atoms(self, rule: Rule) -> Floats:
        """A Bayes rule is flat only on whole numbers, the actions' ends or its prior's atoms."""
        assert isinstance(rule, BayesRule)
        axis = rule.setting.action.axis
        if isinstance(axis, Integers):
            low, high = axis.bounds()
            low = max(low, min(each.low for each in self.ranges.values())) if -low > 1e9 else low
            high = (
                min(high, max(each.high for each in self.ranges.values())) if high > 1e9 else high
            )
            return self._wholes(low, high)
        domains = [d for c in rule.prior.components for _, d in c.domains if isinstance(d, Finite)]
        cells = [p.value for d in (axis, *domains) for p in d.formulas if p.is_constant]
        columns = [column for column in rule.prior.atoms.values() if column.dtype != object]
        found = np.concatenate([[float(c) for c in cells if not isinstance(c, str)], *columns])
        return np.unique(found[np.isfinite(found)])
