"""Rewriting formulas in a vector's coordinates as formulas in sums over them.

The rewriting is exact algebra, so it proves the symmetry, however the sums were written.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from fractions import Fraction

from blythdsl.analysis import Algebra, Box, Polynomial, TooLarge
from blythdsl.formula import (
    ZERO,
    Formula,
    add,
    apply,
    compare,
    const,
    exp,
    multiply,
    rebuilt,
    substitute,
    transform,
    var,
    walk,
)

Vector = Sequence[Formula]
_FEW = 6
_TWO = const(2)


def names_of(coordinates: Vector) -> frozenset[str]:
    return frozenset(each.value for each in coordinates)


def _is_polynomial_step(node: Formula) -> bool:
    if node.op != "pow":
        return node.op in ("add", "mul", "var", "abs")
    exponent = node.args[1].exact_number
    return exponent is not None and exponent > 0 and exponent % 1 == 0


def _without_choice(node: Formula, names: Set[str]) -> Formula:
    """An `if` whose branches alone involve the names, as a sum that algebra can open."""
    if node.op != "if" or names.isdisjoint(node.variables) or names & node.args[0].variables:
        return node
    test, then, otherwise = node.args
    return apply("and", test) * then + apply("not", test) * otherwise


def _rewritten(
    formulas: Vector,
    names: Set[str],
    match: Callable[[Formula], Formula | None],
    hopeless: Callable[[Formula], bool] = lambda node: False,
) -> tuple[Formula, ...] | None:
    """Offer `match` each node that involves all the names, innermost first."""
    done: dict[Formula, Formula] = {}
    for node in walk(*formulas):
        new = _without_choice(rebuilt(node, tuple(done[arg] for arg in node.args)), names)
        if names <= new.variables:
            try:
                new = match(new) or new
            except TooLarge:
                return None
        if not names.isdisjoint(new.variables) and hopeless(new):
            return None
        done[node] = new
    return tuple(done[formula] for formula in formulas)


def by_sums(
    formulas: Vector,
    vector: Vector,
    radius: Formula,
    total: Formula | None = None,
    others: Set[str] = frozenset(),
) -> tuple[Formula, ...] | None:
    """With the sum of squares as `radius^2`, and the plain sum as `total` if that is given.

    Single coordinates may remain, but only in polynomials. Terms in `others` may cancel.
    """
    names = names_of(vector)
    algebra = Algebra(over=names | others)
    n = len(vector)
    sums = {(): (1, const(1)), (2,): (n, radius**2)}
    if total is not None:
        sums |= {(1,): (n, total), (1, 1): (n * (n - 1) // 2, (total**2 - radius**2) / 2)}

    def match(node: Formula) -> Formula | None:
        if _squared_in(node) == names:
            return radius**2
        return _symmetric(algebra, node, names, sums) if node.op == "add" else None

    def hopeless(node: Formula) -> bool:
        costly = n > _FEW and node.op in ("pow", "abs") and names <= node.variables
        return costly or not _is_polynomial_step(node)

    def plain(node: Formula) -> Formula:
        """sqrt(radius^2) is the radius."""
        nested = node.op == "pow" and node.args[0].op == "pow" and node.args[0].args[0] is radius
        return radius ** (node.args[0].args[1] * node.args[1]) if nested else node

    found = _rewritten(formulas, names, match, hopeless)
    return found and transform(found, plain)


def _squared_in(node: Formula) -> frozenset[str]:
    """The variables of a plain sum of their squares, which needs no algebra; else none."""
    plain = node.op == "add" and all(
        term.op == "pow" and term.args[0].op == "var" and term.args[1] is _TWO for term in node.args
    )
    return node.variables if plain else frozenset()


def _symmetric(
    algebra: Algebra,
    node: Formula,
    names: Set[str],
    sums: Mapping[tuple[int, ...], tuple[int, Formula]],
) -> Formula | None:
    patterns: dict[tuple[Fraction | int, ...], list[Polynomial]] = {}
    for monomial, coefficient in algebra.collect(node, names).items():
        if any(algebra.atoms[atom].op != "var" for atom, _ in monomial):
            return None
        patterns.setdefault(tuple(exponent for _, exponent in monomial), []).append(coefficient)
    parts = []
    for pattern, (count, value) in sums.items():
        found = patterns.pop(pattern, [])
        if found and (len(found) != count or any(each != found[0] for each in found)):
            return None
        parts.append(algebra.formula(found[0]) * value if found else ZERO)
    return None if patterns else add(*parts)


def centre_in(formulas: Vector, vector: Vector) -> tuple[Formula, ...]:
    """The point c of the first squared distance |vector - c|^2 in the formulas; else 0."""
    names = names_of(vector)
    sums = (node for node in walk(*formulas) if node.op == "add" and names <= node.variables)
    first = next(sums, ZERO)
    if _squared_in(first) == names:
        return (ZERO,) * len(vector)
    try:
        terms = Algebra(over=names).terms(first, names)
    except TooLarge:
        terms = {}
    lead = terms.get(vector[0] ** 2)
    shifts = [lead and x in terms and Algebra().ratio(terms[x], lead) for x in vector]
    return tuple(const(-shift / Fraction(2)) if shift else ZERO for shift in shifts)


def shifted(formulas: Vector, vector: Vector, centre: Vector) -> tuple[Formula, ...]:
    """The formulas with the vector measured from `centre`."""
    moves = {x: c + x for x, c in zip(vector, centre, strict=True) if c is not ZERO}
    return transform(formulas, replacing=moves) if moves else tuple(formulas)


def radial_form(
    formula: Formula, vector: Vector, centre: Vector, radius: Formula
) -> Formula | None:
    """The formula in `radius` = |vector - centre|, if it depends on the vector in no other way."""
    names = names_of(vector)
    start = shifted([formula], vector, centre)
    for attempt in (start, (merged_exponentials(start[0]),)):
        found = by_sums(attempt, vector, radius)
        if found and names.isdisjoint(found[0].variables):
            return found[0]
    return None


def merged_exponentials(formula: Formula) -> Formula:
    """A product of normal densities has its sum of squares in several exponentials."""
    if formula.op != "mul":
        return formula
    exponent = add(*(arg.args[0] for arg in formula.args if arg.op == "exp"))
    return apply("mul", apply("exp", exponent), *(a for a in formula.args if a.op != "exp"))


def by_statistic(
    formula: Formula, sample: Vector, statistic: Formula, name: str, box: Box | None = None
) -> Formula | None:
    """The formula in the variable `name` for a sum or an extreme of the sample, if it can be."""
    found = with_statistic(formula, sample, statistic, var(name), box)
    return found if found and names_of(sample).isdisjoint(found.variables) else None


def with_statistic(
    formula: Formula, sample: Vector, statistic: Formula, value: Formula, box: Box | None = None
) -> Formula | None:
    """With `value` for the statistic wherever it is found. `box` bounds the sample."""
    names = names_of(sample)
    algebra = Algebra(box, over=names)

    def match(node: Formula) -> Formula | None:
        if statistic.op in ("min", "max"):
            rest = [arg for arg in node.args if arg not in statistic.args]
            whole = node.op == statistic.op and len(node.args) - len(rest) == len(statistic.args)
            return apply(node.op, value, *rest) if whole else None
        if node.is_comparison and all(side.variables & names for side in node.args):
            gap = _multiple(algebra, node.args[0] - node.args[1], statistic, value)
            return gap and compare(node.op, gap, 0)
        if node.op == "mul":
            # A likelihood ratio, written as a quotient of exponentials.
            own = [arg for arg in node.args if arg.variables & names]
            logs = [_exponent(arg) for arg in own]
            total = all(logs) and _multiple(algebra, add(*filter(None, logs)), statistic, value)
            return multiply(exp(total), *(a for a in node.args if a not in own)) if total else None
        return _multiple(algebra, node, statistic, value) if node.op == "add" else None

    found = _rewritten([substitute(formula, {statistic: value})], names, match)
    return found[0] if found else None


def _exponent(node: Formula) -> Formula | None:
    if node.op == "pow" and node.args[0].op == "exp":
        return node.args[0].args[0] * node.args[1]
    return node.args[0] if node.op == "exp" else None


def _multiple(algebra: Algebra, node: Formula, sum_: Formula, value: Formula) -> Formula | None:
    wanted = dict(algebra.expand(sum_))
    offset = wanted.pop((), Fraction(0))
    found = algebra.collect(node, sum_.variables)
    rest = found.pop((), {})
    if not found or found.keys() != wanted.keys():
        return None
    first, *others = (Algebra.scaled(found[monomial], 1 / c) for monomial, c in wanted.items())
    if any(other != first for other in others):
        return None
    return algebra.formula(first) * (value - offset) + algebra.formula(rest)
