"""The models as functionals. Each is imported when it is first fitted."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Functional
from blythdsl.tables import Table

if TYPE_CHECKING:
    from blythdsl_estimates.models.terms import Fitted


class Model:
    def __init__(self, fit: str, help: str) -> None:
        self._fit, self.__doc__ = fit, help

    def fitted(self, table: Table, bracket: Bracket) -> Fitted:
        found: Fitted = resolve_name(f"blythdsl_estimates.models.{self._fit}")(table, bracket)
        return found

    def __call__(self, context: Context, table: Table, bracket: Bracket) -> Any:
        table.note_spellings(context, bracket.formulas())
        return self.fitted(table, bracket).value


_LINEAR = """Weighted least squares: `t.linear[y, x1, name = x2]`.

A map from each term's name to its coefficient, with "intercept". A column of text gives a term for
each of its labels but the first, such as "race=white"."""
_LOGISTIC = (
    """Weighted logistic regression: `t.logistic[y == 1, x1, x2]`. Terms are as in `linear`."""
)
_COX = """Weighted Cox regression, with Efron's rule for ties: `t.cox[time, event, x1, x2]`.

A map of log hazard ratios. Terms are as in `linear`."""
_SURVIVAL = (
    """The weighted Kaplan-Meier curve at a time, or a list: `t.survival[time, event, 365]`."""
)

MODELS = (
    Functional("linear", Table, Model("regression:linear", _LINEAR), takes_names=True),
    Functional("logistic", Table, Model("regression:logistic", _LOGISTIC), takes_names=True),
    Functional("cox", Table, Model("survival:cox", _COX), takes_names=True),
    Functional("survival", Table, Model("survival:survival", _SURVIVAL)),
)
