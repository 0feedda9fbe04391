"""A functional that a plugin gives as a value and a gradient on arrays, and the checks on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, term
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Distribution, Functional
from blythdsl.objects.numbers import EPSILON, Estimate, Floats, describe
from blythdsl.sets.functionals import define_functional
from blythdsl.sets.statistics import Term
from blythdsl.sets.supplied import called, check_conic, fault, numbers_from, require_functions
from blythdsl.tables.sums import SUM_ERROR, required_mass
from blythdsl.tables.table import Table

_SIGNS = {None: None, "convex": 1, "concave": -1}
# The relative steps of the differences that test a gradient. The short one copes with a kink, and
# the long one with a value that loses digits.
_SHORT_STEP, _LONG_STEP = 1e-6, 1e-3
# A gradient that is off by this fraction moves an optimal value by its square, which is rounding.
_AGREEMENT = 1e-6
# A value may pass a tangent plane or a limit by this fraction of its size, as rounding.
_OVERSHOOT = 1e-9


def table_functional(
    name: str,
    value: Callable[..., float],
    gradient: Callable[..., Floats],
    *,
    expressions: Literal[1, 2] = 1,
    curvature: Literal["convex", "concave"] | None = None,
    conic: Callable[..., Any] | None = None,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Functional:
    """`t.name[x]` on a table, and `name[x]` in a set. The docstring of `value` is its help.

    `value(p, x)` and `gradient(p, x)` take the rows' probabilities and the values of each of the
    `expressions`. The gradient is in p, and may be off by a constant. A declared `curvature` in p
    makes optima global and empty sets provable. With it, `conic(cvxpy, p, x)` is the value for a
    cvxpy variable p. `limits` is a range that the value never leaves.
    """
    require_functions(name, value=value, gradient=gradient, **({"conic": conic} if conic else {}))
    if conic and not curvature:
        raise ValueError(f"`{name}` has a `conic` form, so it needs a `curvature`")
    if curvature not in _SIGNS:
        raise ValueError(f'the `curvature` of `{name}` must be "convex", "concave" or None')
    if expressions not in (1, 2):
        raise ValueError(f"`{name}` must take 1 or 2 `expressions`")
    low, high = limits
    code = _Code(name, value, gradient, curvature, conic, (float(low), float(high)))
    return define_functional(
        name,
        code.estimate,
        code.terms,
        second="expression" if expressions == 2 else None,
        limits=code.limits,
        help=value.__doc__,
    )


@dataclass(frozen=True, eq=False)
class _Code:
    name: str
    value: Callable[..., float]
    gradient: Callable[..., Floats]
    curvature: Literal["convex", "concave"] | None
    conic: Callable[..., Any] | None
    limits: tuple[float, float]

    def terms(self, *arrays: Any) -> Formula:
        found = _Supplied(self, arrays[:-1], arrays[-1])
        # Unequal weights: equal ones hide many mistakes.
        weights = np.random.default_rng(0).uniform(0.5, 1.5, len(arrays[0]))
        weights /= weights.sum()
        if math.isnan(found.value(weights)):
            raise ProgramError(
                f"`{self.name}` is undefined on these rows, so a set cannot constrain it",
                hint="drop the rows that it cannot take, such as zeros, with `.where[...]`",
            )
        found.check(weights)
        return term(found)

    def estimate(
        self, context: Context, table: Distribution, given: Formula | None, *formulas: Formula
    ) -> Estimate:
        if not isinstance(table, Table):
            raise ProgramError(f"`{self.name}` applies to tables, not to {describe(table)}")
        table.note_spellings(context, [*formulas, given])
        needed = table.probs > 0 if given is None else table.holds(given) & (table.probs > 0)
        required_mass(table, given, table.weights[needed])
        columns = tuple(np.broadcast_to(table.values(f, needed), table.rows) for f in formulas)
        found = _Supplied(self, columns, needed.astype(float))
        value, method = float(found.value(table.probs)), "sum over rows"
        if not math.isfinite(value):
            return Estimate(value, 0.0, method, f"that is what `{self.name}` gives for these rows")
        # The plugin's sums may be running ones, whose rounding grows with their length.
        relative = 2 * table.weight_error + SUM_ERROR + EPSILON * np.count_nonzero(needed)
        return Estimate(value, float(relative * found.size(table.probs)), method)


@dataclass(frozen=True, eq=False)
class _Supplied(Term):
    """The plugin sees only the rows within the event, with their probabilities given it."""

    code: _Code
    values: tuple[Floats, ...]
    per: Floats | None = None

    @property
    def columns(self) -> tuple[Floats, ...]:
        return self.values

    @property
    def curvature(self) -> int | None:
        return _SIGNS[self.code.curvature] if self.per is None else None

    @property
    def conic(self) -> Callable[[Any, Any], Any] | None:
        return self._for_cvxpy if self.code.conic and self.per is None else None

    def _for_cvxpy(self, cp: Any, p: Any) -> Any:
        code, trial = self.code, 1.0 + np.arange(p.size) % 3
        assert code.conic is not None
        found = called(code.name, "conic", code.conic, cp, p, *self._columns)
        trial /= trial.sum()
        check_conic(code.name, found, str(code.curvature), p, trial, self._value(trial))
        return found

    @cached_property
    def _inside(self) -> Any:
        return slice(None) if self.per is None else np.flatnonzero(self.per)

    @cached_property
    def _columns(self) -> list[Floats]:
        return [np.asarray(column[self._inside], float) for column in self.values]

    def _given(self, probs: Floats) -> Floats | None:
        mass = probs[self._inside].sum()
        return probs[self._inside] / mass if mass > 0 else None

    def _value(self, p: Floats) -> float:
        return float(numbers_from(self.code.name, "value", self.code.value, (), p, *self._columns))

    def _slopes(self, p: Floats) -> Floats:
        code = self.code
        return numbers_from(code.name, "gradient", code.gradient, p.shape, p, *self._columns)

    def value(self, probs: Floats) -> Any:
        if probs.ndim > 1:
            return np.array([self.value(each) for each in probs])
        return math.nan if (p := self._given(probs)) is None else self._value(p)

    def gradient(self, probs: Floats) -> Floats:
        slopes = np.zeros(len(probs))
        slopes[self._inside] = math.nan if (p := self._given(probs)) is None else self._slopes(p)
        with np.errstate(invalid="ignore"):
            return self.chained(probs, slopes)

    def size(self, probs: Floats) -> float:
        """The size of the numbers that the value is made from, which sets its rounding."""
        p = self._given(probs)
        return math.nan if p is None else _size(self._value(p), p, self._slopes(p))

    def scale(self, probs: Floats) -> float:
        if (p := self._given(probs)) is None:
            return math.nan
        slopes = np.nan_to_num(self._slopes(p), posinf=0.0, neginf=0.0)
        return _size(self._value(p), p, slopes - p @ slopes)

    def check(self, probs: Floats) -> None:
        p = self._given(probs)
        if p is None or not math.isfinite(value := self._value(p)):
            return
        slopes = self._slopes(p)
        if np.isnan(slopes[p > 0]).any():
            raise fault(self.code.name, "its `gradient` is not a number where its `value` is one")
        size, (low, high) = _size(value, p, slopes), self.code.limits
        if not low - _OVERSHOOT * size <= value <= high + _OVERSHOOT * size:
            raise fault(self.code.name, f"its `value` gives {value:.6g}, outside its `limits`")
        if np.isfinite(slopes).all():
            self._check_gradient(p, value, slopes - p @ slopes, size)
            if self.code.curvature:
                self._check_curvature(p, value, slopes - p @ slopes, size)

    def _ranks(self, slopes: Floats) -> list[Floats]:
        """Scores from 0 to 1 that follow the gradient and each column, and random ones."""
        ranked = [np.argsort(np.argsort(each)) / len(each) for each in (slopes, *self._columns)]
        return [*ranked, np.random.default_rng(1).random(len(slopes))]

    def _check_gradient(self, p: Floats, value: float, slopes: Floats, size: float) -> None:
        """Along a few tilts of p, the slope must lie between the differences on its two sides."""
        noise = 16 * EPSILON * math.sqrt(len(p)) * size
        for scores in self._ranks(slopes):
            move = p * (scores - p @ scores)
            claimed, slack = float(slopes @ move), _AGREEMENT * float(np.abs(slopes) @ np.abs(move))
            ahead, behind, far_ahead, far_behind = (
                (self._value(p + step * move) - value) / step
                for step in (_SHORT_STEP, -_SHORT_STEP, _LONG_STEP, -_LONG_STEP)
            )
            beyond = max(min(ahead, behind) - claimed, claimed - max(ahead, behind))
            found = (far_ahead + far_behind) / 2
            if beyond > slack + noise / _SHORT_STEP and abs(found - claimed) > 4 * slack:
                raise fault(
                    self.code.name,
                    f"its `gradient` disagrees with its `value`: along one change of `p` it "
                    f"gives the slope {claimed:.6g}, but the value's is {found:.6g}",
                )

    def _check_curvature(self, p: Floats, value: float, slopes: Floats, size: float) -> None:
        """A convex function lies above its tangent plane, and a concave one below."""
        sign = 1 if self.code.curvature == "convex" else -1
        for end in self._far_points(p, slopes):
            for other in (end, 0.9 * end + 0.1 * p, 0.1 * end + 0.9 * p):
                excess = self._value(other) - value - slopes @ (other - p)
                if sign * excess < -_OVERSHOOT * (size + np.abs(slopes) @ other):
                    raise fault(
                        self.code.name,
                        f"it is declared {self.code.curvature}, but on these rows its value passes "
                        f"{'below' if sign > 0 else 'above'} a tangent plane by {abs(excess):.3g}",
                    )

    def _far_points(self, p: Floats, slopes: Floats) -> Iterator[Floats]:
        """Distributions on the top, the bottom, both ends and the middle of each ranking."""
        for scores in self._ranks(slopes):
            ends = np.abs(2 * scores - scores.max())
            for logs in (scores, -scores, ends, -ends):
                weights = np.exp(30 * (logs - logs.max()))
                yield weights / weights.sum()


def _size(value: float, p: Floats, slopes: Floats) -> float:
    return abs(value) + float(p @ np.abs(np.nan_to_num(slopes, posinf=0.0, neginf=0.0)))
