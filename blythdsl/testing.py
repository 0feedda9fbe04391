"""The conformance suite for families. Every bundled family passes it."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from blythdsl.formula import ONE, Formula, add, compare, evaluate_formula, substitute, var
from blythdsl.formula.nodes import lift
from blythdsl.integration import Integral
from blythdsl.measures.closed_forms import density
from blythdsl.objects.domains import Integers, Stretch, coordinates
from blythdsl.objects.families import Family, Law, Reduction, VectorLaw
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats

TOLERANCE = 1e-9

_X, _T = var("x"), var("the point")
_LEVELS = np.array([1e-5, 0.03, 0.21, 0.43, 0.67, 0.94, 0.999])
_SAMPLE_SIZE = 3
# The mean of 1 / (1 + z^2) when the bulk lies ten scales from the location.
_NEAR = 0.01


def check_family(
    family: Family,
    parameters: Mapping[str, Any],
    *,
    mean: Any = None,
    variance: Any = None,
) -> None:
    """Check one member of a family, and raise `AssertionError` with the first fault.

    The density must total 1 and have the given moments, which may be `inf`, or `nan` for undefined.
    For a family of vectors they are lists, with a number for each coordinate.
    Each fast form that the family has must agree with the integrals of its density.
    """
    law = family.member(parameters)
    _require(bool(family.help), f"{family.name} has no help")
    _check_pickling(law)
    _close(_integrals(law, ONE), 1, f"the total mass of {law}")
    if isinstance(law, VectorLaw):
        _check_vector(law, mean, variance)
        return
    points = _quantiles(law)
    if law.has_tails:
        _check_tails(law, points)
    _check_moments(law, float(np.ptp(points[2:5])), mean, variance)
    _check_place(law, points)
    _check_stable_form(law, points)
    if family.sum_law:
        _check_sum(law, family.sum_law(2, **law.parameters), points[2:5])
    if family.sufficient:
        _check_reductions(law, points)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _close(found: Any, expected: Any, what: str, floor: float = 0.0) -> None:
    assert_allclose(
        found, expected, rtol=TOLERANCE, atol=TOLERANCE * floor, err_msg=f"{what} is wrong"
    )


def _integrals(law: Measure, factor: Formula, values: Mapping[str, Any] | None = None) -> Any:
    """Integrals of the density, which use none of the family's tails."""
    return Integral(law.components, [factor]).run(values or {}).estimate().value


def _check_pickling(law: Measure) -> None:
    try:
        pickle.dumps((law, law.components))
    except (pickle.PicklingError, AttributeError) as error:
        raise AssertionError(
            f"{law} cannot be sent to a worker; use functions of a module, not lambdas: {error}"
        ) from error


def _quantiles(law: Law) -> Floats:
    """Points across the bulk, roughly at `_LEVELS`, found from the density alone."""
    _, places, log_masses = Integral(law.components).nodes()
    order = places.argsort()
    below = np.exp(log_masses[order] - log_masses.max()).cumsum()
    points: Floats = places[order][np.searchsorted(below, _LEVELS * below[-1])]
    return points.round() if isinstance(law.support, Integers) else points


def _check_moments(law: Law, width: float, mean: float | None, variance: float | None) -> None:
    if mean is None and variance is None:
        return
    centre = _integrals(law, _X)[0]
    if mean is not None:
        _close(centre, mean, f"the mean of {law}", floor=width)
    if variance is not None:
        spread = _integrals(law, (_X - centre) ** 2) if math.isfinite(centre) else math.nan
        _close(spread, variance, f"the variance of {law}", floor=0 if variance else 1e-15)


def _check_vector(law: VectorLaw, mean: Any, variance: Any) -> None:
    at = law.coordinates
    means = [_integrals(law, x)[0] for x in at]
    variances = [
        _integrals(law, (x - m) ** 2)[0] if math.isfinite(m) else math.nan
        for x, m in zip(at, means, strict=True)
    ]
    width = math.sqrt(max(filter(math.isfinite, variances), default=1))
    if mean is not None:
        _close(means, mean, f"the mean of {law}", floor=width)
    if variance is not None:
        _close(variances, variance, f"the variance of {law}", floor=1e-6 * width**2)
    for mark in law.components[0].landmarks:
        # A bounded function, so that heavy tails do no harm.
        near = _integrals(law, 1 / (1 + ((mark.coordinate - mark.location) / mark.scale) ** 2))
        _require(
            near > _NEAR, f"the location and scale of {law} miss the bulk of {mark.coordinate}"
        )
    if law.family.representation:
        for x, y in combinations_with_replacement(at, 2):
            bump = 1 / (1 + ((x + 2 * y) / width) ** 2)
            draws, (rewritten,) = law.represented(bump)
            found = _integrals(draws, rewritten)
            _close(found, _integrals(law, bump), f"the representation of {law}")


