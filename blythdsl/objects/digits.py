"""Values as text, with only the digits that their error estimates support."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.formula import const
from blythdsl.formula.labels import Label
from blythdsl.formula.printing import constant_text
from blythdsl.numerics.wide import DECIMALS
from blythdsl.objects.numbers import Estimate, as_items, describe, is_list, plain
from blythdsl.objects.values import Value

MOST_DIGITS = 12
GRID_DIGITS = 8
_LONGEST_LIST = 24


def number_text(value: float, error: float = 0.0, most: int = MOST_DIGITS) -> str:
    """A float to at most so many digits, and to no more than its error supports."""
    if not math.isfinite(value):
        return constant_text(value)
    if not math.isfinite(error):
        return f"{value:.2g} ± inf"
    if error > 0:
        # The last digit shown is off by at most one.
        places = -math.ceil(math.log10(2 * error))
        if abs(value) <= error and error < 1e-9:
            return "0"
        digits = places + math.floor(math.log10(abs(value))) + 1 if value else 0
        if digits < 5:
            return _with_error(value, error)
        most = min(most, digits)
    return f"{value + 0.0:.{most}g}"


def _with_error(value: float, error: float) -> str:
    digits = math.floor(math.log10(abs(value) or error)) - math.floor(math.log10(error)) + 1
    rounded = float(f"{value:.{digits}g}") if digits > 0 else 0.0
    return f"{rounded:.{MOST_DIGITS}g} ± {float(f'{error:.2g}'):g}"


def _wide_text(number: Estimate, most: int) -> str:
    value, error = (side.decimal() for side in number.wide)
    size = value.copy_abs()
    if size <= error < 1:
        return "0"
    exponent = max(size, error).adjusted()
    mantissa, bound = (float(side.scaleb(-exponent, DECIMALS)) for side in (value, error))
    parts = [Decimal(part) for part in number_text(mantissa, bound, most).split(" ± ")]
    return " ± ".join(f"{p.scaleb(exponent, DECIMALS).normalize(DECIMALS):g}" for p in parts)


def error_text(number: Estimate) -> str:
    """The error of a number, or the largest in a list, to one digit."""
    if not number.extended:
        return f"{np.max(number.error):.0e}"
    error = number.extended.error
    largest = max(error[at].decimal() for at in np.ndindex(error.mantissa.shape))
    return f"{largest:.0e}" if largest else "0"


def cell_text(value: Any, most: int = MOST_DIGITS, *, quoted: bool = False) -> str:
    """One line for any value. Text is in quotes only inside a list or a map."""
    value = plain(value)
    if value is None or isinstance(value, str):
        return constant_text(value) if quoted and value is not None else value or ""
    if isinstance(value, bool):
        return str(value).lower()
    if is_list(value):
        return _list_text(value, most)
    if isinstance(value, Estimate):
        if value.extended:
            return _wide_text(value, most)
        return number_text(float(value.value), float(value.error), most)
    if isinstance(value, int | Fraction):
        return _exact_text(Fraction(value), most)
    if isinstance(value, float):
        return number_text(value, 0.0, most)
    if isinstance(value, dict):
        pairs = [[cell_text(part, most, quoted=True) for part in pair] for pair in value.items()]
        return "{" + ", ".join(": ".join(pair) for pair in pairs) + "}"
    return value.line or describe(value) if isinstance(value, Value) else str(value)


def label_text(label: Label) -> str:
    """A label as a program would write it: text is in quotes."""
    return ", ".join(map(label_text, label)) if isinstance(label, tuple) else str(const(label))


def _exact_text(value: Fraction, most: int) -> str:
    if value.denominator == 1 or not 1e-300 < abs(value) < 1e300:
        return constant_text(value)
    return number_text(float(value), 0.0, most)


def _list_text(values: Any, most: int) -> str:
    count = len(values.value if isinstance(values, Estimate) else values)
    items = as_items(values[:_LONGEST_LIST], "a list")
    parts = [cell_text(item, most, quoted=True) for item in items]
    rest = [f"... {count - _LONGEST_LIST:,} more"] if count > _LONGEST_LIST else []
    return f"[{', '.join(parts + rest)}]"
