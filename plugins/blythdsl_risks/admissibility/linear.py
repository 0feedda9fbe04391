"""Rules a T + b for the mean of the statistic T of an exponential family, under squared error."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import Judgement
from blythdsl.formula import Formula, const, exp
from blythdsl.objects import Product
from blythdsl.objects.domains import Integers
from blythdsl_risks.admissibility.asymptotes import End, asymptote_of
from blythdsl_risks.admissibility.case import (
    Case,
    Unsettled,
    admissible,
    clear_sign,
    inadmissible,
)
from blythdsl_risks.admissibility.exponential import ExponentialFamily, conjugate_action, for_target
from blythdsl_risks.rules import BayesRule

# A rounded end of the mean's range is moved outwards by this share, far more than its rounding.
_OUTWARDS = 1e-11

Line = tuple[Fraction, Fraction]
Bound = Fraction | float


@dataclass(frozen=True)
class LinearRule:
    family: ExponentialFamily
    a: Fraction
    b: Fraction
    statistic_text: str

    def text(self, line: Line) -> str:
        a, b = line
        first = "" if a == 0 else "T" if a == 1 else f"{const(a)} T"
        if not first or not b:
            return first or str(const(b))
        return f"{first} {'+' if b > 0 else '-'} {const(abs(b))}"

    def opening(self) -> str:
        return (
            f"The model is an exponential family in T = {self.statistic_text}, the loss is a "
            f"squared error for the mean of T, and the rule is {self.text((self.a, self.b))}."
        )

    @cached_property
    def means(self) -> tuple[Bound, Bound]:
        """The ends of the range of the mean, moved outwards if they are not exact."""
        low, high = sorted(_limit(self.family.mean, end) for end in self.family.ends)
        return _widened(low, -1), _widened(high, 1)


def _limit(formula: Formula, end: End) -> Bound:
    tail = asymptote_of(formula, end)
    if tail.against() > 0:
        return math.copysign(math.inf, tail.coefficient)
    limit = tail.coefficient * (tail.against() == 0)
    return limit if isinstance(limit, float) and limit else Fraction(limit)


def _widened(bound: Bound, side: int) -> Bound:
    if isinstance(bound, Fraction) or math.isinf(bound):
        return bound
    return Fraction(bound + side * _OUTWARDS * abs(bound))


def _linear_rule(case: Case) -> LinearRule | None:
    return case.context.cached((LinearRule, case.setting, case.rule), lambda: _recognised(case))


def _recognised(case: Case) -> LinearRule | None:
    family = for_target(case.context, case.setting) if case.is_solid else None
    if family is None:
        return None
    action = None
    if isinstance(case.rule, BayesRule) and case.rule.setting.model is case.setting.model:
        action = _conjugate(case, case.rule)
    elif case.action and enclose(case.action[0], family.box).is_regular:
        action = case.action[0]
    line = action and family.data_line(action)
    if not (action and line):
        return None
    statistic = Algebra(family.box).simplified(family.statistic)
    text = str(family.statistic if len(statistic.variables) > 1 else statistic)
    return LinearRule(family, *line, text)


def _conjugate(case: Case, rule: BayesRule) -> Formula | None:
    action = conjugate_action(case.context, rule)
    family = for_target(case.context, rule.setting)
    line = action and family and family.data_line(action)
    if not (line and family):
        return None
    own = LinearRule(family, *line, "")
    low, high = own.means
    if not (action and low <= own.a * low + own.b and own.a * high + own.b <= high):
        return None
    case.require_legal([action])
    return action


def karlin(case: Case) -> Judgement | None:
    """(T + centre) / (1 + pull) is admissible if the integral of 1 / g diverges at both ends.

    Here g = exp(centre eta - pull psi). Let u be g times the difference in bias between a rule at
    least as good and this one. The Cramér-Rao bound gives 2 u' / (1 + pull) + u^2 / g <= 0. So
    where u is not 0, 1 / u rises at least as fast as a multiple of the integral of 1 / g.
    Divergence at both ends leaves only u = 0, and completeness makes the two rules the same.
    """
    rule = _linear_rule(case)
    if rule is None or rule.a <= 0:
        return None
    family = rule.family
    pull, centre = 1 / rule.a - 1, rule.b / rule.a
    log_prior = centre * family.natural - pull * family.cumulant
    algebra = Algebra(family.box)
    inverse = exp(algebra.simplified(-log_prior))
    clear_sign(pull)
    clear_sign(centre, case.size)
    tails = [asymptote_of(inverse * family.pace, end) for end in family.ends]
    for tail in tails:
        if not tail.diverges:
            raise Unsettled(f"Karlin's integral is finite as {tail.end}, so his test is silent.")
    return admissible(
        "Karlin (1958)",
        rule.opening(),
        f"It is generalized Bayes for the prior g = exp({const(centre)} eta - {const(pull)} psi), "
        "where eta is the natural parameter and psi the cumulant function.",
        *(f"As {t.end}, |eta'| / g {t}: its integral diverges." for t in tails),
    )


def _variance_function(family: ExponentialFamily) -> tuple[Fraction, Fraction, Fraction] | None:
    """The variance as v0 + v1 mean + v2 mean^2."""
    line = family.line(family.slope(family.variance) / family.slope(family.mean), family.mean)
    if line is None:
        return None
    v2, v1 = line[0] / 2, line[1]
    v0 = Algebra(family.box).ratio(family.variance - v2 * family.mean**2 - v1 * family.mean)
    return None if v0 is None else (v0, v1, v2)


def _rivals(rule: LinearRule, v2: Fraction) -> Iterator[Line]:
    a, b = rule.a, rule.b
    ends = [end for end in rule.means if isinstance(end, Fraction)]
    best = 1 / (1 + max(v2, Fraction(0)))
    if a >= 1:
        yield Fraction(1), Fraction(0)
    if a < 0:
        yield Fraction(0), b / (1 - a)
    for end in ends:
        yield best, end * (1 - best)
        yield a, end * (1 - a)
        if best < 1:
            yield best, end * (1 - best) + (b - end * (1 - a)) * (1 - a) / (1 - best)


def _least(quadratic: tuple[Fraction, ...], low: Bound, high: Bound) -> Bound:
    c0, c1, c2 = quadratic
    values: list[Bound] = []
    for place in (low, high, *([-c1 / (2 * c2)] if c2 else [])):
        if isinstance(place, float):
            leading = c2 or c1 * (1 if place > 0 else -1)
            values.append(math.copysign(math.inf, leading) if leading else c0)
        elif low <= place <= high:
            values.append(c0 + c1 * place + c2 * place**2)
    return min(values)


def linear_dominance(case: Case) -> Judgement | None:
    """The risk of a T + b is a^2 Var(T) + ((a - 1) mean + b)^2."""
    rule = _linear_rule(case)
    if rule is None:
        return None
    variance = _variance_function(rule.family)
    v0, v1, v2 = variance or (Fraction(0),) * 3

    def risk(a: Fraction, b: Fraction) -> tuple[Fraction, ...]:
        return a * a * v0 + b * b, a * a * v1 + 2 * (a - 1) * b, a * a * v2 + (a - 1) ** 2

    for rival in _rivals(rule, v2):
        # With no formula for the variance, a rival must do no worse in either term.
        fair = variance is not None or abs(rival[0]) <= abs(rule.a)
        gain = tuple(p - q for p, q in zip(risk(rule.a, rule.b), risk(*rival), strict=True))
        if fair and any(gain) and _least(gain, *rule.means) >= 0:
            clear_sign(abs(rival[0] - rule.a) + abs(rival[1] - rule.b), case.size)
            terms = zip(gain[::-1], (" m^2", " m", ""), strict=True)
            excess = " + ".join(f"{const(c)}{m}" for c, m in terms if c).replace("+ -", "- ")
            return inadmissible(
                "dominance by a linear rule",
                rule.opening(),
                f"Where T has mean m, its mean squared error exceeds that of {rule.text(rival)} "
                f"by {'' if variance else 'at least '}{excess}.",
                f"That is never negative for m from {const(rule.means[0])} to "
                f"{const(rule.means[1])}, and not always zero.",
            )
    return None


def constant_at_an_end(case: Case) -> Judgement | None:
    """A constant equal to the extreme value of a count, which the mean approaches."""
    rule = _linear_rule(case)
    if rule is None or rule.a != 0 or rule.b not in rule.means:
        return None
    domains = [pair for part in case.setting.sampling for pair in part.domains]
    if not all(isinstance(domain, Integers) for _, domain in domains):
        return None
    statistic = rule.family.statistic
    slopes = Algebra().terms(statistic, statistic.variables)
    if any(term.op not in ("var", "const") for term in slopes):
        return None
    if float(rule.b) not in enclose(statistic, Product(domains).box()).ends:
        return None
    return admissible(
        "stepwise Bayes",
        rule.opening(),
        "That is an extreme value of the count T, and the mean comes arbitrarily near it.",
        "A rule as good must agree with it at that value of T, then at the next, and so on: "
        "the first disagreement outweighs all later ones as the mean tends to the end.",
    )
