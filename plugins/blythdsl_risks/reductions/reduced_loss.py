"""A rule's loss as a function of as few coordinates as symmetry and sufficiency allow.

Each line of the model is offered to these steps in turn: a spherical frame, its family's sufficient
statistics, order statistics, a normal mean apart from the ranks, counts given their total, and a
normal vector's innovations. Conditions on single
observations are then counted, and coordinates that occur only in a sum are pooled. Every step is
exact algebra, so the risk is the expectation of what remains, under the laws of what remains.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial

from blythdsl.decisions import Choice, Setting
from blythdsl.formula import (
    Formula,
    add,
    plain_powers,
    substitute,
    var,
)
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.analysis.bumps import marked_loss, with_outer_marks
from blythdsl_risks.analysis.equivariance import shift_of
from blythdsl_risks.analysis.factors import Factor, is_normal
from blythdsl_risks.analysis.invariants import (
    names_of,
    with_statistic,
)
from blythdsl_risks.analysis.observations import Block, observations_in
from blythdsl_risks.analysis.recodings import whitened
from blythdsl_risks.analysis.sufficiency import subsamples, with_all_unknown
from blythdsl_risks.expectations.estimates import after, for_integrals
from blythdsl_risks.expectations.independence import Expectations
from blythdsl_risks.expectations.indicators import counted
from blythdsl_risks.reductions.frames import Frame, frames_of, loss_by_distance, shrinkage_of
from blythdsl_risks.reductions.order_statistics import RANKS, by_ranks
from blythdsl_risks.reductions.pooling import pooled
from blythdsl_risks.reductions.quadratic_forms import Transform, transform_of
from blythdsl_risks.reductions.totals import TOTAL, given_total

_HALF = Fraction(1, 2)
# A limit on effort, in components of a joint law.
_MOST_MIXED = 16


@dataclass
class ReducedLoss:
    """The risk is the expectation of `integrand`. `derived` defines variables in the parameters."""

    context: Context | None
    integrand: Formula
    factors: list[Factor] = field(default_factory=list)
    derived: dict[str, Formula] = field(default_factory=dict)
    frames: list[Frame] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @cached_property
    def used(self) -> list[Factor]:
        return [f for f in self.factors if names_of(f.coordinates) & self.integrand.variables]

    @cached_property
    def dimension(self) -> int:
        return sum(len(factor.coordinates) for factor in self.used)

    @property
    def definitions(self) -> dict[Formula, Formula]:
        return {var(name): formula for name, formula in self.derived.items()}

    @cached_property
    def joint(self) -> list[Component]:
        """The law of what it uses; nothing, for a product of too many mixtures."""
        if math.prod(len(factor.components) for factor in self.used) > _MOST_MIXED:
            return []
        return [
            part.substituted(self.definitions)
            for part in Component.product([f.components for f in self.used])
        ]

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.factors, self.context)

    @cached_property
    def laplace_transform(self) -> Transform | None:
        """One integral for all, where normal data divide by a quadratic form."""
        laws = {f.coordinates[0]: f.law for f in self.factors if f.law and is_normal(f.law)}
        normal = len(laws) == len(self.factors)
        return transform_of(self.context, self.integrand, laws) if normal else None

    def mean(self, at: Points) -> Estimate:
        values = Points(at)
        for name, formula in self.derived.items():
            values[name] = at.evaluate(formula)
        return after(self.steps, self.expectations.of(self.integrand, values))

    def enter(self, step: str, integrand: Formula, factors: Sequence[Factor]) -> bool:
        """Take a step, which leaves this integrand and brings these factors."""
        self.integrand = integrand
        self.factors += factors
        self.steps.append(step)
        return True

    def enter_frame(self, frame: Frame, integrand: Formula) -> bool:
        self.frames.append(frame)
        if not frame.shell.distance.is_constant:
            self.derived[frame.shell.distance.value] = frame.distance
        step = "sufficiency" if frame.block.sample_of else "spherical symmetry"
        return self.enter(step, *frame.factors(integrand))


def reduced_loss(context: Context, setting: Setting, choice: Choice) -> ReducedLoss:
    key = ReducedLoss, setting, choice
    return context.cached(key, lambda: _reduced(for_integrals(context), setting, choice))


def _reduced(context: Context | None, setting: Setting, choice: Choice) -> ReducedLoss:
    blocks = observations_in(setting).blocks
    for block in blocks:
        if result := _shrinkage(context, setting, choice, block):
            return reduced_over(result, [other for other in blocks if other is not block])
    loss = plain_powers(marked_loss(setting, choice), defined=True)
    result = reduced_over(ReducedLoss(context, loss), blocks)
    result.integrand = with_outer_marks(result.integrand, result.factors)
    return result


def reduced_over(result: ReducedLoss, blocks: Sequence[Block]) -> ReducedLoss:
    for block in blocks:
        _enter(result, block)
    for step, name in ((partial(counted, result.context), "counts"), (pooled, "sums")):
        if found := step(result.integrand, result.factors):
            result.integrand, result.factors = found
            result.steps.append(name)
    return result


def _enter(result: ReducedLoss, block: Block) -> None:
    """Reduce the block as a whole, or else each part of it that the integrand treats as one."""
    steps = _by_frame, _by_sufficiency, _by_ranks, _by_mean_apart, _by_total, _by_innovations
    if any(step(result, block) for step in steps):
        return
    groups = subsamples(result.integrand, block.coordinates) if block.sample_of else []
    if not groups or len(groups[0]) == len(block.coordinates):
        result.factors.extend(block.factors)
        return
    for group in groups:
        _enter(result, block.part(group))


def _by_frame(result: ReducedLoss, block: Block) -> bool:
    names = names_of(block.coordinates)
    if not names <= result.integrand.variables:
        return False
    for frame in frames_of(block, [result.integrand]):
        found = frame.rewritten([result.integrand])
        if found and names.isdisjoint(found[0].variables):
            return result.enter_frame(frame, found[0])
        radial = found and frame.centre and frame.shell.radius.value in found[0].variables
        averaged = frame.averaged_over_spheres(found[0]) if found and radial else None
        if averaged:
            return result.enter_frame(frame, averaged)
    return False


def _by_sufficiency(result: ReducedLoss, block: Block) -> bool:
    law, sample = block.sample_of, block.coordinates
    if law is None:
        return False
    for statistics in filter(None, (block.sufficient, with_all_unknown(block.name, law, sample))):
        if found := statistics.rewritten([result.integrand]):
            return result.enter("sufficiency", found[0], statistics.factors)
    return False


def _by_mean_apart(result: ReducedLoss, block: Block) -> bool:
    """A normal sample's mean is independent of its range, as of all that a shift leaves alone."""
    if not (block.sample_of and block.normals):
        return False
    sample, frame = block.coordinates, Frame(block, None)
    rest = with_statistic(result.integrand, sample, add(*sample) / len(sample), frame.average)
    found = rest and by_ranks(rest, block)
    if not found or shift_of(found[0], {x.value: Fraction(1) for x in found[1].coordinates}) != 0:
        return False
    return result.enter(RANKS, found[0], [found[1], frame.average_factor])


