"""Formulas as a variable nears one end of its range: their limits, and how late those set in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

from blythdsl.analysis.breakpoints import Switch
from blythdsl.analysis.expansion import Expansion
from blythdsl.analysis.series_terms import Undecided
from blythdsl.errors import BlythError
from blythdsl.formula import Formula, apply, walk
from blythdsl.formula.elementary import UNIT_SCALED
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.extrapolation import Limit

# Terms of each series: enough for a limit after the leading ones have cancelled.
_DEPTH = 4
_SCALED = UNIT_SCALED | {"log", "sin", "cos"}
_FAILURES = (Undecided, BlythError, ArithmeticError)


class Asymptotics:
    """Series in a rising t, where x = point + side / t; or with no point, x = side * t."""

    def __init__(self, x: Formula, point: Formula | None, side: int) -> None:
        self._x, self._expansion = x, Expansion(x, point, side, _DEPTH)

    def limit(self, formula: Formula) -> Limit | None:
        """That of a formula in x alone, if its series shows one."""
        if formula.variables <= self._x.variables:
            with suppress(*_FAILURES):
                value, trend = self._expansion.limit(formula)
                return Limit(value, 0.0 if math.isinf(value) else 16 * EPSILON * abs(value), trend)
        return None

    def last_overtaking(self, formulas: Sequence[Formula]) -> float:
        """The logarithm of the last t at which the leading term of some sum overtakes another."""
        sums = []
        for node in (node for node in walk(*formulas) if node.depends_on(self._x)):
            sums += [switch.gap for switch in Switch.of(node)]
            sums += [node] * (node.op == "add")
            sums += [1 + apply("abs", node.args[0])] if node.op in _SCALED else []
        logs = [-math.inf]
        for total in dict.fromkeys(sums):
            if total.variables <= self._x.variables:
                with suppress(*_FAILURES):
                    logs += list(self._expansion.of(total).overtakings())
        return max(logs)