def _check_place(law: Law, points: Floats) -> None:
    place = law.family.location_scale
    if place is None:
        return
    location, scale = (float(evaluate_formula(lift(f), {})) for f in place(**law.parameters))
    _require(
        0 < scale < math.inf and abs(location - points[3]) <= 10 * scale,
        f"the location {location} and scale {scale} of {law} miss its bulk, near {points[3]}",
    )


def _numbers(law: Law) -> dict[str, Any]:
    return {name: evaluate_formula(value, {}) for name, value in law.parameters.items()}


def _check_stable_form(law: Law, points: Floats) -> None:
    if law.family.stable is None:
        return
    formula = law.log_density(_X)
    terms = formula.args if formula.op == "add" else (formula,)
    textbook, size = (evaluate_formula(f, {"x": points}) for f in (formula, add(*map(abs, terms))))
    numbers = _numbers(law)
    with np.errstate(all="ignore"):
        stable = law.family.stable.log_density(points, **numbers)
    # The formula itself is only as good as the size of its terms allows.
    lost = 1e-13 * max([*size[np.isfinite(size)], *map(abs, numbers.values())])
    _close(stable, textbook, f"the stable log-density of {law}", floor=1 + lost / TOLERANCE)


def _check_tails(law: Law, points: Floats) -> None:
    family, numbers, support = law.family, _numbers(law), law.support
    assert isinstance(support, Stretch)
    inside = points[points < support.bounds()[1]]
    formulas = family.tails(_T, **law.parameters) if family.tails else (None, None)
    for name, op, formula in zip(("cdf", "survival"), ("le", "gt"), formulas, strict=True):
        if not len(inside):
            break
        general = _integrals(law, compare(op, _X, _T), {_T.value: inside})
        if formula:
            found = evaluate_formula(formula, {_T.value: inside})
            _close(found, general, f"the {name} in the tails of {law}")
        if tail := getattr(family, name):
            with np.errstate(all="ignore"):
                _close(tail(inside, **numbers), general, f"the {name} of {law}")
    if family.inverse_cdf and not isinstance(support, Integers):
        # Far tails are left out: there, each quantile is confirmed against the cdf when it is used.
        found = family.inverse_cdf(_LEVELS[1:-1], **numbers)
        levels = _integrals(law, compare("le", _X, _T), {_T.value: found})
        _close(levels, _LEVELS[1:-1], f"the inverse_cdf of {law}")


def _check_sum(law: Law, total: Law, points: Floats) -> None:
    """The density of a sum of two draws is the convolution of theirs."""
    at = {_T.value: 2 * points}
    found = _integrals(law, density(law, _T - _X), at)
    _close(evaluate_formula(density(total, _T), at), found, f"the law of a sum from {law}")


def _check_reductions(law: Law, points: Floats) -> None:
    """Try every choice of which parameters are unknown."""
    names, sample = list(law.parameters), coordinates("sample", _SAMPLE_SIZE)
    values = {x.value: point for x, point in zip(sample, points[[2, 5, 3]], strict=True)}
    for count in range(1, len(names) + 1):
        for unknown in combinations(names, count):
            open_law = Law(law.family, {**law.parameters, **{name: var(name) for name in unknown}})
            if reduction := open_law.reduction(sample):
                what = f"the sufficient statistic of {open_law}"
                _check_reduction(open_law, reduction, sample, values | _numbers(law), what)


def _check_reduction(
    law: Law, reduction: Reduction, sample: Sequence[Formula], values: dict[str, Any], what: str
) -> None:
    at: Callable[[Formula], Any] = partial(evaluate_formula, values=values)
    statistics = reduction.statistics
    other = dict(zip(sample, reduction.sample_with(*(s.formula for s in statistics)), strict=True))
    for each in statistics:
        _close(at(substitute(each.formula, other)), at(each.formula), f"the sample for {what}", 1)
        _close(_integrals(each.law, ONE, values), 1, f"the mass of {what}")
    # The sample's density over the statistics' must not depend on the unknowns.
    whole = add(*map(law.log_density, sample))
    ratio = whole - add(*(each.law.log_density(each.formula) for each in statistics))
    for name in (name for name, value in law.parameters.items() if not value.is_constant):
        moved = evaluate_formula(ratio, values | {name: values[name] * 0.9 - 1e-3})
        if np.isfinite([moved, at(ratio)]).all():
            size = sum(abs(at(term)) for term in whole.args)
            _close(moved, at(ratio), f"the law of {what}", floor=1 + 1e-3 * size)
