"""Numbers that depend on the rows' probabilities, with their gradients.

A gradient is known up to a constant, since probabilities sum to 1. `per` is an event to
condition on, as zeros and ones; values are 0 outside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from blythdsl.formula import Formula, walk
from blythdsl.formula.arrays import evaluate_node
from blythdsl.formula.scalars import Scalar
from blythdsl.numerics.threads import inner
from blythdsl.objects.numbers import Floats
from blythdsl.sets.divergences import Divergence
from blythdsl.sets.ranges import affine
from blythdsl.sets.scales import spread
from blythdsl.tables.codes import Codes
from blythdsl.tables.sums import quantile_rank

# A level that is met to the accuracy of a solver's probabilities is met.
_SOLVED_TO = 5e-11


class Term:
    """One number that depends on the probabilities. `value` works along their last axis."""

    per: Floats | None = None

    @property
    def columns(self) -> tuple[Floats, ...]:
        """The values by row that it reads."""
        return ()

    @property
    def curvature(self) -> int | None:
        """1 if it is known to be convex in the probabilities, -1 if concave, 0 if linear."""
        return None

    def value(self, probs: Floats) -> Any:
        raise NotImplementedError

    def gradient(self, probs: Floats) -> Floats:
        raise NotImplementedError

    def scale(self, probs: Floats) -> float:
        """The size against which an error in the value is judged."""
        raise NotImplementedError

    def check(self, probs: Floats) -> None:
        """Raise if what a plugin says of the term is seen to be false at these probabilities."""

    @property
    def conic(self) -> Callable[[Any, Any], Any] | None:
        """`conic(cvxpy, p)` gives it for a variable p, if it has such a form."""
        return None

    def within(self, probs: Floats) -> Floats:
        """The probabilities given the event."""
        return probs if self.per is None else probs * self.per / (probs @ self.per)[..., None]

    def chained(self, probs: Floats, slopes: Floats) -> Floats:
        """A gradient in the conditional probabilities, as one in the probabilities."""
        slopes = slopes - inner(self.within(probs), slopes)
        return slopes if self.per is None else slopes * self.per / inner(probs, self.per)


@dataclass(frozen=True, eq=False)
class Mean(Term):
    """The mean of the values."""

    values: Floats
    per: Floats | None = None

    @property
    def columns(self) -> tuple[Floats, ...]:
        return (self.values,)

    @property
    def curvature(self) -> int | None:
        return 0 if self.per is None else None

    @property
    def conic(self) -> Callable[[Any, Any], Any] | None:
        return (lambda cp, p: self.values @ p) if self.per is None else None

    def value(self, probs: Floats) -> Any:
        within = self.within(probs)
        return within @ self.values if within.ndim > 1 else np.float64(inner(within, self.values))

    def gradient(self, probs: Floats) -> Floats:
        return self.chained(probs, self.values)

    def scale(self, probs: Floats) -> float:
        return max(spread(self.values), float(self.within(probs) @ np.abs(self.values)))


@dataclass(frozen=True, eq=False)
class Central(Term):
    """The mean of the product of the factors' distances from their own means.

    Two on the same arrays are equal, so that `var[x]` and `sd[x]` share one term.
    """

    factors: tuple[Floats, ...]
    per: Floats | None = None

    def __hash__(self) -> int:
        return hash(self._arrays)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Central) and self._arrays == other._arrays

    @property
    def _arrays(self) -> tuple[int, ...]:
        return id(self.per), *map(id, self.factors)

    @property
    def columns(self) -> tuple[Floats, ...]:
        return self.factors

    @property
    def curvature(self) -> int | None:
        """A variance is the least of the means E[(x - t)^2], so it is concave."""
        is_variance = len(self.factors) == 2 and self.factors[0] is self.factors[1]
        return -1 if is_variance and self.per is None else None

    def _deviations(self, weights: Floats) -> list[Floats]:
        likeliest = np.argmax(weights, axis=-1, keepdims=True)
        shifted = [factor - factor[likeliest] for factor in self.factors]
        return [factor - np.vecdot(weights, factor)[..., None] for factor in shifted]

    def value(self, probs: Floats) -> Any:
        weights = self.within(probs)
        return np.vecdot(weights, reduce(np.multiply, self._deviations(weights)))

    def gradient(self, probs: Floats) -> Floats:
        weights = self.within(probs)
        deviations = self._deviations(weights)
        slopes = reduce(np.multiply, deviations)
        for place, deviation in enumerate(deviations):
            others = reduce(np.multiply, deviations[:place] + deviations[place + 1 :])
            slopes = slopes - (weights @ others) * deviation
        return self.chained(probs, slopes)

    def scale(self, probs: Floats) -> float:
        weights = self.within(probs)
        size = weights @ np.abs(reduce(np.multiply, self._deviations(weights)))
        return max(float(size), 1e-3 * math.prod(map(spread, self.factors)))


@dataclass(frozen=True, eq=False)
class Quantile(Term):
    """The least of the values with probability `level` at or below it."""

    values: Floats
    level: float
    per: Floats | None = None

    @property
    def columns(self) -> tuple[Floats, ...]:
        return (self.values,)

    @cached_property
    def order(self) -> Codes:
        """The rows within the event, by rising value."""
        order = np.argsort(self.values)
        return order if self.per is None else order[self.per[order] > 0]

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values[self.order])

    def value(self, probs: Floats) -> Any:
        return self._reaching(probs, _SOLVED_TO)

    def _reaching(self, probs: Floats, weight_error: float) -> Any:
        ranked = probs[..., self.order]
        place = quantile_rank(ranked, self.level, weight_error)
        return np.where((ranked > 0).any(axis=-1), self.values[self.order[place]], np.nan)[()]

    def gradient(self, probs: Floats) -> Floats:
        return np.zeros(len(probs))

    def scale(self, probs: Floats) -> float:
        return spread(self.values)

    @staticmethod
    def chances(level: Any, *, strict: bool) -> tuple[Any, Any]:
        """The greatest chance below a quantile, and the least chance at or below it."""
        if not strict:
            return level, level
        # Among atoms, the first must stay short of the level by more than rounding can undo.
        return level - 1e-9 * max(level * (1 - level), 1e-2 * level), max(level, 1e-11)

    def rows(
        self, low: Scalar, high: Scalar, *, strict: bool = True
    ) -> Iterator[tuple[Any, float, float]]:
        """The ranges of the events' chances that put a quantile between two values."""
        inside = 1.0 if self.per is None else self.per
        most_below, least_up_to = Quantile.chances(self.level, strict=strict)
        if low > -math.inf:
            yield (self.values < float(low)) * inside, -math.inf, most_below
        if high < math.inf:
            yield (self.values <= float(high)) * inside, least_up_to, math.inf


