"""Integrals over one coordinate or none: by the written formula, or a family's stable form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from blythdsl.analysis.features import features_of
from blythdsl.analysis.solving import calls_in, coefficients
from blythdsl.formula import Formula, apply, compare, substitute, transform, walk
from blythdsl.formula.program import Program
from blythdsl.integration.atoms import AtAPoint, OverPoints
from blythdsl.integration.hermite import by_hermite
from blythdsl.integration.hidden import HiddenFeatures
from blythdsl.integration.integrand import Batch, BoundIntegrand, Integrand
from blythdsl.integration.line import LineIntegral
from blythdsl.integration.plan import Later, Nodes, Plan
from blythdsl.objects.domains import REAL, Integers, Stretch
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Landmark
from blythdsl.objects.numbers import EPSILON, Floats

# Past this size, constants that cancel while they are folded leave an error that nothing sees.
_LARGE_CONSTANT = 500
_CANCELLED = 1e-4
# So many terms are summed in less time than it takes to find out which of them matter.
_FEW_TERMS = 8000
# A larger error may come of a tie, such as a root of 1 - x / n, that the general sum settles.
_SHARP = 1e-10


def no_coordinate(component: Component, factors: tuple[Formula, ...]) -> Plan:
    at_a_point = partial(AtAPoint, factors=factors)
    return _TwoForms(component.density, component.landmarks, None, at_a_point)


def one_coordinate(
    component: Component, factors: tuple[Formula, ...], cuts: tuple[Formula, ...]
) -> Plan:
    ((x, domain),) = component.domains
    general = Later(partial(_by_panels, component, factors, cuts))
    exact = by_hermite(x, component.density, factors, general) if domain == REAL else None
    return exact or _by_terms(component, factors, general) or general.make()


def _by_terms(component: Component, factors: tuple[Formula, ...], general: Plan) -> Plan | None:
    ((x, domain),) = component.domains
    if (
        not isinstance(domain, Integers)
        or domain.variables
        or calls_in(component.density, *factors)
    ):
        return None
    low, high = domain.bounds()
    if not 0 <= high - low < _FEW_TERMS:
        return None
    terms = no_coordinate(replace(component, domains=()), factors)
    return _TermByTerm(OverPoints(x, range(int(low), int(high) + 1), terms), high - low, general)


@dataclass(frozen=True)
class _TermByTerm(Plan):
    """Nothing can hide in a sum of every term. `general` takes large batches, and the trouble."""

    terms: Plan
    length: float
    general: Plan

    def run(self, batch: Batch, rtol: float) -> Integrals:
        if batch.count * self.length < _FEW_TERMS:
            found = self.terms.run(batch, rtol)
            is_sharp = (found.errors <= _SHARP * found.sizes).all()
            if is_sharp and not (found.status.any() or found.faint.any()):
                return found
        return self.general.run(batch, rtol)

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        return self.general.nodes(batch, rtol)


def _by_panels(
    component: Component, factors: tuple[Formula, ...], cuts: tuple[Formula, ...]
) -> Plan:
    ((x, domain),), marks = component.domains, component.landmarks
    assert isinstance(domain, Stretch)
    weight, *simpler = written = [component.density, *factors]
    if isinstance(domain, Integers):
        weight, *simpler = transform(written, None, {apply("floor", x): x, apply("ceil", x): x})
    elif any(node.is_comparison for node in walk(*written)):
        weight, *simpler = transform(written, partial(_as_square, x))
    features = features_of(weight, simpler, x)
    features.bells += [(mark.location, mark.scale) for mark in marks if mark.coordinate is x]
    hidden = HiddenFeatures(x, weight, simpler, features.switches)
    line = LineIntegral(x, domain, features, weight, simpler, cuts, hidden)
    return _TwoForms(weight, marks, x, partial(_OnALine, line, simpler))


def _as_square(x: Formula, node: Formula) -> Formula | None:
    """A test of a quadratic whose roots all but meet, with its square completed.

    As it was written, its terms would cancel to rounding on all the stretch between them.
    """
    gap = node.args[0] - node.args[1] if node.is_comparison and node.depends_on(x) else None
    found = [each.value for each in (gap and coefficients(gap, x, 2)) or ()]
    if len(found) < 3 or not (all(isinstance(each, Fraction) for each in found) and all(found)):
        return None
    c, b, a = found
    is_written_so = any(each.op == "pow" and each.args[0].op == "add" for each in walk(node))
    if is_written_so or abs(least := c - b * b / (4 * a)) > _CANCELLED * abs(c):
        return None
    return compare(node.op, a * (x + b / (2 * a)) ** 2, -least)


class _TwoForms(Plan):
    """Where one form of the weight loses digits, the other is tried. Each is planned if needed."""

    def __init__(
        self,
        weight: Formula,
        marks: Sequence[Landmark],
        x: Formula | None,
        plan_of: Callable[[Formula], Plan],
    ) -> None:
        def varies(node: Formula) -> bool:
            return node.depends_on(x) if x else not node.is_constant

        pairs = {m.stable[0]: m.stable[1] for m in marks if m.stable and varies(m.stable[0])}
        self._weights = (weight, substitute(weight, pairs) if pairs else weight)
        calls = calls_in(*pairs.values())
        sizes = [arg for call in calls for arg in call.args if not (x and arg.depends_on(x))]
        self._sizes = Program(sizes)
        self._stable_first = any(map(_is_large, sizes))
        self._plan_of, self.is_cheap = plan_of, x is None
        self._plans: dict[Formula, Plan] = {}

    def _plan(self, weight: Formula) -> Plan:
        if weight not in self._plans:
            self._plans[weight] = self._plan_of(weight)
        return self._plans[weight]

    def _by_written(self, batch: Batch, rtol: float) -> Integrals:
        return self._plan(self._weights[0]).run(batch, rtol)

    def _by_stable(self, batch: Batch, rtol: float) -> Integrals:
        found = self._plan(self._weights[1]).run(batch, rtol)
        # Rounding x or a parameter moves a peak by this share of its width.
        arguments = abs(batch.table(self._sizes))
        size = arguments.max(axis=0, initial=1)
        # The rounding of a chance near 1 is large beside its complement.
        rest = np.where(arguments < 1, 1 - arguments, 1).min(axis=0, initial=1)
        share = np.maximum(8 * (8 + np.sqrt(size)), 2 * (1 + np.sqrt(size * rest)) / rest)
        floor = EPSILON * share * np.nan_to_num(found.sizes, posinf=0)
        return replace(found, errors=found.errors + floor)

    def run(self, batch: Batch, rtol: float) -> Integrals:
        if self._weights[0] is self._weights[1]:
            return self._by_written(batch, rtol)
        first, second = (self._by_written, self._by_stable)[:: -1 if self._stable_first else 1]
        found = first(batch, rtol)
        lost = _lost(found)
        poor = np.flatnonzero(lost > max(2 * rtol, 1e-8 * self._stable_first))
        if len(poor):
            again = second(batch[poor], rtol)
            better = _lost(again) < lost[poor]
            found.put(poor[better], again.of(better))
        return found

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        return self._plan(self._weights[0]).nodes(batch, rtol)


class _OnALine(Plan):
    def __init__(self, line: LineIntegral, factors: Sequence[Formula], weight: Formula) -> None:
        self.line = line
        self.integrand = Integrand(line.x, weight, factors, line.features.switches, line.counted)

    def run(self, batch: Batch, rtol: float) -> Integrals:
        return self.line.solve(BoundIntegrand(self.integrand, batch), batch, rtol)[0]

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        source = BoundIntegrand(self.integrand, batch)
        panels = self.line.solve(source, batch, rtol)[1]
        if not len(panels):
            return panels.item, panels.width, panels.width
        anchor, offset, stretch = panels.places(panels.steps())
        logs = source.log_weight(panels.item, anchor, offset) + (0 if stretch is None else stretch)
        logs = logs + np.log(panels.weights() * panels.width)
        # Panel by panel, they come in long runs that are quick to sort.
        return np.repeat(panels.item, len(logs)), (anchor + offset).T.ravel(), logs.T.ravel()


def _is_large(node: Formula) -> bool:
    return node.is_constant and bool(abs(node.value) > _LARGE_CONSTANT)


def _lost(found: Integrals) -> Floats:
    """Each item's relative error in its best integral, which is the weight's own."""
    shares = np.where(found.status == Status.FINITE, found.errors / found.sizes, np.nan)
    best = np.nan_to_num(np.fmin.reduce(shares, axis=0))
    return np.where((found.status == Status.UNKNOWN).any(axis=0), np.inf, best)
