"""Which of the places where a formula may vanish are roots, and which are jumps, poles or noise."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from blythdsl.analysis.bounds import CONTINUOUS, UNDEFINED, Bounds
from blythdsl.analysis.intervals import enclose, has_bounds
from blythdsl.analysis.like_terms import box_cost, stacked
from blythdsl.analysis.limits import exact_value
from blythdsl.analysis.singularities import with_limits
from blythdsl.analysis.zeros import ZeroSearch
from blythdsl.formula.nodes import Formula
from blythdsl.formula.scaling import Scaling
from blythdsl.numerics.outward import LARGEST, TINY
from blythdsl.numerics.subdivision import by_sign, is_one_place, simplest_between, subdivided

# Limits on effort: the boxes of one search, and the searches of parts that had too many.
_MOST_BOXES, _MOST_SEARCHES, _MOST_RESCALED = 4000, 24, 4
# Rounding hides the sign this far, for its size, around a root of multiplicity up to 4.
_TOUCHING = 1e-3
# This many widths from such a root, the values are this many times their rounding.
_CLEAR = 32
# Across a jump the values differ as much on a stretch as on one this many times as wide.
_WIDER, _AS_MUCH = 1e6, 1 / 8


class Root(NamedTuple):
    """If it is not `proved`, the formula is only 0 there to within its rounding."""

    at: float
    error: float
    proved: bool = True


class _Stretch(NamedTuple):
    low: float
    high: float
    before: float
    after: float
    continuous: bool
    capped: bool


@dataclass
class Roots:
    """Each list is in order. There is no other root, except perhaps on the stretches listed.

    `jumps` are changes of sign with no root. Rounding or overflow has `hidden` the sign on some
    stretches, and others were left `unsearched`.
    """

    roots: list[Root] = field(default_factory=list)
    jumps: list[float] = field(default_factory=list)
    hidden: list[tuple[float, float]] = field(default_factory=list)
    unsearched: list[tuple[float, float]] = field(default_factory=list)


def roots_of(formula: Formula, x: Formula, low: float, high: float) -> Roots:
    """From `low` upwards. Where there are too many to list, it stops after the first few."""
    with np.errstate(all="ignore"):
        found = _Search(formula, x, low, high).run()
        first = found.roots[0].at if found.roots else math.inf
        hidden = [each for each in found.hidden if each[0] < first][:_MOST_RESCALED]
        # A sign may change somewhere within a long stretch on which the formula underflows.
        vague = {
            (max(low, root.at - root.error), min(high, root.at + root.error)): root
            for root in found.roots[:1]
            if root.error > _TOUCHING * abs(root.at) > 0
        }
        hidden += vague
        pending = set(hidden)
        # With its scale taken out, or its factors' scales joined, the formula has the same signs.
        forms = (Scaling().split(formula)[0], Scaling().plain(formula)) if hidden else ()
        for form, stretch in product(dict.fromkeys(forms), hidden):
            if form is formula or stretch not in pending or not has_bounds(form):
                continue
            inner = _Search(form, x, *stretch).run()
            if all(root.proved for root in inner.roots) and not inner.unsearched:
                pending.remove(stretch)
                if stretch in vague:
                    found.roots.remove(vague[stretch])
                else:
                    found.hidden.remove(stretch)
                found.hidden, found.roots = found.hidden + inner.hidden, found.roots + inner.roots
        return Roots(sorted(found.roots), found.jumps, sorted(found.hidden), found.unsearched)


class _Search:
    def __init__(self, formula: Formula, x: Formula, low: float, high: float) -> None:
        self.formula, self.x, self.ends = formula, x, (low, high)
        self.mended = stacked(with_limits(formula, x, low, high), x)
        self.zeros = ZeroSearch(self.mended, x, box_cost(formula))

    def run(self) -> Roots:
        found, searches = Roots(), 0
        waiting = [_Stretch(*self.ends, 0, 0, continuous=False, capped=True)]
        while waiting:
            each = waiting.pop()
            if not each.capped:
                self._file(each, found)
            elif found.roots or searches == _MOST_SEARCHES:
                found.unsearched.append((each.low, each.high))
            else:
                searches += 1
                waiting += reversed(self._within(each.low, each.high))
        return found

    def _within(self, low: float, high: float) -> list[_Stretch]:
        zeros = self.zeros.run(low, high, most=_MOST_BOXES)
        parts = (zeros.low, zeros.high, zeros.before, zeros.after, zeros.continuous)
        wide = zeros.capped[0] & ~is_one_place(zeros.low, zeros.high)
        found = list(map(_Stretch, *(part.tolist() for part in (*parts, wide))))
        first = next((each for each in found if each.capped), None)
        if first is None:
            return found
        # Its lowest part gets the next search to itself.
        _, starts, stops = by_sign(np.array([first.low]), np.array([first.high]))
        cuts = subdivided(starts, stops, 2)[1].tolist()
        cuts = sorted({first.low, first.high, *(cut for cut in cuts if abs(cut) != TINY)})
        index = found.index(first)
        found[index : index + 1] = [first._replace(low=a, high=b) for a, b in pairwise(cuts)]
        return found

    def _over(self, low: float, high: float) -> Bounds:
        return enclose(self.mended, {self.x.value: (low, high)})

    def _file(self, stretch: _Stretch, found: Roots) -> None:
        low, high = stretch.low, stretch.high
        at = float(simplest_between(low, high))
        error = max(at - low, high - at) + math.ulp(at)
        narrow = math.isfinite(error) and (is_one_place(low, high) or error <= _TOUCHING * abs(at))
        crosses = stretch.before * stretch.after < 0
        exact = self._exact_root(low, high) if len(found.roots) < 2 or not crosses else None
        if found.roots and low <= found.roots[-1].at + found.roots[-1].error:
            return
        if exact is not None:
            found.roots.append(exact)
        elif stretch.continuous and crosses and math.isfinite(error):
            found.roots.append(Root(at, error))
        elif not (narrow and self._stands_out(low, high)):
            found.hidden.append((low, high))
        elif self._closes_on_zero(low, high):
            found.roots.append(Root(at, error, proved=False))
        elif crosses:
            found.jumps.append(at)

    def _exact_root(self, low: float, high: float) -> Root | None:
        """A decimal at which the formula is exactly 0: the first, if it is 0 on a whole stretch."""
        start = low + 64 * math.ulp(low) if math.isfinite(low) else low
        for place in dict.fromkeys(simplest_between(low, np.minimum([start, high], high)).tolist()):
            if not math.isfinite(place) or abs(place) == LARGEST:
                continue
            exact = exact_value(self.formula, self.x, place)
            if exact == 0:
                return Root(place, 0.0)
            if exact is None and self._over(place, place).is_zero:
                return Root(place, 4 * math.ulp(place) * (place != 0))
        return None

    def _stands_out(self, low: float, high: float) -> bool:
        """Whether the values beside a stretch are far above their rounding, as noise's are not."""
        margin = _CLEAR * max(high - low, 1e-12 * abs(low), 1e-30)
        places = np.array([low - margin, high + margin])
        found = enclose(self.mended, {self.x.value: (places, places)})
        clear = _CLEAR * (found.high - found.low) <= np.minimum(abs(found.low), abs(found.high))
        return bool(np.all(clear | (found.regularity == UNDEFINED)))

    def _closes_on_zero(self, low: float, high: float) -> bool:
        """Whether the values shrink towards the stretch; at a jump or a pole they do not."""
        own = self._over(low, high)
        if low <= 0 <= high:
            # Floats crowd towards 0, so a value that underflows beside it is no root.
            return bool(own.regularity >= CONTINUOUS)
        margin = _WIDER * max(high - low, math.ulp(low))
        wider = self._over(low - margin, high + margin)
        shrinks = own.high - own.low < _AS_MUCH * (wider.high - wider.low)
        return bool(np.isfinite(own.high - own.low) and (shrinks or own.regularity >= CONTINUOUS))
