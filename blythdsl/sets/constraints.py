"""What a set becomes on a table: constraints on the vector p of the rows' probabilities."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from blythdsl.errors import Span, Unverified, located
from blythdsl.formula import Formula
from blythdsl.formula.labels import Label
from blythdsl.formula.scalars import Scalar
from blythdsl.numerics.arrays import Flags
from blythdsl.objects.numbers import Floats
from blythdsl.sets.divergences import Divergence
from blythdsl.sets.fusion import Fusion, fusions
from blythdsl.sets.scales import extent, is_far, spread
from blythdsl.sets.statistics import Statistic
from blythdsl.tables.codes import Codes, Grouping

C = TypeVar("C", bound="Constraint")

# Towards an unseen outcome a divergence grows linearly, so a small ball is not shallow there.
_LEAST_FLAT_UNIT = 1e-3


@dataclass(frozen=True)
class Origin:
    """The line of a set that a constraint came from. `index` counts a piece's lines from 0."""

    index: int
    label: str | None
    source: str
    span: Span

    def __str__(self) -> str:
        text = " ".join(self.source.split())
        name = self.label or (text if len(text) <= 60 else f"{text[:56].rstrip()} ...")
        return f"`{name}` (line {self.span.line})"


Rates: TypeAlias = dict[tuple[Origin, str, int], float]
"""d total weight / d target, by line, quantity and place in a margin."""


class Band(NamedTuple):
    """The range that a line, alone or with others, leaves for the total weight."""

    origin: Origin
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.origin} leaves the total weight open from {self.low:.10g} to {self.high:.10g}"
        )


@dataclass(frozen=True, eq=False)
class Constraint:
    """`text` names the constrained quantity. An open end of a range is infinite.

    The quantity grows as the total weight to the power `degree`, if to any: 1 for a count.
    """

    origin: Origin
    text: str
    degree: int | None = field(default=0, kw_only=True)


