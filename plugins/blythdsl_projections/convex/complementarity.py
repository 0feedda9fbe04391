"""Slacks and their multipliers, as every interior-point method here steps them.

An inequality has a slack s > 0 and a multiplier z > 0. On the central path s z = t, a target that
falls to 0. Newton's method on that equation gives z ds + s dz = t - s z, so

    dz = t / s - z - (z / s) ds.

Here t / s is minus the gradient of the barrier -t log s, and z / s is the diagonal that the pair
adds to the Newton system once dz is eliminated.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from blythdsl.objects.numbers import Floats


class SlackPairs:
    """Each pair's target is `share` times the barrier.

    Slacks are variables of their own, so that they keep their digits when they are tiny.
    """

    def __init__(self, slack: Floats, multiplier: Floats, share: float = 1.0) -> None:
        self.slack, self.multiplier, self.share = slack, multiplier, share

    @staticmethod
    def centred(slack: Floats, share: float, barrier: float) -> SlackPairs:
        return SlackPairs(slack, share * barrier / slack, share)

    @property
    def diagonal(self) -> Floats:
        return self.multiplier / self.slack

    def barrier_gradient(self, barrier: Floats | float) -> Floats:
        return self.share * barrier / self.slack

    def aim(self, change: Floats, barrier: Floats | float) -> None:
        """Set the step, from that of the slacks."""
        self.change = change
        self.multiplier_change = (
            self.barrier_gradient(barrier) - self.multiplier - self.diagonal * change
        )

    def advance(self, primal: float, dual: float) -> None:
        self.slack = self.slack + primal * self.change
        self.multiplier = self.multiplier + dual * self.multiplier_change

    def imbalance(self, barrier: float) -> float:
        """How far the products are from their target, as a multiple of it."""
        products = self.slack * self.multiplier
        return float(np.abs(products / (self.share * barrier) - 1).max(initial=0))


def shrinkage(all_pairs: Iterable[SlackPairs]) -> Floats:
    """The greatest fraction of a slack, and of a multiplier, that the full step would remove.

    The step to the boundary is its reciprocal. It is NaN if any step is.
    """
    changes = [
        (
            (pairs.change / pairs.slack).min(initial=0),
            (pairs.multiplier_change / pairs.multiplier).min(initial=0),
        )
        for pairs in all_pairs
    ]
    falls: Floats = -np.array(changes).min(axis=0)
    return falls
