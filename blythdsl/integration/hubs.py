"""Integrals of many tied coordinates, where the ties run through a few of them.

Given its hyperparameters, the groups of a hierarchy are independent; and given the greatest of
several independent variables, so are the events that each other one is below it. Conjugate
coordinates need no quadrature at all.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.analysis.intervals import enclose
from blythdsl.formula import ONE, Formula, apply, compare, substitute, transform, walk
from blythdsl.integration.conjugacy import Kernel, reduced_kernel
from blythdsl.integration.integrand import Batch
from blythdsl.integration.nested import nested
from blythdsl.integration.plan import Plan, Planner
from blythdsl.integration.products import term_by_term
from blythdsl.integration.splitting import connected, pieces_of, summands
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import Stretch
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component

_TURNED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq"}


def without_conjugates(part: Component, factors: Sequence[Formula], plan: Planner) -> Plan | None:
    """A plan for what is left, if some coordinates integrate out in closed form."""
    kernel, gate = reduced_kernel(part, factors)
    if _stretches(kernel) == _stretches(part):
        return None
    box = Product(kernel.domains).inner_box()
    spreads = [abs(s) for s in kernel.spreads if not all(map(math.isfinite, enclose(s, box).ends))]
    rest = plan(kernel.component(part, gate), (*kernel.means, *spreads), ())
    return (
        _IfSpreadsConverge(rest, [f.variables != frozenset() for f in factors]) if spreads else rest
    )


def _stretches(measure: Component | Kernel) -> int:
    return sum(isinstance(domain, Stretch) for _, domain in measure.domains)


@dataclass(frozen=True)
class _IfSpreadsConverge(Plan):
    plan: Plan
    varies: list[bool]

    def run(self, batch: Batch, rtol: float) -> Integrals:
        found = self.plan.run(batch, rtol)
        own = found.factor(*range(len(self.varies)))
        # Which of the factors rests on a spread that diverges is not known.
        doubted = np.outer(self.varies, found.status[len(self.varies) :].any(axis=0))
        doubted &= own.status == Status.FINITE
        own.status[doubted] = Status.UNKNOWN
        own.reasons[doubted] = "its tails may be too heavy for a mean to exist"
        return own


def through_a_hub(
    part: Component, factors: Sequence[Formula], plan: Planner, deepest: int
) -> Plan | None:
    """Nested with the most tied coordinate outermost, if that saves a level and is not too deep."""
    names = frozenset(x.value for x, _ in part.domains)
    factors = tuple(_as_conjunctions(factor) for factor in factors)
    part = replace(part, density=_as_conjunctions(part.density))
    pieces = pieces_of(part.density, names)
    pieces += [p for f in factors for term in summands(f, names, 2) for p in pieces_of(term, names)]
    ties = {piece.variables & names for piece in pieces}
    ties |= {(x.variables | domain.variables) & names for x, domain in part.domains}
    hub = _hub(part, ties, names)
    if hub and 1 + _depth(part, ties, names - {hub}, deepest - 1) <= min(deepest, len(names) - 1):
        domains = sorted(part.domains, key=lambda pair: pair[0].value != hub)
        return nested(replace(part, domains=tuple(domains)), tuple(factors), (), plan)
    if len(names) <= deepest:
        return None
    terms = [
        [case for term in summands(f, names, 2) for case in _by_greatest(term, names)]
        for f in factors
    ]
    several = sum(term is not ONE for each in terms for term in each) > 1
    return term_by_term(part, terms, plan) if several else None


def _hub(part: Component, ties: Set[frozenset[str]], names: frozenset[str]) -> str | None:
    counts = Counter(name for tie in ties if len(own := tie & names) > 1 for name in own)
    free = [
        x.value
        for x, domain in part.domains
        if x.value in names and isinstance(domain, Stretch) and names.isdisjoint(domain.variables)
    ]
    return max(free, key=counts.__getitem__, default=None)


def _depth(part: Component, ties: Set[frozenset[str]], names: frozenset[str], most: int) -> int:
    """The levels of quadrature that these coordinates need; past `most`, just one more."""
    links = [(name, frozenset([name])) for name in names]
    links += [(min(own), own) for tie in ties if (own := tie & names)]
    deepest = 0
    for group in map(frozenset, connected(links)):
        hub = _hub(part, ties, group) if len(group) > 2 and most > 1 else None
        depth = 1 + _depth(part, ties, group - {hub}, most - 1) if hub else len(group)
        deepest = max(deepest, min(depth, most + 1))
    return deepest


def _as_conjunctions(formula: Formula) -> Formula:
    """With `s > max(p, q)` as `s > p and s > q`, and likewise for `==` and for `min`."""

    def step(node: Formula) -> Formula:
        if node.op not in _TURNED:
            return node
        for op, (one, extreme) in ((node.op, node.args), (_TURNED[node.op], node.args[::-1])):
            beyond = {"max": ("gt", "ge"), "min": ("lt", "le")}.get(extreme.op, ())
            if beyond and (op in beyond or (op == "eq" and one in extreme.args)):
                test = op if op in beyond else beyond[1]
                rivals = [arg for arg in extreme.args if arg is not one or op != "eq"]
                return apply("and", *(compare(test, one, arg) for arg in rivals))
        return node

    return transform(formula, step)


def _by_greatest(term: Formula, names: Set[str]) -> list[Formula]:
    """The term in each case of which argument is the extreme one. The first wins a tie."""
    for node in walk(term):
        if node.op in ("min", "max") and sum(bool(a.variables & names) for a in node.args) > 2:
            strict, loose = ("gt", "ge") if node.op == "max" else ("lt", "le")
            return [
                substitute(term, {node: best})
                * apply(
                    "and",
                    *(compare(strict, best, rival) for rival in node.args[:place]),
                    *(compare(loose, best, rival) for rival in node.args[place + 1 :]),
                )
                for place, best in enumerate(node.args)
            ]
    return [term]
