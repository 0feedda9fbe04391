"""Values on each row, with the rows that a missing, doubted or undefined cell spoils."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from blythdsl.formula import Formula
from blythdsl.numerics.arrays import Flags
from blythdsl.tables.codes import Coded, looked_up
from blythdsl.tables.columns import blank_rows
from blythdsl.tables.faults import Cause

Spoilt: TypeAlias = dict[Cause, Flags]


@dataclass(frozen=True, eq=False)
class Outcome:
    content: Any
    spoilt: Spoilt = field(default_factory=dict)


def any_of(masks: Iterable[Flags]) -> Flags:
    return reduce(np.logical_or, masks, np.zeros((), bool))


def merged_causes(parts: Iterable[Spoilt]) -> Spoilt:
    joined: Spoilt = {}
    for part in parts:
        for cause, rows in part.items():
            joined[cause] = joined[cause] | rows if cause in joined else rows
    return joined


def sparing(spoilt: Spoilt, spared: Flags) -> Spoilt:
    return {cause: rows & ~spared for cause, rows in spoilt.items()}


def spoil(outcome: Outcome, cause: Cause, rows: Flags) -> Spoilt:
    """Add a cause, for the rows that have none yet."""
    return merged_causes([outcome.spoilt, {cause: rows & ~any_of(outcome.spoilt.values())}])


def defined(node: Formula, outcome: Outcome) -> Outcome:
    if node.op == "var" or (rows := blank_rows(outcome.content)) is None:
        return outcome
    return Outcome(outcome.content, spoil(outcome, ("undefined", node), rows))


def as_numbers(node: Formula, outcome: Outcome) -> Outcome:
    coded = outcome.content
    if not isinstance(coded, Coded):
        return outcome
    numbers = coded.numbers()
    is_long = node.op == "var" and (np.abs(numbers) >= 2**53).any()
    if is_long and all(map(_fits_64_bits, coded.levels)):
        numbers = np.array([int(level or 0) for level in coded.levels])
    return by_level(outcome, numbers, ("text", node))


def _fits_64_bits(level: Any) -> bool:
    return level is None or (str(level).removeprefix("-").isdecimal() and abs(int(level)) < 2**63)


def by_level(outcome: Outcome, numbers: NDArray[Any], cause: Cause) -> Outcome:
    """A number for each label. Text that has none spoils its rows."""
    coded = outcome.content
    unread = np.flatnonzero(np.isnan(numbers)).tolist()
    text = [code for code in unread if isinstance(coded.levels[code], str)]
    spoilt = spoil(outcome, cause, coded.rows_at(text)) if text else outcome.spoilt
    return Outcome(looked_up(numbers, coded.codes), spoilt)
