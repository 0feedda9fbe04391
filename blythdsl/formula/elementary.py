"""The functions of one number, each with what is known of it.

Evaluation, running errors, derivatives, inverses, interval bounds and the search for features all
read this table. A new function also needs its asymptotic series, in `analysis.expansion`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

_RIGHT_ANGLE = math.nextafter(math.pi / 2, math.inf)


@dataclass(frozen=True)
class Elementary:
    """`slope` and `inverse` make formulas from a formula u and `f(name, argument)`.

    `sensitivity(x, value)` is about as large as the slope, and cheap: it carries errors on arrays.
    """

    values: Callable[[Any], Any]
    sensitivity: Callable[[Any, Any], Any] | None = None
    slope: Callable[[Any, Any], Any] | None = None
    inverse: Callable[[Any, Any], list[Any]] | None = None
    """Places that include all those where it passes through a value."""
    exact: Mapping[int, int] = field(default_factory=dict)
    """The whole numbers that it takes to whole numbers."""
    rational: Callable[[Fraction], Fraction | int] | None = None
    """Its exact form, if it takes every fraction to a fraction."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """Bounds on its values."""
    rises: bool = False
    """Whether it is smooth and strictly increasing wherever it has a finite value."""

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.limits[1] - self.limits[0])


def _special(name: str, values: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(values)


ELEMENTARY = {
    "abs": Elementary(
        np.abs, slope=lambda u, f: f("sign", u), inverse=lambda u, f: [u, -u], rational=abs
    ),
    "sign": Elementary(
        np.sign, inverse=lambda u, f: [0 * u], rational=lambda x: (x > 0) - (x < 0), limits=(-1, 1)
    ),
    "floor": Elementary(np.floor, rational=math.floor),
    "ceil": Elementary(np.ceil, rational=math.ceil),
    "exp": Elementary(
        np.exp,
        lambda x, y: y,
        lambda u, f: f("exp", u),
        lambda u, f: [f("log", u)],
        exact={0: 1},
        limits=(0, math.inf),
        rises=True,
    ),
    "expm1": Elementary(
        np.expm1,
        lambda x, y: y + 1,
        lambda u, f: f("exp", u),
        lambda u, f: [f("log1p", u)],
        exact={0: 0},
        limits=(-1, math.inf),
        rises=True,
    ),
    "log": Elementary(
        np.log,
        lambda x, y: 1 / x,
        lambda u, f: 1 / u,
        lambda u, f: [f("exp", u)],
        exact={1: 0},
        rises=True,
    ),
    "log1p": Elementary(
        np.log1p,
        lambda x, y: 1 / (1 + x),
        lambda u, f: 1 / (1 + u),
        lambda u, f: [f("expm1", u)],
        exact={0: 0},
        rises=True,
    ),
    "sin": Elementary(
        np.sin, lambda x, y: 1.0, lambda u, f: f("cos", u), exact={0: 0}, limits=(-1, 1)
    ),
    "cos": Elementary(
        np.cos, lambda x, y: np.sin(x), lambda u, f: -f("sin", u), exact={0: 1}, limits=(-1, 1)
    ),
    "tanh": Elementary(
        np.tanh,
        lambda x, y: 1 - y * y,
        lambda u, f: 1 - f("tanh", u) ** 2,
        lambda u, f: [(f("log1p", u) - f("log1p", -u)) / 2],
        exact={0: 0},
        limits=(-1, 1),
        rises=True,
    ),
    "atan": Elementary(
        np.arctan,
        lambda x, y: 1 / (1 + x * x),
        lambda u, f: 1 / (1 + u**2),
        lambda u, f: [f("sin", u) / f("cos", u)],
        exact={0: 0},
        limits=(-_RIGHT_ANGLE, _RIGHT_ANGLE),
        rises=True,
    ),
    "erf": Elementary(
        partial(_special, "erf"),
        lambda x, y: 1.2 * np.exp(-x * x),
        lambda u, f: 2 / math.sqrt(math.pi) * f("exp", -(u**2)),
        exact={0: 0},
        limits=(-1, 1),
        rises=True,
    ),
    # Its slope has no formula: see `analysis.calculus`.
    "lgamma": Elementary(
        partial(_special, "gammaln"), lambda x, y: np.log1p(abs(x)) + 1 / abs(x), exact={1: 0, 2: 0}
    ),
}

UNARY = {name: each.values for name, each in ELEMENTARY.items()}
BOUNDED = frozenset(name for name, each in ELEMENTARY.items() if each.is_bounded)
SIGMOIDS = frozenset(name for name in BOUNDED if ELEMENTARY[name].rises)
UNIT_SCALED = frozenset(name for name, each in ELEMENTARY.items() if each.rises and 0 in each.exact)
"""The functions that turn from one regime to another as their argument goes from -1 to 1."""
WAVES = frozenset({"sin", "cos"})
STAIRCASES = frozenset({"floor", "ceil"})
