"""The chance of a piece by importance sampling from its projection.

Only the draws that land within a few counts of each binding constraint carry weight, and they are
a share of about 1 / sqrt(n) for each. So most draws are steered there, through a normal
approximation whose exact probabilities enter the weights. A count at a kink of a ball in total
variation is far from normal, and is drawn first, from a table of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln, ndtr, softmax

from blythdsl.objects.numbers import Floats
from blythdsl_projections.sanov.lattice import Counts
from blythdsl_projections.sanov.multinomial import deviance, log_multinomial
from blythdsl_projections.sanov.normal_approximation import Edges, Kinks, edges_of
from blythdsl_projections.sanov.piece_chance import COVERAGE, Part, Question
from blythdsl_projections.triangular import solve_lower

METHOD = "importance sampling"
TARGET = 0.0025
BUDGET = 4e7
BATCH = 400_000
FEWEST_EFFECTIVE = 100
# Outcomes are steered if they expect this many draws; at most so many are.
LARGE, MOST_STEERED = 12, 60
# The share of plain draws and of each aim; then each aim's factors on the edges' means and spreads.
SHARES = (0.15, 0.55, 0.3)
AIMS = ((1.0, 0.9), (1.2, 2.0))
# The share of a kink's table that ignores the kink, which bounds the weights.
UNAIMED = 0.02


@dataclass(frozen=True)
class _Aim:
    """A normal law for all steered counts but the last, given the other counts."""

    gain: Floats
    target: Floats
    root: Floats


@dataclass(frozen=True)
class _Table:
    """The chances of one outcome's counts, from `first` on."""

    first: int
    chances: Floats

    @classmethod
    def of(cls, outcome: int, mean: float, kinks: list[Kinks]) -> _Table:
        reach = 12 * math.sqrt(mean) + 40
        counts = np.arange(max(int(mean - reach), 0), int(mean + reach))
        plain = counts * math.log(mean) - gammaln(counts + 1)
        aimed = plain + sum(each.log_weights(outcome, counts) for each in kinks)
        return cls(int(counts[0]), UNAIMED * softmax(plain) + (1 - UNAIMED) * softmax(aimed))


