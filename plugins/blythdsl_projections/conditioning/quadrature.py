"""The posterior on two or three outcomes: sums over the samples, integrated over the truth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from blythdsl.errors import NoAnswer, Span, Unverified
from blythdsl.numerics import Indices, log_integrals
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import EUCLIDEAN, Ball, Empty, Origin, Piece
from blythdsl_projections.conditioning.event_chance import Rays, Runs
from blythdsl_projections.conditioning.priors import Prior
from blythdsl_projections.conditioning.problem import Experiment, Posterior, Side, massless_prior
from blythdsl_projections.conditioning.rays import (
    chords,
    grid_for,
    log_probs,
    log_shares,
    rays_through,
)
from blythdsl_projections.conditioning.spikes import narrow_features
from blythdsl_projections.convex.members import cached_body
from blythdsl_projections.sanov.lattice import Lattice, in_any
from blythdsl_projections.sanov.piece_chance import LogChance

METHOD = "quadrature"
LARGEST_N = {2: 200_000, 3: 5_000}
# The relative tolerances along a ray and across the rays, and the worst error that is an answer.
INNER, OUTER = 1e-10, 1e-9
ACCURACY = 1e-6
RAYS_AT_ONCE = 400
# A function is followed to these log-odds. It must have no mass left beyond half of them.
REACH = 300.0


class _Integral:
    """The integral over the truth of the prior times the chance of the runs.

    It is taken along each ray, and then across the rays. Its means are those of the probabilities,
    of the first two counts, and of being far out.
    """

    def __init__(self, context: Context, truths: Sequence[Piece], prior: Prior, runs: Runs) -> None:
        self.prior, self.runs, self.size = prior, runs, runs.size
        bodies = [cached_body(context, piece) for piece in truths]
        self.regions = [body.region for body in bodies]
        self.members = [body.centre(context) for body in bodies]
        self.reach = 40 / min(prior.alpha.min(), 1) + math.log(runs.n + prior.alpha.sum())
        if prior.factor is not None:
            self.reach = REACH
        self.grid = grid_for(runs.n + min(prior.alpha.sum(), 1e4), self.reach)
        self.peak = -math.inf
        self.has_features = prior.factor is not None

    def total(self) -> tuple[float, Floats, float]:
        """The logarithm of the integral, its means, and its relative error."""
        with np.errstate(all="ignore"):
            (log,), (means,) = self._along(np.zeros(1)) if self.size == 2 else self._over_rays()
        means, errors = np.split(means, [self.size + 3])
        if not errors.sum() < ACCURACY:
            raise Unverified("the posterior's integral did not settle: the prior is too rough")
        return float(log), means, float(errors.sum())

    def _over_rays(self) -> tuple[Floats, Floats]:
        """The error along a ray is averaged like any other quantity."""
        pairs = zip(self.regions, self.members, strict=True)
        ends = np.array([rays_through(*pair, self.reach) for pair in pairs])
        grid = np.union1d(self.grid, [*ends.flat, *self._rays_at_features()])
        panels = _panels(ends.min()[None], ends.max()[None], grid)
        return log_integrals(self._across, panels, 1, self.size + 4, OUTER)

    def _rays_at_features(self) -> Floats:
        """For each cell of the grid, the last ray on which the search found something new."""
        if not self.has_features:
            return np.empty(0)
        low, high = (
            np.dstack(np.meshgrid(ends, ends)).reshape(-1, 2)
            for ends in (self.grid[:-1], self.grid[1:])
        )
        cells, points = narrow_features(self.prior, low, high)
        self.has_features = len(cells) > 0
        return points[::-1, 1][np.unique(cells[::-1], return_index=True)[1]]

    def _cut_at_features(
        self, w: Floats, low: Floats, high: Floats
    ) -> tuple[Indices, Floats, Floats]:
        """Panels in smaller ones, each with the place of the panel that it came from."""
        cut, points = narrow_features(self.prior, *(np.column_stack([u, w]) for u in (low, high)))
        owners = np.r_[np.arange(len(low)), np.arange(len(low)), cut]
        edges = np.r_[low, high, points[:, 0]]
        order = np.lexsort((edges, owners))
        owners, edges = owners[order], edges[order]
        kept = np.flatnonzero((owners[1:] == owners[:-1]) & (edges[1:] > edges[:-1]))
        return owners[kept], edges[kept], edges[kept + 1]

    def _across(self, owners: Indices, w: Floats) -> tuple[Floats, Floats]:
        found = map(self._along, np.array_split(w.ravel(), 1 + w.size // RAYS_AT_ONCE))
        logs, means = map(np.concatenate, zip(*found, strict=True))
        return logs.reshape(w.shape), means.reshape(*w.shape, -1)

    def _along(self, w: Floats) -> tuple[Floats, Floats]:
        shares = log_shares(w, self.size)
        rays, low, high = chords(self.regions, shares, self.reach)
        owners, low, high = _panels(low, high, self.grid)
        if self.has_features and len(owners):
            cut, low, high = self._cut_at_features(w[rays[owners]], low, high)
            owners = owners[cut]
        integrand, panels = partial(self._at, self.runs.along(w), shares), (rays[owners], low, high)
        logs, means = log_integrals(integrand, panels, len(w), self.size + 3, INNER, self.peak)
        self.peak = max(self.peak, float(logs.max()))
        return logs, means

    def _at(self, sums: Rays, shares: Floats, rays: Indices, u: Floats) -> tuple[Floats, Floats]:
        logs = log_probs(u, shares[rays, None])
        probs = np.exp(logs)
        chances, counts = sums.chances(rays, u)
        # The product of the probabilities is the Jacobian, which raises each power by 1.
        weights = chances + logs @ self.prior.alpha + self.prior.log_factor(probs)
        is_far = logs.min(axis=2, keepdims=True) < -REACH / 2
        return weights, np.concatenate([probs, counts, is_far], axis=2)


def _panels(low: Floats, high: Floats, grid: Floats) -> tuple[Indices, Floats, Floats]:
    """Each range cut at the grid: the range that a panel is of, and the panel's ends."""
    edges = np.clip(np.r_[-np.inf, grid, np.inf], low[:, None], high[:, None])
    owners, places = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return owners, edges[owners, places], edges[owners, places + 1]


