"""Labels match by value: "1", 1 and 1.0 are one label."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any, TypeAlias

from blythdsl.formula.scalars import to_float

Label: TypeAlias = str | int | float | tuple["Label", ...]
"""An outcome of a finite distribution. A joint one is a tuple."""

# No padding: the id "007" is not the number 7, nor the diagnosis "250.10" the number 250.1.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]*[1-9])?")
_PADDED_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,30})\.[0-9]*0")


def label_of(value: Any) -> Label:
    """The one form that all spellings of a label share. A joint label is a tuple."""
    if type(value) is int:
        return value
    if isinstance(value, tuple):
        return tuple(label_of(part) for part in value)
    if isinstance(value, str):
        if not _PLAIN_NUMBER.fullmatch(value):
            return str(value)
        return float(value) if "." in value else int(value)
    if isinstance(value, int | Fraction) and value.denominator == 1:
        return int(value)
    value = to_float(value)
    return int(value) if value.is_integer() else value


def by_value(label: Any) -> Any:
    """The number that a label such as "1.50" stands for where no other spelling competes."""
    is_padded = isinstance(label, str) and _PADDED_DECIMAL.fullmatch(label)
    return label_of(Fraction(label)) if is_padded else label


def number_in(level: Any) -> float:
    """The number that a label spells, such as 7 for "007"; else NaN."""
    try:
        return math.nan if level is None or "_" in str(level) else float(level)
    except ValueError:
        return math.nan
