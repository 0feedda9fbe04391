"""An integral that is analysed and compiled once, and run on many batches of parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.analysis.solving import calls_in
from blythdsl.formula import ONE, ZERO, Formula, Opaque, opaque, var
from blythdsl.formula.program import as_array
from blythdsl.formula.signs import plain_powers
from blythdsl.integration.backends import Offer
from blythdsl.integration.integrand import Batch
from blythdsl.integration.plan import Nodes, Sum
from blythdsl.integration.planning import plan_for
from blythdsl.integration.plateaus import with_plateaus
from blythdsl.numerics.arrays import keep_freed_memory
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Landmark

_BLOCK = 4000
keep_freed_memory()


class Integral:
    """The integrals of several factors against a sum of components.

    A component's density must not be negative. `cuts` are further panel edges for the first
    coordinate. `Opaque` lists how a function with no formula can help.

    With a `context`, each run is offered to the plugins' measure backends. A solver gives one
    wherever the integral is part of its answer; a measure backend gives none.
    """

    def __init__(
        self,
        components: Component | Sequence[Component],
        factors: Sequence[Formula] = (ONE,),
        cuts: Sequence[Formula] = (),
        *,
        context: Context | None = None,
    ) -> None:
        parts = [components] if isinstance(components, Component) else components
        self._offer = Offer.of(context, parts, factors) if context else None
        coordinates = frozenset(x.value for part in parts for x, _ in part.domains)
        written = [*map(plain_powers, (*factors, *(part.density for part in parts)))]
        formulas = with_plateaus(written, coordinates)
        self.factors, densities = tuple(formulas[: len(factors)]), formulas[len(factors) :]
        parts = [replace(part, density=f) for part, f in zip(parts, densities, strict=True)]
        self._calls = calls_in(*self.factors, *(part.density for part in parts))
        present = (part for part in parts if part.density is not ZERO)
        self._plan = Sum([plan_for(part, self.factors, tuple(cuts)) for part in present])

    @classmethod
    def over(
        cls,
        x: Formula,
        domain: Domain,
        weight: Formula,
        factors: Sequence[Formula] = (ONE,),
        landmarks: Sequence[Landmark] = (),
        cuts: Sequence[Formula] = (),
        *,
        context: Context | None = None,
    ) -> Integral:
        component = Component(((x, domain),), weight, tuple(landmarks))
        return cls(component, factors, cuts, context=context)

    def run(
        self,
        values: Mapping[str, Any] | None = None,
        rtol: float = 1e-10,
        cuts: Any = None,
        *,
        is_trial: bool = False,
    ) -> Integrals:
        """One item for each element of the `values` of the other variables.

        `rtol` is relative to the integral of the absolute value. `cuts` has a row of further
        panel edges for each item, padded with NaN. A trial looks for no hidden peak.
        """
        values = values or {}
        batch, offer = replace(_batch(values, cuts), is_trial=is_trial), self._offer
        if offer is None or not batch.count:
            return self._by_quadrature(batch, rtol)
        found = offer.answer(offer.before, values, rtol, batch.count)
        found = found or self._by_quadrature(batch, rtol)
        if (found.status == Status.UNKNOWN).any():
            return offer.answer(offer.after, values, rtol, batch.count) or found
        return found

    def _by_quadrature(self, batch: Batch, rtol: float) -> Integrals:
        result = Integrals.zeros(len(self.factors), batch.count)
        if not self._plan.parts or not batch.count:
            return result
        with np.errstate(all="ignore"):
            if batch.count <= _BLOCK:
                return self._sum(batch, rtol)
            for items in np.array_split(np.arange(batch.count), -(-batch.count // _BLOCK)):
                result.put(items, self._sum(batch[items], rtol))
        return result

    def _sum(self, batch: Batch, rtol: float) -> Integrals:
        while True:
            found = self._plan.run(batch, rtol)
            if not sum(call.value.look_closer() for call in self._calls):
                return found

    def nodes(self, values: Mapping[str, Any] | None = None, rtol: float = 1e-6) -> Nodes:
        """A measure on one coordinate as atoms: each one's item, place and log-mass."""
        batch = replace(_batch(values or {}, None), is_for_nodes=True)
        with np.errstate(all="ignore"):
            item, places, logs = self._plan.nodes(batch, rtol)
        kept = np.isfinite(logs)
        return item[kept], places[kept], logs[kept]

    def as_formula(self, name: str, variables: Sequence[str]) -> Formula:
        """The first factor's integral, as an `opaque` formula in the other variables."""
        return opaque(_AsFunction(self, tuple(variables), name), *map(var, variables))


@dataclass(frozen=True, eq=False)
class _AsFunction(Opaque):
    integral: Integral
    variables: tuple[str, ...]
    name: str = "integral"

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        arrays = np.broadcast_arrays(*args)
        values = {name: each.ravel() for name, each in zip(self.variables, arrays, strict=True)}
        found, shape = self.integral.run(values, 1e-11), np.shape(arrays[0]) if args else ()
        with np.errstate(all="ignore"):
            scale = np.where(found.status[0] == Status.UNKNOWN, np.nan, np.exp(found.log_scale))
            errors = np.nan_to_num(found.errors[0] * scale)
            return (found.values[0] * scale).reshape(shape), errors.reshape(shape)


def _batch(values: Mapping[str, Any], cuts: Any) -> Batch:
    arrays = {var(name): as_array(value) for name, value in values.items()}
    shapes = [(1,), *(array.shape for array in arrays.values())]
    (count,) = np.broadcast_shapes(*shapes, () if cuts is None else np.shape(cuts)[:1])
    arrays = {n: a.reshape(()) if a.size == 1 else a for n, a in arrays.items()}
    errors = {n: error for n, a in arrays.items() if np.any(error := _rounding_of_decimals(a))}
    if cuts is not None:
        cuts = np.broadcast_to(cuts, (count, np.shape(cuts)[1])).T
    return Batch(count, arrays, errors, cuts=cuts)


def _rounding_of_decimals(values: Any) -> Any:
    """A float of up to 12 digits stands for the decimal that a user wrote."""
    if values.dtype.kind != "f":
        return 0.0
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(11 - np.floor(np.log10(abs(values))), 0, 22)
        written = (np.round(values * scale) / scale == values) & (values * 1024 % 1 > 0)
        return np.where(written, np.spacing(abs(values)) / 2, 0.0)
