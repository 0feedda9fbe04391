"""Recognising a one-parameter exponential family, and a rule that is linear in its statistic."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from blythdsl.analysis import Algebra, Box, derivative, enclose
from blythdsl.decisions import Setting
from blythdsl.formula import ZERO, Formula, add, log, multiply
from blythdsl.integration import log_of_positive
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl_risks.admissibility.asymptotes import End, asymptote_of
from blythdsl_risks.admissibility.case import is_positive_everywhere
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth, loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.rules import BayesRule


@dataclass(frozen=True)
class ExponentialFamily:
    """The density is exp(natural * statistic - cumulant) times a function of the data alone."""

    theta: Formula
    domain: Interval
    statistic: Formula
    natural: Formula
    cumulant: Formula
    box: Box

    def slope(self, formula: Formula) -> Formula:
        return Algebra(self.box).simplified(derivative(formula, self.theta) or ZERO)

    @cached_property
    def pace(self) -> Formula:
        """The derivative of the natural parameter."""
        return self.slope(self.natural)

    @cached_property
    def mean(self) -> Formula:
        return Algebra(self.box).simplified(self.slope(self.cumulant) / self.pace)

    @cached_property
    def variance(self) -> Formula:
        return Algebra(self.box).simplified(self.slope(self.mean) / self.pace)

    @property
    def ends(self) -> tuple[End, End]:
        return End(self.theta, self.domain.low, -1), End(self.theta, self.domain.high, 1)

    def line(self, formula: Formula, base: Formula) -> tuple[Fraction, Fraction] | None:
        """The numbers with formula = a * base + b, for two formulas in the parameter."""
        algebra = Algebra(self.box)
        a = algebra.ratio(self.slope(formula), self.slope(base))
        b = None if a is None else algebra.ratio(formula - a * base)
        return None if a is None or b is None else (a, b)

    def rescaled(self, a: Fraction, b: Fraction) -> ExponentialFamily:
        """The same family, with the statistic a * statistic + b."""
        natural = self.natural / a
        statistic = a * self.statistic + b
        cumulant = self.cumulant + b * natural
        return ExponentialFamily(self.theta, self.domain, statistic, natural, cumulant, self.box)

    def data_line(self, action: Formula) -> tuple[Fraction, Fraction] | None:
        """The numbers with action = a * statistic + b."""
        algebra = Algebra(self.box)
        rule, statistic = dict(algebra.expand(action)), dict(algebra.expand(self.statistic))
        offsets = rule.pop((), Fraction(0)), statistic.pop((), Fraction(0))
        a = Algebra.proportion(rule, statistic)
        return None if a is None else (a, offsets[0] - a * offsets[1])

    @cached_property
    def is_full(self) -> bool:
        """Whether the parameter runs over all values for which the density has a finite total."""
        return all(
            any(asymptote_of(f, end).against() > 0 for f in (self.natural, self.cumulant))
            for end in self.ends
        )


def family_of(context: Context, setting: Setting) -> ExponentialFamily | None:
    return context.cached((ExponentialFamily, setting.model), lambda: _recognised(setting))


def _recognised(setting: Setting) -> ExponentialFamily | None:
    domain = setting.model.parameters[0].axis
    if len(setting.parameters) > 1 or not isinstance(domain, Interval):
        return None
    factors = observations_in(setting).factors
    box = setting.parameter_box
    if any(len(f.components) > 1 for f in factors) or not is_positive_everywhere(setting, box):
        return None
    (theta,), parts = setting.parameters, [factor.components[0] for factor in factors]
    box = {**box, **Product(pair for part in parts for pair in part.domains).inner_box()}
    algebra = Algebra(box)
    log_density = add(*(log_of_positive(part.density) for part in parts))
    terms = algebra.collect(log_density, names_of(setting.observations))
    cumulant = -algebra.formula(terms.pop((), {}))
    moving = {m: Algebra.total([c, {(): -c.get((), Fraction(0))}]) for m, c in terms.items()}
    if any(theta.value in algebra.factor(monomial).variables for monomial in terms):
        return None
    moving = {monomial: c for monomial, c in moving.items() if c}
    natural = next(iter(moving.values()), {})
    shares = [Algebra.proportion(c, natural) for c in moving.values()]
    if not natural or None in shares:
        return None
    statistic = add(
        *(multiply(s or 0, algebra.factor(m)) for m, s in zip(moving, shares, strict=True))
    )
    family = ExponentialFamily(theta, domain, statistic, algebra.formula(natural), cumulant, box)
    smooth = is_smooth(family.natural + cumulant, theta.variables)
    monotone = enclose(family.pace, box).is_positive or enclose(-family.pace, box).is_positive
    return family if smooth and monotone else None


def for_target(context: Context, setting: Setting) -> ExponentialFamily | None:
    """The family with the statistic whose mean a squared error aims at, if there is one."""
    squares = loss_shape(setting).squared_error
    family = family_of(context, setting) if squares and len(squares.targets) == 1 else None
    line = family and squares and family.line(squares.targets[0], family.mean)
    return family.rescaled(*line) if family and line and line[0] else None


def conjugate_action(context: Context, rule: BayesRule) -> Formula | None:
    """(T + c) / (1 + k), if the prior is exp(c * natural - k * cumulant) in the natural parameter.

    That is the posterior mean wherever it lies among the statistic's means (Diaconis and
    Ylvisaker), and the one action of finite posterior loss on their edge. The caller checks that.
    """
    family, squares = for_target(context, rule.setting), loss_shape(rule.setting).squared_error
    prior = rule.prior
    if not (family and squares) or len(prior.components) != 1 or len(prior.masses):
        return None
    ((_, domain),) = prior.components[0].domains
    if not isinstance(domain, Interval) or domain.bounds() != family.domain.bounds():
        return None
    density = prior.components[0].density * squares.weights[0]
    if not (
        is_smooth(density, family.theta.variables) and enclose(density, family.box).is_positive
    ):
        return None
    score = family.slope(log_of_positive(density) - log(family.pace**2) / 2) / family.pace
    line = family.line(score, family.mean)
    if line is None or line[0] >= 1 or not family.is_full:
        return None
    return (family.statistic + line[1]) / (1 - line[0])
