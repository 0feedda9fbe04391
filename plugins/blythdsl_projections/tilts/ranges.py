"""`bounds` on a family: by a search within a ball, or else as a problem of moments."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.measures import Renamed
from blythdsl.objects import Block, Deferred, Facts, Record
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Measure
from blythdsl.sets import (
    Claim,
    Empty,
    EntropyBall,
    OverSelf,
    Set,
    lower_on,
    lower_quantity_on,
)
from blythdsl_projections.tilts.balls import BallSearch, End
from blythdsl_projections.tilts.moment_problems import greatest_mean
from blythdsl_projections.tilts.pieces import Lines, claims_in, explain_empty, infimum, is_same
from blythdsl_projections.tilts.spaces import DRAW_HINT


def bounds_on(context: Context, base: Measure, over: Set, quantity: OverSelf) -> Record:
    pieces, claim = lower_on(context, over, base), lower_quantity_on(context, quantity, base)
    found = []
    for lines in pieces:
        with suppress(Empty):
            found.append(_ends(context, base, lines, claim))
    if not found:
        raise explain_empty(context, base, pieces)
    least, most = (max(side, key=lambda end: end.value.value) for side in zip(*found, strict=True))
    is_local = any(end.is_local for ends in found for end in ends)
    is_decided = all(end.value.method != "linear programs" for end in (least, most))
    known: dict[str, Any] = {"lower": 0.0 - least.value, "upper": most.value}
    facts = Facts(list(known.items()))
    known |= {
        "optimum": "local" if is_local else "global",
        "attained": (least.is_attained, most.is_attained) if is_decided else Deferred(_undecided),
    }
    known |= {
        f"at_{name}": Deferred(partial(_member, end, name))
        for name, end in (("lower", least), ("upper", most))
    }
    notes = [
        f"No member attains the {name} bound."
        for name, end in (("lower", least), ("upper", most))
        if not end.is_attained and end.value.method != "linear programs"
    ]
    notes += ["The problem is not convex: these are local extremes."] * is_local
    blocks: list[Block] = [
        f"The range of `{quantity.source}` over `{over.name}`.",
        facts,
        *notes,
    ]
    return Record("range", known, blocks, method=most.value.method)


def _undecided(context: Context) -> tuple[bool, bool]:
    raise Unverified("without a ball, it is not decided whether a member attains a bound")


def _member(end: End, name: str, context: Context) -> Measure:
    if end.law is None and end.is_attained:
        raise NoAnswer(f"many members attain the {name} bound, and none is the closest to the base")
    if end.law is None and end.value.method == "linear programs":
        _undecided(context)
    if end.law is None:
        raise NoAnswer(
            f"no member of the set was found to attain the {name} bound: members only approach it"
        )
    return end.law


def _ends(context: Context, base: Measure, lines: Lines, claim: Claim) -> list[End]:
    balls = sorted(
        (each for each in lines if isinstance(each, EntropyBall)), key=lambda ball: ball.radius
    )
    if not balls:
        infimum(context, base, lines, is_trial=True)
        return [
            End(greatest_mean(context, base, claims_in(lines), claim, sign)) for sign in (-1, 1)
        ]
    centre = balls[0].centre
    if not all(is_same(centre, ball.centre) for ball in balls):
        raise Unverified("on a family, the balls of a set must have one centre", hint=DRAW_HINT)
    if dict(centre.shape) != dict(base.shape):
        centre = Renamed(centre, base.shape)
    nearest = infimum(context, centre, lines).answer
    return [
        BallSearch(context, centre, claims_in(lines), claim, sign, balls[0].radius, nearest).end()
        for sign in (-1, 1)
    ]
