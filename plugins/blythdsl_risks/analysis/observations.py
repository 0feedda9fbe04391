"""What is known of a model's observations, worked out once for each model."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from weakref import WeakKeyDictionary

from blythdsl.decisions import Model, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import Formula
from blythdsl.measures import as_normal
from blythdsl.objects import Points, Rows
from blythdsl.objects.domains import Domain, Space, coordinates
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl_risks.analysis.factors import Factor, supports_of
from blythdsl_risks.analysis.gamma_statistics import reduction_of
from blythdsl_risks.analysis.recodings import Recoding, coded, whitened
from blythdsl_risks.analysis.sufficiency import Sufficient
from blythdsl_risks.analysis.unlike_laws import pooled_reduction


@dataclass(frozen=True)
class Block:
    """One line of a model."""

    name: str
    measure: Measure
    coordinates: tuple[Formula, ...]

    @cached_property
    def parts(self) -> tuple[Measure, ...]:
        return self.measure.parts if isinstance(self.measure, Independent) else (self.measure,)

    @cached_property
    def laws(self) -> dict[Formula, Measure]:
        """Each coordinate's law; none, unless the coordinates are independent."""
        apart = len(self.parts) == len(self.coordinates)
        return dict(zip(self.coordinates, self.parts, strict=True)) if apart else {}

    def independent_laws(self) -> dict[Formula, Measure]:
        if not self.laws:
            raise Unverified(f"the coordinates of `{self.name}` are not independent")
        return self.laws

    @cached_property
    def factors(self) -> list[Factor]:
        if isinstance(self.measure, Rows):
            return [
                Factor.of(self.measure.law, row) for row in self.measure.split(self.coordinates)
            ]
        if not self.laws:
            return [Factor.of(self.measure, self.coordinates)]
        return [Factor.of(law, [x]) for x, law in self.laws.items()]

    @cached_property
    def normals(self) -> tuple[Law, ...]:
        """The coordinates' laws, if all are normal."""
        laws = [law for part in self.parts if (law := as_normal(part))]
        return tuple(laws) if len(laws) == len(self.parts) else ()

    @property
    def is_spherical(self) -> bool:
        return len(self.parts) > 1 and len({law.parameters["sd"] for law in self.normals}) == 1

    @property
    def means(self) -> tuple[Formula, ...]:
        return tuple(law.parameters["mean"] for law in self.normals)

    def part(self, chosen: Sequence[Formula]) -> Block:
        """Some coordinates of an iid sample."""
        law = Independent(self.parts[: len(chosen)])
        return Block(f"{chosen[0]} to {chosen[-1]}", law, tuple(chosen))

    @cached_property
    def sample_of(self) -> Law | None:
        """The common law of an iid sample."""
        first = self.parts[0]
        repeated = len(self.parts) > 1 and all(part is first for part in self.parts)
        return first if repeated and isinstance(first, Law) else None

    @cached_property
    def sufficient(self) -> Sufficient | None:
        """The statistics that the family of an iid sample declares, or that its density shows."""
        law = self.sample_of
        reduction = law and reduction_of(law, self.coordinates)
        if not (law and reduction):
            return None
        return Sufficient(self.name, dict.fromkeys(self.coordinates, law), reduction)

    @cached_property
    def supports(self) -> list[tuple[Formula, Domain]]:
        """Where it can be, without the cost of the densities."""
        known: dict[Measure, Domain] = {p: p.support for p in set(self.parts) if isinstance(p, Law)}
        if all(part in known for part in self.parts):
            return [(x, known[law]) for x, law in self.laws.items()]
        return supports_of(self.factors)


