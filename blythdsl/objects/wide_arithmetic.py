"""The language's operations on numbers that a double cannot hold, or whose result it cannot."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula.elementary import UNARY
from blythdsl.numerics.arrays import EPSILON
from blythdsl.numerics.wide import Wide
from blythdsl.objects.approximations import Approximation, wide_parts

_ZERO = Wide.of(0.0)
_SLOPES_AT_ZERO = {
    "log1p": 1.0,
    "expm1": 1.0,
    "sin": 1.0,
    "tanh": 1.0,
    "atan": 1.0,
    "erf": 2 / math.sqrt(math.pi),
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EXACT = frozenset({"abs", "sign", "floor", "ceil", "min", "max"})


def _unary(name: str, x: Wide) -> Wide:
    if name in ("sin", "cos", "lgamma") and x.is_huge.any():
        raise Unverified(f"`{name}` cannot be computed for a number past 1.8e308")
    with np.errstate(all="ignore"):
        result = Wide.of(UNARY[name](x.stand_in))
    if name in _SLOPES_AT_ZERO:
        result = (x * Wide.of(_SLOPES_AT_ZERO[name])).where(x.is_tiny, result)
    match name:
        case "expm1":
            return Wide.exp(x.stand_in).where(x.stand_in > 700, result)
        case "log1p":
            return Wide.of(x.log()).where(x.is_huge, result)
        case "lgamma":
            return Wide.of(-abs(x).log()).where(x.is_tiny, result)
        case "floor" | "ceil":
            return x.where(x.is_huge, result)
    return result


_OPERATIONS: dict[str, Callable[..., Wide]] = {
    **{name: partial(_unary, name) for name in UNARY},
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "abs": operator.abs,
    "exp": lambda x: Wide.exp(x.stand_in),
    "log": lambda x: Wide.of(x.log()),
    "max": lambda *numbers: reduce(Wide.larger, numbers),
    "min": lambda *numbers: -reduce(Wide.larger, map(operator.neg, numbers)),
}


def on_wide(op: str, operands: Sequence[Any]) -> Any:
    """Truth values, or a number whose error comes from moving each operand to its ends."""
    values, errors = zip(*map(wide_parts, operands), strict=True)
    if op not in _OPERATIONS:
        holds = _condition(op, values)
        return holds if np.ndim(holds) else bool(holds)
    operation = _OPERATIONS[op]
    result = operation(*values)
    error = abs(result) * Wide.of(_relative_rounding(op, result))
    for index, (value, own) in enumerate(zip(values, errors, strict=True)):
        if own.mantissa.any():
            step = own.larger(abs(value) * Wide.of(EPSILON)).where(own.mantissa > 0, _ZERO)
            ends = (
                operation(*values[:index], end, *values[index + 1 :])
                for end in (value + step, value - step)
            )
            error = error + largest_change(result, list(ends))
    return Approximation.of(result, error)


def largest_change(centre: Wide, ends: Sequence[Wide]) -> Wide:
    """An end that is undefined does not count."""
    changes = [abs(end - centre) for end in ends]
    return reduce(Wide.larger, (_ZERO.where(np.isnan(c.mantissa), c) for c in changes), _ZERO)


def _relative_rounding(op: str, result: Wide) -> Any:
    if op in ("exp", "expm1", "^"):
        # These go through a rounded logarithm, which is about 0.7 times the exponent.
        return EPSILON * (2 + np.abs(result.exponent) * (2 if op == "^" else 1))
    return 0.0 if op in _EXACT else 2 * EPSILON


def _condition(op: str, values: Sequence[Wide]) -> Any:
    mantissas = [value.mantissa for value in values]
    if op in ("==", "!="):
        undefined = np.isnan(mantissas[0]) & np.isnan(mantissas[1])
        return ((values[0].compared(values[1]) == 0) | undefined) == (op == "==")
    if op in _ORDERS:
        order = values[0].compared(values[1])
        if np.isnan(order).any():
            raise ProgramError("`undefined` has no order", hint="test for it first, with `missing`")
        return _ORDERS[op](order, 0)
    tests = {"missing": np.isnan, "not": np.logical_not, "and": np.logical_and, "or": np.logical_or}
    return tests[op](*mantissas)
