"""Where Newton's method starts: on many rows, its first steps see only a sample of them."""

from __future__ import annotations

from dataclasses import replace

from blythdsl.objects.numbers import Floats
from blythdsl_projections.solvers.design import Design
from blythdsl_projections.solvers.dual import Infeasible, dual_of
from blythdsl_projections.solvers.newton import LARGE, Newton, Start

_RUN = 128
_STRIDE = 73
# About how well such a sample knows a mean, in spreads.
_SAMPLE_GOAL = 1e-2
MOST_TURNS = 15


def started(design: Design, slopes: Floats | None, *, precise: bool) -> Newton:
    dual, start = dual_of(design), None if slopes is None else Start(slopes)
    if start is None and design.rows >= LARGE:
        try:
            newton = on_a_sample(design)
            start = newton.onward if newton else None
        except Infeasible as failure:
            dual.try_proof(failure.proof)
    return Newton(dual, start, precise=precise)


def on_a_sample(design: Design) -> Newton | None:
    """None if it does not converge. `Infeasible` speaks only of the sample."""
    # Runs of neighbours are read far faster than single rows.
    sample = design.runs(_RUN, _RUN * _STRIDE)
    if not (mass := sample.base.sum()):
        return None
    floor, cap = (None if end is None else end / mass for end in (sample.floor, sample.cap))
    if (floor is not None and floor.sum() >= 1) or (cap is not None and cap.sum() <= 1):
        return None
    newton = Newton(dual_of(replace(sample, base=sample.base / mass, floor=floor, cap=cap)))
    newton.run(_SAMPLE_GOAL, MOST_TURNS)
    return newton if newton.progress.loose <= _SAMPLE_GOAL else None
