"""A Bayes rule as a function of one observation: an interpolant, and tails beyond it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from blythdsl.decisions import Choice
from blythdsl.formula import Formula, Opaque, const, opaque
from blythdsl.objects.domains import Stretch
from blythdsl.objects.numbers import Floats
from blythdsl_risks.chebyshev import Pieces
from blythdsl_risks.interpolated_rule.crossings import Crossing, crossings
from blythdsl_risks.interpolated_rule.rule_tail import RuleTail
from blythdsl_risks.interpolated_rule.sampler import RuleSampler

# An interpolated value with a larger relative error would use up the error that a risk aims at.
_BLURRED = 1e-9


@dataclass(frozen=True, eq=False)
class RuleColumn(Opaque):
    """One column of a computed rule, as the function of an `opaque` formula.

    Beyond the pieces, a side with no tail is evaluated exactly; so are its blurred values,
    if the pieces are only `sparing` work. `lean` moves a doubtful power to one end of its range.
    """

    name: str = field()
    sampler: RuleSampler
    pieces: Pieces | None
    tails: tuple[RuleTail, ...] = ()
    column: int = 0
    lean: int = 0
    sparing: bool = False

    @property
    def is_indicator(self) -> bool:
        """Its values are 0 and 1, so an error of 1 puts any condition on it in doubt."""
        return self.pieces is None and self.sampler.bayes.form.options is not None

    @cached_property
    def edges(self) -> Floats:
        """The jumps; and without pieces, which follow the scales themselves, the outline too."""
        if self.pieces is not None:
            return self.jumps
        return np.union1d(self.jumps, self.sampler.along.outline)

    @cached_property
    def inverses(self) -> list[Crossing]:
        """So that a condition on the rule's value becomes one on the observation."""
        form, sampler = self.sampler.bayes.form, self.sampler.along
        if form.options is not None:
            return []
        x = sampler.outline if self.pieces is None else self.pieces.points(sampler.whole)
        x = np.unique(np.concatenate([x, *(each.rungs for each in self.tails)]))
        staying = form.shape.kinked or form.whole or any(form.closed)
        return crossings(self.with_error, x, whole=sampler.whole, staying=staying)

    @cached_property
    def _steps(self) -> Pieces | None:
        """A rule with few actions, fitted all along its outline."""
        along = self.sampler.along
        if self.pieces is not None or along.bayes.form.options is None:
            return None
        return along.pieces(along.known_outline) if len(along.known_outline) > 1 else None

    @cached_property
    def jumps(self) -> Floats:
        pieces, form = self.pieces or self._steps, self.sampler.bayes.form
        if pieces is None:
            levels = self.sampler.levels
            places = np.ravel([each(levels) for each in self.inverses] if len(levels) else [])
            return np.unique(places[np.isfinite(places)])
        level = pieces.coefficients[:, 0, self.column]
        flat = np.asarray(~pieces.coefficients[:, 1:, self.column].any(axis=1))
        # A table of a real action has a step at every count, and none of them is a jump.
        jumpy = not self.sampler.whole or form.options is not None
        steps = flat[1:] & flat[:-1] & (level[1:] != level[:-1]) & jumpy
        rough = pieces.taken(pieces.rough)
        return np.unique(np.r_[rough.low, rough.high, pieces.low[1:][steps]])

    def __call__(self, x: Any) -> Floats:
        return self._evaluated(x)[0]

    def with_error(self, x: Any) -> tuple[Floats, Floats]:
        values, errors = self._evaluated(x)
        if self._steps is not None and self._steps.rough.any():
            # Within a jump's own uncertainty, the other action may be the best.
            bands = self._steps.taken(self._steps.rough)
            inside = np.searchsorted(bands.low, x, "right") > np.searchsorted(bands.high, x)
            errors = np.where(inside, 1.0, errors)
        return values, errors

    def _evaluated(self, x: Any) -> tuple[Floats, Floats]:
        points = np.asarray(x, float).ravel()
        values, errors = np.full(len(points), np.nan), np.zeros(len(points))
        left = np.isfinite(points)

        def fill(chosen: Any, source: Callable[[Floats, int], tuple[Floats, Floats]]) -> None:
            chosen &= left
            if chosen.any():
                values[chosen], errors[chosen] = source(points[chosen], self.column)
                left[chosen] = False

        with np.errstate(all="ignore"):
            if self.pieces is not None:
                top = self.pieces.high[-1] - self.sampler.whole
                fill((self.pieces.low[0] <= points) & (points <= top), self.pieces)
                if self.sparing and self.sampler.width == 1:
                    left |= errors > _BLURRED * abs(values)
            for tail in self.tails:
                fill(tail.side * (points - tail.edge) > 0, partial(self._continued, tail))
            for tail in self._remote:
                remote = left & (tail.side * (points - tail.rungs[-1]) > 0)
                if remote.any() and tail.growths[self.column]:
                    fill(remote, partial(self._continued, tail))
            fill(left.copy(), self._exact)
        form = self.sampler.bayes.form
        if form.options is None:
            values = np.clip(values, *form.bounds)
        if form.options is not None or form.whole:
            values = np.round(values)
        return values.reshape(np.shape(x)), errors.reshape(np.shape(x))

    @cached_property
    def _remote(self) -> list[RuleTail]:
        """For observations so far past every scale that their posteriors would have no digits."""
        sampler = self.sampler.along
        if self.tails or not isinstance(sampler.domain, Stretch) or not len(sampler.scales):
            return []
        edges = np.array([sampler.scales.min(), sampler.scales.max()])
        edges = np.round(edges) if sampler.whole else edges
        stride = np.ptp(edges) or 1.0
        pairs = zip(edges.tolist(), sampler.domain.bounds(), strict=True)
        return [RuleTail(sampler, edge, end, stride) for edge, end in pairs if np.isinf(end)]

    def _continued(self, tail: RuleTail, x: Floats, column: int) -> tuple[Floats, Floats]:
        """A staircase strays from its growth by up to a step, even if every rung lies on it."""
        values, errors = tail(x, column)
        form, growth = self.sampler.bayes.form, tail.growths[column]
        if form.options is not None or not form.stepped or (growth and not growth.size):
            return values, errors
        pieces = None if form.whole else self.pieces
        step = pieces.errors[pieces.rough, column].max(initial=0) if pieces else form.whole
        return values, errors + step

    def _exact(self, x: Floats, column: int) -> tuple[Floats, Floats]:
        values, errors = self.sampler.exact(x)
        return values[:, column], errors[:, column]

    def tail(self, point: float, side: int, x: Formula) -> Formula | None:
        """What the rule tends to, as `x` nears a point from one side."""
        for tail in self.tails:
            if tail.end == point and tail.side == -side:
                growth = tail.growths[self.column]
                return growth.formula(tail.remoteness(x), self.lean) if growth else None
        if not np.isfinite(point) or self.pieces is None:
            return None
        value, error = self.with_error(point + side * 1e-11 * abs(point))
        return const(float(value)) if abs(value) > 10 * error else None


def choices_along(
    name: str,
    sampler: RuleSampler,
    x: Formula,
    pieces: Pieces | None = None,
    tails: tuple[RuleTail, ...] = (),
    lean: int = 0,
    sparing: bool = False,
) -> tuple[Choice, ...]:
    columns = [
        opaque(RuleColumn(name, sampler, pieces, tails, column, lean, sparing), x)
        for column in range(sampler.width)
    ]
    options = sampler.bayes.form.options
    if options is None:
        return (Choice((columns[0],)),)
    return tuple(Choice((option,), chance) for option, chance in zip(options, columns, strict=True))
