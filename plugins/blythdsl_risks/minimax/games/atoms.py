"""Moving the atoms of a prior, and their masses, to where its Bayes risk is greatest.

The Bayes risk is B = min over rules d of the sum of m_i R(t_i, d). By the envelope theorem its
gradient is that of the sum with d held: R(t_i) in a mass, and m_i R'(t_i) in a place. Its Hessian
is that of the sum, less S S' for the rule's response; the row of S for a place is m_i times the
derivative of the row for its mass. Derivatives in t are five-point central differences.

B is concave in the masses but not in the places. So the step is Newton's with each curvature
replaced by its size, and damped as in the Levenberg-Marquardt method.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.game import Atoms, Game
from blythdsl_risks.minimax.games.responses import Responder, Response

NEWTON_STEPS = 60
# Atoms closer than this, in spacings of the grid, are one.
TOUCHING = 0.02
# Central differences for the first and second derivative, of values less that at the centre.
OFFSETS = np.array([-2.0, -1.0, 1.0, 2.0])
FIRST = np.array([1.0, -8.0, 8.0, -1.0]) / 12
SECOND = np.array([-1.0, 16.0, 16.0, -1.0]) / 12


def on_walls(game: Game, points: Floats) -> NDArray[np.bool_]:
    """For each point and axis, whether an atom there stays where it is."""
    held = np.ones(points.shape, bool)
    for column in game.free:
        held[:, column] = np.isin(points[:, column], game.walls[column])
    return held


def gathered(game: Game, atoms: Atoms, centres: Floats) -> Atoms:
    """One atom for each centre, holding the mass that lies nearest to it."""
    nearest = game.apart(atoms.points, centres).argmin(axis=1)
    shares = (nearest == np.arange(len(centres))[:, None]) * atoms.masses
    masses = shares.sum(axis=1)
    used = masses > 0
    means = shares[used] @ atoms.points / masses[used, None]
    real = ~on_walls(game, centres[used])
    return Atoms(np.where(real, means, centres[used]), masses[used] / masses.sum())


def merged(game: Game, atoms: Atoms, *, across_walls: bool = False) -> Atoms:
    """Join the atoms that touch; unless `across_walls`, not those on walls of their own."""
    held = on_walls(game, atoms.points)
    distinct = (atoms.points[:, None] != atoms.points) & held[:, None] & held
    if across_walls:
        distinct &= ~np.isclose(atoms.points[:, None], atoms.points, rtol=1e-9, atol=0)
    touching = (game.apart(atoms.points, atoms.points) < TOUCHING) & ~distinct.any(axis=2)
    centres: list[int] = []
    for index in np.lexsort((-atoms.masses, -held.sum(axis=1))):
        if not touching[index, centres].any():
            centres.append(index)
    if len(centres) == len(held):
        return atoms
    return gathered(game, atoms, atoms.points[sorted(centres)])


@dataclass(frozen=True, eq=False)
class QuadraticModel:
    """The Bayes risk near a prior, in scaled masses and then the scaled coordinates that move."""

    gradient: Floats
    hessian: Floats
    scales: Floats
    moving: tuple[NDArray[np.intp], NDArray[np.intp]]


def _quadratic(game: Game, atoms: Atoms, response: Response, risks: Floats) -> QuadraticModel:
    points, masses, count = atoms.points, atoms.masses, len(atoms.masses)
    atom, columns = np.nonzero(~on_walls(game, points))
    spacings = game.spacings(points)[atom, columns]
    clearance = [
        np.abs(game.walls[c] - points[o, c]).min() for o, c in zip(atom, columns, strict=True)
    ]
    steps = np.minimum(4e-3 * spacings, np.array(clearance) / 2.5)
    nudges = np.eye(points.shape[1])[columns] * steps[:, None]
    trials = (points[atom] + OFFSETS[:, None, None] * nudges).reshape(-1, points.shape[1])
    slopes = response.slopes(points)
    shares = masses[atom]
    gradient = risks - risks @ masses
    hessian = np.zeros((count + len(atom),) * 2)
    if len(atom):
        rises = response.risks(trials).reshape(4, -1) - risks[atom]
        turning = np.tensordot(FIRST, response.slopes(trials).reshape(4, len(atom), -1), 1)
        slopes = np.concatenate([slopes, turning * (shares / steps)[:, None]])
        place, risk_slopes = count + np.arange(len(atom)), FIRST @ rises / steps
        gradient = np.concatenate([gradient, shares * risk_slopes])
        hessian[atom, place] = hessian[place, atom] = risk_slopes
        hessian[place, place] = shares * (SECOND @ rises) / steps**2
        pairs = np.flatnonzero(np.diff(atom) == 0)
        if len(pairs):
            partials = _mixed_partials(
                response, points[atom[pairs]], nudges[pairs], nudges[pairs + 1]
            )
            partials *= shares[pairs] / steps[pairs] / steps[pairs + 1]
            hessian[place[pairs], place[pairs + 1]] = hessian[place[pairs + 1], place[pairs]] = (
                partials
            )
    scales = np.concatenate([np.sqrt(masses), spacings / np.sqrt(shares)])
    hessian = (hessian - slopes @ slopes.T) * scales * scales[:, None]
    return QuadraticModel(gradient * scales, hessian, scales, (atom, columns))


def _mixed_partials(response: Response, points: Floats, first: Floats, second: Floats) -> Floats:
    signs = list(itertools.product((-1, 1), repeat=2))
    corners = np.concatenate([points + a * first + b * second for a, b in signs])
    return np.asarray(np.prod(signs, axis=1) @ response.risks(corners).reshape(4, -1) / 4)


def _stepped(game: Game, atoms: Atoms, model: QuadraticModel, step: Floats) -> Atoms:
    step, count = step * model.scales, len(atoms.masses)
    points = atoms.points.copy()
    reach = 2 * game.spacings(points)[model.moving]
    points[model.moving] += np.clip(step[count:], -reach, reach)
    for column in game.free:
        walls = game.walls[column]
        after = np.clip(np.searchsorted(walls, atoms.points[:, column]), 1, len(walls) - 1)
        points[:, column] = np.clip(points[:, column], walls[after - 1], walls[after])
    masses = atoms.masses + step[:count]
    return merged(game, Atoms(points, masses).kept(masses > 0))


@dataclass(frozen=True, eq=False)
class Iterate:
    game: Game
    respond: Responder
    atoms: Atoms

    @cached_property
    def _response(self) -> Response:
        return self.respond(self.atoms)

    @cached_property
    def _risks(self) -> Floats:
        return self._response.risks(self.atoms.points)

    @cached_property
    def value(self) -> float:
        return float(self._risks @ self.atoms.masses)

    @cached_property
    def _model(self) -> QuadraticModel:
        return _quadratic(self.game, self.atoms, self._response, self._risks)

    @property
    def residual(self) -> float:
        """The size of the gradient, beside the value; NaN if there is no quadratic model."""
        model = self._model
        return float(np.abs(model.gradient).max() / abs(self.value) + 0 * model.hessian.sum())

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """The curvatures and their directions, with the total mass held."""
        normal = np.zeros(len(self._model.scales))
        normal[: len(self.atoms.masses)] = np.sqrt(self.atoms.masses)
        across = np.outer(normal, normal)
        flat = np.eye(len(normal)) - across
        sizes, turns = np.linalg.eigh(abs(self.value) * across - flat @ self._model.hessian @ flat)
        return np.abs(sizes), turns

    def stepped(self, damping: float) -> Iterate:
        if not self.residual < np.inf:
            return self
        sizes, turns = self._spectrum
        step = turns @ (self._model.gradient @ turns / (sizes + damping * abs(self.value)))
        return replace(self, atoms=_stepped(self.game, self.atoms, self._model, step))


def newton_ascent(game: Game, respond: Responder, atoms: Atoms) -> Atoms:
    """Damped Newton steps. An atom goes when its mass runs out, or when it meets another."""
    here, damping, before = Iterate(game, respond, atoms), 1e-5, np.inf
    for _ in range(NEWTON_STEPS):
        if not here.residual > 1e-13 or before / 2 < here.residual < 1e-11:
            break
        floor = here.value - 4e-15 * abs(here.value)
        for _ in range(12):
            trial = here.stepped(damping)
            if trial.value >= floor:
                break
            damping = max(damping * 8, 1e-10)
        else:
            break
        here, damping, before = trial, max(damping / 16, 1e-14), here.residual
    return here.atoms
