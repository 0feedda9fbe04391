"""The formula node and its arithmetic, which folds constants and changes no value at any point.

Equal formulas are one object, so a formula is a graph without repeats.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from blythdsl import limits
from blythdsl.errors import ProgramError
from blythdsl.formula import scalars
from blythdsl.formula.elementary import STAIRCASES
from blythdsl.formula.printing import formula_text
from blythdsl.formula.scalars import Scalar

Operand: TypeAlias = "Formula | Fraction | float | str"
"""A formula, or a number or label that stands for a constant."""

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
"""The operations that compare. `a > b` is stored as `b < a`."""
CONDITIONS = COMPARISONS | {"and", "or", "not", "missing"}
"""The operations whose value is 1 or 0."""
STEPS = CONDITIONS | STAIRCASES | {"sign"}
"""The operations that are constant between their jumps."""


class Formula:
    """One node. Build it with the functions of `formula.build` or with `+ - * / **`.

    | `op`                        | `args`                | `value`                              |
    |-----------------------------|-----------------------|--------------------------------------|
    | const                       |                       | a Fraction, a float or a label       |
    | var                         |                       | the name                             |
    | add, mul, min, max, and, or | two or more           |                                      |
    | pow, lt, le, eq, ne         | two                   |                                      |
    | not, and the `ELEMENTARY`   | one                   |                                      |
    | those of `LOG_TAILS`        | a point, and shapes   |                                      |
    | if                          | condition, then, else |                                      |
    | opaque                      | its arguments         | a hashable function of arrays        |
    | term                        |                       | a hashable quantity of a set's `self`|

    A difference is a sum with a factor -1; a quotient is a product with a power -1. A constant
    comes first in a product and last in a sum. A condition is 1 or 0. `==` is identity.
    """

    __slots__ = ("__weakref__", "args", "has_terms", "is_constant", "op", "value", "variables")
    # Lets `numpy_scalar * formula` reach __rmul__.
    __array_ufunc__ = None

    op: str
    args: tuple[Formula, ...]
    value: Any
    variables: frozenset[str]
    has_terms: bool
    is_constant: bool

    def __new__(cls, op: str, args: tuple[Formula, ...] = (), value: Any = None) -> Formula:
        # Hashing a fraction is slow.
        kind = type(value)
        key = (op, kind, value.as_integer_ratio() if kind is Fraction else value, *map(id, args))
        node = known() if (known := _LIVE.get(key)) else None
        if node is None:
            node = object.__new__(cls)
            node.op, node.args, node.value, node.is_constant = op, args, value, op == "const"
            node.variables = frozenset([value]) if op == "var" else _variables_of(args)
            node.has_terms = op == "term" or any(map(_HAS_TERMS, args))
            _LIVE[key] = weakref.ref(node, partial(_forget, _LIVE, key))
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return formula_text(list(walk(self)))

    def __add__(self, other: Operand) -> Formula:
        return add(self, other)

    def __radd__(self, other: Operand) -> Formula:
        return add(other, self)

    def __neg__(self) -> Formula:
        return multiply(_MINUS_ONE, self)

    def __sub__(self, other: Operand) -> Formula:
        return add(self, multiply(_MINUS_ONE, other))

    def __rsub__(self, other: Operand) -> Formula:
        return add(other, -self)

    def __mul__(self, other: Operand) -> Formula:
        return multiply(self, other)

    def __rmul__(self, other: Operand) -> Formula:
        return multiply(other, self)

    def __truediv__(self, other: Operand) -> Formula:
        return multiply(self, power(other, _MINUS_ONE))

    def __rtruediv__(self, other: Operand) -> Formula:
        return multiply(other, power(self, _MINUS_ONE))

    def __pow__(self, other: Operand) -> Formula:
        return power(self, other)

    def __rpow__(self, other: Operand) -> Formula:
        return power(other, self)

    def __abs__(self) -> Formula:
        return (
            const(scalars.unary("abs", number_of(self)))
            if self.is_constant
            else Formula("abs", (self,))
        )

    @property
    def is_comparison(self) -> bool:
        """`a > b` is stored as `b < a`."""
        return self.op in COMPARISONS

    @property
    def is_condition(self) -> bool:
        """Whether its value is 1 or 0."""
        return self.op in CONDITIONS

    @property
    def is_step(self) -> bool:
        """Whether its own operation is constant between its jumps."""
        return self.op in STEPS

    @property
    def is_reciprocal(self) -> bool:
        """Whether the node is a power -1, which in a product is a divisor."""
        return self.op == "pow" and self.args[1].is_constant and self.args[1].value == -1

    def split_coefficient(self) -> tuple[Scalar, Formula]:
        """Write a formula as a number times the rest."""
        if self.op == "mul" and self.args[0].is_constant:
            rest = self.args[1] if len(self.args) == 2 else Formula("mul", self.args[1:])
            return self.args[0].value, rest
        return _UNIT, self

    def depends_on(self, x: Formula) -> bool:
        """Whether the variable x occurs in the node."""
        return x.value in self.variables

    @property
    def exact_number(self) -> Fraction | None:
        """A finite constant, exactly."""
        if self.is_constant and not isinstance(self.value, str) and abs(self.value) < math.inf:
            return Fraction(self.value)
        return None


_LIVE: dict[tuple[Any, ...], weakref.ref[Formula]] = {}
_VARIABLES, _HAS_TERMS = attrgetter("variables"), attrgetter("has_terms")


def _forget(live: dict[Any, Any], key: Any, dead: Any) -> None:
    if live.get(key) is dead:
        del live[key]


def _variables_of(args: tuple[Formula, ...]) -> frozenset[str]:
    # Sharing the widest argument's set keeps long vector formulas small.
    if 0 < len(args) <= 2:
        first, last = args[0].variables, args[-1].variables
        return first if last <= first else last if first <= last else first | last
    widest: frozenset[str] = max(map(_VARIABLES, args), key=len, default=frozenset())
    others = [each for each in map(_VARIABLES, args) if not (each is widest or each <= widest)]
    return widest.union(*others) if others else widest


def walk(*roots: Formula) -> Iterator[Formula]:
    """Each distinct node once, arguments before the nodes that use them."""
    seen: set[Formula] = set()
    users: list[tuple[Formula, Iterator[Formula]]] = []
    left = iter(roots)
    while True:
        for node in left:
            if node not in seen:
                seen.add(node)
                if node.args:
                    users.append((node, left))
                    left = iter(node.args)
                    break
                yield node
        else:
            if not users:
                return
            node, left = users.pop()
            yield node


_SMALL_INTEGERS = {n: Formula("const", (), Fraction(n)) for n in range(-2, 5)}
_UNIT = Fraction(1)


def const(value: Fraction | float | str) -> Formula:
    """A number or a label. Whole numbers and fractions stay exact."""
    # Making and hashing a fraction is slow, and each coordinate of a vector needs these few.
    whole = value.numerator if type(value) is Fraction and value.denominator == 1 else value
    if type(whole) is int and whole in _SMALL_INTEGERS:
        return _SMALL_INTEGERS[whole]
    if isinstance(value, int | np.integer | np.bool_):
        value = Fraction(int(value))
    elif isinstance(value, float | np.floating):
        value = math.nan if math.isnan(value) else float(value) + 0.0
    return Formula("const", (), str(value) if isinstance(value, str) else value)


ZERO = const(0)
"""The exact 0. Test for it with `is`."""
ONE = const(1)
"""The exact 1. Test for it with `is`."""
_MINUS_ONE = const(-1)


def lift(value: Operand) -> Formula:
    """A formula as it is, and anything else as a constant."""
    return value if isinstance(value, Formula) else const(value)


def number_of(node: Formula) -> Scalar:
    if isinstance(node.value, str):
        raise ProgramError(f'the text "{node.value}" is not a number')
    number: Scalar = node.value
    return number


def flattened(op: str, operands: tuple[Operand, ...]) -> list[Formula]:
    parts: list[Formula] = []
    for operand in operands:
        node = operand if type(operand) is Formula else lift(operand)
        parts += node.args if node.op == op else (node,)
    if len(parts) > limits.FORMULA_WIDTH:
        raise ProgramError(f"this expression has more than {limits.FORMULA_WIDTH:,} terms")
    return parts


def joined(op: str, parts: list[Formula], empty: Formula) -> Formula:
    if len(parts) > 1:
        return Formula(op, tuple(parts))
    return parts[0] if parts else empty


def add(*operands: Operand) -> Formula:
    """A sum with like terms collected, so that (p + x) - p is x."""
    offset = ZERO
    terms: dict[Formula, Formula] = {}
    coefficients: dict[Formula, Scalar] = {}
    for part in flattened("add", operands):
        if part.is_constant:
            offset = _folded(scalars.plus, offset, part, ZERO)
            continue
        coefficient, rest = part.split_coefficient()
        if rest in terms:
            earlier = coefficients.get(rest, terms[rest].split_coefficient()[0])
            coefficients[rest] = scalars.plus(earlier, coefficient)
        else:
            terms[rest] = part
    for rest, coefficient in coefficients.items():
        terms[rest] = multiply(coefficient, rest)
    parts = [part for part in terms.values() if part is not ZERO]
    if coefficients and any(part.op == "add" for part in parts):
        return add(*parts, offset)
    return joined("add", parts if offset is ZERO or not offset.value else [*parts, offset], ZERO)


def multiply(*operands: Operand) -> Formula:
    """A product with its constants joined. A factor 0 makes it 0, even beside an infinity."""
    factor, parts = ONE, []
    for part in flattened("mul", operands):
        if part is ZERO:
            return ZERO
        if part.is_constant:
            factor = _folded(scalars.times, factor, part, ONE)
        else:
            parts.append(part)
    if factor is ONE:
        return joined("mul", parts, ONE)
    # Exact constants are told by identity, since comparing fractions is slow.
    rounded = factor.value if type(factor.value) is float else None
    if len(parts) == 1 and parts[0].op == "add" and (factor is _MINUS_ONE or rounded == -1):
        return add(*(-part for part in parts[0].args))
    if factor is ZERO or rounded == 0:
        return ZERO
    return joined("mul", parts if rounded == 1 else [factor, *parts], ONE)


def _folded(
    combine: Callable[[Scalar, Scalar], Scalar], total: Formula, more: Formula, neutral: Formula
) -> Formula:
    number = number_of(more)
    if total is neutral or more is neutral:
        return total if more is neutral else more
    return const(combine(total.value, number))


def power(base: Operand, exponent: Operand) -> Formula:
    """`base ** exponent`, where either may be a plain number."""
    base, exponent = lift(base), lift(exponent)
    numbers = [number_of(side) for side in (base, exponent) if side.is_constant]
    if len(numbers) == 2:
        return const(scalars.raised(*numbers))
    if exponent.is_constant and exponent.value in (0, 1):
        return base if exponent.value == 1 else ONE
    return Formula("pow", (base, exponent))
