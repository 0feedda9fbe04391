"""A batch of unnormalised posteriors of one parameter."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from blythdsl.formula import ONE, Formula
from blythdsl.integration import Integral
from blythdsl.numerics import Flags
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Interval, Stretch
from blythdsl.objects.integrals import Integrals
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes

Jumps: TypeAlias = tuple[tuple[Formula, Formula], ...]
T = TypeVar("T")

# The nodes only guide a search and weigh its bounds, which allow for this error.
NODE_TOLERANCE = 1e-5
# If rounding may move a posterior's mass by this share, its losses rank no actions.
_BLURRED = 0.25
NO_DIGITS = "rounding leaves the posterior too few digits"


@dataclass(frozen=True, eq=False)
class JointMeasure:
    """Prior times likelihood, for the observations that have a mass or for those with a density.

    The components are over `theta`, and the observations, which lie in `domain`, are free in them.
    """

    context: Context
    theta: Formula
    components: tuple[Component, ...]
    domain: Domain | None
    _prepared: dict[Hashable, Any] = field(default_factory=dict)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._prepared:
            self._prepared[key] = make()
        found: T = self._prepared[key]
        return found

    def integral(self, factors: tuple[Formula, ...], place: Formula | None = None) -> Integral:
        """Of the factors; with a `place`, their product with the density there."""

        def built() -> Integral:
            parts = self._density_at(place) if place else self.components
            return Integral(parts, factors, context=self.context)

        return self.cached((factors, place), built)

    def _density_at(self, place: Formula) -> tuple[Component, ...]:
        return tuple(
            Component(((self.theta, Finite((place,))),), part.density * over.contains(self.theta))
            for part in self.components
            if isinstance(over := part.domains[0][1], Interval)
        )

    @property
    def supports(self) -> list[Domain]:
        return [part.domains[0][1] for part in self.components]

    @property
    def may_nearly_tie(self) -> bool:
        """Whether two actions that tie within rounding may not truly tie, at an observation that
        has a chance. A finite prior gives ratios, whose ties are taken to be exact."""
        is_finite = all(isinstance(support, Finite) for support in self.supports)
        return not is_finite and not isinstance(self.domain, Interval)

    def atoms(self) -> Floats:
        """The atoms that the prior lists."""
        listed = (p for s in self.supports if isinstance(s, Finite) for p in s.points)
        return Points.cells([point for point in listed if point.is_constant])


@dataclass(frozen=True, eq=False)
class Posteriors:
    """The joint measure at each of a batch of observations, the items."""

    joint: JointMeasure
    values: Points
    action: Formula
    tolerance: float = 1e-11

    def __len__(self) -> int:
        return self.values.count

    def taken(self, items: Any) -> Posteriors:
        return replace(self, values=self.values.rows(items))

    def at(self, items: Any, actions: Floats) -> Posteriors:
        """Some of the items, each with an action for the factors to use."""
        return replace(self, values=Points({**self.values.rows(items), self.action.value: actions}))

    def parts(self) -> list[Posteriors]:
        """One for each component."""
        joint = self.joint
        joints = joint.cached(
            JointMeasure,
            lambda: [replace(joint, components=(part,), _prepared={}) for part in joint.components],
        )
        return [replace(self, joint=each) for each in joints]

    def run(self, *factors: Formula, jumps: Jumps = ()) -> Integrals:
        if not len(self):
            return Integrals.zeros(len(factors), 0)
        total = self._beside_the_mass(factors)
        if self.spread:
            for place, size in jumps:
                total += self._beside_the_mass((size,), place)
        return total

    def _beside_the_mass(
        self, factors: tuple[Formula, ...], place: Formula | None = None
    ) -> Integrals:
        """Where prior and data clash, an integral is only a bound unless its mass comes first."""
        found = self.joint.integral(factors, place).run(self.values, self.tolerance)
        faint = found.faint
        if factors[0] is not ONE and faint.any():
            again = self.joint.integral((ONE, *factors), place)
            whole = again.run(self.values.rows(faint), self.tolerance)
            found.put(faint, whole.factor(*range(1, len(factors) + 1)))
        return found

    def blurred(self) -> Flags:
        mass = self.run(ONE)
        return np.asarray(mass.errors[0] > _BLURRED * mass.sizes[0])

    @property
    def atomic(self) -> bool:
        return not all(isinstance(support, Interval) for support in self.joint.supports)

    @property
    def spread(self) -> bool:
        """Whether some of the mass has a density."""
        return any(isinstance(support, Interval) for support in self.joint.supports)

    def nodes(self) -> QuadratureNodes:
        return QuadratureNodes.of(self.joint.integral((ONE,)), self.values, NODE_TOLERANCE)

    def ends(self) -> Floats:
        """The places where a posterior may have infinite mass."""
        ends = [end for s in self.joint.supports if isinstance(s, Stretch) for end in s.bounds()]
        return np.array([*ends, 0.0])
