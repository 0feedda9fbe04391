"""A family's functions of arrays, as those of `opaque` formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blythdsl.analysis.bounds import Bounds
from blythdsl.analysis.intervals import enclosures
from blythdsl.formula import Formula, var
from blythdsl.formula.opaque_functions import Opaque

# A special function sums terms that are some hundred times its own size.
_SPECIAL_ROUNDING = 3e-14


@dataclass(frozen=True)
class OnArrays(Opaque):
    """A function of a point and named parameters, as the function of an `opaque` formula."""

    name: str = field()
    function: Callable[..., Any]
    parameters: tuple[str, ...]

    def __call__(self, point: Any, *values: Any) -> Any:
        arrays = (np.asarray(value, float) for value in values)
        with np.errstate(all="ignore"):
            return self.function(
                np.asarray(point, float), **dict(zip(self.parameters, arrays, strict=True))
            )

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        return _SPECIAL_ROUNDING * abs(values)


class LogDensity(OnArrays):
    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        """The rounding of a logarithm does not vanish with it."""
        return _SPECIAL_ROUNDING * (abs(values) + 1)


@dataclass(frozen=True)
class StableDensity(LogDensity):
    """Its values come from arrays; what analysis asks of it, from the textbook formula."""

    log_density: Callable[..., Formula]

    def textbook(self, point: Formula, *values: Formula) -> Formula:
        return self.log_density(point, **dict(zip(self.parameters, values, strict=True)))

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        """With the point's error, which a steep density magnifies: near 1, a beta law's does."""
        point, *parameters = args
        step = np.where(errors[0] > 0, np.maximum(errors[0], np.spacing(abs(point))), 0.0)
        change = abs(self(point - step, *parameters) - values) * (errors[0] / step)
        return super().error(values, args, errors) + np.where(np.isfinite(change), change, 0.0)

    def enclose(self, *bounds: Bounds) -> Bounds:
        names = [var(str(index)) for index in range(len(bounds))]
        formula = self.textbook(*names)
        return enclosures([formula], {}, dict(zip(names, bounds, strict=True)))[formula]
