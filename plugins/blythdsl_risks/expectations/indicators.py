"""Replacing observations by indicators, where a formula only asks whether each meets a condition.

The indicators can then be pooled: the number of readings above a limit is binomial.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    Opaque,
    add,
    apply,
    compare,
    lgamma,
    opaque,
    rebuilt,
    substitute,
    transform,
    var,
    walk,
)
from blythdsl.integration import Integral
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, integers
from blythdsl.objects.families import Family, Law, Parameter
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.factors import Factor

# Fewer observations than this are integrated as they stand.
_FEWEST = 4
_ANY = var("#x")


def _support(n: Formula, p: Formula, q: Formula) -> Domain:
    return integers(0, n)


def _log_density(k: Formula, n: Formula, p: Formula, q: Formula) -> Formula:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * p + (n - k) * q


def _sum_law(count: int, n: Formula, p: Formula, q: Formula) -> Law:
    return _COUNT(n=count * n, p=p, q=q)


# A binomial by the logarithms of both chances, which keep the digits and the range of a small one.
_COUNT = Family("Count", tuple(map(Parameter, "npq")), _support, _log_density, sum_law=_sum_law)


@dataclass(frozen=True, eq=False)
class _LogChance(Opaque):
    """The log of the chance that a condition has a truth value, at the named parameters."""

    integral: Integral
    names: tuple[str, ...]
    name = "log_chance"

    def with_error(self, *args: Any) -> tuple[Floats, Floats]:
        truth, *arrays = np.broadcast_arrays(*args)
        at = {name: array.ravel() for name, array in zip(self.names, arrays, strict=True)}
        found = self.integral.run(at | {"#truth": truth.ravel()}, 1e-12).estimate().log()
        return found.value.reshape(truth.shape), found.error.reshape(truth.shape)


def _indicator_law(context: Context | None, law: Measure, event: Formula) -> Law:
    parts = law.components_over([_ANY])
    names = sorted(event.variables.union(*(part.variables for part in parts)) - _ANY.variables)
    chance = _LogChance(
        Integral(
            [part.times(compare("eq", event, var("#truth"))) for part in parts], context=context
        ),
        tuple(names),
    )
    p, q = (opaque(chance, truth, *map(var, names)) for truth in (ONE, ZERO))
    return _COUNT(n=1, p=p, q=q)


def counted(
    context: Context | None, formula: Formula, factors: Sequence[Factor]
) -> tuple[Formula, list[Factor]] | None:
    """The formula in indicators, and the factors with theirs; None if it has no use for any."""
    laws = {
        f.coordinates[0].value: law
        for f in factors
        if len(f.coordinates) == 1 and (law := f.law or f.measure)
    }
    names = frozenset(x.value for factor in factors for x in factor.coordinates)
    formula = _one_by_one(formula, names)
    events = lone_conditions(formula, names)
    single = {name: found[0] for name, found in events.items() if len(found) == 1 and name in laws}
    left = substitute(formula, {event: var(f"#{name}") for name, event in single.items()}).variables
    kinds: dict[Hashable, list[str]] = {}
    for name in (name for name in single if name not in left):
        event = substitute(single[name], {var(name): _ANY})
        kinds.setdefault((event, laws[name]), []).append(name)
    indicators, new = {}, {}
    for group in (group for group in kinds.values() if len(group) >= _FEWEST):
        law = _indicator_law(
            context, laws[group[0]], substitute(single[group[0]], {var(group[0]): _ANY})
        )
        for name in group:
            indicators[single[name]] = var(f"({single[name]})")
            new[name] = Factor.of(law, [indicators[single[name]]])
    if not new:
        return None
    return _in_sums(formula, indicators), [new.get(f.coordinates[0].value, f) for f in factors]


def lone_conditions(formula: Formula, names: frozenset[str]) -> dict[str, list[Formula]]:
    """For each name, the largest conditions that involve it and no other of the names."""
    found: dict[str, list[Formula]] = {}
    stack, seen = [formula], {formula}
    while stack:
        node = stack.pop()
        own = node.variables & names
        if node.is_condition and len(own) == 1:
            found.setdefault(min(own), []).append(node)
        elif own:
            stack += [arg for arg in dict.fromkeys(node.args[::-1]) if arg not in seen]
            seen.update(node.args)
    return found


def _one_by_one(formula: Formula, names: frozenset[str]) -> Formula:
    """With `max(x) > c` as `any(x > c)`, and one condition for each name in an `any` or `all`."""

    def grouped(node: Formula) -> Formula:
        if node.op not in ("and", "or") or len(node.variables & names) < 2:
            return node
        groups: dict[frozenset[str], list[Formula]] = {}
        for arg in node.args:
            groups.setdefault(arg.variables & names, []).append(arg)
        # The comparison keeps a group from being flattened again.
        parts = (compare("ne", apply(node.op, *g), 0) if g[1:] else g[0] for g in groups.values())
        return apply(node.op, *parts)

    spread = transform(formula, lambda n: _spread(n, names) if n.op in ("lt", "le") else n)
    return transform(spread, grouped)


def _spread(test: Formula, names: frozenset[str]) -> Formula:
    low, high = test.args
    if high.op in ("min", "max") and names.isdisjoint(low.variables):
        joint = "or" if high.op == "max" else "and"
        return apply(joint, *(compare(test.op, low, each) for each in high.args))
    if low.op in ("min", "max") and names.isdisjoint(high.variables):
        joint = "or" if low.op == "min" else "and"
        return apply(joint, *(compare(test.op, each, high) for each in low.args))
    return test


def _is_number(node: Formula) -> bool:
    return node.exact_number is not None


def _in_sums(formula: Formula, indicators: dict[Formula, Formula]) -> Formula:
    """With the indicators for their conditions, and `any` or `all` of them as a test of a sum."""
    done: dict[Formula, Formula] = {}
    for node in walk(formula):
        own = [indicators[arg] for arg in node.args if arg in indicators]
        if node in indicators:
            done[node] = indicators[node]
        elif own and node.op == "if" and all(map(_is_number, node.args[1:])):
            done[node] = node.args[2] + own[0] * (node.args[1] - node.args[2])
        elif own and node.op in ("and", "or"):
            test = compare("ge", add(*own), len(own) if node.op == "and" else 1)
            done[node] = apply(node.op, test, *(done[a] for a in node.args if a not in indicators))
        else:
            done[node] = rebuilt(node, tuple(done[arg] for arg in node.args))
    return done[formula]
