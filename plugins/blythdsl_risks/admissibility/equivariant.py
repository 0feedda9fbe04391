"""Equivariant rules, whose risks at one parameter value tell their risks at all."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import Judgement
from blythdsl.formula import Formula, const
from blythdsl.objects import Evidence
from blythdsl.objects.domains import POSITIVE, REAL, Interval
from blythdsl_risks.admissibility.case import Case, Unsettled, inadmissible
from blythdsl_risks.analysis.equivariance import Orbits, orbits_of
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import rough_text
from blythdsl_risks.reductions.frames import Frame

# The first step to a rival. Later ones are its powers.
_STEP = Fraction(1, 16)
# A rival must gain this many times the risks' errors, and more than the quadrature's tolerance.
_CLEARLY, _LEAST_GAIN = 10, 1e-11


def _rivals(case: Case, orbits: Orbits) -> tuple[Callable[[Fraction], Formula], str] | None:
    """A line of rules that are equivariant in the same way, and stay among the actions."""
    assert case.action
    (action,), axis = case.action, case.setting.action.axis
    rates = {motion.kind: motion.rate_of(action) for motion in orbits.motions}
    if not isinstance(axis, Interval):
        return None
    if (
        "scale" in rates
        and not rates.get("shift")
        and axis.bounds() in [d.bounds() for d in (REAL, POSITIVE)]
    ):
        return (lambda h: (1 + h) * action), "multiple"
    if "scale" not in rates and axis.bounds() == REAL.bounds():
        return (lambda h: action + h), "shift"
    return None


def better_equivariant(case: Case) -> Judgement | None:
    if not case.action or len(case.action) > 1:
        return None
    orbits = orbits_of(case.setting, [case.action])
    line = orbits and not orbits.free and _rivals(case, orbits)
    if not (orbits and line):
        return None
    (rival, kind), at = line, orbits.base
    own = case.risk_at(case.action, at)
    opening = (
        f"The model, the loss and the rule are equivariant under {orbits.group}, so the ratio of "
        f"its risk to that of any {kind} of it is the same for all parameters."
    )
    if own.value == np.inf and case.squares:
        return inadmissible(
            "dominance",
            opening,
            "Its risk is infinite; a constant's is finite.",
            evidence=Evidence.COMPUTED,
        )
    for h in _steps(lambda step: case.risk_at([rival(step)], at).value, own.value):
        other = case.risk_at([rival(h)], at)
        margin = _CLEARLY * (own.error + other.error) + _LEAST_GAIN * own.value
        if 0 <= other.value < own.value - margin < np.inf:
            name = (
                f"{const(1 + h)} times the rule" if kind == "multiple" else f"the rule + {const(h)}"
            )
            return inadmissible(
                f"dominance by a {kind}",
                opening,
                f"At {rough_text(at, 0)} its risk is {own.value:.10g}, and that of "
                f"{name.replace('+ -', '- ')} is {other.value:.10g}.",
                evidence=Evidence.COMPUTED,
            )
    raise Unsettled(
        f"No {kind} of the rule was found to be better, which does not prove it admissible."
    )


def _steps(risk: Callable[[Fraction], float], own: float) -> list[Fraction]:
    """The lowest point of a parabola through three risks, then small steps downhill."""
    below, above = risk(-_STEP), risk(_STEP)
    bend = below + above - 2 * own
    downhill = 1 if above < below else -1
    steps = [downhill * _STEP / 16**j for j in range(4)]
    if not (np.isfinite(bend) and bend > 0):
        return steps
    vertex = float(_STEP) * (below - above) / (2 * bend)
    simple = Fraction(vertex).limit_denominator(1000)
    best = simple if abs(simple - vertex) < 1e-7 * abs(vertex) else Fraction(f"{vertex:.3g}")
    return [best, *steps] if best > -1 and best else steps


def stein_variance(case: Case) -> Judgement | None:
    """No multiple of a power of the sum of squares is admissible when the mean is unknown."""
    block, *others = observations_in(case.setting).blocks
    if others or not (case.action and block.sample_of and block.normals) or len(case.action) > 1:
        return None
    mean, sd = block.means[0], block.normals[0].parameters["sd"]
    orbits = orbits_of(case.setting, [case.action])
    if not orbits or len(orbits.motions) < 2 or orbits.free or mean.op != "var":
        return None
    target = case.loss.target[0] if case.loss.target else None
    if (
        target is None
        or mean.value in case.setting.loss.variables
        or not enclose(target, case.box).is_positive
    ):
        return None
    frame = Frame(block, None)
    radius = frame.shell.radius
    found = frame.rewritten(case.action)
    powers = found and Algebra({radius.value: (0, np.inf)}).powers(found[0], radius)
    if not powers or len(powers) > 1:
        return None
    ((power, factor),) = powers.items()
    if power <= 0 or not enclose(factor, {}).is_positive or factor.variables:
        return None
    if Algebra(case.box).ratio(target, sd**power) is None:
        return None
    return inadmissible(
        "Stein (1964)",
        f"The rule estimates {target} from the sum of squares alone, and the mean is unknown.",
        "The best such rule is dominated by the smaller of itself and the rule that would be best "
        "if the mean were known to be 0, and it is at least as good as this one.",
    )
