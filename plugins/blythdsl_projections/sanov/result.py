"""The result of `sanov`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaln

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.objects import Block, Evidence, Facts, Grid, Picture, Value
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Estimate
from blythdsl.sets import Empty, Piece, Set, Solution, View, lower
from blythdsl.tables import Table
from blythdsl_projections.explain.fit import optimal_value
from blythdsl_projections.explain.side_by_side import distribution_pictures, outcome_grid
from blythdsl_projections.joint.optimum import occupied
from blythdsl_projections.sanov.closest import Bracket
from blythdsl_projections.sanov.lattice import Lattice
from blythdsl_projections.sanov.piece_chance import LogChance, Part
from blythdsl_projections.sanov.unions import Target, least_rate, parts_of
from blythdsl_projections.solvers.projection import solve_piece

_FIELDS = (
    *("probability", "log_probability", "lower", "upper", "log_lower", "log_upper", "rate"),
    *("lattice_rate", "sample", "n", "method", "standard_error", "relative_error"),
)
# These come from projections and from samples that were checked, however the chance was found.
_NOT_SAMPLED = ("lower", "upper", "log_lower", "log_upper", "rate", "n")
_ROWS = {"upper": "upper bound", "probability": "probability", "lower": "lower bound"}


def _log_sum(logs: Sequence[float]) -> float:
    return float(np.logaddexp.reduce(logs, initial=-np.inf))


def _projection(context: Context, piece: Piece) -> Solution:
    try:
        return solve_piece(context, piece).answer
    except Unverified:
        if not piece.of(View):
            raise
        # The chance of a piece that is not convex is found without its projection.
        return Solution(piece.base, optimum="local", kl=math.inf, gap=0.0)


@dataclass(frozen=True, eq=False)
class Chance(Value):
    """The fields that need the closest sample are computed when they are asked for."""

    table: Table
    name: str
    n: int
    pieces: Sequence[Piece]
    targets: Sequence[Target]
    parts: Sequence[Part]

    @classmethod
    def of(cls, context: Context, table: Table, event: Set, n: int, seed: int) -> Chance:
        pieces, targets = lower(context, event, table, draws=n), []
        for piece in pieces:
            with suppress(Empty):
                targets.append(Target(Lattice.of(piece, n), _projection(context, piece)))
        if not targets:
            # A set that only needs outcomes of probability 0 has chance 0; an empty one is a fault.
            occupied(context, pieces)
        targets.sort(key=lambda target: target.projection.kl)
        parts = parts_of(targets, table.probs, seed) if targets else []
        return cls(table, event.name, n, pieces, targets, parts)

    @cached_property
    def chance(self) -> LogChance:
        """The sum of the parts. Their errors add, and their standard errors add in squares."""
        parts = self.parts
        method = " and ".join(dict.fromkeys(p.method for p in parts if p.method)) or "enumeration"
        log = min(_log_sum([part.log_chance for part in parts]), 0.0)
        if log == -math.inf:
            return LogChance(log, 0.0, method)
        error = math.exp(_log_sum([part.log_error for part in parts]) - log)
        deviation = math.exp(_log_sum([2 * part.log_deviation for part in parts]) / 2 - log)
        return LogChance(log, error + self.n * self.table.weight_error, method, deviation)

    @property
    def method(self) -> str:
        return self.chance.method

    @property
    def evidence(self) -> Evidence:
        return min((part.evidence for part in self.parts), default=Evidence.COMPUTED)

    @property
    def evidence_by_field(self) -> Mapping[str, Evidence]:  # type: ignore[override]
        return {name: self.evidence for name in _FIELDS if name not in _NOT_SAMPLED}

    @property
    def sample(self) -> Table:
        if self.chance.log == -math.inf:
            raise NoAnswer(f"there is no conditional mean: {self._impossible}")
        shares = np.exp([part.log_chance - self.chance.log for part in self.parts])
        mean = shares @ [part.mean for part in self.parts]
        noise = float(np.max(shares * [part.mean_error for part in self.parts]))
        # One sampled piece's conditional mean does not share the error of its chance.
        is_alone = noise and len(self.parts) == 1
        shared = self.n * self.table.weight_error if is_alone else self.chance.error
        return self.table.reweighted(mean * self.n, noise + 2 * shared)

    @property
    def _impossible(self) -> str:
        return f"no sample of size {self.n:,} from this table lies in `{self.name}`"

    def _bracket(self, context: Context) -> Bracket:
        return context.cached(
            (self, Bracket), lambda: least_rate(self.targets, self.parts, self.table.probs)
        )

    def _rate(self, context: Context) -> Estimate:
        if not self.targets:
            return Estimate(
                math.inf, 0.0, "projection", "the set needs an outcome of probability 0"
            )
        found = self.targets[0].projection
        is_local = any(target.projection.optimum == "local" for target in self.targets)
        if is_local and (found.kl == math.inf or self._bracket(context).high < found.kl - 1e-9):
            raise Unverified("the set is not convex, and its projection is only a local one")
        return optimal_value(found.kl, found.kl_error, "projection", is_local=is_local)

    def _lattice_rate(self, context: Context) -> Estimate:
        bracket = self._bracket(context)
        if self.chance.log == -math.inf:
            return Estimate(math.inf, 0.0, self.method, self._impossible)
        if bracket.high == math.inf:
            raise Unverified("there are too many samples to find the closest; `.rate` is its limit")
        error = bracket.high - bracket.low + 16 * EPSILON * (1 + bracket.high)
        return Estimate(bracket.high, error, "search over samples")

    def _log_bound(self, context: Context, side: str) -> Estimate:
        """Lemma 3.2 of Ben-Tal, Brown and Smith (1988), corrected, and Csiszar's convex bound."""
        n, m = self.n, int(np.count_nonzero(self.table.probs)) - 1
        log_samples = -math.log(n + m + 1) - float(betaln(n + 1, m + 1))
        if side == "lower":
            log = -n * self._bracket(context).high - log_samples
        elif any(target.lattice.views for target in self.targets):
            log = log_samples - n * self._bracket(context).low
        else:
            log = _log_sum([-n * target.rate for target in self.targets])
        # Rounding must not carry a bound past a probability that attains it.
        slack = 64 * EPSILON * (n + abs(log)) if math.isfinite(log) else 0.0
        if side == "lower":
            return Estimate(min(log - slack, self.chance.log), 2 * slack, "bound")
        return Estimate(max(min(log + slack, 0.0), self.chance.log), 2 * slack, "bound")

    def field_names(self) -> Sequence[str]:
        return _FIELDS

    def field(self, context: Context, name: str) -> Any:
        if name in ("lower", "upper"):
            log = self._log_bound(context, name)
            return LogChance(log.value, log.error, log.method).estimates()[0]
        if name in ("log_lower", "log_upper"):
            return self._log_bound(context, name.removeprefix("log_"))
        if name in ("rate", "lattice_rate"):
            return self._rate(context) if name == "rate" else self._lattice_rate(context)
        found = self.chance.fields("probability")
        return found[name] if name in found else getattr(self, name)

    def exported(self, context: Context) -> Mapping[str, Any]:
        return self.answered_fields(context, _FIELDS)

    def _compared(self) -> dict[str, Table]:
        if self.chance.log == -math.inf:
            return {"p": self.table}
        shown, nearest = {"p": self.table, "mean sample": self.sample}, self.targets[0].projection
        is_tied = any(t.projection.kl - nearest.kl < 1e-12 for t in self.targets[1:])
        if nearest.optimum == "global" and not is_tied:
            shown["limit v*"] = self.table.reweighted(nearest.probs, nearest.error)
        return shown

    def summary(self, context: Context) -> Sequence[Block]:
        if self.chance.log == -math.inf:
            return [f"The chance is 0: {self._impossible}."]
        fields, how = self.exported(context), self.chance.note
        rows = [[label, fields[name], fields[f"log_{name}"]] for name, label in _ROWS.items()]
        return [
            f"The chance that {self.n:,} draws fall in `{self.name}`, {how}.",
            Grid(["", "value", "log"], rows),
            Facts([(name.replace("_", " "), x) for name, x in fields.items() if "rate" in name]),
            outcome_grid(self._compared()),
        ]

    def pictures(self, context: Context) -> Sequence[Picture]:
        return distribution_pictures(context, {self.name: self.pieces}, self._compared())
