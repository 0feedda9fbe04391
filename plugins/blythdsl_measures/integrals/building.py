"""Measures to start from: length, independent samples, and a model at one parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blythdsl.decisions import Model
from blythdsl.errors import ProgramError
from blythdsl.formula import ZERO, Formula
from blythdsl.objects import sample_of
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Variable
from blythdsl.objects.measures import Component, Density, Measure, as_measure
from blythdsl.objects.numbers import as_whole, wrong_kind
from blythdsl.tables import Table
from blythdsl_measures.integrals.arguments import Point, for_each


def lebesgue(context: Context, /, domain: Any) -> Measure:
    """Length on an interval, volume on `Real^n`, or counting measure on a discrete domain."""
    if not isinstance(domain, Domain):
        raise wrong_kind("the argument of `Lebesgue`", "a domain, such as `(0, inf)`", domain)
    return Density((Variable.over("x", domain),))


def iid(context: Context, /, law: Any, n: Any) -> Measure:
    """A sample of `n` independent draws from one law, as a vector `x`. Vectors give `n` rows.

    In a model, `n` may be a parameter, which `fix` then binds.
    """
    return sample_of(as_measure(law, "the first argument of `iid`"), n)


@dataclass(frozen=True, eq=False)
class Sampling(Measure):
    """The joint law of a model's observations at one value of its parameters."""

    laws: Mapping[str, Measure]

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {name: next(iter(law.shape.values())) for name, law in self.laws.items()}

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        left = iter(at)
        return Component.product(
            [
                law.components_over([next(left) for _ in law.coordinates])
                for law in self.laws.values()
            ]
        )


def sampling(context: Context, /, *, model: Any = None, **parameters: Any) -> Any:
    """The distribution of a model's observations at the given parameters.

    Parameters go by their names, as in `sampling(theta = 1)`; a list for one gives a list.
    """
    chosen = context.declared(Model, model)

    def at(point: Point) -> Measure:
        values = {}
        for variable in chosen.parameters:
            for x, value in zip(variable.coordinates, point[variable.name], strict=True):
                if variable.axis.contains(value) is ZERO:
                    raise ProgramError(f"`{chosen.name}` has {variable}, but {x} is {value}")
                values[x] = value
            if variable.tie and variable.tie.holds(point[variable.name]) is ZERO:
                raise ProgramError(f"`{chosen.name}` has {variable}, and this value lies outside")
        laws = {name: law.substituted(values) for name, law in chosen.observations.items()}
        if list(laws) == ["x"] and laws["x"].is_probability:
            return laws["x"]
        return Sampling(laws)

    return for_each("sampling", parameters, {v.name: v.size for v in chosen.parameters}, at)


def draw(context: Context, /, d: Any, *, n: Any, seed: Any = 0) -> Any:
    """A table of `n` independent draws from a distribution, with a column for each variable.

    A vector `x` gives the columns `x_1`, `x_2`, and so on. One `seed` always gives the same rows.
    """
    from blythdsl_measures.integrals.draws import table_of_draws

    source = d if isinstance(d, Table) else as_measure(d, "the first argument of `draw`")
    return table_of_draws(
        context, source, as_whole(n, "`n`", least=1), as_whole(seed, "`seed`", least=0)
    )
