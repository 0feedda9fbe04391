"""Sigma-finite measures, as sums of densities on products of domains."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias, cast

from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, Operand, add, multiply, substitute, var
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.domains import (
    Domain,
    Finite,
    RowSize,
    Variable,
    coordinates_of,
    symbol_of,
    union_text,
)
from blythdsl.objects.functions import Distribution, Function
from blythdsl.objects.numbers import Estimate, wrong_kind
from blythdsl.objects.pictures import Picture
from blythdsl.objects.summaries import Block, Facts

_FEW_COMPONENTS = 8
_MOST_COMPONENTS = 1024


@dataclass(frozen=True)
class Landmark:
    """Where a density lives along one coordinate, so that quadrature does not miss it.

    `stable` pairs a factor of the density with an equal one that loses fewer digits.
    """

    coordinate: Formula
    location: Formula
    scale: Formula
    stable: tuple[Formula, ...] = ()


@dataclass(frozen=True)
class Component:
    """A density against length or counting on each coordinate's domain.

    An atom is a `Finite` domain. The density counts only inside the domains, whose ends may
    depend on parameters and on earlier coordinates.
    """

    domains: tuple[tuple[Formula, Domain], ...]
    density: Formula
    landmarks: tuple[Landmark, ...] = ()
    law: Measure | None = field(default=None, compare=False, repr=False)
    """The member of a family that it was made from. Check that it still is that, before use."""

    @property
    def formulas(self) -> list[Formula]:
        """Its density, the ends or points of its domains, and its landmarks."""
        ends = (formula for _, domain in self.domains for formula in domain.formulas)
        marks = (formula for mark in self.landmarks for formula in (mark.location, mark.scale))
        return [self.density, *ends, *marks]

    @property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(formula.variables for formula in self.formulas))

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Component:
        def put(formula: Formula) -> Formula:
            return substitute(formula, replacements)

        return Component(
            tuple((put(name), domain.substituted(replacements)) for name, domain in self.domains),
            put(self.density),
            tuple(
                Landmark(put(m.coordinate), put(m.location), put(m.scale), (*map(put, m.stable),))
                for m in self.landmarks
            ),
        )

    def times(self, factor: Formula) -> Component:
        return Component(self.domains, self.density * factor, self.landmarks)

    def pinned(self, x: Formula, root: Formula, slope: Formula) -> Component:
        """Given that a line in the coordinate x, with this root and slope, is 0."""
        inside = dict(self.domains)[x].contains(x)
        domains = (*(pair for pair in self.domains if pair[0] is not x), (x, Finite((root,))))
        return Component(domains, self.density * (inside / abs(slope)), self.landmarks)

    @property
    def stable_density(self) -> Formula:
        """The density, with each family's factor in the form that keeps its digits."""
        stable = {mark.stable[0]: mark.stable[1] for mark in self.landmarks if mark.stable}
        return substitute(self.density, stable)

    @staticmethod
    def product(factors: Sequence[Sequence[Component]]) -> tuple[Component, ...]:
        """The components of a product measure."""
        if len(factors) == 1 == len(factors[0]):
            return tuple(factors[0])
        if math.prod(map(len, factors)) > _FEW_COMPONENTS:
            factors = [_gathered(parts) for parts in factors]
        if math.prod(map(len, factors)) > max([_MOST_COMPONENTS, *map(len, factors)]):
            raise Unverified(
                f"this product of mixtures has more than {_MOST_COMPONENTS:,} parts of "
                "different kinds"
            )
        return tuple(
            Component(
                tuple(pair for part in parts for pair in part.domains),
                multiply(*(part.density for part in parts)),
                tuple(mark for part in parts for mark in part.landmarks),
            )
            for parts in itertools.product(*factors)
        )


def _gathered(parts: Sequence[Component]) -> list[Component]:
    """With the components that are on the same domains made one."""
    groups: dict[tuple[tuple[Formula, Domain], ...], list[Component]] = {}
    for part in parts:
        groups.setdefault(part.domains, []).append(part)
    return [
        Component(
            domains,
            add(*(part.density for part in group)),
            tuple(mark for part in group for mark in part.landmarks),
        )
        for domains, group in groups.items()
    ]