def runs_of(samples: Sequence[Piece], n: int) -> Runs:
    lattices = [Lattice.of(piece, n) for piece in samples]
    return Runs.of(partial(in_any, lattices), n, len(samples[0].base))


def _rounding(experiment: Experiment) -> float:
    return 1e-10 + 1e-13 * (experiment.n + float(experiment.prior.alpha.sum()))


def _with_volume(context: Context, piece: Piece) -> bool:
    try:
        return cached_body(context, piece).has_volume(context)
    except Empty:
        return False


@dataclass(frozen=True, eq=False)
class _Integrated(Posterior):
    runs: Runs
    log_total: float

    def near(self, context: Context, side: Side, centre: Floats, radius: float) -> Estimate:
        experiment = self.experiment
        ball = Ball(Origin(0, None, "near", Span(0, 0, 0, 0)), "l2", EUCLIDEAN, centre, radius)
        pieces = experiment.truths if side == "truth" else experiment.samples
        pieces = [piece.having([*piece.constraints, ball]) for piece in pieces]
        truths, runs = experiment.truths, self.runs
        if side == "truth":
            truths = [piece for piece in pieces if radius > 0 and _with_volume(context, piece)]
        else:
            runs = runs_of(pieces, experiment.n)
        if not (truths and len(runs.first)):
            return Estimate(0.0, 0.0, METHOD)
        log, _, error = _Integral(context, truths, experiment.prior, runs).total()
        chance = min(math.exp(log - self.log_total), 1.0)
        return Estimate(chance, chance * (2 * error + self.evidence.error), METHOD)


def integrated(context: Context, experiment: Experiment) -> Posterior:
    n, size, prior = experiment.n, experiment.size, experiment.prior
    runs = runs_of(experiment.samples, n)
    if not len(runs.first):
        raise experiment.impossible()
    sure = Runs.of(lambda counts: np.ones(len(counts), bool), 0, size)
    log_mass, prior_means, mass_error = _Integral(context, experiment.truths, prior, sure).total()
    if log_mass == -math.inf:
        raise massless_prior()
    if prior.factor is not None and prior_means[-1] > 1e-8:
        raise NoAnswer(
            "the prior's mass on the truth's set is infinite, "
            "or lies too close to the simplex's edge",
            hint="use a `Dirichlet`, or keep the set from the edge with `prob >= 0.001`",
        )
    log_total, means, error = _Integral(context, experiment.truths, prior, runs).total()
    error = 2 * (error + mass_error) + _rounding(experiment)
    if not error < ACCURACY:
        raise Unverified(f"the posterior could be integrated only to within {error:.1g}")
    sample = np.append(means[size : size + 2], n - means[size : size + 2].sum())[:size].clip(0) / n
    both: dict[Side, Floats] = {"truth": means[:size], "sample": sample}
    errors: dict[Side, Floats] = dict.fromkeys(both, np.full(size, error))
    exact: dict[Side, Floats] = dict.fromkeys(both, np.zeros(size))
    evidence = LogChance(min(log_total - log_mass, 0.0), error, METHOD)
    return _Integrated(experiment, evidence, both, errors, exact, runs, log_total)
