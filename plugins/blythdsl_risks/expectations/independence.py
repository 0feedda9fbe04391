"""Expectations under independent factors, split into integrals of as few dimensions as can be.

The factors are probability laws, so one that a term does not use drops out. For independent U and
V, E[U V] = E[U] E[V] and E[(U + V)^2] = (E[U] + E[V])^2 + var(U) + var(V). Where a coordinate
enters only through conditions, the expectation is a sum over their cases. What cannot be split is
a leaf: an exact sum, a truncated sum, a recursion or an integral. Leaves that differ only in their
parameters, as the coordinates of a vector do, are run as one batch.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, Literal

import numpy as np

from blythdsl.analysis import Algebra, TooLarge, enclose
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    Formula,
    add,
    apply,
    as_numbers,
    evaluate_with_ties,
    multiply,
    substitute,
    var,
    walk,
)
from blythdsl.integration import Integral, connected, summands
from blythdsl.numerics import Flags
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Interval
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.expectations.estimates import LOOSEST, MOST_NESTED, after, distinct_rows, sum_of
from blythdsl_risks.expectations.indicators import lone_conditions
from blythdsl_risks.expectations.sequences import Recursion, recursion_of
from blythdsl_risks.expectations.sums import SMALL, ExactSum, can_sum
from blythdsl_risks.expectations.truncation import METHOD, can_truncate, truncated_sums
from blythdsl_risks.unsupported import Unsupported

# By the number of nested coordinates, since an inner integral's noise limits the outer one.
_TOLERANCES = {1: 1e-10, 2: 1e-9, 3: 1e-7}
# A limit on effort, for a polynomial that is multiplied out.
_MOST_TERMS = 3000
# Splitting by cases doubles the work for each condition, and for each factor, unless one case
# ends the matter, as in `any` and `all`.
_MOST_CONDITIONS, _MOST_BY_CASES, _MOST_IN_A_CHAIN = 4, 8, 60


@dataclass(frozen=True)
class _Split:
    """A formula as the sum or the product of parts, or as the square of a sum of parts."""

    kind: Literal["sum", "product", "square"]
    parts: tuple[Formula, ...]


@dataclass(frozen=True)
class _Leaf:
    """An integral. Those with one `key` differ only in their `inputs`, and run as one batch."""

    key: Hashable
    inputs: tuple[str, ...]


class Expectations:
    """Keeps what it has learnt about each formula, so that later batches only integrate."""

    def __init__(self, factors: Sequence[Factor], context: Context | None = None) -> None:
        self._context = context
        self._factors = list(factors)
        self._owner = {c.value: i for i, each in enumerate(factors) for c in each.coordinates}
        self._names = frozenset(self._owner)
        self._plans: dict[Formula, _Split | _Leaf] = {}
        self._runners: dict[Hashable, Callable[[Sequence[Any]], Estimate]] = {}
        self._recursions: dict[Formula, Recursion | None] = {}
        self._offsets: dict[Formula, Formula] = {}

    def of(self, formula: Formula, at: Points) -> Estimate:
        self.check(formula)
        return self._estimates([formula], Points(at))[formula]

    def check(self, formula: Formula) -> None:
        """Refuse before any integral is run."""
        plan = self._plan(formula)
        for part in plan.parts if isinstance(plan, _Split) else ():
            self.check(part)

    def deepest(self, formula: Formula) -> int:
        """The most dimensions that one of its integrals has; exact sums count as none."""
        plan = self._plan(formula)
        if isinstance(plan, _Split):
            return max(map(self.deepest, plan.parts))
        summed = can_sum(self._factors_in(formula)) or self._dimension(formula) > MOST_NESTED
        return 0 if summed else self._dimension(formula)

    def _support(self, node: Formula) -> frozenset[str]:
        """The first coordinate of each factor that the formula involves."""
        owners = {self._owner[name] for name in node.variables & self._names}
        return frozenset(self._factors[i].coordinates[0].value for i in owners)

    def _factors_in(self, node: Formula) -> list[Factor]:
        return [self._factors[i] for i in sorted(self._owner[n] for n in self._support(node))]

    def _dimension(self, node: Formula) -> int:
        return sum(len(factor.coordinates) for factor in self._factors_in(node))

    def _plan(self, node: Formula) -> _Split | _Leaf:
        if node not in self._plans:
            split = self._split(node) if len(self._support(node)) > 1 else None
            self._plans[node] = split or self._leaf(node)
        return self._plans[node]

    def _independent(self, parts: Sequence[Formula]) -> list[list[Formula]]:
        return connected((part, self._support(part)) for part in parts)

    def _split(self, node: Formula) -> _Split | None:
        small = self._dimension(node) <= MOST_NESTED or can_sum(self._factors_in(node))
        if node.op == "mul" and len(groups := self._independent(node.args)) > 1:
            parts = tuple(multiply(*group) for group in groups)
            if any(isinstance(self._plan(p), _Split) for p in parts) or self._several(parts):
                return _Split("product", parts)
        if node.op == "add":
            terms: dict[frozenset[str], list[Formula]] = {}
            for term in summands(node, self._names):
                terms.setdefault(self._support(term), []).append(term)
            if self._support(node) not in terms:
                return _Split("sum", tuple(add(*group) for group in terms.values()))
            if not small:
                return _Split("sum", node.args)
        if node.op == "pow" and node.args[1].value == 2:
            groups = self._independent(list(summands(node.args[0], self._names)))
            if self._several(parts := tuple(add(*group) for group in groups)):
                return _Split("square", parts)
        return self._by_cases(node) or (None if small else self._multiplied_out(node))

    def _by_cases(self, node: Formula) -> _Split | None:
        """Where one coordinate matters only through some conditions, the sum over their cases."""
        count = len(self._support(node))
        if count > _MOST_IN_A_CHAIN or can_sum(self._factors_in(node)):
            return None
        for name, tests in lone_conditions(node, self._names).items():
            tied = len(self._factors[self._owner[name]].coordinates) > 1
            if tied or len(tests) > _MOST_CONDITIONS:
                continue
            cases: dict[Formula, list[Formula]] = {}
            for truths in itertools.product((1, 0), repeat=len(tests)):
                pairs = list(zip(tests, truths, strict=True))
                case = apply("and", *(test if true else apply("not", test) for test, true in pairs))
                cases.setdefault(substitute(node, dict(pairs)), []).append(case)
            chain = sum(bool(self._support(rest)) for rest in cases) == 1
            apart = not any(name in rest.variables for rest in cases)
            if apart and (chain or count <= _MOST_BY_CASES):
                parts = (apply("or", *own) * rest for rest, own in cases.items())
                return _Split("sum", tuple(parts))
        return None

    def _several(self, parts: Sequence[Formula]) -> bool:
        return sum(bool(self._support(part)) for part in parts) > 1

    def _multiplied_out(self, node: Formula) -> _Split | None:
        algebra = Algebra(over=self._names)
        try:
            terms = algebra.terms(node, self._names)
        except TooLarge:
            return None
        if len(terms) > _MOST_TERMS or any(len(self._support(a)) > 1 for a in algebra.atoms):
            return None
        return _Split("sum", tuple(c * monomial for monomial, c in terms.items()))

    def _leaf(self, node: Formula) -> _Leaf:
        factors = self._factors_in(node)
        if self._dimension(node) > MOST_NESTED and not can_sum(factors):
            return self._by_recursion(node, factors)
        components = Component.product([factor.components for factor in factors])
        if self._dimension(node) == MOST_NESTED and not can_sum(factors):
            self._refuse_tangled_poles(node, components)
        own = [c for factor in factors for c in factor.coordinates]
        formulas = [node, *(f for component in components for f in component.formulas)]
        inputs = [n for n in walk(*formulas) if n.op == "var" and n not in own]
        renaming = {old: var(f"#{i}") for i, old in enumerate(own + inputs)}
        key = substitute(node, renaming), tuple(c.substituted(renaming) for c in components)
        names = tuple(each.value for each in inputs)
        if key not in self._runners:
            self._runners[key] = _runner(self._context, factors, node, names)
        return _Leaf(key, names)

    def _by_recursion(self, node: Formula, factors: Sequence[Factor]) -> _Leaf:
        if node not in self._recursions:
            self._recursions[node] = recursion_of(factors, node)
        if (recursion := self._recursions[node]) is None:
            raise Unsupported(
                f"no symmetry brings this integral of {self._dimension(node)} dimensions "
                f"down to {MOST_NESTED}"
            )
        used = node.variables.union(*(factor.components[0].variables for factor in factors))
        names = tuple(sorted(used - self._names))
        self._runners[node] = lambda at: recursion.estimate(Points(zip(names, at, strict=True)))
        return _Leaf(node, names)

    def _refuse_tangled_poles(self, node: Formula, components: Sequence[Component]) -> None:
        """A product rule in three dimensions would search around such a pole for minutes."""
        domains = [pair for part in components for pair in part.domains]
        box = Product(domains).inner_box()
        continuous = {x.value for x, domain in domains if isinstance(domain, Interval)}
        for each in walk(node):
            divides = each.op == "pow" and enclose(each.args[1], box).ends[0] < 0
            if (
                divides
                and len(each.variables & continuous) > 1
                and not enclose(each.args[0], box).is_positive
            ):
                raise Unsupported(f"{each} has a pole in several coordinates at once")

    def _estimates(self, nodes: Sequence[Formula], at: Points) -> dict[Formula, Estimate]:
        plans = {node: self._plan(node) for node in nodes}
        splits = {node: plan for node, plan in plans.items() if isinstance(plan, _Split)}
        found = self._integrals({n: p for n, p in plans.items() if isinstance(p, _Leaf)}, at)
        if not splits:
            return found
        parts = self._estimates([part for plan in splits.values() for part in plan.parts], at)
        squared = [p for plan in splits.values() if plan.kind == "square" for p in plan.parts]
        variances = self._variances({part: parts[part] for part in squared}, at)
        for node, plan in splits.items():
            means = [parts[part] for part in plan.parts]
            if plan.kind == "sum":
                found[node] = sum_of(means)
            elif plan.kind == "product":
                found[node] = self._product(plan.parts, means)
            else:
                found[node] = _square(means, [variances[part] for part in plan.parts])
            found[node] = after(["independence"], found[node])
        return found

    def _variances(self, means: dict[Formula, Estimate], at: Points) -> dict[Formula, Estimate]:
        """A second pass about the means, since E[U^2] - E[U]^2 loses digits."""
        deviations = {}
        for part, mean in means.items():
            offset = self._offsets.setdefault(part, var(f"mean #{len(self._offsets) + 1}"))
            at[offset.value] = np.where(np.isfinite(mean.value), mean.value, 0.0)
            deviations[part] = (part - offset) ** 2
        found = self._estimates(list(deviations.values()), at)
        return {part: found[node] for part, node in deviations.items()}

    def _product(self, parts: Sequence[Formula], means: Sequence[Estimate]) -> Estimate:
        if not all(np.isfinite(mean.value).all() for mean in means):
            box = Product(
                d for f in self._factors for c in f.components[:1] for d in c.domains
            ).box()
            ranges = [enclose(part, box).ends for part in parts if self._support(part)]
            mixed = any(len(factor.components) > 1 for factor in self._factors)
            if len(ranges) > 1 and (mixed or any(low < 0 < high for low, high in ranges)):
                raise Unverified("an infinite expectation is multiplied by one of unknown sign")
        return reduce(operator.mul, means)

    def _integrals(self, leaves: dict[Formula, _Leaf], at: Points) -> dict[Formula, Estimate]:
        count = at.count
        batches: dict[Hashable, list[Formula]] = {}
        for node, leaf in leaves.items():
            batches.setdefault(leaf.key, []).append(node)
        found = {}
        for key, nodes in batches.items():
            inputs = zip(*(leaves[node].inputs for node in nodes), strict=True)
            columns = [np.concatenate([at[name] for name in names]) for names in inputs]
            rows, back = distinct_rows(columns, count * len(nodes))
            estimate = self._runners[key]([column[rows] for column in columns])
            for node, own in zip(nodes, back.reshape(len(nodes), count), strict=True):
                found[node] = estimate[own]
        return found


def _square(means: Sequence[Estimate], variances: Sequence[Estimate]) -> Estimate:
    """A sum of independent parts has a second moment only if each of them has."""
    spread = sum_of(variances)
    usable = [replace(m, value=np.where(np.isfinite(spread.value), m.value, 0.0)) for m in means]
    mean = sum_of(usable)
    drift = sum(each.error**2 for each in means)
    return sum_of([mean * mean, replace(spread, error=spread.error + drift)])


def _runner(
    context: Context | None, factors: Sequence[Factor], node: Formula, names: Sequence[str]
) -> Callable[[Sequence[Any]], Estimate]:
    def named(columns: Sequence[Any]) -> Points:
        return Points(zip(names, columns, strict=True))

    def value(columns: Sequence[Any]) -> Estimate:
        numbers = np.atleast_1d(as_numbers(evaluate_with_ties(node, named(columns))))
        return Estimate(numbers, np.where(np.isfinite(numbers), EPSILON * abs(numbers), 0.0), "")

    if not factors:
        return value
    if can_sum(factors):
        exact = ExactSum(factors, node)
        return lambda columns: exact.estimate(named(columns))
    parts = Component.product([factor.components for factor in factors])
    integral = Integral(parts, [node, ONE], context=context)
    rtol = _TOLERANCES[sum(len(factor.coordinates) for factor in factors)]

    def expected(columns: Sequence[Any]) -> Estimate:
        found = integral.run(named(columns), rtol)
        # A law that is too narrow for its place is missed by the nodes, and loses its mass.
        whole = abs(found.estimate(1).value - 1) <= LOOSEST
        estimate = found.estimate()
        if not whole.all():
            return replace(estimate, error=np.where(whole, estimate.error, np.inf))
        if not (small := abs(estimate.value) < SMALL).any():
            return estimate
        tiny = alone().run(named([column[small] for column in columns]), rtol).estimate()
        return _merged(estimate, small, tiny)

    @cache
    def alone() -> Integral:
        """Beside the law's mass a tiny mean underflows. As a weight, an event guides the panels."""
        if node.is_condition:
            return Integral([part.times(node) for part in parts], context=context)
        return Integral(parts, [node], context=context)

    def truncated(columns: Sequence[Any]) -> Estimate:
        values, errors = truncated_sums(factors, node, named(columns))
        found = Estimate(values, errors, METHOD)
        left = np.isnan(found.value)
        if not left.any():
            return found
        return _merged(found, left, expected([column[left] for column in columns]))

    return truncated if can_truncate(factors, node) else expected


def _merged(found: Estimate, chosen: Flags, others: Estimate) -> Estimate:
    """With the chosen rows replaced."""
    order = np.argsort(np.argsort(chosen, kind="stable"))
    return others if chosen.all() else Estimate.joined([found[~chosen], others])[order]
