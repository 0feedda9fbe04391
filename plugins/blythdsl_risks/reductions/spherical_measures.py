"""Integrals against a radial density times a spherical normal one: priors, posteriors, samples."""

from __future__ import annotations

import math
from dataclasses import replace

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.formula import ONE, ZERO, Formula, add, evaluate_formula, exp, multiply, substitute
from blythdsl.integration import Integral, log_of_positive, summands
from blythdsl.measures import normal_law
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.domains import POSITIVE, Interval
from blythdsl.objects.integrals import Integrals, Integration
from blythdsl.objects.measures import Component, Independent
from blythdsl_risks.analysis.invariants import centre_in, names_of
from blythdsl_risks.analysis.observations import Block
from blythdsl_risks.reductions.frames import Frame
from blythdsl_risks.reductions.spherical import is_everywhere

_NOT_SPHERICAL = Declined("no spherical symmetry was found")


def _bell(part: Component) -> tuple[list[Formula], float | None, Formula]:
    """The density as N(means, variance I) times the rest; with no such factor, no variance."""
    vector = [x for x, _ in part.domains]
    names = names_of(vector)
    algebra = Algebra(over=names)
    simple = {ONE, *vector, *(x**2 for x in vector)}
    own: list[Formula] = []
    rest: list[Formula] = []
    for piece in part.density.args if part.density.op == "mul" else (part.density,):
        for term in summands(log_of_positive(piece), names) if piece.op == "exp" else ():
            (own if algebra.terms(term, names).keys() <= simple else rest).append(term)
        if piece.op != "exp":
            rest.append(log_of_positive(piece))
    terms = algebra.terms(add(*own), names)
    first, *others = {terms.get(x**2, ZERO).exact_number for x in vector}
    if others or first is None or first >= 0:
        return [], None, part.density
    means = [Algebra().simplified(terms.get(x, ZERO) / (-2 * first)) for x in vector]
    peak = substitute(add(*own), dict(zip(vector, means, strict=True)))
    level = peak + len(vector) * math.log(math.pi / -first) / 2
    plain = [term.args[0] if term.op == "log" else exp(term) for term in rest]
    return means, float(-1 / (2 * first)), multiply(exp(level), *plain)


def _reduced(frame: Frame, formulas: list[Formula]) -> list[Formula] | None:
    """The first formula must be invariant; the others are averaged over spheres."""
    found = frame.rewritten(formulas)
    names = names_of(frame.block.coordinates)
    if found is None or found[0].variables & names:
        return None
    averaged = [
        (frame.centre and frame.averaged_over_spheres(each)) if each.variables & names else each
        for each in found
    ]
    return [each for each in averaged if each] if all(averaged) else None


def _integrals(part: Component, problem: Integration) -> Integrals | None:
    vector = tuple(x for x, _ in part.domains)
    means, variance, rest = _bell(part)
    formulas = [rest, *problem.factors]
    centre = centre_in(formulas, vector)
    normal = Independent(tuple(normal_law(m, math.sqrt(variance or 1)) for m in means or centre))
    block = Block(vector[0].value.partition("[")[0], normal, vector)
    for frame in (Frame(block, centre), Frame(block, None))[: 2 if variance else 1]:
        found = _reduced(frame, formulas)
        if found is None:
            continue
        shell, values = frame.shell, dict(problem.values)
        if not shell.distance.is_constant:
            values[shell.distance.value] = evaluate_formula(frame.distance, values)
        if variance:
            (joint,) = Component.product([factor.components for factor in frame.factors(ONE)[1]])
        else:
            joint = Component(((shell.radius, POSITIVE),), shell.area(shell.radius))
        weighted = replace(joint, density=joint.density * found[0])
        integrals = Integral(weighted, found[1:]).run(values, max(problem.rtol, 1e-10))
        return replace(integrals, method=f"spherical symmetry, {integrals.method}")
    return None


def by_symmetry(context: Context, problem: Integration) -> Integrals | Declined:
    total: Integrals | None = None
    for part in problem.components:
        try:
            found = _integrals(part, problem) if is_everywhere(part) else None
        except TooLarge:
            found = None
        if found is None and any(isinstance(domain, Interval) for _, domain in part.domains):
            return _NOT_SPHERICAL
        found = found or Integral(part, problem.factors).run(problem.values, problem.rtol)
        total = found if total is None else total + found
    return _NOT_SPHERICAL if total is None else total
