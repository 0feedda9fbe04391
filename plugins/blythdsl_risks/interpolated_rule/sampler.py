"""A Bayes rule along one observation: its exact values, its outline, and pieces that fit it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis import enclose, scales
from blythdsl.errors import Unverified
from blythdsl.formula import ONE
from blythdsl.numerics import Flags
from blythdsl.objects import Points
from blythdsl.objects.domains import Domain, Integers, Stretch
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.numbers import Floats
from blythdsl_risks.bayes.actions import option_losses
from blythdsl_risks.bayes.posteriors import JointMeasure
from blythdsl_risks.bayes.scalar_rule import ScalarRule
from blythdsl_risks.bayes.windows import Windows, windows_of
from blythdsl_risks.chebyshev import TABULATED, Pieces
from blythdsl_risks.interpolated_rule.crossings import crossings
from blythdsl_risks.interpolated_rule.lower_envelope import lowest
from blythdsl_risks.interpolated_rule.outline import outline, singled_out
from blythdsl_risks.interpolated_rule.staircase import MOST_STEPS, Staircase

# Shares of a piece's width, either side of a crossing, at which a rule may be held at its level.
_BESIDE = np.outer([-1, 1], 10.0 ** -np.arange(3, 11, 2)).ravel()
# Among more atoms than this, the rule is so often held that no piece is long.
_MOST_LEVELS = 32
# A smooth cell takes a few pieces, and one with a kink or a jump more than this.
_MANY_PIECES = 6
# In spreads from every scale of the rule; and the size of a logarithm that is rounded by about 1.
_REMOTE, _NO_DIGITS = 1e6, 4e15
# In spreads. Nearer than this, a rule that is known only to a step leaves a risk too few digits.
_BODY = 16


@dataclass(frozen=True, eq=False)
class RuleSampler:
    """Evaluates a rule along the observations of one joint measure, and keeps each value."""

    bayes: ScalarRule
    joint: JointMeasure | None
    whole: bool
    _points: dict[float, Floats] = field(default_factory=dict)
    _expected: list[float] = field(default_factory=list)
    _cells: dict[tuple[float, float], Pieces] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.bayes.form.options or [None])

    @property
    def _joint(self) -> JointMeasure:
        return self.joint or self.bayes.joints[-1]

    @property
    def domain(self) -> Domain | None:
        return self._joint.domain

    @property
    def along(self) -> RuleSampler:
        """The sampler for the stretch of observations that have a density, or else are counts."""
        joint = self._joint
        return sampler_of(self.bayes, joint, whole=isinstance(joint.domain, Integers))

    @cached_property
    def _landmarks(self) -> tuple[Windows, Floats]:
        setting, joint = self.bayes.setting, self._joint
        low, high = joint.domain.bounds() if isinstance(joint.domain, Stretch) else (0, 0)
        own = scales(
            [part.density for part in joint.components], setting.observations[0], low, high
        )
        laws = [law for law in setting.sampling if isinstance(law.domains[0][1], Stretch)]
        at = Points({setting.parameters[0].value: singled_out(self.bayes.form, joint)})
        return windows_of(joint.context, laws, at, tolerance=1e-3)[0], own

    @cached_property
    def scales(self) -> Floats:
        """Observations beyond which, on either side, the formulas show nothing new."""
        windows, own = self._landmarks
        return np.concatenate([own, *(windows.middle + s * windows.spread for s in (-1, 0, 1))])

    @cached_property
    def outline(self) -> Floats:
        """Observations at and far around those scales."""
        if not isinstance(self._joint.domain, Stretch):
            return np.zeros(0)
        return outline(*self._landmarks, self._joint.domain)

    @cached_property
    def known_outline(self) -> Floats:
        """Those at which the rule can be computed."""
        return self.outline[np.isfinite(self.exact(self.outline)[0]).all(axis=1)]

    @cached_property
    def levels(self) -> Floats:
        """The real actions at which the rule may be held over a sliver of observations."""
        form = self.bayes.form
        if form.whole or form.options is not None or not form.shape.kinked:
            return np.zeros(0)
        atoms = np.zeros(0) if form.unimodal else self._joint.atoms()[:_MOST_LEVELS]
        levels = np.r_[form.scales, form.anchored(atoms).ravel()]
        return np.unique(levels[np.isfinite(levels)])

    def is_central(self, theta: Floats) -> Flags:
        """Which parameter values are within a scale of a location of the prior."""
        central = np.zeros(len(theta), bool)
        for mark in (mark for part in self._joint.components for mark in part.landmarks):
            if mark.location.is_constant and mark.scale.is_constant:
                central |= abs(theta - float(mark.location.value)) <= float(mark.scale.value)
        return central

    def require_digits(self, windows: Windows) -> None:
        """Refuse at once where the posteriors would be all rounding, which a fit would chase."""
        own = self._landmarks[0]
        far = abs(windows.middle[:, None] - own.middle) > _REMOTE * own.spread
        if len(x := windows.middle[far.all(axis=1)]) and own.middle.size:
            at = Points({self.bayes.setting.observations[0].value: np.array([x.min(), x.max()])})
            for _, posteriors in self.bayes.posteriors(at, self.joint):
                logs = posteriors.run(ONE).log_scale
                if ((logs < -_NO_DIGITS) & (logs > -1e299)).any():
                    raise Unverified("the data lie too far from the prior for a float's digits")

    def expect(self, x: Floats) -> None:
        """Have these points solved with the next batch, since a batch costs more than its size."""
        self._expected.extend(x.tolist())

    def exact(self, x: Floats) -> tuple[Floats, Floats]:
        asked = dict.fromkeys([*x.tolist(), *self._expected])
        self._expected.clear()
        new = np.array([point for point in asked if point not in self._points])
        if len(new):
            found = np.stack(self.bayes.columns(new, self.joint), axis=1)
            self._points.update(zip(new.tolist(), found, strict=True))
        table = np.reshape([self._points[point] for point in x.tolist()], (-1, 2, self.width))
        return table[:, 0], table[:, 1]

    def affordable(self, edges: Floats, windows: Windows) -> Floats:
        """Without the remote cells in which a whole action would make too many steps to locate."""
        if not self.bayes.form.whole or self.bayes.form.options is not None or self.whole:
            return edges
        steps = np.nan_to_num(abs(np.diff(self.exact(edges)[0][:, 0])))
        centres = (edges[1:] + edges[:-1])[:, None] / 2
        spreads = (abs(centres - windows.middle) / windows.spread).min(axis=1)
        order = np.argsort(spreads, kind="stable")
        fits = (np.cumsum(steps[order]) < MOST_STEPS) | (spreads[order] < _BODY)
        return edges[order[fits].min() : order[fits].max() + 2] if fits.any() else edges

    def pieces(self, edges: Floats) -> Pieces:
        # Closing in on a kink takes many batches, so a cell that holds one serves wider ones too.
        for (start, stop), known in self._cells.items():
            after = np.searchsorted(edges, start, "right")
            is_dear = len(known.low) > _MANY_PIECES and not self.whole
            if is_dear and 0 < after < len(edges) and stop <= edges[after]:
                edges = np.union1d(edges, [start, stop])
        cells = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
        new = [cell for cell in cells if cell not in self._cells]
        if new:
            low, high = np.array(new).T
            fitted = self._fitted(low, high)
            starts, stops = np.searchsorted(fitted.low, [low, high])
            for cell, start, stop in zip(new, starts, stops, strict=True):
                self._cells[cell] = fitted.taken(slice(start, stop))
        return Pieces.joined([self._cells[cell] for cell in cells])

    def _fitted(self, low: Floats, high: Floats) -> Pieces:
        if self.bayes.form.options is not None and not self.whole:
            with np.errstate(all="ignore"):
                steps = lowest(Pieces.of(self._shares, low, high, logs=False))
            steps = steps.taken(steps.low < high[np.searchsorted(low, steps.low, "right") - 1])
            # Losses that differ only far below the largest are beyond the interpolant.
            clear = steps.taken(~steps.rough)
            checked = self.exact((clear.low + clear.high) / 2)[0]
            if np.array_equal(checked, clear.coefficients[:, 0], equal_nan=True):
                return steps
        elif self.bayes.form.options is not None:
            low, high = self._cut_at_switches(low, high)
        elif self.bayes.form.stepped and not self.whole:
            with np.errstate(all="ignore"):
                stairs = Staircase(self.bayes, self.joint).pieces(low, high)
            if stairs:
                return stairs
        pieces = self._interpolated(low, high)
        missed = self._missed(pieces)
        return self._interpolated(*_cut(low, high, missed)) if len(missed) else pieces

    def _interpolated(self, low: Floats, high: Floats) -> Pieces:
        return Pieces.of(self.exact, low, high, whole=self.whole)

    def _missed(self, pieces: Pieces) -> Floats:
        """Observations between a smooth piece's nodes, at which the rule is held at a level."""
        if not len(self.levels):
            return self.levels
        x = pieces.points(self.whole)
        passing = crossings(pieces, x, whole=self.whole, staying=False)
        places = np.ravel([each(self.levels) for each in passing])
        places = np.unique(places[np.isfinite(places)])
        near = pieces.taken(np.searchsorted(pieces.low, places, "right") - 1)
        tried: Any = places[:, None] + (near.high - near.low)[:, None] * _BESIDE
        tried = np.round(np.c_[tried, places - 1, places + 1]) if self.whole else tried
        tried = tried[(near.low[:, None] <= tried) & (tried < near.high[:, None])]
        (fitted, doubts), (values, errors) = pieces(tried), self.exact(tried)
        return np.asarray(tried[abs(fitted - values[:, 0]) > 4 * (doubts + errors[:, 0])])

    def _cut_at_switches(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Runs of counts, cut so that an option that wins at only a few cannot go unsampled."""
        long = high - low > TABULATED
        if not long.any():
            return low, high
        with np.errstate(all="ignore"):
            shares = Pieces.of(self._shares, low[long], high[long], whole=True, logs=False)
            steps = lowest(shares)
        marks = np.nan_to_num(steps.coefficients[:, 0])
        switches = np.ceil(steps.low[1:][np.diff(marks, axis=0).any(axis=1)])
        return _cut(low, high, switches)

    def _shares(self, x: Floats) -> tuple[Floats, Floats]:
        """Each option's posterior loss, over a smooth measure of them all."""
        values, errors = np.zeros((2, self.width, len(x)))
        at = Points({self.bayes.setting.observations[0].value: x})
        for rows, posteriors in self.bayes.posteriors(at, self.joint):
            losses = option_losses(self.bayes.form, posteriors)
            total = np.nan_to_num(losses.sizes, posinf=0).sum(axis=0)
            if self._has_gains:
                total = self._length(losses, posteriors.run(ONE), total)
            values[:, rows] = np.where(losses.values == np.inf, 2, losses.values / total)
            errors[:, rows] = 2 * losses.errors.sum(axis=0) / total
        values[:, np.isnan(values).any(axis=0)] = np.nan
        return values.T, errors.T

    @cached_property
    def _has_gains(self) -> bool:
        return not enclose(self.bayes.setting.loss, self.bayes.form.shape.box).low >= 0

    def _length(self, losses: Integrals, mass: Integrals, sizes: Floats) -> Floats:
        """The size of a loss that changes sign is known only roughly, and its value may be 0."""
        masses = mass.values[0] * np.exp(mass.log_scale - losses.log_scale)
        if not (masses < np.inf).any():
            return sizes
        typical = self._joint.cached(
            (RuleSampler, "typical loss"), lambda: np.nan_to_num(np.nanmedian(sizes / masses))
        )
        parts = np.nan_to_num(np.vstack([losses.values, typical * masses]), posinf=0)
        length = np.hypot.reduce(parts, axis=0)
        return np.where(length > 0, length, sizes)


def sampler_of(bayes: ScalarRule, joint: JointMeasure | None, *, whole: bool) -> RuleSampler:
    return bayes.joints[-1].cached(
        (RuleSampler, joint, whole), lambda: RuleSampler(bayes, joint, whole)
    )


def _cut(low: Floats, high: Floats, places: Floats) -> tuple[Floats, Floats]:
    """Cells, cut at some places in them."""
    edges = np.unique(np.r_[low, high, places])
    inside = edges[:-1] < high[np.searchsorted(low, edges[:-1], "right") - 1]
    return edges[:-1][inside], edges[1:][inside]
