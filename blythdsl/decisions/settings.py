"""A model and a loss bound together, and priors and weights written in the model's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from blythdsl.analysis.proofs import Box
from blythdsl.decisions.declarations import Model
from blythdsl.formula import ONE, Formula, add, apply, evaluate_formula, substitute, transform
from blythdsl.measures.mixtures import Atoms
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import Domain, Variable, coordinates, coordinates_of
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points

Shape: TypeAlias = Mapping[str, int | None]


@dataclass(frozen=True)
class Choice:
    """An action, one formula for each of its coordinates, and the chance of taking it."""

    action: tuple[Formula, ...]
    probability: Formula = ONE

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return (*self.action, self.probability)

    def substituted(self, replacements: Mapping[Formula, Formula]) -> Choice:
        *action, probability = transform(self.formulas, replacing=replacements)
        return Choice(tuple(action), probability)


@dataclass(frozen=True, eq=False)
class Setting:
    """A decision problem. `loss` is a formula in the coordinates of the parameters and action."""

    model: Model
    loss_name: str
    action: Variable
    loss: Formula
    rounded: bool = False
    """Whether the model or the loss holds a rounded constant that looks exact."""

    @cached_property
    def parameters(self) -> tuple[Formula, ...]:
        """A variable for each coordinate, as `action.coordinates` has for the action."""
        return tuple(c for each in self.model.parameters for c in each.coordinates)

    @property
    def parameter_axes(self) -> list[tuple[Formula, Domain]]:
        """Each coordinate of the parameters, with its domain."""
        return [(c, each.axis) for each in self.model.parameters for c in each.coordinates]

    @property
    def parameter_box(self) -> Box:
        """The parameters' ranges, without the ends of intervals."""
        return Product(self.parameter_axes).inner_box()

    @property
    def shape(self) -> Shape:
        """Each observation's name and size; a scalar has none."""
        return self.model.shape

    @property
    def is_tied(self) -> bool:
        """Whether the parameters or the action fill only a part of their box, such as a simplex."""
        return any(each.tie for each in (*self.model.parameters, self.action))

    @cached_property
    def observations(self) -> tuple[Formula, ...]:
        """A variable for each coordinate. Their laws are in `model.observations`, by name."""
        return coordinates_of(self.shape)

    @cached_property
    def sampling(self) -> tuple[Component, ...]:
        """The joint law of the observations, in their coordinates and the parameters'."""
        laws = self.model.observations
        return Component.product(
            [laws[name].components_over(coordinates(name, n)) for name, n in self.shape.items()]
        )

    def loss_at(self, action: Sequence[Formula]) -> Formula:
        """The loss with a formula in place of each coordinate of the action."""
        return substitute(self.loss, dict(zip(self.action.coordinates, action, strict=True)))

    def incurred(self, choices: Sequence[Choice]) -> Formula:
        """The loss of a rule given the parameters and observations, averaged over its choices."""
        return add(*(choice.probability * self.loss_at(choice.action) for choice in choices))


@dataclass(frozen=True, eq=False)
class Prior:
    """A sigma-finite measure on a model's parameters: its components plus a table of atoms."""

    name: str
    components: tuple[Component, ...] = ()
    atoms: Points = field(default_factory=Points)
    masses: Floats = field(default_factory=lambda: np.zeros(0))
    rounded: bool = False

    def times(self, weight: Formula) -> Prior:
        masses = self.masses * (evaluate_formula(weight, self.atoms) if self.atoms else 1)
        parts = tuple(part.times(weight) for part in self.components)
        return replace(self, components=parts, masses=masses)

    def parts(self, weight: Formula = ONE) -> list[Component]:
        """Its components and those of its table of atoms, each times a weight."""
        atoms = Atoms(self.atoms, self.masses).components if self.atoms else ()
        return [part.times(weight) for part in (*self.components, *atoms)]


@dataclass(frozen=True, eq=False)
class Weighting:
    """Several weights for one prior: a formula in the parameters and in the names of `values`.

    Row j of `values` gives weight j. For declared weights its one name is the index.
    """

    name: str = ""
    formula: Formula = ONE
    values: Points = field(default_factory=Points)
    is_signed: bool = False
    """Whether it may be negative, as a risk may, and so cannot join a density."""

    def __len__(self) -> int:
        return self.values.count

    @property
    def parts(self) -> list[Formula]:
        """Its positive part, and its negative one if it may have one."""
        sides = (self.formula, -self.formula)
        return [apply("max", side, 0) for side in sides] if self.is_signed else [self.formula]

    def at(self, row: int) -> Formula:
        """One weight as a formula in the parameters alone."""
        return substitute(self.formula, self.values.constants(row))

    def each(self) -> list[Formula]:
        return [self.at(row) for row in range(len(self))]
