"""The one analysis of a loss: what its formula proves about it as a function of the action.

Each fact comes from algebra or from interval bounds. `False` and `None` mean "not proved".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from blythdsl.analysis import Algebra, Along, Box, Switch, derivative, enclose, features_of
from blythdsl.decisions import Setting
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    compare,
    const,
    plain_powers,
    substitute,
    var,
    walk,
)
from blythdsl.measures import innovations, triangular
from blythdsl.objects import Points, Product
from blythdsl.objects.domains import Finite, Integers, Interval, Simplex, Variable
from blythdsl_risks.analysis.equivariance import degree_of
from blythdsl_risks.analysis.future_means import FutureMean
from blythdsl_risks.analysis.invariants import names_of

# Up to this many whole actions, comparing them all costs no more than a search.
FEW_ACTIONS = 64
# A limit on effort: the coordinates of an action whose cross terms move with the parameters.
MOST_COUPLED = 4
# A step past a jump, for the action's size, that the rounding in a loss does not undo.
NUDGE = 2.0**-44
_KINKED = ("abs", "min", "max", "if", "opaque")
_STEEP = frozenset({"exp", "expm1", "lgamma", "opaque"})


def is_smooth(formula: Formula, names: frozenset[str]) -> bool:
    """Whether no kink, jump or function without a formula depends on these variables."""
    return not any(_is_rough(n) and not names.isdisjoint(n.variables) for n in walk(formula))


def grows_like_a_power(formula: Formula, names: frozenset[str]) -> bool:
    """Whether its form shows that it grows no faster in these variables."""
    return not any(
        node.op in _STEEP or (node.op == "pow" and not node.args[1].is_constant)
        for node in walk(formula)
        if node.variables & names
    )


def _determinant(rows: Sequence[Sequence[Formula]]) -> Formula:
    minors = ([(*row[:j], *row[j + 1 :]) for row in rows[1:]] for j in range(len(rows)))
    return (
        add(*((-1) ** j * rows[0][j] * _determinant(m) for j, m in enumerate(minors)))
        if rows
        else ONE
    )


def solved(matrix: tuple[tuple[Formula, ...], ...], sides: Sequence[Formula]) -> list[Formula]:
    """The solution of a symmetric, positive definite system, by its factors L D L'."""
    loads, pivots = triangular(matrix)
    found = [
        e / d for e, d in zip(innovations(sides, [ZERO] * len(sides), matrix), pivots, strict=True)
    ]
    for i in reversed(range(len(found))):
        found[i] -= add(*(loads[j][i] * found[j] for j in range(i + 1, len(found))))
    return found


@dataclass(frozen=True)
class SquaredError:
    """The loss is the sum of weight * (action - target)^2, plus terms free of the action."""

    weights: tuple[Formula, ...]
    targets: tuple[Formula, ...]

    @property
    def is_even(self) -> bool:
        return len(set(self.weights)) == 1


def loss_shape(setting: Setting) -> LossShape:
    """Settings that differ only in their observations, as a reduction's do, share one shape."""
    return _shape(setting.model.parameters, setting.action, setting.loss)


@lru_cache(maxsize=64)
def _shape(parameters: tuple[Variable, ...], action: Variable, loss: Formula) -> LossShape:
    return LossShape(parameters, action, loss)


