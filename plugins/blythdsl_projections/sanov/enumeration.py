"""The chance of a piece as a sum over its samples, leaving out those that provably do not count."""

from __future__ import annotations

import math

import numpy as np

from blythdsl.objects.numbers import EPSILON
from blythdsl_projections.sanov.lattice import Counts
from blythdsl_projections.sanov.multinomial import (
    count_samples,
    deviance,
    remainder,
    samples_between,
    window,
)
from blythdsl_projections.sanov.piece_chance import Part, Question

DEPTH = 45.0
NEGLIGIBLE = math.log(1e-14)


def enumerated(question: Question, cells: float) -> Part | None:
    """None if that needs more than this many counts in all."""
    n, lattice, size = question.n, question.lattice, len(question.probs)
    # A piece that is not convex may have weight far from its projection.
    centre, depth = (question.probs, math.inf) if lattice.views else (question.tilted, DEPTH)
    while True:
        least, most = window(centre, n, min(depth, 1e300))
        is_whole = not least.any() and bool((most[centre > 0] == n).all())
        least, most = np.maximum(least, lattice.least), np.minimum(most, lattice.most)
        count = count_samples(least, most, n, cells)
        if count * size * max(1, size / 20) > cells:
            return None
        log_omitted = -math.inf if is_whole else math.log(2 * size) - depth - n * question.rate
        unseen = math.inf if is_whole else question.rate + depth / n
        part = _summed(question, least, most, log_omitted, unseen) if count else None
        found = max(question.known, part.log_chance if part else -math.inf)
        if is_whole or log_omitted <= found + NEGLIGIBLE:
            return part or Part("enumeration", -math.inf, log_omitted, centre, unseen=unseen)
        depth += min(log_omitted - found - NEGLIGIBLE + 1, 8 * depth)


def _summed(
    question: Question, least: Counts, most: Counts, log_omitted: float, unseen: float
) -> Part:
    n = question.n
    # One table holds each outcome's terms, for every count in its window.
    widths = most - least + 1
    shift = np.cumsum(widths) - widths - least
    ks = np.arange(widths.sum()) - np.repeat(shift, widths)
    deviances, remainders = deviance(ks, np.repeat(n * question.probs, widths)), remainder(ks)
    log_chance, mean = -math.inf, np.zeros(len(least))
    closest, lowest = None, math.inf
    for counts in samples_between(least, most, n):
        counts = counts[question.counted(counts)]
        if not len(counts):
            continue
        places = counts + shift
        costs = deviances[places].sum(axis=1)
        if costs.min() < lowest:
            closest, lowest = counts[costs.argmin()], costs.min()
        logs = remainder(n) - costs - remainders[places].sum(axis=1)
        weights = np.exp(logs - logs.max())
        total = float(np.logaddexp(log_chance, logs.max() + np.log(weights.sum())))
        mean = mean * math.exp(log_chance - total) + weights @ counts * (
            math.exp(logs.max() - total) / n
        )
        log_chance = total
    # Rounding the probabilities moves a term by its counts' distances from their means.
    drift = float(np.abs(mean - question.probs).sum()) * n + math.sqrt(n * len(least))
    rounding = (
        8 * EPSILON * (8 + len(least) + drift + (abs(log_chance) if closest is not None else 0))
    )
    log_error = float(np.logaddexp(log_omitted, log_chance + math.log(rounding)))
    return Part("enumeration", log_chance, log_error, mean, closest=closest, unseen=unseen)
