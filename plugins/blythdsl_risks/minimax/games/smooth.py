"""The least favourable prior where the Bayes risk is smooth.

A prior is least favourable if and only if its Bayes rule's risk is greatest at its atoms. Masses on
a grid show where those are, and Newton's method then moves them off the grid. Where it cannot, the
peaks of the risk join the grid until the bounds meet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.objects.numbers import Floats
from blythdsl_risks.minimax.games.atoms import gathered, merged, newton_ascent
from blythdsl_risks.minimax.games.game import Atoms, Game, Solution, closest
from blythdsl_risks.minimax.games.interior_point import maximise_bayes_risk
from blythdsl_risks.minimax.games.prior_classes import PriorClass, Round, best_rounds, highest_peaks
from blythdsl_risks.minimax.games.responses import Responder, Response

MOST_POINTS = 900


@dataclass(frozen=True, eq=False)
class Assessment(Solution[Response]):
    """A prior and its Bayes rule, with the risk at the atoms and at the peaks."""

    risks: Floats
    peaks: Floats
    heights: Floats


def assess(game: Game, respond: Responder, atoms: Atoms) -> Assessment:
    rule = respond(atoms)
    risks = rule.risks(atoms.points)
    lower = float(risks @ atoms.masses)
    peaks, heights = game.peaks(rule.risks, lower)
    return Assessment(atoms, rule, lower, max(heights.max(), risks.max()), risks, peaks, heights)


def best_weights(respond: Responder, priors: PriorClass) -> Floats:
    def oracle(weights: Floats) -> tuple[Floats, Callable[[], Floats]]:
        # While the weights do not total 1, the slopes must be those of the weights as they are.
        atoms = priors.prior(weights)
        found, points = respond(replace(atoms, masses=atoms.masses * weights.sum())), priors.points
        return priors.mixed(found.risks(points)), lambda: priors.mixed(found.slopes(points))

    weights = maximise_bayes_risk(oracle, priors.polytope)
    return np.asarray(weights / weights.sum())


def solve_smooth(
    game: Game, respond: Responder, priors: PriorClass | None = None, rounds: int = 12
) -> Solution[Response]:
    """Against a class of priors on fixed points; or against any prior, in so many `rounds`."""
    if priors is not None:
        return best_rounds(_rounds(respond, priors))[1]
    points, seen = game.start, []
    for turn in range(rounds):
        gridded = assess(game, respond, Atoms(points, best_weights(respond, PriorClass(points))))
        support = gridded.atoms.active(gridded.risks)
        seen.append(gridded)
        if gridded.closed:
            tried = (assess(game, respond, each) for each in _simpler(game, respond, support))
            return next((each for each in tried if each.closed), gridded)
        if rounds > 1 and game.free and turn < rounds / 3:
            seen.append(optimise_atoms(game, respond, gathered(game, support, gridded.peaks)))
            if seen[-1].closed:
                return seen[-1]
        new = highest_peaks(gridded.peaks, gridded.heights, gridded.lower)
        grown = np.unique(np.concatenate([points, new]), axis=0)
        if len(grown) == len(points) or len(grown) > MOST_POINTS:
            break
        points = grown
    return closest(seen)


def _rounds(respond: Responder, priors: PriorClass) -> Iterator[Round[Response]]:
    while True:
        weights = best_weights(respond, priors)
        atoms = priors.prior(weights)
        rule = respond(atoms)
        lower = float(rule.risks(atoms.points) @ atoms.masses)
        upper, following = priors.against(rule.risks, weights)
        yield Round(atoms, rule, lower, upper, priors, weights)
        if following is priors:
            return
        priors = following


def optimise_atoms(game: Game, respond: Responder, atoms: Atoms) -> Assessment:
    """Move the atoms; while the risk peaks above them, add one there and move them again."""
    seen: list[Assessment] = []
    for _ in range(4):
        found = assess(game, respond, newton_ascent(game, respond, merged(game, atoms)))
        seen.append(found)
        if found.closed or found is not closest(seen):
            break
        old, new = found.atoms, found.peaks[found.heights >= found.upper - found.gap / 10]
        masses = np.concatenate([old.masses, np.full(len(new), old.masses.min() / 20)])
        atoms = Atoms(np.concatenate([old.points, new]), masses / masses.sum())
    return closest(seen)


def _simpler(game: Game, respond: Responder, atoms: Atoms) -> Iterator[Atoms]:
    fewest = _fewest(respond, atoms)
    if len(fewest.masses) <= 40:
        yield newton_ascent(game, respond, merged(game, fewest))
    yield from (fewest, atoms)


def _fewest(respond: Responder, atoms: Atoms) -> Atoms:
    """A prior with the same Bayes rule and few atoms: its conditions are linear in the masses."""
    from scipy.optimize import nnls

    if len(atoms.masses) < 3:
        return atoms
    conditions = (respond(atoms).slopes(atoms.points) * atoms.masses[:, None]).T
    conditions /= np.maximum(np.abs(conditions).sum(axis=1, keepdims=True), 1e-300)
    matrix = np.vstack([conditions, atoms.masses])
    try:
        factors = nnls(matrix, matrix.sum(axis=1))[0]
    except RuntimeError:
        return atoms
    return Atoms(atoms.points, atoms.masses * factors).kept(factors > 1e-9)
