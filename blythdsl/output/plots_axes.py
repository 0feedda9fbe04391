"""The frame of a panel: plain or logarithmic axes, or the triangle of three outcomes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from blythdsl.objects.numbers import Floats
from blythdsl.objects.pictures import Layer, Picture, Style

GREY = "#555555"
_HEIGHT = math.sqrt(3) / 2
_STANDING = ("bars", "stems", "region")
_MOST_TICKS = 30
_LONGEST_TICK = 22
_LONGEST_NAME = 48


@dataclass(frozen=True, eq=False)
class Series:
    """A layer in the panel's own coordinates. On a log axis, 0 and below are -inf."""

    style: Style
    x: Floats
    y: Floats
    label: str
    notes: Sequence[str]


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """A user's text on one line. A control character would spoil an SVG file."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def _series(layer: Layer, x: Any, y: Any) -> Series:
    x, y = (np.atleast_1d(np.asarray(values, float)) for values in (x, y))
    return Series(layer.style, x, y, layer.label, layer.notes)


def cartesian(axes: Axes, picture: Picture) -> list[Series]:
    names = [str(name) for layer in picture.layers if _is_named(layer) for name in _cells(layer)]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    layers = [
        _series(
            layer, [places[str(n)] for n in _cells(layer)] if _is_named(layer) else layer.x, layer.y
        )
        for layer in picture.layers
    ]
    if picture.log_x and any((each.x > 0).any() for each in layers):
        axes.set_xscale("log")
        layers = [replace(each, x=np.where(each.x <= 0, np.nan, each.x)) for each in layers]
    if picture.log_y and any(((each.y > 0) & (each.y < np.inf)).any() for each in layers):
        axes.set_yscale("log")
        layers = [replace(each, y=np.where(each.y <= 0, -np.inf, each.y)) for each in layers]
    if places:
        _name_ticks(axes, list(places))
    axes.set_xlabel(shortened(picture.x_label), parse_math=False)
    axes.set_ylabel(shortened(picture.y_label), parse_math=False)
    return layers


def _cells(layer: Layer) -> list[Any]:
    return list(np.atleast_1d(np.asarray(layer.x, object)))


def _is_named(layer: Layer) -> bool:
    numbers = np.asarray(layer.x).dtype.kind in "biuf"
    return not numbers and any(isinstance(cell, str) for cell in _cells(layer))


def _name_ticks(axes: Axes, names: Sequence[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    shown = [shortened(names[place], _LONGEST_TICK) for place in places]
    crowded = len(shown) * (max(map(len, shown)) + 1) > 55
    slant: dict[str, Any] = (
        {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axes.set_xticks(places, shown, parse_math=False, **slant)


def simplex(axes: Axes, picture: Picture) -> list[Series]:
    """The first outcome is certain at the left corner, the second at the right."""
    assert picture.corners is not None
    axes.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.09, _HEIGHT + 0.08))
    axes.set_axis_off()
    for level in np.arange(1, 5) / 5:
        ends = np.array([[level, level], [0, 1 - level], [1 - level, 0]])
        for turn in range(3):
            first, second, _ = np.roll(ends, turn, axis=0)
            axes.plot(*_flattened(first, second), color="#e4e4e4", linewidth=0.5, zorder=0)
    axes.plot([0, 1, 0.5, 0], [0, 0, _HEIGHT, 0], color="black", linewidth=0.8)
    places = ((0, -0.025, "top"), (1, -0.025, "top"), (0.5, _HEIGHT + 0.02, "bottom"))
    for name, (x, y, side) in zip(picture.corners, places, strict=True):
        axes.text(x, y, shortened(str(name), _LONGEST_TICK), ha="center", va=side, parse_math=False)
    return [_series(layer, *_flattened(layer.x, layer.y)) for layer in picture.layers]


def _flattened(first: Any, second: Any) -> tuple[Floats, Floats]:
    first, second = np.asarray(first, float), np.asarray(second, float)
    third = 1 - first - second
    return second + third / 2, third * _HEIGHT


def finish(axes: Axes, picture: Picture, layers: Sequence[Series]) -> None:
    """Choose the limits and ticks, once the layers are drawn."""
    if picture.corners:
        return
    if picture.rows:
        places = range(0, len(picture.rows), math.ceil(len(picture.rows) / _MOST_TICKS))
        names = [shortened(picture.rows[place], _LONGEST_TICK) for place in places]
        axes.set_yticks(places, names, parse_math=False)
        axes.set_ylim(len(picture.rows) - 0.5, -0.5)
        return
    data = [each for each in layers if each.style not in ("levels", "thresholds")]
    if not data:
        return
    x, y = (np.concatenate([getattr(each, side) for each in data]) for side in "xy")
    x, y = np.unique(x[np.isfinite(x)]), y[np.isfinite(y)]
    if axes.get_xscale() == "log":
        if (
            len(x) <= 12
            and all(x == x.round())
            and (np.diff(np.log(x)) > np.ptp(np.log(x)) / 14).all()
        ):
            axes.set_xticks(x)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_locator(NullLocator())
    elif len(x) > 1 and all(x == x.round()) and not any(map(_is_named, picture.layers)):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if len(y) and axes.get_yscale() == "linear":
        _limit_heights(axes, y, standing=any(each.style in _STANDING for each in data))
    if picture.ceiling is not None:
        axes.set_ylim(top=picture.ceiling)


def align_heights(panels: Sequence[tuple[Axes, Picture]]) -> None:
    """Panels that show the same quantities get one scale, so that they can be compared."""
    alike: dict[tuple[str, str, str], list[Axes]] = {}
    for axes, picture in panels:
        if picture.x_label and picture.y_label:
            alike.setdefault((picture.x_label, picture.y_label, axes.get_yscale()), []).append(axes)
    for group in alike.values():
        lows, highs = zip(*(axes.get_ylim() for axes in group), strict=True)
        for axes in group:
            axes.set_ylim(min(lows), max(highs))


def _limit_heights(axes: Axes, y: Floats, standing: bool) -> None:
    low, high = axes.get_ylim()
    # A constant must look constant: its rounding errors are not worth an axis.
    if 0 < high - low < 1e-7 * abs(high):
        axes.set_ylim(min(0, 2 * high), max(0, 2 * high))
    elif y.min() >= 0 and low <= 0.15 * high:
        axes.set_ylim(bottom=0 if standing or y.min() > 0 else None)
