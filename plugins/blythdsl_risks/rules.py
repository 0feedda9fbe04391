"""Computed rules, and any rule as formulas in a setting's observations."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.decisions import BayesActions, Choice, Prior, Rule, Setting, WrittenRule
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import Formula, compare, label_of, substitute, where
from blythdsl.objects import (
    Block,
    NeedsNumbers,
    Picture,
    Points,
    Record,
    Signature,
    Value,
    symbol_of,
)
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.domains import Interval
from blythdsl.objects.functions import flattened, is_symbolic
from blythdsl.objects.numbers import EPSILON, Estimate, as_formula, as_items, is_list, wrong_kind
from blythdsl_risks.arguments import Batch, observation_batch, unknown_name
from blythdsl_risks.problems import BayesFormulas, PosteriorLosses
from blythdsl_risks.written_data import solved_at_data


@dataclass(frozen=True, eq=False)
class ComputedRule(Rule):
    """A rule that a query gave. It is called with its setting's observations."""

    name: str
    setting: Setting
    certificate: Record | None = dataclasses.field(default=None, kw_only=True)
    """Of a rule under a bound on risk: the fields that show it to be the best."""

    def field_names(self) -> Sequence[str]:
        return ("cutoffs", *(self.certificate.fields if self.certificate else ()))

    def field(self, context: Context, name: str) -> Any:
        if name == "cutoffs":
            return context.solve(Display(self)).answer.field(context, name)
        assert self.certificate
        return self.certificate.field(context, name)

    def no_field(self, name: str) -> ProgramError:
        absent = self.certificate and name in self.certificate.absent
        return (
            self.certificate.no_field(name)
            if self.certificate and absent
            else super().no_field(name)
        )

    def arguments(self, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        return Signature(self.name, tuple(self.setting.shape)).bind(args, named)

    def observed(self, given: Mapping[str, Any]) -> Batch:
        return observation_batch(self.setting, given)

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        given = self.arguments(args, named)
        if is_symbolic(tuple(given.values())):
            return self._traced(context, given)
        batch = self.observed(given)
        return self.decisions(context, batch.points, listed=batch.listed)

    def decisions(self, context: Context, at: Points, *, listed: bool) -> Any:
        """The actions at some observations, as the language shows them."""
        raise NotImplementedError

    def formulas(self, context: Context) -> tuple[Choice, ...]:
        """The rule in its observations, perhaps through `opaque` formulas."""
        raise NotImplementedError

    def _traced(self, context: Context, given: Mapping[str, Any]) -> Any:
        cells = [
            as_formula(item, f"`{name}`")
            for name, size in self.setting.shape.items()
            for item in (flattened(as_items(given[name], f"`{name}`")) if size else (given[name],))
            if size or not is_list(item)
        ]
        if len(cells) != len(self.setting.observations):
            raise NeedsNumbers
        try:
            (first, *others) = self.formulas(context)
        except Unverified:
            raise NeedsNumbers from None
        if others and not isinstance(self, BayesRule):
            raise NeedsNumbers
        action = first.action
        for choice in others:
            pairs = zip(choice.action, action, strict=True)
            action = tuple(
                where(compare("gt", choice.probability, 0), new, old) for new, old in pairs
            )
        replacements = dict(zip(self.setting.observations, cells, strict=True))
        action = tuple(substitute(formula, replacements) for formula in action)
        return action if self.setting.action.size else action[0]

    def exported(self, context: Context) -> Mapping[str, Any]:
        own = {"rule": self.name, "model": self.setting.model.name, "loss": self.setting.loss_name}
        return {**own, **(self.certificate.fields if self.certificate else {})}

    def summary(self, context: Context) -> Sequence[Block]:
        blocks = context.solve(Display(self)).answer.summary(context)
        return [*blocks, *(self.certificate.summary(context) if self.certificate else ())]

    def pictures(self, context: Context) -> Sequence[Picture]:
        return context.solve(Display(self)).answer.pictures(context)


@dataclass(frozen=True, eq=False)
class Display(Problem[Value]):
    """A value that shows and draws a rule. It is posed, since likely data take integrals."""

    area = "risks"
    rule: ComputedRule


@dataclass(frozen=True, eq=False)
class BayesRule(ComputedRule):
    """The rule that minimises the integral of loss times likelihood against the prior."""

    prior: Prior

    def decisions(self, context: Context, at: Points, *, listed: bool) -> Any:
        found = solved_at_data(context, BayesActions(self.setting, self.prior, at))
        return _shown(self.setting, found, listed=listed)

    def formulas(self, context: Context) -> tuple[Choice, ...]:
        return context.solve(BayesFormulas(self.setting, self.prior)).answer

    def field_names(self) -> Sequence[str]:
        return ("expected_loss", *super().field_names())

    def field(self, context: Context, name: str) -> Any:
        return _ExpectedLoss(self) if name == "expected_loss" else super().field(context, name)


@dataclass(frozen=True, eq=False)
class _ExpectedLoss(Value):
    rule: BayesRule

    @property
    def kind(self) -> str:
        return "function"

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        rule = self.rule
        batch = rule.observed(rule.arguments(args, named))
        problem = PosteriorLosses(rule.setting, rule.prior, batch.points)
        return batch.answer(solved_at_data(context, problem))


@dataclass(frozen=True, eq=False)
class ExplicitRule(ComputedRule):
    """A rule by formulas in its setting's observations; with several choices it randomises.

    A table of probabilities is an `opaque` formula, whose function must pickle. A call gives
    the action, or where the rule draws lots, a map from each action to its chance.
    """

    choices: tuple[Choice, ...]

    def formulas(self, context: Context) -> tuple[Choice, ...]:
        return self.choices

    def decisions(self, context: Context, at: Points, *, listed: bool) -> Any:
        def table(formulas: Sequence[Formula]) -> Any:
            columns = [at.evaluate(f) for f in formulas]
            cells = np.stack(columns, axis=1)
            return cells.astype(float if cells.dtype.kind in "fb" else object)

        actions = [table(choice.action) for choice in self.choices]
        chances = table([choice.probability for choice in self.choices])
        if (chances.max(axis=1) == 1).all():
            taken = np.array(actions)[chances.argmax(axis=1), np.arange(len(chances))]
            error = 0.0 if taken.dtype == object or len(actions) > 1 else 4 * EPSILON * abs(taken)
            return _shown(self.setting, Estimate(taken, error, "formula"), listed=listed)
        lots = tuple(
            {
                label_of(each[row, 0]): float(p)
                for each, p in zip(actions, chances[row], strict=True)
            }
            for row in range(len(chances))
        )
        return lots if listed else lots[0]


def _shown(setting: Setting, actions: Estimate, *, listed: bool) -> Any:
    """An array with a row of coordinates for each observation, as a value of the language."""
    if actions.value.dtype == object or not isinstance(setting.action.axis, Interval):
        rows = tuple(tuple(map(label_of, row)) for row in actions.value.tolist())
        cells = rows if setting.action.size else tuple(row[0] for row in rows)
        return cells if listed else cells[0]
    found = actions if setting.action.size else actions[:, 0]
    return found if listed else found[0]


def rule_of(setting: Setting, rule: Any) -> Rule:
    """A query's argument, checked to be a rule for the setting's observations."""
    if not isinstance(rule, Rule):
        raise wrong_kind("the rule", "a rule", rule)
    model = f"the model `{setting.model.name}`"
    if isinstance(rule, WrittenRule):
        for name in rule.parameters:
            if name in setting.model.future:
                raise ProgramError(
                    f"the rule `{rule.name}` needs `{name}`, which is a future observation in "
                    f"{model}",
                    hint="only a loss may name it",
                )
            if name not in setting.shape and name not in setting.model.bound:
                error = unknown_name(name, setting.shape, "observation", model)
                raise ProgramError(
                    f"the rule `{rule.name}` needs `{name}`, but {error.diagnostic.message}",
                    hint=f"{error.diagnostic.hint}; bind a constant with "
                    f"`fix({rule.name}, {name} = ...)`",
                )
    elif isinstance(rule, ComputedRule):
        if not rule.setting.shape.items() <= setting.shape.items():
            raise ProgramError(
                f"`{rule.name}` was made for the observations of `{rule.setting.model.name}`, "
                f"and {model} has others"
            )
        _check_size(setting, rule, rule.setting.action.size)
    return rule


def choices_of(context: Context, setting: Setting, rule: Rule) -> tuple[Choice, ...] | None:
    """A rule as formulas in the observations. A Bayes rule has none."""
    if isinstance(rule, ExplicitRule):
        return rule.choices
    if not isinstance(rule, WrittenRule):
        return None
    return context.cached((Choice, setting, rule), lambda: (_written(context, setting, rule),))


def traced_rule(context: Context, setting: Setting, rule: WrittenRule) -> Any:
    """Its value with the observations unknown. It may name what `fix` has bound, too."""
    known = {**setting.model.bound, **{x: symbol_of(x, size) for x, size in setting.shape.items()}}
    return context.call(rule, *(known[name] for name in rule.parameters))


def _written(context: Context, setting: Setting, rule: WrittenRule) -> Choice:
    value = traced_rule(context, setting, rule)
    items = as_items(value, "the action") if is_list(value) else (value,)
    _check_size(setting, rule, len(items) if is_list(value) else None)
    return Choice(tuple(as_formula(item, f"the action of `{rule.name}`") for item in items))


def _check_size(setting: Setting, rule: Rule, size: int | None) -> None:
    def described(size: int | None) -> str:
        return "one value" if size is None else f"a list of {size}"

    if size != setting.action.size:
        raise ProgramError(
            f"the rule `{rule.name}` gives {described(size)}, but the action of the loss "
            f"`{setting.loss_name}` is {described(setting.action.size)}"
        )


def actions_at(context: Context, setting: Setting, rule: Rule, at: Points) -> Any:
    """A row for each observation: the rule's action, or its actions and their probabilities."""
    if isinstance(rule, BayesRule):
        return np.asarray(context.solve(BayesActions(rule.setting, rule.prior, at)).answer.value)
    choices = choices_of(context, setting, rule) or ()
    formulas = [f for c in choices for f in (*c.action, *[c.probability] * (len(choices) > 1))]
    return np.column_stack([at.evaluate(f) for f in formulas])
