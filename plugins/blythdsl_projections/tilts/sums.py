"""The chance that n independent draws of a formula have a sum of at least 0, or above it.

Under the tilt exp(t y) the sum is centred on 0, so its law there is found by Fourier transform
with no loss of digits, and exp(-t sum) weighs it back. Each draw is first put on a lattice:
exactly, if it lies on one, and otherwise shared between the two nearest points in a way that keeps
its mean. That adds an error of order h^2 in the step h, which Richardson's extrapolation removes;
what the extrapolations at two steps differ by is the error that is stated.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, apply, compare, is_whole, var
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import affine
from blythdsl_projections.sanov.piece_chance import LogChance
from blythdsl_projections.tilts.spaces import Space

ACCURACY = 1e-6
# Limits on effort and memory.
_POINTS, _MOST_POINTS, _LONGEST = 1024, 1 << 16, 1 << 23
_PLACE, _STEP = var("the place"), var("the step")


def lattice_of(formula: Formula, space: Space) -> tuple[Fraction, Fraction] | None:
    """A step and an offset, if the formula's form shows that its values lie on a lattice."""
    parts, offset = affine(formula)
    is_counted = all(part.domains[0][1].is_whole for part in space.components)
    if not all(is_whole(part, part.variables if is_counted else frozenset()) for part in parts):
        return None
    sizes = [Fraction(c).limit_denominator(10**12) for c in (offset, *parts.values())]
    step = reduce(
        lambda a, b: Fraction(
            math.gcd(a.numerator * b.denominator, b.numerator * a.denominator),
            a.denominator * b.denominator,
        ),
        sizes[1:],
        Fraction(0),
    )
    return step or Fraction(1), sizes[0]


