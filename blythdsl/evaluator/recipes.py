"""Handing values to code that carries no errors, and making objects again from moved inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.errors import Span
from blythdsl.evaluator.inputs import ACCURATE, ROUNDED, Errors, Moves, note_errors, simple_fraction
from blythdsl.evaluator.session import Site
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import SMALLEST_NORMAL, Wide
from blythdsl.objects.aggregates import as_estimate
from blythdsl.objects.approximations import SMALLEST, is_wide
from blythdsl.objects.estimates import Estimate
from blythdsl.objects.numbers import as_items, is_list, plain
from blythdsl.objects.values import Value

_WORTH_A_LOOK = (Estimate, Value, tuple, dict)


@dataclass(frozen=True, eq=False)
class Recipe:
    """`action(context, *arguments)` at one place, to be run again when its inputs move."""

    action: Callable[..., Any]
    arguments: tuple[Any, ...]
    span: Span | None
    defaults: tuple[Any, ...]
    errors: Errors
    _results: dict[Any, Any] = field(default_factory=dict)

    def run(self, context: Site) -> Any:
        moves = context.session.inputs.moves_of(self.errors)
        if moves not in self._results:
            place = replace(context, span=self.span, defaults=self.defaults)
            self._results[moves] = self.action(place, *received(place, self.arguments))
        return self._results[moves]


@dataclass(frozen=True)
class Origin:
    """How an object was made from computed numbers, and its place in the recipe's result."""

    recipe: Recipe
    path: tuple[Any, ...]


def received(
    context: Site, value: Any, *, declared: bool = False, keeps_range: bool = False
) -> Any:
    """A value on its way to code that does not carry errors. Its inputs are noted, or moved.

    Unless that code `keeps_range`, a number too small for a double becomes 0 with an error.
    """
    inputs = context.session.inputs
    if not inputs.frames:
        return value
    noted = inputs.frames[-1].declared if declared else inputs.frames[-1].local
    if is_wide(value) and not (declared or keeps_range):
        rounded = _in_doubles(value)
        if isinstance(value, Fraction) and isinstance(rounded, Estimate):
            # Exact arithmetic may still hold it, so it is rounded only to be moved.
            moved = _number(rounded, noted, inputs.moves or {}, declared)
            return moved if moved.value else value
        value = rounded
    if isinstance(value, Estimate):
        return _number(value, noted, inputs.moves or {}, declared)
    if isinstance(value, Value):
        return _object(context, value, noted) if value.made_from else value
    if type(value) is not tuple and not isinstance(value, dict):
        return value
    items = value if isinstance(value, tuple) else value.values()
    kinds = set(map(type, items))
    holds_more = any(issubclass(kind, _WORTH_A_LOOK) for kind in kinds)
    if not (holds_more or (Fraction in kinds and any(map(is_wide, items)))):
        return value
    taken = [received(context, item, declared=declared, keeps_range=keeps_range) for item in items]
    if all(new is old for new, old in zip(taken, items, strict=True)):
        return value
    if isinstance(value, tuple):
        return tuple(taken)
    entries = copy.copy(value)
    entries.update(zip(value, taken, strict=True))
    return entries


def _in_doubles(number: Any) -> Any:
    """One that is too large stays as it is, for `as_scalar` to refuse."""
    found = as_estimate(number)
    if not found.extended or not np.isfinite(found.error).all():
        return number
    lost = (abs(found.value) < SMALLEST_NORMAL) & (found.error > 0)
    value, error = np.where(lost, 0.0, found.value), np.where(lost, SMALLEST_NORMAL, found.error)
    return replace(found, value=plain(value), error=plain(error))


def declared_input(context: Site, value: Any) -> Any:
    """The value of a declared name, read inside a query."""
    if not isinstance(value, tuple | dict | Estimate):
        return received(context, value, declared=True)
    # A loop may name a long list often. The entry holds the value, so that its id stays its own.
    key = declared_input, id(value)
    return context.cached(key, lambda: (value, received(context, value, declared=True)))[1]


def _object(context: Site, value: Value, noted: Errors) -> Any:
    origin: Origin = value.made_from
    note_errors(noted, origin.recipe.errors.items())
    if not context.session.inputs.moves_of(origin.recipe.errors):
        return value
    remade = origin.recipe.run(context)
    for step in origin.path:
        remade = remade[step]
    return remade


def _matters(value: Any, error: Any) -> Any:
    fraction, size = simple_fraction(value, error), abs(value)
    uncertain = np.where(fraction == fraction, fraction != value, error > ROUNDED * size)
    return (uncertain | (error > ACCURATE * size)) & (size < np.inf)


def _number(number: Estimate, noted: Errors, moves: Moves, declared: bool) -> Estimate:
    if number.extended:
        return _wide_number(number, noted, moves, declared)
    matters = _matters(number.value, number.error)
    if not matters.any():
        return number
    sides = number.value, number.error
    values, errors = (np.array(part, float) for part in np.broadcast_arrays(*sides))
    keys = [(value, 0.0) for value in values[matters].tolist()]
    note_errors(noted, zip(keys, errors[matters].tolist(), strict=True))
    values[matters] = [moves.get(key, key[0]) for key in keys]
    # Its error is now answered for. Enough is left to let it pass for a whole number.
    with np.errstate(invalid="ignore"):
        gap = abs(values - np.rint(values))
    left = 8 * EPSILON * abs(values) + SMALLEST + np.where(gap <= errors, gap, 0)
    answered = matters & (declared | (errors > ACCURATE * abs(values)))
    errors = np.where(answered, np.fmin(left, errors), errors)
    if not values.ndim:
        return replace(number, value=float(values), error=float(errors))
    return replace(number, value=values, error=errors)


def _wide_number(number: Estimate, noted: Errors, moves: Moves, declared: bool) -> Estimate:
    if is_list(number):
        items = as_items(number, "a list")
        return Estimate.listed([_number(item, noted, moves, declared) for item in items])
    value, error = number.wide
    scale = value.exponent if value.mantissa else error.exponent
    key = float(value.mantissa), float(scale)
    note_errors(noted, [(key, float(Wide.of(error.mantissa, error.exponent - scale).floats))])
    if key not in moves:
        return number
    return Estimate.derived(Wide.of(moves[key], scale), error, [number])
