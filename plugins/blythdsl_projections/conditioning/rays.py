"""Coordinates on the simplex of two or three outcomes, and where their rays cross a convex set.

A ray starts at the first corner. Along it u is the log-odds of the first outcome; w, the log-odds
of the second against the third, names it. In (u, w) a Dirichlet's density is smooth at the edges.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit, logit

from blythdsl.numerics import Flags, Indices, bisect, section_search
from blythdsl.objects.numbers import Floats
from blythdsl_projections.convex.regions import Region

# An edge is placed to about the rounding of log-odds of size 100.
_EDGE = 3e-14


def log_shares(w: Floats, size: int) -> Floats:
    """How each ray divides what the first outcome leaves."""
    return np.stack([log_expit(w), log_expit(-w)], -1) if size == 3 else np.zeros((*w.shape, 1))


def log_probs(u: Floats, shares: Floats) -> Floats:
    return np.concatenate([log_expit(u)[..., None], log_expit(-u)[..., None] + shares], -1)


def _deepest(region: Region, shares: Floats) -> tuple[Floats, Floats]:
    """On each ray, the u of a point inside the region if there is one, and its violation.

    The violation is convex along a ray, so it has one dip.
    """
    rest, count = np.exp(shares), len(shares)

    def violation(first: Floats) -> Floats:
        first = first[..., None]
        return np.asarray(region.violation(np.concatenate([first, (1 - first) * rest], axis=-1)))

    first, least = section_search(violation, np.zeros(count), np.ones(count), enough=0.0)
    return logit(first), least


def _chord(region: Region, shares: Floats, reach: float) -> Floats:
    """The first and the last u at which each ray is in the region; both -reach if it never is."""
    start, least = _deepest(region, shares)
    rays, ends = least < 0, np.full((2, len(shares)), -reach)

    def holds(u: Floats) -> Flags:
        return np.asarray(region.violation(np.exp(log_probs(u, shares[rays]))) <= 0)

    ends[:, rays] = bisect(holds, start[rays], [[-reach], [reach]], _EDGE)[0]
    return ends


def chords(
    regions: Sequence[Region], shares: Floats, reach: float
) -> tuple[Indices, Floats, Floats]:
    """Ranges of u that do not overlap and that make up the union on each ray, with their rays."""
    ends = np.stack([_chord(region, shares, reach) for region in regions], axis=-1)
    low, high = np.take_along_axis(ends, np.argsort(ends[:1], axis=2), axis=2)
    low[:, 1:] = np.maximum(low[:, 1:], np.maximum.accumulate(high, axis=1)[:, :-1])
    rays, places = np.nonzero(high > low)
    return rays, low[rays, places], high[rays, places]


def rays_through(region: Region, member: Floats, reach: float) -> Floats:
    """The first and the last w whose ray meets a region of three outcomes."""

    def meets(w: Floats) -> Flags:
        return _deepest(region, log_shares(w.ravel(), 3))[1].reshape(w.shape) < 0

    inside = np.log(member[1] / member[2])
    return np.asarray(bisect(meets, inside, [-reach, reach], 10 * _EDGE, trials=15)[0])


def grid_for(n: float, reach: float) -> Floats:
    """Log-odds that are a few standard errors of n draws apart, and ever wider in the tails."""
    count = max(int(np.sqrt(n) * 0.6), 12)
    middle = 2 * np.log(np.tan(np.arange(1, count) * np.pi / 2 / count))
    tail = middle[-1] + 3.0 ** np.arange(1, np.log(reach) / np.log(3))
    return np.r_[-tail[::-1], middle, tail]  # type: ignore[no-any-return]
