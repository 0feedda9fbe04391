"""Choosing how to integrate over a component's coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blythdsl.errors import Unverified
from blythdsl.formula import Formula, exp, opaque, substitute, var, walk
from blythdsl.formula.program import Program
from blythdsl.integration.atoms import OverPoints
from blythdsl.integration.contrasts import by_contrast
from blythdsl.integration.hubs import through_a_hub, without_conjugates
from blythdsl.integration.integrand import COMPUTED, Batch
from blythdsl.integration.marginals import with_rising_factorials
from blythdsl.integration.nested import nested
from blythdsl.integration.periods import by_remainders
from blythdsl.integration.plan import Nodes, Plan, Sum
from blythdsl.integration.products import separated
from blythdsl.integration.shears import by_shares, sheared
from blythdsl.integration.single import no_coordinate, one_coordinate
from blythdsl.objects.domains import Finite, Integers
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.measures import Component

# Each level costs some hundred nodes, so a fourth is out of reach.
_DEEPEST = 3
# In nodes. The series of a longer density, at each outer place, cost more than its closed forms.
_LONG = 60


class TooManyCoordinates(Unverified):
    """More coordinates are tied together than nested quadrature can take."""


def plan_for(
    component: Component, factors: tuple[Formula, ...], cuts: tuple[Formula, ...] = ()
) -> Plan:
    names = {x.value for x, _ in component.domains}
    fixed = [
        node
        for node in walk(*component.formulas, *factors, *cuts)
        if node.op == "opaque" and not node.variables & names
    ]
    if fixed and names:
        return _Precomputed.of(fixed, component, factors, cuts)
    if not names:
        return no_coordinate(component, factors)
    finite = [pair for pair in component.domains if isinstance(pair[1], Finite)]
    if len(names) > 1 and (product := separated(component, factors, plan_for)):
        return product
    is_large = len(names) - len(finite) >= _DEEPEST and not cuts
    is_long = (
        len(names) - len(finite) == 2 and not cuts and len(list(walk(component.density))) > _LONG
    )
    is_too_large = is_large and len(names) - len(finite) > _DEEPEST
    if is_too_large and (
        smaller := by_shares(component, factors, plan_for, _DEEPEST)
        or by_contrast(component, factors, plan_for)
    ):
        return smaller
    if (is_large or is_long) and (smaller := without_conjugates(component, factors, plan_for)):
        return smaller
    if finite:
        return _without_finite(finite, component, factors, cuts)
    if periodic := by_remainders(component, factors, cuts, plan_for):
        return periodic
    if len(names) == 1:
        is_counted = isinstance(component.domains[0][1], Integers)
        line = component if is_counted else with_rising_factorials(component)
        return one_coordinate(line, factors, cuts)
    if is_large and (shallow := through_a_hub(component, factors, plan_for, _DEEPEST)):
        return shallow
    if is_large and (smaller := sheared(component, factors, plan_for)):
        return smaller
    if len(names) > _DEEPEST:
        raise TooManyCoordinates(
            f"it ties {len(names)} coordinates together, and nested quadrature takes {_DEEPEST}"
        )
    return nested(with_rising_factorials(component), factors, cuts, plan_for)


def _without_finite(
    finite: Sequence[tuple[Formula, object]],
    component: Component,
    factors: tuple[Formula, ...],
    cuts: tuple[Formula, ...],
) -> Plan:
    x, domain = finite[0]
    assert isinstance(domain, Finite)
    rest = replace(component, domains=tuple(p for p in component.domains if p[0] is not x))
    if not domain.variables & {name.value for name, _ in rest.domains}:
        return OverPoints(x, domain.points, plan_for(rest, factors, cuts))
    plans = []
    for point in domain.points:
        at = tuple(substitute(factor, {x: point}) for factor in factors)
        plans.append(plan_for(rest.substituted({x: point}), at, cuts))
    return Sum(plans)


@dataclass(frozen=True)
class _Precomputed(Plan):
    """Calls once for each item the opaque functions that the coordinates do not reach."""

    names: Sequence[Formula]
    program: Program
    plan: Plan

    @classmethod
    def of(
        cls,
        nodes: Sequence[Formula],
        component: Component,
        factors: tuple[Formula, ...],
        cuts: tuple[Formula, ...],
    ) -> Plan:
        taken = component.variables.union(*(f.variables for f in (*factors, *cuts)))
        names = [
            var(f"{COMPUTED}{len(taken)}.{len(component.domains)}.{i}") for i in range(len(nodes))
        ]
        calls, standins = [], {}
        for node, name in zip(nodes, names, strict=True):
            by_log = node.value.log is not None
            calls.append(opaque(node.value.log, *node.args) if by_log else node)
            standins[node] = exp(name) if by_log else name
        factors, cuts = (tuple(substitute(f, standins) for f in group) for group in (factors, cuts))
        return cls(names, Program(calls), plan_for(component.substituted(standins), factors, cuts))

    def _extended(self, batch: Batch) -> Batch:
        trace = self.program.run(batch.values)
        values = dict(zip(self.names, self.program.values(trace), strict=True))
        errors = dict(zip(self.names, self.program.errors(trace, batch.errors), strict=True))
        return replace(batch.including(values), errors={**batch.errors, **errors})

    def run(self, batch: Batch, rtol: float) -> Integrals:
        return self.plan.run(self._extended(batch), rtol)

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        return self.plan.nodes(self._extended(batch), rtol)
