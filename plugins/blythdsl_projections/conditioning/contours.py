"""Outlines of the posterior of a truth on three outcomes."""

from __future__ import annotations

import math

import numpy as np
from contourpy import contour_generator
from scipy.special import logit

from blythdsl.objects import Layer
from blythdsl.objects.numbers import Floats
from blythdsl_projections.conditioning.event_chance import Runs
from blythdsl_projections.conditioning.problem import Experiment
from blythdsl_projections.conditioning.quadrature import runs_of
from blythdsl_projections.conditioning.rays import log_probs, log_shares
from blythdsl_projections.convex.shapes import shape_of

CELLS = 200
SHARE = 0.9
TITLE = f"{SHARE:.0%} of the posterior of the truth"


def closing_in(experiment: Experiment) -> list[Layer]:
    """The smallest regions that hold most of the posterior, as the sample grows to its size."""
    layers = []
    for n in sorted({math.ceil(experiment.n / 4**power) for power in range(3)}):
        runs = runs_of(experiment.samples, n)
        if len(runs.first):
            label = f"n = {n:,}"
            layers += [
                Layer("contour", line[:, 0], line[:, 1], label)
                for line in _outlines(experiment, runs)
            ]
    return layers


def _outlines(experiment: Experiment, runs: Runs) -> list[Floats]:
    """A first grid finds the posterior, and a second covers only where it was found."""
    axes = [np.linspace(1e-6, 1 - 1e-6, CELLS)] * 2
    density = _density(experiment, runs, *axes)[1]
    if not density.any():
        return []
    for place in (0, 1):
        found = np.flatnonzero((density > 1e-4).any(axis=place))
        ends = axes[place][np.clip([found[0] - 2, found[-1] + 2], 0, CELLS - 1)]
        axes[place] = np.linspace(ends[0], ends[1], CELLS)
    probs, density = _density(experiment, runs, *axes)
    order = np.argsort(-density, axis=None)
    masses = np.cumsum((density * (1 - probs[..., 0])).ravel()[order])
    level = density.ravel()[order[np.searchsorted(masses, SHARE * masses[-1])]]
    x, y = (np.pad(probs[..., place], 1, "edge") for place in (0, 1))
    lines = contour_generator(x, y, np.pad(density, 1)).lines(level * (1 - 1e-9))
    return [np.asarray(line, float) for line in lines]


def _density(experiment: Experiment, runs: Runs, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """At first probabilities `a`, on the rays that give the second a share `b` of the rest."""
    u, w = np.tile(logit(a), (len(b), 1)), logit(b)
    probs = np.exp(log_probs(u, log_shares(w, 3)[:, None]))
    inside = np.any([shape_of(p).region.violation(probs) <= 0 for p in experiment.truths], axis=0)
    logs = np.where(inside, runs.along(w).chances(np.arange(len(w)), u)[0], -np.inf)
    logs[inside] += experiment.prior.log_density(probs[inside])
    return probs, np.exp(logs - logs.max(initial=-1e300))
