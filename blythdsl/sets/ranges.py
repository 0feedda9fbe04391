"""Formulas as sums of multiples of their parts, and ranges of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, add, multiply
from blythdsl.formula.scalars import Scalar, raised


@dataclass(frozen=True)
class Range:
    """low <= quantity <= high, for a formula in terms."""

    quantity: Formula
    low: Scalar
    high: Scalar

    def undone(self, factor: Scalar, offset: Scalar, rest: Formula) -> Range:
        """The range of `rest`, if the quantity is factor * rest + offset."""
        if factor == 1 and not offset:
            return Range(rest, self.low, self.high)
        low, high = ((end - offset) / factor for end in (self.low, self.high))
        return Range(rest, low, high) if factor > 0 else Range(rest, high, low)

    def peeled(self) -> Range | None:
        """The same range with factors, offsets and a square root undone; None if it is empty."""
        parts, offset = affine(self.quantity)
        if len(parts) != 1:
            return self.undone(1, offset, summed(parts))
        ((part, factor),) = parts.items()
        ends = self.undone(factor, offset, part)
        if part.op != "pow" or part.args[1].value != Fraction(1, 2):
            return ends
        if ends.high < 0:
            return None
        low = raised(ends.low, Fraction(2)) if ends.low > 0 else -math.inf
        return Range(part.args[0], low, raised(ends.high, Fraction(2))).peeled()


def affine(formula: Formula) -> tuple[dict[Formula, Scalar], Scalar]:
    """A formula as a sum of multiples of other formulas, and a constant."""
    if formula.is_constant:
        if isinstance(formula.value, str):
            raise ProgramError(f'the text "{formula.value}" is not a number')
        return {}, formula.value
    factor, rest = formula.split_coefficient()
    if rest.op != "add":
        return {rest: factor}, Fraction(0)
    parts: dict[Formula, Scalar] = {}
    constant: Scalar = Fraction(0)
    for inner, offset in map(affine, rest.args):
        constant = constant + offset if offset else constant
        for part, coefficient in inner.items():
            parts[part] = parts[part] + coefficient if part in parts else coefficient
    if factor != 1:
        parts, constant = {part: factor * c for part, c in parts.items()}, factor * constant
    return {part: c for part, c in parts.items() if c}, constant


def summed(parts: dict[Formula, Scalar]) -> Formula:
    return add(*(multiply(coefficient, part) for part, coefficient in parts.items()))
