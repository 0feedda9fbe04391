"""Formulas compiled to a list of array operations, with a running bound on their error.

A step with the value v = f(a, b) errs by at most |df/da| e_a + |df/db| e_b + u |v|, to first order,
where u is the rounding of one operation. This is Wilkinson's running error analysis. It shows what
cancellation has cost on the actual numbers, and only a caller who asks for it pays.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from blythdsl.errors import BlythError
from blythdsl.formula.arrays import CHAINED, TAKE_LABELS, as_numbers, short_ratio
from blythdsl.formula.nodes import CONDITIONS, Formula
from blythdsl.formula.operations import ABSORBING, ERRORS, ROUNDING, VALUES, sign_of_zero
from blythdsl.formula.scalars import to_float
from blythdsl.formula.ties import THRESHOLD, Ties, blurs_at

_DEEPEST = 60
_FLOAT = np.dtype(float)


@dataclass
class Trace:
    """Every step's value in one run. `supplied` has the errors that opaque functions stated."""

    steps: list[Any]
    supplied: dict[int, Any] = field(default_factory=dict)
    overflowed: bool = False
    underflowed: bool = False
    divided: bool = False
    invalid: bool = False

    def __call__(self, kind: str, flags: int) -> None:
        if kind == "overflow":
            self.overflowed = True
        elif kind == "underflow":
            self.underflowed = True
        elif kind == "divide by zero":
            self.divided = True
        else:
            self.invalid = True


class _TooDeep(Exception):
    """Its argument is the node that must be lowered first."""


