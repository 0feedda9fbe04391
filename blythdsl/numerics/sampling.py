"""Applying the rule of each panel to an integrand, and noticing what its nodes may have missed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from blythdsl.numerics.arrays import LEAST_LOG, Flags, Floats, Indices
from blythdsl.numerics.panels import EDGES, NEAR_EDGES, NODES, Panels, Runs

# A double root is only known to the root of the rounding, and a fourfold one to its fourth root.
_SLIVER = 1e-3
# In logs. A fall this steep from the highest node to the next is a peak that is not resolved.
_STEEP = 3
# A factor that falls to this share of itself, from a node to the edge, hides the weight there.
_MASKING = 1e-3
# Errors are bounded on these rows, the edges and the centre, unless they are asked for on all.
FEW_ROWS = slice(None, None, NODES // 2)

# Rows of a survey's `sums`, for each factor. All but TOP, PEAK and UNDEFINED are times exp(TOP).
TOP, VALUE, ERROR, SIZE, NOISE, PEAK, UNDEFINED, INFINITE, LEAN, AT_LOW, AT_HIGH = range(11)
# Rows of its `hints`: log of the weight's mass, and a bracket around a switch's change of sign.
MASS, SUSPECT, SWITCH, BEFORE, AFTER, AT_BEFORE, AT_AFTER, TROUBLE = range(8)


@dataclass(frozen=True)
class Sample:
    """Integrand j is `exp(weight + scales[j]) * values[j]`, and a scale of None is 0.

    `noise[j]` bounds the error that is to be set against `values[j]`. A switch is a function
    whose changes of sign are jumps or kinks; it is 0 where its sign is in doubt.
    """

    weight: Floats
    scales: Sequence[Floats | None]
    values: Sequence[Floats]
    noise: Sequence[Floats]
    switches: Sequence[Floats] = ()
    switch_noise: Sequence[Floats] = ()
    is_computed: bool = False
    """Whether that noise is a computed function's error, and so more than rounding."""
    blurs: Sequence[Any] = ()
    """The error of the weight, and then that of the weight plus each scale."""


class Source(Protocol):
    """Integrands for a batch of items, at the points `anchor + offset`."""

    factors: int
    chunk: int
    """The most panels to sample at once."""
    neglected: float
    """How far the log-weight must be below its peak for an undefined value not to matter."""

    def sample(self, item: Indices, anchor: Floats, offset: Floats, rows: slice | None) -> Sample:
        """With noise on the given rows at least."""

    def switches(self, item: Indices, anchor: Floats, offset: Floats) -> Sequence[Floats]: ...


@dataclass(frozen=True)
class Survey:
    """Panels with what is known of each."""

    panels: Panels
    sums: Floats
    hints: Floats

    def __getitem__(self, chosen: Flags) -> Survey:
        # An index would lay the result out by panel, which slows every later pass.
        kept = np.flatnonzero(chosen)
        return Survey(self.panels[kept], self.sums.take(kept, -1), self.hints.take(kept, -1))

    @staticmethod
    def joined(parts: Sequence[Survey]) -> Survey:
        if len(parts) == 1:
            return parts[0]
        return Survey(
            type(parts[0].panels)(np.concatenate([part.panels.table for part in parts], axis=1)),
            np.concatenate([part.sums for part in parts], axis=2),
            np.concatenate([part.hints for part in parts], axis=1),
        )


def survey(source: Source, panels: Panels) -> Survey:
    starts = range(0, len(panels), source.chunk)
    return Survey.joined([_survey(source, panels[at : at + source.chunk]) for at in starts])


