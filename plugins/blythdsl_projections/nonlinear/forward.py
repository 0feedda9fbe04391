"""The forward projection under views that are not linear."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Empty, ForwardProblem, Linear, Piece, Solution, View, relative_entropy
from blythdsl_projections.nonlinear.descent import Descent
from blythdsl_projections.nonlinear.objective import Candidate, Objective, Solver
from blythdsl_projections.nonlinear.relaxations import MET, MOST_CUTS, Relaxation, Sum
from blythdsl_projections.nonlinear.search import Search
from blythdsl_projections.solvers.projection import solve_piece

_MOST_VALUES = 500


class _Divergence(Objective[Solution]):
    """I(p, base), whose minimum over a polyhedron takes a few Newton steps from the last one."""

    still = 1e-13
    is_cheap = True
    least_share = 0.25

    def __init__(self, context: Context, piece: Piece) -> None:
        self._context, self._piece = context, piece
        self.most_solves = min(4000, max(400, 10_000_000 // len(piece.base)))

    def cost(self, points: Floats) -> float:
        return relative_entropy(points[0], self._piece.base)

    def solve(
        self, pieces: Sequence[Piece], near: Candidate[Solution] | None, at: Floats | None
    ) -> Candidate[Solution]:
        multipliers = near.result.multipliers if near else None
        found = solve_piece(self._context, pieces[0], multipliers).answer
        pushes = (face.get(i, 0) for face in found.faces for i, _ in self._piece.indexed(View))
        is_regular = not any(map(np.any, pushes))
        return Candidate(found.kl, found.probs[None], [found.multipliers], found, is_regular)

    def start(self, free: Floats) -> Floats:
        return free

    def restarts(self, free: Floats, best: Floats) -> Iterator[Floats]:
        """Tilts that favour the ends and the middle of each column, then seeded random ones."""
        rows = free.size
        terms = (part for view in self._piece.of(View) for part in view.statistic.terms)
        columns = {id(column): column for part in terms for column in part.columns[:1]}
        ranks = [np.argsort(np.argsort(column)) / rows for column in columns.values()]
        windows = (
            np.exp(-(((rank - at) / 0.25) ** 2)) + 0.02
            for at in (0, 1, 0.5, 0.25, 0.75)
            for rank in ranks
        )
        generator = np.random.default_rng(0)
        noise = (generator.gamma(0.3, size=rows) + 0.003 for _ in itertools.count())
        count = 30 if rows <= 300 else 12 if rows <= 20_000 else 4
        tilts = itertools.chain(itertools.islice(windows, count * 2 // 3), noise)
        return (free * tilt / (free @ tilt) for tilt in itertools.islice(tilts, count))

    def unsettled(self) -> Unverified:
        lines = ", ".join(dict.fromkeys(str(view.origin) for view in self._piece.of(View)))
        return Unverified(
            f"no distribution that meets {lines} was found, but none could be ruled out",
            hint="the target may be out of reach; fix the mean and the variance too, and the "
            "view becomes linear, so that its range can be decided",
        )


def by_search(context: Context, problem: ForwardProblem) -> Solution | Declined:
    piece = problem.piece
    if not piece.of(View):
        return Declined("every line is convex, so there is nothing to search over")
    whole = Relaxation.of(piece)
    if fixed := [each for each in whole.sums.values() if each.allows_no_spread]:
        free = solve_piece(context, whole.without_views()).answer
        if whole.miss(free.probs) <= MET:
            return free
        with suppress(Unverified):
            solve_piece(context, whole.polyhedron())  # One solve may show that the set is empty.
        return _at_one_value(context, piece, fixed[0])
    search = Search(_Divergence(context, piece), [piece], any_member=problem.any_member)
    return _solution(search.best())


def by_cvxpy(context: Context, problem: ForwardProblem) -> Solution | Declined:
    """cvxpy finds the place, and steps on the views' tangents give the multipliers."""
    from blythdsl_projections.convex.general import conic_member

    piece = problem.piece
    if not piece.of(View) or (start := conic_member(piece)) is None:
        return Declined("cvxpy takes convex views that have `conic` forms")
    best = Descent(Solver(_Divergence(context, piece)), [piece]).run(start[None])
    return _solution(best) if best else Declined("no tangents hold cvxpy's answer in place")


