"""The risk of a Bayes rule of one observation, through an interpolant of the rule.

Each action costs a posterior, so the rule is interpolated once over the likely observations and
shared by all parameter values. Past them it is continued by its measured growth, with an error to
match. While that error matters to a risk, the interpolant is widened and the risk is taken again.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import Choice, Risks, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.integration import Integral
from blythdsl.numerics import Wide
from blythdsl.objects import Evidence, Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Stretch
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.losses import grows_like_a_power, loss_shape
from blythdsl_risks.analysis.minimisers import minimisers_of
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.bayes.formulas import closed_form
from blythdsl_risks.bayes.joint import moves
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.bayes.scalar_rule import ScalarRule, scalar_rule
from blythdsl_risks.bayes.windows import Windows, sampling_nodes
from blythdsl_risks.chebyshev import TABULATED
from blythdsl_risks.expectations.estimates import LOOSEST, TOLERANCE
from blythdsl_risks.interpolated_rule.columns import choices_along
from blythdsl_risks.interpolated_rule.rule_tail import RuleTail
from blythdsl_risks.interpolated_rule.sampler import RuleSampler, sampler_of
from blythdsl_risks.problems import BayesFormulas
from blythdsl_risks.reductions.nuisance import one_parameter_problem
from blythdsl_risks.risk.quadrature import in_blocks, negligible, verified_risks
from blythdsl_risks.rules import BayesRule
from blythdsl_risks.unsupported import Unsupported, require_one_observation

# The relative error that is aimed at: half of the ninth digit.
_GOAL = 5e-10
# Each reach, and the relative error that calls for it. The last two are for tails like a power.
_REACHES = ((1, _GOAL), (2, _GOAL), (3, _GOAL), (14, LOOSEST), (26, LOOSEST))
# A rule with few actions may err only in a remote window, which its tail's rungs step over. At
# this reach a normal law's chances underflow.
_TO_UNDERFLOW = 2
# From a chance of 1e-6 to 1e-12, an exponential tail goes as far again, and a power far more.
_POWER_LIKE = 2
# A prior whose centre spans more cells than this is nearly flat on each.
_MOST_HALVED = 3


def risks(context: Context, problem: Risks) -> Estimate:
    setting, rule = problem.setting, problem.rule
    bayes = as_scalar_rule(context, setting, rule)
    return in_blocks(_InterpolatedRisk(context, setting, rule.name, bayes).risks, problem.at)


def as_scalar_rule(context: Context, setting: Setting, rule: Rule) -> ScalarRule:
    require_one_observation(setting)
    if not isinstance(rule, BayesRule):
        raise Unsupported("the rule is not a Bayes rule")
    if rule.setting.observations != setting.observations:
        raise Unsupported("the Bayes rule was made for other observations")
    if len(rule.setting.parameters) > 1 and closed_form(context, rule):
        raise Unsupported("the rule has a closed form")
    return scalar_rule(context, *one_parameter_problem(context, rule.setting, rule.prior))


def sampler_for(bayes: ScalarRule, *, counting: bool, whole: bool) -> RuleSampler:
    joint = None if counting and len(bayes.joints) == 2 else bayes.joints[-1]
    return sampler_of(bayes, joint, whole=whole)


@dataclass(frozen=True)
class _InterpolatedRisk:
    """The risk of a Bayes rule, whose interpolant is widened until the rest does not matter."""

    context: Context
    setting: Setting
    name: str
    bayes: ScalarRule

    def risks(self, at: Points) -> Estimate:
        first = 0 if self.bayes.form.options is None else _TO_UNDERFLOW
        found = self._attempt(at, first)
        loose = np.flatnonzero(self.bayes.form.whole & (_slack(found) > LOOSEST))
        if len(loose) and any(joint.may_nearly_tie for joint in self.bayes.joints):
            # No wider interpolant would settle a tie.
            self._blame_rule(at.rows(loose[:1]))
        for reach, allowed in _REACHES[first:]:
            slack = _slack(found)
            is_wanted = slack > allowed
            if allowed == LOOSEST:
                errors = np.log(found.errors[0]) + found.log_scale
                is_wanted &= (slack == np.inf) | (errors > np.log(negligible(self.setting, at)))
            rows = np.flatnonzero(is_wanted)
            if not len(rows):
                break
            wider = self._attempt(at.rows(rows), reach)
            better = _slack(wider) < slack[rows]
            found.put(rows[better], wider.of(better))
            is_stuck = not (_slack(wider) < slack[rows] / 2).any()
            if is_stuck and not (0.01 < slack.max() < np.inf or self._may_switch(at.rows(rows))):
                break
        unknown = np.flatnonzero(found.status[0] == Status.UNKNOWN)
        if len(unknown):
            self._blame_rule(at.rows(unknown[:1]))
            try:
                self._blame_rule(at.rows(unknown[[len(unknown) // 2, -1]]))
            except NoAnswer as failure:
                # These may be remote rungs of a search, which can go on without them.
                raise Unverified(failure.diagnostic.message, hint=failure.diagnostic.hint) from None
        estimate = verified_risks(found, self.setting, self.name, at)
        if not all(isinstance(law.domains[0][1], Finite) for law in self.setting.sampling):
            # The rule is not computed at observations whose chance underflows, and may err there.
            estimate = estimate.widened(Wide.of(sys.float_info.min * (found.sizes[0] == 0)))
        if not estimate.reason:
            method = f"{estimate.method} of an interpolated rule"
            return replace(estimate, method=method, evidence=self._evidence(estimate))
        how = "numerical evidence: the growth of the computed rule was measured"
        return replace(estimate, reason=f"{estimate.reason} ({how})", evidence=Evidence.SEARCHED)

    def _may_switch(self, at: Points) -> bool:
        """Whether the rule may change its action among remote observations that still tell."""
        return self.bayes.form.options is not None and any(
            self._may_tell(sampling_nodes(self.context, law, at), end, end > 0)
            for law in self.setting.sampling
            for end, written in zip((-np.inf, np.inf), law.domains[0][1].formulas, strict=False)
            if written.value == end
        )

    def _evidence(self, estimate: Estimate) -> Evidence:
        """On endless observations, the rule's tail is measured and not derived."""
        listed = all(isinstance(law.domains[0][1], Finite) for law in self.setting.sampling)
        counted = all(
            isinstance(support := law.domains[0][1], Integers)
            and enclose(support.high, self.setting.parameter_box).ends[1] <= TABULATED
            for law in self.setting.sampling
        )
        tail = Evidence.COMPUTED if listed or counted else Evidence.SEARCHED
        return min(estimate.evidence, self.bayes.form.evidence, tail)

    def _attempt(self, at: Points, reach: int) -> Integrals:
        parts = [self._along(law, at, reach) for law in self.setting.sampling]
        return reduce(add, parts)

    def _along(self, law: Component, at: Points, reach: int) -> Integrals:
        ((x, support),) = law.domains
        whole = isinstance(support, Integers)
        sampler = sampler_for(
            self.bayes, counting=whole or isinstance(support, Finite), whole=whole
        )
        if not isinstance(support, Stretch):
            return self._run(law, choices_along(self.name, sampler, x), at)
        edges, tails = self._layout(sampler, law, support, at, reach)
        if len(edges) < 2:
            return self._run(law, choices_along(self.name, sampler, x), at)
        for each in tails:
            sampler.expect(each.rungs)
        pieces = sampler.pieces(edges)
        doubtful = any(g and g.doubt for each in tails for g in each.growths)
        first, *others = (
            self._run(law, choices_along(self.name, sampler, x, pieces, tails, lean), at)
            for lean in ((0, -1, 1) if doubtful else (0,))
        )
        for other in others:
            differs = other.status != first.status
            first.status[differs] = Status.UNKNOWN
            first.reasons[differs] = "the growth of the computed rule did not settle on a power"
        for each in tails:
            if (each.thorough or first.status.any()) and each.stops_short:
                first.status[0] = Status.UNKNOWN
                first.reasons[0] = "the rule could not be computed past the scales of its formulas"
        return first.settled()

    def _layout(
        self, sampler: RuleSampler, law: Component, support: Stretch, at: Points, reach: int
    ) -> tuple[Floats, tuple[RuleTail, ...]]:
        (theta,) = self.setting.parameters
        ends = (numbers(support.low, at).min(), numbers(support.high, at).max())
        nodes = sampling_nodes(self.context, law, at)
        windows = Windows.of(nodes, support)
        if self.bayes.form.options is not None:
            sampler.require_digits(windows)
        if sampler.whole:
            windows = replace(windows, spread=np.maximum(windows.spread, 4))
            edges = windows.cells((ends[0], ends[1] + 1), (False, False), reach)
        else:
            fixed = [not moves(Finite((end,)), theta) for end in (support.low, support.high)]
            edges = windows.cells(ends, (fixed[0], fixed[1]), reach)
            if (values := at[theta.value][~nodes.empty]).dtype != object:
                edges = _halved(edges, windows.middle[sampler.is_central(values)])
        if len(edges) < 2:
            return edges, ()
        edges = sampler.affordable(edges, windows)
        sides = zip(
            (edges[0], edges[-1] - sampler.whole), ends, np.diff(edges)[[0, -1]], strict=True
        )
        return edges, tuple(
            RuleTail(sampler, edge, end, stride, self._may_tell(nodes, end, end > edge))
            for edge, end, stride in sides
            if edge != end and (np.isinf(end) or not sampler.whole)
        )

    def _may_tell(self, nodes: QuadratureNodes, end: float, upward: bool) -> bool:
        """Whether remote observations may tell on a risk. They cannot if their chances fall
        exponentially and the loss grows like a power."""
        loss = self.setting.loss
        if np.isfinite(end) or not grows_like_a_power(loss, loss.variables):
            return True
        levels = np.array([0.5, 1e-6, 1e-12]) * (-1 if upward else 1)
        near, far = abs(np.diff(nodes.quantiles(levels)[~nodes.empty])).T
        return bool((far > _POWER_LIKE * (near + 1e-300)).any())

    def _run(self, law: Component, choices: Sequence[Choice], at: Points) -> Integrals:
        return Integral(law, [self.setting.incurred(choices)], context=self.context).run(
            at, TOLERANCE
        )

    def _blame_rule(self, at: Points) -> None:
        """Raise the rule's own failure, if it has no action at some likely observation."""
        remote = 10.0 ** -np.arange(2, 14)
        levels = np.r_[0.5, np.linspace(0.05, 0.95, 10), remote, -remote]
        for law in self.setting.sampling:
            nodes = sampling_nodes(self.context, law, at)
            self.bayes.found(
                Points({law.domains[0][0].value: nodes.quantiles(levels)[~nodes.empty].ravel()})
            )


