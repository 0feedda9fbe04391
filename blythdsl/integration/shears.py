"""Changes of coordinates after which most of them integrate out in closed form."""

from __future__ import annotations

from collections.abc import Sequence

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    compare,
    log,
    multiply,
    transform,
    var,
    walk,
)
from blythdsl.integration.hubs import without_conjugates
from blythdsl.integration.plan import Plan, Planner
from blythdsl.objects.domains import REAL, Domain, Finite, interval, simplex
from blythdsl.objects.measures import Component


def sheared(part: Component, factors: Sequence[Formula], plan: Planner) -> Plan | None:
    """For a density that is normal but for one linear combination, which becomes a coordinate.

    A shear keeps volumes.
    """
    if any(domain != REAL for _, domain in part.domains):
        return None
    at, algebra = frozenset(x for x, _ in part.domains), Algebra()
    names = frozenset(x.value for x in at)

    def slopes(node: Formula) -> dict[Formula, Formula]:
        """Those of a linear form, and otherwise none."""
        try:
            found = {x: c for x, c in algebra.terms(node, names).items() if not x.is_constant}
        except TooLarge:
            return {}
        return found if found.keys() <= at and all(c.is_constant for c in found.values()) else {}

    def cancelled(node: Formula) -> Formula | None:
        if node.is_comparison and slopes(gap := node.args[0] - node.args[1]):
            return compare(node.op, algebra.simplified(gap), ZERO)
        return algebra.simplified(node) if node.op == "add" and slopes(node) else None

    inner = (
        node.args[0] - node.args[1] if node.is_comparison else argument
        for node in walk(part.density)
        if node.op not in ("add", "mul") and not (node.op == "pow" and node.args[1].value == 2)
        for argument in node.args
    )
    if not (form := next((own for each in inner if len(own := slopes(each)) > 1), None)):
        return None
    x = max(form, key=lambda each: abs(form[each].value))
    moved = add(x, *(-c / form[x] * other for other, c in form.items() if other is not x))
    density, *means = transform([part.density, *factors], cancelled, {x: moved})
    return without_conjugates(Component(part.domains, density), means, plan)


def by_shares(part: Component, factors: Sequence[Formula], plan: Planner, most: int) -> Plan | None:
    """With each simplex as shares of a broken stick, which a Dirichlet law makes independent.

    There is a plan if the factors then have at `most` so many coordinates.
    """
    domains, density = dict(part.domains), part.density
    for x, domain in part.domains:
        at = [y for y in domains if y is x or y.value in domain.variables]
        if not (isinstance(domain, Finite) and len(at) > 1):
            continue
        if [domains[y] for y in at] != simplex(len(at)).axes(at):
            continue
        density, *factors = transform([density, *factors], replacing={domain.points[0]: x})
        used = [y for y in at if any(y.value in factor.variables for factor in factors)]
        unused = [y for y in at if y not in used]
        # Broken off first, k pieces need k shares; broken off last, their ratios need one less.
        sticks = [_Stick(order, used) for order in (used + unused, unused + used)]
        stick = min(sticks, key=lambda s: len(set(walk(*s.written(factors))) & s.shares.keys()))
        domains = {y: own for y, own in domains.items() if y not in at} | stick.shares
        density = transform(density, replacing=stick.pieces) * stick.volume
        factors = stick.written(factors)
    gone = {x.value for x, _ in part.domains if x not in domains}
    if not gone or any(gone & domain.variables for domain in domains.values()):
        return None
    if len(set(walk(*factors)) & domains.keys()) > most:
        return None
    marks = tuple(
        mark
        for mark in part.landmarks
        if not any(gone & f.variables for f in (mark.coordinate, mark.location, mark.scale))
    )
    return without_conjugates(Component(tuple(domains.items()), density, marks), factors, plan)


class _Stick:
    """Pieces in the order in which they are broken off, as formulas in the shares."""

    def __init__(self, order: Sequence[Formula], used: Sequence[Formula]) -> None:
        self.shares: dict[Formula, Domain] = {}
        self.pieces: dict[Formula, Formula] = {}
        self.volume = ONE
        left: list[Formula] = []
        for x in order:
            taken = kept = ONE
            if x is not order[-1]:
                share = var(f"the share at {x}")
                self.shares[share], self.volume = interval(0, 1), multiply(self.volume, *left)
                # What an unused piece leaves is a plain factor of the others, which can cancel.
                taken, kept = (share, 1 - share) if x in used else (1 - share, share)
            self.pieces[x] = multiply(*left, taken)
            self.pieces[log(x)] = add(*map(log, [*left, taken]))
            left.append(kept)

    def written(self, formulas: Sequence[Formula]) -> tuple[Formula, ...]:
        def cancelled(node: Formula) -> Formula | None:
            simple = Algebra().simplified(node) if node.op in ("add", "mul") else node
            return simple if simple.variables < node.variables else None

        return transform(formulas, cancelled, self.pieces)
