"""What every way of integrating offers, and the parts of a component that they look at."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np

from blythdsl.formula import Formula
from blythdsl.integration.integrand import Batch
from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.measures import Component

Nodes: TypeAlias = tuple[Indices, Floats, Floats]


class Plan:
    is_cheap = False
    """Whether an item costs one evaluation, so that a batch may be very large."""

    def run(self, batch: Batch, rtol: float) -> Integrals:
        raise NotImplementedError

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        """The atoms that stand for the weight; only on one coordinate."""
        raise NotImplementedError


@dataclass(frozen=True)
class Sum(Plan):
    """The integral over parts that do not overlap."""

    parts: Sequence[Plan]

    def run(self, batch: Batch, rtol: float) -> Integrals:
        return reduce(operator.add, (part.run(batch, rtol) for part in self.parts))

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        found = [part.nodes(batch, rtol) for part in self.parts]
        none = np.zeros(0, np.intp), np.zeros(0), np.zeros(0)
        item, places, logs = map(np.concatenate, zip(none, *found, strict=True))
        return item, places, logs


Planner: TypeAlias = Callable[[Component, tuple[Formula, ...], tuple[Formula, ...]], Plan]


@dataclass(frozen=True)
class Later(Plan):
    """A plan that is made when it is first needed."""

    make: Callable[[], Plan]

    @cached_property
    def _made(self) -> Plan:
        return self.make()

    def run(self, batch: Batch, rtol: float) -> Integrals:
        return self._made.run(batch, rtol)

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        return self._made.nodes(batch, rtol)
