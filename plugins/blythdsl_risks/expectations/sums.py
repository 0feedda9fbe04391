"""Expectations over several finite observations, by exact sums, for many parameter values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.formula import Formula, as_numbers, evaluate_formula, evaluate_with_ties, exp, walk
from blythdsl.integration import log_of_positive
from blythdsl.numerics import Wide
from blythdsl.objects import Points
from blythdsl.objects.domains import Finite, Integers
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.factors import Factor

MOST_OUTCOMES = 4_200_000
_CELLS_AT_ONCE = 1_000_000
_MOST_TABLES = 12
# The terms of a log-density are at most a few thousand, or its stable form is used.
_ROUNDING = 2e-15
# Below this size, terms that underflow could matter.
SMALL = 1e-280


def outcomes_of(factor: Factor) -> Floats | None:
    """The values of a factor that has finitely many, whatever the parameters."""
    if len(factor.components) > 1 or len(factor.coordinates) > 1:
        return None
    if any(
        node.op == "opaque" and node.value.states_errors
        for node in walk(factor.components[0].density)
    ):
        # The integrator carries the errors of computed chances; an exact sum would drop them.
        return None
    ((_, domain),) = factor.components[0].domains
    if isinstance(domain, Integers) and domain.low.is_constant and domain.high.is_constant:
        low, high = domain.bounds()
        return np.arange(low, high + 1) if high - low < MOST_OUTCOMES else None
    if isinstance(domain, Finite) and all(point.is_constant for point in domain.points):
        values = [point.value for point in domain.points]
        return np.array(values, object if any(isinstance(v, str) for v in values) else float)
    return None


def can_sum(factors: Sequence[Factor]) -> bool:
    cells = 1
    for factor in factors:
        outcomes = outcomes_of(factor)
        cells *= MOST_OUTCOMES + 1 if outcomes is None else len(outcomes)
        if cells > MOST_OUTCOMES:
            return False
    return True


def chances_of(factor: Factor, outcomes: Floats, at: Points) -> Floats:
    """The probabilities of the outcomes: one row for each parameter value."""
    return _at_outcomes(_density(factor), factor, outcomes, at)


def _density(factor: Factor) -> Formula:
    stable = factor.law.stable_log_density(*factor.coordinates) if factor.law else None
    return factor.components[0].density if stable is None else exp(stable)


def _at_outcomes(density: Formula, factor: Factor, outcomes: Floats, at: Points) -> Floats:
    (x,) = factor.coordinates
    values = {name: column[:, None] for name, column in at.items()} | {x.value: outcomes}
    return np.broadcast_to(evaluate_formula(density, values), (at.count, outcomes.shape[-1]))


class ExactSum:
    """Where the integrand is a short sum of f(outcomes) g(parameters), each f is tabled once."""

    def __init__(self, factors: Sequence[Factor], integrand: Formula) -> None:
        self._factors = factors
        self._integrand = integrand
        self._outcomes: list[Any] = [outcomes_of(factor) for factor in factors]
        self._shape = tuple(map(len, self._outcomes))
        names = [factor.coordinates[0].value for factor in factors]
        self._grid = dict(zip(names, np.ix_(*self._outcomes), strict=True))
        self._tables = self._tabled()

    def _tabled(self) -> list[tuple[Formula, Floats]]:
        parameters = self._integrand.variables - self._grid.keys()
        try:
            terms = Algebra(over=parameters).terms(self._integrand, parameters)
        except TooLarge:
            return []
        if len(terms) > _MOST_TABLES or any(g.variables - parameters for g in terms):
            return []
        tables = [(g, as_numbers(evaluate_with_ties(f, self._grid))) for g, f in terms.items()]
        if not all(np.isfinite(table).all() for _, table in tables):
            return []
        return [(g, np.broadcast_to(table, self._shape).copy()) for g, table in tables]

    def estimate(self, at: Points) -> Estimate:
        count = at.count
        value, size = np.full(count, np.nan), np.zeros(count)
        cells = math.prod(self._shape)
        routes = [(self._by_tables, max(cells // self._shape[0], *self._shape))] * bool(
            self._tables
        )
        with np.errstate(all="ignore"):
            for route, width in [*routes, (self._directly, cells)]:
                # Tables may lose digits, or meet a pole that the formula as written does not.
                rows = np.flatnonzero(~(np.isfinite(value) & (size <= 1e5 * abs(value))))
                step = max(1, _CELLS_AT_ONCE // width)
                for part in (rows[i : i + step] for i in range(0, len(rows), step)):
                    value[part], size[part] = route(at.rows(part))
            scales = np.zeros(count)
            small = np.flatnonzero((size < SMALL) & ~self._has_no_loss(at))
            for part in np.array_split(small, 1 + len(small) * cells // _CELLS_AT_ONCE):
                if len(part):
                    value[part], size[part], scales[part] = self._in_logs(at.rows(part))
        spread = sum(n * math.log(n + 1) for n in np.minimum(self._shape, 500)) / 4 + abs(scales)
        error = np.where(np.isfinite(value), _ROUNDING * (1 + spread) * size, 0.0)
        reason = "" if np.isfinite(value).all() else "the loss is not finite at a possible outcome"
        if not scales.any():
            return Estimate(value, error, "exact sums", reason)
        unit = Wide.exp(scales)
        return Estimate.from_wide(
            Wide.of(value) * unit, Wide.of(error) * unit, "exact sums", reason
        )

    def _has_no_loss(self, at: Points) -> Any:
        """Where the loss is 0 at every outcome, as that of a test is under half the parameters."""
        zeros = (evaluate_with_ties(g, at) == 0 for g, _ in self._tables)
        return reduce(np.logical_and, zeros, np.bool_(bool(self._tables)))

    def _chances(self, at: Points) -> list[Floats]:
        pairs = zip(self._factors, self._outcomes, strict=True)
        return [chances_of(factor, outcomes, at) for factor, outcomes in pairs]

    def _by_tables(self, at: Points) -> tuple[Any, Any]:
        first, *others = self._chances(at)

        def mean(table: Floats) -> Any:
            rest = first @ table.reshape(len(table), -1)
            for chances in others:
                rest = np.einsum("ij,ijk->ik", chances, rest.reshape(*chances.shape, -1))
            return rest[:, 0]

        value = size = 0.0
        for g, table in self._tables:
            scale = evaluate_with_ties(g, at)
            average = mean(table)
            value = value + scale * average
            size = size + abs(scale) * (average if table.min() >= 0 else mean(abs(table)))
        return value, size

    def _losses(self, at: Points) -> Any:
        columns = {name: column.reshape(-1, *[1] * len(self._shape)) for name, column in at.items()}
        return evaluate_with_ties(self._integrand, columns | self._grid)

    def _on_the_grid(self, rows: Sequence[Floats]) -> Iterator[Floats]:
        for axis, each in enumerate(rows):
            yield np.expand_dims(each, [1 + a for a in range(len(rows)) if a != axis])

    def _directly(self, at: Points) -> tuple[Any, Any]:
        weights = reduce(np.multiply, self._on_the_grid(self._chances(at)))
        terms = np.where(weights == 0, 0.0, weights * self._losses(at)).reshape(at.count, -1)
        return terms.sum(1), abs(terms).sum(1)

    def _in_logs(self, at: Points) -> tuple[Any, Any, Any]:
        """The sum and its size in units of the largest term, and that term's logarithm."""
        pairs = zip(self._factors, self._outcomes, strict=True)
        rows = [
            _at_outcomes(log_of_positive(_density(f)), f, outcomes, at) for f, outcomes in pairs
        ]
        chances, losses = reduce(np.add, self._on_the_grid(rows)), as_numbers(self._losses(at))
        logs = np.where(chances == -np.inf, chances, chances + np.log(abs(losses)))
        top = logs.max(axis=tuple(range(1, logs.ndim)), keepdims=True)
        top = np.where(np.isfinite(top), top, 0.0)
        terms = np.where(logs == -np.inf, 0.0, np.sign(losses) * np.exp(logs - top))
        terms = terms.reshape(at.count, -1)
        return terms.sum(1), abs(terms).sum(1), top.ravel()
