"""A measure divided by its mass: a posterior, or a proper prior."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blythdsl.errors import NoAnswer
from blythdsl.formula import Formula, const
from blythdsl.objects import Block, Evidence, Facts
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import EPSILON, Estimate

_FIELDS = ("normalizer", "log_normalizer", "proper")


@dataclass(frozen=True, eq=False)
class Normalised(Measure):
    """If the mass of the `unscaled` components is 0 or infinite, they stand as they are."""

    noun: str
    variables: Mapping[str, int | None]
    unscaled: tuple[Component, ...]
    mass: Integrals
    has_levels: bool = False

    @property
    def kind(self) -> str:
        return self.noun

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.variables

    @property
    def proper(self) -> bool:
        return bool(self.mass.status[0, 0] == Status.FINITE and self.mass.values[0, 0] > 0)

    @property
    def is_probability(self) -> bool:
        return self.proper

    @property
    def method(self) -> str:
        return self.mass.method

    @property
    def evidence(self) -> Evidence:
        return self.mass.evidence

    @property
    def normalizer(self) -> Estimate:
        return self.mass.estimate(any_size=True)[0]

    @property
    def log_normalizer(self) -> Estimate:
        value, error = float(self.mass.values[0, 0]), float(self.mass.errors[0, 0])
        if not self.proper:
            log = math.inf if value else -math.inf
            return Estimate(log, 0.0, self.method, self.fault, self.evidence)
        log = float(self.mass.log_scale[0]) + math.log(value)
        return Estimate(log, error / value + EPSILON * abs(log), self.method, "", self.evidence)

    @property
    def fault(self) -> str:
        if self.mass.status[0, 0] == Status.FINITE:
            return "its normalizer is 0, since the prior gives these observations no chance"
        return f"its normalizer is infinite, since {self.mass.reasons[0, 0]}"

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        parts = self.unscaled
        if self.proper:
            # Not folded: the reciprocal of a long sample's normalizer is past any float.
            scale = Formula("exp", (const(-self.log_normalizer.value),))
            parts = tuple(part.times(scale) for part in parts)
        renaming = dict(zip(self.coordinates, at, strict=True))
        return tuple(part.substituted(renaming) for part in parts)

    def _require_proper(self) -> None:
        if not self.proper:
            raise NoAnswer(
                f"this {self.noun} is improper, so it has no probabilities or expectations: "
                f"{self.fault}",
                hint="test `.proper` first",
            )

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        self._require_proper()
        return super().expect(context, formulas, given)

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        self._require_proper()
        return super().quantile(context, formula, level, given)

    def field_names(self) -> Sequence[str]:
        return (*_FIELDS, *super().field_names())

    def exported(self, context: Context) -> Mapping[str, Any]:
        fields = {name: getattr(self, name) for name in _FIELDS[::-1]}
        return {"variables": tuple(self.shape), **fields}

    def summary(self, context: Context) -> Sequence[Block]:
        if not self.proper:
            return [f"An improper {self.noun}: {self.fault}."]
        return [
            f"A {self.noun} on {self.support_text}.",
            Facts([("normalizer", self.normalizer)]),
            *self.moment_table(context),
        ]
