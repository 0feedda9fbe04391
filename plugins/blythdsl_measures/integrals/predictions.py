"""The law of a model's future observations, given the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from blythdsl.decisions import Model, variable_of
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import Formula
from blythdsl.integration import Integral, Kernel
from blythdsl.objects import Hierarchy
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Interval, Variable
from blythdsl.objects.measures import Component, Measure
from blythdsl_measures.integrals.normalised import Normalised
from blythdsl_measures.integrals.posteriors import posterior


def predicted(context: Context, prior: Any, model: Any, observations: Mapping[str, Any]) -> Any:
    chosen = context.declared(Model, model)
    if not chosen.future:
        raise ProgramError(
            f"the model `{chosen.name}` has no future observation",
            hint="add a line such as `future y ~ Normal(theta, sd = 1)`",
        )
    found = posterior(context, prior, model=chosen, **observations)
    if isinstance(found, tuple):
        return tuple(_predicted(chosen, each) for each in found)
    return _predicted(chosen, found)


def _predicted(model: Model, after: Normalised) -> Measure:
    if not after.proper:
        raise NoAnswer(f"there is no predictive law, as the posterior is improper: {after.fault}")
    variables = tuple(variable_of(y, law, model.parameters) for y, law in model.future.items())
    future = Hierarchy("", variables, tuple(model.future.values()))
    parts = Component.product([after.components, future.components])
    error = after.log_normalizer.error
    joint = _Law({**after.shape, **future.shape}, parts, error)
    closed = [found for part in parts if (found := Kernel.marginal(part, future.coordinates))]
    return (
        _Law(future.shape, tuple(closed), error)
        if len(closed) == len(parts)
        else _Margin(joint, variables)
    )


@dataclass(frozen=True, eq=False)
class _Law(Measure):
    variables: Mapping[str, int | None]
    parts: tuple[Component, ...]
    error: float

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.variables

    @property
    def blur(self) -> float:
        return self.error

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        renaming = dict(zip(self.coordinates, at, strict=True))
        return tuple(part.substituted(renaming) for part in self.parts)


@dataclass(frozen=True, eq=False)
class _Margin(Measure):
    """Some variables of a joint law, which answers for them. Their density takes an integral."""

    joint: _Law
    variables: tuple[Variable, ...]

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {each.name: each.size for each in self.variables}

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        return self.joint.expect(context, formulas, given)

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        return self.joint.quantile(context, formula, level, given)

    @cached_property
    def _density(self) -> Formula:
        own, parts = self.coordinates, []
        axes = {c: each.axis for each in self.variables for c in each.coordinates}
        for part in self.joint.parts:
            supports = [(y, domain) for y, domain in part.domains if y in axes]
            if any(isinstance(d, Finite) and isinstance(axes[y], Interval) for y, d in supports):
                raise Unverified("this predictive law has atoms that no density describes")
            rest = Component(
                tuple(p for p in part.domains if p[0] not in axes), part.density, part.landmarks
            )
            for y, domain in supports:
                rest = rest.times(domain.contains(y))
            parts.append(rest)
        return Integral(parts).as_formula("predictive", [y.value for y in own])

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        domains = tuple(pair for each in self.variables for pair in each.domains)
        whole = Component(domains, self._density)
        return (whole.substituted(dict(zip(self.coordinates, at, strict=True))),)
