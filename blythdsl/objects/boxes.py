"""Domains as boxes, over which formulas can be bounded and claims decided."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.proofs import Box, Finding, Range, decide
from blythdsl.formula import Formula, apply
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch

Domains: TypeAlias = Iterable[tuple[Formula, Domain]]


class Product:
    """Coordinates with their domains, whose ends may depend on the earlier ones."""

    def __init__(self, domains: Domains) -> None:
        self._domains = list(domains)

    def box(self, outer: Box | None = None) -> dict[str, Range]:
        """The closed ranges, with those of the `outer` variables that the ends hold."""
        box = dict(outer or {})
        for x, domain in self._domains:
            if isinstance(domain, Stretch):
                box[x.value] = enclose(domain.low, box).ends[0], enclose(domain.high, box).ends[1]
            elif isinstance(domain, Finite):
                lows, highs = zip(*(enclose(p, box).ends for p in domain.points), strict=True)
                box[x.value] = min(lows), max(highs)
        return box

    def inner_box(self) -> dict[str, Range]:
        """Without the intervals' ends: for what need only hold almost everywhere."""
        return self._without_ends(closed_too=True)

    def exact_box(self) -> dict[str, Range]:
        """Without the open ends: for what must hold at every point."""
        return self._without_ends(closed_too=False)

    def _without_ends(self, *, closed_too: bool) -> dict[str, Range]:
        box = self.box()
        for x, domain in self._domains:
            if isinstance(domain, Interval):
                low, high = box[x.value]
                box[x.value] = (
                    _inward(low, high) if closed_too or not domain.low_closed else low,
                    _inward(high, low) if closed_too or not domain.high_closed else high,
                )
        return box

    def decide(self, claim: Formula) -> Finding:
        """Whether a condition holds at every point, closed ends included."""
        # A box may be larger than the domains, and a counterexample must lie in them.
        outside = [
            apply("not", domain.contains(x))
            for x, domain in self._domains
            if x.value in claim.variables and (domain.variables or isinstance(domain, Finite))
        ]
        whole = [x.value for x, domain in self._domains if isinstance(domain, Integers)]
        return decide(apply("or", claim, *outside), self.exact_box(), whole)


def _inward(end: float, other: float) -> float:
    return end if math.isinf(end) else math.nextafter(end, other)
