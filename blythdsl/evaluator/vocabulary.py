"""The constants and functions that belong to the language itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.evaluator.comparisons import chosen
from blythdsl.evaluator.lists import LONGEST_EXACT, label
from blythdsl.evaluator.operators import aligned, is_number, length_of, operate, truth
from blythdsl.evaluator.place import place_of, session_of
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.rounding import folds_to_round, passes_for_exact
from blythdsl.formula import Formula, add, const, order_statistics, var
from blythdsl.formula.scalars import plus
from blythdsl.objects.aggregates import extreme, packed, summed
from blythdsl.objects.approximations import central, is_wide, stand_in
from blythdsl.objects.context import Context
from blythdsl.objects.digits import cell_text
from blythdsl.objects.domains import INTERVALS, REAL, simplex
from blythdsl.objects.estimates import ROUNDING
from blythdsl.objects.functions import Function, flattened
from blythdsl.objects.numbers import (
    EPSILON,
    Estimate,
    as_flag,
    as_float,
    as_formula,
    as_items,
    as_scalar,
    as_text,
    as_whole,
    is_list,
    plain,
    wrong_kind,
)
from blythdsl.objects.sizes import check_length
from blythdsl.objects.values import NeedsNumbers

CONSTANTS: dict[str, Any] = {
    "inf": math.inf,
    "pi": Estimate(math.pi, EPSILON, ROUNDING),
    "undefined": math.nan,
    "true": True,
    "false": False,
    "Real": REAL,
    "Intervals": INTERVALS,
}

_HALF, _MOST_PLACES = Fraction(1, 2), 300

_ELEMENT_WISE = {
    "abs": "The absolute value",
    "sqrt": "The square root",
    "exp": "The exponential",
    "log": "The natural logarithm",
    "log1p": "log(1 + x), accurate for small x",
    "expm1": "exp(x) - 1, accurate for small x",
    "sign": "-1, 0 or 1",
    "floor": "The largest whole number at most x",
    "ceil": "The least whole number at least x",
    "sin": "The sine of x radians",
    "cos": "The cosine of x radians",
    "atan": "The arctangent, in radians",
    "tanh": "The hyperbolic tangent",
    "erf": "The error function",
    "lgamma": "The logarithm of the gamma function's absolute value",
    "missing": "Whether a cell is empty or a number is undefined",
}


class _ElementWise:
    def __init__(self, name: str, meaning: str) -> None:
        self._name = name
        self.__doc__ = f"{meaning}, element by element."

    def __call__(self, context: Context, /, x: Any) -> Any:
        if self._name == "sqrt":
            return operate(context, "^", x, Fraction(1, 2))
        return operate(context, self._name, x)


def _values(values: Any, name: str) -> Any:
    """A list, or the values of a map."""
    if isinstance(values, dict):
        return tuple(values.values())
    if not is_list(values):
        raise wrong_kind(f"the argument of `{name}`", "a list", values)
    return values


def _is_array(values: Any) -> bool:
    return not isinstance(values, tuple) and np.ndim(central(values)) == 1


def sum_(context: Context, /, values: Any) -> Any:
    """The sum of a list, or of the values of a map."""
    values = _values(values, "sum")
    if isinstance(values, tuple) and all(map(is_number, values)):
        if all(isinstance(value, int) for value in values):
            return sum(values)
        if not any(isinstance(value, float | Estimate) for value in values):
            return plain(reduce(plus, [as_scalar(value, "a term") for value in values]))
        values = packed(values)
    if _is_array(values):
        return summed(values)
    items = as_items(values, "a list")
    if all(isinstance(item, Formula) or is_number(item) for item in items):
        parts = [as_formula(item, "a term") for item in received(place_of(context), items)]
        session_of(context).roundings += passes_for_exact(items) or folds_to_round("+", parts)
        return add(*parts)
    return reduce(lambda left, right: operate(context, "+", left, right), items)


def _count(values: Any, name: str, least: int) -> int:
    count = length_of(_values(values, name))
    if count < least:
        raise ProgramError(f"`{name}` needs at least {least} value{'s' * (least > 1)}")
    return count


def mean(context: Context, /, values: Any) -> Any:
    """The mean of a list."""
    count = _count(values, "mean", 1)
    return operate(context, "/", sum_(context, values), count)


def _sum_of_squares(context: Context, values: Any) -> Any:
    return sum_(context, operate(context, "^", values, 2))


def stdev(context: Context, /, values: Any) -> Any:
    """The standard deviation of a list, dividing by n - 1."""
    count = _count(values, "stdev", 2)
    squares = _sum_of_squares(context, operate(context, "-", values, mean(context, values)))
    return operate(context, "^", operate(context, "/", squares, count - 1), Fraction(1, 2))


def norm(context: Context, /, values: Any) -> Any:
    """The Euclidean length of a list."""
    if is_number(values) or isinstance(values, Formula):
        return operate(context, "abs", values)
    return operate(context, "^", _sum_of_squares(context, values), Fraction(1, 2))


def dot(context: Context, /, a: Any, b: Any) -> Any:
    """The product of vectors and matrices. A vector is a list, and a matrix a list of rows."""
    left, right = (as_items(_values(each, "dot"), "a list") for each in (a, b))
    if left and is_list(left[0]):
        return tuple(dot(context, row, b) for row in left)
    if len(left) != len(right) or not left:
        raise ProgramError(
            f"`dot` needs lengths that match, but the first has {len(left)} in a row and the "
            f"second {len(right)} in a column"
        )
    if not is_list(right[0]):
        return sum_(context, operate(context, "*", a, b))
    return tuple(dot(context, a, tuple(column)) for column in aligned(right))


def simplex_(context: Context, /, k: Any) -> Any:
    """The domain of lists of `k` probabilities that total 1."""
    count = as_whole(k, "the number of probabilities", least=2)
    if count > limits.DIMENSION:
        raise ProgramError(f"a vector may have at most {limits.DIMENSION:,} coordinates")
    return simplex(count)


def length(context: Context, /, values: Any) -> int:
    """The number of items in a list or a map."""
    return _count(values, "length", 0)


def unique(context: Context, /, values: Any) -> Any:
    """The distinct items of a list, in the order in which they first appear."""
    values = _values(values, "unique")
    numbers = central(values)
    if _is_array(values) and numbers.dtype != object and not is_wide(values):
        return values[np.sort(np.unique(numbers, return_index=True)[1])]
    first: dict[Any, Any] = {}
    is_column = isinstance(values, np.ndarray) and values.ndim == 1
    for item in dict.fromkeys(values.tolist()) if is_column else as_items(values, "a list"):
        wide = isinstance(item, Estimate) and item.extended and not is_list(item)
        first.setdefault(item.decimal() if wide else label(item), item)
    return tuple(first.values())


def round_(context: Context, /, x: Any, digits: Any = 0) -> Any:
    """The nearest number with so many decimals, element by element. A half goes away from 0."""
    places = as_whole(digits, "`digits`")
    if abs(places) > _MOST_PLACES:
        raise ProgramError(f"`digits` must be from -{_MOST_PLACES} to {_MOST_PLACES}")
    unit = plain(Fraction(10) ** places)
    size = operate(context, "+", operate(context, "*", operate(context, "abs", x), unit), _HALF)
    whole = operate(context, "*", operate(context, "sign", x), operate(context, "floor", size))
    return operate(context, "/", whole, unit)


def sort(context: Context, /, values: Any, *, descending: Any = False) -> Any:
    """A list of numbers or of texts in rising order; a map, in the order of its values."""
    reverse, items = as_flag(descending, "descending"), _values(values, "sort")
    if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "biuf":
        keys = items
    else:
        items = as_items(items, "a list")
        if is_list(values) and any(isinstance(item, Formula) for item in items):
            if any(isinstance(item, str) for item in items):
                raise NeedsNumbers
            formulas = [as_formula(item, "each item of `sort`") for item in items]
            return order_statistics(formulas)[:: -1 if reverse else 1]
        is_text = all(isinstance(item, str) for item in items)
        keys = np.array([v if is_text else as_float(v, "each item of `sort`") for v in items])
    if (keys != keys).any():
        raise ProgramError("`undefined` has no order", hint="test for it first, with `missing`")
    ranks = np.unique(keys, return_inverse=True)[1]
    order = np.argsort(-ranks if reverse else ranks, kind="stable")
    if isinstance(values, dict):
        labels = list(values)
        return {labels[place]: items[place] for place in order}
    return items[order] if items is keys else tuple(items[place] for place in order)


def median(context: Context, /, values: Any) -> Any:
    """The middle item of a list in rising order, or the mean of the middle two."""
    count = _count(values, "median", 1)
    rising = sort(context, _values(values, "median"))
    return mean(context, tuple(as_items(rising[(count - 1) // 2 : count // 2 + 1], "a list")))


def text(context: Context, /, first: Any, *others: Any) -> Any:
    """Its arguments as one text: `text("area-", 7, ".csv")`. Lists give a list of texts."""
    parts = (first, *others)
    if any(map(is_list, parts)):
        return tuple(text(context, *items) for items in aligned(parts))
    return "".join(map(cell_text, parts))


def _connected(context: Context, op: str, name: str, values: Any) -> Any:
    values = _values(values, name)
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return bool(values.all() if op == "and" else values.any())
    items = [
        truth(item, f"each item of `{name}`") if is_number(item) else item
        for item in flattened(values)
    ]
    return reduce(lambda left, right: operate(context, op, left, right), items or [op == "and"])


def all_(context: Context, /, conditions: Any) -> Any:
    """Whether every item of a list is true."""
    return _connected(context, "and", "all", conditions)


def any_(context: Context, /, conditions: Any) -> Any:
    """Whether some item of a list is true."""
    return _connected(context, "or", "any", conditions)


def _extreme(context: Context, op: str, values: tuple[Any, ...]) -> Any:
    if len(values) == 1:
        _count(values[0], op, 1)
        only = _values(values[0], op)
        if _is_array(only):
            return extreme(op, only)
        values = as_items(only, "a list")
    if len(values) > 2 and all(isinstance(value, Formula) for value in values):
        return operate(context, op, *values)
    return reduce(lambda left, right: operate(context, op, left, right), values)


def min_(context: Context, /, first: Any, *others: Any) -> Any:
    """The least item of one list; of several arguments, the least, element by element."""
    return _extreme(context, "min", (first, *others))


def max_(context: Context, /, first: Any, *others: Any) -> Any:
    """The largest item of one list; of several arguments, the largest, element by element."""
    return _extreme(context, "max", (first, *others))


def linspace(context: Context, /, low: Any, high: Any, count: Any) -> Any:
    """`count` evenly spaced numbers from `low` to `high`, both included."""
    count = as_whole(count, "`count`", least=2)
    check_length(count)
    low, high = as_scalar(low, "`low`"), as_scalar(high, "`high`")
    if not math.isfinite(as_float(high, "`high`") - as_float(low, "`low`")):
        raise ProgramError("the ends of a grid must be finite")
    if count <= LONGEST_EXACT and isinstance(low + high, Fraction):
        # Over one denominator, since each operation on fractions takes a greatest common divisor.
        (a, b), (c, d) = low.as_integer_ratio(), (high - low).as_integer_ratio()
        start, stride, below = a * d * (count - 1), c * b, b * d * (count - 1)
        return tuple(plain(Fraction(start + stride * step, below)) for step in range(count))
    return np.linspace(float(low), float(high), count)


def normalize(context: Context, /, values: Any) -> Any:
    """A list or a map of non-negative numbers, scaled to sum to 1."""
    total = sum_(context, _values(values, "normalize"))
    if is_number(total):
        if not 0 < stand_in(total) < math.inf:
            raise ProgramError(f"cannot normalize values whose sum is {const(central(total))}")
        if stand_in(min_(context, values)) < 0:
            raise ProgramError("cannot normalize values of which some are negative")
    return operate(context, "/", values, total)


def cut(context: Context, /, x: Any, edges: Any, *, labels: Any = None) -> Any:
    """The band that `x` falls in. Bands are closed on the left, and the outer two are unbounded.

    `labels` has one more item than `edges`; the default reads "<30", "30-45", "45+".
    """
    edges = [as_scalar(edge, "an edge") for edge in as_items(edges, "`edges`")]
    if not edges or edges[0] != edges[0] or not all(a < b for a, b in pairwise(edges)):
        raise ProgramError("`edges` must be one or more numbers in rising order")
    if labels is None:
        names = [str(const(edge)) for edge in edges]
        labels = (f"<{names[0]}", *(f"{a}-{b}" for a, b in pairwise(names)), f"{names[-1]}+")
    labels = as_items(labels, "`labels`")
    if len(labels) != len(edges) + 1:
        raise ProgramError(
            f"these edges make {len(edges) + 1} bands, but there are {len(labels)} labels",
            hint="the bands below the first edge and from the last edge need labels too",
        )
    if isinstance(x, np.ndarray) and x.ndim == 1 and not np.isnan(x).any():
        places = np.searchsorted(np.array(edges, float), x, side="right")
        return tuple(labels[place] for place in places.tolist())
    band = labels[-1]
    for edge, below in zip(edges[::-1], labels[-2::-1], strict=True):
        band = chosen(context, operate(context, "<", x, edge), below, band)
    return band


def terms(context: Context, /, *variables: Any, degree: Any = 1) -> Any:
    """Every product of the variables up to `degree`: for a and b, [a, b, a^2, a * b, b^2]."""
    factors, degree = flattened(variables), as_whole(degree, "`degree`", least=1)
    if degree > limits.NESTING or math.comb(len(factors) + degree, degree) > limits.DIMENSION:
        raise ProgramError(
            f"`terms` gives at most {limits.DIMENSION:,} products, up to degree {limits.NESTING}"
        )

    def product(indices: tuple[int, ...]) -> Any:
        powers = [operate(context, "^", factors[i], indices.count(i)) for i in sorted(set(indices))]
        return reduce(lambda left, right: operate(context, "*", left, right), powers)

    return tuple(
        product(indices)
        for size in range(1, degree + 1)
        for indices in combinations_with_replacement(range(len(factors)), size)
    )


def col(context: Context, /, name: Any) -> Any:
    """Inside brackets, the column with a computed name; a list of names gives a list."""
    if is_list(name):
        return tuple(col(context, each) for each in as_items(name, "the names"))
    if isinstance(name, Formula):
        raise ProgramError("`col` takes a column's name as text", hint=f'write col("{name}")')
    return var(as_text(name, "a column's name"))


def _functions(*runs: Callable[..., Any], **options: Any) -> list[Function]:
    return [Function(run.__name__.rstrip("_"), run, **options) for run in runs]


_BY_ARITHMETIC: dict[str, Any] = {"symbolic": True, "carries_errors": True}
_REDUCTIONS = _functions(
    sum_, mean, median, stdev, norm, length, all_, any_, min_, max_, **_BY_ARITHMETIC
)
OVER_A_LIST = frozenset(function.name for function in _REDUCTIONS) | {"normalize"}

FUNCTIONS = (
    *(Function(n, _ElementWise(n, text), **_BY_ARITHMETIC) for n, text in _ELEMENT_WISE.items()),
    *_REDUCTIONS,
    *_functions(dot, normalize, round_, sort, **_BY_ARITHMETIC),
    *_functions(cut, symbolic=True),
    *_functions(terms, col, **_BY_ARITHMETIC),
    *_functions(unique, text, carries_errors=True),
    *_functions(linspace),
    Function("Simplex", simplex_),
)