Operation: TypeAlias = Literal[
    "total_mass",
    "total_check",
    "expectations",
    "quantile",
    "method",
    "combination",
    "moments",
    "pictures",
]


@dataclass(frozen=True, eq=False)
class MeasureQuery(Problem[Any]):
    """A measure solves nothing itself. It poses this, and `blythdsl.measures.backends` answers."""

    area = "measures"

    measure: Measure
    operation: Operation
    arguments: tuple[Any, ...]


class Measure(Distribution):
    """A measure on named variables. It need not be finite."""

    name = ""
    """That of a declared prior."""
    has_levels = False
    """Whether, as a prior, it may have hyperparameters: variables that a model lacks."""

    @property
    def blur(self) -> float:
        """The typical relative error of a density whose constants were computed."""
        return 0.0

    @property
    def underlying(self) -> Measure:
        """The law itself, if this only gives it other names or more fields."""
        return self

    @property
    def shape(self) -> Mapping[str, int | None]:
        """Each variable's name and size; a scalar has none."""
        return {"x": None}

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        """The measure written in the given variables, one for each coordinate."""
        raise NotImplementedError

    @property
    def coordinates(self) -> tuple[Formula, ...]:
        return coordinates_of(self.shape)

    @property
    def components(self) -> tuple[Component, ...]:
        return self.components_over(self.coordinates)

    @property
    def unknowns(self) -> frozenset[str]:
        """The variables that it depends on, besides its own."""
        used = frozenset().union(*(part.variables for part in self.components))
        return used - {x.value for x in self.coordinates}

    def bracket_variables(self) -> Mapping[str, Any]:
        return {name: symbol_of(name, size) for name, size in self.shape.items()}

    @property
    def kind(self) -> str:
        return "prior" if self.name else "measure"

    @property
    def is_probability(self) -> bool:
        """Whether its mass is 1 by construction."""
        return self.kind == "distribution"

    @property
    def domains(self) -> dict[Formula, list[Domain]]:
        """Each coordinate's domain in each component."""
        found: dict[Formula, list[Domain]] = {x: [] for x in self.coordinates}
        for component in self.components:
            for x, domain in component.domains:
                found[x].append(domain)
        return found

    @property
    def support_text(self) -> str:
        if any(self.shape.values()):
            sizes = self.shape.items()
            return ", ".join(f"{name} ({size} numbers)" if size else name for name, size in sizes)
        return ", ".join(f"{x} in {union_text(each)}" for x, each in self.domains.items())

    def as_draws(self) -> tuple[Measure, Sequence[Formula]] | None:
        """Independent draws, and each coordinate as a formula in those, if it has such a form."""
        return None

    def computed(self, context: Context, operation: Operation, *arguments: Any) -> Any:
        return context.solve(MeasureQuery(self, operation, arguments)).answer

    def total_mass(self, context: Context) -> Estimate:
        """It may be infinite, or past the range of a float."""
        return cast(Estimate, self.computed(context, "total_mass"))

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        return self.computed(context, "expectations", formulas, given)

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        return self.computed(context, "quantile", formula, level, given)

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        return self.computed(context, "combination", op, other, reflected)

    def field_names(self) -> Sequence[str]:
        return tuple(METHODS)

    def field(self, context: Context, name: str) -> Any:
        if name not in METHODS:
            return super().field(context, name)
        return Function(name, partial(METHODS[name], self), symbolic=True)

    def exported(self, context: Context) -> Mapping[str, Any]:
        fields: dict[str, Any] = {"variables": tuple(self.shape)}
        with suppress(Unverified):
            fields["mass"] = 1 if self.is_probability else self.total_mass(context)
        return fields

    def moment_table(self, context: Context) -> Sequence[Block]:
        """The part of a summary that has the means and spreads."""
        return list(self.computed(context, "moments"))

    def summary(self, context: Context) -> Sequence[Block]:
        heading = f"A {self.kind} on {self.support_text}."
        if self.is_probability:
            return [heading, *self.moment_table(context)]
        try:
            mass = self.total_mass(context)
        except Unverified as failure:
            return [heading, f"Its mass is unknown: {failure.diagnostic.message}."]
        moments = self.moment_table(context) if 0 < mass.value < math.inf else []
        return [heading, Facts([("mass", mass)]), *moments]

    def pictures(self, context: Context) -> Sequence[Picture]:
        return list(self.computed(context, "pictures"))

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Measure:
        """With formulas in place of some unknowns. A family's member, or a sample, stays one."""
        return _Substituted(self, replacements)


