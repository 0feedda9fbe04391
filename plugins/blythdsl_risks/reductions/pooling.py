"""Pooling independent coordinates that a formula uses only through their sum.

Each coordinate has a column of coefficients, one for each linear form in the formula. If some
coordinates have the same column, the formula depends on them only through their sum: putting the
sum in one of them and 0 in the others changes nothing. Normal columns need only be proportional.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence, Set
from fractions import Fraction

from blythdsl.formula import ZERO, Formula, add, substitute, var, walk
from blythdsl.objects.families import Law
from blythdsl_risks.analysis.factors import Factor, is_normal, variance_of

_HALF = Fraction(1, 2)


def pooled(formula: Formula, factors: Sequence[Factor]) -> tuple[Formula, list[Factor]] | None:
    """The formula in sums, and the factors with those of the sums; None if there are none."""
    laws = {f.coordinates[0]: f.law for f in factors if f.law and f.law.family.sum_law}
    groups: dict[Hashable, dict[Formula, Fraction]] = {}
    for x, column in _columns(formula, laws.keys()).items():
        law = laws[x]
        weight = column[0][1] if is_normal(law) else Fraction(1)
        kind = (law.family, None if is_normal(law) else tuple(law.parameters.items()))
        groups.setdefault((kind, tuple((j, c / weight) for j, c in column)), {})[x] = weight
    replacements: dict[Formula, Formula] = {}
    sums = []
    for group in (group for group in groups.values() if len(group) > 1):
        first, *_, last = group
        weights = {x: weight / group[first] for x, weight in group.items()}
        plain = set(weights.values()) == {1}
        total = var(f"the {'' if plain else 'weighted '}sum from {first} to {last}")
        replacements |= dict.fromkeys(group, ZERO) | {first: total}
        sums.append(Factor.of(_law_of([laws[x] for x in group], [*weights.values()]), [total]))
    if not sums:
        return None
    kept = [factor for factor in factors if factor.coordinates[0] not in replacements]
    return substitute(formula, replacements), kept + sums


def _law_of(laws: Sequence[Law], weights: Sequence[Fraction]) -> Law:
    first = laws[0]
    if not is_normal(first):
        assert first.family.sum_law
        return first.family.sum_law(len(laws), **first.parameters)
    pairs = list(zip(weights, laws, strict=True))
    mean = add(*(w * law.parameters["mean"] for w, law in pairs))
    if len({law.parameters["sd"] for law in laws}) == 1:
        sd = first.parameters["sd"] * sum(w * w for w in weights) ** _HALF
    else:
        sd = add(*(w * w * variance_of(law) for w, law in pairs)) ** _HALF
    return first.family(mean=mean, sd=sd)


def _columns(
    formula: Formula, coordinates: Set[Formula]
) -> dict[Formula, list[tuple[int, Fraction]]]:
    """For each coordinate, its nonzero coefficients, with the numbers of their forms."""
    columns: dict[Formula, list[tuple[int, Fraction]]] = {}
    for number, form in enumerate(dict.fromkeys(_forms(formula))):
        coefficients: dict[Formula, Fraction] = {}
        for term, c in _terms(form, Fraction(1)):
            if term in coordinates:
                coefficients[term] = coefficients.get(term, 0) + c
        for x, c in coefficients.items():
            if c:
                columns.setdefault(x, []).append((number, c))
    return columns


def _multiple(node: Formula) -> Fraction | None:
    return node.args[0].exact_number if node.op == "mul" and len(node.args) == 2 else None


def _terms(node: Formula, factor: Fraction) -> Iterator[tuple[Formula, Fraction]]:
    if node.op == "add":
        for arg in node.args:
            yield from _terms(arg, factor)
    elif c := _multiple(node):
        yield from _terms(node.args[1], factor * c)
    else:
        yield node, factor


def _forms(formula: Formula) -> Iterator[Formula]:
    """The arguments of the operations that are not linear; a comparison's is a difference."""
    yield formula
    for node in walk(formula):
        if node.is_comparison and all(side.variables for side in node.args):
            yield node.args[0] - node.args[1]
        elif node.op != "add" and not _multiple(node):
            yield from node.args
