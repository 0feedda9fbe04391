"""Losses whose best action is a formula in a few posterior means."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from blythdsl.analysis import Algebra, Box, enclose
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    const,
    exp,
    log,
    substitute,
    where,
)
from blythdsl.objects.domains import REAL, Interval, Simplex
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import MOST_COUPLED, NUDGE, LossShape, is_smooth, solved
from blythdsl_risks.analysis.regrets import Regret

# Posterior losses that differ by less, for their size, differ by rounding alone, and tie.
TIE = 1e-12


@dataclass(frozen=True)
class Minimiser:
    """One coordinate of the best action, from the posterior means of `needs`.

    If it `may_leave` the actions by an open end, then at some data no action may be best.
    """

    needs: tuple[Formula, ...]
    action: Callable[[Sequence[Formula]], Formula]
    may_leave: bool = False


def minimisers_of(shape: LossShape) -> list[Minimiser] | None:
    action, axis, options = shape.action.coordinates, shape.action.axis, shape.few_actions
    if options and len(action) == 1:
        return [Minimiser(tuple(shape.at([a]) for a in options), partial(_least, options))]
    if not isinstance(axis, Interval) or not is_smooth(shape.loss, names_of(action)):
        return None
    if not shape.has_slack_tie:
        return _on_a_simplex(shape) if isinstance(shape.action.tie, Simplex) else None
    pairs = zip(action, shape.gradient or (), strict=False)
    found = [_by_slope(shape, a, slope, axis) for a, slope in pairs]
    if found and all(found):
        return [each for each in found if each]
    return _with_cross_terms(shape) if len(action) > 1 else None


def exact_choice(shape: LossShape) -> Minimiser | None:
    """Among a few actions, for means in closed form. Evaluation itself then settles a tie."""
    options, regret = shape.few_actions, Regret.of(shape)
    if not (options and regret):
        return None
    return Minimiser((*regret.own, *regret.pieces), partial(_first_least, options))


def _first_least(options: Sequence[Formula], means: Sequence[Formula]) -> Formula:
    return _least(options, means[: len(options)], 0)


def _with_cross_terms(shape: LossShape) -> list[Minimiser] | None:
    """The posterior slope of a quadratic loss is E[H] a + E[g], with g its slope at 0."""
    if shape.centre:
        return [Minimiser((each,), operator.itemgetter(0)) for each in shape.centre]
    size = len(shape.action.coordinates)
    if not (shape.metric and shape.gradient and shape.action.axis == REAL and size <= MOST_COUPLED):
        return None
    origin = dict.fromkeys(shape.action.coordinates, ZERO)
    needs = (
        *(substitute(g, origin) for g in shape.gradient),
        *(h for row in shape.metric for h in row),
    )
    return [Minimiser(needs, partial(_newton_step, size, place)) for place in range(size)]


def _newton_step(size: int, place: int, means: Sequence[Formula]) -> Formula:
    rows = tuple(tuple(means[start : start + size]) for start in range(size, len(means), size))
    return -solved(rows, means[:size])[place]


def _on_a_simplex(shape: LossShape) -> list[Minimiser] | None:
    """A linear loss is least at a corner; the sum of -c log(a), where a is in proportion to c."""
    action, algebra = shape.action.coordinates, Algebra(shape.box)
    slopes = tuple(map(algebra.simplified, shape.gradient or ()))
    weights = tuple(
        algebra.simplified(-a * slope) for a, slope in zip(action, slopes, strict=False)
    )

    def are_free(formulas: Sequence[Formula]) -> bool:
        return bool(formulas) and all(names_of(action).isdisjoint(f.variables) for f in formulas)

    if are_free(slopes):
        return [Minimiser(slopes, partial(_corner, place)) for place in range(len(action))]
    if are_free(weights) and all(_is_nonnegative(each, shape.box) for each in weights):
        return [Minimiser((each, add(*weights)), _share) for each in weights]
    return None


def _corner(place: int, slopes: Sequence[Formula]) -> Formula:
    return _least([const(int(each == place)) for each in range(len(slopes))], slopes)


def _share(means: Sequence[Formula]) -> Formula:
    return means[0] / means[1]


def _least(options: Sequence[Formula], losses: Sequence[Formula], tie: float = TIE) -> Formula:
    """The first of the best; losses that differ by rounding alone are a tie."""
    least = apply("min", *losses)
    # Bounds cannot tell a loss from the least where it is the least, so two meet each other.
    rivals = losses[::-1] if len(losses) == 2 else [least] * len(losses)
    action = const(float("nan"))
    for option, loss, rival in zip(options[::-1], losses[::-1], rivals[::-1], strict=True):
        action = where(compare("le", loss, rival + tie * abs(rival)), option, action)
    return action


def _by_slope(shape: LossShape, a: Formula, slope: Formula, axis: Interval) -> Minimiser | None:
    """Where the slope in the action is c u^j + d u^k, with u the action or its exponential.

    For j < k, c <= 0 <= d and u > 0, the posterior slope u^j (E[c] + E[d] u^(k - j)) changes sign
    once, upwards, at u = (-E[c] / E[d])^(1 / (k - j)). A straight line needs only d >= 0.
    """
    box = shape.box
    algebra = Algebra(box)
    slope = algebra.simplified(slope)
    if slope.variables & names_of(shape.action.coordinates) - a.variables:
        return None
    if a.value not in slope.variables:
        return (
            Minimiser((slope,), partial(_an_end, axis))
            if axis.low_closed and axis.high_closed
            else None
        )
    # Bounds are rounded outward, and the action is clipped at a closed end.
    ends = axis.bounds() + NUDGE * np.array([-1, 1]) * (np.abs(axis.bounds()) + math.ulp(0.0))
    for base in (a, exp(a)):
        powers = algebra.powers(slope, base)
        if powers is not None and powers.keys() == {1}:
            powers[Fraction(0)] = ZERO
        if powers is not None and len(powers) == 2:
            (j, c), (k, d) = sorted(powers.items())
            straight = base is a and j == 0 and k == 1
            if _is_nonnegative(d, box) and (
                straight or (enclose(base, box).is_positive and _is_nonnegative(-c, box))
            ):
                action = partial(_turning_point, axis, base is a, k - j)
                # -E[c] / E[d] is a weighted mean of -c / d, so it stays in the range of that.
                known = enclose(action([algebra.simplified(c / d), ONE]), box).ends
                return Minimiser((c, d), action, known[0] < ends[0] or known[1] > ends[1])
    return None


def _is_nonnegative(formula: Formula, box: Box) -> bool:
    return enclose(formula, box).ends[0] >= 0


def _an_end(axis: Interval, means: Sequence[Formula]) -> Formula:
    return _least([axis.low, axis.high], [ZERO, means[0]])


def _turning_point(axis: Interval, plain: bool, gap: Fraction, means: Sequence[Formula]) -> Formula:
    ratio = -means[0] / means[1]
    action = ratio ** (1 / gap) if plain else log(ratio) / gap
    low, high = enclose(action, {}).ends
    if axis.low_closed and low < axis.bounds()[0]:
        action = apply("max", axis.low, action)
    if axis.high_closed and high > axis.bounds()[1]:
        action = apply("min", axis.high, action)
    return action