class Program:
    """Several formulas that share their common parts.

    Variables are inputs, and so is any other node for which `is_input` holds. With `ties`, a
    comparison takes sides that differ only by rounding to be equal, as it must at an atom.
    With `sliding` inputs, it does so only on a plateau, where neither side moves with them.
    With `doubts`, the error of an opaque function that `is_indicator` passes through conditions.
    """

    def __init__(
        self,
        outputs: Sequence[Formula],
        is_input: Callable[[Formula], bool] | None = None,
        ties: bool = False,
        doubts: bool = True,
        sliding: Sequence[Formula] = (),
    ) -> None:
        self.inputs: dict[Formula, int] = {}
        self._start: list[Any] = []
        self._start_errors: list[Any] = []
        self._steps: list[tuple[int, str, Any, tuple[int, ...]]] = []
        self._has_labels = False
        self._keeps_wholes, self._doubts = ties, doubts
        self._is_input = is_input
        self._slots: dict[Formula, int] = {}
        self._depth = 0
        self.outputs = [*map(self._output, outputs)]
        slots = self._slots
        self._ties = None
        moving = {slots[node] for node in sliding if node in slots}
        if ties or moving:
            strict = {index for node, index in slots.items() if THRESHOLD.value in node.variables}
            self._ties = Ties.among(self._steps, strict, () if ties else moving)

    def __len__(self) -> int:
        return len(self._steps)

    def _output(self, node: Formula) -> int:
        """A series' coefficients can nest deeper than Python's stack, so their depths go first."""
        waiting = [node]
        while waiting:
            self._depth = 0
            try:
                self._slot_of(waiting[-1])
                waiting.pop()
            except _TooDeep as deep:
                waiting += deep.args
        return self._slots[node]

    def _slot_of(self, node: Formula) -> int:
        if node not in self._slots:
            if node.is_constant:
                self._slots[node] = self._constant(node.value)
            elif node.op == "var" or (self._is_input and self._is_input(node)):
                self._slots[node] = self.inputs[node] = self._slot()
            elif self._depth == _DEEPEST:
                raise _TooDeep(node)
            else:
                self._depth += 1
                self._slots[node] = self._lower(node)
                self._depth -= 1
        return self._slots[node]

    def _slot(self, value: Any = None, error: float = 0.0) -> int:
        self._start.append(value)
        self._start_errors.append(error)
        return len(self._start) - 1

    def _constant(self, value: Fraction | float | str) -> int:
        if isinstance(value, str):
            self._has_labels = True
            return self._slot(value)
        number = to_float(value)
        exact = number.is_integer() or not np.isfinite(number) or (number * 1024).is_integer()
        return self._slot(np.float64(number), 0.0 if exact else ROUNDING * abs(number))

    def _step(self, op: str, *args: int, function: Any = None) -> int:
        self._steps.append((self._slot(), op, function or VALUES[op], args))
        return len(self._start) - 1

    def _lower(self, node: Formula) -> int:
        op, args, slot = node.op, node.args, self._slot_of
        if op == "add":
            return self._sum(args)
        if op == "mul":
            return self._product(node)
        if op == "pow" and args[1].is_constant and args[1].value == 2:
            return self._step("square", slot(args[0]))
        if op in CHAINED or op == "add_logs":
            return reduce(partial(self._step, op), map(slot, args))
        return self._step(op, *map(slot, args), function=node.value)

    def _sum(self, terms: Sequence[Formula]) -> int:
        slot = self._slot_of
        first, *others = sorted(terms, key=lambda term: len(term.variables))
        result = slot(first)
        for term in others:
            if term.op == "mul" and len(term.args) == 2 and term.args[0].value == -1:
                result = self._step("sub", result, slot(term.args[1]))
            else:
                result = self._step("add", result, slot(term))
        return result

    def _product(self, node: Formula) -> int:
        slot = self._slot_of
        gates = [f for f in node.args if f.is_condition]
        below = [f for f in node.args if f.is_reciprocal]
        above = [f for f in node.args if f not in gates and f not in below]
        tops, bottoms = [*map(slot, above)], [slot(factor.args[0]) for factor in below]
        if self._keeps_wholes and (ratio := short_ratio(node)) and ratio[1] > 1:
            tops[:1] = [self._constant(ratio[0])] * (ratio[0] != 1)
            bottoms.append(self._constant(ratio[1]))
        result = tops[0] if tops else self._constant(1.0)
        for op, operands in (("mul", tops[1:]), ("div", bottoms), ("gate", map(slot, gates))):
            result = reduce(partial(self._step, op), operands, result)
        return result

    def run(self, values: Mapping[Formula, Any]) -> Trace:
        steps = self._start.copy()
        for node, index in self.inputs.items():
            steps[index] = values[node]
        trace = Trace(steps)
        labelled = self._has_labels or any(
            getattr(values[node], "dtype", _FLOAT).hasobject for node in self.inputs
        )
        blurs: dict[int, Any] = {}
        with np.errstate(all="call", call=trace):
            for target, op, function, args in self._steps:
                given = [steps[arg] for arg in args]
                if op == "opaque":
                    steps[target] = _call(function, given, trace, target)
                    continue
                trace.invalid = False
                if self._ties and target in self._ties.feeders:
                    given = self._ties.snapped(target, op, args, steps, blurs)
                if labelled and op not in TAKE_LABELS:
                    given = [as_numbers(arg) for arg in given]
                value = function(*given)
                if trace.invalid and op in ABSORBING:
                    clash = np.isnan(value) & ~np.isnan(given[0]) & ~np.isnan(given[1])
                    value = np.where(clash, ABSORBING[op], value)
                steps[target] = value
        return trace

    def values(self, trace: Trace) -> list[Any]:
        return [trace.steps[output] for output in self.outputs]

    def blurs(self, trace: Trace, of_input: float) -> list[Any]:
        """The outputs' rounding bounds as ties judge them, given an input's relative one."""
        with np.errstate(all="ignore"):
            return blurs_at(self.outputs, self._steps, trace.steps, {}, of_input)

    def errors(
        self, trace: Trace, given: Mapping[Formula, Any], rows: slice | None = None
    ) -> list[Any]:
        """First-order bounds on the outputs' errors; of 2-d arrays, on the chosen rows only."""
        errors = self._all_errors(trace, given, rows)
        return [errors[output] for output in self.outputs]

    def _all_errors(
        self, trace: Trace, given: Mapping[Formula, Any], rows: slice | None
    ) -> list[Any]:
        steps = trace.steps
        if rows:
            steps = [s[rows] if getattr(s, "ndim", 0) == 2 else s for s in steps]
        errors = self._start_errors.copy()
        for node, error in given.items():
            if node in self.inputs:
                errors[self.inputs[node]] = error
        doubts: dict[int, Any] = {}
        computed: set[int] = set()
        with np.errstate(all="ignore"):
            for target, op, function, args in self._steps:
                if target in trace.supplied:
                    stated = trace.supplied[target]
                    errors[target] = stated[rows] if rows and stated.ndim == 2 else stated
                    inputs = [steps[a] for a in args]
                    for place in (place for place, a in enumerate(args) if a in computed):
                        more = _carried(function, steps[target], inputs, place, errors[args[place]])
                        errors[target] = errors[target] + more
                elif rule := function.error if op == "opaque" else ERRORS.get(op):
                    inputs, inherited = [steps[a] for a in args], [errors[a] for a in args]
                    errors[target] = rule(steps[target], inputs, inherited)
                if trace.supplied and (target in trace.supplied or not computed.isdisjoint(args)):
                    computed.add(target)
                indicates = self._doubts and op == "opaque" and function.is_indicator
                if indicates and np.any(errors[target] >= 1):
                    doubts[target] = errors[target] >= 1
                elif doubts and (reached := [doubts[a] for a in args if a in doubts]):
                    doubts[target] = reduce(np.logical_or, reached)
                    swing = _swing(op, [steps[a] for a in args], [doubts.get(a) for a in args])
                    errors[target] = errors[target] + np.where(doubts[target], swing, 0.0)
        return errors

    def lost_signs(self, trace: Trace) -> list[Any]:
        """The sign of each output that is 0 only by underflow; NaN if it is unknown, and else 0."""
        steps = trace.steps
        lost: list[Any] = [np.float64(0)] * len(steps)
        with np.errstate(all="ignore"):
            for target, op, _, args in self._steps:
                if op not in CONDITIONS and np.any(is_zero := steps[target] == 0):
                    sign = sign_of_zero(op, [steps[a] for a in args], [lost[a] for a in args])
                    lost[target] = np.where(is_zero, sign, 0.0)
        return [lost[output] for output in self.outputs]

    def cancelled(self, trace: Trace, given: Mapping[Formula, Any]) -> Any:
        """Where some difference came to zero, but only within its error."""
        errors = self._all_errors(trace, given, None)
        found = np.False_
        for target, op, _, _ in self._steps:
            if op in ("add", "sub"):
                found = found | ((trace.steps[target] == 0) & (errors[target] > 0))
        return found


