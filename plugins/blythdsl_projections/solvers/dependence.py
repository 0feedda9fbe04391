"""Lines that are all but dependent, as the powers of a calendar year are, restated so they are not.

A multiple of an equality may be taken from any line without changing the set. What is left of the
line is the part that says something new, which a solver then sees at its own scale.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.formula import Formula
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import TOLERANCE, Linear, Multipliers, Piece, View

_SAMPLE = 256
_MOST_LINES = 300
# A line with less than this outside the others' span costs Newton's method eight digits.
_NEARLY_DEPENDENT = 1e-4
# If rounding is a larger share than this of what a line adds, it adds nothing that is known.
_WORST_ERROR = 1e-3


@dataclass(frozen=True, eq=False)
class Reduction:
    """The line `index`, less `parts[i]` times each equality i.

    `rounding` is how closely its new target is known; `error` is that, as a share of its spread.
    """

    index: int
    parts: dict[int, float]
    rounding: float
    error: float

    def applied(self, piece: Piece, slack: float) -> Linear:
        lines = dict(piece.indexed(Linear))
        line = lines[self.index]
        taken = sum(part * _centred(lines[i]) for i, part in self.parts.items())
        low, high = line.low - slack * self.rounding, line.high + slack * self.rounding
        return Linear(line.origin, line.text, line.values - taken, low, high, line.per)


def reductions(piece: Piece) -> list[Reduction]:
    """One for each line that the equalities with the same condition nearly, but not quite, fix."""
    groups: dict[int, dict[int, Linear]] = {}
    for index, line in sorted(piece.indexed(Linear), key=lambda each: each[1].low != each[1].high):
        groups.setdefault(id(line.per), {})[index] = line
    return [
        found
        for lines in groups.values()
        if 1 < len(lines) <= _MOST_LINES and not piece.of(View)
        for found in _reduced(_sampled(lines, piece.base))
    ]


def restated(piece: Piece, found: list[Reduction], slack: float = 0.0) -> Piece:
    """With `slack`, each new target may be missed by that many times its rounding."""
    changed = {each.index: each.applied(piece, slack) for each in found}
    return piece.having([changed.get(i, each) for i, each in enumerate(piece.constraints)])


def as_written(multipliers: Multipliers, found: list[Reduction]) -> Multipliers:
    """The multipliers of a restated piece, as those of the piece itself."""
    result = dict(multipliers)
    for each in found:
        slope = float(np.sum(multipliers.get(each.index, 0)))
        for index, part in each.parts.items():
            result[index] = result.get(index, np.zeros(1)) - slope * part
    return result


def _centred(line: Linear) -> Floats:
    return line.values - line.anchor * (1.0 if line.per is None else line.per)


def _sampled(lines: dict[int, Linear], base: Floats) -> dict[int, Linear]:
    """Any multiples of the equalities keep the set, so it is safe to find them on a few rows."""
    per = next(iter(lines.values())).per
    rows = np.arange(0, len(base), max(1, len(base) // (_SAMPLE + 4 * len(lines))))
    rows = rows[base[rows] > 0 if per is None else base[rows] * per[rows] > 0]
    per = None if per is None else per[rows]
    return {i: replace(line, values=line.values[rows], per=per) for i, line in lines.items()}


def _reduced(lines: dict[int, Linear]) -> Iterator[Reduction]:
    """Gram-Schmidt, with the equalities first."""
    first = next(iter(lines.values()))
    if (count := len(first.values)) < 2:
        return
    constant = np.ones(count) if first.per is None else first.per
    # Each unit vector of the basis is a known combination of the lines, and of the constant.
    basis, recipes = np.zeros((len(lines) + 1, count)), np.zeros((len(lines) + 1, len(lines)))
    basis[-1] = constant / np.linalg.norm(constant)
    for place, (index, line) in enumerate(lines.items()):
        left, recipe = _centred(line), np.eye(1, len(lines), place)[0]
        if not 1e-100 < (size := float(np.abs(line.values).max())) < 1e100:
            continue
        whole = float(np.linalg.norm(left - (basis[-1] @ left) * basis[-1]))
        for _ in range(2):
            along = basis @ left
            left, recipe = left - along @ basis, recipe - along @ recipes
        length = float(np.linalg.norm(left))
        rounding = 8 * EPSILON * size
        error = rounding * count**0.5 / length if length else 1.0
        lower = _lower_powers(line, [*lines.values()][:place])
        if lower:
            _require_digits(line, lower, rounding)
        if error > _WORST_ERROR or (length <= TOLERANCE * whole and not lower):
            # It repeats the others, but for the rounding of the data.
            continue
        if line.low == line.high:
            basis[place], recipes[place] = left / length, recipe / length
        if length < _NEARLY_DEPENDENT * whole:
            parts = {i: -float(c) for i, c in zip(lines, recipe, strict=True) if c and i != index}
            yield Reduction(index, parts, rounding, error)


def _as_power(formula: Formula) -> tuple[Formula, Any]:
    if formula.op == "pow" and formula.args[1].is_constant:
        return formula.args[0], formula.args[1].value
    return formula, 1


def _lower_powers(line: Linear, earlier: list[Linear]) -> list[Linear]:
    """If the line is a further power of numbers far from 0, the earlier powers of the same."""
    if line.formula is None or np.ptp(line.values) > 0.5 * np.abs(line.values).max():
        return []
    root, degree = _as_power(line.formula)
    powers = {_as_power(each.formula): each for each in earlier if each.formula is not None}
    lower = [each for (other, _), each in powers.items() if other is root]
    return [] if (root, degree) in powers else lower


def _require_digits(line: Linear, lower: list[Linear], rounding: float) -> None:
    """On enough distinct values, a power never repeats the others, however it looks rounded."""
    count = len(line.values)
    if len(np.unique(line.values)) <= len(lower) + 1:
        return
    columns = [np.ones(count), *(_centred(each) for each in (*lower, line))]
    left = abs(np.diag(np.linalg.qr(np.column_stack(columns)).R)[-1]) / count**0.5
    if rounding > _WORST_ERROR * left:
        raise Unverified(
            f"what `{line.text}` in {line.origin} adds to the lower powers is lost in rounding",
            hint="centre the column first, as in `(year - 2000)^5`",
        )
