"""A rule in its setting, with the facts that several theorems share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from blythdsl.analysis import Algebra, Box, enclose
from blythdsl.decisions import Choice, Judgement, Prior, Risks, Rule, Setting
from blythdsl.formula import ONE, Formula, add, var, walk
from blythdsl.integration import log_of_positive, summands
from blythdsl.objects import Evidence, Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Stretch
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.action_domain import check_choices
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.analysis.invariants import by_statistic, names_of
from blythdsl_risks.analysis.losses import (
    LossShape,
    SquaredError,
    loss_shape,
)
from blythdsl_risks.analysis.observations import Block, observations_in, sampling_parts
from blythdsl_risks.bayes.formulas import closed_form
from blythdsl_risks.rules import BayesRule, ExplicitRule, choices_of

# What rounded constants can leave of a margin that should be 0: a few thousand roundings.
_ROUNDING = 1e-12


class Unsettled(Exception):
    """A theorem is about this kind of problem, but a hypothesis fails or could not be decided."""


def admissible(theorem: str, *lines: str, evidence: Evidence = Evidence.PROVED) -> Judgement:
    return Judgement("admissible", theorem, "\n".join(lines), evidence)


def inadmissible(theorem: str, *lines: str, evidence: Evidence = Evidence.PROVED) -> Judgement:
    return Judgement("inadmissible", theorem, "\n".join(lines), evidence)


def clear_sign(value: Fraction, size: float = 1.0) -> int:
    """The sign of a margin. A tiny one may be rounding in the rule, model, loss or prior."""
    if 0 < abs(value) < _ROUNDING * size:
        raise Unsettled(
            "The rule is within rounding error of a borderline. If the program has numbers such "
            "as `sqrt(2)`, write it in fractions."
        )
    return (value > 0) - (value < 0)


def is_positive_everywhere(setting: Setting, box: Box) -> bool:
    """Whether, for parameters in the box, the densities are positive on one fixed support."""
    names = names_of(setting.parameters)
    for part in sampling_parts(setting):
        logs = log_of_positive(part.density)
        if any(domain.variables & names for _, domain in part.domains):
            return False
        if any(domain.variables for _, domain in part.domains):
            # Counts with a fixed total: off their simplex the factorials have no value.
            logs = add(*(term for term in summands(logs, names) if term.variables & names))
        elif not all(isinstance(domain, Stretch) for _, domain in part.domains):
            return False
        if not enclose(logs, {**box, **Product(part.domains).inner_box()}).is_regular:
            return False
    return True


@dataclass(frozen=True)
class NormalMeans:
    """The parameters are the means of `vector`, which is normal with a known common variance."""

    vector: tuple[Formula, ...]
    variance: Fraction
    block: Block


@dataclass(frozen=True)
class Case:
    context: Context
    setting: Setting
    rule: Rule

    @cached_property
    def box(self) -> Box:
        return self.setting.parameter_box

    @cached_property
    def closed_ends(self) -> list[tuple[Formula, Formula, Box]]:
        """Each parameter that may sit on an end, the end, and a thin box that reaches it."""
        axes = self.setting.parameter_axes
        whole = Product(axes).exact_box()
        found: list[tuple[Formula, Formula, Box]] = []
        for theta, axis in axes:
            if isinstance(axis, Interval):
                pairs = zip(whole[theta.value], self.box[theta.value], strict=True)
                for end, (outer, inner) in zip(axis.formulas, pairs, strict=True):
                    if outer != inner:
                        thin = min(outer, inner), max(outer, inner)
                        found.append((theta, end, {**whole, theta.value: thin}))
        return found

    @cached_property
    def continuous(self) -> frozenset[str]:
        """The observations that have no atoms."""
        supports = observations_in(self.setting).supports
        atoms = {x.value for x, domain in supports if not isinstance(domain, Interval)}
        return frozenset(x.value for x, _ in supports) - atoms

    def require_legal(self, action: Sequence[Formula]) -> None:
        """A Bayes rule's closed form may lie on an end that the actions leave out."""
        choices = (Choice(tuple(action)),)
        check_choices(self.context, self.setting, self.rule.name, choices)

    def risk_at(self, action: Sequence[Formula], at: Points) -> Estimate:
        """At one point, from a computation on which a theorem may rest."""
        rule = ExplicitRule("a rival", self.setting, (Choice(tuple(action)),))
        found = self.context.solve(Risks(self.setting, rule, at)).answer[0]
        if not found.evidence.supports_a_theorem:
            raise Unsettled(f"A risk that the argument needs was only {found.evidence}.")
        return found

    @cached_property
    def loss(self) -> LossShape:
        return loss_shape(self.setting)

    @property
    def squares(self) -> SquaredError | None:
        return self.loss.squared_error

    @cached_property
    def weighs_alike(self) -> bool:
        """Whether the loss is a squared error whose weights are in fixed ratios.

        Such ratios do not matter: a step that helps under one set of them helps under another,
        once each of its coordinates is shortened in proportion.
        """
        first, *others = dict.fromkeys(self.squares.weights if self.squares else [ONE])
        return bool(self.squares) and all(Algebra(self.box).ratio(w, first) for w in others)

    @cached_property
    def has_fixed_support(self) -> bool:
        return is_positive_everywhere(self.setting, self.box)

    @cached_property
    def is_solid(self) -> bool:
        """Whether each parameter runs over an interval with an interior."""
        axes = [each.axis for each in self.setting.model.parameters]
        return all(isinstance(a, Interval) and a.bounds()[0] < a.bounds()[1] for a in axes)

    @cached_property
    def prior(self) -> Prior | None:
        """The prior for which the rule is Bayes, under this very model and loss."""
        if not isinstance(self.rule, BayesRule):
            return None
        own, here = self.rule.setting, self.setting
        same = own.model is here.model and own.loss is here.loss and own.action == here.action
        return self.rule.prior if same else None

    @cached_property
    def action(self) -> tuple[Formula, ...] | None:
        """The rule's closed form, if it has one and does not randomise."""
        if isinstance(self.rule, BayesRule):
            action = closed_form(self.context, self.rule)
        else:
            choices = choices_of(self.context, self.setting, self.rule) or ()
            plain = len(choices) == 1 and choices[0].probability is ONE
            action = choices[0].action if plain else None
        return None if not action or any(n.op == "opaque" for n in walk(*action)) else action

    @cached_property
    def size(self) -> float:
        """The largest rounded number of the problem, whose error a rule's offset may inherit."""
        densities = (part.density for part in sampling_parts(self.setting))
        nodes = walk(self.setting.loss, *(self.action or ()), *densities)
        rounded = [abs(node.value) for node in nodes if isinstance(node.value, float)]
        return max([1.0, *filter(math.isfinite, rounded)])

    @cached_property
    def normal_means(self) -> NormalMeans | None:
        """The problem of normal means under squared error; a sample counts as its mean."""
        block, *others = observations_in(self.setting).blocks
        squares, parameters = self.squares, self.setting.parameters
        if others or not (block.normals and squares and self.weighs_alike and self.is_solid):
            return None
        variances = {Algebra().ratio(variance_of(law)) for law in block.normals}
        variance = variances.pop()
        if variances or variance is None or squares.targets != parameters:
            return None
        if block.means == parameters:
            return NormalMeans(block.coordinates, variance, block)
        if len(parameters) == 1 and set(block.means) == set(parameters):
            mean = var(f"mean({block.name})")
            return NormalMeans((mean,), variance / len(block.means), block)
        return None

    @cached_property
    def action_on_means(self) -> tuple[Formula, ...] | None:
        """The rule as a formula in the vector of `normal_means`."""
        means = self.normal_means
        if means is None or self.action is None or means.vector == means.block.coordinates:
            return self.action if means else None
        sample = means.block.coordinates
        average = add(*sample) / len(sample)
        found = by_statistic(self.action[0], sample, average, means.vector[0].value)
        return (found,) if found else None
