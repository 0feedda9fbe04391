"""`worst_risk`: the supremum of a rule's risk over the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from blythdsl.decisions import Rule, Setting
from blythdsl.errors import Unverified
from blythdsl.numerics import Wide
from blythdsl.objects import Block, Evidence, Facts, Record
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl.search import Supremum, supremum
from blythdsl_risks.dominance.drawing import risk_pictures
from blythdsl_risks.dominance.region import CASES_ON_A_LADDER, RiskRegion
from blythdsl_risks.dominance.risk_function import RiskFunction
from blythdsl_risks.dominance.space import ParameterSpace, search_space

METHOD = "global search"
CLOSE = 1e-10
"""A risk this near to the greatest loss, for its size, ends the search."""


class WorstRisk(NamedTuple):
    """`found` is in the units of the `space` that was searched. `extent` tells its range."""

    space: ParameterSpace
    found: Supremum
    extent: str
    evidence: Evidence
    rules: Sequence[Rule]

    @property
    def upper(self) -> float:
        return float((self.found.value + self.found.error) * 2**self.space.exponent)


def worst_of(context: Context, setting: Setting, rule: Rule) -> WorstRisk:
    return context.cached((WorstRisk, setting, rule), lambda: _search(context, setting, rule))


def _supremum(risk: RiskFunction, enough: float) -> Supremum:
    """Jumps shrink like the root of their number, so listing more may put the rest below a peak."""
    region = RiskRegion(risk)
    try:
        return supremum(risk, region, enough)
    except Unverified:
        if not (region.was_cut_short and len(risk.axes) == 1):
            raise
        return supremum(risk, RiskRegion(risk, 16 * CASES_ON_A_LADDER), enough)


def _search(context: Context, setting: Setting, rule: Rule) -> WorstRisk:
    space, rules = search_space(context, setting, [rule], most=3)
    risk = RiskFunction(context, space, rules)
    risk.check_formula()
    # No risk exceeds the greatest loss; and along an inexact path, only its sign counts.
    most = risk.losses[1]
    enough = 0.0 if not space.exact else most - CLOSE * abs(most) if most < np.inf else most
    found = _supremum(risk, enough)
    if space.exact and (finer := risk.in_smaller_units()):
        risk, found = finer, _supremum(finer, np.inf)
        if found.value == np.inf:
            raise Unverified("the risk spans more powers of ten than a search can hold")
    elif not space.exact and found.exceeds(enough):
        found = replace(found, value=np.inf, error=0.0)
    elif found.exceeds(enough) and found.value < np.inf:
        found = replace(found, error=max(found.error, most - found.value))
    return WorstRisk(
        risk.space, found, space.extent(np.concatenate(risk.seen)), risk.evidence, rules
    )


def worst_risk_record(context: Context, setting: Setting, rule: Rule) -> Record:
    space, found, extent, evidence, rules = worst_of(context, setting, rule)
    attained = found.attained and (space.exact or found.value < np.inf)
    place = space.axes.text(found.place)
    if not space.exact and not attained:
        reason = "the risk grows without bound with the scale of the parameters"
    elif found.constant:
        reason = "the risk is constant, to within its error"
    elif attained:
        reason = f"the risk is {'infinite' if found.value == np.inf else 'greatest'} at {place}"
    else:
        growth = "grows without bound" if found.value == np.inf else "only approaches this value"
        reason = f"the risk {growth} towards {place}{_side(space, found)}"
    why = reason if found.value == np.inf else ""
    value = Estimate(float(found.value), float(found.error), METHOD, why, evidence)
    if space.exponent:
        size, error = (Wide.of(each, space.exponent) for each in (found.value, found.error))
        value = Estimate.from_wide(size, error, METHOD, evidence=evidence)
    at = space.value_of(found.place, found.reach, METHOD)
    blocks: list[Block] = [
        Facts([("value", value), ("at", at)]),
        f"{reason[0].upper()}{reason[1:]}. The search covered {extent}.",
    ]
    fields = {"value": value, "at": at, "attained": attained, "reason": reason}
    marks = found.place[None][: int(found.attained)]
    draw = partial(
        risk_pictures,
        space=space,
        rules=rules,
        through=found.near,
        marks=marks,
        label="worst case",
    )
    return Record("worst risk", fields, blocks, draw, METHOD, evidence=evidence)


def _side(space: ParameterSpace, found: Supremum) -> str:
    """From where a jump is approached."""
    (moving,) = np.nonzero(np.isfinite(found.place) & (found.place != found.near))
    if not len(moving):
        return ""
    column = moving[np.argmax(np.abs(found.place - found.near)[moving])]
    side = "above" if found.near[column] > found.place[column] else "below"
    return f" from {side}" + f" in {space.axes[column].name}" * (len(space.axes) > 1)