@dataclass(frozen=True, eq=False)
class Observations:
    """The lines of a model, which are independent of one another."""

    blocks: tuple[Block, ...]

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor for block in self.blocks for factor in block.factors]

    @cached_property
    def supports(self) -> list[tuple[Formula, Domain]]:
        return [pair for block in self.blocks for pair in block.supports]

    @cached_property
    def ranges(self) -> list[tuple[Formula, Domain]]:
        """As `supports`, but a coordinate on a simplex has its whole axis, whatever the others."""
        axes = {
            x: law.support.axis
            for block in self.blocks
            if isinstance(law := block.measure, VectorLaw) and isinstance(law.support, Space)
            for x in block.coordinates
        }
        return [(x, axes.get(x, domain)) for x, domain in self.supports]

    @cached_property
    def laws(self) -> dict[Formula, Measure]:
        """The coordinates that are independent of all the others, with their laws."""
        return {x: law for block in self.blocks for x, law in block.laws.items()}

    @cached_property
    def single_laws(self) -> dict[Formula, Law]:
        """Each coordinate's law, if all are independent and from families; otherwise none."""
        laws = {x: law for x, law in self.laws.items() if isinstance(law, Law)}
        return laws if len(laws) == sum(len(block.coordinates) for block in self.blocks) else {}

    @cached_property
    def statistic(self) -> Sufficient | None:
        """One number that is sufficient for all the observations, if they are several."""
        *others, last = self.blocks
        if not others and last.sample_of:
            found = last.sufficient
            return found if found and len(found.laws) == 1 else None
        sample = self.single_laws
        used = {
            name for law in sample.values() for p in law.parameters.values() for name in p.variables
        }
        if len(used) != 1 or len(sample) < 2:
            return None
        reduction = pooled_reduction(sample)
        name = (
            f"{', '.join(block.name for block in others)} and {last.name}" if others else last.name
        )
        return Sufficient(name, sample, reduction) if reduction else None

    @cached_property
    def recoding(self) -> Recoding | None:
        """Independent observations that tell just what these do, if some of these are dependent."""
        names, found = {x.value for block in self.blocks for x in block.coordinates}, []
        for block in self.blocks:
            line = block.name, block.measure, block.coordinates
            own = whitened(*line) or coded(*line)
            is_fixed = own and all(each.variables <= names for each in own.formulas.values())
            found.append(own if own and is_fixed else Recoding.unchanged(*line))
        whole = reduce(operator.or_, found)
        return whole if whole.old else None

    @cached_property
    def scalars(self) -> dict[Formula, Measure]:
        """The laws of independent scalars that are sufficient: statistics, or else coordinates."""
        found: dict[Formula, Measure] = {}
        for block in self.blocks:
            found |= block.sufficient.laws if block.sufficient else block.independent_laws()
        return found

    @cached_property
    def statistics(self) -> dict[Formula, Formula]:
        """Those of the `scalars` that are statistics, as formulas in the observations."""
        found = (block.sufficient.formulas for block in self.blocks if block.sufficient)
        return {name: formula for each in found for name, formula in each.items()}

    def sample_at(self, scalars: Points) -> Points:
        """Observations that have these values of the `scalars`."""
        sample = {x: x for x in self.laws}
        for block in self.blocks:
            sample |= block.sufficient.representative if block.sufficient else {}
        return Points({x.value: scalars.evaluate(formula) for x, formula in sample.items()})

    def in_statistics(
        self, formulas: Sequence[Formula]
    ) -> tuple[list[Formula], dict[Formula, Measure]]:
        """The formulas and their scalars' laws, with a sample as its one statistic if exact."""
        found, laws = list(formulas), dict[Formula, Measure]()
        for block in self.blocks:
            own = block.sufficient
            rewritten = own.rewritten(found) if own and len(own.laws) == 1 else None
            if own and rewritten is not None:
                found = rewritten
                laws |= own.laws
            else:
                laws |= block.independent_laws()
        return found, laws


_ANALYSED: WeakKeyDictionary[Model, Observations] = WeakKeyDictionary()


def observations_in(setting: Setting) -> Observations:
    model = setting.model
    if model not in _ANALYSED:
        laws, shape = model.observations, setting.shape
        blocks = (Block(name, laws[name], coordinates(name, n)) for name, n in shape.items())
        _ANALYSED[model] = Observations(tuple(blocks))
    return _ANALYSED[model]


def sampling_parts(setting: Setting) -> list[Component]:
    """The components of each distinct law of one observation."""
    return [
        component
        for block in observations_in(setting).blocks
        for factor in block.factors[: 1 if block.sample_of else None]
        for component in factor.components
    ]
