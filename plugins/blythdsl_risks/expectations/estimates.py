"""What the methods share in running integrals, and in making an answer of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects import Evidence
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals, Integration, Status
from blythdsl.objects.numbers import EPSILON, Estimate, Floats

# Each nested coordinate multiplies the work by some hundreds: a fourth would take hours.
MOST_NESTED = 3
# Of a risk that is a single integral.
TOLERANCE = 1e-11
# Six digits are the least that is shown as an answer.
LOOSEST = 1e-6
# A number with a smaller error is 0 for every purpose, and needs no digits of its own.
_NEXT_TO_NOTHING = 1e-15
_SHARP = 1e-9
# Beside a sum of this size, no term that underflows can matter.
_LEAST_ORDINARY = 1e-200
_MANY_TERMS = 16


def for_integrals(context: Context) -> Context | None:
    """The context for integrals that are built later, if a plugin's backend wants to be asked.

    Otherwise it is not kept, so that a rule that holds such integrals can be pickled.
    """
    return context if any(each.nested for each in context.backends(Integration)) else None


def distinct_rows(columns: Sequence[Any], count: int) -> tuple[Any, Any]:
    """The first row of each kind, and for each row its kind."""
    if not columns:
        return np.zeros(1, int), np.zeros(count, int)
    if any(column.dtype == object for column in columns):
        return np.arange(count), np.arange(count)
    _, rows, back = np.unique(np.stack(columns, 1), axis=0, return_index=True, return_inverse=True)
    return rows, back.ravel()


def sum_of(parts: Sequence[Estimate]) -> Estimate:
    """Refused if infinite terms of both signs meet: the whole may be finite all the same."""
    if len(parts) > _MANY_TERMS and len({np.shape(part.value) for part in parts}) == 1:
        total = sum_of_rows(Estimate.listed(parts))
        if _is_ordinary(total).all():
            return total
    total = reduce(operator.add, parts)
    if (np.isnan(total.value) & ~reduce(np.logical_or, (np.isnan(p.value) for p in parts))).any():
        raise Unverified("the terms of an expectation are infinite, with both signs")
    return total


def sum_of_rows(terms: Estimate) -> Estimate:
    """In plain floats, with the rounding of each partial sum."""
    with np.errstate(all="ignore"):
        sums = np.cumsum(terms.value, axis=0)
        error = (terms.error + EPSILON * abs(sums)).sum(axis=0)
    return Estimate.derived(sums[-1], error, [terms])


def _is_ordinary(found: Estimate) -> Any:
    return (np.abs(found.value) > _LEAST_ORDINARY) & np.isfinite(found.value)


def after(steps: Sequence[str], found: Estimate) -> Estimate:
    """With the reductions that came first named in its method. Arithmetic alone is no method."""
    names = dict.fromkeys([*steps, *found.method.split("; ")])
    method = "; ".join(name for name in names if name not in ("", "floating point"))
    return replace(found, method=method or "closed form")


def is_loose(found: Estimate) -> Any:
    """Where a number has fewer than six good digits, and is not next to nothing."""
    return ~(found.error <= LOOSEST * abs(found.value) + _NEXT_TO_NOTHING) & ~np.isnan(found.value)


def is_sharp(found: Estimate) -> bool:
    """Whether a short cut has given ordinary numbers with nine digits, and so may stand."""
    return bool((_is_ordinary(found) & (found.error <= _SHARP * abs(found.value))).all())


def accurate(found: Estimate, what: str) -> Estimate:
    if is_loose(found).any():
        raise Unverified(f"{what} could not be verified to six digits")
    return found


def accurate_integrals(
    found: Integrals, subject: Callable[[int], str], negligible: Any, floor: Any = 0.0
) -> Estimate:
    """The first factor's integrals, if each has six digits beside that of its absolute value.

    An error may also be `negligible`, or below a `floor` on the integrals' own scale.
    `subject` names an item in the refusal.
    """
    for item in np.flatnonzero(found.status[0] == Status.UNKNOWN)[:1]:
        raise Unverified(f"{subject(item)} could not be verified: {found.reasons[0, item]}")
    estimate = found.estimate()
    loose = (found.errors[0] > LOOSEST * found.sizes[0] + floor) & (estimate.error > negligible)
    for item in np.flatnonzero(loose)[:1]:
        about = f"{subject(item)} is about {estimate.value[item]:.3g}"
        raise Unverified(f"{about}, but could not be verified to six digits")
    return estimate


def mean_where_known(found: Integrals, factor: int) -> tuple[Floats, Floats]:
    """A factor's integrals over the first's, and their errors; NaN unless both are finite."""
    rows = [0, factor]
    (mass, total), (mass_error, error) = found.values[rows], found.errors[rows]
    with np.errstate(all="ignore"):
        mean = np.where(found.status[rows].any(axis=0), np.nan, total / mass)
        return mean, np.nan_to_num((error + abs(mean) * mass_error) / mass)


def log_estimate(found: Integrals) -> Estimate:
    """The logarithm of the first integral, which may be far outside the range of floats."""
    value, error = found.verified(0).values[0], found.errors[0]
    with np.errstate(all="ignore"):
        logs = np.log(value) + np.where(value > 0, found.log_scale, 0.0)
        errors = np.where(np.isfinite(logs), error / value + 4 * EPSILON * abs(logs), 0.0)
    evidence = Evidence.SEARCHED if found.measured[0].any() else Evidence.COMPUTED
    return Estimate(logs, errors, found.method, next(filter(None, found.reasons[0]), ""), evidence)
