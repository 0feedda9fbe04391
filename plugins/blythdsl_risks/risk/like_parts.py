"""The risk of a problem that separates into many parts of one observation each, as a few batches.

The rule is written, or is a Bayes rule with a closed form. Either is worked out once for a batch,
with variables for the numbers in which its parts differ.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from blythdsl.decisions import Model, Prior, Risks, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import Formula, substitute, var
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Variable
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.bayes.formulas import moment_rule
from blythdsl_risks.expectations.estimates import after, for_integrals, is_sharp, sum_of_rows
from blythdsl_risks.expectations.like_means import (
    OBSERVATION,
    Batch,
    LikeMeans,
    batches_of,
    in_common,
)
from blythdsl_risks.reductions.separation import parts_of, priors_of, rules_of
from blythdsl_risks.rules import BayesRule
from blythdsl_risks.tuned_rules import MANY_PARAMETERS, in_general
from blythdsl_risks.unsupported import Unsupported


def risks(context: Context, problem: Risks) -> Estimate:
    """Odd cases are left to each part's own problem, which has the care and the words for them."""
    if not (like := like_terms(context, problem)):
        raise Unsupported("the problem does not separate into many like parts")
    means, at = like
    with suppress(Unverified):
        if is_sharp(total := sum_of_rows(means.run(at))):
            return after(["separation"], total)
    raise Unsupported("the parts together do not give the risk's digits")


def like_terms(context: Context, problem: Risks) -> tuple[LikeMeans, Points] | None:
    """The terms of the loss incurred, and the values of their variables."""
    setting = problem.setting
    laws = observations_in(setting).single_laws
    if len(setting.parameters) != len(laws):
        return None
    rule, at = in_general(context, problem)
    if len(laws) <= MANY_PARAMETERS and rule is problem.rule:
        return None

    def batches(parts: Sequence[Setting], losses: Sequence[Formula]) -> list[Batch]:
        observations = (part.observations[0] for part in parts)
        return batches_of([(x, laws[x], f) for x, f in zip(observations, losses, strict=True)])

    def of_written(parts: list[Setting]) -> list[Batch] | None:
        constants = frozenset(at) - names_of(setting.parameters)
        rules = rules_of(context, setting, rule, parts, constants)
        pairs = zip(parts, rules or (), strict=False)
        losses = [part.incurred(own.formulas(context)) for part, own in pairs]
        return batches(parts, losses) if rules else None

    def of_bayes(parts: list[Setting], prior: Prior) -> list[Batch] | None:
        if not (priors := priors_of(context, setting, prior)):
            return None
        plain = context.cached((Batch, setting), lambda: batches(parts, [p.loss for p in parts]))
        try:
            return [b for each in plain for b in _solved(context, each, parts, priors)]
        except (NoAnswer, Unverified):
            return None

    def built() -> LikeMeans | None:
        parts = parts_of(context, setting)
        if not parts or (isinstance(rule, BayesRule) and rule.setting is not setting):
            return None
        found = of_bayes(parts, rule.prior) if isinstance(rule, BayesRule) else of_written(parts)
        return LikeMeans(for_integrals(context), found) if found else None

    means = context.cached((LikeMeans, setting, rule), built)
    return (means, at) if means else None


def _solved(
    context: Context, batch: Batch, parts: Sequence[Setting], priors: Sequence[Prior]
) -> Iterator[Batch]:
    """With the Bayes action in its loss. That is undefined at data where there is none."""
    members = [parts[j] for j in batch.members]
    t = _standing_for(batch, [part.parameters[0] for part in members])
    a = _standing_for(batch, [part.action.coordinates[0] for part in members])
    own = [priors[j].components[0] for j in batch.members]
    domains = {domain for part in own for _, domain in part.domains}
    axes = {part.model.parameters[0].axis for part in members}
    actions = members[0].action.axis
    # A comparison in the loss would hide an undefined action.
    is_plain = isinstance(actions, Interval) and is_smooth(batch.formula, a.variables)
    if len(domains) > 1 or len(axes) > 1 or not is_plain:
        raise Unsupported("the parts have no Bayes rule in common")
    model = Model("", (Variable(t.value, *axes),), {OBSERVATION.value: batch.law})
    setting = Setting(model, "", Variable(a.value, actions), batch.formula)
    densities = [substitute(part.density, {part.domains[0][0]: t}) for part in own]
    for density, rows, numbers in in_common(densities, "a number in the prior"):
        prior = Prior("", (Component(((t, own[0].domains[0][1]),), density),))
        rule = moment_rule(context, setting, prior)
        if not (rule and rule.posterior.is_closed):
            raise Unsupported("the Bayes rule has no closed form")
        some = batch.rows(rows)
        names = {name: column for name, column in some.names.items() if name != a.value}
        loss = setting.loss_at(rule.action)
        yield replace(some, formula=loss, names=names, numbers=some.numbers | numbers)


def _standing_for(batch: Batch, variables: Sequence[Formula]) -> Formula:
    """The batch's variable that is each member's own one of these."""
    names = [each.value for each in variables]
    for name, column in batch.names.items():
        if column.tolist() == names:
            return var(name)
    raise Unsupported("the parts use their variables in different ways")
