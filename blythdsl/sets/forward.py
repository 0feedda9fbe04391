"""The forward projection as a problem for backends, and the check of their answers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.numerics.threads import inner, on_each
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.context import Area, Context, Problem
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets.constraints import Ball, Constraint, Linear, Piece
from blythdsl.sets.duality import Multipliers, Tilt, dual_bound
from blythdsl.sets.tilted import Tilted
from blythdsl.sets.verification import CONDITIONING, verify
from blythdsl.tables.codes import blocks

GAP = 1e-9
"""The largest duality gap. A miss within the tolerance moves it by a multiplier times as much."""


class Empty(NoAnswer):
    """No distribution on the base's rows is in the piece. `proof` weighs the constraints."""

    def __init__(self, proof: Multipliers | None = None) -> None:
        super().__init__("no distribution meets these lines")
        self.proof = proof or {}


@dataclass(frozen=True, eq=False)
class Solution:
    """A backend's answer. Verification fills in the fields from `kl` on.

    A multiplier is d kl / d target: one for each of `Linear.rows`, each label, or a radius.
    `faces` prove, one after another, that rows must be 0. `witnesses` has, for a ball with
    corners, the slope that its multiplier goes with.
    `error` bounds the relative error of each probability.
    If the piece has views, the multipliers are those of `tangent`: the piece with each view
    replaced by its tangent at `probs`, and perhaps more constraints at the end.
    `blur` is how far the rounding of nearly dependent targets can move `kl`.
    """

    probs: Floats
    multipliers: Multipliers = field(default_factory=dict)
    faces: tuple[Multipliers, ...] = ()
    witnesses: Mapping[int, Floats] = field(default_factory=dict)
    error: float = 1e-9
    optimum: Literal["global", "local"] = "global"
    tangent: Piece | None = None
    blur: float = 0.0
    kl: float = math.nan
    residual: float = math.nan
    gap: float = math.nan

    @property
    def kl_error(self) -> float:
        return 2 * self.gap + self.blur + 16 * EPSILON * (1 + self.kl)


@dataclass(frozen=True, eq=False)
class ForwardProblem(Problem[Solution]):
    """The p in the piece that minimises I(p, piece.base). A backend may raise `Empty`."""

    area: ClassVar[Area] = "projections"

    piece: Piece
    near: Multipliers | None = None
    """The multipliers of a problem like this one, to start from."""
    any_member: bool = False
    """Whether a search may stop at the first member that it finds."""

    def verified(self, context: Context, answer: Solution) -> Solution:
        piece, probs = self.piece, answer.probs
        if tilted := Tilted.behind(piece, probs, answer.multipliers):
            residual, bound, kl = verify(piece, probs, tilted), tilted.bound, tilted.kl
        else:
            residual = verify(piece, probs)
            bound = _lower_bound(answer.tangent or piece, answer)
            kl = relative_entropy(probs, piece.base)
        gap = kl - bound
        if not abs(gap) <= GAP * max(1.0, kl) or kl == math.inf:
            raise Unverified(
                f"the weights that were found may not be the closest: the duality gap is {gap:.2g}",
                hint=CONDITIONING,
            )
        return replace(answer, kl=kl, residual=residual, gap=abs(gap))


def relative_entropy(first: Floats, second: Floats) -> float:
    """I(first, second) as the plain sum of p log(p / q), with 0 log 0 = 0.

    This is the verifier's own. It is right to the rounding of 1, not of a small result as
    `RELATIVE_ENTROPY` is, and several times as quick on the millions of rows that raking takes.
    """

    def total(rows: slice) -> float:
        p, q = first[rows], second[rows]
        ratios = p / q
        if not ratios.min() > 0:
            # A row with p = 0 adds nothing, whatever ratio stands for its own.
            np.fmax(ratios, SMALLEST_NORMAL, out=ratios)
        part = inner(p, np.log(ratios, out=ratios))
        return part if math.isfinite(part) else inner(p[p > 0], np.log(p[p > 0]) - np.log(q[p > 0]))

    with np.errstate(all="ignore"):
        return max(sum(on_each(total, blocks(len(first)))), 0.0)


def _lower_bound(piece: Piece, answer: Solution) -> float:
    """A ball lies on one side of its tangent plane, so the plane may stand in for it."""
    constraints: list[Constraint] = list(piece.constraints)
    base = Tilt.open_rows(piece, answer.faces, answer.probs)
    for index, ball in piece.indexed(Ball):
        if ball.divergence.bars_unseen:
            base = np.where(ball.centre > 0, base, 0.0)
        if not np.any(answer.multipliers.get(index, 0)):
            continue
        slope, bound = ball.half_space(answer.witnesses.get(index, ball.witness(answer.probs)))
        rate = ball.excess_per_radius
        constraints[index] = Linear(ball.origin, ball.text, slope / rate, -math.inf, bound / rate)
    cut = piece.having(constraints) if piece.of(Ball) else piece
    return dual_bound(cut, base, Tilt.of(cut, answer.multipliers), answer.probs)


@dataclass(frozen=True, eq=False)
class Extreme:
    """A member, with its `total` weight, and its value, which is within `error` of the best."""

    probs: Floats
    value: float
    error: float
    backend: str
    probs_error: float = 0.0
    optimum: Literal["global", "local"] = "global"
    total: float = 1.0


@dataclass(frozen=True, eq=False)
class GreatestMean(Problem[Extreme]):
    """The maximum of values @ probs over a union, where rows of weight 0 may gain mass."""

    area: ClassVar[Area] = "projections"

    pieces: Sequence[Piece]
    values: Floats
    per: Floats | None = None
    """If given, the ratio of values @ probs to per @ probs is maximised. It is never negative."""
