"""What a projection did to each line: base, target, achieved, and the multiplier."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from blythdsl.objects import Block, Facts, Grid, label_text
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import Ball, Constraint, Linear, Margin, Origin, RowBound, View, read
from blythdsl.tables import Listing, Table
from blythdsl_projections.explain.fit import Fit
from blythdsl_projections.explain.multipliers import at_bound, written_units

_ROWS_SHOWN = 80
_LABELS_SHOWN = 24
_DIGITS = 7
# Cells hold no errors, so the multipliers move by theirs as this input does by its own. An input is
# known by its value, and no other has this one.
_DOUBT = Estimate(math.e * math.pi, 1.0, "audit")


def range_text(low: float, high: float, digits: int = _DIGITS) -> str:
    least, most = (f"{end + 0.0:.{digits}g}" for end in (low, high))
    if low == high:
        return least
    if low == -math.inf or high == math.inf:
        return f"<= {most}" if low == -math.inf else f">= {least}"
    return f"{least} to {most}"


@dataclass(frozen=True)
class Row:
    """One target."""

    quantity: str
    before: Any
    target: Any
    after: Any
    binds: bool
    ends: tuple[float, float]
    digits: int = _DIGITS

    @staticmethod
    def of(
        name: str, before: float, ends: tuple[float, float], after: float, scale: float, binds: bool
    ) -> Row:
        """Far from 0 it has the digits that show a thousandth of the `scale`."""
        ratio = abs(after) / scale if scale else 0.0
        digits = int(np.clip(4 + math.log10(ratio), _DIGITS, 15)) if ratio > 0 else _DIGITS
        start, end = (figure(each, 1e-10 * scale) for each in (before, after))
        return Row(name, start, range_text(*ends, digits), end, binds, ends, digits)

    def cell(self, number: Estimate) -> Any:
        is_long = self.digits > _DIGITS and math.isfinite(number.value)
        return f"{number.value:.{self.digits}g}" if is_long else number


def figure(value: float, error: float) -> Estimate:
    """An audit is read by eye: seven digits are enough, as for the targets beside it."""
    if not math.isfinite(value):
        return Estimate(float(value), 0, "")
    last_place = 10.0 ** (math.floor(math.log10(abs(value))) + 1 - _DIGITS) if value else 0.0
    return Estimate(float(value), max(error, last_place / 2), "")


def _rows(fit: Fit, constraint: Constraint) -> list[Row]:
    probs = fit.solution.probs
    if isinstance(constraint, RowBound):
        return [_bound_row(fit, constraint)]
    before, after = read(constraint, fit.base.probs), read(constraint, probs)
    if isinstance(constraint, Margin):
        names = [f"{constraint.text} {label_text(label)}" for label in constraint.labels]
        ends: list[Any] = [constraint.low, constraint.high]
    elif isinstance(constraint, Linear | View):
        names, ends = [constraint.text], [[constraint.low], [constraint.high]]
    else:
        radius = constraint.radius if isinstance(constraint, Ball) else 0.0
        names, ends = [constraint.text], [[-math.inf], [radius]]
    low, high = (np.array(end, float) for end in ends)
    binds = np.minimum(np.abs(after.value - low), np.abs(after.value - high)) <= 1e-8 * after.scale
    scale = after.scale * float(getattr(constraint, "factor", 1))
    start = np.atleast_1d(written_units(constraint, before.value))
    if constraint.text.startswith(("count[", "total[")):
        start = start * fit.base.total_weight / fit.piece.total
    low, high, end = (np.atleast_1d(written_units(constraint, x)) for x in (low, high, after.value))
    return [
        Row.of(name, start[i], (float(low[i]), float(high[i])), end[i], scale, bool(binds[i]))
        for i, name in enumerate(names)
    ]


def _bound_row(fit: Fit, bound: RowBound) -> Row:
    unit = np.broadcast_to(bound.unit, fit.rows)
    live = unit > 0
    pick, word = (np.max, "greatest") if bound.side == "upper" else (np.min, "least")
    before, after = (
        pick(probs[live] / unit[live]) for probs in (fit.base.probs, fit.solution.probs)
    )
    if bound.text == "weight":
        before *= fit.base.total_weight / fit.piece.total
    sign = "<=" if bound.side == "upper" else ">="
    limit = "by row" if isinstance(bound.limit, np.ndarray) else f"{float(bound.limit):.7g}"
    held = int((at_bound(bound, fit.solution.probs) & live).sum())
    name = f"{word} {bound.text}" + (f" ({held:,} row{'s' * (held != 1)} at it)" if held else "")
    end = math.nan if isinstance(bound.limit, np.ndarray) else float(bound.limit)
    ends = (-math.inf, end) if bound.side == "upper" else (end, math.inf)
    return Row(name, figure(before, 0), f"{sign} {limit}", figure(after, 0), held > 0, ends)


Lines: TypeAlias = Iterable[tuple[Origin, Sequence[Row], Floats]]
"""Each line's rows, and their multipliers over those multipliers' errors."""


def lines_of(fit: Fit) -> Lines:
    pairs = zip(fit.piece.as_written(), fit.multipliers_by_line, strict=True)
    return ((line.origin, _rows(fit, line), slopes) for (_, line), slopes in pairs)


def audit_table(context: Context, lines: Lines) -> Table:
    """Every target, with the two ends of its range. An open end is missing."""
    lines = [*lines]
    rows = [
        (
            origin.label or origin.span.line,
            row.quantity,
            row.before.value,
            *(end if math.isfinite(end) else math.nan for end in row.ends),
            row.after.value,
            row.binds,
        )
        for origin, own, _ in lines
        for row in own
    ]
    slopes = np.hstack([np.empty((2, 0)), *(slopes for _, _, slopes in lines)])
    return context.applied(_listed, rows, slopes, _DOUBT)


def _listed(
    context: Context, rows: Sequence[Sequence[Any]], slopes: Floats, doubt: Estimate
) -> Table:
    names = ("line", "quantity", "base", "low", "high", "achieved", "binds")
    columns = {name: [row[k] for row in rows] for k, name in enumerate(names)}
    errors = np.nan_to_num(slopes[1], posinf=0.0) * (doubt.value - _DOUBT.value)
    return Listing.from_values({**columns, "multiplier": (slopes[0] + errors).tolist()})


def audit_grid(lines: Lines, after: str = "achieved") -> list[Block]:
    rows: list[tuple[Any, ...]] = []
    omitted = 0
    for origin, own, slopes in lines:
        shown = min(len(own), _LABELS_SHOWN, _ROWS_SHOWN - len(rows))
        omitted += len(own) - shown
        rows += [
            (
                origin.label or str(origin.span.line),
                row.quantity,
                row.cell(row.before),
                row.target,
                row.cell(row.after),
                "yes" if row.binds else "no",
                figure(*slopes[:, place]),
            )
            for place, row in enumerate(own[:shown])
        ]
    headers = ("line", "quantity", "base", "target", after, "binds", "multiplier")
    return [Grid(headers, rows, omitted)] if rows else []


def summary(fit: Fit) -> list[Block]:
    return [_headline(fit), *audit_grid(lines_of(fit)), Facts(_facts(fit))]


def _headline(fit: Fit) -> str:
    name = "Reverse projection" if fit.reverse else "Projection"
    text = f"{name} of {fit.rows:,} row{'s' * (fit.rows != 1)}, by {fit.backend}"
    if fit.optimum == "local":
        return f"{text}: a local optimum, the best found; the set is not convex"
    return f"{text}: the global optimum" if fit.piece.of(View) else text


def _facts(fit: Fit) -> list[tuple[str, Any]]:
    ratios = fit.ratios
    zeros = int((ratios == 0).sum())
    status = fit.status + (f", {zeros:,} row{'s' * (zeros != 1)} at 0" if zeros else "")
    base_size = 1 / float(fit.base.probs @ fit.base.probs)
    facts = [
        ("kl", fit.kl),
        ("effective size", f"{fit.ess.value:,.6g} (base {base_size:,.6g})"),
        ("ratios", f"{ratios.min():.4g} to {ratios.max():.4g}"),
        ("status", status),
        ("verified", f"residual {fit.residual:.1g}, duality gap {fit.gap:.1g}"),
    ]
    if not math.isclose(fit.piece.total, fit.base.total_weight):
        factors = ratios * (fit.piece.total / fit.base.total_weight)
        facts[3:3] = [
            ("weight / base", f"{factors.min():.4g} to {factors.max():.4g}"),
            ("total weight", f"{fit.piece.total:,.10g} (base {fit.base.total_weight:,.10g})"),
        ]
    return facts
