"""The joint problem between two unions: its optimum, uniqueness and the theorems' hypotheses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.errors import ProgramError, Unverified
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl.sets import TOLERANCE, Empty, Piece, Set, View, lower, lower_at, residual
from blythdsl.tables import Table
from blythdsl_projections.convex.members import Body, body_of, cached_body
from blythdsl_projections.convex.programs import Optimum
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.explain.unions import over_pieces
from blythdsl_projections.joint.pairs import Pair, closest_pair, some_member
from blythdsl_projections.joint.uniqueness import DISTINCT, second_optimum
from blythdsl_projections.solvers.open_totals import left_open, turns_on_total

# Below this value the sets are tested for a common member.
NO_CONFLICT = 1e-13
# Below this value, rounding in the ratios v / p hides whether one pair is best.
SLIGHT = 1e-11
# Pairs of pieces whose values agree to this share are equally close.
TIE = 1e-12

_MOST_PAIRS = 4096


@dataclass(frozen=True, eq=False)
class Joint:
    """`best` is None if I is infinite throughout. `other` is a second optimum.

    Unless `is_decided`, there may be a second one although none is shown. `is_blurred` says that
    rounding leaves the points themselves unknown.
    """

    best: Pair | None
    reason: str
    other: tuple[Floats, ...] | None = None
    meet: bool = False
    is_local: bool = False
    is_decided: bool = True
    is_blurred: bool = False


def occupied(context: Context, pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces that have members. If none has, the error says why."""
    return [piece for piece, _ in over_pieces(context, pieces, lambda p: some_member(context, p))]


def both_occupied(
    context: Context, table: Table, sample: Set, truth: Set, draws: int | None = None
) -> list[list[Piece]]:
    """The pieces of the sample's set and of the truth's."""
    samples = lower(context, sample, table, draws=draws) if draws else None
    unions = [samples or lower_at(context, sample, table), lower_at(context, truth, table)]
    for piece in (piece for pieces in unions for piece in pieces):
        if piece.totals and turns_on_total(piece):
            raise left_open(piece, "this query covers only one")
    _check_pairs(*map(len, unions))
    return [occupied(context, pieces) for pieces in unions]


def solve_joint(context: Context, samples: Sequence[Piece], truths: Sequence[Piece]) -> Joint:
    """Each piece must have members."""
    pairs = [closest_pair(context, sample, truth) for sample in samples for truth in truths]
    ranked = sorted(
        (_where_they_meet(context, pair) for pair in pairs if pair),
        key=lambda pair: pair.optimum.value,
    )
    if not ranked:
        reason = (
            "every allowed sample has an outcome to which every allowed truth gives probability 0"
        )
        return Joint(None, reason)
    best = ranked[0]
    value = best.optimum.value
    tied = [p for p in ranked if p.optimum.value <= value * (1 + TIE) + 2 * p.optimum.error]
    joint = Joint(best, "", meet=value == 0, is_local=value > 0 and any(p.is_local for p in ranked))
    for pair in tied[1:]:
        if np.abs(np.subtract(pair.optimum.points, best.optimum.points)).sum() > DISTINCT:
            reason = "two pieces of a union are equally close"
            return replace(joint, other=pair.optimum.points, reason=_met(joint, False) or reason)
    for pair in tied:
        if other := second_optimum(pair.program, pair.optimum):
            reason = (
                "a whole segment of pairs, all with the same ratios v / p, is optimal (Lemma 4.1)"
            )
            if 0 < value < SLIGHT:
                reason = "the conflict is so slight that rounding hides whether one pair is best"
                return replace(joint, reason=reason, is_decided=False, is_blurred=True)
            if max(map(residual, pair.nonconvex, other), default=0.0) > TOLERANCE:
                reason = "other pairs may be as close, but a set is not convex and none was found"
                met = "there is no conflict: the sets meet" if joint.meet else ""
                return replace(joint, reason=met or reason, is_decided=False)
            return replace(joint, other=other, reason=_met(joint, False) or reason)
    if value > 0 and (joint.is_local or any(pair.nonconvex for pair in tied)):
        reason = "no other optimum is near, but a set is not convex and others may lie far away"
        return replace(joint, reason=reason, is_decided=False)
    return replace(joint, reason=_met(joint, True) or _why_unique(best, len(pairs) > 1))


