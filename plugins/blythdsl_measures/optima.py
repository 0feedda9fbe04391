"""Roots and minima of a function of one number."""

from __future__ import annotations

import math
from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.objects import Record
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Interval, Stretch, interval
from blythdsl.objects.functions import Function
from blythdsl.objects.numbers import as_float


def root(context: Context, /, f: Any, low: Any, high: Any) -> Any:
    """A number from `low` to `high` at which a function of one number is 0.

    The ends may be infinite. A jump or a pole at which the sign changes is not a root. Of several,
    the least is given, with a note.
    """
    from blythdsl.search import least_root

    return least_root(context, f, _interval("root", low, high))


def minimize(
    context: Context, /, f: Any, low: Any = None, high: Any = None, *, over: Any = None
) -> Any:
    """The least value of a function of one number from `low` to `high`: `.value`, and `.at` where.

    The minimum is global, and the function may have kinks and jumps. The ends may be infinite. In
    their place, `over` gives any domain, such as `(0, 1)` or `1..50`. A value that is only
    approached, at an open end or beside a jump, counts.
    """
    from blythdsl.search import least_value

    domain = _domain(low, high, over)
    value, at = least_value(context, f, domain)
    whole = not isinstance(domain, Interval) and at.value % 1 == 0 and not at.error
    fields = {"value": value, "at": int(at.value) if whole else at}
    return Record("minimum", fields, method=at.method, evidence=at.evidence)


def _interval(query: str, low: Any, high: Any) -> Interval:
    low, high = as_float(low, "`low`"), as_float(high, "`high`")
    if not low < high:
        raise ProgramError(f"`{query}` needs `low` below `high`, but they are {low:g} and {high:g}")
    return interval(low, high, "(["[math.isfinite(low)] + ")]"[math.isfinite(high)])


def _domain(low: Any, high: Any, over: Any) -> Domain:
    if (low is None) != (high is None) or (over is None) == (low is None):
        raise ProgramError(
            "`minimize` needs either `low` and `high`, or `over`",
            hint="as in `minimize(f, 0, 1)` or `minimize(f, over = 1..50)`",
        )
    if over is None:
        return _interval("minimize", low, high)
    if not isinstance(over, Stretch | Finite) or over.has_labels:
        raise ProgramError(f"`over` must be a domain of single numbers, not {over}")
    return over


FUNCTIONS = (Function("root", root), Function("minimize", minimize, as_domain=("over",)))
