"""Roots of many functions at once, each known only to within an error."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from blythdsl.numerics.arrays import EPSILON, Floats, Indices

Noisy: TypeAlias = Callable[[Floats, Indices], tuple[Floats, Floats]]
"""`function(points, items)` gives the values of those items' functions, and their errors."""

# Halvings. They take a bracket to 1e-60 of its width.
_ROUNDS = 200


@dataclass(frozen=True)
class Brackets:
    """Each root lies within `error` of `at`, and between `low` and `high`. NaN is a failure."""

    at: Floats
    error: Floats
    low: Floats
    high: Floats


def find_roots(
    function: Noisy, low: Floats, high: Floats, at_low: Floats, at_high: Floats, tolerance: Any
) -> Brackets:
    """Where each function changes sign between its ends, which may be at a jump.

    The choice between inverse quadratic interpolation and bisection is Chandrupatla's (Advances
    in Engineering Software 28, 1997). A value no larger than its error ends the search.
    """
    count = len(low)
    roots = Brackets(*(np.full(count, np.nan) for _ in range(4)))
    items = np.arange(count)
    tolerance = np.broadcast_to(tolerance, count)
    # The newest point, the end of opposite sign, and the point that was last discarded.
    a, fa, b, fb = low, at_low, high, at_high
    with np.errstate(all="ignore"):
        step = np.clip(np.nan_to_num(fa / (fa - fb), nan=0.5), 1e-6, 1 - 1e-6)
        for _ in range(_ROUNDS):
            if not len(items):
                break
            new = a + step * (b - a)
            value, error = function(new, items)
            quiet = abs(value) <= error
            slope = np.minimum(abs(fa / (new - a)), abs(fb / (new - b)))
            blur = np.fmin(2 * (error + abs(value)) / slope, abs(b - a))
            same = np.sign(value) == np.sign(fa)
            c, fc = np.where(same, a, b), np.where(same, fa, fb)
            b, fb = np.where(same, b, a), np.where(same, fb, fa)
            a, fa = new, value
            width = abs(b - a)
            least = tolerance[items] + 2 * EPSILON * abs(a)
            done = quiet | (width <= 2 * least)
            found = items[done]
            roots.at[found] = np.where(quiet | (abs(fa) <= abs(fb)), a, b)[done]
            roots.error[found] = np.where(quiet, blur, width)[done]
            roots.low[found] = np.where(quiet, a - blur, np.minimum(a, b))[done]
            roots.high[found] = np.where(quiet, a + blur, np.maximum(a, b))[done]
            step = np.clip(_step(a, b, c, fa, fb, fc), least / width, 1 - least / width)
            going = ~done & ~np.isnan(value)
            items, a, fa, b, fb, step = (each[going] for each in (items, a, fa, b, fb, step))
    return roots


def _step(a: Floats, b: Floats, c: Floats, fa: Floats, fb: Floats, fc: Floats) -> Floats:
    """The next point, as a share of the way from a to b.

    The parabola x(f) through the three points is used only if it is monotone between them, which is
    when rise^2 < along < 1 - (1 - rise)^2. Otherwise the step is a half.
    """
    along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
    gentle = (rise**2 < along) & ((1 - rise) ** 2 < 1 - along)
    inverse = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return np.where(gentle & np.isfinite(inverse), inverse, 0.5)


def bisect(
    holds: Callable[[Any], Any], inside: Any, outside: Any, tolerance: Any = 0.0, trials: int = 1
) -> tuple[Any, Any]:
    """Narrow each pair of finite ends, where a predicate holds at `inside` and not at `outside`.

    The ends are numbers or arrays, in either order, and are not tested. They come back within
    `tolerance` of each other, or as neighbouring floats; around 0, after 200 halvings. With several
    `trials` a round, `holds` gets them along a new first axis, and the first change is kept.
    """
    inside, outside = np.broadcast_arrays(np.asarray(inside, float), np.asarray(outside, float))
    shares = np.arange(1, trials + 1).reshape(-1, *[1] * inside.ndim) / (trials + 1)
    for _ in range(math.ceil(_ROUNDS / math.log2(trials + 1))):
        middle = inside / 2 + outside / 2
        if ((abs(outside - inside) <= tolerance) | (middle == inside) | (middle == outside)).all():
            break
        if trials == 1:
            held = holds(middle[()])
            inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
            continue
        points = inside + shares * (outside - inside)
        last = np.logical_and.accumulate(holds(points), axis=0).sum(axis=0, keepdims=True)
        points = np.concatenate([inside[None], points, outside[None]])
        inside, outside = (np.take_along_axis(points, at, 0)[0] for at in (last, last + 1))
    return inside[()], outside[()]
