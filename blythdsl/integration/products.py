"""Integrals over independent coordinates, as sums of products of smaller integrals."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from blythdsl.formula import ONE, Formula, multiply
from blythdsl.integration.integrand import Batch
from blythdsl.integration.plan import Plan, Planner
from blythdsl.integration.splitting import (
    connected,
    first_to_hold,
    independent_parts,
    pieces_of,
    summands,
)
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import EPSILON

Block: TypeAlias = tuple[int, ...]
"""Some of a measure's independent parts, by their numbers."""
# A limit on effort, in terms times parts.
_MOST_PRODUCTS = 20_000


def separated(component: Component, factors: Sequence[Formula], plan: Planner) -> Plan | None:
    """A plan by products (Fubini's theorem), if every term of every factor falls apart."""
    names = frozenset(x.value for x, _ in component.domains)
    pieces = component.density.args if component.density.op == "mul" else ()
    if events := [piece for piece in pieces if first_to_hold(piece, names)]:
        # A weight must be one product, but a factor may be a sum of them.
        component = replace(component, density=multiply(*(p for p in pieces if p not in events)))
    parts = independent_parts(component)
    terms = [
        (j, case)
        for j, factor in enumerate(factors)
        for term in summands(factor, names, 2)
        for case in _cases(multiply(term, *events) if events else term, names)
    ]
    if len(parts) == 1 or len(terms) * len(parts) > _MOST_PRODUCTS:
        return None
    wanted: dict[tuple[Block, Formula | None], dict[Formula, int]] = {}
    products = []
    for j, term in terms:
        shares = _shares(parts, pieces_of(term, names), names)
        if len(shares) == 1:
            return None
        product = []
        for block, share in shares.items():
            # A rare event would underflow on a scale that it shared with its complement.
            place = (block, share if events else None)
            asked = wanted.setdefault(place, {})
            product.append((place, asked.setdefault(share, len(asked))))
        products.append((j, product))
    plans: dict[Hashable, Plan] = {
        place: plan(Component.product([[parts[i]] for i in place[0]])[0], tuple(asked), ())
        for place, asked in wanted.items()
    }
    return _Products(plans, products, len(factors))


def _cases(term: Formula, names: frozenset[str]) -> list[Formula]:
    """Terms that add up to it, if it holds a test that any one coordinate may pass."""
    pieces = term.args if term.op == "mul" else (term,)
    for piece in pieces:
        if cases := first_to_hold(piece, names):
            return [multiply(case, *(p for p in pieces if p is not piece)) for case in cases]
    return [term]


def term_by_term(component: Component, terms: Sequence[Sequence[Formula]], plan: Planner) -> Plan:
    """A plan of its own for each of each factor's terms."""
    places: dict[Formula, Block] = {
        term: (j,) for j, term in enumerate(dict.fromkeys(t for each in terms for t in each))
    }
    plans: dict[Hashable, Plan] = {
        place: plan(component, tuple(dict.fromkeys([ONE, term])), ())
        for term, place in places.items()
    }
    products = [(j, [(places[t], int(t is not ONE))]) for j, each in enumerate(terms) for t in each]
    return _Products(plans, products, len(terms))


def _shares(
    parts: Sequence[Component], pieces: Sequence[Formula], names: frozenset[str]
) -> dict[Block, Formula]:
    """The parts that a product ties together, each with its pieces. Constants join the first."""
    spans = [frozenset(x.value for x, _ in part.domains) for part in parts]
    links: list[tuple[int | Formula, frozenset[str]]] = [*enumerate(spans)]
    links += [(piece, piece.variables & names or spans[0]) for piece in pieces]
    return {
        tuple(sorted(i for i in group if isinstance(i, int))): multiply(
            *(piece for piece in group if isinstance(piece, Formula))
        )
        for group in connected(links)
    }


@dataclass(frozen=True)
class _Products(Plan):
    plans: dict[Hashable, Plan]
    products: Sequence[tuple[int, Sequence[tuple[Hashable, int]]]]
    factors: int

    def run(self, batch: Batch, rtol: float) -> Integrals:
        batch = replace(batch, cuts=None)
        found = {block: plan.run(batch, rtol) for block, plan in self.plans.items()}
        total = Integrals.zeros(self.factors, batch.count)
        for j, product in self.products:
            term = Integrals.zeros(self.factors, batch.count)
            _multiply([(found[block], row) for block, row in product], term, j)
            # Terms that are not finite may cancel in their sum, unless all go one way.
            mixed = (total.status[j] != 0) & (term.status[j] != 0)
            mixed &= (total.status[j] | term.status[j]) == Status.UNDEFINED
            total += term.settled()
            total.status[j, mixed] = Status.UNKNOWN
            total.reasons[j, mixed] = "its terms diverge in ways that may cancel"
        return total


def _multiply(parts: Sequence[tuple[Integrals, int]], into: Integrals, row: int) -> None:
    values, errors, sizes, status, reasons, measured = (
        np.array([getattr(found, name)[index] for found, index in parts])
        for name in ("values", "errors", "sizes", "status", "reasons", "measured")
    )
    finite = status == Status.FINITE
    norms = np.where(finite & (sizes + errors > 0), sizes + errors, 1.0)
    into.log_scale[:] = sum(found.log_scale for found, _ in parts) + np.log(norms).sum(axis=0)
    into.values[row] = (values / norms).prod(axis=0)
    into.sizes[row] = (sizes / norms).prod(axis=0)
    into.errors[row] = (errors / norms).sum(axis=0) + EPSILON * len(parts) * into.sizes[row]
    empty = (finite & (sizes + errors == 0)).any(axis=0)
    into.values[row, empty] = into.sizes[row, empty] = into.errors[row, empty] = 0
    both_signs = np.where(finite, abs(values) < sizes - 2 * errors, np.isnan(values)).any(axis=0)
    verdict = np.where(
        np.sign(values).prod(axis=0) > 0, Status.PLUS_INFINITY, Status.MINUS_INFINITY
    )
    verdict[both_signs] = Status.UNDEFINED
    verdict[(status == Status.UNKNOWN).any(axis=0)] = Status.UNKNOWN
    into.status[row] = np.where(finite.all(axis=0) | empty, Status.FINITE, verdict)
    into.reasons[row] = reasons[status.argmax(axis=0), np.arange(len(empty))]
    into.measured[row] = measured.any(axis=0)
