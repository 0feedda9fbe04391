"""The chance of a union, piece by piece, each by the best method that can reach it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import Unverified
from blythdsl.objects import Evidence
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Solution
from blythdsl_projections.sanov.closest import Bracket, lattice_rate, sample_rate
from blythdsl_projections.sanov.convolution import convolved
from blythdsl_projections.sanov.enumeration import enumerated
from blythdsl_projections.sanov.importance import sampled
from blythdsl_projections.sanov.lattice import Counts, Lattice
from blythdsl_projections.sanov.piece_chance import Part, Question

# Enumeration visits at most this many counts: the first limit before convolution is tried.
FEW_CELLS, MOST_CELLS = 3e6, 1e8


@dataclass(frozen=True, eq=False)
class Target:
    """A piece's samples, and the projection onto the piece."""

    lattice: Lattice
    projection: Solution

    @property
    def rate(self) -> float:
        """A bound below I throughout the piece."""
        found = self.projection
        return 0.0 if found.optimum == "local" else max(found.kl - found.gap, 0.0)


def parts_of(targets: Sequence[Target], probs: Floats, seed: int) -> list[Part]:
    """A sample in several pieces counts for the first."""
    groups, firsts = _alike(targets)
    merged = len(firsts) < len(probs)
    lattices = [t.lattice.on(firsts) if merged else t.lattice for t in targets]
    masses, rng = np.asarray(np.bincount(groups, probs), float), np.random.default_rng(seed)
    parts: list[Part] = []
    for index, target in enumerate(targets):
        known = float(np.logaddexp.reduce([part.log_chance for part in parts], initial=-np.inf))
        tilted = np.asarray(np.bincount(groups, target.projection.probs), float)
        question = Question(masses, tilted, target.rate, lattices[index], lattices[:index], known)
        part = _part(question, rng)
        if merged:
            within = probs / np.where(masses > 0, masses, 1)[groups]
            closest = None if part.closest is None else _shared(part.closest, groups, within)
            unseen = math.inf if part.unseen == math.inf and closest is None else target.rate
            part = replace(part, mean=part.mean[groups] * within, closest=closest, unseen=unseen)
        parts.append(part)
    return parts


def _alike(targets: Sequence[Target]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each outcome's group among those that no line tells apart, and one outcome of each group."""
    each = np.arange(len(targets[0].lattice.least))
    if not all(target.lattice.has_only_totals for target in targets):
        return each, each
    scores = [total.scores for target in targets for total in target.lattice.totals]
    columns = np.array([*scores, np.zeros(len(each))]).T
    _, firsts, groups = np.unique(columns, axis=0, return_index=True, return_inverse=True)
    return (groups.ravel(), firsts) if len(firsts) < len(each) else (each, each)


def _shared(counts: Counts, groups: NDArray[np.intp], within: Floats) -> Counts:
    """Each group's count, shared among its outcomes by the largest remainders."""
    exact = counts[groups] * within
    whole = np.floor(exact).astype(np.int64)
    order = np.lexsort((whole - exact, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    whole[order] += ranks < (counts - np.bincount(groups, whole))[groups[order]]
    return whole


def _part(question: Question, rng: np.random.Generator) -> Part:
    nothing = Part("enumeration", -math.inf, -math.inf, question.tilted, unseen=math.inf)
    if question.lattice.is_plainly_empty:
        return nothing
    if (log_bound := -question.n * question.rate) < question.known - 40:
        return replace(nothing, method="", log_error=log_bound, unseen=question.rate)
    part = (
        enumerated(question, FEW_CELLS) or convolved(question) or enumerated(question, MOST_CELLS)
    )
    if part:
        return part
    if part := sampled(question, rng):
        return replace(part, evidence=Evidence.SAMPLED)
    if question.lattice.views:
        raise Unverified(
            "there are too many samples to list, and the event is too rare to simulate: with a "
            "view that is not linear, no tilt is safe",
            hint="take a smaller `n`, or state the view through means, as in `E[x^2]`",
        )
    if (
        lattice_rate(question.lattice, question.probs, question.tilted, question.rate).low
        == math.inf
    ):
        return nothing
    raise Unverified(
        f"too few samples of size {question.n:,} lie in the set for its chance to be estimated",
        hint="widen an equality into a band with `within`",
    )


def least_rate(targets: Sequence[Target], parts: Sequence[Part], probs: Floats) -> Bracket:
    """The least I over the samples of the union."""
    seen = (sample_rate(part.closest, probs) for part in parts if part.closest is not None)
    high, low = min(seen, default=math.inf), math.inf
    for target, part in zip(targets, parts, strict=True):
        if (floor := max(part.unseen, target.rate)) < high and target.lattice.views:
            low = min(low, floor)
        elif floor < high:
            found = lattice_rate(target.lattice, probs, target.projection.probs, target.rate)
            high, low = min(high, found.high), min(low, max(found.low, floor))
    return Bracket(min(low, high), high)
