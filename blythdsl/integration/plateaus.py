"""The plateaus of caps, floors and steps, written out so that a test of one has a settled answer.

A plateau that comes about by cancellation, as in x - max(x - 2000, 0), is rounding noise in floats:
it becomes a constant. A test of a cap or a staircase becomes a test of what is inside it, which
has one jump where the staircase has thousands.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from blythdsl.analysis.algebra import Algebra
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    apply,
    as_rounding,
    compare,
    substitute,
    transform,
    walk,
    where,
)
from blythdsl.formula.elementary import STAIRCASES
from blythdsl.formula.ties import INPUT_BLUR, is_tied

_FORKS = ("min", "max", "abs", "lt", "le")
_LEVELS = STAIRCASES | {"min", "max"}
# A limit on effort: each fork doubles the cases.
_MOST_FORKS = 7


def with_plateaus(formulas: Sequence[Formula], coordinates: frozenset[str]) -> Sequence[Formula]:
    """Equal formulas. Only what a jump or a kink depends on is rewritten."""
    tested = [arg for n in walk(*formulas) if n.is_step or n.op in _FORKS for arg in n.args]
    rewritten: dict[Formula, Formula] = {}
    for node in walk(*tested):
        if _may_cancel(node, coordinates):
            terms = [substitute(term, rewritten) for term in node.args]
            forks = _forks(terms, coordinates)
            if 0 < len(forks) <= _MOST_FORKS and (cases := _by_cases(node, terms, coordinates)):
                rewritten[node] = cases
    if not rewritten and not any(node.op in _LEVELS for node in walk(*tested)):
        return formulas
    return transform(formulas, partial(_from_inside, coordinates), rewritten)


def _from_inside(coordinates: frozenset[str], test: Formula) -> Formula | None:
    """A test of a multiple of a cap, a floor or a staircase, as tests of its arguments."""
    if test.op in ("eq", "ne") and _has_stairs(test):
        sides = [_from_inside(coordinates, compare(op, *test.args)) for op in ("le", "ge")]
        both = apply("and", *filter(None, sides)) if all(sides) else None
        return both and (both if test.op == "eq" else apply("not", both))
    if test.op not in ("lt", "le") or not (line := _peeled(test, coordinates)):
        return None
    slope, inner, level = line
    is_upper, bound = slope.value > 0, level / slope
    if inner.op in STAIRCASES or inner.op == "mul":
        return _of_stairs(inner, bound, is_upper, is_strict=test.op == "lt")

    def tested(value: Formula) -> Formula:
        return compare(test.op, value, bound) if is_upper else compare(test.op, bound, value)

    if inner.op == "pow" and _has_stairs(inner) and (degree := _degree(inner)):
        base = inner.args[0] if degree % 2 else abs(inner.args[0])
        bound = apply("sign", bound) * abs(bound) ** Fraction(1, degree)
        return _from_inside(coordinates, tested(base))
    if inner.op == "abs" and _has_stairs(inner):
        sides = [_from_inside(coordinates, tested(sign * inner.args[0])) for sign in (1, -1)]
        return apply("and" if is_upper else "or", *filter(None, sides)) if all(sides) else None
    moving, fixed = _parted(inner, coordinates)
    if inner.op not in _LEVELS or not moving:
        return None
    if not fixed:
        return tested(inner)
    plateau = tested(_snapped(apply(inner.op, *fixed), bound))
    rest = tested(apply(inner.op, *moving))
    either = "or" if (inner.op == "min") == is_upper else "and"
    return apply(either, plateau, _from_inside(coordinates, rest) or rest)


def _has_stairs(formula: Formula) -> bool:
    return any(node.op in STAIRCASES for node in walk(formula))


def _degree(power: Formula) -> int:
    """Its exponent if that is a positive whole number, and otherwise 0."""
    exponent = power.args[1].exact_number
    return int(exponent) if exponent and exponent > 0 and exponent.denominator == 1 else 0


def _peeled(test: Formula, coordinates: frozenset[str]) -> tuple[Formula, Formula, Formula] | None:
    """A number, a formula and a level, such that the test is of their product against the level.

    The formula is no sum, and no product but a bare `round`.
    """
    slope, level, inner = ONE, ZERO, test.args[0] - test.args[1]
    while inner.op in ("add", "mul"):
        moving, fixed = _parted(inner, coordinates)
        if inner.op == "add":
            level -= slope * apply("add", *fixed)
        elif all(each.exact_number for each in fixed):
            slope *= apply("mul", *fixed)
        else:
            return None
        if len(moving) != 1:
            rounding = as_rounding(whole := apply(inner.op, *moving))
            return (slope, whole, level) if rounding and rounding[0] is ONE else None
        inner = moving[0]
    return (slope, inner, level) if inner.variables & coordinates else None


def _of_stairs(stairs: Formula, bound: Formula, is_upper: bool, *, is_strict: bool) -> Formula:
    """That a staircase lies below an upper bound, or above a lower one."""
    bound = _snapped(bound, apply("floor", bound + Fraction(1, 2)))
    # The last whole number on the lower side of the cut.
    last = apply("ceil", bound) - 1 if is_upper == is_strict else apply("floor", bound)
    if rounding := as_rounding(stairs):
        inside, half = rounding[1], last + Fraction(1, 2)
        # The half itself goes away from 0.
        strict, weak = ("lt", "le") if is_upper else ("ge", "gt")
        return where(compare("gt", half, 0), *(compare(op, inside, half) for op in (strict, weak)))
    if stairs.op == "ceil":
        return compare("le" if is_upper else "gt", stairs.args[0], last)
    return compare("lt" if is_upper else "ge", stairs.args[0], last + 1)


def _snapped(number: Formula, onto: Formula) -> Formula:
    """Constants are compared as they are folded, so a float's tie must be seen first."""
    kinds = {type(each.value) if each.is_constant else None for each in (number, onto)}
    if None in kinds or float not in kinds:
        return number
    return onto if is_tied(number.value, onto.value, INPUT_BLUR * abs(onto.value)) else number


