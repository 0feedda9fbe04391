"""How a result describes its picture, with no drawing library."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

Style: TypeAlias = Literal[
    "curve",
    "points",
    "curve_points",
    "steps",
    "stems",
    "bars",
    "region",
    "contour",
    "marks",
    "levels",
    "thresholds",
]


@dataclass(frozen=True, eq=False)
class Layer:
    """One series. A region is a filled polygon, and stems are atoms.

    Contours are nested polygons, outermost first, in deepening shades.
    Marks are points to notice, such as crossings. Levels are horizontal guide lines at each y,
    and thresholds vertical ones at each x. `notes` are written beside the points, one each.
    Layers with the same label share a colour and one entry in the legend.

    The x of bars may be labels. On a simplex, x and y are the first two probabilities.
    """

    style: Style
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Picture:
    """One panel. With three `corners`, it is the triangle of distributions on those outcomes."""

    layers: Sequence[Layer]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    corners: tuple[str, str, str] | None = None
    ceiling: float | None = None
    """Where the y axis ends, if a curve with a pole would flatten the rest."""
    rows: Sequence[str] = ()
    """Names for y = 0, 1, ..., from the top down, as in a forest plot."""
