"""The columns of a regression, from the expressions in its brackets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.formula import Formula
from blythdsl.objects import check_cells
from blythdsl.objects.functions import Bracket, flattened
from blythdsl.objects.numbers import EPSILON, Estimate, Floats, as_formula, is_list
from blythdsl.tables import Coded, Table

MOST_TERMS = 500
# A term whose part outside the others is a smaller share than this has under six digits left.
_DEPENDENT = 1e-10
# What other tools take as options of a model.
_OPTIONS = {
    "strata": "fit each stratum apart with `.by[...]`; those of the sampling go in `design`",
    "cluster": "clusters go in `design`",
    "weights": "weight the table first, with `.weighted[...]`",
    "offset": "give the term another name",
}


@dataclass(frozen=True)
class Fitted:
    """A model's value. `influence(k)` is the derivative of its kth number in the log weights."""

    value: Any
    influence: Callable[[int], Floats]
    is_chance: bool = False


def finite_values(table: Table, formula: Formula) -> Floats:
    """A row of weight 0 may have none."""
    table.require_weight()
    values = table.values(formula, table.weights > 0)
    if not np.isfinite(values).all():
        rows = table.name_rows(np.flatnonzero(np.isinf(values)))
        raise ProgramError(f"`{formula}` is infinite in {rows}")
    return values


def leading(table: Table, bracket: Bracket, roles: Sequence[str], example: str) -> list[Floats]:
    """The first arguments. One whose role is "event" must be 1 or 0."""
    count = len(roles)
    if len(bracket.arguments) < count or any(bracket.names[:count]):
        raise ProgramError(
            f"`{bracket.functional}` starts with the {' and the '.join(roles)}",
            hint=f"write it as in `{bracket.functional}[{example}]`",
        )
    columns = []
    for role, argument, source in zip(roles, bracket.arguments, bracket.sources, strict=False):
        columns.append(values := finite_values(table, as_formula(argument, f"the {role}")))
        if role == "event" and len(other := np.flatnonzero((values != 0) & (values != 1))):
            raise ProgramError(
                f"`{source}` must be 1 or 0, but is {values[other[0]]:g} in "
                f"{table.name_rows(other[:1])}",
                hint=f"compare it with the value that counts, as in `{source} == 2`",
            )
    return columns


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns made orthonormal under the weights, so that units and offsets cost no digits.

    The written columns, less their `means`, are `basis @ triangle`.
    """

    names: list[str]
    means: Floats
    basis: Floats
    triangle: Floats

    @staticmethod
    def of(table: Table, bracket: Bracket, first: int) -> Terms:
        named = list(_columns(table, bracket, first))
        names, probs = [name for name, _ in named], table.probs
        if len({"intercept", *names}) <= len(names):
            raise ProgramError("two terms have the same name, or one is called `intercept`")
        columns = np.array([values for _, values in named]).reshape(-1, table.rows).T
        sizes = np.sqrt(probs @ columns**2)
        means = probs @ columns
        columns -= means
        triangle = np.asarray(np.linalg.qr(columns * np.sqrt(probs)[:, None], mode="r"))
        _refuse_collinear(names, triangle, sizes)
        return Terms(names, means, columns @ np.linalg.inv(triangle), triangle)

    @cached_property
    def as_written(self) -> Floats:
        """The matrix that takes coefficients of the basis to those of the written columns."""
        return np.asarray(np.linalg.inv(self.triangle), float)

    def moved_by(self, direction: Floats) -> str:
        """The terms that have a part in a direction of the basis."""
        sizes = np.abs(self.as_written @ direction) * np.linalg.norm(self.triangle, axis=0)
        return _listed(
            [n for n, size in zip(self.names, sizes, strict=True) if size > 0.01 * sizes.max()]
        )


def coefficient_map(
    table: Table, names: Sequence[str], values: Floats, scales: Floats, method: str
) -> dict[str, Estimate]:
    """`scales` has how far each moves for a relative change of 1 in what the fit rests on."""
    errors = (np.abs(values) + scales) * (256 * EPSILON + 2 * table.weight_error)
    parts = zip(names, values.tolist(), errors.tolist(), strict=True)
    return {name: Estimate(value, error, method) for name, value, error in parts}


def _columns(table: Table, bracket: Bracket, first: int) -> Iterator[tuple[str, Floats]]:
    count = 0
    for name, argument, source in [
        *zip(bracket.names, bracket.arguments, bracket.sources, strict=True)
    ][first:]:
        if name in _OPTIONS:
            raise ProgramError(
                f"`{name} =` would only name a term: `{bracket.functional}` has no such option",
                hint=_OPTIONS[name],
            )
        for place, item in enumerate(flattened(argument), 1):
            formula = as_formula(item, "each term")
            own = (
                (f"{name}_{place}" if name else str(formula))
                if is_list(argument)
                else name or source.strip("`")
            )
            is_text = isinstance(content := table.content(formula), Coded) and any(
                isinstance(level, str) for level in content.levels
            )
            groups = table.grouping(formula) if is_text else None
            count += len(groups.labels) - 1 if groups else 1
            if count > MOST_TERMS:
                raise ProgramError(
                    f"a regression takes at most {MOST_TERMS} terms, and `{own}` passes that"
                )
            check_cells(3 * count, table.rows, "columns of a regression")
            if groups is None:
                yield own, finite_values(table, formula)
                continue
            for code, label in list(enumerate(groups.labels))[1:]:
                yield f"{own}={label}", 1.0 * (groups.codes == code)


def _listed(names: Sequence[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _refuse_collinear(names: Sequence[str], triangle: Floats, sizes: Floats) -> None:
    for place, name in enumerate(names):
        if place < len(triangle) and abs(triangle[place, place]) > _DEPENDENT * sizes[place]:
            continue
        spreads = np.linalg.norm(triangle[:, : place + 1], axis=0)
        if spreads[place] <= _DEPENDENT * sizes[place]:
            raise NoAnswer(
                f"`{name}` is constant on the rows that have weight", hint="drop that term"
            )
        parts = np.abs(np.linalg.solve(triangle[:place, :place], triangle[:place, place]))
        others = [names[k] for k in range(place) if parts[k] * spreads[k] > 1e-6 * spreads[place]]
        raise NoAnswer(
            f"`{name}` is collinear with {_listed(others)}, so their effects cannot be told apart",
            hint="drop one of these terms",
        )
