"""Dependent observations, written one to one as independent ones.

A normal vector becomes its innovations, and a finite vector of counts the one number whose digits
they are. Nothing is lost, so the new observations are sufficient.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

from blythdsl.formula import ZERO, Formula, add, apply, const, exp, transform, var
from blythdsl.measures import Gaussian, innovations, normal_law, triangular
from blythdsl.objects import Rows
from blythdsl.objects.domains import Finite, Integers, Simplex, coordinates
from blythdsl.objects.families import VectorLaw
from blythdsl.objects.measures import Component, Independent, Measure

MOST_COMPOSITIONS = 25_000
_HALF = Fraction(1, 2)


@dataclass(frozen=True, eq=False)
class Recoding:
    """New observations by their `laws`, with `formulas` in the old ones; `old` is the reverse."""

    laws: Mapping[Formula, Measure]
    formulas: Mapping[Formula, Formula]
    old: Mapping[Formula, Formula]
    has_codes: bool = False

    def rewritten(self, formulas: Sequence[Formula]) -> list[Formula]:
        return list(transform(formulas, replacing=self.old))

    def __or__(self, other: Recoding) -> Recoding:
        return Recoding(
            {**self.laws, **other.laws},
            {**self.formulas, **other.formulas},
            {**self.old, **other.old},
            self.has_codes or other.has_codes,
        )

    @staticmethod
    def unchanged(name: str, law: Measure, at: Sequence[Formula]) -> Recoding:
        return Recoding({var(name): law}, {x: x for x in at}, {})


def whitened(name: str, law: Measure, at: Sequence[Formula]) -> Recoding | None:
    """For a normal vector, or a sample of them. The formulas may hold the parameters."""
    member, rows = (law.law, law.split(at)) if isinstance(law, Rows) else (law, [tuple(at)])
    given = Gaussian.moments_of(member) if isinstance(member, VectorLaw) else None
    if given is None:
        return None
    (mean, cov), name = given, f"the innovations of {name}"
    (loads, variances), origin = triangular(cov), [ZERO] * len(mean)
    parts = tuple(
        normal_law(m, v**_HALF)
        for m, v in zip(innovations(mean, origin, cov), variances, strict=True)
    )
    new = iter(coordinates(name, len(at)))
    formulas: dict[Formula, Formula] = {}
    old = {}
    for row in rows:
        own = list(itertools.islice(new, len(row)))
        formulas |= zip(own, innovations(row, origin, cov), strict=True)
        for x, e, load in zip(row, own, loads, strict=True):
            old[x] = add(e, *(c * each for c, each in zip(load, own, strict=False)))
    return Recoding({var(name): Independent(parts * len(rows))}, formulas, old)


def coded(name: str, law: Measure, at: Sequence[Formula]) -> Recoding | None:
    """For counts with a known total, if they have few enough values."""
    if isinstance(law, Rows):
        rows = [coded(f"{name}[{i}]", law.law, row) for i, row in enumerate(law.split(at), start=1)]
        return reduce(operator.or_, filter(None, rows)) if all(rows) else None
    space = law.support if isinstance(law, VectorLaw) else None
    if not (isinstance(space, Simplex) and isinstance(space.axis, Integers)) or space.variables:
        return None
    assert isinstance(law, VectorLaw)
    total, free = int(space.axis.high.value), len(at) - 1
    if math.comb(total + free, free) > MOST_COMPOSITIONS or (total + 1) ** free > 2**48:
        return None
    code, units = var(f"the code of {name}"), [(total + 1) ** place for place in range(free)]
    # Half a unit keeps each quotient away from a whole number, whatever its rounding.
    leads = [code, *(apply("floor", (code + _HALF) / unit) for unit in units[1:]), ZERO]
    digits = [lead - (total + 1) * following for lead, following in itertools.pairwise(leads)]
    counts = [*digits, total - add(*digits)]
    codes = sorted(map(sum, itertools.combinations_with_replacement([0, *units], total)))
    (plain,) = law.components_over(at)
    # A search takes its steps from these: each count's place and spread, given none of the others.
    marks = plain.substituted(dict.fromkeys(at, ZERO)).landmarks
    part = Component(
        ((code, Finite(tuple(map(const, codes)))),),
        exp(law.log_density(counts)),
        tuple(replace(mark, coordinate=code) for mark in marks),
    )
    formula = add(*(unit * x for unit, x in zip(units, at, strict=False)))
    return Recoding({code: _Coded(part)}, {code: formula}, dict(zip(at, counts, strict=True)), True)


@dataclass(frozen=True, eq=False)
class _Coded(Measure):
    part: Component

    @property
    def kind(self) -> str:
        return "distribution"

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        (code, domain), *_ = self.part.domains
        # The codes are numbers, and there are too many to search for a name in each.
        moved = replace(self.part, domains=()).substituted({code: at[0]})
        return (replace(moved, domains=((at[0], domain),)),)