def by_cuts(context: Context, problem: ForwardProblem) -> Solution | Declined:
    """Kelley's cutting planes, for convex views whose optimum is at a kink, where no descent ends.

    A view's planes, mixed by their multipliers, make the one plane that holds the optimum.
    """
    piece = problem.piece
    views, whole = dict(piece.indexed(View)), Relaxation.of(piece)
    if not (views and all(view.is_convex for view in views.values())):
        return Declined("cutting planes need convex views")
    found = solve_piece(context, whole.without_views()).answer
    while len(whole.cuts) < MOST_CUTS and (narrower := whole.cut(found.probs)):
        (whole,) = narrower
        found = solve_piece(context, whole.without_views(*whole.cuts), found.multipliers).answer
    if whole.miss(found.probs) > MET or found.faces:
        return Declined(f"{MOST_CUTS} cutting planes do not close in on the views")
    lines, slopes = list(whole.without_views().constraints), dict(found.multipliers)
    cuts = [(cut, np.sum(slopes.pop(i, 0.0))) for i, cut in enumerate(whole.cuts, len(lines))]
    for index, view in views.items():
        own = [(cut, slope) for cut, slope in cuts if slope and cut.origin is view.origin]
        if total := sum(slope for _, slope in own):
            values = np.sum([s / total * (cut.values - cut.anchor) for cut, s in own], axis=0)
            ends = (0.0, math.inf) if total > 0 else (-math.inf, 0.0)
            lines[index] = Linear(view.origin, view.text, values, *ends)
            slopes[index] = np.array([total])
            cuts = [(cut, slope) for cut, slope in cuts if cut.origin is not view.origin]
    return replace(found, multipliers=slopes, tangent=piece.having(lines))


def _solution(best: Candidate[Solution]) -> Solution:
    return replace(
        best.result,
        tangent=best.tangents[0] if best.tangents else best.result.tangent,
        # A descent whose steps shrink by 1% each has a hundred times the last one still to go.
        error=best.result.error + 100 * best.movement,
        optimum="global" if best.is_global else "local",
    )


def _at_one_value(context: Context, piece: Piece, no_spread: Sum) -> Solution:
    """A variance of 0 leaves one value. Try each, from the likeliest under the base.

    Keeping only rows of base probability m costs at least -log m, which ends the list early.
    """
    (part,), view = no_spread.parts, no_spread.view
    inside = np.ones(len(piece.base)) if part.per is None else part.per
    distinct, codes = np.unique(part.columns[0], return_inverse=True)
    masses = np.bincount(codes, piece.base * inside)
    best: Solution | None = None
    for tried, code in enumerate(np.argsort(-masses)[: np.count_nonzero(masses)]):
        if best and best.kl <= -math.log(masses[code] + piece.base @ (1 - inside)) + 1e-12:
            break
        if tried == _MOST_VALUES:
            raise Unverified(f"`{view.text}` could be 0 at any of {len(distinct):,} values")
        only = Linear(view.origin, view.text, (codes != code) * inside, 0.0, 0.0, part.per)
        narrow = piece.having([only if each is view else each for each in piece.constraints])
        with suppress(Empty):
            found = solve_piece(context, narrow).answer
            if best is None or found.kl < best.kl:
                best = replace(found, tangent=found.tangent or narrow)
    if best is None:
        raise Empty
    return best


def member_near_base(context: Context, piece: Piece) -> Floats:
    """A member in which any row may have mass. Raises `Empty` if there is none."""

    def member() -> Floats:
        base = piece.base if piece.base.all() else 0.99 * piece.base + 0.01 / len(piece.base)
        return solve_piece(context, replace(piece, base=base), any_member=True).answer.probs

    return context.cached((piece, member_near_base), member)
