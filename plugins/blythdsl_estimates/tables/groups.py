"""`by`: a table's rows under each label."""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket
from blythdsl.tables import ByLabel, Codes, Table

MOST_GROUPS = 100_000


def rows_by_label(table: Table, bracket: Bracket) -> dict[Any, Codes]:
    groups = table.grouping(*bracket.labelling())
    if len(groups.labels) > MOST_GROUPS:
        raise ProgramError(
            f"`by` makes at most {MOST_GROUPS:,} tables, and there are {len(groups.labels):,} "
            "labels",
            hint="for bands of a number, use `cut`",
        )
    ends = np.cumsum(np.bincount(groups.codes, minlength=len(groups.labels)))
    parts = np.split(np.argsort(groups.codes, kind="stable"), ends[:-1])
    return dict(zip(groups.labels, parts, strict=False))


def by(context: Context, table: Table, bracket: Bracket) -> ByLabel:
    """A map from each label to its rows: `t.by[a]`, or `t.by[a, b]` for pairs.

    A functional or a field of such a map gives a map, as in `t.by[region].E[income]`.
    """
    table.note_spellings(context, bracket.labelling())
    found = ByLabel(
        (label, table.taken(rows)) for label, rows in rows_by_label(table, bracket).items()
    )
    found.columns = [*map(table.spellings, bracket.labelling())]
    return found
