"""Noticing a rounded constant that lands on a round number, and so passes for an exact one.

A formula cannot tell `1 + exp(-50)` from 1, but a theorem's verdict may turn on the difference.
The session counts such constants. A value that was made from one is marked, and counts as one
wherever it is used.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.decisions.declarations import Model, Written
from blythdsl.formula import ONE, Formula, add
from blythdsl.formula.scalars import Scalar, plus, raised, times
from blythdsl.objects.domains import Domain
from blythdsl.objects.families import Family
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import EPSILON, Estimate

PARTS_OF_A_PROBLEM = (Measure, Family, Domain, Model, Written)
# Up to this ratio, the rounding of a sum is within what every error allows for.
_DWARFED = 16


def is_round(number: float) -> bool:
    """Whether a float has few decimal or binary digits, which is rarely so by chance."""
    if not math.isfinite(number):
        return False
    return float(f"{number:.10g}") == number or (math.frexp(number)[0] * 2**32).is_integer()


def passes_for_exact(value: Any) -> bool:
    if isinstance(value, Estimate):
        if isinstance(value.value, float):
            return bool(value.error) and is_round(value.value)
        numbers, errors = np.broadcast_arrays(value.value, value.error)
        return any(map(is_round, numbers[errors > 0].tolist()))
    if isinstance(value, tuple):
        return any(map(passes_for_exact, value))
    return isinstance(value, PARTS_OF_A_PROBLEM) and value.rounded


def marked(value: Any) -> Any:
    if not isinstance(value, PARTS_OF_A_PROBLEM) or value.rounded:
        return value
    # A copy, since the same value may also be reached without any rounding.
    value = copy.copy(value)
    object.__setattr__(value, "rounded", True)
    return value


def folds_to_round(op: str, operands: Sequence[Formula]) -> bool:
    """Whether the numbers that this operation merges land so, as in `x + exp(-50) * x`."""
    if op in ("*", "/"):
        left, right = (_split(each)[0] for each in operands)
        if not (isinstance(left, float) or isinstance(right, float)):
            return False
        return _lands(times(left, right if op == "*" else raised(right, Fraction(-1))), left, right)
    if op not in ("+", "-"):
        return False
    totals: dict[Formula, Scalar] = {}
    for index, operand in enumerate(operands):
        for number, rest in map(_split, _terms(operand)):
            if rest not in totals:
                totals[rest] = number
                continue
            before = totals[rest]
            totals[rest] = plus(before, -number if op == "-" and index else number)
            if _lands(totals[rest], before, number):
                return True
    return False


def with_digits_kept(op: str, operands: Sequence[Formula]) -> Sequence[Formula]:
    """In `x - 1.7e9 + pi` the constants are joined as fractions, or pi would lose 9 digits."""
    if op not in ("+", "-") or all(each.is_constant for each in operands):
        return operands
    numbers = [n for each in operands for n, rest in map(_split, _terms(each)) if rest is ONE]
    if len(numbers) != 2 or any(n != n for n in numbers):
        return operands
    small, large = sorted(max(n, -n) for n in numbers)
    if not (isinstance(small, float) and _DWARFED * small < large < small / EPSILON):
        return operands
    return [
        add(*(Fraction(t.value) if t.is_constant else t for t in _terms(each))) for each in operands
    ]


def _terms(formula: Formula) -> Iterable[Formula]:
    return formula.args if formula.op == "add" else (formula,)


def _split(formula: Formula) -> tuple[Scalar, Formula]:
    is_number = formula.is_constant and not isinstance(formula.value, str)
    return (formula.value, ONE) if is_number else formula.split_coefficient()


def _lands(result: Scalar, *sources: Scalar) -> bool:
    rough = any(isinstance(each, float) and not is_round(each) for each in sources)
    return rough and is_round(float(result))
