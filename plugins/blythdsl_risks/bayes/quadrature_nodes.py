"""A batch of measures as masses on the nodes of their quadratures, which give rough quantiles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.integration import Integral
from blythdsl.objects import Points
from blythdsl.objects.numbers import Floats


@dataclass(frozen=True, eq=False)
class QuadratureNodes:
    """A row of places in rising order for each item, and their shares of its mass."""

    places: NDArray[Any]
    shares: Floats
    log_mass: Floats

    @classmethod
    def of(cls, integral: Integral, values: Points, tolerance: float) -> QuadratureNodes:
        item, places, logs = integral.nodes(values, tolerance)
        labels = places.dtype == object
        order = np.argsort(item, kind="stable")
        item, places, logs = item[order], places[order], logs[order]
        counts = np.bincount(item, minlength=values.count)
        rank = np.arange(len(item)) - (counts.cumsum() - counts)[item]
        shape = (len(counts), counts.max(initial=1))
        table = np.full(shape, places[0] if labels and len(places) else np.nan, places.dtype)
        heights = np.full(shape, -1e300)
        table[item, rank], heights[item, rank] = places, logs
        if not labels:
            order = np.argsort(table, axis=1, kind="stable")
            table, heights = (np.take_along_axis(each, order, 1) for each in (table, heights))
        top = heights.max(axis=1)
        shares = np.exp(heights - top[:, None]) * (heights > -1e300)
        total = np.maximum(shares.sum(axis=1), 1)
        return cls(table, shares / total[:, None], top + np.log(total))

    @property
    def empty(self) -> NDArray[np.bool_]:
        return np.asarray(~self.shares.any(axis=1))

    def quantiles(self, levels: Any) -> NDArray[Any]:
        """A column for each level. A negative level counts from the top."""
        # Items whose shares are one row, broadcast, have the same ranks.
        shares = self.shares if self.shares.strides[0] else self.shares[:1]
        below, above = np.cumsum(shares, axis=1), np.cumsum(shares[:, ::-1], axis=1)
        last = self.shares.shape[1] - 1
        ranks = [
            (below < level).sum(axis=1) if level > 0 else last - (above < -level).sum(axis=1)
            for level in levels
        ]
        return np.take_along_axis(self.places, np.clip(np.array(ranks).T, 0, last), axis=1)
