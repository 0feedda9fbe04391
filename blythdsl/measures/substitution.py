"""A law at given values of some of its unknowns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from blythdsl.formula import Formula, substitute, var
from blythdsl.measures.mixtures import Mixture
from blythdsl.objects.compounds import Rows, Unsized, sample_of
from blythdsl.objects.families import Member
from blythdsl.objects.measures import Component, Independent, Measure


def law_at(law: Measure, values: Mapping[Formula, Formula]) -> Measure:
    """With formulas in place of some unknowns. A family's member, or a sample, stays one."""
    if isinstance(law, Member):
        member: Measure = law.substituted(values)
        return member
    if isinstance(law, Independent):
        members = {part: law_at(part, values) for part in dict.fromkeys(law.parts)}
        return replace(law, parts=tuple(members[part] for part in law.parts))
    if isinstance(law, Rows):
        return Rows(law_at(law.law, values), law.count)
    if isinstance(law, Unsized):
        return sample_of(law_at(law.law, values), substitute(law.size, values))
    if isinstance(law, Mixture):
        return Mixture(tuple((substitute(c, values), law_at(m, values)) for c, m in law.parts))
    return _Substituted(law, values)


@dataclass(frozen=True, eq=False)
class _Substituted(Measure):
    base: Measure
    values: Mapping[Formula, Formula]

    @property
    def kind(self) -> str:
        return self.base.kind

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.base.shape

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        # A parameter may share its name with a coordinate.
        own = [var(f"coordinate {index}") for index in range(len(at))]
        replacements = {**self.values, **dict(zip(own, at, strict=True))}
        return tuple(part.substituted(replacements) for part in self.base.components_over(own))