@dataclass(frozen=True, eq=False)
class Linear(Constraint):
    """low <= values @ p <= high; with `per`, low <= (values @ p) / (per @ p) <= high.

    `per` is never negative: for a conditional view it is the event. Constant factors and offsets
    are taken out, so the written quantity is `factor * (values @ p) + offset`, with `factor` > 0.
    `formula` gives `values` from the table's columns, where one does. A view on a higher moment
    that became linear keeps its written form in `view`. If some value is missing, `blame` raises
    the error that names it.
    """

    values: Floats
    low: Scalar
    high: Scalar
    per: Floats | None = None
    factor: Scalar = Fraction(1)
    offset: Scalar = Fraction(0)
    formula: Formula | None = None
    view: View | None = None
    blame: Callable[[], object] | None = None

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest of the values."""
        ends = extent(self.values)
        if self.blame and not all(map(math.isfinite, ends)):
            with located(self.origin.span):
                self.blame()
        return ends

    def require_values(self) -> None:
        _ = self.extent

    @cached_property
    def spread(self) -> float:
        """A typical distance between the values, or between their ratios to `per`."""
        values, per = self.values, self.per
        return spread(values if per is None else values[per > 0] / per[per > 0])

    @property
    def anchor(self) -> float:
        """A finite end of the range. Sums about it lose no digits to an offset."""
        return next((float(end) for end in (self.low, self.high) if abs(end) != np.inf), 0.0)

    @property
    def is_far(self) -> bool:
        return is_far(self.anchor, self.spread)

    def rows(self) -> list[tuple[Floats, Scalar, Scalar]]:
        """The same as rows with no denominator: low <= row @ p <= high."""
        if self.per is None:
            return [(self.values, self.low, self.high)]
        zero = Fraction(0)
        if self.low == self.high:
            return [(self.values - float(self.low) * self.per, zero, zero)]
        ends: list[tuple[Scalar, Scalar, Scalar]]
        ends = [(self.low, zero, np.inf), (self.high, -np.inf, zero)]
        return [
            (self.values - float(end) * self.per, low, high)
            for end, low, high in ends
            if abs(end) != np.inf
        ]


@dataclass(frozen=True, eq=False)
class Margin(Constraint):
    """low[j] <= the probability of the rows with code j <= high[j].

    A label may have no rows. For counts, `factor` is the total weight.
    """

    codes: Codes
    labels: tuple[Label, ...]
    low: tuple[Scalar, ...]
    high: tuple[Scalar, ...]
    factor: Scalar = Fraction(1)

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        return np.array(self.low, float), np.array(self.high, float)

    def shares(self, probs: Floats) -> Floats:
        return Grouping(self.codes, self.labels).sums(probs)


@dataclass(frozen=True, eq=False)
class RowBound(Constraint):
    """limit * unit <= p on the lower side, p <= limit * unit on the upper, row by row.

    `unit` is 1 for `prob`, one over the total weight for `weight`, and the base for `ratio`.
    """

    side: Literal["lower", "upper"]
    limit: Scalar | Floats
    unit: float | Floats

    def probs(self) -> float | Floats:
        return (self.limit if isinstance(self.limit, np.ndarray) else float(self.limit)) * self.unit


@dataclass(frozen=True, eq=False)
class Ball(Constraint):
    """divergence(p, centre) <= radius. The written quantity is `factor * divergence + offset`.

    Solvers see it as `excess(p) <= 0`: the sum of the terms, less its value on the surface, scaled
    to a slope near 1 there. That is convex even where the divergence, a root of it, is not.
    """

    divergence: Divergence
    centre: Floats
    radius: float
    factor: Scalar = Fraction(1)
    offset: Scalar = Fraction(0)

    @property
    def strictly_convex(self) -> bool:
        return not self.divergence.has_corners

    def curved(self) -> Flags:
        """The outcomes whose probability cannot change along a segment of the surface."""
        return (self.centre > 0) | (not self.divergence.is_flat_where_unseen)

    @cached_property
    def level(self) -> float:
        """The sum of the terms on the surface."""
        with np.errstate(over="ignore"):
            return min(float(np.float64(self.radius) ** (1 / self.divergence.power)), 1e300)

    @cached_property
    def unit(self) -> float:
        """The slope on the surface. Near its centre the sum is quadratic, so this is a root."""
        if not self.strictly_convex:
            return 1.0
        root = math.sqrt(self.level) or 1.0
        root = min(root, 1.0) if self.divergence.power == 1 else root
        return root if self.curved().all() else max(root, _LEAST_FLAT_UNIT)

    @property
    def excess_per_radius(self) -> float:
        """Turns a multiplier of `excess` into one of the radius."""
        return (self.level / self.radius if self.radius else 1.0) / self.unit

    @cached_property
    def _scaling(self) -> float:
        return self.divergence.power / self.unit

    def distance(self, probs: Floats) -> Any:
        """The divergence from the centre, along the last axis."""
        return self.divergence.value(probs, self.centre)

    def excess(self, probs: Floats) -> Any:
        return (self.divergence.total(probs, self.centre) - self.level) * self._scaling

    def slope(self, probs: Floats) -> Floats:
        """The gradient of `excess`."""
        return self.divergence.gradient(probs, self.centre) * self._scaling

    def hessian(self, probs: Floats) -> Floats:
        """The diagonal that is the Hessian of `excess`."""
        return self.divergence.hessian(probs, self.centre) * self._scaling

    def witness(self, probs: Floats) -> Floats:
        """What `half_space` takes to touch the ball at a point of its surface."""
        return probs if self.strictly_convex else self.slope(probs)

    def half_space(self, witness: Floats) -> tuple[Floats, float]:
        """A slope and a bound with slope @ p <= bound throughout the ball, for any witness.

        For a smooth ball the witness is a point w, and convexity gives
        0 >= excess(p) >= excess(w) + slope(w) @ (p - w). At a corner a point does not settle the
        plane, so there the witness is the slope: moving a mass `radius` gains at most its range.
        """
        if not self.strictly_convex:
            return witness, float(witness @ self.centre + self.radius * np.ptp(witness))
        point = self.divergence.off_zero(witness, self.centre)
        point = np.where(self.centre > 0, point, 0.0) if self.divergence.bars_unseen else point
        slope = self.slope(point)
        return slope, float(slope @ point - self.excess(point))


@dataclass(frozen=True, eq=False)
class Single(Constraint):
    """p == probs."""

    probs: Floats


@dataclass(frozen=True, eq=False)
class View(Constraint):
    """low <= statistic.value(p) <= high, for a statistic that is not linear in p.

    The written quantity is the statistic plus `offset`.
    """

    statistic: Statistic
    low: Scalar
    high: Scalar
    offset: Scalar = Fraction(0)

    def is_convex_towards(self, multiplier: float) -> bool:
        """Whether the end that binds, the lower if the multiplier is positive, leaves a convex set.

        A tangent plane at any point then keeps all of that set on one side.
        """
        curvature = self.statistic.curvature
        return multiplier == 0 or (curvature is not None and curvature * multiplier <= 0)

    @property
    def is_convex(self) -> bool:
        ends = (self.low > -math.inf, 1), (self.high < math.inf, -1)
        return all(self.is_convex_towards(sign) for is_closed, sign in ends if is_closed)

    def excess(self, many: Floats) -> Floats:
        """How far each row of probabilities is outside the range, in units of the scale."""
        values, size = self.statistic.values(many), many.shape[-1]
        low, high = float(self.low), float(self.high)
        with np.errstate(invalid="ignore"):
            beyond = np.where(values < low, low - values, np.where(values > high, values - high, 0))
        scale = self.statistic.scale(np.full(size, 1 / size))
        return np.where(np.isnan(values), np.inf, beyond / scale)

    def tangent(self, probs: Floats) -> Linear:
        """The linear constraint that agrees with this one to first order at `probs`."""
        slopes, value = self.statistic.gradient(probs), self.statistic.value(probs)
        if not (np.isfinite(slopes).all() and np.isfinite(value)):
            raise Unverified(
                f"`{self.text}` has no slope at a distribution that the search reached"
            )
        slopes = slopes - slopes @ probs
        return Linear(self.origin, self.text, slopes, self.low - value, self.high - value)


@dataclass(frozen=True, eq=False)
class Never(Constraint):
    """A line that no distribution meets; `text` says why."""

    others: tuple[Origin, ...] = ()
    hint: str | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """An intersection of constraints, in line order, on the rows of a table.

    `base` is that table's probabilities. `total` is the total weight of a member: the base's,
    unless the line `total_by` sets it. Unless a line is `in_weights`, none depends on it. Where
    bands leave it open, `totals` is their range, and the piece holds the members of one total.
    """

    base: Floats
    total: float
    constraints: tuple[Constraint, ...]
    total_by: Origin | None = None
    in_weights: bool = False
    totals: Band | None = None
    total_rates: Callable[[], Rates] = dict

    def of(self, kind: type[C]) -> list[C]:
        return [each for each in self.constraints if isinstance(each, kind)]

    def indexed(self, kind: type[C]) -> Iterator[tuple[int, C]]:
        return ((i, each) for i, each in enumerate(self.constraints) if isinstance(each, kind))

    def having(self, constraints: Sequence[Constraint]) -> Piece:
        return replace(self, constraints=tuple(constraints))

    def as_written(self) -> Iterator[tuple[int, Constraint]]:
        """The constraints, with each view that was made linear back in its own form, once."""
        last = None
        for index, each in enumerate(self.constraints):
            written = each.view or each if isinstance(each, Linear) else each
            if written is not last:
                yield index, written
            last = written

    def fused(self, most_cells: int | None = None) -> list[Fusion]:
        """The margins, under as few codes as the limit allows."""
        margins = {index: (each.codes, len(each.labels)) for index, each in self.indexed(Margin)}
        return fusions(margins, most_cells)

    @cached_property
    def fusions(self) -> list[Fusion]:
        return self.fused()

    def opened(self) -> Piece:
        """The same constraints on a base that leaves no row out."""
        return replace(self, base=np.full(len(self.base), 1 / len(self.base)))

    @property
    def is_polyhedron(self) -> bool:
        return not any(isinstance(each, Ball | View) for each in self.constraints)

    def box(self) -> tuple[Floats | None, Floats | None]:
        """The least and greatest probability of each row, from row bounds and `Single`s."""
        limits: dict[str, Floats] = {}
        ends = [(bound.side, bound.probs()) for bound in self.of(RowBound)]
        ends += [(side, one.probs) for one in self.of(Single) for side in ("lower", "upper")]
        for side, probs in ends:
            tighter, loosest = (np.maximum, 0.0) if side == "lower" else (np.minimum, 1.0)
            limits[side] = tighter(
                limits.get(side, loosest), np.broadcast_to(probs, len(self.base))
            )
        return limits.get("lower"), limits.get("upper")