class _Proposal:
    def __init__(self, question: Question, rng: np.random.Generator) -> None:
        self.question, self.rng = question, rng
        self.n, self.tilted = question.n, question.tilted / question.tilted.sum()
        live = self.tilted > 0
        self.logs = np.zeros(len(live))
        self.logs[live] = np.log(question.probs[live]) - np.log(self.tilted[live])
        lattices = (question.lattice, *question.earlier)
        self.is_sparse = 2 * self.n < len(live) and all(each.has_only_totals for each in lattices)
        self.cost = 2 * self.n if self.is_sparse else len(live)
        self.aims: list[_Aim] = []
        self.tables: dict[int, _Table] = {}
        self.loose = live

    def steer(self) -> bool:
        """Aim at the binding constraints, if there are any and enough large counts."""
        expected = self.n * self.tilted
        if self.is_sparse or np.count_nonzero(expected >= LARGE) < 2 or self.question.lattice.views:
            return False
        edges = edges_of(self.question, self.logs)
        self.rows, self.kinks = edges.rows, edges.kinks
        for outcome in sorted({int(i) for each in self.kinks for i in each.outcomes}):
            self.tables[outcome] = _Table.of(outcome, expected[outcome], self.kinks)
            self.loose[outcome] = False
        largest = np.argsort(expected * self.loose)[-MOST_STEERED:]
        self.large = largest[(expected * self.loose)[largest] >= LARGE]
        if len(self.rows) and len(self.large) > 1:
            self.aims = [self._aim(edges, *factors) for factors in AIMS]
        return bool(self.aims or self.tables) and bool(self.loose.any())

    def _aim(self, edges: Edges, distance: float, width: float) -> _Aim:
        precisions = 1 / (self.n * self.tilted[self.large]) + edges.stiffness[self.large]
        covariance = np.linalg.inv(np.diag(precisions[:-1]) + precisions[-1])
        rows = self.rows[:, self.large[:-1]] - self.rows[:, self.large[-1:]]
        noise = np.diag(np.square(width * edges.spreads))
        gain = np.linalg.solve(rows @ covariance @ rows.T + noise, rows @ covariance).T
        root = np.linalg.cholesky(covariance - gain @ rows @ covariance + 1e-4 * np.eye(len(gain)))
        root[np.diag_indices_from(root)] = np.maximum(root.diagonal(), 0.3)
        return _Aim(gain, distance * edges.means, np.asarray(root, float))

    def draw(self, size: int) -> tuple[Any, Floats]:
        """The draws that count, and the logs of their weights."""
        counts = self._plain(size)
        if self.aims:
            component = self.rng.choice(len(SHARES), size, p=SHARES)
            for index, aim in enumerate(self.aims, 1):
                counts[component == index] = self._steered(counts[component == index], aim)
        if self.aims or self.tables:
            counts = counts[(counts >= 0).all(axis=1) & (counts.sum(axis=1) == self.n)]
        counts = counts[np.flatnonzero(self.question.counted(counts))]
        logs = counts @ self.logs
        if self.tables:
            logs -= self._log_table_preference(counts)
        return counts, logs - self._log_preference(counts) if self.aims else logs

    def _plain(self, size: int) -> Any:
        if not self.is_sparse:
            counts = np.zeros((size, len(self.tilted)), np.int64)
            for outcome, table in self.tables.items():
                places = self.rng.choice(len(table.chances), size, p=table.chances)
                counts[:, outcome] = table.first + places
            left, shares = np.maximum(self.n - counts.sum(axis=1), 0), self.tilted[self.loose]
            counts[:, self.loose] = self.rng.multinomial(left, shares / shares.sum())
            return counts
        rows = self.rng.choice(len(self.tilted), size * self.n, p=self.tilted)
        parts = np.ones(len(rows), np.int64), rows, np.arange(size + 1) * self.n
        return csr_array(parts, shape=(size, len(self.tilted)))

    def _means(self, counts: Counts, aim: _Aim) -> Floats:
        expected = counts.astype(float)
        shares = self.tilted[self.large] / self.tilted[self.large].sum()
        expected[:, self.large] = counts[:, self.large].sum(axis=1, keepdims=True) * shares
        lack = aim.target - expected @ self.rows.T - sum(each.used(counts) for each in self.kinks)
        return expected[:, self.large[:-1]] + lack @ aim.gain.T  # type: ignore[no-any-return]

    def _steered(self, counts: Counts, aim: _Aim) -> Counts:
        """Round one count at a time, so that later ones make up for the rounding."""
        means, left = self._means(counts, aim).T, counts[:, self.large].sum(axis=1)
        scores = self.rng.standard_normal(means.shape)
        for place, outcome in enumerate(self.large[:-1]):
            mean, width = (
                means[place] + aim.root[place, :place] @ scores[:place],
                aim.root[place, place],
            )
            counts[:, outcome] = np.rint(mean + width * scores[place])
            scores[place] = (counts[:, outcome] - mean) / width
        counts[:, self.large[-1]] = left - counts[:, self.large[:-1]].sum(axis=1)
        return counts

    def _log_table_preference(self, counts: Counts) -> Floats:
        """The log of the tables' probability over the plain one."""
        outcomes = list(self.tables)
        merged = np.column_stack([counts[:, outcomes], counts[:, self.loose].sum(axis=1)])
        shares = np.append(self.tilted[outcomes], self.tilted[self.loose].sum())
        logs = -log_multinomial(merged, merged.sum(axis=1), shares)
        for outcome, table in self.tables.items():
            logs += np.log(table.chances[counts[:, outcome] - table.first])
        return logs

    def _log_preference(self, counts: Counts) -> Floats:
        """The log of the mixture's probability over the plain one."""
        large, shares = counts[:, self.large], self.tilted[self.large]
        plain = log_multinomial(large, large.sum(axis=1), shares / shares.sum())
        total = np.full(len(counts), math.log(SHARES[0]))
        for share, aim in zip(SHARES[1:], self.aims, strict=True):
            gaps = (large[:, :-1] - self._means(counts, aim)).T
            scores, half = (
                np.abs(solve_lower(aim.root, gaps)).T,
                0.5 / aim.root.diagonal(),
            )
            with np.errstate(divide="ignore"):
                logs = np.log(ndtr(half - scores) - ndtr(-half - scores)).sum(axis=1)
            total = np.logaddexp(total, math.log(share) + logs - plain)
        return total


