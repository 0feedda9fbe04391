"""The values that `prior`, `family` and `model` declare, and the checks that they must pass."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.analysis.like_terms import Alike, by_shape, number
from blythdsl.decisions.declarations import Model
from blythdsl.decisions.priors import refuse_mass_outside, variable_of
from blythdsl.errors import ProgramError
from blythdsl.formula import (
    ONE,
    Formula,
    add,
    apply,
    compare,
    const,
    multiply,
    substitute,
    var,
    walk,
)
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.scaling import Scaling, log_of
from blythdsl.formula.signs import is_nonnegative
from blythdsl.measures.mixtures import Mixture, Renamed, named_as, shape_text
from blythdsl.measures.totals import check_density, check_over
from blythdsl.objects import probes
from blythdsl.objects.compounds import Hierarchy, Rows, Unsized
from blythdsl.objects.context import Context
from blythdsl.objects.domains import (
    Domain,
    Finite,
    Integers,
    Interval,
    Space,
    Variable,
    integers,
)
from blythdsl.objects.families import Family, Law, Member, Parameter
from blythdsl.objects.measures import Component, Density, Independent, Measure, as_measure

_MOST_SEARCHED = 8
# The shares of a mixture are written exactly, so their sum misses 1 only by rounding.
_SHARES_ROUNDING = 1e-12


def prior_by_density(
    context: Context, name: str, variables: tuple[Variable, ...], density: Formula
) -> Measure:
    _refuse_negative(density, variables, f"the density of `{name}`")
    return Density(variables, density, name)


def _place_of(fault: Formula, variables: Sequence[Variable], *, extreme: bool = True) -> str | None:
    # On a simplex the last coordinate is what the others leave.
    domains = [pair for each in variables for pair in each.domains]
    rests = {c: d.points[0] for c, d in domains if isinstance(d, Finite) and d.variables}
    tied = [d.contains(c) for c, d in domains if d.variables and c not in rests]
    tied += [compare("gt", rest, _SHARES_ROUNDING) for rest in rests.values()]
    fault = substitute(fault, rests)
    axes = ((c, each.axis) for each in variables for c in each.coordinates)
    point = probes.counterexample(apply("and", fault, *tied), axes, extreme=extreme)
    return None if point is None else point.text(0) or "every point"


def _refuse_negative(
    density: Formula, variables: Sequence[Variable], what: str, inside: Formula = ONE
) -> None:
    # The mantissa has the sign of the density, and neither overflows nor underflows.
    sign = Scaling().split(density)[0]
    if sign.is_constant and isinstance(sign.value, str):
        raise ProgramError(f"{what} must be a number, not text")
    # A formula may have no value at a single point of an interval, which carries no mass.
    nearby = {
        c: c * (1 + 1e-7) + 1e-13
        for each in variables
        if isinstance(each.axis, Interval)
        for c in each.coordinates
        if c.value in sign.variables
    }
    there = substitute(sign, nearby)
    interior = [v.axis.contains(nearby[c]) for v in variables for c in v.coordinates if c in nearby]
    undefined = apply("and", inside, apply("missing", sign), apply("missing", there), *interior)
    if place := _place_of(undefined, variables):
        raise ProgramError(f"{what} is undefined at {place}")
    if is_nonnegative(density):
        return
    negative = [compare("lt", each, -1e-13 * (not sign.is_constant)) for each in (sign, there)]
    if place := _place_of(apply("and", inside, *negative), variables):
        raise ProgramError(f"{what} is negative at {place}")


def prior_like(
    context: Context, name: str, variables: Mapping[str, Domain | None], measure: Any
) -> Measure:
    base = as_measure(measure, f"the law of `{name}`", list(variables))
    shape = dict(base.shape)
    if shape.keys() != variables.keys():
        shape = _new_shape(name, variables, base)
    prior = Renamed(base, shape, name)
    stated = [Variable.over(each, domain) for each, domain in variables.items() if domain]
    for variable in stated:
        if variable.size != shape[variable.name]:
            raise ProgramError(
                f"`{name}` has {variable}, but its law is on {shape_text(base.shape)}",
                hint="`iid(law, n)` gives n independent coordinates",
            )
    refuse_mass_outside(context, prior.components, stated, f"`{name}`")
    return prior


def _new_shape(
    name: str, variables: Mapping[str, Domain | None], base: Measure
) -> dict[str, int | None]:
    if len(variables) == len(base.shape):
        if variables.keys() & base.shape.keys() and len(variables) > 1:
            raise ProgramError(
                f"`{name}` must keep all the names of its law, {shape_text(base.shape)}, or none"
            )
        return dict(zip(variables, base.shape.values(), strict=True))
    shape = {n: d.dimension if isinstance(d, Space) else None for n, d in variables.items()}
    if named_as(base, shape) is None:
        raise ProgramError(
            f"`{name}` is on {shape_text(shape)}, but its law is on {shape_text(base.shape)}"
        )
    return shape


@dataclass(frozen=True)
class _Written:
    """A declared family's support and density, for any parameters."""

    variable: Formula
    domain: Domain
    formula: Formula

    def support(self, /, **parameters: Formula) -> Domain:
        return self.domain.substituted({var(name): value for name, value in parameters.items()})

    def log_density(self, x: Formula, /, **parameters: Formula) -> Formula:
        replacements = {var(name): value for name, value in parameters.items()}
        return substitute(self.formula, {**replacements, self.variable: x})