def _parted(node: Formula, coordinates: frozenset[str]) -> tuple[list[Formula], list[Formula]]:
    """Its arguments that hold a coordinate, and the others."""
    fixed = [arg for arg in node.args if arg.variables.isdisjoint(coordinates)]
    return [arg for arg in node.args if arg not in fixed], fixed


def _may_cancel(node: Formula, coordinates: frozenset[str]) -> bool:
    if node.op != "add" and not (node.op == "mul" and any(a.is_reciprocal for a in node.args)):
        return False
    return bool(_shared(node.args, coordinates))


def _shared(terms: Sequence[Formula], coordinates: frozenset[str]) -> set[str]:
    """The coordinates that occur in more than one of the terms."""
    counts = Counter(name for term in terms for name in term.variables & coordinates)
    return {name for name, count in counts.items() if count > 1}


def _forks(terms: Sequence[Formula], coordinates: frozenset[str]) -> list[Formula]:
    """Inner ones first. A contest between coordinates, as in a sample's range, is left whole."""

    def has_one_subject(fork: Formula) -> bool:
        return len({arg.variables & coordinates for arg in fork.args} - {frozenset()}) == 1

    return [node for node in walk(*terms) if node.op in _FORKS and has_one_subject(node)]


def _branches(fork: Formula) -> tuple[Formula, Formula | int, Formula | int]:
    """A condition, and the fork's values where it holds and where it fails."""
    first, *others = fork.args
    if fork.op == "abs":
        return compare("lt", first, 0), -first, first
    if fork.is_comparison:
        return fork, 1, 0
    rest = apply(fork.op, *others)
    return compare("lt" if fork.op == "min" else "gt", first, rest), first, rest


def _by_cases(
    node: Formula, terms: Sequence[Formula], coordinates: frozenset[str]
) -> Formula | None:
    """The node's operation on the terms; None if in no case they cancel."""
    shared = _shared(terms, coordinates)
    if not shared or (node.op == "mul" and ZERO in terms):
        return None
    if not (forks := _forks(terms, coordinates)):
        level = Algebra().simplified(apply(node.op, *terms))
        return None if shared <= level.variables else level
    condition, *values = _branches(forks[0])
    cases = [transform(terms, replacing={forks[0]: value}) for value in values]
    found = [_by_cases(node, case, coordinates) for case in cases]
    if not any(found):
        return None
    return where(condition, *(f or apply(node.op, *c) for f, c in zip(found, cases, strict=True)))
