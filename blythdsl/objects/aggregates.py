"""Lists of numbers as arrays, with their sums and extremes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.formula.arrays import as_numbers
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import Wide
from blythdsl.objects.approximations import central, is_wide, wide_parts
from blythdsl.objects.estimates import Estimate
from blythdsl.objects.numbers import as_floats, plain


def as_estimate(number: Any) -> Estimate:
    """One number of any size."""
    return number if isinstance(number, Estimate) else Estimate.derived(*wide_parts(number), ())


def packed(numbers: Sequence[Any]) -> Any:
    """A list of numbers as one array, or as one `Estimate` if any of them is."""
    if numbers and all(isinstance(number, bool) for number in numbers):
        return np.array(numbers)
    estimates = [number for number in numbers if isinstance(number, Estimate)]
    if any(map(is_wide, numbers)):
        return Estimate.listed([as_estimate(number) for number in numbers])
    values = as_floats(tuple(numbers), "a list")
    if not estimates:
        return values
    errors = np.array([n.error if isinstance(n, Estimate) else 0.0 for n in numbers])
    return Estimate.derived(values, errors, estimates)


def summed(values: Any) -> Any:
    """The sum of an array or of an `Estimate` of one. That of whole numbers is exact."""
    if central(values).dtype == bool:
        return int(np.count_nonzero(values))
    numbers = as_numbers(central(values))
    sources = [values] if isinstance(values, Estimate) else []
    # Pairwise summation rounds each term once at each level.
    rounding = EPSILON * math.log2(len(numbers) + 1)
    with np.errstate(all="ignore"):
        total, error = float(numbers.sum()), rounding * float(np.abs(numbers).sum())
    if is_wide(values) or (not math.isfinite(error) and np.isfinite(numbers).all()):
        terms, errors = wide_parts(values)
        bound = errors + abs(terms) * Wide.of(rounding)
        return Estimate.derived(terms.sum(), bound.sum(), sources)
    if not sources and error < 0.5 and np.array_equal(numbers, np.floor(numbers)):
        return int(total)
    error += sum(float(np.broadcast_to(each.error, numbers.shape).sum()) for each in sources)
    return Estimate.derived(total, error if math.isfinite(total) else 0.0, sources)


def extreme(op: str, values: Any) -> Any:
    """The `min` or `max` of an array or of an `Estimate` of one."""
    if not isinstance(values, Estimate):
        floats = as_numbers(values)
        return plain(values[int(floats.argmin() if op == "min" else floats.argmax())])
    numbers, errors = values.wide
    numbers = -numbers if op == "min" else numbers
    best = _place_of_largest(numbers)
    # Another item may be the true extreme, if its error reaches past this one's.
    reach = numbers + errors
    beyond = reach[_place_of_largest(reach)] - reach[best]
    return values[best].widened(beyond) if beyond.mantissa > 0 else values[best]


def _place_of_largest(numbers: Wide) -> int:
    """NaN counts as the largest, and the first of equals is taken."""
    sign = np.sign(numbers.mantissa)
    size = sign * np.where(np.isinf(numbers.mantissa), np.inf, numbers.exponent)
    return int(np.lexsort((-numbers.mantissa, -size, -sign, ~np.isnan(sign)))[0])
