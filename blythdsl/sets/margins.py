"""Lowering targets by label and bounds by row."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import numpy as np

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula.labels import Label
from blythdsl.formula.scalars import Scalar, to_float
from blythdsl.objects.digits import label_text
from blythdsl.objects.numbers import Floats
from blythdsl.sets.constraints import Constraint, Margin, Never, Origin, RowBound
from blythdsl.sets.entries import Entries, Relation
from blythdsl.sets.ranges import Range
from blythdsl.tables.table import Table

# Targets that were computed, or written to many digits, add up only this closely.
ROUNDING = 1e-11
_LABELS_NAMED = 5
_HUGE = 1e200


@dataclass(frozen=True, eq=False)
class Targets:
    """The range of the share or the count of each label."""

    entries: Entries
    low: dict[Label, Scalar]
    high: dict[Label, Scalar]

    @cached_property
    def is_exact(self) -> bool:
        return self.low == self.high

    @cached_property
    def sums(self) -> tuple[Scalar, Scalar]:
        """The sum of the lower ends, and that of the upper ends."""
        least = total_of([*self.low.values()])
        return least, least if self.is_exact else total_of([*self.high.values()])

    def check_sum(self) -> None:
        entries = self.entries
        if not entries.in_weights and self.is_exact and abs(float(self.sums[0] - 1)) > ROUNDING:
            raise ProgramError(
                f"the shares for `{entries}` sum to {float(self.sums[0]):.12g}, not 1",
                hint="`normalize({...})` rescales rounded shares or percentages; for counts, write "
                f"`{str(entries).replace('share', 'count', 1)}`",
            )

    def ranges(self) -> Iterator[Range]:
        for label, low in self.low.items():
            yield Range(self.entries.entry(label), low, self.high[label])


def total_of(numbers: Sequence[Scalar]) -> Scalar:
    if all(isinstance(number, Fraction) for number in numbers):
        return sum(numbers, Fraction(0))
    return math.fsum(numbers) if all(map(math.isfinite, numbers)) else sum(map(float, numbers))


def labels_text(labels: Sequence[Label]) -> str:
    """The first few labels, for a message."""
    texts = [f"({label_text(x)})" if isinstance(x, tuple) else label_text(x) for x in labels]
    more = len(texts) - _LABELS_NAMED
    return ", ".join(texts[:_LABELS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def targets_of(relations: Sequence[Relation]) -> Targets:
    """All that one line says of one margin."""
    entries = relations[0].entries
    maps = [each.target for each in relations if isinstance(each.target, dict)]
    present = entries.labels
    for targets in maps:
        _check_cover(entries, present, targets)
    labels = dict.fromkeys([*present, *(label for targets in maps for label in targets)])
    low: dict[Label, Scalar] = dict.fromkeys(labels, -math.inf)
    high: dict[Label, Scalar] = dict.fromkeys(labels, math.inf)
    for each in relations:
        targets = (
            each.target if isinstance(each.target, dict) else dict.fromkeys(labels, each.target)
        )
        for label, target in targets.items():
            size = to_float(target)
            if math.isnan(size) or (each.op == "==" and not 0 <= size < math.inf):
                raise ProgramError(
                    f"the target of `{entries}` for {label_text(label)} cannot be {size:g}"
                )
            if each.op != "<=":
                low[label] = target if each is relations[0] else max(low[label], target)
            if each.op != ">=":
                high[label] = target if each is relations[0] else min(high[label], target)
    return Targets(entries, low, high)


def _check_cover(entries: Entries, present: Sequence[Label], targets: dict[Label, Any]) -> None:
    lacking = [label for label in present if label not in targets]
    if not lacking:
        return
    spare = [*(targets.keys() - set(present))]
    close = spelling_hint(label_text(lacking[0]), map(label_text, spare[:1000]))
    hint = "give every label a target, 0 if it should vanish, or drop its rows with `.where[...]`"
    if close:
        hint = f"the targets have {close.split('`')[1]}, which no row has: spell the two alike"
    raise ProgramError(
        f"the targets for `{entries}` leave out {labels_text(lacking)}, which the data has",
        hint=hint,
    )


def margin_of(origin: Origin, targets: Targets, table: Table, total: Scalar) -> Margin:
    entries = targets.entries
    factor = total if entries.in_weights else Fraction(1)
    # Exact targets that are within rounding of their total must not clash with it.
    divisor = targets.sums[0] if targets.is_exact and targets.sums[0] else factor
    low = tuple(end / divisor for end in targets.low.values())
    high = low if targets.is_exact else tuple(end / divisor for end in targets.high.values())
    codes = table.grouping(*entries.formulas).codes
    labels, degree = tuple(targets.low), int(entries.in_weights)
    return Margin(origin, str(entries), codes, labels, low, high, factor, degree=degree)


def unit_of(name: str, table: Table, total: Scalar) -> float | Floats:
    """The probability of a row whose `ratio`, `prob` or `weight` is 1."""
    if name == "ratio":
        return table.probs
    unit = 1.0 if name == "prob" else 1 / float(total)
    return unit if table.copies is None else unit * table.copies


def row_bounds(
    origin: Origin, relation: Relation, table: Table, total: Scalar
) -> Iterator[Constraint]:
    name, limit = relation.entries.name, relation.target
    if np.isnan(np.asarray(limit, float)).any():
        raise ProgramError(f"a bound on `{name}` cannot be `undefined`")
    # An infinite limit on a row of weight 0 would give an undefined bound.
    limit = np.clip(limit, -_HUGE, _HUGE) if np.ndim(limit) else max(min(limit, _HUGE), -_HUGE)
    unit = unit_of(name, table, total)
    sides: dict[str, tuple[Literal["lower", "upper"], ...]] = {
        ">=": ("lower",),
        "<=": ("upper",),
        "==": ("lower", "upper"),
    }
    for side in sides[relation.op]:
        if np.any(limit == _HUGE) if side == "lower" else np.any(limit < 0):
            yield Never(
                origin, f"`{name}` is never {'infinite' if side == 'lower' else 'negative'}"
            )
        else:
            yield RowBound(origin, name, side, limit, unit, degree=int(name == "weight"))
