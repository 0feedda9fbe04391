"""The mass of a prior, and the proper priors that approach it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from blythdsl.analysis import features_of
from blythdsl.decisions import Weights
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import ONE, ZERO, Formula, apply, compare, const, is_nonnegative
from blythdsl.measures import shape_text
from blythdsl.objects import Product, symbol_of
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.integrals import Integration, Status
from blythdsl.objects.measures import Component, Measure, as_measure
from blythdsl.objects.numbers import as_formula, as_kind, plain
from blythdsl.tables import Table
from blythdsl_measures.integrals.arguments import Point, for_each
from blythdsl_measures.integrals.normalised import Normalised

# A weight that is 1 in exact arithmetic may be computed just above it.
_ROUNDED_ONE = 1 + 1e-12


def mass(context: Context, /, prior: Any) -> Any:
    """The total mass of a measure, which may be `inf`. A table, as a prior, has mass 1."""
    if isinstance(prior, Table):
        return 1
    measure = as_measure(prior, "the argument of `mass`")
    return 1 if measure.is_probability else measure.total_mass(context)


def weighted(
    context: Context,
    shape: Mapping[str, int | None],
    components: Sequence[Component],
    weights: Weights,
    index: Formula,
) -> tuple[Component, ...]:
    """The components times one of a sequence of weights, which must lie in [0, 1]."""
    *names, last = weights.parameters
    symbols = {name: symbol_of(name, size) for name, size in shape.items()}
    if list(shape) == ["x"] and len(names) == 1:
        symbols = {names[0]: symbols["x"]}
    for name in names:
        if name not in symbols:
            raise ProgramError(
                f"`{weights.name}` is a function of `{name}`, which is not a variable of the prior",
                hint=f"the prior is on {shape_text(shape)}",
            )
    if last in weights.domains and weights.domains[last].contains(index) is ZERO:
        raise ProgramError(f"`{last}` must lie in {weights.domains[last]}, but it is {index}")
    value = context.call(weights, **{name: symbols[name] for name in names}, **{last: plain(index)})
    weight = as_formula(value, f"the value of `{weights.name}`")
    if not weight.is_condition:
        for part in components:
            _check_weight(weight, part, f"`{weights.name}`", f"{last} = {index}")
    return tuple(part.times(weight) for part in components)


def _check_weight(weight: Formula, part: Component, name: str, index: str) -> None:
    """Only a negative weight would make an answer wrong, so only that must be ruled out."""
    signed = ONE if is_nonnegative(weight) else compare("ge", weight, 0)
    sign, size = (
        Product(part.domains).decide(claim)
        for claim in (signed, compare("le", weight, _ROUNDED_ONE))
    )
    point = size.counterexample if sign.counterexample is None else sign.counterexample
    if point is not None:
        place = "".join(f"{variable} = {const(value)}, " for variable, value in point.items())
        raise ProgramError(f"weights must lie in [0, 1], but {name} does not at {place}{index}")
    if not sign.proved:
        raise Unverified(
            f"{name} could not be shown never to be negative, at {index}",
            hint="write it as max(0, ...)",
        )


def _restricted(context: Context, measure: Measure, k: Formula) -> tuple[Component, ...]:
    """Within k of the origin, and no nearer than 1 / k to a pole of the density."""
    if isinstance(k.value, str) or not k.value > 0:
        raise ProgramError(f"`k` must be a positive number, not {k}")
    found = []
    for part in measure.components:
        tests = []
        for x, domain in part.domains:
            if not domain.has_labels:
                tests.append(compare("le", abs(x), k))
            if isinstance(domain, Interval):
                poles = features_of(part.density, (), x).poles
                tests += [compare("ge", abs(x - pole), 1 / k) for pole in poles if pole.is_constant]
        found.append(part.times(apply("and", ONE, *tests)))
    if context.solve(Integration(tuple(found))).answer.status.any():
        # A density that is bounded on a bounded set has finite mass there.
        return tuple(part.times(compare("le", part.density, k)) for part in found)
    return tuple(found)


def proper(context: Context, /, prior: Any, weights: Any = None, **index: Any) -> Any:
    """The proper prior that is proportional to `prior` times the k-th of the `weights`.

    Write `proper(flat, taper, k = 4)`; a list of indices gives a list. `.normalizer` is the mass
    Z before scaling. Without weights, the prior is restricted to within k of the origin and to at
    least 1 / k from each pole of its density: sets of finite mass that rise to the whole domain.
    """
    sequence = None if weights is None else as_kind(weights, Weights, "`weights`")
    measure = as_measure(prior, "the prior")
    name = sequence.parameters[-1] if sequence else "k"

    def at(point: Point) -> Measure:
        (k,) = point[name]
        if sequence:
            components = weighted(context, measure.shape, measure.components, sequence, k)
        else:
            components = _restricted(context, measure, k)
        found = context.solve(Integration(components)).answer
        if found.status[0, 0] != Status.FINITE:
            raise NoAnswer(
                f"at {name} = {k} the weighted prior is still improper: {found.reasons[0, 0]}"
            )
        if not found.values[0, 0] > 0:
            raise NoAnswer(
                f"at {name} = {k} the prior has no mass left", hint=f"take a larger {name}"
            )
        return Normalised("proper prior", measure.shape, components, found)

    return for_each("proper", index, {name: None}, at)
