"""Several distributions on the same rows, side by side: as a grid and as a picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import const
from blythdsl.objects import Grid, Layer, Picture
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl.sets import Empty, Piece, View
from blythdsl.tables import Coded, Table
from blythdsl_projections.convex.members import cached_body

ROWS_SHOWN = 25
COLUMNS_SHOWN = 3
RAYS = 720


def _naming_columns(table: Table) -> list[str]:
    return [name for name in table.columns if name not in table.weight_columns][:COLUMNS_SHOWN]


def _cells(table: Table, name: str, rows: NDArray[np.intp]) -> list[Any]:
    content = table.frame.columns[name].content[rows]
    cells: list[Any] = (content.decoded() if isinstance(content, Coded) else content).tolist()
    return [None if cell != cell else cell for cell in cells]


def _likeliest(tables: Sequence[Table]) -> NDArray[np.intp]:
    """Every row of a short table; else those that have the most probability."""
    most = np.max([table.probs for table in tables], axis=0)
    if len(most) <= ROWS_SHOWN:
        return np.arange(len(most))
    rows = np.argpartition(-most, ROWS_SHOWN)[:ROWS_SHOWN]
    return np.sort(rows[most[rows] > 0])


def outcome_grid(shown: Mapping[str, Table], errors: Mapping[str, Floats] | None = None) -> Grid:
    """`errors` has those of the tables that know an error for each row."""
    tables = list(shown.values())
    first, rows = tables[0], _likeliest(tables)
    names = _naming_columns(first)
    columns = [(rows + 1).tolist(), *(_cells(first, name, rows) for name in names)]
    for name, table in shown.items():
        probs = table.probs[rows]
        own = errors[name][rows] if errors and name in errors else probs * table.weight_error
        columns.append(
            [
                Estimate(p, e + 4 * EPSILON * p, "")
                for p, e in zip(probs.tolist(), own.tolist(), strict=True)
            ]
        )
    return Grid(["row", *names, *shown], list(zip(*columns, strict=True)), first.rows - len(rows))


def outcome_names(table: Table, rows: NDArray[np.intp]) -> list[str]:
    """By the first column that tells the rows apart, or else by number."""
    for name in _naming_columns(table):
        cells = _cells(table, name, rows)
        if len(set(cells)) == len(cells) and None not in cells:
            return [f"{name} = {f'{c:.4g}' if isinstance(c, float) else const(c)}" for c in cells]
    return [f"row {row + 1}" for row in rows]


def distribution_pictures(
    context: Context,
    sets: Mapping[str, Sequence[Piece]],
    shown: Mapping[str, Table],
    more: Sequence[Layer] = (),
) -> list[Picture]:
    """Three outcomes give the triangle of distributions, with the sets and `more` drawn on it."""
    tables = list(shown.values())
    size = tables[0].rows
    if size > ROWS_SHOWN and all(np.count_nonzero(t.probs) > ROWS_SHOWN for t in tables[-1:]):
        rows = np.arange(size)[:: max(1, size // 2000)]
        layers = [Layer("points", rows + 1, t.probs[rows], name) for name, t in shown.items()]
        return [Picture(layers, "row", "probability")]
    rows = _likeliest(tables)
    names = outcome_names(tables[0], rows)
    if size != 3:
        layers = [Layer("bars", names, t.probs[rows], name) for name, t in shown.items()]
        return [Picture(layers, "outcome", "probability")]
    layers = [layer for name, union in sets.items() for layer in _outlines(context, union, name)]
    layers += more
    for name, table in shown.items():
        # A point with a symbol is named on the figure, and any other in the legend.
        symbol = name.removeprefix("limit ").removeprefix("sample ").removeprefix("truth ")
        label, notes = ("", [symbol]) if len(symbol) <= 2 else (name, [])
        layers.append(Layer("marks", table.probs[:1], table.probs[1:2], label, notes))
    return [Picture(layers, corners=(names[0], names[1], names[2]))]


def _outlines(context: Context, pieces: Sequence[Piece], name: str) -> list[Layer]:
    layers = []
    for piece in pieces:
        try:
            edge = _edge(context, piece)
        except Empty:
            continue
        if piece.of(View):
            name = f"{name}, without its non-linear views"
        area = abs(edge[:, 0] @ np.roll(edge[:, 1], 1) - edge[:, 1] @ np.roll(edge[:, 0], 1))
        is_point = np.ptp(edge, axis=0).max() < 1e-6
        style: Any = "region" if area > 1e-6 else "points" if is_point else "curve"
        layers.append(Layer(style, edge[:, 0], edge[:, 1], name))
    return layers


def _edge(context: Context, piece: Piece) -> Floats:
    """Where rays from a central member leave the piece. Some run along each of its rows."""
    body = cached_body(context, piece)
    centre, region = body.centre(context), body.region
    along = np.cross(np.vstack([region.rows, np.eye(3)]), np.ones(3))
    angles = np.arctan2(along[:, 1], along[:, 0])
    angles = np.sort(
        np.r_[np.linspace(-np.pi, np.pi, RAYS), angles, angles - np.pi * np.sign(angles)]
    )
    rays = np.column_stack([np.cos(angles), np.sin(angles), -np.cos(angles) - np.sin(angles)])
    reach = np.zeros((len(rays), 1))
    for step in 2.0 ** -np.arange(24):
        points = centre + (reach + step) * rays
        inside = (points.min(axis=1) > -1e-12) & (region.violation(np.abs(points)) < 1e-9)
        reach[inside] += step
    return np.asarray(centre + reach * rays)