class _Tally:
    """Sums of weights, in units of the bound exp(-n rate) that none exceeds by much."""

    def __init__(self, question: Question) -> None:
        self.question, self.draws = question, 0
        self.total = self.squares = 0.0
        self.sums = np.zeros((3, len(question.probs)))
        self.closest: Counts | None = None

    def add(self, proposal: _Proposal, size: int) -> None:
        counts, logs = proposal.draw(size)
        self.draws += size
        if not len(logs):
            return
        weights = np.exp(logs + self.question.n * self.question.rate)
        self.total, self.squares = self.total + weights.sum(), self.squares + weights @ weights
        shares = counts / self.question.n
        self.sums += [weights @ shares, weights**2 @ shares, weights**2 @ (shares * shares)]
        some = counts[np.argsort(-logs)[: max(1, 20_000 // counts.shape[1])]]
        rivals = [*(some.toarray() if proposal.is_sparse else some)]
        rivals += [] if self.closest is None else [self.closest]
        costs = deviance(rivals, self.question.n * self.question.probs).sum(axis=1)
        self.closest = rivals[int(costs.argmin())]

    @property
    def effective(self) -> float:
        return self.total**2 / self.squares if self.squares else 0.0

    @property
    def log_unit(self) -> float:
        return -self.question.n * self.question.rate - math.log(self.draws)

    @property
    def deviation(self) -> float:
        """The standard error of `total`. A few draws of an unseen kind are allowed for."""
        variance = self.squares - self.total**2 / self.draws
        return math.sqrt(max(variance, 0) + (self.squares / self.total if self.total else 1) ** 2)

    def is_within(self, fraction: float, effective: float) -> bool:
        if self.effective >= effective and self.deviation <= fraction * self.total:
            return True
        return math.log(self.deviation / fraction) + self.log_unit <= self.question.known

    def part(self) -> Part:
        log_deviation = math.log(self.deviation) + self.log_unit
        log_error = log_deviation + math.log(COVERAGE)
        if not self.total:
            return Part(METHOD, -math.inf, log_error, self.question.tilted, 0.0, log_deviation)
        mean = self.sums[0] / self.total
        spread = np.sqrt(np.abs(self.sums[2] - 2 * mean * self.sums[1] + mean**2 * self.squares))
        relative = (spread[mean > 0] / self.total / mean[mean > 0]).max()
        log_chance = math.log(self.total) + self.log_unit
        return Part(
            METHOD, log_chance, log_error, mean, COVERAGE * relative, log_deviation, self.closest
        )


def sampled(question: Question, rng: np.random.Generator) -> Part | None:
    """None if too few draws land in the piece."""
    if question.lattice.views:
        # A piece that is not convex may have weight on any side, so nothing is tilted.
        question = replace(question, tilted=question.probs, rate=0.0)
    plain, steered = _Proposal(question, rng), _Proposal(question, rng)
    size = max(BATCH // plain.cost, 20)
    trials: list[tuple[float, int, _Proposal]] = []
    for proposal in (plain, steered) if steered.steer() else (plain,):
        pilot = _Tally(question)
        pilot.add(proposal, size)
        trials.append((pilot.effective / (3 if proposal.aims else 1), len(trials), proposal))
    proposal, tally = max(trials)[2], _Tally(question)
    while tally.draws * proposal.cost < BUDGET:
        tally.add(proposal, size)
        if tally.is_within(TARGET, 10 * FEWEST_EFFECTIVE):
            break
    return tally.part() if tally.is_within(0.1, FEWEST_EFFECTIVE) else None
