"""The check that a rule takes its actions in the loss's domain, but for chance zero."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from blythdsl.analysis import Algebra, Box, coefficients, enclose, enclosures
from blythdsl.decisions import Choice, Prior, Rule, Setting
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    const,
    is_whole,
    multiply,
    substitute,
    var,
    walk,
    where,
)
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Domain, Finite, Integers, Interval, Simplex
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.factors import without_ends
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.rules import BayesRule, ComputedRule, choices_of, rule_of
from blythdsl_risks.tuned_rules import TunedRule, tuned_rule

if TYPE_CHECKING:
    from blythdsl_risks.illegal_actions import Claim

# An action that is computed in floats may pass an end by this share of it.
_ROUNDING = 1e-12
_MOST_VALUES = 256


def legal_rule(
    context: Context, setting: Setting, rule: Any, over: Points | Prior | None = None
) -> Rule:
    """As `rule_of`, and with legal actions: at some parameter values, under a prior, or always."""
    found, axis = rule_of(setting, rule), setting.action.axis
    if not isinstance(found, ComputedRule):
        tuned = tuned_rule(context, setting, found)
        if not (tuned and _is_legal_as_tuned(context, setting, tuned)):
            written = choices_of(context, setting, found) or ()
            check_choices(context, setting, found.name, written, over)
    elif not (
        axis in (REAL, found.setting.action.axis) or axis.includes(found.setting.action.axis)
    ):
        check_choices(context, setting, found.name, found.formulas(context), over)
    if setting.action.tie and not (
        isinstance(found, ComputedRule) and found.setting.action.tie == setting.action.tie
    ):
        choices = (
            found.formulas(context)
            if isinstance(found, ComputedRule)
            else choices_of(context, setting, found)
        )
        for choice in choices or ():
            _check_tie(setting, found.name, choice, over)
    if isinstance(found, BayesRule) and len(found.setting.parameters) > 1:
        _require_actions(context, setting, found, over)
    return found


def _check_tie(setting: Setting, name: str, choice: Choice, over: Points | Prior | None) -> None:
    """That probabilities total 1, or that the ends of an interval are in order."""
    from blythdsl_risks.illegal_actions import Claim

    supports = observations_in(setting).supports
    rests = {
        x: d.points[0]
        for x, d in supports
        if isinstance(d, Finite) and d.variables and len(d.points) == 1
    }
    is_simplex, box = (
        isinstance(setting.action.tie, Simplex),
        _hull(setting.parameter_axes, supports),
    )
    gap = add(*choice.action) - 1 if is_simplex else choice.action[1] - choice.action[0]
    gap = Algebra(box).simplified(substitute(gap, rests))
    if is_simplex and Algebra(box).ratio(add(*choice.action)) == 1:
        return
    illegal = compare("gt", abs(gap), _ROUNDING) if is_simplex else compare("lt", gap, 0)
    illegal = apply("and", choice.probability, illegal)
    if not enclose(illegal, box).is_zero:
        claim = Claim(setting, name, choice.action[0], illegal, is_whole=True)
        if not claim.is_proved:
            _check(claim, over)


def _require_actions(
    context: Context, setting: Setting, rule: BayesRule, over: Points | Prior | None
) -> None:
    """A missing action makes a smooth loss undefined, but a comparison would hide it."""
    from blythdsl_risks.bayes.formulas import doubtful_action
    from blythdsl_risks.illegal_actions import Claim

    hides = not is_smooth(setting.loss, names_of(setting.action.coordinates))
    action = doubtful_action(context, rule) if hides else None
    if action is None:
        return
    try:
        _check(Claim(setting, rule.name, action, apply("missing", action)), over)
    except Unverified:
        return
    except ProgramError:
        raise NoAnswer(
            f"`{rule.name}` has no action at some data that have a positive chance",
            hint="the posterior is improper there, or its tails are too heavy for its loss",
        ) from None


def check_choices(
    context: Context,
    setting: Setting,
    name: str,
    choices: tuple[Choice, ...],
    over: Points | Prior | None = None,
) -> None:
    key = _claims, setting, name, choices
    with np.errstate(all="ignore"):
        claims = context.cached(key, lambda: _claims(setting, name, choices))
    for claim in claims:
        _check(claim, over)


def _check(claim: Claim, over: Points | Prior | None) -> None:
    if over is None:
        over = Prior("", (Component(tuple(claim.setting.parameter_axes), ONE),))
    at, parts = (over.atoms, over.components) if isinstance(over, Prior) else (over, ())
    with np.errstate(all="ignore"):
        if at:
            claim.check_at(at)
        for part in parts:
            claim.check_under(part)


def _is_legal_as_tuned(context: Context, setting: Setting, tuned: TunedRule) -> bool:
    """Bounds over a wide range of the constants serve many steps of a search."""

    def is_legal(box: Box) -> bool:
        key = _is_legal_as_tuned, setting, tuned.general, *box.items()
        return context.cached(key, lambda: not _doubtful(setting, tuned.general.choices, box))

    return any(map(is_legal, tuned.boxes))


def _claims(setting: Setting, name: str, choices: Sequence[Choice]) -> list[Claim]:
    """One for each coordinate of each choice that is not proved legal for all parameters."""
    doubtful = _doubtful(setting, choices, {})
    if not doubtful:
        return []
    from blythdsl_risks.illegal_actions import Claim

    claims = (Claim(setting, name, *pair) for pair in doubtful)
    return [claim for claim in claims if not claim.is_proved]


def _doubtful(
    setting: Setting, choices: Sequence[Choice], constants: Box
) -> list[tuple[Formula, Formula]]:
    """The actions that bounds do not show to be legal, each with where it is illegal."""
    axis, supports = setting.action.axis, observations_in(setting).ranges
    counts = frozenset(x.value for x, d in supports if not isinstance(d, Interval))
    discrete = counts.union(constants)
    pairs = [(c.probability, action) for c in choices for action in dict.fromkeys(c.action)]
    gaps = list(_partial_operations([action for _, action in pairs], discrete))
    if axis == REAL and not gaps:
        return []
    box = {**_hull(setting.parameter_axes, supports), **constants}
    if axis == REAL:
        bounds = enclosures(gaps, box)
        gaps = [gap for gap in gaps if not bounds[gap].is_finite]
        pairs = [pair for pair in pairs if gaps and not set(gaps).isdisjoint(walk(pair[1]))]
    counted = {domain: domain.is_whole for domain in {d for _, d in supports}}
    whole = counts - {x.value for x, domain in supports if not counted[domain]}
    doubtful = [(a, apply("and", p, _outside(a, axis, discrete, whole))) for p, a in pairs]
    bounds = enclosures([illegal for _, illegal in doubtful], box)
    return [
        (action, illegal)
        for action, illegal in doubtful
        if not (bounds[illegal].is_zero or _is_a_legal_share(action, axis, box))
        and not _is_a_legal_spread(action, axis, box, discrete)
    ]


def _is_a_legal_share(action: Formula, axis: Domain, box: Box) -> bool:
    """Bounds cannot see that a part over the whole is at most 1, but can by their difference."""
    factors = action.args if action.op == "mul" else ()
    above = multiply(*(f for f in factors if not f.is_reciprocal))
    below = multiply(*(f.args[0] for f in factors if f.is_reciprocal))
    if not (isinstance(axis, Interval) and below.variables and enclose(below, box).is_positive):
        return False
    for end, closed, side in ((axis.low, axis.low_closed, -1), (axis.high, axis.high_closed, 1)):
        room = ONE if abs(end.value) == math.inf else side * (end * below - above)
        room = Algebra(box).simplified(room)
        if not (enclose(room, box).is_positive or (closed and enclose(room, box).ends[0] >= 0)):
            return False
    return enclose(above, box).is_regular


def _is_a_legal_spread(action: Formula, axis: Domain, box: Box, discrete: frozenset[str]) -> bool:
    """Nor can they see that a mean lies between the extremes: strictly, for continuous data."""
    if not (isinstance(axis, Interval) and axis.high.value == math.inf):
        return False
    extreme = var("an extreme")
    for node in walk(action):
        if node.op not in ("min", "max") or any(arg.op != "var" for arg in node.args):
            continue
        line = coefficients(substitute(action, {node: extreme}), extreme, 1)
        if not line or len(line) < 2 or (node.variables & discrete and not axis.low_closed):
            continue
        room = line[0] + line[1] * add(*node.args) / len(node.args) - axis.low
        room = Algebra(box).simplified(room)
        outward = enclose(line[1] if node.op == "max" else -line[1], box).is_positive
        if outward and enclose(room, box).ends[0] >= 0 and enclose(action, box).is_regular:
            return True
    return False


def _hull(
    axes: Sequence[tuple[Formula, Domain]], supports: Sequence[tuple[Formula, Domain]]
) -> Box:
    """A coordinate that has several domains, as in a mixture, is left unbounded."""
    own, outer = dict(supports), Product(axes).exact_box()
    mixed = {x for x, domain in supports if own[x] != domain}
    ranges = {
        domain: Product([*(axes if domain.variables else ()), without_ends(x, domain)])
        .exact_box()
        .get(x.value, (-math.inf, math.inf))
        for domain, x in {domain: x for x, domain in own.items()}.items()
    }
    return outer | {x.value: ranges[domain] for x, domain in own.items() if x not in mixed}


def _partial_operations(actions: Sequence[Formula], discrete: frozenset[str]) -> Iterator[Formula]:
    """Those that may have no value. A smooth divisor in continuous data is 0 with chance zero."""
    for node in walk(*actions):
        if node.value != node.value or node.op in ("log", "log1p"):
            yield node
        elif node.op == "pow":
            base, power = node.args
            if (
                not power.is_constant
                or power.value % 1
                or (power.value < 0 and (base.variables & discrete or _rests(base)))
            ):
                yield node


def _rests(action: Formula) -> bool:
    """Whether it may keep one value over a stretch of the data."""
    return action.is_constant or any(
        node.is_step or node.op in ("min", "max", "if", "abs") for node in walk(action)
    )


def _outside(
    action: Formula, axis: Domain, discrete: frozenset[str], whole: frozenset[str] = frozenset()
) -> Formula:
    """The condition that the action is illegal."""
    if action.op == "if":
        test, *branches = action.args
        return where(test, *(_outside(each, axis, discrete, whole) for each in branches))
    if action.is_constant and isinstance(action.value, str) and not isinstance(axis, Finite):
        return ZERO if axis == REAL else ONE
    values = _values(action)
    if values and all(value.value == value.value and _holds(axis, value) for value in values):
        return ZERO
    if isinstance(axis, Integers) and is_whole(action, whole):
        return apply("not", Interval(axis.low, axis.high, True, True).contains(action))
    if not isinstance(axis, Interval):
        return apply("not", axis.contains(action))
    # A smooth rule of continuous data reaches an open end with chance zero, or by rounding.
    rests = bool(action.variables & discrete) or _rests(action)
    tests = [apply("missing", action)]
    for end, closed, side in ((axis.low, axis.low_closed, -1), (axis.high, axis.high_closed, 1)):
        if abs(end.value) < math.inf:
            strict, op = rests and not closed, "l" if side < 0 else "g"
            limit = end if strict else end + side * _ROUNDING * abs(end)
            tests.append(compare(op + "et"[not strict], action, limit))
    return apply("or", *tests)


def _holds(axis: Domain, value: Formula) -> bool:
    return (isinstance(axis, Finite) or not isinstance(value.value, str)) and (
        axis.contains(value) is ONE
    )


def _values(node: Formula) -> set[Formula] | None:
    """All that a formula can give, if it is made of steps and has few values."""
    if node.is_constant or node.is_condition:
        return {node} if node.is_constant else {ZERO, ONE}
    if node.op == "if":
        then, otherwise = map(_values, node.args[1:])
        return then | otherwise if then and otherwise else None
    if node.op in ("add", "mul", "min", "max"):
        found = _values(node.args[0])
        for arg in node.args[1:]:
            other = _values(arg) if found and len(found) <= _MOST_VALUES else None
            found = found and other and {apply(node.op, a, b) for a in found for b in other}
        if found:
            return found
    if is_whole(node) and enclose(node, {}).is_regular:
        low, high = enclose(node, {}).ends
        if high - low < _MOST_VALUES:
            return {const(k) for k in range(math.ceil(low), math.floor(high) + 1)}
    return None
