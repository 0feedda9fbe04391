"""Pictures of risk curves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.decisions import Rule
from blythdsl.objects import Layer, Picture
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl.search import Axis
from blythdsl_risks.dominance.space import ParameterSpace

CURVE_POINTS = 241


def _shown(axis: Axis, notable: Floats) -> Floats:
    """Places to draw: all of a bounded axis, and the part of any other where things happen."""
    places = axis.places
    if axis.kind == "listed":
        return places
    notable = notable[np.isfinite(notable)]
    ends = [ladder.end for ladder in axis.ladders]
    # The samples reach four times as far as the features do.
    trim = np.ptp(places) * 3 / 4 / max(np.isinf(ends).sum(), 1)
    low, high = places[0] + trim * (-np.inf in ends), places[-1] - trim * (np.inf in ends)
    margin = (high - low) / 8
    low = max(places[0], np.min(notable - margin, initial=low))
    high = min(places[-1], np.max(notable + margin, initial=high))
    shown = np.union1d(
        np.linspace(low, high, CURVE_POINTS), places[(places > low) & (places < high)]
    )
    return np.unique(np.round(shown)) if axis.kind == "whole" else shown


def risk_pictures(
    context: Context,
    space: ParameterSpace,
    rules: Sequence[Rule],
    through: Floats,
    marks: Floats,
    label: str,
) -> list[Picture]:
    """The rules' risks along each axis through a point, with the first rule's marked at `marks`."""
    pictures = []
    for column in space.axes.free or range(len(space.axes)):
        axis = space.lines[column]
        shown = _shown(axis, marks[:, column])
        places = np.tile(through, (len(shown), 1))
        places[:, column] = shown
        curves = [space.risks(context, rule, places).value for rule in rules]
        style: Any = "curve_points" if axis.labels is None else "bars"
        layers = [
            Layer("curve" if axis.kind == "real" else style, axis.cells(shown), curve, rule.name)
            for rule, curve in zip(rules, curves, strict=True)
        ]
        own = marks[np.delete(marks == through, column, axis=1).all(axis=1)]
        if len(own) and axis.labels is None:
            layers.append(
                Layer("marks", own[:, column], space.risks(context, rules[0], own).value, label)
            )
        held = [
            f"{a.name} = {a.text(p)}"
            for a, p in zip(space.axes, through, strict=True)
            if a.name != axis.name
        ]
        pictures.append(Picture(layers, axis.name, "risk", ", ".join(held)))
    return pictures
