"""Sources of sampling error. Each has a vector that varies: its rows' copies, or its figures."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.errors import BlythError, ProgramError
from blythdsl.objects.numbers import Floats, as_float
from blythdsl_estimates.structure import parts_of

MOST_REPLICATES = 20_000
# In standard errors: far enough for rounding not to matter, and near enough to be linear.
_SHORT_MOVE = 0.01


class Refusal(BlythError):
    """An estimate that this method cannot give. It is no `NoAnswer`, which a program may catch."""

    exit_code = 3


@dataclass(frozen=True)
class Replicates:
    """The variance is the sum of `scales` times the squared changes under each `vector(k)`."""

    vector: Callable[[int], Floats]
    scales: Floats


class Source:
    @property
    def centre(self) -> Floats:
        """The vector as it was observed."""
        raise NotImplementedError

    @property
    def unit(self) -> Floats | float:
        """About how far each entry varies."""
        return 1.0

    @property
    def df(self) -> float:
        return math.inf

    @property
    def description(self) -> str:
        raise NotImplementedError

    def deviations(self, influence: Floats) -> Floats:
        """Numbers whose sum of squares is the variance of influence @ vector."""
        raise NotImplementedError

    def replicates(self, method: str | None, count: int, seed: Sequence[int]) -> Replicates:
        raise NotImplementedError

    def is_one_unit(self, rows: Any) -> bool:
        """Whether these rows lie in one unit, and so show nothing of how units vary."""
        return False


@dataclass(frozen=True, eq=False)
class Figures(Source):
    values: Floats
    errors: Floats

    @staticmethod
    def of(value: Any, se: Any) -> Figures:
        figures, errors = dict(parts_of(value)), dict(parts_of(se))
        errors = dict.fromkeys(figures, errors[()]) if () in errors else errors
        if errors.keys() != figures.keys():
            raise ProgramError("`se` must be one number, or one for each reported figure")
        values = np.array([as_float(each, "a reported figure") for each in figures.values()])
        sizes = np.array([as_float(errors[path], "`se`") for path in figures])
        if not (np.isfinite(values + sizes) & (sizes >= 0)).all():
            raise ProgramError(
                "a reported figure and its `se` must be finite, and `se` not negative"
            )
        return Figures(values, sizes)

    @property
    def centre(self) -> Floats:
        return self.values

    @property
    def unit(self) -> Floats:
        return self.errors

    @property
    def description(self) -> str:
        return (
            "a reported figure"
            if len(self.values) == 1
            else f"{len(self.values):,} reported figures"
        )

    def deviations(self, influence: Floats) -> Floats:
        return influence * self.errors

    def replicates(self, method: str | None, count: int, seed: Sequence[int]) -> Replicates:
        """Each figure moves both ways: under the bootstrap as far as it varies, to meet steps."""
        reach = 1.0 if method == "bootstrap" else _SHORT_MOVE
        return Replicates(_Moved(self, reach), np.full(2 * len(self.values), 0.5 / reach**2))


@dataclass(frozen=True)
class _Moved:
    figures: Figures
    reach: float

    def __call__(self, replicate: int) -> Floats:
        (place, side), values = divmod(replicate, 2), self.figures.values.copy()
        values[place] += (2 * side - 1) * self.reach * self.figures.errors[place]
        return values
