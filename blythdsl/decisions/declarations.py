"""Models, losses, rules and weights.

A loss, a rule or a sequence of weights is a function of the program. Called with formulas it
gives a formula, or a tuple of them for a vector, since only a model tells the sizes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, evaluate_formula, var, walk
from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.nodes import ONE
from blythdsl.objects.compounds import Unsized
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Variable
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import describe
from blythdsl.objects.pictures import Layer, Picture
from blythdsl.objects.points import Points
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import Value

_DRAWN = 801


@dataclass(frozen=True, eq=False)
class Model(Value):
    """Independent observations, each with a law whose formulas are in the parameters.

    The `future` ones are not observed. `bound` has the values that `fix` gave to parameters.
    """

    name: str
    parameters: tuple[Variable, ...]
    observations: Mapping[str, Measure]
    future: Mapping[str, Measure] = field(default_factory=dict)
    bound: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def shape(self) -> Mapping[str, int | None]:
        """Each observation's name and size; a scalar has none."""
        for name, law in {**self.observations, **self.future}.items():
            if isinstance(law, Unsized):
                raise ProgramError(
                    f"in the model `{self.name}`, the size of `{name}` is {law.size}, which has "
                    "no value yet",
                    hint=f"give it one, as in `fix({self.name}, {min(law.size.variables)} = 10)`",
                )
        return {name: next(iter(law.shape.values())) for name, law in self.observations.items()}

    def exported(self, context: Context) -> Mapping[str, Any]:
        return {
            "parameters": tuple(map(str, self.parameters)),
            "observations": (
                *(f"{x} ~ {_law_text(law)}" for x, law in self.observations.items()),
                *(f"future {y} ~ {_law_text(law)}" for y, law in self.future.items()),
            ),
        }

    def summary(self, context: Context) -> Sequence[Block]:
        parameters, lines = self.exported(context).values()
        return [f"model {self.name}({', '.join(parameters)})", *lines]

    def check_parameters(self, points: Points, lead: str = "") -> None:
        """Refuse parameter values outside their domains. `lead` begins the message."""
        for variable in self.parameters:
            names = [coordinate.value for coordinate in variable.coordinates]
            allowed = variable.axis.allows(np.concatenate([points[name] for name in names]))
            if not allowed.all():
                column, row = divmod(int(allowed.argmin()), len(points[names[0]]))
                at = Points({names[column]: points[names[column]]})
                raise ProgramError(
                    f"{lead}{at.text(row)}{', which' if lead else ''} lies outside "
                    f"the model `{self.name}`, where {variable}"
                )
            tied = variable.tie.holds(variable.coordinates) if variable.tie else ONE
            for row in np.flatnonzero(evaluate_formula(tied, points) == 0)[:1]:
                raise ProgramError(
                    f"{lead}{Points({name: points[name] for name in names}).text(row)}"
                    f"{', which' if lead else ''} lies outside the model `{self.name}`, where "
                    f"{variable}"
                )


def _law_text(law: Measure) -> str:
    if isinstance(law, Independent):
        first, count = _law_text(law.parts[0]), len(law.parts)
        alike = all(part is law.parts[0] for part in law.parts)
        return (
            f"iid({first}, {count})" if alike else f"{count} independent coordinates: {first}, ..."
        )
    return describe(law) if type(law).__str__ is object.__str__ else str(law)


class Rule(Value):
    """A decision rule, written or computed. It is called with its observations."""

    name: str

    @property
    def kind(self) -> str:
        return "rule"


@dataclass(frozen=True, eq=False)
class Written(Value):
    """A declaration with a body. `domains` has the parameters that state one."""

    name: str
    parameters: tuple[str, ...]
    domains: Mapping[str, Domain]
    body: Value

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        return self.body.call(context, args, named)

    def exported(self, context: Context) -> Mapping[str, Any]:
        domains = self.domains
        return {
            "parameters": tuple(
                f"{p} in {domains[p]}" if p in domains else p for p in self.parameters
            )
        }

    def summary(self, context: Context) -> Sequence[Block]:
        (parameters,) = self.exported(context).values()
        return [f"the {self.kind} {self.name}({', '.join(parameters)})"]


class WrittenRule(Written, Rule):
    """Its parameters are observations, matched by name."""

    def pictures(self, context: Context) -> Sequence[Picture]:
        name, formula = self.parameters[0], None
        if len(self.parameters) == 1:
            formula = context.call(self, var(name))
        if not isinstance(formula, Formula):
            raise ProgramError(
                "only a rule of one number has a picture",
                hint="draw a slice of it, with `plot ... for t in [-4, 4]`",
            )
        # A rule names no model, so the range comes from the numbers that are written in it.
        written = [
            abs(n.value) for n in walk(formula) if n.is_constant and not isinstance(n.value, str)
        ]
        reach = 2.0 * max([2, *(number for number in written if number < np.inf)])
        x = np.linspace(-reach, reach, _DRAWN)
        actions = as_numbers(evaluate_formula(formula, {name: x}))
        return [Picture([Layer("curve", x, actions, self.name)], name, "action", self.name)]


class Loss(Written):
    """Its last parameter is the action; the others are a model's, matched by name."""


class Weights(Written):
    """Its last parameter is the index; the others are a prior's, matched by name."""

    @property
    def kind(self) -> str:
        return "sequence of weights"
