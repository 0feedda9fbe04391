"""The pictures that a `plot` statement asks for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from blythdsl.errors import BlythError, ProgramError
from blythdsl.evaluator.comparisons import domain_of
from blythdsl.evaluator.comprehensions import name_loop_value
from blythdsl.evaluator.place import Evaluator
from blythdsl.evaluator.scope import Scope
from blythdsl.measures.pictures import overlaid
from blythdsl.objects.digits import label_text
from blythdsl.objects.domains import Domain, Finite, Interval, Stretch
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats, as_float, as_floats, describe, is_list, plain
from blythdsl.objects.pictures import Layer, Picture
from blythdsl.objects.values import Value
from blythdsl.syntax import nodes

_FIRST_POINTS = 121
_REFINEMENTS = 4
_MOST_POINTS = 2_000
_MOST_CROSSINGS = 12


def pictures_of(evaluator: Evaluator, node: nodes.Plot, scope: Scope) -> Sequence[Picture]:
    if node.sweep:
        return [_swept(evaluator, node.curves, node.sweep, scope)]
    values = [evaluator.value(curve.expression, scope) for curve in node.curves]
    labels = _labels(node.curves)
    if len(values) > 1 and all(isinstance(value, Measure) for value in values):
        return overlaid(evaluator.place(node, scope), dict(zip(labels, values, strict=True)))
    each = [_own_pictures(evaluator, c, v, scope) for c, v in zip(node.curves, values, strict=True)]
    if len(each) == 1:
        return each[0]
    labelled = [(label, p) for label, pictures in zip(labels, each, strict=True) for p in pictures]
    axes = {(p.x_label, p.log_x, p.log_y, p.corners) for _, p in labelled}
    has_legend = any(layer.label for _, p in labelled for layer in p.layers)
    if len(axes) > 1 or has_legend or len(labelled) > len(each):
        return [replace(picture, title=picture.title or label) for label, picture in labelled]
    layers = [replace(layer, label=label) for label, p in labelled for layer in p.layers]
    heights = {picture.y_label for _, picture in labelled}
    y_label = heights.pop() if len(heights) == 1 else ""
    return [replace(labelled[0][1], layers=layers, title="", y_label=y_label)]


def _labels(curves: Sequence[nodes.Quoted]) -> list[str]:
    """The curves' source text; for calls that differ in one argument, that argument alone."""
    calls = [curve.expression for curve in curves if isinstance(curve.expression, nodes.Call)]
    written = [[(a.name, a.source) for a in call.arguments] for call in calls]
    if len(calls) == len(curves) and _shared_function(curves) and len(set(map(len, written))) == 1:
        differing = [column for column in zip(*written, strict=True) if len(set(column)) > 1]
        if len(differing) == 1:
            return [f"{name} = {source}" if name else source for name, source in differing[0]]
    return [curve.source for curve in curves]


def _shared_function(curves: Sequence[nodes.Quoted]) -> str:
    targets = [getattr(curve.expression, "target", None) for curve in curves]
    names = {target.name if isinstance(target, nodes.Name) else "" for target in targets}
    return names.pop() if len(names) == 1 else ""


def _own_pictures(
    evaluator: Evaluator, curve: nodes.Quoted, value: Any, scope: Scope
) -> Sequence[Picture]:
    with evaluator.at(curve):
        if isinstance(value, Value):
            return value.pictures(evaluator.place(curve, scope))
        if isinstance(value, dict):
            labels = [label_text(key).replace('"', "") for key in value]
            heights = _flat(tuple(value.values()))
            return [Picture([Layer("bars", labels, heights)], y_label=curve.source)]
        if is_list(value):
            heights = _flat(value)
            layer = Layer("curve_points", np.arange(1, len(heights) + 1), heights)
            return [Picture([layer], "item", curve.source)]
        raise ProgramError(
            f"{describe(value)} has no picture", hint="for a curve, write plot f(t) for t in [a, b]"
        )


def _flat(values: Any) -> Floats:
    numbers = as_floats(values, "what is plotted")
    if numbers.ndim != 1:
        raise ProgramError("a list of lists has no picture", hint="put the lists in a table")
    return numbers


