"""What is known of a piece's members before any objective. Rows of weight 0 may gain mass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.numerics import Flags
from blythdsl.objects.context import Context, Solved
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Empty, Linear, Piece, Tilt
from blythdsl_projections.convex.programs import RESIDUAL, LeastCost, LeastExcess, Optimum, Program
from blythdsl_projections.convex.regions import Region
from blythdsl_projections.convex.shapes import Shape, polyhedral_part, shape_of
from blythdsl_projections.solvers.projection import solve_piece

# A set that is thinner than this, in units of its rows, has no volume.
THINNEST = 1e-10
# A ball that overlaps the rest of its set by no more than this only touches it.
GRAZE = 4e-15


@dataclass(frozen=True, eq=False)
class Body:
    """A shape that has members. Its region rules out the outcomes that no member has."""

    shape: Shape
    member: Floats

    @property
    def region(self) -> Region:
        return self.shape.region

    def centre(self, context: Context) -> Floats:
        """A member of the relative interior."""
        region = self.region
        if region.is_point or region.depth(self.member) > 1e-6:
            return self.member
        return context.cached((self, "centre"), lambda: _centre(context, self))

    def through_member(self) -> Body:
        """With each row moved by as much as the member misses it, which is only rounding."""
        region = self.region
        member = np.clip(self.member, region.lower, region.upper)
        moved = _moved_to(region, member / member.sum())
        return Body(self.shape.around(moved, member), member)

    def has_volume(self, context: Context) -> bool:
        """Whether it is the closure of an open subset of the simplex."""
        region = self.region
        if not region.free.all() or region.rows[region.equal].any():
            return region.size == 1
        if region.is_plain and self._is_regular:
            return True
        return region.depth(self.centre(context)) > THINNEST

    @cached_property
    def _is_regular(self) -> bool:
        """Independent binding rows can all be loosened at once."""
        rows = self.region.rows
        binding = rows[rows @ self.member > -1e-6]
        gram = (binding * self.member) @ binding.T
        return not len(binding) or bool(np.linalg.eigvalsh(gram)[0] > 1e-6)


def solved_over(
    context: Context, pose: Callable[..., Program], *bodies: Body
) -> tuple[Solved[Optimum], Sequence[Body]]:
    """The optimum of the program that `pose` makes of the bodies' regions, and the bodies used.

    A target that rounding has put just past its edge leaves no multipliers. The rows are then
    moved through the known members, and the move counts as a residual.
    """
    try:
        return context.solve(pose(*(body.region for body in bodies))), bodies
    except (Empty, Unverified):
        moved = [body.through_member() for body in bodies]
        pairs = zip(bodies, moved, strict=True)
        move = max(np.abs(a.region.rows - b.region.rows).max(initial=0) for a, b in pairs)
        if not 0 < move <= RESIDUAL:
            raise
    solved = context.solve(pose(*(body.region for body in moved)))
    answer = replace(solved.answer, residual=solved.answer.residual + float(move))
    return replace(solved, answer=answer), moved


def _centre(context: Context, body: Body) -> Floats:
    solved, _ = solved_over(context, lambda region: LeastCost(region, np.zeros(region.size)), body)
    return solved.answer.points[0]


def body_of(context: Context, piece: Piece, support: Flags | None = None) -> Body:
    """The members of a piece on any rows, or on those of `support`. Raises `Empty` if none."""
    shape = shape_of(piece)
    whole = shape.region if support is None else shape.region.within(support)
    try:
        region, member = _with_member(context, piece, whole)
    except Empty:
        region, member = _touched(context, piece, whole)
    shape = shape.around(region, member)
    excess = max((ball.excess(member) for ball in region.balls), default=-1.0)
    if excess > -THINNEST and (point := touching_point(context, shape.region)) is not None:
        return Body(replace(shape, region=replace(shape.region, lower=point, upper=point)), point)
    return Body(shape, _centre(context, Body(shape, member)) if excess > 1e-12 else member)


def _with_member(context: Context, piece: Piece, whole: Region) -> tuple[Region, Floats]:
    """The region less the outcomes that no member has, and a member but for the balls."""
    region = _not_plainly_empty(whole.tightened())
    member = _obvious_member(region, piece.base)
    if member is None and not region.is_point:
        region, member = _projected(context, piece, region)
        region = _not_plainly_empty(region.tightened())
    if region.is_point or member is None:
        member = np.array(region.lower)
        if region.residual(member) > 1e-12:
            raise Empty
    return region, member


def _touched(context: Context, piece: Piece, whole: Region) -> tuple[Region, Floats]:
    """Whether a set is empty is for `project` alone to say. It takes a target that is missed only
    by rounding to be met, and then the rows are moved by as much."""
    region = _not_plainly_empty(whole.tightened(by_rows=False))
    region, member = _projected(context, piece, region)
    region = _not_plainly_empty(_moved_to(region, member).tightened(by_rows=False))
    if region.is_point and region.residual(member := np.array(region.lower)) > 1e-12:
        raise Empty
    return region, member


def _moved_to(region: Region, member: Floats) -> Region:
    levels = region.rows @ member
    misses = np.where(region.equal, levels, np.maximum(levels, 0))
    return replace(region, source=region.rows - misses[:, None], doubts=region.doubts + abs(misses))


def _not_plainly_empty(region: Region) -> Region:
    if region.box_is_empty:
        raise Empty
    return region


def _projected(context: Context, piece: Piece, region: Region) -> tuple[Region, Floats]:
    possible = (region.upper > 0) / np.count_nonzero(region.upper)
    flat = replace(polyhedral_part(piece), base=possible)
    found = solve_piece(context, flat).answer
    return region.within(Tilt.open_rows(flat, found.faces, found.probs) > 0), found.probs


def touching_point(context: Context, region: Region) -> Floats | None:
    """The only member, if a strictly convex ball just touches the rest: no multipliers exist."""
    for ball in () if region.is_point else region.balls:
        if not (ball.strictly_convex and ball.curved()[region.free].all()):
            continue
        rest = replace(region, balls=tuple(each for each in region.balls if each is not ball))
        with suppress(Unverified):
            nearest = context.solve(LeastExcess(rest, ball)).answer
            if -GRAZE <= nearest.value <= 1e-12:
                return nearest.points[0]
    return None


def _obvious_member(region: Region, base: Floats) -> Floats | None:
    """A member with room around it, which shows that no other outcome is forced to 0."""
    if region.equal.any() or region.is_point:
        return None
    middle = region.middle()
    tried: list[tuple[Floats, Sequence[float]]]
    tried = [(near, (1e-3, 1e-9)) for near in (*(ball.centre for ball in region.balls), base)]
    # Outcomes that meet every row on their own, as one-sided lines often leave some.
    if (inside := region.free & (region.rows < 0).all(axis=0)).any():
        tried.append((inside / np.count_nonzero(inside), (0.1,)))
    for near, pulls in tried:
        for pull in pulls:
            if region.depth(probs := near + pull * (middle - near)) > THINNEST:
                return probs
    return None


def cached_body(context: Context, piece: Piece) -> Body:
    return context.cached((piece, Body), lambda: body_with_events(context, piece))


def body_with_events(context: Context, piece: Piece) -> Body:
    body = body_of(context, piece)
    events = (each.per for each in piece.of(Linear) if each.per is not None)
    if any(not event @ body.region.upper for event in events):
        raise Empty
    return body


@contextmanager
def having_members() -> Iterator[None]:
    """For work on sets that are known not to be empty, though a solver may find no room in them."""
    try:
        yield
    except Empty:
        raise Unverified(
            "a set here is met only to within rounding, which leaves the solver no room",
            hint="widen the line that is at the edge of its range, with `within`",
        ) from None