@dataclass(eq=False)
class SumOfDraws:
    """`space` has mass 1, and is the base tilted by `slope` times the formula, at a cost `rate`."""

    context: Context
    space: Space
    formula: Formula
    slope: float
    rate: float
    rate_error: float
    n: int
    _blur: float = 0.0
    """The error of a draw's masses, which an offset raises."""

    def chance(self, *, is_strict: bool) -> LogChance:
        lattice = lattice_of(self.formula, self.space)
        ladder = self._tails()
        lost, count = 1e-10 / self.n**0.5, _POINTS
        while True:
            low, high, clipped = self._range(ladder, lost)
            if lattice:
                value, error = self._on_lattice(*lattice, low, high, is_strict)
            else:
                value, error = self._extrapolated(low, high, count)
            if value > 0 and error + clipped <= ACCURACY / 4 * value:
                relative = (error + clipped) / value + self.n * (
                    self.rate_error + self._blur + 4 * EPSILON
                )
                method = "convolution" if lattice else "convolution and extrapolation"
                return LogChance(math.log(value) - self.n * self.rate, relative, method)
            if clipped > max(error, 0) and lost > 1e-30:
                lost *= 1e-3
            elif (
                lattice
                and value <= error
                and self.n * (high - low) / lattice[0] < 1 + _POINTS
                and not clipped
            ):
                return LogChance(-math.inf, 0.0, "convolution")
            elif lattice or (count := 4 * count) > _MOST_POINTS:
                raise Unverified(
                    f"the chance could not be found to a relative {ACCURACY:g}",
                    hint="`.rate` and `.upper` stand",
                )

    def _tails(self) -> list[tuple[Floats, Floats]]:
        """For each side, a ladder of distances, and the chance of lying beyond each."""
        found = self.space.integrals(self.context, [ONE, abs(self.formula) ** 0.25])
        size = float(found.ratio(1).value[0]) ** 4
        distances = (size if 0 < size < math.inf else 1.0) * 1.25 ** np.arange(-4, 100)
        sides = []
        for side in (-1, 1):
            tail = self.space.times(compare("gt", side * self.formula, _PLACE)).integral(
                self.context
            )
            found = tail.run({_PLACE.value: distances}, 1e-3)
            with np.errstate(all="ignore"):
                chances = np.nan_to_num(
                    (found.sizes[0] + found.errors[0]) * np.exp(found.log_scale), nan=1.0
                )
            sides.append((distances, np.minimum.accumulate(chances)))
        return sides

    def _range(
        self, ladder: list[tuple[Floats, Floats]], lost: float
    ) -> tuple[float, float, float]:
        """Where to clip a draw, and a bound on what that changes.

        With no tilt, a clipped draw changes the event only if the others outweigh it.
        """
        ends, total = [], 0.0
        for (distances, chances), (_, opposite) in zip(ladder, ladder[::-1], strict=True):
            places = np.searchsorted(distances, distances / self.n, "right") - 1
            others = np.minimum(self.n * np.where(places >= 0, opposite[places], 1.0), 1.0)
            harm = self.n * chances * (others if self.slope == 0 else 1.0)
            first = int(np.argmax(harm <= lost)) if harm[-1] <= lost else -1
            ends.append(float(distances[first]))
            total += float(harm[first])
        reach = (
            max(ends)
            if self.slope == 0 and self.n > 1 and all(c[-1] > 0 for _, c in ladder)
            else 0.0
        )
        return -max(ends[0], reach), max(ends[1], reach), total

    def _masses(self, formula: Formula, step: float, first: int, last: int) -> Floats:
        """The shares of the points first * step to last * step, with the tails at the two ends."""
        distance = (formula - _PLACE) / _STEP
        hat = self.space.times(
            apply("max", 0, 1 - abs(distance)) * compare("lt", abs(distance), 1)
        ).integral(self.context)
        masses = [
            hat.run({_PLACE.value: step * np.arange(first + 1, last), _STEP.value: step}, 1e-10)
        ]
        for side, end in ((-1, first), (1, last)):
            ramp = apply("min", 1, 1 + side * distance) * compare("gt", side * distance, -1)
            masses.append(
                self.space.times(ramp)
                .integral(self.context)
                .run({_PLACE.value: step * end, _STEP.value: step}, 1e-10)
            )
        inner, left, right = (each.estimate() for each in masses)
        found: Floats = np.r_[left.value, inner.value, right.value]
        self._blur = float(np.r_[left.error, inner.error, right.error].sum())
        return found / float(found.sum())

    def _on_lattice(
        self, step: Fraction, offset: Fraction, low: float, high: float, is_strict: bool
    ) -> tuple[float, float]:
        first, last = math.floor((low - offset) / step) - 1, math.ceil((high - offset) / step) + 1
        if last - first > 4 * _MOST_POINTS:
            raise Unverified("a draw takes too many values for the law of their sum to be found")
        masses = self._masses((self.formula - offset) / step, 1.0, first, last)
        edge = -self.n * offset / step
        least = math.floor(edge) + 1 if is_strict else math.ceil(edge)
        law, start, noise = self._law(masses, first)
        places = start + np.arange(len(law))
        weights = np.exp(
            -self.slope * float(step) * (places[places >= least] - least + float(least - edge))
        )
        return float(law[places >= least] @ weights), noise * math.sqrt(len(weights)) * float(
            np.linalg.norm(weights)
        ) ** 0.5 if len(weights) else 0.0

    def _extrapolated(self, low: float, high: float, count: int) -> tuple[float, float]:
        step = (high - low) / count
        first, last = 8 * math.floor(low / step / 8), 8 * math.ceil(high / step / 8)
        masses = self._masses(self.formula, step, first, last)
        values, atoms, noise = [], [], 0.0
        for level in range(4):
            law, start, own = self._law(masses, first)
            places = start + np.arange(len(law))
            above = places > 0
            atoms.append(float(law[places == 0].sum()))
            values.append(law[above] @ np.exp(-self.slope * step * places[above]) + atoms[-1] / 2)
            noise += own * math.sqrt(len(law))
            if level < 3:
                masses, first, step = (
                    np.convolve(masses, [0.5, 1, 0.5], "same")[::2],
                    first // 2,
                    2 * step,
                )
        once = (4 * np.array(values[:-1]) - values[1:]) / 3
        twice = (16 * once[:-1] - once[1:]) / 15
        # The mass at 0 falls with the step, unless the sum has an atom there.
        atom = abs(16 * atoms[0] - 10 * atoms[1] + atoms[2]) / 7
        return float(twice[0]), float(
            abs(twice[0] - twice[1]) + abs(twice[0] - once[0]) + atom + noise
        )

    def _law(self, masses: Floats, first: int) -> tuple[Floats, int, float]:
        """That of the sum, from a first place on, and the error of each of its masses."""
        places = np.arange(len(masses))
        mean = float(masses @ places)
        spread = math.sqrt(self.n * float(masses @ (places - mean) ** 2))
        wanted = min(self.n * (len(masses) - 1) + 1, 8 * len(masses) + 24 * spread)
        length = 1 << math.ceil(math.log2(wanted))
        if length > _LONGEST:
            raise Unverified(
                "the sum takes too many values for its law to be found",
                hint="`.rate` and `.upper` stand",
            )
        law = np.fft.irfft(np.fft.rfft(masses, length) ** self.n, length)
        if length > self.n * (len(masses) - 1):
            return law, self.n * first, 8 * EPSILON * self.n * float(law.max())
        start = round(self.n * mean) - length // 2
        law = np.roll(law, -start % length)
        # What lies far from the mean bounds what has wrapped around.
        far = abs(law[: length // 16].sum()) + abs(law[-length // 16 :].sum())
        return (
            law,
            self.n * first + start,
            8 * EPSILON * self.n * float(law.max()) + far / math.sqrt(length),
        )
