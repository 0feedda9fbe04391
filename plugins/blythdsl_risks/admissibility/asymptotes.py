"""How a formula behaves at an end of an interval, derived from its asymptotic series."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from blythdsl.analysis import leading_term
from blythdsl.formula import Formula, const
from blythdsl_risks.admissibility.case import Unsettled, clear_sign


@dataclass(frozen=True)
class End:
    """`variable` tends to `point`, upwards if `direction` is 1."""

    variable: Formula
    point: Formula
    direction: int

    @property
    def is_infinite(self) -> bool:
        return bool(abs(self.point.value) == math.inf)

    def __str__(self) -> str:
        return f"{self.variable} -> {self.point}"


@dataclass(frozen=True)
class Asymptote:
    """A multiple of t^a log(t)^b log(log(t))^c, times an exponential if `speed` is not 0.

    t is the size of the variable at an infinite end, else 1 over its distance from the end.
    `speed` is the sign of the exponent, which is `steep` if it outgrows t.
    """

    end: End
    coefficient: Fraction | float
    powers: tuple[Fraction | float, ...] = (0, 0, 0)
    speed: int = 0
    steep: bool = False

    def against(self, *powers: int) -> int:
        """The sign of the limit of log(formula / (t^a log(t)^b log(log(t))^c))."""
        if self.coefficient == 0:
            return -1
        pairs = zip(self.powers, (*powers, 0, 0, 0), strict=False)
        signs = (clear_sign(Fraction(a) - b) for a, b in pairs)
        return self.speed or next((sign for sign in signs if sign), 0)

    @property
    def diverges(self) -> bool:
        """Whether the integral towards the end is infinite."""
        return self.against(-1 if self.end.is_infinite else 1, -1, -1) >= 0

    def __str__(self) -> str:
        if self.coefficient == 0:
            return "is zero"
        if self.speed:
            return f"{'grows' if self.speed > 0 else 'falls'} faster than any power"
        end, (a, b, c) = self.end, self.powers
        if end.is_infinite:
            t = str(end.variable) if end.direction > 0 else f"|{end.variable}|"
        else:
            t, a = f"|{end.variable - end.point}|", -a
        bases = t, f"|log {t}|", f"log |log {t}|"
        parts = [
            base if k == 1 else f"{base}^{const(k) if k % 1 == 0 else f'({const(k)})'}"
            for base, k in zip(bases, (a, b, c), strict=True)
            if k
        ]
        return f"is of order {' '.join(parts)}" if parts else "tends to a nonzero constant"


def asymptote_of(formula: Formula, end: End) -> Asymptote:
    term = leading_term(formula, end.variable, end.point, -end.direction)
    if isinstance(term, str):
        raise Unsettled(f"The behaviour of {formula} as {end} could not be derived: {term}.")
    return Asymptote(end, term.coefficient, term.powers, term.speed, term.steep)
