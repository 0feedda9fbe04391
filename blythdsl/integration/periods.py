"""Sums whose terms repeat a pattern, such as (-1)^j: one smooth sum for each remainder."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from blythdsl.analysis.solving import line_of
from blythdsl.analysis.steepness import is_rough
from blythdsl.formula import Formula, apply, const, substitute, var, walk
from blythdsl.integration.integrand import Batch
from blythdsl.integration.plan import Nodes, Plan, Planner, Sum
from blythdsl.objects.domains import Integers
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.measures import Component, Landmark

# Each remainder is a sum of its own, so a longer pattern is added term by term.
_LONGEST_PERIOD = 12
_HALF = Fraction(1, 2)
_CYCLES = {"pow": 2, "floor": 1, "ceil": 1, "sin": 2 * math.pi, "cos": 2 * math.pi}


def by_remainders(
    component: Component, factors: Sequence[Formula], cuts: Sequence[Formula], plan: Planner
) -> Plan | None:
    """A plan for a sum over the first coordinate, if parts of its terms have a short period."""
    x, domain = component.domains[0]
    if not isinstance(domain, Integers):
        return None
    rough = [node for node in walk(component.density, *factors) if is_rough(node, x)]
    periods = {node: period for node in rough if (period := _period(node, x))}
    period = math.lcm(*periods.values())
    if not 1 < period <= _LONGEST_PERIOD:
        return None
    turn = var(f"floor({x} / {period})")
    plans = []
    for rest in range(period):
        at = period * turn + rest
        smooth = {x: at, **{node: _smooth(node, x, at, rest) for node in periods}}
        # Half a step of room keeps the division from rounding an end away.
        low = (apply("ceil", domain.low) - rest - _HALF) / period
        high = (apply("floor", domain.high) - rest + _HALF) / period
        whole = component.substituted(smooth)
        marks = tuple(
            Landmark(turn, (m.location - rest) / period, m.scale / period, m.stable)
            if m.coordinate is at
            else m
            for m in whole.landmarks
        )
        part = Component(((turn, Integers(low, high)), *whole.domains[1:]), whole.density, marks)
        terms = tuple(substitute(factor, smooth) for factor in factors)
        over_turns = plan(part, terms, tuple((cut - rest) / period for cut in cuts))
        plans.append(_OneRemainder(over_turns, period, rest))
    return Sum(plans)


def _period(node: Formula, x: Formula) -> int | None:
    line = line_of(node.args[-1], x)
    if line is None or not line[0].is_constant or not math.isfinite(line[0].value):
        return None
    cycles = line[0].value / _CYCLES[node.op]
    simple = Fraction(cycles).limit_denominator(_LONGEST_PERIOD)
    slack = 0 if isinstance(cycles, Fraction) else 1e-15 * abs(cycles)
    return simple.denominator if abs(simple - cycles) <= slack else None


def _smooth(node: Formula, x: Formula, at: Formula, rest: int) -> Formula:
    """What a node comes to where x is `at`, whose remainder is `rest`."""
    argument, first = (substitute(node.args[-1], {x: place}) for place in (at, const(rest)))
    if node.op == "pow":
        return (-1) ** first * (-node.args[0]) ** argument
    value = apply(node.op, first)
    if node.op in ("floor", "ceil"):
        return argument - first + value
    if value.is_constant and abs(math.remainder(value.value, 0.5)) < 1e-14:
        # sin(pi) must be zero, or a series that it cancels would diverge.
        return const(Fraction(round(2 * value.value), 2))
    return value


@dataclass(frozen=True)
class _OneRemainder(Plan):
    """The terms at x = period * turn + rest, by a plan over the turns."""

    plan: Plan
    period: int
    rest: int

    def _batch(self, batch: Batch) -> Batch:
        if batch.cuts is None:
            return batch
        return replace(batch, cuts=(batch.cuts - self.rest) / self.period)

    def run(self, batch: Batch, rtol: float) -> Integrals:
        return self.plan.run(self._batch(batch), rtol)

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        item, turns, logs = self.plan.nodes(self._batch(batch), rtol)
        return item, self.period * turns + self.rest, logs
