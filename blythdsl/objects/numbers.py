"""Reading a function's arguments as numbers and lists."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, const
from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.scalars import Scalar, to_float
from blythdsl.numerics.arrays import EPSILON as EPSILON
from blythdsl.numerics.arrays import Floats as Floats
from blythdsl.numerics.wide import Wide
from blythdsl.objects.approximations import is_wide
from blythdsl.objects.estimates import Estimate as Estimate
from blythdsl.objects.estimates import is_list as is_list
from blythdsl.objects.values import NeedsNumbers, Value

V = TypeVar("V")


def describe(value: Any) -> str:
    """The kind of a value, with its article: "a list"."""
    if isinstance(value, Value):
        return f"{'an' if value.kind[0] in 'aeio' else 'a'} {value.kind}"
    if is_list(value):
        return "a list"
    if isinstance(value, bool):
        return "true or false"
    return {str: "text", dict: "a map", Formula: "an expression"}.get(type(value), "a number")


def wrong_kind(what: str, wanted: str, value: Any) -> ProgramError:
    """The error for an argument, named by `what`, that is not of the `wanted` kind."""
    return ProgramError(f"{what} must be {wanted}, not {describe(value)}")


def plain(value: Any) -> Any:
    """A constant formula or a NumPy scalar as the plain value that it is."""
    if type(value) is int:
        return value
    if isinstance(value, Formula) and value.is_constant:
        value = value.value
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return value.item()
    if type(value) is Fraction and value.denominator == 1:
        return value.numerator
    return value


def as_items(value: Any, what: str) -> tuple[Any, ...]:
    """The items of a list; anything else is an error."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, np.ndarray):
        return tuple(value.tolist() if value.ndim == 1 else value)
    if is_list(value):
        return tuple(value[index] for index in range(len(value.value)))
    raise wrong_kind(what, "a list", value)


def as_scalar(value: Any, what: str) -> Scalar:
    """One number, kept exact if it is."""
    value = plain(value)
    if isinstance(value, Estimate) and not is_list(value):
        return float(value.floats())
    if isinstance(value, Formula):
        raise NeedsNumbers
    if isinstance(value, int | Fraction):
        return Fraction(value)
    if isinstance(value, float):
        return value
    raise wrong_kind(what, "a number", value)


def as_float(value: Any, what: str) -> float:
    """One number as a double; anything else is an error."""
    return to_float(value if type(value) in (int, float, Fraction) else as_scalar(value, what))


def as_whole(value: Any, what: str, least: int | None = None) -> int:
    """A whole number, no smaller than `least`; anything else is an error."""
    number = as_scalar(value, what)
    if number != number or abs(number) == np.inf or number != int(number):
        # In full, since a computed 2.0000000000000004 would otherwise read as 2.
        found = repr(number) if isinstance(number, float) and number == number else const(number)
        raise ProgramError(f"{what} must be a whole number, not {found}")
    if least is not None and number < least:
        raise ProgramError(f"{what} must be at least {least}, not {const(number)}")
    return int(number)


def as_floats(value: Any, what: str) -> Floats:
    """A number, a list or a list of equal lists, as an array of as many dimensions."""
    if isinstance(value, Estimate):
        value = np.asarray(value.floats())
    if isinstance(value, np.ndarray):
        return as_numbers(value)
    if not isinstance(value, tuple):
        return np.asarray(as_float(value, what))
    if not any(map(is_list, value)):
        each = f"each item of {what}"
        return np.array([as_float(item, each) for item in value], float)
    rows = [as_floats(item, what) for item in value]
    if len({row.shape for row in rows}) > 1:
        raise ProgramError(f"the lists in {what} must have equal lengths")
    return np.array(rows)


def as_formula(value: Any, what: str) -> Formula:
    """A number, a label or a formula, as a formula."""
    if isinstance(value, Formula):
        return value
    return const(value if isinstance(value, str) else as_scalar(value, what))


def as_factor(value: Any, what: str) -> Formula:
    """Like `as_formula`, for a factor of an integrand, which may lie outside a double's range."""
    if not is_wide(value) or is_list(value):
        return as_formula(value, what)
    number = value.wide[0] if isinstance(value, Estimate) else Wide.of(value)
    if not (number.is_tiny or number.is_huge):
        return const(float(number.floats))
    # Not folded, so that an integral takes it as a logarithm.
    return int(np.sign(number.mantissa)) * Formula("exp", (const(float(abs(number).log())),))


def as_text(value: Any, what: str) -> str:
    """Quoted text; anything else is an error."""
    if not isinstance(value, str):
        raise wrong_kind(what, "text in quotes", value)
    return value


def as_flag(value: Any, name: str) -> bool:
    """The value of the option with this name, which is true or false."""
    if not isinstance(value, bool):
        raise ProgramError(f"`{name}` must be true or false")
    return value


def as_kind(value: Any, kind: type[V], what: str) -> V:
    """A value of the given class; anything else is an error."""
    if not isinstance(value, kind):
        raise wrong_kind(what, f"a {kind.__name__.lower()}", value)
    return value