def evaluate_with_ties(formula: Formula, values: Mapping[str, Any]) -> Any:
    """As `evaluate_formula`, but sides that differ only by rounding are equal: 0.3 - 0.2 == 0.1."""
    program = Program([formula], ties=True)
    inputs = {node: as_array(values[node.value]) for node in program.inputs}
    return as_array(program.values(program.run(inputs))[0])


def _carried(function: Any, value: Any, args: list[Any], place: int, error: Any) -> Any:
    """What the error of a computed argument adds to the one that a function states."""
    if not np.any((error > 0) & np.isfinite(error)):
        return 0.0
    # Towards 0, so that a chance stays one.
    moved = args[place] + np.where(args[place] > 0, -error, error)
    with suppress(BlythError):
        there = function(*np.broadcast_arrays(*args[:place], moved, *args[place + 1 :]))
        return np.nan_to_num(abs(there - value), posinf=0)
    return 0.0


def _swing(op: str, args: list[Any], doubts: list[Any]) -> Any:
    """How far a step would move if a condition in doubt went the other way."""
    if op == "if" and doubts[0] is not None:
        sides = [np.asarray(side) for side in args[1:]]
        swing = abs(sides[0] - sides[1]) if all(s.dtype == float for s in sides) else 0.0
    elif op == "gate" and doubts[1] is not None:
        swing = abs(args[0])
    else:
        swing = float(op in CONDITIONS)
    return np.where(np.isfinite(swing), swing, 0.0)


def _call(function: Any, args: list[Any], trace: Trace, target: int) -> Any:
    args = list(np.broadcast_arrays(*args))
    with np.errstate(all="ignore"):
        if function.states_errors:
            value, error = function.with_error(*args)
            trace.supplied[target] = np.broadcast_to(error, np.shape(value))
        else:
            value = function(*args)
    return as_array(value)


def as_array(values: Any) -> Any:
    """Numbers as floats; labels as they are."""
    array = np.asarray(values)
    if array.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in array.flat):
        return array.astype(object, copy=False)
    return array.astype(float, copy=False)
