"""Integrated risks and Blyth's gap, with the observation as the outer variable.

For each observation the posterior integral of the rule's loss is set against the least one, so
the gap is a sum of regrets, none of them negative, and no digits cancel.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blythdsl.analysis import enclose, features_of
from blythdsl.decisions import Choice, IntegratedRisks, Prior, Risks, Rule, Setting, Weighting
from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, Opaque, Program, add, compare, exp, opaque, var, walk
from blythdsl.integration import Integral
from blythdsl.numerics import Wide
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Interval, Stretch
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.reflection import is_about_zero, is_reflected
from blythdsl_risks.bayes.actions import Incurred, incurred_by_actions, incurred_by_chances
from blythdsl_risks.bayes.formulas import closed_form
from blythdsl_risks.bayes.joint import joint_measures
from blythdsl_risks.bayes.posteriors import JointMeasure, Posteriors
from blythdsl_risks.bayes.prior_support import PriorSupport
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.scalar_rule import ScalarRule, scalar_loss
from blythdsl_risks.expectations.estimates import accurate_integrals
from blythdsl_risks.interpolated_rule.columns import RuleColumn, choices_along
from blythdsl_risks.problems import Gaps
from blythdsl_risks.reductions.futures import predictive_problem
from blythdsl_risks.risk import interpolated, quadrature
from blythdsl_risks.risk.interpolated import as_scalar_rule, sampler_for
from blythdsl_risks.rules import BayesRule, choices_of
from blythdsl_risks.unsupported import Unsupported, require_one_observation

LOSS, REGRET = 0, 1
_ROW = var("the weight's row")
# Each posterior is held tighter than the integral over them, which would else chase their noise.
_TOLERANCE, _INNER_TOLERANCE = 5e-10, 1e-10
# An error this small is below the rounding of any loss of ordinary size.
_NEGLIGIBLE = 1e-18
# Posteriors in one batch: a limit on memory.
_BLOCK = 2000
# So many observations with no action are tried again, for the reason.
_BLAMED = 20


@dataclass(eq=False)
class _Integrand:
    """For each observation and weight: the log of an envelope, and the loss, the regret and
    their errors as shares of it. Each pair is computed once, however often it is asked for."""

    form: ScalarLoss
    joint: JointMeasure
    x: Formula
    choices: tuple[Choice, ...]
    weights: Weighting
    with_regret: bool
    known: dict[tuple[Any, float], int] = field(default_factory=dict)
    """Each pair's column in `_table`."""
    infinite: dict[int, tuple[Status, str]] = field(default_factory=dict)
    undefined: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._decision = Program(self._columns(), ties=True)
        self._table = np.zeros((5, 0))
        self._last: tuple[Any, Any, Floats] | None = None

    def _columns(self) -> list[Formula]:
        """The action; or with a short list of options, the chance of each."""
        options, (first, *others) = self.form.options, self.choices
        if options is None:
            if others:
                raise Unsupported("a randomised rule over infinitely many actions")
            return [first.action[0]]
        if isinstance(self.form.shape.action.axis, Interval):
            # A loss that is linear in the action is that of a lottery between the ends.
            mean = add(*(choice.probability * choice.action[0] for choice in self.choices))
            return [(end - mean) / (end - other) for end, other in (options[::-1], options)]
        return [
            add(*(c.probability * compare("eq", c.action[0], option) for c in self.choices))
            for option in options
        ]

    def table(self, x: Any, row: Any) -> Floats:
        x, row = np.broadcast_arrays(x, row)
        # The envelope and each share ask in turn about the same nodes.
        if not (self._last and all(map(np.array_equal, (x, row), self._last))):
            self._last = x.copy(), row.copy(), self._looked_up(x, row)
        return self._last[2]

    def _looked_up(self, x: Any, row: Any) -> Floats:
        points, rows = x.ravel(), row.ravel().astype(int)
        start, known = len(self.known), self.known.copy()
        keys = zip(points.tolist(), rows.tolist(), strict=True)
        places = np.array([known.setdefault(key, len(known)) for key in keys], int)
        distinct, firsts = np.unique(places, return_index=True)
        new = firsts[distinct >= start]
        with np.errstate(all="ignore"):
            blocks = (new[at : at + _BLOCK] for at in range(0, len(new), _BLOCK))
            found = [self._computed(points[block], rows[block]) for block in blocks]
        self.known, self._table = known, np.hstack([self._table, *found])
        return self._table[:, places].reshape(5, *x.shape)

    def _computed(self, x: Any, rows: Any) -> Floats:
        trace = self._decision.run({self.x: x})
        columns, doubts = (
            np.array([np.broadcast_to(each, len(x)) for each in part], float)
            for part in (self._decision.values(trace), self._decision.errors(trace, {}))
        )
        values = Points({self.x.value: x, **self.weights.values.rows(rows)})
        posteriors = Posteriors(self.joint, values, self.form.a, _INNER_TOLERANCE)
        table = np.full((5, len(x)), np.nan)
        decided = np.isfinite(columns).all(axis=0)
        # Where the prior cannot give the observation, the rule need have no action.
        idle = np.flatnonzero(~decided)
        impossible = posteriors.taken(idle).run(ONE).values[0] == 0
        table[:, idle[impossible]] = np.array([[-np.inf, 0, 0, 0, 0]]).T
        self.undefined += x[idle[~impossible]].tolist()
        posteriors, columns = posteriors.taken(decided), columns[:, decided]
        doubts = np.nan_to_num(doubts[:, decided], posinf=0)
        if self.form.options is not None:
            found = incurred_by_chances(self.form, posteriors, columns, doubts)
        else:
            found = incurred_by_actions(
                self.form, posteriors, columns[0], doubts[0], regret=self.with_regret
            )
        table[:, decided] = self._shares(found, x[decided], rows[decided])
        return table

    def _shares(self, found: Incurred, x: Any, rows: Any) -> Floats:
        parts = np.array([found.loss, found.loss_error, found.regret, found.regret_error])
        envelope = found.size + abs(found.regret) + found.loss_error
        table = np.r_[
            [found.log_scale + np.log(envelope)], np.where(envelope > 0, parts / envelope, 0)
        ]
        table[:, np.isnan(envelope)] = np.nan
        for item in np.flatnonzero(np.isinf(found.loss)):
            status = Status.PLUS_INFINITY if found.loss[item] > 0 else Status.MINUS_INFINITY
            cause = next(filter(None, found.integrals.reasons[:, item]), "")
            reason = f"the posterior loss is infinite at {self.x} = {x[item]}, where {cause}"
            self.infinite.setdefault(int(rows[item]), (status, reason))
            table[:, item] = -np.inf, 0, 0, 0, 0
        return np.asarray(table)


