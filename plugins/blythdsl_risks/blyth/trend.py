"""The fourth check: whether the unnormalised gap is seen to vanish."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.blyth.report import Check

# A gap vanishes, as far as a table can show, if it has fallen tenfold and still falls like a power.
# A slower power passes for a logarithm, which admissible and inadmissible rules both show.
_FALL = 10
_LEAST_POWER = 0.25
# The last power must keep this share of the one before it, or the gap is levelling off.
_KEPT = 0.8
# Over a longer step in the index, a gap may fall, turn and rise unseen.
_WIDEST_STEP = 4.5
# Weights that keep less of their mass on a fixed set are fading, which makes any gap vanish.
_STILL_HELD = 0.5


def powers_of(points: list[tuple[float, Estimate]]) -> list[float]:
    """The least power at which the gap falls, over each step from one size to the next."""
    with np.errstate(all="ignore"):
        return [
            float(np.log((early.value - early.error) / (late.value + late.error)) / np.log(b / a))
            for (a, early), (b, late) in itertools.pairwise(points)
        ]


def slowing(powers: list[float]) -> str:
    """How a fall at these powers fails to last, if it does."""
    if not powers or not powers[-1] >= _LEAST_POWER:
        return "no longer like a power of {index}"
    levelling = len(powers) > 1 and powers[-1] < _KEPT * min(powers[-2], 1)
    return "is levelling off" if levelling else ""


@dataclass(frozen=True, eq=False)
class Trend:
    """`rows` are those that count, by rising `sizes`; `held` is the mass on a fixed set."""

    index: str
    indices: Floats
    sizes: Floats
    rows: Any
    gaps: Estimate
    masses: Estimate
    held: Estimate

    def check(self, gap_before: Callable[[float], Estimate] | None) -> Check:
        gaps = self.gaps.value[self.rows]
        if not len(gaps) or not np.isfinite(gaps).all():
            return Check(False, "G is not finite at every index")
        last = f"{self.index} = {self.indices[self.rows[-1]]:g}"
        held = self.held.value[self.rows]
        if held[-1] < _STILL_HELD * held[0]:
            return Check(False, f"G says nothing, since the weights have faded by {last}")
        if gaps[-1] == 0:
            return Check(True, f"G is zero at {'every index' if not gaps.any() else last}")
        fall = gaps.max() / (gaps[-1] + self.gaps.error[self.rows[-1]])
        span = f"from {gaps.max():.4g} to {gaps[-1]:.4g} at {last}"
        if fall < _FALL:
            moved = (
                f"has fallen only {span}"
                if fall > 1.001
                else f"has not fallen: it is {gaps[-1]:.4g} at {last}"
            )
            return Check(False, f"G {moved}")
        powers = self._powers(gap_before)
        if how := slowing(powers):
            return Check(False, f"G has fallen {span}, but {how.format(index=self.index)}")
        sign = -1 if self.sizes is self.indices else 1
        rate = (
            f"like {self.index}^{sign * powers[-1]:.2f}"
            if powers[-1] < 10
            else "faster than a power"
        )
        return Check(True, f"G has fallen {span}, and is still falling {rate}")

    def _powers(self, gap_before: Callable[[float], Estimate] | None) -> list[float]:
        """The rates of fall over the last two steps; a long last step is first cut short."""
        points = [(self.sizes[row], self.gaps[row]) for row in self.rows if self.sizes[row] > 0]
        if gap_before and len(points) > 1 and points[-1][0] > _WIDEST_STEP * points[-2][0]:
            size = points[-1][0] / 2
            size = math.ceil(size) if points[-1][0] % 1 == 0 and size > 1 else size
            points.insert(-1, (size, gap_before(size)))
        return powers_of(points[-3:])

    def failure(self, check: Check) -> str:
        """A failed check as a sentence, which says so when only the normalised gap vanishes."""
        gaps = self.gaps.value[self.rows]
        normalised = gaps / self.masses.value[self.rows]
        if normalised.max() < _FALL * normalised[-1]:
            return f"{check.text}."
        return (
            f"The normalised gap D vanishes, falling from {normalised.max():.3g} to "
            f"{normalised[-1]:.3g}, but {check.text}. "
            "Blyth's method needs G = Z D to vanish, not D."
        )
