"""The likelihood of a model's observations, as a formula in them and in the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blythdsl.analysis import Box
from blythdsl.decisions import Prior, Setting
from blythdsl.formula import ONE, Formula, add, apply, log
from blythdsl.integration import log_of_positive, summands
from blythdsl.measures import likelihood
from blythdsl.objects import Product
from blythdsl.objects.domains import Domain, Finite
from blythdsl.objects.measures import Component, Landmark, Measure
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.unsupported import Unsupported

# A limit on effort: each landmark cuts the quadrature's range.
_MOST_LANDMARKS = 8


def likelihood_under(
    prior: Sequence[Component], observed: Sequence[tuple[Measure, Sequence[Formula]]]
) -> Formula:
    found = likelihood(observed, prior)
    if found is None:
        raise Unsupported("an observation may reveal a parameter exactly")
    return found


@dataclass(frozen=True)
class Likelihood:
    """`possible * exp(log)`, in the variables that `statistics` defines by the observations."""

    log: Formula
    possible: Formula
    statistics: dict[Formula, Formula]
    box: Box
    landmarks: tuple[Landmark, ...]
    factors: list[Factor]


def likelihood_of(setting: Setting, prior: Prior, *, whole: bool = False) -> Likelihood:
    """Unless it must be `whole`, it is in sufficient statistics and lacks its constant factor."""
    factors: list[Factor] = []
    statistics: dict[Formula, Formula] = {}
    for block in observations_in(setting).blocks:
        summary = None if whole else block.sufficient
        statistics |= summary.formulas if summary else {x: x for x in block.coordinates}
        factors += (summary or block).factors
    names = names_of(setting.parameters)
    logs, tests, marks = [], [], []
    supports: list[tuple[Formula, Domain]] = []
    for factor in factors:
        first, *others = factor.components
        if others or any(isinstance(d, Finite) and d.variables & names for _, d in first.domains):
            assert factor.measure
            mixed = likelihood_under(prior.components, [(factor.measure, factor.coordinates)])
            if others:
                logs.append(log(mixed))
                continue
        logs += [
            t
            for t in summands(log_of_positive(first.density), names)
            if whole or t.variables & names
        ]
        own = (domain.contains(x) for x, domain in first.domains)
        tests += [test for test in own if whole or test.variables & names]
        supports += first.domains
        marks += [
            Landmark(m.location, m.coordinate, m.scale)
            for m in first.landmarks
            if m.location.op == "var" and m.location.value in names and m.scale.is_constant
        ]
    possible, kept = apply("and", ONE, *tests), tuple(marks[:_MOST_LANDMARKS])
    return Likelihood(
        add(*logs), possible, statistics, Product(supports).inner_box(), kept, factors
    )
