"""`sanov` on a family: Cramer's rate, Chernoff's bound, and for one mean the chance itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, line_of
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, Formula, add, compare, substitute
from blythdsl.objects import Block, Facts, Grid, Value
from blythdsl.objects.context import Context
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl.sets import Empty, EntropyBall, Mean, Set, affine, lower_on
from blythdsl_projections.explain.fit import optimal_value
from blythdsl_projections.sanov.piece_chance import LogChance
from blythdsl_projections.tilts.combinations import Split
from blythdsl_projections.tilts.pieces import Lines, claims_in, infima
from blythdsl_projections.tilts.polyhedra import nearest
from blythdsl_projections.tilts.problem import Infimum
from blythdsl_projections.tilts.rows import Row, rows_of
from blythdsl_projections.tilts.spaces import DRAW_HINT, Space
from blythdsl_projections.tilts.sums import SumOfDraws, lattice_of

_FIELDS = ("probability", "log_probability", "upper", "log_upper", "rate", "n")


@dataclass(frozen=True, eq=False)
class Deviation(Value):
    base: Measure
    name: str
    n: int
    pieces: Sequence[tuple[Lines, Infimum]]
    """Those that are not empty, the closest first."""

    @staticmethod
    def of(context: Context, base: Measure, event: Set, n: int) -> Deviation:
        if not base.is_probability and not 0 < base.total_mass(context).value < math.inf:
            raise NoAnswer(f"this {base.kind} is improper, so nothing can be drawn from it")
        pieces = lower_on(context, event, base)
        if any(isinstance(line, EntropyBall) for lines in pieces for line in lines):
            raise Unverified("on a family, the set of `sanov` cannot hold a ball", hint=DRAW_HINT)
        found = [(lines, solved.answer) for lines, solved in infima(context, base, pieces)]
        return Deviation(base, event.name, n, found)

    @property
    def kind(self) -> str:
        return "chance"

    def _rate(self) -> Estimate:
        if not self.pieces:
            return Estimate(
                math.inf, 0.0, "projection", "no distribution with a density is in the set"
            )
        best, is_local = self.pieces[0][1], any(each.optimum == "local" for _, each in self.pieces)
        return optimal_value(best.kl, best.error + best.gap, "projection", is_local=is_local)

    def _upper(self) -> LogChance:
        """By Markov's inequality on each piece's tilt, which needs its rows to be means."""
        for lines, _ in self.pieces:
            if rows_of(claims_in(lines), None)[1]:
                raise Unverified(
                    "the bound is proved only for convex pieces: fix the mean under a variance"
                )
        logs = [-self.n * max(each.kl - each.error - each.gap, 0) for _, each in self.pieces]
        error = max((2 * self.n * (each.error + each.gap) for _, each in self.pieces), default=0)
        return LogChance(
            min(float(np.logaddexp.reduce(logs, initial=-np.inf)), 0.0), error, "bound"
        )

    def _chance(self, context: Context) -> Estimate:
        """The sum over the ranges of one mean, each as a difference of tails."""
        if not self.pieces:
            return Estimate(0.0, 0.0, "projection")
        formula, ranges = _on_one_mean([lines for lines, _ in self.pieces])
        base = self.base
        if len(base.coordinates) > 1:
            base, formula = _one_variable(context, base, formula)
        mean = base.expect(context, [formula], None).value[0]
        total = Estimate(0.0, 0.0, "")
        for low, high in ranges:

            def tail(sign: int, end: Any, *, is_strict: bool) -> Estimate:
                return (
                    _tail(context, base, sign * (formula - end), self.n, is_strict)
                    if abs(end) < math.inf
                    else Estimate(0.0, 0.0, "")
                )

            if low > mean or (high == math.inf and low > -math.inf and not low <= mean):
                total += tail(1, low, is_strict=False) - tail(1, high, is_strict=True)
            elif high < mean:
                total += tail(-1, high, is_strict=False) - tail(-1, low, is_strict=True)
            else:
                total += 1 - tail(1, high, is_strict=True) - tail(-1, low, is_strict=True)
        return total

    def field_names(self) -> Sequence[str]:
        return _FIELDS

    def field(self, context: Context, name: str) -> Any:
        if name.endswith("upper"):
            return self._upper().estimates()[name == "log_upper"]
        if name.endswith("probability"):
            chance = context.cached((self, "chance"), lambda: self._chance(context))
            return chance.log() if name == "log_probability" else chance
        return self._rate() if name == "rate" else self.n

    def exported(self, context: Context) -> Mapping[str, Any]:
        return self.answered_fields(context, _FIELDS)

    def summary(self, context: Context) -> Sequence[Block]:
        fields = self.exported(context)
        named = {"upper": "upper bound", "probability": "probability"}
        rows = [
            [label, fields[name], fields.get(f"log_{name}")]
            for name, label in named.items()
            if name in fields
        ]
        return [
            f"The chance that {self.n:,} draws fall in `{self.name}`.",
            *[Grid(["", "value", "log"], rows)] * bool(rows),
            Facts([("rate", fields["rate"])]),
        ]


def _on_one_mean(pieces: Sequence[Lines]) -> tuple[Formula, list[tuple[Any, Any]]]:
    """The formula whose mean the set bounds, and the disjoint ranges that it allows."""
    algebra, first, ranges = Algebra(), None, []
    for lines in pieces:
        low: Any = -math.inf
        high: Any = math.inf
        for claim in claims_in(lines):
            parts, offset = affine(claim.statistic)
            means: list[tuple[Any, Any]] = [(part.value, c) for part, c in parts.items()]
            is_mean = all(type(mean) is Mean and mean.per is None for mean, _ in means)
            formula = sum((c * mean.values for mean, c in means), ONE * 0) if is_mean else None
            first = first or formula
            factor = algebra.ratio(formula, first) if formula and first else None
            if not factor:
                raise Unverified(
                    "the chance itself is found only for a set on one mean",
                    hint="`.rate` and `.upper` stand",
                )
            ends = sorted((end - offset) / factor for end in (claim.low, claim.high))
            low, high = max(low, ends[0]), min(high, ends[1])
        ranges.append((low, high))
    merged: list[tuple[Any, Any]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(high, merged.pop()[1])
        merged.append((low, high))
    return first or ONE, merged


def _one_variable(context: Context, base: Measure, formula: Formula) -> tuple[Measure, Formula]:
    if not (split := Split.of(context, base, [formula])):
        raise Unverified(
            "on a vector, the chance itself is found only for one linear combination of a normal",
            hint="`.rate` and `.upper` stand",
        )
    return split.line, split.in_y(formula)


def _chance_of(context: Context, law: Measure, event: Formula) -> Estimate:
    found: Estimate = law.expect(context, [event], None)[0]
    return found


def _tail(context: Context, base: Measure, formula: Formula, n: int, is_strict: bool) -> Estimate:
    """The chance that the formula's sum over n draws is at least 0, or above it."""
    op, (x,), law = "gt" if is_strict else "ge", base.coordinates, base.underlying
    if isinstance(law, Law) and law.family.sum_law and (line := line_of(formula, x)):
        total = law.family.sum_law(n, **law.parameters)
        event = compare(op, line[0] * (total.coordinates[0] - n * line[1]), 0)
        return _chance_of(context, total, event)
    space = Space.of(context, base)
    if n == 1 or (n == 2 and not lattice_of(formula, space)):
        draws = Independent((base,) * n)
        whole = add(*(substitute(formula, {x: each}) for each in draws.coordinates))
        return _chance_of(context, draws, compare(op, whole, 0))
    try:
        tilt = nearest(context, space, [Row(0, formula, False, 1, 1.0, None)])
    except Empty:
        return Estimate(0.0, 0.0, "projection")
    assert tilt is not None
    if tilt.endless.any():
        # Each draw is at most 0, so all of them must be 0.
        return (
            Estimate(0.0, 0.0, "projection")
            if is_strict
            else LogChance(-n * tilt.kl, n * tilt.error + EPSILON, "projection").estimates()[0]
        )
    if tilt.missed.any():
        tilt = nearest(context, space, []) or tilt
    slope = float(tilt.slopes[0]) if len(tilt.slopes) else 0.0
    error = tilt.error + space.log_mass.error + space.blur
    return (
        SumOfDraws(context, tilt.tilted, formula, slope, tilt.kl, error, n)
        .chance(is_strict=is_strict)
        .estimates()[0]
    )
