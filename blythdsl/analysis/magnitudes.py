"""Interval bounds on log|f|, for a density or likelihood far beyond the range of floats."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from blythdsl.analysis import bounds
from blythdsl.analysis.bounds import SMOOTH, UNKNOWN, Bounds
from blythdsl.analysis.curvature import least_curvature
from blythdsl.analysis.intervals import Boxes, CentredForm, enclosures
from blythdsl.analysis.like_terms import by_shape, sum_over_rows
from blythdsl.analysis.rising import levelled
from blythdsl.analysis.steepness import without_cancelled_squares
from blythdsl.formula.build import apply, substitute
from blythdsl.formula.nodes import Formula, add, walk
from blythdsl.formula.scaling import log_terms
from blythdsl.formula.signs import is_nonnegative
from blythdsl.formula.special import STANDARD
from blythdsl.numerics.outward import LIBRARY_ERROR, Pair

# From this many terms of one shape on, they are bounded together, as rows of one array.
_MANY = 6
_CELLS = 100_000


class SumOfLogs:
    """Bounds on a sum of terms in some variables, where a term may hold the log of a mixture.

    The logarithm of a sum of exponentials is bounded from its parts' logarithms, which do not
    underflow. A centred form bounds all the terms together, so that their slopes may cancel.
    """

    def __init__(self, terms: Sequence[Formula], xs: Sequence[Formula]) -> None:
        # A term with no slope would spoil the centred form of all.
        apart = [term for term in terms if _has_moving_shape(term, xs)]
        self._apart = SumOfLogs(apart, xs) if 0 < len(apart) < len(terms) else None
        terms = [term for term in terms if term not in apart] if self._apart else terms
        other = levelled(terms)
        self._other = SumOfLogs(other, xs) if other else None
        many = by_shape(terms) if len(terms) >= _MANY else []
        many = [alike for alike in many if len(alike.members) >= _MANY]
        self._stacks = [(SumOfLogs([alike.shape], xs), alike.numbers) for alike in many]
        stacked = {term for alike in many for term in alike.members}
        rest = [term for term in terms if term not in stacked]
        self._rest = add(*rest)
        nodes = [node for node in walk(self._rest) if _is_log_of_mixture(node, xs)]
        self._mixtures = {node: _Mixture(node, xs) for node in nodes}
        self._xs = xs
        self.rows = len(stacked)
        """The number of terms that are bounded together, each on every box."""

    @cached_property
    def _centred(self) -> CentredForm:
        smooth = {node: each.smooth for node, each in self._mixtures.items() if each.additive}
        (total,) = without_cancelled_squares([substitute(self._rest, smooth)], self._xs[0])
        return CentredForm(total, self._xs)

    def over(self, boxes: Boxes, *, quick: bool = False) -> Pair:
        """Below and above the sum, wherever it has a value. `quick` bounds take no derivative."""
        is_plain = quick or bool(self._mixtures and not self._centred.slopes)
        ways = [] if is_plain else [self._centred.over(boxes)[0]]
        if quick or self._mixtures:
            known = {node: mixture.over(boxes, quick) for node, mixture in self._mixtures.items()}
            ways.append(enclosures([self._rest], boxes, known)[self._rest])
        total = Bounds(np.fmax(ways[0].low, ways[-1].low), np.fmin(ways[0].high, ways[-1].high))
        for shape, numbers in self._stacks:
            rows = partial(shape._with_numbers, boxes, quick)
            total = bounds.add(total, sum_over_rows(rows, numbers, _size(boxes), _CELLS))
        low, high = self._other.over(boxes, quick=quick) if self._other else (-np.inf, np.inf)
        total = Bounds(np.fmax(total.low, low), np.fmin(total.high, high))
        if self._apart:
            total = bounds.add(total, Bounds(*self._apart.over(boxes, quick=quick)))
        return total.low, total.high

    def _with_numbers(self, boxes: Boxes, quick: bool, numbers: dict[Formula, Bounds]) -> Bounds:
        return Bounds(*self.over(_including(boxes, numbers), quick=quick))

    @cached_property
    def _curvature(self) -> Formula | None:
        mixtures = {node: each.logs for node, each in self._mixtures.items() if each.additive}
        return least_curvature(self._rest, self._xs[0], mixtures)

    def least_curvature(self, boxes: Boxes) -> Any:
        """Below the second derivative in the first variable; -inf where it may have none."""
        if self._curvature is None:
            return -np.inf
        found = enclosures([self._rest, self._curvature], boxes)
        bend = found[self._curvature]
        is_smooth = (found[self._rest].regularity == SMOOTH) & bend.is_finite
        total = Bounds(np.where(is_smooth, bend.low, -np.inf), np.inf)
        for shape, numbers in self._stacks:
            rows = partial(shape._curvature_with_numbers, boxes)
            total = bounds.add(total, sum_over_rows(rows, numbers, _size(boxes), _CELLS))
        if self._apart:
            total = bounds.add(total, Bounds(self._apart.least_curvature(boxes), np.inf))
        return total.low

    def _curvature_with_numbers(self, boxes: Boxes, numbers: dict[Formula, Bounds]) -> Bounds:
        return Bounds(self.least_curvature(_including(boxes, numbers)), np.inf)


def _has_moving_shape(term: Formula, xs: Sequence[Formula]) -> bool:
    shapes = (shape for node in walk(term) if node.op in STANDARD for shape in node.args[1:])
    return any(shape.depends_on(x) for shape in shapes for x in xs)


def _including(boxes: Boxes, numbers: dict[Formula, Bounds]) -> Boxes:
    return {**boxes, **{name.value: (each.low, each.high) for name, each in numbers.items()}}


def _size(boxes: Boxes) -> tuple[int, ...]:
    return np.broadcast_shapes((1,), *(np.shape(end) for box in boxes.values() for end in box))


def _summed(node: Formula) -> Formula:
    inner = node.args[0] + 1 if node.op == "log1p" else node.args[0]
    return inner.args[0] if inner.op == "abs" else inner


def _is_log_of_mixture(node: Formula, xs: Sequence[Formula]) -> bool:
    if node.op not in ("log", "log1p") or _summed(node).op != "add":
        return False
    terms = _summed(node).args
    factors = (f for term in terms for f in (term.args if term.op == "mul" else [term]))
    return any(_is_exponential(f) and any(f.depends_on(x) for x in xs) for f in factors)


def _is_exponential(node: Formula) -> bool:
    if node.op == "pow":
        return not node.args[1].is_constant or abs(node.args[1].value) > 8
    return node.op == "exp" or (node.op == "if" and any(map(_is_exponential, node.args[1:])))


def _log_of_sum(a: Formula, b: Formula) -> Formula:
    """log(e^a + e^b), in a form whose derivative does not overflow."""
    return a - apply("log_expit", a - b)


class _Mixture:
    """log|a + b| is at most log(|a| + |b|), and is equal to it if neither can be negative."""

    def __init__(self, node: Formula, xs: Sequence[Formula]) -> None:
        self.node = node
        terms = [log_terms(part) for part in _summed(node).args]
        self.parts = [SumOfLogs(logs, xs) for logs, _ in terms]
        self.additive = is_nonnegative(_summed(node)) and not any(gates for _, gates in terms)
        self.logs = [add(*logs) for logs, _ in terms]
        self.smooth = reduce(_log_of_sum, self.logs)

    def over(self, boxes: Boxes, quick: bool) -> Bounds:
        plain = enclosures([self.node], boxes)[self.node]
        pairs = [part.over(boxes, quick=quick) for part in self.parts]
        low, high = (
            np.logaddexp.reduce(np.broadcast_arrays(*side)) for side in zip(*pairs, strict=True)
        )
        slack = len(pairs) * LIBRARY_ERROR
        low = np.fmax(plain.low, low - slack * (1 + abs(low))) if self.additive else plain.low
        return Bounds(low, np.fmin(plain.high, high + slack * (1 + abs(high))), UNKNOWN)
