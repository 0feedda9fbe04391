"""A spherical normal vector by its length and its angle to the mean."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from blythdsl.analysis import Algebra
from blythdsl.formula import ZERO, Formula, exp, log, opaque, substitute
from blythdsl.objects.domains import POSITIVE, interval
from blythdsl.objects.measures import Component, Landmark
from blythdsl_risks.analysis.bessel import MeanVersine, Pull, SphereAverage
from blythdsl_risks.analysis.factors import Factor


def log_sphere_area(dimension: int) -> float:
    return math.log(2) + dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2)


@dataclass(frozen=True)
class Shell:
    """A spherical normal vector by its `radius` and its `versine`: 1 - cos(angle to the mean).

    `distance` is the length of the mean.
    """

    dimension: int
    sd: Formula
    radius: Formula
    distance: Formula
    versine: Formula

    @property
    def _concentration(self) -> Formula:
        return self.radius * self.distance / self.sd**2

    @property
    def _on_the_ray(self) -> Formula:
        """The log-density of the whole vector where the angle is zero."""
        scale = self.dimension * (log(self.sd) + math.log(2 * math.pi) / 2)
        return -(((self.radius - self.distance) / self.sd) ** 2) / 2 - scale

    @property
    def averaged_density(self) -> Formula:
        """The density of the vector, averaged over the sphere: symmetric in the two lengths."""
        if self.distance is ZERO:
            return exp(self._on_the_ray)
        return exp(self._on_the_ray) * opaque(SphereAverage(self.dimension), self._concentration)

    @property
    def mean_versine(self) -> Formula:
        return opaque(MeanVersine(self.dimension), self._concentration)

    @property
    def pull(self) -> Formula:
        """The mean vector's average along the observed one, over the observed length."""
        return (self.distance / self.sd) ** 2 * opaque(Pull(self.dimension), self._concentration)

    @property
    def moments(self) -> tuple[Formula, Formula, Formula]:
        """a, b and c: given the radius, x has mean a m, and x x' has mean b m m' + c I."""
        near, next_ = (
            (self.radius / self.sd) ** 2 * opaque(Pull(p), self._concentration)
            for p in (self.dimension, self.dimension + 2)
        )
        return near, near * next_, near * self.sd**2

    def area(self, length: Formula) -> Formula:
        return exp(log_sphere_area(self.dimension) + (self.dimension - 1) * log(length))

    def landmark(self, length: Formula, other: Formula) -> Landmark:
        place = (other**2 + (self.dimension - 1) * self.sd**2) ** Fraction(1, 2)
        return Landmark(length, place, self.sd)

    def squared_error(self, gain: Formula) -> Formula:
        """|gain * vector - mean|^2, in terms that do not cancel."""
        length = gain * self.radius
        return (length - self.distance) ** 2 + 2 * length * self.distance * self.versine

    def is_linear(self, integrand: Formula) -> bool:
        powers = Algebra(over=self.versine.variables).powers(integrand, self.versine)
        return powers is not None and powers.keys() <= {0, 1}

    def averaged(self, integrand: Formula) -> tuple[Formula, Factor]:
        """The integrand and its factor, without the angle if the integrand is linear in it."""
        r, v = self.radius, self.versine
        mark = self.landmark(r, self.distance)
        if self.is_linear(integrand):
            density = self.area(r) * self.averaged_density
            factor = Factor((Component(((r, POSITIVE),), density, (mark,)),))
            return substitute(integrand, {v: self.mean_versine}), factor
        p, k = self.dimension, self._concentration
        ring = log_sphere_area(p - 1) + Fraction(p - 3, 2) * (log(v) + log(2 - v))
        density = exp(self._on_the_ray + (p - 1) * log(r) + ring - k * v)
        marks = mark, Landmark(v, (p - 1) / (p - 1 + 2 * k), math.sqrt(p) / (p + k))
        domains = (r, POSITIVE), (v, interval(0, 2))
        return integrand, Factor((Component(domains, density, marks),))
