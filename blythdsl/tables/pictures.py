"""The picture of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import var
from blythdsl.objects.numbers import Floats
from blythdsl.objects.pictures import Layer, Picture
from blythdsl.tables.codes import Coded
from blythdsl.tables.rows import Rows

_PANELS = 6
_BARS = 40
_CURVES = 9
_POINTS = 5000
# Columns share a panel if their sizes are within this factor.
_ALIKE = 30


def table_pictures(table: Rows) -> Sequence[Picture]:
    """Curves, or else the distribution of each of the first few columns that can be drawn."""
    if curves := _against_first(table):
        return curves
    pictures = _scatter(table)
    for name in table.columns:
        layer = None if name in table.weight_columns else _marginal(table, name)
        if layer is not None:
            height = "density" if layer.style == "region" else "probability"
            pictures.append(Picture([layer], x_label=name, y_label=height))
        if len(pictures) == _PANELS:
            break
    if not pictures:
        raise ProgramError(
            "this table has no column to draw",
            hint=f"a column needs no missing values, and numbers or at most {_BARS} labels",
        )
    return pictures


def _against_first(table: Rows) -> list[Picture]:
    """A table of results: numbers beside a first column that is in order, or is distinct labels."""
    if table.row_weights is not None or not 1 < len(table.columns) <= _CURVES or table.rows < 2:
        return []
    (first, key), *rest = ((name, each.content) for name, each in table.frame.columns.items())
    series = {name: cells.astype(float) for name, cells in rest if isinstance(cells, np.ndarray)}
    if len(series) < len(rest):
        return []
    if isinstance(key, Coded):
        if not len(np.unique(key.codes)) == table.rows <= _BARS:
            return []
        labels = [str(label) for label in key.decoded()]
        layers = [Layer("bars", labels, values, name) for name, values in series.items()]
    elif (key[1:] > key[:-1]).all() or (key[1:] < key[:-1]).all():
        few = table.rows <= _BARS
        layers = [Layer("curve_points" if few else "curve", key, y, n) for n, y in series.items()]
    else:
        return []
    sizes = [np.abs(y[np.isfinite(y)]).max(initial=0) for y in series.values()]
    panels = [layers] if max(sizes) <= _ALIKE * min(sizes) else [[layer] for layer in layers]
    log_x = isinstance(key, np.ndarray) and _is_geometric(np.sort(key.astype(float)))
    return [
        Picture(panel, first, panel[0].label if len(panel) == 1 else "", log_x=log_x)
        for panel in panels
    ]


def _is_geometric(rising: Floats) -> bool:
    first_step, last_step = rising[1] - rising[0], rising[-1] - rising[-2]
    return bool(0 < 100 * rising[0] < rising[-1] and last_step > 10 * first_step)


def _scatter(table: Rows) -> list[Picture]:
    contents = [column.content for column in table.frame.columns.values()]
    arrays = [content for content in contents if isinstance(content, np.ndarray)]
    if len(arrays) != 2 or len(contents) != 2 or table.row_weights is not None:
        return []
    step = 1 + table.rows // _POINTS
    points = Layer("points", arrays[0][::step], arrays[1][::step])
    title = f"one row in {step}" if step > 1 else ""
    return [Picture([points], table.columns[0], table.columns[1], title)]


def bin_edges(values: Floats) -> Floats:
    """Bins for a histogram. Those for whole numbers each hold equally many of them."""
    low, high = values.min(), values.max()
    count = min(_BARS, 1 + int(len(values) ** 0.5))
    if (values != np.floor(values)).any():
        return np.linspace(low, high, count + 1)
    width = np.ceil((high - low + 1) / count)
    return np.asarray(low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1))


def _marginal(table: Rows, name: str) -> Layer | None:
    column = table.frame.columns[name]
    if column.missing is not None and column.missing.any():
        return None
    groups = table.grouping(var(name))
    is_text = isinstance(column.content, Coded)
    if len(groups.labels) <= _BARS:
        shares = groups.sums(table.probs)
        if is_text:
            return Layer("bars", [str(label) for label in groups.labels], shares)
        return Layer("stems", np.array(groups.labels, float), shares)
    if is_text or not np.isfinite(values := table.values(var(name))).all():
        return None
    heights, edges = np.histogram(values, bin_edges(values), weights=table.probs, density=True)
    return Layer("region", np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0])
