"""The greatest mean under one exact margin: each label gives its share to its best rows."""

from __future__ import annotations

import math

import numpy as np

from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import TOLERANCE, Extreme, Margin, Piece, residual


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
