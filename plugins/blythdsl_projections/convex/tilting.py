"""The least expectation over one ball in relative entropy: a root in one variable.

With a multiplier m for the ball, stationarity reads costs + m log(p / centre) = constant for
I(p, centre), and costs - m centre / p = constant for I(centre, p). Each fixes p up to one number,
the strength of the tilt. The divergence rises with it, and the optimum is where it is the radius.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import Floats
from blythdsl_projections.convex.programs import LeastCost, Optimum
from blythdsl_projections.convex.regions import Multipliers

# The strength of the tilt is sought between exp(-REACH) and exp(REACH).
REACH = 300.0


def tilt_in_ball(context: Context, program: LeastCost) -> Optimum | Declined:
    region = program.region
    if len(region.balls) != 1 or len(region.rows) or region.capped or region.lower.any():
        return Declined("tilting is for one ball, with no other line")
    (ball,) = region.balls
    if not (ball.divergence.is_entropy or ball.divergence.is_reverse_entropy):
        return Declined("tilting is for a ball in relative entropy")
    seen, possible = ball.centre > 0, region.upper > 0
    if not possible[seen].all():
        return Declined("the set rules out part of the ball's centre")
    costs = program.costs - program.costs[possible].min()
    tilt = _exponential if ball.divergence.is_entropy else _likelihood
    probs, multiplier = tilt(ball.centre[seen], costs[seen], ball.radius)
    whole = np.zeros(region.size)
    whole[seen] = probs
    escapes = possible & ~seen & (costs == 0)
    if escapes.any():
        whole[escapes] = max(1 - probs.sum(), 0) / np.count_nonzero(escapes)
    multipliers = Multipliers(np.empty(0), ((multiplier * ball.unit, whole),))
    return Optimum((whole,), (multipliers,), movement=1e-14)


def _strength(excess: Callable[[float], float], guess: float) -> float:
    """Where an increasing function of the strength crosses 0, or inf if it never does."""
    low = high = float(np.clip(np.log(guess), -REACH, REACH))
    width = 0.25
    while excess(np.exp(low)) > 0 and low > -REACH:
        low, high, width = low - width, low, 2 * width
    while excess(np.exp(high)) < 0:
        if high > REACH:
            return np.inf
        low, high, width = high, high + width, 2 * width
    if low == high or low <= -REACH:
        return float(np.exp(low))
    return float(np.exp(brentq(lambda log: excess(np.exp(log)), low, high, xtol=1e-15)))


def _guess(centre: Floats, costs: Floats, radius: float) -> float:
    variance = float(centre @ np.square(costs - centre @ costs))
    return float(np.sqrt(2 * radius / max(variance, 1e-100)))


def _likelihood(centre: Floats, costs: Floats, radius: float) -> tuple[Floats, float]:
    """p is proportional to centre / (1 + strength * costs), and may total less than 1."""
    mean = centre @ costs

    def departure(strength: float) -> Floats:
        return (costs - mean) * (strength / (1 + strength * mean))

    def stretch(strength: float) -> Floats:
        return (1 + strength * costs) / (1 + strength * mean)

    def excess(strength: float) -> float:
        change, scale = departure(strength), stretch(strength)
        logs = np.log1p(change) if change.min() > -0.5 else np.log(scale)
        return float(centre @ logs + np.log1p(-centre @ (change / scale))) - radius

    if not costs.any():
        return centre, 0.0
    strength = _strength(excess, _guess(centre, costs, radius))
    if strength == np.inf and costs.min() > 0:
        # The budget outlasts the tilt, and what is left moves to the cheapest unseen outcome.
        multiplier = float(np.exp(centre @ np.log(costs) - radius))
        return multiplier * centre / costs, multiplier
    strength = min(strength, np.exp(REACH))
    scale = stretch(strength)
    total = 1 - centre @ (departure(strength) / scale)
    return centre / scale / total, float((1 / strength + mean) / total)


def _exponential(centre: Floats, costs: Floats, radius: float) -> tuple[Floats, float]:
    """p is proportional to centre * exp(-strength * costs)."""
    cheapest = centre[costs == 0].sum()
    if radius >= -np.log(cheapest):
        return centre * (costs == 0) / cheapest, 0.0
    mean = centre @ costs

    def logs(strength: float) -> Floats:
        if strength < 1:
            # Centred, a slight tilt keeps its digits.
            raw = -strength * (costs - mean)
            return raw - np.log1p(centre @ np.expm1(raw))
        return -strength * costs - np.log(centre @ np.exp(-strength * costs))

    def excess(strength: float) -> float:
        slope = logs(strength)
        return float(centre @ (np.exp(slope) * slope - np.expm1(slope))) - radius

    strength = min(_strength(excess, _guess(centre, costs, radius)), np.exp(REACH))
    return centre * np.exp(logs(strength)), 1 / strength
