"""The record of a replay, and the chain rule run backwards over it.

A node is a number or a table's weights. Given the derivative of a result in the node, it gives the
derivatives in the nodes that it was made from. For weights, these are in their logarithms.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from blythdsl.errors import Span
from blythdsl.formula import Formula, estimated_variable
from blythdsl.objects.numbers import Floats
from blythdsl.tables import Codes
from blythdsl_estimates.sources import Refusal

Influences: TypeAlias = dict[Hashable, Floats]
"""By the key of each source, the derivative in its vector."""
Pulled: TypeAlias = Iterable[tuple["Node | None", Any]]
_ORDER = itertools.count()


class NoDerivative(Refusal):
    """Replicates may still give a standard error."""

    def __init__(self, what: str, span: Span | None = None) -> None:
        hint = 'use `method = "jackknife"` or `"bootstrap"`, which need none'
        super().__init__(f"{what}, so the derivative cannot be carried", hint=hint, span=span)


class Step(Refusal):
    """The derivative of a step is 0, which is the wrong answer; so is the jackknife's."""

    def __init__(self, span: Span | None = None) -> None:
        super().__init__(
            "an estimate is inside a comparison or another step here, which has no derivative",
            hint='use `method = "bootstrap"`, which is valid if many rows lie near the step',
            span=span,
        )


class Scoring(Protocol):
    def woodruff(self, quantile: Number) -> Pulled:
        """The derivatives of a quantile, which depend on the design's variance."""


@dataclass(eq=False)
class Node:
    pull: Callable[[Any], Pulled] | None = None
    source: Hashable = None
    order: int = field(default_factory=_ORDER.__next__)


@dataclass(eq=False, kw_only=True)
class Number(Node):
    """What a functional gave. It enters the program as `variable`."""

    value: float
    traits: Callable[[], Traits]

    @property
    def variable(self) -> Formula:
        return estimated_variable(self.order)


@dataclass(frozen=True)
class Traits:
    """`direct` has the derivatives in the table's weights, and `rows` marks the rows in use."""

    direct: Pulled
    rows: Pulled = ()
    is_chance: bool = False
    has_kinks: bool = False
    simple_variance: Callable[[bool], float] | None = None
    """For a mean, its variance under simple random sampling, without replacement or with."""
    inverse: Callable[[float], float] | None = None
    """For a quantile, the quantile at any level. `direct` is then that of its `chance`."""
    chance: float = 0.0


def backward(seeds: Pulled, scoring: Scoring | None = None) -> tuple[Influences, list[Number]]:
    """The derivatives in the sources, and the numbers on the way to them."""
    found: Influences = {}
    slopes: dict[Node, Any] = {}
    waiting: list[tuple[int, Node]] = []
    numbers = []

    def add(pulled: Pulled) -> None:
        for node, slope in pulled:
            if node is not None and slope is not None:
                if node not in slopes:
                    heapq.heappush(waiting, (-node.order, node))
                slopes[node] = slopes[node] + slope if node in slopes else slope

    add(seeds)
    while waiting:
        node = heapq.heappop(waiting)[1]
        slope = slopes.pop(node)
        if node.source is not None:
            found[node.source] = found.get(node.source, 0.0) + slope
        if isinstance(node, Number):
            numbers.append(node)
            traits = node.traits()
            direct = scoring.woodruff(node) if scoring and traits.inverse else traits.direct
            add((parent, slope * own) for parent, own in direct)
        if node.pull:
            add(node.pull(slope))
    return found, numbers


@dataclass(frozen=True, eq=False)
class Traced:
    """How a table depends on the sources: by its weights, its rows' copies, and its columns.

    `slopes` has, for each column that was computed from estimates, its derivative in each.
    """

    weights: Node | None = None
    copies: Node | None = None
    slopes: Mapping[str, Mapping[Number, Floats]] = field(default_factory=dict)

    def taken(self, rows: Codes, count: int) -> Traced:
        """At these of its `count` rows."""
        weights, copies = (
            node and Node(partial(_scattered, node, rows, count))
            for node in (self.weights, self.copies)
        )
        slopes = {
            name: {n: each[rows] for n, each in own.items()} for name, own in self.slopes.items()
        }
        return Traced(weights, copies, slopes)

    @staticmethod
    def stacked(parts: Sequence[Traced], counts: Sequence[int]) -> Traced:
        if any(part.slopes for part in parts):
            raise NoDerivative("a stacked table has a column that was computed from an estimate")
        ends = np.cumsum(counts)[:-1]
        return Traced(
            Node(partial(_split, [part.weights for part in parts], ends)),
            Node(partial(_split, [part.copies for part in parts], ends)),
        )


def _scattered(
    whole: Node, rows: Codes, count: int, slopes: Floats
) -> Iterator[tuple[Node, Floats]]:
    spread = np.zeros(count)
    spread[rows] = slopes
    yield whole, spread


def _split(parts: Sequence[Node | None], ends: Codes, slopes: Floats) -> Pulled:
    return zip(parts, np.split(slopes, ends), strict=True)
