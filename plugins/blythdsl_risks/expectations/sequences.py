"""Expectations over a long sequence of finite observations, taken one at a time.

Each value of the first observation leaves a formula in the rest. Equal formulas are one node, so
paths with the same partial sum meet again, and a sequential plan has only its usual states. The
chance of each state is carried forward, as in the direct method for a plan's operating curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.formula import Formula, as_numbers, evaluate_with_ties, substitute, walk
from blythdsl.objects import Points
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.expectations.sums import SMALL, chances_of, outcomes_of

# Limits on effort, in arguments of nodes that are rewritten and in states of one step.
_MOST_WORK = 3_000_000
_MOST_STATES = 400


@dataclass(frozen=True)
class Recursion:
    """Each step has a table: for each state and outcome, the next state's number."""

    steps: list[tuple[Factor, Any, Any]]
    ends: list[Formula]

    def estimate(self, at: Points) -> Estimate:
        weights = np.ones((1, at.count))
        for factor, outcomes, table in self.steps:
            moved = weights[:, None] * chances_of(factor, outcomes, at).T
            weights = np.zeros((table.max() + 1, at.count))
            np.add.at(weights, table, moved)
        ends = (as_numbers(evaluate_with_ties(end, at)) for end in self.ends)
        losses = np.array(np.broadcast_arrays(weights[0], *ends)[1:])
        with np.errstate(all="ignore"):
            terms = np.where(weights == 0, 0.0, weights * losses)
        value, size = terms.sum(axis=0), abs(terms).sum(axis=0)
        rounding = EPSILON * sum(8 + 4 * len(o) * np.log(len(o)) for _, o, _ in self.steps)
        # A chance below the range of floats is lost.
        lost = SMALL * ((size < SMALL) & losses.any(axis=0))
        error = np.where(np.isfinite(value), rounding * size + lost, 0.0)
        reason = "" if np.isfinite(value).all() else "the loss is not finite at a possible outcome"
        return Estimate(value, error, "recursion over the observations", reason)


def recursion_of(factors: Sequence[Factor], integrand: Formula) -> Recursion | None:
    """None unless all the factors are finite and the paths meet often enough."""
    listed = [(factor, outcomes_of(factor)) for factor in factors]
    if any(outcomes is None or outcomes.dtype == object for _, outcomes in listed):
        return None
    states, steps, work = [integrand], [], 0
    for factor, outcomes in listed:
        assert outcomes is not None
        (x,) = factor.coordinates
        work += len(outcomes) * sum(len(node.args) for node in walk(*states))
        if work > _MOST_WORK:
            return None
        values = [int(v) if v % 1 == 0 else v for v in outcomes.tolist()]
        numbers: dict[Formula, int] = {}
        table = [
            [numbers.setdefault(substitute(state, {x: v}), len(numbers)) for v in values]
            for state in states
        ]
        if len(numbers) > _MOST_STATES:
            return None
        states = list(numbers)
        steps.append((factor, outcomes, np.array(table)))
    return Recursion(steps, states)
