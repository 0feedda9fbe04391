"""The language's own answers to the queries that measures pose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from blythdsl.formula import Formula
from blythdsl.measures.display import moment_blocks
from blythdsl.measures.expectations import total_mass
from blythdsl.measures.linear_forms import expectations, quantile
from blythdsl.measures.methods import method_at, tail_chance
from blythdsl.measures.mixtures import combined
from blythdsl.measures.pictures import pictures_of
from blythdsl.measures.totals import check_known
from blythdsl.objects.context import Backend, Context
from blythdsl.objects.measures import Measure, MeasureQuery, Operation
from blythdsl.objects.numbers import Estimate


def _expectations(
    context: Context, measure: Measure, formulas: Sequence[Formula], given: Formula | None
) -> Estimate:
    is_plain = len(formulas) == 1 and given is None
    if is_plain and (chance := tail_chance(context, measure, formulas[0])) is not None:
        return Estimate.listed([chance])
    return expectations(context, measure, formulas, given)


_OPERATIONS: dict[Operation, Callable[..., Any]] = {
    "total_mass": total_mass,
    "total_check": check_known,
    "expectations": _expectations,
    "quantile": quantile,
    "method": method_at,
    "combination": combined,
    "moments": moment_blocks,
    "pictures": pictures_of,
}


def _answer(context: Context, query: MeasureQuery) -> Any:
    return _OPERATIONS[query.operation](context, query.measure, *query.arguments)


BACKENDS = (Backend("measures", MeasureQuery, _answer),)
