"""Evaluating a formula on NumPy arrays, with the language's rules for 0 * inf and for labels."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError
from blythdsl.formula import scalars
from blythdsl.formula.elementary import UNARY
from blythdsl.formula.labels import label_of
from blythdsl.formula.nodes import Formula, walk
from blythdsl.numerics.log_tails import LOG_TAILS

TAKE_LABELS = ("eq", "ne", "if", "missing")
CHAINED = ("add", "min", "max", "and", "or")
WHOLE_IN_A_FLOAT = 2**53


def evaluate_formula(
    formula: Formula, values: Mapping[str, Any], known: Mapping[Formula, Any] | None = None
) -> NDArray[Any]:
    """The formula's value, broadcast over its variables' arrays; 0-d if it has none.

    Conditions give booleans, and labels give arrays of objects or strings. `known` supplies the
    values of chosen nodes, such as terms. An undefined element is NaN.
    """
    known = known or {}
    nodes = list(walk(formula))
    uses = Counter(arg for node in nodes for arg in node_inputs(node))
    done: dict[Formula, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node is not formula and not uses[node]:
                continue
            inputs = node_inputs(node)
            if node in known:
                done[node] = known[node]
            elif node.op == "var":
                done[node] = values[node.value]
            else:
                done[node] = evaluate_node(node, [done[arg] for arg in inputs])
            # Columns can be long: keep no intermediate array past its last use.
            for arg in inputs:
                uses[arg] -= 1
                if not uses[arg]:
                    del done[arg]
    return np.asarray(done[formula])


def node_inputs(node: Formula) -> Sequence[Formula]:
    """A node's arguments, but a product takes each divisor itself: 49 / 49 must be 1."""
    if node.op != "mul":
        return node.args
    return [arg.args[0] if arg.is_reciprocal else arg for arg in node.args]


def evaluate_node(node: Formula, args: list[Any]) -> Any:
    """One operation on arrays. A product takes each divisor's value, not its reciprocal."""
    op = node.op
    if op == "const":
        return node.value if isinstance(node.value, str) else scalars.to_float(node.value)
    if op == "opaque":
        return node.value(*args)
    if op == "mul":
        return _product(node, args)
    if op not in TAKE_LABELS:
        args = list(map(_truth if op in ("and", "or", "not") else as_numbers, args))
    return reduce(OPERATIONS[op], args) if op in CHAINED else OPERATIONS[op](*args)


def _is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "OUT"


def as_numbers(values: Any) -> NDArray[np.float64]:
    """An array as floats. A label in it is the program's error."""
    array = np.asarray(values)
    if _is_text(array):
        text = next((cell for cell in array.flat if isinstance(cell, str)), None)
        if text is not None:
            raise ProgramError(f'the text "{text}" is not a number')
    return array.astype(float, copy=False)


def _truth(values: Any) -> Any:
    array = np.asarray(values)
    return array if array.dtype == bool else as_numbers(array) != 0


def _equal(left: Any, right: Any) -> Any:
    if not (_is_text(left) or _is_text(right)):
        return np.equal(left, right)
    canonical = np.frompyfunc(lambda cell: cell if cell is None else label_of(cell), 1, 1)
    return np.asarray(np.equal(canonical(left), canonical(right), dtype=object), bool)


def _differ(left: Any, right: Any) -> Any:
    return ~_equal(left, right)


def _missing(cells: Any) -> Any:
    cells = np.asarray(cells)
    return (cells != cells) | np.equal(cells, None) if cells.dtype == object else cells != cells  # type: ignore[call-overload]


def _choose(condition: Any, *branches: Any) -> Any:
    sides = (np.asarray(side, object) if _is_text(side) else side for side in branches)
    return np.where(_truth(condition), *sides)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **UNARY,
    **LOG_TAILS,
    "add": np.add,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": _equal,
    "ne": _differ,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "missing": _missing,
    "if": _choose,
}
"""What each operation does to arrays, here and in a compiled `Program`."""


def short_ratio(product: Formula) -> tuple[int, int] | None:
    """A product's coefficient as two whole numbers that floats hold.

    x / 1000 is then rounded once, and cannot reach a whole number that it falls short of.
    """
    if not isinstance(coefficient := product.args[0].value, Fraction):
        return None
    top, bottom = coefficient.as_integer_ratio()
    return (top, bottom) if max(abs(top), bottom) < WHOLE_IN_A_FLOAT else None


def _product(node: Formula, args: list[Any]) -> Any:
    factors = [(as_numbers(a), f.is_reciprocal) for f, a in zip(node.args, args, strict=True)]
    if (ratio := short_ratio(node)) and ratio[1] > 1:
        factors[:1] = [(as_numbers(ratio[0]), False), (as_numbers(ratio[1]), True)]
    above = [factor for factor, divides in factors if not divides]
    below = [factor for factor, divides in factors if divides]
    product = reduce(np.divide, below, reduce(np.multiply, above or [np.asarray(1.0)]))
    if not np.isnan(product).any():
        return product
    # 0 * inf is 0, and a false factor makes even an undefined product 0. 0 / 0 stays undefined.
    false = _any(
        ~np.asarray(arg)
        for factor, arg in zip(node.args, args, strict=True)
        if np.asarray(arg).dtype == bool and not factor.is_reciprocal
    )
    zero = _any(factor == 0 for factor in above)
    undefined = _any(np.isnan(f) for f, _ in factors) | _any(f == 0 for f in below)
    return np.where(false | (zero & ~undefined), 0.0, product)


def _any(masks: Iterable[Any]) -> Any:
    return reduce(operator.or_, masks, np.False_)
