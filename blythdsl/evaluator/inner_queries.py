"""Watching the queries inside a point-by-point expression, to learn where else to evaluate it."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blythdsl.decisions.problems import IntegratedRisks, RiskProblem, Risks
from blythdsl.decisions.signals import (
    MOST_STEPS,
    Signal,
    Signals,
    atoms_crossed,
    jump_without_level,
    jumps_between,
    phases,
    stepped_over,
    table_signals,
)
from blythdsl.errors import BlythError, ProgramError
from blythdsl.evaluator.place import Place
from blythdsl.evaluator.session import Session
from blythdsl.formula import Formula
from blythdsl.objects.domains import Integers
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import Floats
from blythdsl.objects.values import leaves
from blythdsl.tables.table import Table

T = TypeVar("T")
_MOST_ROUNDS = 60
_MOST_ADDED = 4 * MOST_STEPS
_ROUNDINGS = ("floor", "ceil")
# From one place in the program, which a loop may pass many times.
_MOST_LEVELS = 4
_FEW_ROWS = 100
# Interpolation that lands this near an end may be creeping along a curve: halve the gap as well.
_NEAR_AN_END = 0.02


class Level(NamedTuple):
    """A number at whose zero the expression may jump; or if `is_stairs`, at each whole value.

    One that `is_computed` has an error, within which the expression has no clear value. One
    that `is_short` runs over the rows of a small table.
    """

    site: Any
    is_stairs: bool
    is_computed: bool
    is_short: bool = False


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
    levels: dict[Level, dict[float, tuple[float, float]]] = field(default_factory=dict)
    """At each value, with its error."""
    waves: dict[float, list[Floats]] = field(default_factory=dict)
    """The phases of its waves, at each value."""
    stated: dict[float, float] = field(default_factory=dict)
    """The error of each result that had one, for callers that kept only the results."""
    is_searched: bool = False
    """Whether it is all of a function under `root` or `minimize`."""
    hides_teeth: bool = False
    """Whether some query sums over counts, and has no level to show where it jumps."""
    most_jumps = MOST_STEPS
    _settled: set[tuple[float, float]] = field(default_factory=set)

    @property
    def holds_risks(self) -> bool:
        return any(issubclass(kind, RiskProblem) for kind in self.kinds)

    def during(self, session: Session, place: float, compute: Callable[[], T]) -> T:
        outer, compared = (session.asked, session.compared), list[Any]()
        session.asked, session.compared = {}, compared
        try:
            result = compute()
        finally:
            asked, (session.asked, session.compared) = session.asked, outer
        self.kinds |= {kind for _, kind in asked}
        self.signals[place], self.waves[place] = [], []
        steps = [(Level(at, op in _ROUNDINGS, True), gap, error) for at, op, gap, error in compared]
        for site, question in asked.values():
            own: list[Signal] = []
            # A comparison of labels, say, has no gap.
            with suppress(ProgramError), np.errstate(all="ignore"):
                self.signals[place] += (own := [*_signals(site, question)])
                self.waves[place] += _waves(question)
                for each in (signal for signal in own if signal.stride == 1):
                    is_short = each.atoms is None and len(each.gaps) <= _FEW_ROWS
                    key = Level(site.span, True, False, is_short)
                    steps += [(key, level, 0.0) for level in each.levels]
            # A search inside, as for a worst risk, shows only the first risks that it asked for.
            is_shown = any(each.atoms is not None and each.levels for each in own)
            is_shown &= not (isinstance(question, Risks) and question.at.count > _MOST_LEVELS)
            self.hides_teeth |= _has_counts(question) and not is_shown
        seen: Counter[Any] = Counter()
        for key, value, error in steps:
            seen[key] += 1
            if seen[key] <= _MOST_LEVELS and math.isfinite(value):
                own_key = key._replace(site=(key.site, seen[key]))
                self.levels.setdefault(own_key, {})[place] = value, error
        return result

    def look_closer(self, evaluate: Callable[[float], Any]) -> bool:
        """Evaluate wherever a step between two values passed over too much; say if any did."""
        before = len(self.added)
        in_order = [self.signals[place] for place in sorted(self.signals)]
        # Each takes a value of its own, and each value keeps the gaps of all.
        self.complete &= sum(map(len, map(atoms_crossed, in_order, in_order[1:]))) <= _MOST_ADDED
        for turn in range(_MOST_ROUNDS):
            wanted = list(self._wanted(turn))
            if not self.complete:
                break
            if not wanted:
                self.edges = self.added + self.jumps() if len(self.added) > before else self.edges
                return len(self.added) > before
            if len(self.added) + len(wanted) > _MOST_ADDED:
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

    def turn_between(self, first: float, second: float) -> float:
        """How far the fastest wave's phase has moved, at the typical outcome."""
        pairs = zip(self.waves.get(first, ()), self.waves.get(second, ()), strict=False)
        turns = (np.median(abs(a - b)) for a, b in pairs if len(a) == len(b) > 0)
        return float(max(turns, default=0))

    def keep_within(self, low: float, high: float) -> None:
        self.signals = {at: each for at, each in self.signals.items() if low <= at <= high}

    def jumps(self) -> list[float]:
        pairs = itertools.pairwise(sorted(self.signals))
        return [
            at for a, b in pairs for at in jumps_between((a, b), self.signals[a], self.signals[b])
        ]

    def shared_level(self) -> Callable[[float], float] | None:
        """One level for the jumps of many laws. It is whole at each that has been stepped over."""
        pairs = itertools.pairwise(sorted(self.signals))
        steps = [
            (a, b, *found)
            for a, b in pairs
            if (found := jump_without_level(self.signals[a], self.signals[b]))
        ]
        starts = [step[0] for step in steps]

        def level(place: float) -> float:
            count = bisect.bisect(starts, place) - 1
            if count < 0 or place > steps[count][1]:
                return count + 0.5
            low, high, k, atom = steps[count]
            here, first = self.signals.get(place, ()), self.signals[low]
            if len(here) != len(first) or here[k].gaps.shape != first[k].gaps.shape:
                return math.nan
            change = self.signals[high][k].gaps[atom] - first[k].gaps[atom]
            return float(count + here[k].gaps[atom] / change / 2)

        return level if steps else None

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


