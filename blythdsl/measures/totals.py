"""Checking that the members of a family total 1, unless its declaration vouches for that.

A member with known parameters is checked when it is made, and a model's at the points of each risk.
A model is also checked over its whole domain. Between the places where its formula switches, the
total is analytic in the parameters: unless it is 1 throughout, it is 1 only at isolated points. So
each such stretch is tried, at many scales, and so is each of those places.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from blythdsl.analysis.features import features_of
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import ONE, Formula, compare, const, evaluate_formula, var, walk
from blythdsl.measures.mixtures import Mixture, Renamed
from blythdsl.objects import probes
from blythdsl.objects.compounds import Rows
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Integers, Stretch, Variable, coordinates
from blythdsl.objects.families import Law, Member, VectorLaw
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.points import Points

TOLERANCE = 1e-8
"""A constant that was typed to nine digits passes."""

_MOST_VALUES, _MOST_WRITTEN = 96, 24
# The total of a vector is a nested integral, which costs hundreds of times more.
_MOST_VECTORS = 8
# An error is an estimate, and a sound family must never be called faulty.
_MARGIN = 30
_DECADES = 10.0 ** np.arange(-6, 7)
# Past this size, a density that Python computes may lose digits that no error bound sees.
_LARGEST_FOR_PYTHON = 1e5


def masses_of(components: tuple[Component, ...], values: Mapping[str, Any]) -> Integrals:
    """One mass for each item of the values, by quadrature alone and with no verdict enforced."""
    return _prepared(components)(values)


@lru_cache(maxsize=32)
def _prepared(components: tuple[Component, ...]) -> Callable[..., Integrals]:
    from blythdsl.integration.integral import Integral  # Most programs start without it.

    return Integral(components).run


def unchecked_laws(measure: Measure) -> Iterator[Member]:
    """The members in a measure whose families must be checked."""
    if isinstance(measure, Member) and measure.family.needs_check:
        yield measure
    elif isinstance(measure, Renamed):
        yield from unchecked_laws(measure.base)
    elif isinstance(measure, Rows):
        yield from unchecked_laws(measure.law)
    elif isinstance(measure, Independent | Mixture):
        parts = measure.parts if isinstance(measure, Independent) else [p for _, p in measure.parts]
        for part in dict.fromkeys(parts):
            yield from unchecked_laws(part)


def check_known(context: Context, measure: Measure) -> None:
    """Those members whose parameters are numbers."""
    for law in unchecked_laws(measure):
        if all(value.is_constant for value in law.parameters.values()):
            _check(context, law, Points(), certain=True)


def check_at(context: Context, measure: Measure, points: Points) -> None:
    for law in unchecked_laws(measure):
        if 0 < len(names := law.unknowns) == len(names & points.keys()):
            _check(context, law, points, certain=False)


def check_over(context: Context, measure: Measure, variables: Sequence[Variable]) -> None:
    for law in unchecked_laws(measure):
        shape = _shape(law)
        axes = Points(
            {
                c.value: _across(each, c, shape)
                for each in variables
                for c in each.coordinates
                if c.value in law.unknowns
            }
        )
        check_at(context, law, probes.combinations(axes, _most_values(law)))


def check_over_own_domain(context: Context, law: Member) -> None:
    """For a member whose parameters have unknowns with no declared domain."""
    written = law.written or law.parameters
    free = [p for p in law.family.parameters if p.name in written and written[p.name].variables]
    if free and law.family.needs_check:
        member = law.family.member({**written, **{each.name: var(each.name) for each in free}})
        axes = Points({each.name: probes.ordinary_points(each.domain) for each in free})
        _check(
            context, member, probes.combinations(axes, _most_values(law)), False, finite_only=True
        )


def check_density(parts: tuple[Component, ...], variables: Sequence[Variable], what: str) -> None:
    """For a density that a program writes out, at ordinary values of its parameters."""
    axes = Points(
        {c.value: probes.ordinary_points(v.axis) for v in variables for c in v.coordinates}
    )
    points = probes.combinations(axes, _MOST_WRITTEN)
    for _, domain in parts[0].domains:
        if domain.variables and domain.variables <= points.keys():
            kept = points.evaluate(_is_inhabited(domain)) != 0
            points = points.rows(kept) if kept.any() else points

    def unknown(reason: str) -> Unverified:
        return Unverified(f"{what} could not be shown to total 1: {reason}")

    for row, amount, reason in _misses(parts, points, unknown):
        if amount is None:
            raise unknown(reason)
        place = f" at {points.text(row)}" if points else ""
        raise ProgramError(f"{what} must total 1, but{place} it totals {amount}")


def _misses(
    parts: tuple[Component, ...], points: Points, unknown: Callable[[str], Unverified]
) -> Iterator[tuple[int, str | None, str]]:
    """Each point where the total is not shown to be 1, with the total or why it is unknown."""
    try:
        found = masses_of(parts, points)
    except Unverified as failure:
        raise unknown(failure.diagnostic.message) from None
    with np.errstate(all="ignore"):
        totals, errors = np.array([found.values[0], found.errors[0]]) * np.exp(found.log_scale)
    for row in np.flatnonzero(~(abs(totals - 1) <= TOLERANCE + _MARGIN * errors)).tolist():
        status = found.status[0][row]
        amount = str(const(float(f"{totals[row]:.10g}"))) if status == Status.FINITE else "inf"
        yield row, None if status == Status.UNKNOWN else amount, found.reasons[0][row]


def _most_values(law: Member) -> int:
    return _MOST_VECTORS if isinstance(law, VectorLaw) else _MOST_VALUES


def _draw(law: Member) -> tuple[Formula, ...]:
    return coordinates("a draw", law.shape["x"])


def _shape(law: Member) -> Formula:
    """A formula that switches wherever the density does."""
    if isinstance(law, VectorLaw):
        return law.density_at(_draw(law))
    assert isinstance(law, Law)
    (x,) = _draw(law)
    return law.log_density(x) * law.support.contains(x)


def _across(variable: Variable, coordinate: Formula, shape: Formula) -> Any:
    axis = variable.axis
    if not isinstance(axis, Stretch):
        return probes.ordinary_points(axis)
    breaks = features_of(shape, (), coordinate).breaks
    marks = [float(place.value) for place in breaks if place.is_constant]
    more = np.r_[marks, axis.bounds(), _DECADES, -_DECADES]
    inside = evaluate_formula(axis.contains(coordinate), {coordinate.value: more})
    return np.r_[probes.ordinary_points(axis, marks=marks), more[(inside != 0) & np.isfinite(more)]]


def _check(
    context: Context, law: Member, points: Points, certain: bool, finite_only: bool = False
) -> None:
    """Unless `certain`, a total that cannot be found is left for the query itself to fail on."""
    written = law.written or law.parameters
    member = law.family.member({name: var(name) for name in written})
    done: set[tuple[Any, ...]] = context.cached((_check, law.family, tuple(written)), set)
    usable, *columns = np.broadcast_arrays(
        np.atleast_1d(certain or evaluate_formula(_is_member(law), points)),
        *(_cells(evaluate_formula(value, points)) for value in written.values()),
    )
    if not certain and any(node.op == "opaque" for node in walk(_shape(member))):
        for column in (each for each in columns if each.dtype == float):
            usable = usable * (abs(column) <= _LARGEST_FOR_PYTHON)
    rows = [tuple(column[row] for column in columns) for row in np.flatnonzero(usable).tolist()]
    rows = [row for row in dict.fromkeys(rows) if row not in done]
    if not rows:
        return
    rows = [*rows[: -1 : 1 + len(rows) // _most_values(law)], rows[-1]]
    values = Points(
        {
            name: np.array([row[j] for row in rows], columns[j].dtype)
            for j, name in enumerate(written)
        }
    )
    parts, missed = member.components_over(_draw(member)), set()
    for index, amount, reason in _misses(parts, values, partial(_not_shown, law)):
        missed.add(rows[index])
        named = {name: const(cell) for name, cell in zip(written, rows[index], strict=True)}
        faulty = type(law)(law.family, named, named)
        if amount is None and certain:
            raise _not_shown(faulty, reason)
        if amount is not None and not (amount == "inf" and finite_only):
            raise ProgramError(
                f"the density of {faulty} must total 1, but it totals {amount}",
                hint=f"the fault is in the definition of the family `{law.family.name}`",
            )
    done.update(set(rows) - missed)


def _not_shown(law: Member, reason: str) -> Unverified:
    hint = "a family whose total is 1 by a theorem can declare `totals_one=True`"
    return Unverified(
        f"the density of {law} could not be shown to total 1: {reason}",
        hint=hint if isinstance(law, VectorLaw) else None,
    )


def _cells(values: Any) -> Any:
    return values.astype(object if values.dtype.kind in "OUT" else float)


def _is_member(law: Member) -> Formula:
    return law.valid * _is_inhabited(law.family.support_at(law.parameters))


def _is_inhabited(support: Domain | Sequence[Domain]) -> Formula:
    """Parameters that leave the support empty, such as low > high, give no member."""
    if not isinstance(support, Stretch):
        return ONE
    return compare("le" if isinstance(support, Integers) else "lt", support.low, support.high)
