"""Ties that rounding would break: at x = 7, abs(x / 10 - 0.5) is neither above 0.2 nor below."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from blythdsl.formula.arrays import WHOLE_IN_A_FLOAT
from blythdsl.formula.build import var
from blythdsl.formula.elementary import STAIRCASES
from blythdsl.formula.nodes import COMPARISONS, STEPS
from blythdsl.formula.operations import ERRORS, ROUNDING

Step: TypeAlias = tuple[int, str, Any, tuple[int, ...]]

# A bound that is being searched for is compared as it stands, or the search would stop short.
THRESHOLD = var("the threshold")

JUMPS = COMPARISONS | STAIRCASES | {"sign"}
# An input may itself be the result of a few operations.
INPUT_BLUR = 16 * ROUNDING
_EXACT_ON_WHOLES = ("add", "sub", "mul", "square")
_SELECTIONS = ("min", "max", "if")


@dataclass(frozen=True)
class Ties:
    """For each step that jumps, the steps that its arguments come from, in order.

    An input may be `sliding`, as a coordinate with a density is. What moves with it meets a jump
    with probability 0, and keeps all its digits; only a plateau, such as a cap's, can tie.
    """

    feeders: dict[int, list[Step]]
    sliding: Collection[int] = ()

    @classmethod
    def among(
        cls, steps: Sequence[Step], strict: Collection[int], sliding: Collection[int] = ()
    ) -> Ties | None:
        rounding = {step[0]: step for step in steps if _error_rule(*step[1:3])}
        may_rest: set[int] = set()
        feeders = {}
        for target, op, function, args in steps:
            is_fed = not (sliding and may_rest.isdisjoint(args))
            if sliding and (is_fed or op in _SELECTIONS or _is_level(op, function)):
                may_rest.add(target)
            found: dict[int, Step] = {}
            waiting = list(args) if op in JUMPS and is_fed and target not in strict else []
            while waiting:
                slot = waiting.pop()
                if slot in rounding and slot not in found:
                    found[slot] = rounding[slot]
                    waiting += rounding[slot][3]
            if found:
                feeders[target] = [found[slot] for slot in sorted(found)]
        if not feeders:
            return None
        moving = set(sliding)
        for target, op, function, args in steps if sliding else ():
            if not (_is_level(op, function) or moving.isdisjoint(args)):
                moving.add(target)
        return cls(feeders, moving)

    def snapped(
        self, target: int, op: str, args: Sequence[int], values: list[Any], blurs: dict[int, Any]
    ) -> list[Any]:
        """The arguments, moved onto the jump where they are within rounding of it."""
        given = [values[arg] for arg in args]
        feeders = self.feeders[target]
        slots = {*args, *(slot for step in feeders for slot in step[3])}
        if any(np.asarray(values[slot]).dtype.kind in "OUT" for slot in slots):
            return given
        with np.errstate(all="ignore"):
            jump = nearest_jump(op, given)
            tied = is_tied(given[0], jump, sum(blurs_at(args, feeders, values, blurs)))
        if self.sliding and np.any(tied):
            tied = tied & ~self._slides(args, feeders, values)
        return [np.where(tied, jump, given[0]), *given[1:]]

    def _slides(self, slots: Sequence[int], steps: Sequence[Step], values: list[Any]) -> Any:
        """Where any of the slots, which the steps lead to, moves with a sliding input."""
        moves: dict[int, Any] = {}

        def moving(slot: int) -> Any:
            return moves.get(slot, np.bool_(slot in self.sliding))

        for slot, op, _, args in steps:
            counts: list[Any] = [True] * len(args)
            if op in ("min", "max"):
                counts = [values[arg] == values[slot] for arg in args]
            elif op == "if":
                counts = [False, values[args[0]] != 0, values[args[0]] == 0]
            elif op in ("mul", "gate"):
                counts = [values[other] != 0 for other in args[::-1]]
            moves[slot] = reduce(np.logical_or, map(np.logical_and, map(moving, args), counts))
        return reduce(np.logical_or, map(moving, slots))


def _is_level(op: str, function: Any) -> bool:
    """Whether a step is constant between its jumps; or is computed, and may be."""
    return op in STEPS or (op == "opaque" and function.states_errors)


def blurs_at(
    slots: Sequence[int],
    steps: Sequence[Step],
    values: Sequence[Any],
    blurs: dict[int, Any],
    of_input: float = INPUT_BLUR,
) -> list[Any]:
    """Rounding bounds for some slots, which the steps lead to. Whole numbers are exact."""

    def blur(slot: int) -> Any:
        if slot not in blurs:
            value = values[slot]
            blurs[slot] = (value != np.rint(value)) * of_input * abs(value)
        return blurs[slot]

    for slot, op, function, inputs in steps:
        if slot not in blurs and (rule := _error_rule(op, function)):
            inherited = [blur(each) for each in inputs]
            blurs[slot] = rule(values[slot], [values[i] for i in inputs], inherited)
            if op in _EXACT_ON_WHOLES:
                rounds = (inherited[0] + inherited[-1] != 0) | (
                    abs(values[slot]) > WHOLE_IN_A_FLOAT
                )
                blurs[slot] = blurs[slot] * rounds
    return [blur(slot) for slot in slots]


def _error_rule(op: str, function: Any) -> Any:
    """None for a step whose value counts as an input."""
    return function.error if op == "opaque" and function.selects else ERRORS.get(op)


def nearest_jump(op: str, args: Sequence[Any]) -> Any:
    """Where a step's value changes, as its first argument moves."""
    return args[1] if op in COMPARISONS else 0.0 if op == "sign" else np.rint(args[0])


def is_tied(value: Any, other: Any, slack: Any) -> Any:
    return (abs(value - other) <= slack) & (slack < np.inf)
