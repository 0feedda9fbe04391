"""The steps of a compiled formula: each one's value, and how errors in its arguments reach it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from blythdsl.formula.arrays import OPERATIONS
from blythdsl.formula.elementary import ELEMENTARY
from blythdsl.formula.nodes import CONDITIONS
from blythdsl.numerics.log_tails import LOG_TAILS

ROUNDING = 2.0**-53


def _test(test: Callable[..., Any], *args: Any) -> Any:
    return np.asarray(test(*args), float)


def _gate(value: Any, condition: Any) -> Any:
    return np.where(condition != 0, value, 0.0)


def _line(anchor: Any, slope: Any, root: Any, intercept: Any) -> Any:
    values, has_root = slope * (anchor - root), np.isfinite(root)
    return values if has_root.all() else np.where(has_root, values, intercept)


def _log1p_of_sum(total: Any, start: Any, step: Any) -> Any:
    return np.where(start < -0.5, np.log((1 + start) + step), np.log1p(total))


VALUES: dict[str, Callable[..., Any]] = {
    **OPERATIONS,
    **{op: partial(_test, OPERATIONS[op]) for op in CONDITIONS},
    "add_logs": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "square": np.square,
    "gate": _gate,
    "exact": np.positive,
    "line": _line,
    "log1p_of_sum": _log1p_of_sum,
}

# What 0 * inf comes to, in a product and in a sum of logarithms.
ABSORBING = {"mul": 0.0, "add_logs": -np.inf}


def _sum_error(value: Any, args: list[Any], errors: list[Any]) -> Any:
    error = ROUNDING * abs(value)
    for inherited in errors:
        error = error if _is_exact(inherited) else error + inherited
    return error


def _product_error(value: Any, args: list[Any], errors: list[Any]) -> Any:
    error = ROUNDING * abs(value)
    if not _is_exact(errors[0]):
        error = error + errors[0] * (abs(args[1]) + errors[1])
    return error if _is_exact(errors[1]) else error + errors[1] * abs(args[0])


def _is_exact(error: Any) -> bool:
    return isinstance(error, float) and error == 0


def _quotient_error(value: Any, args: list[Any], errors: list[Any]) -> Any:
    size = abs(value)
    return (errors[0] + size * errors[1]) / abs(args[1]) + ROUNDING * size


def _power_error(value: Any, args: list[Any], errors: list[Any]) -> Any:
    base = abs(args[0])
    relative = abs(args[1]) * errors[0] / base + 2 * ROUNDING
    if not _is_exact(errors[1]):
        relative = relative + abs(np.log(base)) * errors[1]
    # An exact 0 has exact powers, and 0^0 is the exact 1.
    at_zero = np.where((errors[0] > 0) & (args[1] != 0), errors[0] ** abs(args[1]), 0.0)
    return np.where(base > 0, relative * abs(value), at_zero)


def _extreme_error(value: Any, args: list[Any], errors: list[Any]) -> Any:
    first, second = (error - abs(arg - value) for arg, error in zip(args, errors, strict=True))
    return np.fmax(np.fmax(first, second), 0.0)


def _smooth(slope: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda value, args, errors: (
        abs(slope(args[0], value)) * errors[0] + 2 * ROUNDING * abs(value)
    )


# A step that is not listed is exact.
ERRORS: dict[str, Callable[[Any, list[Any], list[Any]], Any]] = {
    **{name: tail.error for name, tail in LOG_TAILS.items()},
    "add": _sum_error,
    "add_logs": _sum_error,
    "sub": _sum_error,
    "mul": _product_error,
    "div": _quotient_error,
    "pow": _power_error,
    "min": _extreme_error,
    "max": _extreme_error,
    "abs": lambda value, args, errors: errors[0],
    "square": lambda value, args, e: e[0] * (2 * abs(args[0]) + e[0]) + ROUNDING * value,
    "if": lambda value, args, errors: np.where(args[0] != 0, errors[1], errors[2]),
    "gate": lambda value, args, errors: np.where(args[1] != 0, errors[0], 0.0),
    "line": lambda value, args, errors: abs(args[1]) * errors[2] + ROUNDING * abs(value),
    "log1p_of_sum": lambda value, args, errors: 4 * ROUNDING * abs(value),
    **{name: _smooth(each.sensitivity) for name, each in ELEMENTARY.items() if each.sensitivity},
}


def sign_of_zero(op: str, args: list[Any], lost: list[Any]) -> Any:
    """The true sign of a step that came to 0, given those of the arguments that underflowed."""
    if op in ("if", "gate"):
        chosen = (args[0], *lost[1:]) if op == "if" else (args[1], lost[0], 0.0)
        return np.where(chosen[0] != 0, *chosen[1:])
    if op not in ("mul", "div", "square", "pow", "exp", "add", "sub"):
        return np.where(sum(map(np.abs, lost)) == 0, 0.0, np.nan)
    if op in ("add", "sub"):
        first, second = lost[0], lost[1] if op == "add" else -lost[1]
        return np.where(first * second < 0, np.nan, np.sign(first + second))
    # A true infinity leaves an exact 0.
    signs = [np.sign(a) * np.isfinite(a) + sign for a, sign in zip(args, lost, strict=True)]
    if op == "pow":
        return np.where(signs[0] == 0, 0.0, signs[0] ** args[1])
    return signs[0] * signs[-1]
