"""What a set becomes on the space of a measure, where formulas stand in place of columns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.formula import Formula, evaluate_formula, substitute, walk
from blythdsl.formula.scalars import Scalar, to_float
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Measure
from blythdsl.sets.binder import impossible
from blythdsl.sets.constraints import Constraint, Never, Origin
from blythdsl.sets.quantities import DistanceTo
from blythdsl.sets.ranges import Range, affine


@dataclass(frozen=True, eq=False)
class Claim(Constraint):
    """low <= statistic <= high. The statistic is a formula in `Term`s, which hold formulas.

    `written` is the same in the quantities of the line.
    """

    statistic: Formula
    written: Formula
    low: Scalar
    high: Scalar

    def read(self, context: Context, distribution: Measure) -> float:
        """Its value by the language's own functionals; NaN if it has none."""
        try:
            known = {
                node: node.value.of(context, distribution).value
                for node in walk(self.written)
                if node.op == "term"
            }
        except NoAnswer:
            return math.nan
        return float(evaluate_formula(self.written, {}, known))


@dataclass(frozen=True, eq=False)
class EntropyBall(Constraint):
    """I(self, centre) <= radius."""

    centre: Measure
    radius: float


def on_measure(origin: Origin, written: Range) -> Constraint:
    if never := impossible(origin, written):
        return never
    quantity, text = written.quantity, repr(written.quantity)
    nodes = [node for node in walk(quantity) if node.op == "term"]
    if any(isinstance(node.value, DistanceTo) for node in nodes):
        return _ball(origin, text, written)
    statistic = substitute(quantity, {node: node.value.on_formulas() for node in nodes})
    return Claim(origin, text, statistic, quantity, written.low, written.high)


def _ball(origin: Origin, text: str, written: Range) -> Constraint:
    parts, offset = affine(written.quantity)
    (part, factor), *others = parts.items()
    ends, distance = written.undone(factor, offset, part), part.value
    is_ball = isinstance(distance, DistanceTo) and not others and ends.low <= 0
    if not (is_ball and distance.divergence.is_entropy):
        raise ProgramError(
            "on a family, the only line with a divergence is `kl(self, ...) <= r`",
            hint="`draw(d, n =, seed =)` gives a table, which takes any line",
        )
    centre: Any = distance.other
    if ends.high < 0:
        return Never(origin, f"`{text}` is never negative")
    return EntropyBall(origin, text, centre, to_float(ends.high))
