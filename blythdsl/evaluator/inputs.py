"""The computed numbers that a query uses: noting them, and moving them for a second run.

A number is known by its value, so all its uses move together and a tie between them holds.
`sensitivity` decides where to move them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from blythdsl.numerics.arrays import EPSILON

Key: TypeAlias = tuple[float, float]
"""A number m * 2^e. The exponent is 0 if a double holds it, and its error has the same scale."""
Errors: TypeAlias = dict[Key, float]
Moves: TypeAlias = Mapping[Key, float]

ROUNDED = 16 * EPSILON
"""A query's own error allows for inputs with this relative error, since it rounds them too."""
ACCURATE = 1e-10
"""Over a smaller relative error, a result is a straight line unless it has a jump."""
_DENOMINATOR = 126_000
"""A multiple of 1,000, of 3,600 and of all up to 10: jumps are written at such fractions."""


def simple_fraction(value: Any, error: Any) -> Any:
    """The simple fraction within the error, if it is too near to be so by chance; else NaN."""
    with np.errstate(all="ignore"):
        nearest = np.rint(value * _DENOMINATOR) / _DENOMINATOR
        near = (abs(nearest - value) <= error) & (error * _DENOMINATOR < 1e-3)
    return np.where(near, nearest, np.nan)


def note_errors(noted: Errors, more: Iterable[tuple[Key, float]]) -> Errors:
    """An input may be met again with only what is left of its error, which must not replace it."""
    for key, error in more:
        noted[key] = max(error, noted.get(key, 0.0))
    return noted


@dataclass
class Used:
    """The inputs that a piece of work has used.

    The outermost query answers for the `declared` ones, so that a search is run again as a whole
    and does not take their errors for noise. The innermost answers for the `local` ones.
    """

    declared: Errors = field(default_factory=dict)
    local: Errors = field(default_factory=dict)

    def add(self, other: Used) -> None:
        note_errors(self.declared, other.declared.items())
        note_errors(self.local, other.local.items())

    @property
    def all(self) -> Errors:
        return note_errors(dict(self.local), self.declared.items())


@dataclass
class Inputs:
    frames: list[Used] = field(default_factory=list)
    queries: int = 0
    """How many are under way, one inside another."""
    moves: Moves | None = None
    """In a second run, where the inputs are."""
    wanted: bool = True

    @contextmanager
    def ignored(self) -> Iterator[None]:
        """For work that shows no errors, such as a plot."""
        self.wanted = False
        try:
            yield
        finally:
            self.wanted = True

    @contextmanager
    def noting(self) -> Iterator[Used]:
        """What the block leaves in the frame passes on to the enclosing one."""
        self.frames.append(used := Used())
        try:
            yield used
        finally:
            self.frames.pop()
            self.note(used)

    def note(self, used: Used) -> None:
        if self.frames:
            self.frames[-1].add(used)

    def moves_of(self, errors: Errors) -> frozenset[tuple[Key, float]]:
        moves = self.moves or {}
        return frozenset((key, moves[key]) for key in moves.keys() & errors.keys())
