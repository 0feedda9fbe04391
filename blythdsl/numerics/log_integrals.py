"""The adaptive quadrature, for positive integrands that are plain functions of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.numerics.arrays import Floats, Indices
from blythdsl.numerics.panels import Panels
from blythdsl.numerics.quadrature import integrate
from blythdsl.numerics.sampling import Sample


@dataclass
class _Source:
    function: Callable[[Indices, Floats], tuple[Floats, Floats]]
    factors: int
    chunk: int = 20_000
    neglected: float = np.inf

    def sample(self, item: Indices, anchor: Floats, offset: Floats, rows: slice | None) -> Sample:
        logs, quantities = self.function(item, (anchor + offset).T)
        values = [np.ones(offset.shape), *quantities.T]
        exact = np.zeros_like(offset[rows or slice(None)])
        return Sample(logs.T, [None] * self.factors, values, [exact] * self.factors)

    def switches(self, item: Indices, anchor: Floats, offset: Floats) -> Sequence[Floats]:
        return ()


def log_integrals(
    function: Callable[[Indices, Floats], tuple[Floats, Floats]],
    panels: tuple[Indices, Floats, Floats],
    count: int,
    quantities: int,
    rtol: float,
    peers: float | None = None,
) -> tuple[Floats, Floats]:
    """`count` integrals of exp(f), each over its own panels `(integral, low, high)`.

    `function(integral, x)` has a row of x for each panel. It returns f in the shape of x, and
    along one more axis the `quantities` whose means under exp(f) are wanted. Only exp(f) steers
    the refinement. Give `peers`, a logarithm or -inf, if the integrals are terms of one sum: one
    that is far below the largest, or below exp(peers), then needs no digits of its own.

    Returns the logarithms, and for each a row of its means followed by its relative error. The
    caller judges that error: it passes `rtol` if effort ran out, and is inf if f was not finite.
    """
    start = Panels.of(*panels)
    if not len(start):
        return np.full(count, -np.inf), np.zeros((count, quantities + 1))
    wanted: Any = (np.arange(1 + quantities) == 0)[:, None]
    with np.errstate(all="ignore"):
        source = _Source(function, 1 + quantities)
        found = integrate(source, start, count, rtol, wanted, False, False, peers)
        mass = np.where(found.value[0] > 0, found.value[0], np.inf)
        logs = found.top[0] + np.log(found.value[0])
        means = found.value[1:] * np.exp(found.top[1:] - found.top[0]) / mass
    failed = found.undefined[0] | (found.infinite[0] > 0)
    errors = np.where(failed, np.inf, (found.error[0] + found.noise[0]) / mass)
    return logs, np.column_stack([*means, errors])
