"""Spherical normal data seen from a centre, and the rules and losses that respect the view.

A rotation about the centre leaves the law of x - E[x] alone. So a formula that uses x only through
its distance from the centre needs just that distance, and the angle to the mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from blythdsl.analysis import Algebra
from blythdsl.decisions import Setting
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    const,
    multiply,
    transform,
    var,
    walk,
)
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import (
    Vector,
    by_sums,
    centre_in,
    names_of,
    shifted,
)
from blythdsl_risks.analysis.observations import Block
from blythdsl_risks.analysis.shells import Shell

_HALF = Fraction(1, 2)


@dataclass(frozen=True)
class Frame:
    """A spherical normal block, seen from a fixed point or from its own grand mean."""

    block: Block
    centre: tuple[Formula, ...] | None

    @property
    def average(self) -> Formula:
        return var(f"mean({self.block.name})")

    @property
    def origin(self) -> Vector:
        return self.centre or (self.average,) * len(self.block.coordinates)

    @cached_property
    def mean_level(self) -> Formula:
        return add(*self.block.means) / len(self.block.means)

    @cached_property
    def distance(self) -> Formula:
        """The length of the mean vector in this frame, in the parameters."""
        means = self.block.means
        origin = self.centre or (self.mean_level,) * len(means)
        gaps = (m if c is ZERO else m - c for m, c in zip(means, origin, strict=True))
        return add(*(gap**2 for gap in gaps)) ** _HALF

    @cached_property
    def shell(self) -> Shell:
        name, n = self.block.name, len(self.block.coordinates)
        moved = "" if self.centre and set(self.centre) == {ZERO} else " - centre"
        label = f"{name}{moved}" if self.centre else f"{name} - mean({name})"
        distance = self.distance
        return Shell(
            n if self.centre else n - 1,
            self.block.normals[0].parameters["sd"],
            var(f"norm({label})"),
            distance if distance.is_constant else var(f"norm(E[{label}])"),
            var(f"versine({name})"),
        )

    def rewritten(self, formulas: Vector) -> tuple[Formula, ...] | None:
        """In the frame's invariants; coordinates that remain are measured from its origin."""
        vector = self.block.coordinates
        start = shifted(formulas, vector, self.origin)
        return by_sums(start, vector, self.shell.radius, None if self.centre else ZERO)

    def factors(self, integrand: Formula) -> tuple[Formula, list[Factor]]:
        """The laws of the invariants, and the integrand without the angle if it can lose it."""
        integrand, factor = self.shell.averaged(integrand)
        if self.centre:
            return integrand, [factor]
        return integrand, [factor, self.average_factor]

    @property
    def average_factor(self) -> Factor:
        sd = self.shell.sd / const(len(self.origin)) ** _HALF
        law = self.block.normals[0].family(mean=self.mean_level, sd=sd)
        return Factor.of(law, [self.average])

    def averaged_over_spheres(self, formula: Formula) -> Formula | None:
        """The mean, given the radius, of a quadratic in the coordinates that remain."""
        vector, shell = self.block.coordinates, self.shell
        pairs = zip(vector, self.block.means, self.origin, strict=True)
        means = {x: mean - origin for x, mean, origin in pairs}
        algebra = Algebra(over=names_of(vector))
        first, second, spread = shell.moments
        terms = []
        for monomial, coefficient in algebra.collect(formula, names_of(vector)).items():
            xs = [algebra.atoms[atom] for atom, k in monomial for _ in range(int(k))]
            if len(xs) > 2 or any(algebra.atoms[atom] not in means for atom, _ in monomial):
                return None
            mean = multiply((ONE, first, second)[len(xs)], *(means[x] for x in xs))
            square = len(xs) == 2 and xs[0] is xs[1]
            terms.append(algebra.formula(coefficient) * (mean + spread * square))
        return add(*terms)


def frames_of(block: Block, formulas: Vector) -> list[Frame]:
    if not block.is_spherical:
        return []
    frames = [Frame(block, centre_in(formulas, block.coordinates)), Frame(block, None)]
    unknown_level = block.sample_of and not block.means[0].is_constant
    # From a fixed point, each coordinate that holds the total would be multiplied out in vain.
    is_pooled = len(formulas) > 1 and add(*block.coordinates) in walk(formulas[0])
    return frames[::-1] if unknown_level or is_pooled else frames


@dataclass(frozen=True)
class Shrinkage:
    """The action `origin + level + gain * (x - origin)`; gain and level are invariants."""

    frame: Frame
    gain: Formula
    level: Formula

    @property
    def is_identity(self) -> bool:
        return Algebra().ratio(self.gain) == 1 and Algebra().is_zero(self.level)


def shrinkage_of(action: Vector, block: Block) -> Shrinkage | None:
    if len(action) != len(block.coordinates):
        return None
    for frame in frames_of(block, action):
        found = frame.rewritten(action)
        parts = found and _common_line(found, frame)
        if parts and (frame.centre is None or Algebra().is_zero(parts[1])):
            return Shrinkage(frame, *parts)
    return None


def _common_line(action: Sequence[Formula], frame: Frame) -> tuple[Formula, Formula] | None:
    """The slope and intercept that each coordinate of the action has in its own observation."""
    vector = frame.block.coordinates
    names = names_of(vector)
    algebra = Algebra(over=names)
    if any(not a.variables & names <= x.variables for a, x in zip(action, vector, strict=True)):
        return None
    moves = [a if c is ZERO else a - c for a, c in zip(action, frame.origin, strict=True)]
    lines = []
    for move in dict.fromkeys(transform(moves, replacing=dict.fromkeys(vector, vector[0]))):
        powers = algebra.powers(move, vector[0])
        if powers is None or not powers.keys() <= {0, 1}:
            return None
        lines.append((powers.get(Fraction(1), ZERO), powers.get(Fraction(0), ZERO)))
    (gain, level), *others = lines
    exact = Algebra()
    same = all(exact.is_zero(g - gain) and exact.is_zero(h - level) for g, h in others)
    return (gain, level) if same else None


def loss_by_distance(setting: Setting, means: Vector, distance: Formula) -> Formula | None:
    """The loss as a formula in `distance` = |action - means| and the parameters."""
    action = setting.action.coordinates
    moved = transform(
        [setting.loss], replacing={a: m + a for a, m in zip(action, means, strict=True)}
    )
    found = by_sums(moved, action, distance, others=names_of(setting.parameters))
    return found[0] if found and names_of(action).isdisjoint(found[0].variables) else None
