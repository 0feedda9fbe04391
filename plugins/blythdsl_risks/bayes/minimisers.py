"""Losses whose best action is a formula in a few posterior means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from blythdsl.analysis import Algebra, Box, is_positive, range_of
from blythdsl.formula import ONE, ZERO, Formula, apply, compare, const, exp, log, where
from blythdsl.numerics import TINY
from blythdsl.objects.domains import Interval
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import NUDGE, LossShape, is_smooth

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
    pairs = zip(action, shape.gradient or (), strict=False)
    found = [_by_slope(shape, a, slope, axis) for a, slope in pairs]
    return [each for each in found if each] if found and all(found) else None


def _least(options: Sequence[Formula], losses: Sequence[Formula]) -> Formula:
    """The first of the best; losses that differ by rounding alone are a tie."""
    least = apply("min", *losses)
    limit = least + TIE * abs(least)
    action = const(float("nan"))
    for option, loss in zip(options[::-1], losses[::-1], strict=True):
        action = where(compare("le", loss, limit), option, action)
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
    ends = axis.bounds() + NUDGE * np.array([-1, 1]) * (np.abs(axis.bounds()) + TINY)
    for base in (a, exp(a)):
        powers = algebra.powers(slope, base)
        if powers is not None and powers.keys() == {1}:
            powers[Fraction(0)] = ZERO
        if powers is not None and len(powers) == 2:
            (j, c), (k, d) = sorted(powers.items())
            straight = base is a and j == 0 and k == 1
            if _is_nonnegative(d, box) and (
                straight or (is_positive(base, box) and _is_nonnegative(-c, box))
            ):
                action = partial(_turning_point, axis, base is a, k - j)
                # -E[c] / E[d] is a weighted mean of -c / d, so it stays in the range of that.
                known = range_of(action([algebra.simplified(c / d), ONE]), box)
                return Minimiser((c, d), action, known[0] < ends[0] or known[1] > ends[1])
    return None


def _is_nonnegative(formula: Formula, box: Box) -> bool:
    return range_of(formula, box)[0] >= 0


def _an_end(axis: Interval, means: Sequence[Formula]) -> Formula:
    return _least([axis.low, axis.high], [ZERO, means[0]])


def _turning_point(axis: Interval, plain: bool, gap: Fraction, means: Sequence[Formula]) -> Formula:
    ratio = -means[0] / means[1]
    action = ratio ** (1 / gap) if plain else log(ratio) / gap
    low, high = range_of(action, {})
    if axis.low_closed and low < axis.bounds()[0]:
        action = apply("max", axis.low, action)
    if axis.high_closed and high > axis.bounds()[1]:
        action = apply("min", axis.high, action)
    return action
