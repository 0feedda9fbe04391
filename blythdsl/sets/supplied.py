"""Calling a plugin's functions of arrays, so that a fault in one is reported as the plugin's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from blythdsl.errors import BlythError, ProgramError
from blythdsl.objects.numbers import Floats
from blythdsl.tables.columns import read_only


def fault(name: str, what: str) -> ProgramError:
    """Not a `NoAnswer`, which a search may take for one failed trial and pass over."""
    return ProgramError(
        f"`{name}` is wrongly defined: {what}",
        hint="this is a fault of the plugin that provides it; `blythdsl plugins` says which",
    )


def require_functions(name: str, **parts: Any) -> None:
    for part, function in parts.items():
        if not callable(function):
            raise TypeError(f"`{name}` needs a function for `{part}`, not {function!r}")


def called(name: str, part: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. It cannot write to its arrays, which are the solver's own."""
    guarded = (read_only(each) if isinstance(each, np.ndarray) else each for each in arguments)
    try:
        with np.errstate(all="ignore"):
            return function(*guarded)
    except (BlythError, MemoryError):
        raise
    except Exception as error:
        raise fault(name, f"its `{part}` raised {type(error).__name__}: {error}") from error


def numbers_from(
    name: str, part: str, function: Callable[..., Any], shape: tuple[int, ...], *arguments: Any
) -> Floats:
    """The same, for a result that must be real numbers of this shape."""
    result = called(name, part, function, *arguments)
    wanted = "an array with one number for each row" if shape else "one number"
    if not isinstance(result, int | float | np.generic | np.ndarray):
        kind = "None" if result is None else f"a {type(result).__name__}"
        raise fault(name, f"its `{part}` must give {wanted}, not {kind}")
    found = np.asarray(result)
    if found.dtype.kind not in "biuf":
        raise fault(name, f"its `{part}` must give real numbers, not {found.dtype}")
    if found.shape != shape:
        raise fault(name, f"its `{part}` must give {wanted}, not {found.size:,} in all")
    return found.astype(float, copy=False)


def check_conic(name: str, found: Any, shape: str, p: Any, trial: Floats, own: float) -> None:
    """A `conic` form in the variable p must have that shape, and its `own` value at a trial."""
    is_scalar = hasattr(found, f"is_{shape}") and found.is_scalar()
    if not (is_scalar and getattr(found, f"is_{shape}")()):
        raise fault(name, f"its `conic` must give one expression, {shape} to cvxpy")
    p.value = trial
    theirs, p.value = float(np.sum(found.value)), None
    if not math.isclose(theirs, own, rel_tol=1e-6, abs_tol=1e-12):
        raise fault(name, f"its `conic` gives {theirs:.6g} where its own value is {own:.6g}")
