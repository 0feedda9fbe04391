"""The greatest mean under margins, without a dense row for each label.

Under one exact margin, each label gives its share to its best rows. Otherwise a sparse linear
program gives a member and prices. Their scores have a mean of at least 0 throughout the piece,
so the greatest mean of values + scores within the row bounds is a bound on the answer.
"""

from __future__ import annotations

import math

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import TOLERANCE, Extreme, Linear, Margin, Piece, Tilt, fullest, residual, verify
from blythdsl_projections.solvers.simplex import simplex

# With fewer, an interior-point method is as quick.
_MANY_LABELS = 100
# The gap that is allowed, as a share of the values' range.
GAP = 1e-9


def greatest_by_label(piece: Piece, values: Floats) -> Extreme | None:
    """None for any other piece, and for one that is empty."""
    margin = piece.constraints[0] if len(piece.constraints) == 1 else None
    if not (isinstance(margin, Margin) and margin.low == margin.high):
        return None
    codes, shares = margin.codes, margin.ends[0]
    tops = np.full(len(shares), -np.inf)
    np.maximum.at(tops, codes, values)
    is_best = values == tops[codes]
    probs = is_best * (shares / np.bincount(codes, is_best, len(shares)).clip(1))[codes]
    if not residual(piece, probs) <= TOLERANCE:
        return None
    terms = shares[shares > 0] * tops[shares > 0]
    error = 4 * EPSILON * float(np.abs(terms).sum())
    return Extreme(probs, math.fsum(terms), error, "best rows of each label")


def has_many_labels(piece: Piece) -> bool:
    """Whether `greatest_by_simplex` is the method for it."""
    is_plain = piece.is_polyhedron and all(each.per is None for each in piece.of(Linear))
    return is_plain and sum(len(each.labels) for each in piece.of(Margin)) > _MANY_LABELS


def greatest_by_simplex(piece: Piece, values: Floats) -> Extreme:
    scale = float(np.ptp(values)) or 1.0
    if (found := simplex(piece, values, scale)) is None:
        raise Unverified("the linear program for this bound found no optimum")
    probs, prices = found
    missed, tilt = verify(piece, probs), Tilt.of(piece, prices)
    value = math.fsum(probs * values)
    scores = values + tilt.scores(slice(None), len(values))
    gap = abs(fullest(scores, *piece.box())[0] - value)
    if not gap <= GAP * scale:
        raise Unverified(f"a duality gap of {gap / scale:.1e} remains")
    rounding = tilt.noise(4) + 4 * EPSILON * float(probs @ np.abs(values))
    return Extreme(probs, value, gap + rounding + missed * scale, "simplex", TOLERANCE)
