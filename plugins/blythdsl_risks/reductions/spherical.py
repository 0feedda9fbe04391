"""Priors that depend only on a distance, and their posteriors for spherical normal data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, leading_term
from blythdsl.decisions import Prior, Setting
from blythdsl.errors import NoAnswer
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    Opaque,
    add,
    const,
    exp,
    log,
    opaque,
    substitute,
    var,
)
from blythdsl.integration import Integral, log_of_positive
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE, REAL, Finite, Interval
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Landmark
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.invariants import Vector, centre_in, merged_exponentials, radial_form
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.shells import Shell, log_sphere_area
from blythdsl_risks.chebyshev import Pieces
from blythdsl_risks.expectations.estimates import for_integrals, mean_where_known

_FARTHEST_OCTAVE = 40


@dataclass(frozen=True)
class RadialPrior:
    """A density in `radius` = |vector - centre|, and a point mass at the centre."""

    vector: Vector
    centre: Vector
    radius: Formula
    density: Formula
    atom: Formula = ZERO
    scales: tuple[Formula, ...] = ()

    def along(self, formula: Formula) -> Formula | None:
        return radial_form(formula, self.vector, self.centre, self.radius)

    @cached_property
    def has_power_tail(self) -> bool:
        """Then the prior is locally flat far out, and moves distant data by next to nothing."""
        lead = leading_term(self.density, self.radius, np.inf)
        return not isinstance(lead, str) and lead.is_power

    def times(self, weight: Formula) -> RadialPrior:
        """With a weight that is written in the radius."""
        at_centre = substitute(weight, {self.radius: ZERO})
        return replace(self, density=self.density * weight, atom=self.atom * at_centre)

    def components(self, factor: Formula = ONE, *marks: Landmark) -> list[Component]:
        """The prior as a measure on the radius, times a factor."""
        rho, p = self.radius, len(self.vector)
        area = exp(log_sphere_area(p) + (p - 1) * log(rho))
        own = tuple(Landmark(rho, p**0.5 * scale, scale) for scale in self.scales)
        parts = [Component(((rho, POSITIVE),), area * self.density * factor, marks + own)]
        if self.atom is not ZERO:
            parts.append(Component(((rho, Finite((ZERO,))),), self.atom * factor))
        return parts


def is_everywhere(part: Component) -> bool:
    return all(isinstance(d, Interval) and d.formulas == REAL.formulas for _, d in part.domains)


def radial_prior(setting: Setting, prior: Prior, weight: Formula = ONE) -> RadialPrior | None:
    """The prior times a weight, if the model has one vector parameter and that is radial in it."""
    parameter, *others = setting.model.parameters
    spread = [part for part in prior.components if is_everywhere(part)]
    if others or len(parameter.coordinates) < 2 or len(prior.masses) or not spread:
        return None
    vector = parameter.coordinates
    densities = [merged_exponentials(part.density) for part in spread]
    centre = centre_in([*densities, weight], vector)
    moved = "" if set(centre) == {ZERO} else " - centre"
    scales = tuple(dict.fromkeys(mark.scale for part in spread for mark in part.landmarks[:1]))
    flat = RadialPrior(vector, centre, var(f"norm({parameter.name}{moved})"), ONE, ZERO, scales)
    forms = [flat.along(formula) for formula in (weight, *densities)]
    atoms = [part for part in prior.components if part not in spread]
    here = tuple((theta, Finite((c,))) for theta, c in zip(vector, centre, strict=True))
    if any(part.domains != here for part in atoms) or None in forms:
        return None
    factor, *radial = (form for form in forms if form)
    atom = substitute(add(*(a.density for a in atoms)), dict(zip(vector, centre, strict=True)))
    return replace(flat, density=add(*radial), atom=atom).times(factor)


@dataclass(frozen=True, eq=False)
class RadialPosterior:
    """Its mean is `centre + gain(|x - centre|) * (x - centre)`."""

    prior: RadialPrior
    observations: Vector
    sd: Formula
    context: Context | None

    @cached_property
    def shell(self) -> Shell:
        name = self.observations[0].value.partition("[")[0]
        p = len(self.observations)
        return Shell(p, self.sd, var(f"norm({name})"), self.prior.radius, var("versine"))

    def integral(self, *factors: Formula) -> Integral:
        """The unnormalised posterior's integrals of 1 and of the factors, for each |x - centre|."""
        shell = self.shell
        mark = shell.landmark(shell.distance, shell.radius)
        parts = self.prior.components(shell.averaged_density, mark)
        return Integral(parts, (ONE, *factors), context=self.context)

    @property
    def drift(self) -> Formula:
        """Its mean is the length of the posterior mean less that of x, free of cancellation."""
        shell = self.shell
        return shell.distance - shell.radius - shell.distance * shell.mean_versine

    @cached_property
    def _gains(self) -> Integral:
        return self.integral(self.shell.pull)

    @cached_property
    def _drifts(self) -> Integral:
        return self.integral(self.drift)

    def run(self, integral: Integral, radii: Floats, more: Points | None = None) -> Integrals:
        return integral.run({self.shell.radius.value: radii, **(more or {})}, 1e-11)

    def gains(self, radii: Floats) -> Estimate:
        found = self.run(self._gains, radii)
        if (found.status[0] == Status.PLUS_INFINITY).any():
            why = found.reasons[0][found.status[0] == Status.PLUS_INFINITY][0]
            raise NoAnswer(f"the posterior is improper, so it has no mean: {why}")
        return found.ratio(1)

    def sampled(self, far: bool, radii: Floats) -> tuple[Floats, Floats]:
        """Near the centre the gain, and far from it the drift; NaN where unverified."""
        value, error = mean_where_known(self.run(self._drifts if far else self._gains, radii), 1)
        return value[:, None], error[:, None]

    def radii(self, at: Points) -> Floats:
        return np.asarray(np.linalg.norm(self.offsets(at), axis=1))

    def offsets(self, at: Points) -> Floats:
        pairs = zip(self.observations, self.prior.centre, strict=True)
        return np.stack([at[x.value] - float(c.value) for x, c in pairs], axis=1)

    @cached_property
    def constant_gain(self) -> Formula | None:
        """The gain for a flat or a normal prior."""
        rho = self.prior.radius
        powers = Algebra({rho.value: (0, np.inf)}).powers(log_of_positive(self.prior.density), rho)
        if powers is None or not powers.keys() <= {0, 2} or self.prior.atom is not ZERO:
            return None
        precision = 1 - 2 * self.sd**2 * powers.get(Fraction(2), ZERO)
        return 1 / precision if precision.is_constant and precision.value > 0 else None

    @cached_property
    def action(self) -> tuple[Formula, ...]:
        pairs = list(zip(self.observations, self.prior.centre, strict=True))
        gain = self.constant_gain
        if gain is None:
            self.gains(np.zeros(1))
            gain = opaque(Gain(self), add(*((x - c) ** 2 for x, c in pairs)) ** Fraction(1, 2))
        return tuple(c + gain * (x - c) for x, c in pairs)


