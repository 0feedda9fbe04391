"""Binding a prior to a model by the names of its variables, inside the model's domains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions.declarations import Model
from blythdsl.decisions.settings import Prior
from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import ONE, apply
from blythdsl.measures.mixtures import named_as, shape_text
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Interval, Variable
from blythdsl.objects.families import Member
from blythdsl.objects.integrals import Integration
from blythdsl.objects.measures import Component, Measure, as_measure
from blythdsl.objects.points import Points, point_text
from blythdsl.tables.table import Table


def prior_of(context: Context, model: Model, prior: Any) -> Prior:
    """A measure or a table as a prior on the model's parameters, inside their domains."""
    if isinstance(prior, Table):
        return context.cached((Prior, model, prior), lambda: _from_table(model, prior))
    measure = as_measure(prior, "the prior")
    return context.cached((Prior, model, measure), lambda: _from_measure(context, model, measure))


def _from_table(model: Model, table: Table) -> Prior:
    kept, atoms = table.probs > 0, {}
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
    check_parameters(model, atoms, "the prior has mass at ")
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


def check_parameters(model: Model, points: Points, lead: str = "") -> None:
    """Refuse parameter values outside their domains. `lead` begins the message."""
    for variable in model.parameters:
        names = [coordinate.value for coordinate in variable.coordinates]
        allowed = variable.axis.allows(np.concatenate([points[name] for name in names]))
        if not allowed.all():
            column, row = divmod(int(allowed.argmin()), len(points[names[0]]))
            at = {names[column]: points[names[column]]}
            raise ProgramError(
                f"{lead}{point_text(at, row)}{', which' if lead else ''} lies outside "
                f"the model `{model.name}`, where {variable}"
            )


def refuse_mass_outside(
    context: Context, components: Sequence[Component], variables: Sequence[Variable], what: str
) -> None:
    """Raise a `ProgramError` if the measure gives mass to points outside the variables' domains."""
    allowed = {c: variable for variable in variables for c in variable.coordinates}
    for component in components:
        for x, domain in component.domains:
            if x not in allowed or _plainly_within(domain, allowed[x].axis):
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


def _plainly_within(domain: Domain, axis: Domain) -> bool:
    """The ends of an interval have no mass."""
    if isinstance(domain, Interval):
        return axis.includes(replace(domain, low_closed=False, high_closed=False))
    return domain == axis or axis.includes(domain)
