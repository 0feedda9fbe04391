"""How a computed rule behaves towards an end of its domain, measured over many scales.

If v(t) = L + c t^p, the steps of v between the points t, 4 t, 16 t, ... grow by the factor 4^p,
whatever L is. So each two steps give a local power. Lower terms make those converge geometrically,
which Aitken's process speeds up. An exponential growth is a power law in log |v|.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from blythdsl.formula import Formula, const, exp, log
from blythdsl.numerics import Limit
from blythdsl.objects.numbers import Floats

RUNG = 4.0
# Fractions with these denominators lie over 1e-4 apart, so two local powers do not come this near
# one by chance.
_SNAP, _LARGEST_DENOMINATOR = 1e-6, 60
# An accelerated power counts only if the last local power is this near it.
_NEARLY_SETTLED = 1e-2
# A step this many times its noise gives a local power to three digits.
_CLEAR = 1e3
# With more doubt, a power cannot be told from one that differs by 1/2.
_MOST_DOUBT = 0.25


@dataclass(frozen=True)
class Growth:
    """`limit + size * t^power` as t rises; with power 0, `limit + size * log(t)`.

    With a `sign`, that is the logarithm of the rule's size instead. The power is within
    `doubt` of the truth, and `doubt` is 0 if it settled on a simple fraction.
    """

    limit: float
    size: float = 0.0
    power: Fraction | float = 0.0
    doubt: float = 0.0
    sign: float = 0.0

    def formula(self, t: Formula, lean: int = 0) -> Formula:
        """The growth in `t`, with its power moved by `lean` times the doubt."""
        power = self.power + lean * self.doubt if lean and self.doubt else self.power
        shape = log(t) if power == 0 else t ** const(power)
        value = self._numbers[0] * shape + self._numbers[1]
        return self.sign * exp(value) if self.sign else value

    def at(self, t: Floats) -> Floats:
        size, limit = (float(each.value) for each in self._numbers)
        shape = np.log(t) if self.power == 0 else t ** float(self.power)
        value: Floats = size * shape + limit if size else np.full(t.shape, limit)
        return self.sign * np.exp(value) if self.sign else value

    @cached_property
    def _numbers(self) -> tuple[Formula, Formula]:
        return _simple(self.size), _simple(self.limit)


def measure_growth(t: Floats, values: Floats, errors: Floats) -> Growth | None:
    """The growth of values at points `t`, each RUNG times the last; None if it has no pattern."""
    growth = _power_law(t, values, errors)
    if growth is not None:
        return growth
    sign = np.sign(values[-1]) or np.sign(values[0])
    clear = np.logical_and.accumulate(values * sign > 100 * errors + 1e-300)
    sizes = abs(values[clear])
    growth = _power_law(t[clear], np.log(sizes), errors[clear] / sizes)
    if growth is not None and growth.power > 0:
        return Growth(growth.limit, growth.size, growth.power, growth.doubt, float(sign))
    settled = len(t) >= 3 and np.ptp(values[-3:]) <= 8 * errors[-3:].max()
    return Growth(_unless_noise(values[-1], errors[-1])) if settled else None


def _power_law(t: Floats, values: Floats, errors: Floats) -> Growth | None:
    if len(t) < 4:
        return None
    errors = errors + 4e-16 * abs(values)
    steps, noise = np.diff(values), errors[1:] + errors[:-1]
    clear = np.flatnonzero(abs(steps) > _CLEAR * noise)
    if not len(clear):
        steady = (abs(steps) <= 4 * noise).all()
        return Growth(_unless_noise(values[-1], errors[-1])) if steady else None
    last = clear[-1]
    if last < 2 or (steps[last - 2 : last + 1] * steps[last] <= 0).any():
        return None
    first = max(0, last - 6)
    with np.errstate(all="ignore"):
        powers = np.log(steps[first + 1 : last + 1] / steps[first:last]) / math.log(RUNG)
    power, doubt = _settled_power(powers)
    if not doubt <= _MOST_DOUBT or (last < len(steps) - 1 and power >= 0):
        return None
    shape = np.log(t) if power == 0 else t ** float(power)
    size = steps[last] / (shape[last + 1] - shape[last])
    rest = values - size * shape
    blurs = errors + abs(size * shape) * (1e-9 if power > 0 else 1e-2 + 4 * doubt)
    # A falling power leaves its constant clearest at the end. Under a rising one that is before
    # the last step, where lower terms have faded and rounding has not yet grown.
    at = int((abs(np.diff(rest)) + blurs[:-1])[:last].argmin()) if power > 0 else -1
    return Growth(_unless_noise(rest[at], blurs[at]), float(size), power, doubt)


def _settled_power(powers: Floats) -> tuple[Fraction | float, float]:
    """The limit of the local powers and its doubt: none, if they settle on a simple fraction."""
    for sequence in (powers, Limit.aitken(powers)):
        for pair in zip(sequence[-1:0:-1], sequence[-2::-1], strict=True):
            if np.isfinite(pair).all():
                simple = Fraction(pair[0]).limit_denominator(_LARGEST_DENOMINATOR)
                near = abs(powers[-1] - simple) < _NEARLY_SETTLED
                if near and max(abs(each - simple) for each in pair) <= _SNAP:
                    return simple, 0.0
    # A logarithmic factor drifts by about 1 / j^2 at rung j, so what remains is about j drifts.
    return float(powers[-1]), 30 * abs(float(powers[-1] - powers[-2])) + _SNAP


def _unless_noise(value: float, error: float) -> float:
    return 0.0 if abs(value) <= 2 * error else float(value)


def _simple(number: float) -> Formula:
    """A number as a simple fraction if it is one but for rounding, so that terms can cancel."""
    simple = Fraction(number).limit_denominator(1000)
    return const(simple if abs(simple - number) <= 1e-11 * abs(number) else number)
