"""Whether the gap still falls once the weights have passed every scale that the formulas show.

Under the prior exp(theta / 1000) the gap falls like 1 / k until k is near 1000, and then grows.
So a table that ends before the weights reach such a scale says nothing of the limit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.analysis import scales
from blythdsl.decisions import Weighting
from blythdsl.errors import NoAnswer
from blythdsl.formula import Formula, const, substitute, var, walk
from blythdsl.objects import Points
from blythdsl.objects.domains import Domain, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.values import numbers, rough_text
from blythdsl_risks.blyth.points import has_mass, joined
from blythdsl_risks.blyth.sequence import PriorSequence
from blythdsl_risks.blyth.trend import powers_of, slowing

# The weights have reached a parameter value when they give it this much.
_REACHED = 0.25
# So far past that index, what takes over at the scale outweighs the rest.
_PAST = 16
# Multiples of the last index at which the weights are tried.
_DOUBLINGS = 2.0 ** np.arange(-4, 200)
# A power this near a multiple of 1/2 acts like that multiple until log(theta) is 1 / the distance.
_NEAR_A_SIMPLE_POWER = 0.1
# Weights that reach e^100 within this many times the last index widen with log(theta).
_LOGARITHMIC = 1e4
# e^230 is 1e100, past which a power of a parameter may leave the floats.
_LARGEST_LOG = 230
_T = var("the distance")


@dataclass(frozen=True, eq=False)
class RemoteScales:
    """`last` is the table's largest size, and `weights_at` gives the weights at other sizes."""

    sequence: PriorSequence
    last: float
    weights_at: Callable[[Floats], Weighting]

    def doubt(self) -> str:
        """Why the table does not speak for the limit, if it does not."""
        try:
            return self._doubt()
        except NoAnswer as error:
            return (
                "The limit is unresolved: G could not be followed past the scales of the "
                f"formulas, since {error.diagnostic.message}."
            )

    def _doubt(self) -> str:
        at = joined([self._on_lines(self._scales), self._on_lines(self._power_scales)])
        if not at.count:
            return ""
        sizes = self._reaching(at)
        place, size = rough_text(at, int(sizes.argmax()), 3), _PAST * sizes.max()
        if size <= self.last:
            return ""
        if size == math.inf:
            return f"The limit is unresolved: the weights never reach the scale at {place}."
        sizes = size / np.array([4, 2, 1])
        far = replace(self.sequence, weights=self.weights_at(sizes))
        gaps = far.gaps(far.risks(np.ones(3, bool)))
        ((index, values),) = far.weights.values.items()
        where = f"the formulas have a scale at {place}, and beyond it, at {index} = {values[-1]:g},"
        if not np.isfinite(gaps.value).all():
            return f"G falls in the table, but {where} it is not finite."
        if gaps.value[-1] == 0 or not slowing(powers_of([(sizes[j], gaps[j]) for j in range(3)])):
            return ""
        if gaps.error[-1] > gaps.value[-1] / 10:
            return f"The limit is unresolved: {where} G is lost in rounding."
        return f"G falls in the table, but {where} it has slowed or risen, to {gaps.value[-1]:.4g}."

    def _reaching(self, at: Points) -> Floats:
        """For each parameter value, the first size at which the weights reach it."""
        weights = self.weights_at(self.last * _DOUBLINGS)
        indices = {name: values[:, None] for name, values in weights.values.items()}
        reached = numbers(weights.formula, {**at, **indices}) >= _REACHED
        return np.where(reached.any(axis=0), self.last * _DOUBLINGS[reached.argmax(axis=0)], np.inf)

    def _on_lines(self, places: Callable[[list[Formula], float, float], Floats]) -> Points:
        """Places of the formulas along each parameter's diagonal, with the others held."""
        setting, prior = self.sequence.setting, self.sequence.prior
        parts = (*prior.components, *setting.sampling)
        formulas = [setting.loss, *(part.density for part in parts)]
        batches = [Points({c.value: np.zeros(0) for c in setting.parameters})]
        axes = [each.axis for each in setting.model.parameters]
        if not all(isinstance(axis, Stretch) for axis in axes):
            return batches[0]
        held = {
            c: const(_ordinary(each.axis))
            for each in setting.model.parameters
            for c in each.coordinates
        }
        for each in setting.model.parameters:
            assert isinstance(each.axis, Stretch)
            low, high = each.axis.bounds()
            line = held | dict.fromkeys(each.coordinates, _T)
            t = places([substitute(f, line) for f in formulas], low, high)
            t = t[(low < t) & (t < high)]
            batches.append(Points({c.value: numbers(f, {_T.value: t}) for c, f in line.items()}))
        at = joined(batches)
        return at.rows(has_mass(prior, at)) if at.count else at

    @staticmethod
    def _scales(formulas: list[Formula], low: float, high: float) -> Floats:
        return scales(formulas, _T, low, high)

    def _power_scales(self, formulas: list[Formula], low: float, high: float) -> Floats:
        """Weights that widen with theta itself show a power's small excess at any index."""
        distances = [abs(2 * power - round(2 * power)) / 2 for power in _powers(formulas)]
        nearest = min((d for d in distances if 1e-15 < d < _NEAR_A_SIMPLE_POWER), default=None)
        if nearest is None or not self._widen_with_logs():
            return np.zeros(0)
        if 1 / nearest > _LARGEST_LOG:
            raise NoAnswer(f"a power is within {nearest:.2g} of a simple one, which no float shows")
        return np.array([math.exp(-1 / nearest), math.exp(1 / nearest)])

    def _widen_with_logs(self) -> bool:
        at = self._on_lines(lambda *_: np.exp(np.array([-100.0, 100.0])))
        sizes = self._reaching(at) if at.count else np.zeros(0)
        return bool(
            ((sizes > self.last * _DOUBLINGS[0]) & (sizes < _LOGARITHMIC * self.last)).any()
        )


def _powers(formulas: list[Formula]) -> Iterator[float]:
    for node in walk(*formulas):
        coefficient, rest = node.split_coefficient()
        if node.variables != _T.variables:
            continue
        if node.op == "pow" and node.args[1].is_constant:
            yield float(node.args[1].value)
        elif rest.op == "log":
            yield float(coefficient)


def _ordinary(axis: Domain) -> float:
    assert isinstance(axis, Stretch)
    low, high = axis.bounds()
    return (low + high) / 2 if math.isfinite(high - low) else min(max(1.0, low + 1), high - 1)
