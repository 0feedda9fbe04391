"""Sufficient statistics, and the proof that a formula uses a sample only through them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from blythdsl.analysis import Box, TooLarge, derivative, enclose
from blythdsl.formula import Formula, apply, compare, substitute, transform, var, walk
from blythdsl.objects import Product
from blythdsl.objects.domains import Domain, integers
from blythdsl.objects.families import Law, Reduction
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import Vector, by_statistic, names_of

_ANY = var("#x")
_UNORDERED = frozenset({"add", "mul", "min", "max", "and", "or"})


@dataclass(frozen=True, eq=False)
class Sufficient:
    """Independent statistics that are sufficient for a `sample`: some coordinates, with their laws.

    Each statistic is a variable, named as in "the mean of x".
    """

    name: str
    sample: Mapping[Formula, Law]
    reduction: Reduction

    @cached_property
    def laws(self) -> dict[Formula, Law]:
        return {var(f"the {s.name} of {self.name}"): s.law for s in self.reduction.statistics}

    @cached_property
    def formulas(self) -> dict[Formula, Formula]:
        return {t: s.formula for t, s in zip(self.laws, self.reduction.statistics, strict=True)}

    @cached_property
    def factors(self) -> list[Factor]:
        return [Factor.of(law, [t]) for t, law in self.laws.items()]

    @cached_property
    def representative(self) -> dict[Formula, Formula]:
        """One sample, as formulas in the values that its statistics are to have."""
        return dict(zip(self.sample, self.reduction.sample_with(*self.laws), strict=True))

    @cached_property
    def _supports(self) -> dict[Law, Domain]:
        return {law: law.support for law in set(self.sample.values())}

    @cached_property
    def _box(self) -> Box:
        ranges = {
            law: Product([(_ANY, d)]).inner_box().get(_ANY.value, (-math.inf, math.inf))
            for law, d in self._supports.items()
        }
        return {x.value: ranges[law] for x, law in self.sample.items()}

    def rewritten(self, formulas: Sequence[Formula]) -> list[Formula] | None:
        """The formulas in the statistics; None unless they are proved to need nothing else."""
        found = []
        for formula in formulas:
            try:
                one = self._rewritten(formula)
            except TooLarge:
                return None
            if one is None:
                return None
            found.append(one)
        return found

    def _rewritten(self, formula: Formula) -> Formula | None:
        (value, first), *others = self.formulas.items()
        formula, sample = substitute(formula, {f: t for t, f in others}), tuple(self.sample)
        if first.op in ("min", "max"):
            formula = _with_extremes(substitute(formula, {first: value}), sample, self._box)
        found = by_statistic(formula, sample, first, value.value, self._box)
        binary = all(support == integers(0, 1) for support in self._supports.values())
        if found is None and binary and _is_symmetric(formula, sample):
            # Samples of zeros and ones that have the same sum are permutations of one another.
            return substitute(formula, {first: value, **self.representative})
        return found


def with_all_unknown(name: str, law: Law, sample: Vector) -> Sufficient | None:
    """The statistics that would be sufficient if no parameter were known, with their laws here."""
    unknown = {each: var(f"#{each}") for each in law.parameters}
    found = Law(law.family, unknown).reduction(sample)
    if found is None:
        return None
    here = {unknown[each]: value for each, value in law.parameters.items()}
    statistics = tuple(replace(s, law=s.law.substituted(here)) for s in found.statistics)
    return Sufficient(name, dict.fromkeys(sample, law), replace(found, statistics=statistics))


def subsamples(formula: Formula, sample: Vector) -> list[list[Formula]]:
    """The coordinates in use, in groups that every formula in several takes or leaves whole."""
    names = names_of(sample)
    spans = {each & names for each in {node.variables for node in walk(formula)}}
    shared = [span for span in spans if len(span) > 1]
    groups: dict[tuple[bool, ...], list[Formula]] = {}
    for x in sample:
        if x.value in formula.variables:
            groups.setdefault(tuple(x.value in span for span in shared), []).append(x)
    return list(groups.values())


def _with_extremes(formula: Formula, sample: Vector, box: Box) -> Formula:
    """With `any(x > c)` as `max(x) > c`, `max(2 * x)` as `2 * max(x)`, and the like."""

    def step(node: Formula) -> Formula:
        if node.op in ("and", "or"):
            node = _by_limit(node, names_of(sample))
        return _through_monotone(node, sample, box) if node.op in ("min", "max") else node

    return transform(formula, step)


def _through_monotone(node: Formula, sample: Vector, box: Box) -> Formula:
    """The extreme of one monotone function of each observation is that function of an extreme."""
    if len(node.args) != len(sample):
        return node
    first, *others = {substitute(f, {x: _ANY}) for f, x in zip(node.args, sample, strict=True)}
    along = {_ANY.value: box[sample[0].value]}
    slope = None if others else derivative(first, _ANY)
    if slope is None or not enclose(first, along).is_continuous:
        return node
    low, high = enclose(slope, along).ends
    if low < 0 < high:
        return node
    op = "max" if (low >= 0) == (node.op == "max") else "min"
    return substitute(first, {_ANY: apply(op, *sample)})


def _by_limit(node: Formula, names: frozenset[str]) -> Formula:
    groups: dict[tuple[str, bool, Formula], list[Formula]] = {}
    parts = []
    for arg in node.args:
        free = [names.isdisjoint(side.variables) for side in arg.args]
        if arg.op in ("lt", "le") and any(free):
            limit, own = arg.args if free[0] else arg.args[::-1]
            groups.setdefault((arg.op, free[0], limit), []).append(own)
        else:
            parts.append(arg)
    for (op, above, limit), sides in groups.items():
        extreme = apply("max" if above == (node.op == "or") else "min", *sides)
        parts.append(compare(op, limit, extreme) if above else compare(op, extreme, limit))
    return apply(node.op, *parts)


def _is_symmetric(formula: Formula, sample: Vector) -> bool:
    """One swap and one rotation generate all permutations."""
    numbers: dict[Hashable, int] = {}

    def number(moved: Mapping[Formula, Formula]) -> int:
        done: dict[Formula, int] = {}
        for node in walk(formula):
            args = tuple(done[arg] for arg in node.args)
            parts = frozenset(Counter(args).items()) if node.op in _UNORDERED else args
            key = (node.op, node.value, parts) if args else moved.get(node, node)
            done[node] = numbers.setdefault(key, len(numbers))
        return done[formula]

    swap = {sample[0]: sample[1], sample[1]: sample[0]}
    rotation = dict(zip(sample, [*sample[1:], sample[0]], strict=True))
    return number({}) == number(swap) == number(rotation)
