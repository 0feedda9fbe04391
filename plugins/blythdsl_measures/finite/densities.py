"""Entropy and distances of distributions with densities, as expectations of their logarithms."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import ONE, ZERO, Formula, add, apply, compare, exp, log, log_of, where
from blythdsl.objects import NeedsNumbers, stand_in
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval, integers
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.numbers import EPSILON, Estimate, describe
from blythdsl.sets import Divergence
from blythdsl_measures.finite.normals import of_normals, variation_of_normals

_TRIAL = integers(0, 1)


@dataclass(frozen=True)
class _LogDensity:
    """A distribution's components in given variables, and the logarithm of their total mass."""

    components: tuple[Component, ...]
    log_mass: float
    error: float

    @staticmethod
    def of(context: Context, measure: Measure, at: Sequence[Formula]) -> _LogDensity:
        components = measure.components_over(at)
        if measure.is_probability:
            return _LogDensity(components, 0.0, 0.0)
        mass = measure.total_mass(context)
        if not 0 < stand_in(mass) < math.inf:
            raise NoAnswer(f"this {measure.kind} is not a distribution: its mass is {mass.value}")
        log_mass = mass.log()
        return _LogDensity(components, log_mass.value, log_mass.error)

    @property
    def kinds(self) -> set[tuple[bool, ...]]:
        return {_kind(component) for component in self.components}

    def part(self, kind: tuple[bool, ...]) -> tuple[Formula, Formula]:
        """Where the components of one kind live, and their log-density there."""
        alike = [component for component in self.components if _kind(component) == kind]
        supports = [
            apply("and", ONE, *(domain.contains(x) for x, domain in component.domains))
            for component in alike
        ]
        logs = [log_of(component.stable_density) for component in alike]
        if len(alike) < 2:
            return apply("or", 0, *supports), add(*logs, -self.log_mass)
        logs = [where(*pair, -math.inf) for pair in zip(supports, logs, strict=True)]
        top = apply("max", *logs)
        total = top + log(add(*(exp(each - top) for each in logs)))
        return apply("or", *supports), where(
            compare("gt", top, -math.inf), total, top
        ) - self.log_mass


def _kind(component: Component) -> tuple[bool, ...]:
    """Which coordinates are measured by length. Densities of different kinds do not compare."""
    return tuple(isinstance(domain, Interval) for _, domain in component.domains)


def distance_of_measures(
    divergence: Divergence | None, context: Context, first: Any, second: Any = None
) -> Any:
    """Relative entropy or total variation; with no `divergence`, the entropy of the first."""
    name = divergence.name if divergence else "entropy"
    for side in (first, second) if divergence else (first,):
        if not isinstance(side, Measure):
            raise ProgramError(f"`{name}` cannot compare a family with {describe(side)}")
    if second is not None and len(first.coordinates) != len(second.coordinates):
        raise ProgramError(
            f"`{name}` needs distributions of one dimension, not {len(first.coordinates)} and "
            f"{len(second.coordinates)}"
        )
    adds_up = divergence is None or divergence.is_entropy
    if adds_up and (closed := of_normals(first, second)) is not None:
        return closed
    if first.unknowns or (second and second.unknowns):
        formula = (_as_formula if adds_up else _variation)(first, second)
        if formula is None:
            raise NeedsNumbers
        return formula
    if adds_up and (pairs := _independent_pairs(first, second)):
        terms = (n * distance_of_measures(divergence, context, *pair) for pair, n in pairs.items())
        return reduce(operator.add, terms)
    if adds_up and (by_terms := _by_representation(context, first, second)) is not None:
        return by_terms
    try:
        return _integrated(context, divergence, first, second)
    except Unverified:
        laws = [first] if second is None else [first, second]
        if not all(isinstance(law, Law) and law.family is first.family for law in laws):
            raise
        if not (mirrored := first.family.mirrored):
            raise
        # Floats are finer beside 0 than beside 1, and a reflection changes none of these.
        return _integrated(
            context, divergence, *(law.family.member(mirrored(**law.parameters)) for law in laws)
        )


def _independent_pairs(first: Measure, second: Any) -> Counter[tuple[Measure, Any]]:
    """The coordinates' laws side by side, with their counts; none unless both are independent."""
    if not (isinstance(first, Independent) and isinstance(second, Independent | None)):
        return Counter()
    return Counter(
        zip(first.parts, second.parts if second else [None] * len(first.parts), strict=True)
    )


