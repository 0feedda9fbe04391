"""Binding a prior to a model by the names of its variables, inside the model's domains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions.declarations import Model
from blythdsl.decisions.settings import Prior
from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import ONE, Formula, apply, substitute
from blythdsl.measures.mixtures import named_as, shape_text
from blythdsl.objects.boxes import Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import (
    Domain,
    Finite,
    Integers,
    Interval,
    Simplex,
    Space,
    Variable,
    coordinates,
    integers,
    interval,
)
from blythdsl.objects.families import Member, VectorLaw
from blythdsl.objects.integrals import Integration
from blythdsl.objects.measures import Component, Measure, as_measure
from blythdsl.objects.points import Points
from blythdsl.tables.table import Table


def prior_of(context: Context, model: Model, prior: Any) -> Prior:
    """A measure or a table as a prior on the model's parameters, inside their domains."""
    if isinstance(prior, Table):
        return context.cached((Prior, model, prior), lambda: _from_table(model, prior))
    measure = as_measure(prior, "the prior")
    return context.cached((Prior, model, measure), lambda: _from_measure(context, model, measure))


def with_hyperparameters(context: Context, model: Model, prior: Any) -> Model:
    """The model with the prior's further variables as parameters, on which no law depends."""
    own = {each.name for each in model.parameters}
    if not (isinstance(prior, Measure) and prior.has_levels and own < prior.shape.keys()):
        return model
    for name in prior.shape.keys() & {*model.observations, *model.future, *model.bound}:
        raise ProgramError(
            f"the prior has a law for `{name}`, which is no parameter of the model `{model.name}`",
            hint="give a hyperparameter a name of its own",
        )

    def widened() -> Model:
        sizes = {name: size for name, size in prior.shape.items() if name not in own}
        more = (_covering(name, size, prior.components) for name, size in sizes.items())
        return replace(model, parameters=(*model.parameters, *more))

    return context.cached((with_hyperparameters, model, prior), widened)


def variable_of(name: str, law: Measure, given: Sequence[Variable]) -> Variable:
    """A variable that ranges over all that a law can give, whatever those `given` are."""
    (size,) = law.shape.values()
    if isinstance(law, VectorLaw) and isinstance(law.support, Space) and not law.support.variables:
        return Variable.over(name, law.support)
    outer = [pair for each in given for pair in each.domains]
    return _covering(name, size, law.components_over(coordinates(name, size)), outer)


def _covering(
    name: str,
    size: int | None,
    parts: Sequence[Component],
    outer: Sequence[tuple[Formula, Domain]] = (),
) -> Variable:
    at = set(coordinates(name, size))
    domains = list(dict.fromkeys(d for part in parts for x, d in part.domains if x in at))
    if len(domains) == 1 and not domains[0].variables:
        # The ends of an interval have no mass.
        (only,) = domains
        return Variable(
            name, interval(only.low, only.high) if isinstance(only, Interval) else only, size
        )
    if all(isinstance(each, Finite) and not each.variables for each in domains):
        return Variable(
            name, Finite(tuple(dict.fromkeys(p for d in domains for p in d.formulas))), size
        )
    boxes = [Product([*outer, *part.domains]).box() for part in parts]
    lows, highs = zip(*(box[x.value] for box in boxes for x in at), strict=True)
    if all(isinstance(each, Integers) for each in domains):
        return Variable(name, integers(np.ceil(min(lows)), np.floor(max(highs))), size)
    ends = "()" if all(isinstance(each, Interval) for each in domains) else "[]"
    closed = (ends[0] if min(lows) > -np.inf else "(") + (ends[1] if max(highs) < np.inf else ")")
    return Variable(name, interval(min(lows), max(highs), closed), size)


def _from_table(model: Model, table: Table) -> Prior:
    kept, atoms = table.probs > 0, Points()
    for coordinate in (c for each in model.parameters for c in each.coordinates):
        if coordinate.value not in table.columns:
            raise ProgramError(
                f"the prior is a table with no column `{coordinate}`, which `{model.name}` needs",
                hint=spelling_hint(coordinate.value, table.columns)
                or f"its columns are {', '.join(table.columns)}",
            )
        cells = table.cells(coordinate)
        numeric = cells.dtype.kind in "fiub"
        atoms[coordinate.value] = (
            table.values(coordinate, kept)[kept] if numeric else cells[kept].astype(object)
        )
    model.check_parameters(atoms, "the prior has mass at ")
    return Prior("table", atoms=atoms, masses=table.probs[kept])


def _from_measure(context: Context, model: Model, measure: Measure) -> Prior:
    name = measure.name or (str(measure) if isinstance(measure, Member) else "prior")
    called = "the prior" if name == "prior" else f"the prior `{name}`"
    wanted = {each.name: each.size for each in model.parameters}
    at = named_as(measure, wanted)
    if at is None:
        raise ProgramError(
            f"{called} is on {shape_text(measure.shape)}, "
            f"but the model `{model.name}` has {shape_text(wanted)}",
            hint="a prior's variables are matched to the parameters by name",
        )
    components = measure.components_over(at)
    what = f"{called} does not fit the model `{model.name}`: it"
    refuse_mass_outside(context, components, model.parameters, what)
    return Prior(name, components, rounded=measure.rounded)


def refuse_mass_outside(
    context: Context, components: Sequence[Component], variables: Sequence[Variable], what: str
) -> None:
    """Raise a `ProgramError` if the measure gives mass to points outside the variables' domains."""
    allowed = {c: variable for variable in variables for c in variable.coordinates}
    for component in components:
        on_tie = {
            c for v in variables if _is_on_tie(context, component, v, what) for c in v.coordinates
        }
        for x, domain in component.domains:
            if x not in allowed or x in on_tie or _plainly_within(domain, allowed[x].axis):
                continue
            axis = allowed[x].axis
            outside = apply("not", axis.contains(x))
            if isinstance(domain, Interval) and not isinstance(axis, Interval):
                outside = ONE
            found = context.solve(Integration((component.times(outside),), rtol=1e-6)).answer
            if found.sizes[0, 0] > 0:
                raise ProgramError(
                    f"{what} has mass outside {allowed[x]}",
                    hint=f"it lies on {domain}" if len(domain.formulas) < 9 else None,
                )


def _is_on_tie(context: Context, part: Component, variable: Variable, what: str) -> bool:
    """Whether it has the very domains of a tied variable. If it leaves the tie, that is refused."""
    if variable.tie is None:
        return False
    if set(variable.domains) <= set(part.domains):
        return True
    atoms = {
        x: d.points[0] for x, d in part.domains if isinstance(d, Finite) and len(d.points) == 1
    }
    off = substitute(apply("not", variable.tie.holds(variable.coordinates)), atoms)
    if isinstance(variable.tie, Simplex) and not atoms.keys() & set(variable.coordinates):
        off = (
            ONE
            if any(isinstance(d, Interval) for x, d in part.domains if x in variable.coordinates)
            else off
        )
    if (
        off is ONE
        or context.solve(Integration((part.times(off),), rtol=1e-6)).answer.sizes[0, 0] > 0
    ):
        raise ProgramError(f"{what} has mass outside {variable}")
    return False


def _plainly_within(domain: Domain, axis: Domain) -> bool:
    """The ends of an interval have no mass."""
    if isinstance(domain, Interval):
        return axis.includes(replace(domain, low_closed=False, high_closed=False))
    return domain == axis or axis.includes(domain)
