"""The derivative of any functional in a table's weights: from the gradient that it has in a set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula
from blythdsl.numerics import inner
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Functional
from blythdsl.objects.numbers import Floats
from blythdsl.sets import Mean, Quantile, Unknown, statistic_of
from blythdsl.tables import Table
from blythdsl_estimates.linear.tape import NoDerivative, Traced, Traits
from blythdsl_estimates.models.functionals import Model
from blythdsl_estimates.structure import Path, parts_of


def with_traits(
    context: Context, functional: Functional, table: Table, traced: Traced, bracket: Bracket
) -> tuple[Any, Sequence[Callable[[], Traits]]]:
    """The functional's value, and for each number in it what linearisation needs."""
    if isinstance(functional.run, Model):
        fit = functional.run.fitted(table, bracket)

        def of_model(place: int) -> Traits:
            rows = [(traced.copies, 1.0 * (table.weights > 0))]
            return Traits([(traced.weights, fit.influence(place))], rows, fit.is_chance)

        return fit.value, [partial(of_model, place) for place, _ in enumerate(parts_of(fit.value))]
    value = functional.run(context, table, bracket)
    if not table.weights.all():
        # A row of weight 0 may have no value, which a set would need.
        rows = np.flatnonzero(table.weights)
        table, traced = table.taken(rows), traced.taken(rows, table.rows)

    @cache
    def symbolic() -> Any:
        try:
            return context.functional(functional.name, Unknown(table), bracket)
        except ProgramError:
            raise NoDerivative(f"`{functional.name}` has no gradient in the weights") from None

    def traits(path: Path) -> Traits:
        if not table.rows:
            return Traits([])
        found = symbolic()
        quantity = (
            found
            if not path
            else found[path[0] - 1]
            if isinstance(found, tuple)
            else found.entry(path[0])
        )
        return _of_quantity(quantity, table, traced, is_chance=functional.name == "P")

    return value, [partial(traits, path) for path, _ in parts_of(value)]


def _of_quantity(quantity: Formula, table: Table, traced: Traced, *, is_chance: bool) -> Traits:
    statistic, is_total = statistic_of(quantity, table)
    probs, (first, *_) = table.probs, statistic.terms
    if is_total:
        return Traits([(traced.weights, table.weights * first.columns[0])])
    inside = np.broadcast_to(1.0, table.rows) if first.per is None else first.per
    rows = [(traced.copies, inside)]
    if type(first) is Quantile:
        below = Mean((first.values <= first.value(probs)) * inside, first.per)
        return Traits(
            [(traced.weights, probs * below.gradient(probs))],
            rows,
            inverse=lambda level: float(replace(first, level=level).value(probs)),
            chance=float(below.value(probs)),
        )
    slopes = statistic.gradient(probs)
    direct = [(traced.weights, probs * (slopes - inner(probs, slopes)))]
    if not (statistic.formula.op == "term" and isinstance(first, Mean)):
        return Traits(direct, rows, has_kinks=any(isinstance(t, Quantile) for t in statistic.terms))
    is_chance = is_chance or quantity.value.formulas[0].is_condition
    weights = table.weights if first.per is None else table.weights * inside
    simple = partial(_simple_variance, first.values, weights)
    return Traits(direct, rows, is_chance, simple_variance=simple)


def _simple_variance(values: Floats, weights: Floats, is_finite: bool) -> float:
    count, total = int(np.count_nonzero(weights)), float(weights.sum())
    spread = inner(weights, (values - inner(weights, values) / total) ** 2) / total
    unsampled = 1 - count / total if is_finite and total > count else 1.0
    return float(spread / max(count - 1, 1) * unsampled)
