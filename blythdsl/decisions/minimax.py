"""The problem of finding a least favourable prior and a minimax rule."""

from __future__ import annotations

from dataclasses import dataclass

from blythdsl.decisions.declarations import Rule
from blythdsl.decisions.problems import RiskProblem
from blythdsl.decisions.settings import Setting
from blythdsl.objects.numbers import Floats
from blythdsl.objects.points import Points
from blythdsl.sets.written import Set
from blythdsl.tables.table import Table


@dataclass(frozen=True, eq=False)
class PriorSet:
    """The distributions on a table's rows that lie in a set. `rows` are their parameter values."""

    set: Set
    table: Table
    rows: Points


@dataclass(frozen=True, eq=False)
class Strategies:
    """A prior by its atoms, and a rule; with no `rule`, the prior's Bayes rule is meant.

    For a set of priors, the atoms are the table's rows in their order.
    """

    atoms: Points
    masses: Floats
    rule: Rule | None = None


@dataclass(frozen=True, eq=False)
class LeastFavourable(RiskProblem[Strategies]):
    """A prior and a rule as near to a saddle point as can be found. The parameters are bounded.

    A backend claims no value. `minimax` computes the prior's Bayes risk and the rule's worst
    risk afresh, and answers only if they meet. If `setting` is a closed part of a problem, `whole`
    is that problem, on which the rule will be judged.
    """

    setting: Setting
    priors: PriorSet | None = None
    whole: Setting | None = None
