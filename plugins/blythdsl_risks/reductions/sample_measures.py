"""Integrals against an iid sample, through the statistics that a risk would be reduced to."""

from __future__ import annotations

from dataclasses import replace

from blythdsl.formula import ONE, ZERO, add, substitute, var
from blythdsl.integration import Integral
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.integrals import Integrals, Integration
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import Block
from blythdsl_risks.expectations.estimates import MOST_NESTED
from blythdsl_risks.reductions.reduced_loss import ReducedLoss, reduced_over

_NO_STATISTICS = Declined("no few statistics of an iid sample were found")


def by_statistics(context: Context, problem: Integration) -> Integrals | Declined:
    key = by_statistics, problem.components, problem.factors
    reduced = context.cached(key, lambda: _reduced(problem))
    if isinstance(reduced, Declined):
        return reduced
    integral, steps = reduced
    found = integral.run(problem.values, problem.rtol, is_trial=problem.is_trial)
    return replace(found, method="; ".join([*dict.fromkeys(steps), found.method]))


def _reduced(problem: Integration) -> tuple[Integral, list[str]] | Declined:
    assert problem.measure
    sample = tuple(problem.measure.coordinates)
    block = Block(sample[0].value.partition("[")[0], problem.measure.underlying, sample)
    if not block.sample_of:
        return _NO_STATISTICS
    names, formulas = names_of(sample), [problem.given or ONE, *problem.factors]
    # One sum with unknown coefficients, so that the same statistics serve every formula.
    marks = {f: var(f"#part {j}") for j, f in enumerate(formulas) if f.variables & names}
    whole = add(*(mark * formula for formula, mark in marks.items()))
    used = len(whole.variables & names)
    if used < 2:
        return _NO_STATISTICS
    result = reduced_over(ReducedLoss(None, whole), [block])
    # A frame may average over spheres, which keeps a mean but not a condition.
    if result.frames or not 0 < result.dimension < min(used, MOST_NESTED + 1) or not result.joint:
        return _NO_STATISTICS
    absent = dict.fromkeys(marks.values(), ZERO)
    given, *factors = (
        substitute(result.integrand, absent | {marks[f]: ONE}) if f in marks else f
        for f in formulas
    )
    return Integral([part.times(given) for part in result.joint], factors), result.steps
