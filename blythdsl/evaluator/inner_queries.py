"""Watching the queries inside a point-by-point expression, to learn where else to evaluate it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from blythdsl.decisions.problems import IntegratedRisks, Risks
from blythdsl.decisions.signals import (
    MOST_STEPS,
    Signal,
    Signals,
    jumps_between,
    stepped_over,
    table_signals,
)
from blythdsl.errors import BlythError, ProgramError
from blythdsl.evaluator.place import Place
from blythdsl.evaluator.session import Session
from blythdsl.formula import Formula
from blythdsl.objects.measures import Measure
from blythdsl.objects.values import leaves
from blythdsl.tables.table import Table

T = TypeVar("T")
_MOST_ROUNDS = 60
# Interpolation that lands this near an end may be creeping along a curve: halve the gap as well.
_NEAR_AN_END = 0.02


@dataclass
class Watch:
    """The signals at each value of one variable. `added` are the values that they called for.

    `edges` are those and the jumps between. It is not `complete` if the jumps are too many.
    """

    signals: dict[float, list[Signal]] = field(default_factory=dict)
    added: list[float] = field(default_factory=list)
    edges: list[float] = field(default_factory=list)
    kinds: set[type] = field(default_factory=set)
    """The types of the questions that were asked."""
    complete: bool = True
    most_jumps = MOST_STEPS
    _settled: set[tuple[float, float]] = field(default_factory=set)

    def during(self, session: Session, place: float, compute: Callable[[], T]) -> T:
        outer, session.asked = session.asked, {}
        try:
            result = compute()
        finally:
            asked, session.asked = session.asked, outer
        self.kinds |= {kind for _, kind in asked}
        self.signals[place] = []
        for each in asked.values():
            # A comparison of labels, say, has no gap.
            with suppress(ProgramError), np.errstate(all="ignore"):
                self.signals[place].extend(_signals(*each))
        return result

    def look_closer(self, evaluate: Callable[[float], Any]) -> bool:
        """Evaluate wherever a step between two values passed over too much; say if any did."""
        before = len(self.added)
        for turn in range(_MOST_ROUNDS):
            wanted = list(self._wanted(turn))
            if not self.complete:
                break
            if not wanted:
                self.edges = self.added + self.jumps() if len(self.added) > before else self.edges
                return len(self.added) > before
            if len(self.added) + len(wanted) > 4 * MOST_STEPS:
                break
            self.added += wanted
            for place in wanted:
                # The expression may not be meant for this place; whoever needs it will be told.
                with suppress(BlythError):
                    evaluate(place)
        self.complete = False
        return False

    def changes_between(self, first: float, second: float) -> bool:
        pairs = zip(self.signals.get(first, ()), self.signals.get(second, ()), strict=False)
        return any(a.gaps.shape == b.gaps.shape and (a.gaps * b.gaps < 0).any() for a, b in pairs)

    def keep_within(self, low: float, high: float) -> None:
        self.signals = {at: each for at, each in self.signals.items() if low <= at <= high}

    def jumps(self) -> list[float]:
        pairs = itertools.pairwise(sorted(self.signals))
        return [
            at for a, b in pairs for at in jumps_between((a, b), self.signals[a], self.signals[b])
        ]

    def _wanted(self, turn: int) -> Iterator[float]:
        for low, high in itertools.pairwise(sorted(self.signals)):
            if (low, high) not in self._settled:
                self._settled.add((low, high))
                pairs = zip(self.signals[low], self.signals[high], strict=False)
                self.complete &= all(a.complete or not len(a.crossings(b)) for a, b in pairs)
                place = stepped_over((low, high), self.signals[low], self.signals[high])
                if place is not None and low < place < high:
                    yield place
                    if turn and min(place - low, high - place) < _NEAR_AN_END * (high - low):
                        yield low / 2 + high / 2


def _signals(place: Place, question: Any) -> Iterator[Signal]:
    if isinstance(question, Risks | IntegratedRisks):
        yield from place.solve(Signals(question)).answer
    elif isinstance(question, tuple):
        receiver, bracket = question
        formulas = [f for f in leaves((bracket.arguments, bracket.given)) if isinstance(f, Formula)]
        if isinstance(receiver, Table):
            yield from table_signals(receiver, formulas)
        elif isinstance(receiver, Measure):
            yield from Signal.of_law(receiver.components, formulas, {})
