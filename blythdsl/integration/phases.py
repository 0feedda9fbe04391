"""An oscillating integrand, frozen at the extremes of its oscillation.

A tail is judged at a few far points. They may all meet one phase, or all miss a rare event; the
frozen forms show what lies between them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blythdsl.analysis.steepness import is_rough
from blythdsl.formula import ONE, ZERO, Formula, apply, compare, substitute, walk, where
from blythdsl.integration.integrand import Integrand

# A smaller argument may be settling down, as that of sin(1 / x) does.
_UNDER_WAY = 4
# With no formula to freeze, the same points are tried again at these multiples of their distance.
OTHER_DISTANCES = tuple(square**0.5 for square in (1.013, 1.037, 1.071, 1.109, 1.163, 1.231))


@dataclass(frozen=True)
class Phase:
    """One that is `bound_only` may take values that the integrand never does."""

    integrand: Integrand
    bound_only: bool


def phases_of(
    x: Formula, weight: Formula, factors: Sequence[Formula], counted: bool
) -> list[Phase]:
    formulas = (weight, *factors)
    phases = []
    for freeze, bound_only in ((_at_extremes, False), (_with_tests_fixed, True)):
        for frozen in freeze(list(walk(*formulas)), x):
            first, *others = (substitute(formula, frozen) for formula in formulas)
            phases.append(Phase(Integrand(x, first, others, counted=counted), bound_only))
    return phases


def _at_extremes(nodes: Sequence[Formula], x: Formula) -> Iterator[dict[Formula, Formula]]:
    """With each oscillating part at its least, and at its greatest."""
    rough = [node for node in nodes if is_rough(node, x)]
    for end in (0, 1) if rough else ():
        yield {node: where(_under_way([node]), _extremes(node)[end], node) for node in rough}


def _with_tests_fixed(nodes: Sequence[Formula], x: Formula) -> Iterator[dict[Formula, Formula]]:
    """With each comparison of oscillating parts false, and true."""
    tests = {
        node: rough
        for node in nodes
        if node.is_comparison and (rough := [part for part in walk(node) if is_rough(part, x)])
    }
    for truth in (ZERO, ONE) if tests else ():
        yield {node: where(_under_way(rough), truth, node) for node, rough in tests.items()}


def _under_way(nodes: Sequence[Formula]) -> Formula:
    return apply("or", *(compare("gt", abs(node.args[-1]), _UNDER_WAY) for node in nodes))


def _extremes(node: Formula) -> tuple[Formula, Formula]:
    argument = node.args[-1]
    if node.op == "floor":
        return argument - 1, argument
    if node.op == "ceil":
        return argument, argument + 1
    height = (-node.args[0]) ** argument if node.op == "pow" else ONE
    return -height, height
