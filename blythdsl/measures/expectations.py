"""Masses and expectations of a measure, as integrals that are posed to the backends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from blythdsl.analysis.intervals import enclose
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, Formula, walk
from blythdsl.numerics.wide import Wide
from blythdsl.objects.boxes import Product
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals, Integration, PastOneScale, Status
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate
from blythdsl.objects.values import NeedsNumbers

_MOST_AT_ONCE = 24
ONE_SCALE = 1e-200
"""An integral that is this small beside another on its scale may have lost parts to underflow."""
_UNDERFLOW = 1e-300


def integrals(
    context: Context,
    measure: Measure,
    factors: Sequence[Formula] = (ONE,),
    given: Formula | None = None,
    **options: Any,
) -> Integrals:
    """The factors' integrals over the event `given`, or over everything."""
    components = context.cached((measure, "components"), lambda: measure.components)
    if given is not None:
        components = tuple(component.times(given) for component in components)
    known = {c.value for c in measure.coordinates}.union(options.get("values", ()))
    formulas = [*factors, *(part.density for part in components)]
    formulas += [f for part in components for _, domain in part.domains for f in domain.formulas]
    if any(not formula.variables <= known for formula in formulas):
        raise NeedsNumbers
    problem = Integration(components, tuple(factors), measure=measure, given=given, **options)
    return context.solve(problem).answer


def total_integral(context: Context, measure: Measure) -> Integrals:
    return context.cached((measure, "total"), lambda: integrals(context, measure))


def total_mass(context: Context, measure: Measure) -> Estimate:
    return total_integral(context, measure).estimate(any_size=True)[0]


def require_proper(measure: Measure, mass: Integrals, given: Formula | None = None) -> None:
    """Refuse a measure that cannot be scaled to a distribution."""
    if mass.status[0, 0] != Status.FINITE and measure.is_probability:
        raise Unverified(f"the integral over this {measure.kind} was not seen to converge")
    if mass.status[0, 0] != Status.FINITE:
        raise NoAnswer(
            f"this {measure.kind} is improper, so it has no probabilities or expectations: "
            f"its mass is infinite, since {mass.reasons[0, 0]}"
        )
    if not mass.values[0, 0] > 0:
        if given is None:
            raise NoAnswer(f"this {measure.kind} has mass 0, so it has no probabilities")
        raise NoAnswer(f"the condition `{given}` has probability 0")


def require_finite(context: Context, measure: Measure) -> None:
    if not measure.is_probability:
        require_proper(measure, total_integral(context, measure))


def expectations(
    context: Context, measure: Measure, formulas: Sequence[Formula], given: Formula | None
) -> Estimate:
    if given is not None:
        require_finite(context, measure)
    parts = []
    for start in range(0, len(formulas), _MOST_AT_ONCE):
        some = formulas[start : start + _MOST_AT_ONCE]
        parts += _together(context, measure, some, given)
    for formula, part in zip(formulas, parts, strict=True):
        if math.isinf(part.value) and all(map(math.isfinite, interval_bounds(measure, formula))):
            raise Unverified(f"`{formula}` is bounded, but its integral was not seen to converge")
    return Estimate.listed(parts)


def interval_bounds(measure: Measure, formula: Formula) -> tuple[float, float]:
    """Values that the formula is proved not to pass, below and above. They may be infinite."""
    ranges = [enclose(formula, Product(part.domains).box()).ends for part in measure.components]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _together(
    context: Context, measure: Measure, formulas: Sequence[Formula], given: Formula | None
) -> list[Estimate]:
    try:
        found = integrals(context, measure, (ONE, *formulas), given)
    except PastOneScale:
        return [_alone(context, measure, formula, given) for formula in formulas]
    except Unverified:
        require_finite(context, measure)
        if len(formulas) == 1:
            raise
        # The factors share their panels and closed forms, and those of one may not suit another.
        return [part for each in formulas for part in _together(context, measure, [each], given)]
    mass, *sizes = found.sizes[:, 0]
    if mass < ONE_SCALE * max((size for size in sizes if size < math.inf), default=0):
        return [_alone(context, measure, formula, given) for formula in formulas]
    require_proper(measure, found, given)
    parts = []
    for j, (formula, size) in enumerate(zip(formulas, sizes, strict=True), start=1):
        part = found.ratio(j)[0]
        if measure.blur and size < math.inf:
            part = part.widened(Wide.of(2 * measure.blur * size / mass))
        part = _exact_if_constant(part, formula)
        if size < ONE_SCALE * mass and not formula.is_constant:
            try:
                part = _alone(context, measure, formula, given)
            except Unverified:
                # Too far out for its own digits; but only what underflows can have been lost.
                part = part.widened(Wide.of(_UNDERFLOW))
            if not part.error and any(node.op == "opaque" for node in walk(formula)):
                # A costly factor is not computed where the weight underflows.
                part = part.widened(Wide.of(_UNDERFLOW))
        parts.append(part)
    return parts


def _alone(context: Context, measure: Measure, formula: Formula, given: Formula | None) -> Estimate:
    """An expectation whose integral has a scale of its own, and so may be of any size."""
    mass = integrals(context, measure, given=given)
    require_proper(measure, mass, given)
    if formula.is_condition:
        # As a weight, a rare event's own peak guides the quadrature.
        found = integrals(context, measure, given=formula if given is None else formula * given)
    else:
        found = integrals(context, measure, (formula,), given)
    return found.estimate(any_size=True)[0] / mass.estimate(any_size=True)[0]


def _exact_if_constant(found: Estimate, formula: Formula) -> Estimate:
    if formula.is_constant:
        return replace(found, value=float(formula.value), error=0.0)
    return found