def _swept(
    evaluator: Evaluator, curves: Sequence[nodes.Quoted], sweep: nodes.Binder, scope: Scope
) -> Picture:
    assert sweep.domain is not None

    def height(curve: nodes.Quoted, point: Any) -> float:
        evaluator.session.calls = 0
        try:
            value = evaluator.value(curve.expression, scope.binding({sweep.name: point}))
            return as_float(value, "the height of a curve")
        except BlythError as error:
            error.locate(curve.span)
            name_loop_value(error, sweep.name, point)
            raise

    def heights(points: Sequence[Any]) -> Floats:
        followed = evaluator.session.monitor.progress(points, "plot")
        rows = [[height(curve, point) for curve in curves] for point in followed]
        return np.array(rows).reshape(len(points), len(curves)).T

    domain = domain_of(evaluator, sweep.domain, scope)
    with evaluator.at(sweep.domain):
        points = _points(domain)
    x, y = np.array(points), heights(points)
    style: Any = "curve" if isinstance(domain, Interval) else "curve_points"
    marks = []
    if isinstance(domain, Interval):
        x, y = _refined(x, y, heights)
        marks = _crossings(x, y, [partial(height, curve) for curve in curves])
    layers = [Layer(style, x, row, label) for label, row in zip(_labels(curves), y, strict=True)]
    if len(curves) == 1:
        return Picture([replace(layers[0], label="")], sweep.name, curves[0].source)
    return Picture(layers + marks, sweep.name, _shared_function(curves))


def _points(domain: Domain) -> list[Any]:
    if isinstance(domain, Finite):
        return sorted(as_float(plain(point), "a point of a plot") for point in domain.points)
    if not isinstance(domain, Stretch) or not all(map(math.isfinite, domain.bounds())):
        raise ProgramError("a plot needs a range with two finite ends, such as [-4, 4]")
    low, high = domain.bounds()
    if not isinstance(domain, Interval):
        count = int(min(high - low + 1, _MOST_POINTS))
        return [round(point) for point in np.linspace(low, high, count)]
    inset = (high - low) / 1000
    low, high = low + inset * (not domain.low_closed), high - inset * (not domain.high_closed)
    return list(np.linspace(low, high, _FIRST_POINTS).tolist())


def _refined(
    x: Floats, y: Floats, heights: Callable[[Sequence[Any]], Floats]
) -> tuple[Floats, Floats]:
    """Add points wherever a straight stretch would be visibly wrong."""
    for _ in range(_REFINEMENTS):
        finite = y[np.isfinite(y)]
        if not finite.size or x[0] == x[-1]:
            break
        with np.errstate(all="ignore"):
            along = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
            bend = np.abs(y[:, :-2] + along * (y[:, 2:] - y[:, :-2]) - y[:, 1:-1])
            bent = (bend > np.ptp(finite) / 500 + 1e-9 * np.abs(finite).max()).any(axis=0)
        middles = ((x[:-1] + x[1:]) / 2)[np.r_[bent, False] | np.r_[False, bent]]
        x, y = np.r_[x, middles], np.c_[y, heights(middles.tolist())]
        order = np.argsort(x)
        x, y = x[order], y[:, order]
    return x, y


def _crossings(x: Floats, y: Floats, curves: Sequence[Callable[[float], float]]) -> list[Layer]:
    from scipy.optimize import brentq

    noise = 1e-8 * np.abs(y[np.isfinite(y)]).max(initial=0)
    found = []
    for first, second in combinations(range(len(curves)), 2):
        with np.errstate(invalid="ignore"):
            gap = y[first] - y[second]
        clear = np.flatnonzero(np.isfinite(gap) & (np.abs(gap) > noise))
        turns = np.flatnonzero(np.diff(np.sign(gap[clear])))
        if len(turns) > _MOST_CROSSINGS:
            continue
        pair = curves[first], curves[second]
        for low, high in zip(x[clear[turns]], x[clear[turns + 1]], strict=True):
            at = brentq(lambda t, f, g: np.nan_to_num(f(t) - g(t)), low, high, args=pair)
            # Curves that jump past each other do not meet.
            if abs(pair[0](at) - pair[1](at)) <= 100 * noise:
                found.append((at, pair[0](at)))
    points = np.array(found)
    return [Layer("marks", points[:, 0], points[:, 1], "crossing")] if found else []