class Gain(Opaque):
    """The gain as a function of the radius, interpolated on each octave when it is first needed."""

    name = "gain"

    def __init__(self, posterior: RadialPosterior) -> None:
        self._posterior = posterior
        self._unit = float(posterior.sd.value) * (2 + len(posterior.observations) ** 0.5)
        self._octaves: dict[int, Pieces] = {}

    def with_error(self, radii: Any) -> tuple[Floats, Floats]:
        radii = np.asarray(radii, float)
        values, errors = np.full(radii.shape, np.nan), np.zeros(radii.shape)
        with np.errstate(all="ignore"):
            octaves = np.maximum(np.floor(np.log2(radii / self._unit)) + 1, 0)
        for octave in np.unique(octaves[octaves <= _FARTHEST_OCTAVE]).astype(int):
            here = octaves == octave
            value, error = self._pieces(octave)(radii[here])
            values[here] = 1 + value / radii[here] if octave else value
            errors[here] = error / radii[here] if octave else error
        return values, errors

    def _pieces(self, octave: int) -> Pieces:
        if octave not in self._octaves:
            high = np.array([self._unit * 2.0**octave])
            self._octaves[octave] = Pieces.of(
                lambda radii: self._posterior.sampled(octave > 0, radii),
                high / 2 * (octave > 0),
                high,
            )
        return self._octaves[octave]

    def tail(self, point: float, side: int, radius: Formula) -> Formula | None:
        if point < np.inf:
            return const(float(self(np.array([point]))[0]))
        return ONE if self._posterior.prior.has_power_tail else None


def radial_posterior(
    context: Context, setting: Setting, prior: Prior, weight: Formula = ONE
) -> RadialPosterior | None:
    def found() -> RadialPosterior | None:
        block, *others = observations_in(setting).blocks
        if others or not block.is_spherical or block.means != setting.parameters:
            return None
        sd, radial = block.normals[0].parameters["sd"], radial_prior(setting, prior, weight)
        if not (radial and sd.is_constant):
            return None
        return RadialPosterior(radial, block.coordinates, sd, for_integrals(context))

    return context.cached((RadialPosterior, setting, prior, weight), found)


def radial_rule(
    context: Context, setting: Setting, prior: Prior, weight: Formula = ONE
) -> RadialPosterior | None:
    """The posterior whose mean is the Bayes action: a weight in the loss joins the prior."""
    if len(setting.parameters) < 2 or setting.is_tied:
        return None
    squares = loss_shape(setting).squared_error
    if not (squares and squares.is_even and squares.targets == setting.parameters):
        return None
    return radial_posterior(context, setting, prior, squares.weights[0] * weight)
