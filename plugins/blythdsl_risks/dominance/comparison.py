"""`compare`: where each of two rules has the lower risk."""

from __future__ import annotations

from functools import partial

import numpy as np

from blythdsl.decisions import Admissibility, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ZERO
from blythdsl.objects import Block, Evidence, Facts, Record, Verdict
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.search import Ending, SignPattern
from blythdsl_risks.dominance.drawing import risk_pictures
from blythdsl_risks.dominance.equality import are_the_same, differ_slightly
from blythdsl_risks.dominance.region import RiskRegion
from blythdsl_risks.dominance.risk_function import TINY, RiskFunction
from blythdsl_risks.dominance.space import search_space

METHOD = "global search"
EQUAL_WITHIN = 1e-8
"""Risks are called equal only if each is known to this share of its size."""


def _search(difference: RiskFunction) -> SignPattern:
    opposite = RiskFunction(difference.context, difference.space, difference.rules[::-1])
    return SignPattern.of(difference, RiskRegion(difference), RiskRegion(opposite))


def _tail(difference: RiskFunction, ending: Ending) -> str:
    """Which rule is better towards an end. The size of a magnified limit is not told."""
    towards = f"as {difference.axes[0].name} goes to {ending.end:g}"
    limit = np.nan if abs(ending.limit) < TINY else ending.limit
    if np.isnan(limit) and not ending.sign:
        return f"{towards}, the difference is within its error"
    if ending.swings:
        return f"{towards}, the difference was not seen to settle"
    better = difference.rules[int((ending.sign if np.isnan(limit) else limit) > 0)].name
    if np.isinf(ending.last):
        return f"{towards}, only `{better}` has a finite risk"
    if np.isinf(limit):
        return f"{towards}, `{better}` is better by more and more"
    if np.isfinite(limit):
        return f"{towards}, `{better}` is better by {abs(limit):.4g} in the limit"
    return f"{towards}, `{better}` is better" + (
        ", by an amount that fades" if ending.fades else ""
    )


def _verdict(difference: RiskFunction, seen: Floats, found: SignPattern) -> tuple[str, str]:
    space, names = difference.space, [f"`{rule.name}`" for rule in difference.rules]
    values, errors, sizes = seen[:, -3:].T
    clear = SignPattern.shown(values, errors) != 0
    signs = set(found.signs)

    def best_place(sign: int) -> str:
        if space.is_one_point:
            return "everywhere"
        favoured = np.flatnonzero(clear & (sign * values > 0))
        if not len(favoured):
            return "beyond the range searched"
        margins = (np.abs(values) / np.maximum(sizes, 1e-300))[favoured]
        plain = seen[favoured[margins >= min(margins.max() / 4, 0.05)], :-3]
        middle = [axis.middle for axis in space.axes]
        return f"at {space.axes.text(plain[np.abs(plain - middle).sum(axis=1).argmin()])}"

    if len(signs) == 2:
        return "crosses", f"{names[0]} is better {best_place(-1)}, and {names[1]} {best_place(1)}"
    if signs:
        sign = int(signs.pop())
        better = f"{names[sign > 0]} is better {best_place(sign)}"
        if found.omissions:
            return "unresolved", f"{better} and was nowhere found worse, but {found.omissions[0]}"
        _check_dominated(difference, difference.rules[sign < 0], difference.rules[sign > 0])
        ties = "" if clear.all() else " by more than the error"
        verdict = "dominates" if sign < 0 else "dominated"
        return verdict, f"{better}, and was nowhere found worse{ties}"
    if found.omissions:
        return "unresolved", f"no difference was found, but {found.omissions[0]}"
    if not sizes.any():
        return "equal", "the risks are both zero or both infinite throughout the search"
    ordinary = sizes > TINY * (sizes.max() > TINY)
    precision = float(np.median(errors[ordinary] / sizes[ordinary]))
    if precision < EQUAL_WITHIN and not differ_slightly(
        difference.context, space, difference.rules
    ):
        return (
            "equal",
            f"the risks agree throughout the search, to about {precision:.0e} of their size",
        )
    return "unresolved", f"the difference is within the error, about {precision:.0e} of the risks"


def _check_dominated(difference: RiskFunction, loser: Rule, winner: Rule) -> None:
    """A difference too small to compute may still be the other way. A theorem would know."""
    if difference.formula is not None:
        return
    try:
        finding = difference.context.solve(Admissibility(difference.space.setting, loser)).answer
    except NoAnswer:
        return
    if finding.verdict == "admissible":
        raise Unverified(
            f"the search found `{winner.name}` nowhere worse than `{loser.name}` by more than the "
            f"error, but `{loser.name}` is admissible ({finding.theorem}), so it is better "
            "somewhere that the search could not see"
        )


def _identity(difference: RiskFunction) -> str:
    """Why the risks are equal, if that is proved."""
    if are_the_same(difference.context, difference.space.setting, difference.rules):
        return "the rules take the same actions"
    return "the risks have the same formula" if difference.formula is ZERO else ""


def comparison_record(context: Context, setting: Setting, first: Rule, second: Rule) -> Record:
    space, rules = search_space(context, setting, (first, second))
    difference = RiskFunction(context, space, rules)
    difference.check_formula()
    found = _search(difference)
    seen = np.concatenate(difference.seen)
    proof = "" if SignPattern.shown(*seen.T[-3:-1]).any() else _identity(difference)
    verdict, reason = ("equal", proof) if proof else _verdict(difference, seen, found)
    evidence = Evidence.PROVED if proof else difference.evidence
    places, errors = np.array(found.crossings).reshape(-1, 2).T
    ranges = tuple(
        (float(column.min()), float(column.max())) if axis.labels is None else tuple(axis.labels)
        for axis, column in zip(space.axes, seen.T, strict=False)
    )
    tails = tuple(_tail(difference, ending) for ending in found.endings)
    fields = {
        "verdict": verdict,
        "reason": reason,
        "crossings": Estimate(places, errors, METHOD, evidence=evidence),
        "range": ranges[0] if len(ranges) == 1 else ranges,
        "tails": tails,
    }
    absent = {}
    if len(space.axes) > 1 and verdict == "crosses":
        del fields["crossings"]
        absent["crossings"] = "over several parameters the risks cross along curves; see `reason`"
    blocks: list[Block] = [Verdict(verdict, reason)]
    if len(places):
        blocks.append(Facts([(f"crossings in {space.axes[0].name}", fields["crossings"])]))
    blocks += [f"{tail[0].upper()}{tail[1:]}." for tail in tails]
    gap = f"; {found.omissions[0]}" if found.omissions and verdict == "crosses" else ""
    blocks.append(f"The search covered {space.extent(seen)}{gap}.")
    through = seen[np.argmax(np.abs(seen[:, -3]) / (seen[:, -1] + 1e-300)), :-3]
    marks = places[:, None] if len(space.axes) == 1 else np.empty((0, len(space.axes)))
    draw = partial(
        risk_pictures, space=space, rules=rules, through=through, marks=marks, label="crossings"
    )
    return Record("comparison", fields, blocks, draw, METHOD, absent, evidence=evidence)