def _has_counts(question: Any) -> bool:
    laws: Sequence[Measure] = ()
    if isinstance(question, Risks | IntegratedRisks):
        laws = [*question.setting.model.observations.values()]
    elif isinstance(question, tuple) and isinstance(question[0], Measure):
        laws = question[:1]
    draws = {d for law in laws for d in (law.parts if isinstance(law, Independent) else [law])}
    return any(map(_is_counted, draws))


def _is_counted(law: Measure) -> bool:
    if isinstance(law, Law):
        return isinstance(law.support, Integers)
    return any(
        isinstance(domain, Integers) for part in law.components for _, domain in part.domains
    )


def _formulas(bracket: Any) -> list[Formula]:
    return [f for f in leaves((bracket.arguments, bracket.given)) if isinstance(f, Formula)]


def _waves(question: Any) -> Iterator[Floats]:
    if isinstance(question, tuple) and isinstance(rows := question[0], Table | Measure):
        yield from phases(
            _formulas(question[1]), rows if isinstance(rows, Table) else rows.components
        )


def _signals(place: Place, question: Any) -> Iterator[Signal]:
    if isinstance(question, Risks | IntegratedRisks):
        yield from place.solve(Signals(question)).answer
    elif isinstance(question, tuple):
        receiver, formulas = question[0], _formulas(question[1])
        if isinstance(receiver, Table):
            yield from table_signals(receiver, formulas)
        elif isinstance(receiver, Measure):
            yield from Signal.of_law(receiver.components, formulas, {})