def _halved(edges: Floats, places: Floats) -> Floats:
    """With the cells that hold these places cut in two. A rule bends most where the prior does,
    and finding that out from a fit would cost a second batch of posteriors."""
    after = np.unique(np.searchsorted(edges, places, "right"))
    after = after[(after > 0) & (after < len(edges)) & (len(after) <= _MOST_HALVED)]
    return np.union1d(edges, (edges[after - 1] + edges[after]) / 2)


def _slack(found: Integrals) -> Floats:
    """The relative errors; infinite where there is no verdict."""
    with np.errstate(all="ignore"):
        slack = np.nan_to_num(np.minimum(found.errors[0] / found.sizes[0], 1e300))
    return np.where(found.status[0] == Status.UNKNOWN, np.inf, slack)


def exact_choices(context: Context, problem: BayesFormulas) -> tuple[Choice, ...]:
    """A Bayes rule as `opaque` formulas that solve for each action that they are asked for."""
    setting, prior = problem.setting, problem.prior
    if len(setting.parameters) > 1 and not minimisers_of(loss_shape(setting)):
        setting, prior = one_parameter_problem(context, setting, prior)
    require_one_observation(setting)
    sampler = sampler_for(scalar_rule(context, setting, prior), counting=True, whole=False)
    return context.cached(
        (BayesFormulas, setting, prior),
        lambda: choices_along(f"bayes({prior.name})", sampler, setting.observations[0]),
    )
