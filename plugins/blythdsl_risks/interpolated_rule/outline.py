"""The observations at which a Bayes rule may change its character, read from the formulas.

The prior, the model and the loss single out some parameter values. The rule can do something new
where one of those is a likely cause of the observation; farther out it settles on one growth.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.analysis import scales
from blythdsl.formula import Formula, const, substitute
from blythdsl.objects import Points
from blythdsl.objects.domains import Finite, Integers, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl_risks.bayes.posteriors import JointMeasure
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.windows import Windows, spaced_out

# Atoms are taken evenly, with the outermost: between them the rule is followed from its values.
_MOST_ATOMS = 64
# Ladders go 4^8 spreads out or more. Past 4^15, an observation has few digits for a posterior.
_FEWEST_RUNGS, _MOST_RUNGS = 8, 15


def singled_out(form: ScalarLoss, joint: JointMeasure) -> Floats:
    """The parameter values: atoms, ends, and the scales of each formula."""
    theta, found = form.theta, list[Any]()
    actions = form.options or [*map(const, form.scales.tolist())]
    losses = [form.loss, *(substitute(form.loss, {form.a: action}) for action in actions)]
    for part in joint.components:
        over = part.domains[0][1]
        if isinstance(over, Finite):
            atoms = np.sort(Points.cells([point for point in over.points if point.is_constant]))
            found += [atoms[:: 1 + len(atoms) // _MOST_ATOMS], atoms[-1:]]
            continue
        assert isinstance(over, Stretch)
        low, high = over.bounds()
        marks: list[Formula] = [
            mark.location + side * mark.scale for mark in part.landmarks for side in (-1, 0, 1)
        ]
        places = np.r_[
            scales([part.density, *losses], theta, low, high),
            Points.cells([mark for mark in marks if mark.is_constant]),
            form.scales,
            low,
            high,
        ]
        places = places[np.isfinite(places) & (low <= places) & (places <= high)]
        if not ((low < places) & (places < high)).any():
            places = np.r_[
                places, np.clip(1, low, high) if np.isinf(high - low) else (low + high) / 2
            ]
            places = np.r_[places, places + (high == np.inf) - (low == -np.inf)]
        found.append(np.round(places) if isinstance(over, Integers) else places)
    return np.unique(np.concatenate(found))


def _rungs_for(windows: Windows) -> int:
    """A prior of width w moves its posterior by d only at an observation (spread / w)^2 d away."""
    middles = np.unique(windows.middle)
    if len(middles) < 2:
        return _FEWEST_RUNGS
    spreads = np.ptp(middles) * windows.spread.min() / np.diff(middles).min() ** 2
    return int(np.clip(np.log2(spreads) / 2 + 2, _FEWEST_RUNGS, _MOST_RUNGS))


def outline(windows: Windows, own: Floats, domain: Stretch) -> Floats:
    """Observations in order: the windows' centres, ladders out from each, and the model's `own`."""
    low, high = domain.bounds()
    steps = 4.0 ** np.arange(_rungs_for(windows) + 1)
    middle, rungs = windows.middle[:, None], windows.spread[:, None] * steps
    offsets = np.c_[-rungs, 0 * middle, rungs]
    points, widths = middle + offsets, np.maximum(abs(offsets), rungs[:, :1])
    for end in filter(np.isfinite, (low, high)):
        nearing = (middle - end) / steps[1:]
        points, widths = np.c_[points, end + nearing], np.c_[widths, abs(nearing)]
    inside = (low < points) & (points < high)
    kept = np.r_[spaced_out(points[inside], widths[inside]), own[(low < own) & (own < high)]]
    if isinstance(domain, Integers):
        kept = np.r_[np.round(kept), low, high]
        kept = kept[abs(kept) < 2.0**52]
    return np.unique(kept)
