"""Weighted least squares and logistic regression.

The coefficients solve sum of p x (y - fitted) = 0. So in the logarithm of a row's weight they move
by the inverse of the information, times that row's p x (y - fitted).
"""

from __future__ import annotations

import numpy as np

from blythdsl.errors import NoAnswer
from blythdsl.objects.functions import Bracket
from blythdsl.objects.numbers import Floats
from blythdsl.tables import Table
from blythdsl_estimates.models.likelihoods import Unbounded, maximum
from blythdsl_estimates.models.terms import Fitted, Terms, coefficient_map, leading


def linear(table: Table, bracket: Bracket) -> Fitted:
    (y,) = leading(table, bracket, ["outcome"], "y, x1, x2")
    terms, probs = Terms.of(table, bracket, 1), table.probs
    x = np.column_stack([np.ones(table.rows), terms.basis])
    information, mean = (x.T * probs) @ x, probs @ y
    slopes = np.linalg.solve(information, (probs * (y - mean)) @ x)
    residuals = y - mean - x @ slopes
    slopes[0] += mean
    size = float(np.sqrt(probs @ y**2))
    return _fitted(table, terms, x, slopes, information, residuals, size, "least squares")


def logistic(table: Table, bracket: Bracket) -> Fitted:
    (y,) = leading(table, bracket, ["event"], "y == 1, x1, x2")
    terms, probs, signs = Terms.of(table, bracket, 1), table.probs, 2 * y - 1
    if not 0 < np.count_nonzero(y) < np.count_nonzero(probs):
        raise NoAnswer(f"`{bracket.sources[0]}` is the same on all rows that have weight")
    x = np.column_stack([np.ones(table.rows), terms.basis])

    def misses(slopes: Floats) -> Floats:
        """The fitted chance of the other outcome."""
        return np.asarray(np.exp(-np.logaddexp(0, signs * (x @ slopes))))

    def at(slopes: Floats) -> tuple[float, Floats, Floats]:
        other, value = misses(slopes), -probs @ np.logaddexp(0, -signs * (x @ slopes))
        return float(value), (probs * signs * other) @ x, (x.T * (probs * other * (1 - other))) @ x

    try:
        slopes, information = maximum(at, x.shape[1])
    except Unbounded as failure:
        raise NoAnswer(
            f"`{bracket.sources[0]}` is separated by {terms.moved_by(failure.direction[1:])}: some "
            "rows are predicted perfectly, so a coefficient is infinite",
            hint="merge or drop the level or the term that does so",
        ) from None
    residuals, size = signs * misses(slopes), 1 / float(np.linalg.eigvalsh(information)[0])
    return _fitted(table, terms, x, slopes, information, residuals, size, "Newton's method")


def _fitted(
    table: Table,
    terms: Terms,
    x: Floats,
    slopes: Floats,
    information: Floats,
    residuals: Floats,
    size: float,
    method: str,
) -> Fitted:
    written = np.zeros((len(slopes), len(slopes)))
    written[0, 0], written[0, 1:], written[1:, 1:] = (
        1,
        -terms.means @ terms.as_written,
        terms.as_written,
    )
    responses, scales = written @ np.linalg.inv(information), size * np.linalg.norm(written, axis=1)
    value = coefficient_map(table, ["intercept", *terms.names], written @ slopes, scales, method)
    return Fitted(value, lambda k: table.probs * residuals * (x @ responses[k]))