@dataclass(frozen=True, eq=False)
class TailMean(Quantile):
    """The mean of the highest 1 - level of the distribution."""

    def envelope(self, threshold: Any) -> Floats:
        """Values whose mean is at least the tail mean, and equal to it at the quantile."""
        found: Floats = threshold + np.maximum(self.values - threshold, 0) / (1 - self.level)
        return found

    def value(self, probs: Floats) -> Any:
        # A level that is only nearly reached would give a threshold with a higher mean.
        threshold = self._reaching(probs, 0.0)
        return np.vecdot(self.within(probs), self.envelope(threshold[..., None]))

    def gradient(self, probs: Floats) -> Floats:
        return self.chained(probs, self.envelope(super().value(probs)))

    def scale(self, probs: Floats) -> float:
        return spread(self.values) / (1 - self.level)


@dataclass(frozen=True, eq=False)
class Distance(Term):
    """The divergence of the probabilities from a centre."""

    divergence: Divergence
    centre: Floats

    @property
    def curvature(self) -> int | None:
        return 1 if self.divergence.power == 1 else None

    def value(self, probs: Floats) -> Any:
        return self.divergence.value(probs, self.centre)

    def gradient(self, probs: Floats) -> Floats:
        slopes, power = self.divergence.gradient(probs, self.centre), self.divergence.power
        if power == 1:
            return slopes
        total = float(self.divergence.total(probs, self.centre))
        return slopes * (power * total ** (power - 1) if total > 0 else 0.0)

    def scale(self, probs: Floats) -> float:
        """An f-divergence is a pure number. The Euclidean distance shrinks as rows are added."""
        if self.divergence.bars_unseen or self.divergence.is_flat_where_unseen:
            return 1.0
        return float(self.divergence.value(2 * probs, probs))


