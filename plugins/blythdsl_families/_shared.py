"""Pieces that several families share."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from blythdsl.formula import ZERO, Formula, add, apply
from blythdsl.objects.domains import integers, interval
from blythdsl.objects.families import Law, Reduction, Statistic

COUNTS = integers(0, math.inf)
NONNEGATIVE = interval(0, math.inf, "[)")
PROBABILITY = interval(0, 1, "[]")

Sample = Sequence[Formula]


def reciprocal(value: Formula) -> Formula:
    return 1 / value


def root(value: Formula) -> Formula:
    return value ** Fraction(1, 2)


def as_given(location: Formula, scale: Formula, **shapes: Formula) -> tuple[Formula, Formula]:
    return location, scale


def count_scale(variance: Formula) -> Formula:
    """The width of a law on whole numbers: never less than their spacing."""
    return apply("max", 1, root(variance))


def by_one(
    name: str, formula: Formula, law: Law, each: Callable[[Formula], Formula], size: int
) -> Reduction:
    """One statistic, which a sample whose values all equal `each(t)` takes to `t`."""
    return Reduction((Statistic(name, formula, law),), partial(_repeated, each, size))


def by_sum(sample: Sample, law: Law) -> Reduction:
    return by_one("sum", add(*sample), law, partial(_share, len(sample)), len(sample))


def by_count(sample: Sample, law: Law, most: Formula | None = None) -> Reduction:
    """The sum of whole numbers, each of which is at most `most`."""
    return Reduction((Statistic("sum", add(*sample), law),), partial(_filled, most, len(sample)))


def same(value: Formula) -> Formula:
    return value


def _share(size: int, total: Formula) -> Formula:
    return total / size


def _repeated(each: Callable[[Formula], Formula], size: int, value: Formula) -> tuple[Formula, ...]:
    return (each(value),) * size


def _filled(most: Formula | None, size: int, total: Formula) -> tuple[Formula, ...]:
    if most is None:
        return (total, *[ZERO] * (size - 1))
    return tuple(apply("min", most, apply("max", 0, total - i * most)) for i in range(size))
