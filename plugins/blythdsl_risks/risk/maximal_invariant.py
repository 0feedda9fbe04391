"""Proving that risks depend on several parameters only through one number."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, Switch, line_of
from blythdsl.decisions import Choice, Rule, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    compare,
    const,
    evaluate_formula,
    log_of,
    substitute,
    var,
    walk,
)
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Interval, Variable, interval
from blythdsl_risks.analysis.equivariance import Orbits, orbits_of
from blythdsl_risks.analysis.invariants import names_of, radial_form
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.transitivity import constant_risk_at
from blythdsl_risks.bayes.formulas import rule_choices
from blythdsl_risks.reductions.frames import Frame, shrinkage_of
from blythdsl_risks.reductions.reduced_loss import reduced_loss

_T = var("t")


@dataclass(frozen=True)
class MaximalInvariant:
    """R(theta) = `factor` * R(`line` at t), where t is `invariant`. Both are formulas in theta."""

    name: str
    domain: Interval
    line: Mapping[str, Formula]
    invariant: Formula
    factor: Formula = ONE

    @property
    def exact(self) -> bool:
        return self.factor is ONE

    def points(self, t: Any) -> Points:
        t = np.asarray(t, float)
        return Points(
            {
                n: np.broadcast_to(evaluate_formula(f, {"t": t}), t.shape)
                for n, f in self.line.items()
            }
        )


def maximal_invariant(
    context: Context, setting: Setting, rules: Sequence[Rule]
) -> MaximalInvariant | None:
    """The one number through which the risks of all these rules depend on the parameters."""
    if len(rules) == 1 and (point := constant_risk_at(context, setting, rules[0])):
        return MaximalInvariant("nothing", interval(0, 0, "[]"), point, ZERO)
    if len(setting.parameters) < 2:
        return None
    try:
        found = [rule_choices(context, setting, rule) or () for rule in rules]
    except Unverified:
        return None
    if any(len(choices) != 1 for choices in found):
        return None
    choices = [each[0] for each in found]
    orbits = orbits_of(setting, [choice.action for choice in choices])
    if orbits and (orbits.free == () or (len(orbits.free) == 1 and orbits.free[0].size is None)):
        return _of_orbits(orbits)
    if about := _about_a_null_value(setting, choices):
        return about
    vector, *others = sorted(setting.model.parameters, key=lambda each: each.size is None)
    scaled = orbits if orbits and orbits.free == (vector,) and orbits.group == "scaling" else None
    if vector.size is None or vector.axis != REAL or (others and not scaled):
        return None
    return _of_radius(context, setting, choices, vector, scaled)


def _of_orbits(orbits: Orbits) -> MaximalInvariant | None:
    line = {name: const(float(value[0])) for name, value in orbits.base.items()}
    if not orbits.free:
        return MaximalInvariant("nothing", interval(0, 0, "[]"), line, ZERO, orbits.factor)
    ((theta, invariant),) = orbits.moved.items()
    domain = orbits.free[0].axis
    if not isinstance(domain, Interval):
        return None
    return MaximalInvariant(
        str(invariant), domain, line | {theta.value: _T}, invariant, orbits.factor
    )


def _about_a_null_value(setting: Setting, choices: Sequence[Choice]) -> MaximalInvariant | None:
    """A test of `mu <= 3` is invariant under changes of scale once 3 is made the origin."""
    lines = {each.symbol for each in setting.model.parameters if each.axis == REAL}
    gaps = (s.gap for s in Switch.all_in(setting.loss) if len(s.gap.variables) == 1)
    nulls = {(x, line_of(gap, x)) for gap in gaps if (x := var(*gap.variables)) in lines}
    centres = {(x, line[1]) for x, line in nulls if line and line[1] is not ZERO}
    if len(centres) != 1 or any(d != REAL for c in setting.sampling for _, d in c.domains):
        return None
    ((mu, centre),) = centres
    shifted = {x: x + centre for x in (mu, *setting.observations)}
    algebra = Algebra()

    def moved(formula: Formula) -> Formula:
        """With each linear part multiplied out, so that the centre cancels in it."""
        tests = (node for node in walk(formula) if node.is_comparison)
        gaps = {node: s.gap for node in tests for s in Switch.of(node)}
        formula = substitute(formula, {n: compare(n.op, gap, 0) for n, gap in gaps.items()})
        curved: set[Formula] = set()
        for node in walk(formula):
            if node.op not in ("add", "mul", "var", "const") or curved.intersection(node.args):
                curved.add(node)
        parts = {formula, *(arg for node in curved for arg in node.args)} - curved
        linear = (part for part in parts if part.variables)
        return substitute(formula, {f: algebra.simplified(substitute(f, shifted)) for f in linear})

    logs = [log_of(component.density) for component in setting.sampling]
    if not all(algebra.is_zero(substitute(each, shifted) - each) for each in logs):
        return None
    centred = replace(setting, loss=moved(setting.loss))
    orbits = orbits_of(centred, [[*map(moved, choice.action)] for choice in choices])
    axis = _of_orbits(orbits) if orbits and list(orbits.moved) == [mu] else None
    if axis is None or orbits is None:
        return None
    held = ", ".join(f"{name} = {value[0]:g}" for name, value in orbits.base.items())
    invariant = centre + substitute(axis.invariant, {mu: mu - centre})
    return replace(axis, name=f"{mu} (at {held})", invariant=invariant)


def _frames(
    context: Context, setting: Setting, choice: Choice, vector: Variable
) -> list[Frame] | None:
    """The frame in which the risk is a function of a distance; none if it is in every frame."""
    reduced = reduced_loss(context, setting, choice)
    names, theta = names_of(vector.coordinates), vector.coordinates
    frames = [frame for frame in reduced.frames if frame.block.means == theta]
    if len(frames) != 1:
        return None
    (frame,) = frames
    laws = [f for f in reduced.factors if frame.average not in f.coordinates]
    if any(part.variables & names for law in laws for part in law.components):
        return None
    if frame.centre is None:
        moved = substitute(reduced.integrand, {frame.average: frame.average + frame.mean_level})
        return None if moved.variables & names else frames
    if reduced.integrand.variables & names:
        return frames if radial_form(reduced.integrand, theta, frame.centre, _T) else None
    rule = shrinkage_of(choice.action, frame.block)
    return [] if rule and rule.is_identity else frames


def _of_radius(
    context: Context,
    setting: Setting,
    choices: Sequence[Choice],
    vector: Variable,
    orbits: Orbits | None,
) -> MaximalInvariant | None:
    found = [_frames(context, setting, choice, vector) for choice in choices]
    centres = {frame.centre for frames in found for frame in frames or ()}
    if None in found or len(centres) > 1:
        return None
    theta, name = vector.coordinates, vector.name
    block = next(each for each in observations_in(setting).blocks if each.means == theta)
    frame = Frame(block, centres.pop() if centres else (ZERO,) * len(theta))
    if frame.centre is None:
        places = [_T / math.sqrt(2), -_T / math.sqrt(2), *[ZERO] * (len(theta) - 2)]
        text = f"norm({name} - mean({name}))"
    else:
        places = [frame.centre[0] + _T, *frame.centre[1:]]
        plain = set(frame.centre) == {ZERO}
        text = f"norm({name})" if plain else f"norm({name} - {list(frame.centre[:8])})"
    line = {each.value: place for each, place in zip(theta, places, strict=True)}
    reach = math.inf if any(found) else 0
    domain = interval(0, reach, "[)" if reach else "[]")
    if orbits is None:
        return MaximalInvariant(text, domain, line, frame.distance)
    ((scale, _),) = orbits.base.items()
    invariant = substitute(frame.distance, orbits.moved)
    return MaximalInvariant(
        f"{text} at {scale} = 1", domain, line | {scale: ONE}, invariant, orbits.factor
    )
