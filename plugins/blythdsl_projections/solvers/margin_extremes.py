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

# With fewer, an interior-point method is as quick.
MANY_LABELS = 100
# The gap that is allowed, as a share of the values' range.
_GAP = 1e-9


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
    return is_plain and sum(len(each.labels) for each in piece.of(Margin)) > MANY_LABELS


def greatest_by_simplex(piece: Piece, values: Floats) -> Extreme:
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, vstack

    # In units of a row's usual probability, since the solver's tolerances are absolute.
    size, scale = len(values), float(np.ptp(values)) or 1.0
    blocks, ends, units = [csr_array(np.ones((1, size)))], [np.ones((2, 1))], {}
    for index, line in piece.indexed(Linear):
        units[index] = np.array([line.spread])
        blocks.append(csr_array((line.values[None] - line.anchor) / line.spread))
        ends.append((np.array([[line.low], [line.high]], float) - line.anchor) / line.spread)
    for index, margin in piece.indexed(Margin):
        units[index], places = np.ones(len(margin.labels)), (margin.codes, np.arange(size))
        blocks.append(csr_array((np.ones(size), places), (len(margin.labels), size)))
        ends.append(np.array(margin.ends))
    matrix, (low, high) = vstack(blocks, format="csr"), size * np.hstack(ends)
    equal = low == high
    above, below = ~equal & (high < np.inf), ~equal & (low > -np.inf)
    floor, cap = piece.box()
    box = np.zeros((size, 2))
    box[:, 0], box[:, 1] = (
        0 if floor is None else size * floor,
        np.inf if cap is None else size * cap,
    )
    found = linprog(
        (values.max() - values) / scale,
        vstack([matrix[above], -matrix[below]]),
        np.r_[high[above], -low[below]],
        matrix[equal],
        low[equal],
        box,
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-10},
    )
    if found.status != 0:
        raise Unverified("the linear program for this bound found no optimum")
    probs = found.x.clip(*box.T) / size
    missed = verify(piece, probs)
    prices, of_bands = np.zeros(len(low)), np.minimum(found.ineqlin.marginals, 0)
    prices[equal] = found.eqlin.marginals
    prices[above] += of_bands[: above.sum()]
    prices[below] -= of_bands[above.sum() :]
    own = np.split(scale * prices[1:], np.cumsum([*map(len, units.values())])[:-1])
    tilt = Tilt.of(piece, {i: each / units[i] for i, each in zip(units, own, strict=True)})
    value = math.fsum(probs * values)
    gap = abs(fullest(values + tilt.scores(slice(None), size), floor, cap)[0] - value)
    if not gap <= _GAP * scale:
        raise Unverified(f"a duality gap of {gap / scale:.1e} remains")
    rounding = tilt.noise(4) + 4 * EPSILON * float(probs @ np.abs(values))
    return Extreme(probs, value, gap + rounding + missed * scale, "simplex", TOLERANCE)
