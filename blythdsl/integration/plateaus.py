"""Plateaus that come about by cancellation, as in x - max(x - 2000, 0), written as constants.

In floats such a stretch is rounding noise, so a test against its level has no settled answer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from blythdsl.analysis.algebra import Algebra
from blythdsl.formula import ZERO, Formula, apply, compare, substitute, transform, walk, where

_FORKS = ("min", "max", "abs", "lt", "le")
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
    return transform(formulas, replacing=rewritten) if rewritten else formulas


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
