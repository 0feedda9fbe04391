"""Lines on numbers far from 0, such as times, taken about a cell near their targets.

A double holds 1000000006.999 only to 6e-8, which is much beside cells that differ by 1. Targets
and cells are decimals, so their differences can be had exactly before anything is rounded.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from blythdsl.objects.numbers import EPSILON
from blythdsl.sets.constraints import Constraint, Linear, View

# In spreads. Nearer to 0, rounding costs a target fewer than two digits.
_FAR = 100
# A computed number is within rounding of a decimal this short at most about once in ten times.
_DIGITS = 14


def centred(constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """Beside a view or a power they stay as they are, since those are matched to their columns."""
    lines = [each for each in constraints if isinstance(each, Linear)]
    has_moments = any(line.view or (line.formula and line.formula.op == "pow") for line in lines)
    if has_moments or any(isinstance(each, View) for each in constraints):
        return tuple(constraints)
    return tuple(_about_a_cell(c) if isinstance(c, Linear) else c for c in constraints)


def _about_a_cell(line: Linear) -> Linear:
    # A computed target has an error of its own.
    ends = [end for end in (line.low, line.high) if abs(end) != math.inf]
    if line.formula is None or not all(isinstance(end, Fraction) for end in ends):
        return line
    inside = np.ones(1) if line.per is None else line.per
    if not (inside.any() and abs(line.anchor) > _FAR * line.spread):
        return line
    if not np.isin(inside, (0, 1)).all():
        return line
    places = _DIGITS - 1 - math.floor(math.log10(max(map(abs, line.extent)) or 1))
    ten = 10 ** min(max(places, 0), 22)
    wholes = np.rint(scaled := line.values * float(ten))
    if places < 0 or (np.abs(scaled - wholes) > 2 * EPSILON * np.abs(wholes)).any():
        return line
    nearest = wholes[np.where(inside, np.abs(line.values - line.anchor), np.inf).argmin()]
    centre = Fraction(int(nearest), ten)
    return replace(
        line,
        values=(wholes - nearest * inside) / float(ten),
        low=line.low - centre,
        high=line.high - centre,
        offset=line.offset + line.factor * centre,
        formula=line.formula - centre,
    )
