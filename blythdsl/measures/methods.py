"""`.density(t)`, `.cdf(t)` and `.inverse_cdf(p)` of a distribution of one number."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.formula import (
    ZERO,
    Formula,
    add,
    apply,
    compare,
    const,
    substitute,
    var,
    walk,
    where,
)
from blythdsl.formula.chances import complemented
from blythdsl.measures import closed_forms
from blythdsl.measures.computed_tails import TAIL_ACCURACY
from blythdsl.measures.propagation import Form, propagated
from blythdsl.measures.totals import check_over_own_domain
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.approximations import wide_parts
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Interval, Stretch
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.functions import is_symbolic
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import (
    EPSILON,
    Estimate,
    Floats,
    as_factor,
    as_float,
    as_floats,
    as_formula,
    as_items,
    as_scalar,
    is_list,
)
from blythdsl.objects.values import NeedsNumbers, leaves

_POINT, _UPPER = "the point", "the side"
# That of the special functions in a density; cancellation in its exponent is added to it.
_DENSITY_ACCURACY = 2e-13
# Fewer terms are as quickly summed. A sum of more has about this relative error.
_LONG_RANGE, _AS_A_SUM = 500, 1e-10
_SMALL = frozenset(range(-100, 101))
_FINITE = compare("lt", abs(var(_POINT)), math.inf)


def method_at(context: Context, measure: Measure, name: str, argument: Any) -> Any:
    if isinstance(measure.underlying, Law | VectorLaw):
        measure = measure.underlying
    is_vector = isinstance(measure, Independent | VectorLaw) and measure.is_probability
    if name == "density" and is_vector:
        return _vector_density(context, measure, argument)
    if list(measure.shape.values()) != [None]:
        raise ProgramError(
            f"`.{name}` needs a distribution of one number",
            hint="for several, ask with brackets, as in `.P[x[1] <= 0]`",
        )
    run = {"density": _density, "cdf": _cdf, "inverse_cdf": _inverse_cdf}[name]
    return run(context, measure, argument)


def _density(context: Context, measure: Measure, t: Any) -> Any:
    if not isinstance(measure, Law):
        return _general_density(context, measure, t)
    if _has_unknowns(measure, t) or not isinstance(measure.support, Stretch):
        check_over_own_domain(context, measure)
        return _each(partial(closed_forms.density, measure), t)
    return _closed(context, measure, _density_form, {_POINT: _points(t)}, _error_of(t))


def _cdf(context: Context, measure: Measure, t: Any) -> Any:
    if isinstance(measure, Law) and isinstance(measure.support, Stretch):
        if _has_unknowns(measure, t):
            check_over_own_domain(context, measure)
            return _each(lambda at: closed_forms.tails(measure, at)[0], t)
        if measure.has_tails:
            found = _closed(context, measure, _cdf_form, {_POINT: _points(t)}, _error_of(t))
            # A step of the formula may underflow, where an integral of the density does not.
            if is_list(t) or found.extended or not found.value < found.error or _error_of(t):
                return found
    _need_numbers(measure, t)
    (x,), points = measure.coordinates, _points(t)
    below = measure.expect(context, [compare("le", x, point) for point in points.ravel()], None)
    return below[np.arange(points.size).reshape(points.shape)]


def tail_chance(context: Context, measure: Measure, event: Formula) -> Estimate | None:
    """The chance that a count with a long range passes a number, if its tails have the digits."""
    law, (x, *_) = measure.underlying, measure.coordinates
    if not (isinstance(law, Law) and law.family.tails and isinstance(law.support, Integers)):
        return None
    if _has_unknowns(law, 0) or np.ptp(law.support.bounds()) < _LONG_RANGE:
        return None
    t, is_upper = closed_forms.half_line(law, event, x) or (x, False)
    if not (isinstance(t.value, Fraction | float) and -1e15 < t.value < 1e15):
        return None
    with suppress(Unverified):
        form = _upper_form if is_upper else _cdf_form
        found = _closed(context, law, form, {_POINT: np.array(float(math.floor(t.value)))}, 0.0)
        if not found.extended and found.error < _AS_A_SUM * found.value:
            return found
    return None


def _inverse_cdf(context: Context, measure: Measure, p: Any) -> Any:
    if any(map(_is_too_near_an_end, leaves(p))):
        raise Unverified("a quantile's level must be 0, 1, or at least 2e-308 away from both")
    if isinstance(measure, Law) and measure.has_tails:
        if _has_unknowns(measure, p):
            return _each(partial(_quantile_formula, measure), p)
        upper = _levels(p) > 0.5
        tail = np.where(upper, _complements(p, isinstance(measure.support, Integers)), _levels(p))
        return _closed(
            context, measure, _quantile_form, {_POINT: tail, _UPPER: upper}, _error_of(p)
        )
    _need_numbers(measure, p)
    if _levels(p).ndim:
        return Estimate.listed([_inverse_cdf(context, measure, each) for each in as_items(p, "p")])
    # A fraction stays exact: as a float, a level near 1 would lose its distance from 1.
    return measure.quantile(context, measure.coordinates[0], as_scalar(p, "p"), None)


def _is_too_near_an_end(level: Any) -> bool:
    if isinstance(level, Estimate):
        return bool(level.wide[0].is_tiny.any())
    return isinstance(level, Fraction) and 0 < min(level, 1 - level) < SMALLEST_NORMAL


def _has_unknowns(law: Law, argument: Any) -> bool:
    return is_symbolic(argument) or not all(p.is_constant for p in law.parameters.values())


def _need_numbers(measure: Measure, argument: Any) -> None:
    if is_symbolic(argument) or (isinstance(measure, Law) and _has_unknowns(measure, 0)):
        raise NeedsNumbers


def _each(form: Callable[[Formula], Formula], argument: Any) -> Any:
    if is_list(argument):
        return tuple(_each(form, item) for item in as_items(argument, "the argument"))
    return form(as_formula(argument, "the argument"))


def _points(argument: Any) -> Floats:
    points = as_floats(argument, "the argument")
    if np.isnan(points).any():
        raise ProgramError("the argument must be a number, not `undefined`")
    return points


def _levels(argument: Any) -> Floats:
    levels = _points(argument)
    outside = (levels < 0) | (levels > 1)
    if outside.any():
        raise ProgramError(f"a probability must lie in [0, 1], not {const(levels[outside][0])}")
    return levels


def _complements(levels: Any, discrete: bool) -> Any:
    """1 - level, exactly for a fraction. A rounded level still counts as the step that it names."""
    if isinstance(levels, tuple):
        return np.array([_complements(level, discrete) for level in levels], float)
    level: Any = as_floats(levels, "p") if is_list(levels) else as_scalar(levels, "p")
    if not isinstance(level, float | np.ndarray):
        return float(1 - level)
    return 1 - level + discrete * 4 * EPSILON * (level < 1)


def _error_of(argument: Any) -> Any:
    if isinstance(argument, tuple):
        items = (np.broadcast_to(_error_of(i), as_floats(i, "t").shape) for i in argument)
        return np.array(list(items), float)
    return argument.error if isinstance(argument, Estimate) else 0.0


def _quantile_formula(law: Law, level: Formula) -> Formula:
    tail, upper = apply("min", level, complemented(1 - level)), compare("gt", level, 0.5)
    return closed_forms.inverse_cdf(law, tail, upper)


def _density_form(law: Law) -> Form:
    density = _FINITE * closed_forms.density(law, var(_POINT))
    return Form(density, _DENSITY_ACCURACY + _cancellation(density), 2 * EPSILON, _interior(law))


def _cdf_form(law: Law) -> Form:
    return Form(closed_forms.tails(law, var(_POINT))[0], None, 2 * EPSILON, _interior(law))


def _upper_form(law: Law) -> Form:
    return Form(closed_forms.tails(law, var(_POINT))[1], None, 2 * EPSILON, _interior(law))


def _interior(law: Law) -> Formula:
    support, t = law.support, var(_POINT)
    if not isinstance(support, Interval):
        return ZERO
    return apply("and", compare("gt", t, support.low), compare("lt", t, support.high))


def _quantile_form(law: Law) -> Form:
    value = closed_forms.inverse_cdf(law, var(_POINT), var(_UPPER))
    continuous = const(isinstance(law.support, Interval))
    return Form(value, 4 * EPSILON * continuous, 2 * TAIL_ACCURACY, continuous)


def _closed(
    context: Context,
    law: Law,
    build: Callable[[Law], Form],
    at: Mapping[str, Any],
    error: Any,
) -> Estimate:
    written = law.written or law.parameters
    key = (law.family, tuple(written), build)
    form = context.cached(key, lambda: build(closed_forms.with_unknowns(law)))
    whole = {each.name for each in law.family.parameters if isinstance(each.domain, Integers)}
    # A small whole number is exact, and often special: Beta(1, b) is positive at 0.
    whole |= {name for name, value in written.items() if value.value in _SMALL}
    doubts = {name: 0.0 if name in whole else 2 * EPSILON for name in written}
    doubts[_POINT] = 0.0 if isinstance(law.support, Integers) else form.doubt
    values = {**{name: as_floats(value, name) for name, value in written.items()}, **at}
    found = propagated(form, values, doubts, {**law.errors, _POINT: error})
    if np.isnan(found.value).any():
        raise Unverified(f"this takes {law} beyond the numbers that a float can hold")
    return found


def _general_density(context: Context, measure: Measure, t: Any) -> Any:
    components = measure.components_over([var(_POINT)])
    if len({isinstance(each.domains[0][1], Interval) for each in components}) > 1:
        raise NoAnswer(
            "this distribution has both atoms and a continuous part, so it has no density",
            hint="use `.cdf`, or `.P[...]` for an atom",
        )
    mass = context.cached((measure, "mass"), lambda: context.call("mass", measure))
    total, error = wide_parts(mass)
    if not 0 < total.mantissa < math.inf:
        amount = const(float(total.floats))
        raise NoAnswer(f"this measure has mass {amount}, so it has no probability density")
    formula = closed_forms.joint_density(components) / as_factor(mass, "the mass")
    if is_symbolic(t) or isinstance(t, str) or formula.variables - {_POINT}:
        return _each(lambda point: substitute(formula, {var(_POINT): point}), t)
    accuracy = _DENSITY_ACCURACY + float((error / total).floats) + _cancellation(formula)
    discrete = not isinstance(components[0].domains[0][1], Interval)
    doubts = {_POINT: 0.0 if discrete else 2 * EPSILON}
    return propagated(
        Form(_FINITE * formula, accuracy, 0.0),
        {_POINT: _points(t)},
        doubts,
        {_POINT: _error_of(t)},
        getattr(mass, "method", "closed form"),
    )


def _vector_density(context: Context, measure: Measure, t: Any) -> Any:
    at, items = measure.coordinates, as_items(t, "the argument")
    if len(items) != len(at):
        raise ProgramError(f"the argument must have {len(at)} numbers, not {len(items)}")
    if isinstance(measure, VectorLaw):
        check_over_own_domain(context, measure)
        formula = measure.density_at(at)
    else:
        formula = closed_forms.joint_density(measure.components)
    names = [x.value for x in at]
    if is_symbolic(t) or not formula.variables <= set(names):
        return substitute(
            formula, {x: as_formula(i, "each item") for x, i in zip(at, items, strict=True)}
        )
    values = {name: as_float(item, "each item") for name, item in zip(names, items, strict=True)}
    errors = {name: _error_of(item) for name, item in zip(names, items, strict=True)}
    form = Form(formula, _DENSITY_ACCURACY + _cancellation(formula), 0.0)
    return propagated(form, values, dict.fromkeys(names, 2 * EPSILON), errors)


def _cancellation(density: Formula) -> Formula:
    """The relative error that rounding the terms of its exponents gives a density."""
    exponents = [node.args[0] for node in walk(density) if node.op == "exp"]
    terms = [term for each in exponents for term in (each.args if each.op == "add" else (each,))]
    return 8 * EPSILON * add(*(where(compare("lt", abs(t), math.inf), abs(t), 0) for t in terms))