def _met(joint: Joint, once: bool) -> str:
    if not joint.meet:
        return ""
    where = "at one distribution" if once else "in many distributions, and v = p is optimal at each"
    return f"there is no conflict: the sets meet {where}"


def _where_they_meet(context: Context, pair: Pair) -> Pair:
    """If the bodies have a common member, that as both v and p."""
    if pair.optimum.value > NO_CONFLICT:
        return pair
    sample, truth = pair.sample.shape.piece, pair.truth.shape.piece
    try:
        common = body_of(context, sample.having(sample.constraints + truth.constraints))
        probs = common.centre(context)
    except Empty:
        return pair
    except Unverified:
        # Curved sets that only touch: their common point is the one already found.
        return replace(pair, optimum=replace(pair.optimum, value=0.0))
    if pair.nonconvex:
        probs = pair.optimum.points[1]
    multipliers = pair.sample.region.no_multipliers(), pair.truth.region.no_multipliers()
    optimum = Optimum((probs, probs), multipliers, movement=1e-14)
    return replace(pair, optimum=pair.program.measured(optimum))


def _why_unique(pair: Pair, is_union: bool) -> str:
    (sample, truth), v = pair.program.regions, pair.optimum.points[0]
    if truth.is_point or (sample.is_point and v.all()):
        which = "truth" if truth.is_point else "sample"
        reason = f"the {which}'s set is one distribution (Corollary 4.3)"
    elif sample.size == 2:
        reason = "there are two outcomes (Corollary 4.2)"
    elif v.all() and (_is_strictly_convex(sample) or _is_strictly_convex(truth)):
        which = "sample" if _is_strictly_convex(sample) else "truth"
        reason = f"the {which}'s set is strictly convex (Corollary 4.4)"
    else:
        reason = "no other pair in the sets has the same ratios v / p (Lemma 4.1)"
    return f"one pair of pieces is closest, and for that pair {reason}" if is_union else reason


def _is_strictly_convex(region: Region) -> bool:
    return bool(
        region.balls
        and not (len(region.rows) or region.capped or region.lower.any())
        and all(ball.strictly_convex and ball.curved().all() for ball in region.balls)
    )


def has_volume(context: Context, piece: Piece) -> bool:
    if any(view.low == view.high for view in piece.of(View)):
        return False
    body: Body = cached_body(context, piece)
    return body.has_volume(context)


def failed_hypotheses(
    context: Context, joint: Joint, samples: Sequence[Piece], truths: Sequence[Piece]
) -> Iterator[str]:
    """What Theorems 5.1 and 5.4 assume, and these sets lack."""
    if joint.meet:
        yield "the sets are not disjoint"
    if joint.other:
        yield "the optimum is not unique, so the posterior need not settle on one point"
    if not all(has_volume(context, piece) for piece in samples):
        yield "the sample's set is not a closed body, so at some sizes no sample may lie in it"
    if not all(has_volume(context, piece) for piece in truths):
        yield "the truth's set has no volume in whole or part, so no prior has a density on it"
    if joint.best and not joint.best.optimum.points[0].all():
        yield "the optimum gives some outcome probability 0, outside the report's open simplex"


def _check_pairs(samples: int, truths: int) -> None:
    """Refuse two unions whose pieces make too many pairs to solve."""
    if samples * truths > _MOST_PAIRS:
        raise ProgramError(
            f"unions of {samples:,} and {truths:,} pieces make more than {_MOST_PAIRS:,} pairs"
        )