def _survey(source: Source, panels: Panels) -> Survey:
    steps = panels.steps()
    anchor, offset, stretch = panels.places(steps)
    sample = source.sample(panels.item, anchor, offset, FEW_ROWS)
    weight = sample.weight if stretch is None else sample.weight + stretch
    sums, hints = np.zeros((11, source.factors, len(panels))), np.zeros((8, len(panels)))
    found = Survey(panels, sums, hints)
    blurs = sample.blurs if not isinstance(panels, Runs) else ()
    own, *others = blurs or [None] * (source.factors + 1)
    shared = _Envelope(_without_blind_edges(weight, own), panels)
    envelopes = [
        shared if scale is None else _Envelope(_without_blind_edges(weight + scale, blur), panels)
        for scale, blur in zip(sample.scales, others, strict=True)
    ]
    values = np.empty((source.factors, *weight.shape))
    for j, envelope in enumerate(envelopes):
        np.multiply(envelope.heights, sample.values[j], out=values[j])
        sums[TOP, j], sums[PEAK, j] = envelope.top, envelope.peak_under(sample.values[j])
    noise = np.array(sample.noise)
    shown = FEW_ROWS if noise.shape[1] < NODES else slice(None)
    spread = noise * np.array([envelope.heights[shown] for envelope in envelopes])
    edge_noise = spread[:, :: spread.shape[1] - 1]
    # No noise excuses an edge that is all that can be seen of its panel.
    alone = np.array(
        [each.heights[NODES // 2] + each.heights[NEAR_EDGES] == 0 for each in envelopes]
    )
    edge_noise = np.where(alone, np.fmin(edge_noise, abs(values[:, EDGES]) / 2), edge_noise)
    sums[UNDEFINED], hints[MASS] = -np.inf, shared.top
    if not np.isfinite(values.sum()):
        for j, envelope in enumerate(envelopes):
            edge_noise[j, ~np.isfinite(values[j, EDGES])] = np.inf
            _set_aside(found, j, values[j], envelope.logs, sample.values[j], anchor + offset)
    result = panels.sums(values, edge_noise)
    sums[VALUE], sums[ERROR], sums[SIZE] = result.value, result.error, result.size
    sums[LEAN], sums[AT_LOW], sums[AT_HIGH] = result.lean, values[:, 0], values[:, -1]
    if shown is FEW_ROWS:
        # The centre's error stands for the panel's: as it is, or in proportion to the value.
        centre = abs(np.array([each[NODES // 2] for each in sample.values]))
        extent = np.fmin([envelope.mass for envelope in envelopes], result.size / centre)
        bound = np.fmin(extent * noise[:, 1], 20 * np.fmax.reduce(spread, axis=1))
        # A relative error that all three share is that of a constant factor, and counts in full.
        shares = noise / abs(np.array([each[shown] for each in sample.values]))
        least, most = shares.min(axis=1), shares.max(axis=1)
        bound = np.fmax(bound, np.where((most < 2 * least) & (most < 1), least, 0) * result.size)
        sums[NOISE] = np.where(bound < np.inf, bound, 0)
    else:
        sums[NOISE] = abs(panels.mean(np.where(spread < np.inf, spread, 0)))
    if sample.switches and not isinstance(panels, Runs):
        sums[NOISE] += (abs(values[:, EDGES]) * _blur(sample, steps)).sum(axis=1)
        sums[NOISE] += result.size * _is_touched(sample, anchor + offset)
    for index, switch in enumerate(sample.switches):
        _watch(hints, index, switch, steps)
    return found


def _without_blind_edges(logs: Floats, blur: Any) -> Floats:
    """With no value at an edge where terms have cancelled to rounding.

    Such a value could set the panel's scale so high that all its other nodes were 0.
    """
    if blur is None or not np.any(blur > 1):
        return logs
    blur = blur[[0, -1]] if np.ndim(blur) == 2 else blur
    is_blind = (blur > 1) & (abs(logs[EDGES] - logs[NEAR_EDGES]) < blur)
    logs = logs.copy()
    logs[EDGES] = np.where(is_blind, np.nan, logs[EDGES])
    return logs


def _blur(sample: Sample, steps: Floats) -> Floats:
    """How far each edge may be from the switch's root that it stands for, in panel widths."""
    blur = np.zeros((2, steps.shape[1]))
    for switch, noise in zip(sample.switches, sample.switch_noise, strict=True):
        edges, near = abs(switch[EDGES]), abs(switch[NEAR_EDGES])
        share = (edges + noise[:: len(noise) - 1]) / near * (steps[1] / steps[-1])
        blur += np.where(edges < 1e-6 * near, np.fmin(share, 1e-3), 0)
    return blur


def _is_touched(sample: Sample, places: Floats) -> Any:
    """Whether a panel is a sliver on which a switch is all rounding, as where it touches 0."""
    is_sliver = abs(places[-1] - places[0]) < _SLIVER * abs(places[0])
    if sample.is_computed or not is_sliver.any():
        return False
    pairs = zip(sample.switches, sample.switch_noise, strict=True)
    tied = [abs(switch).max(axis=0) < 8 * noise.max(axis=0) for switch, noise in pairs]
    return is_sliver & np.any(tied, axis=0)


class _Envelope:
    """The exponential part of an integrand, scaled by its highest node on each panel."""

    def __init__(self, logs: Floats, panels: Panels) -> None:
        highest = logs.max(axis=0)
        if not highest.max() < np.inf:
            highest = np.where(logs < np.inf, logs, -np.inf).max(axis=0)
        highest = np.maximum(highest, LEAST_LOG)
        self.logs = logs
        self.heights = np.exp(logs - highest)
        self.top = highest + np.log(panels.width)
        self.mass = np.fmin(abs(panels.mean(self.heights)), 1)
        self._peak = np.full(len(panels), -np.inf)
        humped = np.flatnonzero(highest > np.maximum(logs[0], logs[-1]) + _STEEP)
        if len(humped):
            # A peak between two nodes can stand far above both.
            at = np.clip(logs[:, humped].argmax(axis=0), 1, NODES - 2)
            drop = highest[humped] - np.minimum(logs[at - 1, humped], logs[at + 1, humped])
            steep = (drop > _STEEP) & (drop < np.inf)
            self._peak[humped[steep]] = (self.top[humped] + 3 * drop)[steep]

    def peak_under(self, factor: Floats) -> Floats:
        """The log of what the nodes may miss. A weight may crowd against an edge where the factor
        is 0, as a loss is at its action, and then no value of their product shows it."""
        masked = abs(factor[EDGES]) < _MASKING * abs(factor[NEAR_EDGES])
        if not masked.any():
            return self._peak
        rise = self.logs[EDGES] - self.logs[NEAR_EDGES]
        masked &= (rise > _STEEP) & (rise < np.inf)
        heights = np.where(masked, self.top + np.log(self.heights[EDGES]), -np.inf)
        return np.asarray(np.maximum(self._peak, heights.max(axis=0)))


def _set_aside(
    found: Survey, factor: int, values: Floats, logs: Floats, mantissas: Floats, places: Floats
) -> None:
    """Record the values that are not finite, and put zeros in their stead."""
    counted = isinstance(found.panels, Runs)
    odd = ~np.isfinite(values)
    values[odd] = 0
    odd &= (logs != -np.inf) & (mantissas != 0)
    if not counted:
        odd[EDGES] = False
    signs = np.sign(np.where(odd & ~np.isnan(logs), mantissas, np.nan))
    up, down = (signs > 0).sum(axis=0), (signs < 0).sum(axis=0)
    # On an interval one point has no length: its panel is cut, to leave it at an edge.
    lone = (odd.sum(axis=0) == 1) & (not counted)
    undefined = odd & (np.isnan(signs) | lone)
    heights = np.where(undefined, np.where(np.isnan(logs), np.inf, logs), -np.inf)
    sums = found.sums[:, factor]
    sums[UNDEFINED] = heights.max(axis=0) + np.log(found.panels.width)
    sums[INFINITE] = np.where(lone, 0, (up > 0) + 2 * (down > 0))
    found.hints[SUSPECT, lone] = 1
    troubled = np.flatnonzero(odd.any(axis=0))
    found.hints[TROUBLE, troubled] = places[odd.argmax(axis=0)[troubled], troubled]


def _watch(hints: Floats, index: int, switch: Floats, steps: Floats) -> None:
    """Mark the panels where a switch changes sign, or comes near enough to do so unseen."""
    sizes = abs(switch)
    changes = switch[:-1] * np.sign(switch[1:]) < 0
    changes[0] &= sizes[0] > 1e-9 * sizes[1]
    changes[-1] &= sizes[-1] > 1e-9 * sizes[-2]
    crossed = np.flatnonzero(changes.any(axis=0))
    # Of several, the one nearest to the centre.
    row = (changes[:, crossed] * (NODES - abs(np.arange(NODES - 1) - 10.5))[:, None]).argmax(axis=0)
    hints[SWITCH, crossed] = index + 1
    hints[BEFORE, crossed], hints[AFTER, crossed] = steps[row, crossed], steps[row + 1, crossed]
    hints[AT_BEFORE, crossed] = switch[row, crossed]
    hints[AT_AFTER, crossed] = switch[row + 1, crossed]
    middle, rise = sizes[1:-1], np.maximum(sizes[:-2], sizes[2:])
    near = (middle < sizes[:-2]) & (middle <= sizes[2:]) & (2 * middle < rise) & (sizes[2:] > 0)
    hints[SUSPECT, near.any(axis=0)] = 1
    hints[SUSPECT, crossed] = 1
