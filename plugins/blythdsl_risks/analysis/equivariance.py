"""How formulas and models change when all lengths are scaled, or all places shifted."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from blythdsl.analysis import Algebra
from blythdsl.decisions import Setting
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    compare,
    substitute,
    transform,
    var,
    walk,
)
from blythdsl.integration import log_of_positive
from blythdsl.objects import Points
from blythdsl.objects.domains import POSITIVE, REAL, Domain, Interval, Variable
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.future_means import FutureMean
from blythdsl_risks.analysis.observations import sampling_parts

Rates: TypeAlias = Mapping[str, Fraction]
"""For each variable, the power of t that scales it, or the multiple of t that shifts it."""

_Change: TypeAlias = "tuple[Fraction, Fraction] | None"
_FIXED = Fraction(0), Fraction(0)
DEGREES = tuple(map(Fraction, (1, -1, 2, -2)))
_MOST_PARAMETERS = 3


def _changes(formula: Formula, leaves: Mapping[str, tuple[Fraction, Fraction]]) -> _Change:
    """(d, s) such that the formula f becomes t^d f + s log(t), if one of the two is zero."""
    found: dict[Formula, _Change] = {}
    for node in walk(formula):
        args = [found[arg] for arg in node.args]
        if node.op == "var":
            found[node] = leaves.get(node.value, _FIXED)
        elif None in args:
            return None
        elif all(arg == _FIXED for arg in args):
            found[node] = _FIXED
        else:
            found[node] = _step(node, [arg for arg in args if arg is not None])
    return found[formula]


def _common(nodes: Sequence[Formula], changes: Sequence[tuple[Fraction, Fraction]]) -> _Change:
    """Zero and the infinities scale like anything."""
    scales = not any(shift for _, shift in changes)
    kinds = {
        change
        for node, change in zip(nodes, changes, strict=True)
        if not (node.is_constant and node.value in (math.inf, -math.inf, *[0] * scales))
    }
    return kinds.pop() if len(kinds) == 1 else None


def _step(node: Formula, args: list[tuple[Fraction, Fraction]]) -> _Change:
    degrees, shifts = zip(*args, strict=True)
    if node.op == "add":
        return (degrees[0], sum(shifts, Fraction(0))) if len(set(degrees)) == 1 else None
    if node.op in ("min", "max"):
        return _common(node.args, args)
    if node.op == "if":
        return _common(node.args[1:], args[1:]) if args[0] == _FIXED else None
    if node.is_comparison:
        return _FIXED if _common(node.args, args) else None
    if any(shifts):
        factor = node.args[0].exact_number if node.op == "mul" and len(args) == 2 else None
        if factor is not None:
            return Fraction(0), factor * shifts[1]
        return (shifts[0], Fraction(0)) if node.op == "exp" else None
    if node.op == "mul":
        return sum(degrees, Fraction(0)), Fraction(0)
    if node.op == "pow":
        exponent = node.args[1].exact_number
        return None if exponent is None else (degrees[0] * exponent, Fraction(0))
    return {"abs": args[0], "sign": _FIXED, "log": (Fraction(0), degrees[0])}.get(node.op)


def degree_of(formula: Formula, degrees: Rates) -> Fraction | None:
    """The power of t by which the formula is multiplied when its variables are scaled."""
    change = _changes(formula, {name: (d, Fraction(0)) for name, d in degrees.items()})
    return None if change is None or change[1] else change[0]


def _as_gap(node: Formula) -> Formula:
    """A comparison as that of a difference with 0, in which a common shift can cancel."""
    if node.is_comparison and all(side.variables for side in node.args):
        return compare(node.op, node.args[0] - node.args[1], 0)
    return node


def shift_of(formula: Formula, shifts: Rates) -> Fraction | None:
    """The multiple of t that is added to the formula when its variables are shifted."""
    change = _changes(formula, {name: (Fraction(0), s) for name, s in shifts.items()})
    if change is not None and not change[0]:
        return change[1]
    t = var("shift #")
    moved = {var(name): var(name) + s * t for name, s in shifts.items()}
    formula = transform(formula, _as_gap)
    return Algebra().ratio(substitute(formula, moved) - formula, t)


@dataclass(frozen=True)
class Motion:
    """A group that takes the model to itself, by its rates on observations and parameters."""

    kind: Literal["scale", "shift"]
    rates: Rates

    def rate_of(self, formula: Formula, more: Rates | None = None) -> Fraction | None:
        measure = degree_of if self.kind == "scale" else shift_of
        return measure(formula, {**self.rates, **(more or {})})

    def loss_degree(self, setting: Setting, action: Sequence[Formula]) -> Fraction | None:
        """The power of the scale that multiplies the risk of this rule; 0 for a shift."""
        rates = {}
        for coordinate, formula in zip(setting.action.coordinates, action, strict=True):
            rate = self.rate_of(formula)
            if rate is None:
                return None
            rates[coordinate.value] = rate
        rate = self.rate_of_loss(setting.loss, rates)
        return rate if self.kind == "scale" or rate == 0 else None

    def rate_of_loss(self, loss: Formula, actions: Rates) -> Fraction | None:
        """A mean over future observations changes as its loss does, if they move with the data."""
        if not (mean := FutureMean.of(loss)):
            return self.rate_of(loss, actions)
        future = {y.value: Fraction(1) for part in mean.law for y, _ in part.domains}
        motion = Motion(self.kind, {**self.rates, **actions, **future})
        return motion.rate_of(mean.loss) if all(keeps(part, motion) for part in mean.law) else None


def is_cone(domain: Domain) -> bool:
    return isinstance(domain, Interval) and all(
        end is ZERO or math.isinf(value)
        for end, value in zip((domain.low, domain.high), domain.bounds(), strict=True)
    )


def motion_of(setting: Setting, kind: Literal["scale", "shift"]) -> Motion | None:
    """How the parameters must move if all observations are scaled, or shifted, together."""
    parameters = setting.model.parameters
    if len(parameters) > _MOST_PARAMETERS:
        return None
    if kind == "scale":
        options = [(*DEGREES * is_cone(each.axis), Fraction(0)) for each in parameters]
    else:
        options = [(*[Fraction(1)] * (each.axis == REAL), Fraction(0)) for each in parameters]
    moved = {x.value: Fraction(1) for x in setting.observations}
    for rates in itertools.product(*options):
        motion = Motion(
            kind,
            moved
            | {c.value: r for p, r in zip(parameters, rates, strict=True) for c in p.coordinates},
        )
        if any(rates) and _preserves(setting, motion):
            return motion
    return None


def _preserves(setting: Setting, motion: Motion) -> bool:
    return all(keeps(component, motion) for component in sampling_parts(setting))


def keeps(component: Component, motion: Motion) -> bool:
    """Whether a density and its support move with the group."""
    for _, domain in component.domains:
        if not isinstance(domain, Interval):
            return False
        ends = [end for end in (domain.low, domain.high) if not _stays(end, motion)]
        if any(motion.rate_of(end) != 1 for end in ends):
            return False
    return _moves_with(component.density, len(component.domains), motion)


def _stays(end: Formula, motion: Motion) -> bool:
    return end.is_constant and (
        abs(end.value) == math.inf or (end is ZERO and motion.kind == "scale")
    )


def _moves_with(density: Formula, dimension: int, motion: Motion) -> bool:
    if motion.kind == "scale":
        return motion.rate_of(density) == -dimension
    return motion.rate_of(log_of_positive(density)) == 0


@dataclass(frozen=True)
class Orbits:
    """R(theta) = `factor` * R(`moved` theta), where the move sets some parameters to `base`.

    `moved` has the new values of the other parameters, which are `free`.
    """

    motions: tuple[Motion, ...]
    base: Points
    free: tuple[Variable, ...]
    moved: Mapping[Formula, Formula]
    factor: Formula

    @property
    def group(self) -> str:
        return " and ".join({"scale": "scaling", "shift": "shifts"}[m.kind] for m in self.motions)


def orbits_of(setting: Setting, actions: Sequence[Sequence[Formula]]) -> Orbits | None:
    """The motions under which the model, the loss and all these rules are equivariant."""
    free = list(setting.model.parameters)
    moved = {theta: theta for theta in setting.parameters}
    motions: list[Motion] = []
    base, factor = Points(), ONE
    for kind in ("shift", "scale"):
        motion = motion_of(setting, kind)
        degrees = {motion.loss_degree(setting, action) for action in actions} if motion else {None}
        degree = degrees.pop()
        pivot = motion and _pivot(motion, free, motions)
        if not (motion and pivot) or degrees or degree is None:
            continue
        unit, rate = var(pivot.name), motion.rates[pivot.name]
        for theta, now in moved.items():
            own = motion.rates[theta.value]
            moved[theta] = now - own * unit if kind == "shift" else now / unit ** (own / rate)
        factor *= unit ** (degree / rate)
        base[pivot.name] = np.array([float(kind == "scale")])
        free.remove(pivot)
        motions.append(motion)
    kept = {theta: moved[theta] for each in free for theta in each.coordinates}
    return Orbits(tuple(motions), base, tuple(free), kept, factor) if motions else None


def _pivot(motion: Motion, free: Sequence[Variable], earlier: Sequence[Motion]) -> Variable | None:
    """A scalar parameter that the motion can bring to 0, or to 1, and earlier motions leave."""
    for each in free:
        if each.size is None and motion.rates[each.name]:
            positive = isinstance(each.axis, Interval) and each.axis.bounds() == POSITIVE.bounds()
            if motion.kind == "shift" or (
                positive and not any(m.rates[each.name] for m in earlier)
            ):
                return each
    return None
