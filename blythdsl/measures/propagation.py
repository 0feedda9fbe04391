"""A closed form's values at any size, with the errors that its inputs and its steps leave."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.formula import ZERO, Formula, evaluate_formula, var, walk
from blythdsl.formula.program import Program
from blythdsl.formula.scaling import Scaling
from blythdsl.numerics.wide import SMALLEST_NORMAL, Wide
from blythdsl.objects.numbers import EPSILON, Estimate, Floats

# Up to this size, the exponential of a logarithm is an ordinary double, and so is its error.
_ORDINARY_LOG = 600
_BLOCK = 50_000


@dataclass(frozen=True)
class Form:
    """A method's formula, its relative accuracy, and the relative doubt in its argument."""

    value: Formula
    accuracy: Formula | None
    doubt: float
    positive: Formula = ZERO
    """Where a value of 0 can only be an underflow."""

    @cached_property
    def split(self) -> tuple[Formula, Formula]:
        return Scaling().split(self.value)

    @cached_property
    def _program(self) -> Program:
        return Program(self.split)

    @cached_property
    def passes_errors_on(self) -> bool:
        """Whether the running error covers the inputs' errors. An opaque function drops them."""
        return self.accuracy is None and all(node.op != "opaque" for node in walk(self.value))

    def at(self, values: Mapping[str, Any], errors: Mapping[str, Any]) -> tuple[Any, Any, Any]:
        """The mantissa, the scale, and the relative error that the formula's steps leave."""
        trace = self._program.run({var(name): value for name, value in values.items()})
        mantissa, scale = self._program.values(trace)
        inherited = {var(name): error for name, error in errors.items()}
        of_mantissa, of_scale = self._program.errors(trace, inherited)
        return mantissa, scale, of_mantissa / abs(mantissa) + of_scale + 2 * EPSILON


def propagated(
    form: Form,
    values: Mapping[str, Any],
    doubts: Mapping[str, float],
    errors: Mapping[str, Any],
    method: str = "closed form",
) -> Estimate:
    """The formula's values, and their errors from moving each input as far as it is in doubt."""
    with np.errstate(all="ignore"):
        rounded = [(name, doubt * np.abs(values[name])) for name, doubt in doubts.items() if doubt]
        computed = [(name, error) for name, error in errors.items() if np.any(error)]
        if form.accuracy is None:
            *parts, relative = form.at(values, dict(rounded) if form.passes_errors_on else {})
            # A relative error says nothing of a 0, which rounding an input may have made.
            if form.passes_errors_on and not (np.isinf(relative) | np.isinf(parts[1])).any():
                rounded = []
        else:
            parts, relative = [], evaluate_formula(form.accuracy, values)
        moves = [(name, sign * step) for name, step in rounded + computed for sign in (1, -1)]
        if moves or not parts:
            mantissas, scales = (np.asarray(_evaluated(part, values, moves)) for part in form.split)
        else:
            mantissas, scales = np.array(np.broadcast_arrays(*parts, *values.values())[:2])[:, None]
        scales = np.where(mantissas == 0, -np.inf, scales)
        unit = np.where(np.isfinite(scales[0]), scales[0], np.fmax.reduce(scales))
        unit = np.where((abs(unit) > _ORDINARY_LOG) & np.isfinite(unit), unit, 0.0)
        value, *moved = mantissas * np.exp(scales - unit)
        changes = np.abs(np.reshape(moved, (len(moves) // 2, 2, *value.shape)) - value)
        # Rounding does not carry a point over a jump, such as the end of a support.
        error = np.nansum(np.fmin.reduce(changes[: len(rounded)], axis=1), axis=0)
        error = error + np.nansum(np.fmax.reduce(changes[len(rounded) :], axis=1), axis=0)
        relative = relative + EPSILON * abs(unit)
        error = np.where(np.isfinite(value), error + np.nan_to_num(np.abs(value) * relative), 0.0)
        lost = (abs(mantissas[0]) < SMALLEST_NORMAL) | np.isinf(scales[0])
        if lost.any():
            error = error + SMALLEST_NORMAL * lost * evaluate_formula(form.positive, values)
    if not unit.any():
        return Estimate(value, error, method)[()]
    size = Wide.exp(unit)
    return Estimate.from_wide(Wide.of(value) * size, Wide.of(error) * size, method)


def _evaluated(
    formula: Formula, values: Mapping[str, Any], moves: Sequence[tuple[str, Any]]
) -> Sequence[Floats]:
    """The formula at the values and after each move: all at once, unless the lists are long."""
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    cases = [values, *({**values, name: values[name] + step} for name, step in moves)]
    if math.prod(shape) > _BLOCK:
        return [np.broadcast_to(evaluate_formula(formula, case), shape) for case in cases]
    stacked = {name: np.empty((len(cases), *shape)) for name in values}
    for name, array in stacked.items():
        for row, case in enumerate(cases):
            array[row] = case[name]
    return list(np.broadcast_to(evaluate_formula(formula, stacked), (len(cases), *shape)))
