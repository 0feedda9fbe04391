"""Reading a query's named arguments as a batch of parameter values, observations or indices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.decisions import Model, Setting
from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import const, evaluate_formula, label_of
from blythdsl.objects import Points, RowSize
from blythdsl.objects.domains import REAL, Domain, Space, Stretch, coordinates
from blythdsl.objects.families import VectorLaw
from blythdsl.objects.measures import Independent
from blythdsl.objects.numbers import Estimate, as_floats, as_items, is_list


@dataclass(frozen=True)
class Batch:
    """Points, and whether the user gave a list of them."""

    points: Points
    listed: bool

    def answer(self, estimate: Estimate) -> Estimate:
        return estimate if self.listed else estimate[0]


def read_batch(
    shape: Mapping[str, int | None], given: Mapping[str, Any], role: str, owner: str
) -> Batch:
    """One value, or a list of them, for each name in `shape`; single values are repeated."""
    for name in given:
        if name not in shape:
            raise unknown_name(name, shape, role, owner)
    columns: dict[str, NDArray[Any]] = {}
    for name, size in shape.items():
        if name not in given:
            raise ProgramError(
                f"a value is needed for the {role} `{name}` of {owner}", hint=f"add `{name} = ...`"
            )
        columns.update(_columns(name, size, given[name]))
    lengths = {len(column) for column in columns.values() if column.ndim}
    if len(lengths) > 1:
        raise ProgramError(f"the lists of {role}s must have equal lengths")
    count = max(lengths, default=1)
    points = Points({name: np.broadcast_to(column, count) for name, column in columns.items()})
    return Batch(points, bool(lengths))


def unknown_name(name: str, known: Mapping[str, int | None], role: str, owner: str) -> ProgramError:
    listing = ", ".join(f"`{each}`" for each in known)
    return ProgramError(
        f"{owner} has no {role} `{name}`", hint=spelling_hint(name, known) or f"it has {listing}"
    )


def _columns(name: str, size: int | None, value: Any) -> dict[str, NDArray[Any]]:
    cells = _cells(value, f"`{name}`")
    if size is None:
        if cells.ndim > 1:
            raise ProgramError(f"`{name}` must be one value or a list of them")
        return {name: cells}
    if isinstance(size, RowSize):
        rows = size // size.width
        if cells.ndim not in (2, 3) or cells.shape[-2:] != (rows, size.width):
            raise ProgramError(
                f"`{name}` must be a list of {rows} rows, each of {size.width} numbers"
            )
        cells = cells.reshape(*cells.shape[:-2], size)
    if cells.ndim not in (1, 2) or cells.shape[-1] != size:
        raise ProgramError(f"`{name}` must be a list of {size} numbers, or a list of such lists")
    return {c.value: cells[..., j] for j, c in enumerate(coordinates(name, size))}


def _cells(value: Any, what: str) -> NDArray[Any]:
    items = as_items(value, what) if isinstance(value, tuple) or _is_text(value) else (value,)
    if not any(isinstance(item, str) for item in items):
        numbers = as_floats(value, what)
        if np.isnan(numbers).any():
            raise ProgramError(f"{what} must not be `undefined`")
        return numbers
    labels = np.array([label_of(item) for item in items], object)
    return labels if is_list(value) else labels.reshape(())


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "OUT"


def parameter_batch(model: Model, given: Mapping[str, Any]) -> Batch:
    """Parameter values, checked against the model's domains."""
    shape = {each.name: each.size for each in model.parameters}
    batch = read_batch(shape, given, "parameter", f"the model `{model.name}`")
    model.check_parameters(batch.points)
    return batch


def observation_batch(setting: Setting, given: Mapping[str, Any]) -> Batch:
    """Observations, checked against the supports that do not move with the parameters."""
    model = setting.model
    batch = read_batch(setting.shape, given, "observation", f"the model `{model.name}`")
    for name, measure in model.observations.items():
        at = coordinates(name, setting.shape[name])
        if isinstance(measure, VectorLaw) and isinstance(space := measure.support, Space):
            possible = (
                True if space.variables else evaluate_formula(space.holds(at), batch.points) != 0
            )
            for row in np.flatnonzero(~np.asarray(possible))[:1]:
                own = Points({x.value: batch.points[x.value] for x in at})
                raise ProgramError(
                    f"{own.text(row)} cannot occur in the model `{model.name}`, "
                    f"where {name} lies in {space}"
                )
        laws = measure.parts if isinstance(measure, Independent) else (measure,) * (len(at) == 1)
        for law, x in zip(laws, at, strict=False):
            supports = [part.domains[0][1] for part in law.components_over([x])]
            seen = Points({x.value: batch.points[x.value]})
            allowed = np.any([fixed_part(each).allows(seen[x.value]) for each in supports], axis=0)
            if not allowed.all():
                raise ProgramError(
                    f"{seen.text(int(allowed.argmin()))} cannot occur in the model "
                    f"`{model.name}`, where {x} lies in {' or '.join(map(str, supports))}"
                )
    return batch


def fixed_part(support: Domain) -> Domain:
    """A support without the ends that move with the parameters."""
    if not isinstance(support, Stretch):
        return REAL if support.variables else support
    low = const(-np.inf) if support.low.variables else support.low
    return replace(support, low=low, high=const(np.inf) if support.high.variables else support.high)
