"""Integrals over several coordinates: each node of the outer rule is an inner integral.

The errors of the inner integrals are the outer integrand's noise, and so reach its error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from blythdsl.analysis.features import Features, features_of, may_have_pole
from blythdsl.analysis.solving import solutions
from blythdsl.analysis.steepness import bump_centres, steep_terms
from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, walk
from blythdsl.integration.hidden import HiddenFeatures
from blythdsl.integration.integrand import Allowance, Batch, BoundIntegrand, Integrand
from blythdsl.integration.joint_modes import JointModes
from blythdsl.integration.line import LineIntegral
from blythdsl.integration.plan import Plan, Planner
from blythdsl.integration.splitting import pieces_of, product_of_pieces
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.panels import NODES
from blythdsl.numerics.quadrature import NEGLIGIBLE
from blythdsl.numerics.sampling import Sample
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.domains import Stretch
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component

_INNER_ITEMS = 3000
# Limits on effort. An integral that meets one is refused.
_MOST_MEETINGS = 20_000
_OPERATIONS_EACH = 3e9
# Each of three levels refines toward a pole, so the last digits would cost most of the work.
_FINEST_AT_A_POLE = 1e-8
# A growth that stops short of this is seen to stop, before it is taken for a divergence.
_FAR = 1e60
_REMOTE = 1e20


def nested(
    component: Component, factors: tuple[Formula, ...], cuts: tuple[Formula, ...], plan: Planner
) -> Plan:
    (x, domain), *others = component.domains
    assert isinstance(domain, Stretch)
    inner = frozenset(name.value for name, _ in others)
    own, rest = _parted(component.density, x, inner)
    within = Component(tuple(others), rest, component.landmarks)
    features = _outer_features(x, own, within, factors, inner)
    hidden = HiddenFeatures(x, own, [ONE] * len(factors), features.switches)
    line = LineIntegral(x, domain, features, None, factors, cuts, hidden)
    outer = Integrand(x, own, [ONE], features.switches, line.counted)
    tied = any(may_have_pole(n) and inner < n.variables for n in walk(rest, *factors))
    finest = _FINEST_AT_A_POLE if len(inner) > 1 and tied else 0.0
    # With no mass among the factors the weight is a law, whose outer margin is its own part.
    modes = JointModes.needed_for(component, rest) if factors[0] is ONE else None
    return _Nested(x, line, outer, plan(within, factors, ()), len(factors), finest, modes)


def _parted(product: Formula, x: Formula, inner: frozenset[str]) -> tuple[Formula, Formula]:
    """The factors that hold no inner coordinate, and the others."""
    pieces = pieces_of(product, inner | x.variables)
    own = product_of_pieces([piece for piece in pieces if not piece.variables & inner])
    return own, product_of_pieces([piece for piece in pieces if piece.variables & inner])


def _outer_features(
    x: Formula, own: Formula, within: Component, factors: Sequence[Formula], inner: frozenset[str]
) -> Features:
    """The features that need no inner coordinate, and where the inner features meet an end."""
    nodes = list(walk(within.density, *factors))
    ends = [end for _, domain in within.domains for end in domain.formulas]
    numbers = [end for end in ends if not isinstance(end.value, str)]
    free = [node for node in [*nodes, *ends] if not node.variables & inner]
    features = features_of(own, free, x)
    # A term of a mixture may peak in x by its own factors, whatever its inner ones are.
    terms = [term for term in steep_terms([within.density, *factors], x) if term.variables & inner]
    bumps = [1 + _parted(term, x, inner)[0] for term in terms]
    features.humps += features_of(ONE, bumps, x).humps
    features.bells += features_of(own, [b for b in bumps if not bump_centres([b], x)], x).bells
    features.bells += [
        (mark.location, mark.scale)
        for mark in within.landmarks
        if mark.coordinate is x and not (mark.location.variables | mark.scale.variables) & inner
    ]
    y, domain = within.domains[0]
    if len(inner) == 1:
        theirs = features_of(within.density, factors, y)
        places = list(dict.fromkeys([*domain.formulas, *theirs.breaks, *theirs.poles]))
        moving = [place for place in places if place.depends_on(x)]
        still = [place for place in places if not place.depends_on(x)]
        if len(moving) * len(places) > _MOST_MEETINGS:
            raise Unverified(f"too many jumps and poles in {y} move with {x} to follow them all")
        gaps = [a - b for index, a in enumerate(moving) for b in (*moving[:index], *still)]
        meetings = [p for gap in gaps for p in solutions(gap, x) or []]
        features.breaks += meetings
        features.centres += _ends_of_ridges(theirs.centres, domain.formulas, x)
        features.poles += features_of(ONE, [*theirs.breaks, *theirs.poles], x).poles
    tangled = features_of(within.density, factors, x)
    centres = [place for place in tangled.centres if not place.variables & inner]
    features.centres += centres
    features.rough |= tangled.rough
    if any(may_have_pole(n) and x.value in n.variables and n.variables & inner for n in nodes):
        features.poles += centres[:3]
    unbounded = any(end.is_constant and abs(end.value) == np.inf for end in numbers)
    features.opaque |= unbounded or any(may_have_pole(n) or n.op == "opaque" for n in nodes)
    features.poles = list(dict.fromkeys(features.poles))
    return features


def _ends_of_ridges(
    centres: Sequence[Formula], ends: Sequence[Formula], x: Formula
) -> list[Formula]:
    """Where an inner peak leaves its range, if that is farther out than a tail is measured."""
    gaps = (centre - end for centre in centres if centre.depends_on(x) for end in ends)
    places = (place for gap in gaps for place in solutions(gap, x) or [] if place.is_constant)
    return [place for place in places if _FAR < abs(place.value) < np.inf]


@dataclass(frozen=True)
class _Nested(Plan):
    x: Formula
    line: LineIntegral
    outer: Integrand
    inner: Plan
    factors: int
    finest: float
    modes: JointModes | None

    def run(self, batch: Batch, rtol: float) -> Integrals:
        if batch.allowance.left == np.inf:
            batch = replace(batch, allowance=Allowance(_OPERATIONS_EACH * batch.count**0.5))
        rtol = max(rtol, self.finest)
        source = _Inner(self, batch, rtol)
        checks = [partial(self.modes.missed, source)] if self.modes else []
        found = self.line.solve(source, batch, rtol, *checks)[0]
        passed_on = (found.status != Status.FINITE) & (found.status == source.status)
        found.reasons[passed_on] = source.reasons[passed_on]
        return replace(found, method="nested quadrature")


def _diverges(status: Any) -> Any:
    return (status != Status.FINITE) & (status != Status.UNKNOWN)


def _doubt_remote_divergences(found: Integrals, items: Indices, places: Floats, known: Any) -> None:
    """At a remote outer node, an inner integrand may turn only past where it can be measured.

    So a divergence that is measured there stands only beside one at an ordinary node.
    """
    is_infinite = _diverges(found.status)
    is_remote = (abs(places) > _REMOTE) | ((abs(places) < 1 / _REMOTE) & (places != 0))
    doubtful = is_infinite & found.measured & is_remote
    if doubtful.any():
        is_seen = _diverges(known)
        factor, node = np.nonzero(is_infinite & ~doubtful)
        is_seen[factor, items[node]] = True
        doubtful &= ~is_seen[:, items]
        found.status[doubtful] = Status.UNKNOWN
        found.reasons[doubtful] = "an inner integrand still grows where it is last measured"


class _Inner:
    """The inner integrals as the outer integrand. It keeps the reasons of those that fail."""

    costly = opaque = True
    neglected = NEGLIGIBLE
    chunk = _INNER_ITEMS // NODES

    def __init__(self, plan: _Nested, batch: Batch, rtol: float) -> None:
        self.plan, self.batch, self.rtol = plan, replace(batch, cuts=None), rtol
        self.factors = plan.factors
        self.outer = BoundIntegrand(plan.outer, batch)
        blank = Integrals.zeros(plan.factors, batch.count)
        self.status, self.reasons = blank.status, blank.reasons
        self.seen: list[tuple[Indices, Floats, Floats]] = []

    def marginal(self, item: int, places: Floats) -> Floats:
        self.sample(np.full(len(places), item), places, np.zeros((1, len(places))), None)
        return self.seen[-1][2]

    def switches(self, item: Indices, anchor: Floats, offset: Floats) -> Sequence[Floats]:
        return self.outer.switches(item, anchor, offset)

    def sample(self, item: Indices, anchor: Floats, offset: Floats, rows: slice | None) -> Sample:
        own = self.outer.sample(item, anchor, offset, None)
        items = np.broadcast_to(item, offset.shape).ravel()
        places = (anchor + offset).ravel()
        found = Integrals.zeros(self.factors, offset.size)
        live = np.flatnonzero(own.weight > -np.inf)
        for start in range(0, len(live), _INNER_ITEMS):
            block = live[start : start + _INNER_ITEMS]
            batch = self.batch[items[block]].including({self.plan.x: places[block]})
            found.put(block, self.plan.inner.run(batch, self.rtol / 2))
        if self.plan.modes:
            masses = own.weight.ravel() + found.log_scale + np.log(found.sizes[0])
            self.seen.append((items, places, np.where(found.status[0], np.nan, masses)))
        _doubt_remote_divergences(found, items, places, self.status)
        factor, failed = np.nonzero(found.status)
        self.status[factor, items[failed]] = found.status[factor, failed]
        last = {(j, items[at]): at for j, at in zip(factor, failed, strict=True)}
        for (j, each), at in last.items():
            self.reasons[j, each] = f"{found.reasons[j, at]}, at {self.plan.x} = {places[at]:.6g}"
        largest = np.where(np.isfinite(found.sizes), found.sizes + found.errors, 0).max(axis=0)
        empty = (largest == 0) & ~found.status.any(axis=0)
        largest = np.where(largest > 0, largest, 1.0)
        logs = np.where(empty, -np.inf, found.log_scale + np.log(largest))
        logs = np.where(found.status.any(axis=0), np.maximum(logs, -1e200), logs)
        values, errors = (
            (a / largest).reshape(-1, *offset.shape) for a in (found.values, found.errors)
        )
        # On the scale of the largest factor, a much smaller one loses its digits.
        noise = errors + abs(values) * own.noise[0] + SMALLEST_NORMAL * (values != 0)
        weight = own.weight + logs.reshape(offset.shape)
        scales, blurs = [None] * self.factors, [own.blurs[0]] * (self.factors + 1)
        return replace(
            own, weight=weight, scales=scales, values=list(values), noise=list(noise), blurs=blurs
        )
