"""Expectations under a normal law of vectors, through the few linear forms that they depend on.

Linear forms of a normal vector are normal, so they are combinations of as many independent standard
draws as their rank. A quadratic needs no integral: its mean is its value at the mean, plus a trace.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.formula import ZERO, Formula, add, substitute
from blythdsl.measures import expectations as by_quadrature
from blythdsl.measures import quantiles
from blythdsl.measures.gaussian import normal_law
from blythdsl.measures.multinormal import Gaussian, quadratic_form
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import EPSILON, Estimate, Floats

# A form with a smaller share of its spread outside the others is one of their combinations.
_DEPENDENT = 1e-13
# So many independent coordinates are integrated as they stand.
_FEW = 3


def _gaussian(
    context: Context, measure: Measure, formulas: Sequence[Formula | None]
) -> Gaussian | None:
    if len(measure.coordinates) < 2:
        return None
    if isinstance(measure.underlying, Independent):
        used = max((len(each.variables) for each in formulas if each), default=0)
        if used <= _FEW:
            return None
    return context.cached((measure, Gaussian), lambda: Gaussian.of(measure))


def expectations(
    context: Context, measure: Measure, formulas: Sequence[Formula], given: Formula | None
) -> Estimate:
    if not (law := _gaussian(context, measure, [*formulas, given])):
        return by_quadrature.expectations(context, measure, formulas, given)
    blur, parts = measure.blur + law.rounding, []
    for formula in formulas:
        if given is None and (form := quadratic_form(formula, measure.coordinates, law.centre)):
            level, slopes, matrix = form
            size = abs(float(level)) + np.abs(matrix * law.cov).sum()
            size += np.abs(slopes) @ (np.sqrt(law.cov.diagonal()) + EPSILON / blur * abs(law.mean))
            parts.append(
                Estimate(level + float(np.vdot(matrix, law.cov)), blur * size, "closed form")
            )
            continue
        draws, (rewritten, event) = _in_draws(law, measure, [formula, given])
        found = by_quadrature.expectations(context, draws, [rewritten], event)[0]
        parts.append(found * Estimate(1.0, blur, found.method))
    return Estimate.listed(parts)


def quantile(
    context: Context, measure: Measure, formula: Formula, level: Any, given: Formula | None
) -> Estimate:
    if law := _gaussian(context, measure, [formula, given]):
        measure, (formula, given) = _in_draws(law, measure, [formula, given])
    return quantiles.quantile(context, measure, formula, level, given)


def _in_draws(
    law: Gaussian, measure: Measure, formulas: Sequence[Formula | None]
) -> tuple[Measure, list[Any]]:
    """Independent standard normal draws, and the formulas in those."""
    at, names = measure.coordinates, {x.value for x in measure.coordinates}
    forms: dict[Formula, tuple[Any, ...]] = {}

    def gathered(node: Formula) -> Formula:
        """With each comparison's sides as one form, and the largest linear parts noted."""
        if node.variables.isdisjoint(names) or node in forms:
            return node
        if (form := _linear(node, at, law)) is not None:
            forms[node] = form
            return node
        if node.is_comparison and _linear(gap := node.args[0] - node.args[1], at, law):
            return Formula(node.op, (gathered(gap), ZERO))
        return Formula(node.op, tuple(map(gathered, node.args)), node.value)

    written = [each and gathered(each) for each in formulas]
    loads = _loadings(
        np.array([slopes @ law.root for _, slopes in forms.values()]).reshape(-1, len(at))
    )
    if isinstance(measure.underlying, Independent) and loads.shape[1] > _FEW:
        return measure, list(formulas)
    draws = Independent((normal_law(0, 1),) * max(loads.shape[1], 1))
    values = {
        node: add(level, *(c * z for c, z in zip(row, draws.coordinates, strict=False) if c))
        for (node, (level, _)), row in zip(forms.items(), loads.tolist(), strict=True)
    }
    return draws, [each and substitute(each, values) for each in written]


def _linear(node: Formula, at: Sequence[Formula], law: Gaussian) -> tuple[Any, Floats] | None:
    form = quadratic_form(node, at, law.centre) if node.op in ("var", "add", "mul") else None
    return None if form is None or form[2].any() else form[:2]


def _loadings(rows: Floats) -> Floats:
    """The rows in an orthonormal basis that grows with them, by Gram and Schmidt's method."""
    basis, loads = np.empty((0, rows.shape[1])), np.zeros((len(rows), len(rows)))
    for row, load in zip(rows, loads, strict=True):
        left, size = row, np.linalg.norm(row)
        for _ in range(2):
            load[: len(basis)] += basis @ left
            left = left - (basis @ left) @ basis
        load[np.abs(load) <= EPSILON * size] = 0
        if (length := np.linalg.norm(left)) > _DEPENDENT * size:
            load[len(basis)], basis = length, np.vstack([basis, left / length])
    return loads[:, : len(basis)]