def _density(measure: Measure, context: Context, /, t: Any) -> Any:
    """The density of a distribution at `t`, or for a discrete one the probability of `t`.

    It is 0 outside the support. A list of points gives a list; for a family of vectors or an
    `iid` sample, `t` is one whole vector. A measure of finite mass is first scaled to total 1.
    """
    return measure.computed(context, "method", "density", t)


def _cdf(measure: Measure, context: Context, /, t: Any) -> Any:
    """The probability that a distribution of one number is at most `t`.

    A list of points gives a list. For a family, `t` and the parameters may be unknowns, as in a
    rule or a loss.
    """
    return measure.computed(context, "method", "cdf", t)


def _inverse_cdf(measure: Measure, context: Context, /, p: Any) -> Any:
    """The least value of a distribution of one number that has probability `p` at or below it.

    At 0 and 1 it is an end of the support, which may be infinite. A list of levels gives a list.
    """
    return measure.computed(context, "method", "inverse_cdf", p)


METHODS = {"density": _density, "cdf": _cdf, "inverse_cdf": _inverse_cdf}
"""What follows a measure and a dot. The docstrings are the help."""


class Atomic(Distribution):
    """A distribution that is not a measure but can stand for one, as a table does."""

    def as_atoms(self, what: str, names: Sequence[str]) -> Measure:
        """A mass at each point of the named variables, or of all. `what` is for messages."""
        raise NotImplementedError


def as_measure(value: Any, what: str = "this", names: Sequence[str] = ()) -> Measure:
    """A measure as it is; a table as atoms on the named columns, or on all of them."""
    if isinstance(value, Atomic):
        return value.as_atoms(what, names)
    if not isinstance(value, Measure):
        raise wrong_kind(what, "a prior, a distribution or a table", value)
    return value


@dataclass(frozen=True, eq=False)
class Density(Measure):
    """A measure by its density: `prior scale(theta in (0, inf)) = 1 / theta`."""

    variables: tuple[Variable, ...]
    density: Formula = ONE
    name: str = ""

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {variable.name: variable.size for variable in self.variables}

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        domains = tuple(pair for each in self.variables for pair in each.domains)
        renaming = dict(zip(self.coordinates, at, strict=True))
        return (Component(domains, self.density).substituted(renaming),)


@dataclass(frozen=True, eq=False)
class Independent(Measure):
    """A vector `x` with independent scalar coordinates. An iid sample repeats one object.

    With a `width`, they are laid out in rows.
    """

    parts: tuple[Measure, ...]
    width: int | None = None

    @property
    def shape(self) -> Mapping[str, int | None]:
        size = len(self.parts)
        return {"x": RowSize.of(size // self.width, self.width) if self.width else size}

    @property
    def unknowns(self) -> frozenset[str]:
        return frozenset().union(*(part.unknowns for part in set(self.parts)))

    @property
    def kind(self) -> str:
        return "distribution" if all(part.is_probability for part in self.parts) else "measure"

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        return Component.product(
            [p.components_over([c]) for p, c in zip(self.parts, at, strict=True)]
        )

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Measure:
        members = {part: part.substituted(replacements) for part in dict.fromkeys(self.parts)}
        return replace(self, parts=tuple(members[part] for part in self.parts))


@dataclass(frozen=True, eq=False)
class _Substituted(Measure):
    base: Measure
    values: Mapping[Formula, Operand]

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
