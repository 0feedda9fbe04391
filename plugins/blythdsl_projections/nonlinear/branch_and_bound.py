"""Best-first branch and bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

# Bounds this close, in a cost of size 1, differ only by rounding.
TIE = 1e-13


@dataclass(frozen=True, eq=False)
class Node:
    """A part of the search, in which no cost is below `bound`.

    Among tied nodes the least `miss` goes first, so that a flat optimum is searched in depth.
    """

    bound: float
    miss: float


N = TypeVar("N", bound=Node)


def branch_and_bound(
    root: N, children: Callable[[N], Iterable[N]], is_over: Callable[[float], bool]
) -> float:
    """Replace the lowest node by its children, until `is_over` accepts the least bound left.

    Returns that bound, or inf if no node is left. The caller keeps the best member that it sees.
    """
    nodes = [root]
    while nodes:
        floor = min(node.bound for node in nodes)
        if is_over(floor):
            return floor
        lowest = min((n for n in nodes if n.bound <= floor + TIE), key=lambda node: node.miss)
        nodes.remove(lowest)
        nodes += children(lowest)
    return math.inf
