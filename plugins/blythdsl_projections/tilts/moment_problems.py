"""The greatest mean of a formula under claims alone, with no ball: a problem of moments.

For slopes y, the supremum over x of the formula plus y . rows bounds it from above; and any
distribution on a few points that meets the rows bounds it from below, since densities approach it.
A linear program chooses y on the points so far, and the place of that supremum joins them
(the exchange method: Hettich and Kortanek 1993, SIAM Review 35).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from blythdsl.analysis import features_of, minimum_of
from blythdsl.errors import Unverified
from blythdsl.formula import (
    COMPARISONS,
    Formula,
    add,
    compare,
    const,
    evaluate_formula,
    log_of,
    substitute,
    transform,
    walk,
    where,
)
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Stretch
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import Claim
from blythdsl_projections.tilts.region import Region
from blythdsl_projections.tilts.rows import centred, rows_of
from blythdsl_projections.tilts.spaces import DRAW_HINT, Space

_MOST_ROUNDS = 80
_GOAL, _ENOUGH = 1e-9, 1e-6
# Slopes are held within this many of their natural units, until enough points hold them.
_WIDEST = 1e7
_LADDER = 10.0 ** np.arange(-6, 6.1, 0.5)


@dataclass(frozen=True)
class _Cell:
    """A stretch, and the objective and the rows as they are on it."""

    low: float
    high: float
    is_whole: bool
    formulas: tuple[Formula, ...]

    def table(self, x: Formula, places: Floats) -> Floats:
        places = np.clip(np.round(places) if self.is_whole else places, self.low, self.high)
        places = np.unique(places[np.isfinite(places)])
        found = np.array(
            [
                np.broadcast_to(evaluate_formula(f, {x.value: places}), places.shape)
                for f in self.formulas
            ],
            float,
        ).T
        return np.asarray(found[np.isfinite(found).all(axis=1)])


def _cells(space: Space, formulas: Sequence[Formula]) -> Iterator[_Cell]:
    """Between the jumps, so that a single point, which has no mass, counts for nothing."""
    x = space.x
    for part in space.components:
        domain, has_mass = part.domains[0][1], compare("gt", log_of(part.density), -math.inf)
        gates = [node for node in walk(part.density) if node.op in COMPARISONS]
        if domain.has_labels:
            raise Unverified("without a ball, `bounds` needs a base of numbers")
        if isinstance(domain, Finite | Integers):
            own = tuple(where(has_mass, each, math.nan) if gates else each for each in formulas)
            ends = (
                [domain.bounds()]
                if isinstance(domain, Integers)
                else [(float(p.value),) * 2 for p in domain.points]
            )
            yield from (_Cell(low, high, low < high, own) for low, high in ends)
            continue
        assert isinstance(domain, Stretch)
        features, (low, high) = features_of(const(1), [*gates, *formulas], x), domain.bounds()
        if features.switches or features.opaque or features.rough:
            raise Unverified(
                "without a ball, `bounds` needs formulas whose jumps have a closed form",
                hint=DRAW_HINT,
            )
        cuts = {
            float(each.value)
            for each in (*features.breaks, *features.poles)
            if low < each.value < high
        }
        for start, stop in pairwise(sorted({low, high, *cuts})):
            inner = np.clip(
                0.0,
                start + 1 + abs(start) if start > -math.inf else start,
                stop - 1 - abs(stop) if stop < math.inf else stop,
            )
            middle = float(inner) if math.isinf(stop - start) else 0.618 * start + 0.382 * stop
            if substitute(has_mass, {x: middle}).value:
                fixed = {
                    node: substitute(node, {x: middle})
                    for node in walk(*formulas)
                    if node.op in COMPARISONS
                }
                yield _Cell(start, stop, False, transform(formulas, replacing=fixed))


def greatest_mean(
    context: Context, base: Measure, claims: Sequence[Claim], quantity: Claim, sign: int
) -> Estimate:
    """The supremum of `sign` times the quantity, over claims that some distribution meets."""
    if len(base.coordinates) > 1:
        raise Unverified("without a ball, `bounds` needs a base of one variable", hint=DRAW_HINT)
    space, method = Space.of(context, base), "linear programs"
    # Rows are scaled as the lowering likes, so two targets give the quantity's own scale.
    (*rows, zero), pivot = rows_of([*claims, replace(quantity, low=0, high=math.inf)], space)
    one = rows_of([*claims, replace(quantity, low=1, high=math.inf)], space)[0][-1]
    unit = zero.formula - one.formula
    if pivot or zero.claim != len(claims) or not (unit.is_constant and unit.value > 0):
        raise Unverified(
            "without a ball, `bounds` on a family takes only means and chances, or moments about a "
            "fixed mean",
            hint=f"add `kl(self, base) <= r`; or {DRAW_HINT}",
        )
    objective, rows = sign * zero.formula / unit, centred(rows, space.x)[0]
    if (region := Region.of(replace(space, is_finite=False), rows, objective)) is None:
        return Estimate(
            math.inf,
            0.0,
            method,
            f"the lines do not keep `{quantity.text}` from growing with the tail",
        )
    fixed, formulas = region.formulas()
    cells = list(_cells(space, [objective + fixed, *formulas]))
    centres = [
        0.0,
        *(row.target for row in rows),
        *(end for cell in cells for end in (cell.low, cell.high)),
    ]
    centres += [
        float(mark.location.value)
        for part in space.components
        for mark in part.landmarks
        if mark.location.is_constant
    ]
    places = np.add.outer(
        [each for each in centres if math.isfinite(each)], np.r_[0, _LADDER, -_LADDER]
    ).ravel()
    table = np.vstack([cell.table(space.x, places) for cell in cells])
    low, high, inside = -math.inf, math.inf, np.array(region.inside)
    for _ in range(_MOST_ROUNDS):
        low, slopes, size = _best_on(table, region)
        # Just off the walls, where the supremum is finite.
        slopes += _GOAL / 10 * (inside - slopes)
        tops = []
        for cell in cells:
            score = add(
                cell.formulas[0],
                *(t * f for t, f in zip(slopes.tolist(), cell.formulas[1:], strict=True)),
            )
            found = minimum_of(
                -score,
                space.x,
                (cell.low, cell.high),
                (math.isfinite(cell.low), math.isfinite(cell.high)),
                cell.is_whole,
            )
            candidates = [*found.ties, *found.doubts]
            tops += [-each.floor for each in candidates]
            table = np.vstack(
                [table, cell.table(space.x, np.array([each.at for each in candidates]))]
            )
        high = min(high, max(tops, default=math.inf))
        if high - low <= _GOAL * size:
            break
    if not high - low <= _ENOUGH * size:
        raise Unverified(
            f"the greatest value of `{quantity.text}` is only known to lie from {low:.6g} to "
            f"{high:.6g}"
        )
    return Estimate(low, abs(high - low) + _GOAL * size, method)


def _best_on(table: Floats, region: Region) -> tuple[float, Floats, float]:
    """The least bound on these points, its slopes, and the size of its terms."""
    from scipy.optimize import linprog

    sizes = region.sizes[region.free]
    constants, walls = region.matrix(region.walls)
    matrix = np.vstack(
        [
            np.column_stack([-np.ones(len(table)), table[:, 1:] / sizes]),
            np.column_stack([0 * constants, walls / sizes]),
        ]
    )
    right, lengths = -np.r_[table[:, 0], constants], np.abs(matrix).max(axis=1)
    ends = [(-_WIDEST * region.rows[j].is_exact, _WIDEST) for j in region.free]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    found = linprog(
        np.eye(1 + len(sizes))[0],
        matrix / lengths[:, None],
        right / lengths,
        bounds=[(None, None), *ends],
        options=tight,
    )
    if not found.success:
        raise Unverified(f"a linear program for this bound failed: {found.message}")
    is_held = (np.abs(found.x[1:]) < _WIDEST / 2).all()
    return (
        found.x[0] if is_held else -math.inf,
        found.x[1:] / sizes,
        float(np.abs(found.x).sum() * is_held) or 1.0,
    )
