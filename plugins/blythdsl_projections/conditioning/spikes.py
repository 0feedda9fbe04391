"""Narrow peaks and notches of a written prior, which could lie unseen between quadrature nodes.

A cell in the log-odds (u, w) of `rays.py` is halved while interval bounds on the prior reach
beyond its values at the cell's corners and middle. Where a half shows a new value, the quadrature
must put the end of a panel, and it then resolves the feature like any other.
"""

from __future__ import annotations

import itertools

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.formula import evaluate_formula, log_of
from blythdsl.numerics import Indices
from blythdsl.objects.domains import coordinates
from blythdsl.objects.numbers import Floats
from blythdsl_projections.conditioning.priors import Prior
from blythdsl_projections.conditioning.rays import log_probs, log_shares

# A feature is a change of the prior by this share of its height nearby.
_FEATURE = 0.02
# Of a first cell's mass: a tenth of the accuracy that the posterior promises.
_NEGLIGIBLE = 1e-7
# Along a jump the bounds never close in. Past this many cells, those that could hide most are kept.
_MOST_CELLS = 10_000
_LEVELS = 45


def _surveyed(prior: Prior, low: Floats, high: Floats, steps: Floats) -> tuple[Floats, ...]:
    """For each cell some points, the prior's logs there, and a lower and an upper bound on it."""
    assert prior.factor is not None
    size, formula = len(prior.alpha), log_of(prior.factor)
    points = low[:, None] + (high - low)[:, None] * np.vstack([steps, steps.mean(axis=0)])
    probs = np.moveaxis(np.exp(log_probs(points[..., 0], log_shares(points[..., 1], size))), -1, 0)
    names = [each.value for each in coordinates("p", size)]
    logs = evaluate_formula(formula, dict(zip(names, probs, strict=True))).astype(float)
    # Each probability is monotone in u and in w, so the corners bound it.
    boxes = {name: (p.min(axis=1), p.max(axis=1)) for name, p in zip(names, probs, strict=True)}
    bounds = enclose(formula, boxes)
    logs = np.broadcast_to(np.where(np.isnan(logs), -np.inf, logs), points.shape[:2])
    return points, logs, *(np.broadcast_to(end, len(low)) for end in (bounds.low, bounds.high))


def narrow_features(prior: Prior, low: Floats, high: Floats) -> tuple[Indices, Floats]:
    """Points (u, w) on the features, and the cell of each. Cells may have no width in w."""
    is_flat = (low[:, 1] == high[:, 1]).all()
    steps = np.array([*itertools.product((0.0, 1.0), (0.0,) if is_flat else (0.0, 1.0))])
    owners = np.arange(len(low))
    found: list[tuple[Indices, Floats]] = [(owners[:0], low[:0])]
    known = np.repeat([[-np.inf], [np.inf]], len(low), axis=1)
    for level in range(_LEVELS):
        points, logs, floor, ceiling = _surveyed(prior, low, high, steps)
        if level == 0:
            unit = np.where(np.isfinite(top := logs.max(axis=1)), top, ceiling)
        values, floor, ceiling = (
            np.exp(np.minimum(each.T - unit[owners], 600)).T
            for each in (logs, floor, np.where(ceiling < np.inf, ceiling, -np.inf))
        )
        least, most = values.min(axis=1), values.max(axis=1)
        margin = _FEATURE * np.maximum(most, 1)
        for new, place in (
            (most > known[1] + margin, values.argmax(axis=1)),
            (least < known[0] - margin, values.argmin(axis=1)),
        ):
            found.append((owners[new], points[new, place[new]]))
        unseen = np.fmax(ceiling - most, np.where(ceiling > 0, least - floor, 0))
        cells = np.flatnonzero((unseen > margin) & (unseen > _NEGLIGIBLE * len(steps) ** level))
        if not len(cells):
            break
        cells = cells[np.argsort(-unseen[cells])[: max(_MOST_CELLS, len(unit)) // len(steps) + 1]]
        half = (high - low)[cells, None] / 2
        low = (low[cells, None] + half * steps).reshape(-1, 2)
        high = low + np.repeat(half[:, 0], len(steps), axis=0)
        parents = np.repeat(cells, len(steps))
        owners, known = owners[parents], np.array([least, most])[:, parents]
    return np.concatenate([each for each, _ in found]), np.vstack([each for _, each in found])