@dataclass(frozen=True, eq=False)
class Statistic:
    """A formula whose terms hold `Term`s."""

    formula: Formula

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(node.value for node in walk(self.formula) if node.op == "term")

    def _nodes(self, probs: Floats) -> dict[Formula, Any]:
        values: dict[Formula, Any] = {}
        with np.errstate(all="ignore"):
            for node in walk(self.formula):
                args = [values[arg] for arg in node.args]
                values[node] = node.value.value(probs) if node.op == "term" else _at(node, args)
        return values

    def value(self, probs: Floats) -> float:
        return float(self.values(probs))

    def values(self, many: Floats) -> Floats:
        """The value at each row of probabilities."""
        return np.asarray(self._nodes(many)[self.formula], float)

    @cached_property
    def curvature(self) -> int | None:
        """As a term's, for a sum of multiples of terms that all bend one way."""
        signs = set()
        for part, factor in affine(self.formula)[0].items():
            if part.op != "term" or part.value.curvature is None:
                return None
            signs.add(part.value.curvature * (1 if factor > 0 else -1))
        return None if {1, -1} <= signs else sum(signs)

    def partials(self, probs: Floats) -> dict[Term, float]:
        """The derivative in each term."""
        values = self._nodes(probs)
        slopes = dict.fromkeys(values, 0.0)
        slopes[self.formula] = 1.0
        with np.errstate(all="ignore"):
            for node in reversed(values):
                args = [values[arg] for arg in node.args]
                for place, arg in enumerate(node.args):
                    if arg.has_terms:
                        slopes[arg] += slopes[node] * _partial(node, args, place)
        return {node.value: slope for node, slope in slopes.items() if node.op == "term"}

    def gradient(self, probs: Floats) -> Floats:
        with np.errstate(all="ignore"):
            parts = (slope * part.gradient(probs) for part, slope in self.partials(probs).items())
            return np.asarray(reduce(np.add, parts))

    def scale(self, probs: Floats) -> float:
        with np.errstate(all="ignore"):
            size = sum(abs(slope) * t.scale(probs) for t, slope in self.partials(probs).items())
        return float(size) if 0 < size < math.inf else 1.0


def _at(node: Formula, args: list[Any]) -> Any:
    """A product is not the language's, where 0 * inf is 0: a constant has no correlation."""
    return math.prod(args) if node.op == "mul" else np.asarray(evaluate_node(node, args), float)[()]


def _partial(node: Formula, args: list[float], place: int) -> float:
    x = np.float64(args[place])
    if node.op == "add":
        return 1.0
    if node.op == "mul":
        return math.prod(args[:place] + args[place + 1 :])
    if node.op in ("min", "max"):
        return float(place == args.index(_at(node, args)))
    if node.op == "pow" and place == 0:
        return float(args[1] * x ** (args[1] - 1))
    if node.op in _SLOPES:
        return float(_SLOPES[node.op](x))
    step = 1e-5 * (abs(args[place]) or 1.0)
    ahead, behind = ([*args[:place], args[place] + h, *args[place + 1 :]] for h in (step, -step))
    return float(_at(node, ahead) - _at(node, behind)) / (2 * step)


_SLOPES: dict[str, Any] = {"abs": np.sign, "exp": np.exp, "log": np.reciprocal}