def declared_family(
    context: Context,
    name: str,
    parameters: tuple[Variable, ...],
    variable: str,
    support: Domain,
    density: Formula,
) -> Family:
    if isinstance(support, Space) or any(each.size for each in parameters):
        raise ProgramError(
            f"the variable and the parameters of `{name}` must be single numbers",
            hint="`iid(law, n)` gives n independent coordinates",
        )
    x = var(variable)
    everywhere = support
    if support.variables:
        whole = Integers if isinstance(support, Integers) else Interval
        everywhere = whole(const(-math.inf), const(math.inf))
    inside = support.contains(x) if support.variables else ONE
    what = f"the density of `{name}`"
    _refuse_negative(density, (*parameters, Variable(variable, everywhere)), what, inside)
    check_density((Component(((x, support),), density),), parameters, what)
    written = _Written(x, support, log_of(density))
    return Family(
        name,
        tuple(
            Parameter(each.name, each.axis, may_be_label=each.axis.has_labels)
            for each in parameters
        ),
        written.support,
        written.log_density,
        help=f"A declared family, with density {density} for {variable} in {support}.",
    )


def declared_model(
    context: Context,
    name: str,
    parameters: tuple[Variable, ...],
    lines: Mapping[str, Any],
    future: Collection[str] = (),
) -> Model:
    laws = {}
    for observation, value in lines.items():
        what = f"the law of `{observation}`"
        law = laws[observation] = as_measure(value, what)
        if isinstance(law, Unsized):
            counts = integers(0, math.inf).contains(law.size)
            if place := _place_of(apply("not", counts), parameters, extreme=False):
                raise ProgramError(f"the size of `{observation}` is not a whole number at {place}")
        law = _one_draw(law, what)
        _refuse_bad_parameters(law, parameters, what)
        check_over(context, law, parameters)
        mass = _known_mass(law)
        if mass is None:
            check_density(law.components, parameters, what)
        elif place := _place_of(compare("gt", abs(mass - 1), _SHARES_ROUNDING), parameters):
            total = f"it totals {mass}" if mass.is_constant else f"it does not at {place}"
            raise ProgramError(f"{what} must total 1, but {total}")
    observed = {x: law for x, law in laws.items() if x not in future}
    return Model(name, parameters, observed, {y: law for y, law in laws.items() if y in future})


def _one_draw(law: Measure, what: str) -> Measure:
    """The part of a line that has to be checked."""
    if isinstance(law, Rows | Unsized):
        return law.law
    if len(law.shape) != 1:
        raise ProgramError(f"{what} must be on one variable, not on {shape_text(law.shape)}")
    return law


def with_level(prior: Hierarchy, name: str, value: Any) -> Hierarchy:
    """With one more variable, whose law may depend on the earlier ones."""
    what = f"the law of `{name}`"
    law = as_measure(value, what)
    if isinstance(law, Unsized):
        raise ProgramError(f"the size of `{name}` must be a number, not {law.size}")
    _refuse_bad_parameters(_one_draw(law, what), prior.variables, what)
    variable = variable_of(name, law, prior.variables)
    return replace(prior, variables=(*prior.variables, variable), laws=(*prior.laws, law))


def _known_mass(measure: Measure) -> Formula | None:
    if isinstance(measure, Independent):
        known = {part: _known_mass(part) for part in dict.fromkeys(measure.parts)}
        factors = [mass for part in measure.parts if (mass := known[part])]
        return multiply(*factors) if len(factors) == len(measure.parts) else None
    if not isinstance(measure, Mixture):
        return ONE if measure.is_probability else None
    masses = [_known_mass(part) for _, part in measure.parts]
    terms = [share * m for (share, _), m in zip(measure.parts, masses, strict=True) if m]
    return add(*terms) if len(terms) == len(masses) else None


def _suspects(alike: Alike, parameters: Sequence[Variable]) -> list[Formula]:
    """Of conditions that differ only in their data, those worth a search over the whole domain.

    They are the extreme ones, and one that fails when all are tried together at some points.
    """
    if len(alike.members) <= _MOST_SEARCHED:
        return alike.members
    domains = [
        (c, each.axis)
        for each in parameters
        for c in each.coordinates
        if c.value in alike.shape.variables
    ]
    points = probes.probe_points(domains, (), decades=4, count=100)
    values = {name: column[:, None] for name, column in points.items()}
    values |= {number(j).value: column for j, column in enumerate(alike.numbers.T)}
    faults = np.atleast_2d(evaluate_formula(alike.shape, values) == 0).sum(axis=0)
    return [*alike.extremes, alike.members[faults.argmax()]]


def _refuse_bad_parameters(measure: Measure, parameters: Sequence[Variable], what: str) -> None:
    if isinstance(measure, Independent):
        distinct = list(dict.fromkeys(measure.parts))
        laws = {part.valid: part for part in distinct if isinstance(part, Law)}
        chosen = [laws[valid] for alike in by_shape(laws) for valid in _suspects(alike, parameters)]
        for part in [*chosen, *(part for part in distinct if not isinstance(part, Law))]:
            _refuse_bad_parameters(part, parameters, what)
    elif isinstance(measure, Mixture):
        for share, part in measure.parts:
            if place := _place_of(compare("lt", share, 0), parameters):
                raise ProgramError(f"in {what}, the share {share} is negative at {place}")
            _refuse_bad_parameters(part, parameters, what)
    elif isinstance(measure, Member):
        # Far out, exp(theta) is 0 or inf and a logistic is 0 or 1, but only by rounding.
        valid = measure.valid
        saturating = any(
            node.op in ("exp", "erf", "tanh", "opaque")
            or (node.op == "pow" and node.args[1].variables)
            for node in walk(valid)
        )
        if place := _place_of(apply("not", valid), parameters, extreme=not saturating):
            raise ProgramError(
                f"{what}, {measure}, has a parameter outside its domain at {place}",
                hint="narrow the domain of the model's parameter",
            )
