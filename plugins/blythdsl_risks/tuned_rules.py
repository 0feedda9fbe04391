"""A rule of many coordinates that `fix` has given numbers, traced once for all such numbers.

A search over a threshold would otherwise trace and compare every coordinate at each of its steps.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import Box
from blythdsl.decisions import Choice, Risks, Rule, Setting, WrittenRule
from blythdsl.errors import BlythError
from blythdsl.formula import Formula, const, var, walk
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.binding import Bound
from blythdsl_risks.rules import ExplicitRule, choices_of

MANY_PARAMETERS = 30
_FEW_COUNTS = 2
# A product of a few numbers past this size would leave the floats as it is folded.
_ORDINARY = 1e30
_WIDE = 1e9


@dataclass(frozen=True)
class TunedRule:
    """The rule is `general`, with the `constants` for its further variables."""

    general: ExplicitRule
    constants: dict[Formula, Formula]

    @property
    def boxes(self) -> list[Box]:
        """Ranges that hold the constants: by their signs, to one side of 1, and themselves."""
        values = {name.value: float(c.value) for name, c in self.constants.items()}
        ranges = zip(*map(_ranges_around, values.values()), strict=True)
        return [dict(zip(values, each, strict=True)) for each in ranges]


def _ranges_around(value: float) -> list[tuple[float, float]]:
    size, sign = abs(value), float(np.sign(value))
    nearer = (1 / _WIDE, 1) if size < 1 else (1, _WIDE)
    sizes = (1 / _WIDE, _WIDE), nearer, (size, size)
    ends = ((sign * min(low, size), sign * max(high, size)) for low, high in sizes)
    return [(min(pair), max(pair)) for pair in ends]


def tuned_rule(context: Context, setting: Setting, rule: Rule) -> TunedRule | None:
    if not (isinstance(rule, WrittenRule) and _is_worth_tracing(setting)):
        return None
    bound = rule.body
    if not isinstance(bound, Bound) or not bound.whole.domains.keys().isdisjoint(bound.values):
        return None
    if not all(map(_is_ordinary, bound.values.values())):
        return None
    unknowns = {name: var(f"the constant {name}") for name in bound.values}

    def traced() -> ExplicitRule | None:
        unknown = replace(rule, body=Bound(bound.whole, unknowns))
        try:
            choices: tuple[Choice, ...] = choices_of(context, setting, unknown) or ()
        except BlythError:
            # With its numbers the rule may do, or else it will say why not.
            return None
        if any(node.op == "opaque" for node in walk(*choices[0].action)):
            return None
        return ExplicitRule(bound.whole.name, setting, choices)

    general = context.cached((TunedRule, setting, bound.whole, *unknowns), traced)
    constants = {unknowns[name]: const(value) for name, value in bound.values.items()}
    return TunedRule(general, constants) if general else None


def _is_worth_tracing(setting: Setting) -> bool:
    """A search visits every jump of every count, so a few counts cost as much as many others."""
    count = len(setting.parameters)
    if not _FEW_COUNTS < count <= MANY_PARAMETERS:
        return count > MANY_PARAMETERS
    laws = observations_in(setting).single_laws.values()
    return len(laws) == count and not any(isinstance(law.support, Interval) for law in laws)


def in_general(context: Context, problem: Risks) -> tuple[Rule, Points]:
    """The rule with its constants unknown, if it is tuned; and the points with their values."""
    tuned, at = tuned_rule(context, problem.setting, problem.rule), problem.at
    if tuned is None:
        return problem.rule, at
    values = {name.value: np.full(at.count, float(c.value)) for name, c in tuned.constants.items()}
    return tuned.general, Points(at | values)


def _is_ordinary(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | Fraction | float):
        return False
    return value == 0 or 1 / _ORDINARY < max(value, -value) < _ORDINARY
