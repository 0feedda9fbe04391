"""Many expectations in one observation each, run in batches that differ in names and numbers.

Known variances, exposures or sample sizes give each coordinate a formula of its own. With a
variable for each such number, one integral serves them all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis import by_shape
from blythdsl.formula import Formula, Opaque, opaque, substitute, var, walk
from blythdsl.integration import Integral
from blythdsl.numerics import Indices
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.families import Family, Law
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.expectations.estimates import TOLERANCE, distinct_rows

OBSERVATION = var("an observation")


@dataclass(frozen=True)
class _Together(Opaque):
    """Its arguments are a formula, then the parameters of a law under these names."""

    family: Family
    names: tuple[str, ...]


@dataclass(frozen=True)
class Batch:
    """The `members` are the mean of one formula under one law, each with its own values.

    A member has the variables that `names` lists for it, and its row of the `numbers`.
    """

    law: Law
    formula: Formula
    members: Indices
    names: dict[str, Any]
    numbers: dict[str, Floats]

    @cached_property
    def components(self) -> tuple[Component, ...]:
        return self.law.components_over([OBSERVATION])

    def rows(self, chosen: Indices) -> Batch:
        names, numbers = (
            {name: column[chosen] for name, column in table.items()}
            for table in (self.names, self.numbers)
        )
        return replace(self, members=self.members[chosen], names=names, numbers=numbers)

    def values(self, at: Points) -> dict[str, Floats]:
        """A row for each member, and a column for each point."""
        own = {name: np.array([at[n] for n in each]) for name, each in self.names.items()}
        own |= {name: column[:, None] for name, column in self.numbers.items()}
        used = self.formula.variables.union(*(part.variables for part in self.components))
        shared = {name: at[name] for name in used & at.keys()}
        shape = len(self.members), at.count
        return {name: np.broadcast_to(cells, shape) for name, cells in (shared | own).items()}


class LikeMeans:
    def __init__(self, context: Context | None, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self._integrals = [Integral(b.components, [b.formula], context=context) for b in batches]

    def run(self, at: Points) -> Estimate:
        """A row for each term, and a column for each point. What floats cannot hold is lost."""
        parts = []
        for batch, integral in zip(self.batches, self._integrals, strict=True):
            values = Points({name: cells.ravel() for name, cells in batch.values(at).items()})
            rows, back = distinct_rows([*values.values()], len(batch.members) * at.count)
            parts.append(integral.run(values.rows(rows), TOLERANCE).estimate()[back])
        order = np.argsort(np.concatenate([each.members for each in self.batches]))
        every = Estimate.joined(parts)
        value, error = (
            np.broadcast_to(cells, every.value.shape).reshape(-1, at.count)[order]
            for cells in (every.value, every.error)
        )
        return Estimate.derived(value, error, parts)


def batches_of(terms: Sequence[tuple[Formula, Law, Formula]]) -> list[Batch]:
    """Each term is an observation, its law, and a formula in no other observation."""
    rows = []
    for _, law, formula in terms:
        given = law.written or law.parameters
        rows.append(opaque(_Together(law.family, tuple(given)), formula, *given.values()))
    shared = frozenset.intersection(*(row.variables for row in rows))
    renamed, names = [], []
    for (x, *_), row in zip(terms, rows, strict=True):
        own = [n for n in walk(row) if n.op == "var" and n is not x and n.value not in shared]
        renaming = {old: var(f"own {k}") for k, old in enumerate(own)}
        renamed.append(substitute(row, renaming | {x: OBSERVATION}))
        names.append([each.value for each in own])
    batches = []
    for general, members, numbers in in_common(renamed, "a known number"):
        formula, *parameters = general.args
        law = general.value.family.member(dict(zip(general.value.names, parameters, strict=True)))
        columns = np.array([names[j] for j in members], object).T
        own_names = {f"own {k}": column for k, column in enumerate(columns)}
        batches.append(Batch(law, formula, members, own_names, numbers))
    return batches


def in_common(
    formulas: Sequence[Formula], word: str
) -> Iterator[tuple[Formula, Indices, dict[str, Floats]]]:
    """Each general formula, the places of its instances, and their values of its new variables."""
    places: dict[Formula, list[int]] = {}
    for j, formula in enumerate(formulas):
        places.setdefault(formula, []).append(j)
    for alike in by_shape(places):
        general, numbers = alike.general(word)
        own = [places[member] for member in alike.members]
        columns = {name: np.repeat(column, [*map(len, own)]) for name, column in numbers.items()}
        yield general, np.concatenate(own), columns
