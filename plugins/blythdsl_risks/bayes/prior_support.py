"""Where a weighted prior has its features, and where those show in the observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from blythdsl.analysis import features_of
from blythdsl.decisions import Prior, Setting, Weighting
from blythdsl.errors import Unverified
from blythdsl.formula import ONE
from blythdsl.integration import Integral
from blythdsl.numerics import Flags, Indices
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, Stretch
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.bayes.windows import Windows, sampling_nodes, spaced_out, windows_of

# Quantiles, negative from the top: in the body, at no round level; and at the extremes.
_TYPICAL = [0.21, 0.47, -0.19]
_SPAN = [1e-13, 1e-4, -1e-4, -1e-13]
# A tail like a power is left to the quadrature's ladder from this many times its inner quantile,
# while posteriors still have the digits to measure it.
_PAST_THE_BODY = 100
# Limits on effort. With more atoms, only some are features; with more cells, none is fitted.
_MOST_ATOMS, _MOST_CELLS = 200, 60
# Each takes some ten panels.
_MOST_ISOLATED = 5000
# The square of a larger parameter value may overflow in the law of the observation.
_FARTHEST = 1e100


def mass_integral(context: Context, parts: list[Component]) -> Integral:
    """Analysed once, for a weighted prior's mass and for its nodes."""
    return context.cached((mass_integral, *parts), lambda: Integral(parts, context=context))


