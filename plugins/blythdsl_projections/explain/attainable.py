"""What the other lines of a clash leave for one of them, in words and figures."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.objects.numbers import Floats
from blythdsl.sets import (
    Ball,
    Constraint,
    Empty,
    GreatestMean,
    Linear,
    Margin,
    Piece,
    RowBound,
    View,
    fullest,
    labels_text,
    read,
)
from blythdsl_projections.explain.audit import range_text
from blythdsl_projections.explain.multipliers import written_units
from blythdsl_projections.explain.pricing import range_by_pricing
from blythdsl_projections.explain.trials import Group, Trials
from blythdsl_projections.solvers.cells import collapsed, on_rows
from blythdsl_projections.solvers.margin_extremes import greatest_by_label
from blythdsl_projections.solvers.projection import solve_piece

_LARGE, _MANY_LABELS = 50_000, 500


def attainable(trials: Trials, constraint: Constraint, others: Group) -> str | None:
    """None where no one figure tells the story, or it could not be confirmed."""
    has_zeros = not trials.piece.base.all()
    if cells := collapsed(trials.piece.having([constraint, *others])):
        small = cells[0]
        # A bound on a cell is a bound on the ratio. Other bounds keep their own units.
        if not isinstance(constraint, RowBound) or constraint.text == "ratio":
            trials = Trials(trials.context, small)
            constraint, others = small.constraints[0], small.constraints[1:]
    try:
        if isinstance(constraint, Margin):
            return _of_margin(trials, constraint, others, has_zeros=has_zeros)
        if isinstance(constraint, RowBound):
            return _of_bound(trials, constraint, others)
        if isinstance(constraint, Linear) and not trials.piece_of(others).of(View):
            return _of_linear(trials, constraint, others)
        return (
            _nearest(trials, constraint, others)
            if isinstance(constraint, Linear | View | Ball)
            else None
        )
    except NoAnswer:
        return None


def under(others: Group, constraint: Constraint) -> str:
    origins = {each.origin for each in others}
    if len(origins) == 1 and constraint.origin not in origins and (label := origins.pop().label):
        return f"under `{label}`, "
    return "under the rest, " if others else ""


def _range(trials: Trials, others: Group, values: Floats, per: Floats | None = None) -> Floats:
    piece = trials.piece_of(others)
    live = piece.base > 0
    if not others:
        inside = live if per is None else live & (per > 0)
        ratios = values[inside] if per is None else values[inside] / per[inside]
        return np.array([ratios.min(), ratios.max()])
    if per is None and all(isinstance(each, RowBound) for each in others):
        box = [None if end is None else end[live] for end in piece.box()]
        return np.array([sign * fullest(sign * values[live], *box)[0] for sign in (-1, 1)])
    if per is None and len(others) == 1 and (held := on_rows(piece, np.flatnonzero(live))):
        least, most = (greatest_by_label(held, sign * values[live]) for sign in (-1, 1))
        if least and most:
            return np.array([-least.value, most.value])
    if sum(len(each.labels) for each in piece.of(Margin)) > _MANY_LABELS:
        raise Unverified("this range would take far longer than the projection")
    if len(live) > _LARGE:
        if per is not None or (found := range_by_pricing(piece, values)) is None:
            raise Unverified("this range would take far longer than the projection")
        return found
    if not live.all():
        closed = RowBound(others[0].origin, "prob", "upper", live.astype(float), 1.0)
        piece = piece.having([*piece.constraints, closed])
    ends = [
        trials.context.solve(GreatestMean([piece], sign * values, per)).answer for sign in (-1, 1)
    ]
    found = np.array([-ends[0].value, ends[1].value])
    return np.where(np.abs(found) <= [end.error for end in ends], 0.0, found)


def span_text(ends: Iterable[float], low: float, high: float) -> str:
    """With enough digits to tell the range from the target."""
    digits = next(
        (
            d
            for d in range(6, 16)
            if not {f"{e:.{d}g}" for e in ends} & {f"{t:.{d}g}" for t in (low, high)}
        ),
        16,
    )
    first, last = (f"{end + 0.0:.{digits}g}" for end in ends)
    span = f"be {first}" if first == last else f"be from {first} to {last}"
    return f"can only {span}, not {range_text(low, high, max(digits, 10))}"


def _of_linear(trials: Trials, linear: Linear, others: Group) -> str | None:
    if linear.per is not None and _range(trials, others, linear.per)[1] <= 1e-12:
        return f"{under(others, linear)}the condition of `{linear.text}` has probability 0"
    ends = _range(trials, others, linear.values, linear.per)
    if ends[0] <= linear.high and ends[1] >= linear.low:
        return None
    low, high = (written_units(linear, float(end)) for end in (linear.low, linear.high))
    text = span_text(written_units(linear, ends), low, high)
    return f"{under(others, linear)}`{linear.text}` {text}"


def _of_margin(trials: Trials, margin: Margin, others: Group, *, has_zeros: bool) -> str | None:
    low, high = np.array(margin.low, float), np.array(margin.high, float)
    unit = float(margin.factor)
    if len(lacking := np.flatnonzero((margin.shares(trials.piece.base) == 0) & (low > 0))):
        rows = "rows of positive weight" if has_zeros else "rows"
        names = labels_text([margin.labels[code] for code in lacking])
        asked = f"{unit * low[lacking].sum():.7g}"
        return f"`{margin.text}` gives {asked} to {names}, but the data has no such {rows}"
    if not others:
        if (low > high).any() or (high < 0).any():
            label = margin.labels[int(np.argmax(np.maximum(low, 0) - high))]
            return f"the range of `{margin.text}` for {labels_text([label])} is empty"
        held = margin.shares(trials.piece.base) > 0
        ends = np.array([low.clip(0).sum(), high[held].clip(max=1).sum()]) * unit
        return f"the sum of the targets of `{margin.text}` {span_text(ends, unit, unit)}"
    if trials.piece_of(others).of(View):
        return None
    for chosen in _suspect_labels(trials, margin, others):
        ends = _range(trials, others, chosen[margin.codes] * 1.0)
        least, most = low[chosen].sum(), high[chosen].sum()
        if ends[0] > most + 1e-11 or ends[1] < least - 1e-11:
            names = labels_text([margin.labels[code] for code in np.flatnonzero(chosen)])
            text = span_text(unit * ends, unit * least, unit * most)
            whole = " together" * int(chosen.sum() > 1)
            return f"{under(others, margin)}`{margin.text}` for {names}{whole} {text}"
    return None


def _suspect_labels(trials: Trials, margin: Margin, others: Group) -> Iterator[np.ndarray]:
    """The labels that the proof of the clash pushes up or down the most, alone and together."""
    piece: Piece = trials.piece_of([margin, *others])
    try:
        solve_piece(trials.context, piece)
    except Empty as failure:
        slopes = np.asarray(failure.proof.get(0, np.zeros(len(margin.labels))))
        order = np.argsort(-slopes, kind="stable")
        split = int(np.argmax(-np.diff(slopes[order]))) + 1 if len(order) > 1 else 1
        sides = sorted([order[:split], order[split:]], key=len)
        tries = (order[:1], order[-1:], *sides) if len(piece.base) < _LARGE else sides[:1]
        yield from (np.isin(np.arange(len(order)), codes) for codes in tries)


def _edge(clashes: Callable[[float], bool], bad: float, good: float, digits: int) -> float:
    """The figure of so many digits that is nearest to `bad`, and does not clash."""
    size = max(abs(good), abs(bad)) * 1e-4
    while True:
        far = bad * good > 0 and not 0.25 < bad / good < 4
        middle = math.copysign(math.sqrt(bad * good), good) if far else (bad + good) / 2
        step = 10.0 ** (math.floor(math.log10(max(abs(middle), size, 1e-300))) + 1 - digits)
        figure = float(f"{round(middle / step) * step:.{digits}g}")
        if not min(bad, good) < figure < max(bad, good):
            outward = math.ceil if good > bad else math.floor
            return outward(round(good / step, 6)) * step
        bad, good = (figure, good) if clashes(figure) else (bad, figure)


def _digits(trials: Trials, group: Group) -> int:
    is_dear = len(trials.piece.base) > _LARGE or not trials.piece_of(group).is_polyhedron
    return 3 if is_dear else 6


def _of_bound(trials: Trials, bound: RowBound, others: Group) -> str | None:
    if isinstance(bound.limit, np.ndarray):
        return None
    probs = solve_piece(trials.context, trials.piece_of(others)).answer.probs
    unit = np.broadcast_to(bound.unit, len(probs))
    sizes = probs[unit > 0] / unit[unit > 0]
    good = float(sizes.max() if bound.side == "upper" else sizes.min())

    def clashes(limit: float) -> bool:
        return trials.clash([replace(bound, limit=limit), *others])

    bad = float(bound.limit)
    # A bound that fails is seldom far off, and the free solution's extreme often is.
    for factor in (1.1, 1.5) if bound.side == "upper" else (0.9, 0.6):
        if min(bad, good) < (near := float(f"{bad * factor:.3g}")) < max(bad, good):
            bad, good = (near, good) if clashes(near) else (bad, near)
    edge = _edge(clashes, bad, good, _digits(trials, others))
    what = "lowest feasible cap" if bound.side == "upper" else "highest feasible floor"
    figures = f"{edge:.6g}, not {float(bound.limit):.10g}"
    return f"{under(others, bound)}the {what} on `{bound.text}` is {figures}"


def _nearest(trials: Trials, constraint: Linear | View | Ball, others: Group) -> str | None:
    """Move the target towards a member of the other constraints, until it can be met."""
    probs = solve_piece(trials.context, trials.piece_of(others)).answer.probs
    good = float(read(constraint, probs).value)
    if not math.isfinite(good):
        return None
    if isinstance(constraint, Ball):
        low, high = -math.inf, constraint.radius
    else:
        low, high = float(constraint.low), float(constraint.high)

    def clashes(end: float) -> bool:
        if isinstance(constraint, Ball):
            return trials.clash([replace(constraint, radius=end), *others])
        ends = (-math.inf, end) if good > high else (end, math.inf)
        return trials.clash([replace(constraint, low=ends[0], high=ends[1]), *others])

    bad = high if good > high else low
    if not clashes(bad):
        # The target lies in a gap between values that can be met.
        return None
    is_reversed = isinstance(constraint, Ball) and constraint.factor < 0
    word = "lower" if (good > high) != is_reversed else "higher"
    edge = _edge(clashes, bad, good, _digits(trials, [constraint, *others]))
    size = abs(written_units(constraint, edge) - written_units(constraint, 0.0))
    edge = written_units(constraint, edge)
    low, high = sorted(written_units(constraint, end) for end in (low, high))
    # The digits of a centre come before those that were found.
    more = int(np.clip(math.log10(abs(edge) / size), 0, 8)) if edge and size else 0
    return (
        f"{under(others, constraint)}`{constraint.text}` can be no {word} than about "
        f"{edge:.{6 + more}g}, not {range_text(low, high, 7 + more)}"
    )
