"""Running one generated case, and saying how it went."""

import math
import time
from dataclasses import dataclass

import mpmath as mp

import blythdsl
from hunt import decisions, integrals, models, optima, risks, tilts, worst_cases  # noqa: F401
from hunt.cases import MAKERS, Agree, Among, Dice, Invalid, Is

FAULTS = ("wrong", "error too small", "crashed")
# An answer whose error is a larger share of it tells a user nothing, and counts as a refusal.
VAGUE = 0.02


@dataclass(frozen=True)
class Outcome:
    kind: str
    name: str
    verdict: str
    detail: str
    program: str
    seconds: float


def run_case(index, seed):
    kind, make = MAKERS[index % len(MAKERS)]
    with mp.workdps(30):
        lines, claims = make(Dice(f"{seed} {index}"))
        asked = [(f"answer{n}", claim.expression) for n, claim in enumerate(claims)]
        asked += [(f"other{n}", c.other) for n, c in enumerate(claims) if isinstance(c, Agree)]
        lines = [line.strip() for line in lines.strip().splitlines()]
        program = "\n".join(lines + [f"show {name} = {text}" for name, text in asked])
        start = time.process_time()
        verdict, detail = _judged(program, claims)
    return Outcome(kind, make.__name__, verdict, detail, program, time.process_time() - start)


def _judged(program, claims):
    invalid = any(isinstance(claim, Invalid) for claim in claims)
    try:
        results = blythdsl.evaluate(program)
    except blythdsl.BlythError as failure:
        if "internal error" in str(failure):
            return "crashed", str(failure)
        if failure.exit_code == 3:
            return "refused", str(failure)
        return "right" if invalid else "wrong", str(failure)
    if invalid:
        return "wrong", "an invalid program was answered"
    found = [_checked(claim, results, n) for n, claim in enumerate(claims)]
    return min(found, key=lambda each: (*FAULTS, "refused", "right").index(each[0]))


def _number(results, name):
    found = results.estimate(name)
    if math.isnan(found.value) or (math.isinf(found.value) and not found.error):
        return mp.mpf(found.value), mp.mpf(0)
    return tuple(mp.mpf(str(part[()].decimal())) for part in found.wide)


def _checked(claim, results, n):
    if isinstance(claim, Among):
        found = results[f"answer{n}"]
        if found in claim.allowed:
            return "right", ""
        open_ = found in ("unresolved", "unknown")
        return "refused" if open_ else "wrong", f"answer{n} is {found!r}, not in {claim.allowed}"
    value, error = _number(results, f"answer{n}")
    if isinstance(claim, Is):
        truth = mp.mpf(claim.truth)
        slack = claim.rtol * abs(truth) + claim.atol if mp.isfinite(truth) else 0
    else:
        truth, slack = _number(results, f"other{n}")
        slack += 1e-14 * abs(truth)
    detail = f"answer{n} is {mp.nstr(value, 16)} +- {mp.nstr(error, 2)}, not {mp.nstr(truth, 16)}"
    if value == truth or abs(value - truth) <= error + slack:
        return "refused" if error > VAGUE * abs(truth) + 1e3 * slack else "right", detail
    return "error too small" if abs(value - truth) < 1e-6 * abs(truth) else "wrong", detail
