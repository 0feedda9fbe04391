"""Risks that repeat along a location parameter, as that of a rounded measurement does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from blythdsl.decisions import Rule, Setting
from blythdsl.formula import Formula, apply, as_rounding, transform, var, walk
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL
from blythdsl_risks.analysis.equivariance import shift_of
from blythdsl_risks.rules import choices_of

_PERIODS = {"floor": 1.0, "ceil": 1.0, "sin": 2 * math.pi, "cos": 2 * math.pi}
# Cases of 24 and of 10 repeat together after 5 of the longer. Ratios such as pi never do.
_MOST_REPEATS = 100


def period_of(context: Context, setting: Setting, rules: Sequence[Rule]) -> float | None:
    """A shift of the parameter and the observations that is proved to change no density or loss.

    Each staircase is its argument plus a wave. With the waves held still, nothing may change under
    any shift; and the period is one that each wave's argument turns by a whole number of times.
    """
    written = [choices_of(context, setting, rule) for rule in rules]
    losses = [setting.incurred(choices) for choices in written if choices]
    if len(losses) < len(rules) or not any(node.op in _PERIODS for node in walk(*losses)):
        return None
    if any(domain != REAL for part in setting.sampling for _, domain in part.domains):
        return None
    together = {x.value: Fraction(1) for x in (*setting.parameters, *setting.observations)}
    names = frozenset(x.value for x in setting.observations)
    losses = list(transform(losses, lambda node: _rounded_up(node, names)))
    formulas = [*losses, *(part.density for part in setting.sampling)]
    waves: list[tuple[float, Formula]] = []

    def held(node: Formula) -> Formula | None:
        if node.op not in _PERIODS:
            return None
        waves.append((_PERIODS[node.op], node.args[0]))
        wave = var(f"wave {len(waves)}")
        return wave + node.args[0] if node.op in ("floor", "ceil") else wave

    if any(shift_of(formula, together) != 0 for formula in transform(formulas, held)):
        return None
    rates = [shift_of(phase, together) for _, phase in waves]
    if None in rates:
        return None
    periods = [period / abs(rate) for (period, _), rate in zip(waves, rates, strict=True) if rate]
    longest = max(periods, default=0.0)
    ratios = [Fraction(longest / p).limit_denominator(_MOST_REPEATS) for p in periods]
    fits = all(
        math.isclose(longest / p, r, rel_tol=1e-14) for p, r in zip(periods, ratios, strict=True)
    )
    repeats = math.lcm(*(ratio.denominator for ratio in ratios))
    return longest * repeats if periods and fits and repeats <= _MOST_REPEATS else None


def _rounded_up(node: Formula, observations: frozenset[str]) -> Formula | None:
    """`round` with halves going up, which differs only at observations that have no chance."""
    found = as_rounding(node)
    if not (found and found[1].variables & observations):
        return None
    return found[0] * apply("floor", found[1] + Fraction(1, 2))
