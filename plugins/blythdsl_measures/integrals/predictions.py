"""The law of a model's future observations, given the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from blythdsl.analysis import enclose
from blythdsl.decisions import Model, variable_of
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import Formula, compare, var
from blythdsl.integration import Integral, Kernel
from blythdsl.objects import Hierarchy, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite, Integers, Interval, Variable
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import Estimate
from blythdsl_measures.integrals.future_counts import least_reaching, mean_over, rough_quantile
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
        else _Margin(joint, variables, after, _counts(model, after))
    )


def _counts(model: Model, after: Normalised) -> dict[Formula, Law]:
    """The future counts with a fixed range, whose laws are sound at every parameter."""
    boxes = [Product(part.domains).inner_box() for part in after.components]
    return {
        var(name): law
        for name, law in model.future.items()
        if isinstance(law, Law)
        and isinstance(law.support, Integers)
        and not law.support.variables
        and all(law.unknowns <= box.keys() and enclose(law.valid, box).is_positive for box in boxes)
    }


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
    after: Normalised
    counts: Mapping[Formula, Law]

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return {each.name: each.size for each in self.variables}

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        with suppress(Unverified):
            if given is None and (means := self._in_parameters(formulas)):
                return self.after.expect(context, means, None)
        return self.joint.expect(context, formulas, given)

    def _in_parameters(self, formulas: Sequence[Formula]) -> list[Formula] | None:
        """Each formula's mean given the parameters, if it is in one count and has a closed form."""
        means = []
        for formula in formulas:
            y = next((y for y in self.counts if y.variables == formula.variables), None)
            if not (mean := y and mean_over(formula, y, self.counts[y])):
                return None
            means.append(mean)
        return means

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        with suppress(Unverified):
            is_plain = given is None and formula in self.counts and 0 < level < 1
            if is_plain and (found := self._count_quantile(context, formula, level)) is not None:
                return found
        return self.joint.quantile(context, formula, level, given)

    def _count_quantile(self, context: Context, y: Formula, level: Any) -> Estimate | None:
        if not (self.counts[y].family.tails and (powers := self._in_parameters([y, y**2]))):
            return None
        is_upper = level > 0.5
        tails: list[Estimate] = []

        def excess(counts: list[int]) -> Estimate:
            events = [compare("gt" if is_upper else "le", y, k) for k in counts]
            tails.append(self.expect(context, events, None))
            return float(1 - level) - tails[-1] if is_upper else tails[-1] - float(level)

        mean, square = self.after.expect(context, powers, None).value
        found = least_reaching(excess, rough_quantile(mean, square, float(level)), self.counts[y])
        if found is None or not tails:
            return None
        return Estimate(float(found), 0.0, tails[-1].method, evidence=tails[-1].evidence)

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
