"""Variables that stand for estimated numbers, while an expression is being differentiated."""

from __future__ import annotations

from collections.abc import Iterable

from blythdsl.formula.build import var
from blythdsl.formula.nodes import Formula

# No name in a program has a line end in it.
_MARK = "\nestimate "


def estimated_variable(number: int) -> Formula:
    """Unlike other unknowns it may enter a table's brackets and a set's lines."""
    return var(f"{_MARK}{number}")


def without_estimates(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name in names if not name.startswith(_MARK))


def is_estimated(value: object) -> bool:
    """Whether it is a formula in such variables alone."""
    if not isinstance(value, Formula) or value.has_terms:
        return False
    return bool(value.variables) and not without_estimates(value.variables)