def _by_total(result: ReducedLoss, block: Block) -> bool:
    found = given_total(result.integrand, block)
    return found is not None and result.enter(TOTAL, *found)


def _by_innovations(result: ReducedLoss, block: Block) -> bool:
    """Correlations that depend on the parameters make no statistic, but serve a risk as well."""
    found = whitened(block.name, block.measure, block.coordinates)
    if found is None:
        return False
    ((name, law),) = found.laws.items()
    factors = Block(name.value, law, tuple(found.formulas)).factors
    return result.enter("whitening", found.rewritten([result.integrand])[0], factors)


def _by_ranks(result: ReducedLoss, block: Block) -> bool:
    found = by_ranks(result.integrand, block)
    return found is not None and result.enter(RANKS, found[0], [found[1]])


def _shrinkage(
    context: Context | None, setting: Setting, choice: Choice, block: Block
) -> ReducedLoss | None:
    rule = shrinkage_of(choice.action, block)
    if rule is None or not choice.probability.is_constant:
        return None
    distance = var("norm(error)")
    loss = loss_by_distance(setting, block.means, distance)
    if loss is None:
        return None
    frame = rule.frame
    squared = frame.shell.squared_error(rule.gain)
    if frame.centre is None:
        squared += len(choice.action) * (frame.average + rule.level - frame.mean_level) ** 2
    loss = substitute(loss, {distance**2: squared, distance: squared**_HALF})
    if frame.shell.dimension == 1 and not frame.shell.is_linear(loss):
        return None
    result = ReducedLoss(context, choice.probability * loss)
    result.enter_frame(frame, result.integrand)
    return result
