"""`join`: the columns of a second table, looked up by a key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula
from blythdsl.objects import label_text
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import as_text
from blythdsl.sets import labels_text
from blythdsl.tables import Codes, Table


def joined(
    context: Context, a: Table, b: Table, *, on: Any, unmatched: Any = None
) -> tuple[Table, Codes]:
    """The table, and the rows of `a` that it has."""
    if unmatched is not None and as_text(unmatched, "`unmatched`") not in ("drop", "missing"):
        raise ProgramError('`unmatched` must be "drop" or "missing"')
    keys, theirs = (table.columns_named(context, on, "on") for table in (a, b))
    if not keys:
        raise ProgramError("`on` must name at least one column")
    partners, lacking = _partners(a, keys, b, theirs)
    if lacking and unmatched is None:
        raise ProgramError(
            f"the second table has no row with the key {labels_text(lacking)}, which the first has "
            f"in {a.name_rows(np.flatnonzero(partners < 0))}",
            hint='add `unmatched = "drop"` or `"missing"`',
        )
    rows = np.flatnonzero(partners >= 0) if unmatched == "drop" else np.arange(a.rows)
    kept = a if len(rows) == a.rows else a.taken(rows)
    return kept.beside(b, partners[rows], but=[key.value for key in theirs]), rows


def _partners(
    a: Table, keys: Sequence[Formula], b: Table, theirs: Sequence[Formula]
) -> tuple[Codes, list[Any]]:
    """For each row of `a`, its row of `b` or -1; and the keys that have none."""
    own, other = a.grouping(*keys), b.grouping(*theirs)
    if len(other.labels) < b.rows:
        code = int(np.argmax(np.bincount(other.codes) > 1))
        raise ProgramError(
            f"the second table has the key {label_text(other.labels[code])} more than once, in "
            f"{b.name_rows(np.flatnonzero(other.codes == code))}",
            hint="add a column to `on`, or keep one row for each key with `.where[...]`",
        )
    row_of = dict(zip(other.labels, np.argsort(other.codes).tolist(), strict=True))
    found = np.array([row_of.get(label, -1) for label in own.labels], np.intp)
    return found[own.codes], [own.labels[code] for code in np.flatnonzero(found < 0)]
