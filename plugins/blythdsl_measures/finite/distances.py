"""Entropy, and the bundled distances between two distributions."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra
from blythdsl.formula import Formula, add, apply, compare, log, where
from blythdsl.objects import NeedsNumbers
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function, is_symbolic
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats, as_formula, as_items, is_list
from blythdsl.sets import (
    EUCLIDEAN,
    RELATIVE_ENTROPY,
    TOTAL_VARIATION,
    Unknown,
    divergence_function,
    probabilities_of,
)
from blythdsl_measures.finite.densities import distance_of_measures

# As for a list of numbers, in `probabilities_of`.
_ROUNDED_SUM = 1e-9


def entropy(context: Context, /, v: Any) -> Any:
    """The entropy, in nats: minus the sum of v log v. For a density, the differential entropy."""
    if isinstance(v, Unknown):
        return v.entropy()
    if isinstance(v, Measure):
        return distance_of_measures(None, context, v)
    if is_symbolic(v):
        (probs,), valid = _in_unknowns(v)
        return where(valid, -add(*(each * log(each) for each in probs)), math.nan)
    numbers, error = probabilities_of("entropy", v)
    possible = numbers[numbers > 0]
    value = 0.0 - float((possible * np.log(possible)).sum())
    return Estimate(value, error * (1 + value), "sum over rows")


def _in_unknowns(*lists: Any) -> tuple[list[list[Formula]], Formula]:
    """Lists of probabilities as formulas, and the condition under which they are that."""
    if not all(map(is_list, lists)):
        raise NeedsNumbers
    items = [as_items(each, "a list") for each in lists]
    if len(set(map(len, items))) > 1 or any(is_list(x) for each in items for x in each):
        raise NeedsNumbers
    formulas = [[as_formula(x, "a probability") for x in each] for each in items]
    tests = [compare("ge", x, 0) for each in formulas for x in each]
    for each in formulas:
        excess = add(*each) - 1
        if all(x.op == "var" for x in each):
            tests.append(compare("le", abs(excess), _ROUNDED_SUM))
        elif not Algebra().is_zero(excess):
            # Numbers get the better message, if it is not 0.
            raise NeedsNumbers
    return formulas, apply("and", *tests)


def kl(context: Context, /, v: Any, p: Any) -> Any:
    """The relative entropy I(v, p): the sum of v log(v / p), in nats.

    It takes two tables on the same rows, lists or maps of probabilities, or two families. It is
    `inf` if v has mass where p has none.
    """
    if not is_symbolic((v, p)):
        return _KL.run(context, v, p)
    sides, valid = _in_unknowns(v, p)
    terms = (u * log(u) - u * log(w) for u, w in zip(*sides, strict=True))
    return where(valid, add(*terms), math.nan)


def tv(context: Context, /, v: Any, p: Any) -> Any:
    """The total variation distance: half the sum of the absolute differences.

    It takes what `kl` takes.
    """
    if not is_symbolic((v, p)):
        return _TV.run(context, v, p)
    (first, second), valid = _in_unknowns(v, p)
    gaps = [abs(u - w) for u, w in zip(first, second, strict=True)]
    return where(valid, gaps[0] if len(gaps) == 2 else add(*gaps) / 2, math.nan)


def _kl_error(v: Floats, p: Floats, relative: float) -> float:
    """A term's derivatives in log v and log p are v log(v / p) and p - v."""
    gaps = v - p
    size = np.abs(RELATIVE_ENTROPY.row_terms(v, p) + gaps).sum() + np.abs(gaps).sum()
    return relative * (float(size) + relative)


def _l2_error(v: Floats, p: Floats, relative: float) -> float:
    return relative * float(np.linalg.norm(v + p))


def _tv_error(v: Floats, p: Floats, relative: float) -> float:
    return relative


_KL = divergence_function(
    RELATIVE_ENTROPY, error=_kl_error, of_measures=partial(distance_of_measures, RELATIVE_ENTROPY)
)
_TV = divergence_function(
    TOTAL_VARIATION, error=_tv_error, of_measures=partial(distance_of_measures, TOTAL_VARIATION)
)
FUNCTIONS = (
    Function("kl", kl, symbolic=True, cancels=True),
    Function("entropy", entropy, symbolic=True, cancels=True),
    divergence_function(
        EUCLIDEAN,
        help="The Euclidean distance between the probabilities of two tables on the same rows.",
        error=_l2_error,
    ),
    Function("tv", tv, symbolic=True),
)
