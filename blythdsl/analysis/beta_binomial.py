"""The tail of a binomial count whose chance has a beta law, as one function of the shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis.bounds import ANYTHING, Bounds, select
from blythdsl.analysis.rising import LogRising
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.numerics.arrays import EPSILON

MOST_TRIALS = 2000
"""A value takes a step for each count in the tail."""
# So many ratios of neighbouring terms are multiplied before their scale is taken out.
_RUN = 8


@dataclass(frozen=True)
class LogBetaBinomialTail(Opaque):
    """The log of the chance of at most `count` successes, which falls with a and rises with b."""

    trials: int
    count: int
    name: str = "log_beta_binomial_tail"
    is_cheap = True

    def _with_sizes(self, a: Any, b: Any) -> tuple[Any, Any]:
        """The values, and the sizes of the terms that were rounded on the way."""
        n, (a, b) = self.trials, np.broadcast_arrays(np.asarray(a, float), np.asarray(b, float))
        rising = LogRising(((n, 1),))
        with np.errstate(all="ignore"):
            above, below = (np.log(z) + (rising(z) if n > 1 else 0) for z in (b, a + b))
            top = above - below
            term, total = np.ones(a.shape), np.ones(a.shape)
            for j in range(self.count):
                term *= (a + j) / (b + (n - j - 1)) * ((n - j) / (j + 1))
                total += term
                if j % _RUN == 0 or total.max(initial=0) > 1e100:
                    top, term, total = top + np.log(total), term / total, np.ones(a.shape)
            logs = np.minimum(top + np.log(total), 0)
        return logs, abs(above) + abs(below) + self.count * (1 + abs(above - below) / _RUN)

    def __call__(self, a: Any, b: Any) -> Any:
        return self._with_sizes(a, b)[0]

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        """Each term is a ratio of products of as many factors as there are trials."""
        a, b = args
        moved = self.trials * (errors[0] / a + errors[1] / b)
        return 8 * EPSILON * self._with_sizes(a, b)[1] + np.nan_to_num(moved)

    def enclose(self, a: Bounds, b: Bounds) -> Bounds:
        (low, below), (high, above) = (
            self._with_sizes(a.high, b.low),
            self._with_sizes(a.low, b.high),
        )
        low = np.where(np.isfinite(low), low - 16 * EPSILON * below, -np.inf)
        high = np.where(np.isfinite(high), np.minimum(high + 16 * EPSILON * above, 0), 0)
        found = Bounds(low, high, np.minimum(a.regularity, b.regularity))
        return select((a.low >= 0) & (b.low >= 0), found, ANYTHING)
