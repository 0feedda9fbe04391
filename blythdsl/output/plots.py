"""Drawing pictures, with no display. The same pictures always give the same bytes."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from blythdsl.errors import ProgramError, without_controls
from blythdsl.objects.pictures import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Format: TypeAlias = Literal["svg", "png", "pdf"]

_STYLE: dict[str, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.linewidth": 0.7,
    "axes.titlesize": 10,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.use_mathtext": True,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "blythdsl",
}
_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PANEL_INCHES = 4.4, 3.3
_TITLE_WIDTH = 52
_MOST_PANELS = 24


def render(pictures: Sequence[Picture], format: Format) -> bytes:
    """The pictures as the panels of one figure, two to a row."""
    import matplotlib.style
    from matplotlib.figure import Figure

    if not 0 < len(pictures) <= _MOST_PANELS:
        raise ProgramError(f"a plot needs from 1 to {_MOST_PANELS} panels, not {len(pictures)}")
    columns = 3 if len(pictures) == 3 else min(len(pictures), 2)
    rows = math.ceil(len(pictures) / columns)
    width, height = _PANEL_INCHES
    zoom = {1: 1.15, 2: 1.0, 3: 0.9}[columns]
    output = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A glyph that the font lacks, or a crowded panel, still leaves a usable figure.
        warnings.simplefilter("ignore")
        size = width * columns * zoom, height * rows * zoom
        figure = Figure(figsize=size, layout="constrained")
        _draw(figure, pictures, rows, columns)
        figure.set_layout_engine(None)
        crop = "tight" if pictures[0].corners else None
        figure.savefig(output, format=format, metadata=_UNDATED.get(format), bbox_inches=crop)
    # A control character in a label would make the whole of an SVG file invalid.
    return (
        without_controls(output.getvalue().decode()).encode()
        if format == "svg"
        else output.getvalue()
    )


def _draw(figure: Figure, pictures: Sequence[Picture], rows: int, columns: int) -> None:
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from blythdsl.output import plots_axes, plots_labels, plots_layers

    panels = []
    for index, picture in enumerate(pictures, 1):
        axes = figure.add_subplot(rows, columns, index)
        layers = (plots_axes.simplex if picture.corners else plots_axes.cartesian)(axes, picture)
        entries = plots_layers.draw(axes, layers)
        plots_axes.finish(axes, picture, layers)
        title = plots_axes.shortened(picture.title, 3 * _TITLE_WIDTH)
        axes.set_title(textwrap.fill(title, _TITLE_WIDTH), parse_math=False)
        panels.append((axes, layers, {} if set(entries) <= {picture.y_label} else entries))
    plots_axes.align_heights(list(zip(figure.axes, pictures, strict=True)))
    ConstrainedLayoutEngine().execute(figure)
    for panel in panels:
        plots_labels.place(*panel)
    if any(map(plots_labels.spills, figure.axes)):
        ConstrainedLayoutEngine().execute(figure)
