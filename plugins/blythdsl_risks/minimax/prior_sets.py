"""`minimax(priors = set, on = table)`: a set of priors on a table's rows, as nature's choices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.decisions import PriorSet, Setting
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import var
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain
from blythdsl.objects.numbers import Floats, as_kind
from blythdsl.search import Axes, Axis
from blythdsl.sets import GreatestMean, Piece, Set, View, lower
from blythdsl.tables import Table
from blythdsl_risks.arguments import parameter_batch
from blythdsl_risks.dominance.space import MOST_LISTED_ALONE, domains_of, free_names
from blythdsl_risks.minimax.games.interior_point import Polytope
from blythdsl_risks.minimax.games.prior_classes import InHull, InPolytope, PriorClass

# Newton's system has a row and a column for each row of the table.
MOST_DENSE_ROWS = 1100


def prior_set(setting: Setting, priors: Any, on: Any) -> PriorSet:
    if priors is None:
        raise ProgramError(
            "`on` gives the rows for a set of priors, but there is no `priors`",
            hint="add `priors = ...`, or use `restrict` for a finite set of parameter values",
        )
    domains = domains_of(setting)
    table = _every_value(domains) if on is None else as_kind(on, Table, "`on`")
    for name in domains:
        if name not in table.columns:
            raise ProgramError(
                f"the table has no column for the parameter `{name}` of `{setting.model.name}`",
                hint=f"its columns are {', '.join(table.columns)}",
            )
    table.require_weight()
    cells = {name: table.cells(var(name)) for name in domains}
    given = {
        each.name: cells[each.name]
        if each.size is None
        else np.column_stack([cells[c.value] for c in each.coordinates])
        for each in setting.model.parameters
    }
    rows = parameter_batch(setting.model, given).points
    return PriorSet(as_kind(priors, Set, "`priors`"), table, rows)


def _every_value(domains: dict[str, Domain]) -> Table:
    axes = Axes(filter(None, (Axis.listed(n, d, MOST_LISTED_ALONE) for n, d in domains.items())))
    if len(axes) < len(domains):
        name = next(iter(domains))
        raise ProgramError(
            "a set of priors needs the rows that they live on",
            hint=f"add `on = table({name} = linspace(low, high, 201))`",
        )
    free_names(domains)
    return Table.of(axes.points(axes.slices))


def pieces_of(context: Context, priors: PriorSet) -> Sequence[Piece]:
    """The set on the table's rows. Only for a convex piece can a worst prior be confirmed."""
    pieces = context.cached((Piece, priors), lambda: lower(context, priors.set, priors.table))
    for view in (view for piece in pieces for view in piece.of(View)):
        raise Unverified(
            f"{view.origin} is not linear in the prior, so no worst prior can be confirmed",
            hint="hold the mean still, as in `E[p] == 0.1`, to make a view on `sd` or `var` linear",
        )
    return pieces


def prior_class(context: Context, points: Floats, priors: PriorSet) -> PriorClass:
    """A small polyhedron as it is; any other set by the worst priors found in it."""
    pieces = pieces_of(context, priors)

    def worst(risks: Floats) -> tuple[Floats, float]:
        if not np.isfinite(risks).all():
            raise Unverified("a rule's risk is infinite at a row of the table")
        extreme = context.solve(GreatestMean(pieces, risks)).answer
        return extreme.probs, extreme.value + extreme.error

    # This also refuses an empty set, with the lines that clash.
    seeds = [worst(sign * np.cos(np.arange(len(points))))[0] for sign in (1, -1)]
    if len(pieces) == 1 and pieces[0].is_polyhedron and len(points) <= MOST_DENSE_ROWS:
        polytope = Polytope.of(pieces[0])
        if (polytope.low < polytope.high).all():
            return InPolytope(points, worst, polytope)
    return InHull(points, worst, np.array(seeds))
