"""Lower bounds on the posterior integral of a loss, over stretches of actions.

The integral is at least the sum, over cells of the parameter, of the cell's mass times the least
loss on the cell and the stretch. The cells come from the nodes of the posterior's quadrature: the
mass of a Gauss node lies between its two neighbours (the Chebyshev-Markov-Stieltjes inequalities).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.formula import Formula, const, substitute
from blythdsl.numerics import Flags, Indices
from blythdsl.objects.domains import Finite
from blythdsl.objects.numbers import Floats
from blythdsl_risks.bayes.posteriors import NODE_TOLERANCE, Posteriors
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from blythdsl_risks.bayes.scalar_loss import ScalarLoss

# Limits on effort: coarser cells only weaken a bound.
_BOXES, _FEWEST_CELLS = 60_000, 20


class LossBounds:
    """For one batch of posteriors. A bound is a share of the mass of the `whole` posterior."""

    def __init__(self, form: ScalarLoss, posteriors: Posteriors, whole: QuadratureNodes) -> None:
        self.form = form
        parts = posteriors.parts()
        part_nodes = [whole] if len(parts) == 1 else [part.nodes() for part in parts]
        self._parts = [
            (nodes, np.exp(nodes.log_mass - whole.log_mass), part.joint.supports[0])
            for nodes, part in zip(part_nodes, parts, strict=True)
        ]

    def below(self, item: Indices, low: Floats, high: Floats) -> Floats:
        """A bound for each stretch; infinite where the loss has no value."""
        total = np.zeros(len(item))
        for rows in np.array_split(np.arange(len(item)), 1 + len(item) * _FEWEST_CELLS // _BOXES):
            actions = {self.form.a.value: (low[rows, None], high[rows, None])}
            for loss, starts, stops, masses in self._cells(item[rows]):
                found = enclose(loss, {**actions, self.form.theta.value: (starts, stops)})
                least = np.where(found.is_undefined, np.inf, found.low)
                least = least - NODE_TOLERANCE * np.nan_to_num(abs(least), posinf=0)
                total[rows] += np.where(masses > 0, masses * least, 0).sum(axis=1)
        return np.where(np.isnan(total), -np.inf, total)

    def is_valued(self, item: Indices, at: Floats) -> Flags:
        """Whether the loss of each action has a value all over the posterior."""
        valued = np.ones(len(item), bool)
        for loss, starts, stops, masses in self._cells(item):
            boxes = {self.form.a.value: (at[:, None],) * 2, self.form.theta.value: (starts, stops)}
            valued &= (enclose(loss, boxes).is_valued | (masses == 0)).all(axis=1)
        return valued

    def _cells(self, item: Indices) -> Iterator[tuple[Formula, Floats, Floats, Floats]]:
        """For each part of the posteriors: the loss, and the ends and masses of its cells."""
        distinct, row = np.unique(item, return_inverse=True)
        most = max(_FEWEST_CELLS, _BOXES // (4 * max(len(item), 1)))
        for nodes, weight, support in self._parts:
            places, masses = nodes.places[distinct], nodes.shares[distinct] * weight[distinct, None]
            if places.dtype == object:
                for label in dict.fromkeys(places.ravel().tolist()):
                    loss = substitute(self.form.loss, {self.form.theta: const(label)})
                    mass = (masses * (places == label)).sum(axis=1, keepdims=True)[row]
                    yield loss, 0 * mass, 0 * mass, mass
                continue
            starts, stops, masses = _grouped(places, masses, most, not isinstance(support, Finite))
            yield self.form.loss, starts[row], stops[row], masses[row]


def _grouped(places: Floats, masses: Floats, most: int, spread: bool) -> tuple[Floats, ...]:
    """The ends and masses of runs of nodes. Each row shares its cells among the nodes that have
    mass in it, since another row may have a hundred times as many."""
    count, width = places.shape
    first = (masses > 0).argmax(axis=1)[:, None]
    spans = width - (masses[:, ::-1] > 0).argmax(axis=1)[:, None] - first
    most = min(most, spans.max(initial=1))
    size = -(-spans // most)
    cell = np.clip((np.arange(width) - first) // size, 0, most - 1)
    cell += most * np.arange(count)[:, None]
    sums: Any = np.bincount(cell.ravel(), masses.ravel(), count * most)
    firsts, places = first + size * np.arange(most), np.fmax.accumulate(places, axis=1)
    ends = firsts - spread, firsts + size - 1 + spread
    starts, stops = (np.take_along_axis(places, end.clip(0, width - 1), 1) for end in ends)
    return starts, stops, sums.reshape(count, most)
