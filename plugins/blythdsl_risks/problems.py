"""The steps of the queries, posed as problems so that the reductions serve them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from blythdsl.decisions import (
    Choice,
    Prior,
    Quantities,
    Rule,
    Setting,
    Strategies,
    Weighting,
)
from blythdsl.errors import NoAnswer
from blythdsl.objects import Points
from blythdsl.objects.context import Context, Problem
from blythdsl.objects.domains import Variable
from blythdsl.objects.numbers import Estimate

T = TypeVar("T")


class _Step(Problem[T]):
    area = "risks"


@dataclass(frozen=True, eq=False)
class BayesFormulas(_Step[tuple[Choice, ...]]):
    """The Bayes rule as formulas in the observations. What has no closed form is `opaque`."""

    setting: Setting
    prior: Prior


@dataclass(frozen=True, eq=False)
class PosteriorLosses(Quantities):
    """The least posterior expected loss at each of N observations."""

    setting: Setting
    prior: Prior
    at: Points

    def verified(self, context: Context, answer: Estimate) -> Estimate:
        improper = np.isnan(answer.value)
        if improper.any():
            place = self.at.text(int(improper.argmax()))
            raise NoAnswer(f"the posterior at {place} is improper, so it has no expected loss")
        return super().verified(context, answer)


@dataclass(frozen=True, eq=False)
class Normalisers(Quantities):
    """log m(x), the likelihood integrated against the prior, at each of N observations."""

    setting: Setting
    prior: Prior
    at: Points


@dataclass(frozen=True, eq=False)
class Masses(Quantities):
    """Z, the mass of the weighted prior, for each weight."""

    setting: Setting
    prior: Prior
    weights: Weighting = field(default_factory=Weighting)


@dataclass(frozen=True, eq=False)
class Gaps(Quantities):
    """G, the rule's integrated risk less the least possible, for each weight.

    It is posed only where the mass and the integrated risk are finite. Solve it as the integral
    of the posterior regret, since a difference of two risks loses the digits.
    """

    setting: Setting
    rule: Rule
    prior: Prior
    weights: Weighting


@dataclass(frozen=True, eq=False)
class BuiltTaper(_Step[Weighting]):
    """Weights for Blyth's method, one for each index, that lie in [0, 1] and rise to 1."""

    setting: Setting
    rule: Rule
    prior: Prior
    indices: Sequence[float]


@dataclass(frozen=True, eq=False)
class BoundedRisk(_Step[Strategies]):
    """The rule with the least integrated risk, of those whose risk is at most `level` in a region.

    The `region` is the model's parameters on closed and bounded domains. The answer's masses are
    the bound's multipliers, and with no rule the Bayes rule of the prior plus those atoms is
    meant. `bayes` checks it afresh.
    """

    setting: Setting
    prior: Prior
    region: tuple[Variable, ...]
    level: float
