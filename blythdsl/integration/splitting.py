"""Taking sums, products and measures apart, as far as their variables are independent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import TypeVar

from blythdsl.analysis.algebra import Algebra
from blythdsl.formula import ONE, Formula, add, apply, compare, multiply, walk
from blythdsl.objects.measures import Component

T = TypeVar("T")


def connected(items: Iterable[tuple[T, Set[str]]]) -> list[list[T]]:
    """The items in groups that share no name. Those with no names make one group."""
    groups: list[tuple[set[str], list[T]]] = []
    owners: dict[str, int] = {}
    for item, names in items:
        names = names or frozenset([""])
        home, *merged = sorted({owners[name] for name in names if name in owners}) or [len(groups)]
        if home == len(groups):
            groups.append((set(), []))
        joining = set(names)
        for index in merged:
            joining |= groups[index][0]
            groups[home][1].extend(groups[index][1])
            groups[index] = set(), []
        groups[home][0].update(joining)
        groups[home][1].append(item)
        owners.update(dict.fromkeys(joining, home))
    return [members for _, members in groups if members]


def summands(node: Formula, names: Set[str], fewest: int = 0) -> Iterator[Formula]:
    """The terms of a sum, with factors that are free of `names` taken into inner sums.

    A term in fewer of the names than `fewest` stays whole, so that c (x - 1000) keeps its digits.
    So does one with a logarithm outside: (n - x - y) log p is 0 at p = 0, and its parts infinite.
    """
    own = [arg for arg in node.args if not arg.variables.isdisjoint(names)]
    if fewest and len(node.variables & names) < fewest:
        yield node
    elif node.op == "add":
        for arg in node.args:
            yield from summands(arg, names, fewest)
    elif node.op == "mul" and len(own) == 1 and own[0].op == "add":
        outside = multiply(*(arg for arg in node.args if arg is not own[0]))
        whole = fewest and any(each.op in ("log", "log1p") for each in walk(outside))
        yield from [node] if whole else (outside * t for t in summands(own[0], names, fewest))
    else:
        yield node


def pieces_of(weight: Formula, names: Set[str]) -> list[Formula]:
    """The weight as factors that each have as few of the names as its form allows."""
    if weight.op in ("mul", "and"):
        return [piece for factor in weight.args for piece in pieces_of(factor, names)]
    if each := _for_each(weight, names, holds_for_all=True):
        return [piece for test in each for piece in pieces_of(test, names)]
    if weight.op == "exp":
        return [Formula("exp", (term,)) for term in summands(weight.args[0], names, 2)]
    if weight.op == "pow" and len(weight.variables & names) > 1:
        base, power = weight.args
        if base.op == "mul" and power.value in (-1, 2, -2):
            return [piece for factor in base.args for piece in pieces_of(factor**power, names)]
    return [weight]


def _for_each(test: Formula, names: Set[str], *, holds_for_all: bool) -> list[Formula]:
    """A test of the greatest or the least of several coordinates, as a test of each. It must be
    one that holds if all of those do, as max(x, y) < 1; or else one that holds if any does."""
    if test.op not in ("lt", "le") or len(test.variables & names) < 2:
        return []
    low, high = test.args
    if low.op == ("max" if holds_for_all else "min") and high.variables.isdisjoint(names):
        return [compare(test.op, arg, high) for arg in low.args]
    if high.op == ("min" if holds_for_all else "max") and low.variables.isdisjoint(names):
        return [compare(test.op, low, arg) for arg in high.args]
    return []


def first_to_hold(test: Formula, names: Set[str]) -> list[Formula]:
    """For a test such as max(x, y) > 1, products that add up to it: one for each argument that
    may be the first to pass. None is negative, so a rare event keeps its digits."""
    tests = _for_each(test, names, holds_for_all=False)
    fails = [apply("not", each) for each in tests]
    return [multiply(*fails[:place], each) for place, each in enumerate(tests)]


def product_of_pieces(pieces: Sequence[Formula]) -> Formula:
    """Exponentials are joined but not folded, since a constant one might underflow."""
    exponents = [piece.args[0] for piece in pieces if piece.op == "exp"]
    others = [piece for piece in pieces if piece.op != "exp"]
    return multiply(*others, *([Formula("exp", (add(*exponents),))] if exponents else []))


def _without_cross_terms(pieces: Sequence[Formula], names: Set[str]) -> list[Formula] | None:
    """With the exponents multiplied out, if that frees them, as it does (x + y)^2 + (x - y)^2."""
    tied = dict.fromkeys(p for p in pieces if p.op == "exp" and len(p.variables & names) > 1)
    if not tied:
        return None
    exponent = add(*(piece.args[0] for piece in pieces if piece in tied))
    freed = pieces_of(Formula("exp", (Algebra(over=names).simplified(exponent),)), names)
    if any(len(piece.variables & names) > 1 for piece in freed):
        return None
    return [piece for piece in pieces if piece not in tied] + freed


def independent_parts(component: Component) -> list[Component]:
    """Components of as few coordinates as can be, whose product it is. Constants join the first."""
    names = frozenset(x.value for x, _ in component.domains)
    pieces = pieces_of(component.density, names)
    pieces = _without_cross_terms(pieces, names) or pieces
    links = [(x.value, (x.variables | d.variables) & names) for x, d in component.domains]
    links += [(min(own), own) for piece in pieces if (own := piece.variables & names)]
    blocks = [frozenset(group) for group in connected(links)]
    if len(blocks) < 2:
        return [component]
    place = {name: j for j, block in enumerate(blocks) for name in block}
    weights: list[list[Formula]] = [[ONE] for _ in blocks]
    for piece in pieces:
        weights[min((place[name] for name in piece.variables & names), default=0)].append(piece)
    return [
        Component(
            tuple(pair for pair in component.domains if pair[0].value in block),
            product_of_pieces(weight),
            tuple(mark for mark in component.landmarks if mark.coordinate.variables & block),
        )
        for block, weight in zip(blocks, weights, strict=True)
    ]