@dataclass(frozen=True)
class _Column(Opaque):
    """One row of an integrand's table, as the function of an `opaque` formula."""

    integrand: _Integrand
    row: int
    name: str = "posterior_loss"

    def __call__(self, x: Any, row: Any) -> Any:
        return self.integrand.table(x, row)[self.row]


class _Share(_Column):
    def with_error(self, x: Any, row: Any) -> Any:
        return tuple(self.integrand.table(x, row)[self.row : self.row + 2])


@dataclass(frozen=True, eq=False)
class Integrated:
    """One rule against one prior, under each of several weights."""

    context: Context
    setting: Setting
    rule: Rule
    prior: Prior
    weights: Weighting

    def risks(self) -> Estimate:
        form = scalar_loss(self.context, self.setting)
        free = form.options is not None or form.curvature is not None
        infinite = np.zeros(len(self.weights), bool)
        reason = ""
        if not isinstance(self._formulas, ScalarRule):
            infinite, reason = self._probed()
        if self._support.has_isolated_atoms and not isinstance(self._formulas, ScalarRule):
            found = self._by_parameter()
        elif not infinite.all():
            found = self._totals(with_regret=free)
            unknown = found.status[LOSS] == Status.UNKNOWN
            if isinstance(self._formulas, ScalarRule) and found.status[LOSS].any():
                infinite, reason = self._probed()
            elif (unknown & ~infinite).any():
                second = self._by_parameter()
                found = found if (second.status == Status.UNKNOWN).any() else second
        else:
            found = Integrals.zeros(1, len(infinite))
        found = found.settled()
        found.status[LOSS, infinite], found.reasons[LOSS, infinite] = Status.PLUS_INFINITY, reason
        return self._estimate(found.settled(), LOSS, "integrated risk")

    def gaps(self) -> Estimate:
        return self._estimate(self._totals(with_regret=True), REGRET, "gap")

    @property
    def _formulas(self) -> tuple[Choice, ...] | ScalarRule:
        asked = self.context, self.setting, self.rule
        return choices_of(*asked) or as_scalar_rule(*asked)

    @property
    def _support(self) -> PriorSupport:
        key = self.setting, self.prior, self.weights
        return self.context.cached(
            (PriorSupport, *key), lambda: PriorSupport.of(self.context, *key)
        )

    def _probed(self) -> tuple[Any, str]:
        """The weights that give mass to parameter values of infinite risk, and its cause."""
        thetas = self._support.typical
        known = ~self._support.empty
        infinite = np.zeros(len(known), bool)
        if not known.any():
            return infinite, ""
        name = self.setting.parameters[0].value
        method = interpolated if isinstance(self.rule, BayesRule) else quadrature
        try:
            found = method.risks(
                self.context, Risks(self.setting, self.rule, Points({name: thetas[known].ravel()}))
            )
        except Unverified:
            return infinite, ""
        # One point may have no mass; two places in the body of the prior stand for a stretch.
        infinite[known] = (found.value == np.inf).reshape(known.sum(), -1).sum(axis=1) >= 2
        return infinite, f"the risk is infinite where the prior has mass: {found.reason}"

    def _totals(self, *, with_regret: bool) -> Integrals:
        key = (Integrals, self.setting, self.rule, self.prior, self.weights, with_regret)
        return self.context.cached(key, lambda: self._over_joints(with_regret))

    def _over_joints(self, with_regret: bool) -> Integrals:
        total = Integrals.zeros(2, len(self.weights))
        setting, prior = self.setting, self.prior
        if self.weights.formula is ONE:
            setting, prior = predictive_problem(self.context, setting, prior)
        for joint in joint_measures(self.context, setting, prior, self.weights.formula):
            total += self._over(scalar_loss(self.context, setting), joint, with_regret)
        return total

    def _over(self, form: ScalarLoss, joint: JointMeasure, with_regret: bool) -> Integrals:
        (x,), domain = self.setting.observations, joint.domain
        if domain is None:
            raise Unsupported("counted observations that are not whole numbers")
        rule = self._as_written(joint)
        folded = is_about_zero(domain) and self._is_even(joint, rule)
        choices = self._interpolated(rule, joint, folded) if isinstance(rule, ScalarRule) else rule
        integrand = _Integrand(form, joint, x, choices, self.weights, with_regret)
        formulas = [f for choice in choices for f in (*choice.action, choice.probability)]
        found = features_of(ONE, formulas, x)
        cuts = [*found.breaks, *found.poles, *found.centres]
        # The quadrature looks for the jumps of any factor, so those with no closed form go along.
        markers = [compare("lt", switch, 0) for switch in found.switches]
        shares = [opaque(_Share(integrand, row), x, _ROW) for row in (1, 3)]
        weight = exp(opaque(_Column(integrand, 0), x, _ROW))
        if folded:
            weight, cuts = 2 * compare("gt", x, 0) * weight, [abs(cut) for cut in cuts]
        integral = Integral.over(
            x, domain, weight, [*shares, *markers], cuts=cuts, context=self.context
        )
        places = None
        if isinstance(domain, Stretch):
            edges = [
                n.value.jumps if isinstance(n.value, RuleColumn) else n.value.edges
                for n in walk(*formulas)
                if n.op == "opaque" and n.value.edges is not None and n.args[0] is x
            ]
            places = self._support.cuts(np.concatenate([np.zeros(0), *edges]), domain)
            places[folded & (places < 0)] = np.nan
        total = integral.run({_ROW.value: np.arange(len(self.weights))}, _TOLERANCE, places)
        total = total.factor(LOSS, REGRET)
        for row, (status, reason) in integrand.infinite.items():
            total.status[:, row], total.reasons[:, row] = status, reason
        bayes, failed = self._formulas, integrand.undefined
        if (
            (total.status[LOSS] == Status.UNKNOWN).any()
            and isinstance(bayes, ScalarRule)
            and failed
        ):
            # The rule's own failure is the better message.
            bayes.found(Points({x.value: np.array(sorted(failed, key=abs)[:_BLAMED])}))
        return total.settled()

    def _as_written(self, joint: JointMeasure) -> tuple[Choice, ...] | ScalarRule:
        """With a posterior mean, or a choice among a few actions, in closed form if it has one."""
        bayes, rule = self._formulas, self.rule
        if isinstance(bayes, ScalarRule) and isinstance(rule, BayesRule):
            is_plain = _is_a_mean(bayes) or bayes.form.shape.few_actions is not None
            # The formula would also give actions at data that the rule's own model cannot.
            same = [each.domain for each in bayes.joints] == [joint.domain]
            if is_plain and same and (action := closed_form(self.context, rule)):
                return (Choice(action),)
        return bayes

    def _is_even(self, joint: JointMeasure, rule: tuple[Choice, ...] | ScalarRule) -> bool:
        """Whether half of the observations will do. Only a unique Bayes action is surely odd."""
        if not isinstance(rule, ScalarRule):
            return is_reflected(self.setting, joint.components, rule)
        own = [part for each in rule.joints for part in each.components]
        return (
            _is_a_mean(rule)
            and is_reflected(rule.setting, own)
            and is_reflected(self.setting, joint.components)
        )

    def _interpolated(
        self, bayes: ScalarRule, joint: JointMeasure, folded: bool
    ) -> tuple[Choice, ...]:
        (x,) = self.setting.observations
        domain, whole = joint.domain, isinstance(joint.domain, Integers)
        sampler = sampler_for(bayes, counting=not isinstance(domain, Interval), whole=whole)
        edges = np.zeros(0)
        if isinstance(domain, Interval) and isinstance(self.rule, BayesRule):
            is_own = len(self.rule.setting.parameters) == 1
            key = (
                PriorSupport,
                *((bayes.setting, self.rule.prior) if is_own else (self.setting, self.prior)),
            )
            own = self.context.cached(
                key, lambda: PriorSupport.of(self.context, *key[1:], Weighting())
            )
            edges = self._support.cells(domain, own)
            edges = edges[edges >= 0] if folded else edges
        return choices_along(
            self.rule.name,
            sampler,
            x,
            sampler.pieces(edges) if len(edges) > 1 else None,
            sparing=True,
        )

    def _by_parameter(self) -> Integrals:
        """With the parameter outermost, so that a written rule's formula decides its poles."""
        choices, setting = self._formulas, self.setting
        assert not isinstance(choices, ScalarRule)
        joint = Component.product([self.prior.parts(self.weights.formula), setting.sampling])
        return Integral(joint, [setting.incurred(choices)], context=self.context).run(
            self.weights.values, _TOLERANCE
        )

    def _estimate(self, found: Integrals, factor: int, what: str) -> Estimate:
        subject = f"the {what} of `{self.rule.name}`"
        # A regret is known no better than the posterior losses of which it is the difference.
        floor = _INNER_TOLERANCE * found.sizes[LOSS] * (factor == REGRET)
        # Gains and losses may cancel within each posterior, as they do where two actions tie.
        low, high = enclose(self.setting.loss, loss_shape(self.setting).box).ends
        cancelled = _INNER_TOLERANCE * min(-low, high) if np.isfinite(high - low) else 0.0
        negligible = max(_NEGLIGIBLE, cancelled)
        estimate = accurate_integrals(found.factor(factor), lambda _: subject, negligible, floor)
        if isinstance(self._formulas, ScalarRule) and factor == LOSS:
            # The rule is not computed at observations whose chance underflows.
            estimate = estimate.widened(Wide.of(sys.float_info.min * (found.sizes[LOSS] == 0)))
        searched = factor == REGRET or isinstance(self._formulas, ScalarRule)
        form = scalar_loss(self.context, self.setting)
        return estimate.resting_on(form.evidence) if searched else estimate


def _is_a_mean(bayes: ScalarRule) -> bool:
    return bayes.form.options is None and bayes.form.curvature is not None


def _integrated(context: Context, problem: IntegratedRisks | Gaps) -> Integrated:
    require_one_observation(problem.setting)
    return Integrated(context, problem.setting, problem.rule, problem.prior, problem.weights)


def integrated_risks(context: Context, problem: IntegratedRisks) -> Estimate:
    return _integrated(context, problem).risks()


def gaps(context: Context, problem: Gaps) -> Estimate:
    return _integrated(context, problem).gaps()
