"""The projection of a family as the user gets it: a distribution, with its audit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer
from blythdsl.formula import Formula
from blythdsl.measures import overlaid
from blythdsl.objects import Block, Evidence, Facts, Picture
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import Estimate
from blythdsl.sets import Set, lower_on
from blythdsl_projections.explain.audit import Lines as AuditLines
from blythdsl_projections.explain.audit import Row, audit_grid, audit_table
from blythdsl_projections.explain.fit import optimal_value, optimum_evidence
from blythdsl_projections.tilts.pieces import Lines, claims_in, explain_empty, infima
from blythdsl_projections.tilts.problem import Infimum, Multipliers

_FIELDS = ("attained", "kl", "multipliers", "residual", "gap", "status", "optimum", "backend")


def projection(context: Context, base: Measure, onto: Set) -> Tilt:
    pieces = lower_on(context, onto, base)
    if not (found := infima(context, base, pieces)):
        raise explain_empty(context, base, pieces)
    lines, solved = found[0]
    answer = solved.answer
    if any(each.answer.optimum == "local" for _, each in found):
        answer = replace(answer, optimum="local")
    return Tilt(base, lines, answer, solved.backend)


@dataclass(frozen=True, eq=False)
class Tilt(Measure):
    base: Measure
    lines: Lines
    answer: Infimum
    backend: str

    @property
    def kind(self) -> str:
        return "projection"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.base.shape

    @property
    def _law(self) -> Measure:
        if self.answer.law is None or not self.attained:
            hint = (
                "`.kl` is the infimum"
                + ", and `.limit` the distribution that members approach" * bool(self.answer.law)
            )
            raise NoAnswer(
                f"no member of the set is the closest to the base: {self.answer.reason}", hint=hint
            )
        return self.answer.law

    @property
    def underlying(self) -> Measure:
        return self._law.underlying if self.attained else self

    @property
    def unknowns(self) -> frozenset[str]:
        return frozenset()

    @property
    def blur(self) -> float:
        return self._law.blur

    @property
    def is_probability(self) -> bool:
        return self._law.is_probability

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        return self._law.components_over(at)

    def total_mass(self, context: Context) -> Estimate:
        return self._law.total_mass(context)

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        return self._law.expect(context, formulas, given)

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        return self._law.quantile(context, formula, level, given)

    @property
    def attained(self) -> bool:
        return self.answer.is_attained

    @property
    def method(self) -> str:
        return self.backend

    @property
    def evidence(self) -> Evidence:
        return optimum_evidence(is_local=self.answer.optimum == "local")

    @property
    def kl(self) -> Estimate:
        answer = self.answer
        found = optimal_value(
            answer.kl, answer.error + answer.gap, self.backend, is_local=answer.optimum == "local"
        )
        return found if math.isfinite(answer.kl) else replace(found, reason=answer.reason)

    @property
    def status(self) -> str:
        return (
            "not attained"
            if not self.attained
            else "boundary"
            if self.answer.is_on_a_face
            else "interior"
        )

    def _multipliers(self, context: Context) -> Any:
        """A row of them above a row of their errors, by line. A ball that does not bind has 0."""
        own, claims = self.answer.multipliers, claims_in(self.lines)
        found = (
            context.cached((self.answer, Multipliers), lambda: own(context))
            if isinstance(own, Multipliers)
            else own
        )
        every = np.zeros((2, len(self.lines)))
        every[:, [line in claims for line in self.lines]] = math.nan if found is None else found
        return every

    def _audit(self, context: Context) -> AuditLines:
        slopes, answer = self._multipliers(context), self.answer
        for claim, after, scale in zip(
            claims_in(self.lines), answer.values, answer.scales, strict=False
        ):
            ends = float(claim.low), float(claim.high)
            binds = min(abs(after - end) for end in ends) <= 1e-8 * scale + 16 * math.ulp(after)
            row = Row.of(claim.text, claim.read(context, self.base), ends, after, scale, binds)
            yield claim.origin, [row], slopes[:, [self.lines.index(claim)]]

    def field_names(self) -> Sequence[str]:
        return (
            *_FIELDS,
            "reason",
            "audit",
            *["limit"] * bool(self.answer.law),
            *super().field_names(),
        )

    def no_field(self, name: str) -> Any:
        if name == "limit":
            return NoAnswer(
                f"the infimum is {self.answer.kl}, so there is no limit: {self.answer.reason}"
            )
        return super().no_field(name)

    def field(self, context: Context, name: str) -> Any:
        if name == "multipliers":
            values, errors = self._multipliers(context)
            reason = (
                "" if np.isfinite(values).all() else "a target is at the edge of what is attainable"
            )
            return Estimate(values, errors, self.backend, reason)
        if name == "audit":
            return audit_table(context, self._audit(context))
        if name in ("residual", "gap", "optimum", "reason", "limit"):
            return getattr(self.answer, "law" if name == "limit" else name)
        return super().field(context, name)

    def exported(self, context: Context) -> Mapping[str, Any]:
        fields = {name: self.field(context, name) for name in (*_FIELDS, "reason")}
        return {"variables": tuple(self.shape), **fields}

    def summary(self, context: Context) -> Sequence[Block]:
        answer, lead = self.answer, f"Projection of a {self.base.kind}, by {self.backend}"
        if not self.attained:
            blocks: list[Block] = [
                f"{lead}: no member of the set is the closest, since {answer.reason}."
            ]
            return [
                *blocks,
                *audit_grid(self._audit(context), "limit"),
                Facts([("infimum of kl", self.kl)]),
            ]
        lead += ": a local optimum, the best found; the set is not convex" * (
            answer.optimum == "local"
        )
        checks = f"residual {answer.residual:.1g}, duality gap {answer.gap:.1g}"
        facts = Facts([("kl", self.kl), ("status", self.status), ("verified", checks)])
        return [
            lead,
            *audit_grid(self._audit(context)),
            facts,
            *self.moment_table(context),
        ]

    def pictures(self, context: Context) -> Sequence[Picture]:
        if len(self.coordinates) > 1:
            return self._law.pictures(context)
        return overlaid(context, {"base": self.base, "projection": self._law})
