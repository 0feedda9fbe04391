"""The kinks that all of a few actions' losses share, as a regret has those of the best action."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.formula import ZERO, Formula, add, transform
from blythdsl_risks.analysis.losses import LossShape, is_smooth


@dataclass(frozen=True)
class Regret:
    """Each action's loss is `shared` plus its `own`. The first has a mean if all `pieces` do."""

    shared: Formula
    own: tuple[Formula, ...]
    pieces: tuple[Formula, ...] = ()

    @property
    def is_nonnegative(self) -> bool:
        """Whether each loss is c (|u| + r u), with c > 0 and |r| <= 1, as between two actions."""
        size, kink = self.shared.split_coefficient()
        if kink.op != "abs" or size <= 0:
            return False
        ratios = (Algebra().ratio(own, kink.args[0]) for own in self.own)
        return all(ratio is not None and abs(ratio) <= size for ratio in ratios)

    @classmethod
    @lru_cache(maxsize=64)
    def of(cls, shape: LossShape) -> Regret | None:
        """None unless the actions are few. Nothing is shared unless that leaves no kink."""
        if shape.few_actions is None or shape.action.size is not None:
            return None
        losses = tuple(shape.at([a]) for a in shape.few_actions)
        whole, names = cls(ZERO, losses), shape.loss.variables
        if all(is_smooth(loss, names) for loss in losses):
            return whole
        algebra = Algebra()
        try:
            sums = [algebra.terms(loss, names) for loss in transform(losses, _by_absolute_value)]
        except TooLarge:
            return whole
        kinks, *others = ({t: c for t, c in s.items() if not is_smooth(t, names)} for s in sums)
        pieces = tuple(arg for kink in kinks for arg in kink.args)
        if (
            any(each != kinks for each in others)
            or any(kink.op not in ("abs", "max", "min") for kink in kinks)
            or not all(is_smooth(piece, names) for piece in pieces)
        ):
            return whole
        own = tuple(add(*(c * t for t, c in s.items() if t not in kinks)) for s in sums)
        return cls(add(*(c * t for t, c in kinks.items())), own, pieces)


def loss_by_cases(shape: LossShape) -> Formula:
    """The loss with a term for each action, if they are few, so that each has a mean of its own."""
    regret = Regret.of(shape)
    return regret.shared + shape.by_cases(regret.own) if regret else shape.written


def _by_absolute_value(node: Formula) -> Formula | None:
    """So that max(p, q) - p and max(p - q, 0) show the same kink."""
    if node.op not in ("max", "min") or len(node.args) != 2:
        return None
    u, v = node.args
    return (u + v + abs(u - v) * (1 if node.op == "max" else -1)) / 2
