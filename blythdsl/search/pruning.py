"""Where a function with queries cannot be least, whatever those give.

A cost of n + 1000 P[miss] is at least n, so no n above the least cost so far need be tried.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from blythdsl.errors import BlythError
from blythdsl.formula import const
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Interval, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl.search.lines import Line
from blythdsl.search.objective import Objective

# The steps from one end double so many times, and the cut is then placed among so many places.
_DOUBLINGS, _CUTS = 30, 256
# So many places are tried between one look at the floors and the next.
_BATCH = 8


def pruned(objective: Objective, domain: Stretch) -> Stretch:
    """The domain, less a stretch at each end on which the floor is above some value."""
    for side in (1, -1):
        near, far = domain.bounds()[::side]
        near = near if math.isfinite(near) else float(np.clip(0, *domain.bounds()))
        steps = 2.0 ** np.arange(_DOUBLINGS)
        if isinstance(domain, Interval) and math.isfinite(far):
            steps *= abs(far - near) / 1024
        cut = _cut(objective, near + side * steps[steps < abs(far - near)], far, domain)
        if cut is not None:
            end = "high" if side > 0 else "low"
            closed = {f"{end}_closed": True} if isinstance(domain, Interval) else {}
            domain = replace(domain, **{end: const(cut), **closed})  # type: ignore[arg-type]
    return domain


def _cut(objective: Objective, places: Floats, far: float, domain: Stretch) -> float | None:
    floors, best = objective.floors(places, far), math.inf
    if len(places) < 2 or not floors[-1] > floors[0]:
        return None
    for place, floor in zip(places, floors, strict=True):
        if floor > best:
            cuts: Floats = np.linspace(float(places[0]), float(place), _CUTS)
            cuts = np.round(cuts) if isinstance(domain, Integers) else cuts
            cut = cuts[np.argmax(objective.floors(cuts, far) > best)]
            return int(cut) if isinstance(domain, Integers) else float(cut)
        try:
            best = _ceiling(Line.sampled(objective, np.array([place])), best)
        except BlythError:
            break
    return None


def hopeful_values(context: Context, objective: Objective, places: Floats) -> Line:
    """The function at each of the places that its floor does not rule out."""
    floors = objective.floors(places, places)
    if floors.min() == floors.max():
        return Line.sampled(objective, places, whole=True)
    order = np.argsort(floors, kind="stable")
    line = Line.sampled(objective, places[order[:1]], whole=True)
    batches = np.split(order, range(_BATCH, len(order), _BATCH))
    for batch in context.progress(batches, f"trying up to {len(places):,} values"):
        if not len(batch := batch[floors[batch] <= _ceiling(line, math.inf)]):
            break
        line = line.including(places[batch])
    return line


def _ceiling(line: Line, known: float) -> float:
    return float(np.fmin.reduce(line.values + line.noise, initial=known))