@dataclass(frozen=True, eq=False)
class LossShape:
    """Facts about a loss, each worked out when it is first read."""

    parameters: tuple[Variable, ...]
    action: Variable
    written: Formula

    @cached_property
    def loss(self) -> Formula:
        """The loss without the kinks that are none: |u|^2 and sqrt(u^2)^2 are u^2."""
        return plain_powers(self.written, defined=True)

    def at(self, action: Sequence[Formula]) -> Formula:
        return substitute(self.written, dict(zip(self.action.coordinates, action, strict=True)))

    @cached_property
    def _thetas(self) -> tuple[Formula, ...]:
        return tuple(c for each in self.parameters for c in each.coordinates)

    @cached_property
    def _names(self) -> frozenset[str]:
        return names_of(self.action.coordinates)

    @cached_property
    def box(self) -> Box:
        """The ranges of the parameters and the action, without the ends of intervals."""
        variables = (*self.parameters, self.action)
        return Product((c, each.axis) for each in variables for c in each.coordinates).inner_box()

    @cached_property
    def few_actions(self) -> tuple[Formula, ...] | None:
        """All the values of a coordinate of the action, if they are listed or are few."""
        axis = self.action.axis
        if isinstance(axis, Integers):
            low, high = axis.bounds()
            if high - low < FEW_ACTIONS:
                return tuple(const(each) for each in range(int(low), int(high) + 1))
        return axis.points if isinstance(axis, Finite) else None

    def by_cases(self, losses: Sequence[Formula]) -> Formula:
        """One formula for a loss under each of the `few_actions`, which algebra can take apart."""
        pairs = zip(self.few_actions or (), losses, strict=True)
        return add(*(compare("eq", self.action.symbol, a) * loss for a, loss in pairs))

    @cached_property
    def kinked(self) -> bool:
        """Whether the loss may have a kink or a jump as the action moves."""
        return any(switch.gap.variables & self._names for switch in Switch.all_in(self.loss))

    @cached_property
    def has_only_valleys(self) -> bool:
        """Whether, as the parameters move, it is the greatest of some smooth functions."""
        names, own = names_of(self._thetas), var("a kink")
        for node in walk(self.loss):
            if not _is_rough(node) or names.isdisjoint(node.variables):
                continue
            if node.op not in ("abs", "max", "min"):
                return False
            slope = derivative(substitute(self.loss, {node: own}), own)
            rise = slope and substitute(slope, {own: node}) * (-1 if node.op == "min" else 1)
            if not rise or enclose(rise, self.box).ends[0] < 0:
                return False
        return True

    @cached_property
    def gradient(self) -> tuple[Formula, ...] | None:
        """The slope along each coordinate of the action, between any kinks."""
        return self._derivatives(self.loss)

    @cached_property
    def hessian(self) -> tuple[tuple[Formula, ...], ...] | None:
        rows = [self._derivatives(slope) for slope in self.gradient or ()]
        return tuple(row for row in rows if row) if rows and all(rows) else None

    def _derivatives(self, formula: Formula) -> tuple[Formula, ...] | None:
        found = [derivative(formula, a) for a in self.action.coordinates]
        return None if None in found else tuple(each for each in found if each is not None)

    @cached_property
    def quadratic(self) -> bool:
        """Whether it is a polynomial of degree at most two in the action."""
        if self.kinked or self.hessian is None:
            return False
        return not any(entry.variables & self._names for row in self.hessian for entry in row)

    @cached_property
    def piecewise_linear(self) -> bool:
        """Whether it is a straight line in the action, apart from any kinks."""
        return self.hessian is not None and all(e is ZERO for row in self.hessian for e in row)

    @cached_property
    def along(self) -> tuple[Along, ...]:
        """The range of each coordinate of the action, over which the facts below are proved."""
        if self.action.size is None:
            (a,) = self.action.coordinates
            return (Along(a, {**self.box, a.value: self._valued_range(a)}),)
        return tuple(Along(a, self.box) for a in self.action.coordinates)

    def _valued_range(self, a: Formula) -> tuple[float, float]:
        """The actions, less any stretch at an end on which the loss has no value."""
        low, high = self.box[a.value]

        def is_void(start: float, stop: float) -> bool:
            found = enclose(
                self.loss, {**self.box, a.value: (max(start, -1e100), min(stop, 1e100))}
            )
            return bool(found.is_undefined)

        poles = features_of(ONE, (self.loss,), a).poles
        for pole in Points.cells([each for each in poles if each.is_constant]).tolist():
            # One float past the pole, rounding may leave the loss a value.
            margin = NUDGE * abs(pole) + 1e-300
            if low <= pole < high and (low == pole or is_void(low, pole - margin)):
                low = math.nextafter(pole, math.inf)
            elif low < pole <= high and (high == pole or is_void(pole + margin, high)):
                high = math.nextafter(pole, -math.inf)
        return low, high

    @cached_property
    def continuous(self) -> bool:
        """Whether it has no jump as any one coordinate of the action moves."""
        return all(along.is_continuous(self.loss) for along in self.along)

    @cached_property
    def convex(self) -> bool:
        """In each coordinate of the action by itself."""
        return all(self._convex_along)

    @cached_property
    def _convex_along(self) -> list[bool]:
        if mean := FutureMean.of(self.written):
            return _shape((*self.parameters, *mean.future), self.action, mean.loss)._convex_along
        return [along.is_convex(self.loss) for along in self.along]

    @cached_property
    def convex_on_some_scale(self) -> bool:
        """In each coordinate, or in its logarithm, as Stein's loss and a squared log error are.

        Either way a posterior loss has one dip along the coordinate, and no rule gains by
        randomising it.
        """
        return all(
            plain or (along.box[along.x.value][0] > 0 and along.is_convex(self.loss, in_log=True))
            for along, plain in zip(self.along, self._convex_along, strict=True)
        )

    @cached_property
    def strictly_convex(self) -> bool:
        """In the whole action, for all parameters off the ends of their intervals."""
        return self.is_strictly_convex_on({})

    def is_strictly_convex_on(self, parameters: Box) -> bool:
        """For other ranges of the parameters, such as those that include an end."""
        if not isinstance(self.action.axis, Interval):
            return False
        box = {**self.box, **parameters}
        if self.action.size is not None:
            squares = self.squared_error
            return squares is not None and all(enclose(w, box).is_positive for w in squares.weights)
        along = Along(self.action.coordinates[0], box)
        return enclose(self.written, box).is_regular and along.is_strictly_convex(self.written)

    @cached_property
    def squared_error(self) -> SquaredError | None:
        """However it is written, if the weights are positive and each target is an action."""
        if not isinstance(self.action.axis, Interval):
            return None
        action, box = self.action.coordinates, self.box
        terms = Algebra(over=self._names).terms(self.written, self._names)
        if not terms.keys() <= {ONE, *action, *(a**2 for a in action)}:
            return None
        weights = tuple(terms.get(a**2, ZERO) for a in action)
        if not all(enclose(weight, box).is_positive for weight in weights):
            return None
        algebra, pairs = Algebra(box), zip(action, weights, strict=True)
        targets = tuple(algebra.simplified(-terms.get(a, ZERO) / (2 * w)) for a, w in pairs)
        if not all(
            self._is_action(target) and enclose(target, box).is_regular for target in targets
        ):
            return None
        return (
            SquaredError(weights, targets)
            if enclose(terms.get(ONE, ZERO), box).is_regular
            else None
        )

    def _is_action(self, formula: Formula) -> bool:
        """Whether its values lie between the ends of the actions."""
        assert isinstance(self.action.axis, Interval)
        (low, high), (least, most) = self.action.axis.bounds(), enclose(formula, self.box).ends
        return low <= least and most <= high

    @cached_property
    def metric(self) -> tuple[tuple[Formula, ...], ...] | None:
        """The Hessian of a quadratic loss, cross terms and all, if it is positive definite."""
        if not (self.quadratic and self.hessian and isinstance(self.action.axis, Interval)):
            return None
        algebra = Algebra(self.box)
        matrix = tuple(tuple(map(algebra.simplified, row)) for row in self.hessian)
        pivots = triangular(matrix)[1]
        if len(matrix) <= MOST_COUPLED:
            # The leading minors have the same signs, and no quotients for bounds to stumble on.
            pivots = [
                _determinant([row[:k] for row in matrix[:k]]) for k in range(1, len(matrix) + 1)
            ]
        pivots = [algebra.simplified(each) for each in pivots]
        return matrix if all(enclose(pivot, self.box).is_positive for pivot in pivots) else None

    @cached_property
    def centre(self) -> tuple[Formula, ...] | None:
        """Where a loss with a constant `metric` is least, if that is always an action."""
        if self.metric is None or any(each.variables for row in self.metric for each in row):
            return None
        origin, algebra = dict.fromkeys(self.action.coordinates, ZERO), Algebra(self.box)
        slopes = [-substitute(each, origin) for each in self.gradient or ()]
        found = tuple(map(algebra.simplified, solved(self.metric, slopes)))
        return found if all(map(self._is_action, found)) else None

    @cached_property
    def has_slack_tie(self) -> bool:
        """Whether the best action over the whole box is sure to be a legal one.

        So it is on a simplex if it is a weighted mean of points that lie there.
        """
        tie, squares = self.action.tie, self.squared_error
        targets = squares.targets if squares and squares.is_even else self.centre if tie else None
        if not (isinstance(tie, Simplex) and targets):
            return tie is None
        rests = {t: rest for each in self.parameters for t, rest in each.rests.items()}
        return Algebra().is_zero(substitute(add(*targets), rests) - 1)

    @cached_property
    def is_check_loss(self) -> bool:
        """Whether it is a positive multiple of |a - theta| on each side of the one parameter.

        Absolute error is the symmetric case. The Bayes action is a posterior quantile.
        """
        scalar = len(self._thetas) == 1 and self.action.size is None
        if not scalar or not isinstance(self.action.axis, Interval):
            return False
        (theta,), (a,) = self._thetas, self.action.coordinates
        by_error = self.at([theta + a])
        if degree_of(by_error, {a.value: Fraction(1)}) != 1:
            return False
        sides = [substitute(by_error, {a: const(side)}) for side in (-1, 1)]
        return all(side.is_constant and side.value > 0 for side in sides)

    @cached_property
    def target(self) -> tuple[Formula, ...] | None:
        """The one action that is best if the parameters are known.

        It is found for a squared error, or else where it is a low power of one parameter.
        """
        if self.squared_error:
            return self.squared_error.targets
        if self.action.size is not None or not self.strictly_convex or self.gradient is None:
            return None
        (a,), (slope,), algebra = self.action.coordinates, self.gradient, Algebra(self.box)
        for guess in (theta**k for theta in self._thetas for k in (1, 2, -1, -2)):
            if self._is_action(guess) and algebra.is_zero(substitute(slope, {a: guess})):
                return (guess,)
        return None

    @cached_property
    def is_nonnegative(self) -> bool:
        """By bounds, or because it is 0 at the best action."""
        if enclose(self.written, self.box).ends[0] >= 0 or self.is_check_loss:
            return True
        best = self.target or self.centre
        return bool(best) and Algebra(self.box).is_zero(self.at(best or ()))

    @cached_property
    def excess(self) -> Formula | None:
        """The loss itself if it is nonnegative, or else its excess over that of the target."""
        if enclose(self.written, self.box).ends[0] >= 0 or self.is_check_loss:
            return self.written
        return self.written - self.at(self.target) if self.target else None


def _is_rough(node: Formula) -> bool:
    return node.is_step or node.op in _KINKED
