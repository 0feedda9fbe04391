"""Exact algebra on formulas: sums of products of powers of atoms, with rational coefficients.

An atom is a variable or anything that cannot be multiplied out. The rewriting cancels x / x, so
it keeps a formula's value only where the formula has one.

This is the recogniser for facts that must be proved. `solving.coefficients` is the fast one for a
single variable: it multiplies nothing else out and cancels nothing, so its coefficients keep their
digits.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Set
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.proofs import Box
from blythdsl.errors import Unverified
from blythdsl.formula import ONE, Formula, add, apply, const, exp, log, multiply
from blythdsl.formula.nodes import power

Monomial: TypeAlias = tuple[tuple[int, Fraction | int], ...]
"""Pairs of an atom's number and its exponent, in order."""
Polynomial: TypeAlias = dict[Monomial, Fraction]
"""The coefficient of each monomial; none is 0."""

# Limits on effort: past them a fact is left unproved.
_MOST_PRODUCTS = 40_000
_HIGHEST_POWER = 12
# The exponential of a number past this leaves the floats.
_LARGEST_LOG = 700


class TooLarge(Unverified):
    """Multiplying out would take too long. A caller leaves its fact unproved."""

    def __init__(self) -> None:
        super().__init__("the formulas are too large to multiply out")


def product(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > _MOST_PRODUCTS:
        raise TooLarge
    return Algebra.total(
        ({_joined(m, n): c * d for n, d in right.items()} for m, c in left.items())
    )


def _joined(left: Monomial, right: Monomial) -> Monomial:
    if not (left and right):
        return left or right
    exponents = dict(left)
    for atom, exponent in right:
        exponents[atom] = exponents.get(atom, 0) + exponent
    return tuple(sorted(pair for pair in exponents.items() if pair[1]))


class Algebra:
    """One numbering of atoms. `box` tells which are nonnegative.

    With `over`, whatever is free of those variables stays as it was written.
    """

    def __init__(self, box: Box | None = None, over: Set[str] | None = None) -> None:
        self.atoms: list[Formula] = []
        self.box = box or {}
        self._over = over
        self._numbers: dict[Hashable, int] = {}
        self._expanded: dict[Formula, Polynomial] = {}
        self._sums: dict[int, Polynomial] = {}

    def expand(self, node: Formula) -> Polynomial:
        if node not in self._expanded:
            self._expanded[node] = self._expansion(node)
        return self._expanded[node]

    def formula(self, polynomial: Polynomial) -> Formula:
        return add(*(multiply(c, self.factor(monomial)) for monomial, c in polynomial.items()))

    def factor(self, monomial: Monomial) -> Formula:
        return multiply(*(power(self.atoms[atom], exponent) for atom, exponent in monomial))

    def simplified(self, node: Formula) -> Formula:
        """Multiplied out; or as it stands, if that would take too long."""
        try:
            return self.formula(self.expand(node))
        except TooLarge:
            return node

    def collect(self, node: Formula, names: Set[str]) -> dict[Monomial, Polynomial]:
        """The coefficient of each product of the atoms that involve these variables."""
        groups: dict[Monomial, Polynomial] = {}
        for monomial, c in self.expand(node).items():
            own = tuple(p for p in monomial if not self.atoms[p[0]].variables.isdisjoint(names))
            groups.setdefault(own, {})[tuple(p for p in monomial if p not in own)] = c
        return groups

    def terms(self, node: Formula, names: Set[str]) -> dict[Formula, Formula]:
        """As `collect`, in formulas."""
        return {self.factor(m): self.formula(c) for m, c in self.collect(node, names).items()}

    def powers(self, node: Formula, base: Formula) -> dict[Fraction, Formula] | None:
        """The coefficient of each power of `base`, if its variables occur in no other way."""
        (unit,) = self.expand(base)
        ((atom, step),) = unit
        found = {}
        for monomial, coefficient in self.collect(node, base.variables).items():
            if any(other != atom for other, _ in monomial):
                return None
            found[Fraction(monomial[0][1] if monomial else 0) / step] = self.formula(coefficient)
        return found

    def ratio(self, left: Formula, right: Formula = ONE) -> Fraction | None:
        """The number c with left = c * right, if clearing denominators shows one in time."""
        try:
            sides = [self.expand(left), self.expand(right)]
            for _ in range(_HIGHEST_POWER):
                clearing = self._denominator(*sides)
                if not clearing:
                    break
                sides = [self._opened(product(side, {clearing: Fraction(1)})) for side in sides]
        except TooLarge:
            return None
        return Algebra.proportion(*sides)

    def _denominator(self, *polynomials: Polynomial) -> Monomial:
        """The product of the sums that stand under a negative power."""
        lowest: dict[int, Fraction | int] = {}
        for atom, exponent in (pair for each in polynomials for m in each for pair in m):
            if atom in self._sums and exponent < lowest.get(atom, 0):
                lowest[atom] = exponent
        return tuple(sorted((atom, -exponent) for atom, exponent in lowest.items()))

    def _as_one_term(self, polynomial: Polynomial) -> Polynomial:
        """A sum such as 1 / p + 1 / (1 - p) as the single product that it is, if it is one."""
        clearing = self._denominator(polynomial)
        if not clearing or len(polynomial) > _HIGHEST_POWER:
            return polynomial
        above = self._opened(product(polynomial, {clearing: Fraction(1)}))
        below = tuple((atom, -exponent) for atom, exponent in clearing)
        return product(above, {below: Fraction(1)}) if len(above) == 1 else polynomial

    def is_zero(self, node: Formula) -> bool:
        return self.ratio(node) == 0

    def _atom(self, node: Formula, key: Hashable, exponent: Fraction | int = 1) -> Polynomial:
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            self.atoms.append(node)
        return {((self._numbers[key], exponent),): Fraction(1)}

    def _key(self, node: Formula) -> Hashable:
        return frozenset(self.expand(node).items())

    def _expansion(self, node: Formula) -> Polynomial:
        number = node.exact_number
        if number is not None:
            return {(): number} if number else {}
        frozen = self._over is not None and node.variables.isdisjoint(self._over)
        if frozen and node.op == "mul" and node.args[0].is_constant:
            return product(self.expand(node.args[0]), self.expand(multiply(*node.args[1:])))
        if frozen or not node.args:
            return self._atom(node, node)
        if node.op == "add":
            return Algebra.total(map(self.expand, node.args))
        if node.op == "mul":
            exponents: dict[Formula, Fraction] = {}
            self._gather(node, Fraction(1), exponents)
            parts = (self.expand(power(base, k)) for base, k in exponents.items())
            return self._opened(reduce(product, parts))
        special = self._special(node)
        if special is not None:
            return special
        keys = tuple(map(self._key, node.args))
        unordered = node.op in ("min", "max", "and", "or")
        return self._atom(node, (node.op, node.value, frozenset(keys) if unordered else keys))

    def _gather(self, node: Formula, outer: Fraction, exponents: dict[Formula, Fraction]) -> None:
        """Add up the whole powers of each factor, so that they cancel before they are opened."""
        own = self._over is None or not node.variables.isdisjoint(self._over)
        inner = node.args[1].exact_number if node.op == "pow" else None
        if own and node.op == "mul":
            for arg in node.args:
                self._gather(arg, outer, exponents)
        elif own and inner is not None and inner.denominator == 1:
            self._gather(node.args[0], outer * inner, exponents)
        else:
            exponents[node] = exponents.get(node, Fraction(0)) + outer

    def _special(self, node: Formula) -> Polynomial | None:
        argument = node.args[0]
        if node.op == "pow":
            exponent = node.args[1].exact_number
            return None if exponent is None else self._power(argument, exponent)
        if node.op in ("log", "log1p"):
            return self._log(argument + (node.op == "log1p"))
        if node.op in ("exp", "expm1"):
            return Algebra.total([self._exp(argument), self.expand(const(-(node.op == "expm1")))])
        return self._abs(argument) if node.op == "abs" else None

    def _is_nonnegative(self, node: Formula) -> bool:
        return enclose(node, self.box).ends[0] >= 0

    def _power(self, base: Formula, exponent: Fraction) -> Polynomial | None:
        whole = exponent.denominator == 1
        if whole and base.op == "var":
            return self._atom(base, base, exponent.numerator)
        inner = base.args[1].exact_number if base.op == "pow" else None
        # A fractional power has a nonnegative base.
        if inner and (whole or inner.denominator > 1 or self._is_nonnegative(base.args[0])):
            return self._power(base.args[0], inner * exponent)
        if base.op == "abs" and exponent % 2 == 0:
            return self._power(base.args[0], exponent)
        if base.op == "mul" and (whole or all(map(self._is_nonnegative, base.args))):
            return self.expand(multiply(*(power(arg, exponent) for arg in base.args)))
        expanded = self._as_one_term(self.expand(base)) if exponent < 0 else self.expand(base)
        if len(expanded) == 1:
            ((monomial, c),) = expanded.items()
            if whole or (c > 0 and all(self._is_nonnegative(self.atoms[a]) for a, _ in monomial)):
                raised: Monomial = tuple((atom, e * exponent) for atom, e in monomial)
                return self._opened(product(self.expand(power(c, exponent)), {raised: Fraction(1)}))
        if not expanded:
            return {} if exponent > 0 else None
        key = ("sum", self._key(base))
        result = self._atom(base, key, exponent)
        self._sums[self._numbers[key]] = expanded
        return self._opened(result)

    def _opened(self, polynomial: Polynomial) -> Polynomial:
        """Multiply out the sums that have come to stand under a whole positive power."""
        if not self._sums:
            return polynomial
        parts = []
        for monomial, c in polynomial.items():
            pairs = [
                (atom, e)
                for atom, e in monomial
                if atom in self._sums and e % 1 == 0 and 0 < e <= _HIGHEST_POWER
            ]
            part = {tuple(pair for pair in monomial if pair not in pairs): c}
            for atom, exponent in pairs:
                part = reduce(product, [self._sums[atom]] * int(exponent), part)
            parts.append(self._opened(part) if pairs else part)
        return Algebra.total(parts)

    def _exp(self, argument: Formula) -> Polynomial:
        result: Polynomial = {(): Fraction(1)}
        for monomial, c in self.expand(argument).items():
            inner = self.factor(monomial)
            if not monomial and abs(c) < _LARGEST_LOG:
                part = self.expand(exp(c))
            elif not monomial:
                # Left unfolded, since the number would underflow to 0 or overflow.
                part = self._atom(Formula("exp", (const(abs(c)),)), ("exp", abs(c)), c / abs(c))
            elif inner.op == "log":
                part = self.expand(power(inner.args[0], c))
            else:
                part = self._atom(exp(inner), ("exp", monomial), c)
            result = product(result, part)
        return self._opened(result)

    def _log(self, argument: Formula) -> Polynomial:
        """The logarithm of a positive formula."""
        if argument.is_constant:
            return self.expand(log(argument))
        if argument.op == "exp":
            return self.expand(argument.args[0])
        if argument.op == "mul":
            return Algebra.total(self._log(self._size(arg)) for arg in argument.args)
        if argument.op == "pow":
            base, exponent = argument.args
            return product(self.expand(exponent), self._log(self._size(base)))
        return self._atom(log(argument), ("log", self._key(argument)))

    def _size(self, node: Formula) -> Formula:
        plain = node.op in ("mul", "pow") or self._is_nonnegative(node)
        return node if plain else abs(node)

    def _abs(self, argument: Formula) -> Polynomial | None:
        if self._is_nonnegative(argument):
            return self.expand(argument)
        if argument.op == "mul":
            return self.expand(multiply(*(apply("abs", arg) for arg in argument.args)))
        either_sign = frozenset([self._key(argument), self._key(-argument)])
        return self._atom(abs(argument), ("abs", either_sign))

    @staticmethod
    def total(parts: Iterable[Polynomial]) -> Polynomial:
        """The sum, without the terms that cancel."""
        result: Polynomial = {}
        for part in parts:
            for monomial, c in part.items():
                result[monomial] = result[monomial] + c if monomial in result else c
        return {monomial: c for monomial, c in result.items() if c}

    @staticmethod
    def scaled(polynomial: Polynomial, factor: Fraction) -> Polynomial:
        """Each coefficient times a number."""
        return {monomial: c * factor for monomial, c in polynomial.items()} if factor else {}

    @staticmethod
    def proportion(left: Polynomial, right: Polynomial) -> Fraction | None:
        """The number c with left = c * right, term by term."""
        if not (left and right):
            return None if left else Fraction(0)
        first = next(iter(right))
        factor = left.get(first, Fraction(0)) / right[first]
        return factor if left == Algebra.scaled(right, factor) else None
