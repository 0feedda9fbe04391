"""Climbing to the peaks of a function of two or three numbers, from many starts at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.search.lines import Curve

ROUNDS = 60


@dataclass(frozen=True, eq=False)
class Tops:
    """Local maxima, the highest first. `places` and `reaches` have a column for each axis.

    The error of a climb that met the limit on its rounds includes all that its last stencil saw.
    """

    places: Floats
    reaches: Floats
    values: Floats
    errors: Floats


def grid_of(*axes: Floats) -> Floats:
    """Every combination of the axes' points, one a row; the last axis runs fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def stencil_of(dimension: int) -> Floats:
    return grid_of(*[np.array([-1.0, 0.0, 1.0])] * dimension)


def climbed(
    surface: Curve,
    axes: Sequence[Floats],
    sampled: tuple[Floats, Floats],
    floor: float | None = None,
    most: int | None = None,
) -> Tops:
    """Climb from the summits of a sampled grid that may reach `floor`, or else its highest."""
    values, errors = (each.reshape([*map(len, axes)]) for each in sampled)
    values = np.nan_to_num(values, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    near = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, 1, mode="edge"), (3,) * len(axes)
    )
    around = tuple(range(len(axes), near.ndim))
    with np.errstate(invalid="ignore"):
        hopes = np.nan_to_num(2 * values - near.min(axis=around), nan=-np.inf)
    top = values.max()
    with np.errstate(invalid="ignore"):
        level = ~(hopes - values > 4 * (errors + EPSILON * np.abs(values)))
    hopeful = (hopes >= (top if floor is None else min(floor, top))) & ~level
    hopeful &= values >= near.max(axis=around)
    hopeful.flat[np.argmax(values)] = True
    summits = np.flatnonzero(hopeful)
    summits = summits[np.argsort(errors.flat[summits] - values.flat[summits], kind="stable")[:most]]
    pairs = list(zip(axes, np.unravel_index(summits, values.shape), strict=True))
    starts = Tops(
        np.column_stack([axis[index] for axis, index in pairs]),
        np.column_stack([np.gradient(axis)[index] for axis, index in pairs]) / 2,
        values.flat[summits],
        errors.flat[summits],
    )
    box = np.array([[axis[0] for axis in axes], [axis[-1] for axis in axes]])
    return ascended(surface, starts, box, floor) if np.isfinite(top) else starts


def ascended(surface: Curve, starts: Tops, box: Floats, floor: float | None) -> Tops:
    """Fit a quadratic on a stencil about each point, move, and size the stencil by the move."""
    places, steps = starts.places.copy(), starts.reaches.copy()
    values, errors = starts.values.copy(), starts.errors.copy()
    misfits = np.zeros(len(values))
    live, stencil = np.arange(len(values)), stencil_of(box.shape[1])
    for _ in range(ROUNDS):
        step = steps[live]
        centres = np.clip(places[live], box[0] + step, box[1] - step)
        trials = np.clip(centres[:, None] + stencil * step[:, None], *box)
        heights, doubts = (
            a.reshape(-1, len(stencil)) for a in surface(trials.reshape(-1, box.shape[1]))
        )
        with np.errstate(all="ignore"):
            moves, misfits[live] = _model_peaks(heights, (box[:, None] - centres) / step)
        leaps = np.clip(centres + moves * step, *box)
        height, doubt = surface(leaps)
        trials = np.concatenate([leaps[:, None], places[live, None], trials], axis=1)
        heights = np.column_stack([height, values[live], heights])
        doubts = np.column_stack([doubt, errors[live], doubts])
        heights = np.where(np.isnan(heights), -np.inf, heights)
        best = np.arange(len(live)), heights.argmax(axis=1)
        moved = np.abs((trials[best] - places[live]) / step).max(axis=1)
        with np.errstate(invalid="ignore"):
            gain, spread = heights[best] - values[live], np.ptp(heights, axis=1)
        places[live], values[live], errors[live] = trials[best], heights[best], doubts[best]
        steps[live] = np.minimum(step * np.clip(moved / 2, 1 / 16, 2)[:, None], np.ptp(box, 0) / 2)
        noise = errors[live] / 8 + 8 * EPSILON * np.abs(values[live])
        small = (step <= 1e-3 * starts.reaches[live]).all(axis=1)
        settled = (gain <= noise) & ((small & (misfits[live] <= 16 * noise)) | (spread <= noise))
        hopeless = values[live] + 8 * (spread + gain) < (values.max() if floor is None else floor)
        misfits[live[hopeless]] = 0
        going = ~(settled | hopeless | np.isinf(values[live]))
        live, unsettled = live[going], (8 * (spread + gain))[going]
        if not len(live):
            break
    misfits[live] += unsettled
    order = np.argsort(-values, kind="stable")
    errors = errors + np.nan_to_num(misfits) + 8 * EPSILON * np.abs(values)
    return Tops(places[order], 16 * steps[order], values[order], errors[order])


def _model_peaks(heights: Floats, box: Floats) -> tuple[Floats, Floats]:
    """Where each stencil's quadratic peaks within a few steps, and how badly it fits."""
    stencil = stencil_of(box.shape[2])
    f = np.nan_to_num(heights - heights[:, [len(stencil) // 2]], nan=0, posinf=0, neginf=0)
    moved = np.abs(stencil).sum(axis=1, keepdims=True)
    arms, corners = stencil * (moved == 1), stencil * (moved == 2)
    slope = f @ arms / 2
    twists = np.einsum("ns,sa,sb->nab", f, corners, corners) / 4
    bend = np.where(np.eye(box.shape[2], dtype=bool), (f @ arms**2)[:, :, None], twists)
    model = slope @ stencil.T + np.einsum("sa,nab,sb->ns", stencil, bend, stencil) / 2
    misfit = np.abs(model - f).max(axis=1)
    low, high = np.maximum(box[0], -8), np.minimum(box[1], 8)
    # A coordinate that presses against the box is held there, and the other moves alone.
    held = ((box[0] > -1.001) & (slope < 0)) | ((box[1] < 1.001) & (slope > 0))
    rim = np.where(held, np.sign(slope), 0.0)
    slope = np.where(held, 0.0, slope + np.einsum("nab,nb->na", bend, rim))
    bend = np.where(held[:, :, None] | held[:, None, :], 0.0, bend)
    sizes, turns = np.linalg.eigh(-bend)
    along = np.einsum("nab,na->nb", turns, slope)
    sizes = np.maximum(sizes, np.abs(along) / 8 + 1e-300)
    return np.clip(rim + np.einsum("nab,nb->na", turns, along / sizes), low, high), misfit
