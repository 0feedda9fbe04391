"""Risks of many independent observations, where the loss incurred is a quadratic in them.

That is so for any linear rule under a squared error. Move one of n observations at a time from its
mean, by sqrt(n) standard deviations to each side. The average over these 2n points is exact for a
quadratic (Stroud, Mathematics of Computation 14, 1960), and has no weight that could cancel.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Set

import numpy as np

from blythdsl.decisions import Risks, Rule, Setting
from blythdsl.formula import Formula, Program, plain_powers, var, walk
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.families import Law
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.expectations.estimates import for_integrals, is_sharp
from blythdsl_risks.expectations.like_means import LikeMeans, batches_of
from blythdsl_risks.reductions.frames import shrinkage_of
from blythdsl_risks.rules import choices_of
from blythdsl_risks.tuned_rules import MANY_PARAMETERS, in_general
from blythdsl_risks.unsupported import Unsupported

METHOD = "exact cubature"
# A limit on memory, in values of the formula's nodes.
_CELLS = 4_000_000


def is_quadratic(context: Context, problem: Risks) -> bool:
    return _cubature(context, problem.setting, in_general(context, problem)[0]) is not None


def risks(context: Context, problem: Risks) -> Estimate:
    rule, at = in_general(context, problem)
    cubature = _cubature(context, problem.setting, rule)
    if cubature is None:
        raise Unsupported("the loss is not a quadratic in many independent observations")
    found = Estimate.joined([cubature.run(at.rows([row])) for row in range(at.count)])
    if not is_sharp(found):
        raise Unsupported("the observations' moments do not give the risk's digits")
    return found


def _cubature(context: Context, setting: Setting, rule: Rule) -> _Cubature | None:
    if len(setting.parameters) <= MANY_PARAMETERS:
        return None
    return context.cached((_Cubature, setting, rule), lambda: _prepared(context, setting, rule))


def _prepared(context: Context, setting: Setting, rule: Rule) -> _Cubature | None:
    observations = observations_in(setting)
    laws = observations.single_laws
    choices = laws and choices_of(context, setting, rule)
    loss = choices and plain_powers(setting.incurred(choices))
    if not (choices and loss) or _degree(loss, names_of(tuple(laws))) > 2:
        return None
    # Symmetry takes a time that does not grow with the square of the dimension.
    if any(shrinkage_of(choices[0].action, block) for block in observations.blocks):
        return None
    return _Cubature(for_integrals(context), laws, loss)


def _degree(formula: Formula, names: Set[str]) -> float:
    """By its form; infinite unless it is a polynomial in the names."""
    found: dict[Formula, float] = {}
    for node in walk(formula):
        degrees = [found[arg] for arg in node.args]
        if not any(degrees):
            found[node] = node.op == "var" and node.value in names
        elif node.op == "add" or (node.op == "if" and not degrees[0]):
            found[node] = max(degrees)
        elif node.op == "mul":
            found[node] = sum(degrees)
        else:
            is_square = node.op == "pow" and node.args[1].value == 2
            found[node] = 2 * degrees[0] if is_square else math.inf
    return found[formula]


class _Cubature:
    def __init__(self, context: Context | None, laws: Mapping[Formula, Law], loss: Formula) -> None:
        self._loss, self._observations = Program([loss]), list(laws)
        self._centres = {x: var(f"the mean of {x}") for x in laws}
        self._means = LikeMeans(context, batches_of([(x, law, x) for x, law in laws.items()]))
        squares = [(x, law, (x - self._centres[x]) ** 2) for x, law in laws.items()]
        self._variances = LikeMeans(context, batches_of(squares))

    def run(self, at: Points) -> Estimate:
        """At one point."""
        count, means = len(self._observations), self._means.run(at)
        if not np.isfinite(means.value).all():
            raise Unsupported("an observation has no mean")
        centres = {c.value: row for c, row in zip(self._centres.values(), means.value, strict=True)}
        variances = self._variances.run(Points(at | centres))
        inputs = {var(name): cells for name, cells in at.items()}
        errors = {x: EPSILON * abs(v) for x, v in inputs.items() if v.dtype == float}
        value, error = np.zeros((2, 1))
        with np.errstate(all="ignore"):
            steps = np.sqrt(count * variances.value)
            slack = np.sqrt(count * (variances.value + variances.error + means.error**2)) - steps
            blocks = math.ceil(2 * count * len(self._loss) / _CELLS)
            for points in np.array_split(np.arange(2 * count), blocks):
                sides = (np.arange(count)[:, None] == points // 2) * (1 - 2 * (points % 2))
                places = means.value + sides * steps
                doubts = means.error + abs(sides) * (slack + 2 * EPSILON * steps)
                inputs |= zip(self._observations, places, strict=True)
                errors |= zip(self._observations, EPSILON * abs(places) + doubts, strict=True)
                trace = self._loss.run(inputs)
                (losses,), (bounds,) = self._loss.values(trace), self._loss.errors(trace, errors)
                bounds = bounds + EPSILON * (blocks + math.log2(count)) * abs(losses)
                value += np.broadcast_to(losses, len(points)).sum() / (2 * count)
                error += np.broadcast_to(bounds, len(points)).sum() / (2 * count)
        return Estimate(value, error, METHOD, evidence=min(means.evidence, variances.evidence))
