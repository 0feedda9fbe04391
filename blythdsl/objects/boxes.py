"""Domains as boxes, over which formulas can be bounded and claims decided."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from blythdsl.analysis.proofs import Box, Finding, Range, decide, range_of
from blythdsl.formula import Formula, apply
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch

Domains: TypeAlias = Iterable[tuple[Formula, Domain]]


def box_of(domains: Domains, outer: Box | None = None) -> dict[str, Range]:
    """The closed ranges of coordinates, whose ends may depend on `outer` and on earlier ones."""
    box = dict(outer or {})
    for coordinate, domain in domains:
        if isinstance(domain, Stretch):
            box[coordinate.value] = range_of(domain.low, box)[0], range_of(domain.high, box)[1]
        elif isinstance(domain, Finite):
            lows, highs = zip(*(range_of(point, box) for point in domain.points), strict=True)
            box[coordinate.value] = min(lows), max(highs)
    return box


def inside(domains: Domains) -> dict[str, Range]:
    """As `box_of`, without the intervals' ends: for what need only hold almost everywhere."""
    return _without_ends(list(domains), closed_too=True)


def exact_box(domains: Domains) -> dict[str, Range]:
    """As `box_of`, without the open ends: for what must hold at every point."""
    return _without_ends(list(domains), closed_too=False)


def _without_ends(domains: list[tuple[Formula, Domain]], *, closed_too: bool) -> dict[str, Range]:
    box = box_of(domains)
    for coordinate, domain in domains:
        if isinstance(domain, Interval):
            low, high = box[coordinate.value]
            box[coordinate.value] = (
                _inward(low, high) if closed_too or not domain.low_closed else low,
                _inward(high, low) if closed_too or not domain.high_closed else high,
            )
    return box


def _inward(end: float, other: float) -> float:
    return end if math.isinf(end) else math.nextafter(end, other)


def decide_on(claim: Formula, domains: Domains) -> Finding:
    """Whether a condition holds at every point of the domains, closed ends included."""
    domains = list(domains)
    # A box may be larger than the domains, and a counterexample must lie in them.
    outside = [
        apply("not", domain.contains(x))
        for x, domain in domains
        if x.value in claim.variables and (domain.variables or isinstance(domain, Finite))
    ]
    whole = [x.value for x, domain in domains if isinstance(domain, Integers)]
    return decide(apply("or", claim, *outside), exact_box(domains), whole)
