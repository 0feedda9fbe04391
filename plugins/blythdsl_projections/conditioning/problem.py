"""What the two ways of computing a posterior are asked, and what they answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from blythdsl.errors import NoAnswer
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import Piece
from blythdsl.tables import Table
from blythdsl_projections.conditioning.priors import Prior
from blythdsl_projections.sanov.piece_chance import LogChance

Side: TypeAlias = Literal["sample", "truth"]


@dataclass(frozen=True, eq=False)
class Experiment:
    """A truth from the prior on `truths`, then n draws from it, which fell in `samples`."""

    table: Table
    samples: Sequence[Piece]
    truths: Sequence[Piece]
    prior: Prior
    n: int
    seed: int

    @property
    def size(self) -> int:
        return len(self.prior.alpha)

    def impossible(self) -> NoAnswer:
        return NoAnswer(
            f"there is no posterior: no sample of size {self.n:,} lies in the sample's set",
            hint="take another `n`, or widen an equality into a band with `within`",
        )


@dataclass(frozen=True, eq=False)
class Posterior:
    """`errors` cover the true ones. `deviations` are standard errors, which only sampling has."""

    experiment: Experiment
    evidence: LogChance
    means: dict[Side, Floats]
    errors: dict[Side, Floats]
    deviations: dict[Side, Floats]

    def near(self, context: Context, side: Side, centre: Floats, radius: float) -> Estimate:
        """The chance that the sample or the truth is within a Euclidean distance of a point."""
        raise NotImplementedError


def massless_prior() -> NoAnswer:
    return NoAnswer("the prior is 0 throughout the truth's set")
