"""Carrying the rounding of observations into what is computed from them.

A backend gets doubles. Where readings differ only in their last digits, as 25.4001 and 25.4003 do,
their spread feels that rounding. So the problem is solved again with each reading moved towards
the decimal that was written, by a multiple of the distance, which gives the first-order effect.
Moving them all one way gives that of a rounded constant from which they are measured.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import numpy as np

from blythdsl.decisions import BayesActions
from blythdsl.errors import NoAnswer
from blythdsl.numerics import Wide
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.problems import PosteriorLosses

# Readings that agree to this share lose more digits than any method's own error allows for.
_CLUSTERED = 1e-2
# Enough that the move itself is rounded by a thousandth at most.
_MAGNIFIED = 1024


def solved_at_data(context: Context, problem: BayesActions | PosteriorLosses) -> Estimate:
    found = context.solve(problem).answer
    data = np.array(list(problem.at.values()))
    if len(data) < 2 or object in (data.dtype, found.value.dtype):
        return found
    clustered = np.ptp(data, axis=0) < _CLUSTERED * abs(data).max(axis=0)
    lost = np.zeros(data.shape)
    lost[:, clustered] = np.vectorize(_lost, otypes=[float])(data[:, clustered])
    if not lost.any():
        return found
    changes = np.zeros(found.value.shape)
    for move in (lost, np.spacing(data) / 2 * (lost != 0)):
        at = Points(zip(problem.at, data + _MAGNIFIED * move, strict=True))
        # Readings at atoms cannot move, and are not rounded in effect.
        with suppress(NoAnswer):
            changes += abs(context.solve(replace(problem, at=at)).answer.value - found.value)
    return found.widened(Wide.of(2 * np.nan_to_num(changes) / _MAGNIFIED))


def _lost(reading: float) -> float:
    return float(Decimal(str(reading)) - Decimal(reading))
