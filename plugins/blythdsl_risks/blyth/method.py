"""Blyth's method: its four checks, and the verdict that they allow.

Let G_k be the rule's risk, less the least possible, integrated against the prior times w_k. If some
rule dominates this one, its gain g(theta) is nowhere negative, and G_k is at least the integral of
g w_k against the prior. As w_k tends to 1, Fatou's lemma makes the limit of G_k at least the
integral of g. So if G_k tends to 0, no rule gains on a set to which the prior gives mass.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blythdsl.decisions import Admissibility, Judgement, Prior, Rule, Setting, Weighting
from blythdsl.errors import NoAnswer, ProgramError, Unverified
from blythdsl.objects import Points, Record
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.arguments import read_batch
from blythdsl_risks.blyth.normalisers import examine
from blythdsl_risks.blyth.points import unsupported_point
from blythdsl_risks.blyth.remote_scales import RemoteScales
from blythdsl_risks.blyth.report import BlythTable, Check, record
from blythdsl_risks.blyth.sequence import PriorSequence, quotient, undefined
from blythdsl_risks.blyth.trend import Trend
from blythdsl_risks.blyth.weights import ProbedWeights, fading_point
from blythdsl_risks.problems import BuiltTaper
from blythdsl_risks.reductions.sufficiency import through_statistic
from blythdsl_risks.setting import weighting_of

# A limit on effort.
_MOST_INDICES = 200
_BUILT_INDICES = (4, 16, 64, 256, 1024)
_MANNERS = {True: "rise to 1", False: "tend to 1, though not monotonically", None: "tend to 1"}


def blyth_method(
    context: Context,
    setting: Setting,
    rule: Rule,
    prior: Prior,
    weights: Any,
    given: Mapping[str, Any],
) -> Record:
    built = weights is None
    if built:
        index = "k"
        batch = read_batch({index: None}, given or {index: _BUILT_INDICES}, "index", "`blyth`")
        indices = batch.points[index]
    else:
        declared, _ = weighting_of(context, setting.model, weights, given)
        ((index, indices),) = declared.values.items()
    if (
        indices.dtype == object
        or not np.isfinite(indices).all()
        or not 0 < len(indices) <= _MOST_INDICES
    ):
        raise ProgramError(f"`{index}` must be a list of 1 to {_MOST_INDICES} finite numbers")

    def weights_at(values: Floats) -> Weighting:
        if not built:
            return replace(declared, values=Points({index: values}))
        return context.solve(BuiltTaper(setting, rule, prior, values.tolist())).answer

    try:
        first = weights_at(indices)
    except Unverified as error:
        raise Unverified(
            f"no taper could be built here: {error.diagnostic.message}",
            hint="declare `weights` and pass them as the third argument",
        ) from None
    sequence = PriorSequence(context, *through_statistic(context, setting, rule), prior, first)
    method = _Method(sequence, index, indices, weights_at, built)
    key = (Admissibility, setting, rule)
    return record(method.findings(lambda: context.cached(key, lambda: _theorem(context, *key[1:]))))


def _theorem(context: Context, setting: Setting, rule: Rule) -> Judgement:
    try:
        return context.solve(Admissibility(setting, rule)).answer
    except NoAnswer:
        return Judgement("unknown", "", "")


@dataclass(eq=False)
class _Method:
    sequence: PriorSequence
    index: str
    indices: Floats
    weights_at: Callable[[Floats], Weighting]
    built: bool
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A positive index that is listed downwards, such as a precision, runs towards zero.
        falls = len(self.indices) > 1 and (np.diff(self.indices) < 0).all() and self.indices[-1] > 0
        self.probed = ProbedWeights.of(self.sequence.prior, self.sequence.weights)
        self.fading = None if self.built else fading_point(self.probed, math.inf)
        self.limit = math.inf
        if self.fading and falls and not fading_point(self.probed, 0.0):
            self.fading, self.limit = None, 0.0
        self.sizes = self.indices if self.limit else 1 / self.indices
        self.order = np.unique(self.sizes, return_index=True)[1]

    def _at(self, row: int) -> str:
        return Points({self.index: self.indices}).text(row)

    def findings(self, theorem: Callable[[], Judgement]) -> BlythTable:
        sequence, count = self.sequence, len(self.indices)
        negative = self.probed.outside(0, math.inf)
        masses = undefined(count) if negative else sequence.masses()
        proper = (masses.value > 0) & (masses.value < np.inf)
        case = (sequence.setting, sequence.rule, sequence.prior)
        posteriors = sequence.context.cached(
            (examine, *case), lambda: examine(sequence.context, *case)
        )
        checks = [self._weights_check(masses), Check(posteriors.holds, posteriors.text)]
        risks = gaps = least = undefined(count)
        reached = False
        try:
            risks, reached = sequence.risks(proper), bool(proper.any())
            gaps = sequence.gaps(risks)
            least = sequence.least_risks(risks, gaps)
        except NoAnswer as error:
            # Once a check has failed, the verdict no longer hangs on these numbers.
            if all(check.holds for check in checks):
                raise
            self.notes.append(f"Some numbers are left undefined: {error.diagnostic.message}.")
        gaps.value[(risks.value == np.inf) & np.isfinite(least.value)] = np.inf
        checks.append(self._risks_check(risks, proper, reached))
        region, held = self._region(proper)
        trend = Trend(
            self.index, self.indices, self.sizes, self.order[proper[self.order]], gaps, masses, held
        )
        applicable = all(check.holds for check in checks)
        checks.append(trend.check(self._gap_before if applicable else None))
        if applicable:
            verdict, reason = self._verdict(checks[3], posteriors.mismatch, trend, theorem())
        else:
            failed = next(check for check in checks if not check.holds)
            verdict = "not applicable"
            reason = (
                f"Check {checks.index(failed) + 1} fails: {failed.text}. So the gaps prove nothing."
            )
        numbers = {
            "Z": masses,
            "risk": risks,
            "bayes_risk": least,
            "D": quotient(gaps, masses),
            "G": gaps,
        }
        numbers["bound"] = quotient(gaps, held)
        return BlythTable(
            sequence, self.index, self.indices, numbers, checks, verdict, reason, region, self.notes
        )

    def _weights_check(self, masses: Estimate) -> Check:
        if wrong := self.probed.outside(0, 1):
            return Check(False, f"the weights must lie in [0, 1], but {wrong}")
        if self.fading:
            return Check(
                False, f"the weights do not tend to 1: at {self.fading} they fade or stall"
            )
        values = masses.value[self.order]
        leading = np.logical_and.accumulate(values == 0) & values.any()
        wrong_rows = self.order[~leading & ~((values > 0) & (values < np.inf))]
        if len(wrong_rows):
            size = "zero" if masses.value[wrong_rows[0]] == 0 else "infinite"
            return Check(False, f"Z is {size} at {self._at(wrong_rows[0])}")
        if leading.any():
            self.notes.append(
                f"Z is zero up to {self._at(self.order[leading][-1])}; those rows do not count."
            )
        manner = _MANNERS[self.probed.rises(self.order)]
        return Check(True, f"0 < Z < inf, and the weights lie in [0, 1] and {manner}")

    def _risks_check(self, risks: Estimate, proper: Any, reached: bool) -> Check:
        if not reached:
            return Check(False, "the integrated risks were not reached")
        wrong = np.flatnonzero(proper & ~np.isfinite(risks.value))
        if len(wrong):
            size = "undefined" if np.isnan(risks.value[wrong[0]]) else "infinite"
            return Check(
                False, f"the integrated risk is {size} at {self._at(wrong[0])}; {risks.reason}"
            )
        return Check(True, "both integrated risks are finite")

    def _region(self, proper: Any) -> tuple[str, Estimate]:
        """A fixed set, in words, and each weighted prior's mass on it."""
        rows = self.order[proper[self.order]]
        level = (
            float(f"{min(1, self.probed.table[rows[0]].max(initial=0)) / 2:.1g}")
            if len(rows)
            else 0
        )
        if level > 0:
            with contextlib.suppress(Unverified):
                held = self.sequence.masses_above(rows[0], level)
                return f"the weight at {self._at(rows[0])} is at least {level:g}", held
        return "", undefined(len(proper))

    def _weights_of(self, sizes: Floats) -> Weighting:
        return self.weights_at(sizes if self.limit else 1 / sizes)

    def _gap_before(self, size: float) -> Estimate:
        """The gap at one more index, to see whether it is still falling at the last."""
        sequence = replace(self.sequence, weights=self._weights_of(np.array([size])))
        return sequence.gaps(sequence.risks(np.ones(1, bool)))[0]

    def _unresolved(self) -> str:
        """What keeps a table that passes the checks from speaking for the limit, if anything."""
        if not self.built and not self.probed.lies_within(0, 1):
            return (
                "The first check is unresolved: bounds do not show that the weights lie in [0, 1]."
            )
        if self.sequence.has_finite_bayes_risk():
            return ""
        return RemoteScales(self.sequence, float(self.sizes.max()), self._weights_of).doubt()

    def _verdict(
        self, gap: Check, mismatch: str, trend: Trend, theorem: Judgement
    ) -> tuple[str, str]:
        sequence = self.sequence
        name, prior = sequence.rule.name, sequence.prior.name
        doubts = [] if gap.holds else [trend.failure(gap)]
        if mismatch:
            doubts.append(f"`{name}` is not the Bayes rule of `{prior}`: {mismatch}.")
        if bare := unsupported_point(sequence.setting, sequence.prior):
            doubts.append(
                f"`{prior}` has no mass around {bare.text(0)}, "
                "so a rule could be better there unseen."
            )
        if theorem.verdict == "inadmissible":
            reason = " ".join(theorem.reason.split())
            closing = (
                f"No sequence can succeed, since the rule is inadmissible ({theorem.theorem})."
            )
            return "inconclusive", " ".join([*doubts, closing, reason])
        if not doubts and theorem.verdict != "admissible":
            doubts = list(filter(None, [self._unresolved()]))
        if doubts:
            return "inconclusive", " ".join([*doubts, "That does not make the rule inadmissible."])
        return "supports", (
            f"The four checks hold, `{prior}` has full support, and `{name}` is its Bayes rule. "
            f"{gap.text}. That is evidence for admissibility at these indices, not a proof."
        )
