"""The balance table of a projection against a target, and its Love plot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import compare, var
from blythdsl.objects import Layer, Picture
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats, wrong_kind
from blythdsl.sets import Reweighting
from blythdsl.tables import Coded, Listing, Table
from blythdsl_estimates.models.terms import MOST_TERMS, finite_values

_MEASURES = ("smd", "variance_ratio", "ks")
# The usual guide: a difference of a tenth of a standard deviation is negligible.
_NEGLIGIBLE = 0.1
_ROUNDING = 1e-13


class Balance(Listing):
    def pictures(self, context: Context) -> Sequence[Picture]:
        places = np.arange(self.rows)
        cells = {when: self.frame.columns[f"smd_{when}"].content for when in ("before", "after")}
        layers = [Layer("points", np.asarray(x), places, when) for when, x in cells.items()]
        guides = Layer("thresholds", [-_NEGLIGIBLE, _NEGLIGIBLE], [0, 0])
        names = [str(name) for name in self.cells(var("variable"))]
        return [Picture([*layers, guides], "standardised mean difference", rows=names)]


def balance_table(context: Context, fit: Any, target: Table, names: Any) -> Balance:
    if not isinstance(fit, Reweighting):
        raise wrong_kind("the first argument of `balance`", "a projection", fit)
    before = fit.base
    while isinstance(before, Reweighting):
        before = before.base
    rows = [
        (name, *(_measures(own, side.probs, theirs, target.probs) for side in (before, fit)))
        for name, own, theirs in _variables(context, before, target, names)
    ]
    columns: dict[str, Any] = {"variable": [row[0] for row in rows]}
    for place, measure in enumerate(_MEASURES):
        columns[f"{measure}_before"] = [row[1][place] for row in rows]
        columns[f"{measure}_after"] = [row[2][place] for row in rows]
    return Balance(Listing.from_values(columns).frame)


def _variables(
    context: Context, table: Table, target: Table, names: Any
) -> Iterator[tuple[str, Floats, Floats]]:
    """A column of text gives a variable for each label."""
    sides = table, target
    for pair in zip(*(side.columns_named(context, names, "names") for side in sides), strict=True):
        columns, name = list(zip(sides, pair, strict=True)), pair[0].value
        if not isinstance(table.content(pair[0]), Coded):
            yield name, finite_values(*columns[0]), finite_values(*columns[1])
            continue
        labels = dict.fromkeys(
            each for side, column in columns for each in side.grouping(column).labels
        )
        if len(labels) > MOST_TERMS:
            raise ProgramError(f"`{name}` has more than {MOST_TERMS} labels")
        for label in labels:
            own, theirs = (side.values(compare("eq", column, label)) for side, column in columns)  # type: ignore[arg-type]
            yield f"{name}={label}", own, theirs


def _variance(values: Floats, probs: Floats) -> np.float64:
    """With equal weights, the one that divides by n - 1."""
    return np.float64(probs @ (values - probs @ values) ** 2) / np.float64(1 - probs @ probs)


def _measures(own: Floats, probs: Floats, theirs: Floats, their_probs: Floats) -> list[float]:
    places = np.unique(np.append(own, theirs), return_inverse=True)[1]
    distance = np.abs(np.cumsum(np.bincount(places, np.append(probs, -their_probs)))).max()
    # About a value of the target's, a constant column has a variance of exactly 0.
    own, theirs = own - theirs[np.argmax(their_probs)], theirs - theirs[np.argmax(their_probs)]
    with np.errstate(all="ignore"):
        spread = _variance(theirs, their_probs)
        difference = (their_probs @ theirs - probs @ own) / np.sqrt(spread) if spread else np.nan
        difference = difference * (abs(difference) > _ROUNDING) + 0.0
        return [float(difference), float(spread / _variance(own, probs)), float(distance)]