def _as_formula(first: Measure, second: Measure | None) -> Formula | None:
    from blythdsl_measures.finite.exponential_families import within_a_family

    pairs = _independent_pairs(first, second) or {(first, second): 1}
    terms = [(term := within_a_family(*pair)) and n * term for pair, n in pairs.items()]
    return None if None in terms else add(*filter(None, terms))


def _variation(first: Measure, second: Measure) -> Formula | None:
    own, other = first.underlying, second.underlying
    if isinstance(own, Law) and isinstance(other, Law) and own.support == other.support == _TRIAL:
        gap = exp(own.log_density(ONE)) - exp(other.log_density(ONE))
        return where(apply("and", own.valid, other.valid), abs(gap), math.nan)
    return variation_of_normals(first, second)


def _by_representation(context: Context, first: Measure, second: Any) -> Estimate | None:
    """For two vector laws of one family: each term of the log ratio needs only its coordinates."""
    from blythdsl.integration import summands

    own, other = first.underlying, second and second.underlying
    if not (
        isinstance(own, VectorLaw) and isinstance(other, VectorLaw) and own.family.representation
    ):
        return None
    if not other.belongs_to(own.family) or own.support != other.support:
        return None
    logs = [law.log_density(own.coordinates) for law in (own, other)]
    terms = list(summands(logs[0] - logs[1], {x.value for x in own.coordinates}))
    means = own.expect(context, terms, None)
    found: Estimate = reduce(operator.add, (means[j] for j in range(len(terms))))
    rounding = 16 * EPSILON * sum(map(_offset, logs))
    return replace(found, value=max(found.value, 0.0), error=found.error + rounding)


def _integrated(
    context: Context, divergence: Divergence | None, first: Measure, second: Any = None
) -> Estimate:
    own = _LogDensity.of(context, first, first.coordinates)
    if divergence is None:
        return _entropy(context, first, own)
    return _distance(
        context, divergence, first, own, _LogDensity.of(context, second, first.coordinates)
    )


def _mean(context: Context, measure: Measure, formula: Formula, error: float) -> Estimate:
    found: Estimate = measure.expect(context, [formula], None)[0]
    return replace(found, error=found.error + error)


def _entropy(context: Context, measure: Measure, own: _LogDensity) -> Estimate:
    if len(own.kinds) > 1:
        raise NoAnswer("a distribution with both atoms and a density has no entropy")
    return _mean(context, measure, -own.part(*own.kinds)[1], own.error)


def _distance(
    context: Context, divergence: Divergence, measure: Measure, own: _LogDensity, other: _LogDensity
) -> Estimate:
    shared: Formula = ZERO
    log_ratio: Formula = ZERO
    rounding = 4 * EPSILON
    # An atom takes precedence over the density that passes through its point.
    for place, kind in enumerate(sorted(own.kinds, key=sum, reverse=True)):
        (support, mine), (covered, theirs) = own.part(kind), other.part(kind)
        support = support if place else ONE
        shared = where(support, covered, shared)
        log_ratio = where(support, mine - theirs, log_ratio)
        # Large constants cancel in the difference, which then shows nothing of their rounding.
        rounding += 16 * EPSILON * (_offset(mine) + _offset(theirs))
    if divergence.has_corners:
        excess = where(compare("gt", log_ratio, 0), -apply("expm1", -log_ratio), 0)
        integrand = where(shared, excess, 1)
    elif _is_possible(context, measure, apply("not", shared)):
        reason = "the first distribution has mass where the second has none"
        return Estimate(math.inf, 0.0, "supports", reason)
    else:
        integrand = where(shared, log_ratio, 0)
    error = own.error + other.error + rounding
    try:
        found = _mean(context, measure, integrand, error)
    except Unverified:
        # Between laws that all but coincide it has no digits of its own, and is 0 beside 1.
        found = _mean(context, measure, integrand + 1, error) - 1
    return replace(found, value=max(found.value, 0.0))


def _offset(formula: Formula) -> float:
    """The size of a sum's constant term, if it is finite."""
    last = formula.args[-1] if formula.op == "add" else formula
    return abs(float(last.value)) if last.is_constant and math.isfinite(last.value) else 0.0


def _is_possible(context: Context, measure: Measure, event: Formula) -> bool:
    """Whether one can condition on the event: its probability may be too small for a float."""
    if event.is_constant:
        return event is ONE
    try:
        measure.expect(context, [ONE], event)
    except Unverified:
        raise
    except NoAnswer:
        return False
    return True
