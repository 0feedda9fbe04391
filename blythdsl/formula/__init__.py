"""Closed-form expressions: building them, evaluating them on arrays, analysing them."""

from blythdsl.formula.arrays import as_numbers, evaluate_formula
from blythdsl.formula.build import (
    apply,
    compare,
    exp,
    lgamma,
    log,
    log1p,
    opaque,
    rebuilt,
    substitute,
    term,
    transform,
    var,
    where,
)
from blythdsl.formula.estimated import estimated_variable
from blythdsl.formula.labels import label_of
from blythdsl.formula.nodes import ONE, ZERO, Formula, Operand, add, const, multiply, walk
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.formula.program import Program, evaluate_with_ties
from blythdsl.formula.ranks import order_statistics
from blythdsl.formula.roundings import as_rounding
from blythdsl.formula.scalars import Scalar
from blythdsl.formula.scaling import Scaling, log_of
from blythdsl.formula.signs import is_nonnegative, is_whole, plain_powers

__all__ = [
    "ONE",
    "ZERO",
    "Formula",
    "Opaque",
    "Operand",
    "Program",
    "Scalar",
    "Scaling",
    "add",
    "apply",
    "as_numbers",
    "as_rounding",
    "compare",
    "const",
    "estimated_variable",
    "evaluate_formula",
    "evaluate_with_ties",
    "exp",
    "is_nonnegative",
    "is_whole",
    "label_of",
    "lgamma",
    "log",
    "log1p",
    "log_of",
    "multiply",
    "opaque",
    "order_statistics",
    "plain_powers",
    "rebuilt",
    "substitute",
    "term",
    "transform",
    "var",
    "walk",
    "where",
]