@dataclass(frozen=True, eq=False)
class PriorSupport:
    """`typical` has a row of parameter values for each weight.

    Each of `windows` is for one feature of the weight `owners`; around a `sharp` one the marginal
    changes fast. If it `has_isolated_atoms`, it has a peak of its own for each of many.
    """

    typical: Floats
    empty: Flags
    windows: Windows
    owners: Indices
    sharp: Flags
    has_isolated_atoms: bool

    @classmethod
    def of(
        cls, context: Context, setting: Setting, prior: Prior, weights: Weighting
    ) -> PriorSupport:
        parts = prior.parts(weights.formula)
        nodes = QuadratureNodes.of(mass_integral(context, parts), weights.values, 1e-11)
        typical = nodes.quantiles(_TYPICAL)
        soft = np.c_[typical[:, 1], nodes.quantiles(_SPAN)]
        if soft.dtype != object:
            reach = _PAST_THE_BODY * (soft[:, 2:4] - soft[:, :1])
            soft = np.clip(soft, *np.split(soft[:, :1] + reach, 2, axis=1))
        features = [_features(part, weights) for part in parts]
        isolated = np.concatenate(
            [_isolated_atoms(context, setting, part, nodes) for part in parts]
        )
        features.append(np.tile(isolated, (len(weights), 1)))
        sharp = np.concatenate(features, axis=1)
        thetas = np.concatenate([sharp, soft], axis=1)
        usable = np.broadcast_to(~nodes.empty[:, None], thetas.shape)
        if thetas.dtype != object:
            low, high = (f.reduce(nodes.places, axis=1, keepdims=True) for f in (np.fmin, np.fmax))
            thetas = np.clip(thetas, low, high)
            usable = usable & (abs(thetas) < _FARTHEST)
        owners, kinds = np.nonzero(usable)
        at = Points({setting.parameters[0].value: thetas[usable]})
        joined, rows = windows_of(context, setting.sampling, at)
        is_sharp = kinds[rows] < sharp.shape[1]
        has_isolated_atoms = bool(len(isolated))
        return cls(typical, nodes.empty, joined, owners[rows], is_sharp, has_isolated_atoms)

    def cuts(self, shared: Floats, domain: Stretch) -> Floats:
        """A row of panel edges for each weight, padded with NaN."""
        points, widths = self.windows.offsets(8)
        middle = points.shape[1] // 2
        # One panel does not resolve a whole side of a sharp feature.
        beside = [middle - 1, middle + 1]
        halves = (points[:, beside] + points[:, middle, None]) / 2
        points = np.insert(points, [middle, middle + 1], halves, axis=1)
        widths = np.insert(widths, [middle, middle + 1], widths[:, beside] / 2, axis=1)
        middle += 1
        # Towards a finite end, the quadrature makes its own approach.
        low, high = domain.bounds()
        near = np.minimum(self.windows.middle - low, high - self.windows.middle)[:, None]
        points = np.where(np.minimum(points - low, high - points) < near / 64, np.nan, points)
        points[~self.sharp, :middle] = points[~self.sharp, middle + 1 :] = np.nan
        rows = [
            np.r_[shared, spaced_out(points[self.owners == row], widths[self.owners == row])]
            for row in range(len(self.typical))
        ]
        table = np.full((len(rows), max(1, *map(len, rows))), np.nan)
        for padded, row in zip(table, rows, strict=True):
            padded[: len(row)] = row
        return table

    def cells(self, domain: Interval, own: PriorSupport) -> Floats:
        """Edges on which to interpolate a Bayes rule as far as these weights reach.

        They are fine only where the rule's `own` prior has a feature.
        """
        low, high = domain.bounds()
        first, last = self.windows.low.min(initial=high), self.windows.high.max(initial=low)
        if not first < last:
            return np.zeros(0)
        if np.isfinite(low) and np.isinf(high):
            nearest = max(first - low, 2.0**-40 * (self.windows.middle.min() - low), 1e-300)
            powers = np.arange(np.log2(nearest) // 2, np.log2(last - low) / 2 + 1)
            edges = np.unique(low + 4.0**powers)
        elif np.isfinite(high):
            edges = self.windows.cells((low, high), (True, True), 0)
        else:
            unit = 2 ** np.floor(np.log2(8 * self.windows.spread.min()))
            rungs = unit * 4.0 ** np.arange(np.log2(max(-first, last, unit) / unit) / 2 + 1)
            edges = np.r_[-rungs, 0, rungs]
        sharp = own.windows.taken(own.sharp)
        if len(sharp.middle):
            edges = np.r_[edges, sharp.cells((low, high), (True, True), 0)]
        return np.unique(edges) if len(edges) < _MOST_CELLS else np.zeros(0)


def _isolated_atoms(
    context: Context, setting: Setting, part: Component, nodes: QuadratureNodes
) -> Floats:
    """All of a part's many atoms, if their observations lie apart, so that each needs panels."""
    domain = part.domains[0][1]
    if isinstance(domain, Interval) or nodes.places.dtype == object or nodes.empty.all():
        return np.zeros(0)
    if isinstance(domain, Stretch):
        first, last = (f(nodes.quantiles(_SPAN)[~nodes.empty]) for f in (np.min, np.max))
        first, last = max(np.floor(first), domain.bounds()[0]), min(last, domain.bounds()[1])
        tried = np.unique(np.floor(nodes.quantiles([*_SPAN, *_TYPICAL])[~nodes.empty]))
        tried = tried[(first <= tried) & (tried < last) & (abs(tried) < 2.0**52)]
        atoms, pairs = np.arange(first, min(last, first + _MOST_ISOLATED) + 1), [tried, tried + 1]
    else:
        atoms = np.sort(Points.cells(domain.formulas))
        if len(atoms) < _MOST_ATOMS:
            return np.zeros(0)
        widest = np.argsort(np.diff(atoms))[-_MOST_ATOMS:]
        pairs = [atoms[widest], atoms[widest + 1]]
    for law in setting.sampling:
        if not isinstance(law.domains[0][1], Stretch) or not len(pairs[0]):
            continue
        at = Points({setting.parameters[0].value: np.concatenate(pairs)})
        table = sampling_nodes(context, law, at).quantiles([1e-3, -1e-3])
        (low, high), (next_low, next_high) = table.T.reshape(2, 2, -1).swapaxes(0, 1)
        counted = not isinstance(law.domains[0][1], Interval)
        if (np.maximum(next_low - high, low - next_high) > counted).any():
            if len(atoms) > _MOST_ISOLATED:
                raise Unverified(
                    f"the prior has more than {_MOST_ISOLATED:,} atoms whose observations "
                    "lie apart, which is too many peaks to integrate over"
                )
            return atoms
    return np.zeros(0)


def _features(part: Component, weights: Weighting) -> Floats:
    """A row for each weight: its atoms, or the ends, breaks and peaks of its density."""
    ((theta, domain),) = part.domains
    if not isinstance(domain, Stretch):
        atoms = Points.cells(domain.formulas)
        if atoms.dtype != object:
            atoms = np.sort(atoms)[:: 1 + len(atoms) // _MOST_ATOMS]
        return np.tile(atoms, (len(weights), 1))
    found = features_of(part.density, (ONE,), theta)
    bells = [place for place, _ in found.bells]
    bells += [mark.location for mark in part.landmarks if mark.coordinate is theta]
    places = dict.fromkeys([*found.breaks, *found.poles, *found.centres, *bells, *domain.formulas])
    values = {**weights.values, "": np.zeros(len(weights))}
    table = np.stack([numbers(place, values) for place in places], axis=1)
    low, high = domain.bounds()
    return np.where(np.isfinite(table) & (low <= table) & (table <= high), table, np.nan)
