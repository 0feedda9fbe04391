"""Entropy, and the bundled distances between two distributions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import (
    EUCLIDEAN,
    RELATIVE_ENTROPY,
    TOTAL_VARIATION,
    Unknown,
    divergence_function,
    probabilities_of,
)
from blythdsl_measures.finite.densities import distance_of_measures


def entropy(context: Context, /, v: Any) -> Any:
    """The entropy, in nats: minus the sum of v log v. For a density, the differential entropy."""
    if isinstance(v, Unknown):
        return v.entropy()
    if isinstance(v, Measure):
        return distance_of_measures(None, context, v)
    probs, error = probabilities_of("entropy", v)
    possible = probs[probs > 0]
    value = 0.0 - float((possible * np.log(possible)).sum())
    return Estimate(value, error * (1 + value), "sum over rows")


def _kl_error(v: Floats, p: Floats, relative: float) -> float:
    """A term's derivatives in log v and log p are v log(v / p) and p - v."""
    gaps = v - p
    size = np.abs(RELATIVE_ENTROPY.row_terms(v, p) + gaps).sum() + np.abs(gaps).sum()
    return relative * (float(size) + relative)


def _l2_error(v: Floats, p: Floats, relative: float) -> float:
    return relative * float(np.linalg.norm(v + p))


def _tv_error(v: Floats, p: Floats, relative: float) -> float:
    return relative


FUNCTIONS = (
    divergence_function(
        RELATIVE_ENTROPY,
        help="""The relative entropy I(v, p): the sum of v log(v / p), in nats.

        It takes two tables on the same rows, lists or maps of probabilities, or two families. It is
        `inf` if v has mass where p has none.
        """,
        error=_kl_error,
        of_measures=partial(distance_of_measures, RELATIVE_ENTROPY),
        symbolic=True,
    ),
    Function("entropy", entropy),
    divergence_function(
        EUCLIDEAN,
        help="The Euclidean distance between the probabilities of two tables on the same rows.",
        error=_l2_error,
    ),
    divergence_function(
        TOTAL_VARIATION,
        help="""The total variation distance: half the sum of the absolute differences.

        It takes what `kl` takes.
        """,
        error=_tv_error,
        of_measures=partial(distance_of_measures, TOTAL_VARIATION),
    ),
)
