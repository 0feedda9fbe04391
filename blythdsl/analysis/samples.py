"""The sum of a formula over a sample, collected so that its size costs nothing later."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from blythdsl.analysis.solving import separated
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.build import substitute
from blythdsl.formula.nodes import ONE, Formula, add, multiply


def summed_over(formula: Formula, x: Formula, sample: Sequence[Formula]) -> Formula:
    """The sum of the formula with each of some numbers in place of x."""
    return _Sum(x, sample).of(formula)


class _Sum:
    def __init__(self, x: Formula, sample: Sequence[Formula]) -> None:
        self.x, self.sample = x, sample
        self.values = {x.value: np.array([float(each.value) for each in sample])}

    def of(self, node: Formula) -> Formula:
        if not node.depends_on(self.x):
            return len(self.sample) * node
        if node.variables == self.x.variables:
            values = evaluate_formula(node, self.values).astype(float)
            if np.isfinite(values).all():
                return add(math.fsum(values))
        inner, others = separated(node, self.x)
        if node.op == "add":
            return add(*map(self.of, node.args))
        if node.op == "mul" and len(inner) == 1:
            return multiply(*others, self.of(inner[0]))
        if (
            node.op == "pow"
            and node.args[1].value == 2
            and (squares := self._squares(node.args[0]))
        ):
            return squares
        counts = Counter(self.sample).items()
        return add(*(count * substitute(node, {self.x: value}) for value, count in counts))

    def _squares(self, base: Formula) -> Formula | None:
        """The squares of g(x) + u add up to n (mean + u)^2 plus the squares about the mean."""
        inner, others = separated(base, self.x)
        if base.op == "mul" and len(inner) == 1:
            return multiply(ONE, *others) ** 2 * self.of(inner[0] ** 2)
        if base.op != "add" or add(*inner).variables != self.x.variables:
            return None
        values = evaluate_formula(add(*inner), self.values)
        if not np.isfinite(values).all():
            return None
        # Counting from one of the values leaves equal values no spread at all.
        steps = values - values[0]
        mean = math.fsum(steps) / len(steps)
        spread = math.fsum((steps - mean) ** 2)
        return len(steps) * add(*others, float(values[0]) + mean) ** 2 + spread
