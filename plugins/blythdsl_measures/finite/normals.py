"""The entropy of a normal law, and the distances between two, in closed form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from blythdsl.formula import ONE, ZERO, Formula, add, apply, log, where
from blythdsl.measures import Gaussian, innovations, triangular
from blythdsl.numerics import LOG_ROOT_TWO_PI
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import Estimate


def of_normals(first: Measure, second: Measure | None) -> Formula | Estimate | None:
    """I(first, second), or without a second the entropy. With unknowns in them it is a formula."""
    sides = [first] if second is None else [first, second]
    if all(isinstance(each.underlying, Independent) for each in sides) and not _has_unknowns(sides):
        return None
    if len(first.coordinates) > 1 and all(laws := [Gaussian.of(each) for each in sides]):
        return _by_numbers([each for each in laws if each], sum(s.blur for s in sides))
    if not (_has_unknowns(sides) and all(given := [Gaussian.moments_of(each) for each in sides])):
        return None
    (mean, cov), *other = filter(None, given)
    rows, variances = triangular(cov)
    value = add(*(log(v) / 2 + LOG_ROOT_TWO_PI + 0.5 for v in variances))
    for centre, spread in other:
        # The columns of the first's triangle, and its mean, in the second's independent parts.
        zeros = [ZERO] * len(mean)
        columns = [[*zeros[:j], ONE, *(row[j] for row in rows[j + 1 :])] for j in range(len(mean))]
        moved = [
            innovations(mean, centre, spread),
            *(innovations(c, zeros, spread) for c in columns),
        ]
        value = ZERO
        for i, (own, v) in enumerate(zip(variances, triangular(spread)[1], strict=True)):
            squares = add(*(w * e[i] ** 2 for w, e in zip((ONE, *variances), moved, strict=True)))
            value += (squares / v - 1 + log(v / own)) / 2
    return where(apply("and", *(law.valid for law in _members(sides))), value, math.nan)


def variation_of_normals(first: Measure, second: Measure) -> Formula | None:
    """The total variation of two normal numbers with one variance, as a formula."""
    own, other = Gaussian.moments_of(first), Gaussian.moments_of(second)
    if not (own and other and len(first.coordinates) == 1 and own[1] == other[1]):
        return None
    value = apply("erf", abs(own[0][0] - other[0][0]) / (8 * own[1][0][0]) ** Fraction(1, 2))
    return where(apply("and", *(law.valid for law in _members([first, second]))), value, math.nan)


def _members(sides: Sequence[Measure]) -> list[Law | VectorLaw]:
    laws = [each.underlying for each in sides]
    parts = (p for law in laws for p in (law.parts if isinstance(law, Independent) else [law]))
    return [each for each in dict.fromkeys(parts) if isinstance(each, Law | VectorLaw)]


def _has_unknowns(sides: Sequence[Measure]) -> bool:
    return any(law.unknowns for law in _members(sides))


def _by_numbers(laws: Sequence[Gaussian], blur: float) -> Estimate:
    own, *other = laws
    terms = np.log(own.root.diagonal()) + LOG_ROOT_TWO_PI + 0.5
    size = np.abs(terms).sum() + len(terms)
    for centre in other:
        gaps = [float((a - b).value) for a, b in zip(own.centre, centre.centre, strict=True)]
        moved = np.linalg.solve(centre.root, np.column_stack([own.root, gaps]))
        terms = (np.square(moved).sum(axis=1) - 1) / 2 - np.log(moved.diagonal())
        size = np.square(moved).sum()
    error = (blur + sum(each.rounding for each in laws)) * size
    value = float(terms.sum())
    return Estimate(max(value, 0.0) if other else value, float(error), "closed form")
